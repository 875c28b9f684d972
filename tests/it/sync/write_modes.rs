//! The guarantees of the flags that choose a file's basis, and where and how it is written.

use super::{run_all_directions, run_script, run_unprivileged};
use crate::support::{is_installed, require_device, require_root};

#[test]
fn conflicting_flags_are_rejected() {
    run_script(
        "mkdir a; touch a/f
         assert_fails 1 'link-dest cannot be used with --copy-dest' sync -a --link-dest=x --copy-dest=y a/ b
         assert_fails 1 'given 21 times' sync -a --compare-dest=x{1..21} a/ b
         assert_fails 1 'append cannot be used with --whole-file' sync -aW --append a/ b
         assert_fails 1 'append cannot be used with --delay-updates' sync -a --append --delay-updates a/ b
         assert_fails 1 'block-size=262144' sync -a -B256k a/ b
         assert_fails 1 'is not FROM:TO' sync -a --usermap=1-x:2 a/ b
         assert_fails 1 'has no group no-such-group' sync -a --groupmap=1:no-such-group a/ b
         assert_fails 1 'absent: cannot use the --temp-dir' sync -a -T absent a/ b",
    );
}

#[test]
fn compare_dest_never_removes_the_only_copy() {
    run_all_directions(
        "mkdir a; echo text >a/f; cp -a a b
         sync -a --compare-dest=. ${FROM}a/ ${TO}b/; cmp a/f b/f
         echo outdated >b/f; sync -ab --compare-dest=../a ${FROM}a/ ${TO}b/
         test ! -e b/f; assert_equal $(cat b/f~) outdated
         sync -a --remove-source-files --compare-dest=../a ${FROM}a/ ${TO}c/
         test ! -e a/f; assert_equal $(cat c/f) text",
    );
}

#[test]
fn fuzzy_uses_a_similar_name_unless_it_is_excluded() {
    run_script(
        "mkdir a old; head -c 200k /dev/urandom >old/app-1.0.tar; (echo 2; cat old/*) >a/app-1.1.tar
         measure() { rm -rf b; cp -a old b; measure_traffic -a \"$@\" a/ host:b/; cmp {a,b}/app-1.1.tar; }
         test $(measure -y) -lt 20000; test $(measure -y --delete) -lt 20000
         test $(measure -y --no-fuzzy) -gt 200000; test $(measure -y --exclude='*.0.tar') -gt 200000
         test $(measure_traffic -ayy --copy-dest=../old a/ host:c/) -lt 20000; diff -r a c",
    );
}

#[test]
fn block_size_is_the_shortest_native_block() {
    run_script(
        "mkdir a; head -c 2M /dev/urandom >a/f; cp -r a b; echo x | dd of=a/f bs=1k seek=999 conv=notrunc status=none
         test $(measure_traffic -aI -B64k a/ host:b/) -gt 65536; cmp a/f b/f",
    );
}

#[test]
fn temp_dir_is_left_empty_on_any_file_system() {
    run_all_directions(
        "mkdir -p a/d; echo 1 >a/f; echo 2 >a/d/f; ln a/f a/g; head -c 2M /dev/urandom >a/large
         other=$(mktemp -d -p /dev/shm); trap 'rm -r $other' EXIT
         for temp_directory in $PWD/temp $other $PWD/b/temp; do
           rm -rf b; mkdir -p b $temp_directory; echo outdated >b/f
           sync -aHb --delete -T $temp_directory ${FROM}a/ ${TO}b/; diff -r -x temp -x f~ a b
           test b/f -ef b/g; assert_equal \"$(ls -A $temp_directory; cat b/f~)\" outdated
         done",
    );
}

#[test]
fn temp_dir_holds_a_private_partial_file_that_is_resumed() {
    run_script(
        "mkdir a b temp; head -c 3M /dev/urandom >a/f
         rollsync sync -a --bwlimit=500k -T ../temp host:a/ b/ & process_id=$!
         until [ -n \"$(find temp -type f -size +500k)\" ]; do kill -0 $process_id; sleep 0.05; done
         kill -KILL $process_id; wait $process_id || true
         assert_equal \"$(ls -A b; stat -c %a temp/.rollsync-*)\" 700
         test $(measure_traffic -a -T ../temp host:a/ b/) -lt 2800000; cmp a/f b/f
         assert_equal \"$(ls -A temp)\" ''",
    );
}

#[test]
fn preallocate_allocates_holes_unless_they_are_requested() {
    run_all_directions(
        "mkdir a; truncate -s 4M a/f; echo end >>a/f; touch a/empty
         sync -a --preallocate ${FROM}a/ ${TO}b/; diff -r a b; test $(du -k b/f | cut -f1) -ge 4096
         sync -aS --preallocate ${FROM}a/ ${TO}c/; diff -r a c; test $(du -k c/f | cut -f1) -lt 1024",
    );
}

#[test]
fn sparse_in_place_update_deallocates_existing_zeros() {
    run_all_directions(
        "mkdir a; (echo start; head -c 900k /dev/zero; echo end) >a/f; cp -r --sparse=never a b
         sync -aIS --inplace ${FROM}a/ ${TO}b/; cmp a/f b/f; test $(du -k b/f | cut -f1) -lt 100",
    );
}

#[test]
fn delay_updates_removes_what_rsync_has_staged_unless_it_is_listed() {
    run_all_directions(
        "mkdir -p a/listed/.~tmp~ b/{listed,stale}/.~tmp~ a/stale; touch a/{listed,listed/.~tmp~,stale}/f
         touch b/stale/.~tmp~/f; sync -a --delay-updates ${FROM}a/ ${TO}b/; diff -r a b",
    );
}

#[test]
fn in_place_update_with_equal_content_sets_the_current_time() {
    run_all_directions(
        "mkdir a; seq 200 >a/f; cp -r a b; touch -d @1600000000 b/f
         sync -rW --inplace ${FROM}a/ ${TO}b/; test $(stat -c %Y b/f) -gt 1600000000",
    );
}

#[test]
fn append_never_modifies_another_hard_link() {
    run_all_directions(
        "mkdir a; seq 1000 >a/f
         for flag in --append --append-verify; do rm -rf b snapshot; mkdir b; seq 10 >b/f; ln b/f snapshot
           sync -a $flag ${FROM}a/ ${TO}b/; cmp a/f b/f; seq 10 | cmp - snapshot
         done",
    );
}

#[test]
fn append_removes_only_sources_with_a_verified_copy() {
    run_all_directions(
        "mkdir a b; seq 9 >a/grown; echo x >b/grown; echo 1 >a/skipped; echo 2 >b/skipped; touch -r {a,b}/skipped
         sync -a --append --remove-source-files ${FROM}a/ ${TO}b/
         seq 9 | cmp - b/grown; assert_equal \"$(cat a/* b/skipped | xargs)\" '1 2'",
    );
}

#[test]
fn access_times_are_preserved_and_itemized() {
    run_all_directions(
        "mkdir a; echo text >a/f; touch -a -d @1500000000 a/f
         sync -aUU ${FROM}a/ ${TO}b/; assert_equal $(stat -c %X b/f) 1500000000
         touch -a -d @1400000000 a/f; assert_equal \"$(sync -aiU ${FROM}a/ ${TO}b/)\" '.f......u.. f'
         assert_equal $(stat -c %X b/f) 1400000000",
    );
}

#[test]
fn munged_symlinks_are_restored() {
    run_script(
        "mkdir a; ln -s /etc a/link; sync -a --munge-links host:a/ b/; sync -a -M--munge-links a/ c/
         assert_equal \"$(readlink {b,c}/link | uniq)\" /rsyncd-munged//etc
         assert_equal \"$(sync -ai --munge-links host:a/ b/)\" ''
         sync -a --munge-links b/ d/; assert_equal $(readlink d/link) /etc",
    );
}

#[test]
fn super_attempts_what_only_root_may_do() {
    run_unprivileged(
        "mkdir a; touch a/f; sync -a --chown=1 ${FROM}a/ ${TO}b/
         assert_fails 23 'cannot set the owner' sync -a --super --chown=1 ${FROM}a/ ${TO}b/",
    );
}

#[test]
fn implied_directory_never_leads_through_a_symlink_of_the_transfer() {
    run_all_directions(
        "mkdir -p a/parent b outside; touch a/parent/f; ln -s ../outside a/link; ln -s link b/parent
         assert_fails 23 'a symlink of this transfer' sync -aR --no-implied-dirs ${FROM}a/./{link,parent/f} ${TO}b/
         assert_equal \"$(ls outside)\" ''",
    );
}

#[test]
fn confined_server_keeps_the_new_flags_inside_its_root() {
    run_script(
        "mkdir -p a/parent root/b outside; touch a/parent/f root/f
         printf '#!/bin/sh\\nexec rollsync serve --root root\\n' >shell; chmod +x shell; export RSYNC_RSH=./shell
         for flag in -k --copy-unsafe-links --copy-devices; do
           assert_fails 1 \"does not allow $flag\" sync -a $flag host:f .
         done
         assert_fails 1 'does not allow --write-devices' sync -a --write-devices a/ host:b/
         assert_fails 1 'leads out' sync -a -T ../../outside a/ host:c/
         assert_fails 23 'leads out' sync -a --copy-dest=../../outside a/ host:c/
         for target in ../../outside $PWD/outside; do ln -sfn $target root/b/parent
           assert_fails 23 'leads out' sync -aR --no-implied-dirs a/./parent/f host:b/
         done
         assert_equal \"$(ls -A outside)\" ''; sync -a -T '~' a/ host:d/; diff -r a root/d",
    );
}

#[test]
fn missing_source_is_deleted_with_the_usual_protections() {
    run_all_directions(
        "mkdir a b; touch b/{1,2,protected}; echo -e '1\\n2\\nprotected' >list
         sync --ignore-missing-args --files-from=list ${FROM}a/ ${TO}b/; test -e b/1
         assert_fails 25 max-delete sync --delete-missing-args --max-delete=1 --files-from=list ${FROM}a/ ${TO}b/
         sync --delete-missing-args -f 'P protected' --files-from=list ${FROM}a/ ${TO}b/
         assert_equal \"$(ls b)\" protected",
    );
}

/// Makes `b/disk` a node for a new loop device of 2 MiB, which is backed by the file `backing`.
const CREATE_DEVICE: &str = "mkdir b; head -c 2M /dev/urandom >backing; cp backing original
    device=$(losetup --find --show backing); trap 'umount -q mounted || true; losetup -d $device' EXIT
    mknod -m 640 b/disk b $(stat -c '%Hr %Lr' $device)";

fn can_create_devices() -> bool {
    require_root() && require_device("/dev/loop-control") && is_installed("losetup")
}

#[test]
fn device_receives_only_the_changed_blocks() {
    if !can_create_devices() {
        return;
    }
    run_all_directions(&format!(
        "{CREATE_DEVICE}; head -c 1536K original >image; chown 5 image
         dd if=/dev/zero of=image bs=4k seek=99 count=9 conv=notrunc status=none
         sync -an --write-devices ${{FROM}}image ${{TO}}b/disk; cmp backing original
         traffic=$(measure_traffic -aS --write-devices ${{FROM}}image ${{TO}}b/disk)
         [ -z \"$FROM$TO\" ] || test $traffic -lt 100000
         cmp -n 1536K image backing; cmp -i 1536K backing original
         assert_equal \"$(stat -c '%F %a %u' b/disk)\" 'block special file 640 0'
         echo small >image; sync -a --size-only --write-devices ${{FROM}}image ${{TO}}b/disk
         cmp -n 6 image backing
         sync --copy-devices --write-devices ${{FROM}}b/disk ${{TO}}copy; cmp copy backing"
    ));
}

#[test]
fn unsuitable_device_is_left_unchanged() {
    if !(can_create_devices() && is_installed("mkfs.ext4")) {
        return;
    }
    run_all_directions(&format!(
        "{CREATE_DEVICE}; truncate -s 3M large; echo text >small; ln -s disk b/link
         write() {{ sync --write-devices \"${{@:3}}\" $FROM$1 $TO$2; }}
         assert_fails 23 'it has 2097152 bytes' write large b/disk
         assert_fails 23 'is a symlink' write small b/link
         assert_fails 23 'backup cannot' write small b/disk -b; cmp backing original
         mkfs.ext4 -q $device; mkdir mounted; mount $device mounted
         assert_fails 23 'mounted or in use' write small b/disk"
    ));
}
