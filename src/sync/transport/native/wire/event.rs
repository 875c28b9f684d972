//! The wire format of events, the summary and errors.

use serde::{Deserialize, Serialize};

use super::codec::{self, impl_wire_format};
use crate::fs::{Kind, Time};
use crate::sync::error::{Cause, Error, ErrorSource};
use crate::sync::event::{
    Action, Counts, Differences, Event, Item, Notice, PeerMessage, Problem, Progress, Protocol,
    Summary,
};

impl_wire_format! {
    Event => WireEvent,
    Item => WireItem,
    Action => WireAction,
    Differences => WireDifferences,
    Notice => WireNotice,
    Problem => WireProblem,
    Progress => WireProgress,
    Counts => WireCounts,
    Summary => WireSummary,
    Error => WireError,
    Cause => WireCause,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Event")]
enum WireEvent {
    Item(#[serde(with = "codec")] Item),
    Notice(#[serde(with = "codec")] Notice, Vec<u8>),
    Problem(#[serde(with = "codec")] Problem),
    Progress(#[serde(with = "codec")] Progress),
    Basis(Vec<u8>, Vec<u8>),
    #[serde(skip)]
    PeerMessage(PeerMessage),
    #[serde(skip)]
    Diagnostic(String),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Item")]
struct WireItem {
    path: Vec<u8>,
    #[serde(with = "codec")]
    kind: Kind,
    #[serde(with = "codec")]
    action: Action,
    #[serde(with = "codec")]
    differences: Differences,
    target: Option<Vec<u8>>,
    len: u64,
    literal: u64,
    mode: u32,
    owner: Option<u32>,
    group: Option<u32>,
    #[serde(with = "codec")]
    modified: Time,
    checksum: Option<[u8; 16]>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Action")]
enum WireAction {
    Kept,
    Transferred,
    Created,
    Linked,
    Deleted,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Differences")]
struct WireDifferences(u16);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Notice")]
enum WireNotice {
    CreatedDestination,
    NoEarlierCopy,
    SkippedDirectory,
    SkippedSpecial,
    SkippedDestination,
    NotEmpty,
    DeletionStopped,
    SkippedNewFile,
    SkippedNewDirectory,
    SkippedExisting,
    SkippedTooLarge,
    SkippedTooSmall,
    SkippedNewer,
    SkippedMountPoint,
    KeptMountPoint,
    BackedUp,
    RemovedSource,
    SkippedUnsafeSymlink,
    FollowedUnsafeSymlink,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Problem")]
struct WireProblem {
    path: Vec<u8>,
    message: String,
    has_vanished: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Progress")]
struct WireProgress {
    bytes: u64,
    total_bytes: u64,
    transfers: u64,
    entries: u64,
    total_entries: u64,
    is_listed: bool,
    #[serde(with = "codec")]
    current: Option<Box<(Item, u64)>>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Counts")]
struct WireCounts {
    files: u64,
    directories: u64,
    symlinks: u64,
    devices: u64,
    specials: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Summary")]
struct WireSummary {
    #[serde(with = "codec")]
    listed: Counts,
    #[serde(with = "codec")]
    created: Counts,
    #[serde(with = "codec")]
    deleted: Counts,
    spared: u64,
    transfers: u64,
    total_bytes: u64,
    transferred_bytes: u64,
    literal_bytes: u64,
    sent_bytes: u64,
    received_bytes: u64,
    failures: u64,
    vanished: u64,
    #[serde(skip)]
    protocol: Option<(Protocol, u8)>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Error")]
struct WireError {
    #[serde(with = "codec")]
    cause: Cause,
    message: String,
    #[serde(skip)]
    source: Option<ErrorSource>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Cause")]
enum WireCause {
    Usage,
    Incompatible,
    Destination,
    Storage,
    Connection,
    Launch,
    Shell(u8),
    Timeout,
    Interrupted,
}
