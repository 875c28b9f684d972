//! The size of the deltas that `diff` produces.

use rollsync::Format;

use crate::support::*;

#[test]
fn matches_are_exact_to_the_byte() {
    let old = generate_seeded_bytes(1, 3 * MIB);
    let new = [
        &old[..1_000_003],
        b"inserted",
        &old[1_000_003..2_000_001],
        &old[2_000_078..],
    ]
    .concat();
    for format in [Format::Native, Format::Librsync] {
        let tally = compute_verified_diff(&old, &new, format).1.tally;
        assert_eq!((tally.literal, tally.copies), (8, 3));
    }
}

#[test]
fn moved_chunks_of_every_size_are_matched_at_any_distance() {
    let old = generate_seeded_bytes(1, 8 * MIB);
    for len in [100, 1000, 10_000] {
        let mut chunks: Vec<&[u8]> = old.chunks(len).collect();
        fastrand::Rng::with_seed(2).shuffle(&mut chunks);
        let delta = compute_verified_diff(&old, &chunks.concat(), Format::Native).0;
        assert!(delta.len() < 8 * chunks.len(), "{len}: {}", delta.len());
    }
}

#[test]
fn matches_beyond_the_buffer_capacity_are_found() {
    let old = generate_seeded_bytes(1, MIB);
    let mut rng = fastrand::Rng::with_seed(2);
    let new: Vec<u8> = (0..150_000)
        .flat_map(|_| &old[rng.usize(..MIB - 300)..][..300])
        .copied()
        .collect();
    assert!(compute_verified_diff(&old, &new, Format::Native).0.len() < new.len() / 40);
}

#[test]
fn uniformly_shifted_addresses_give_a_small_delta() {
    let old = generate_seeded_bytes(1, 2 * MIB);
    let mut new = old.clone();
    for byte in new.iter_mut().step_by(40) {
        *byte = byte.wrapping_add(0x40);
    }
    new.splice(0..0, *b"shifted");
    assert!(compute_verified_diff(&old, &new, Format::Native).0.len() < 1000);
}

#[test]
fn run_of_equal_pages_is_one_copy() {
    for page in [vec![0xff], generate_seeded_bytes(1, 4096)] {
        let old: Vec<u8> = page.into_iter().cycle().take(5 * MIB).collect();
        assert_eq!(
            compute_verified_diff(&old, &old, Format::Native)
                .1
                .tally
                .copies,
            1
        );
        // After an insertion, the match may start at any page, and the run may then wrap once.
        for prefix_len in [3, 100_000] {
            let (delta, stats) = compute_verified_diff(
                &old,
                &[&generate_seeded_bytes(2, prefix_len), &old[..]].concat(),
                Format::Native,
            );
            assert!(
                stats.tally.copies <= 2 && delta.len() < prefix_len + 120,
                "{stats:?}"
            );
        }
    }
}

#[test]
fn delta_of_unrelated_files_has_small_overhead() {
    assert!(
        compute_verified_diff(
            &generate_seeded_bytes(1, 8 * MIB),
            &generate_seeded_bytes(2, 8 * MIB),
            Format::Native
        )
        .0
        .len()
            < 8 * MIB + 400
    );
}

#[test]
fn higher_compression_level_gives_a_smaller_delta() {
    let directory = TestDirectory::new();
    let get_delta_len = |level: u8| {
        let script = format!(
            "rollsync diff --json -f --compress-level {level} /dev/null {:?} delta",
            get_fixture_path("stock.new")
        );
        directory.run_json(&script)["delta_bytes"].as_u64().unwrap()
    };
    assert!(get_delta_len(0) > get_delta_len(1) && get_delta_len(1) > get_delta_len(19));
}
