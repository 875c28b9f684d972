//! The command's features beyond grep's, and its errors.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;

use rustix::pty;
use serde_json::{Value, json};

use super::SEGMENT_LEN;
use crate::support::*;

fn run_json_lines(directory: &TestDirectory, script: &str) -> Vec<Value> {
    directory
        .run_checked(script)
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn needles_are_reported_by_offset() {
    let directory = TestDirectory::new();
    directory.write("a", b"\x7fELF\0\0\0two\nlines");
    directory.write("needle", b"two\nlines");
    for hex in [
        "7f454c46",
        "7F 45 4C 46",
        "7f:45:4c:46",
        "0x7f, 0x45",
        r"\x7f\x45",
        "0x7f45",
    ] {
        assert_eq!(
            directory.run_checked(&format!("rollsync search --hex '{hex}' a")),
            "0\n"
        );
    }
    assert_eq!(
        directory.run_checked("rollsync search --needle-file needle --hex 4c a needle"),
        "a:2\na:7\nneedle:0\n"
    );
    assert_eq!(
        directory.run_checked(
            "rollsync search --hex 0000 a; rollsync search --overlapping --hex 0000 a"
        ),
        "4\n4\n5\n"
    );
    assert_eq!(
        directory
            .run_checked("rollsync search -m2 --hex 00 a; rollsync search -L --hex 00 a needle"),
        "4\n5\nneedle\n"
    );
    assert_eq!(
        directory.run_json("rollsync search --json --needle-file needle a"),
        json!({"path": "a", "pattern": "needle", "offset": 7, "length": 9})
    );
}

#[test]
fn overlapping_matches_are_all_printed_and_coloured_once() {
    let directory = TestDirectory::new();
    let search = "echo ababa! | rollsync search --overlapping -e aba -e ab";
    assert_eq!(
        directory.run_checked(&format!("{search} -ob")),
        "0:aba\n0:ab\n2:aba\n2:ab\n"
    );
    let coloured = directory.run_checked(&format!("{search} --color=always"));
    assert_eq!(
        coloured
            .replace("\x1b[01;31m\x1b[K", "")
            .replace("\x1b[m\x1b[K", ""),
        "ababa!\n"
    );
}

#[test]
fn each_pattern_is_counted_independently() {
    let directory = TestDirectory::new();
    directory.write("a", b"Keyring key aaaa\n");
    directory.write("b", b"key\n");
    let search = "rollsync search --count-by-pattern -e KEY -e absent -e keyring -e aa -i";
    assert_eq!(
        directory.run_checked(&format!("{search} a b")),
        "3\tKEY\n1\tkeyring\n2\taa\n"
    );
    assert_eq!(
        directory.run_checked(&format!("{search} --overlapping a")),
        "2\tKEY\n1\tkeyring\n3\taa\n"
    );
    assert_eq!(
        directory.run_checked(&format!("{search} -w a")),
        "1\tKEY\n1\tkeyring\n"
    );
    assert_eq!(
        directory.run_json(&format!("{search} --json b")),
        json!({"pattern": "KEY", "count": 1})
    );
    directory.assert_fails("rollsync search --count-by-pattern absent a", 1, "");
}

#[test]
fn json_has_a_record_for_each_result() {
    let directory = TestDirectory::new();
    directory.write("a\"", b"before\n\"K\xff\tk\n");
    let match_at = |offset| json!({"pattern": "k", "offset": offset, "length": 1});
    assert_eq!(
        run_json_lines(&directory, "rollsync search --json -i -B1 k a*"),
        [
            json!({"path": "a\"", "line": 1, "context": true, "offset": 0, "text": "before", "matches": []}),
            json!({"path": "a\"", "line": 2, "offset": 7, "text": "\"K\u{fffd}\tk", "matches": [match_at(8), match_at(11)]}),
        ]
    );
    assert_eq!(
        run_json_lines(
            &directory,
            "for mode in -o -c -l; do rollsync search --json $mode K a*; done"
        ),
        [
            json!({"path": "a\"", "line": 2, "pattern": "K", "offset": 8, "length": 1, "text": "K"}),
            json!({"path": "a\"", "count": 1}),
            json!({"path": "a\""}),
        ]
    );
    let stats = directory.run_json("rollsync search --json --stats -e e -e k a* 2>&1 >/dev/null");
    assert_eq!(
        [&stats["patterns"], &stats["files"], &stats["selected"]],
        [2, 1, 2]
    );
}

#[test]
fn json_statistics_warnings_and_errors_keep_their_keys() {
    let directory = TestDirectory::new();
    directory.run_checked("echo hit >a; echo miss >b; touch empty");
    let mut stats = directory.run_json("rollsync search --json --stats hit a b 2>&1 >/dev/null");
    assert!(stats["seconds"].take().is_f64());
    assert_eq!(
        stats,
        json!({"patterns": 1, "files": 2, "files_selected": 1, "selected": 1, "seconds": null})
    );
    assert_eq!(
        directory.run_json("rollsync search --json -q -e hit -f empty a 2>&1"),
        json!({"warning": "empty: the file contains no patterns"})
    );
    let mut error = directory.run_json("! rollsync search --json hit missing 2>&1");
    assert!(error["error"].take().is_string());
    assert_eq!(error, json!({"error": null, "file": "missing"}));
}

#[test]
fn json_lists_files_without_a_match() {
    let directory = TestDirectory::new();
    directory.run_checked("echo hit >a; echo miss >b");
    assert_eq!(
        directory.run_json("rollsync search --json -L hit a b"),
        json!({"path": "b"})
    );
}

#[test]
fn json_keeps_a_long_line_whole_and_bounds_its_list_of_matches() {
    let directory = TestDirectory::new();
    let line = "語".repeat(SEGMENT_LEN) + "!";
    directory.write("a", line.as_bytes());
    assert!(directory.run_json("rollsync search --json ! a")["text"] == line);
    let record = directory.run_json("cat a | rollsync search --json 語");
    assert!(record["text"] == line);
    assert_eq!(record["more_matches"], true);
    assert_eq!(record["matches"].as_array().unwrap().len(), 100_000);
}

#[test]
fn case_variants_of_different_utf8_lengths_match() {
    let directory = TestDirectory::new();
    directory.write("a", "300 \u{212a} ſtraẞe ΟΔΟΣ ı\n".as_bytes());
    assert_eq!(
        directory.run_checked("rollsync search -iobw -e k -e Straße -e οδος -e i a"),
        "4:\u{212a}\n8:ſtraẞe\n18:ΟΔΟΣ\n"
    );
}

#[test]
fn errors_have_a_message_and_exit_code_2() {
    let directory = TestDirectory::new();
    directory.run_checked("echo a >a; touch empty; mkdir directory; truncate -s 3G huge");
    for (arguments, message) in [
        ("", "a pattern is required"),
        ("-f missing a", "missing: No such file"),
        ("-f directory a", "directory: Is a directory"),
        ("-f /dev/zero a", "null byte"),
        ("--hex 7f4 a", "--hex '7f4': each byte needs two digits"),
        ("--hex 7g a", "'g' is not a hexadecimal digit"),
        ("--hex '' a", "the needle is empty"),
        ("--needle-file empty a", "empty: the needle is empty"),
        (
            "--needle-file huge a",
            "huge: the total length of the patterns must be less than 2 GiB",
        ),
        ("--hex 61 -v a", "cannot be used with"),
        ("--count-by-pattern -v a a", "cannot be used with"),
        ("--count-by-pattern -c a a", "cannot be used with"),
        ("--include '{a' a a", "unclosed"),
        ("-A x a a", "invalid value"),
        ("--hex 61 -2 a", "cannot be used with"),
        ("-rE a a", "--extended-regexp is not supported"),
        ("-zc a a", "--null-data is not supported"),
        ("--directories=skip a a", "--directories is not supported"),
        ("a a >/dev/full", "standard output: No space left"),
        ("a a >>a", "a: the input file is also the output"),
    ] {
        directory.assert_fails(&format!("rollsync search {arguments}"), 2, message);
    }
}

#[test]
fn a_closed_pipe_ends_the_search_quietly() {
    let script =
        "rollsync search y < <(yes) | head -1; rollsync search --hex 00 /dev/zero | head -1";
    let output = TestDirectory::new().run(script);
    assert_eq!(
        (output.status.code(), &output.stdout[..], &output.stderr[..]),
        (Some(0), &b"y\n0\n"[..], &b""[..])
    );
}

#[test]
fn lines_are_printed_before_the_stream_ends() {
    let directory = TestDirectory::new();
    let mut command = directory.build_command("rollsync search -m4 hit");
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut input = child.stdin.take().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    for non_matching_count in [0, 1, SEGMENT_LEN / 2, 10 * SEGMENT_LEN] {
        input
            .write_all(&[&b"-\n".repeat(non_matching_count)[..], b"hit\n"].concat())
            .unwrap();
        assert_eq!(lines.next().unwrap().unwrap(), "hit");
    }
    assert!(child.wait().unwrap().success());
}

#[test]
fn standard_input_is_positioned_after_the_last_selected_line() {
    let directory = TestDirectory::new();
    directory.run_checked("seq 12 >a");
    assert_eq!(
        directory.run_checked(
            "{ read; rollsync search -m1 -A1 4; rollsync search -cm2 -e 5 -e 10; cat; } <a"
        ),
        "4\n5\n2\n11\n12\n"
    );
}

#[test]
fn terminal_output_has_colours_and_escapes_control_characters() {
    let directory = TestDirectory::new();
    directory.write("a\x1b", b"\x1b[2J\thit\r\xff\xc2\x9b\r\n");
    let master =
        pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY | pty::OpenptFlags::CLOEXEC)
            .unwrap();
    pty::unlockpt(&master).unwrap();
    let terminal = pty::ptsname(&master, Vec::new())
        .unwrap()
        .into_string()
        .unwrap();
    directory.run_checked(&format!("exec >{terminal}; export TERM=xterm; NO_COLOR=1 rollsync search -H hit a*; NO_COLOR= rollsync search -o hit a*"));
    let mut terminal_output = Vec::new();
    // The last read fails with `EIO`, because the slave side is closed.
    std::fs::File::from(master)
        .read_to_end(&mut terminal_output)
        .unwrap_err();
    assert_eq!(
        String::from_utf8(terminal_output).unwrap(),
        "a\\u{1b}:\\u{1b}[2J\thit\\r\\xff\\u{9b}\r\n\x1b[01;31m\x1b[Khit\x1b[m\x1b[K\r\n"
    );
}

#[test]
fn a_negative_max_count_means_no_limit() {
    assert_eq!(
        TestDirectory::new().run_checked("seq 3 | rollsync search -m -1 -v 2"),
        "1\n3\n"
    );
}

#[test]
fn a_numeric_option_sets_the_context() {
    let search = |options| {
        TestDirectory::new().run_checked(&format!("seq 99 | rollsync search {options} 50"))
    };
    assert_eq!(search("-12"), search("-C12"));
    assert_eq!(search("-n20 -A1"), search("-n -B20 -A1"));
}

#[test]
fn sparse_non_ascii_matches_are_counted_once_per_line() {
    let directory = TestDirectory::new();
    let filler = "ЩИ ".repeat(400);
    let line = format!("{filler}Ошибка {filler}ОШИБКА{filler}\nошибкА\nошиб\n");
    directory.write("a", line.repeat(100).as_bytes());
    assert_eq!(
        directory.run_checked(
            "for options in -c -cw -cx -cv; do rollsync search -i $options оШИБКА a; done"
        ),
        "200\n200\n100\n100\n"
    );
}

#[test]
fn missing_lists_the_patterns_that_occur_in_no_file() {
    let directory = TestDirectory::new();
    directory.run_checked("printf '%s\\n' u1 U1 u12 u1 u3 u3 u4 >ids; mkdir logs; echo 'by u1, u123' >logs/a; echo u4 | gzip >logs/b.gz");
    assert_eq!(
        directory.run_checked("rollsync search -iwf ids --missing logs"),
        "u12\nu3\n"
    );
    assert_eq!(
        directory.run_checked("rollsync search -f ids --missing logs"),
        "U1\nu3\n"
    );
    assert_eq!(
        run_json_lines(&directory, "rollsync search --json u3 --missing logs"),
        [json!({ "pattern": "u3", "count": 0 })]
    );
    assert_eq!(
        directory
            .run("rollsync search u4 --missing logs")
            .status
            .code(),
        Some(1)
    );
}

#[test]
fn gzip_is_decoded_with_count_by_pattern_or_decompress() {
    let directory = TestDirectory::new();
    directory.run_checked("seq 900000 | gzip -1 >large.gz; seq 50 | gzip >small.gz; echo 42 >plain; head -c 900 large.gz >truncated.gz");
    assert_eq!(
        directory.run_checked("rollsync search -x --count-by-pattern 42 {large,small}.gz plain"),
        "3\t42\n"
    );
    assert_eq!(
        directory.run_checked("rollsync search --decompress -xn 42 {large,small}.gz plain"),
        "large.gz:42:42\nsmall.gz:42:42\nplain:1:42\n"
    );
    assert_eq!(
        directory.run_checked("rollsync search --hex 1f8b08 --count-by-pattern small.gz"),
        "1\t1f8b08\n"
    );
    assert_eq!(
        directory.run_checked(
            "for name in small.gz plain; do cat $name | rollsync search --decompress -x 42; done"
        ),
        "42\n42\n"
    );
    directory.assert_fails(
        "rollsync search --decompress -c 42 truncated.gz",
        2,
        "truncated.gz",
    );
}
