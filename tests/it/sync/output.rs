//! The output of `rollsync sync`, and its errors for unsupported flags.

use super::{build_script, run_all_directions, run_script};
use crate::support::{TestDirectory, is_installed};

const CREATE_TREES: &str = "mkdir -p a/d b/extra; head -c 123456 /dev/zero >a/d/f; echo 1 | tee a/mode >b/mode; chmod 600 a/mode; ln -s d/f a/link
    touch a/é; mkfifo a/pipe; touch -h -d @1600000000 a/* a/d/f b/* a b";

#[test]
fn output_lines_match_rsync() {
    if !is_installed("rsync") {
        return;
    }
    run_all_directions(&format!(
        r#"{CREATE_TREES}
           capture_lines() {{ rm -rf c; cp -a b c; "$@" | sed -E '/^(sent|total size|Total bytes|File list|Literal|Matched|Transport)/d' | sort; }}
           for LC_ALL in C C.UTF-8; do export LC_ALL
             for flags in -av '-rv --delete' '-aii --delete' '-ahn --stats --delete' '-a --stats' -aiq '-a --info=del --delete' \
               '-a --delete --out-format=%-6o|%n|%8l|%L|%%|%q' '-a --out-format=%M_%B_%U_%G_%n' '-a --list-only' --list-only '-a --info=name' '-a --log-format=%n:%l'; do
               expected=$(capture_lines rsync $flags --rsync-path=rsync ${{FROM}}a/ ${{TO}}c/); assert_equal "$(capture_lines sync $flags ${{FROM}}a/ ${{TO}}c/)" "$expected"
             done
           done"#
    ));
}

#[test]
fn absolute_paths_with_relative_are_printed_as_by_rsync() {
    if is_installed("rsync") {
        run_all_directions(
            r#"mkdir -p a/d z; touch a/d/f z/g
               for paths in "$FROM$PWD/a ${FROM}z" "$FROM$PWD/./a"; do
                 assert_equal "$(sync -aniR $paths ${TO}b/ | sort)" "$(rsync -aniR $paths ${TO}b/ | sort)"
               done"#,
        );
    }
}

#[test]
fn progress_and_log_file_report_each_file() {
    run_all_directions(&format!(
        r#"{CREATE_TREES}
           sync -aP ${{FROM}}a/ ${{TO}}1/ | grep -A1 -x d/f | grep -E '123,456 100% .*B/s +0:00:0[0-9] \(xfr#3, ..-chk='
           sync -a --info=progress2 ${{FROM}}a/ ${{TO}}2/ | tr '\r' '\n' | tail -1 | grep -E '^ +123,458 100% .*\(xfr#3, to-chk=0/7\)$'
           assert_equal "$(sync -a --log-file=log ${{FROM}}a/ ${{TO}}3/)" ''; grep -E '^[0-9/]{{10}} [0-9:]{{8}} \[[0-9]+\] [<>]f\+{{9}} d/f$' log"#
    ));
}

#[test]
fn json_has_an_event_for_each_change_and_a_summary() {
    let output = TestDirectory::new().run(&build_script(&format!(
        r"{CREATE_TREES}; touch a/$'\xff'; sync -a --delete --json a/ missing host:b/"
    )));
    let events: Vec<serde_json::Value> = output
        .stdout
        .split(|&byte| byte == b'\n')
        .filter(|line| !line.is_empty())
        .map(|line| serde_json::from_slice(line).unwrap())
        .collect();
    let find_event = |path: &str| events.iter().find(|event| event["path"] == path).unwrap();
    assert_eq!(
        [
            &find_event("d/f")["event"],
            &find_event("extra")["event"],
            &find_event("missing")["event"],
            &find_event("link")["target"]
        ],
        ["transferred", "deleted", "error", "d/f"]
    );
    assert_eq!(
        (
            &find_event("mode")["differences"],
            &find_event("\u{fffd}")["path_hex"]
        ),
        (&serde_json::json!(["permissions"]), &"ff".into())
    );
    let summary = events.last().unwrap();
    assert_eq!(
        [
            &summary["transfers"],
            &summary["failures"],
            &summary["deleted"]["directories"]
        ],
        [3, 1, 1]
    );
    assert!(output.stderr.starts_with(br#"{"error":"some files"#));
    assert_eq!(output.status.code(), Some(23));
}

#[test]
fn unsupported_flags_are_rejected_by_name() {
    run_script(
        r#"mkdir a; touch a/f
           assert_fails 1 "rsync's --crtimes (-N) is not supported" sync -aN a b; assert_fails 1 "rsync's --iconv is not" sync --iconv=x a b
           assert_fails 1 '%c is not supported' sync --out-format=%c a b
           assert_fails 1 "unexpected argument '--nonsense'" sync --nonsense a b; assert_fails 1 'max-size=big: expected a size' sync --max-size=big a b
           assert_fails 1 'does not work without -r' sync --delete a b; assert_fails 1 'only one --delete-WHEN' sync -r --del --delete-after a b
           assert_fails 1 'a path is empty' sync -a --delete '' b; assert_fails 1 'no user nobody-at-all' sync -a --chown=nobody-at-all a b; test ! -e b
           sync -V | grep -q '^rollsync.* [0-9]'; sync -h | grep -q '^Examples'; sync -aqq --no-D --no-perms -a -zz a b; test -e b/a/f"#,
    );
}

/// Each flag in rsync's help is either accepted or rejected as an unsupported rsync flag.
#[test]
fn every_rsync_flag_is_recognized() {
    if is_installed("rsync") {
        run_script(
            r#"for flag in $(rsync --help | grep -Eo '^--[a-zA-Z0-9-]+=?' | grep -Ev '^--(no-|help)'); do
                 output=$(sync ${flag/=/=1} 2>&1 </dev/null || true); [[ $output != *unexpected* ]] || { echo $output >&2; false; }
               done"#,
        );
    }
}
