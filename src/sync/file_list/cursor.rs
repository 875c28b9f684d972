//! Tracks the directory that each batch belongs to, and rejects a malformed file list.

use super::model::{Batch, Metadata, compare_visit_order};
use crate::fs::{Kind, NameList};
use crate::printable::Printable;
use crate::sync::error::Error;
use crate::sync::line_reader::{MAX_PATH_LEN, truncate_for_message};

const MAX_NAME_LEN: usize = 1023;

pub(in crate::sync) struct FileListCursor {
    /// A sentinel whose only subdirectory is the root, and then each open directory.
    levels: Vec<Level>,
}

#[derive(Default)]
struct Level {
    subdirectories: NameList,
    visited_count: usize,
    /// Whether the directory's last batch has arrived.
    is_listed: bool,
    last_name: Vec<u8>,
    path_len: usize,
}

/// The position of a batch in the tree.
pub(in crate::sync) struct CursorStep {
    /// The directory's name, if this is its first batch. The root's name is empty.
    pub(in crate::sync) entered_directory: Option<Vec<u8>>,
    /// The number of directories that this batch completes, including their subdirectories.
    pub(in crate::sync) completed_count: usize,
}

impl FileListCursor {
    pub(in crate::sync) fn new() -> Self {
        let sentinel = Level {
            subdirectories: [&b""[..]].into_iter().collect(),
            is_listed: true,
            ..Level::default()
        };
        Self {
            levels: vec![sentinel],
        }
    }

    pub(in crate::sync) fn is_finished(&self) -> bool {
        matches!(&self.levels[..], [sentinel] if sentinel.visited_count == 1)
    }

    /// Validates `batch`, and moves past it.
    pub(in crate::sync) fn advance(&mut self, batch: &Batch) -> Result<CursorStep, Error> {
        let entered_directory = self.enter_directory(batch)?;
        let level = self
            .levels
            .last_mut()
            .expect("the sentinel is never removed");
        level.validate_names(batch)?;
        if let Some(header) = &batch.header
            && let Some(metadata) = &header.metadata
            && (metadata.kind != Kind::Directory || !metadata.is_valid())
        {
            return Err(invalid_metadata_error(b".", metadata));
        }
        for entry in &batch.entries {
            if entry.metadata.kind == Kind::Directory || !entry.metadata.is_valid() {
                return Err(invalid_metadata_error(&entry.name, &entry.metadata));
            }
        }
        level.add_batch(batch);
        let completed_count = self.levels[1..]
            .iter()
            .rev()
            .take_while(|level| level.is_complete())
            .count();
        self.levels.truncate(self.levels.len() - completed_count);
        Ok(CursorStep {
            entered_directory,
            completed_count,
        })
    }

    /// If `batch` is the first of a directory, opens that directory and returns its name.
    fn enter_directory(&mut self, batch: &Batch) -> Result<Option<Vec<u8>>, Error> {
        let level = self
            .levels
            .last_mut()
            .expect("the sentinel is never removed");
        if level.is_complete() {
            return Err(Error::protocol(
                "a batch follows the last directory of the file list",
            ));
        }
        match (level.is_listed, &batch.header) {
            (false, None) => Ok(None),
            (false, Some(_)) => Err(Error::protocol("a directory has a second header")),
            (true, None) => Err(Error::protocol(
                "the first batch of a directory has no header",
            )),
            (true, Some(_)) => {
                let name = level.subdirectories.get(level.visited_count).to_vec();
                level.visited_count += 1;
                let path_len = level.path_len + name.len() + 1;
                self.levels.push(Level {
                    path_len,
                    ..Level::default()
                });
                Ok(Some(name))
            }
        }
    }
}

impl Level {
    fn is_complete(&self) -> bool {
        self.is_listed && self.visited_count == self.subdirectories.len()
    }

    fn validate_names(&self, batch: &Batch) -> Result<(), Error> {
        self.validate_name_sequence(batch.entries.iter().map(|entry| &*entry.name))?;
        self.validate_name_sequence(batch.subdirectories.iter().map(|name| &**name))?;
        match batch
            .entries
            .iter()
            .find(|entry| batch.subdirectories.binary_search(&entry.name).is_ok())
        {
            Some(entry) => Err(invalid_entry_error(
                &entry.name,
                "is both an entry and a subdirectory",
            )),
            None => Ok(()),
        }
    }

    fn validate_name_sequence<'a>(
        &'a self,
        names: impl Iterator<Item = &'a [u8]>,
    ) -> Result<(), Error> {
        let mut previous_name = &self.last_name[..];
        for name in names {
            if matches!(name, b"" | b"." | b"..") || name.contains(&b'/') || name.contains(&0) {
                return Err(invalid_entry_error(name, "is not a valid path component"));
            }
            if name.len() > MAX_NAME_LEN || self.path_len + name.len() > MAX_PATH_LEN + 1 {
                return Err(invalid_entry_error(
                    name,
                    "is too long, or makes the path too long",
                ));
            }
            if name <= previous_name {
                return Err(invalid_entry_error(name, "is repeated or out of order"));
            }
            previous_name = name;
        }
        Ok(())
    }

    fn add_batch(&mut self, batch: &Batch) {
        for name in &batch.subdirectories {
            self.subdirectories.push(name);
        }
        if let Some(name) = batch.last_name() {
            name.clone_into(&mut self.last_name);
        }
        if batch.is_last {
            self.is_listed = true;
            self.subdirectories.sort_by(compare_visit_order);
        }
    }
}

fn invalid_metadata_error(name: &[u8], metadata: &Metadata) -> Error {
    let violation = format!(
        "has invalid metadata: kind {:?}, length {}, mode {:o}, {} nanoseconds, a symlink target of {} bytes, or unsorted extended attributes",
        metadata.kind,
        metadata.len,
        metadata.mode,
        metadata.modified.nanos,
        metadata.extras().symlink_target.len()
    );
    invalid_entry_error(name, &violation)
}

fn invalid_entry_error(name: &[u8], violation: &str) -> Error {
    Error::protocol(format_args!(
        "the file list name \"{}\" {violation}",
        Printable(truncate_for_message(name))
    ))
}
