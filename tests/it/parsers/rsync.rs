//! Both ends of rsync's protocol, each as a client and as a server, and a daemon's greeting.
//!
//! The first part of a session's input selects the direction and the options.

use std::io::Write;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, XattrFlags, setxattr, utimensat};

use super::rsync_ends::{Connection, run_client, run_server};
use super::rsync_replay::{record_parts, replay_parts};
use super::{Parser, Sandbox, create_sample_tree, join_parts, may_merge_stream, split_parts};

/// Together they cover each protocol version, compression method and optional field.
const FLAG_SETS: [&str; 8] = [
    "-aIHAXU --delete --exclude=*.o",
    "-aIH --protocol=29 --delete-before -z",
    "-acHAX --protocol=30 --no-inc-recursive --compress-choice=zlibx",
    "-rlIR --protocol=31 --compress-choice=lz4 --checksum-choice=md5 --inplace",
    "-aIm --no-inc-recursive --compress-choice=zstd --delay-updates --backup",
    "-aI --append-verify --compress-choice=zlib --filter=:-_rules",
    "-anHX --delete-delay --delete-missing-args",
    "-aIr --files-from=-",
];
/// Lets user 1 read, in the encoding of Linux.
const ACL: &[u8] = b"\x02\0\0\0\x01\0\x06\0\xff\xff\xff\xff\x02\0\x04\0\x01\0\0\0\
    \x04\0\x04\0\xff\xff\xff\xff\x10\0\x04\0\xff\xff\xff\xff\x20\0\x04\0\xff\xff\xff\xff";

pub const RSYNC_RECEIVER: Parser = Parser {
    name: "rsync_receiver",
    seeds: || record_seeds(Role::Receiver),
    run: |input| replay_input(Role::Receiver, input),
};

pub const RSYNC_SENDER: Parser = Parser {
    name: "rsync_sender",
    seeds: || record_seeds(Role::Sender),
    run: |input| !may_merge_stream(input) && replay_input(Role::Sender, input),
};

pub const RSYNC_DAEMON: Parser = Parser {
    name: "rsync_daemon",
    seeds: || {
        // The capabilities from protocol 30 on, the seed, and a frame with an empty list.
        let seeds: [&[u8]; _] = [
            b"@RSYNCD: 29\nwelcome\r\n@RSYNCD: AUTHREQD abc\n@RSYNCD: OK\nseed\x05\0\0\x07\0\0\0\0\0",
            b"@RSYNCD: 32.0 sha512 md5\n@RSYNCD: AUTHREQD a+b\n@RSYNCD: OK\n\0seed\x01\0\0\x07\0",
            b"@RSYNCD: 31.14\n\nmodule\tcomment\n@ERROR: unknown module\n@RSYNCD: EXIT\n",
        ];
        seeds.map(Vec::from).into()
    },
    run: |input| {
        let sandbox = Sandbox::new();
        let arguments = [
            "-r",
            "server::module/",
            &format_directory(&sandbox.get_root()),
        ];
        let is_accepted = run_client(&arguments.map(String::from), |mut connection| {
            let _ = connection.output.write_all(input);
            drop(connection.output);
            std::thread::spawn(move || std::io::copy(&mut connection.input, &mut std::io::sink()));
        });
        sandbox.assert_nothing_escaped();
        is_accepted
    },
};

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Sender,
    Receiver,
}

/// The options and the direction of a session.
#[derive(Clone, Copy)]
struct Variant(u8);

impl Variant {
    /// Runs the end with `role` on a new sample tree, while `peer` uses its connection.
    fn run_end(self, role: Role, peer: impl FnOnce(Connection) + Send) -> bool {
        let flags = FLAG_SETS[usize::from(self.0 / 2) % FLAG_SETS.len()];
        let is_push = self.0.is_multiple_of(2);
        let is_client = is_push == (role == Role::Sender);
        let sandbox = Sandbox::new();
        let root = sandbox.get_root();
        create_tree(&root, role);
        let mut arguments: Vec<_> = flags.split(' ').map(String::from).collect();
        arguments.extend(["--checksum-seed=1", "--no-fsync"].map(String::from));
        if flags.ends_with("--files-from=-") {
            // The receiver has the list, and forwards it.
            arguments.push(match (role, is_client) {
                (Role::Receiver, _) => format!("--files-from={}/paths", root.display()),
                (Role::Sender, true) => "--files-from=:paths".into(),
                (Role::Sender, false) => "--files-from=-".into(),
            });
        }
        let directory = format_directory(&root);
        let operands: &[&str] = match (role, is_client) {
            (Role::Sender, true) => &[&directory, "server:./"],
            (Role::Receiver, true) => &["server:./", &directory],
            (Role::Sender, false) => &["--server", "--sender", "-e.iLfxCIvu", ".", &directory],
            (Role::Receiver, false) => &["--server", "-e.iLfxCIvu", ".", &directory],
        };
        arguments.extend(operands.iter().map(|&operand| operand.into()));
        let is_accepted = if is_client {
            run_client(&arguments, peer)
        } else {
            run_server(&arguments, peer)
        };
        sandbox.assert_nothing_escaped();
        assert!(role == Role::Receiver || root.join("sub/a.c").exists());
        is_accepted
    }
}

/// The `/./` makes `-R` start at `path`.
fn format_directory(path: &Path) -> String {
    format!("{}/./", path.display())
}

fn create_tree(root: &Path, role: Role) {
    create_sample_tree(root, if role == Role::Sender { 7 } else { 0 });
    if role == Role::Receiver {
        std::fs::write(root.join("paths"), "long.txt\nsub/./deep/\ntwin7\n").unwrap();
        std::fs::write(root.join("sub/deep/zeros"), [0; 3000]).unwrap();
        return;
    }
    for (path, name, value) in [
        ("long.txt", "user.short", &b"value"[..]),
        ("long.txt", "user.long", &[b'x'; 40]),
        ("sub/a.c", "system.posix_acl_access", ACL),
        ("sub", "system.posix_acl_default", ACL),
    ] {
        // A file system without extended attributes only lowers the coverage.
        let _ = setxattr(root.join(path), name, value, XattrFlags::empty());
    }
    // The receiver's requests would otherwise depend on whether both trees are equally old.
    let time = Timespec {
        tv_sec: 1_500_000_000,
        tv_nsec: 1,
    };
    let times = Timestamps {
        last_access: time,
        last_modification: time,
    };
    for path in [
        "",
        "link",
        "long.txt",
        "sub",
        "sub/a.c",
        "sub/deep",
        "sub/deep/zeros",
    ] {
        utimensat(CWD, root.join(path), &times, AtFlags::SYMLINK_NOFOLLOW).unwrap();
    }
}

/// Returns what the peer of an end with `role` sends, for each variant.
fn record_seeds(role: Role) -> Vec<Vec<u8>> {
    let peer_role = match role {
        Role::Sender => Role::Receiver,
        Role::Receiver => Role::Sender,
    };
    let record_seed = |number| {
        let variant = Variant(number);
        let mut parts = vec![vec![number]];
        let is_accepted = variant.run_end(role, |own| {
            let is_accepted =
                variant.run_end(peer_role, |peer| parts.extend(record_parts(peer, own)));
            assert!(is_accepted, "the peer fails in variant {number}");
        });
        assert!(is_accepted, "variant {number} fails");
        join_parts(&parts)
    };
    (0..2 * FLAG_SETS.len() as u8).map(record_seed).collect()
}

fn replay_input(role: Role, input: &[u8]) -> bool {
    let parts = split_parts(input);
    let variant = Variant(parts[0].first().copied().unwrap_or_default());
    variant.run_end(role, |connection| replay_parts(&parts[1..], connection))
}
