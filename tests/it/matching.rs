//! The matches that `delta` finds, and its worst-case inputs.

use std::collections::HashMap;

use rollsync::hash::{Adler, RollingSum, Rollsum};
use rollsync::{SignatureOptions, WeakSum};

use crate::support::*;

fn list_signature_options(block_size: usize) -> [SignatureOptions; 3] {
    [
        native_options(block_size),
        librsync_options(block_size, WeakSum::RabinKarp),
        librsync_options(block_size, WeakSum::Rollsum),
    ]
}

#[test]
fn blocks_are_found_at_any_offset_and_adjacent_copies_merge() {
    let old = generate_seeded_bytes(1, 3 * MIB + 123);
    for options in list_signature_options(1000) {
        for shift in [1, 999, 1000, MIB - 1, MIB + 500] {
            let tally = compute_verified_delta(
                &old,
                &[&generate_seeded_bytes(2, shift), &old[..]].concat(),
                &options,
            )
            .1
            .tally;
            assert_eq!((tally.literal, tally.copies), (shift as u64, 1));
        }
    }
}

#[test]
fn isolated_blocks_are_found_in_random_data() {
    let old = generate_seeded_bytes(1, 300 * 512);
    let mut new = Vec::new();
    for (index, block) in old.chunks(512).rev().enumerate() {
        new.extend(generate_seeded_bytes(9 + index as u64, index * 37));
        new.extend(block);
    }
    for options in list_signature_options(512) {
        assert_eq!(
            compute_verified_delta(&old, &new, &options).1.tally.copied,
            old.len() as u64
        );
    }
}

#[test]
fn short_last_block_is_found_at_any_offset() {
    let old = generate_seeded_bytes(1, 2048 + 100);
    for offset in [0, 1, 5000, MIB - 50, MIB, 2 * MIB] {
        let random_data = generate_seeded_bytes(2, 2 * MIB);
        let new = [&random_data[..offset], &old[2048..], &random_data[offset..]].concat();
        assert_eq!(
            compute_verified_delta(&old, &new, &native_options(1024))
                .1
                .tally
                .copied,
            100,
            "at {offset}"
        );
    }
    for options in list_signature_options(1024) {
        for len in [3, 100] {
            let new = [&generate_seeded_bytes(2, MIB - 2), &old[2048..2048 + len]].concat();
            assert_eq!(
                compute_verified_delta(&old[..2048 + len], &new, &options)
                    .1
                    .tally
                    .copied,
                len as u64
            );
        }
    }
}

#[test]
fn appended_file_copies_all_old_data() {
    for len in [5, 1024, 1025, 5000] {
        let new = generate_seeded_bytes(1, len + 3000);
        let tally = compute_verified_delta(&new[..len], &new, &native_options(1024))
            .1
            .tally;
        assert_eq!((tally.copied, tally.copies), (len as u64, 1));
    }
}

#[test]
fn old_file_as_second_half_halves_the_delta() {
    let new = generate_seeded_bytes(1, 4 * MIB);
    let delta = compute_verified_delta(&new[2 * MIB..], &new, &Default::default()).0;
    assert!(delta.len() < 2 * MIB + 200);
}

#[test]
fn run_of_equal_blocks_is_one_operation() {
    for page in [
        vec![0xff],
        generate_seeded_bytes(1, 512),
        generate_seeded_bytes(1, 3000),
        generate_seeded_bytes(1, 4096),
    ] {
        let old: Vec<u8> = page.into_iter().cycle().take(5 * MIB).collect();
        for options in list_signature_options(1024) {
            for prefix in [&b""[..], b"abc"] {
                let tally = compute_verified_delta(&old, &[prefix, &old[..]].concat(), &options)
                    .1
                    .tally;
                assert_eq!((tally.copies, tally.literal), (1, prefix.len() as u64));
            }
        }
    }
    let (delta, stats) = compute_verified_delta(
        &vec![0; 5 * MIB],
        &vec![0; 7 * MIB + 1],
        &native_options(1024),
    );
    assert_eq!(stats.tally.zeros, 7 * MIB as u64 + 1);
    assert!(delta.len() < 90);
}

#[test]
fn empty_old_file_gives_a_delta_with_small_overhead() {
    let new = generate_seeded_bytes(1, 256 * MIB);
    assert!(
        compute_verified_delta(b"", &new, &Default::default())
            .0
            .len()
            < new.len() + new.len() / 10_000
    );
}

/// Returns 16,000 distinct blocks with the weak sum of a block of bytes 5. The terms of `low` and
/// `high` must sum to the terms of two bytes 5. Swapping them symmetrically preserves the weighted
/// sum.
fn generate_colliding_blocks<R: RollingSum>(low: u8, high: u8) -> Vec<u8> {
    let generate_block = |index: usize| {
        let encode_bit = |bit: usize| {
            if index >> bit & 1 == 0 {
                [low, high, high, low]
            } else {
                [high, low, low, high]
            }
        };
        let mut block: Vec<u8> = (0..14).flat_map(encode_bit).collect();
        block.resize(1024, 5);
        assert_eq!(R::new(&block).value(), R::new(&[5; 1024]).value());
        block
    };
    (0..16_000).flat_map(generate_block).collect()
}

#[test]
fn weak_sum_collisions_cause_no_slowdown_or_missed_match() {
    let cases = [
        (
            generate_colliding_blocks::<Adler>(1, 7),
            native_options(1024),
        ),
        (
            generate_colliding_blocks::<Rollsum>(4, 6),
            librsync_options(1024, WeakSum::Rollsum),
        ),
    ];
    for (old, options) in &cases {
        assert_eq!(
            compute_verified_delta(old, &vec![5; 32 * MIB], options)
                .1
                .tally
                .copied,
            0
        );
        let reversed: Vec<u8> = old.chunks(1024).rev().flatten().copied().collect();
        assert_eq!(
            compute_verified_delta(old, &reversed, options)
                .1
                .tally
                .literal,
            0
        );
    }
    compute_verified_diff(&cases[0].0, &vec![5; 32 * MIB], rollsync::Format::Native);
}

/// The weak sum is linear, so two halves whose sums cancel form a block whose low 32 sum bits are
/// 0.
fn generate_block_with_zero_sum() -> Vec<u8> {
    let generate_half = |seed: u64, start: usize| {
        let mut block = vec![0; 64];
        block[start..start + 32].copy_from_slice(&generate_seeded_bytes(seed, 32));
        (Adler::new(&block).value() as u32, block)
    };
    let first_halves: HashMap<u32, Vec<u8>> =
        (0..1 << 17).map(|seed| generate_half(seed, 0)).collect();
    let mut second_halves = (1 << 17..).map(|seed| generate_half(seed, 32));
    second_halves
        .find_map(|(key, second_half)| {
            first_halves
                .get(&key.wrapping_neg())
                .map(|first_half| [&first_half[..32], &second_half[32..]].concat())
        })
        .unwrap()
}

#[test]
fn weak_sum_collision_with_zeros_causes_no_slowdown() {
    let zeros = vec![0; 32 * MIB];
    let old = generate_block_with_zero_sum();
    assert_eq!(Adler::new(&old).value() as u32, 0);
    assert_eq!(
        compute_verified_delta(&old, &zeros, &native_options(64))
            .1
            .tally
            .zeros,
        zeros.len() as u64
    );
    assert_eq!(
        compute_verified_delta(&old, &[b"x", &old[..]].concat(), &native_options(64))
            .1
            .tally
            .copied,
        64
    );

    assert_eq!(
        Rollsum::new(&[128; 1024]).value(),
        Rollsum::new(&[0; 1024]).value()
    );
    assert_eq!(
        compute_verified_delta(
            &[128; 1024],
            &zeros,
            &librsync_options(1024, WeakSum::Rollsum)
        )
        .1
        .tally
        .copied,
        0
    );
}

#[test]
fn deltas_stay_small_for_mostly_zero_data_with_colliding_weak_sums() {
    for one_count in [10_000, 100_000] {
        let mut old = vec![0; 4 * MIB];
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..one_count {
            old[rng.usize(..4 * MIB)] = 1;
        }
        let new = old.chunks(100_000).collect::<Vec<_>>().join(&b'x');
        for options in list_signature_options(1024) {
            let literal = compute_verified_delta(&old, &new, &options).1.tally.literal;
            assert!(literal < 41 * 2048, "{one_count} ones: {literal}");
        }
        let len = compute_verified_diff(&old, &new, rollsync::Format::Native)
            .0
            .len();
        assert!(len < 1500, "{one_count} ones: {len}");
    }
}
