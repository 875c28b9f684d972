//! Variants of each input format, and the escaping of echoed text.

use crate::support::*;
use crate::window::runner::*;

const CANONICAL_TABLE: &str =
    "time,host,bytes\n2023-03-13T10:00:00Z,a,1234.5\n2023-04-02T10:30:00Z,b,2\n";
const DAILY_HOP: &str = "hop --size 1d --by host --agg count,sum:bytes";

#[test]
fn every_variant_of_a_table_gives_the_same_result() {
    let variants = [
        CANONICAL_TABLE.replace('\n', "\r\n"),
        CANONICAL_TABLE.replace('\n', "\r"),
        CANONICAL_TABLE.replace('\n', ",\n\n,,,\n"),
        CANONICAL_TABLE.replace(',', "\t"),
        CANONICAL_TABLE.replace(',', " , "),
        CANONICAL_TABLE.trim_end().replace("time,host,bytes", "\u{feff}Time,HOST,Bytes "),
        format!("Traffic by host, March\nDate,2023-04-03\n\n{CANONICAL_TABLE}"),
        CANONICAL_TABLE.replace("\n2023-04", "\ntime,host,bytes\n2023-04"),
        "sep=;\nhost;seen;bytes\na;13.03.2023 10:00;1.234,5\nb;02.04.2023 10:30;2\n".into(),
        "\"time\",\"host\",\"bytes\",\"note\"\n13/03/2023 10:00,\"a\",\"1,234.5\",\"two\nlines\"\n02/04/2023 10:30,b,2,\n".into(),
        "{\"ts\":1678701600000,\"host\":\"a\",\"bytes\":1234.5}\n\n{\"bytes\":\"2\",\"host\":\"\\u0062\",\"ts\":1680431400}\n".into(),
    ];
    let expected = run_window(DAILY_HOP, CANONICAL_TABLE);
    assert_eq!(
        expected.lines().nth(1),
        Some("2023-03-13T00:00:00Z,2023-03-14T00:00:00Z,a,1,1234.5")
    );
    for text in variants {
        assert_eq!(run_window(DAILY_HOP, &text), expected, "{text}");
    }
    let split_time_table = CANONICAL_TABLE
        .replace("time,", "date,time,")
        .replace('T', ",");
    assert_eq!(
        run_window(&format!("{DAILY_HOP} --time date,time"), split_time_table),
        expected
    );
    let utf16: Vec<u8> = format!("\u{feff}{CANONICAL_TABLE}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(run_window(DAILY_HOP, utf16), expected);
    for empty_input in ["", "time,host,bytes\n"] {
        assert_eq!(
            run_window(DAILY_HOP, empty_input),
            "start,end,host,count,sum_bytes\n"
        );
    }
}

#[test]
fn irregular_and_truncated_access_log_lines_are_parsed() {
    let log = r#"a - - [01/Jul/1995:00:00:01 -0400] "GET /x "y" z HTTP/1.0" 200 -
b - ann [01/Jul/1995:00:00:02 -0400] "GET /old" 304 0
c - - [01/Jul/1995:00:00:03 -0400] "-" 408 5 "http://r/" "Bot \"1\", cut sh"#;
    let expected = r#"host,time,method,path,status,bytes,protocol,referer,agent,user,ident,sum_bytes
a,01/Jul/1995:00:00:01 -0400,GET,"/x ""y"" z",200,0,HTTP/1.0,,,-,-,0
b,01/Jul/1995:00:00:02 -0400,GET,/old,304,0,,,,ann,-,0
c,01/Jul/1995:00:00:03 -0400,-,,408,5,,http://r/,"Bot \""1\"", cut sh",-,-,5
"#;
    assert_eq!(run_window("roll --last 1m --agg sum:bytes", log), expected);
}

#[test]
fn json_rows_keep_their_members_and_nested_keys_are_columns() {
    let text = "{\"a\": {\"n\": 1}, \"tags\": [1, 2]}\n{}\n{\"a\": {\"n\": 2.5}, \"ok\": true} \n";
    let expected = "{\"a\": {\"n\": 1}, \"tags\": [1, 2],\"sum_a.n\":1}\n{\"sum_a.n\":1}\n{\"a\": {\"n\": 2.5}, \"ok\": true,\"sum_a.n\":2.5}\n";
    assert_eq!(
        run_window("roll --rows 2 --agg sum:a.n --json", text),
        expected
    );
    assert_eq!(
        run_window("roll --rows 2 --agg sum:a.n", text),
        "a.n,tags,ok,sum_a.n\n1,\"[1, 2]\",,1\n,,,1\n2.5,,true,2.5\n"
    );
    let expected = "{\"id\":\"007\",\"count\":3,\"x\":\"inf\",\"count_2\":1,\"max_x\":\"inf\",\"std_x\":null}\n";
    assert_eq!(
        run_window(
            "roll --rows 1 --agg count,max:x,std:x --json",
            "id,count,x\n007,3,inf\n"
        ),
        expected
    );
}

#[test]
fn formulas_are_escaped_in_csv_output() {
    let text = "time,who\n1,=1+1\n2,-2.5\n3,@cmd\n4,\"-x,y\"\n";
    assert_eq!(
        run_window("roll --rows 1 --agg count", text),
        "time,who,count\n1,'=1+1,1\n2,-2.5,1\n3,'@cmd,1\n4,\"'-x,y\",1\n"
    );
    assert!(run_window("hop --size 1m --by who --agg count", text).contains("Z,'=1+1,1\n"));
    assert!(
        run_window("hop --size 1m --by who --agg count --json", text).contains("\"who\":\"=1+1\"")
    );
}

#[test]
fn later_files_are_matched_to_the_first_by_their_column_names() {
    let directory = TestDirectory::new();
    directory.write("a", b"k,x\na,1\n");
    directory.write("b", b"X;K\n2;b\n");
    directory.write("c", b"k,x,y\nc,3,4\n");
    assert_eq!(
        directory.run_checked("rollsync window roll --rows 2 --agg sum:x a b"),
        "k,x,sum_x\na,1,1\nb,2,3\n"
    );
    directory.assert_fails(
        "rollsync window roll --rows 2 --agg sum:x a c",
        1,
        "c: the column \"y\" is not in the first file",
    );
}

#[test]
fn the_client_address_is_found_after_any_log_prefix() {
    let line_suffix = r#" [10/Oct/2000:13:55:36 -0700] "GET / HTTP/1.0" 200 5"#;
    let error_lines = "PHP Warning: x\n".repeat(80);
    for line_prefix in [
        "1.2.3.4 - -",
        "1.2.3.4 ident ann",
        "1.2.3.4 - ann lee",
        "example.com:443 1.2.3.4 - -",
        "1.2.3.4, 10.0.0.1, 10.0.0.2 - -",
        "example.com 1.2.3.4, 10.0.0.1 - ann",
        "Oct 10 13:55:36 web nginx[12]: 1.2.3.4 - -",
        "1.2.3.4 www.example.com - -",
        "1.2.3.4  - -",
        "1.2.3.4 bob John Smith",
        &format!("{error_lines}1.2.3.4 - -"),
    ] {
        let output = run_window(
            "hop --size 1d --by host --agg count --skip-bad",
            format!("{line_prefix}{line_suffix}\n"),
        );
        assert!(output.ends_with("Z,1.2.3.4,1\n"), "{line_prefix}: {output}");
    }
}

#[test]
fn a_zone_in_the_time_column_name_requires_tz() {
    let directory = TestDirectory::new();
    for name in ["time (EST)", "time_EST", "time America/New_York"] {
        directory.write("rows", format!("{name}\n2024-01-13 13:30\n").as_bytes());
        let command = format!("rollsync window hop --size 1h --agg count --time '{name}' rows");
        directory.assert_fails(&command, 1, "pass --tz");
        let output = directory.run_checked(&format!("{command} --tz America/New_York"));
        assert!(output.contains("2024-01-13T13:00:00-05:00"), "{output}");
    }
}
