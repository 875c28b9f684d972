//! sync never destroys a source, and never modifies a path other than its destination.

use super::{run_all_directions, run_script};
use crate::support::{is_installed, require_root};

/// Runs `body` in each direction, in a new mount namespace.
#[track_caller]
fn run_with_mounts(body: &str) {
    if require_root() {
        run_all_directions(&format!(
            "export FROM TO; export -f sync; unshare -m bash -eo pipefail <<'END'\n{body}\nEND"
        ));
    }
}

#[test]
fn source_is_removed_only_if_the_destination_has_equal_content() {
    run_all_directions(
        "for flags in -a '-a --size-only' '-a --link-dest=../old' '-aH --inplace'; do for size in 5 2M; do
           rm -rf a b old; mkdir a b old; head -c $size /dev/urandom | tee expected >a/f; head -c $size /dev/urandom | tee old/f >b/f
           touch -d @1 a/f b/f old/f; sync $flags --remove-source-files ${FROM}a/ ${TO}b/; cmp expected b/f; test ! -e a/f
         done; done",
    );
}

#[test]
fn backup_never_replaces_the_copy_of_a_source() {
    run_all_directions(
        "for flags in '' --inplace --delete-delay; do
           rm -rf a b; mkdir a; echo old | tee a/f >a/g; echo notes | tee a/f~ >a/g~; sync -a a/ b/; echo newer >a/f; rm a/g
           sync -ab $flags ${FROM}a/ ${TO}b/; assert_equal \"$(cat b/f b/f~ b/f~~ b/g~ | xargs)\" 'newer notes old notes'
         done; assert_equal $(cat b/g~~) old",
    );
}

#[test]
fn backup_dir_inside_a_source_loses_no_data() {
    run_all_directions(
        "mkdir -p a/old b/d; echo new >a/f; echo archived | tee a/old/f >a/old/d; echo stale >b/f; echo gone >b/d/g
         assert_fails 23 'b/d/g: cannot create the backup directory' sync -a --delete --backup-dir=$PWD/a/old ${FROM}a/ ${TO}b/
         assert_equal \"$(cat a/old/{f,d,f~} b/f b/d/g | xargs)\" 'archived archived stale new gone'",
    );
}

#[test]
fn source_is_kept_if_its_copy_is_in_the_backup_dir() {
    run_all_directions(
        "mkdir -p a/old b/old; echo new >a/f; echo archived >a/old/f; echo stale >b/f
         assert_fails 23 'the source is kept' sync -a --remove-source-files --backup-dir=old ${FROM}a/ ${TO}b/
         assert_equal \"$(cat a/old/f b/f | xargs)\" 'archived new'",
    );
}

#[test]
fn nothing_is_deleted_from_a_source_through_a_bind_mount() {
    run_with_mounts(
        "mkdir -p 'a/my home/ann' a/view b/mnt b/shared; echo thesis >'a/my home/ann/f'; echo notes >b/shared/g; touch b/extra
         mount --bind 'a/my home' b/mnt; mount --bind b/shared a/view
         for flags in -a -ab; do sync $flags --delete ${FROM}a/ ${TO}b/
           assert_equal \"$(cat 'a/my home/ann/f' a/view/g b/view/g | xargs)\" 'thesis notes notes'; test ! -e b/extra
         done
         mkdir -p other/d c/mnt; touch other/d/f; mount --bind other c/mnt; sync -ax --delete ${FROM}a/ ${TO}c/; test -e other/d/f",
    );
}

#[test]
fn target_of_a_followed_symlink_is_neither_deleted_nor_replaced() {
    run_all_directions(
        "for when in '' -before -during; do
           rm -rf a b; mkdir -p a/z b/store/d; echo 1 >b/store/f; echo 2 >b/store/d/g; echo 3 >b/h; touch b/store/extra
           ln -s ../../b/store/f ../../b/store/d ../../b/h a/z/; echo other >a/h
           assert_fails 23 'b/h: cannot replace the file: it is a source' sync -rL --delete$when ${FROM}a/ ${TO}b/
           assert_equal \"$(cat {a,b}/z/{f,d/g,h} | xargs)\" '1 2 3 1 2 3'; test ! -e b/store/extra
         done",
    );
}

#[test]
fn inplace_write_does_not_modify_other_hard_links() {
    run_all_directions(
        "for size in 9 2M; do rm -rf a b snapshot
           mkdir a; head -c $size /dev/urandom | tee monday >a/log; echo one >a/x; ln a/x a/y; cp -al a b; cp -al a snapshot
           mv a/log a/log.1; head -c $size /dev/urandom >a/log; touch -d @1 a/log; rm a/y; echo different >a/y
           sync -aH --inplace --no-whole-file ${FROM}a/ ${TO}b/; diff -r a b
           cmp monday a/log.1; cmp monday snapshot/log; assert_equal \"$(cat a/x snapshot/y | xargs)\" 'one one'
         done",
    );
}

#[test]
fn metadata_update_does_not_modify_a_hard_linked_snapshot() {
    run_all_directions(
        "for flags in -aH '-aH --inplace' -aHc; do
           rm -rf a b snapshot outside*; mkdir a; echo data >a/f; ln a/f a/g; ln a/f outside1; ln a/f outside2; touch -d @1600000000 a/f
           sync -aH a/ b/; cp -al b snapshot; chmod 600 a/f; touch -d @1600000001 a/f
           sync $flags ${FROM}a/ ${TO}b/; test b/f -ef b/g
           assert_equal \"$(stat -c '%a %Y' snapshot/f b/g | xargs)\" '644 1600000000 600 1600000001'
         done",
    );
}

/// `pause_at SYSCALL ARGUMENTS...` starts a push in the background, and waits until its receiver is
/// delayed in its first `SYSCALL`.
const PAUSE_FUNCTION: &str = r#"
pause_at() {
  printf '#!/bin/sh\nshift; exec strace -f -o trace -e trace=%s -e inject=%s:delay_enter=3s:when=1 "$@"\n' $1 $1 >paused; chmod +x paused
  rollsync sync -e ./paused "${@:2}" & pid=$!
  until grep -qs $1 trace; do kill -0 $pid; sleep 0.01; done
}
"#;

#[test]
fn hard_link_is_not_made_to_a_file_replaced_by_another_run() {
    if is_installed("strace") {
        run_script(&format!(
            "{PAUSE_FUNCTION} mkdir one two; echo one >one/a; ln one/a one/b; echo unrelated | tee two/a >two/b
             pause_at linkat -aH one/ host:out/; sync -a --existing two/ out/; wait $pid; assert_equal $(cat out/a) one"
        ));
    }
}

#[test]
fn concurrent_run_does_not_replace_the_backup_of_the_old_content() {
    if is_installed("strace") {
        run_script(&format!(
            "{PAUSE_FUNCTION} mkdir a; echo newer >a/f; ln -s new a/link
             for call in linkat flock; do rm -rf b trace; mkdir b; echo old >b/f; ln -s old b/link
               pause_at $call -ab a/ host:b/; sync -ab a/ b/; wait $pid
               assert_equal \"$(cat b/f b/f~ | xargs) $(readlink b/link b/link~ | xargs)\" 'newer old new old'
             done"
        ));
    }
}

#[test]
fn file_replaced_after_listing_is_not_used_for_its_former_hard_links() {
    if is_installed("strace") {
        run_script(&format!(
            "{PAUSE_FUNCTION} mkdir a; echo old >a/x; ln a/x a/y; ln a/x a/z; touch -d @1 a/x
             pause_at mkdirat -aH a/ host:b/; for name in x z; do echo new >new; touch -d @1 new; mv new a/$name; done
             wait $pid; assert_equal \"$(cat b/x b/y | xargs)\" 'new old'"
        ));
    }
}

#[test]
fn file_with_a_wrong_stat_size_is_read_to_eof() {
    run_all_directions(
        "for file in /proc/version /sys/kernel/mm/transparent_hugepage/enabled; do
           for _ in 1 2; do sync $FROM$file ${TO}copy; assert_equal \"$(cat copy)\" \"$(cat $file)\"; done
           : >copy; sync -c $FROM$file ${TO}copy; assert_equal \"$(cat copy)\" \"$(cat $file)\"
         done",
    );
}

#[test]
fn partial_file_never_causes_enospc_in_a_later_run() {
    run_with_mounts(
        "mkdir a b; mount -t tmpfs -o size=4m none b; head -c 6M /dev/urandom >a/big
         assert_fails 11 'No space left' sync -a ${FROM}a/ ${TO}b/; assert_equal \"$(ls -A b)\" ''
         rm a/big; echo note >a/note; mkdir a/z b/z; head -c 4M /dev/zero >b/z/.rollsync-0123456789abcdef-0123456789ab
         sync -a --exclude=z ${FROM}a/ ${TO}b/; diff -r a b",
    );
}

#[test]
fn oversized_xattr_keeps_other_xattrs_and_the_source() {
    if is_installed("setfacl") {
        run_with_mounts(
            "mkdir a b; mount -t tmpfs none a; truncate -s 16M image; mkfs.ext4 -q image; mount -o loop image b
             echo data >a/f; setfattr -n user.a -v $(printf 'v%09000d' 1) a/f; setfattr -n user.z -v small a/f; setfacl -m u:4321:rw a/f
             assert_fails 23 'b/f: cannot set the extended attributes: user.a' sync -aAX --remove-source-files ${FROM}a/ ${TO}b/
             cmp a/f b/f; assert_equal $(getfattr --only-values -n user.z b/f) small; assert_equal \"$(getfacl -c b/f)\" \"$(getfacl -c a/f)\"",
        );
    }
}

#[test]
fn link_dest_compares_content_if_mtimes_were_truncated() {
    run_all_directions(
        "mkdir a; echo same >a/f; echo new >a/g; touch -d @1600000000.5 a/*; mkdir old; tar -cC a . | tar -xC old
         echo old >old/g; touch -d @1600000000 old/g
         for _ in 1 2; do sync -a --link-dest=../old ${FROM}a/ ${TO}b/; diff -r a b; test b/f -ef old/f; done
         assert_equal $(stat -c %.1Y old/f) 1600000000.0",
    );
}

#[test]
fn backup_does_not_replace_a_file_moved_by_an_earlier_run() {
    run_all_directions(
        "mkdir a; echo precious >a/f~; echo 1 >a/f; sync -ab --remove-source-files ${FROM}a/ ${TO}b/
         echo 22 >a/f; sync -ab --remove-source-files ${FROM}a/ ${TO}b/; assert_equal \"$(cat b/{f,f~,f~~} | xargs)\" '22 precious 1'",
    );
}

#[test]
fn backup_does_not_replace_a_copy_inside_the_backup_dir() {
    run_all_directions(
        "mkdir -p a/old; echo keep >a/old/f; echo previous >a/f; sync -a a/ b/; echo new >a/f
         sync -a --backup-dir=old ${FROM}a/ ${TO}b/; assert_equal \"$(cat b/f b/old/{f,f~} | xargs)\" 'new keep previous'",
    );
}

#[test]
fn moving_two_sources_to_one_path_is_an_error() {
    run_all_directions(
        "mkdir 1 2; echo first >1/f; echo second >2/f
         assert_fails 23 '2/f: not moved, because 1/f has the same name' sync -a --remove-source-files ${FROM}1/ ${FROM}2/ ${TO}b/
         assert_equal \"$(cat b/f 2/f | xargs)\" 'first second'",
    );
}

#[test]
fn source_mounted_at_the_destination_is_not_lost_on_removal() {
    run_with_mounts(
        "mkdir a b merged layers; echo data >a/f; touch b/f; mount --bind a/f b/f
         assert_fails 23 'it is a mount point' sync -a --remove-source-files ${FROM}a/ ${TO}b/; umount b/f; assert_equal $(cat a/f) data
         mount -t tmpfs none layers; mkdir layers/{upper,work}
         mount -t overlay -o lowerdir=a,upperdir=layers/upper,workdir=layers/work none merged
         sync -a --remove-source-files ${FROM}a/ ${TO}merged/; assert_equal $(cat layers/upper/f) data",
    );
}

#[test]
fn source_with_a_second_hard_link_is_not_replaced() {
    run_all_directions(
        "mkdir -p a/z b; echo precious >b/f; ln b/f b/g; ln -s ../../b/f a/z/link; echo new | tee a/f >a/g
         assert_fails 23 'b/f: cannot replace the file: it is a source' sync -aL ${FROM}a/ ${TO}b/
         assert_equal \"$(cat b/{f,g,z/link} | xargs)\" 'precious new precious'",
    );
}

#[test]
fn backups_in_an_excluded_source_directory_replace_each_other() {
    run_all_directions(
        "for source in a/ a; do rm -rf a; mkdir -p a/backup
           for content in 1 22 333; do echo $content >a/f; sync -a --exclude=backup/ --backup-dir=../old $FROM$source ${TO}a/backup/new/; done
           assert_equal $(find a/backup/old -type f -exec cat {} +) 22
         done",
    );
}

#[test]
fn hard_links_can_be_moved_by_linking_to_the_source() {
    run_all_directions(
        "mkdir a; echo data >a/f; ln a/f a/g; inode=$(stat -c %i a/f)
         sync -a --link-dest=../a --remove-source-files ${FROM}a/ ${TO}b/; assert_equal \"$(ls -A a)\" ''; assert_equal $(stat -c %i b/g) $inode",
    );
}
