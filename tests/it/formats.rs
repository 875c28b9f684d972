//! The stored formats: golden files, a decoder implemented only from `docs/formats.md`, and invalid
//! files with valid checksums.

use std::fs;

use rollsync::{ErrorKind, Signature, SignatureOptions};

use crate::container::{decode_records, encode_container, read_bytes, read_varint};
use crate::support::*;

fn read_golden_file(name: &str) -> Vec<u8> {
    fs::read(get_fixture_path("v1").join(name)).unwrap()
}

fn compute_digest(file: &[u8]) -> [u8; 32] {
    let mut hasher = blake3::Hasher::new_derive_key("rollsync 2027-01-02 file digest v1");
    for (index, leaf) in (0_u64..)
        .zip(file.chunks(65_536))
        .filter(|(_, leaf)| leaf.iter().any(|&byte| byte != 0))
    {
        hasher
            .update(&index.to_le_bytes())
            .update(blake3::hash(leaf).as_bytes());
    }
    hasher
        .update(&(file.len() as u64).to_le_bytes())
        .finalize()
        .into()
}

/// Returns the new file, and the action and offset mode of each token.
fn apply_delta_by_specification(old: &[u8], delta: &[u8]) -> (Vec<u8>, Vec<(u8, u8)>) {
    let records = decode_records(delta, b"\x89RSD");
    let [mut header, ref frames @ .., end] = records[..] else {
        panic!("too few records")
    };
    assert_eq!(read_varint(&mut header), old.len() as u64);
    let mut new = Vec::new();
    let mut token_kinds = Vec::new();
    let mut diagonal = 0_i64;
    let mut previous_diagonal = 0_i64;
    let mut old_end = 0_i64;
    for mut frame in frames.iter().copied() {
        let streams = [(); 5]
            .map(|()| (read_varint(&mut frame), read_varint(&mut frame)))
            .map(|(len, compressed_len)| match compressed_len {
                0 => read_bytes(&mut frame, len).to_vec(),
                _ => zstd::decode_all(read_bytes(&mut frame, compressed_len)).unwrap(),
            });
        let [
            tokens,
            mut lengths,
            mut offsets,
            mut differences,
            mut literals,
        ] = streams.each_ref().map(|stream| &stream[..]);
        for token in tokens {
            let action = token >> 6;
            let offset_mode = token >> 4 & 3;
            let new_offset = new.len() as i64;
            let len = if token & 15 == 0 {
                read_varint(&mut lengths)
            } else {
                u64::from(token & 15)
            };
            token_kinds.push((action, offset_mode));
            match action {
                0 => new.extend(read_bytes(&mut literals, len)),
                1 => new.resize(new.len() + len as usize, 0),
                _ => {
                    let offset = match offset_mode {
                        0 => new_offset + diagonal,
                        1 => old_end,
                        2 => new_offset + previous_diagonal,
                        _ => match read_varint(&mut offsets) as i64 {
                            even if even % 2 == 0 => old_end + even / 2,
                            odd => old_end - (odd + 1) / 2,
                        },
                    };
                    if offset - new_offset != diagonal {
                        (previous_diagonal, diagonal) = (diagonal, offset - new_offset);
                    }
                    old_end = offset + len as i64;
                    for byte in &old[offset as usize..old_end as usize] {
                        new.push(byte.wrapping_add(if action == 3 {
                            read_bytes(&mut differences, 1)[0]
                        } else {
                            0
                        }));
                    }
                }
            }
        }
    }
    assert_eq!(
        end,
        [&(new.len() as u64).to_le_bytes()[..], &compute_digest(&new)].concat()
    );
    (new, token_kinds)
}

#[test]
fn version_1_files_are_readable() {
    let old = read_golden_file("old");
    let new = read_golden_file("new");
    assert!(apply_delta(&old, &read_golden_file("new.delta")).unwrap() == new);
    assert!(apply_delta(&old, &read_golden_file("diff.delta")).unwrap() == new);
    let stats = rollsync::delta(
        &Signature::read_from(&read_golden_file("old.sig")).unwrap(),
        &old,
        &mut Vec::new(),
        &Default::default(),
    );
    assert_eq!(stats.unwrap().tally.literal, 0);
}

#[test]
fn seeded_signature_matches_the_golden_file() {
    let mut signature_bytes = Vec::new();
    rollsync::signature(
        &read_golden_file("old"),
        &mut signature_bytes,
        &SignatureOptions::default().seed("golden").block_size(500),
    )
    .unwrap();
    assert_eq!(signature_bytes, read_golden_file("old.sig"));
}

#[test]
fn signatures_match_the_specification() {
    let old = read_golden_file("old");
    let signature_bytes = read_golden_file("old.sig");
    let [mut header, mut runs, mut end] = decode_records(&signature_bytes, b"\x89RSS")[..] else {
        panic!("expected exactly one body record")
    };
    let key = [read_bytes(&mut header, 16), &[0; 16]]
        .concat()
        .try_into()
        .unwrap();
    assert_eq!(
        [(); 4].map(|()| read_varint(&mut header)),
        [old.len() as u64, 500, 4, 6]
    );
    let mut blocks = old.chunks(500);
    let mut signed_count = 0;
    while !runs.is_empty() {
        assert!(
            blocks
                .by_ref()
                .take(read_varint(&mut runs) as usize)
                .flatten()
                .all(|&byte| byte == 0)
        );
        for block in blocks.by_ref().take(read_varint(&mut runs) as usize) {
            let terms = block
                .iter()
                .rev()
                .zip(1_u64..)
                .map(|(&byte, weight)| u64::from(byte).pow(2) * (weight + 0x9e37_79b1));
            assert_eq!(
                read_bytes(&mut runs, 4),
                (terms.sum::<u64>() as u32).to_be_bytes()
            );
            assert_eq!(
                read_bytes(&mut runs, 6),
                &blake3::keyed_hash(&key, block).as_bytes()[..6]
            );
            signed_count += 1;
        }
    }
    assert_eq!(
        (blocks.next(), read_varint(&mut end), signed_count),
        (None, 15, 15)
    );
}

#[test]
fn deltas_match_the_specification() {
    let (new, token_kinds) =
        apply_delta_by_specification(&read_golden_file("old"), &read_golden_file("diff.delta"));
    assert!(new == read_golden_file("new"));
    for kind in [(0, 0), (1, 0), (2, 0), (2, 1), (2, 2), (2, 3), (3, 0)] {
        assert!(
            token_kinds.contains(&kind),
            "the golden delta lacks {kind:?}"
        );
    }
    let old = generate_seeded_bytes(1, 3 * MIB);
    let new = [
        &old[MIB..],
        &generate_seeded_bytes(2, 2 * MIB),
        &old[..MIB],
        &generate_seeded_bytes(3, MIB),
        &old[MIB..],
    ]
    .concat();
    assert!(
        apply_delta_by_specification(
            &old,
            &compute_verified_diff(&old, &new, rollsync::Format::Native).0
        )
        .0 == new
    );
}

#[test]
fn unknown_version_is_reported() {
    let mut delta = read_golden_file("new.delta");
    delta[4] = 3;
    assert!(matches!(
        apply_delta(b"", &delta).unwrap_err().kind(),
        ErrorKind::UnknownVersion(3)
    ));
}

#[test]
fn corrupt_payloads_with_valid_checksums_give_an_error_or_the_correct_output() {
    let old = read_golden_file("old");
    let new = read_golden_file("new");
    let mut rng = fastrand::Rng::with_seed(1);
    let mut uncompressed = Vec::new();
    rollsync::diff(
        &old,
        &new,
        &mut uncompressed,
        &rollsync::DiffOptions::default().compress_level(0),
    )
    .unwrap();
    let options = rollsync::PatchOptions::default().max_size(MIB as u64);
    for (magic, file) in [
        (b"\x89RSD", uncompressed),
        (b"\x89RSD", read_golden_file("diff.delta")),
        (b"\x89RSS", read_golden_file("old.sig")),
    ] {
        for _ in 0..3000 {
            let mut payloads: Vec<Vec<u8>> = decode_records(&file, magic)
                .into_iter()
                .map(<[u8]>::to_vec)
                .collect();
            let payload = &mut payloads[rng.usize(..3)];
            let offset = rng.usize(..payload.len().min(100));
            match rng.u8(..3) {
                0 => payload[offset] = rng.u8(..),
                1 => payload.truncate(offset),
                _ => drop(payload.splice(offset..offset, vec![0xff; rng.usize(1..10)])),
            }
            let mut delta = encode_container(
                magic,
                &payloads.iter().map(Vec::as_slice).collect::<Vec<_>>(),
            );
            if let Ok(signature) = Signature::read_from(&delta) {
                delta.clear();
                rollsync::delta(&signature, &new, &mut delta, &Default::default()).unwrap();
            }
            let mut rebuilt = Vec::new();
            assert!(
                rollsync::patch(&old, &delta, &mut rebuilt, &options).is_err() || rebuilt == new
            );
        }
    }
}

#[test]
fn oversized_lengths_are_rejected_before_allocation() {
    let huge_varint = [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f];
    let long_record = [b"\x89RSD\x01H", &huge_varint[..]].concat();
    let long_stream = encode_container(
        b"\x89RSD",
        &[&[0], &[&huge_varint[..], &[1], &[0; 9]].concat(), &[0; 40]],
    );
    for delta in [long_record, long_stream] {
        assert!(
            apply_delta(b"", &delta)
                .unwrap_err()
                .to_string()
                .contains("8 MiB")
        );
    }
}
