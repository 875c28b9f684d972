//! The wire format of the file list, and of requests to remove its files.

use serde::{Deserialize, Serialize};

use super::codec::{self, impl_wire_format};
use crate::fs::{InodeId, Kind, Time, Xattr};
use crate::sync::file_list::{
    Batch, DirectoryHeader, DirectoryPreview, Entry, ExtraMetadata, FileListChunk, HardLinkGroup,
    IdName, Metadata, ProtectedSources, SourceDirectory,
};
use crate::sync::removal::RemovalRequest;

impl_wire_format! {
    FileListChunk => WireFileListChunk,
    IdName => WireIdName,
    Batch => WireBatch,
    DirectoryHeader => WireDirectoryHeader,
    Entry => WireEntry,
    Metadata => WireMetadata,
    ExtraMetadata => WireExtraMetadata,
    HardLinkGroup => WireHardLinkGroup,
    InodeId => WireInodeId,
    Xattr => WireXattr,
    Kind => WireKind,
    Time => WireTime,
    ProtectedSources => WireProtectedSources,
    SourceDirectory => WireSourceDirectory,
    RemovalRequest => WireRemovalRequest,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "FileListChunk")]
struct WireFileListChunk {
    #[serde(with = "codec")]
    id_names: Vec<IdName>,
    #[serde(with = "codec")]
    batches: Vec<Batch>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "IdName")]
struct WireIdName {
    is_group: bool,
    id: u32,
    name: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Batch")]
struct WireBatch {
    #[serde(with = "codec")]
    header: Option<DirectoryHeader>,
    #[serde(with = "codec")]
    entries: Vec<Entry>,
    subdirectories: Vec<Box<[u8]>>,
    #[serde(skip)]
    subdirectory_previews: Vec<DirectoryPreview>,
    has_errors: bool,
    is_last: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "DirectoryHeader")]
struct WireDirectoryHeader {
    #[serde(with = "codec")]
    metadata: Option<Metadata>,
    is_complete: bool,
    #[serde(with = "codec")]
    source_identities: Vec<InodeId>,
    is_implied: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Entry")]
struct WireEntry {
    name: Box<[u8]>,
    #[serde(with = "codec")]
    metadata: Metadata,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Metadata")]
struct WireMetadata {
    len: u64,
    #[serde(with = "codec")]
    kind: Kind,
    mode: u32,
    owner: u32,
    group: u32,
    #[serde(with = "codec")]
    modified: Time,
    is_sparse: bool,
    #[serde(with = "codec")]
    extras: Option<Box<ExtraMetadata>>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ExtraMetadata")]
struct WireExtraMetadata {
    symlink_target: Vec<u8>,
    device: (u32, u32),
    #[serde(with = "codec")]
    hard_link_group: Option<HardLinkGroup>,
    #[serde(with = "codec")]
    attributes: Vec<Xattr>,
    #[serde(with = "codec")]
    parent: Option<InodeId>,
    #[serde(with = "codec")]
    accessed: Option<Time>,
    is_missing: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "HardLinkGroup")]
struct WireHardLinkGroup {
    id: u64,
    link_count: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "InodeId")]
struct WireInodeId {
    device: u64,
    inode: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Xattr")]
struct WireXattr {
    name: Vec<u8>,
    value: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Kind")]
enum WireKind {
    File,
    Directory,
    Symlink,
    BlockDevice,
    CharacterDevice,
    Fifo,
    Socket,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Time")]
struct WireTime {
    seconds: i64,
    nanos: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ProtectedSources")]
struct WireProtectedSources {
    #[serde(with = "codec")]
    identities: Vec<InodeId>,
    #[serde(with = "codec")]
    directories: Vec<SourceDirectory>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "SourceDirectory")]
struct WireSourceDirectory {
    modified_seconds: i64,
    is_local: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "RemovalRequest")]
struct WireRemovalRequest {
    file_number: u64,
    len: u64,
    #[serde(with = "codec")]
    modified: Time,
}
