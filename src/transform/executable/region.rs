//! The description of an executable that finding its references requires.

use std::ops::Range;

/// Bounds the memory for the references of one region.
pub(super) const MAX_REGION_LEN: u32 = 1 << 20;

/// Selects how references are found. The discriminants are part of the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RegionKind {
    /// Position-independent x86-64 code.
    X86 = 0,
    /// x86-64 code that also has 32-bit absolute addresses.
    X86Absolute = 1,
    /// x86-64 code that also has offsets from `base`.
    X86BaseRelative = 2,
    Aarch64 = 3,
    /// Jump tables and 64-bit pointers.
    Data = 4,
    /// Like `Data`, and 32-bit offsets from `base`.
    BaseRelativeData = 5,
    /// 32-bit offsets from their own address.
    SelfRelativeData = 6,
    /// The records of `.eh_frame`.
    CallFrames = 7,
    /// ELF symbols, whose string table is at `base`.
    Symbols = 8,
    /// ELF relocations with addends, whose symbol table is at `base`.
    Relocations = 9,
    /// PE's `.pdata` for x86-64, with offsets from `base`.
    Functions = 10,
    /// PE's `.reloc`, with offsets from `base`.
    BaseRelocations = 11,
    /// Go's table of functions, with offsets from `base`.
    GoFunctionIndex = 12,
    /// Go's function descriptors, with offsets from `base`.
    GoFunctions = 13,
}

impl RegionKind {
    /// Indexed by discriminant.
    pub(super) const ALL: [Self; 14] = [
        Self::X86,
        Self::X86Absolute,
        Self::X86BaseRelative,
        Self::Aarch64,
        Self::Data,
        Self::BaseRelativeData,
        Self::SelfRelativeData,
        Self::CallFrames,
        Self::Symbols,
        Self::Relocations,
        Self::Functions,
        Self::BaseRelocations,
        Self::GoFunctionIndex,
        Self::GoFunctions,
    ];

    pub(super) fn is_code(self) -> bool {
        matches!(
            self,
            Self::X86 | Self::X86Absolute | Self::X86BaseRelative | Self::Aarch64
        )
    }
}

/// A range of an executable whose references are found by one rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Region {
    pub(super) kind: RegionKind,
    /// The offset in the executable.
    pub(super) offset: u32,
    pub(super) len: u32,
    pub(super) address: u32,
    /// An address whose meaning depends on `kind`.
    pub(super) base: u32,
}

impl Region {
    pub(super) fn range(&self) -> Range<usize> {
        self.offset as usize..self.offset as usize + self.len as usize
    }

    /// Returns the address of the byte at `index` in the region.
    pub(super) fn get_address(&self, index: usize) -> u32 {
        self.address.wrapping_add(index as u32)
    }
}

/// The addresses of an executable. An address is the low 32 bits of a virtual address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct AddressSpace {
    /// The high 32 bits of every virtual address.
    pub(super) high_bits: u32,
    /// The addresses that a reference may have as its target.
    pub(super) targets: Range<u32>,
    /// The addresses that a branch or a jump table may have as its target.
    pub(super) code: Range<u32>,
}
