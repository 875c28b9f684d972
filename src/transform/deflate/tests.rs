use std::io::{Read, Write};
use std::path::Path;

use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;

use super::block::{Block, BlockType, Header, LengthRun, MAX_DISTANCE, MAX_MATCH_LEN, Token};
use super::huffman::{TieBreak, compute_code_lens};
use super::range_coder::{BitModel, Coder, Encoder, NumberModel};
use super::test_data::generate_text;
use super::writer::BlockWriter;
use super::{create_recipe, rebuild_stream};
use crate::format::DecodeError;

struct Golden {
    name: String,
    plain: Vec<u8>,
    recipe: Vec<u8>,
    stream_crc: u32,
}

/// Each line of the index has a recipe's name, the length of its plain text, which repeats
/// `plain.bin`, and the CRC-32 of the stream that the compressor made.
fn read_goldens() -> Vec<Golden> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/v2/deflate");
    let read_file = |name: &str| std::fs::read(directory.join(name)).unwrap();
    let text = read_file("plain.bin");
    let parse_line = |line: &str| {
        let [name, len, crc] = Vec::from_iter(line.split(' '))[..] else {
            panic!("expected three fields: {line}");
        };
        let plain = text.iter().cycle().take(len.parse().unwrap());
        Golden {
            name: name.to_owned(),
            plain: plain.copied().collect(),
            recipe: read_file(&format!("{name}.recipe")),
            stream_crc: u32::from_str_radix(crc, 16).unwrap(),
        }
    };
    let index = String::from_utf8(read_file("index.txt")).unwrap();
    index.lines().map(parse_line).collect()
}

fn compress_text(plain: &[u8], level: u32) -> Vec<u8> {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::new(level));
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

fn inflate_stream(stream: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut plain = Vec::new();
    DeflateDecoder::new(stream).read_to_end(&mut plain)?;
    Ok(plain)
}

fn collect_stream(plain: &[u8], recipe: &[u8], max_len: u64) -> Result<Vec<u8>, DecodeError> {
    let mut stream = Vec::new();
    let result = rebuild_stream(plain, recipe, max_len, &mut |bytes| {
        stream.extend_from_slice(bytes);
        Ok(())
    });
    assert!(stream.len() as u64 <= max_len);
    result.unwrap().map(|()| stream)
}

#[track_caller]
fn create_verified_recipe(stream: &[u8], plain: &[u8]) -> Vec<u8> {
    let recipe = create_recipe(stream, plain).expect("the stream has a recipe");
    assert!(collect_stream(plain, &recipe, stream.len() as u64).unwrap() == stream);
    recipe
}

#[track_caller]
fn assert_rejected(plain: &[u8], recipe: &[u8], reason: &str) {
    let error = collect_stream(plain, recipe, u64::MAX).unwrap_err();
    assert!(error.to_string().contains(reason), "{error}");
}

fn mutate_bytes(rng: &mut fastrand::Rng, bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    // The parameters and headers are at the start.
    let end = if rng.bool() { 24 } else { usize::MAX };
    let index = rng.usize(..bytes.len().min(end));
    match rng.u8(..5) {
        0 => bytes.truncate(index),
        1 => bytes.insert(index, rng.u8(..)),
        2 => rng.fill(&mut bytes[index..]),
        _ => bytes[index] ^= 1 << rng.u8(..8),
    }
    bytes
}

/// Returns a complete code for all `symbol_count` symbols that fits no data.
fn generate_code_lens(rng: &mut fastrand::Rng, symbol_count: usize, max_len: u8) -> Vec<u8> {
    let counts = Vec::from_iter((0..symbol_count).map(|_| 1 << rng.u8(..16)));
    compute_code_lens(&counts, max_len, TieBreak::LeafFirst)
}

fn generate_header(rng: &mut fastrand::Rng) -> Header {
    let mut code_lens = generate_code_lens(rng, 286, 15);
    code_lens.extend(generate_code_lens(rng, 30, 15));
    let mut runs = Vec::new();
    for equal_lens in code_lens.chunk_by(u8::eq) {
        let symbol = equal_lens[0];
        let mut literal_count = equal_lens.len();
        let repeat = (literal_count > 3 && rng.bool()).then(|| {
            literal_count -= 3;
            LengthRun { symbol: 16, len: 3 }
        });
        runs.extend(std::iter::repeat_n(LengthRun { symbol, len: 1 }, literal_count).chain(repeat));
    }
    Header {
        code_lens,
        literal_count: 286,
        runs,
        precode_lens: generate_code_lens(rng, 19, 7),
    }
}

/// Returns a valid stream that no compressor would make, and its plain text.
fn generate_arbitrary_stream(rng: &mut fastrand::Rng) -> (Vec<u8>, Vec<u8>) {
    let mut writer = BlockWriter::new(0);
    let mut plain = Vec::new();
    for remaining_count in (0..rng.u8(1..12)).rev() {
        let start = plain.len();
        let block_type = [BlockType::Stored, BlockType::Fixed, BlockType::Dynamic][rng.usize(..3)];
        let mut block = Block {
            block_type,
            is_final: remaining_count == 0,
            header: generate_header(rng),
            padding: rng.u8(..),
            ..Block::default()
        };
        for _ in 0..rng.usize(..4) * rng.usize(..100) {
            if block_type == BlockType::Stored || plain.is_empty() || rng.bool() {
                block.tokens.push(Token::LITERAL);
                plain.push(rng.u8(..4));
                continue;
            }
            let len = rng.usize(3..=MAX_MATCH_LEN);
            let distance = rng.usize(1..=plain.len().min(MAX_DISTANCE));
            block.tokens.push(Token::new(len, distance));
            for _ in 0..len {
                plain.push(plain[plain.len() - distance]);
            }
        }
        writer.write_block(&block, &plain[start..]);
    }
    let len = writer.get_bit_len() / 8;
    (writer.finish()[..len as usize].to_vec(), plain)
}

#[test]
fn golden_recipes_rebuild_the_streams_of_real_compressors() {
    let goldens = read_goldens();
    assert!(goldens.len() > 20);
    for golden in goldens {
        let name = &golden.name;
        let stream = collect_stream(&golden.plain, &golden.recipe, u64::MAX).unwrap();
        assert_eq!(crc32fast::hash(&stream), golden.stream_crc, "{name}");
        assert!(inflate_stream(&stream).unwrap() == golden.plain, "{name}");
        let recipe = create_recipe(&stream, &golden.plain).unwrap();
        assert!(recipe.len() <= golden.recipe.len(), "{name}");
    }
}

#[test]
fn every_level_of_flate2_has_a_small_recipe() {
    let plain = generate_text(&mut fastrand::Rng::with_seed(1), 100_000, 20);
    for level in 0..=9 {
        let stream = compress_text(&plain, level);
        let recipe_len = create_verified_recipe(&stream, &plain).len();
        assert!(
            recipe_len < stream.len() / 25,
            "level {level}: {recipe_len}"
        );
    }
}

#[test]
fn short_and_extreme_texts_round_trip() {
    let mut rng = fastrand::Rng::with_seed(2);
    let mut texts = Vec::from_iter((0..20).map(|len| vec![7; len]));
    texts.push(vec![0; 5 << 20]);
    texts.push(Vec::from_iter((0..150_000).map(|_| rng.u8(..))));
    for plain in texts {
        for level in [0, 1, 6] {
            create_verified_recipe(&compress_text(&plain, level), &plain);
        }
    }
}

#[test]
fn arbitrary_valid_streams_round_trip() {
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..60 {
        let (stream, plain) = generate_arbitrary_stream(&mut rng);
        assert!(inflate_stream(&stream).unwrap() == plain);
        create_verified_recipe(&stream, &plain);
    }
}

#[test]
fn the_recipe_does_not_depend_on_the_thread_count() {
    let mut rng = fastrand::Rng::with_seed(4);
    let plain = generate_text(&mut rng, 2_500_000, 20);
    for level in [2, 6] {
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::new(level));
        for chunk in plain.chunks(1 << 17) {
            encoder.write_all(chunk).unwrap();
            encoder.flush().unwrap();
        }
        let stream = encoder.finish().unwrap();
        let [serial, parallel] = [1, 3].map(|thread_count| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count);
            (pool.build().unwrap()).install(|| create_verified_recipe(&stream, &plain))
        });
        assert_eq!(serial, parallel);
    }
}

#[test]
fn a_stream_that_does_not_match_its_plain_text_has_no_recipe() {
    let plain = generate_text(&mut fastrand::Rng::with_seed(5), 5000, 20);
    let stream = compress_text(&plain, 6);
    let mut changed_plain = plain.clone();
    changed_plain[0] ^= 1;
    assert_eq!(create_recipe(&stream, &changed_plain), None);
    assert_eq!(create_recipe(&stream, &plain[1..]), None);
    assert_eq!(create_recipe(&stream, &plain.repeat(2)), None);
    assert_eq!(create_recipe(&stream[..stream.len() - 1], &plain), None);
    assert_eq!(create_recipe(&[&stream[..], &[0]].concat(), &plain), None);
    assert_eq!(create_recipe(&[], &[]), None);
}

#[test]
fn a_mutated_stream_round_trips_or_has_no_recipe() {
    let mut rng = fastrand::Rng::with_seed(6);
    let plain = generate_text(&mut rng, 2000, 20);
    let streams = [0, 1, 6].map(|level| compress_text(&plain, level));
    let mut recipe_count = 0;
    for stream in streams.iter().cycle().take(1500) {
        let stream = mutate_bytes(&mut rng, stream);
        let plain = inflate_stream(&stream).unwrap_or_else(|_| plain.clone());
        if let Some(recipe) = create_recipe(&stream, &plain) {
            assert!(collect_stream(&plain, &recipe, u64::MAX).unwrap() == stream);
            recipe_count += 1;
        }
    }
    assert!((100..1400).contains(&recipe_count), "{recipe_count}");
}

#[test]
fn a_mutated_recipe_fails_or_stays_within_max_len() {
    let mut rng = fastrand::Rng::with_seed(7);
    let mut goldens = read_goldens();
    goldens.retain(|golden| golden.plain.len() < 100_000);
    let mut error_count = 0;
    for golden in goldens.iter().cycle().take(4000) {
        let recipe = mutate_bytes(&mut rng, &golden.recipe);
        let plain = &golden.plain[..rng.usize(..3000)];
        error_count += usize::from(collect_stream(plain, &recipe, 2000).is_err());
    }
    assert!((100..3900).contains(&error_count), "{error_count}");
}

#[test]
fn a_stream_above_max_len_is_rejected() {
    let len = collect_stream(b"text", &[0, 6], u64::MAX).unwrap().len() as u64;
    assert!(collect_stream(b"text", &[0, 6], len).is_ok());
    let error = collect_stream(b"text", &[0, 6], len - 1).unwrap_err();
    assert!(error.to_string().contains("stream is too long"), "{error}");
}

#[test]
fn invalid_records_are_rejected() {
    assert_rejected(b"text", &[], "past the end");
    assert_rejected(b"text", &[0, 10], "unknown deflate model preset");
    assert_rejected(b"text", &[1, 6], "starts at the wrong bit");
    assert_rejected(b"text", &[4 << 3, 6, 0], "segment length");
    assert_rejected(&vec![0; (4 << 20) + 1], &[0, 6], "segment length");
}

#[test]
fn endless_empty_blocks_are_rejected() {
    let mut encoder = Encoder::new();
    let mut type_models: [NumberModel; 2] = Default::default();
    let mut rule = NumberModel::default();
    let mut has_next_block = BitModel::default();
    for index in 0..1000 {
        // A block with fixed codes that ends with the segment.
        encoder.code_number(&mut type_models[index.min(1)], 1);
        encoder.code_number(&mut rule, 0);
        encoder.code_bit(&mut has_next_block, true);
    }
    let recipe = [vec![0, 6], encoder.finish()].concat();
    assert_rejected(b"", &recipe, "too many blocks");
}
