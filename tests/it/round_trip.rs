//! Seeded round-trip properties of signature, delta, diff and patch, for every input and output
//! type.

use std::io::{self, Cursor, Read};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rollsync::{DeltaOptions, Format, Input, Signature, WeakSum};

use crate::support::*;

/// Returns up to `max_len` bytes: random, zero, periodic, or with few distinct values.
fn generate_content(rng: &mut fastrand::Rng, max_len: usize) -> Vec<u8> {
    let len = rng.usize(..=max_len);
    match rng.u8(..6) {
        0 => vec![0; len],
        1 => generate_seeded_bytes(rng.u64(..3), rng.usize(1..70))
            .into_iter()
            .cycle()
            .take(len)
            .collect(),
        2 => (0..len).map(|_| rng.u8(..2)).collect(),
        3 => (0..len)
            .map(|_| if rng.u8(..) == 0 { 0xff } else { 0 })
            .collect(),
        _ => generate_seeded_bytes(rng.u64(..), len),
    }
}

/// Returns an old file, and a new file of new content and of old chunks, some slightly modified.
fn generate_file_pair(seed: u64, max_len: usize) -> (Vec<u8>, Vec<u8>) {
    let rng = &mut fastrand::Rng::with_seed(seed);
    let old: Vec<u8> = (0..rng.u8(..8))
        .flat_map(|_| generate_content(rng, max_len))
        .collect();
    let mut new = Vec::new();
    for _ in 0..rng.u8(..8) {
        let start = rng.usize(..=old.len());
        let end = if rng.bool() {
            old.len()
        } else {
            rng.usize(start..=old.len())
        };
        let mut chunk = if rng.u8(..3) == 0 {
            generate_content(rng, max_len)
        } else {
            old[start..end].to_vec()
        };
        if rng.bool() {
            for byte in chunk.iter_mut().step_by(rng.usize(3..max_len)) {
                *byte ^= 0x10;
            }
        }
        new.extend(chunk);
    }
    (old, new)
}

fn check_all_formats(old: &[u8], new: &[u8], block_size: usize) {
    compute_verified_delta(old, new, &native_options(block_size));
    compute_verified_delta(old, new, &librsync_options(block_size, WeakSum::RabinKarp));
    compute_verified_delta(old, new, &librsync_options(block_size, WeakSum::Rollsum));
    compute_verified_diff(old, new, Format::Native);
    compute_verified_diff(old, new, Format::Librsync);
}

fn make_config(cases: u32) -> ProptestConfig {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap());
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..Default::default()
    }
}

proptest! {
    #![proptest_config(make_config(400))]

    #[test]
    fn small_pairs_round_trip(seed: u64, block_size in prop_oneof![1..40_usize, 40..3000_usize]) {
        let (old, new) = generate_file_pair(seed, 3000);
        check_all_formats(&old, &new, block_size);
    }

    #[test]
    fn unchanged_file_needs_no_literal(seed: u64, block_size in 1..700_usize) {
        let (old, _) = generate_file_pair(seed, 3000);
        prop_assert_eq!(compute_verified_delta(&old, &old, &native_options(block_size)).1.tally.literal, 0);
        prop_assert_eq!(compute_verified_diff(&old, &old, Format::Native).1.tally.literal, 0);
    }
}

proptest! {
    #![proptest_config(make_config(12))]

    #[test]
    fn pairs_of_many_segments_round_trip(seed: u64, block_size in prop_oneof![100..5000_usize, 5000..3 * MIB]) {
        let (old, new) = generate_file_pair(seed, MIB);
        check_all_formats(&old, &new, block_size);
    }

    #[test]
    fn output_is_independent_of_threads_simd_level_and_input_type(seed: u64) {
        let (old, new) = generate_file_pair(seed, MIB);
        let directory = TestDirectory::new();
        directory.write("old", &old);
        directory.write("new", &new);
        directory.run_checked("
            cp --sparse=always old sparse-old; cp --sparse=always new sparse-new
            rollsync signature --seed 1 old sig; rollsync delta sig new delta; rollsync diff old new diff
            for variant in 'baseline 1' 'sse4 2' 'avx2 3' 'avx512 8'; do
                set -- $variant; export ROLLSYNC_SIMD=$1
                rollsync -j $2 signature --seed 1 sparse-old | cmp - sig
                rollsync -j $2 delta sig sparse-new | cmp - delta
                rollsync -j $2 diff old new | cmp - diff
                rollsync -j $2 patch old diff | cmp - new
            done
            cat old | rollsync signature --seed 1 - | cmp - sig
            cat new | rollsync delta sig - | cmp - delta
            rollsync diff sparse-old <(cat new) | rollsync patch sparse-old - | cmp - new
            rollsync diff <(cat old) sparse-new | rollsync patch old - out; cmp out new
        ");
    }
}

/// Returns at most 1009 bytes per read, and fails every other read with `Interrupted`.
struct InterruptingReader<'a> {
    bytes: &'a [u8],
    is_interrupted: bool,
}

impl<'a> InterruptingReader<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        Self {
            bytes,
            is_interrupted: false,
        }
    }
}

impl Read for InterruptingReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.is_interrupted = !self.is_interrupted;
        let len = buffer.len().min(1009);
        if self.is_interrupted {
            Err(io::ErrorKind::Interrupted.into())
        } else {
            self.bytes.read(&mut buffer[..len])
        }
    }
}

#[test]
fn streams_and_slices_give_equal_output() {
    let old = generate_seeded_bytes(1, 3 * MIB + 5);
    let new = [&old[MIB..], &generate_seeded_bytes(2, MIB)].concat();
    let mut signature_bytes = Vec::new();
    let mut delta = Vec::new();
    let mut rebuilt = Vec::new();
    rollsync::signature(
        &mut InterruptingReader::new(&old),
        &mut signature_bytes,
        &native_options(700),
    )
    .unwrap();
    let signature = Signature::read_from(&mut InterruptingReader::new(&signature_bytes)).unwrap();
    rollsync::delta(
        &signature,
        &mut InterruptingReader::new(&new),
        &mut delta,
        &Default::default(),
    )
    .unwrap();
    assert!(delta == compute_verified_delta(&old, &new, &native_options(700)).0);

    let mut seekable = Cursor::new([b"skipped", &old[..]].concat());
    seekable.set_position(7);
    rollsync::patch(
        Input::seekable(seekable),
        &mut InterruptingReader::new(&delta),
        &mut rebuilt,
        &Default::default(),
    )
    .unwrap();
    assert!(rebuilt == new);
}

#[test]
fn literals_are_compressed_unless_incompressible() {
    let signature = Signature::of(b"", &Default::default()).unwrap();
    let get_delta_len = |new: &[u8], level| {
        let mut delta = Vec::new();
        rollsync::delta(
            &signature,
            new,
            &mut delta,
            &DeltaOptions::default().compress_level(level),
        )
        .unwrap();
        assert!(apply_delta(b"", &delta).unwrap() == new);
        delta.len()
    };
    let text = std::fs::read(get_fixture_path("stock.new"))
        .unwrap()
        .repeat(100);
    assert!(get_delta_len(&text, 0) > text.len());
    assert!(get_delta_len(&text, 3) < text.len() / 20);
    assert!(get_delta_len(&text, 12) < get_delta_len(&text, 3));
    assert!(get_delta_len(&generate_seeded_bytes(1, 4 * MIB), 3) < 4 * MIB + 256);
}

#[test]
fn signature_key_is_random_unless_seeded() {
    let compute_signature = |options: &rollsync::SignatureOptions| {
        let mut signature_bytes = Vec::new();
        rollsync::signature(b"some bytes", &mut signature_bytes, options).unwrap();
        signature_bytes
    };
    assert_ne!(
        compute_signature(&Default::default()),
        compute_signature(&Default::default())
    );
    assert_eq!(
        compute_signature(&native_options(4)),
        compute_signature(&native_options(4))
    );
    assert_ne!(
        compute_signature(&native_options(4)),
        compute_signature(&native_options(4).seed("another"))
    );
}
