//! The flags that control deletion, backups and how files are written.

use crate::sync::arguments::error::{ArgumentError, Result};
use crate::sync::arguments::flag::{Flag, update_level};
use crate::sync::arguments::state::State;
use crate::sync::arguments::units::SizeUnit;
use crate::sync::options::{Append, Delete};

pub(super) const FLAGS: &[Flag] = &[
    Flag::switch("dry-run", |state, is_enabled| {
        state.options.dry_run = is_enabled
    })
    .short('n')
    .help("Run without changing any file; add -v or -i to list the changes"),
    Flag::switch("delete", |state, is_enabled| {
        state.deferred.delete = is_enabled
    })
    .help("Delete extraneous files: those in the destination but not in the source"),
    Flag::fallible_switch("delete-before", |state| {
        set_delete_time(state, Delete::Before)
    })
    .help("Delete extraneous files before the transfer"),
    Flag::fallible_switch("delete-during", |state| {
        set_delete_time(state, Delete::During)
    })
    .aliases(&["del"])
    .help("Delete extraneous files in each directory when the transfer reaches it"),
    Flag::fallible_switch("delete-delay", |state| {
        set_delete_time(state, Delete::Delay)
    })
    .help("Find extraneous files during the transfer, and delete them after it"),
    Flag::fallible_switch("delete-after", |state| {
        set_delete_time(state, Delete::After)
    })
    .help("Find and delete extraneous files after the transfer"),
    Flag::switch("delete-excluded", |state, is_enabled| {
        state.deferred.delete = is_enabled;
        state.options.delete_excluded = is_enabled;
    })
    .help("Delete excluded files from the destination; implies --delete"),
    Flag::parsed_value("max-delete", "N", |state, value| {
        state.options.max_delete = Some(value.parse_integer()?.try_into().unwrap_or(0));
        Ok(())
    })
    .help("Delete at most N files and directories"),
    Flag::switch("force", |state, is_enabled| {
        state.options.force = is_enabled
    })
    .negatable()
    .help("Delete a non-empty directory when a file must replace it"),
    Flag::switch("ignore-errors", |state, is_enabled| {
        state.options.ignore_errors = is_enabled
    })
    .negatable()
    .help("Delete extraneous files even if part of the source cannot be read"),
    Flag::raw_value("link-dest", "DIR", |state, value| {
        state.options.link_dest.push(value)
    })
    .help("Hard-link to unchanged files in DIR, which is relative to DEST"),
    Flag::raw_value("compare-dest", "DIR", |state, value| {
        state.options.compare_dest.push(value)
    })
    .help("Omit the files that are unchanged in DIR, which is relative to DEST"),
    Flag::raw_value("copy-dest", "DIR", |state, value| {
        state.options.copy_dest.push(value)
    })
    .help("Copy unchanged files from DIR, which is relative to DEST"),
    Flag::switch("fuzzy", |state, is_enabled| {
        update_level(&mut state.options.fuzzy, is_enabled)
    })
    .short('y')
    .negatable()
    .help("Use a file with a similar name as the basis of a new file"),
    Flag::switch("backup", |state, is_enabled| {
        state.deferred.backup = is_enabled
    })
    .short('b')
    .negatable()
    .help("Back up files before they are replaced or deleted"),
    Flag::raw_value("backup-dir", "DIR", |state, value| {
        state.deferred.backup_directory = Some(value)
    })
    .help("Store backups in DIR, which is relative to DEST; implies -b"),
    Flag::raw_value("suffix", "TEXT", |state, value| {
        state.deferred.backup_suffix = Some(value)
    })
    .help("Append TEXT to backup file names [default: ~, or none with --backup-dir]"),
    Flag::switch("inplace", |state, is_enabled| {
        state.options.in_place = is_enabled
    })
    .negatable()
    .help("Update files in place; an interruption leaves them partly updated"),
    Flag::switch("append", |state, is_enabled| {
        state.options.append = is_enabled.then_some(Append::Trust)
    })
    .negatable()
    .help("Append to shorter files without checking their content, and skip the others"),
    Flag::switch("append-verify", |state, _| {
        state.options.append = Some(Append::Verify)
    })
    .help("Like --append, but update a file whose existing content differs"),
    Flag::switch("write-devices", |state, is_enabled| {
        state.options.write_devices = is_enabled
    })
    .negatable()
    .help("Write a file's content into the block device that has its name"),
    Flag::raw_value("temp-dir", "DIR", |state, path| {
        state.options.temp_directory = Some(path)
    })
    .short('T')
    .help("Create temporary files in DIR, if they can be renamed from there"),
    Flag::switch("preallocate", |state, is_enabled| {
        state.options.preallocate = is_enabled
    })
    .help("Allocate the disk space of each file before writing it"),
    Flag::switch("partial", |state, is_enabled| {
        state.options.rsync.partial = is_enabled
    })
    .negatable()
    .help("Keep partially transferred large files for resuming (always enabled)"),
    Flag::raw_value("partial-dir", "DIR", |state, path| {
        state.options.partial_directory = (!path.is_empty() && path != ".").then_some(path);
    })
    .help("Keep partially transferred files in DIR"),
    Flag::switch("delay-updates", |state, is_enabled| {
        state.options.delay_updates = is_enabled
    })
    .negatable()
    .help("Rename all updated files to their final names at the end of the transfer"),
    Flag::switch("remove-source-files", |state, is_enabled| {
        state.options.remove_source_files = is_enabled
    })
    .aliases(&["remove-sent-files"])
    .help("Remove each source file after its copy is flushed to disk"),
    Flag::switch("whole-file", |state, is_enabled| {
        state.options.whole_file = Some(is_enabled);
    })
    .short('W')
    .negatable()
    .help("Send whole files instead of deltas (the default for a local copy)"),
    Flag::parsed_value("block-size", "SIZE", |state, value| {
        let size = u32::try_from(value.parse_size(SizeUnit::Byte)?)
            .map_err(|_| value.build_error("a size of at most 128k"))?;
        state.options.block_size = (size > 0).then_some(size);
        Ok(())
    })
    .short('B')
    .help("Match blocks of SIZE bytes; the native protocol uses none that are shorter"),
    Flag::switch("fsync", |state, is_enabled| {
        state.options.no_fsync = !is_enabled;
        state.options.rsync.fsync = is_enabled;
    })
    .negatable()
    .help("Flush files to disk before renaming them (the default; --no-fsync disables it)"),
];

fn set_delete_time(state: &mut State, time: Delete) -> Result {
    match state.options.delete.replace(time) {
        Some(previous_time) if previous_time != time => Err(ArgumentError::ConflictingDeleteTimes),
        _ => Ok(()),
    }
}
