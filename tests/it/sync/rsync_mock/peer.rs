//! The test's end of a session in protocol 30, with a rollsync process at the other end.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Stdio};

use crate::support::TestDirectory;
use crate::sync::{SnapshotOptions, take_snapshot};

pub const PROTOCOL_ERROR: i32 = 12;
pub const DONE: i32 = -1;
/// The item flag that requests content.
pub const TRANSFER: u16 = 1 << 15;
const VERSION: u32 = 30;
const DATA_TAG: u8 = 0;
const TAG_BASE: u8 = 7;

/// `stub` connects a client to the test's pipes, whatever the remote command is. Like a server,
/// it exits at the end of its input.
const SETUP: &str = r#"
echo 'cat <&3 & exec >&4; cat; kill $! 2>/dev/null; exit 0' >stub
umask 022; mkdir -p tree/{outside,src/sub,dst/sub}; cd tree
for name in outside/secret src/{file,sub/file} dst/{kept,sub/kept}; do echo "old $name" >$name; done
ln -s ../outside src/link; ln -s ../outside dst/link
find . -exec touch -h -d @1000000000 {} +
"#;

/// Returns the 5-byte form of a variable-length integer.
pub fn encode_varint(value: u32) -> Vec<u8> {
    [&[0xf0], &value.to_le_bytes()[..]].concat()
}

/// Returns the absolute form of an index or a marker.
pub fn encode_index(index: i32) -> Vec<u8> {
    let [low, second, third, high] = index.abs().to_le_bytes();
    match index {
        DONE => vec![0],
        0.. => vec![0xfe, high | 0x80, low, second, third],
        _ => vec![0xff, 0xfe, high | 0x80, low, second, third],
    }
}

pub fn encode_item(index: i32, flags: u16) -> Vec<u8> {
    [encode_index(index), flags.to_le_bytes().into()].concat()
}

pub fn encode_integers(values: &[i32]) -> Vec<u8> {
    values.iter().copied().flat_map(i32::to_le_bytes).collect()
}

pub struct Peer {
    directory: TestDirectory,
    snapshot: BTreeMap<PathBuf, String>,
    process: Child,
    input: ChildStdout,
    /// `None` once the connection is cut.
    output: Option<ChildStdin>,
    frame_len: usize,
    messages: Vec<u8>,
    last_index: i32,
    /// The number of bytes that may be written before the connection is cut.
    remaining_len: usize,
    is_truncated: bool,
    /// Whether rollsync is the server.
    pub has_server: bool,
}

impl Peer {
    /// Runs `rollsync sync ARGUMENTS` in a new tree, and completes the handshake. Recursion is
    /// incremental if `arguments` have `--inc-recursive`.
    pub fn start(arguments: &str) -> Self {
        Self::start_with(":", arguments, usize::MAX)
    }

    /// Runs the script `setup` first, and cuts the connection after `max_len` bytes.
    pub fn start_with(setup: &str, arguments: &str, max_len: usize) -> Self {
        let directory = TestDirectory::in_memory();
        directory.run_checked(&format!("{SETUP}{setup}"));
        let has_server = arguments.contains("--server");
        let is_incremental = arguments.contains("--inc-recursive");
        let connection = match (has_server, is_incremental) {
            (true, true) => "-e.i",
            (true, false) => "-e.",
            (false, _) => "--transport=rsync -e 'sh ../stub' 3<&0 4>&1 >&2",
        };
        let script = format!("cd tree; exec timeout 60 rollsync sync {connection} {arguments}");
        let mut command = directory.build_command(&format!("exec 2>log; {script}"));
        let snapshot = take_tree_snapshot(&directory);
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let mut peer = Self {
            directory,
            snapshot,
            input: process.stdout.take().unwrap(),
            output: process.stdin.take(),
            process,
            frame_len: 0,
            messages: Vec::new(),
            last_index: -1,
            remaining_len: max_len,
            is_truncated: false,
            has_server,
        };
        peer.write_raw(&VERSION.to_le_bytes());
        if !has_server {
            // The capabilities and the checksum seed.
            peer.write_raw(&[is_incremental.into(), 1, 0, 0, 0]);
        }
        let greeting_len = if has_server { 9 } else { 4 };
        let _ = peer.input.read_exact(&mut vec![0; greeting_len]);
        peer
    }

    /// A failed write is ignored, because rollsync may have rejected earlier input.
    pub fn write_raw(&mut self, bytes: &[u8]) {
        let len = bytes.len().min(self.remaining_len);
        self.remaining_len -= len;
        self.is_truncated |= len < bytes.len();
        if let Some(output) = &mut self.output {
            let _ = output.write_all(&bytes[..len]);
        }
        if self.is_truncated {
            self.output = None;
        }
    }

    pub fn send_message(&mut self, tag: u8, payload: &[u8]) {
        let header = u32::from(TAG_BASE + tag) << 24 | payload.len() as u32;
        self.write_raw(&[&header.to_le_bytes(), payload].concat());
    }

    pub fn send_data(&mut self, data: &[u8]) {
        self.send_message(DATA_TAG, data);
    }

    pub fn read_array<const LEN: usize>(&mut self) -> io::Result<[u8; LEN]> {
        let mut bytes = [0; LEN];
        self.read_exact(&mut bytes).map(|()| bytes)
    }

    /// Reads [`DONE`] or an index.
    pub fn read_index(&mut self) -> io::Result<i32> {
        self.last_index = match self.read_array()? {
            [0] => return Ok(DONE),
            [0xfe] => match self.read_array()? {
                [high @ ..0x80, low] => self.last_index + i32::from_be_bytes([0, 0, high, low]),
                [high, low] => {
                    let [second, third] = self.read_array()?;
                    i32::from_le_bytes([low, second, third, high & 0x7f])
                }
            },
            [difference] => self.last_index + i32::from(difference),
        };
        Ok(self.last_index)
    }

    /// Reads data until it ends with `suffix`.
    pub fn read_through(&mut self, suffix: &[u8]) {
        let mut data = Vec::new();
        while !data.ends_with(suffix) {
            data.extend(self.read_array::<1>().unwrap());
        }
    }

    /// Keeps the connection open until rollsync closes it.
    pub fn wait_for_end(mut self) -> Outcome {
        self.input.read_to_end(&mut self.messages).unwrap();
        self.finish()
    }

    /// Closes the connection, and waits for rollsync to exit.
    pub fn finish(mut self) -> Outcome {
        self.output = None;
        let mut output = self.messages;
        self.input.read_to_end(&mut output).unwrap();
        let status = self.process.wait().unwrap().code();
        output.extend(self.directory.read("log"));
        let before = self.snapshot;
        let after = take_tree_snapshot(&self.directory);
        let mut changed_paths: Vec<_> = (before.keys().chain(after.keys()))
            .filter(|&path| before.get(path) != after.get(path))
            .map(|path| path.display().to_string())
            .collect();
        changed_paths.sort();
        changed_paths.dedup();
        Outcome {
            directory: self.directory,
            status,
            output: String::from_utf8_lossy(&output).into(),
            changed_paths,
            is_truncated: self.is_truncated,
        }
    }
}

/// Reads the data frames, and collects the messages between them.
impl Read for Peer {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.frame_len == 0 {
            let mut header = [0; 4];
            self.input.read_exact(&mut header)?;
            let tag = std::mem::take(&mut header[3]).wrapping_sub(TAG_BASE);
            let len = u32::from_le_bytes(header);
            if tag == DATA_TAG {
                self.frame_len = len as usize;
            } else {
                let mut payload = (&mut self.input).take(len.into());
                payload.read_to_end(&mut self.messages)?;
            }
        }
        let len = buffer.len().min(self.frame_len);
        let len = self.input.read(&mut buffer[..len])?;
        self.frame_len -= len;
        Ok(len)
    }
}

fn take_tree_snapshot(directory: &TestDirectory) -> BTreeMap<PathBuf, String> {
    let options = SnapshotOptions {
        xattrs: true,
        acls: true,
        directory_times: false,
    };
    take_snapshot(&directory.path("tree"), options)
}

pub struct Outcome {
    pub directory: TestDirectory,
    status: Option<i32>,
    /// What rollsync has printed, and the messages and unread data that it has sent.
    pub output: String,
    changed_paths: Vec<String>,
    /// Whether the connection was cut before the last byte.
    pub is_truncated: bool,
}

impl Outcome {
    #[track_caller]
    pub fn assert_exit(&self, status: i32, message: &str) -> &Self {
        assert!(
            self.status == Some(status) && self.output.contains(message),
            "expected status {status} and {message:?}, got {:?} and {:?}",
            self.status,
            self.output
        );
        self
    }

    #[track_caller]
    pub fn assert_changes(&self, paths: &[&str]) -> &Self {
        assert_eq!(self.changed_paths, paths, "{}", self.output);
        self
    }

    /// Asserts that no path other than `paths` has changed.
    #[track_caller]
    pub fn assert_changes_within(&self, paths: &[&str]) -> &Self {
        for path in &self.changed_paths {
            assert!(paths.contains(&&**path), "{path} changed: {}", self.output);
        }
        self
    }

    /// Asserts that the session has failed with `message`, and has changed nothing.
    #[track_caller]
    pub fn assert_rejected(&self, message: &str) {
        self.assert_exit(PROTOCOL_ERROR, message)
            .assert_changes(&[]);
    }
}
