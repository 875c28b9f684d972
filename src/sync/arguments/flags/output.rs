//! The flags that control what is printed and logged, and when the run stops.

use crate::sync::arguments::error::Result;
use crate::sync::arguments::flag::{Flag, FlagValue, update_level};
use crate::sync::arguments::output_words::{are_debug_words, find_debug_setting};
use crate::sync::arguments::state::State;
use crate::sync::arguments::stop_time::{parse_stop_after, parse_stop_at};

pub(in crate::sync::arguments) const HUMAN_READABLE: Flag =
    Flag::switch("human-readable", |state, is_enabled| {
        update_level(&mut state.display.human_readable_level, is_enabled);
    })
    .short('h')
    .negatable()
    .help("Print sizes in units of 1000; -hh uses units of 1024");

pub(in crate::sync::arguments) const LOG_FILE: Flag =
    Flag::raw_value("log-file", "FILE", |state, value| {
        state.display.log_file = Some(value)
    })
    .help("Append a log of the run to FILE");

pub(in crate::sync::arguments) const INFO: Flag =
    Flag::parsed_value("info", "WORDS", |state, value| {
        state.display.info_items.push(value.as_str().into());
        let is_valid = state.display.info_levels.try_apply_words(value.as_str());
        is_valid.ok_or_else(|| value.build_error("words that --info=help lists, such as progress2"))
    })
    .help("Set output levels, as in progress2,name0; --info=help lists the words");

pub(in crate::sync::arguments) const DEBUG: Flag =
    Flag::parsed_value("debug", "WORDS", |state, value| {
        let options = &mut state.options;
        for (word_name, is_enabled) in [
            ("DELTASUM", &mut options.rsync.report_matches),
            ("FUZZY", &mut options.report_bases),
            ("NSTR", &mut options.rsync.report_methods),
        ] {
            *is_enabled = find_debug_setting(value.as_str(), word_name).unwrap_or(*is_enabled);
        }
        are_debug_words(value.as_str())
            .ok_or_else(|| value.build_error("words that --debug=help lists"))
    })
    .help("Print details for the words deltasum, fuzzy and nstr. See also ROLLSYNC_LOG");

pub(in crate::sync::arguments) const VERSION: Flag = Flag::switch("version", |_, _| {})
    .short('V')
    .help("Print version");

pub(super) const FLAGS: &[Flag] = &[
    Flag::switch("verbose", |state, is_enabled| {
        update_level(&mut state.display.verbosity, is_enabled);
    })
    .short('v')
    .negatable()
    .help("Print the path of each transferred file, and a summary"),
    Flag::switch("itemize-changes", |state, is_enabled| {
        update_level(&mut state.display.itemize_level, is_enabled);
    })
    .short('i')
    .negatable()
    .help("Print a change summary for each updated entry; -ii includes unchanged ones"),
    HUMAN_READABLE,
    Flag::switch("partial-progress", |state, is_enabled| {
        state.options.rsync.partial = is_enabled;
        apply_progress(state, is_enabled);
    })
    .short('P')
    .help("Print the progress of each file; equivalent to --partial --progress"),
    Flag::switch("progress", apply_progress)
        .negatable()
        .help("Print the progress of each file"),
    INFO,
    DEBUG,
    Flag::raw_value("out-format", "FORMAT", |state, value| {
        state.display.out_format = Some(value)
    })
    .aliases(&["log-format"])
    .help("Print each change in FORMAT"),
    LOG_FILE,
    Flag::raw_value("log-file-format", "FORMAT", |state, value| {
        state.display.log_file_format = Some(value)
    })
    .help("Write each change to the log file in FORMAT"),
    Flag::switch("8-bit-output", |state, is_enabled| {
        state.display.is_8_bit_output = is_enabled
    })
    .short('8')
    .help("Print non-ASCII bytes in paths unescaped, regardless of the locale"),
    Flag::switch("list-only", |state, is_enabled| {
        state.display.is_list_only = is_enabled
    })
    .help("List the sources instead of copying them"),
    Flag::parsed_value("outbuf", "MODE", apply_output_buffering)
        .help("Buffer the output by line (L or N) or by block (B, the default)"),
    Flag::parsed_value("stderr", "MODE", apply_stderr_mode)
        .help("Print only errors (the default) or all output on standard error"),
    Flag::switch("msgs2stderr", |state, is_enabled| {
        state.display.uses_only_stderr = is_enabled
    })
    .negatable(),
    Flag::parsed_value("stop-after", "MINUTES", |state, value| {
        state.display.stop_time = Some(parse_stop_after(value)?);
        Ok(())
    })
    .aliases(&["time-limit"])
    .help("Stop after MINUTES, with exit status 30"),
    Flag::parsed_value("stop-at", "TIME", |state, value| {
        state.display.stop_time = Some(parse_stop_at(value)?);
        Ok(())
    })
    .help("Stop at the next local time that matches TIME, as in 2030-12-31T23:59 or 14:00"),
    VERSION,
];

fn apply_progress(state: &mut State, is_enabled: bool) {
    state.display.has_progress_flag = is_enabled;
}

/// As in rsync, only the first letter counts, and `U` and `F` are synonyms of `N` and `B`.
fn apply_output_buffering(state: &mut State, value: FlagValue) -> Result {
    let letter = value.as_str().chars().next().unwrap_or_default();
    state.display.is_unbuffered = match letter.to_ascii_uppercase() {
        'N' | 'U' | 'L' => true,
        'B' | 'F' => false,
        _ => return Err(value.build_error("N, L or B")),
    };
    Ok(())
}

/// A mode may be abbreviated. `client` and `errors` differ only in how a server sends its errors.
fn apply_stderr_mode(state: &mut State, value: FlagValue) -> Result {
    let prefix = value.as_str();
    let mut modes = ["errors", "all", "client"].into_iter();
    let mode = modes.find(|mode| !prefix.is_empty() && mode.starts_with(prefix));
    let mode = mode.ok_or_else(|| value.build_error("errors, all or client"))?;
    state.display.uses_only_stderr = mode == "all";
    Ok(())
}
