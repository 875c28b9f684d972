//! Derives the regions of an executable from its headers.

use std::ops::Range;

use object::{Architecture, Object, ObjectKind, ObjectSection, SectionFlags, SectionKind, elf};

use super::go_tables::GoTables;
use crate::transform::executable::encoding::{
    BYTES_PER_REGION, MIN_EXECUTABLE_LEN, MIN_REGION_LEN,
};
use crate::transform::executable::go::get_descriptor_len;
use crate::transform::executable::region::{AddressSpace, MAX_REGION_LEN, Region, RegionKind};
use crate::transform::executable::tables::get_call_frame_len;

/// Sections are split into regions of this length, which are the units of parallel work. It is a
/// multiple of the entry length of every table.
const SPLIT_LEN: usize = 3 << 17;
/// Bounds the time for lookups by name.
const MAX_SECTION_COUNT: usize = 256;

/// Tests for the magic number of 64-bit little-endian ELF, of PE, or of 64-bit Mach-O.
pub(crate) fn is_executable(bytes: &[u8]) -> bool {
    let magic_numbers: [&[u8]; 3] = [b"\x7fELF\x02\x01", b"MZ", b"\xcf\xfa\xed\xfe"];
    bytes.len() >= MIN_EXECUTABLE_LEN && magic_numbers.iter().any(|magic| bytes.starts_with(magic))
}

/// The part of a section that is stored in the file.
pub(super) struct Section {
    pub(super) range: Range<usize>,
    pub(super) address: u32,
}

impl Section {
    /// `range` is relative to the section.
    fn get_part(&self, range: Range<usize>) -> Self {
        Self {
            address: self.address.wrapping_add(range.start as u32),
            range: self.range.start + range.start..self.range.start + range.end,
        }
    }
}

pub(super) struct Layout {
    pub(super) architecture: Architecture,
    pub(super) space: AddressSpace,
    /// Sorted by offset, and disjoint.
    pub(super) sections: Vec<Section>,
    /// Sorted by offset, and disjoint.
    pub(super) regions: Vec<Region>,
}

impl Layout {
    /// Returns `None` if `bytes` is not a supported, linked executable.
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        u32::try_from(bytes.len())
            .ok()
            .filter(|_| is_executable(bytes))?;
        let file = object::File::parse(bytes).ok()?;
        let architecture = file.architecture();
        if !matches!(architecture, Architecture::X86_64 | Architecture::Aarch64)
            || !matches!(file.kind(), ObjectKind::Executable | ObjectKind::Dynamic)
            || file.sections().nth(MAX_SECTION_COUNT).is_some()
        {
            return None;
        }
        let headers = Headers {
            space: find_address_space(&file)?,
            named_sections: NamedSections {
                symbol_names: file.section_by_name(".strtab"),
                dynamic_names: file.section_by_name(".dynstr"),
                dynamic_symbols: file.section_by_name(".dynsym"),
                go_types: file
                    .section_by_name(".gopclntab")
                    .and_then(|_| file.section_by_name(".rodata")),
            },
            file: &file,
        };
        let mut stored: Vec<_> = file
            .sections()
            .filter_map(|header| Some((headers.locate_section(&header, bytes.len())?, header)))
            .collect();
        stored.sort_by_key(|(section, _)| section.range.start);
        stored.dedup_by(|(next, _), (previous, _)| next.range.start < previous.range.end);
        let mut regions = Vec::new();
        for (section, header) in &stored {
            if let Some(tables) = GoTables::parse(&bytes[section.range.clone()]) {
                let base = tables.text_start.max(headers.space.code.start);
                let index = section.get_part(tables.index);
                let descriptors = section.get_part(tables.descriptors);
                split_section(
                    bytes,
                    &index,
                    RegionKind::GoFunctionIndex,
                    base,
                    &mut regions,
                );
                split_section(
                    bytes,
                    &descriptors,
                    RegionKind::GoFunctions,
                    base,
                    &mut regions,
                );
            } else if let Some((kind, base)) = headers.classify_section(header) {
                split_section(bytes, section, kind, base, &mut regions);
            }
        }
        regions.truncate(bytes.len() / BYTES_PER_REGION as usize);
        Some(Self {
            architecture,
            space: headers.space,
            sections: stored.into_iter().map(|(section, _)| section).collect(),
            regions,
        })
    }
}

struct Headers<'a> {
    file: &'a object::File<'a>,
    space: AddressSpace,
    named_sections: NamedSections<'a>,
}

/// The ELF sections that other sections have offsets into.
struct NamedSections<'a> {
    symbol_names: Option<object::Section<'a, 'a>>,
    dynamic_names: Option<object::Section<'a, 'a>>,
    dynamic_symbols: Option<object::Section<'a, 'a>>,
    go_types: Option<object::Section<'a, 'a>>,
}

impl Headers<'_> {
    fn locate_section(&self, header: &object::Section, file_len: usize) -> Option<Section> {
        let (offset, len) = header.file_range()?;
        let end = offset
            .checked_add(len)
            .filter(|&end| len > 0 && end <= file_len as u64)?;
        Some(Section {
            range: offset as usize..end as usize,
            address: self.get_address(header),
        })
    }

    /// A section that is not loaded gets an address after all others, so that the shift map covers
    /// it.
    fn get_address(&self, header: &object::Section) -> u32 {
        match (header.address(), header.file_range()) {
            (0, Some((offset, _))) => self.space.targets.end.wrapping_add(offset as u32),
            (address, _) => address as u32,
        }
    }

    /// Returns the kind and the base of the regions of a section, if it may have references.
    fn classify_section(&self, header: &object::Section) -> Option<(RegionKind, u32)> {
        let is_x86 = self.file.architecture() == Architecture::X86_64;
        let is_code = header.kind() == SectionKind::Text;
        let name = header.name_bytes().unwrap_or_default();
        if is_code && !is_x86 {
            return Some((RegionKind::Aarch64, 0));
        }
        match header.flags() {
            SectionFlags::Elf { sh_type, .. } => self.classify_elf_section(header, sh_type, name),
            SectionFlags::Coff { .. } => {
                let kind = match name {
                    _ if is_code => RegionKind::X86BaseRelative,
                    b".pdata" if is_x86 => RegionKind::Functions,
                    b".reloc" => RegionKind::BaseRelocations,
                    _ if name.starts_with(b".debug") || name.starts_with(b".zdebug") => {
                        return None;
                    }
                    _ => RegionKind::BaseRelativeData,
                };
                Some((kind, self.file.relative_address_base() as u32))
            }
            _ => match name {
                _ if is_code || name == b"__stubs" || name == b"__stub_helper" => Some((
                    if is_x86 {
                        RegionKind::X86
                    } else {
                        RegionKind::Aarch64
                    },
                    0,
                )),
                b"__cstring" | b"__eh_frame" | b"__gcc_except_tab" => None,
                // The low half of a chained pointer is an offset from the image's base.
                _ => Some((RegionKind::BaseRelativeData, 0)),
            },
        }
    }

    fn classify_elf_section(
        &self,
        header: &object::Section,
        section_type: elf::SectionType,
        name: &[u8],
    ) -> Option<(RegionKind, u32)> {
        let is_fixed = self.file.kind() == ObjectKind::Executable;
        let is_code = header.kind() == SectionKind::Text;
        let named = &self.named_sections;
        let get_base =
            |header: &Option<_>| header.as_ref().map_or(0, |header| self.get_address(header));
        Some(match (section_type, name) {
            _ if is_code && is_fixed && self.space.high_bits == 0 => (RegionKind::X86Absolute, 0),
            _ if is_code => (RegionKind::X86, 0),
            (elf::SHT_SYMTAB, _) => (RegionKind::Symbols, get_base(&named.symbol_names)),
            (elf::SHT_DYNSYM, _) => (RegionKind::Symbols, get_base(&named.dynamic_names)),
            (elf::SHT_RELA, _) => (RegionKind::Relocations, get_base(&named.dynamic_symbols)),
            (_, b".eh_frame") => (RegionKind::CallFrames, 0),
            (_, b".eh_frame_hdr") => (RegionKind::BaseRelativeData, header.address() as u32),
            (_, b".gcc_except_table") if !is_fixed => (RegionKind::SelfRelativeData, 0),
            (_, b".gcc_except_table" | b".note.stapsdt") => (RegionKind::BaseRelativeData, 0),
            // Go's type descriptors refer to each other by offsets.
            (_, b".rodata" | b".typelink") if named.go_types.is_some() => {
                (RegionKind::BaseRelativeData, get_base(&named.go_types))
            }
            _ if is_target(header) => (RegionKind::Data, 0),
            _ => return None,
        })
    }
}

/// Tests whether code or data may refer to the section of `header`.
fn is_target(header: &object::Section) -> bool {
    let is_metadata = matches!(header.flags(), SectionFlags::Elf { sh_type, .. } if matches!(
        sh_type,
        elf::SHT_NOTE | elf::SHT_STRTAB | elf::SHT_DYNSYM | elf::SHT_RELA | elf::SHT_HASH
            | elf::SHT_GNU_HASH | elf::SHT_GNU_VERSYM | elf::SHT_GNU_VERDEF | elf::SHT_GNU_VERNEED
    ));
    header.address() != 0 && !is_metadata && header.name_bytes() != Ok(b".interp")
}

/// Returns `None` if `file` has no code, or if its addresses differ in their high 32 bits.
fn find_address_space(file: &object::File) -> Option<AddressSpace> {
    let find_bounds = |predicate: fn(&object::Section) -> bool| {
        file.sections()
            .filter(predicate)
            .map(|header| header.address()..header.address().saturating_add(header.size()))
            .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
    };
    let targets = find_bounds(is_target)?;
    let code = find_bounds(|header| {
        is_target(header)
            && (header.kind() == SectionKind::Text || header.name_bytes() == Ok(b"__stubs"))
    })?;
    (targets.start >> 32 == targets.end >> 32).then_some(AddressSpace {
        high_bits: (targets.start >> 32) as u32,
        targets: targets.start as u32..targets.end as u32,
        code: code.start as u32..code.end as u32,
    })
}

fn split_section(
    bytes: &[u8],
    section: &Section,
    kind: RegionKind,
    base: u32,
    regions: &mut Vec<Region>,
) {
    // Pointers are aligned by address, and found at aligned indices of a region.
    let mut start = section.range.start;
    if kind == RegionKind::Data {
        start += section.address.wrapping_neg() as usize % 8;
    }
    while let Some(remaining) = bytes.get(start..section.range.end) {
        let len = match kind {
            RegionKind::CallFrames => sum_record_lens(remaining, get_call_frame_len),
            RegionKind::GoFunctions => sum_record_lens(remaining, get_descriptor_len),
            RegionKind::BaseRelocations => remaining.len(),
            _ => remaining.len().min(SPLIT_LEN),
        };
        if !(MIN_REGION_LEN as usize..=MAX_REGION_LEN as usize).contains(&len) {
            return;
        }
        regions.push(Region {
            kind,
            offset: start as u32,
            len: len as u32,
            address: section
                .address
                .wrapping_add((start - section.range.start) as u32),
            base,
        });
        start += len;
    }
}

/// Returns the length of the complete records at the start of `bytes`, up to about [`SPLIT_LEN`].
fn sum_record_lens(bytes: &[u8], get_record_len: fn(&[u8]) -> Option<usize>) -> usize {
    let mut len = 0;
    while len < SPLIT_LEN
        && let Some(record_len) = get_record_len(&bytes[len..])
    {
        len += record_len;
    }
    len
}
