//! The command line of `rsync --server`, as a remote shell receives it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::quoting::{escape_literal, escape_pattern};
use super::server_arguments::{ServerArguments, format_path_operand};
use super::version::encode_version;
use crate::remote::encode_secluded_arguments;
use crate::sync::options::Options;
use crate::sync::transport::remote_transfer::{Direction, RemoteTransfer};

/// A longer command implies `-s`. The shell gets it as one argument, which Linux limits to 128 KiB.
const MAX_COMMAND_LEN: usize = 120 << 10;

pub(super) struct RsyncCommand {
    pub(super) words: Vec<Vec<u8>>,
    /// What the server reads first: the arguments of `-s`, and the client's protocol version.
    /// Sending it before the server's greeting saves a round trip.
    pub(super) input: Vec<u8>,
}

impl RsyncCommand {
    pub(super) fn new(
        program: &OsStr,
        transfer: &RemoteTransfer,
        options: &Options,
        version: u8,
    ) -> Self {
        let ServerArguments {
            mut leading,
            mut others,
        } = ServerArguments::for_shell(transfer, options, version);
        let paths = transfer.list_remote_paths().into_iter();
        let paths: Vec<_> = paths.map(format_path_operand).collect();
        let mut escaped = escape_arguments(&others, &paths, transfer.direction, options);
        let command_len: usize = escaped.iter().map(|word| word.len() + 1).sum();
        let mut input = Vec::new();
        if options.rsync.secluded_arguments || command_len > MAX_COMMAND_LEN {
            escaped.clear();
            leading.push("-s".into());
            others.push(b".".into());
            others.extend(paths);
            input = encode_secluded_arguments(&others);
        }
        input.extend(encode_version(version));
        let mut words = vec![program.as_bytes().to_vec()];
        words.extend(leading.into_iter().map(String::into_bytes));
        words.extend(escaped);
        Self { words, input }
    }
}

/// Returns the options, the `.` that ends them, and the paths.
fn escape_arguments(
    server_options: &[Vec<u8>],
    paths: &[Vec<u8>],
    direction: Direction,
    options: &Options,
) -> Vec<Vec<u8>> {
    let unquoted_level = options.rsync.unquoted_arguments;
    let escape_option = |option: &Vec<u8>| match unquoted_level {
        0 | 1 => escape_literal(option),
        2.. => option.clone(),
    };
    let escape_path = |path: &Vec<u8>| match direction {
        _ if unquoted_level > 0 => path.clone(),
        // The target of --delete must not depend on what a pattern matches.
        Direction::Push => escape_literal(path),
        // The file list could not be checked against an unknown home directory.
        Direction::Pull if has_listed_tilde(path, options) && !options.rsync.trust_sender => {
            [br"\", &escape_pattern(path)[..]].concat()
        }
        Direction::Pull => escape_pattern(path),
    };
    let mut words: Vec<_> = server_options.iter().map(escape_option).collect();
    words.push(b".".into());
    words.extend(paths.iter().map(escape_path));
    words
}

/// Returns true if `source` starts with a `~` whose expansion would be part of the listed paths.
fn has_listed_tilde(source: &[u8], options: &Options) -> bool {
    let is_whole_path_listed = options.relative && memchr::memmem::find(source, b"/./").is_none();
    source.starts_with(b"~") && (is_whole_path_listed || !source.contains(&b'/'))
}
