//! Sends files to the minimal receiver.

use std::os::unix::fs::FileExt;

use fastrand::Rng;

use super::*;
use crate::sync::source_reader::is_file_changed_error;

/// More than two segments, and enough for threads.
const LARGE_LEN: usize = 1_200_000;

fn generate_bytes(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}

/// Applies insertions, deletions and copies of other ranges.
fn edit_randomly(basis: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut new = basis.to_vec();
    for _ in 0..rng.usize(..8) {
        let start = rng.usize(..=new.len());
        let end = new.len().min(start + rng.usize(..300));
        let len = rng.usize(..300);
        let replacement = if rng.bool() {
            generate_bytes(rng, len)
        } else {
            let rest = &basis[rng.usize(..=basis.len())..];
            rest[..len.min(rest.len())].to_vec()
        };
        new.splice(start..end, replacement);
    }
    new
}

/// Returns the number of bytes that a greedy search for full blocks leaves unmatched.
fn count_unmatched_bytes(basis: &[u8], mut new: &[u8], block_len: usize) -> u64 {
    let mut unmatched_count = 0;
    while !new.is_empty() {
        if (basis.chunks_exact(block_len)).any(|block| new.starts_with(block)) {
            new = &new[block_len..];
        } else {
            new = &new[1..];
            unmatched_count += 1;
        }
    }
    unmatched_count
}

#[test]
fn random_edits_arrive_with_every_checksum_and_compression() {
    let rng = &mut Rng::with_seed(1);
    for (index, &kind) in ChecksumKind::SUPPORTED.iter().enumerate() {
        let compression = CompressionKind::SUPPORTED[index % CompressionKind::SUPPORTED.len()];
        let mut session = Session::new(Checksums { kind, ..CHECKSUMS }, compression);
        for _ in 0..12 {
            let len = [0, 10, 3000, 6000][rng.usize(..4)];
            let basis = match rng.usize(..3) {
                0 => generate_bytes(rng, len),
                1 => generate_lines(0..len as u32 / 16),
                _ => vec![0; len],
            };
            let new = edit_randomly(&basis, rng);
            let block_len = rng.u32(16..200);
            session.transfer(&basis, &new, block_len, DeltaMode::InPlace);
            let transfer = session.transfer(&basis, &new, block_len, DeltaMode::Normal);
            if kind != ChecksumKind::None {
                let expected_len = count_unmatched_bytes(&basis, &new, block_len as usize);
                assert!(transfer.sent.literal_len <= expected_len, "{kind:?}");
            }
        }
    }
}

#[test]
fn large_edited_files_arrive_with_every_compression() {
    let rng = &mut Rng::with_seed(2);
    let basis = [generate_lines(0..60_000), generate_bytes(rng, 200_000)].concat();
    for &kind in CompressionKind::SUPPORTED {
        let mut session = Session::new(CHECKSUMS, kind);
        let new = edit_randomly(&basis, rng);
        let transfer = session.transfer(&basis, &new, 700, DeltaMode::Normal);
        assert!(transfer.sent.literal_len < 8 * (300 + 2 * 700));
        session.transfer(&basis, &new, 700, DeltaMode::InPlace);
        let transfer = session.transfer(&[], &new, 700, DeltaMode::Normal);
        assert_eq!(transfer.sent.literal_len, new.len() as u64);
    }
}

#[test]
fn zlib_history_includes_long_blocks_in_every_version() {
    let basis = generate_bytes(&mut Rng::with_seed(3), 140_000);
    let literal = &basis[130_000..135_000];
    let new = [&basis, literal].concat();
    for version in [30, 31] {
        let mut session = Session::new(
            Checksums {
                version,
                ..CHECKSUMS
            },
            CompressionKind::Zlib,
        );
        let transfer = session.transfer(&basis, &new, 70_000, DeltaMode::Normal);
        assert_eq!(transfer.sent.literal_len, 5000);
        assert!(transfer.wire_bytes.len() < 200, "version {version}");
    }
}

#[test]
fn shifted_repetitive_data_stays_one_run_across_segments() {
    for pattern in [&[0][..], b"ab", b"seven b"] {
        let basis = pattern.repeat(LARGE_LEN / pattern.len());
        let new = [b"!!!", &basis[..]].concat();
        let mut session = Session::new(CHECKSUMS, CompressionKind::Lz4);
        let transfer = session.transfer(&basis, &new, 700, DeltaMode::Normal);
        assert_eq!(transfer.sent.literal_len, 3);
        assert!(transfer.wire_bytes.len() < 32, "{pattern:?}");
        session.transfer(&basis, &new, 700, DeltaMode::InPlace);
    }
}

#[test]
fn run_of_more_than_65536_blocks_arrives() {
    let basis = generate_bytes(&mut Rng::with_seed(4), 280_000);
    for kind in [CompressionKind::Zstd, CompressionKind::None] {
        let transfer = Session::new(CHECKSUMS, kind).transfer(&basis, &basis, 4, DeltaMode::Normal);
        assert_eq!(transfer.sent.literal_len, 0);
    }
}

#[test]
fn tail_block_matches_at_the_end_and_before_appended_bytes() {
    let mut session = Session::new(CHECKSUMS, CompressionKind::None);
    for len in [30, 250] {
        let basis = generate_bytes(&mut Rng::with_seed(5), len);
        for new in [[&basis[..], b"12345"], [b"12345", &basis[..]]] {
            let transfer = session.transfer(&basis, &new.concat(), 100, DeltaMode::Normal);
            assert_eq!(transfer.sent.literal_len, 5);
        }
    }
}

#[test]
fn append_sends_only_the_bytes_after_the_basis() {
    let file = create_file(b"old and new");
    let mut session = Session::new(CHECKSUMS, CompressionKind::Zstd);
    for (basis_len, verifies_prefix, expected_content, digested) in [
        (3, false, " and new", " and new"),
        (3, true, " and new", "old and new"),
        (20, true, "", "old and new"),
    ] {
        let header = SumHeader::for_basis(basis_len, None, false, &CHECKSUMS);
        let sums = BlockSums::without_sums(header);
        let mode = DeltaMode::Append { verifies_prefix };
        let transfer = session.transfer_source(&open_source(&file), &[], &sums, mode);
        assert_eq!(transfer.content, expected_content.as_bytes());
        assert_eq!(
            transfer.digest,
            compute_digest(digested.as_bytes(), &CHECKSUMS)
        );
    }
}

#[test]
fn changed_source_gets_a_wrong_digest_and_the_session_continues() {
    let changes: [fn(&File); 2] = [
        |file| file.set_len(600_000).unwrap(),
        |file| {
            file.write_all_at(b"changed", 0).unwrap();
            file.set_modified(std::time::UNIX_EPOCH).unwrap();
        },
    ];
    for kind in [ChecksumKind::Xxh128, ChecksumKind::None] {
        let checksums = Checksums { kind, ..CHECKSUMS };
        let mut session = Session::new(checksums, CompressionKind::Zstd);
        for change_file in changes {
            let file = create_file(&vec![1; LARGE_LEN]);
            let source = open_source(&file);
            change_file(file.as_file());
            let sums = BlockSums::without_sums(SumHeader::EMPTY);
            let transfer = session.transfer_source(&source, &[], &sums, DeltaMode::Normal);
            assert!(is_file_changed_error(&transfer.sent.failure.unwrap()));
            assert_ne!(
                transfer.digest,
                compute_digest(&transfer.content, &checksums)
            );
            session.transfer(&[], b"the next file", 700, DeltaMode::Normal);
        }
    }
}

#[test]
fn progress_error_aborts_the_transfer() {
    let source = open_source(&create_file(&vec![1; LARGE_LEN]));
    let sums = BlockSums::without_sums(SumHeader::EMPTY);
    let mut encoder = DeltaEncoder::new(CHECKSUMS, with_default_level(CompressionKind::None));
    let mut output = Vec::new();
    let result = encoder.send_file(&source, &sums, DeltaMode::Normal, &mut output, &mut |_| {
        Err(io::ErrorKind::TimedOut.into())
    });
    assert_eq!(result.unwrap_err().kind(), io::ErrorKind::TimedOut);
    assert!(output.len() < LARGE_LEN);
}

#[test]
fn shrunken_basis_is_signed_as_zeros() {
    let header = SumHeader::for_basis(2000, None, false, &CHECKSUMS);
    assert_eq!(
        encode_sums(create_file(b"").as_file(), header, &CHECKSUMS),
        encode_sums(create_file(&[0; 2000]).as_file(), header, &CHECKSUMS)
    );
}
