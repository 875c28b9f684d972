//! Irregular lines that servers write in the built-in log formats.

use serde_json::{Value, json};

use super::logs::assert_rows;
use crate::window::runner::*;

const COMBINED_LINE: &str =
    r#"192.0.2.1 - jo [12/Mar/2024:09:44:01 +0000] "GET /a HTTP/1.1" 200 7 "http://r/" "curl""#;

#[test]
fn nul_bytes_before_a_line_are_ignored() {
    let padding = "\0".repeat(300_000);
    for (line, column, expected) in [
        (COMBINED_LINE, "host", "192.0.2.1"),
        ("Mar 12 09:44:01 web app: text", "hostname", "web"),
        ("level=info msg=text", "level", "info"),
        (r#"{"level":"info"}"#, "level", "info"),
    ] {
        let log = format!("{padding}{line}\n\0\0{line}\n\0\0");
        assert_rows("", &log, json!([{column: expected}, {column: expected}]));
    }
}

#[test]
fn the_syslog_program_is_only_the_tag() {
    let log = "\
Mar 12 09:44:01 box daemon.info dnsmasq[7]: a
Mar 12 09:44:02 box mail.info: b
Mar 12 09:44:03 box app[web.1]: c
Mar 12 09:44:04 box restarted at 09:44
Mar 12 09:44:05 box app:d
";
    let expected = json!([
        {"selector": "daemon.info", "program": "dnsmasq", "pid": 7, "message": "a"},
        {"selector": null, "program": "mail.info", "message": "b"},
        {"program": "app", "pid": "web.1", "message": "c"},
        {"program": null, "message": "restarted at 09:44"},
        {"program": "app", "message": "d"},
    ]);
    assert_rows("", log, expected);
}

#[test]
fn unescaped_quotes_do_not_displace_s3_fields() {
    let start = r#"0a31 bucket [12/Mar/2024:09:44:01 +0000] 192.0.2.1 - 8D6C REST.GET.OBJECT k "GET /k HTTP/1.1" 200 - 1 1 14 13"#;
    let end = r#"v1 id SigV4 AES AuthHeader example.org TLSv1.3 - "-""#;
    for (referer, agent) in [("-", r#""a" b"#), (r#"a "b" c"#, "d"), ("-", r"a\")] {
        let log = format!("{start} \"{referer}\" \"{agent}\" {end}\n");
        let row = json!({"user_agent": agent, "version_id": "v1", "tls_version": "TLSv1.3"});
        assert_rows("", &log, json!([row]));
    }
}

#[test]
fn apache_startup_messages_are_not_rows() {
    let log = "AH00558: httpd: no server name\n[Tue Mar 12 09:44:01 2024] [core:notice] [pid 1] AH00094: a\n";
    assert_rows("", log, json!([{"level": "notice"}]));
}

#[test]
fn a_gunicorn_log_is_not_an_apache_error_log() {
    let log = "[2024-03-12 09:44:01 +0000] [7] [ERROR] the worker has failed\n".repeat(3);
    assert_rejected("hop --size 1d --by level --agg count", &log, "--log-format");
}

#[test]
fn a_column_has_the_same_value_if_no_other_is_read() {
    let haproxy_line = r#"192.0.2.1:3331 [12/Mar/2024:09:44:01.655] in be/s1 1/0/3/6/9 200 100 - - ---- 1/1/1/1/0 0/0 {a} {b} "GET /a HTTP/1.1""#;
    for (line, columns) in [
        (
            COMBINED_LINE,
            "host user method path protocol referer agent",
        ),
        (haproxy_line, "captures captures_2 path"),
    ] {
        let read_row = |arguments: &str| -> Value {
            let output = run_window(&format!("{arguments} --agg count --json"), line);
            serde_json::from_str(&output).unwrap()
        };
        let whole_row = read_row("roll --rows 1");
        for column in columns.split(' ') {
            let summary = read_row(&format!("hop --size 1d --by {column}"));
            assert_eq!(summary.get(column), Some(&whole_row[column]), "{column}");
        }
    }
}
