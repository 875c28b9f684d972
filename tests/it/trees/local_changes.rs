//! Trees that differ from the one that the delta was made from.

use super::create_sample_pair;
use super::model::{assert_same_tree, take_snapshot};
use crate::support::*;

#[test]
fn a_mismatch_is_named_and_nothing_changes() {
    let cases = [
        ("echo x >> edited", "tree/edited: it differs"),
        ("echo x >> deleted", "tree/deleted: it differs"),
        (
            "cp -p first ref; sed -i s/7/8/ first; touch -r ref first",
            "tree/first: it differs",
        ),
        (
            "rm chain",
            "tree/chain: the delta needs this file, but it is missing",
        ),
        (
            "rm chain second",
            "other entries that differ or are missing: 1",
        ),
        ("rm edited; mkfifo edited", "tree/edited: it differs"),
        ("mv edited ref; ln -s ref edited", "tree/edited: it differs"),
        ("ln -sfn elsewhere symlink", "tree/symlink: it differs"),
        ("mv stays ref; ln -s ref stays", "tree/stays: it differs"),
        (
            "echo mine > added",
            "tree/added: the new tree needs this path",
        ),
        ("mkdir added", "tree/added: the new tree needs this path"),
        ("echo mine > to_file/mine", "it contains \"mine\""),
        ("echo mine > .rollsync-patch", "unfinished patch"),
    ];
    let directory = create_sample_pair();
    for (edit, message) in cases {
        directory.run_checked(&format!("rm -r tree; cp -a old tree; cd tree; {edit}"));
        let snapshot = take_snapshot(&directory.path("tree"));
        directory.assert_fails("rollsync patch -f tree delta tree", 1, message);
        directory.assert_fails("rollsync patch --check tree delta tree", 1, message);
        assert_eq!(take_snapshot(&directory.path("tree")), snapshot, "{edit}");
    }
}

#[test]
fn unknown_entries_stay_with_their_directories() {
    let directory = create_sample_pair();
    directory.run_checked(
        "echo 1 > tree/mine; echo 2 > tree/gone/deep/mine; echo 3 > tree/stays/mine; echo new > tree/added
         rollsync patch tree delta out; rollsync patch -f tree delta tree",
    );
    assert_same_tree(&directory.path("out"), &directory.path("new"), "out");
    let report = directory.run_json("rollsync patch --json -q -f tree delta tree");
    assert_eq!(report["initial_state"], "patched");
    let differences = directory.run_checked("cat tree/{.,gone/deep,stays}/mine; ls tree/gone/deep");
    assert_eq!(differences, "1\n2\n3\nmine\n");
}

#[test]
fn a_modified_file_that_is_not_needed_stays_in_place() {
    let directory = create_sample_pair();
    directory.run_checked("echo mine > tree/stays/same; touch -d 2001-01-01 tree/stays/same ref");
    directory.assert_fails(
        "rollsync patch tree delta out",
        1,
        "tree/stays/same: it differs",
    );
    directory.assert_fails(
        "rollsync patch --check tree delta",
        1,
        "tree/stays/same: it differs",
    );
    let warning = directory.run_checked(
        "rollsync patch -f tree delta tree 2>&1; cmp tree/edited new/edited; test ! tree/stays/same -nt ref",
    );
    assert!(
        warning.contains("tree/stays/same: modified or missing; left as it is"),
        "{warning}"
    );
    assert_eq!(directory.read("tree/stays/same"), b"mine\n");
}

#[test]
fn a_delta_that_only_adds_is_refused_by_an_unrelated_tree() {
    let directory = TestDirectory::in_memory();
    directory.run_checked(
        "mkdir old other; seq 5 > old/a; cp -a old new; seq 6 > new/b; rollsync diff old new delta",
    );
    directory.assert_fails(
        "rollsync patch -f other delta other",
        1,
        "other/a: the delta needs",
    );
}

#[test]
fn hard_links_from_outside_are_not_written_through() {
    let directory = create_sample_pair();
    directory.run_checked(
        "chmod 600 new/stays/same; rollsync diff -f old new delta
         cp -al tree snapshot; rollsync patch -f tree delta tree",
    );
    assert_same_tree(&directory.path("tree"), &directory.path("new"), "tree");
    assert_same_tree(
        &directory.path("snapshot"),
        &directory.path("old"),
        "snapshot",
    );
}

#[test]
fn an_existing_output_must_be_empty_or_forced() {
    let directory = create_sample_pair();
    directory
        .run_checked("mkdir empty other; rollsync patch old delta empty; echo mine > other/edited");
    assert_same_tree(&directory.path("empty"), &directory.path("new"), "empty");
    directory.assert_fails("rollsync patch old delta tree", 1, "use -f");
    directory.assert_fails("rollsync patch tree delta tree", 1, "use -f");
    directory.assert_fails(
        "rollsync patch -f old delta other",
        1,
        "other/edited: it differs",
    );
    directory.run_checked("rollsync patch -f old delta tree");
    assert_same_tree(
        &directory.path("tree"),
        &directory.path("new"),
        "a copy of old",
    );
}

#[test]
fn an_unprivileged_user_patches_read_only_directories() {
    if !require_root() || !is_installed("setpriv") {
        return;
    }
    let directory = TestDirectory::new();
    directory.run_checked(&format!(
        "umask 022; chmod 777 .; cp '{ROLLSYNC}' tool; mkdir -p old/{{a,gone}} new/a
         seq 5 > old/a/file; seq 6 > new/a/file; seq 7 > old/gone/file; seq 8 > old/a/deleted
         chmod -R a-w old new; chown -R 1234:1234 old; rollsync diff old new delta
         run_patch() {{ setpriv --reuid=1234 --regid=1234 --clear-groups ./tool patch \"$@\"; }}
         run_patch old delta out; run_patch -f old delta old"
    ));
    for name in ["out", "old"] {
        assert_same_tree(&directory.path(name), &directory.path("new"), name);
    }
}

#[test]
fn delta_does_not_replace_a_file_of_its_trees() {
    let directory = create_sample_pair();
    let before = ["old/edited", "new/added"].map(|name| directory.read(name));
    directory.run_checked("ln -s new/added alias");
    for output in ["old/edited", "new/added", "alias"] {
        let command = format!("rollsync diff -f old new {output}");
        directory.assert_fails(&command, 1, "the output is also an input");
    }
    assert_eq!(
        ["old/edited", "new/added"].map(|name| directory.read(name)),
        before
    );
}

#[test]
fn rerun_on_a_patched_tree_sets_owners_and_modes() {
    if !require_root() {
        return;
    }
    let directory = create_sample_pair();
    let listing = directory.run_checked(
        "chown 5:6 new/added; chmod 4755 new/added; rollsync diff -f old new delta
         rollsync patch -qf tree delta tree 2>/dev/null; chmod 600 tree/edited
         rollsync patch -f --set-owners tree delta tree >/dev/null 2>&1; stat -c '%u:%g %a' tree/added",
    );
    assert_eq!(listing.trim(), "5:6 4755");
    assert_same_tree(&directory.path("tree"), &directory.path("new"), "rerun");
}

const UNPRIVILEGED_PATCH: &str = "setpriv --reuid=1234 --regid=1234 --clear-groups ./tool patch";

/// Returns the sample pair, in which `tree` belongs to root and is writable by the group 1234.
fn create_shared_tree() -> Option<TestDirectory> {
    (require_root() && is_installed("setpriv")).then(|| {
        let sample = create_sample_pair();
        let directory = TestDirectory::new();
        directory.run_checked(&format!(
            "cp '{ROLLSYNC}' tool; cp -a '{}'/. .; chmod 777 .; chmod 644 delta
             chown -hR 0:1234 tree; chmod -R g+w tree",
            sample.path("").display()
        ));
        directory
    })
}

#[test]
fn tree_of_another_user_is_patched_if_it_is_writable() {
    let Some(directory) = create_shared_tree() else {
        return;
    };
    directory.run_checked(&format!(
        "{UNPRIVILEGED_PATCH} -f tree delta tree; mkdir -m 777 out; {UNPRIVILEGED_PATCH} old delta out
         for result in tree out; do diff -r --no-dereference -x pipe new $result; done
         test $(stat -c %a tree/stays/same) = 644
         test \"$(stat -c %y tree/to_directory)\" = \"$(stat -c %y new/to_directory)\""
    ));
}

#[test]
fn missing_permission_is_reported_before_any_change() {
    let Some(directory) = create_shared_tree() else {
        return;
    };
    let cases = [
        (
            "true",
            "--set-owners",
            "only root can set its owner and group to 0:0",
        ),
        (
            "chmod +t tree/gone/deep",
            "",
            "tree/gone/deep/a: Operation not permitted",
        ),
        ("chmod g-w tree/gone", "", "tree/gone: Permission denied"),
    ];
    for (setup, flag, message) in cases {
        directory.run_checked(&format!("{setup}; find tree -mindepth 1 -ls >before"));
        for mode in ["--check", "-f"] {
            let command = format!("{UNPRIVILEGED_PATCH} {flag} {mode} tree delta tree");
            directory.assert_fails(&command, 1, message);
        }
        directory.run_checked("find tree -mindepth 1 -ls | cmp - before");
    }
}
