//! The wire format of the options. `Rules` and `Chmod` have private fields and encode themselves.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::codec::{self, impl_wire_format};
use crate::sync::chmod::Chmod;
use crate::sync::event::Protocol;
use crate::sync::options::{Append, Backup, Check, Delete, MissingSources, Options, Report};
use crate::sync::rsync_options::RsyncOptions;
use crate::sync::rules::Rules;

impl_wire_format! {
    Options => WireOptions,
    Append => WireAppend,
    MissingSources => WireMissingSources,
    Check => WireCheck,
    Delete => WireDelete,
    Backup => WireBackup,
    Report => WireReport,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Options")]
struct WireOptions {
    recursive: bool,
    directories: bool,
    relative: bool,
    symlinks: bool,
    follow_symlinks: bool,
    keep_directory_links: bool,
    hard_links: bool,
    permissions: bool,
    times: bool,
    omit_directory_times: bool,
    omit_symlink_times: bool,
    owner: bool,
    group: bool,
    numeric_ids: bool,
    devices: bool,
    specials: bool,
    xattrs: bool,
    acls: bool,
    sparse: bool,
    no_holes: bool,
    one_file_system: u8,
    chmod: Vec<Chmod>,
    new_owner: Option<String>,
    new_group: Option<String>,
    make_path: bool,
    rules: Rules,
    prune_empty_directories: bool,
    #[serde(with = "codec")]
    check: Check,
    modify_window: Option<u32>,
    update: bool,
    only_existing: bool,
    ignore_existing: bool,
    max_size: Option<u64>,
    min_size: Option<u64>,
    #[serde(with = "codec")]
    delete: Option<Delete>,
    delete_excluded: bool,
    max_delete: Option<u64>,
    force: bool,
    ignore_errors: bool,
    dry_run: bool,
    link_dest: Vec<OsString>,
    #[serde(with = "codec")]
    backup: Option<Backup>,
    in_place: bool,
    partial_directory: Option<OsString>,
    delay_updates: bool,
    remove_source_files: bool,
    whole_file: Option<bool>,
    no_fsync: bool,
    compress_level: Option<u8>,
    bandwidth: Option<u64>,
    timeout: Option<Duration>,
    #[serde(with = "codec")]
    report: Report,
    progress: bool,
    copy_directory_links: bool,
    copy_unsafe_links: bool,
    safe_links: bool,
    no_implied_directories: bool,
    executability: bool,
    access_times: bool,
    open_without_access_time: bool,
    user_map: Option<String>,
    group_map: Option<String>,
    super_user: Option<bool>,
    copy_devices: bool,
    write_devices: bool,
    cvs_exclude: bool,
    #[serde(with = "codec")]
    missing_sources: MissingSources,
    compare_dest: Vec<OsString>,
    copy_dest: Vec<OsString>,
    fuzzy: u8,
    #[serde(with = "codec")]
    append: Option<Append>,
    temp_directory: Option<OsString>,
    preallocate: bool,
    block_size: Option<u32>,
    fake_super_xattrs: bool,
    file_progress: bool,
    report_checksums: bool,
    report_bases: bool,
    // These affect only the host on which they are set.
    #[serde(skip)]
    munge_links: bool,
    #[serde(skip)]
    insecure_links: bool,
    #[serde(skip)]
    fake_super: bool,
    #[serde(skip)]
    protocol: Option<Protocol>,
    #[serde(skip)]
    rsync: RsyncOptions,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Check")]
enum WireCheck {
    Time,
    Size,
    Content,
    Never,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Delete")]
enum WireDelete {
    Whenever,
    Before,
    During,
    Delay,
    After,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Backup")]
struct WireBackup {
    directory: Option<OsString>,
    suffix: OsString,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Report")]
enum WireReport {
    Nothing,
    Changes,
    Everything,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Append")]
enum WireAppend {
    Trust,
    Verify,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "MissingSources")]
enum WireMissingSources {
    Report,
    Ignore,
    Delete,
}
