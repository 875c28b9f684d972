//! The server side of the protocol, for sync and for mirrors, confined to a directory.

use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, mpsc};
use std::time::{Duration, Instant};

use rollsync::ServeOptions;
use rollsync::mirror::{Access, Folder, Opener, Span};
use rollsync::sync::{Check, Delete, Direction, Host, Options, Request, Shell};

use super::synthetic_executable::{Container, Processor, Program};
use super::{Parser, Sandbox, create_sample_tree, join_parts, split_parts};

const HANDSHAKE: &[u8] = b"rollsync protocol 4\n";
/// A client may limit the rate to one byte a second, so the server is interrupted after this time.
const INTERRUPT_TIMEOUT: Duration = Duration::from_secs(1);
/// Longer than the sender's wait for a recently modified file to stop changing.
const RESPONSE_TIMEOUT: Duration = Duration::from_millis(60);
const MAX_PACED_FRAMES: usize = 16;

/// An old build for the server, and a new one for the client.
static PROGRAMS: LazyLock<[Vec<u8>; 2]> =
    LazyLock::new(|| Program::new(Container::Elf, Processor::X86, 1).build_pair());

pub const WIRE: Parser = Parser {
    name: "wire",
    seeds: || {
        let record_transfer = |direction, check| {
            record_client(|shell, local_path| run_sync(direction, check, shell, local_path))
        };
        let streams = [
            record_transfer(Direction::Push, Check::Never),
            record_transfer(Direction::Push, Check::Content),
            record_transfer(Direction::Pull, Check::Never),
            record_client(|shell, _| use_mirror_host(shell)),
            record_program_update(),
        ];
        streams
            .iter()
            .map(|stream| decode_frames(stream))
            .chain([streams[3].clone()])
            .collect()
    },
    run: |input| {
        let sandbox = create_server_sandbox();
        let (from_client, to_server) = io::pipe().unwrap();
        let (mut from_server, to_client) = io::pipe().unwrap();
        let interrupt = &AtomicBool::new(false);
        let (response_sender, responses) = mpsc::channel();
        let is_accepted = std::thread::scope(|scope| {
            scope.spawn(move || {
                while let Ok(1..) = from_server.read(&mut [0; 1 << 16]) {
                    let _ = response_sender.send(());
                }
            });
            scope.spawn(move || {
                // The server may close the connection early.
                let _ = replay_input(input, to_server, &responses);
                let deadline = Instant::now() + INTERRUPT_TIMEOUT;
                let get_remaining = || deadline.checked_duration_since(Instant::now());
                while get_remaining()
                    .is_some_and(|remaining| responses.recv_timeout(remaining).is_ok())
                {
                }
                interrupt.store(true, Ordering::Relaxed);
            });
            serve(from_client.into(), to_client.into(), &sandbox, interrupt)
        });
        sandbox.assert_nothing_escaped();
        is_accepted
    },
};

fn create_server_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    create_sample_tree(&sandbox.get_root(), 0);
    std::fs::write(sandbox.get_root().join("program"), &PROGRAMS[0]).unwrap();
    sandbox
}

/// Returns the bytes of a push that matches machine code with masked addresses.
fn record_program_update() -> Vec<u8> {
    const ADDRESSES_TAG: u8 = 22;
    let stream = record_client(|shell, local_path| {
        let path = local_path.join("program");
        std::fs::write(&path, &PROGRAMS[1]).unwrap();
        run_sync(Direction::Push, Check::Never, shell, local_path);
    });
    let frames = decode_frames(&stream);
    let mut messages = split_parts(&frames).into_iter().step_by(2);
    assert!(messages.any(|message| message.first() == Some(&ADDRESSES_TAG)));
    stream
}

fn serve(input: OwnedFd, output: OwnedFd, sandbox: &Sandbox, interrupt: &AtomicBool) -> bool {
    let mut options = ServeOptions::default();
    options.root = Some(sandbox.get_root());
    rollsync::serve(input, output, &options, interrupt).is_ok()
}

/// Writes `input` to `server`. `input` is either a raw client stream, or alternating messages and
/// attachments.
fn replay_input(
    input: &[u8],
    mut server: PipeWriter,
    responses: &mpsc::Receiver<()>,
) -> io::Result<()> {
    /// The tags of the messages that are valid only after a message from the server.
    const REPLY_TAGS: [u8; 9] = [6, 7, 8, 9, 12, 13, 14, 15, 17];
    if input.starts_with(b"rollsync") {
        return server.write_all(input);
    }
    server.write_all(HANDSHAKE)?;
    for (index, frame) in split_parts(input).as_chunks::<2>().0.iter().enumerate() {
        let is_reply = frame[0].first().is_some_and(|tag| REPLY_TAGS.contains(tag));
        if is_reply && index < MAX_PACED_FRAMES && responses.recv_timeout(RESPONSE_TIMEOUT).is_ok()
        {
            while responses.recv_timeout(Duration::from_millis(1)).is_ok() {}
        }
        responses.try_iter().for_each(drop);
        let lens = frame.map(|part| (part.len() as u32).to_le_bytes());
        let header = [lens[0], lens[1], crc32fast::hash(frame[0]).to_le_bytes()].concat();
        let checksum = crc32fast::hash(&header).to_le_bytes();
        server.write_all(&[&header[..], &checksum, frame[0], frame[1]].concat())?;
    }
    Ok(())
}

fn decode_frames(stream: &[u8]) -> Vec<u8> {
    const COMPRESSED_FLAG: u32 = 1 << 31;
    let mut rest = stream.strip_prefix(HANDSHAKE).unwrap();
    let mut parts = Vec::new();
    while let Some(header) = rest.split_off(..16) {
        for len in header[..8]
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(u32::from_le_bytes)
        {
            let part = rest.split_off(..(len & !COMPRESSED_FLAG) as usize).unwrap();
            parts.push(match len & COMPRESSED_FLAG {
                0 => part.into(),
                _ => zstd::decode_all(part).unwrap(),
            });
        }
    }
    // The recorded files do not exist during the replay, so the client's machine ID is removed.
    parts[0] = vec![parts[0][0], 0];
    join_parts(&parts)
}

/// Returns the bytes that `client` sends to a server. `client` receives the remote shell and the
/// path of a local tree.
fn record_client(client: impl FnOnce(Shell, &Path)) -> Vec<u8> {
    let server_sandbox = create_server_sandbox();
    let client_sandbox = Sandbox::new();
    let [up, down, log, tree] =
        ["up", "down", "log", "tree/"].map(|name| client_sandbox.get_root().join(name));
    create_sample_tree(&tree, 7);
    let mkfifo_status = std::process::Command::new("mkfifo")
        .args([&up, &down])
        .status();
    assert!(mkfifo_status.unwrap().success());
    // tee writes to stdout first, so the log is complete even if the shell is killed early.
    let shell = Shell {
        command: format!("sh -c 'cat {down:?} & exec tee {up:?} >{log:?}'").into(),
        ..Shell::default()
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let input = File::open(&up).unwrap();
            let output = File::create(&down).unwrap();
            serve(
                input.into(),
                output.into(),
                &server_sandbox,
                &AtomicBool::new(false),
            )
        });
        client(shell, &tree);
    });
    std::fs::read(log).unwrap()
}

fn run_sync(direction: Direction, check: Check, shell: Shell, local_path: &Path) {
    let mut options = Options::archive();
    options.check = check;
    options.protocol = Some(rollsync::sync::Protocol::Native);
    options.delete = Some(Delete::During);
    options.hard_links = true;
    options.no_fsync = true;
    options.compress_level = Some(0);
    options.rules.filter("- *.[oa]".as_ref()).unwrap();
    let request = match direction {
        Direction::Push => Request::new([local_path], "./"),
        Direction::Pull => Request::new(["./"], local_path),
    };
    let (host, _) = Host::split("server:".as_ref()).unwrap();
    let summary = request.remote(direction, host, shell).run(&options, |_| {});
    assert_eq!(summary.unwrap().failures, 0);
}

fn use_mirror_host(shell: Shell) {
    let host = Access { shell, s3: None }.open("server:store").unwrap();
    let name = String::from("pack");
    let range = 2..5;
    host.create().unwrap();
    host.write(Folder::Packs, &name, &[b"content"]).unwrap();
    host.checksums(Folder::Packs, &host.list(Folder::Packs).unwrap())
        .unwrap();
    host.read(
        Folder::Packs,
        &[Span {
            name: name.clone(),
            range,
        }],
    )
    .unwrap();
    host.delete(Folder::Packs, &[name]).unwrap();
}
