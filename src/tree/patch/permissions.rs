//! Predicts the changes that the system would refuse, so that a patch fails before its first one.

use std::io;

use foldhash::HashSet;
use rustix::fs::{Access, AtFlags, Mode, accessat};
use rustix::io::Errno;
use rustix::process::{getegid, geteuid, getgroups};

use super::access::is_foreign;
use super::plan::Plan;
use crate::error::Result;
use crate::fs::Kind;
use crate::tree::manifest::Manifest;
use crate::tree::paths::ROOT;
use crate::tree::root::TreeRoot;
use crate::tree::scan::Scan;

/// Fails if an entry that `plan` creates, replaces or removes is protected.
pub(super) fn check_permissions(
    manifest: &Manifest,
    root: &TreeRoot,
    scan: &Scan,
    plan: &Plan,
) -> Result<()> {
    let mut checked_directories = HashSet::default();
    for (index, entry) in manifest.entries.iter().enumerate().skip(1) {
        let existing = scan.get(index).map(|scanned| scanned.status);
        let is_written = plan.entries[index].is_some_and(|planned| !planned.is_current);
        let parent = manifest.paths.parent(index);
        if !(is_written || entry.new.is_none() && existing.is_some()) || !scan.is_directory(parent)
        {
            continue;
        }
        if checked_directories.insert(parent) {
            check_writable(root, scan, parent).map_err(|cause| root.make_error(parent, cause))?;
        }
        let Some(status) = existing else { continue };
        let parent_status = scan.status(parent);
        let is_sticky = Mode::from_raw_mode(parent_status.mode as _).contains(Mode::SVTX);
        if is_sticky && is_foreign(&parent_status) && is_foreign(&status) {
            return Err(root.make_error(index, Errno::PERM));
        }
        // A deleted directory that is a mount point stays.
        if status.is_mount_point && (is_written || status.kind != Kind::Directory) {
            let cause = io::Error::other("it is a mount point, so it cannot be replaced");
            return Err(root.make_error(index, cause));
        }
    }
    if scan.is_directory(ROOT) && !checked_directories.contains(&ROOT) {
        check_writable(root, scan, ROOT).map_err(|cause| root.make_error(ROOT, cause))?;
    }
    Ok(())
}

fn check_writable(root: &TreeRoot, scan: &Scan, index: usize) -> io::Result<()> {
    let directory = root.directory(index).open()?;
    let access = Access::WRITE_OK | Access::EXEC_OK;
    match accessat(&directory, ".", access, AtFlags::EACCESS) {
        // The owner's own directory is made writable for the duration of the change.
        Err(Errno::ACCESS) if !is_foreign(&scan.status(index)) => Ok(()),
        result => Ok(result?),
    }
}

/// Fails if this user cannot give an entry the owner and group in `plan`, in which case a set-ID
/// bit would grant the rights of the wrong account.
pub(super) fn check_owners(root: &TreeRoot, plan: &Plan) -> Result<()> {
    if geteuid().is_root() {
        return Ok(());
    }
    let mut groups = getgroups().unwrap_or_default();
    groups.push(getegid());
    for (index, planned) in plan.entries.iter().enumerate() {
        if let Some((owner, group)) = planned.and_then(|planned| planned.ids)
            && (owner != geteuid().as_raw() || groups.iter().all(|own| own.as_raw() != group))
        {
            let message = format!("only root can set its owner and group to {owner}:{group}");
            let cause = io::Error::new(io::ErrorKind::PermissionDenied, message);
            return Err(root.make_error(index, cause));
        }
    }
    Ok(())
}
