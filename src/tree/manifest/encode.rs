//! Encodes a manifest.

use super::columns::{Columns, new_type, old_type};
use super::model::{Attributes, FileSource, Manifest, NewContent, NewEntry, OldEntry};
use crate::format::fields::{encode_zigzag, write_varint};
use crate::fs::Time;
use crate::tree::paths::Paths;

pub(in crate::tree) fn encode_manifest(manifest: &Manifest) -> Vec<u8> {
    let mut encoder = Encoder::default();
    encoder.write_paths(&manifest.paths);
    for entry in &manifest.entries {
        let old_type = encoder.write_old_entry(entry.old.as_ref());
        let new_type = encoder.write_new_entry(entry.new.as_ref());
        encoder.columns.types.push(old_type << 4 | new_type);
    }
    let digests = &manifest.digests;
    let mut output = [digests.old, digests.new, digests.independent].concat();
    for column in encoder.columns.as_ordered_mut() {
        write_varint(&mut output, column.len() as u64);
        output.append(column);
    }
    output
}

#[derive(Default)]
struct Encoder {
    columns: Columns<Vec<u8>>,
    previous_reference: usize,
    previous_mtime: Time,
}

impl Encoder {
    fn write_paths(&mut self, paths: &Paths) {
        // The last name at each depth, down to that of the last entry.
        let mut previous_names = vec![&b""[..]];
        for index in 1..paths.len() {
            let name = paths.name(index);
            let depth = paths.depth(index);
            let previous_name = previous_names.get(depth).copied().unwrap_or_default();
            let pairs = name.iter().zip(previous_name);
            let prefix_len = pairs.take_while(|(first, second)| first == second).count();
            write_varint(&mut self.columns.depths, depth as u64);
            write_varint(&mut self.columns.prefixes, prefix_len as u64);
            write_string(&mut self.columns.suffixes, &name[prefix_len..]);
            previous_names.truncate(depth);
            previous_names.push(name);
        }
    }

    /// Returns the type code.
    fn write_old_entry(&mut self, old: Option<&OldEntry>) -> u8 {
        match old {
            None => old_type::ABSENT,
            Some(OldEntry::Directory) => old_type::DIRECTORY,
            Some(OldEntry::Fifo) => old_type::FIFO,
            Some(OldEntry::Symlink(target)) => {
                write_string(&mut self.columns.targets, target);
                old_type::SYMLINK
            }
            Some(OldEntry::File { tag, is_basis }) => {
                self.columns.tags.extend(tag);
                if *is_basis {
                    old_type::BASIS_FILE
                } else {
                    old_type::FILE
                }
            }
        }
    }

    /// Returns the type code.
    fn write_new_entry(&mut self, new: Option<&NewEntry>) -> u8 {
        let Some(new) = new else {
            return new_type::ABSENT;
        };
        let type_code = match &new.content {
            NewContent::Directory => new_type::DIRECTORY,
            NewContent::Fifo => new_type::FIFO,
            NewContent::Symlink(target) => {
                write_string(&mut self.columns.targets, target);
                new_type::SYMLINK
            }
            NewContent::File(source) => self.write_source(*source),
        };
        if type_code != new_type::HARD_LINK {
            self.write_attributes(new.attributes);
        }
        type_code
    }

    /// Returns the type code.
    fn write_source(&mut self, source: FileSource) -> u8 {
        let (type_code, index) = match source {
            FileSource::Kept => return new_type::KEPT_FILE,
            FileSource::Payload { len } => {
                write_varint(&mut self.columns.lens, len);
                return new_type::PAYLOAD_FILE;
            }
            FileSource::OldCopy(index) => (new_type::OLD_COPY, index),
            FileSource::NewCopy(index) => (new_type::NEW_COPY, index),
            FileSource::HardLink(index) => (new_type::HARD_LINK, index),
        };
        let previous = std::mem::replace(&mut self.previous_reference, index);
        write_difference(&mut self.columns.references, index as i64, previous as i64);
        type_code
    }

    fn write_attributes(&mut self, attributes: Attributes) {
        let columns = &mut self.columns;
        write_varint(&mut columns.modes, attributes.mode.into());
        write_varint(&mut columns.ids, attributes.owner.into());
        write_varint(&mut columns.ids, attributes.group.into());
        let mtime = attributes.mtime;
        let previous = std::mem::replace(&mut self.previous_mtime, mtime);
        write_difference(&mut columns.seconds, mtime.seconds, previous.seconds);
        write_difference(
            &mut columns.nanos,
            mtime.nanos.into(),
            previous.nanos.into(),
        );
    }
}

fn write_string(column: &mut Vec<u8>, string: &[u8]) {
    column.extend_from_slice(string);
    column.push(0);
}

/// Writes `value - previous`, modulo 2^64, as a zigzag varint.
fn write_difference(column: &mut Vec<u8>, value: i64, previous: i64) {
    write_varint(column, encode_zigzag(value.wrapping_sub(previous)));
}
