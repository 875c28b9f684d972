//! The models of known compressors. They are not part of the format, as a recipe spells its model
//! out.

use super::block::{MAX_DISTANCE, MAX_MATCH_LEN};
use super::huffman::TieBreak;
use super::model::{HashFunction, Lookahead, Model, ModelFlags};

/// The levels of one compressor that share an algorithm.
pub(super) struct Family {
    pub(super) tie_break: TieBreak,
    /// The length of the shortest match that the compressor makes.
    pub(super) min_len: usize,
    /// The most common level is first, and represents the family.
    pub(super) levels: Vec<Model>,
}

/// Returns the families, the most common first.
pub(super) fn list_families() -> Vec<Family> {
    let create = |tie_break, levels: &[Model]| Family {
        tie_break,
        min_len: levels[0].min_len,
        levels: levels.to_vec(),
    };
    const LAZY_LEVELS: [usize; 6] = [6, 9, 5, 7, 8, 4];
    const GREEDY_LEVELS: [usize; 3] = [1, 2, 3];
    let zlib = Model::from_zlib_level;
    let (height, leaf_first) = (TieBreak::Height, TieBreak::LeafFirst);
    vec![
        create(height, &LAZY_LEVELS.map(zlib)),
        create(height, &GREEDY_LEVELS.map(zlib)),
        create(height, &[6, 5].map(create_zlib_ng)),
        create(height, &[4, 3].map(create_zlib_ng)),
        create(height, &[7, 8].map(create_zlib_ng)),
        create(height, &[create_zlib_ng(2)]),
        create(height, &[create_zlib_ng(1)]),
        create(height, &[create_zlib_ng(9)]),
        create(height, &LAZY_LEVELS.map(create_chromium)),
        create(height, &GREEDY_LEVELS.map(create_chromium)),
        create(height, &LAZY_LEVELS.map(create_zlib_filtered)),
        create(height, &[create_zlib_rle()]),
        create(leaf_first, &[6, 7, 5].map(create_libdeflate)),
        create(leaf_first, &[9, 8].map(create_libdeflate)),
        create(leaf_first, &[3, 4, 2].map(create_libdeflate)),
        create(leaf_first, &[create_libdeflate(1)]),
        create(leaf_first, &[6, 9, 5, 7, 8, 4].map(create_miniz)),
        create(leaf_first, &[3, 2].map(create_miniz)),
        create(leaf_first, &[create_miniz(1)]),
        create(TieBreak::InnerFirst, &LAZY_LEVELS.map(create_go)),
        create(TieBreak::InnerFirst, &[2, 3].map(create_go)),
        create(TieBreak::InnerFirst, &[create_go(1)]),
    ]
}

/// Returns a model that always predicts a literal.
pub(super) fn create_literal_model() -> Model {
    Model {
        depth: 0,
        ..create_zlib_rle()
    }
}

/// Returns a model for compressors that search exhaustively, such as zopfli and 7-Zip.
pub(super) fn create_exhaustive_model() -> Model {
    Model {
        flags: ModelFlags::empty(),
        lookahead: Lookahead::Combined,
        max_distance: MAX_DISTANCE,
        depth: 1024,
        ..Model::from_zlib_level(9)
    }
}

fn create_zlib_filtered(level: usize) -> Model {
    Model {
        min_len: 6,
        max_short_distance: MAX_DISTANCE,
        ..Model::from_zlib_level(level)
    }
}

fn create_zlib_rle() -> Model {
    Model {
        flags: ModelFlags::empty(),
        max_distance: 1,
        lazy_len: 0,
        ..Model::from_zlib_level(9)
    }
}

fn create_chromium(level: usize) -> Model {
    Model {
        hash_function: HashFunction::Chromium,
        ..Model::from_zlib_level(level)
    }
}

fn create_zlib_ng(level: usize) -> Model {
    let model = Model {
        hash_function: HashFunction::GoldenRatio,
        hash_bits: 16,
        min_len: 4,
        max_short_distance: MAX_DISTANCE,
        ..Model::from_zlib_level(level)
    };
    let create_medium = |depth, nice_len, max_insert_len, lazy_len| Model {
        flags: ModelFlags::SKIP_FIRST | ModelFlags::INSERT_LAST,
        lookahead: Lookahead::Backward,
        depth,
        nice_len,
        max_insert_len,
        lazy_len,
        ..model
    };
    match level {
        1 => Model {
            depth: 1,
            max_insert_len: 0,
            ..model
        },
        2 => Model {
            flags: model.flags | ModelFlags::INSERT_LAST,
            depth: 4,
            nice_len: 8,
            max_insert_len: 4,
            ..model
        },
        3 => create_medium(6, 16, 96, 0),
        4 => create_medium(24, 32, 192, 0),
        5 => create_medium(32, 32, 256, 257),
        6 => create_medium(128, 128, 256, 257),
        7 | 8 => model,
        _ => Model {
            max_short_distance: MAX_DISTANCE,
            ..Model::from_zlib_level(9)
        },
    }
}

fn create_libdeflate(level: usize) -> Model {
    let (depth, nice_len) = [
        (2, 32),
        (6, 10),
        (12, 14),
        (16, 30),
        (16, 30),
        (35, 65),
        (100, 130),
        (300, 258),
        (600, 258),
    ][level - 1];
    let model = Model {
        flags: ModelFlags::TRIPLE_TABLE | ModelFlags::ADAPTIVE_MIN_LEN,
        hash_function: HashFunction::Multiply,
        lookahead: Lookahead::Scored,
        hash_bits: 16,
        max_distance: MAX_DISTANCE,
        depth,
        good_len: 0,
        lazy_len: nice_len,
        nice_len,
        max_insert_len: MAX_MATCH_LEN,
        min_len: 3,
        max_short_distance: 8192,
    };
    match level {
        1 => Model {
            flags: ModelFlags::empty(),
            hash_bits: 15,
            lazy_len: 0,
            min_len: 4,
            max_short_distance: MAX_DISTANCE,
            ..model
        },
        2..=4 => Model {
            lazy_len: 0,
            max_short_distance: 4096,
            ..model
        },
        5..=7 => model,
        _ => Model {
            lookahead: Lookahead::ScoredTwice,
            ..model
        },
    }
}

fn create_miniz(level: usize) -> Model {
    let model = Model {
        max_distance: MAX_DISTANCE - MAX_MATCH_LEN + 1,
        depth: [1, 6, 32, 16, 32, 128, 256, 512, 768][level - 1],
        lazy_len: if level > 3 { 128 } else { 0 },
        max_short_distance: 8191,
        ..Model::from_zlib_level(9)
    };
    if level > 1 {
        return model;
    }
    Model {
        flags: ModelFlags::REPLAY,
        hash_function: HashFunction::Fold,
        hash_bits: 12,
        max_insert_len: 0,
        ..model
    }
}

fn create_go(level: usize) -> Model {
    let model = Model {
        hash_function: HashFunction::MultiplyReversed,
        hash_bits: 17,
        max_distance: MAX_DISTANCE,
        good_len: MAX_MATCH_LEN,
        min_len: 4,
        max_short_distance: 4096,
        ..Model::from_zlib_level(level)
    };
    let flags = model.flags - ModelFlags::SKIP_FIRST;
    if level > 1 {
        return Model { flags, ..model };
    }
    Model {
        flags: flags | ModelFlags::INSERT_LAST,
        hash_function: HashFunction::Multiply,
        hash_bits: 14,
        depth: 1,
        max_insert_len: 0,
        max_short_distance: MAX_DISTANCE,
        ..model
    }
}
