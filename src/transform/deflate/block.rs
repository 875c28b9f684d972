//! The elements of a deflate stream (RFC 1951): tokens, blocks and their alphabets.

pub(super) const MIN_MATCH_LEN: usize = 3;
pub(super) const MAX_MATCH_LEN: usize = 258;
pub(super) const MAX_DISTANCE: usize = 32768;
pub(super) const MAX_STORED_LEN: usize = 65535;
pub(super) const MAX_CODE_LEN: u8 = 15;
pub(super) const END_OF_BLOCK: usize = 256;
/// The size of the literal/length alphabet, with its two reserved symbols.
pub(super) const LITERAL_SYMBOL_COUNT: usize = 288;
/// The size of the distance alphabet, with its two reserved symbols.
pub(super) const DISTANCE_SYMBOL_COUNT: usize = 32;
/// The order in which a header lists the lengths of the precode, which encodes the code lengths.
pub(super) const PRECODE_ORDER: [usize; 19] = [
    16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15,
];

/// A match, or [`Token::LITERAL`]. The value of a literal is in the plain text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Token {
    len: u16,
    distance: u16,
}

impl Token {
    pub(super) const LITERAL: Self = Self::new(1, 0);

    pub(super) const fn new(len: usize, distance: usize) -> Self {
        Self {
            len: len as u16,
            distance: distance as u16,
        }
    }

    pub(super) fn len(self) -> usize {
        self.len.into()
    }

    pub(super) fn distance(self) -> usize {
        self.distance.into()
    }

    pub(super) fn is_match(self) -> bool {
        self.distance != 0
    }

    /// Returns `first_byte` for a literal, and 256 plus the length for a match. Tables with this
    /// index avoid an unpredictable branch for each token.
    #[inline]
    pub(super) fn get_key(self, first_byte: u8) -> usize {
        std::hint::select_unpredictable(self.is_match(), 256 + self.len(), first_byte.into())
    }
}

/// The number of [token keys](Token::get_key).
pub(super) const KEY_COUNT: usize = 256 + MAX_MATCH_LEN + 1;

/// A symbol, and the extra bits that follow its code.
#[derive(Clone, Copy)]
pub(super) struct Symbol {
    pub(super) index: usize,
    pub(super) extra_bit_count: u32,
    pub(super) extra_bits: u32,
}

impl Symbol {
    /// Returns the literal/length symbol of a [token key](Token::get_key).
    #[inline]
    pub(super) fn from_key(key: usize) -> Self {
        match key.checked_sub(256 + MIN_MATCH_LEN) {
            None => Self::from_offset(0, 2, key as u32),
            Some(255) => Self::from_offset(0, 2, 285),
            Some(offset) => Self::from_offset(offset as u32, 2, 257),
        }
    }

    /// Treats the distance 0 of a literal as 1.
    #[inline]
    pub(super) fn from_distance(distance: usize) -> Self {
        Self::from_offset((distance as u32).saturating_sub(1), 1, 0)
    }

    /// Both alphabets have `1 << group_bits` symbols for each number of extra bits.
    #[inline]
    fn from_offset(offset: u32, group_bits: u32, first_index: u32) -> Self {
        let extra_bit_count = (offset | 1 << group_bits).ilog2() - group_bits;
        Self {
            index: (first_index + (extra_bit_count << group_bits) + (offset >> extra_bit_count))
                as usize,
            extra_bit_count,
            extra_bits: offset & ((1 << extra_bit_count) - 1),
        }
    }
}

/// A precode symbol, and the number of code lengths that it stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct LengthRun {
    pub(super) symbol: u8,
    pub(super) len: u8,
}

impl LengthRun {
    /// Returns the minimum length of a run of `symbol`, and the number of its extra bits.
    pub(super) fn get_layout(symbol: u8) -> (u8, u32) {
        match symbol {
            16 => (3, 2),
            17 => (3, 3),
            18 => (11, 7),
            _ => (1, 0),
        }
    }
}

/// The header of a block with dynamic codes.
#[derive(Clone, Debug, Default)]
pub(super) struct Header {
    /// The code lengths of the literal/length alphabet, followed by those of the distances.
    pub(super) code_lens: Vec<u8>,
    /// The number of `code_lens` that belong to the literal/length alphabet.
    pub(super) literal_count: usize,
    /// The run-length encoding of `code_lens`.
    pub(super) runs: Vec<LengthRun>,
    /// The code lengths of the precode, in [`PRECODE_ORDER`].
    pub(super) precode_lens: Vec<u8>,
}

impl Header {
    /// Returns the code lengths of the precode, indexed by symbol.
    pub(super) fn get_precode_lens_by_symbol(&self) -> [u8; PRECODE_ORDER.len()] {
        let mut lens = [0; _];
        for (&symbol, &len) in PRECODE_ORDER.iter().zip(&self.precode_lens) {
            lens[symbol] = len;
        }
        lens
    }
}

/// The values are those of the BTYPE field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum BlockType {
    Stored = 0,
    Fixed = 1,
    #[default]
    Dynamic = 2,
}

/// A block, or the part of one that lies in a segment.
#[derive(Clone, Debug, Default)]
pub(super) struct Block {
    pub(super) block_type: BlockType,
    pub(super) is_final: bool,
    pub(super) plain_len: usize,
    /// Empty in a stored block.
    pub(super) tokens: Vec<Token>,
    /// Empty unless the block is dynamic.
    pub(super) header: Header,
    /// The bits up to the byte boundary: before the length of a stored block, or after the end of
    /// another final block.
    pub(super) padding: u8,
    /// Whether the header precedes the segment.
    pub(super) is_resumed: bool,
    /// Whether the block continues in the next segment.
    pub(super) is_suspended: bool,
}

impl Block {
    /// Returns the code lengths of the literal/length alphabet and of the distance alphabet.
    pub(super) fn get_code_lens(&self) -> (&[u8], &[u8]) {
        const FIXED_LITERAL_LENS: [u8; LITERAL_SYMBOL_COUNT] = {
            let mut lens = [8; _];
            let mut symbol = 144;
            while symbol < 280 {
                lens[symbol] = if symbol < END_OF_BLOCK { 9 } else { 7 };
                symbol += 1;
            }
            lens
        };
        match self.block_type {
            BlockType::Dynamic => self.header.code_lens.split_at(self.header.literal_count),
            _ => (&FIXED_LITERAL_LENS, &[5; DISTANCE_SYMBOL_COUNT]),
        }
    }
}
