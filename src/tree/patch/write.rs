//! Writes the new tree with sync's receiver.

use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::sync::Mutex;

use super::layout::{Layout, Location};
use super::plan::Plan;
use super::staging::{compute_content_offset, format_staging_path};
use super::verify::Fingerprints;
use crate::concurrency::lock_mutex;
use crate::error::{Error, Result};
use crate::fs::RandomAccessInput;
use crate::sync::Event;
use crate::sync::transport::archive::{
    ContentChunk, ContentSource, FlatContent, FlatEntry, write_entries,
};
use crate::tree::chunks::{Chunk, ChunkReader};
use crate::tree::manifest::{Manifest, NewContent};
use crate::tree::root::{OpenParent, TreeRoot, convert_problem};
use crate::tree::scan::Scan;

/// Everything that the new tree is written from.
pub(super) struct TreeWriter<'a> {
    pub(super) manifest: &'a Manifest,
    pub(super) plan: &'a Plan,
    pub(super) layout: &'a Layout,
    pub(super) new_files: &'a Fingerprints,
    pub(super) old_root: &'a TreeRoot<'a>,
    pub(super) old_scan: &'a Scan,
    pub(super) output: &'a TreeRoot<'a>,
    /// `None` if `layout` has no staged file.
    pub(super) staging: Option<&'a File>,
}

impl TreeWriter<'_> {
    /// Continues after an error with one entry, and returns the first.
    pub(super) fn write_tree(&self, fsync: bool, omits_directory_times: bool) -> Result<()> {
        let paths = &self.manifest.paths;
        let mut children = vec![Vec::new(); paths.len()];
        for index in (1..paths.len()).filter(|&index| self.plan.entries[index].is_some()) {
            children[paths.parent(index)].push(index);
        }
        let contents = NewFiles {
            writer: self,
            content_offset: compute_content_offset(self.manifest),
            first_error: Mutex::default(),
        };
        let result = write_entries(
            self.output.path.as_os_str().as_bytes(),
            &contents,
            fsync,
            omits_directory_times,
            &mut |event| {
                if let Event::Problem(problem) = event {
                    contents.record_error(convert_problem(problem));
                }
            },
            |index| self.describe_entry(index, &children[index]),
        );
        let first_error = lock_mutex(&contents.first_error).take();
        result
            .map_err(|error| io::Error::other(error.message))
            .map_err(crate::ErrorKind::Io)?;
        first_error.map_or(Ok(()), Err)
    }

    fn describe_entry<'e>(&'e self, index: usize, children: &'e [usize]) -> FlatEntry<'e, usize> {
        let leader = self.manifest.link_leader(index);
        let (Some(planned), Some(content)) = (
            self.plan.entries[leader],
            self.manifest.entries[index].new_content(),
        ) else {
            unreachable!("only planned entries are listed");
        };
        let content = match content {
            NewContent::Directory => FlatContent::Directory(children),
            NewContent::File(_) => FlatContent::File {
                file: index,
                len: self.new_files[index].map_or(0, |file| file.len),
                link_group: (planned.name_count > 1).then_some((leader as u64, planned.name_count)),
            },
            NewContent::Symlink(target) => FlatContent::Symlink(target),
            NewContent::Fifo => FlatContent::Fifo,
        };
        FlatEntry {
            name: self.manifest.paths.name(index),
            content,
            mode: planned.mode,
            ids: planned.ids,
            mtime: planned.mtime,
        }
    }
}

/// The content of the new files, each of which is identified by its entry index.
struct NewFiles<'a> {
    writer: &'a TreeWriter<'a>,
    content_offset: u64,
    first_error: Mutex<Option<Error>>,
}

impl NewFiles<'_> {
    fn record_error(&self, error: Error) {
        lock_mutex(&self.first_error).get_or_insert(error);
    }

    fn read_file(
        &self,
        index: usize,
        parent: &mut OpenParent,
    ) -> Box<dyn Iterator<Item = Result<Chunk>> + '_> {
        let TreeWriter {
            layout,
            old_root,
            old_scan,
            output,
            staging,
            ..
        } = *self.writer;
        match layout.locations[index].expect("every new file has a location") {
            Location::Staged(staged_index) => {
                let staging = staging.expect("a staged file is in the staging file");
                let range = layout.staged_files[staged_index];
                let start = self.content_offset + range.offset;
                let chunks =
                    ChunkReader::from_range(staging, start..start + range.len, &output.buffers);
                let wrap_error = |kind| Error::at(&format_staging_path(output), kind);
                Box::new(chunks.map(move |chunk| chunk.map_err(wrap_error)))
            }
            Location::OldFile(source) => {
                let wrap_error = move |kind| old_root.make_error(source, kind);
                match old_root.read_file(source, old_scan.status(source), parent) {
                    Ok(chunks) => Box::new(chunks.map(move |chunk| chunk.map_err(wrap_error))),
                    Err(error) => Box::new(std::iter::once(Err(error))),
                }
            }
        }
    }

    fn convert_chunk(&self, chunk: Result<Chunk>) -> ContentChunk {
        match chunk {
            Ok(Chunk::Bytes(bytes)) => ContentChunk::Bytes(bytes),
            Ok(Chunk::Zeros(len)) => ContentChunk::Zeros(len),
            Err(error) => {
                self.record_error(error);
                ContentChunk::Unavailable
            }
        }
    }
}

impl ContentSource for NewFiles<'_> {
    type File = usize;

    fn hash_content(&self, &index: &usize) -> blake3::Hash {
        (self.writer.new_files[index].map_or([0; 32], |file| file.digest)).into()
    }

    fn matches_file(&self, &index: &usize, _existing: &RandomAccessInput) -> io::Result<bool> {
        Ok(self.writer.plan.entries[index].is_some_and(|planned| planned.is_current))
    }

    fn read_files(
        &self,
        files: &[(&usize, Option<&RandomAccessInput>)],
        consume: &mut dyn FnMut(&mut dyn Iterator<Item = ContentChunk>),
    ) {
        let mut parent = OpenParent::default();
        consume(&mut files.iter().flat_map(|&(&index, _)| {
            let chunks = self.read_file(index, &mut parent);
            (chunks.map(|chunk| self.convert_chunk(chunk))).chain([ContentChunk::End])
        }));
    }
}
