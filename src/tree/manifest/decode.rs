//! Decodes and validates an untrusted manifest.

use std::fmt;

use super::columns::{Columns, new_type, old_type};
use super::model::{
    Attributes, Digests, Entry, FileSource, Manifest, NewContent, NewEntry, OldEntry,
};
use crate::format::fields::{decode_zigzag, expect_empty, read_array, read_bytes, read_varint};
use crate::format::{DecodeError, MAX_FILE_LEN, check_range};
use crate::fs::Time;
use crate::printable::Printable;
use crate::tree::paths::{MAX_ENTRY_COUNT, MAX_NAME_LEN, MAX_PATH_LEN, Paths, ROOT};

type Result<T> = std::result::Result<T, DecodeError>;

fn create_error(reason: &'static str, detail: impl fmt::Display) -> DecodeError {
    DecodeError::new(reason, format_args!("{detail}"))
}

pub(super) fn decode_manifest(mut input: &[u8]) -> Result<Manifest> {
    let digests = Digests {
        old: read_array(&mut input)?,
        new: read_array(&mut input)?,
        independent: read_array(&mut input)?,
    };
    let mut decoder = Decoder::default();
    for column in decoder.columns.as_ordered_mut() {
        let len = read_varint(&mut input)?;
        *column = read_bytes(&mut input, len)?;
    }
    let types = std::mem::take(&mut decoder.columns.types);
    expect_empty(input)?;
    let reason = "invalid number of tree entries";
    check_range(types.len() as u64, 1..=MAX_ENTRY_COUNT as u64, reason)?;
    let mut paths = Paths::new();
    for &type_codes in types {
        let entry = decoder.read_entry(&mut paths, type_codes)?;
        decoder.entries.push(entry);
    }
    for column in decoder.columns.as_ordered_mut() {
        expect_empty(column)?;
    }
    check_old_copies(&decoder.entries)?;
    Ok(Manifest {
        digests,
        ..Manifest::new(paths, decoder.entries)
    })
}

#[derive(Default)]
struct Decoder<'a> {
    columns: Columns<&'a [u8]>,
    entries: Vec<Entry>,
    previous_reference: i64,
    previous_mtime: Time,
    payload_len: u64,
}

impl Decoder<'_> {
    fn read_entry(&mut self, paths: &mut Paths, type_codes: u8) -> Result<Entry> {
        let index = self.entries.len();
        let entry = Entry {
            old: self.read_old_entry(type_codes >> 4)?,
            new: self.read_new_entry(type_codes & 15)?,
        };
        let is_valid = if index == ROOT {
            entry.old == Some(OldEntry::Directory) && entry.is_new_directory()
        } else {
            self.read_path(paths)?;
            let parent = &self.entries[paths.parent(index)];
            (entry.old.is_some() || entry.new.is_some())
                && (entry.old.is_none() || parent.old == Some(OldEntry::Directory))
                && (entry.new.is_none() || parent.is_new_directory())
                && (entry.source() != Some(FileSource::Kept) || entry.old_tag().is_some())
        };
        if !is_valid {
            let reason = "entry types contradict each other or those of the parent";
            return Err(create_error(
                reason,
                format_args!("entry {index} has types {type_codes:#04x}"),
            ));
        }
        Ok(entry)
    }

    fn read_path(&mut self, paths: &mut Paths) -> Result<()> {
        let columns = &mut self.columns;
        let depth =
            read_number(&mut columns.depths, MAX_PATH_LEN as u64, "invalid depth")? as usize;
        let previous_name = paths.previous_name(depth);
        let reason = "prefix is longer than the previous name";
        let prefix_len = read_number(&mut columns.prefixes, previous_name.len() as u64, reason)?;
        let suffix = read_string(&mut columns.suffixes, MAX_NAME_LEN)?;
        let name = [&previous_name[..prefix_len as usize], suffix].concat();
        paths.push(depth, &name).map_err(|reason| {
            create_error(
                reason,
                format_args!("\"{}\" at depth {depth}", Printable(&name)),
            )
        })
    }

    fn read_old_entry(&mut self, type_code: u8) -> Result<Option<OldEntry>> {
        Ok(Some(match type_code {
            old_type::ABSENT => return Ok(None),
            old_type::DIRECTORY => OldEntry::Directory,
            old_type::FIFO => OldEntry::Fifo,
            old_type::SYMLINK => OldEntry::Symlink(self.read_target()?),
            old_type::FILE | old_type::BASIS_FILE => OldEntry::File {
                tag: read_array(&mut self.columns.tags)?,
                is_basis: type_code == old_type::BASIS_FILE,
            },
            _ => return Err(create_error("unknown old entry type", type_code)),
        }))
    }

    fn read_new_entry(&mut self, type_code: u8) -> Result<Option<NewEntry>> {
        let content = match type_code {
            new_type::ABSENT => return Ok(None),
            new_type::DIRECTORY => NewContent::Directory,
            new_type::FIFO => NewContent::Fifo,
            new_type::SYMLINK => NewContent::Symlink(self.read_target()?),
            new_type::KEPT_FILE => NewContent::File(FileSource::Kept),
            new_type::PAYLOAD_FILE => {
                let reason = "total length of the new files exceeds 2^63 - 1";
                let max_len = MAX_FILE_LEN - self.payload_len;
                let len = read_number(&mut self.columns.lens, max_len, reason)?;
                self.payload_len += len;
                NewContent::File(FileSource::Payload { len })
            }
            new_type::OLD_COPY => NewContent::File(FileSource::OldCopy(self.read_reference()?)),
            new_type::NEW_COPY => {
                let (index, _) = self.read_new_file(|source| source.payload_len().is_some())?;
                NewContent::File(FileSource::NewCopy(index))
            }
            new_type::HARD_LINK => {
                let (index, attributes) =
                    self.read_new_file(|source| !matches!(source, FileSource::HardLink(_)))?;
                return Ok(Some(NewEntry {
                    content: NewContent::File(FileSource::HardLink(index)),
                    attributes,
                }));
            }
            _ => return Err(create_error("unknown new entry type", type_code)),
        };
        Ok(Some(NewEntry {
            content,
            attributes: self.read_attributes()?,
        }))
    }

    fn read_target(&mut self) -> Result<Box<[u8]>> {
        match read_string(&mut self.columns.targets, MAX_PATH_LEN)? {
            [] => Err(create_error("symlink target is empty", "length 0")),
            target => Ok(target.into()),
        }
    }

    fn read_reference(&mut self) -> Result<usize> {
        let index = read_difference(&mut self.columns.references, self.previous_reference)?;
        self.previous_reference = index;
        usize::try_from(index).map_err(|_| create_error("reference is out of range", index))
    }

    /// Reads a reference to an earlier new file whose source satisfies `is_valid`.
    fn read_new_file(&mut self, is_valid: fn(FileSource) -> bool) -> Result<(usize, Attributes)> {
        let index = self.read_reference()?;
        match self.entries.get(index).and_then(|entry| entry.new.as_ref()) {
            Some(NewEntry {
                content: NewContent::File(source),
                attributes,
            }) if is_valid(*source) => Ok((index, *attributes)),
            _ => Err(create_error(
                "reference is not to an earlier new file of a valid type",
                index,
            )),
        }
    }

    fn read_attributes(&mut self) -> Result<Attributes> {
        let columns = &mut self.columns;
        let mut read_id =
            || read_number(&mut columns.ids, u32::MAX.into(), "invalid owner or group");
        let owner = read_id()? as u32;
        let group = read_id()? as u32;
        let mode = read_number(&mut columns.modes, 0o7777, "invalid mode")? as u32;
        let seconds = read_difference(&mut columns.seconds, self.previous_mtime.seconds)?;
        let nanos = read_difference(&mut columns.nanos, self.previous_mtime.nanos.into())?;
        if !(0..1_000_000_000).contains(&nanos) {
            return Err(create_error("nanoseconds are out of range", nanos));
        }
        self.previous_mtime = Time {
            seconds,
            nanos: nanos as u32,
        };
        Ok(Attributes {
            mode,
            owner,
            group,
            mtime: self.previous_mtime,
        })
    }
}

/// These references may point forwards, so they are checked last.
fn check_old_copies(entries: &[Entry]) -> Result<()> {
    for (index, entry) in entries.iter().enumerate() {
        if let Some(FileSource::OldCopy(source)) = entry.source()
            && entries.get(source).and_then(Entry::old_tag).is_none()
        {
            let detail = format_args!("entry {index}: {source}");
            return Err(create_error("reference is not to an old file", detail));
        }
    }
    Ok(())
}

fn read_number(input: &mut &[u8], max_value: u64, reason: &'static str) -> Result<u64> {
    check_range(read_varint(input)?, 0..=max_value, reason)
}

/// Reads a zigzag varint, and adds it to `previous` modulo 2^64.
fn read_difference(input: &mut &[u8], previous: i64) -> Result<i64> {
    Ok(previous.wrapping_add(decode_zigzag(read_varint(input)?)))
}

/// Reads a string and the zero byte that ends it.
fn read_string<'a>(input: &mut &'a [u8], max_len: usize) -> Result<&'a [u8]> {
    let Some(len) = input.iter().take(max_len + 1).position(|&byte| byte == 0) else {
        let detail = format_args!("the maximum length is {max_len}");
        return Err(create_error(
            "name or symlink target has no terminator",
            detail,
        ));
    };
    Ok(&read_bytes(input, len as u64 + 1)?[..len])
}
