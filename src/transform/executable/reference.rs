//! A reference: a field in a 32-bit word that encodes a target address relative to an origin.

/// The length of an ELF symbol, and of an ELF relocation with an addend.
pub(super) const ELF_ENTRY_LEN: usize = 24;

/// The position and the encoding of a reference within its little-endian word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Field {
    /// The whole word, in bytes.
    Word,
    /// The whole word, in ELF symbols.
    SymbolIndex,
    /// AArch64: `bit_count` bits from `low_bit` up, in instructions.
    Branch { low_bit: u8, bit_count: u8 },
    /// AArch64: the immediate of ADR, in bytes.
    Adr,
    /// AArch64: the immediate of ADRP, in pages of 4 KiB.
    Page,
    /// AArch64: the offset of the target in its page, in units of 2^`scale` bytes.
    PageOffset { scale: u8 },
}

impl Field {
    /// Returns the bits of the word that belong to the field.
    pub(super) fn get_mask(self) -> u32 {
        match self {
            Self::Word | Self::SymbolIndex => u32::MAX,
            Self::Branch { low_bit, bit_count } => ((1 << bit_count) - 1) << low_bit,
            Self::Adr | Self::Page => 0x60ff_ffe0,
            Self::PageOffset { .. } => 0x003f_fc00,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Reference {
    /// The offset of the word in its region.
    pub(super) index: u32,
    pub(super) field: Field,
    pub(super) target: u32,
    /// 0 for an absolute reference.
    pub(super) origin: u32,
}

impl Reference {
    pub(super) fn new(index: usize, field: Field, target: u32, origin: u32) -> Self {
        Self {
            index: index as u32,
            field,
            target,
            origin,
        }
    }

    /// Returns the reference for a whole word whose `value` is an offset from `origin`.
    pub(super) fn from_offset(index: usize, origin: u32, value: u32) -> Self {
        Self::new(index, Field::Word, origin.wrapping_add(value), origin)
    }

    /// Returns `word` as it is after the target and the origin have moved by the given shifts.
    #[inline]
    pub(super) fn relocate_word(&self, word: u32, target_shift: u32, origin_shift: u32) -> u32 {
        let change = target_shift.wrapping_sub(origin_shift);
        if self.field == Field::Word {
            return word.wrapping_add(change);
        }
        let target = self.target.wrapping_add(target_shift);
        let origin = self.origin.wrapping_add(origin_shift);
        let distance = target.wrapping_sub(origin);
        let encode_adr = |value: u32| (value & 3) << 29 | (value >> 2 & 0x7ffff) << 5;
        let bits = match self.field {
            Field::Word | Field::SymbolIndex => distance / ELF_ENTRY_LEN as u32,
            Field::Branch { low_bit, .. } => distance >> 2 << low_bit,
            Field::Adr => encode_adr(distance),
            Field::Page => encode_adr((target >> 12).wrapping_sub(origin >> 12)),
            Field::PageOffset { scale } => (target & 0xfff) >> scale << 10,
        };
        let mask = self.field.get_mask();
        word & !mask | bits & mask
    }
}

/// Returns the little-endian word at `index`, or `None` if it is not within `bytes`.
#[inline]
pub(super) fn read_word(bytes: &[u8], index: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(index..)?.first_chunk()?))
}

/// Replaces the little-endian word at `index`, if it is within `bytes`, with `update` of it.
#[inline]
pub(super) fn update_word(bytes: &mut [u8], index: usize, update: impl FnOnce(u32) -> u32) {
    if let Some(word) = bytes.get_mut(index..).and_then(<[u8]>::first_chunk_mut) {
        *word = update(u32::from_le_bytes(*word)).to_le_bytes();
    }
}

/// Returns the index and the words of each complete entry of `N` words in `bytes`.
pub(super) fn read_entries<const N: usize>(
    bytes: &[u8],
) -> impl Iterator<Item = (usize, [u32; N])> {
    let entries = bytes.as_chunks::<4>().0.as_chunks::<N>().0.iter();
    entries
        .enumerate()
        .map(|(number, entry)| (4 * N * number, entry.map(u32::from_le_bytes)))
}
