//! The stored form of a file list, in version 1 of the mirror store.
//!
//! These types are independent of the in-memory model and of the wire protocol, so a new metadata
//! field changes no stored manifest. postcard encodes fields and variants by position: any change
//! to the types here is a new stored format.

use serde::{Deserialize, Serialize};

use crate::fs::{InodeId, Kind, Time, Xattr};
use crate::sync::file_list::{
    Batch, DirectoryHeader, Entry, ExtraMetadata, FileListChunk, HardLinkGroup, IdName, Metadata,
};

#[derive(Serialize, Deserialize)]
struct StoredInodeId {
    device: u64,
    inode: u64,
}

impl StoredInodeId {
    fn from_model(InodeId { device, inode }: InodeId) -> Self {
        Self { device, inode }
    }

    fn into_model(self) -> InodeId {
        InodeId {
            device: self.device,
            inode: self.inode,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct StoredHardLinkGroup {
    id: u64,
    link_count: u32,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredChunk {
    id_names: Vec<StoredIdName>,
    batches: Vec<StoredBatch>,
}

#[derive(Serialize, Deserialize)]
struct StoredIdName {
    is_group: bool,
    id: u32,
    name: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct StoredBatch {
    header: Option<StoredHeader>,
    entries: Vec<StoredEntry>,
    subdirectories: Vec<Box<[u8]>>,
    has_errors: bool,
    is_last: bool,
}

#[derive(Serialize, Deserialize)]
struct StoredHeader {
    metadata: Option<StoredMetadata>,
    is_complete: bool,
    source_identities: Vec<StoredInodeId>,
    /// Written empty, and ignored when read.
    reserved: Vec<StoredInodeId>,
}

#[derive(Serialize, Deserialize)]
struct StoredEntry {
    name: Box<[u8]>,
    metadata: StoredMetadata,
}

#[derive(Serialize, Deserialize)]
struct StoredMetadata {
    len: u64,
    kind: StoredKind,
    mode: u32,
    owner: u32,
    group: u32,
    modified_seconds: i64,
    modified_nanos: u32,
    is_sparse: bool,
    extras: Option<Box<StoredExtras>>,
}

#[derive(Serialize, Deserialize)]
enum StoredKind {
    File,
    Directory,
    Symlink,
    BlockDevice,
    CharacterDevice,
    Fifo,
    Socket,
}

#[derive(Serialize, Deserialize)]
struct StoredExtras {
    symlink_target: Vec<u8>,
    /// The major and minor number.
    device: (u32, u32),
    /// The group number and the link count.
    hard_link_group: Option<StoredHardLinkGroup>,
    xattrs: Vec<StoredXattr>,
    parent: Option<StoredInodeId>,
}

#[derive(Serialize, Deserialize)]
struct StoredXattr {
    name: Vec<u8>,
    value: Vec<u8>,
}

fn convert_all<A, B>(items: Vec<A>, convert: impl Fn(A) -> B) -> Vec<B> {
    items.into_iter().map(convert).collect()
}

impl StoredChunk {
    pub(crate) fn from_model(chunk: FileListChunk) -> Self {
        Self {
            id_names: convert_all(chunk.id_names, |id_name| StoredIdName {
                is_group: id_name.is_group,
                id: id_name.id,
                name: id_name.name,
            }),
            batches: convert_all(chunk.batches, StoredBatch::from_model),
        }
    }

    pub(crate) fn into_model(self) -> FileListChunk {
        FileListChunk {
            id_names: convert_all(self.id_names, |id_name| IdName {
                is_group: id_name.is_group,
                id: id_name.id,
                name: id_name.name,
            }),
            batches: convert_all(self.batches, StoredBatch::into_model),
        }
    }
}

impl StoredBatch {
    fn from_model(batch: Batch) -> Self {
        Self {
            header: batch.header.map(|header| StoredHeader {
                metadata: header.metadata.map(StoredMetadata::from_model),
                is_complete: header.is_complete,
                source_identities: convert_all(header.source_identities, StoredInodeId::from_model),
                reserved: Vec::new(),
            }),
            entries: convert_all(batch.entries, |entry| StoredEntry {
                name: entry.name,
                metadata: StoredMetadata::from_model(entry.metadata),
            }),
            subdirectories: batch.subdirectories,
            has_errors: batch.has_errors,
            is_last: batch.is_last,
        }
    }

    fn into_model(self) -> Batch {
        Batch {
            header: self.header.map(|header| DirectoryHeader {
                metadata: header.metadata.map(StoredMetadata::into_model),
                is_complete: header.is_complete,
                source_identities: convert_all(header.source_identities, StoredInodeId::into_model),
                ..DirectoryHeader::default()
            }),
            entries: convert_all(self.entries, |entry| Entry {
                name: entry.name,
                metadata: entry.metadata.into_model(),
            }),
            subdirectories: self.subdirectories,
            has_errors: self.has_errors,
            is_last: self.is_last,
            subdirectory_previews: Vec::new(),
        }
    }
}

impl StoredMetadata {
    fn from_model(metadata: Metadata) -> Self {
        Self {
            len: metadata.len,
            kind: StoredKind::from_model(metadata.kind),
            mode: metadata.mode,
            owner: metadata.owner,
            group: metadata.group,
            modified_seconds: metadata.modified.seconds,
            modified_nanos: metadata.modified.nanos,
            is_sparse: metadata.is_sparse,
            extras: metadata
                .extras
                .map(|extras| Box::new(StoredExtras::from_model(*extras))),
        }
    }

    fn into_model(self) -> Metadata {
        Metadata {
            len: self.len,
            kind: self.kind.into_model(),
            mode: self.mode,
            owner: self.owner,
            group: self.group,
            modified: Time {
                seconds: self.modified_seconds,
                nanos: self.modified_nanos,
            },
            is_sparse: self.is_sparse,
            extras: self.extras.map(|extras| Box::new(extras.into_model())),
        }
    }
}

impl StoredKind {
    fn from_model(kind: Kind) -> Self {
        match kind {
            Kind::File => Self::File,
            Kind::Directory => Self::Directory,
            Kind::Symlink => Self::Symlink,
            Kind::BlockDevice => Self::BlockDevice,
            Kind::CharacterDevice => Self::CharacterDevice,
            Kind::Fifo => Self::Fifo,
            Kind::Socket => Self::Socket,
        }
    }

    fn into_model(self) -> Kind {
        match self {
            Self::File => Kind::File,
            Self::Directory => Kind::Directory,
            Self::Symlink => Kind::Symlink,
            Self::BlockDevice => Kind::BlockDevice,
            Self::CharacterDevice => Kind::CharacterDevice,
            Self::Fifo => Kind::Fifo,
            Self::Socket => Kind::Socket,
        }
    }
}

impl StoredExtras {
    fn from_model(extras: ExtraMetadata) -> Self {
        Self {
            symlink_target: extras.symlink_target,
            device: extras.device,
            hard_link_group: extras.hard_link_group.map(|group| StoredHardLinkGroup {
                id: group.id,
                link_count: group.link_count,
            }),
            xattrs: convert_all(extras.attributes, |xattr| StoredXattr {
                name: xattr.name,
                value: xattr.value,
            }),
            parent: extras.parent.map(StoredInodeId::from_model),
        }
    }

    fn into_model(self) -> ExtraMetadata {
        ExtraMetadata {
            symlink_target: self.symlink_target,
            device: self.device,
            hard_link_group: self.hard_link_group.map(|group| HardLinkGroup {
                id: group.id,
                link_count: group.link_count,
            }),
            attributes: convert_all(self.xattrs, |xattr| Xattr {
                name: xattr.name,
                value: xattr.value,
            }),
            parent: self.parent.map(StoredInodeId::into_model),
            accessed: None,
            is_missing: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encode_chunk(chunk: FileListChunk) -> Vec<u8> {
        postcard::to_vec(&StoredChunk::from_model(chunk)).unwrap()
    }

    fn decode_chunk(bytes: &[u8]) -> FileListChunk {
        let stored: StoredChunk = postcard::from_bytes(bytes).unwrap();
        stored.into_model()
    }

    #[track_caller]
    fn assert_encoding(chunk: FileListChunk, expected: &[u8]) {
        assert_eq!(encode_chunk(chunk), expected);
        assert_eq!(encode_chunk(decode_chunk(expected)), expected);
    }

    fn create_metadata(kind: Kind) -> Metadata {
        Metadata {
            len: 300,
            kind,
            mode: 0o644,
            owner: 10,
            group: 11,
            modified: Time {
                seconds: -7,
                nanos: 12,
            },
            is_sparse: true,
            extras: None,
        }
    }

    /// The expected encoding of [`create_metadata`], without `extras`.
    fn encode_metadata(kind_tag: u8) -> [u8; 10] {
        [0xac, 2, kind_tag, 0xa4, 3, 10, 11, 13, 12, 1]
    }

    #[test]
    fn every_field_has_its_version_1_position() {
        let extras = ExtraMetadata {
            symlink_target: b"target".into(),
            device: (20, 21),
            hard_link_group: Some(HardLinkGroup {
                id: 22,
                link_count: 23,
            }),
            attributes: vec![Xattr {
                name: b"key".into(),
                value: b"value".into(),
            }],
            parent: Some(InodeId {
                device: 24,
                inode: 25,
            }),
            accessed: None,
            is_missing: false,
        };
        let batch = Batch {
            header: Some(DirectoryHeader {
                metadata: Some(create_metadata(Kind::Directory)),
                is_complete: true,
                source_identities: vec![InodeId {
                    device: 30,
                    inode: 31,
                }],
                ..DirectoryHeader::default()
            }),
            entries: vec![Entry {
                name: b"link"[..].into(),
                metadata: Metadata {
                    extras: Some(Box::new(extras)),
                    ..create_metadata(Kind::Symlink)
                },
            }],
            subdirectories: vec![b"child"[..].into()],
            has_errors: false,
            is_last: true,
            subdirectory_previews: Vec::new(),
        };
        let chunk = FileListChunk {
            id_names: vec![IdName {
                is_group: true,
                id: 11,
                name: b"staff".into(),
            }],
            batches: vec![batch],
        };
        let expected: [&[u8]; _] = [
            b"\x01\x01\x0b\x05staff", // One ID name.
            &[1, 1, 1],               // One batch, with a header, with metadata.
            &encode_metadata(1),
            &[0],               // No extras.
            &[1, 1, 30, 31, 0], // Complete, one source identity, reserved.
            b"\x01\x04link",    // One entry.
            &encode_metadata(2),
            b"\x01\x06target",       // Extras.
            &[20, 21, 1, 22, 23],    // Device, hard link group.
            b"\x01\x03key\x05value", // One attribute.
            &[1, 24, 25],            // Parent.
            b"\x01\x05child",        // One subdirectory.
            &[0, 1],                 // No errors, last batch.
        ];
        assert_encoding(chunk, &expected.concat());
    }

    #[test]
    fn every_file_kind_has_its_version_1_tag() {
        let kinds = [
            Kind::File,
            Kind::Directory,
            Kind::Symlink,
            Kind::BlockDevice,
            Kind::CharacterDevice,
            Kind::Fifo,
            Kind::Socket,
        ];
        for (tag, kind) in (0..).zip(kinds) {
            let batch = Batch {
                entries: vec![Entry {
                    name: b"f"[..].into(),
                    metadata: create_metadata(kind),
                }],
                ..Batch::default()
            };
            let chunk = FileListChunk {
                batches: vec![batch],
                ..FileListChunk::default()
            };
            let expected = [&[0, 1, 0, 1, 1, b'f'], &encode_metadata(tag)[..], &[0; 4]];
            assert_encoding(chunk, &expected.concat());
        }
    }
}
