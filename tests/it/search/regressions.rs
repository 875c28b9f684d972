//! Bugs reported against other search tools. A quadratic algorithm would take hours on the large
//! cases.

use rollsync::search::{Algorithm, Finder, FinderOptions};

use super::SEGMENT_LEN;
use crate::support::*;

/// Runs `script` once per algorithm, with `search` defined as a shell function that selects it.
#[track_caller]
fn assert_output(directory: &TestDirectory, script: &str, expected: &str) {
    for algorithm in ["auto", "rabin-karp"] {
        let search = format!(
            "search() {{ rollsync search --algorithm {algorithm} \"$@\" || (($? == 1)); }}"
        );
        assert_eq!(
            directory.run_checked(&format!("{search}; {script}")),
            expected,
            "{algorithm}: {script}"
        );
    }
}

#[test]
fn inverted_search_of_a_list_in_itself_selects_nothing() {
    let directory = TestDirectory::new();
    directory.run_checked("seq 300000 >p");
    for options in ["-x", "-xi", "-w", "-wi", "-i"] {
        assert_output(
            &directory,
            &format!("search {options} -v -f p p; search {options} -c -f p p"),
            "300000\n",
        );
    }
}

#[test]
fn duplicate_patterns_match_once() {
    let directory = TestDirectory::new();
    for repeat_count in [40, 4000] {
        directory.write("p", &b"needle\n".repeat(repeat_count));
        assert_output(
            &directory,
            "echo a needle | search -f p; echo needle | search -xf p",
            "a needle\nneedle\n",
        );
        assert_output(
            &directory,
            "echo a needle | search --count-by-pattern -f p",
            "1\tneedle\n",
        );
    }
}

#[test]
fn patterns_with_a_common_prefix_are_distinguished() {
    let directory = TestDirectory::new();
    directory.run_checked(
        "url='https://downloads.example.org/artifacts/%.0f/file'
               seq -f $url 1 3 300000 >p; seq -f \"GET $url\" 300000 >log",
    );
    assert_output(&directory, "search -c -f p log", "100000\n");
}

#[test]
fn one_short_pattern_is_found_among_a_million_long_ones() {
    let directory = TestDirectory::new();
    directory.run_checked("{ seq -f 'id-%020.0f' 2 2 2000000; echo zq; } >p; { seq -f 'id-%020.0f ok' 300000; echo a zq; } >log");
    assert_output(&directory, "search -c -f p log", "150001\n");
}

#[test]
fn pattern_file_encodings_and_line_endings_give_the_same_matches() {
    let directory = TestDirectory::new();
    directory.write("text", "alpha\n\nbeta\n \nso béta\ngamma\n".as_bytes());
    let encode_list = |encode: fn(u16) -> [u8; 2]| {
        "\u{feff}alpha\r\nbéta\r\n"
            .encode_utf16()
            .flat_map(encode)
            .collect()
    };
    let texts = [
        "alpha\nbéta",
        "alpha\r\nbéta\r\n",
        "alpha\rbéta\r",
        "\u{feff}alpha\n\u{feff}béta\n",
        "\n\nalpha\n \t\n\r\nbéta\n\n",
    ];
    for pattern_file in texts
        .map(Vec::from)
        .into_iter()
        .chain([encode_list(u16::to_le_bytes), encode_list(u16::to_be_bytes)])
    {
        directory.write("p", &pattern_file);
        assert_output(
            &directory,
            "search -f p text; search -f - text <p",
            &"alpha\nso béta\n".repeat(2),
        );
    }
}

#[test]
fn suspicious_pattern_files_are_reported() {
    let directory = TestDirectory::new();
    directory.write("text", b"alpha\n");
    directory.write("p", b"alpha \n");
    directory.assert_fails(
        "rollsync search -f p text",
        1,
        "p: trailing whitespace is part of the pattern that ends in 'alpha '",
    );
    directory.write("p", b"\r\n");
    directory.assert_fails(
        "rollsync search -f p text",
        1,
        "p: the file contains no patterns",
    );
    directory.write("p", b"a\0l\0p\0h\0a\0");
    directory.assert_fails("rollsync search -f p text", 2, "null byte");
}

#[test]
fn a_binary_match_is_one_record() {
    let directory = TestDirectory::new();
    assert_output(&directory, r"printf '\xa7' | search --hex a7", "0\n");
    assert_output(
        &directory,
        r"printf '\0\x01\n\x02\n' | search --hex 010a02",
        "1\n",
    );
    assert_output(
        &directory,
        r"printf '\0\x01\n\x02\n' | search -c --hex 010a02",
        "1\n",
    );
}

#[test]
fn a_long_needle_is_found_once() {
    let directory = TestDirectory::new();
    let text = generate_seeded_bytes(1, 2_000_000);
    directory.write("text", &text);
    directory.write("needle", &text[777_777..][..600_000]);
    assert_output(
        &directory,
        "search --needle-file needle text; cat text | search --needle-file needle",
        "777777\n777777\n",
    );
}

#[test]
fn a_needle_is_found_across_every_boundary() {
    let directory = TestDirectory::new();
    let needle = "a-needle";
    // Each occurrence starts one byte earlier than the last, relative to a pipe buffer or segment
    // boundary.
    let offsets = (1..=10).flat_map(|step| {
        [step * SEGMENT_LEN - (64 << 10), step * SEGMENT_LEN].map(|boundary| boundary + 1 - step)
    });
    let mut text = vec![b'.'; 11 * SEGMENT_LEN];
    let mut expected = String::new();
    for offset in offsets {
        text[offset..][..needle.len()].copy_from_slice(needle.as_bytes());
        expected += &format!("{offset}\n");
    }
    directory.write("text", &text);
    directory.write("needle", needle.as_bytes());
    for search in [
        "search --needle-file needle",
        "search -obw a-needle",
        "search -obi -e A-NEEDLE -e other",
    ] {
        assert_output(
            &directory,
            &format!("{search} <text | cut -d: -f1"),
            &expected,
        );
        assert_output(
            &directory,
            &format!("cat text | {search} | cut -d: -f1"),
            &expected,
        );
    }
}

#[test]
fn gigabytes_without_a_newline_need_little_memory() {
    const LEN: u64 = (4 << 30) + 100;
    let directory = TestDirectory::new();
    directory.write_sparse("zeros", LEN + 6, &[(LEN, b"needle")]);
    directory.write_sparse("fewer", 300 << 20, &[(299 << 20, b"needle")]);
    let run_with_memory_limit = |script: &str| {
        directory.run_checked(&format!(
            "ulimit -d 100000; search='rollsync search -j2'; {script}"
        ))
    };
    assert_eq!(
        run_with_memory_limit("$search -aob needle zeros"),
        format!("{LEN}:needle\n")
    );
    assert_eq!(
        run_with_memory_limit("$search -a needle fewer | wc -c"),
        format!("{}\n", (300 << 20) + 1)
    );
    for (options, expected) in [
        ("-c needle", "1"),
        ("-ac needle", "1"),
        ("-ao needle", "needle"),
        ("--hex 6e65", "313524224"),
    ] {
        assert_eq!(
            run_with_memory_limit(&format!("cat fewer | $search {options}")).trim(),
            expected
        );
    }
}

#[test]
fn a_thue_morse_string_does_not_match_its_complement() {
    let generate_thue_morse = |len: u32, flip| {
        (0..len)
            .map(|index| b"ab"[(index.count_ones() + flip) as usize % 2])
            .collect::<Vec<u8>>()
    };
    let options = FinderOptions::default().algorithm(Algorithm::RabinKarp);
    for len in (1..=16).map(|power| 1 << power) {
        let finder = Finder::new([generate_thue_morse(len, 0)], &options).unwrap();
        assert_eq!(finder.find(&generate_thue_morse(len, 1)), None);
        assert_eq!(
            finder
                .find(&generate_thue_morse(2 * len, 1))
                .map(|found| found.end - found.start),
            Some(len as usize)
        );
    }
}

#[test]
fn a_text_that_nearly_matches_everywhere_takes_linear_time() {
    let directory = TestDirectory::new();
    directory.write("text", &vec![b'a'; 8 * MIB]);
    directory.write("near-match", &[&vec![b'a'; MIB][..], b"b"].concat());
    directory.write("run", &vec![b'a'; MIB]);
    let nested_prefixes = (1..3000).map(|len| "a".repeat(len) + "b\n");
    directory.write("prefixes", nested_prefixes.collect::<String>().as_bytes());
    assert_output(
        &directory,
        "search -c -f near-match text; search -c -f prefixes text; search -cw -f run text",
        "0\n0\n0\n",
    );
    assert_output(
        &directory,
        "search -c --overlapping --needle-file run text",
        &format!("{}\n", 7 * MIB + 1),
    );
    assert_output(
        &directory,
        "search -c --hex 61 --needle-file near-match text",
        &format!("{}\n", 8 * MIB),
    );
}
