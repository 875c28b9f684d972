//! The indexes and items that start each request and each reply.

use std::io::Read;

use bitflags::bitflags;

use super::negotiation::{Capabilities, Parameters};
use super::numbers::{ReadWire, WriteWire};
use crate::fs::Kind;
use crate::sync::error::Error;
use crate::sync::event::{Action, Differences};
use crate::sync::line_reader::MAX_PATH_LEN;

const DONE: i32 = -1;
const LISTS_END: i32 = -2;
const DELETION_COUNTS: i32 = -3;
/// The marker of directory 0. Later directories count down from it.
const FIRST_DIRECTORY: i32 = -101;

const NEGATIVE_PREFIX: u8 = 0xff;
const LONG_PREFIX: u8 = 0xfe;
/// After [`LONG_PREFIX`], this bit marks an absolute value instead of a 15-bit difference.
const ABSOLUTE_BIT: u8 = 0x80;

/// What follows in the data stream.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Marker {
    /// An item for the entry with this index.
    Entry(u32),
    /// The end of the oldest open file list, or of a phase.
    Done,
    /// The file list of the directory with this number.
    List(u32),
    /// No further file list follows.
    ListsEnd,
    DeletionCounts,
}

/// One direction's markers. From protocol 30 on, each is relative to the last of the same sign.
pub(crate) struct IndexCodec {
    is_relative: bool,
    previous_positive: i32,
    /// The absolute value.
    previous_negative: i32,
}

impl IndexCodec {
    pub(crate) fn new(version: u8) -> Self {
        Self {
            is_relative: version >= 30,
            previous_positive: -1,
            previous_negative: 1,
        }
    }

    pub(super) fn encode(&mut self, marker: Marker, output: &mut Vec<u8>) {
        let value = match marker {
            Marker::Entry(index) => index as i32,
            Marker::Done => DONE,
            Marker::List(number) => FIRST_DIRECTORY - number as i32,
            Marker::ListsEnd => LISTS_END,
            Marker::DeletionCounts => DELETION_COUNTS,
        };
        let previous = match value {
            _ if !self.is_relative => return output.put_u32(value as u32),
            DONE => return output.put_u8(0),
            0.. => &mut self.previous_positive,
            _ => {
                output.put_u8(NEGATIVE_PREFIX);
                &mut self.previous_negative
            }
        };
        let magnitude = value.abs();
        match i64::from(magnitude) - i64::from(std::mem::replace(previous, magnitude)) {
            difference @ 1..0xfe => output.put_u8(difference as u8),
            difference @ 0..0x8000 => {
                output.put_u8(LONG_PREFIX);
                output.put_bytes(&(difference as u16).to_be_bytes());
            }
            _ => {
                let [low, second, third, high] = magnitude.to_le_bytes();
                output.put_bytes(&[LONG_PREFIX, high | ABSOLUTE_BIT, low, second, third]);
            }
        }
    }

    pub(crate) fn decode(&mut self, input: &mut impl Read) -> Result<Marker, Error> {
        let value = if self.is_relative {
            self.decode_relative(input)?
        } else {
            input.read_u32()? as i32
        };
        Ok(match value {
            0.. => Marker::Entry(value as u32),
            DONE => Marker::Done,
            LISTS_END => Marker::ListsEnd,
            DELETION_COUNTS => Marker::DeletionCounts,
            ..=FIRST_DIRECTORY => Marker::List(value.abs_diff(FIRST_DIRECTORY)),
            _ => return Err(Error::protocol(format_args!("invalid index {value}"))),
        })
    }

    fn decode_relative(&mut self, input: &mut impl Read) -> Result<i32, Error> {
        let (first, previous, sign) = match input.read_u8()? {
            0 => return Ok(DONE),
            NEGATIVE_PREFIX => (input.read_u8()?, &mut self.previous_negative, -1),
            first => (first, &mut self.previous_positive, 1),
        };
        let magnitude = if first != LONG_PREFIX {
            previous.checked_add(first.into())
        } else {
            match input.read_fixed()? {
                [high @ ..ABSOLUTE_BIT, low] => {
                    previous.checked_add(u16::from_be_bytes([high, low]).into())
                }
                [high, low] => {
                    let [second, third] = input.read_fixed()?;
                    Some(i32::from_le_bytes([
                        low,
                        second,
                        third,
                        high & !ABSOLUTE_BIT,
                    ]))
                }
            }
        };
        *previous = magnitude
            .filter(|&magnitude| magnitude >= 0)
            .ok_or_else(|| Error::protocol("an index is negative, or exceeds 31 bits"))?;
        Ok(sign * *previous)
    }
}

bitflags! {
    /// What the receiver does with an entry, and how the entry differed.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub(crate) struct ItemFlags: u16 {
        const ACCESS_TIME = 1 << 0;
        const CONTENT = 1 << 1;
        /// For a symlink, this bit instead means that its time could not be set.
        const SIZE = 1 << 2;
        const TIME = 1 << 3;
        const PERMISSIONS = 1 << 4;
        const OWNER = 1 << 5;
        const GROUP = 1 << 6;
        const ACL = 1 << 7;
        const XATTRS = 1 << 8;
        const HAS_BASIS_TYPE = 1 << 11;
        const HAS_NAME = 1 << 12;
        const NEW = 1 << 13;
        const LOCAL_CHANGE = 1 << 14;
        const TRANSFER = 1 << 15;
    }
}

const DIFFERENCE_FLAGS: [(Differences, ItemFlags); 10] = [
    (Differences::NEW, ItemFlags::NEW),
    (Differences::CONTENT, ItemFlags::CONTENT),
    (Differences::SIZE, ItemFlags::SIZE),
    (Differences::TIME, ItemFlags::TIME),
    (Differences::PERMISSIONS, ItemFlags::PERMISSIONS),
    (Differences::OWNER, ItemFlags::OWNER),
    (Differences::GROUP, ItemFlags::GROUP),
    (Differences::ACL, ItemFlags::ACL),
    (Differences::XATTRS, ItemFlags::XATTRS),
    (Differences::ACCESS_TIME, ItemFlags::ACCESS_TIME),
];

impl ItemFlags {
    pub(crate) fn from_change(action: Action, differences: Differences) -> Self {
        let action_flags = match action {
            Action::Transferred => Self::TRANSFER,
            Action::Created => Self::LOCAL_CHANGE,
            Action::Linked => Self::LOCAL_CHANGE | Self::HAS_NAME,
            Action::Kept | Action::Deleted => Self::empty(),
        };
        let pairs = DIFFERENCE_FLAGS.into_iter();
        pairs
            .filter(|&(difference, _)| differences.has(difference))
            .fold(action_flags, |flags, (_, flag)| flags | flag)
    }

    pub(crate) fn to_action(self) -> Action {
        if self.contains(Self::TRANSFER) {
            Action::Transferred
        } else if self.contains(Self::LOCAL_CHANGE | Self::HAS_NAME) {
            Action::Linked
        } else if self.contains(Self::LOCAL_CHANGE) {
            Action::Created
        } else {
            Action::Kept
        }
    }

    pub(crate) fn to_differences(mut self, kind: Kind) -> Differences {
        if self.contains(Self::NEW) {
            return Differences::NEW;
        }
        if kind != Kind::File {
            self.remove(Self::SIZE);
        }
        let pairs = DIFFERENCE_FLAGS.into_iter();
        pairs.fold(Differences::default(), |differences, (difference, flag)| {
            differences.with(difference, self.contains(flag))
        })
    }

    /// Returns true if a list of extended attributes follows the item.
    pub(crate) fn has_xattr_list(self, parameters: &Parameters) -> bool {
        let omits_hard_links = parameters.version >= 31
            && !parameters
                .capabilities
                .contains(Capabilities::HARD_LINK_XATTRS);
        parameters.has_xattrs
            && parameters.has_content
            && self.contains(Self::XATTRS)
            && !(omits_hard_links && self.to_action() == Action::Linked)
    }
}

/// The start of a receiver's request, which the sender repeats in its reply.
#[derive(Clone)]
pub(crate) struct ItemHeader {
    pub(crate) index: u32,
    pub(crate) flags: ItemFlags,
    /// Where the receiver has found the basis.
    pub(crate) basis_type: u8,
    /// The path that a hard link refers to, or the name of a basis.
    pub(crate) name: Vec<u8>,
}

impl ItemHeader {
    /// The basis is the file that is being replaced.
    pub(crate) const DESTINATION_BASIS: u8 = 0x80;
    /// The basis is a partial file.
    pub(crate) const PARTIAL_BASIS: u8 = 0x81;

    pub(crate) fn new(index: u32, flags: ItemFlags) -> Self {
        Self {
            index,
            flags,
            basis_type: Self::DESTINATION_BASIS,
            name: Vec::new(),
        }
    }

    /// Reads what follows the marker of the entry `index`.
    pub(crate) fn decode_details(index: u32, input: &mut impl Read) -> Result<Self, Error> {
        let mut item = Self::new(index, ItemFlags::from_bits_retain(input.read_u16()?));
        if item.flags.contains(ItemFlags::HAS_BASIS_TYPE) {
            item.basis_type = input.read_u8()?;
        }
        if item.flags.contains(ItemFlags::HAS_NAME) {
            item.name = input.read_string(MAX_PATH_LEN, "the name in an item")?;
        }
        Ok(item)
    }

    pub(super) fn encode_details(&self, output: &mut Vec<u8>) {
        output.put_u16(self.flags.bits());
        if self.flags.contains(ItemFlags::HAS_BASIS_TYPE) {
            output.put_u8(self.basis_type);
        }
        if self.flags.contains(ItemFlags::HAS_NAME) {
            output.put_string(&self.name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markers_round_trip_in_any_order() {
        let mut random = fastrand::Rng::with_seed(1);
        let markers: Vec<Marker> = (0..2000)
            .map(|_| {
                let number = random.u32(..1 << 30) >> random.u32(..31);
                let markers = [
                    Marker::Entry(number),
                    Marker::List(number),
                    Marker::Done,
                    Marker::ListsEnd,
                    Marker::DeletionCounts,
                ];
                random.choice(markers).unwrap()
            })
            .collect();
        for version in [29, 30] {
            let mut bytes = Vec::new();
            let mut encoder = IndexCodec::new(version);
            for &marker in &markers {
                encoder.encode(marker, &mut bytes);
            }
            let mut reader = &bytes[..];
            let mut decoder = IndexCodec::new(version);
            for &marker in &markers {
                assert_eq!(decoder.decode(&mut reader).unwrap(), marker);
            }
        }
    }
}
