//! Which parts of an archive diff decompresses, and the limits and errors of transforms.

use std::io::Write;

use flate2::write::GzEncoder;
use rawzip::CompressionMethod;
use rollsync::{DiffOptions, ErrorKind, Format, Input, Inspection, PatchOptions};

use crate::container::{encode_section, encode_varint};
use crate::parsers::archive_builder::{build_gzip, build_tar, build_zip};
use crate::support::*;

/// Returns text that deflate shrinks to about 10 KB. Each `revision` inserts one word at its start.
fn generate_document(seed: u64, revision: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let words = (0..6000).map(|_| format!("w{} ", rng.u16(..700)));
    ("inserted ".repeat(revision) + &words.collect::<String>()).into_bytes()
}

fn build_deflated_zip(files: &[&[u8]]) -> Vec<u8> {
    build_zip(files, CompressionMethod::DEFLATE)
}

fn compute_plain_delta(old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut delta = Vec::new();
    let options = DiffOptions::default().transforms(false);
    rollsync::diff(old, new, &mut delta, &options).unwrap();
    delta
}

/// Asserts that the delta between two revisions of `build(document)` decompresses `stream_count`
/// streams on each side, and is small.
#[track_caller]
fn assert_streams_are_rebuilt(stream_count: u64, build: impl Fn(&[u8]) -> Vec<u8>) {
    let [old, new] = [0, 1].map(|revision| build(&generate_document(1, revision)));
    let (delta, stats) = compute_verified_diff(&old, &new, Format::Native);
    let counts = (stats.transforms.old_streams, stats.transforms.new_streams);
    assert_eq!(counts, (stream_count, stream_count));
    let plain_len = compute_plain_delta(&old, &new).len();
    assert!(
        delta.len() < plain_len / 3,
        "{} of {plain_len}",
        delta.len()
    );
}

#[test]
fn only_changed_members_are_recompressed() {
    let unchanged = generate_document(2, 0);
    let unchanged_gzip = build_gzip(&unchanged);
    assert_streams_are_rebuilt(1, |text| build_deflated_zip(&[&unchanged, text]));
    assert_streams_are_rebuilt(1, |text| build_tar(&[&unchanged_gzip, &build_gzip(text)]));
    assert_streams_are_rebuilt(1, |text| {
        [
            &unchanged_gzip[..],
            &build_gzip(text),
            &unchanged_gzip,
            &[0; 99],
        ]
        .concat()
    });
}

#[test]
fn archives_are_found_in_stored_entries_and_after_a_prefix() {
    assert_streams_are_rebuilt(1, |text| {
        build_zip(&[&build_deflated_zip(&[text])], CompressionMethod::STORE)
    });
    assert_streams_are_rebuilt(1, |text| {
        [
            &b"#!/usr/bin/env python3\n"[..],
            &build_deflated_zip(&[text]),
        ]
        .concat()
    });
}

#[test]
fn three_levels_of_compression_are_undone_and_no_more() {
    let nest = |text: &[u8]| build_gzip(&build_tar(&[&build_deflated_zip(&[&build_gzip(text)])]));
    assert_streams_are_rebuilt(3, nest);
    let [old, new] = [0, 1].map(|revision| build_gzip(&nest(&generate_document(1, revision))));
    let (_, stats) = compute_verified_diff(&old, &new, Format::Native);
    assert!(stats.transforms.new_streams <= 3);
}

#[test]
fn data_is_found_when_only_one_side_is_compressed() {
    let text = generate_document(1, 0);
    let gzip = build_gzip(&text);
    for (old, new, expected_counts) in [(&text, &gzip, (0, 1)), (&gzip, &text, (1, 0))] {
        let (delta, stats) = compute_verified_diff(old, new, Format::Native);
        let counts = (stats.transforms.old_streams, stats.transforms.new_streams);
        assert_eq!(counts, expected_counts);
        assert!(delta.len() < gzip.len() / 5, "{}", delta.len());
    }
}

#[test]
fn delta_is_plain_where_a_transform_gains_nothing() {
    let text = generate_document(1, 0);
    let gzip = build_gzip(&text);
    let random_gzip = build_gzip(&generate_seeded_bytes(1, 50_000));
    let pairs: [(&[u8], &[u8]); 5] = [
        (&text, &generate_document(1, 1)),
        (&gzip, &gzip),
        (&gzip, &random_gzip),
        // Only the old stream is complete, so only the compressed bytes match.
        (&gzip, &gzip[..gzip.len() - 100]),
        (&gzip, b""),
    ];
    for (old, new) in pairs {
        let (delta, _) = compute_verified_diff(old, new, Format::Native);
        assert_eq!(delta[4], 1, "the format version");
        assert!(delta == compute_plain_delta(old, new));
    }
}

/// Returns a gzip file of `len` zeros, a multiple of 4 MiB, without compressing them all.
fn build_gzip_of_zeros(len: usize) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::best());
    encoder.write_all(&vec![0; 4 * MIB]).unwrap();
    // After a flush, the blocks can be repeated.
    encoder.flush().unwrap();
    let (header, blocks) = encoder.get_ref().split_at(10);
    [header, &blocks.repeat(len / (4 * MIB)), b"\x03\0", &[0; 8]].concat()
}

#[test]
fn large_stream_needs_a_temporary_file_and_a_bomb_is_not_decompressed() {
    let directory = TestDirectory::new();
    directory.write("large.gz", &build_gzip_of_zeros(200 * MIB));
    directory.write("bomb.gz", &build_gzip_of_zeros(400 * MIB));
    directory.assert_fails(
        "TMPDIR=missing rollsync diff /dev/null large.gz delta",
        1,
        "missing: cannot write a temporary file",
    );
    directory.run_checked(
        "TMPDIR=missing rollsync diff /dev/null bomb.gz delta
         rollsync patch /dev/null delta | cmp - bomb.gz",
    );
}

/// Returns the message for a delta whose section of transforms consists of `numbers`.
fn get_plan_error(numbers: &[u64]) -> String {
    let section: Vec<u8> = numbers.iter().copied().flat_map(encode_varint).collect();
    let delta = encode_section(1, &section, &compute_plain_delta(b"", b"new"));
    apply_delta(&[0; 100], &delta).unwrap_err().to_string()
}

#[test]
fn invalid_transforms_are_rejected_with_the_value() {
    let cases: [(&[u64], &str); 6] = [
        (&[100, 4], "too many layers of compression (found 4,"),
        (&[100, 1, 1, 50, 51, 9], "outside its file (found 51,"),
        (
            &[100, 1, 1, 0, 99, 1 << 30],
            "limit on decompressed data (found 1073741824,",
        ),
        (
            &[101, 0, 0, 3, 0],
            "not the right old file: it has 100 bytes",
        ),
        (
            &[100, 0, 0, 2, 0],
            "does not match the transforms (found 3, expected 2)",
        ),
        (
            &[100, 0, 0, 4, 0],
            "does not match the transforms (found 3, expected 4)",
        ),
    ];
    for (numbers, expected) in cases {
        let message = get_plan_error(numbers);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn nested_and_unknown_sections_are_rejected() {
    let plain = compute_plain_delta(b"", b"new");
    let inner = encode_section(1, &[0, 0, 0, 3, 0], &plain);
    assert_eq!(apply_delta(b"", &inner).unwrap(), b"new");
    for delta in [
        encode_section(1, &[], &inner),
        encode_section(3, &[], &plain),
    ] {
        let message = apply_delta(b"", &delta).unwrap_err().to_string();
        assert!(
            message.contains("unknown or misplaced section"),
            "{message}"
        );
    }
}

fn create_gzip_delta() -> [Vec<u8>; 3] {
    let [old, new] = [0, 1].map(|revision| build_gzip(&generate_document(1, revision)));
    let (delta, _) = compute_verified_diff(&old, &new, Format::Native);
    assert_eq!(delta[4], 2, "the format version");
    [old, new, delta]
}

#[test]
fn wrong_old_archive_is_reported() {
    let [old, _, delta] = create_gzip_delta();
    for offset in [20, old.len() / 2, old.len() - 20] {
        let mut wrong = old.clone();
        wrong[offset] ^= 4;
        let error = apply_delta(&wrong, &delta).unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::WrongOldFile), "{error}");
    }
}

#[test]
fn truncated_delta_is_reported_at_every_length() {
    let [old, _, delta] = create_gzip_delta();
    for len in 4..delta.len() {
        let error = apply_delta(&old, &delta[..len]).unwrap_err();
        assert!(
            matches!(error.kind(), ErrorKind::Truncated { .. }),
            "{error}"
        );
    }
}

#[test]
fn size_limit_and_inspection_refer_to_the_compressed_file() {
    let [old, new, delta] = create_gzip_delta();
    let patch_with_limit = |limit: usize| {
        let options = PatchOptions::default().max_size(limit as u64);
        rollsync::patch(&old, Input::reader(&delta[..]), &mut Vec::new(), &options)
    };
    patch_with_limit(new.len()).unwrap();
    let error = patch_with_limit(new.len() - 1).unwrap_err();
    assert!(
        matches!(error.kind(), ErrorKind::TooLarge { .. }),
        "{error}"
    );

    let describe = |delta: &[u8]| match rollsync::inspect(delta, |_, _| Ok(())).unwrap() {
        Inspection::Delta {
            stats,
            old_len,
            digest,
        } => (stats.tally.new_len(), old_len, digest),
        Inspection::Signature { .. } => panic!("expected a delta"),
    };
    assert_eq!(describe(&delta), describe(&compute_plain_delta(&old, &new)));
}

#[test]
fn golden_delta_with_three_layers_is_readable() {
    let [old, new, delta] = ["old", "new", "delta"]
        .map(|extension| std::fs::read(get_fixture_path("v2/nested").with_extension(extension)))
        .map(Result::unwrap);
    let mut output = Vec::new();
    let stats = rollsync::patch(&old, &delta, &mut output, &Default::default()).unwrap();
    assert!(output == new);
    assert_eq!(stats.transforms.new_streams, 4);
}
