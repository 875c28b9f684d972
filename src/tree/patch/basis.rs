//! Presents the basis files of the old tree as one input, without copying them.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex};

use crate::concurrency::lock_mutex;
use crate::error::ErrorKind;
use crate::fs::{RandomAccessInput, ReadAt};
use crate::tree::manifest::{Entry, Manifest};
use crate::tree::root::{OpenParent, TreeRoot};
use crate::tree::scan::Scan;

const MAX_OPEN_FILE_COUNT: usize = 16;

struct BasisReader<'a> {
    root: &'a TreeRoot<'a>,
    /// The entry index of each file, and its range in the input.
    files: Vec<(usize, Range<u64>)>,
    cache: Mutex<FileCache>,
}

#[derive(Default)]
struct FileCache {
    /// The entry indexes and files that were opened last, the newest first.
    files: VecDeque<(usize, Arc<File>)>,
    parent: OpenParent,
}

/// A file that changes after `scan` is not detected here, but by the digest of the result.
pub(super) fn open_basis<'a>(
    manifest: &Manifest,
    root: &'a TreeRoot,
    scan: &Scan,
) -> RandomAccessInput<'a> {
    let mut len = 0_u64;
    let files = manifest.find_entries(Entry::is_basis).map(|index| {
        let start = len;
        len = len.saturating_add(scan.status(index).len);
        (index, start..len)
    });
    let reader = BasisReader {
        root,
        files: files.collect(),
        cache: Mutex::default(),
    };
    RandomAccessInput::from_reader(root.path, len, reader)
}

impl BasisReader<'_> {
    fn open_file(&self, index: usize) -> crate::Result<Arc<File>> {
        let mut cache = lock_mutex(&self.cache);
        if let Some((_, file)) = cache.files.iter().find(|(other, _)| *other == index) {
            return Ok(Arc::clone(file));
        }
        let file = Arc::new(self.root.open_file(index, &mut cache.parent)?.0);
        cache.files.truncate(MAX_OPEN_FILE_COUNT - 1);
        cache.files.push_front((index, Arc::clone(&file)));
        Ok(file)
    }
}

impl ReadAt for BasisReader<'_> {
    fn read_at(&self, mut offset: u64, mut buffer: &mut [u8]) -> io::Result<()> {
        while !buffer.is_empty() {
            let file_index = self.files.partition_point(|(_, range)| range.end <= offset);
            let (index, range) = self
                .files
                .get(file_index)
                .ok_or(io::ErrorKind::UnexpectedEof)?;
            let len = (range.end - offset).min(buffer.len() as u64);
            let part;
            (part, buffer) = buffer.split_at_mut(len as usize);
            let file = self.open_file(*index).map_err(io::Error::other)?;
            file.read_exact_at(part, offset - range.start)
                .map_err(|cause| {
                    io::Error::other(
                        self.root
                            .make_error(*index, ErrorKind::from_read_error(cause)),
                    )
                })?;
            offset += len;
        }
        Ok(())
    }
}
