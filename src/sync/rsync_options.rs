//! The options that apply only to rsync's protocol.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

/// The part of [`Options`](super::Options) that applies only to rsync's protocol.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RsyncOptions {
    /// `--protocol`: the highest protocol version to offer, from 29 to 32.
    pub max_version: Option<u8>,
    /// `--no-inc-recursive`: exchange the whole file list before any file.
    pub no_incremental_recursion: bool,
    /// `-z`: compress file data. Unlike the native protocol, rsync's does not by default, because a
    /// server may refuse it.
    pub compress: bool,
    /// `--compress-choice`: the name of the compression method, instead of a negotiated one.
    pub compress_choice: Option<String>,
    /// `--checksum-choice`: the name of the checksum, instead of a negotiated one. A second name,
    /// after a comma, selects the checksum of `-c`.
    pub checksum_choice: Option<String>,
    /// `--checksum-seed`: the seed of the block checksums, instead of a random one.
    pub checksum_seed: Option<i32>,
    /// `-M`: options for the remote host only.
    pub remote_options: Vec<OsString>,
    /// `--trust-sender`: do not check the file list against the requested paths and the rules.
    pub trust_sender: bool,
    /// `--rsync-path`: the command that runs rsync on the remote host.
    pub program: Option<OsString>,
    /// `-s`: send the paths and most options over the connection, not through the remote shell.
    pub secluded_arguments: bool,
    /// `--old-args`: 1 lets the remote shell interpret the paths, and 2 also the option values.
    pub unquoted_arguments: u8,
    /// `--partial`: make a remote receiver keep a partially transferred file.
    pub partial: bool,
    /// `--fsync`: make a remote receiver flush each file to disk. It requires rsync 3.2.4.
    pub fsync: bool,
    /// `--modify-window=-1`: make a remote receiver compare modification times to the nanosecond.
    pub compare_nanoseconds: bool,
    /// Makes a receiver on this host treat a file as unchanged if its modification time differs only
    /// by a rounding to microseconds or to a 64-bit float. The link named `rsync` sets it.
    pub accepts_rounded_times: bool,
    /// `--drop-D`: create no device or special file on this host. Unlike
    /// [`Options::devices`](super::Options::devices), it does not affect the file list's encoding.
    pub drop_devices: bool,
    /// `--debug=nstr`: report the checksum and the compression, also of other transports.
    pub report_methods: bool,
    /// `--debug=deltasum`: report the totals of the block search, if this end sends.
    pub report_matches: bool,
    /// `-v`: the verbosity of the server's messages.
    pub verbosity: u8,
    /// `--info`: the words that select the server's messages, such as `skip2`.
    pub info_words: Vec<String>,
}
