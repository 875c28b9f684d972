//! The serialized form of [`Predictions`]. Similar values are adjacent, so that they compress well.

use std::ops::Range;

use super::prediction::{Prediction, Predictions};
use super::region::{AddressSpace, MAX_REGION_LEN, Region, RegionKind};
use super::shift_map::ShiftEntry;
use crate::format::fields::{decode_zigzag, encode_zigzag, read_varint, write_varint};
use crate::format::{DecodeError, check_range};

// These limits keep the memory of any predictions within a small multiple of the old data's length.
pub(super) const MIN_EXECUTABLE_LEN: usize = 256;
pub(super) const MIN_REGION_LEN: u32 = 16;
/// An executable has at most one region, and one shift entry, per this many bytes.
pub(super) const BYTES_PER_REGION: u32 = 64;
pub(super) const BYTES_PER_SHIFT_ENTRY: u32 = 16;
/// A region has at most one reference, and so one run, per this many bytes.
const BYTES_PER_RUN: u32 = 4;

const MAX_U32: u64 = u32::MAX as u64;

impl Predictions {
    pub(crate) fn encode(&self, output: &mut Vec<u8>) {
        write_varint(output, self.len() as u64);
        let mut position = 0;
        for prediction in &self.executables {
            write_varint(output, (prediction.range.start - position) as u64);
            position = prediction.range.end;
            encode_prediction(prediction, output);
        }
    }

    /// Consumes predictions for old data of `old_len` bytes from the front of `input`.
    pub(crate) fn decode(input: &mut &[u8], old_len: usize) -> Result<Self, DecodeError> {
        let max_count = (old_len / MIN_EXECUTABLE_LEN) as u64;
        let count = check_range(read_varint(input)?, 0..=max_count, "too many executables")?;
        let mut executables = Vec::new();
        let mut position = 0;
        for _ in 0..count {
            let max_gap = (old_len - position) as u64;
            let reason = "executable starts past the end of the old data";
            position += check_range(read_varint(input)?, 0..=max_gap, reason)? as usize;
            let valid_lens = MIN_EXECUTABLE_LEN as u64..=MAX_U32.min((old_len - position) as u64);
            let len = check_range(read_varint(input)?, valid_lens, "invalid executable length")?;
            executables.push(decode_prediction(input, position..position + len as usize)?);
            position += len as usize;
        }
        Ok(Self { executables })
    }
}

/// Writes all of `prediction` but its position.
pub(super) fn encode_prediction(prediction: &Prediction, output: &mut Vec<u8>) {
    let mut write = |value: u32| write_varint(output, value.into());
    let AddressSpace {
        high_bits,
        targets,
        code,
    } = &prediction.space;
    write(prediction.range.len() as u32);
    for value in [*high_bits, targets.start, targets.end, code.start, code.end] {
        write(value);
    }
    write(prediction.regions.len() as u32);
    let mut position = 0;
    for (region, runs) in prediction.regions.iter().zip(&prediction.change_runs) {
        write(region.kind as u32);
        write(region.offset - position);
        write(region.len);
        write(region.address.wrapping_sub(region.offset));
        write(region.base);
        write(runs.len() as u32);
        runs.iter().copied().for_each(&mut write);
        position = region.offset + region.len;
    }
    write(prediction.shifts.len() as u32);
    let mut previous_start = 0;
    for entry in &prediction.shifts {
        write(entry.start - previous_start);
        previous_start = entry.start;
    }
    let mut history = ShiftHistory::default();
    for entry in &prediction.shifts {
        write_varint(output, history.encode_shift(entry.shift));
    }
}

fn decode_prediction(input: &mut &[u8], range: Range<usize>) -> Result<Prediction, DecodeError> {
    let len = range.len() as u32;
    let space = AddressSpace {
        high_bits: read_address(input)?,
        targets: read_address(input)?..read_address(input)?,
        code: read_address(input)?..read_address(input)?,
    };
    let mut regions = Vec::new();
    let mut change_runs = Vec::new();
    let mut position = 0;
    for _ in 0..read_u32(input, 0, len / BYTES_PER_REGION, "too many regions")? {
        let region = decode_region(input, position..len)?;
        let run_count = read_u32(input, 0, region.len / BYTES_PER_RUN, "too many runs")?;
        let runs = (0..run_count).map(|_| read_u32(input, 0, region.len, "run exceeds its region"));
        change_runs.push(runs.collect::<Result<_, _>>()?);
        regions.push(region);
        position = region.offset + region.len;
    }
    let mut shifts = Vec::new();
    let mut start = 0;
    for _ in 0..read_u32(
        input,
        0,
        len / BYTES_PER_SHIFT_ENTRY,
        "too many shift entries",
    )? {
        start += read_u32(
            input,
            1,
            u32::MAX - start,
            "invalid distance between shift entries",
        )?;
        shifts.push(ShiftEntry { start, shift: 0 });
    }
    let mut history = ShiftHistory::default();
    for entry in &mut shifts {
        let max_code = RECENT_SHIFT_COUNT as u64 + MAX_U32;
        let code = check_range(read_varint(input)?, 0..=max_code, "invalid shift code")?;
        entry.shift = history.decode_shift(code);
    }
    Ok(Prediction {
        range,
        space,
        regions,
        change_runs,
        shifts,
    })
}

/// Reads a region that must lie within the offsets `available`.
fn decode_region(input: &mut &[u8], available: Range<u32>) -> Result<Region, DecodeError> {
    let max_kind = RegionKind::ALL.len() as u32 - 1;
    let kind = RegionKind::ALL[read_u32(input, 0, max_kind, "unknown region kind")? as usize];
    let reason = "region starts past the end of its executable";
    let offset = available.start + read_u32(input, 0, available.end - available.start, reason)?;
    let max_len = MAX_REGION_LEN.min(available.end - offset);
    Ok(Region {
        kind,
        offset,
        len: read_u32(input, MIN_REGION_LEN, max_len, "invalid region length")?,
        address: read_address(input)?.wrapping_add(offset),
        base: read_address(input)?,
    })
}

fn read_address(input: &mut &[u8]) -> Result<u32, DecodeError> {
    read_u32(input, 0, u32::MAX, "address exceeds 32 bits")
}

fn read_u32(
    input: &mut &[u8],
    min: u32,
    max: u32,
    reason: &'static str,
) -> Result<u32, DecodeError> {
    Ok(check_range(read_varint(input)?, min.into()..=max.into(), reason)? as u32)
}

const RECENT_SHIFT_COUNT: usize = 16;

/// The most recently used shifts, the latest first. A shift is encoded as its index in this list,
/// or else as its difference from the latest.
#[derive(Default)]
struct ShiftHistory([u32; RECENT_SHIFT_COUNT]);

impl ShiftHistory {
    fn encode_shift(&mut self, shift: u32) -> u64 {
        let index = self.0.iter().position(|&recent| recent == shift);
        let difference = shift.wrapping_sub(self.0[0]).cast_signed();
        let zigzag = encode_zigzag(difference.into());
        let code = index.map_or(RECENT_SHIFT_COUNT as u64 + zigzag, |index| index as u64);
        self.decode_shift(code);
        code
    }

    fn decode_shift(&mut self, code: u64) -> u32 {
        let (index, shift) = match code.checked_sub(RECENT_SHIFT_COUNT as u64) {
            None => (code as usize, self.0[code as usize]),
            Some(zigzag) => {
                let difference = decode_zigzag(zigzag) as u32;
                (RECENT_SHIFT_COUNT - 1, self.0[0].wrapping_add(difference))
            }
        };
        self.0.copy_within(..index, 1);
        self.0[0] = shift;
        shift
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An executable of 256 bytes, with one region of one run, and two shift entries.
    const VALID_FIELDS: [u64; 21] = [
        1, 0, 256, 0, 0, 900, 0, 900, 1, 0, 0, 16, 0, 0, 1, 1, 2, 5, 5, 20, 1,
    ];

    fn decode_fields(fields: [u64; 21]) -> Result<Predictions, DecodeError> {
        let mut bytes = Vec::new();
        for field in fields {
            write_varint(&mut bytes, field);
        }
        Predictions::decode(&mut &bytes[..], 300)
    }

    #[test]
    fn encoding_inverts_decoding() {
        let predictions = decode_fields(VALID_FIELDS).unwrap();
        let expected = [(5, 2), (10, 0)].map(|(start, shift)| ShiftEntry { start, shift });
        assert_eq!(predictions.executables[0].shifts, expected);
        let mut bytes = Vec::new();
        predictions.encode(&mut bytes);
        assert_eq!(
            Predictions::decode(&mut &bytes[..], 300).unwrap(),
            predictions
        );
    }

    #[test]
    fn each_limit_is_reported_with_the_value() {
        for (index, value, reason) in [
            (0, 2, "too many executables"),
            (1, 301, "executable starts past the end"),
            (2, 255, "invalid executable length"),
            (2, 301, "invalid executable length"),
            (5, 1 << 32, "address exceeds 32 bits"),
            (8, 5, "too many regions"),
            (9, 14, "unknown region kind"),
            (10, 257, "region starts past the end"),
            (11, 15, "invalid region length"),
            (11, 257, "invalid region length"),
            (14, 5, "too many runs"),
            (15, 17, "run exceeds its region"),
            (16, 17, "too many shift entries"),
            (17, 0, "invalid distance"),
            (18, MAX_U32 - 4, "invalid distance"),
            (19, MAX_U32 + 17, "invalid shift code"),
        ] {
            let mut fields = VALID_FIELDS;
            fields[index] = value;
            let message = decode_fields(fields).unwrap_err().to_string();
            assert!(
                message.starts_with(reason) && message.contains(&format!("found {value},")),
                "{message}"
            );
        }
    }
}
