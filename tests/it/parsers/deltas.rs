//! Signatures and deltas, in the native and librsync formats.

use rollsync::{DiffOptions, Format, Inspection, LibrsyncSums, Op, PatchOptions};
use rollsync::{Signature, SignatureOptions, StrongHash, SumSize, WeakSum};

use super::{Parser, generate_text, join_parts, split_parts};
use crate::container::{decode_records, encode_container};

const MAX_OUTPUT_LEN: u64 = 1 << 20;

fn generate_old_file() -> Vec<u8> {
    [generate_text(0..60), vec![0; 300], generate_text(60..90)].concat()
}

fn generate_new_file() -> Vec<u8> {
    let mut new = [
        generate_text(30..90),
        vec![0; 5000],
        generate_text(200..220),
        generate_text(0..30),
    ]
    .concat();
    new[100] ^= 1;
    new[140] ^= 1;
    new
}

/// Returns the inputs for `file`: its magic number and payloads if it is native, and its raw bytes.
fn list_encodings(file: Vec<u8>) -> Vec<Vec<u8>> {
    let (magic, _) = file.split_at(4);
    let decoded = (magic[0] == 0x89)
        .then(|| join_parts(&[vec![magic], decode_records(&file, magic)].concat()));
    decoded.into_iter().chain([file]).collect()
}

fn decode_input(input: &[u8]) -> Vec<u8> {
    match &split_parts(input)[..] {
        [magic, payloads @ ..] if !payloads.is_empty() => encode_container(magic, payloads),
        _ => input.into(),
    }
}

pub const SIGNATURE: Parser = Parser {
    name: "signature",
    seeds: || {
        let native = SignatureOptions::default().seed("seed").block_size(128);
        let make_librsync_options = |weak, strong| {
            let size = SumSize::Bytes(8);
            native.clone().librsync(LibrsyncSums { weak, strong, size })
        };
        let variants = [
            make_librsync_options(WeakSum::RabinKarp, StrongHash::Blake2),
            make_librsync_options(WeakSum::Rollsum, StrongHash::Md4),
            native,
        ];
        let signatures = variants.map(|options| {
            let mut file = Vec::new();
            rollsync::signature(&generate_old_file(), &mut file, &options).unwrap();
            file
        });
        signatures.into_iter().flat_map(list_encodings).collect()
    },
    run: |input| {
        let Ok(signature) = Signature::read_from(&decode_input(input)) else {
            return false;
        };
        let new = generate_new_file();
        let mut delta = Vec::new();
        let stats = rollsync::delta(&signature, &new, &mut delta, &Default::default()).unwrap();
        assert_eq!(stats.tally.new_len(), new.len() as u64);
        rollsync::inspect(&delta, |_, _| Ok(())).unwrap();
        true
    },
};

pub const DELTA: Parser = Parser {
    name: "delta",
    seeds: || {
        let variants = [
            (Format::Native, 0),
            (Format::Native, 3),
            (Format::Librsync, 0),
        ];
        let deltas = variants.map(|(format, level)| {
            let options = DiffOptions::default().format(format);
            let mut file = Vec::new();
            rollsync::diff(
                &generate_old_file(),
                &generate_new_file(),
                &mut file,
                &options.compress_level(level),
            )
            .unwrap();
            file
        });
        deltas.into_iter().flat_map(list_encodings).collect()
    },
    run: |input| {
        let old = generate_old_file();
        let delta = decode_input(input);
        let mut output = Vec::new();
        let options = PatchOptions::default().max_size(MAX_OUTPUT_LEN);
        let result = rollsync::patch(&old, &delta, &mut output, &options);
        assert!(output.len() as u64 <= MAX_OUTPUT_LEN);
        let mut expected = Vec::new();
        let inspection = rollsync::inspect(&delta, |_, op| {
            expected.extend(result.iter().flat_map(|_| apply_op(op, &old)));
            Ok(())
        });
        let Ok(result) = result else {
            return false;
        };
        assert!(matches!(inspection, Ok(Inspection::Delta { stats, .. }) if stats == result));
        assert!(output == expected);
        true
    },
};

fn apply_op(op: Op, old: &[u8]) -> Vec<u8> {
    match op {
        Op::Literal(bytes) => bytes.into(),
        Op::Zeros(len) => vec![0; len as usize],
        Op::Copy { offset, len } => old[offset as usize..][..len as usize].into(),
        Op::Add {
            offset,
            differences,
        } => {
            let pairs = old[offset as usize..].iter().zip(differences);
            pairs
                .map(|(old, difference)| old.wrapping_add(*difference))
                .collect()
        }
    }
}
