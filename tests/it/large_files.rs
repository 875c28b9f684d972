//! Lengths and offsets beyond 32 bits, and sparse files.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};

use crate::support::*;

/// Asserts that the file has `len` bytes, contains `extents`, and has at most 256 KiB allocated.
/// `patch` has verified the rest through the digest.
#[track_caller]
fn assert_sparse(directory: &TestDirectory, name: &str, len: u64, extents: &[(u64, &[u8])]) {
    let file = File::open(directory.path(name)).unwrap();
    let metadata = file.metadata().unwrap();
    assert_eq!(metadata.len(), len);
    assert!(
        metadata.blocks() * 512 <= 256 << 10,
        "{} blocks",
        metadata.blocks()
    );
    for &(offset, expected) in extents {
        let mut bytes = vec![0; expected.len()];
        file.read_exact_at(&mut bytes, offset).unwrap();
        assert!(bytes == expected);
    }
}

#[test]
fn sizes_and_offsets_around_two_and_four_gibibytes_round_trip() {
    let head = generate_seeded_bytes(1, 20_000);
    let tail = generate_seeded_bytes(2, 20_000);
    for boundary in [1_u64 << 31, 1 << 32]
        .into_iter()
        .flat_map(|boundary| [boundary - 1, boundary, boundary + 1])
    {
        let directory = TestDirectory::new();
        directory.write_sparse("old", boundary + 20_000, &[(0, &head), (boundary, &tail)]);
        let extents: [(u64, &[u8]); 2] = [(1, &tail), (boundary - 20_000, &head)];
        directory.write_sparse("new", boundary, &extents);
        for delta_command in [
            "rollsync signature old | rollsync delta - new",
            "rollsync diff old new",
        ] {
            let report = directory.run_json(&format!(
                "{delta_command} | rollsync patch -f --json old - out"
            ));
            assert!(
                report["copied_bytes"].as_u64().unwrap() >= 38_000,
                "{delta_command}: {report}"
            );
            assert_sparse(&directory, "out", boundary, &extents);
        }
    }
}

#[test]
fn sparse_file_of_5_5_gb_round_trips_through_pipes() {
    let directory = TestDirectory::new();
    let data = generate_seeded_bytes(1, 100_000);
    directory.write_sparse("old", 5_500_000_000, &[(4_400_000_000, &data)]);
    directory.write_sparse("new", 5_500_000_001, &[(5_400_000_003, &data)]);
    directory.run_checked("cat old | rollsync signature - >sig; cat new | rollsync delta sig - | tee delta | rollsync patch old - | cmp - new");
    assert!(directory.read("sig").len() < 2000 && directory.read("delta").len() < 200);
}

#[test]
fn tebibyte_hole_gives_a_small_signature_and_delta() {
    const LEN: u64 = (1 << 40) + 4096;
    let directory = TestDirectory::new();
    let old = generate_seeded_bytes(1, 4096);
    let new = generate_seeded_bytes(2, 4096);
    directory.write_sparse("old", LEN, &[(1 << 40, &old)]);
    let extents: [(u64, &[u8]); 2] = [(1 << 39, &new), (1 << 40, &old)];
    directory.write_sparse("new", 2 * LEN, &extents);
    directory.run_checked(
        "rollsync signature old sig; rollsync delta sig new delta; rollsync diff old new diff",
    );
    assert!(
        directory.read("sig").len() < 100
            && directory.read("delta").len() < 9000
            && directory.read("diff").len() < 4300
    );
    for script in [
        "rollsync patch old delta out",
        "rollsync patch old diff >out",
    ] {
        directory.run_checked(script);
        assert_sparse(&directory, "out", 2 * LEN, &extents);
    }
}
