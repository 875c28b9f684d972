//! The flags of rsync that are recognised and rejected.

use crate::sync::arguments::flag::Flag;

const DAEMON_REASON: &str = "rollsync is a client of rsync daemons, and cannot run as one";
const BATCH_REASON: &str = "rollsync neither writes nor reads batch files";

pub(super) const FLAGS: &[Flag] = &[
    Flag::unsupported("daemon", DAEMON_REASON),
    Flag::unsupported_with_value("config", DAEMON_REASON),
    Flag::unsupported_with_value("dparam", DAEMON_REASON),
    Flag::unsupported("detach", DAEMON_REASON),
    Flag::unsupported("no-detach", DAEMON_REASON),
    Flag::unsupported_with_value("write-batch", BATCH_REASON),
    Flag::unsupported_with_value("only-write-batch", BATCH_REASON),
    Flag::unsupported_with_value("read-batch", BATCH_REASON),
    Flag::unsupported_with_value("iconv", "paths are copied as bytes, without conversion"),
    Flag::unsupported("crtimes", "Linux cannot set the creation time of a file").short('N'),
    Flag::unsupported_with_value(
        "copy-as",
        "rollsync does not change its user; run it as that user, or use --chown",
    ),
    // These request what is always the case.
    Flag::switch("no-iconv", |_, _| {}),
    Flag::switch("no-crtimes", |_, _| {}).aliases(&["no-N"]),
];
