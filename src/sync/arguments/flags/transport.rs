//! The flags that configure the connection to the remote host.

use std::ffi::OsStr;
use std::time::Duration;

use crate::MAX_COMPRESS_LEVEL;
use crate::sync::arguments::error::Result;
use crate::sync::arguments::flag::{Flag, FlagValue, update_level};
use crate::sync::arguments::state::State;
use crate::sync::arguments::units::{SizeUnit, parse_duration};
use crate::sync::event::Protocol;

const DEFAULT_COMPRESS_LEVEL: u8 = 3;
/// In bytes per second.
const MIN_BANDWIDTH: u64 = 1024;

pub(super) const FLAGS: &[Flag] = &[
    Flag::raw_value("rsh", "COMMAND", |state, value| {
        state.environment.shell.command = value;
        state.connection.has_shell = true;
    })
    .short('e')
    .help("Use COMMAND as the remote shell [default: $RSYNC_RSH, or ssh]"),
    Flag::parsed_value("transport", "PROTOCOL", apply_transport)
        .help("Use the protocol native or rsync; auto, the default, prefers native"),
    Flag::raw_value("remote-path", "PROGRAM", |state, value| {
        state.environment.shell.program = value;
        state.options.rsync.program = None;
    })
    .help("Run rollsync on the remote host as PROGRAM"),
    Flag::raw_value("rsync-path", "PROGRAM", |state, value| {
        state.options.rsync.program = (!is_rollsync_command(&value)).then(|| value.clone());
        state.environment.shell.program = value;
    })
    .help("Run rsync, or rollsync, on the remote host as PROGRAM"),
    Flag::switch("compress", apply_compress)
        .short('z')
        .negatable()
        .help("Compress data; the native protocol does unless --no-compress is given"),
    Flag::parsed_value("compress-level", "N", apply_compress_level)
        .aliases(&["zl"])
        .help("Compress at the fixed zstd level N; 0 selects level 3"),
    Flag::parsed_value("bwlimit", "RATE", apply_bandwidth_limit)
        .help("Limit the bandwidth to RATE KiB per second; accepts a suffix, as in 1.5m"),
    Flag::parsed_value("timeout", "SECONDS", apply_timeout)
        .help("Fail if the remote host sends nothing for SECONDS"),
    Flag::switch("no-timeout", |state, _| state.options.timeout = None),
    Flag::switch("no-bwlimit", |state, _| state.options.bandwidth = None),
    // rsync emulates -d with these for servers before 2.6.4, which are not supported.
    Flag::switch("old-dirs", |state, _| {
        state.deferred.directories = Some(true)
    })
    .aliases(&["old-d"]),
];

fn apply_transport(state: &mut State, value: FlagValue) -> Result {
    state.options.protocol = match value.as_str() {
        "auto" => None,
        "native" => Some(Protocol::Native),
        "rsync" => Some(Protocol::Rsync),
        _ => return Err(value.build_error("auto, native or rsync")),
    };
    Ok(())
}

/// Returns true if the last word of `command` that names rollsync or rsync names rollsync.
fn is_rollsync_command(command: &OsStr) -> bool {
    let command = command.to_string_lossy();
    let words = command.rsplit([' ', ';', '&', '|', '\'', '"']);
    let mut names = words.filter_map(|word| word.rsplit('/').next());
    let name = names.find(|name| name.starts_with("rollsync") || name.starts_with("rsync"));
    name.is_some_and(|name| name.starts_with("rollsync"))
}

/// Level 0 disables compression. `-z` cancels `--no-compress`, and keeps any other level.
fn apply_compress(state: &mut State, is_enabled: bool) {
    update_level(&mut state.connection.compress_count, is_enabled);
    if !is_enabled {
        state.connection.compress_level = None;
        state.options.rsync.compress_choice = None;
    }
    let level = &mut state.options.compress_level;
    if !is_enabled {
        *level = Some(0);
    } else if *level == Some(0) {
        *level = None;
    }
}

/// As for rsync's zstd, 0 is the default level, and a negative level is the fastest.
fn apply_compress_level(state: &mut State, value: FlagValue) -> Result {
    let level = value.parse_integer()?;
    state.connection.compress_level = Some(level);
    state.options.compress_level = Some(match level {
        0 => DEFAULT_COMPRESS_LEVEL,
        level => level.clamp(1, MAX_COMPRESS_LEVEL.into()) as u8,
    });
    Ok(())
}

/// A rate of 0 removes the limit.
fn apply_bandwidth_limit(state: &mut State, value: FlagValue) -> Result {
    let rate = value.parse_size(SizeUnit::Kibibyte)?;
    state.options.bandwidth = (rate > 0).then_some(rate.max(MIN_BANDWIDTH));
    Ok(())
}

/// A value of 0 or less disables the timeout.
fn apply_timeout(state: &mut State, value: FlagValue) -> Result {
    let timeout = match value.parse_integer() {
        Ok(seconds) => Duration::from_secs(seconds.max(0) as u64),
        Err(_) => parse_duration(value.as_str())
            .map(Duration::from_nanos)
            .map_err(|_| value.build_error("seconds, or a duration such as 5m"))?,
    };
    state.options.timeout = (!timeout.is_zero()).then_some(timeout);
    Ok(())
}
