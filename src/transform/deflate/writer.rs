//! Serializes blocks as a deflate stream.

use std::hint::select_unpredictable;

use super::block::{
    Block, BlockType, DISTANCE_SYMBOL_COUNT, END_OF_BLOCK, Header, KEY_COUNT, LITERAL_SYMBOL_COUNT,
    LengthRun, PRECODE_ORDER, Symbol,
};
use super::huffman::assign_codes;

pub(super) struct BlockWriter {
    bytes: Vec<u8>,
    pending_bits: u64,
    /// Below 8 between two writes.
    pending_count: u32,
}

impl BlockWriter {
    /// Starts with `bit_offset` zero bits, which stand for the end of the previous segment.
    pub(super) fn new(bit_offset: u32) -> Self {
        Self {
            bytes: Vec::new(),
            pending_bits: 0,
            pending_count: bit_offset,
        }
    }

    pub(super) fn get_bit_len(&self) -> u64 {
        8 * self.bytes.len() as u64 + u64::from(self.pending_count)
    }

    /// Returns the whole bytes of the output, and one more that holds the remaining 0 to 7 bits.
    pub(super) fn finish(mut self) -> Vec<u8> {
        self.bytes.push(self.pending_bits as u8);
        self.bytes
    }

    /// Writes `block`, whose plain text is `plain`.
    pub(super) fn write_block(&mut self, block: &Block, plain: &[u8]) {
        if !block.is_resumed {
            self.write(
                u64::from(block.is_final) | (block.block_type as u64) << 1,
                3,
            );
            if block.block_type == BlockType::Dynamic {
                self.write_header(&block.header);
            }
        }
        if block.block_type == BlockType::Stored {
            self.write_padding(block.padding);
            let len = plain.len() as u32;
            self.write((len | !len << 16).into(), 32);
            self.bytes.extend_from_slice(plain);
            return;
        }
        self.write_tokens(block, plain);
        if block.is_final && !block.is_suspended {
            self.write_padding(block.padding);
        }
    }

    fn write_header(&mut self, header: &Header) {
        let distance_count = header.code_lens.len() - header.literal_count;
        self.write(header.literal_count as u64 - 257, 5);
        self.write(distance_count as u64 - 1, 5);
        self.write(header.precode_lens.len() as u64 - 4, 4);
        for &len in &header.precode_lens {
            self.write(len.into(), 3);
        }
        let codes =
            create_code_table::<{ PRECODE_ORDER.len() }>(&header.get_precode_lens_by_symbol());
        for run in &header.runs {
            let (min_len, extra_bit_count) = LengthRun::get_layout(run.symbol);
            let symbol = Symbol {
                index: run.symbol.into(),
                extra_bit_count,
                extra_bits: (run.len - min_len).into(),
            };
            let (code, len) = encode_symbol(&codes, symbol);
            self.write(code, len);
        }
    }

    fn write_tokens(&mut self, block: &Block, plain: &[u8]) {
        let (literal_lens, distance_lens) = block.get_code_lens();
        let literal_codes = create_code_table::<LITERAL_SYMBOL_COUNT>(literal_lens);
        let distance_codes = create_code_table::<DISTANCE_SYMBOL_COUNT>(distance_lens);
        let key_codes: [_; KEY_COUNT] =
            std::array::from_fn(|key| encode_symbol(&literal_codes, Symbol::from_key(key)));
        let mut position = 0;
        for token in &block.tokens {
            let (code, len) = key_codes[token.get_key(plain[position])];
            let (distance_code, distance_len) = select_unpredictable(
                token.is_match(),
                encode_symbol(&distance_codes, Symbol::from_distance(token.distance())),
                (0, 0),
            );
            self.write(code | distance_code << len, len + distance_len);
            position += token.len();
        }
        if !block.is_suspended {
            let (code, len) = literal_codes[END_OF_BLOCK];
            self.write(code, len);
        }
    }

    fn write_padding(&mut self, padding: u8) {
        let bit_count = self.pending_count.wrapping_neg() % 8;
        self.write(u64::from(padding) & ((1 << bit_count) - 1), bit_count);
    }

    /// Writes at most 56 bits, without a branch on their number.
    #[inline]
    fn write(&mut self, bits: u64, bit_count: u32) {
        self.pending_bits |= bits << self.pending_count;
        self.pending_count += bit_count;
        let whole_len = self.bytes.len() + self.pending_count as usize / 8;
        self.bytes
            .extend_from_slice(&self.pending_bits.to_le_bytes());
        self.bytes.truncate(whole_len);
        self.pending_bits >>= self.pending_count & !7;
        self.pending_count %= 8;
    }
}

/// Returns the code and its length for each symbol of an alphabet of `N` symbols.
fn create_code_table<const N: usize>(lens: &[u8]) -> [(u64, u32); N] {
    let mut table = [(0, 0); N];
    for (entry, (code, len)) in table.iter_mut().zip(assign_codes(lens)) {
        *entry = (code.into(), len);
    }
    table
}

/// Returns the code of `symbol` with its extra bits, and their total length.
#[inline]
fn encode_symbol(codes: &[(u64, u32)], symbol: Symbol) -> (u64, u32) {
    let (code, len) = codes[symbol.index];
    (
        code | u64::from(symbol.extra_bits) << len,
        len + symbol.extra_bit_count,
    )
}
