//! Masks the addresses in machine code, so that relinked code matches its old version.
//!
//! A rebuild changes nearly every call and reference to data, which leaves few equal blocks.
//! Masking replaces each such 4-byte *field* with [`PLACEHOLDER`]. Whether a byte is masked depends
//! only on its neighbours, so any range of a file can be masked by itself.
//!
//! Restoring does not detect fields: it replaces every placeholder with the next address of a list.
//! A false field, or a placeholder that the file itself contains, therefore only costs an address.

mod arm64;
mod x86;

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

use crate::concurrency::ObjectPool;
use crate::error::{ErrorKind, Result};
use crate::fs::{RandomAccessInput, ReadAt};

const FIELD_LEN: usize = 4;
/// Its bytes are distinct, so two occurrences never overlap.
const PLACEHOLDER: [u8; FIELD_LEN] = [0xf1, 0xd6, 0x9a, 0xce];
static PLACEHOLDER_FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(&PLACEHOLDER));
/// Bytes at a greater distance from a range do not affect how it is masked.
const CONTEXT_LEN: u64 = 4 * (arm64::MAX_PAIR_DISTANCE as u64 + 1);
/// Code has a field about every 40 bytes, and random data less than every 400.
const MAX_CODE_BYTES_PER_FIELD: usize = 160;

/// The instruction set whose fields are masked. The order of the variants is part of the wire
/// format.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Architecture {
    X86,
    Arm64,
}

impl Architecture {
    /// Returns `None` unless `sample` has as many fields as machine code. It must consist of whole
    /// aligned words of a file.
    pub(super) fn detect(sample: &[u8]) -> Option<Self> {
        let count_fields = |architecture: Self| {
            let mut field_count = 0;
            architecture.for_each_field(sample, |_| field_count += 1);
            (architecture, field_count)
        };
        [Self::X86, Self::Arm64]
            .map(count_fields)
            .into_iter()
            .filter(|&(_, field_count)| field_count > sample.len() / MAX_CODE_BYTES_PER_FIELD)
            .max_by_key(|&(_, field_count)| field_count)
            .map(|(architecture, _)| architecture)
    }

    fn for_each_field(self, bytes: &[u8], on_field: impl FnMut(usize)) {
        match self {
            Self::X86 => x86::for_each_field(bytes, on_field),
            Self::Arm64 => arm64::for_each_field(bytes, on_field),
        }
    }

    /// Adds or subtracts the `offset` of `field`, as `combine` does. The sum is an *address*, which
    /// is equal for all references to one target, and so compresses well.
    fn combine_offset(self, field: u32, offset: u64, combine: fn(u32, u32) -> u32) -> u32 {
        match self {
            Self::X86 => combine(field, offset as u32),
            Self::Arm64 => arm64::map_operand(field, offset as u32, combine),
        }
    }

    /// Appends to `addresses` the address that `original` has at each placeholder of `masked`. Both
    /// start at `offset`.
    pub(crate) fn extract_addresses(
        self,
        original: &[u8],
        masked: &[u8],
        offset: u64,
        addresses: &mut Vec<u8>,
    ) {
        for index in PLACEHOLDER_FINDER.find_iter(masked) {
            let field = original[index..].first_chunk();
            let field = u32::from_le_bytes(*field.expect("the slices have equal lengths"));
            let address = self.combine_offset(field, offset + index as u64, u32::wrapping_add);
            addresses.extend_from_slice(&address.to_be_bytes());
        }
    }

    /// Reverses [`extract_addresses`](Self::extract_addresses), and consumes the front of
    /// `addresses`. Placeholders remain once that is empty.
    pub(crate) fn restore_addresses(self, masked: &mut [u8], offset: u64, addresses: &mut &[u8]) {
        let mut index = 0;
        while let Some((address, rest)) = addresses.split_first_chunk()
            && let Some(distance) = PLACEHOLDER_FINDER.find(&masked[index..])
        {
            *addresses = rest;
            index += distance;
            let address = u32::from_be_bytes(*address);
            let field = self.combine_offset(address, offset + index as u64, u32::wrapping_sub);
            masked[index..][..FIELD_LEN].copy_from_slice(&field.to_le_bytes());
            index += FIELD_LEN;
        }
    }
}

/// Reads ranges of a file together with their masked form, in reused buffers.
#[derive(Default)]
pub(crate) struct MaskingReader {
    read_buffer: Vec<u8>,
    masked: Vec<u8>,
}

pub(crate) struct MaskedRange<'a> {
    pub(crate) original: &'a [u8],
    pub(crate) masked: &'a mut [u8],
}

impl MaskingReader {
    /// `range` must lie within `input`.
    pub(crate) fn read_range<'a>(
        &'a mut self,
        input: &'a RandomAccessInput,
        architecture: Architecture,
        range: Range<u64>,
    ) -> Result<MaskedRange<'a>> {
        let start = (range.start - range.start % FIELD_LEN as u64).saturating_sub(CONTEXT_LEN);
        let end = input.len().min(range.end + CONTEXT_LEN);
        let original = input.read_range(start..end, &mut self.read_buffer)?;
        let masked = &mut self.masked;
        masked.clear();
        masked.extend_from_slice(original);
        architecture.for_each_field(original, |index| {
            masked[index..][..FIELD_LEN].copy_from_slice(&PLACEHOLDER);
        });
        let indices = (range.start - start) as usize..(range.end - start) as usize;
        Ok(MaskedRange {
            original: &original[indices.clone()],
            masked: &mut masked[indices],
        })
    }
}

impl MaskedRange<'_> {
    /// Unmasks the fields that an end of the range cuts, since part of a placeholder cannot be
    /// restored. Returns the indices between those fields.
    pub(crate) fn unmask_partial_fields(&mut self) -> Range<usize> {
        let len = self.masked.len();
        let is_masked = |index: &usize| self.masked[*index] != self.original[*index];
        let is_in_placeholder = |index: &usize| {
            let nearby = index.saturating_sub(FIELD_LEN - 1)..len.min(index + FIELD_LEN);
            let mut windows = self.masked[nearby].array_windows();
            windows.any(|window| *window == PLACEHOLDER)
        };
        let is_partial = |index: &usize| is_masked(index) && !is_in_placeholder(index);
        let last_head_index = (0..len.min(FIELD_LEN - 1)).rfind(is_partial);
        let start = last_head_index.map_or(0, |index| index + 1);
        let mut tail = start.max(len.saturating_sub(FIELD_LEN - 1))..len;
        let end = tail.find(is_partial).unwrap_or(len);
        self.masked[..start].copy_from_slice(&self.original[..start]);
        self.masked[end..].copy_from_slice(&self.original[end..]);
        start..end
    }
}

/// Returns the masked form of `input`.
pub(super) fn mask_input<'a>(
    input: &'a RandomAccessInput,
    architecture: Architecture,
) -> RandomAccessInput<'a> {
    let reader = MaskedInput {
        input,
        architecture,
        readers: ObjectPool::default(),
    };
    RandomAccessInput::from_reader(Path::new(""), input.len(), reader)
}

struct MaskedInput<'a, 'b> {
    input: &'a RandomAccessInput<'b>,
    architecture: Architecture,
    readers: ObjectPool<MaskingReader>,
}

impl ReadAt for MaskedInput<'_, '_> {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.readers.with_object(|reader| {
            let range = offset..offset + buffer.len() as u64;
            match reader
                .get_or_insert_default()
                .read_range(self.input, self.architecture, range)
            {
                Ok(range) => buffer.copy_from_slice(range.masked),
                Err(error) => match error.into_kind() {
                    ErrorKind::Io(cause) => return Err(cause),
                    _ => return Err(io::ErrorKind::UnexpectedEof.into()),
                },
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns bytes in which fields, overlapping candidates and placeholders are all frequent.
    fn generate_dense_code(random: &mut fastrand::Rng, piece_count: usize) -> Vec<u8> {
        let pieces: [&[u8]; 13] = [
            &[0x01, 0, 0, 0x90],
            &[0x20, 0x20, 0, 0x91],
            &[0x01, 0, 0, 0x94],
            &[0xe8],
            &[0xe9],
            &[0x0f, 0x84],
            &[0x8d, 0x05],
            &[0x07, 0x05],
            &[0x00],
            &[0xff, 0xff],
            &PLACEHOLDER,
            &PLACEHOLDER[..2],
            &PLACEHOLDER[1..],
        ];
        (0..piece_count)
            .flat_map(|_| pieces[random.usize(..pieces.len())])
            .copied()
            .collect()
    }

    #[test]
    fn every_range_is_masked_as_in_the_whole_file_and_can_be_restored() {
        check_all_ranges(Architecture::X86);
        check_all_ranges(Architecture::Arm64);
    }

    fn check_all_ranges(architecture: Architecture) {
        let mut random = fastrand::Rng::with_seed(1);
        let bytes = generate_dense_code(&mut random, 3000);
        let mut expected = bytes.clone();
        architecture.for_each_field(&bytes, |index| {
            expected[index..][..FIELD_LEN].copy_from_slice(&PLACEHOLDER)
        });
        assert_ne!(expected, bytes);
        let input = RandomAccessInput::from_bytes(&bytes);
        let mut reader = MaskingReader::default();
        for start in 0..bytes.len() {
            let max_len = if start % 100 == 0 { 5000 } else { 24 };
            let end = bytes.len().min(start + random.usize(..max_len));
            let mut range = reader
                .read_range(&input, architecture, start as u64..end as u64)
                .unwrap();
            assert_eq!(range.masked, &expected[start..end], "{start}..{end}");
            let inner = range.unmask_partial_fields();
            assert_eq!(range.masked[inner.clone()], expected[start..][inner]);
            let offset = random.u64(..1 << 40);
            let mut addresses = Vec::new();
            architecture.extract_addresses(range.original, range.masked, offset, &mut addresses);
            let mut unused = &addresses[..];
            architecture.restore_addresses(range.masked, offset, &mut unused);
            assert_eq!(range.masked, &bytes[start..end], "{start}..{end}");
            assert!(unused.is_empty());
        }
    }

    #[test]
    fn only_code_has_an_architecture() {
        let mut random = fastrand::Rng::with_seed(2);
        let x86_code = [0x90, 0xe8, 1, 0, 0, 0].repeat(100);
        assert_eq!(Architecture::detect(&x86_code), Some(Architecture::X86));
        let arm64_code = [1, 0, 0, 0x94].repeat(100);
        assert_eq!(Architecture::detect(&arm64_code), Some(Architecture::Arm64));
        let mut bytes = vec![0; 100_000];
        random.fill(&mut bytes);
        assert_eq!(Architecture::detect(&bytes), None);
        assert_eq!(Architecture::detect(&[]), None);
    }
}
