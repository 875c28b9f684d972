//! The conditions under which an entry is skipped, or must not be replaced.

use std::io;

use super::compare::TargetComparator;
use super::open_directory::OpenDirectory;
use crate::fs::{Kind, Status, is_canonically_equivalent};
use crate::sync::error::{Cause, Error, IoError};
use crate::sync::event::{Event, Notice};
use crate::sync::filter::PathKind;
use crate::sync::options::Options;
use crate::sync::receiver::context::ReceiverContext;
use crate::sync::receiver::directory::Spelling;
use crate::sync::receiver::target::Target;
use crate::sync::receiver::transfer::ContentMatch;
use crate::sync::receiver::writer::DestinationWriter;
use crate::sync::symlinks::is_unsafe_symlink;

/// Fails if `target` is its own source. Only `--remove-source-files` lists the parent that shows
/// this.
pub(super) fn check_not_own_source(target: &Target) -> Result<(), Error> {
    let parent = &target.parent;
    let source_parent = target.metadata.extras().parent;
    if source_parent.is_some()
        && source_parent == parent.identity
        && parent
            .source_name
            .as_ref()
            .is_none_or(|name| *name == target.name)
    {
        let message =
            "the source and the destination are one file, which --remove-source-files would remove";
        return Err(Error::new(Cause::Usage, target.to_problem(message)));
    }
    Ok(())
}

/// Returns true if the options exclude `target`, whose name has the `existing` entry, and reports
/// the reason.
pub(super) fn is_skipped_by_options(
    writer: &DestinationWriter,
    target: &Target,
    existing: Option<&Status>,
) -> bool {
    let context = writer.context();
    let comparator = TargetComparator::new(writer, target);
    if let Some(notice) = find_skip_reason(context.options, &comparator, target, existing) {
        context.report_detail(notice, &target.parent, &target.name);
        return true;
    }
    if let Some(notice) = find_type_skip_reason(context, target) {
        let path = target.parent.reported_path(&target.name);
        context.session.emit_event(Event::Notice(notice, path));
        return true;
    }
    let cannot_append = |status: &Status| {
        (status.kind, target.metadata.kind) == (Kind::File, Kind::File)
            && status.len >= target.metadata.len
            && comparator.match_file_content(status) != ContentMatch::Same
    };
    context.options.append.is_some() && existing.is_some_and(cannot_append)
}

/// Checks the options that skip an entry by its existence, size or age.
fn find_skip_reason(
    options: &Options,
    comparator: &TargetComparator,
    target: &Target,
    existing: Option<&Status>,
) -> Option<Notice> {
    let metadata = &target.metadata;
    let is_newer = |status: &Status| {
        status.kind == Kind::File
            && status.mtime > metadata.modified
            && !comparator.has_mtime(status)
    };
    Some(match existing {
        None if options.only_existing => Notice::SkippedNewFile,
        Some(_) if options.ignore_existing => Notice::SkippedExisting,
        _ if metadata.kind != Kind::File => return None,
        _ if metadata.len > options.max_size.unwrap_or(u64::MAX) => Notice::SkippedTooLarge,
        _ if metadata.len < options.min_size.unwrap_or(0) => Notice::SkippedTooSmall,
        Some(status) if options.update && is_newer(status) => Notice::SkippedNewer,
        _ => return None,
    })
}

/// Checks the options that skip a symlink, device or special file.
fn find_type_skip_reason(context: &ReceiverContext, target: &Target) -> Option<Notice> {
    let options = context.options;
    let is_type_copied = match target.metadata.kind {
        Kind::File | Kind::Directory => return None,
        Kind::Symlink => options.symlinks,
        _ if options.rsync.drop_devices => false,
        Kind::BlockDevice | Kind::CharacterDevice => {
            options.devices && context.metadata.is_super_user
        }
        Kind::Fifo | Kind::Socket => options.specials,
    };
    if !is_type_copied {
        return Some(Notice::SkippedSpecial);
    }
    let symlink_target = &target.metadata.extras().symlink_target;
    let is_unsafe = options.safe_links
        && target.metadata.kind == Kind::Symlink
        && is_unsafe_symlink(symlink_target, target.parent.ancestors().count() - 1);
    is_unsafe.then_some(Notice::SkippedUnsafeSymlink)
}

/// Returns true if `--write-devices` applies to the `existing` entry under the target's name: it is
/// a device, or a symlink to one, which must not be replaced by a file either.
pub(super) fn is_device_write(
    writer: &DestinationWriter,
    target: &Target,
    existing: &Status,
) -> bool {
    let location = &target.parent.location;
    let leads_to_device = || {
        (location.open())
            .and_then(|handle| location.read_status(&handle, &target.name, true))
            .is_ok_and(|status| status.kind.is_device())
    };
    writer.context().options.write_devices
        && target.metadata.kind == Kind::File
        && (existing.kind.is_device() || existing.kind == Kind::Symlink && leads_to_device())
}

/// Fails if the `existing` entry under the target's name is a source, or belongs to another name.
pub(super) fn check_replaceable(
    writer: &DestinationWriter,
    parent: &mut OpenDirectory,
    target: &Target,
    existing: &Status,
) -> Result<(), IoError> {
    let context = writer.context();
    let comparator = TargetComparator::new(writer, target);
    let is_file = existing.kind == Kind::File;
    let passes_quick_check = existing.kind == target.metadata.kind
        && (!is_file || existing.len == target.metadata.len && comparator.has_mtime(existing));
    check_spelling(context.options, parent, &target.name, existing, |parent| {
        let may_be_equal =
            |handle| comparator.match_content(handle, existing) != ContentMatch::Different;
        passes_quick_check && (is_file || parent.handle.as_ref().is_some_and(may_be_equal))
    })?;
    if existing.is_mount_point && context.options.remove_source_files {
        let cause = io::Error::other("it is a mount point, which may show the source itself");
        return Err(IoError::new("move a file to this path", cause));
    }
    if is_file
        && !passes_quick_check
        && context.is_source_entry(target.parent.identity, &target.name, existing)
    {
        return Err(IoError::new(
            "replace the file",
            io::Error::other("it is a source of this transfer"),
        ));
    }
    Ok(())
}

/// Fails if `name` resolves to the entry with `status` only because the file system folds names,
/// and updating that entry would lose data. `is_up_to_date` returns whether the entry needs no
/// update.
pub(super) fn check_spelling(
    options: &Options,
    parent: &mut OpenDirectory,
    name: &[u8],
    status: &Status,
    is_up_to_date: impl FnOnce(&OpenDirectory) -> bool,
) -> Result<(), IoError> {
    // With a `source_name`, the user has named this very entry as the destination.
    let Some(collisions) = parent
        .collisions
        .as_mut()
        .filter(|_| parent.directory.source_name.is_none())
    else {
        return Ok(());
    };
    let spelling = collisions.find_spelling(&parent.directory, name, status);
    let stored_name = match &spelling {
        Spelling::Same => return Ok(()),
        Spelling::Other(stored_name) => Some(&**stored_name),
        Spelling::Unknown => None,
    };
    let would_be_deleted = stored_name.is_some_and(|stored_name| {
        let subject = PathKind::from_is_directory(status.kind == Kind::Directory);
        parent.is_complete
            && options.delete.is_some()
            && (parent.deletion_filter.as_ref())
                .is_some_and(|filter| !filter.is_excluded(stored_name, subject))
    });
    let is_same_name =
        stored_name.is_some_and(|stored_name| is_canonically_equivalent(stored_name, name));
    // After an earlier run that removed its sources, the entry may be the only copy of another
    // file.
    let is_safe = options.backup.is_some()
        || would_be_deleted
        || !options.remove_source_files && (is_same_name || is_up_to_date(parent));
    if is_safe {
        Ok(())
    } else {
        Err(spelling.to_error())
    }
}
