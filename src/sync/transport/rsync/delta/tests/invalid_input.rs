//! Feeds invalid headers, sums and tokens to the parsers.

use fastrand::Rng;

use super::*;
use crate::remote::ConnectionError;

const MUTATION_COUNT: usize = 2000;

fn mutate_bytes(valid: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = valid.to_vec();
    let index = rng.usize(..bytes.len());
    match rng.usize(..5) {
        0 => bytes.truncate(index),
        1 => bytes.insert(index, rng.u8(..)),
        2 => bytes[index] ^= 1 << rng.u8(..8),
        3 => bytes[index] = rng.u8(..),
        _ => bytes[index..valid.len().min(index + 4)].fill([0, 0x7f, 0xff][rng.usize(..3)]),
    }
    bytes
}

fn get_violation_text(error: io::Error) -> String {
    match error.into() {
        ConnectionError::ProtocolViolation(text) => text,
        error => panic!("not a protocol violation: {error}"),
    }
}

/// Asserts that `parse` accepts some mutations of `valid`, and rejects the others as truncated or
/// as violations.
fn check_mutations(valid: &[u8], mut parse: impl FnMut(&[u8]) -> io::Result<()>) {
    let rng = &mut Rng::with_seed(1);
    let mut accepted_count = 0;
    for _ in 0..MUTATION_COUNT {
        match parse(&mutate_bytes(valid, rng)) {
            Ok(()) => accepted_count += 1,
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
            Err(error) => assert!(!get_violation_text(error).is_empty()),
        }
    }
    assert!((1..MUTATION_COUNT).contains(&accepted_count));
}

#[test]
fn mutated_sums_are_rejected_or_usable() {
    let file = create_file(&generate_lines(0..6));
    let source = open_source(&file);
    for (kind, version) in [(ChecksumKind::Xxh64, 32), (ChecksumKind::Md4, 29)] {
        let checksums = Checksums {
            kind,
            version,
            ..CHECKSUMS
        };
        let header = SumHeader::for_basis(source.status.len, Some(20), false, &checksums);
        let mut encoder = DeltaEncoder::new(checksums, with_default_level(CompressionKind::Zlib));
        check_mutations(&encode_sums(file.as_file(), header, &checksums), |bytes| {
            let sums = decode_sums(bytes, &checksums)?;
            for mode in [DeltaMode::Normal, DeltaMode::InPlace] {
                let sent =
                    encoder.send_file(&source, &sums, mode, &mut io::sink(), &mut |_| Ok(()));
                assert!(sent.unwrap().failure.is_none());
            }
            Ok(())
        });
    }
}

#[test]
fn mutated_tokens_are_rejected_or_decoded() {
    let basis = generate_lines(0..200);
    let new = [&basis[2500..], &generate_lines(500..510), &basis[..100]].concat();
    let header = SumHeader::for_basis(basis.len() as u64, Some(32), false, &CHECKSUMS);
    for &kind in CompressionKind::SUPPORTED {
        let transfer = Session::new(CHECKSUMS, kind).transfer(&basis, &new, 32, DeltaMode::Normal);
        check_mutations(&transfer.wire_bytes, |mut bytes| {
            let mut decoder = TokenDecoder::new(with_default_level(kind), 32);
            apply_tokens(&mut decoder, &mut bytes, &basis, header, false).map(drop)
        });
    }
}

#[test]
fn invalid_header_names_the_value() {
    for (fields, expected_text) in [
        ([-1, 700, 2, 0], "block count in a checksum header is -1"),
        ([1, 0, 2, 0], "block length in a checksum header is 0"),
        (
            [1, 131_073, 2, 0],
            "block length in a checksum header is 131073",
        ),
        (
            [1, 700, 17, 0],
            "strong sum length in a checksum header is 17",
        ),
        (
            [1, 700, 2, 701],
            "last block length in a checksum header is 701",
        ),
        ([i32::MAX, 700, 2, 0], "2147483647 block checksums"),
    ] {
        let bytes = fields.map(i32::to_le_bytes);
        let error = decode_sums(bytes.as_flattened(), &CHECKSUMS).err().unwrap();
        let text = get_violation_text(error);
        assert!(text.contains(expected_text), "{text}");
    }
}

#[test]
fn invalid_token_names_the_value() {
    for (mut bytes, expected_text) in [
        (&b"\x22"[..], "flag 0x22"),
        (b"\x20\xfb\xff\xff\xff", "blocks -5..-4"),
        (
            b"\x21\xfe\xff\xff\x7f\x01\x00",
            "blocks 2147483646..2147483648",
        ),
        (b"\x40\x02\x03\x00", "final block"),
    ] {
        let mut decoder = TokenDecoder::new(with_default_level(CompressionKind::Zlib), 32);
        let text = get_violation_text(decoder.read_token(&mut bytes).unwrap_err());
        assert!(text.contains(expected_text), "{text}");
    }
}
