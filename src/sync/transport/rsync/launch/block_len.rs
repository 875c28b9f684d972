//! Chooses the block length of a remote receiver, which otherwise grows with each file's length.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use walkdir::WalkDir;

use crate::sync::options::Options;
use crate::sync::transport::remote_transfer::{FilesFrom, RemoteTransfer};
use crate::sync::transport::rsync::delta::select_block_len;

/// A larger tree is left to the receiver's own choice.
const MAX_ENTRY_COUNT: usize = 1000;
const MIN_LARGE_FILE_PERCENT: u128 = 90;

/// Returns the `-B` for a push in which nearly all bytes are in files that rsync would give longer
/// blocks. One length applies to every file, and it would make the delta of a small one larger.
pub(super) fn select_push_block_len(transfer: &RemoteTransfer, options: &Options) -> Option<u32> {
    if options.whole_file == Some(true) || options.append.is_some() || options.dry_run {
        return None;
    }
    let file_lens = list_file_lens(transfer, options)?;
    let block_len = select_block_len(*file_lens.iter().max()?);
    let sum_lens = |min_len: u64| -> u128 {
        let lens = file_lens.iter().filter(|&&len| len >= min_len);
        lens.map(|&len| u128::from(len)).sum()
    };
    // rsync's block length is about the square root of the file's length.
    let large_file_bytes = sum_lens((u64::from(block_len) + 8).pow(2));
    let is_dominant = large_file_bytes * 100 > sum_lens(0) * MIN_LARGE_FILE_PERCENT;
    is_dominant.then_some(block_len)
}

/// Returns `None` if the sources have too many entries. Filter rules are not applied.
fn list_file_lens(transfer: &RemoteTransfer, options: &Options) -> Option<Vec<u64>> {
    let (prefix, paths) = match &transfer.files_from {
        None => (Vec::new(), &transfer.sources),
        Some(FilesFrom::Local(paths)) => ([transfer.sources.iter().next()?, b"/"].concat(), paths),
        Some(FilesFrom::Remote { .. }) => return None,
    };
    let max_depth = if options.recursive { usize::MAX } else { 0 };
    let entries = paths.iter().flat_map(|path| {
        WalkDir::new(OsStr::from_bytes(&[&prefix, path].concat()))
            .max_depth(max_depth)
            .follow_root_links(false)
            .same_file_system(options.one_file_system > 0)
    });
    let entries: Vec<_> = entries.take(MAX_ENTRY_COUNT + 1).collect();
    (entries.len() <= MAX_ENTRY_COUNT).then(|| {
        let statuses = entries.iter().flatten().flat_map(|entry| entry.metadata());
        let files = statuses.filter(|status| status.is_file());
        files.map(|status| status.len()).collect()
    })
}
