//! Options, reports, exit codes and terminals.

use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use crate::support::*;

#[test]
fn block_size_accepts_every_unit_suffix() {
    let directory = TestDirectory::with_delta_files(5000);
    for size in ["4096", "4k", "4K", "4KiB", "4kb", "'4 KiB'"] {
        assert_eq!(
            directory.run_json(&format!("rollsync signature -f --json -b {size} old sig"))["block_size"],
            4096,
            "{size}"
        );
    }
}

#[test]
fn usage_errors_exit_with_2() {
    let directory = TestDirectory::with_delta_files(5000);
    for (arguments, message) in [
        ("", "Usage"),
        ("signature", "<OLD>"),
        ("signature -b 0 old", "between 1 byte and 64 MiB"),
        ("signature -b 1G old", "between 1 byte and 64 MiB"),
        ("signature -b lots old", "such as 4096"),
        ("signature -j 0 old", "from 1 to"),
        ("signature -H md4 old", "need --format librsync"),
        ("signature --format librsync --seed 1 old", "no --seed"),
        ("signature --format librsync -S 33 old", "between 1 and 32"),
        ("delta --compress-level 23 sig new", "0..=22"),
        ("delta - -", "only one input"),
    ] {
        directory.assert_fails(&format!("rollsync {arguments}"), 2, message);
    }
    directory.assert_fails(
        "ROLLSYNC_SIMD=mmx rollsync signature old",
        2,
        "ROLLSYNC_SIMD",
    );
}

#[test]
fn usage_errors_are_json_with_the_json_flag() {
    for (arguments, code, message) in [
        ("--json", 2, "subcommand"),
        ("--json window", 2, "subcommand"),
        ("signature --json", 2, "not provided: <OLD>"),
        ("signature --blok-size 1 old --json", 2, "'--block-size'"),
        ("search --json -z a", 2, "--null-data is not supported"),
        ("sync --json --nonsense a b", 1, "'--nonsense'"),
    ] {
        let output = TestDirectory::new().run(&format!("rollsync {arguments}"));
        let stderr: serde_json::Value = serde_json::from_slice(&output.stderr).expect(arguments);
        let error = stderr["error"].as_str().unwrap();
        assert!(
            error.contains(message) && !error.contains("Usage"),
            "{error}"
        );
        assert_eq!((output.status.code(), output.stdout.len()), (Some(code), 0));
    }
    TestDirectory::new().assert_fails("rollsync signature --bad -- --json", 2, "Usage:");
}

#[test]
fn reports_are_never_mixed_with_data_output() {
    let directory = TestDirectory::with_delta_files(5000);
    let quiet = directory.run("rollsync patch old delta out");
    assert_eq!((quiet.stdout.len(), quiet.stderr.len()), (0, 0));

    let stats = directory.run("rollsync patch --stats old delta");
    assert!(
        stats.stdout == directory.read("new")
            && String::from_utf8(stats.stderr)
                .unwrap()
                .contains("5,008 bytes")
    );

    let piped = directory.run("rollsync patch --json old delta");
    assert!(piped.stdout == directory.read("new"));
    for report in [
        serde_json::from_slice(&piped.stderr).unwrap(),
        directory.run_json("rollsync --json patch -f old delta out"),
    ] {
        assert_eq!(
            (&report["new_bytes"], &report["verified"]),
            (&5008.into(), &true.into())
        );
    }
    let error = directory.run_json("rollsync --json patch old absent 2>&1 || true");
    assert_eq!(error["file"], "absent");
}

#[test]
fn control_characters_in_paths_are_escaped_in_messages() {
    TestDirectory::new().assert_fails(
        r"rollsync signature $'a\e[2J\n\xffb'",
        1,
        r"rollsync: a\u{1b}[2J\n\xffb: No such file",
    );
}

#[test]
fn stdin_is_read_from_its_current_offset() {
    let directory = TestDirectory::with_delta_files(3 * MIB);
    directory.run_checked(
        "(echo header; cat new) >both; (read -r; rollsync delta sig -) <both | cmp - delta",
    );
    directory
        .run_checked("(read -r; rollsync diff old -) <both | rollsync patch old - | cmp - new");
}

/// Runs `script` with stdout and stderr on a pseudoterminal, and returns the terminal's output.
fn run_on_terminal(directory: &TestDirectory, script: &str) -> String {
    let master_fd: OwnedFd =
        openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    grantpt(&master_fd)
        .and_then(|()| unlockpt(&master_fd))
        .unwrap();
    let name = ptsname(&master_fd, Vec::new())
        .unwrap()
        .into_string()
        .unwrap();
    let mut child = directory
        .build_command(&format!("exec >{name} 2>&1; {script}"))
        .env("TERM", "xterm")
        .spawn()
        .unwrap();
    let mut terminal_output = Vec::new();
    // The read returns an error once the child has closed the terminal.
    let _ = File::from(master_fd).read_to_end(&mut terminal_output);
    child.wait().unwrap();
    String::from_utf8_lossy(&terminal_output).into_owned()
}

#[test]
fn binary_output_to_a_terminal_is_rejected() {
    let directory = TestDirectory::with_delta_files(5000);
    for command in [
        "signature old",
        "delta sig new",
        "diff old new",
        "patch old delta",
    ] {
        let terminal_output = run_on_terminal(&directory, &format!("rollsync {command}"));
        assert!(
            terminal_output.starts_with(
                "rollsync: standard output: binary output is not written to a terminal"
            ),
            "{terminal_output}"
        );
    }
}

#[test]
fn progress_is_shown_only_for_long_runs_on_a_terminal() {
    let directory = TestDirectory::with_delta_files(3 * MIB);
    let slow_script = "(cat old; sleep 1; cat old) | rollsync signature -f - out";
    assert!(run_on_terminal(&directory, slow_script).contains("signing"));
    assert_eq!(
        run_on_terminal(&directory, &format!("{slow_script} --quiet")),
        ""
    );
    assert!(directory.run(slow_script).stderr.is_empty());
}
