//! Destinations other than ext4: exFAT, and FUSE mounts that emulate network and object stores.

use super::{DIRECTIONS, build_script};
use crate::mounts::{Quirk, mount_exfat, mount_quirky, mount_sshfs};
use crate::support::TestDirectory;

/// Runs `body` as a local copy, a push and a pull, each with a new file system at `mnt`.
#[track_caller]
fn run_on_mount<M>(mount: impl Fn(&TestDirectory) -> Option<M>, body: &str) {
    for direction in DIRECTIONS {
        let directory = TestDirectory::new();
        let Some(_mount) = mount(&directory) else {
            return;
        };
        directory.run_checked(&build_script(&format!("{direction}\n{body}")));
    }
}

#[track_caller]
fn run_with_quirks(quirks: &[Quirk], body: &str) {
    run_on_mount(|directory| mount_quirky(directory, "mnt", quirks), body);
}

#[track_caller]
fn run_on_exfat(body: &str) {
    run_on_mount(|directory| mount_exfat(directory, "mnt"), body);
}

#[track_caller]
fn run_on_sshfs(body: &str) {
    run_on_mount(|directory| mount_sshfs(directory, "mnt"), body);
}

#[track_caller]
fn run_on_case_folding_mounts(body: &str) {
    run_on_exfat(body);
    run_with_quirks(&[Quirk::FoldCase, Quirk::InodePerSpelling], body);
}

/// Runs each command that writes files, on a source with holes and hard links.
const ALL_WRITE_COMMANDS: &str = r#"
mkdir -p a/d; head -c 8K /dev/urandom >a/holes; truncate -s 2M a/holes; echo data >>a/holes; truncate -s 3M a/holes
echo first >a/f; ln a/f a/d/link1; ln a/f a/d/link2; ln a/f a/link3; touch -d @1600000000 a/f a/holes
sync -rtH ${FROM}a/ ${TO}mnt/b/; diff -r a mnt/b; assert_equal $(stat -c %Y mnt/b/d/link2) 1600000000
assert_equal "$(sync -rtHi ${FROM}a/ ${TO}mnt/b/ | sed -n '/^[<>]/p')" ''
sync -rtH --link-dest=../b ${FROM}a/ ${TO}mnt/snapshot/; diff -r a mnt/snapshot
echo second >a/f; echo extra >mnt/b/extra
sync -rtHb --delete --delay-updates ${FROM}a/ ${TO}mnt/b/; diff -r -x '*~' a mnt/b
assert_equal "$(cat mnt/b/{f,extra,d/link2}~ mnt/snapshot/f | xargs)" 'first extra first first'
rollsync diff a/f a/holes mnt/delta; rollsync patch a/f mnt/delta mnt/out; cmp a/holes mnt/out
assert_fails 1 exists rollsync patch a/f mnt/delta mnt/out
cp a/f mnt/old; rollsync patch -f mnt/old mnt/delta mnt/old; cmp a/holes mnt/old
assert_equal "$(find mnt -name '.rollsync*')" ''
"#;

#[test]
fn all_write_commands_work_on_exfat() {
    run_on_exfat(ALL_WRITE_COMMANDS);
}

#[test]
fn all_write_commands_work_on_an_object_store() {
    let quirks = [
        Quirk::SequentialWrites,
        Quirk::NoRenameWhileOpen,
        Quirk::NoDirectoryFsync,
        Quirk::NoRenameFlags,
        Quirk::NoHardLinks,
        Quirk::IgnoreUtimeOmit,
        Quirk::NoChmod,
        Quirk::NoChown,
    ];
    run_with_quirks(&quirks, ALL_WRITE_COMMANDS);
}

#[test]
fn all_write_commands_work_with_unstable_inode_numbers() {
    run_with_quirks(&[Quirk::InodePerSpelling], ALL_WRITE_COMMANDS);
    run_with_quirks(&[Quirk::InodePerLookup], ALL_WRITE_COMMANDS);
}

#[test]
fn all_write_commands_work_at_the_link_limit() {
    run_with_quirks(
        &[Quirk::LinkLimit(2), Quirk::NoRenameFlags],
        ALL_WRITE_COMMANDS,
    );
}

#[test]
fn write_error_at_close_or_fsync_commits_nothing_and_keeps_the_source() {
    for (quirk, flags) in [
        (Quirk::QuotaAtClose, "'' --no-fsync"),
        (Quirk::QuotaAtFsync, "''"),
    ] {
        run_with_quirks(
            &[quirk],
            &format!(
                "for size in 100K 2M; do for flag in {flags}; do
                   rm -rf a; mkdir -p a mnt/b; head -c $size /dev/urandom >a/f; echo old | tee old >mnt/b/f
                   for removal in '' --remove-source-files; do
                     assert_fails 11 'b/f: .*quota' sync -rt $flag $removal ${{FROM}}a/ ${{TO}}mnt/b/
                     test -e a/f; assert_equal \"$(ls -A mnt/b) $(cat mnt/b/f)\" 'f old'
                   done
                   rollsync diff -f old a/f delta; assert_fails 1 'out: .*quota' rollsync patch $flag old delta mnt/out
                   assert_equal \"$(ls -A mnt)\" b
                 done; done"
            ),
        );
    }
}

#[test]
fn unresumable_partial_file_is_replaced() {
    run_with_quirks(
        &[Quirk::SequentialWrites],
        "mkdir -p a mnt/b/.part; head -c 3M /dev/urandom >a/f; head -c 2M /dev/urandom >mnt/b/.part/f
         sync -r --partial-dir=.part ${FROM}a/ ${TO}mnt/b/; diff -r a mnt/b",
    );
}

#[test]
fn no_sparse_writes_zeros_for_holes() {
    super::run_all_directions(
        "truncate -s 2M f; sync --no-sparse ${FROM}f ${TO}g; cmp f g; (( $(stat -c %b g) >= 4096 ))",
    );
}

#[test]
fn failed_chgrp_clears_group_permissions() {
    run_with_quirks(
        &[Quirk::NoChown],
        "mkdir a; echo data >a/f; chgrp 4321 a/f; chmod 660 a/f; touch -d @1600000000 a/f; umask 0
         for flags in -rtg -rtgp; do
           assert_fails 23 'f: cannot set the owner or group' sync $flags ${FROM}a/ ${TO}mnt/$flags/
           cmp a/f mnt/$flags/f; assert_equal \"$(stat -c '%a %Y' mnt/$flags/f)\" '600 1600000000'
         done",
    );
}

#[test]
fn case_only_rename_deletes_no_source_entry() {
    run_on_case_folding_mounts(
        "for when in '' -before -during -delay -after; do
           rm -rf a mnt/b; mkdir -p a/Album; echo photo >a/Album/1; echo same >a/IMG; echo old >a/Notes; echo x >a/extra
           touch -d @1600000000 a/Album/1 a/IMG; sync -rt ${FROM}a/ ${TO}mnt/b/
           mv a/Album a/album; mv a/IMG a/img; rm a/Notes a/extra; echo newer >a/notes
           sync -rt --delete$when ${FROM}a/ ${TO}mnt/b/
           assert_equal \"$(cat mnt/b/{album/1,img,notes} | xargs) $(ls mnt/b | wc -l)\" 'photo same newer 3'
         done",
    );
}

#[test]
fn case_collision_is_an_error_and_loses_no_file() {
    run_on_case_folding_mounts(
        "mkdir -p a/{Dir,dir}; echo 1 >a/README; echo 22 >a/readme; echo 333 >a/Dir/f; echo 4444 >a/dir/f
         for flags in -rt '-rt --delete' '-rt --inplace' '-rt --remove-source-files' '-rt --remove-source-files'; do
           assert_fails 23 'b/readme: cannot copy the entry: .*README' sync $flags ${FROM}a/ ${TO}mnt/b/
           assert_equal \"$(cat mnt/b/{README,Dir/f} a/{readme,dir/f} | xargs)\" '1 333 22 4444'
         done
         assert_equal $(find a -type f | wc -l) 2; assert_equal \"$(ls -A mnt/b | xargs)\" 'Dir README'",
    );
}

#[test]
fn names_differing_in_case_are_both_copied_on_a_case_sensitive_mount() {
    run_with_quirks(
        &[Quirk::InodePerSpelling],
        "mkdir -p a/{Dir,dir}; echo 1 >a/README; echo 22 >a/readme; echo 3 >a/Readme
         sync -rt ${FROM}a/ ${TO}mnt/b/; diff -r a mnt/b
         rm a/README; sync -rt --delete ${FROM}a/ ${TO}mnt/b/; diff -r a mnt/b",
    );
}

#[test]
fn unicode_normalized_names_are_updated_and_not_deleted() {
    for quirk in [Quirk::StoreNfd, Quirk::FoldNormalization] {
        run_with_quirks(
            &[quirk],
            r#"composed=$'caf\xc3\xa9' decomposed=$'cafe\xcc\x81'; mkdir -p a/$composed; echo 1 >a/$composed/$composed
               sync -rt ${FROM}a/ ${TO}mnt/b/; echo 22 >a/$composed/$composed; sync -rt ${FROM}a/ ${TO}mnt/b/
               assert_equal "$(sync -rti --delete ${FROM}a/ ${TO}mnt/b/)" ''; assert_equal $(cat mnt/b/*/*) 22
               echo 333 >a/$composed/$decomposed
               assert_fails 23 'treats both names as equal' sync -rt --remove-source-files ${FROM}a/ ${TO}mnt/c/
               assert_equal "$(cat a/*/* mnt/c/*/* | sort | xargs)" '22 333'"#,
        );
    }
}

#[test]
fn backups_with_colliding_names_are_both_kept() {
    run_on_exfat(
        "mkdir a b; echo new | tee a/f >a/F; echo lower >b/f; echo upper >b/F
         sync -r --backup-dir=../mnt/old ${FROM}a/ ${TO}b/; assert_equal \"$(cat mnt/old/* | sort | xargs)\" 'lower upper'",
    );
}

#[test]
fn source_is_not_removed_when_the_destination_is_another_mount_of_it() {
    run_with_quirks(
        &[],
        "mkdir mnt/d; echo data >mnt/d/f
         for paths in 'mnt/ mnt.backing/' 'mnt.backing/ mnt/'; do set -- $paths
           assert_fails 23 'f: cannot remove the source: its directory is also the destination' sync -rt --remove-source-files $FROM$1 $TO$2
           assert_equal \"$(ls -A mnt/d) $(cat mnt/d/f)\" 'f data'
         done
         cp -a mnt.backing a; sync -rt --remove-source-files ${FROM}a/ ${TO}mnt/; assert_equal \"$(ls -A a/d)$(ls -A mnt/d)\" f",
    );
}

#[test]
fn all_write_commands_work_on_sshfs() {
    run_on_sshfs(ALL_WRITE_COMMANDS);
}

#[test]
fn source_is_not_destroyed_through_a_case_variant_of_its_path() {
    run_on_exfat(
        "mkdir -p mnt/Dir/deep/src; echo data | tee mnt/Dir/deep/src/f mnt/Dir/extra >mnt/F; touch -d @1600000000 mnt/Dir/deep/src
         assert_fails 23 'also the destination' sync -rt --remove-source-files ${FROM}mnt/F ${TO}mnt/f
         assert_fails 23 'also the destination' sync -rt --remove-source-files ${FROM}mnt/Dir/ ${TO}mnt/dir/
         sync -rt --delete ${FROM}mnt/Dir/deep/src/ ${TO}mnt/dir/
         assert_equal \"$(find mnt -type f | sort | xargs)\" 'mnt/Dir/deep/src/f mnt/Dir/f mnt/F'",
    );
}

#[test]
fn source_is_not_deleted_through_a_network_mount() {
    run_on_sshfs(
        "for paths in 'mnt/1/src/ mnt.backing/1/ 1' 'mnt.backing/2/src/ mnt/2/ 2'; do set -- $paths
           mkdir -p mnt/$3/{src,copy}; echo data | tee mnt/$3/src/f >mnt/$3/copy/f; touch -d @1600000000 mnt/$3/{src,copy}
           sync -rt --delete $FROM$1 $TO$2; assert_equal \"$(cd mnt.backing/$3; find . -type f | sort | xargs)\" './f ./src/f'
         done",
    );
}

#[test]
fn stale_cached_size_does_not_truncate_a_source() {
    run_on_sshfs(
        "mkdir mnt.backing/a; echo short | tee mnt.backing/a/{f,g} >/dev/null; ls -l mnt/a >/dev/null
         echo much longer | tee mnt.backing/a/{f,g} >expected
         sync ${FROM}mnt/a/f ${TO}copy; cmp expected copy
         : >empty; rollsync diff empty mnt/a/g | rollsync patch empty - | cmp - expected",
    );
}

#[test]
fn write_does_not_modify_hard_links_hidden_by_the_file_system() {
    run_on_sshfs(
        "mkdir a; echo one >a/f; ln a/f a/g; touch -d @1600000000 a/f; sync -aH ${FROM}a/ ${TO}mnt/1/
         assert_equal \"$(sync -aHbi ${FROM}a/ ${TO}mnt/1/)\" ''
         for flags in -a '-a --inplace'; do rm -rf mnt/2; cp -al mnt/1 mnt/2
           chmod 600 a/f; rm a/g; echo different >a/g; sync $flags ${FROM}a/ ${TO}mnt/2/; diff -r a mnt.backing/2
           assert_equal \"$(stat -c %a mnt.backing/1/f) $(cat mnt.backing/1/{f,g} | xargs)\" '644 one one'
         done",
    );
}

#[test]
fn symlink_metadata_is_not_applied_to_its_target() {
    run_on_sshfs(
        "mkdir a mnt.backing/b; touch -d @1600000000 mnt.backing/b/other; ln -s other a/link; ln -s nowhere a/dangling; chown -h 4321 a/link
         sync -a ${FROM}a/ ${TO}mnt/b/; assert_equal \"$(sync -ai ${FROM}a/ ${TO}mnt/b/)\" ''
         assert_equal \"$(stat -c '%u %Y' mnt.backing/b/other)\" '0 1600000000'; diff -r --no-dereference -x other a mnt.backing/b",
    );
}

#[test]
fn prune_detects_a_push_by_another_client_on_sshfs() {
    let directory = TestDirectory::new();
    let Some(_mount) = mount_sshfs(&directory, "mnt") else {
        return;
    };
    directory.run_checked(
        r#"run_on_server() { unshare -m sh -c 'mount --bind mnt.backing mnt && exec "$@"' sh "$@"; }
           head -c 100K /dev/urandom >f; rollsync mirror init a=$PWD/mnt/a b=$PWD/mnt/b
           rollsync mirror push one f; rollsync mirror forget one@1; rollsync mirror list
           run_on_server rollsync mirror push two f; rollsync mirror prune
           run_on_server rollsync mirror pull two out; cmp f out"#,
    );
}

#[test]
fn backups_are_not_deleted_through_a_case_variant_of_backup_dir() {
    run_on_exfat(
        "mkdir -p a mnt/b/Backup; echo earlier >mnt/b/Backup/F; echo old >mnt/b/f; echo newer >a/f; echo old >mnt/b/G; echo newer >a/g
         sync -rt --backup-dir=backup ${FROM}a/ ${TO}mnt/b/; sync -rt --delete --backup-dir=backup ${FROM}a/ ${TO}mnt/b/
         assert_equal \"$(cat mnt/b/Backup/{F,f~,g} mnt/b/{f,g} | xargs)\" 'earlier old old newer newer'",
    );
}

#[test]
fn invalid_exfat_name_is_reported() {
    run_on_exfat(
        "mkdir a; echo 1 >a/x:y; echo 2 >a/z; assert_fails 23 'does not allow this name' sync -r ${FROM}a/ ${TO}mnt/; cmp a/z mnt/z",
    );
}
