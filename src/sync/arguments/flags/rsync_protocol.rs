//! The flags that apply only to rsync's protocol. They have no effect on other transfers, except
//! for `-M`.

use crate::sync::arguments::error::Result;
use crate::sync::arguments::flag::{Flag, FlagValue, update_level};
use crate::sync::arguments::state::State;
use crate::sync::arguments::units::SizeUnit;
use crate::sync::transport::rsync::delta::{ChecksumKind, CompressionKind};
use crate::sync::transport::rsync::session::{MAX_VERSION, MIN_VERSION};

pub(super) const FLAGS: &[Flag] = &[
    Flag::parsed_value("protocol", "N", |state, value| {
        let version = value.as_str().parse().ok();
        let version = version.filter(|version| (MIN_VERSION..=MAX_VERSION).contains(version));
        let version = version.ok_or_else(|| value.build_error("a version from 29 to 32"))?;
        state.options.rsync.max_version = Some(version);
        Ok(())
    })
    .help("Use rsync's protocol, in version N (29 to 32) at most"),
    Flag::parsed_value("remote-option", "OPTION", |state, value| {
        if !value.raw.as_encoded_bytes().starts_with(b"-") {
            return Err(value.build_error("an option that starts with a dash"));
        }
        state.options.rsync.remote_options.push(value.raw.into());
        Ok(())
    })
    .short('M')
    .help("Pass OPTION to the remote side only, or to the receiver of a local copy"),
    Flag::switch("inc-recursive", |state, is_enabled| {
        state.options.rsync.no_incremental_recursion = !is_enabled
    })
    .aliases(&["i-r"])
    .negatable()
    .help("Transfer files while they are listed (the default; --no-inc-recursive disables it)"),
    Flag::parsed_value("checksum-choice", "NAME", apply_checksum_choice)
        .aliases(&["cc"])
        .help("Use the checksum xxh128, xxh3, xxh64, md5, md4, sha1 or none"),
    Flag::parsed_value("checksum-seed", "N", |state, value| {
        state.options.rsync.checksum_seed = Some(value.parse_integer()?).filter(|&seed| seed != 0);
        Ok(())
    })
    .help("Seed the block checksums with N instead of a random number"),
    Flag::parsed_value("compress-choice", "NAME", apply_compress_choice)
        .aliases(&["zc"])
        .help("Compress with zstd, lz4, zlibx, zlib or none"),
    Flag::switch("old-compress", |state, _| select_compression(state, "zlib")),
    Flag::switch("new-compress", |state, _| {
        select_compression(state, "zlibx")
    }),
    Flag::switch("secluded-args", |state, is_enabled| {
        state.connection.secluded_arguments = Some(is_enabled)
    })
    .short('s')
    .aliases(&["protect-args"])
    .negatable()
    .help("Do not pass paths through the remote shell"),
    Flag::switch("old-args", |state, is_enabled| {
        let level = state.connection.unquoted_arguments.get_or_insert(0);
        update_level(level, is_enabled)
    })
    .negatable()
    .help("Let the remote shell split and expand the paths, as before rsync 3.2.4"),
    Flag::switch("trust-sender", |state, is_enabled| {
        state.options.rsync.trust_sender = is_enabled
    })
    .help("Do not check the remote file list against the requested paths and the rules"),
    // These tune rsync's implementation, and have no counterpart here.
    Flag::parsed_value("compress-threads", "N", |_, value| {
        value.parse_integer().map(drop)
    })
    .aliases(&["zt"]),
    Flag::raw_value("skip-compress", "LIST", |_, _| {}),
    Flag::switch("blocking-io", |_, _| {}).negatable(),
    Flag::parsed_value("max-alloc", "SIZE", |_, value| {
        value.parse_size(SizeUnit::Byte).map(drop)
    }),
];

/// The value is one name, or two with a comma: that for transfers, and that for `-c`.
fn apply_checksum_choice(state: &mut State, value: FlagValue) -> Result {
    let choice = value.as_str().to_ascii_lowercase();
    let is_known = |name| name == "auto" || ChecksumKind::from_name(name).is_some();
    if !choice.splitn(2, ',').all(is_known) {
        return Err(value.build_error("auto, xxh128, xxh3, xxh64, md5, md4, sha1 or none"));
    }
    let is_negotiated = matches!(&*choice, "auto" | "auto,auto");
    state.options.rsync.checksum_choice = (!is_negotiated).then_some(choice);
    Ok(())
}

fn apply_compress_choice(state: &mut State, value: FlagValue) -> Result {
    match &*value.as_str().to_ascii_lowercase() {
        "auto" => state.options.rsync.compress_choice = None,
        name if name == "none" || CompressionKind::from_name(name).is_some() => {
            select_compression(state, name);
        }
        _ => return Err(value.build_error("auto, zstd, lz4, zlibx, zlib or none")),
    }
    Ok(())
}

fn select_compression(state: &mut State, name: &str) {
    state.options.rsync.compress_choice = Some(name.into());
}
