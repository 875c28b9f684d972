//! Compares the finder with a naive search.

use std::collections::HashMap;
use std::io::{self, Read};
use std::ops::ControlFlow;

use fastrand::Rng;
use rollsync::search::{Algorithm, Boundary, Finder, FinderOptions, Match};
use rollsync::{ErrorKind, Input};

use super::{SEGMENT_LEN, generate_text, get_case_count};
use crate::support::*;

const ALGORITHMS: [Algorithm; 2] = [Algorithm::Auto, Algorithm::RabinKarp];
const ALPHABETS: [&[&[u8]]; 4] = [
    &[b"a", b"b"],
    &[b"a", b"a", b"a", b"a", b"a", b"a", b"a", b"A", b" "],
    &[b"a", b"b", b"c", b"d", b"e", b"B", b"_", b" ", b"\n", b"\0"],
    &[
        b"k",
        b"K",
        "\u{212a}".as_bytes(),
        "ⱥ".as_bytes(),
        "Ⱥ".as_bytes(),
        "é".as_bytes(),
        "É".as_bytes(),
        "—".as_bytes(),
        "𐐀".as_bytes(),
        "𐐨".as_bytes(),
        b" ",
        b"\n",
        b"\xff",
        b"\xa9",
    ],
];

/// Splits `bytes` into characters and invalid bytes, each with its offset.
fn decode_symbols(bytes: &[u8]) -> Vec<(usize, Result<char, u8>)> {
    let mut symbols = Vec::new();
    let mut offset = 0;
    for chunk in bytes.utf8_chunks() {
        symbols.extend(
            chunk
                .valid()
                .char_indices()
                .map(|(chunk_offset, symbol)| (offset + chunk_offset, Ok(symbol))),
        );
        offset += chunk.valid().len();
        symbols.extend((offset..).zip(chunk.invalid().iter().copied().map(Err)));
        offset += chunk.invalid().len();
    }
    symbols
}

/// Finds every occurrence by looking up each substring of `text` that has the length of a pattern.
fn find_naively(
    patterns: &[Vec<u8>],
    text: &[u8],
    ignore_case: bool,
    boundary: Boundary,
) -> Vec<Match> {
    let split_symbols = |bytes: &[u8]| -> (Vec<usize>, Vec<Result<char, u8>>) {
        let to_lowercase = |character: char| character.to_lowercase().next().unwrap();
        if ignore_case {
            decode_symbols(bytes)
                .into_iter()
                .map(|(offset, symbol)| (offset, symbol.map(to_lowercase)))
                .unzip()
        } else {
            bytes.iter().copied().map(Err).enumerate().unzip()
        }
    };
    let indices: HashMap<_, _> = patterns
        .iter()
        .enumerate()
        .rev()
        .map(|(index, bytes)| (split_symbols(bytes).1, index))
        .collect();
    let mut lengths: Vec<usize> = indices.keys().map(Vec::len).collect();
    lengths.sort_by(|left, right| right.cmp(left));
    lengths.dedup();
    let is_boundary = |symbol: Option<(usize, Result<char, u8>)>| match (boundary, symbol) {
        (Boundary::Word, Some((_, Ok(symbol)))) => !symbol.is_alphanumeric() && symbol != '_',
        _ => true,
    };
    let (offsets, symbols) = split_symbols(text);
    let mut matches = Vec::new();
    for (index, &start) in offsets.iter().enumerate() {
        for len in &lengths {
            let Some(&pattern) = symbols
                .get(index..index + len)
                .and_then(|window| indices.get(window))
            else {
                continue;
            };
            let end = offsets.get(index + len).copied().unwrap_or(text.len());
            let before = &text[start.saturating_sub(4)..start];
            let after = &text[end..text.len().min(end + 4)];
            let is_whole_line =
                matches!(
                    before,
                    [] | [.., b'\n'] | [0xef, 0xbb, 0xbf] | [b'\n', 0xef, 0xbb, 0xbf]
                ) && matches!(after, [] | [b'\n', ..] | [b'\r'] | [b'\r', b'\n', ..]);
            if is_boundary(decode_symbols(before).pop())
                && is_boundary(decode_symbols(after).first().copied())
                && (boundary != Boundary::Line || is_whole_line)
            {
                matches.push(Match {
                    pattern,
                    start,
                    end,
                });
            }
        }
    }
    matches
}

fn remove_overlaps(all_matches: &[Match]) -> Vec<Match> {
    let mut non_overlapping = all_matches.to_vec();
    non_overlapping.dedup_by(|next, last| next.start < last.end);
    non_overlapping
}

/// A reader with reads of random lengths and random `Interrupted` errors.
struct ShortReader<'a> {
    remaining: &'a [u8],
    rng: Rng,
}

impl Read for ShortReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let max_len = [1, 30, 5000, self.remaining.len() + 1][self.rng.usize(..4)];
        match self.rng.usize(..20) {
            0 => Err(io::ErrorKind::Interrupted.into()),
            _ => self
                .remaining
                .by_ref()
                .take(self.rng.u64(1..=max_len as u64))
                .read(buffer),
        }
    }
}

fn collect_matches(finder: &Finder, input: Input, overlapping: bool) -> Vec<Match> {
    let mut all_matches = Vec::new();
    let on_match = |found: Match<u64>| {
        all_matches.push(Match {
            pattern: found.pattern,
            start: found.start as usize,
            end: found.end as usize,
        });
        ControlFlow::<()>::Continue(())
    };
    let result = if overlapping {
        finder.search_overlapping(input, on_match)
    } else {
        finder.search(input, on_match)
    };
    assert_eq!(result.unwrap(), None);
    all_matches
}

/// Compares every search method and algorithm with `find_naively`. Returns the number of
/// occurrences.
fn check_against_naive(
    seed: u64,
    patterns: &[Vec<u8>],
    text: &[u8],
    ignore_case: bool,
    boundary: Boundary,
) -> usize {
    let all_matches = find_naively(patterns, text, ignore_case, boundary);
    let non_overlapping = remove_overlaps(&all_matches);
    for algorithm in ALGORITHMS {
        let options = FinderOptions::default()
            .ignore_case(ignore_case)
            .boundary(boundary)
            .algorithm(algorithm);
        let finder = Finder::new(patterns, &options).unwrap();
        let case = format!("seed {seed}, {options:?}");
        assert!(
            finder
                .find_overlapping(text)
                .eq(all_matches.iter().copied()),
            "{case}"
        );
        assert!(
            finder.find_all(text).eq(non_overlapping.iter().copied()),
            "{case}"
        );
        assert_eq!(finder.find(text), all_matches.first().copied(), "{case}");
        for (overlapping, expected) in [(true, &all_matches), (false, &non_overlapping)] {
            let short_reader = Input::reader(ShortReader {
                remaining: text,
                rng: Rng::with_seed(seed),
            });
            assert!(
                collect_matches(&finder, short_reader, overlapping) == *expected,
                "{case}"
            );
            assert!(
                collect_matches(&finder, text.into(), overlapping) == *expected,
                "{case}"
            );
        }
    }
    all_matches.len()
}

fn check_random_case(seed: u64, text_len: usize) -> usize {
    let rng = &mut Rng::with_seed(seed);
    let alphabet = ALPHABETS[rng.usize(..4)];
    let boundary = [
        Boundary::None,
        Boundary::None,
        Boundary::Word,
        Boundary::Line,
    ][rng.usize(..4)];
    let min_len = [1, 1, 2, 5, 30][rng.usize(..5)];
    let len_spread = [0, 3, 12, 150][rng.usize(..4)];
    let len_spread = if text_len > SEGMENT_LEN {
        len_spread.min(12)
    } else {
        len_spread
    };
    let mut patterns: Vec<_> = (0..[1, 2, 9, 70, 400][rng.usize(..5)])
        .map(|_| generate_text(rng, alphabet, min_len..=min_len + len_spread))
        .collect();
    if boundary == Boundary::Line {
        for byte in patterns.iter_mut().flatten().filter(|byte| **byte == b'\n') {
            *byte = b'-';
        }
    }
    let mut text = Vec::new();
    while text.len() < text_len {
        text.extend(generate_text(rng, alphabet, 0..=6));
        let pattern = &patterns[rng.usize(..patterns.len())];
        let delimiter = [&b""[..], b"", b"\n"][rng.usize(..3)];
        text.extend(
            [
                delimiter,
                &pattern[..pattern.len() - rng.usize(..2)],
                delimiter,
            ]
            .concat(),
        );
    }
    check_against_naive(seed, &patterns, &text, rng.bool(), boundary)
}

#[test]
fn random_searches_agree_with_a_naive_search() {
    let match_count: usize = (0..get_case_count(400))
        .map(|seed| check_random_case(seed, [10, 60, 300, 4000][seed as usize % 4]))
        .sum();
    assert!(match_count > 10_000);
}

#[test]
fn multi_segment_searches_agree_with_a_naive_search() {
    let match_count: usize = (0..get_case_count(400) / 50)
        .map(|seed| check_random_case(seed, 4 * SEGMENT_LEN + 1000))
        .sum();
    assert!(match_count > 100_000);
}

#[test]
fn sparse_case_insensitive_matches_agree_with_a_naive_search() {
    let search = |seed| {
        let rng = &mut Rng::with_seed(seed);
        let letters = &ALPHABETS[3][..11];
        let patterns: Vec<_> = (0..rng.usize(1..=3))
            .map(|_| generate_text(rng, letters, 1..=11))
            .collect();
        let mut text = Vec::new();
        for _ in 0..30 {
            let pattern = str::from_utf8(&patterns[rng.usize(..patterns.len())]).unwrap();
            let variants = [
                pattern.to_uppercase(),
                pattern.to_lowercase(),
                pattern.repeat(2),
            ];
            text.extend("Ж".repeat(rng.usize(..1000)).bytes());
            text.extend(generate_text(
                rng,
                &[b"\n", b"\n", b"\xa9", "É".as_bytes()],
                0..=1,
            ));
            text.extend(variants[rng.usize(..3)].bytes());
            text.extend(generate_text(rng, &[b"\n", b"\n", b"k"], 0..=1));
        }
        let boundary = [Boundary::None, Boundary::Word, Boundary::Line][seed as usize % 3];
        check_against_naive(seed, &patterns, &text, true, boundary)
    };
    assert!((0..get_case_count(400) / 5).map(search).sum::<usize>() > 500);
}

#[test]
fn whole_lines_with_carriage_returns_and_byte_order_marks_agree_with_a_naive_search() {
    let alphabet: &[&[u8]] = &[b"a", b"a", b"A", b"\r", "\u{feff}".as_bytes(), b"\n", b"\n"];
    let count_matches = |seed| {
        let rng = &mut Rng::with_seed(seed);
        let pattern_count = [1, 3, 80][rng.usize(..3)];
        let patterns: Vec<_> = (0..pattern_count)
            .map(|_| generate_text(rng, &alphabet[..5], 1..=3))
            .collect();
        let text = generate_text(rng, alphabet, 0..=1500);
        check_against_naive(seed, &patterns, &text, rng.bool(), Boundary::Line)
    };
    assert!(
        (0..get_case_count(400) / 4)
            .map(count_matches)
            .sum::<usize>()
            > 1000
    );
}

#[test]
fn the_automaton_fallback_agrees_with_a_naive_search() {
    let mut patterns: Vec<Vec<u8>> = (3..90)
        .map(|len| [&b"a".repeat(len)[..], b"b"].concat())
        .collect();
    patterns.extend([b"a".repeat(70), b"a".repeat(71), b"ba".to_vec()]);
    let rng = &mut Rng::with_seed(1);
    let runs = (0..150).map(|_| {
        [
            &b"a".repeat(rng.usize(..400))[..],
            [b"b", b" "][rng.usize(..2)],
        ]
        .concat()
    });
    let text: Vec<u8> = runs.flatten().collect();
    assert!(check_against_naive(1, &patterns, &text, false, Boundary::None) > 10_000);
    assert!(check_against_naive(2, &patterns, &text, true, Boundary::Word) > 0);
}

#[test]
fn more_overlapping_matches_than_bytes_are_all_reported() {
    let finder = Finder::new((1..=5).map(|len| "a".repeat(len)), &Default::default()).unwrap();
    let text = vec![b'a'; 2 * SEGMENT_LEN + 7];
    assert_eq!(
        collect_matches(&finder, (&text).into(), true).len(),
        5 * text.len() - 10
    );
}

#[test]
fn a_full_buffer_with_only_an_early_line_feed_does_not_end_a_stream() {
    let finder = Finder::new(["hit"], &Default::default()).unwrap();
    let text = [&b"\n"[..], &b"-".repeat(MIB), b"hit"].concat();
    let found = finder.search_first(Input::reader(&text[..])).unwrap();
    assert_eq!(found.map(|found| found.start), Some(MIB as u64 + 1));
}

#[test]
fn a_search_stops_when_its_callback_breaks() {
    let finder = Finder::new(["needle"], &Default::default()).unwrap();
    let endless = Input::reader(b"hay needle".chain(io::repeat(b'y')));
    assert_eq!(
        finder
            .search_first(endless)
            .unwrap()
            .map(|found| found.range()),
        Some(4..10)
    );
    assert_eq!(finder.search_first(b"hay").unwrap(), None);
}

#[test]
fn invalid_patterns_and_inputs_are_errors() {
    let get_error_message =
        |patterns: &[&str], options| Finder::new(patterns, &options).unwrap_err().to_string();
    assert_eq!(
        get_error_message(&["a", ""], FinderOptions::default()),
        "pattern 1 is empty"
    );
    assert!(
        get_error_message(&["a\nb"], FinderOptions::default().boundary(Boundary::Line))
            .contains("line feed")
    );

    let empty_finder = Finder::new([""; 0], &Default::default()).unwrap();
    assert_eq!(empty_finder.find("text"), None);
    assert_eq!(check_random_case(0, 0), 0);
    let missing = TestDirectory::new().path("missing");
    assert_eq!(
        empty_finder.search_first(&missing).unwrap_err().file(),
        Some(&*missing)
    );
}

#[test]
fn truncation_during_a_search_is_an_error_but_growth_is_not() {
    let directory = TestDirectory::new();
    let finder = Finder::new(["x"], &Default::default()).unwrap();

    let search_while_resizing = |len| {
        directory.write_sparse("log", 100 << 20, &[(0, b"x")]);
        finder.search(&directory.path("log"), |_| {
            std::fs::File::options()
                .write(true)
                .open(directory.path("log"))
                .unwrap()
                .set_len(len)
                .unwrap();
            ControlFlow::<()>::Continue(())
        })
    };
    assert!(matches!(
        search_while_resizing(1).unwrap_err().kind(),
        ErrorKind::Changed
    ));
    assert_eq!(search_while_resizing(200 << 20).unwrap(), None);
}
