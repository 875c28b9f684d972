//! Times, numbers and log fields are parsed correctly, or the error names the option that
//! disambiguates them.

use crate::support::*;
use crate::window::runner::*;

const COUNT_BY_SECOND: &str = "hop --size 1s --agg count";

/// Asserts that the earliest time in `text` is `expected`.
#[track_caller]
fn assert_first_time(options: &str, text: &str, expected: &str) {
    let output = run_window(&format!("{COUNT_BY_SECOND} {options}"), text);
    let first_row = output.lines().nth(1).unwrap();
    assert_eq!(first_row.split(',').next(), Some(expected), "{text}");
}

#[track_caller]
fn assert_sum(options: &str, text: &str, expected: &str) {
    let output = run_window(&format!("hop --size 1d --agg sum:x {options}"), text);
    assert_eq!(
        output.trim_end().rsplit(',').next(),
        Some(expected),
        "{text}"
    );
}

#[test]
fn numbers_that_resemble_dates_require_a_format() {
    for (value, format, expected) in [
        ("45011.5", "spreadsheet", "2023-03-26T12:00:00Z"),
        ("45011,25", "spreadsheet", "2023-03-26T06:00:00Z"),
        ("2023", "%Y", "2023-01-01T00:00:00Z"),
        ("202303", "%Y%m", "2023-03-01T00:00:00Z"),
        ("230326", "%y%m%d", "2023-03-26T00:00:00Z"),
        ("20230326", "%Y%m%d", "2023-03-26T00:00:00Z"),
        ("26032023", "%d%m%Y", "2023-03-26T00:00:00Z"),
        ("2023085", "%Y%j", "2023-03-26T00:00:00Z"),
        ("2023032613", "%Y%m%d%H", "2023-03-26T13:00:00Z"),
        ("202303261330", "%Y%m%d%H%M", "2023-03-26T13:30:00Z"),
        ("230326133005", "%y%m%d%H%M%S", "2023-03-26T13:30:05Z"),
        ("20230326133005", "%Y%m%d%H%M%S", "2023-03-26T13:30:05Z"),
    ] {
        let text = format!("time;x\n{value};1\n");
        let option = format!("--time-format {format}");
        assert_rejected(COUNT_BY_SECOND, &text, &format!("pass {option},"));
        assert_first_time(&option, &text, expected);
    }
    let json = "{\"t\":0}\n{\"t\":45011}";
    assert_rejected(COUNT_BY_SECOND, json, "--time-format spreadsheet");
}

#[test]
fn other_numbers_are_unix_times() {
    assert_first_time("", "time\n45011\n90000\n", "1970-01-01T12:30:11Z");
    assert_first_time("--time-format s", "time\n45011\n", "1970-01-01T12:30:11Z");
    assert_first_time("", "time\n1801010000\n", "2027-01-27T00:33:20Z");
}

#[test]
fn the_first_row_of_a_stream_is_checked_even_if_it_arrives_after_the_header() {
    let script = format!("(echo time; sleep 0.3; echo 45011) | rollsync window {COUNT_BY_SECOND}");
    TestDirectory::new().assert_fails(&script, 1, "--time-format spreadsheet");
}

#[test]
fn a_time_of_day_or_zone_in_another_column_is_not_ignored() {
    for (header, row, expected) in [
        ("Tag,Beginn", "26.03.2023,13:30", "2023-03-26T13:30:00Z"),
        ("date,at", "2023-03-26,1:30:05 PM", "2023-03-26T13:30:05Z"),
        ("date,hour", "2023-03-26,9", "2023-03-26T09:00:00Z"),
        (
            "time,tz",
            "2023-03-26 13:30,Asia/Tokyo",
            "2023-03-26T04:30:00Z",
        ),
        (
            "date,at,offset",
            "2023-03-26,13:30,-04:00",
            "2023-03-26T17:30:00Z",
        ),
    ] {
        let text = format!("{header}\n{row}\n");
        assert_rejected(COUNT_BY_SECOND, &text, &format!("pass --time \"{header}\""));
        assert_first_time(&format!("--time {header}"), &text, expected);
    }
    let laps = "date,lap\n2023-03-26,1:30\n";
    assert_first_time("--time date", laps, "2023-03-26T00:00:00Z");
}

#[test]
fn unrelated_columns_do_not_make_a_time_ambiguous() {
    for text in [
        "time,lap\n2023-03-26 13:30,1:30\n",
        "time,zone\n2023-03-26 13:30,EAST\n",
        "time,offset\n2023-03-26 13:30,-1230\n",
        "time,tz\n2023-03-26 13:30,UTC\n",
        "time,tz\n2023-03-26T13:30Z,Asia/Tokyo\n",
    ] {
        assert_first_time("", text, "2023-03-26T13:30:00Z");
    }
}

#[test]
fn a_zone_in_the_time_is_applied() {
    for (options, value) in [
        ("", "2023-07-01T09:00[Asia/Tokyo]"),
        ("", "2023-07-01T09:00[+09:00]"),
        ("", "2023-07-01T00:00Z[Asia/Tokyo]"),
        ("", "2023-07-01 09:00:00 Asia/Tokyo"),
        ("", "2023-07-01 09:00:00 +0900 JST"),
        ("--time-format '%H%M %F %Q'", "0900 2023-07-01 Asia/Tokyo"),
    ] {
        assert_first_time(options, &format!("time\n{value}\n"), "2023-07-01T00:00:00Z");
    }
    let unknown = "time\n2023-07-01T09:00[Mars/Olympus]\n";
    assert_rejected(COUNT_BY_SECOND, unknown, "names a time zone that is not");
    let in_header = "Time (UTC)\n2023-07-01 00:00\n";
    assert_first_time("--tz Asia/Tokyo", in_header, "2023-07-01T09:00:00+09:00");
}

#[test]
fn a_zone_abbreviation_requires_tz_and_disambiguates_a_repeated_hour() {
    for (abbreviation, offset) in [("CEST", "+02:00"), ("CET", "+01:00")] {
        let text = format!("time\n2023-10-29 02:30 {abbreviation}\n");
        assert_rejected(COUNT_BY_SECOND, &text, "pass --tz");
        assert_first_time(
            "--tz Europe/Paris",
            &text,
            &format!("2023-10-29T02:30:00{offset}"),
        );
    }
}

#[test]
fn a_pattern_keeps_the_fraction_of_a_second() {
    let output = run_window(
        "session --gap 1s --agg count --time-format %s.%f",
        "time\n1679837400.25\n",
    );
    assert!(output.contains("\n2023-03-26T13:30:00.25Z,"), "{output}");
}

#[test]
fn three_decimals_are_ambiguous_in_a_table_that_may_be_european() {
    for text in [
        "time;x\n1;1.234\n",
        "time\tx\tprice\n1\t1.234\t12,50 €\n",
        "time,x\n26.03.2023,1.234\n",
    ] {
        assert_rejected(
            "hop --size 1d --agg sum:x",
            text,
            "could be 1.234 or 1234; pass --decimal",
        );
        assert_sum("--decimal comma", text, "1234");
        assert_sum("--decimal point", text, "1.234");
    }
    for text in ["time\tx\n1\t987\n2\t1.234\n", "time\tx\n1\t7\n2\t1.200\n"] {
        assert_rejected("hop --size 1d --agg sum:x", text, "pass --decimal");
    }
}

#[test]
fn three_decimals_use_the_mark_of_an_unambiguous_value_or_else_a_point() {
    assert_sum("", "time;x\n1;1.250\n2;0,5\n", "1250.5");
    assert_sum("", "time;x\n1;1.250\n2;0.5\n", "1.75");
    assert_sum("", "time,x\n1,1.125\n2,2\n", "3.125");
    assert_sum("", "{\"time\":1,\"x\":1.125,\"ids\":\"1,2\"}\n", "1.125");
}

#[test]
fn a_decimal_comma_after_the_first_rows_is_not_mixed_with_fractions() {
    let text = format!("time\tx\n{}2\t0,5\n", "1\t1.234\n".repeat(40_000));
    assert_rejected("hop --size 1d --agg sum:x", &text, "pass --decimal comma");
}

/// A log with a line for each of `responses`, each of which is the text after the request.
fn format_log(responses: &[&str]) -> String {
    let format_line = |response| {
        format!("192.0.2.7 - - [26/Mar/2023:13:30:00 +0000] \"GET /a HTTP/1.1\" {response}\n")
    };
    responses.iter().map(format_line).collect()
}

const BY_RESPONSE: &str = "hop --size 1d --by path,status,agent --agg sum:bytes";

#[test]
fn extra_log_fields_that_could_shift_the_status_require_a_format() {
    for (response, fields, agent) in [
        (
            r#"404 200 7000 "-" "bot""#,
            r#"$x $status $bytes "-" "$agent""#,
            "bot",
        ),
        (
            r#"1404 200 7000 "-" "bot""#,
            r#"$x $status $bytes "-" "$agent""#,
            "bot",
        ),
        (
            r#"0.25 200 7000 "-" "bot" 502 9"#,
            r#"$x $status $bytes "-" "$agent" $y"#,
            "bot",
        ),
        (
            r#""a b" 200 7000 "-" "bot""#,
            r#""$x" $status $bytes "-" "$agent""#,
            "bot",
        ),
        (
            r#"200 55 7000 "-" "bot""#,
            r#"$status $x $bytes "-" "$agent""#,
            "bot",
        ),
        ("200 0.25 7000", "$status $x $body_bytes_sent$agent", ""),
        ("404 200 7000", "$x $status $body_bytes_sent$agent", ""),
    ] {
        let log = format_log(&[response]);
        assert_rejected(BY_RESPONSE, &log, "--log-format");
        let format = format!(r#"$host - - [$time_local] "$request" {fields}"#);
        let output = run_window(&format!("{BY_RESPONSE} --log-format '{format}'"), &log);
        assert!(
            output.ends_with(&format!("Z,/a,200,{agent},7000\n")),
            "{output}"
        );
    }
}

#[test]
fn extra_log_fields_that_shift_no_field_are_skipped() {
    for (responses, expected) in [
        (["200 404 1500", "200 96 1700"], "Z,/a,200,,500\n"),
        (
            [r#"200 400 0.25 "-" "bot""#, r#"200 100 "-" "bot" 200 9"#],
            "Z,/a,200,bot,500\n",
        ),
    ] {
        let output = run_window(BY_RESPONSE, format_log(&responses));
        assert!(output.ends_with(expected), "{output}");
    }
}

#[test]
fn a_dash_for_bytes_is_zero() {
    let log = format_log(&["200 10", "304 -"]);
    let output = run_window("hop --size 1d --agg mean:bytes,min:bytes,count:bytes", log);
    assert!(output.ends_with("Z,5,0,2\n"), "{output}");
}

#[test]
fn a_user_name_may_contain_brackets() {
    let log = format_log(&["200 10"]).replace("- - [", "- ann [ops] [x [");
    let output = run_window("hop --size 1d --by host,user --agg count", log);
    assert!(output.ends_with("Z,192.0.2.7,ann [ops] [x,1\n"), "{output}");
}
