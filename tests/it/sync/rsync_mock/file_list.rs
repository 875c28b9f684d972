//! Encodes file lists for a session that preserves no owners, groups or devices.

use super::peer::{encode_index, encode_varint};

/// The content of every regular file of the mock sender.
pub const CONTENT: &[u8] = b"new content";
pub const LISTS_END: i32 = -2;

const TOP_DIRECTORY: u16 = 1 << 0;
const EXTENDED: u16 = 1 << 2;
const LONG_NAME: u16 = 1 << 6;
const NO_CONTENTS: u16 = 1 << 8;
const HARD_LINK: u16 = 1 << 9;
const FIRST_LINK: u16 = 1 << 12;

#[derive(Clone)]
pub struct Entry {
    path: String,
    flags: u16,
    first_link: Option<u32>,
    pub len: u64,
    pub mode: u32,
    /// The fields after the mode.
    suffix: Vec<u8>,
}

impl Entry {
    pub fn file(path: &str) -> Self {
        Self {
            path: path.into(),
            flags: EXTENDED | LONG_NAME,
            first_link: None,
            len: CONTENT.len() as u64,
            mode: 0o100644,
            suffix: Vec::new(),
        }
    }

    /// A directory whose entries are all listed.
    pub fn directory(path: &str) -> Self {
        let entry = Self::file(path).with_mode(0o40755);
        entry.with_flags(TOP_DIRECTORY)
    }

    /// A directory that is only a parent of a source.
    pub fn implied(path: &str) -> Self {
        Self::directory(path).with_flags(NO_CONTENTS)
    }

    /// Requires `-l`.
    pub fn symlink(path: &str, target: &str) -> Self {
        let entry = Self::file(path).with_mode(0o120777);
        let entry = entry.with_suffix(&encode_varint(target.len() as u32));
        entry.with_suffix(target.as_bytes())
    }

    /// An entry that `--delete-missing-args` deletes.
    pub fn missing(path: &str) -> Self {
        Self::file(path).with_mode(0)
    }

    pub fn with_mode(self, mode: u32) -> Self {
        Self { mode, ..self }
    }

    pub fn with_suffix(mut self, bytes: &[u8]) -> Self {
        self.suffix.extend(bytes);
        self
    }

    pub fn into_first_link(self) -> Self {
        self.with_flags(HARD_LINK | FIRST_LINK)
    }

    /// The other fields are still encoded, so `index` must not be in the same list.
    pub fn with_link_to(mut self, index: u32) -> Self {
        self.first_link = Some(index);
        self.with_flags(HARD_LINK)
    }

    fn with_flags(mut self, flags: u16) -> Self {
        self.flags |= flags;
        self
    }

    fn encode(&self) -> Vec<u8> {
        // The length and the time are variable-length integers in their longest forms.
        let fields: [&[u8]; _] = [
            &self.flags.to_le_bytes(),
            &encode_varint(self.path.len() as u32),
            self.path.as_bytes(),
            &self.first_link.map(encode_varint).unwrap_or_default(),
            &[0xfc],
            &self.len.to_le_bytes(),
            &[0xf8],
            &1_500_000_000_u64.to_le_bytes(),
            &self.mode.to_le_bytes(),
            &self.suffix,
        ];
        fields.concat()
    }
}

pub fn encode_list(entries: &[Entry]) -> Vec<u8> {
    entries.iter().flat_map(Entry::encode).chain([0]).collect()
}

/// Encodes the list of the directory `number`, for incremental recursion.
pub fn encode_directory_list(number: i32, entries: &[Entry]) -> Vec<u8> {
    [encode_index(-101 - number), encode_list(entries)].concat()
}
