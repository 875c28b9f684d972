//! Parses a deflate stream into segments of blocks.
//!
//! The reader checks only what keeps later stages in bounds. The proof rejects everything else.

use std::ops::Range;

use super::block::{
    Block, BlockType, END_OF_BLOCK, Header, LengthRun, MAX_CODE_LEN, MAX_MATCH_LEN, MAX_STORED_LEN,
    MIN_MATCH_LEN, Token,
};
use super::huffman::assign_codes;
use super::record::{MAX_SEGMENT_LEN, get_max_block_count};

/// A segment ends with the first block that brings it to this length.
const TARGET_SEGMENT_LEN: usize = 1 << 20;
/// The length at which a segment ends inside a block.
const SUSPENSION_LEN: usize = MAX_SEGMENT_LEN - MAX_MATCH_LEN;
/// The number of bits that index a decoding table.
const TABLE_BITS: u32 = 10;

/// Consecutive blocks, which are predicted independently of other segments.
pub(super) struct Segment {
    pub(super) plain_range: Range<usize>,
    /// The range of the stream, in bits.
    pub(super) bit_range: Range<u64>,
    pub(super) blocks: Vec<Block>,
}

pub(super) struct SegmentReader<'a> {
    bits: BitReader<'a>,
    plain_len: usize,
    position: usize,
    /// The header of the block that the previous segment has suspended.
    resumed_block: Option<Block>,
    is_finished: bool,
}

impl<'a> SegmentReader<'a> {
    pub(super) fn new(stream: &'a [u8], plain_len: usize) -> Self {
        Self {
            bits: BitReader { stream, offset: 0 },
            plain_len,
            position: 0,
            resumed_block: None,
            is_finished: false,
        }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.is_finished
    }

    /// Returns `None` if the stream is invalid, or does not end together with the plain text.
    pub(super) fn read_segment(&mut self) -> Option<Segment> {
        let start = self.position;
        let bit_start = self.bits.offset;
        let mut blocks = Vec::new();
        loop {
            let block = self.read_block(start + SUSPENSION_LEN)?;
            let is_suspended = block.is_suspended;
            let is_empty = block.plain_len == 0;
            self.is_finished = block.is_final && !is_suspended;
            blocks.push(block);
            let len = self.position - start;
            if blocks.len() > get_max_block_count(len) {
                return None;
            }
            // The empty block of a flush stays with its predecessor, whose end it explains.
            let is_full = len >= TARGET_SEGMENT_LEN && (is_empty || !self.is_flush_next());
            if self.is_finished || is_suspended || (is_full && self.position < self.plain_len) {
                break;
            }
        }
        let is_at_end =
            self.position == self.plain_len && self.bits.offset == self.bits.get_bit_len();
        (is_at_end == self.is_finished).then_some(Segment {
            plain_range: start..self.position,
            bit_range: bit_start..self.bits.offset,
            blocks,
        })
    }

    /// Returns whether an empty block with fixed codes or an empty stored block follows.
    fn is_flush_next(&self) -> bool {
        let mut bits = self.bits;
        match bits.read(3) >> 1 {
            0 => {
                bits.read_padding();
                bits.read(16) == 0
            }
            1 => bits.read(7) == 0,
            _ => false,
        }
    }

    fn read_block(&mut self, suspension_position: usize) -> Option<Block> {
        let mut block = match self.resumed_block.take() {
            Some(block) => block,
            None => self.read_block_header()?,
        };
        let start = self.position;
        if block.block_type == BlockType::Stored {
            block.padding = self.bits.read_padding();
            let len = self.bits.read(32) & MAX_STORED_LEN;
            self.bits.offset += 8 * len as u64;
            self.position += len;
        } else {
            self.read_tokens(&mut block, suspension_position)?;
            if block.is_suspended {
                self.resumed_block = Some(Block {
                    block_type: block.block_type,
                    is_final: block.is_final,
                    header: block.header.clone(),
                    is_resumed: true,
                    ..Block::default()
                });
            } else if block.is_final {
                block.padding = self.bits.read_padding();
            }
        }
        block.plain_len = self.position - start;
        (self.position <= self.plain_len && self.bits.offset <= self.bits.get_bit_len())
            .then_some(block)
    }

    fn read_block_header(&mut self) -> Option<Block> {
        let mut block = Block {
            is_final: self.bits.read(1) == 1,
            block_type: *[BlockType::Stored, BlockType::Fixed, BlockType::Dynamic]
                .get(self.bits.read(2))?,
            ..Block::default()
        };
        if block.block_type == BlockType::Dynamic {
            block.header = read_dynamic_header(&mut self.bits)?;
        }
        Some(block)
    }

    fn read_tokens(&mut self, block: &mut Block, suspension_position: usize) -> Option<()> {
        let (literal_lens, distance_lens) = block.get_code_lens();
        let literal_table = DecodingTable::new(literal_lens);
        let distance_table = DecodingTable::new(distance_lens);
        // Local copies stay in registers.
        let mut bits = self.bits;
        let mut position = self.position;
        while position <= self.plain_len {
            if position >= suspension_position && position < self.plain_len {
                block.is_suspended = true;
                break;
            }
            // A token has at most 48 bits.
            let mut word = bits.peek();
            let symbol = literal_table.read_symbol(&mut word)?;
            let token = match symbol {
                ..=END_OF_BLOCK => Token::LITERAL,
                286.. => return None,
                _ => {
                    let len = match symbol {
                        285 => MAX_MATCH_LEN,
                        _ => MIN_MATCH_LEN + word.read_offset(symbol - 257, 2),
                    };
                    let symbol = distance_table.read_symbol(&mut word)?;
                    let distance = 1 + word.read_offset(symbol, 1);
                    if symbol >= 30 || distance > position {
                        return None;
                    }
                    Token::new(len, distance)
                }
            };
            bits.offset += u64::from(word.consumed_count);
            if symbol == END_OF_BLOCK {
                break;
            }
            block.tokens.push(token);
            position += token.len();
        }
        self.bits = bits;
        self.position = position;
        Some(())
    }
}

fn read_dynamic_header(bits: &mut BitReader) -> Option<Header> {
    let literal_count = bits.read(5) + 257;
    let total_count = literal_count + bits.read(5) + 1;
    let precode_count = bits.read(4) + 4;
    let mut header = Header {
        code_lens: Vec::with_capacity(total_count),
        literal_count,
        runs: Vec::with_capacity(total_count),
        precode_lens: (0..precode_count).map(|_| bits.read(3) as u8).collect(),
    };
    let table = DecodingTable::new(&header.get_precode_lens_by_symbol());
    while header.code_lens.len() < total_count {
        let mut word = bits.peek();
        let symbol = table.read_symbol(&mut word)? as u8;
        let (min_len, extra_bit_count) = LengthRun::get_layout(symbol);
        let len = min_len + word.read(extra_bit_count) as u8;
        bits.offset += u64::from(word.consumed_count);
        let code_len = match symbol {
            ..16 => symbol,
            16 => *header.code_lens.last()?,
            _ => 0,
        };
        header
            .code_lens
            .extend(std::iter::repeat_n(code_len, len.into()));
        header.runs.push(LengthRun { symbol, len });
    }
    (header.code_lens.len() == total_count).then_some(header)
}

/// Reads zeros past the end of the stream.
#[derive(Clone, Copy)]
struct BitReader<'a> {
    stream: &'a [u8],
    offset: u64,
}

impl BitReader<'_> {
    fn get_bit_len(&self) -> u64 {
        8 * self.stream.len() as u64
    }

    /// Returns the next 57 bits or more.
    #[inline]
    fn peek(&self) -> Word {
        let rest = self.stream.get((self.offset / 8) as usize..).unwrap_or(&[]);
        let bytes = rest
            .first_chunk()
            .copied()
            .unwrap_or_else(|| std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0)));
        Word {
            bits: u64::from_le_bytes(bytes) >> (self.offset % 8),
            consumed_count: 0,
        }
    }

    fn read(&mut self, bit_count: u32) -> usize {
        let value = self.peek().read(bit_count);
        self.offset += u64::from(bit_count);
        value
    }

    fn read_padding(&mut self) -> u8 {
        self.read((self.offset.wrapping_neg() % 8) as u32) as u8
    }
}

struct Word {
    bits: u64,
    consumed_count: u32,
}

impl Word {
    #[inline]
    fn read(&mut self, bit_count: u32) -> usize {
        let value = self.bits & ((1 << bit_count) - 1);
        self.bits >>= bit_count;
        self.consumed_count += bit_count;
        value as usize
    }

    /// Reads the extra bits of symbol `index` of an alphabet that has `1 << group_bits` symbols for
    /// each number of extra bits. Returns the offset from the alphabet's smallest value.
    #[inline]
    fn read_offset(&mut self, index: usize, group_bits: u32) -> usize {
        let extra_bit_count = (index >> group_bits).saturating_sub(1);
        let base = (index - (extra_bit_count << group_bits)) << extra_bit_count;
        base + self.read(extra_bit_count as u32)
    }
}

/// Each entry is `symbol << 4 | code length`, or 0 if no code applies.
struct DecodingTable {
    /// Indexed by the first [`TABLE_BITS`] bits. A longer code has a length of 0 here, and in place
    /// of the symbol the number of its subtable, from 1.
    entries: [u16; 1 << TABLE_BITS],
    subtables: Vec<[u16; 1 << (MAX_CODE_LEN as u32 - TABLE_BITS)]>,
}

impl DecodingTable {
    fn new(lens: &[u8]) -> Self {
        let mut entries = [0; _];
        let mut subtables = Vec::new();
        for (symbol, (code, len)) in (0..).zip(assign_codes(lens)) {
            let (table, code, index_bits): (&mut [u16], _, _) = match len {
                0 => continue,
                1..=TABLE_BITS => (&mut entries, code, len),
                _ => {
                    let link = &mut entries[code as usize % (1 << TABLE_BITS)];
                    if *link == 0 || *link & 15 != 0 {
                        subtables.push([0; _]);
                        *link = (subtables.len() as u16) << 4;
                    }
                    let subtable = &mut subtables[usize::from(*link >> 4) - 1];
                    (subtable, code >> TABLE_BITS, len - TABLE_BITS)
                }
            };
            for entry in table[code as usize..].iter_mut().step_by(1 << index_bits) {
                *entry = symbol << 4 | len as u16;
            }
        }
        Self { entries, subtables }
    }

    #[inline]
    fn read_symbol(&self, word: &mut Word) -> Option<usize> {
        let mut entry = self.entries[word.bits as usize % self.entries.len()];
        if entry & 15 == 0 {
            let subtable = &self.subtables[usize::from(entry >> 4).checked_sub(1)?];
            entry = subtable[(word.bits >> TABLE_BITS) as usize % subtable.len()];
            if entry == 0 {
                return None;
            }
        }
        word.read(u32::from(entry & 15));
        Some(usize::from(entry >> 4))
    }
}
