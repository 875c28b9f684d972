//! The state that flags modify, and the options that flags imply.

use std::ffi::OsString;

use super::connection::{ConnectionFlags, Environment};
use super::display::DisplayOptions;
use crate::sync::options::{Backup, Check, Delete, Options};

/// The combined effect of the flags that have been applied.
#[derive(Clone)]
pub(super) struct State {
    pub(super) options: Options,
    pub(super) display: DisplayOptions,
    pub(super) environment: Environment,
    pub(super) deferred: DeferredFlags,
    pub(super) connection: ConnectionFlags,
}

/// The flags whose effect depends on other flags, which may come later on the command line.
#[derive(Clone, Default)]
pub(super) struct DeferredFlags {
    pub(super) archive: bool,
    pub(super) recursive: Option<bool>,
    pub(super) directories: Option<bool>,
    pub(super) relative: Option<bool>,
    pub(super) checksum: bool,
    pub(super) size_only: bool,
    pub(super) ignore_times: bool,
    pub(super) delete: bool,
    pub(super) backup: bool,
    pub(super) backup_directory: Option<OsString>,
    pub(super) backup_suffix: Option<OsString>,
    pub(super) files_from: Option<OsString>,
    pub(super) null_separated: bool,
    /// The number of `-F` flags.
    pub(super) filter_files_level: u8,
}

impl State {
    pub(super) fn new(environment: Environment) -> Self {
        Self {
            options: Options::default(),
            display: DisplayOptions::new(),
            environment,
            deferred: DeferredFlags::default(),
            connection: ConnectionFlags::default(),
        }
    }

    /// Sets the options that depend on deferred flags. Call it after the last flag.
    pub(super) fn apply_deferred_flags(&mut self) {
        let Self {
            options,
            display,
            deferred,
            ..
        } = self;
        // `--files-from` implies `-d` and `-R`, and removes `-r` from `-a`.
        let has_file_list = deferred.files_from.is_some();
        let implies_recursive = deferred.archive && !has_file_list;
        let implies_directories = has_file_list || display.is_list_only;
        options.recursive = deferred.recursive.unwrap_or(implies_recursive);
        options.directories =
            options.recursive || deferred.directories.unwrap_or(implies_directories);
        options.relative = deferred.relative.unwrap_or(has_file_list);
        options.check = deferred.select_check();
        if deferred.delete {
            options.delete.get_or_insert(Delete::Whenever);
        }
        options.in_place |= options.append.is_some() || options.write_devices;
        self.connection.apply_to(options);
        options.backup = deferred.build_backup();
        if let Some(backup) = &options.backup {
            // As in rsync: a backup beside its file changes the directory's modification time.
            options.omit_directory_times |= backup.directory.is_none();
        }
    }
}

impl DeferredFlags {
    /// `-c` overrides `--size-only`, which overrides `-I`, in any order on the command line.
    fn select_check(&self) -> Check {
        if self.checksum {
            Check::Content
        } else if self.size_only {
            Check::Size
        } else if self.ignore_times {
            Check::Never
        } else {
            Check::Time
        }
    }

    /// `--backup-dir` implies `-b`, even if its value is empty.
    fn build_backup(&self) -> Option<Backup> {
        if !self.backup && self.backup_directory.is_none() {
            return None;
        }
        let directory = self.backup_directory.clone();
        let directory = directory.filter(|path| !path.is_empty());
        let default_suffix = if directory.is_some() { "" } else { "~" };
        let suffix = self.backup_suffix.clone().unwrap_or(default_suffix.into());
        Some(Backup { directory, suffix })
    }
}
