//! Compares with values that were recorded from rsync 3.5.0.

use super::*;

fn parse_hex(text: &str) -> Vec<u8> {
    let parse_byte = |index| u8::from_str_radix(&text[index..index + 2], 16).unwrap();
    (0..text.len()).step_by(2).map(parse_byte).collect()
}

/// Recorded with `-B32 --checksum-seed=-12345`, and `--checksum-choice` or `--protocol=29`.
#[test]
fn block_sums_and_digests_equal_rsyncs() {
    let content: Vec<u8> = (0..40_u32).map(|index| (index * 37 + 200) as u8).collect();
    let file = create_file(&content);
    for (name, version, [first_sum, second_sum], digest) in [
        (
            "xxh128",
            32,
            ["5b76", "47a6"],
            "1e4613c936ec87dc25e06a88652c4798",
        ),
        ("xxh3", 32, ["bf2e", "c1ac"], "ac024262f93b9d22"),
        ("XXHash", 32, ["1a20", "f859"], "0fcf25728b8b0d1d"),
        (
            "MD5",
            32,
            ["c7f1", "e5df"],
            "28e34821b1cfc029906cb6bff193c7ba",
        ),
        (
            "md4",
            32,
            ["9672", "dbda"],
            "387a0ba22825728b9e65f255cf5f3a2f",
        ),
        (
            "md4",
            29,
            ["9672", "dbda"],
            "5d960cb146d498f94a109ac0cf80fbf4",
        ),
        (
            "sha1",
            32,
            ["48b8", "f8db"],
            "3fc4bde04768b9a875dc3ce3d40aa965799d4c91",
        ),
    ] {
        let checksums = Checksums {
            kind: ChecksumKind::from_name(name).unwrap(),
            version,
            ..CHECKSUMS
        };
        let header = SumHeader::for_basis(40, Some(32), false, &checksums);
        let expected_sums =
            format!("02000000200000000200000008000000b0fe10e5{first_sum}4c00c4fe{second_sum}");
        let sums = encode_sums(file.as_file(), header, &checksums);
        assert_eq!(sums, parse_hex(&expected_sums), "{name}");
        let computed = compute_digest(&content, &checksums);
        assert_eq!(computed.as_bytes(), parse_hex(digest), "{name}");

        // The checksum in the file list never includes the seed.
        let list_digest = checksums.hash_file(file.as_file(), 40).unwrap();
        assert_eq!(list_digest == computed, version >= 30, "{name}");
    }
}

#[test]
fn tokens_of_rsync_are_decoded_and_ours_are_no_longer() {
    let basis = generate_lines(0..20);
    let middle = b"is line 6\nthis is line 7\n";
    let new = [b"head", &basis[..128], middle, &basis[288..], &basis[..32]].concat();
    let header = SumHeader::for_basis(basis.len() as u64, Some(32), false, &CHECKSUMS);
    for (name, tokens) in [
        (
            "zstd",
            "400d28b52ffd005820000068656164c003004025140100c86973206c696e6520360a7468697320370a6e65\
             20313831390a020038a521efac03200000000000",
        ),
        (
            "lz4",
            "40054068656164c003004023f4006973206c696e6520360a74686973200f0078370a6e6520313815005065\
             2031390a200000000000",
        ),
        (
            "zlibx",
            "4006ca484d4c0100c00300401cca2c56c8c9cc4b5530e32ac900b2615c732e206168812a6868c905002000\
             00000000",
        ),
        (
            "zlib",
            "4006ca484d4c0100c00300400cc2a90064bf059a7b2cb90000200000000000",
        ),
        (
            "none",
            "0400000068656164fffffffffefffffffdfffffffcffffff2f0000006973206c696e6520360a7468697320\
             6973206c696e6520370a6e652031380a74686973206973206c696e652031390affffffff00000000",
        ),
    ] {
        let kind = CompressionKind::from_name(name).unwrap();
        let tokens = parse_hex(tokens);
        let mut decoder = TokenDecoder::new(with_default_level(kind), 32);
        let content = apply_tokens(&mut decoder, &mut &tokens[..], &basis, header, false);
        assert_eq!(content.unwrap().unwrap(), new, "{name}");

        if matches!(kind, CompressionKind::Zstd | CompressionKind::None) {
            let transfer =
                Session::new(CHECKSUMS, kind).transfer(&basis, &new, 32, DeltaMode::Normal);
            assert!(transfer.wire_bytes.len() - CHECKSUMS.kind.digest_len() <= tokens.len());
        }
    }
}

/// Recorded with `--debug=deltasum2`.
#[test]
fn lengths_equal_rsyncs_for_the_same_blocks() {
    for (basis_len, block_len, strong_len) in [
        (1, 700, 2),
        (489_999, 700, 2),
        (1_000_000, 1000, 2),
        (4_194_303, 2040, 2),
        (1 << 24, 4096, 2),
        (67_108_869, 8192, 3),
        (1 << 29, 23_168, 3),
    ] {
        assert_eq!(select_block_len(basis_len), block_len.min(2048));
        let header = SumHeader::for_basis(basis_len, Some(block_len), false, &CHECKSUMS);
        assert_eq!(header.strong_len, strong_len, "{basis_len} bytes");
        assert_eq!(header.basis_len(), basis_len);
    }
}

#[test]
fn sums_of_large_files_are_bounded() {
    for basis_len in (22..=38).flat_map(|bits| [1 << bits, (1 << bits) + 1]) {
        let header = SumHeader::for_basis(basis_len, None, false, &CHECKSUMS);
        let sums_len = u64::from(header.block_count) * u64::from(4 + header.strong_len);
        assert!(sums_len <= basis_len / 200, "{header:?}");
        assert!(header.block_count <= (1 << 21) + 1, "{header:?}");
    }
    for requested_block_len in [None, Some(1), Some(u32::MAX)] {
        let header = SumHeader::for_basis(u64::MAX, requested_block_len, false, &CHECKSUMS);
        let mut bytes = Vec::new();
        header.write(&mut bytes);
        assert_eq!(
            SumHeader::read(&mut &bytes[..], &CHECKSUMS).unwrap(),
            header
        );
    }
}
