//! CSV, JSON Lines, logs and times.

use std::io::Write;

use jiff::tz::TimeZone;
use rollsync::internal::Workers;

use super::{Parser, join_parts, split_fields};
use records::render::Style;
use records::{Event, Input, Request, TimeColumn};

// The module is part of the binary, so it can only be included by path.
#[allow(unused)]
#[path = "../../../src/cli/records/mod.rs"]
mod records;

pub const CSV: Parser = Parser {
    name: "csv",
    seeds: || {
        to_seeds(&[
            "time,host,bytes,path\n2026-03-01T10:00:00Z,a,12,/\n1772359201,\"b,\"\"c\"\"\",1.5e3,\"two\nlines\"\n",
            "\u{feff}A title\r\n\r\nDate;Host;Bytes;Path\r\n26.03.2023 13:30; a ;1.234,5;=x\r\n27.03.2023 13:30;b;-;\r\n",
            "ts\thost\tbytes\tpath\r1700000000.25\ta\t1,234.5\tx\r1700000001\tb\tNaN\ty",
        ])
    },
    run: read_table,
};

pub const JSON_LINES: Parser = Parser {
    name: "json_lines",
    seeds: || {
        to_seeds(&[concat!(
            r#"{"time":"2026-03-01T10:00:00+01:00","host":"a\u00e9\n","bytes":-1.5e3,"path":null}"#,
            "\n",
            r#"{ "path" : "/", "bytes": "12", "in": {"deep": [1, {"x": true}]}, "time": 1772359201000, "host": 7 }"#,
        )])
    },
    run: read_table,
};

pub const ACCESS_LOG: Parser = Parser {
    name: "access_log",
    seeds: || {
        to_seeds(&[concat!(
            r#"192.0.2.1 - jo [10/Oct/2025:13:55:36 -0700] "GET /a?b=\"c\" HTTP/1.1" 200 2326 "-" "Agent \x22 1""#,
            "\n",
            r#"2001:db8::1 - - [10/Oct/2025:13:55:37 +0000] "-" 408 -"#,
            "\n",
        )])
    },
    run: read_table,
};

pub const LOGS: Parser = Parser {
    name: "logs",
    seeds: || {
        to_seeds(&[
            "#Fields: date time c-ip cs-uri-stem sc-bytes\n2026-03-01 10:00:00 a \"/ \"\"\" 1\n#Fields: time date x\n10:00:01\t2026-03-01\t\n",
            "time=2026-03-01T10:00:00Z host=a path=\"/ \\\"\" bytes=12ms flag\n",
            r#"<134>1 2026-03-01T10:00:00Z lb haproxy 1 - [a b="]"] [::1]:5 [01/Mar/2026:10:00:00.655] in be/s 1/0/-1/6/+9 200 10 - - ---- 1/1/1/1/0 0/0 {a} "GET / HTTP/1.1""#,
            "Mar  1 10:00:00 lb haproxy[1]: Connect from 192.0.2.1:5 to 192.0.2.2:80 (in/HTTP)",
            r#"h2 2026-03-01T10:00:00.35Z app/x 192.0.2.1:6 - -1 0.1 0 200 - 4 10 "GET / HTTP/2.0" "a" - - arn "a""b" c"#,
            r#"0a b [01/Mar/2026:10:00:00 +0000] 192.0.2.1 - 8D REST.GET k "GET /k HTTP/1.1" 200 - - 1 1 1 - "a" -"#,
        ])
    },
    run: read_table,
};

pub const LOG_FORMAT: Parser = Parser {
    name: "log_format",
    seeds: || {
        let seeds = [
            [
                r#"log_format a '$host $remote_user [$time_local] ' "\"$uri$is_args$args\" $bytes_sent $upstream_header_time";"#,
                r#"a b c [01/Mar/2026:10:00:00 +0000] "/a?b" 1 0.1, - : 2"#,
            ],
            [
                r#"%h %{%F %T}t.%{msec_frac}t "%r" %>s %b"#,
                r#"a 2026-03-01 10:00:00.250 "GET / HTTP/1.1" 200 -"#,
            ],
            ["$time|$host|$path|$bytes", "Mar  1 10:00:00|a|/|(1.5)"],
            [
                "nginx-error",
                r#"2026/03/01 10:00:00 [error] 1#1: *2 a, client: b, request: "GET / HTTP/1.1""#,
            ],
        ];
        seeds
            .map(|seed| join_parts(&seed.map(str::as_bytes)))
            .into()
    },
    run: |input| {
        let [format, text] = split_fields(input);
        let request = Request {
            log_format: String::from_utf8_lossy(format).parse().ok(),
            number_columns: Vec::new(),
            echo_style: Some(Style::Json),
            ..build_request()
        };
        read_rows(text, &request)
    },
};

pub const TIMES: Parser = Parser {
    name: "times",
    seeds: || {
        let seeds = [
            ["2026-03-01T10:00:00.123456789+05:30", ""],
            ["10/Oct/2025:13:55:36 -0700", ""],
            ["26 Mar 2023 1:30 PM", ""],
            ["1772359201.5", ""],
            ["1772359201500", "ms"],
            ["45000.75", "spreadsheet"],
            ["01/02/2024 13:30", "day-first"],
            ["20240102 1330", "%Y%m%d %H%M"],
        ];
        seeds
            .map(|seed| join_parts(&seed.map(str::as_bytes)))
            .into()
    },
    run: |input| {
        let [time, format] = split_fields(input);
        let request = Request {
            time_format: String::from_utf8_lossy(format).parse().unwrap_or_default(),
            zone: TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap(),
            ..build_request()
        };
        read_rows(
            &[b"time,host,bytes,path\n\"", time, b"\",a,1,/\n"].concat(),
            &request,
        )
    },
};

fn to_seeds(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|&text| text.into()).collect()
}

fn build_request() -> Request {
    Request {
        time: TimeColumn::Detected,
        key_columns: vec!["host".into(), "path".into()],
        number_columns: vec!["bytes".into()],
        text_columns: vec!["path".into()],
        echo_style: None,
        time_format: Default::default(),
        zone: TimeZone::UTC,
        decimal_mark: None,
        log_format: None,
        year: None,
        conditions: Vec::new(),
        time_range: None,
        skips_bad_rows: false,
        omits_texts: false,
    }
}

/// The length of `input` selects the options, so that a fuzzer covers all combinations.
fn read_table(input: &[u8]) -> bool {
    let styles = [
        None,
        Some(Style::Csv),
        Some(Style::Terminal),
        Some(Style::Json),
    ];
    read_rows(
        input,
        &Request {
            echo_style: styles[input.len() % 4],
            skips_bad_rows: input.len() % 8 >= 4,
            ..build_request()
        },
    )
}

fn read_rows(input: &[u8], request: &Request) -> bool {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input).unwrap();
    let inputs = [Input::new(file.path()).unwrap()];
    let mut row_count = 0;
    let mut column_count = 0;
    let mut on_event = |event: Event| {
        match event {
            Event::Columns(names) => column_count = names.len(),
            Event::Rows { batch, .. } => {
                for row in batch.rows() {
                    let number = request.number_columns.first().map(|_| row.number(0));
                    std::hint::black_box((row.time(), row.key(), number, row.text(0)));
                    if let Some(style) = request.echo_style {
                        assert_valid_echo(row.echo(), style, column_count);
                    }
                    row_count += 1;
                }
            }
            Event::CaughtUp | Event::Idle => {}
        }
        Ok(())
    };
    let result = Workers::scope(Some(0), |workers| {
        records::read_inputs(&inputs, request, workers, &mut on_event)
    });
    result.is_ok() && row_count > 0
}

/// Asserts that an independent parser reads `echo` as one row, and that terminal output has no ESC.
fn assert_valid_echo(echo: &[u8], style: Style, column_count: usize) {
    let escaped = echo.escape_ascii();
    if style == Style::Json {
        let object = [echo, b"}"].concat();
        let parsed = serde_json::from_slice::<&serde_json::value::RawValue>(&object);
        return assert!(parsed.is_ok(), "{escaped}");
    }
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .from_reader(echo);
    let row_lengths = Vec::from_iter(reader.byte_records().map(|row| row.unwrap().len()));
    assert_eq!(row_lengths, [column_count], "{escaped}");
    assert!(
        style != Style::Terminal || !echo.contains(&0x1b),
        "{escaped}"
    );
}
