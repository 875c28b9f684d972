//! Detects whether an output path refers to the directory entry of an input.

use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::fs::AccessInfo;

/// Returns true if renaming a file to `output` may remove the directory entry of `input`, which was
/// opened at `input_path` if that is known. Another hard link to `input` is a different entry.
pub(super) fn may_replace_input(
    input: &AccessInfo,
    input_path: Option<&Path>,
    output: &Path,
) -> bool {
    let Ok(output_metadata) = fs::metadata(output) else {
        return false;
    };
    let is_same_inode = input.is_same_file(&output_metadata);
    if is_same_inode && output_metadata.nlink() == 1 {
        return true;
    }
    let Some(input_path) = input_path else {
        return is_same_inode;
    };
    // Some file systems give each spelling of a name, or each lookup, its own inode number.
    let has_same_metadata = fs::metadata(input_path).is_ok_and(|metadata| {
        get_shared_metadata(&metadata) == get_shared_metadata(&output_metadata)
    });
    if !(output_metadata.is_file() && (is_same_inode || has_same_metadata)) {
        return false;
    }
    match (identify_entry(input_path), identify_entry(output)) {
        (Some(input_entry), Some(output_entry)) => input_entry == output_entry,
        _ => true,
    }
}

/// Returns the device, length and ctime, which are equal for all names of one file.
fn get_shared_metadata(metadata: &Metadata) -> impl PartialEq + use<> {
    let change_time = (metadata.ctime(), metadata.ctime_nsec());
    (metadata.dev(), metadata.len(), change_time)
}

#[derive(PartialEq)]
struct EntryId {
    parent_device: u64,
    parent_inode: u64,
    name: OsString,
}

/// Identifies the directory entry that `path` resolves to. Returns `None` if a component may be
/// another spelling of a stored name.
fn identify_entry(path: &Path) -> Option<EntryId> {
    let path = path.canonicalize().ok()?;
    for ancestor in path.ancestors() {
        let (Some(parent), Some(name)) = (ancestor.parent(), ancestor.file_name()) else {
            break;
        };
        let mut entries = fs::read_dir(parent).ok()?.flatten();
        entries.find(|entry| entry.file_name() == name)?;
    }
    let parent = path.parent()?.metadata().ok()?;
    Some(EntryId {
        parent_device: parent.dev(),
        parent_inode: parent.ino(),
        name: path.file_name()?.into(),
    })
}
