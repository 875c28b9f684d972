//! The keys of `--json` output and their order, on which users' scripts depend.

use serde_json::Value;

use crate::support::TestDirectory;

const SIGNATURE_KEYS: &str = "format old_bytes signature_bytes block_size signed_blocks \
                              weak_sum weak_sum_bytes strong_sum strong_sum_bytes";
const DELTA_KEYS: &str =
    "format new_bytes delta_bytes copied_bytes literal_bytes zero_bytes copies";

/// Returns the keys of `object` in output order, separated by spaces.
fn join_keys(object: &Value) -> String {
    let keys = object.as_object().unwrap().keys();
    Vec::from_iter(keys.map(String::as_str)).join(" ")
}

/// Runs `command` beside the files `old`, `new`, `sig` and `delta`, and parses its output.
fn run_json_command(command: &str) -> Value {
    TestDirectory::with_delta_files(5000).run_json(command)
}

/// Runs a sync that emits every type of event, and returns the events.
fn collect_sync_events() -> Vec<Value> {
    let output = TestDirectory::new().run_checked(
        r"mkdir source copy; touch source/file source/$'\xff' copy/extra
          ln -s file source/link; mkfifo source/fifo
          rollsync sync --json -rl --delete --progress source/ copy/
          rollsync sync --json missing copy/ || test $? = 23",
    );
    let events = output.lines().map(serde_json::from_str);
    events.map(Result::unwrap).collect()
}

#[test]
fn signature_report_keys() {
    let report = run_json_command("rollsync signature --json old output");
    assert_eq!(join_keys(&report), format!("{SIGNATURE_KEYS} seconds"));
}

#[test]
fn delta_report_keys() {
    let report = run_json_command("rollsync delta --json sig new output");
    assert_eq!(join_keys(&report), format!("{DELTA_KEYS} seconds"));
}

#[test]
fn diff_report_keys() {
    let report = run_json_command("rollsync diff --json old new output");
    assert_eq!(join_keys(&report), format!("{DELTA_KEYS} seconds"));
}

#[test]
fn patch_report_keys() {
    let report = run_json_command("rollsync patch --json old delta output");
    assert_eq!(join_keys(&report), format!("{DELTA_KEYS} verified seconds"));
}

#[test]
fn inspect_signature_keys() {
    let report = run_json_command("rollsync inspect --json sig");
    assert_eq!(join_keys(&report), format!("kind {SIGNATURE_KEYS}"));
}

#[test]
fn inspect_delta_keys() {
    let report = run_json_command("rollsync inspect --json --ops delta");
    assert_eq!(
        join_keys(&report),
        format!("ops kind {DELTA_KEYS} old_bytes digest map")
    );
    assert_eq!(join_keys(&report["ops"][0]), "op offset length old_offset");
}

#[test]
fn error_keys() {
    let error = run_json_command("rollsync patch --json old missing 2>&1 || true");
    assert_eq!(join_keys(&error), "error file");
}

#[test]
fn place_keys() {
    for (key, options, expected_keys) in [
        ("k", "", "key hosts"),
        (r"\xff", "", "key key_hex hosts"),
        ("k", "--summary", "host held share can_be_filled"),
        (
            "k",
            "--without a",
            "host held share can_be_filled gained lost",
        ),
        ("k", "--with d", "host held share can_be_filled gained lost"),
        ("k", "--stats 2>&1 >/dev/null", "keys seconds"),
        ("k ", "2>&1 >/dev/null", "warning"),
    ] {
        let object = TestDirectory::new().run_json(&format!(
            "printf '{key}' | rollsync place --json --hosts a,b,c {options} | sed -n 1p"
        ));
        assert_eq!(join_keys(&object), expected_keys, "{options}");
    }
}

#[test]
fn sync_event_keys() {
    let events = collect_sync_events();
    for (event_name, expected_keys) in [
        (
            "transferred",
            "path type bytes mode modified differences literal_bytes",
        ),
        (
            "transferred",
            "path path_hex type bytes mode modified differences literal_bytes",
        ),
        (
            "deleted",
            "path type bytes mode modified differences literal_bytes",
        ),
        ("created", "path type mode modified target differences"),
        ("notice", "notice path"),
        ("error", "message path"),
        (
            "progress",
            "bytes total_bytes entries total_entries totals_are_final",
        ),
    ] {
        let expected_keys = format!("event {expected_keys}");
        let is_expected =
            |event: &Value| event["event"] == event_name && join_keys(event) == expected_keys;
        assert!(events.iter().any(is_expected), "{event_name}: {events:?}");
    }
}

#[test]
fn sync_summary_keys() {
    let events = collect_sync_events();
    let summary = events.iter().find(|event| event["event"] == "summary");
    let summary = summary.unwrap();
    assert_eq!(
        join_keys(summary),
        "event listed created deleted spared transfers total_bytes transferred_bytes \
         literal_bytes sent_bytes received_bytes failures vanished transport protocol_version \
         seconds"
    );
    for key in ["listed", "created", "deleted"] {
        assert_eq!(
            join_keys(&summary[key]),
            "files directories symlinks devices specials"
        );
    }
}
