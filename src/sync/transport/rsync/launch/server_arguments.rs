//! Builds the options of `rsync --server`, in the forms that rsync 3.1.3 and rrsync accept. Each
//! end gets only the options that affect it, since an old server refuses those it does not know.

use std::ffi::OsStr;
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;

use super::block_len::select_push_block_len;
use crate::sync::options::{Append, Check, Delete, MissingSources, Options, Report};
use crate::sync::transport::remote_transfer::{Direction, FilesFrom, RemoteTransfer};
use crate::sync::transport::rsync::session::{format_capabilities, select_append, select_check};

/// The first version in which a client announces its capabilities.
const CAPABILITIES_VERSION: u8 = 30;

/// The options of a server, not yet escaped.
pub(super) struct ServerArguments {
    /// `--server`, `--sender` and the single-letter switches. They are on the command line even
    /// with `-s`, and need no escaping.
    pub(super) leading: Vec<String>,
    pub(super) others: Vec<Vec<u8>>,
}

impl ServerArguments {
    /// Adds the flags that reduce the traffic or complete the statistics.
    pub(super) fn for_shell(transfer: &RemoteTransfer, options: &Options, version: u8) -> Self {
        let mut arguments = Self::for_daemon(transfer, options, version);
        if transfer.direction == Direction::Push {
            if options.block_size.is_none() && options.rsync.remote_options.is_empty() {
                arguments.add_block_len(select_push_block_len(transfer, options));
            }
            // An older receiver sends the counts of its deletions only with --stats.
            let may_delete = options.delete.is_some()
                || options.force
                || options.missing_sources == MissingSources::Delete;
            arguments.add_switches([(may_delete, "stats")]);
        }
        arguments
    }

    /// A daemon may refuse any flag, so it gets only those that the transfer needs.
    pub(super) fn for_daemon(transfer: &RemoteTransfer, options: &Options, version: u8) -> Self {
        let is_push = transfer.direction == Direction::Push;
        let mut letters = format_letters(options, is_push, transfer.destination.is_none());
        if version >= CAPABILITIES_VERSION {
            letters += &format!("e.{}", format_capabilities(options, is_push));
        }
        let mut leading = vec!["--server".to_owned()];
        leading.extend((!is_push).then(|| "--sender".into()));
        leading.extend((!letters.is_empty()).then(|| format!("-{letters}")));
        let mut arguments = Self {
            leading,
            others: Vec::new(),
        };
        arguments.add_shared_options(options);
        arguments.add_protocol_options(options);
        if is_push {
            arguments.add_receiver_options(options);
            arguments.add_deletion_options(options);
            arguments.add_receiver_paths(options);
        } else {
            arguments.add_switches([
                (options.copy_devices, "copy-devices"),
                (
                    options.missing_sources == MissingSources::Ignore,
                    "ignore-missing-args",
                ),
            ]);
        }
        arguments.add_block_len(options.block_size);
        arguments.add_file_list(transfer, options);
        // A protocol 29 sender marks no parent directory as implied.
        let omits_parents = options.relative && options.no_implied_directories;
        let is_marked = !is_push || version >= CAPABILITIES_VERSION;
        arguments.add_switches([(omits_parents && is_marked, "no-implied-dirs")]);
        let remote_options = options.rsync.remote_options.iter();
        let remote_options = remote_options.map(|option| option.as_bytes().to_vec());
        arguments.others.extend(remote_options);
        arguments
    }

    fn add_block_len(&mut self, block_len: Option<u32>) {
        self.others
            .extend(block_len.map(|len| format!("-B{len}").into_bytes()));
    }

    fn add_switches<const N: usize>(&mut self, switches: [(bool, &str); N]) {
        for (_, name) in switches.iter().filter(|(is_enabled, _)| *is_enabled) {
            self.others.push(format!("--{name}").into_bytes());
        }
    }

    fn add_value(&mut self, name: &str, value: Option<impl Display>) {
        let argument = value.map(|value| format!("--{name}={value}").into_bytes());
        self.others.extend(argument);
    }

    fn add_bytes(&mut self, name: &str, value: &OsStr) {
        let argument = [b"--", name.as_bytes(), b"=", value.as_bytes()].concat();
        self.others.push(argument);
    }

    fn add_paths(&mut self, name: &str, paths: impl IntoIterator<Item = impl AsRef<OsStr>>) {
        for path in paths {
            let path = path.as_ref();
            // The shell expands `~` only at the start of a word.
            if path.as_bytes().starts_with(b"~") {
                self.add_switches([(true, name)]);
                self.others.push(path.as_bytes().into());
            } else {
                self.add_bytes(name, path);
            }
        }
    }

    fn add_shared_options(&mut self, options: &Options) {
        let deletes_missing = options.missing_sources == MissingSources::Delete;
        self.add_switches([
            (options.devices && !options.specials, "no-specials"),
            (!options.devices && options.specials, "specials"),
            (deletes_missing, "delete-missing-args"),
            (options.ignore_errors, "ignore-errors"),
            (options.copy_unsafe_links, "copy-unsafe-links"),
            (options.safe_links, "safe-links"),
            (options.numeric_ids, "numeric-ids"),
            (options.append.is_some(), "append"),
            (select_append(options) == Some(Append::Verify), "append"),
            (options.in_place && options.append.is_none(), "inplace"),
            (options.remove_source_files, "remove-source-files"),
            (options.open_without_access_time, "open-noatime"),
        ]);
        // With --inplace, a sender must know whether the receiver's basis is a backup.
        if let Some(backup) = &options.backup {
            self.add_paths("backup-dir", &backup.directory);
            let default_suffix = if backup.directory.is_some() { "" } else { "~" };
            if backup.suffix != default_suffix {
                self.add_bytes("suffix", &backup.suffix);
            }
        }
    }

    fn add_protocol_options(&mut self, options: &Options) {
        let rsync = &options.rsync;
        let to_c_int = |value: u64| value.clamp(1, i32::MAX as u64);
        let timeout = options.timeout.map(|timeout| timeout.as_secs_f64().ceil());
        self.add_value("timeout", timeout.map(|seconds| to_c_int(seconds as u64)));
        let bandwidth = options.bandwidth.filter(|&rate| rate > 0);
        let kibibytes = bandwidth.map(|rate| to_c_int(rate.saturating_add(512) / 1024));
        self.add_value("bwlimit", kibibytes);
        self.add_value("checksum-choice", rsync.checksum_choice.as_ref());
        self.add_value("checksum-seed", rsync.checksum_seed);
        if !rsync.info_words.is_empty() {
            self.add_value("info", Some(rsync.info_words.join(",")));
        }
        if rsync.compress {
            let level = options.compress_level.filter(|&level| level > 0);
            self.add_value("compress-level", level);
            match rsync.compress_choice.as_deref() {
                Some("zlib") => self.add_switches([(true, "old-compress")]),
                Some("zlibx") => self.add_switches([(true, "new-compress")]),
                choice => self.add_value("compress-choice", choice),
            }
        }
    }

    fn add_receiver_options(&mut self, options: &Options) {
        let log_format = match options.report {
            Report::Nothing => None,
            Report::Changes => Some("%i"),
            Report::Everything => Some("%i%I"),
        };
        self.add_value("log-format", log_format);
        self.add_value("min-size", options.min_size);
        self.add_value("max-size", options.max_size);
        let modify_window = options.modify_window.map(i64::from);
        let nanosecond_window = options.rsync.compare_nanoseconds.then_some(-1);
        self.add_value("modify-window", modify_window.or(nanosecond_window));
        for (name, replacement, map) in [
            ("usermap", &options.new_owner, &options.user_map),
            ("groupmap", &options.new_group, &options.group_map),
        ] {
            let replacement = replacement.as_ref().map(|id| format!("*:{id}"));
            self.add_value(name, replacement.as_ref().or(map.as_ref()));
        }
        // Before 3.2.4, a receiver with --inplace and -S assumes -W unless it is told otherwise.
        let needs_delta = options.in_place && options.sparse && options.whole_file != Some(true);
        self.add_switches([
            (options.super_user == Some(true), "super"),
            (select_check(options, true) == Check::Size, "size-only"),
            (options.delay_updates, "delay-updates"),
            (options.rsync.partial, "partial"),
            (options.ignore_existing, "ignore-existing"),
            (options.only_existing, "existing"),
            (options.rsync.fsync, "fsync"),
            (needs_delta, "no-W"),
            (options.write_devices, "write-devices"),
            (options.preallocate, "preallocate"),
            (options.make_path, "mkpath"),
        ]);
    }

    fn add_deletion_options(&mut self, options: &Options) {
        if let Some(time) = options.delete {
            let name = match time {
                Delete::Whenever => "delete",
                Delete::Before => "delete-before",
                Delete::During => "delete-during",
                Delete::Delay => "delete-delay",
                Delete::After => "delete-after",
            };
            self.add_switches([(true, name), (options.delete_excluded, "delete-excluded")]);
        }
        // An old server takes 0 as no limit.
        let max_delete = options.max_delete.map(|count| match count {
            0 => -1,
            _ => i32::try_from(count).unwrap_or(i32::MAX),
        });
        self.add_value("max-delete", max_delete);
        self.add_switches([(options.force, "force")]);
    }

    fn add_receiver_paths(&mut self, options: &Options) {
        self.add_paths("partial-dir", &options.partial_directory);
        self.add_paths("temp-dir", &options.temp_directory);
        self.add_paths("link-dest", &options.link_dest);
        // A match may be the source itself, so a source that is removed needs a copy.
        let compare_flag = if options.remove_source_files {
            "copy-dest"
        } else {
            "compare-dest"
        };
        self.add_paths(compare_flag, &options.compare_dest);
        self.add_paths("copy-dest", &options.copy_dest);
    }

    fn add_file_list(&mut self, transfer: &RemoteTransfer, options: &Options) {
        let (path, is_null_separated) = match (&transfer.files_from, transfer.direction) {
            (None, _) | (Some(FilesFrom::Local(_)), Direction::Push) => return,
            (Some(FilesFrom::Local(_)), Direction::Pull) => ("-".as_ref(), true),
            (
                Some(FilesFrom::Remote {
                    path,
                    is_null_separated,
                }),
                _,
            ) => (path.as_os_str(), *is_null_separated),
        };
        self.add_paths("files-from", [path]);
        self.add_switches([
            (is_null_separated, "from0"),
            (!options.relative, "no-relative"),
        ]);
    }
}

fn format_letters(options: &Options, is_push: bool, is_list_only: bool) -> String {
    let choice = options.rsync.compress_choice.as_deref();
    let switches = [
        (options.backup.is_some(), 'b'),
        (options.update, 'u'),
        (options.dry_run && !is_list_only, 'n'),
        (options.symlinks, 'l'),
        (options.directories && !options.recursive, 'd'),
        (is_push && options.keep_directory_links, 'K'),
        (is_push && options.prune_empty_directories, 'm'),
        (is_push && options.omit_directory_times, 'O'),
        (is_push && options.omit_symlink_times, 'J'),
        (is_push && options.fuzzy > 0, 'y'),
        (is_push && options.fuzzy > 1, 'y'),
        (!is_push && options.follow_symlinks, 'L'),
        (!is_push && options.copy_directory_links, 'k'),
        (options.whole_file == Some(true), 'W'),
        (options.hard_links, 'H'),
        (options.owner, 'o'),
        (options.group, 'g'),
        (options.devices, 'D'),
        (options.times, 't'),
        (options.access_times, 'U'),
        (options.permissions, 'p'),
        (
            is_push && options.executability && !options.permissions,
            'E',
        ),
        (options.acls, 'A'),
        (options.xattrs, 'X'),
        (options.xattrs && options.fake_super_xattrs, 'X'),
        (options.recursive, 'r'),
        (select_check(options, is_push) == Check::Content, 'c'),
        (options.cvs_exclude, 'C'),
        (select_check(options, is_push) == Check::Never, 'I'),
        (options.relative, 'R'),
        (options.one_file_system > 0, 'x'),
        (options.one_file_system > 1, 'x'),
        (options.sparse, 'S'),
        (
            options.rsync.compress && matches!(choice, None | Some("zlib")),
            'z',
        ),
    ];
    let mut letters = "v".repeat(options.rsync.verbosity.into());
    let enabled_switches = switches.iter().filter(|(is_enabled, _)| *is_enabled);
    letters.extend(enabled_switches.map(|(_, letter)| letter));
    letters
}

/// Returns `path` in a form that a server does not take for an option or for the end of the list.
pub(super) fn format_path_operand(path: &[u8]) -> Vec<u8> {
    match path {
        [] => b".".into(),
        [b'-', ..] => [b"./", path].concat(),
        _ => path.into(),
    }
}
