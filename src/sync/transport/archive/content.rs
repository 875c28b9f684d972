//! The interface through which a restore gets the file list and the file content of a stored tree.

use std::io;

use crate::concurrency::Buffer;
use crate::fs::RandomAccessInput;
use crate::sync::error::Error;
use crate::sync::file_list::FileListChunk;

/// Receives each chunk of a stored file list, with one `F` for each of its regular files.
pub(crate) type FileListSink<'a, F> = &'a mut dyn FnMut(FileListChunk, Vec<F>) -> Result<(), Error>;

/// The next part of a stored file's content.
pub(crate) enum ContentChunk {
    Bytes(Buffer),
    /// A run of zeros of this length.
    Zeros(u64),
    /// This part is missing or corrupt in the archive.
    Unavailable,
    /// The end of the current file.
    End,
}

/// Provides the content of a stored tree's files.
pub(crate) trait ContentSource: Sync {
    /// The description of one file's content.
    type File: Send + Sync;

    /// A hash that is equal for two files only if their content is.
    fn hash_content(&self, file: &Self::File) -> blake3::Hash;

    /// Returns true if `existing`, which has the length of `file`, also has its content.
    fn matches_file(&self, file: &Self::File, existing: &RandomAccessInput) -> io::Result<bool>;

    /// Passes the verified chunks of all `files`, in order, to `consume`. Each file may have a
    /// basis: a local file that probably has much of its content.
    fn read_files(
        &self,
        files: &[(&Self::File, Option<&RandomAccessInput>)],
        consume: &mut dyn FnMut(&mut dyn Iterator<Item = ContentChunk>),
    );
}
