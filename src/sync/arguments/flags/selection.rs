//! The flags that select the paths to list and the files to transfer.

use crate::sync::arguments::error::Result;
use crate::sync::arguments::flag::{Flag, update_level};
use crate::sync::arguments::state::State;
use crate::sync::arguments::units::SizeUnit;
use crate::sync::options::MissingSources;

pub(super) const FLAGS: &[Flag] = &[
    Flag::parsed_value("exclude", "PATTERN", |state, value| {
        Ok(state.options.rules.exclude(value.raw)?)
    })
    .help("Exclude paths that match PATTERN"),
    Flag::parsed_value("include", "PATTERN", |state, value| {
        Ok(state.options.rules.include(value.raw)?)
    })
    .help("Include paths that match PATTERN, even if a later rule excludes them"),
    Flag::parsed_value("exclude-from", "FILE", |state, value| {
        Ok(state.options.rules.exclude_from(value.raw)?)
    })
    .list_file()
    .help("Read exclude patterns from FILE"),
    Flag::parsed_value("include-from", "FILE", |state, value| {
        Ok(state.options.rules.include_from(value.raw)?)
    })
    .list_file()
    .help("Read include patterns from FILE"),
    Flag::parsed_value("filter", "RULE", |state, value| {
        Ok(state.options.rules.filter(value.raw)?)
    })
    .short('f')
    .help("Add a filter rule: +, -, hide, show, protect, risk, merge, dir-merge or !"),
    Flag::fallible_switch("filter-files", apply_filter_files)
        .short('F')
        .help("Read rules from .rsync-filter files; -FF also excludes those files"),
    Flag::switch("cvs-exclude", |state, is_enabled| {
        state.options.cvs_exclude = is_enabled
    })
    .short('C')
    .help("Exclude the files that CVS ignores, and those that .cvsignore files name"),
    Flag::raw_value("files-from", "FILE", |state, value| {
        state.deferred.files_from = Some(value)
    })
    .list_file()
    .help("Copy only the paths listed in FILE, which are relative to SRC"),
    Flag::switch("from0", |state, is_enabled| {
        state.deferred.null_separated = is_enabled;
        state.options.rules.set_null_separated(is_enabled);
    })
    .short('0')
    .negatable()
    .help("Use null bytes as line terminators in files of paths, patterns and rules"),
    Flag::switch("ignore-missing-args", |state, _| {
        if state.options.missing_sources == MissingSources::Report {
            state.options.missing_sources = MissingSources::Ignore;
        }
    })
    .help("Skip a named source that does not exist"),
    Flag::switch("delete-missing-args", |state, _| {
        state.options.missing_sources = MissingSources::Delete
    })
    .help("If a named source does not exist, delete it in the destination"),
    Flag::switch("prune-empty-dirs", |state, is_enabled| {
        state.options.prune_empty_directories = is_enabled
    })
    .short('m')
    .negatable()
    .help("Omit directories that contain no files at any depth"),
    Flag::switch("checksum", |state, is_enabled| {
        state.deferred.checksum = is_enabled
    })
    .short('c')
    .negatable()
    .help("Compare files by content, not by modification time"),
    Flag::switch("ignore-times", |state, is_enabled| {
        state.deferred.ignore_times = is_enabled
    })
    .short('I')
    .help("Transfer files even if their size and modification time match"),
    Flag::switch("size-only", |state, is_enabled| {
        state.deferred.size_only = is_enabled
    })
    .help("Compare files by size only"),
    Flag::parsed_value("modify-window", "SECONDS", |state, value| {
        // A negative value selects the default, which compares nanoseconds.
        state.options.modify_window = value.parse_integer()?.try_into().ok();
        state.options.rsync.compare_nanoseconds = state.options.modify_window.is_none();
        Ok(())
    })
    .short('@')
    .help("Treat modification times that differ by at most SECONDS as equal"),
    Flag::switch("update", |state, is_enabled| {
        state.options.update = is_enabled
    })
    .short('u')
    .help("Skip files that are newer in the destination"),
    Flag::switch("existing", |state, is_enabled| {
        state.options.only_existing = is_enabled
    })
    .aliases(&["ignore-non-existing"])
    .help("Skip files and directories that do not exist in the destination"),
    Flag::switch("ignore-existing", |state, is_enabled| {
        state.options.ignore_existing = is_enabled
    })
    .help("Skip files that already exist in the destination"),
    Flag::parsed_value("max-size", "SIZE", |state, value| {
        state.options.max_size = Some(value.parse_size(SizeUnit::Byte)?);
        Ok(())
    })
    .help("Skip files larger than SIZE"),
    Flag::parsed_value("min-size", "SIZE", |state, value| {
        state.options.min_size = Some(value.parse_size(SizeUnit::Byte)?);
        Ok(())
    })
    .help("Skip files smaller than SIZE"),
];

fn apply_filter_files(state: &mut State) -> Result {
    update_level(&mut state.deferred.filter_files_level, true);
    let rule = match state.deferred.filter_files_level {
        1 => ": /.rsync-filter",
        _ => "- .rsync-filter",
    };
    Ok(state.options.rules.filter(rule.as_ref())?)
}
