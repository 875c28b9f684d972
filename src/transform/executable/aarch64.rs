//! Finds references in AArch64 code.
//!
//! An address is split between an ADRP, which loads its page into a register, and a later ADD, load
//! or store, which has its offset in the page. The scan tracks the registers that hold a page.

use std::sync::LazyLock;

use super::reference::{Field, Reference, read_entries, read_word};
use super::region::{AddressSpace, Region};

/// The high 10 bits of an instruction determine its class.
const CLASS_SHIFT: u32 = 22;
/// A call may overwrite registers 0 to 18.
const CALLER_SAVED_REGISTERS: u32 = (1 << 19) - 1;
const PAGE_LEN: u32 = 0x1000;

/// The properties of a class of instructions. Masks, with a bit for each register, let the scan
/// apply them without branches, which would be unpredictable.
#[derive(Clone, Copy)]
struct InstructionClass {
    field: Option<Field>,
    /// 1 if the instruction is a reference whatever the registers hold, else 0.
    always_refers: u32,
    /// All ones if the instruction is a reference when its base register holds a page.
    uses_page: u32,
    /// All ones if the instruction overwrites its destination register, and if that is with a page.
    writes_destination: u32,
    loads_page: u32,
    /// The other registers that the instruction may overwrite.
    clobbered_registers: u32,
}

static CLASSES: LazyLock<[InstructionClass; 1 << (32 - CLASS_SHIFT)]> = LazyLock::new(|| {
    std::array::from_fn(|bits| classify_instruction((bits as u32) << CLASS_SHIFT))
});

/// Appends the references in `bytes` to `references`.
pub(super) fn find_references(
    bytes: &[u8],
    region: &Region,
    space: &AddressSpace,
    references: &mut Vec<Reference>,
) {
    let classes = &*CLASSES;
    // For each register, its last page, and the index of that ADRP's reference while it is unused.
    let mut pages = [(0, None); 32];
    for index in find_candidates(bytes) {
        let index = index as usize;
        let word = read_word(bytes, index).unwrap_or(0);
        let Some(field) = classes[(word >> CLASS_SHIFT) as usize].field else {
            continue;
        };
        let address = region.get_address(index);
        let adr_immediate = extend_sign(word >> 5 << 2 | word >> 29 & 3, 21);
        let (target, origin) = match field {
            Field::Branch { low_bit, bit_count } => {
                let target = address.wrapping_add(extend_sign(word >> low_bit, bit_count) << 2);
                if !space.targets.contains(&target) {
                    continue;
                }
                (target, address)
            }
            Field::Page => {
                let page = (address & !(PAGE_LEN - 1)).wrapping_add(adr_immediate << 12);
                pages[(word & 31) as usize] = (page, Some(references.len()));
                (page, address)
            }
            Field::PageOffset { scale } => {
                let offset = (word >> 10 & 0xfff) << scale;
                if offset >= PAGE_LEN {
                    continue;
                }
                let (page, unused_adrp) = &mut pages[(word >> 5 & 31) as usize];
                if let Some(number) = unused_adrp.take() {
                    references[number].target = *page | offset;
                }
                (*page | offset, 0)
            }
            _ => (address.wrapping_add(adr_immediate), address),
        };
        references.push(Reference::new(index, field, target, origin));
    }
}

/// Returns the indices of the instructions that have a field, except for those with a page offset
/// whose base register holds no page.
fn find_candidates(bytes: &[u8]) -> Vec<u32> {
    let classes = &*CLASSES;
    let mut candidates = vec![0; bytes.len() / 4];
    let mut count = 0;
    let mut page_registers = 0_u32;
    for (index, [word]) in read_entries(bytes) {
        let class = &classes[(word >> CLASS_SHIFT) as usize];
        let has_page = (page_registers & class.uses_page) >> (word >> 5 & 31) & 1;
        candidates[count] = index as u32;
        count += (class.always_refers | has_page) as usize;
        let destination = 1 << (word & 31);
        page_registers &= !(destination & class.writes_destination | class.clobbered_registers);
        page_registers |= destination & class.loads_page;
    }
    candidates.truncate(count);
    candidates
}

fn classify_instruction(word: u32) -> InstructionClass {
    let to_mask = |condition: bool| u32::from(condition).wrapping_neg();
    let field = get_field(word);
    let has_page_offset = matches!(field, Some(Field::PageOffset { .. }));
    let is_data_processing = word & 0x1c00_0000 == 0x1000_0000 || word & 0x0e00_0000 == 0x0a00_0000;
    let is_integer_load = word & 0x0e40_0000 == 0x0840_0000;
    let is_call = word >> 26 == 0x25;
    InstructionClass {
        field,
        always_refers: u32::from(field.is_some() && !has_page_offset),
        uses_page: to_mask(has_page_offset),
        writes_destination: to_mask(is_data_processing || is_integer_load),
        loads_page: to_mask(field == Some(Field::Page)),
        clobbered_registers: to_mask(is_call) & CALLER_SAVED_REGISTERS,
    }
}

fn get_field(word: u32) -> Option<Field> {
    let create_branch = |low_bit, bit_count| Field::Branch { low_bit, bit_count };
    Some(match word >> 24 {
        // B and BL.
        0x14..=0x17 | 0x94..=0x97 => create_branch(0, 26),
        // B.cond, CBZ, CBNZ, and LDR of a literal.
        0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 | 0x18 | 0x58 | 0x1c | 0x5c | 0x9c => create_branch(5, 19),
        // TBZ and TBNZ.
        0x36 | 0x37 | 0xb6 | 0xb7 => create_branch(5, 14),
        _ if word & 0x9f00_0000 == 0x1000_0000 => Field::Adr,
        _ if word & 0x9f00_0000 == 0x9000_0000 => Field::Page,
        // ADD.
        _ if word & 0xffc0_0000 == 0x9100_0000 => Field::PageOffset { scale: 0 },
        // A load or a store of a 128-bit vector, and of any other size.
        _ if word & 0x3f80_0000 == 0x3d80_0000 => Field::PageOffset { scale: 4 },
        _ if word & 0x3b00_0000 == 0x3900_0000 => Field::PageOffset {
            scale: (word >> 30) as u8,
        },
        _ => return None,
    })
}

/// Interprets the low `bit_count` bits of `value` as a signed number.
fn extend_sign(value: u32, bit_count: u8) -> u32 {
    let unused_bits = 32 - bit_count;
    ((value << unused_bits).cast_signed() >> unused_bits).cast_unsigned()
}
