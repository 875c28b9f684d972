//! The built-in log formats.

use serde_json::{Value, json};

use crate::support::*;
use crate::window::runner::*;

const COUNT_BY_DAY: &str = "hop --size 1d --agg count";

/// Asserts that `log` has a row for each object of `expected`, with at least its members.
#[track_caller]
pub fn assert_rows(options: &str, log: &str, expected: Value) {
    let output = run_window(&format!("roll --rows 1 --agg count --json {options}"), log);
    let expected = expected.as_array().unwrap();
    assert_eq!(output.lines().count(), expected.len(), "{output}");
    for (line, expected_row) in output.lines().zip(expected) {
        let row: Value = serde_json::from_str(line).unwrap();
        for (name, value) in expected_row.as_object().unwrap() {
            assert_eq!(row.get(name), Some(value), "{name} in {line}");
        }
    }
}

/// The distinct times of the rows in the output of `script`, which is given a command.
#[track_caller]
pub fn list_times(directory: &TestDirectory, script: impl Fn(&str) -> String) -> Vec<String> {
    let output = directory.run_checked(&script("rollsync window session --gap 1us --agg count"));
    let rows = output.lines().skip(1);
    rows.map(|row| row.split(',').next().unwrap().into())
        .collect()
}

#[track_caller]
pub fn assert_times(options: &str, log: &str, expected: &[&str]) {
    let directory = create_input_directory(log);
    assert_eq!(
        list_times(&directory, |command| format!("{command} {options} rows")),
        expected
    );
}

const IIS_LOG: &str = "\
#Software: Microsoft Internet Information Services 10.0\r
#Date: 2024-03-12 09:44:01\r
#Fields: date time c-ip cs(User-Agent) sc-status\r
2024-03-12 09:44:01 192.0.2.1 \"odd+agent 200\r
#Fields: date time sc-status sc-bytes c-ip cs(User-Agent)\r
2024-03-12   09:44:02 503 70 192.0.2.2 \"a \"\"b\"\" c\"\r
";

#[test]
fn w3c_rows_follow_the_latest_directive() {
    let expected = json!([
        {"c-ip": "192.0.2.1", "cs(User-Agent)": "\"odd+agent", "sc-status": 200, "sc-bytes": null},
        {"c-ip": "192.0.2.2", "cs(User-Agent)": "a \"b\" c", "sc-status": 503, "sc-bytes": 70},
    ]);
    assert_rows("", IIS_LOG, expected);
}

#[test]
fn w3c_times_are_utc() {
    let expected = ["2024-03-12T18:44:01+09:00", "2024-03-12T18:44:02+09:00"];
    assert_times("--tz Asia/Tokyo", IIS_LOG, &expected);
    assert_times("--tz Asia/Tokyo --time time", IIS_LOG, &expected);
}

#[test]
fn a_w3c_directive_applies_to_later_chunks() {
    let log = format!(
        "#Fields: date time a b\n{}#Fields: b c a date time\n{}",
        "2024-03-12 09:44:01 1 2\n".repeat(15_000),
        "2 7 1 2024-03-12 09:44:02\n".repeat(25_000)
    );
    let output = run_window("hop --size 1d --agg sum:a,sum:b", &log);
    assert!(output.ends_with("Z,40000,80000\n"), "{output}");
    assert_rejected(
        "roll --rows 1 --agg count",
        &log,
        "line 15003: the key \"c\" is not in the first rows",
    );
}

#[test]
fn tab_separated_w3c_values_may_have_spaces_or_be_empty() {
    let log = "#Version: 1.0\n#Fields: date time a b c\n2024-03-12\t09:44:01\tx y\t\t3\n";
    assert_rows("", log, json!([{"a": "x y", "b": null, "c": 3}]));
}

#[test]
fn a_w3c_row_must_have_the_fields_of_its_directive() {
    for row in ["2024-03-12 09:44:01", "2024-03-12 09:44:01 a b"] {
        let log = format!("#Fields: date time c-ip\n{row}\n");
        assert_rejected(
            COUNT_BY_DAY,
            &log,
            "line 2: the line does not match the 3 fields",
        );
    }
    let log = "2024-03-12 09:44:01 a\n#Fields: date time c-ip\n";
    assert_rejected(COUNT_BY_DAY, log, "line 1: no #Fields directive precedes");
    assert_rows(
        "--log-format '#Fields: date time c-ip'",
        log,
        json!([{"c-ip": "a"}]),
    );
}

#[test]
fn a_w3c_header_may_arrive_line_by_line() {
    let script = "(echo '#Version: 1.0'; sleep 0.2; printf '#Fields: a b\\n1 2\\n') | rollsync window roll --rows 1 --agg count";
    assert_eq!(
        TestDirectory::new().run_checked(script),
        "a,b,count\n1,2,1\n"
    );
}

#[test]
fn bsd_syslog_lines_may_lack_any_part_after_the_time() {
    let log = "\
Mar  2 09:44:01 web sshd[812]: Accepted: yes
<34>Mar 12 09:44:02 fe80::1 kernel: [1.5] up
\tthe second line of a message
Mar 12 09:44:03 cron[7]: no hostname
Mar 12 09:44:04 web last message repeated 2 times
-- Boot 5f3a --
2024-03-12T09:44:05.25+01:00 mac Google Chrome[9]: spaces
";
    let expected = json!([
        {"hostname": "web", "program": "sshd", "pid": 812, "message": "Accepted: yes", "severity": null},
        {"hostname": "fe80::1", "program": "kernel", "message": "[1.5] up", "facility": 4, "severity": 2},
        {"hostname": null, "program": "cron", "pid": 7, "message": "no hostname"},
        {"hostname": "web", "program": null, "pid": null, "message": "last message repeated 2 times"},
        {"time": "2024-03-12T09:44:05.25+01:00", "program": "Google Chrome", "pid": 9},
    ]);
    assert_rows("", log, expected);
}

#[test]
fn rfc_5424_structured_data_ends_outside_its_values() {
    let log = "<165>1 2024-03-12T09:44:01.003Z web app 12 ID47 [a x=\"] \\\"\"][b] \u{feff}text\n<0>1 2024-03-12T09:44:02Z - app - - -\n";
    let expected = json!([
        {"facility": 20, "severity": 5, "pid": 12, "msgid": "ID47", "structured_data": "[a x=\"] \\\"\"][b]", "message": "text"},
        {"facility": 0, "severity": 0, "hostname": null, "message": null},
    ]);
    assert_rows("", log, expected);
}

const HAPROXY_LOG: &str = r#"Mar 12 09:44:00 lb haproxy[14]: Proxy web started.
Mar 12 09:44:09 lb haproxy[14]: 192.0.2.1:3331 [12/Mar/2024:09:44:01.655] in~ be/s1 10/0/30/69/+109 200 +100 - - ---- 1/1/1/1/+2 0/0 {a|b c} {} "GET /a HTTP/1.1"
2001:db8::1:3332 [12/Mar/2024:09:44:02.001] in in/<NOSRV> -1/-1/-1/-1/5 -1 0 - - CR-- 1/1/0/0/0 0/0 "<BADREQ>"
<134>Mar 12 09:44:09 haproxy[14]: 192.0.2.3:3333 [12/Mar/2024:09:44:03.000] db pg/s2 0/4/5007 212 -- 0/0/0/0/3 0/0
Mar 12 09:44:09 lb haproxy[14]: 192.0.2.4:3334 [12/Mar/2024:09:44:04.000] in/1: SSL handshake failure
Mar 12 09:44:09 lb haproxy[14]: 192.0.2.5:3335 [12/Mar/2024:09:44:05.000] in be/s1 0/0/0/1/1 404 9 - - ---- 1/1/1/1/0 0/0 "GET /trunc
"#;

#[test]
fn haproxy_logs_mix_http_tcp_and_error_lines() {
    let expected = json!([
        {"client_ip": "192.0.2.1", "frontend": "in~", "backend": "be", "server": "s1", "response_ms": 69, "total_ms": 109, "status": 200, "bytes": 100, "retries": 2, "captures": "a|b c", "path": "/a"},
        {"client_ip": "2001:db8::1", "client_port": 3332, "request_ms": null, "total_ms": 5, "status": null, "termination_state": "CR--"},
        {"request_ms": null, "queue_ms": 0, "connect_ms": 4, "total_ms": 5007, "status": null, "bytes": 212},
        {"frontend": "in", "backend": null, "error": "SSL handshake failure"},
        {"status": 404, "path": "/trunc"},
    ]);
    assert_rows("", HAPROXY_LOG, expected);
    assert_times(
        "--where status=200 --tz +01:00",
        HAPROXY_LOG,
        &["2024-03-12T09:44:01.655+01:00"],
    );
}

#[test]
fn a_haproxy_line_in_a_custom_format_is_a_bad_row() {
    let log = HAPROXY_LOG.replace("be/s1 0/0", "be/s1 example.org 0/0");
    assert_rejected(
        COUNT_BY_DAY,
        &log,
        "line 6: the line does not match the haproxy format",
    );
}

#[test]
fn a_name_overrides_the_detected_format() {
    let log = String::from_iter(HAPROXY_LOG.split_inclusive('\n').take(2));
    assert_rows(
        "--log-format syslog",
        &log,
        json!([{"message": "Proxy web started."}, {"pid": 14}]),
    );
}

#[test]
fn load_balancer_logs_may_have_fewer_or_more_fields() {
    let start = r#"2024-03-12T09:44:01.356787Z app/x/1 192.0.2.1:6261 - -1 -1 -1 503 - 34 366 "GET https://example.org:443/ HTTP/2.0" "a \"b\"" - -"#;
    let rest = r#"arn "Root=1" "example.org" "-" 0 2024-03-12T09:44:01Z "waf,forward" "-" "-" "10.0.0.1:80 10.0.0.2:80" "502 200" "-" "-" TID_1 "new""#;
    let row = json!({"client_ip": "192.0.2.1", "target_ip": null, "target_processing_time": null, "elb_status_code": 503, "sent_bytes": 366, "url": "https://example.org:443/", "user_agent": "a \\\"b\\\""});
    let long_row = json!({"actions_executed": "waf,forward", "target_status_code_list": "502 200", "conn_trace_id": "TID_1"});
    assert_rows(
        "",
        &format!("h2 {start}\nh2 {start} {rest}\n"),
        json!([row, long_row]),
    );
    let tcp = r#"2024-03-12T09:44:02Z lb 192.0.2.1:1 10.0.0.1:80 0.1 0.2 0.3 - - 82 305 "- - - " "-" - -"#;
    let tcp_row = json!({"target_port": 80, "sent_bytes": 305, "method": null, "url": null});
    assert_rows("", &format!("{start}\n{tcp}\n"), json!([row, tcp_row]));
}

#[test]
fn network_load_balancer_times_are_utc() {
    let log = "tls 2.0 2024-03-12T09:44:01 net/x/1 a1 192.0.2.1:5 10.0.0.1:443 5 - 98 246 - arn - AES tlsv12 - example.org\n";
    assert_rows(
        "",
        log,
        json!([{"sent_bytes": 246, "domain_name": "example.org"}]),
    );
    assert_times("--tz +09:00", log, &["2024-03-12T18:44:01+09:00"]);
}

#[test]
fn s3_logs_may_omit_the_quotes_of_absent_fields() {
    let log = r#"0a31 bucket [12/Mar/2024:09:44:01 +0000] 192.0.2.1 - 8D6C REST.GET.OBJECT k "GET /k HTTP/1.1" 404 NoSuchKey 100 - 14 13 "-" ""curl"" - id SigV4
0a31 bucket [12/Mar/2024:09:44:02 +0000] - svc 8D6D BATCH.DELETE.OBJECT k - 204 - - 344 - - - - v1
"#;
    let expected = json!([
        {"path": "/k", "http_status": 404, "error_code": "NoSuchKey", "bytes_sent": 100, "user_agent": "\"curl\"", "signature_version": "SigV4"},
        {"path": null, "http_status": 204, "bytes_sent": 0, "object_size": 344, "version_id": "v1"},
    ]);
    assert_rows("", log, expected);
}

#[test]
fn nginx_error_logs_have_the_context_as_columns() {
    let log = r#"2024/03/12 09:44:01 [notice] 1#1: start worker process 7
2024/03/12 09:44:02 [error] 7#7: *3 open() "/a, b" failed, client: 192.0.2.1, server: , request: "GET /a HTTP/1.1", upstream: "http://u/", host: "example.org"
2024/03/12 09:44:03 [error] 7#7: *4 FastCGI sent in stderr: "PHP message: one
PHP message: two" while reading
"#;
    let expected = json!([
        {"level": "notice", "connection": null, "message": "start worker process 7"},
        {"connection": 3, "message": "open() \"/a, b\" failed", "client": "192.0.2.1", "path": "/a", "upstream": "http://u/", "host": "example.org"},
        {"level": "error", "client": null},
    ]);
    assert_rows("", &log.replace('\n', " \r\n"), expected);
    assert_times("--where level=notice", log, &["2024-03-12T09:44:01Z"]);
}

#[test]
fn apache_error_logs_of_both_versions_are_read() {
    let log = "[Tue Mar 12 09:44:01.25 2024] [core:warn] [pid 7:tid 8] AH1: a: b\n[Tue Mar 12 09:44:02 2024] [error] c: d\n";
    let expected = json!([
        {"module": "core", "level": "warn", "pid": 7, "message": "AH1: a: b"},
        {"module": null, "level": "error", "message": "c: d"},
    ]);
    assert_rows("", log, expected);
    assert_times(
        "",
        log,
        &["2024-03-12T09:44:01.25Z", "2024-03-12T09:44:02Z"],
    );
}

#[test]
fn logfmt_keys_may_vary_between_lines() {
    let log = "ts=2024-03-12T09:44:01Z msg=\"a \\\"b\\\"=c\" url=/?a=b empty=\nretry=1 ts=2024-03-12T09:44:02Z cached\n";
    let expected = json!([
        {"msg": "a \"b\"=c", "url": "/?a=b", "empty": null, "cached": null},
        {"msg": null, "retry": 1, "cached": "true"},
    ]);
    assert_rows("", log, expected);
    assert_rejected(
        "hop --size 1d --agg sum:absent",
        log,
        "no row has a value for \"absent\"",
    );
    assert_rejected(
        COUNT_BY_DAY,
        &format!("{log}ts=1 msg=\"a\n"),
        "line 3: a quoted value has no closing quote",
    );
}

#[test]
fn logfmt_durations_are_seconds() {
    let log = "t=1 took=250ms\nt=2 took=1m2.5s\nt=3 took=350µs\n";
    let output = run_window("roll --rows 1 --agg sum:took", log);
    assert_eq!(get_last_column(&output), ["0.25", "62.5", "0.00035"]);
}

#[test]
fn a_title_of_pairs_does_not_make_a_table_logfmt() {
    let output = run_window(
        "roll --rows 2 --agg sum:x",
        "region=eu year=2024\nday,x\n1,2\n2,3\n",
    );
    assert_eq!(get_last_column(&output), ["2", "5"]);
}

#[test]
fn the_combined_column_names_apply_to_other_logs() {
    let output = run_window(
        "hop --size 1d --by host --where status=503 --agg sum:bytes",
        IIS_LOG,
    );
    assert!(output.ends_with("Z,192.0.2.2,70\n"), "{output}");
}

#[test]
fn an_unknown_log_is_reported_as_such() {
    for line in [
        r#"192.0.2.1 - - [12/Mar/2024:09:44:01 +0000] 0.067 "GET /a HTTP/1.1" 200 100 "-" "a, b""#,
        "2024-03-12 09:44:01,747 - INFO [main] started",
        "2024-03-12T09:44:01Z INFO the server has started",
        "240312 094401 148 INFO block received",
    ] {
        let log = format!("{line}\n").repeat(3);
        assert_rejected(
            COUNT_BY_DAY,
            &log,
            "neither a table nor a log in a known format",
        );
        assert_rejected(
            "roll --rows 1 --agg sum:bytes",
            &log,
            "with --log-format, as in",
        );
    }
}
