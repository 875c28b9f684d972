//! `pull --delete`, `--exclude` and `--dry-run`.

use super::{run_script_in, run_with_store};
use crate::support::{TestDirectory, require_mount_namespace};

/// Pushes the tree `t`, and copies it to `out`. `list_tree DIRECTORY` prints a tree's metadata.
const SETUP: &str = r#"list_tree() { (cd $1; find . -printf '%p %y %m %n %T@ %l\n' | sort); }
    mkdir -p t/sub/deep; generate_bytes 100K >t/file; echo text >t/sub/note; ln t/file t/sub/twin; ln -s file t/link
    mirror push t t; cp -a t out"#;

fn run_with_tree(body: &str) {
    run_with_store(&format!("{SETUP}\n{body}"));
}

#[test]
fn delete_restores_exactly_the_version() {
    run_with_tree(
        r#"mkdir outside; touch outside/kept; chmod 700 out; rm -r out/file out/link out/sub/deep
           mkdir -p out/file/inner out/link out/extra/inner; touch out/{file/inner,link,extra/inner,sub}/junk
           ln -s ../../outside out/sub/deep; ln -s ../outside out/escape
           echo TEXT >out/sub/note; touch -r t/sub/note out/sub/note
           assert_fails 2 'requires -f' mirror pull --delete t out
           assert_fails 1 'not empty' mirror pull -f t out; test -e out/extra
           assert_equal $(get_json_number deleted pull -f --delete t out) 8
           diff -r t out; diff <(list_tree t) <(list_tree out); test -e outside/kept"#,
    );
}

#[test]
fn a_dry_run_lists_the_changes_and_makes_none() {
    run_with_tree(
        r#"echo TEXT >out/sub/note; touch out/extra; rm out/link; chmod 700 out/sub/deep; touch -r t out
           cp -a out before; mirror pull -f --delete -n t out >preview
           diff -r before out; diff <(list_tree before) <(list_tree out)
           assert_equal "$(sort preview | xargs)" \
             'create link delete extra replace sub/note t@1: would restore 3 files, and delete 1 update sub/deep'
           mirror --json pull -f --delete -n t out | grep '{"action":"delete","path":"extra"'
           assert_fails 1 'would not be restored' mirror pull -n t out
           mirror pull -n t new/inner; test ! -e new"#,
    );
}

#[test]
fn excluded_paths_are_neither_restored_nor_deleted() {
    run_with_tree(
        r#"mkdir out/cache out/extra; touch out/cache/item out/extra/{kept.log,junk} out/sub/junk; echo changed >out/sub/note
           echo '*.log' >patterns; mirror pull -f --delete --exclude /cache/ --exclude sub --exclude-from patterns t out
           ls out/cache/item out/extra/kept.log out/sub/junk; test ! -e out/extra/junk; grep changed out/sub/note
           mirror pull --exclude deep/ --exclude /file t part
           assert_equal "$(cd part; find . | sort | xargs)" '. ./link ./sub ./sub/note ./sub/twin'; cmp t/file part/sub/twin
           rm out/file; mkdir out/file; touch out/file/{junk,kept.log}
           assert_fails 1 'nothing was deleted' mirror pull -f --delete --exclude file/ t out; ls out/file/junk out/cache/item
           assert_fails 1 'nothing was deleted' mirror pull -f --delete --exclude '*.log' t out; ls out/file/junk out/cache/item"#,
    );
}

#[test]
fn delete_is_limited_to_the_restored_path() {
    run_with_tree(
        r#"touch out/extra out/sub/junk; mirror pull -f --delete --path sub t out/sub; test -e out/extra; test ! -e out/sub/junk
           mirror pull -f --delete --path file t out; mirror pull -f --delete --path file t out/copy
           mirror push single t/file; mirror pull -f --delete single out; ls out/extra out/copy out/sub/note"#,
    );
}

#[test]
fn nothing_is_deleted_unless_every_file_is_restored() {
    run_with_tree(
        r#"ls ?/packs/* >old_packs; generate_bytes 3M >t/large; mirror push t t; touch out/extra
           assert_fails 1 'has no absent' mirror pull -f --delete --path absent t out
           for pack in $(ls ?/packs/* | grep -vFf old_packs); do
             if [ $(stat -c %s $pack) -gt 100000 ]; then dd if=/dev/zero of=$pack bs=20000 seek=1 count=$(($(stat -c %s $pack) / 20000 - 2)) conv=notrunc; fi
           done
           assert_fails 1 'nothing was deleted' mirror pull -f --delete t out; test -e out/extra
           mkdir out/large; touch out/large/junk
           assert_fails 1 'nothing was deleted' mirror pull -f --delete t out; ls out/extra out/large/junk"#,
    );
}

#[test]
fn a_version_that_may_be_incomplete_is_restored_only_without_delete() {
    run_with_tree(
        r#"for record in ?/versions/*; do echo damaged >$record; done; touch out/extra
           assert_fails 1 'without --delete' mirror pull -f --delete t out; test -e out/extra
           assert_fails 0 't@1 is incomplete' mirror pull t new; diff -r t new"#,
    );
}

#[test]
fn the_store_inside_the_destination_is_not_touched() {
    run_script_in(
        &TestDirectory::in_memory(),
        r#"mkdir -p t/a/packs home/disks/real; echo old >t/mirrors.toml; echo text >t/file; cd home; ln -s disks/real link
           mirror init a=a 'b=disks/[b]' c=link/c; mirror push t ../t; cp mirrors.toml ../expected.toml; touch junk disks/junk
           mirror pull -f --delete t .
           assert_equal "$(echo * disks/*)" 'a disks file link mirrors.toml disks/[b] disks/real'
           cmp mirrors.toml ../expected.toml; mirror verify --deep
           for destination in a a/packs a/new/inner link/c mirrors.toml; do
             assert_fails 1 'which the store needs' mirror pull -f --delete t $destination
           done
           touch ../t/disks junk; mirror push t ../t
           assert_fails 1 'nothing was deleted' mirror pull -f --delete t .; test -e junk; mirror verify --deep"#,
    );
}

#[test]
fn mounts_inside_the_destination_are_not_emptied() {
    if !require_mount_namespace() {
        return;
    }
    run_with_tree(
        r#"mkdir out/disk; unshare -m bash -ec '
             mount -t tmpfs none out/disk; touch out/disk/kept; rollsync mirror pull -f --delete t out; test -e out/disk/kept
             mount --bind a out/sub/deep; assert_fails 1 out/sub/deep rollsync mirror pull -f --delete t out'
           mirror verify --deep"#,
    );
}
