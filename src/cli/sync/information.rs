//! The output of `--version`, `--info=help` and `--debug=help`, which replace a run.

use std::fmt::Write as _;
use std::io::Write as _;

use rollsync::internal::RsyncArguments;
use serde_json::{Map, Value, json};

use super::dialect::Dialect;
use crate::cli::stdio;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The release of rsync whose flags and protocol are implemented.
const RSYNC_VERSION: &str = "3.5.0";
const RSYNC_PROTOCOL_VERSION: u8 = 32;
const MAX_LINE_LEN: usize = 75;

#[derive(Clone, Copy)]
enum Support {
    Yes,
    No,
    Optional,
    /// A width of 64 bits.
    Bits64,
}

const CAPABILITIES: &[(&str, Support)] = &[
    ("files", Support::Bits64),
    ("inums", Support::Bits64),
    ("timestamps", Support::Bits64),
    ("long ints", Support::Bits64),
    ("socketpairs", Support::No),
    ("symlinks", Support::Yes),
    ("symtimes", Support::Yes),
    ("hardlinks", Support::Yes),
    ("hardlink-specials", Support::Yes),
    ("hardlink-symlinks", Support::Yes),
    ("IPv6", Support::Yes),
    ("atimes", Support::Yes),
    ("batchfiles", Support::No),
    ("inplace", Support::Yes),
    ("append", Support::Yes),
    ("ACLs", Support::Yes),
    ("xattrs", Support::Yes),
    ("secluded-args", Support::Optional),
    ("iconv", Support::No),
    ("prealloc", Support::Yes),
    ("stop-at", Support::Yes),
    ("crtimes", Support::No),
];

const OPTIMIZATIONS: &[(&str, Support)] = &[
    ("SIMD-roll", Support::Yes),
    ("asm-roll", Support::No),
    ("openssl-crypto", Support::No),
    ("asm-MD5", Support::No),
];

const FEATURE_LISTS: [(&str, &[(&str, Support)]); 2] = [
    ("Capabilities", CAPABILITIES),
    ("Optimizations", OPTIMIZATIONS),
];

const ALGORITHM_LISTS: [(&str, &str); 3] = [
    ("Checksum list", "xxh128 xxh3 xxh64 md5 md4 sha1 none"),
    ("Compress list", "zstd lz4 zlibx zlib none"),
    ("Daemon auth list", "sha512 sha256 sha1 md5 md4"),
];

/// Prints the version or the help of a flag, and returns true, if `arguments` ask for one.
pub fn print_if_requested(arguments: &RsyncArguments, dialect: Dialect) -> bool {
    let text = match (arguments.version_level(), dialect) {
        (0, _) => arguments.format_requested_help(),
        (_, Dialect::Rollsync) => Some(format!("rollsync {VERSION}\n")),
        (1, Dialect::Rsync) => Some(format_rsync_version()),
        (_, Dialect::Rsync) => Some(format!("{:#}\n", encode_rsync_version())),
    };
    let Some(text) = text else {
        return false;
    };
    // A write error is ignored, since the reader may have closed the pipe, as `head` does.
    let _ = stdio::stdout().write_all(text.as_bytes());
    true
}

/// Programs parse the first line, and the lists up to the empty line.
fn format_rsync_version() -> String {
    let mut text =
        format!("rsync  version {RSYNC_VERSION}  protocol version {RSYNC_PROTOCOL_VERSION}\n");
    for (heading, features) in FEATURE_LISTS {
        let _ = writeln!(text, "{heading}:\n{}", format_features(features));
    }
    for (heading, names) in ALGORITHM_LISTS {
        let _ = writeln!(text, "{heading}:\n    {names}");
    }
    text + &format!("\nThis is rollsync {VERSION}, an independent implementation of rsync.\n")
}

/// Returns indented lines of comma-separated features.
fn format_features(features: &[(&str, Support)]) -> String {
    let mut lines: Vec<String> = Vec::new();
    for (name, support) in features {
        let prefix = match support {
            Support::Yes => "",
            Support::No => "no ",
            Support::Optional => "optional ",
            Support::Bits64 => "64-bit ",
        };
        let feature = format!("{prefix}{name}");
        match lines.last_mut() {
            Some(line) if line.len() + feature.len() < MAX_LINE_LEN => {
                let _ = write!(line, ", {feature}");
            }
            _ => lines.push(format!("    {feature}")),
        }
    }
    lines.join(",\n")
}

fn encode_rsync_version() -> Value {
    let mut object = json!({
        "program": "rsync",
        "version": RSYNC_VERSION,
        "protocol": format!("{RSYNC_PROTOCOL_VERSION}.0"),
        "implementation": "rollsync",
        "implementation_version": VERSION,
    });
    for (heading, features) in FEATURE_LISTS {
        let features: Map<_, _> = features.iter().map(encode_feature).collect();
        object[to_json_key(&heading.to_lowercase())] = features.into();
    }
    for (heading, names) in ALGORITHM_LISTS {
        object[to_json_key(&heading.to_lowercase())] = names.split(' ').collect();
    }
    object
}

fn encode_feature(&(name, support): &(&str, Support)) -> (String, Value) {
    let key = to_json_key(name);
    match support {
        Support::Yes => (key, true.into()),
        Support::No => (key, false.into()),
        Support::Optional => (key, "optional".into()),
        Support::Bits64 => (format!("{}_bits", key.trim_suffix('s')), 64.into()),
    }
}

fn to_json_key(name: &str) -> String {
    name.replace([' ', '-'], "_")
}
