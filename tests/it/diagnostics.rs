//! Diagnostic logging, which `ROLLSYNC_LOG` enables.

use std::process::Output;

use crate::support::{TestDirectory, get_fixture_path};

const PATCH_COMMAND: &str = "rollsync patch old delta";

/// Runs `script`, which must succeed, with `ROLLSYNC_LOG` unset unless the script sets it.
#[track_caller]
fn run_script(directory: &TestDirectory, script: &str) -> Output {
    let mut command = directory.build_command(script);
    let output = command.env_remove("ROLLSYNC_LOG").output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    output
}

/// Runs `script` beside the files `old`, `new`, `sig` and `delta`, and returns its standard error.
#[track_caller]
fn capture_stderr(script: &str) -> String {
    let output = run_script(&TestDirectory::with_delta_files(5000), script);
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn logging_is_off_by_default() {
    for variable in ["", "ROLLSYNC_LOG=", "ROLLSYNC_LOG=off"] {
        let stderr = capture_stderr(&format!("{variable} {PATCH_COMMAND}"));
        assert_eq!(stderr, "", "{variable}");
    }
}

#[test]
fn rust_log_has_no_effect() {
    assert_eq!(
        capture_stderr(&format!("RUST_LOG=trace {PATCH_COMMAND}")),
        ""
    );
    let stderr = capture_stderr(&format!("RUST_LOG=off ROLLSYNC_LOG=debug {PATCH_COMMAND}"));
    assert!(stderr.contains("DEBUG rollsync::"), "{stderr}");
}

#[test]
fn log_records_go_only_to_stderr() {
    let directory = TestDirectory::with_delta_files(5000);
    let output = run_script(&directory, &format!("ROLLSYNC_LOG=trace {PATCH_COMMAND}"));
    assert!(output.stdout == directory.read("new"));
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(stderr.contains("exiting with status 0"), "{stderr}");
}

#[test]
fn filter_selects_modules() {
    let stderr = capture_stderr("ROLLSYNC_LOG=rollsync::cli::sync=debug rollsync sync old copy");
    assert!(stderr.contains("starting sync"), "{stderr}");
    assert!(!stderr.contains("exiting with status"), "{stderr}");
}

#[test]
fn rdiff_link_logs() {
    let stderr = capture_stderr(
        r#"ln -s "$(command -v rollsync)" rdiff; ROLLSYNC_LOG=debug ./rdiff patch old delta copy"#,
    );
    assert!(stderr.contains("exiting with status 0"), "{stderr}");
}

/// The server's standard output carries the protocol, so a log record there would break the run.
#[test]
fn server_logs_without_corrupting_the_protocol() {
    let stderr = capture_stderr(&format!(
        "rollsync sync -e '{}' --remote-path='ROLLSYNC_LOG=trace rollsync' old host:copy
         cmp old copy",
        get_fixture_path("local-shell").display()
    ));
    assert!(stderr.contains("DEBUG rollsync::"), "{stderr}");
}
