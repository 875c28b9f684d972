//! Maps a random-access input or a temporary file into memory as one slice.

use std::fs::File;
use std::io;
use std::ops::Deref;

use memmap2::{Mmap, MmapMut, MmapOptions};

use super::random_access::{RandomAccessInput, Storage};
use crate::error::Result;

pub(crate) enum MappedInput<'s> {
    Memory(&'s [u8]),
    File(Mmap),
}

impl Deref for MappedInput<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Memory(bytes) => bytes,
            Self::File(map) => map,
        }
    }
}

impl RandomAccessInput<'_> {
    /// Returns the bytes of a [spooled](super::Source::into_spooled) source. Call
    /// [`check_unchanged`](Self::check_unchanged) before using any result that depends on them.
    #[allow(unsafe_code)]
    pub(crate) fn map_into_memory(&self) -> Result<MappedInput<'_>> {
        let file = match &self.storage {
            Storage::Memory(bytes) => return Ok(MappedInput::Memory(bytes)),
            Storage::File(file, _) => file,
            Storage::Reader(_) => unreachable!("spooling leaves only memory and files"),
        };
        let len = usize::try_from(self.len())
            .map_err(|_| self.make_error(rustix::io::Errno::OVERFLOW))?;
        // SAFETY: another process may write to the file while it is mapped. The bytes are only
        // compared, summed and copied by bounds-checked code, so that can corrupt the result but
        // not memory, and the result is discarded if the file has changed. Truncation raises
        // SIGBUS, which `diff` documents.
        let result = unsafe { MmapOptions::new().offset(self.start).len(len).map(file) };
        result
            .map(MappedInput::File)
            .map_err(|cause| self.make_error(cause))
    }
}

/// Maps a temporary `file` that has no name. Changes stay in memory, so they cannot fill the disk.
#[allow(unsafe_code)]
pub(super) fn map_unnamed_file(file: File) -> io::Result<MmapMut> {
    // SAFETY: no other process can open the file, and its only descriptor is closed on return.
    unsafe { MmapOptions::new().no_reserve_swap().map_copy(&file) }
}
