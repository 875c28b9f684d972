//! `--log-format` in nginx's and Apache's syntax.

use serde_json::json;

use super::logs::{assert_rows, assert_times};
use crate::support::*;
use crate::window::runner::*;

fn quote_option(format: &str) -> String {
    format!("--log-format '{}'", format.replace('\'', r"'\''"))
}

const LINE: &str = r#"192.0.2.1 - ann [ops] [12/Mar/2024:09:44:01 +0100] 0.067 "GET /a HTTP/1.1" 200 100 "a \"b\" c""#;

#[test]
fn nginx_variables_are_columns() {
    for format in [
        r#"$remote_addr - $remote_user [$time_local] ${request_time} "$request" $status $body_bytes_sent "$http_user_agent""#,
        r#"log_format timed escape=default '$remote_addr - $remote_user [$time_local] '
            "$request_time \"$request\" " '$status $body_bytes_sent "$http_user_agent"';"#,
    ] {
        let expected = json!([{"remote_addr": "192.0.2.1", "remote_user": "ann [ops]", "request_time": 0.067, "path": "/a", "status": 200, "http_user_agent": r#"a \"b\" c"#}]);
        assert_rows(&quote_option(format), LINE, expected);
        assert_times(&quote_option(format), LINE, &["2024-03-12T08:44:01Z"]);
    }
}

#[test]
fn apache_directives_are_columns() {
    for format in [
        r#"%h %l %u %t %{Took}n "%r" %>s %b "%!200{User-Agent}i""#,
        r#"%h %l %u %t %{Took}n \"%r\" %>s %b \"%{User-agent}i\""#,
        r#"LogFormat "%h %l %u %t %{Took}n \"%r\" %>s %b \"%{User-Agent}i\"" timed"#,
    ] {
        let expected = json!([{"host": "192.0.2.1", "user": "ann [ops]", "took": 0.067, "bytes": 0, "agent": r#"a \"b\" c"#}]);
        assert_rows(
            &quote_option(format),
            &LINE.replace(" 100 ", " - "),
            expected,
        );
    }
}

#[test]
fn each_way_to_write_a_time_is_parsed() {
    for (format, line) in [
        ("$msec $status", "1710236641.250 200"),
        (
            r"$status\t$time_iso8601",
            "200\t2024-03-12T10:44:01.25+01:00",
        ),
        (
            "$date $time [$level] $message",
            "2024-03-12 09:44:01,250 [INFO] a b",
        ),
        ("$level|$when|$message", "INFO|2024-03-12 09:44:01.25|a|b"),
        ("%{msec}t %s", "1710236641250 200"),
        ("%{end:usec}t %s", "1710236641250000 200"),
        ("%{sec}t.%{msec_frac}t %s", "1710236641.250 200"),
        (
            "[%{%d/%b/%Y %T}t.%{msec_frac}t %{%z}t] %s",
            "[12/Mar/2024 10:44:01.250 +0100] 200",
        ),
        (
            "%{%F %T}t.%{usec_frac}t %{end:%T}t %s",
            "2024-03-12 09:44:01.250000 09:44:07 200",
        ),
    ] {
        assert_times(&quote_option(format), line, &["2024-03-12T09:44:01.25Z"]);
    }
}

#[test]
fn lists_of_upstream_servers_are_one_field() {
    let option =
        quote_option("$http_x_forwarded_for $upstream_addr $upstream_response_time $status");
    let log = "192.0.2.1, 10.0.0.1 a:80, b:80 : c:80 0.100, - : 0.200 200\n- - - 499\n";
    let expected = json!([
        {"http_x_forwarded_for": "192.0.2.1, 10.0.0.1", "upstream_addr": "a:80, b:80 : c:80", "upstream_response_time": 0.3, "status": 200},
        {"upstream_response_time": null, "status": 499},
    ]);
    assert_rows(&option, log, expected);
}

#[test]
fn adjacent_parts_of_a_url_are_separated() {
    let log = "\"example.org/a?b=/c\" 200\n\"example.org/d\" 200\n";
    let expected =
        json!([{"host": "example.org", "uri": "/a", "args": "b=/c"}, {"uri": "/d", "args": null}]);
    assert_rows(
        &quote_option(r#""$host$uri$is_args$args" $status"#),
        &log.replace("/d", "/d-"),
        expected,
    );
    let expected = json!([{"vhost": "example.org", "path": "/a", "query": "?b=/c"}, {"path": "/d", "query": null}]);
    assert_rows(&quote_option(r#""%v%U%q" %s"#), log, expected);
}

#[test]
fn a_mismatch_names_the_expected_field_and_the_text() {
    let arguments = format!(
        "roll --rows 1 --agg count {}",
        quote_option("$status $bytes_sent")
    );
    assert_rejected(
        &arguments,
        "200 1\n200 x\n",
        r#"line 2: the line does not match the given format: expected the field "bytes_sent" at "x""#,
    );
    assert_rejected(
        &arguments,
        "200 1 2\n",
        r#"expected the end of the line at " 2""#,
    );
}

#[test]
fn an_invalid_format_is_a_usage_error() {
    for (format, message) in [
        ("iis", "or one of combined, haproxy"),
        ("$a$b", "nothing separates a from b"),
        ("$a ${b", "expected the name of a variable"),
        ("%h %J", "the directive %J is unknown"),
        ("%h %{a", "is incomplete"),
        ("log_format a '$b", "no closing quote"),
        ("log_format a;", "expected nginx's variables"),
    ] {
        let command = format!(
            "rollsync window roll --rows 1 --agg count {}",
            quote_option(format)
        );
        TestDirectory::new().assert_fails(&command, 2, message);
    }
}
