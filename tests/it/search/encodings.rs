//! Compressed files, UTF-16, CRLF and byte-order marks in the text.

use super::SEGMENT_LEN;
use crate::support::*;

const COMPRESSORS: [&str; 5] = ["gzip", "zstd", "pzstd", "xz", "bzip2"];

fn encode_utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn whole_lines_match_in_every_encoding_and_line_ending() {
    let directory = TestDirectory::new();
    directory.write("patterns", "\u{feff}ann\r\nzoë\r\n".as_bytes());
    let windows_text = "\u{feff}ann\r\nannie\r\nzoë\r\n";
    for text in [
        windows_text.into(),
        "ann\r\nannie\nzoë\r".into(),
        "\u{feff}ann\n\u{feff}annie\n\u{feff}zoë".into(),
        encode_utf16(windows_text, u16::to_le_bytes),
        encode_utf16(windows_text, u16::to_be_bytes),
    ] {
        directory.write("text", &text);
        for options in ["", "-i", "--algorithm rabin-karp"] {
            let search = format!("rollsync search -xf patterns {options}");
            let output = directory.run_checked(&format!(
                "{search} -on text; cat text | {search} -c; {search} -vc <text; {search} --count-by-pattern text"
            ));
            assert_eq!(
                output, "1:ann\n3:zoë\n2\n1\n1\tann\n1\tzoë\n",
                "{options} {text:?}"
            );
        }
    }
}

#[test]
fn a_selected_line_keeps_its_bytes_and_offsets() {
    let directory = TestDirectory::new();
    directory.write("text", "\u{feff}a\r\n\r\na\rb\nb\u{feff}a\n".as_bytes());
    assert_eq!(
        directory.run_checked("rollsync search -xb a text"),
        "0:\u{feff}a\r\n"
    );
    assert_eq!(
        directory.run_checked("rollsync search -xbo a text"),
        "3:a\n"
    );
    assert_eq!(
        directory.run_checked("rollsync search -xn '' text"),
        "2:\r\n"
    );
    assert_eq!(
        directory.run_checked(r"rollsync search -xc $'a\r' text"),
        "1\n"
    );
}

#[test]
fn a_byte_order_mark_or_crlf_may_span_segments() {
    let directory = TestDirectory::new();
    let mut text = String::new();
    for shift in 1..=9 {
        text += &"-".repeat(shift * SEGMENT_LEN - shift - text.len());
        text += "\n\u{feff}ann\r\n";
    }
    directory.write("text", text.as_bytes());
    directory.run_checked("{ echo ann; seq 1000; } >many");
    for patterns in ["ann", "-i ANN", "-f many", "-f many --algorithm rabin-karp"] {
        assert_eq!(
            directory.run_checked(&format!("rollsync search -xc {patterns} text")),
            "9\n"
        );
    }
}

#[test]
fn every_member_of_a_compressed_file_is_read_by_search_and_window() {
    let directory = TestDirectory::new();
    for compressor in COMPRESSORS.into_iter().filter(|name| is_installed(name)) {
        directory.run_checked(&format!(
            "{{ printf 'time,id\\n1,first\\n' | {compressor} -c; echo 2,last | {compressor} -c; }} >log
             gzip <log >nested; head -c -5 log >truncated"
        ));
        let search_missing = "rollsync search --missing -e first -e last -e absent";
        for input in ["log", "nested", "< <(cat log)"] {
            assert_eq!(
                directory.run_checked(&format!("{search_missing} {input}")),
                "absent\n",
                "{compressor}"
            );
            let counts = directory.run_checked(&format!(
                "rollsync window hop --size 1d --agg count {input}"
            ));
            assert!(counts.ends_with("Z,2\n"), "{compressor}: {counts}");
        }
        directory.assert_fails(&format!("{search_missing} truncated"), 2, "truncated: ");
    }
}

#[test]
fn zero_padding_after_a_member_is_ignored_and_other_data_is_an_error() {
    let directory = TestDirectory::new();
    for compressor in COMPRESSORS.into_iter().filter(|name| is_installed(name)) {
        directory.run_checked(&format!(
            "echo id | {compressor} -c >member
             {{ cat member; head -c 301 /dev/zero; cat member; head -c 200001 /dev/zero; }} >padded
             {{ cat member; echo some other data; }} >appended"
        ));
        let search = "rollsync search --decompress -c id";
        let counts = directory.run_checked(&format!("{search} padded; cat padded | {search}"));
        assert_eq!(counts, "2\n2\n", "{compressor}");
        directory.assert_fails(
            &format!("{search} appended"),
            2,
            "appended: cannot decode the",
        );
    }
}

#[test]
fn a_file_of_many_blocks_is_decoded_in_order() {
    let directory = TestDirectory::new();
    directory.run_checked("(echo time; seq 300000; echo 0) >rows");
    for compressor in ["gzip -1", "zstd", "xz -0 -T2 --block-size=300k", "bzip2 -1"] {
        let output = directory.run_checked(&format!(
            "{compressor} <rows >log; cat log | rollsync search --decompress '' | cmp - rows
             rollsync window hop --size 9d --agg count <log"
        ));
        assert!(output.ends_with("Z,300001\n"), "{compressor}: {output}");
    }
}

#[test]
fn compressed_files_are_reported_once_without_decompress() {
    let directory = TestDirectory::new();
    directory.run_checked(
        "mkdir logs; seq 600000 | gzip -1 >logs/a.gz; seq 9 | xz >logs/b.xz; seq 9 >logs/c",
    );
    let get_warnings = |script: &str| String::from_utf8(directory.run(script).stderr).unwrap();
    assert_eq!(
        get_warnings("rollsync search -c absent logs"),
        "rollsync: 2 files are compressed, starting with logs/a.gz; pass --decompress to search their content\n"
    );
    assert!(
        get_warnings("cat logs/b.xz | rollsync search absent")
            .contains("is compressed; pass --decompress")
    );
    for arguments in [
        "-s absent",
        "-q absent",
        "--hex 0102030405",
        "--decompress absent",
    ] {
        assert_eq!(
            get_warnings(&format!("rollsync search {arguments} logs")),
            ""
        );
    }
}

#[test]
fn utf16_is_converted_when_counting_by_pattern() {
    let directory = TestDirectory::new();
    directory.write(
        "text",
        &encode_utf16("\u{feff}by zoë\r\n", u16::to_le_bytes),
    );
    assert_eq!(
        directory.run_checked("gzip -k text; rollsync search --count-by-pattern zoë text text.gz"),
        "2\tzoë\n"
    );
    let needle_offset = directory.run_checked("rollsync search --decompress --hex 7a00 text.gz");
    assert_eq!(needle_offset, "8\n");
}

#[test]
fn a_format_that_cannot_be_decoded_is_an_error() {
    let directory = TestDirectory::new();
    let without_mark = encode_utf16("time,id\n", u16::to_le_bytes);
    for (name, header, message) in [
        (
            "a",
            &b"PK\x03\x04\x14\0"[..],
            "a: the zip format is not supported",
        ),
        ("a", b"\x04\x22\x4d\x18\x64", "a: the LZ4 format"),
        ("a", b"\x1f\x9d\x90", "a: the compress (.Z) format"),
        ("a.br", b"\x1b\xff\x03\x80", "a.br: the Brotli format"),
        ("a", b"\xff\xfe\0\0t\0\0\0", "a: UTF-32 is not supported"),
        ("a", &without_mark, "a: UTF-16 without a byte-order mark"),
    ] {
        directory.write(name, header);
        directory.assert_fails(&format!("rollsync search --missing id {name}"), 2, message);
        directory.assert_fails(
            &format!("rollsync window hop --size 1d --agg count {name}"),
            1,
            message,
        );
    }
}

#[test]
fn text_that_resembles_a_compressed_file_is_not_decoded() {
    let directory = TestDirectory::new();
    directory.run_checked("echo BZh9 id >a; echo id >hosts.br; printf id >short; touch empty");
    let counts =
        directory.run_checked("rollsync search --count-by-pattern id a hosts.br short empty");
    assert_eq!(counts, "3\tid\n");
}
