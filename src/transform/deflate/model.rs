//! The parameters of the modelled compressor, and their encoding.

use super::block::{MAX_DISTANCE, MAX_MATCH_LEN, MIN_MATCH_LEN};
use crate::format::fields::{read_varint, write_varint};
use crate::format::{DecodeError, check_range};

/// The maximum number of candidates in one search.
pub(super) const MAX_DEPTH: usize = 4096;
pub(super) const MAX_HASH_BITS: usize = 17;
const MAX_PRESET: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum HashFunction {
    /// As in zlib, GNU gzip and miniz.
    Shift,
    /// As in level 1 of miniz.
    Fold,
    /// As in libdeflate's table of short matches.
    MultiplyTriple,
    /// As in libdeflate.
    Multiply,
    /// As in Go.
    MultiplyReversed,
    /// As in zlib-ng.
    GoldenRatio,
    /// As in Chromium's zlib.
    Chromium,
}

impl HashFunction {
    /// Returns the number of bytes that the hash depends on.
    pub(super) fn get_input_len(self) -> usize {
        match self {
            Self::Shift | Self::Fold | Self::MultiplyTriple => 3,
            Self::Multiply | Self::MultiplyReversed | Self::GoldenRatio | Self::Chromium => 4,
        }
    }
}

/// How the compressor looks ahead before it accepts a match.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lookahead {
    /// A longer match at the next position wins, as in zlib.
    Longer,
    /// A match at the next position wins by length and distance, as in libdeflate.
    Scored,
    /// The same at the next two positions.
    ScoredTwice,
    /// The following match wins if it extends backwards over this one, as in zlib-ng.
    Backward,
    /// `Scored`, and then `Backward`, which approximates an optimal parser such as zopfli.
    Combined,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(super) struct ModelFlags: usize {
        /// Position 0 is never a candidate.
        const SKIP_FIRST = 1;
        /// A second table supplies matches of three bytes.
        const TRIPLE_TABLE = 2;
        /// Mispredictions adjust the minimum match length.
        const ADAPTIVE_MIN_LEN = 4;
        /// The last position of a match above `max_insert_len` is inserted too.
        const INSERT_LAST = 8;
        /// The tokens of the previous segment decide which of its positions are inserted.
        const REPLAY = 16;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Model {
    pub(super) flags: ModelFlags,
    pub(super) hash_function: HashFunction,
    pub(super) lookahead: Lookahead,
    pub(super) hash_bits: usize,
    /// The maximum distance of the first candidate. Later ones must be nearer than this.
    pub(super) max_distance: usize,
    /// The number of candidates in a search.
    pub(super) depth: usize,
    /// A match of this length quarters the depth of [`Lookahead::Longer`].
    pub(super) good_len: usize,
    /// A match of this length is accepted without lookahead.
    pub(super) lazy_len: usize,
    /// A match of this length ends a search.
    pub(super) nice_len: usize,
    /// Only the first position of a longer match is inserted into the hash chains.
    pub(super) max_insert_len: usize,
    pub(super) min_len: usize,
    /// The maximum distance of a match of `min_len` bytes.
    pub(super) max_short_distance: usize,
}

impl Model {
    /// Returns the preset for zlib's `level`, from 1 to 9, with its default settings.
    pub(super) fn from_zlib_level(level: usize) -> Self {
        let [good_len, lazy_len, nice_len, depth] = [
            [4, 4, 8, 4],
            [4, 5, 16, 8],
            [4, 6, 32, 32],
            [4, 4, 16, 16],
            [8, 16, 32, 32],
            [8, 16, 128, 128],
            [8, 32, 128, 256],
            [32, 128, 258, 1024],
            [32, 258, 258, 4096],
        ][level - 1];
        let model = Self {
            flags: ModelFlags::SKIP_FIRST,
            hash_function: HashFunction::Shift,
            lookahead: Lookahead::Longer,
            hash_bits: 15,
            max_distance: 32506,
            depth,
            good_len,
            lazy_len,
            nice_len,
            max_insert_len: MAX_MATCH_LEN,
            min_len: MIN_MATCH_LEN,
            max_short_distance: 4096,
        };
        if level > 3 {
            return model;
        }
        Self {
            flags: ModelFlags::SKIP_FIRST | ModelFlags::REPLAY,
            lazy_len: 0,
            max_insert_len: lazy_len,
            max_short_distance: MAX_DISTANCE,
            ..model
        }
    }

    pub(super) fn is_inserting_all(&self) -> bool {
        self.max_insert_len == MAX_MATCH_LEN
    }

    pub(super) fn write(&self, output: &mut Vec<u8>) {
        let preset = (1..=MAX_PRESET).find(|&level| *self == Self::from_zlib_level(level));
        output.push(preset.unwrap_or(0) as u8);
        if preset.is_some() {
            return;
        }
        for field in [
            self.flags.bits(),
            self.hash_function as usize,
            self.lookahead as usize,
            self.hash_bits,
            self.max_distance,
            self.depth,
            self.good_len,
            self.lazy_len,
            self.nice_len,
            self.max_insert_len,
            self.min_len,
            self.max_short_distance,
        ] {
            write_varint(output, field as u64);
        }
    }

    pub(super) fn read(input: &mut &[u8]) -> Result<Self, DecodeError> {
        const HASH_FUNCTIONS: [HashFunction; 7] = [
            HashFunction::Shift,
            HashFunction::Fold,
            HashFunction::MultiplyTriple,
            HashFunction::Multiply,
            HashFunction::MultiplyReversed,
            HashFunction::GoldenRatio,
            HashFunction::Chromium,
        ];
        const LOOKAHEADS: [Lookahead; 5] = [
            Lookahead::Longer,
            Lookahead::Scored,
            Lookahead::ScoredTwice,
            Lookahead::Backward,
            Lookahead::Combined,
        ];
        let mut read_field = |min: usize, max: usize, reason| {
            check_range(read_varint(input)?, min as u64..=max as u64, reason)
                .map(|field| field as usize)
        };
        let preset = read_field(0, MAX_PRESET, "unknown deflate model preset")?;
        if preset > 0 {
            return Ok(Self::from_zlib_level(preset));
        }
        let flags = read_field(0, ModelFlags::all().bits(), "unknown deflate model flags")?;
        let hash_index = read_field(0, HASH_FUNCTIONS.len() - 1, "unknown deflate hash function")?;
        let lookahead_index = read_field(0, LOOKAHEADS.len() - 1, "unknown deflate lookahead")?;
        Ok(Self {
            flags: ModelFlags::from_bits_retain(flags),
            hash_function: HASH_FUNCTIONS[hash_index],
            lookahead: LOOKAHEADS[lookahead_index],
            hash_bits: read_field(8, MAX_HASH_BITS, "invalid hash_bits in a deflate model")?,
            max_distance: read_field(1, MAX_DISTANCE, "invalid max_distance in a deflate model")?,
            depth: read_field(0, MAX_DEPTH, "invalid depth in a deflate model")?,
            good_len: read_field(0, MAX_MATCH_LEN, "invalid good_len in a deflate model")?,
            lazy_len: read_field(0, MAX_MATCH_LEN, "invalid lazy_len in a deflate model")?,
            nice_len: read_field(0, MAX_MATCH_LEN, "invalid nice_len in a deflate model")?,
            max_insert_len: read_field(
                0,
                MAX_MATCH_LEN,
                "invalid max_insert_len in a deflate model",
            )?,
            min_len: read_field(
                MIN_MATCH_LEN,
                MAX_MATCH_LEN,
                "invalid min_len in a deflate model",
            )?,
            max_short_distance: read_field(
                0,
                MAX_DISTANCE,
                "invalid max_short_distance in a deflate model",
            )?,
        })
    }
}
