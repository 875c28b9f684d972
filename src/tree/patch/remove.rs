//! Removes the entries that the new tree does not have, or has with another type.

use std::io;

use rustix::fs::{AtFlags, unlinkat};
use rustix::io::Errno;

use super::access::WriteAccess;
use super::plan::Plan;
use crate::error::Result;
use crate::fs::flush_directory;
use crate::tree::manifest::Manifest;
use crate::tree::root::{OpenParent, TreeRoot};
use crate::tree::scan::Scan;

/// Fails if a path that is to be replaced, removed or created has changed since `scan`.
pub(super) fn check_unmodified(
    manifest: &Manifest,
    root: &TreeRoot,
    scan: &Scan,
    plan: &Plan,
) -> Result<()> {
    let mut parent = OpenParent::default();
    for (index, entry) in manifest.entries.iter().enumerate() {
        let is_written = plan.entries[index].is_some_and(|planned| !planned.is_current);
        if (is_written || entry.new.is_none())
            && scan.is_directory(manifest.paths.parent(index))
            && !scan.is_directory(index)
        {
            scan.check_unmodified(root, index, &mut parent)?;
        }
    }
    Ok(())
}

/// A deleted directory that contains unknown entries stays. The writer flushes the other ones.
pub(super) fn remove_entries(
    manifest: &Manifest,
    root: &TreeRoot,
    scan: &Scan,
    fsync: bool,
) -> Result<()> {
    let mut parent = OpenParent::default();
    for (index, entry) in manifest.entries.iter().enumerate().rev() {
        let is_directory = scan.is_directory(index);
        // A rename replaces anything but a directory, and only with something else.
        let is_obsolete = entry.new.is_none()
            || is_directory != entry.is_new_directory() && !manifest.is_independent[index];
        if scan.get(index).is_none() || !is_obsolete {
            continue;
        }
        let flags = if is_directory {
            AtFlags::REMOVEDIR
        } else {
            scan.check_unmodified(root, index, &mut parent)?;
            AtFlags::empty()
        };
        let mut remove_entry = || -> io::Result<()> {
            let handle = root.open_parent(index, &mut parent)?;
            let _write_access = WriteAccess::acquire(&handle);
            match unlinkat(&handle, manifest.paths.name(index), flags) {
                Err(Errno::NOTEMPTY | Errno::EXIST | Errno::BUSY)
                    if is_directory && entry.new.is_none() =>
                {
                    if fsync {
                        flush_directory(root.directory(index).open()?)?;
                    }
                    Ok(())
                }
                Err(Errno::NOENT) => Ok(()),
                result => Ok(result?),
            }
        };
        remove_entry().map_err(|cause| root.make_error(index, cause))?;
    }
    Ok(())
}
