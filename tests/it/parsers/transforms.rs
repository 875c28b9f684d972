//! The archives that diff reads, and the section of transforms that patch reads.

use std::sync::LazyLock;

use rawzip::CompressionMethod;
use rollsync::{DiffOptions, Inspection, PatchOptions};

use super::archive_builder::{build_gzip, build_tar, build_zip};
use super::{Parser, generate_text, join_parts, split_fields};
use crate::container::{decode_section, encode_section};

const MAX_OUTPUT_LEN: u64 = 1 << 20;
const TRANSFORMS_KIND: u8 = 1;

/// Returns archives of each kind. Those of different `revision`s have similar content.
fn build_archives(revision: u32) -> [Vec<u8>; 3] {
    let text = generate_text(revision..300);
    let gzip = build_gzip(&text);
    let zip = build_zip(&[&text, &gzip], CompressionMethod::DEFLATE);
    let tar = build_tar(&[&gzip, &build_zip(&[&zip], CompressionMethod::STORE)]);
    [gzip, zip, tar]
}

static OLD_FILE: LazyLock<Vec<u8>> = LazyLock::new(|| build_archives(0)[2].clone());

pub const ARCHIVE: Parser = Parser {
    name: "archive",
    seeds: || build_archives(1).into(),
    run: |new| {
        let mut delta = Vec::new();
        let stats = rollsync::diff(&*OLD_FILE, new, &mut delta, &Default::default()).unwrap();
        let mut output = Vec::new();
        let result = rollsync::patch(&*OLD_FILE, &delta, &mut output, &Default::default());
        assert_eq!(result.unwrap(), stats);
        assert!(output == new);
        stats.transforms.new_streams > 0
    },
};

pub const TRANSFORMS: Parser = Parser {
    name: "transforms",
    seeds: || {
        let create_seed = |new: &Vec<u8>| {
            let mut delta = Vec::new();
            let options = DiffOptions::default().compress_level(0);
            rollsync::diff(&*OLD_FILE, new, &mut delta, &options).unwrap();
            let (_, section, inner_delta) = decode_section(&delta);
            join_parts(&[&section[..], inner_delta])
        };
        let seeds = build_archives(1).each_ref().map(create_seed);
        // A section without transforms tolerates some mutations, which the others rarely do.
        seeds
            .into_iter()
            .chain([create_empty_plan_seed()])
            .collect()
    },
    run: |input| {
        let [section, inner_delta] = split_fields(input);
        let delta = encode_section(TRANSFORMS_KIND, section, inner_delta);
        let mut output = Vec::new();
        let options = PatchOptions::default().max_size(MAX_OUTPUT_LEN);
        let result = rollsync::patch(&*OLD_FILE, &delta, &mut output, &options);
        assert!(output.len() as u64 <= MAX_OUTPUT_LEN);
        let inspection = rollsync::inspect(&delta, |_, _| Ok(()));
        let Ok(result) = result else {
            return false;
        };
        assert_eq!(result.tally.new_len(), output.len() as u64);
        assert!(matches!(inspection, Ok(Inspection::Delta { stats, .. }) if stats == result));
        true
    },
};

fn create_empty_plan_seed() -> Vec<u8> {
    let mut inner_delta = Vec::new();
    rollsync::diff(b"", b"new", &mut inner_delta, &Default::default()).unwrap();
    join_parts(&[&[0, 0, 0, 3, 0][..], &inner_delta])
}
