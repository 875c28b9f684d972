//! Output files: their location, their permissions, and their state after a failure.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::process::Stdio;

use rustix::process::{Pid, Signal};

use crate::support::*;

fn get_mode(directory: &TestDirectory, name: &str) -> u32 {
    directory.path(name).metadata().unwrap().mode() & 0o7777
}

#[test]
fn existing_output_requires_force() {
    let directory = TestDirectory::with_delta_files(5000);
    for command in [
        "signature old",
        "delta sig new",
        "diff old new",
        "patch old delta",
    ] {
        directory.write("out", b"previous");
        directory.assert_fails(
            &format!("rollsync {command} out"),
            1,
            "out: the file exists; use -f",
        );
        assert_eq!(directory.read("out"), b"previous");
        directory.run_checked(&format!("rollsync {command} out -f --no-fsync"));
        assert_ne!(directory.read("out"), b"previous");
    }
    assert_eq!(
        directory.list_names(),
        ["delta", "new", "old", "out", "sig"]
    );
}

#[test]
fn concurrently_created_output_is_not_replaced() {
    let directory = TestDirectory::with_delta_files(5000);
    let output = rollsync::Output::path(directory.path("out"))
        .on_progress(|_, _| directory.write("out", b"rival"));
    let error =
        rollsync::signature(&directory.path("old"), output, &Default::default()).unwrap_err();
    assert!(matches!(error.kind(), rollsync::ErrorKind::Exists));
    assert_eq!(directory.read("out"), b"rival");
}

#[test]
fn only_the_old_file_of_a_patch_can_be_both_input_and_output() {
    let directory = TestDirectory::with_delta_files(5000);
    directory.run_checked("ln -s new link");
    for command in [
        "signature -f old old",
        "delta -f sig new sig",
        "delta -f sig new link",
        "diff -f old new old",
        "patch -f old delta delta",
        "patch old delta >>old",
    ] {
        directory.assert_fails(
            &format!("rollsync {command}"),
            1,
            "the output is also an input",
        );
    }
    directory.run_checked("rollsync patch old delta | cmp - new");
}

#[test]
fn patching_in_place_preserves_owner_mode_and_xattrs() {
    if !(require_root() && require_attributes()) {
        return;
    }
    let directory = TestDirectory::with_delta_files(5000);
    let old = directory.path("old");
    directory.run_checked("chown 1234:5678 old; setfattr -n user.colour -v teal old");
    directory.run_checked("chmod 6754 old; chmod 600 delta");
    let before = old.metadata().unwrap();
    directory.run_checked("rollsync patch -f old delta old; cmp old new");

    let after = old.metadata().unwrap();
    assert_ne!(after.ino(), before.ino());
    assert_eq!(
        (after.uid(), after.gid(), after.mode()),
        (before.uid(), before.gid(), before.mode())
    );
    assert_eq!(
        directory.run_checked("getfattr --only-values -n user.colour old"),
        "teal"
    );
}

#[test]
fn output_is_no_more_readable_than_its_inputs() {
    let directory = TestDirectory::with_delta_files(5000);
    let get_output_mode = |script: &str| {
        directory.run_checked(&format!(
            "umask 022; rm -f out; chmod 644 old new sig delta; {script} out"
        ));
        get_mode(&directory, "out")
    };
    assert_eq!(get_output_mode("rollsync signature old"), 0o644);
    assert_eq!(get_output_mode("umask 077; rollsync signature old"), 0o600);
    assert_eq!(
        get_output_mode("chmod 600 old; rollsync signature old"),
        0o600
    );
    assert_eq!(
        get_output_mode("chmod 640 new; rollsync delta sig new"),
        0o640
    );
    assert_eq!(
        get_output_mode("chmod 600 sig; rollsync delta sig new"),
        0o600
    );
    assert_eq!(
        get_output_mode("chmod 604 old; rollsync diff old new"),
        0o600
    );
    assert_eq!(
        get_output_mode("chmod 755 old; rollsync patch old delta"),
        0o755
    );
    assert_eq!(
        get_output_mode("chmod 755 old; chmod 600 delta; rollsync patch old delta"),
        0o700
    );
    assert_eq!(get_output_mode("cat old | rollsync signature -"), 0o600);
    assert_eq!(
        get_output_mode("touch out; chmod 600 old; rollsync signature -f old"),
        0o600
    );
    assert_eq!(
        get_output_mode("touch out; chmod 660 out; cat old | rollsync signature -f -"),
        0o660
    );
    if require_root() {
        assert_eq!(
            get_output_mode("chmod 640 old; chgrp 5678 old; rollsync signature old"),
            0o600
        );
    }
}

#[test]
fn output_is_no_more_readable_if_its_owner_cannot_be_preserved() {
    if !require_root() || !is_installed("setpriv") {
        return;
    }
    let directory = TestDirectory::with_delta_files(5000);
    directory
        .run_checked("chmod 777 .; cp $(command -v rollsync) tool; cp old out; chown 0:5678 out");
    let patch_command =
        "umask 022; setpriv --reuid=1234 --regid=1234 --clear-groups ./tool patch -f old delta";
    directory.assert_fails(
        &format!("{patch_command} old"),
        1,
        "old: cannot keep the file's owner",
    );
    for (before, after) in [(0o750, 0o700), (0o600, 0o600), (0o755, 0o755)] {
        directory.run_checked(&format!(
            "chown 0:5678 out; chmod {before:o} out; {patch_command} out"
        ));
        assert_eq!(get_mode(&directory, "out"), after);
    }
}

#[test]
fn symlinks_fifos_and_devices_are_written_through() {
    let directory = TestDirectory::with_delta_files(5000);
    directory.run_checked("mkdir sub; echo previous >sub/file; ln -s sub/file link; ln -s absent sub/dangling; mkfifo fifo");
    directory.assert_fails("rollsync patch old delta link", 1, "link: the file exists");
    directory.assert_fails(
        "rollsync patch old delta sub/dangling",
        1,
        "the file exists",
    );
    directory.assert_fails("rollsync patch -f old delta sub", 1, "sub: Is a directory");
    directory.assert_fails(
        "rollsync patch old delta absent/",
        1,
        "absent/: Is a directory",
    );
    directory.run_checked("rollsync patch -f old delta link; cmp sub/file new; test -L link");
    directory.run_checked(
        "rollsync patch -f old delta sub/dangling; cmp sub/absent new; test -L sub/dangling",
    );
    directory.run_checked("rollsync patch old delta fifo & cmp fifo new; wait $!; test -p fifo");
    directory.run_checked("rollsync patch old delta /dev/stdout >out; cmp out new");
    directory.run_checked("rollsync patch -f old delta /dev/null");
    assert!(
        fs::metadata("/dev/null")
            .unwrap()
            .file_type()
            .is_char_device()
    );
}

#[test]
fn block_devices_are_written_only_after_verification() {
    let directory = TestDirectory::new();
    let old = generate_seeded_bytes(1, 2 * MIB);
    directory.write("old", &old);
    directory.write("new", &[&old[MIB..], &vec![0; MIB]].concat());
    directory.run_checked("cp old first; cp old second");
    let has_loop_device = directory.run("losetup -f").status.success();
    if !(require_root() && check_requirement(has_loop_device, "a loop device")) {
        return;
    }
    directory.run_checked(
        r#"
        a=$(losetup -f --show first); b=$(losetup -f --show second); trap 'losetup -d $a $b' EXIT
        assert_rejected() { if "$@"; then exit 1; fi; cmp $b old; }
        rollsync signature $a | rollsync delta - new delta
        rollsync diff $a new | rollsync patch old - | cmp - new
        assert_rejected rollsync patch $a delta $b
        assert_rejected rollsync patch -f $b delta $b
        assert_rejected rollsync patch -f new delta $b
        assert_rejected rollsync patch -f old <(rollsync diff old <(cat new old)) $b
        cat delta | rollsync patch -f $a - $b; cmp $b new; test -b $b
    "#,
    );
}

#[test]
fn full_disk_is_reported_and_keeps_the_previous_output() {
    let directory = TestDirectory::with_delta_files(5 * MIB);
    directory.write("out", b"previous");
    directory.assert_fails(
        "ulimit -f 2048; rollsync patch -f old delta out",
        1,
        "out: File too large",
    );
    directory.assert_fails(
        "ulimit -f 1; rollsync signature -f old out",
        1,
        "out: File too large",
    );
    directory.assert_fails(
        "rollsync delta sig new /dev/full",
        1,
        "/dev/full: No space left",
    );
    assert_eq!(directory.read("out"), b"previous");
}

#[test]
fn killed_patch_keeps_the_old_content_and_leaves_no_temporary_file() {
    let directory = TestDirectory::with_delta_files(5000);
    directory.write("new", &generate_seeded_bytes(2, 40 * MIB));
    directory.run_checked("rollsync diff -f old new delta");
    let before = directory.read("old");
    let names = directory.list_names();
    for signal in [Signal::INT, Signal::KILL] {
        let mut child = directory
            .build_command("exec rollsync patch -f old - old")
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(&directory.read("delta")[..39 * MIB])
            .unwrap();
        rustix::process::kill_process(Pid::from_child(&child), signal).unwrap();
        assert!(!child.wait().unwrap().success());
        assert!(directory.read("old") == before);
        assert_eq!(directory.list_names(), names);
    }
}

#[test]
fn small_input_modified_during_a_read_is_an_error() {
    if is_installed("strace") {
        TestDirectory::new().run_checked(
            "echo first >input
             strace -o trace -P input -e trace=read -e inject=read:delay_enter=3s:when=2 rollsync signature input signature 2>error &
             until grep -qs first trace; do sleep 0.01; done; echo second version >input
             if wait $!; then exit 1; fi; grep -q 'input: .*changed' error; test ! -e signature",
        );
    }
}
