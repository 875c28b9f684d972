//! Unusual arguments, and the limits on rules and lists.

use rollsync::sync::{Cause, Options, Request};

use super::run_script;
use crate::support::TestDirectory;

/// A remote shell that only records its arguments.
const RECORDING_SHELL: &str = r#"printf '#!/bin/sh\necho "$*" >arguments; exit 255\n' >recorder; chmod +x recorder
export RSYNC_RSH=./recorder"#;

#[test]
fn compression_level_zero_selects_the_default_level() {
    run_script("seq 200000 >f; size=$(stat -c %s f)
         for level in 0 -1; do (( $(measure_traffic --zl=$level f host:level$level/) < size / 2 )); done
         (( $(measure_traffic --no-compress f host:plain/) > size ))");
}

#[test]
fn bracketed_host_may_include_the_user() {
    run_script(&format!(
        r#"{RECORDING_SHELL}; assert_fails 255 '::1: ' sync --transport=native '[user@::1]:path' .
           assert_equal "$(cat arguments)" '-l user ::1 rollsync serve'"#
    ));
}

#[test]
fn url_is_rejected_without_starting_the_remote_shell() {
    run_script(&format!(
        "{RECORDING_SHELL}; touch f
         assert_fails 1 'URLs are not supported' sync http://example.org/f .
         assert_fails 1 'URLs are not supported' sync f S3://bucket/f
         test ! -e arguments
         assert_fails 255 'could not connect' sync f host://tmp/f"
    ));
}

#[test]
fn unbounded_rule_input_is_rejected() {
    run_script(
        r#"mkdir a
           for line in '' ' ' $'\r' '#'; do assert_fails 1 'more than 1048576 lines' sync -r --exclude-from=<(yes "$line") a/ b/; done
           assert_fails 1 'more than 1048576 lines' sync -r -0 --exclude-from=/dev/zero a/ b/
           assert_fails 1 '128 MiB' sync -r --exclude-from=<(yes "$(printf %4000s)") a/ b/
           assert_fails 1 'more than 1048576 rules' sync -r -f 'merge,w- /dev/stdin' a/ b/ < <(yes 'a b c d')"#,
    );
}

#[test]
fn paths_over_4095_bytes_are_rejected() {
    run_script(
        r#"mkdir a; touch a/f; long=$(printf 'd/%.0s' {1..2048})
           assert_fails 1 'too long' sync -r $long b/; assert_fails 1 'too long' sync -r --mkpath a/ $long
           for flag in link-dest backup-dir partial-dir; do assert_fails 1 'too long' sync -r --$flag=$long a/ b/; done
           assert_fails 1 'longer than 4095' sync -r --exclude=$long a/ b/
           assert_fails 1 'line 1: the line is longer than 4095' sync --files-from=<(echo $long) a/ b/
           assert_equal "$(ls)" a"#,
    );
}

#[test]
fn rules_and_lists_over_the_memory_limit_return_an_error() {
    run_script(
        r#"mkdir a; touch a/f; head -100000 <(yes "$(printf '[a]%.0s' {1..100})") >a/rules; ulimit -v 300000
           assert_fails 22 '^rollsync: out of memory.*(a/rules)$' sync -j2 -r --exclude-from=a/rules a/ b/
           assert_fails 22 '^{"error":"out of memory' sync -j2 --json -r -f 'dir-merge,- rules' a/ b/
           assert_fails 22 'out of memory' sync -j2 --files-from=<(yes $(printf %02000d)) a/ b/
           for round in {1..30}; do sync -j2 -r --exclude-from=<(head -500 a/rules) a/ b/; rm b/f; done"#,
    );
}

#[test]
fn first_matching_rule_of_a_long_list_applies() {
    run_script(
        r#"mkdir -p a/p{5,17,20001}; touch a/p{5,17,20001}/{index.js,main.css}
           { echo '+ /p5/*.js'; echo '+ p17/main.css'; seq -f '/p%g/index.js' 20000; seq -f '/p%g/*.css' 20000; } >rules
           sync -r --exclude-from=rules a/ b/
           assert_equal "$(cd b; echo */*)" 'p17/main.css p20001/index.js p20001/main.css p5/index.js'"#,
    );
}

/// The event callback runs on the receiver's thread for items, and on other threads for errors.
#[test]
fn panic_on_any_thread_returns_an_error() {
    for source in ["a/", "missing"] {
        for whole_file in [true, false] {
            let directory = TestDirectory::new();
            directory.run_checked("mkdir a; touch a/{1..50}");
            let mut options = Options::default();
            options.recursive = true;
            options.report = rollsync::sync::Report::Everything;
            options.whole_file = Some(whole_file);
            let error = Request::new([directory.path(source)], directory.path("b"))
                .run(&options, |_| panic!("in the listener"))
                .unwrap_err();
            assert_eq!(error.cause, Cause::Launch);
            assert!(error.message.ends_with("panicked: in the listener"));
        }
    }
}
