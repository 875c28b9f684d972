//! A scripted server, implemented from docs/protocol.md, that runs against the real client.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Stdio;

use rollsync::sync::{Kind, Time};
use serde::Serialize;

use super::build_script;
use crate::support::TestDirectory;

// Message tags.
pub const PATHS: u8 = 1;
pub const BEGIN: u8 = 2;
pub const FILE_LIST: u8 = 4;
pub const FILE_LIST_END: u8 = 5;
pub const REQUEST_CHECKSUMS: u8 = 7;
pub const START: u8 = 9;
pub const OPERATIONS: u8 = 10;
pub const END: u8 = 11;
pub const CLOSE: u8 = 12;
pub const FETCH: u8 = 14;
pub const REMOVE: u8 = 16;
pub const ACKNOWLEDGE: u8 = 17;
pub const DONE: u8 = 18;
const ADDRESSES: u8 = 22;

// The order of the fields in these types is the wire format.

/// A device number and an inode number.
type FileId = (u64, u64);

#[derive(Clone, Serialize)]
pub struct Metadata {
    len: u64,
    kind: Kind,
    mode: u32,
    uid: u32,
    gid: u32,
    mtime: Time,
    is_sparse: bool,
    extras: Option<ExtraMetadata>,
}

#[derive(Clone, Default, Serialize)]
struct ExtraMetadata {
    symlink_target: &'static str,
    device: (u32, u32),
    hard_links: Option<()>,
    xattrs: Vec<()>,
    parent: Option<()>,
    atime: Option<()>,
    is_missing: bool,
}

#[derive(Clone, Default, Serialize)]
pub struct DirectoryHeader {
    pub metadata: Option<Metadata>,
    pub is_complete: bool,
    pub origins: Vec<FileId>,
    pub is_implied: bool,
}

#[derive(Clone, Serialize)]
pub struct Batch {
    pub header: Option<DirectoryHeader>,
    pub entries: Vec<(&'static str, Metadata)>,
    pub subdirectories: Vec<&'static str>,
    pub has_errors: bool,
    pub is_last: bool,
}

fn make_metadata(kind: Kind, len: u64, symlink_target: &'static str) -> Metadata {
    Metadata {
        len,
        kind,
        mode: 0o755,
        uid: 0,
        gid: 0,
        mtime: Time::default(),
        is_sparse: false,
        extras: Some(ExtraMetadata {
            symlink_target,
            ..Default::default()
        }),
    }
}

/// Returns the batch of a directory whose entries are symlinks to `../outside`.
pub fn make_directory_batch(symlinks: &[&'static str], subdirectories: &[&'static str]) -> Batch {
    Batch {
        header: Some(DirectoryHeader {
            metadata: Some(make_metadata(Kind::Directory, 0, "")),
            is_complete: true,
            ..Default::default()
        }),
        entries: symlinks
            .iter()
            .map(|&name| (name, make_metadata(Kind::Symlink, 10, "../outside")))
            .collect(),
        subdirectories: subdirectories.to_vec(),
        has_errors: false,
        is_last: true,
    }
}

/// Returns the batch of a root that is only the parent of the source paths, and is not transferred.
pub fn make_parent_batch(symlinks: &[&'static str], subdirectories: &[&'static str]) -> Batch {
    Batch {
        header: Some(DirectoryHeader::default()),
        ..make_directory_batch(symlinks, subdirectories)
    }
}

pub fn encode_frame_header(message_len: u32, attachment_len: u32, checksum: u32) -> Vec<u8> {
    let fields = [message_len, attachment_len, checksum]
        .map(u32::to_le_bytes)
        .concat();
    [&fields[..], &crc32fast::hash(&fields).to_le_bytes()].concat()
}

pub struct MockPeer {
    input: File,
    pub output: File,
    key: [u8; 16],
}

impl MockPeer {
    /// Sends one frame. Ignores write errors, because the client may have exited.
    fn send_with_attachment(&mut self, tag: u8, fields: impl Serialize, attachment: &[u8]) {
        let body = postcard::to_vec(&(tag, fields)).unwrap();
        let header = encode_frame_header(
            body.len() as u32,
            attachment.len() as u32,
            crc32fast::hash(&body),
        );
        let _ = self
            .output
            .write_all(&[&header[..], &body, attachment].concat());
    }

    pub fn send(&mut self, tag: u8, fields: impl Serialize) {
        self.send_with_attachment(tag, fields, &[]);
    }

    /// Returns the fields of the next message with `tag`, or `None` if the client disconnects
    /// first.
    pub fn wait_for_message(&mut self, tag: u8) -> Option<Vec<u8>> {
        loop {
            let mut header = [[0; 4]; 4];
            self.input.read_exact(header.as_flattened_mut()).ok()?;
            let frame_len = header[..2]
                .iter()
                .map(|&len| u32::from_le_bytes(len) as usize)
                .sum();
            let mut frame = vec![0; frame_len];
            self.input.read_exact(&mut frame).ok()?;
            // A keepalive frame is empty.
            if frame.first() == Some(&tag) {
                return Some(frame.split_off(1));
            }
        }
    }

    pub fn send_file_list(&mut self, source: &str, batches: &[Batch]) {
        self.send(PATHS, vec![source]);
        self.send(PATHS, Vec::<()>::new());
        self.send(FILE_LIST, (Vec::<()>::new(), batches));
        self.send(FILE_LIST_END, ());
    }

    pub fn send_single_file_list(&mut self, len: u64) {
        self.send_file_list(
            "f",
            &[Batch {
                entries: vec![("f", make_metadata(Kind::File, len, ""))],
                ..make_parent_batch(&[], &[])
            }],
        );
    }

    /// Replies to the next `FETCH` with `frame` for a file of `len` bytes, and the digest of
    /// `content`.
    pub fn send_file(&mut self, len: u64, frame: &[u8], content: &[u8]) -> Option<()> {
        self.send_masked_file(len, None, frame, content)
    }

    /// Like [`send_file`](Self::send_file). The frame `addresses` makes `frame` masked for x86-64.
    pub fn send_masked_file(
        &mut self,
        len: u64,
        addresses: Option<&[u8]>,
        frame: &[u8],
        content: &[u8],
    ) -> Option<()> {
        let job = self.wait_for_message(FETCH)?[0];
        let chunk = blake3::keyed_hash(
            &[self.key, [0; 16]].concat().try_into().unwrap(),
            &[content, &vec![0; 1024 - content.len()]].concat(),
        );
        let digest = blake3::hash(
            &[
                &self.key[..],
                b"S",
                &(content.len() as u64).to_le_bytes(),
                &chunk.as_bytes()[..16],
            ]
            .concat(),
        );
        self.send(START, (job, vec![len]));
        if let Some(addresses) = addresses {
            self.send_with_attachment(ADDRESSES, 0_u8, addresses);
        }
        self.send_with_attachment(OPERATIONS, (), frame);
        self.send(
            END,
            (
                job,
                vec![(
                    0_u8,
                    *digest.as_bytes().first_chunk::<12>().unwrap(),
                    None::<Time>,
                )],
            ),
        );
        Some(())
    }
}

/// Returns an operations frame with one literal of up to 15 bytes.
pub fn encode_literal(bytes: &[u8]) -> Vec<u8> {
    let len = bytes.len() as u8;
    [&[1, 0, 0, 0, 0, 0, 0, 0, len, 0, len], bytes].concat()
}

/// Runs the client with `arguments` against `server`. Asserts its `exit_code` and error `message`,
/// and that nothing was deleted or written outside `b`. Returns the working directory.
#[track_caller]
pub fn run_against_peer(
    arguments: &str,
    exit_code: i32,
    message: &str,
    server: impl FnOnce(&mut MockPeer),
) -> TestDirectory {
    let directory = TestDirectory::new();
    directory.run_checked(
        r"mkdir a b outside; echo mine | tee b/mine b/f a/f a/secret >outside/mine; mkfifo up down
                printf '#!/bin/sh\ncat down & exec cat >up\n' >shell; chmod +x shell",
    );
    let command = build_script(&format!(
        "sync --transport=native --no-compress --timeout=20 -e ./shell {arguments}"
    ));
    let client = directory
        .build_command(&command)
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let output = File::options()
        .write(true)
        .open(directory.path("down"))
        .unwrap();
    let mut peer = MockPeer {
        input: File::open(directory.path("up")).unwrap(),
        output,
        key: [0; 16],
    };
    peer.output.write_all(b"rollsync protocol 4\n").unwrap();
    // The first frame has no machine ID.
    peer.send(0, ());
    peer.input.read_exact(&mut [0; 20]).unwrap();
    let begin_fields = peer.wait_for_message(BEGIN).unwrap();
    // In a pull, the key is followed only by the two bytes of the role. A push needs no key.
    peer.key = *begin_fields[..begin_fields.len() - 2].last_chunk().unwrap();
    server(&mut peer);
    if peer.wait_for_message(DONE).is_some() {
        peer.send(CLOSE, ());
    }
    drop(peer);
    let client_output = client.wait_with_output().unwrap();
    let stderr = String::from_utf8_lossy(&client_output.stderr);
    assert!(
        client_output.status.code() == Some(exit_code) && stderr.contains(message),
        "{arguments}: {}: {stderr}",
        client_output.status
    );
    assert_eq!(
        directory.list_names(),
        ["a", "b", "down", "outside", "shell", "up"]
    );
    assert_eq!(
        directory.run_checked(
            "cat a/* b/mine outside/*; ls -A outside; ls -A b | grep rollsync || true"
        ),
        "mine\n".repeat(5)
    );
    directory
}
