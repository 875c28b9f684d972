//! The arguments, messages and reports of the commands on directories.

use serde_json::json;

use super::create_sample_pair;
use super::model::assert_same_tree;
use crate::support::*;

#[test]
fn invalid_arguments_are_reported() {
    let directory = create_sample_pair();
    directory.run_checked("rollsync diff old/edited new/edited file.delta; ln -s old/stays alias");
    let cases = [
        (
            "diff old new/edited out",
            2,
            "new/edited: not a directory, but the other input is one",
        ),
        ("diff old/edited new out", 2, "old/edited: not a directory"),
        ("diff old missing out", 1, "missing: No such file"),
        (
            "diff --format librsync old new out",
            2,
            "cannot describe a directory",
        ),
        ("diff old new delta", 1, "use -f"),
        (
            "patch old file.delta out",
            1,
            "this is a delta of a file, not a delta of a directory",
        ),
        (
            "patch old/edited delta out",
            1,
            "this is a delta of a directory, not a delta of a file",
        ),
        ("patch old delta", 2, "OUT must name the new directory"),
        ("patch old delta old/out", 2, "inside the other"),
        ("patch -f old delta alias", 2, "inside the other"),
        ("patch -f old delta .", 2, "inside the other"),
        (
            "patch -f old delta file.delta",
            1,
            "file.delta: Not a directory",
        ),
        (
            "patch old delta missing/out",
            1,
            "missing/out: No such file",
        ),
    ];
    for (arguments, code, message) in cases {
        directory.assert_fails(&format!("rollsync {arguments}"), code, message);
    }
}

#[test]
fn a_delta_may_be_piped_or_inside_a_tree() {
    let directory = create_sample_pair();
    directory.run_checked("ln -s new alias; rollsync diff old/ alias | rollsync patch old - out/");
    assert_same_tree(&directory.path("out"), &directory.path("new"), "piped");
    directory.run_checked(
        "rollsync diff old new > new/update; rollsync diff -f old new new/update
         mv new/update tree/inner; cd tree; rollsync patch -f . inner .
         test -f inner -a ! -e update; cmp edited ../new/edited",
    );
}

#[test]
fn delta_mode_has_only_the_read_permissions_of_every_entry() {
    let directory = create_sample_pair();
    let modes = directory.run_checked(
        "umask 022; chmod 600 new/added; rollsync diff old new private; stat -c %a delta private",
    );
    assert_eq!(modes, "644\n600\n");
}

#[test]
fn sockets_are_skipped_with_a_warning() {
    let directory = create_sample_pair();
    std::os::unix::net::UnixListener::bind(directory.path("new/socket")).unwrap();
    let warning = directory.run_checked(
        "rollsync diff -f old new delta 2>&1; rollsync patch old delta out; test ! -e out/socket",
    );
    assert!(warning.contains("new/socket: skipped"), "{warning}");
}

#[test]
fn check_writes_nothing() {
    let directory = create_sample_pair();
    directory.run_checked("rollsync diff old/edited new/edited file.delta");
    let names = directory.list_names();
    let output = directory.run_checked(
        "rollsync patch --check tree delta; rollsync patch --check tree delta out
         rollsync patch --check old/edited file.delta; rollsync patch --check old/edited file.delta out
         rollsync patch --check new delta 2>&1",
    );
    assert_eq!(output, "rollsync: new: already patched\n");
    assert_eq!(directory.list_names(), names);
    assert_same_tree(&directory.path("tree"), &directory.path("old"), "checked");
    directory.assert_fails(
        "rollsync patch --check new/edited file.delta",
        1,
        "not the right old file",
    );
}

#[test]
fn json_reports_have_stable_keys() {
    let directory = create_sample_pair();
    let list_keys = |script| {
        let report = directory.run_json(script);
        let keys = report.as_object().unwrap().keys().map(String::as_str);
        Vec::from_iter(keys).join(" ")
    };
    let counts = "added changed deleted unchanged";
    let sizes =
        "format new_bytes delta_bytes copied_bytes literal_bytes zero_bytes copies manifest_bytes";
    assert_eq!(
        list_keys("rollsync diff --json -f old new delta"),
        format!("{sizes} {counts} seconds")
    );
    assert_eq!(
        list_keys("rollsync inspect --json - < delta"),
        format!("kind {sizes} {counts} entries")
    );
    assert_eq!(
        list_keys("rollsync patch --json old delta out"),
        format!("initial_state new_bytes {counts} left_modified verified seconds")
    );
    let report = directory.run_json("rollsync inspect --json --ops delta");
    let expected = json!({"path": "first", "change": "changed", "cost_bytes": 0, "new_bytes": null, "source": "second"});
    assert!(
        report["entries"].as_array().unwrap().contains(&expected),
        "{report}"
    );
}

#[test]
fn no_transforms_gives_format_version_1() {
    let directory = TestDirectory::new();
    directory.run_checked(
        "seq 20000 | gzip > old; seq 2 20000 | gzip > new
         rollsync diff --no-transforms old new delta; rollsync patch old delta | cmp - new",
    );
    assert!(directory.read("delta").starts_with(b"\x89RSD\x01"));
}
