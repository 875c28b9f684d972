//! Faults during `rollsync sync`.

use std::{fs, io};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::get_default_seeds;
use super::relay::StreamFault;
use super::round::Round;
use crate::support::require_mount_namespace;

const REMOTE_PATHS: [&str; 2] = ["source/ host:out/tree/", "host:source/ out/tree/"];
const ALL_PATHS: [&str; 3] = [REMOTE_PATHS[0], REMOTE_PATHS[1], "source/ out/tree/"];

#[test]
fn sync_recovers_from_sigkill_of_client_or_server() {
    for mut round in get_default_seeds().map(|seed| Round::for_sync(seed, &ALL_PATHS)) {
        // The server inherits descriptor 3, so the pipe reaches EOF only after both processes exit.
        let mut child = round.start_and_wait("--remote-path='echo $$ >server; exec rollsync' 3>&1");
        let client = Pid::from_child(&child);
        let server = fs::read_to_string(round.directory.path("server"))
            .ok()
            .and_then(|text| Pid::from_raw(text.trim().parse().ok()?));
        // A server that has already exited is not in the client's process group.
        let server = server.filter(|&server| rustix::process::getpgid(Some(server)) == Ok(client));
        let kill_target = round.rng.u8(..3);
        let _ = match (kill_target, server) {
            (0, _) => kill_process_group(client, Signal::KILL),
            (1, Some(server)) => kill_process(server, Signal::KILL),
            _ => kill_process(client, Signal::KILL),
        };
        io::copy(&mut child.stdout.take().unwrap(), &mut io::sink()).unwrap();
        let status = child.wait().unwrap();
        if kill_target == 1 && server.is_some() {
            round.check_outcome(status);
        }
        round.check_and_finish();
    }
}

#[test]
fn sync_recovers_from_a_file_size_limit() {
    for seed in get_default_seeds() {
        Round::for_sync(seed, &ALL_PATHS).limit_file_size();
    }
}

#[test]
fn sync_recovers_from_a_full_disk() {
    if require_mount_namespace() {
        for seed in get_default_seeds() {
            Round::for_sync(seed, &ALL_PATHS).fill_disk();
        }
    }
}

#[test]
fn sync_recovers_from_a_disconnect() {
    for seed in get_default_seeds() {
        Round::for_sync(seed, &REMOTE_PATHS).inject_stream_fault(StreamFault::Disconnect);
    }
}

#[test]
fn sync_recovers_from_a_flipped_bit_on_the_wire() {
    for seed in get_default_seeds() {
        Round::for_sync(seed, &REMOTE_PATHS)
            .inject_stream_fault(StreamFault::FlipBits(1 << (seed % 8)));
    }
}
