//! A sender, as a client and as a server, against invalid requests.

use super::peer::{Outcome, Peer, TRANSFER, encode_integers, encode_item};

const PUSH: &str = "-rl src/ host:dst/";
const SERVER: &str = "--server --sender -rl . src/";
const ROLES: [&str; 2] = [PUSH, SERVER];
const SUCCESS_TAG: u8 = 100;
/// The indexes in the list `.`, `file`, `link`, `sub`, `sub/file`.
const FILE_INDEX: i32 = 1;
const SYMLINK_INDEX: i32 = 2;
const DIRECTORY_INDEX: i32 = 3;
const ENTRY_COUNT: i32 = 5;
/// The markers that end the three phases and the session.
const ENDING: [u8; 4] = [0; 4];

/// Returns the peer once the sender has sent its list.
fn receive_list(arguments: &str) -> Peer {
    let mut peer = Peer::start(arguments);
    if peer.has_server {
        peer.send_data(&encode_integers(&[0]));
    }
    // The last entry's name and mode, and the end of the list.
    for suffix in [b"/file", &0o100644_u32.to_le_bytes()[..], &[0]] {
        peer.read_through(suffix);
    }
    peer
}

fn send_requests(arguments: &str, requests: &[u8]) -> Outcome {
    let mut peer = receive_list(arguments);
    peer.send_data(&[requests, &ENDING].concat());
    peer.finish()
}

/// `header` has the block count, the block length, the sum length and the last block's length.
fn encode_request(index: i32, header: [i32; 4]) -> Vec<u8> {
    [encode_item(index, TRANSFER), encode_integers(&header)].concat()
}

#[test]
fn listed_file_is_sent() {
    let outcome = send_requests(SERVER, &encode_request(FILE_INDEX, [0; 4]));
    outcome.assert_exit(0, "old src/file").assert_changes(&[]);
}

#[test]
fn only_listed_regular_files_can_be_requested() {
    for role in ROLES {
        for (index, message) in [
            (SYMLINK_INDEX, "not a regular file"),
            (DIRECTORY_INDEX, "not a regular file"),
            (ENTRY_COUNT, "not in an open file list"),
            (i32::MAX, "not in an open file list"),
            (-101, "a receiver sends List(0)"),
        ] {
            send_requests(role, &encode_request(index, [0; 4])).assert_rejected(message);
        }
    }
}

#[test]
fn dry_run_sends_no_content() {
    let mut peer = receive_list(&format!("-n {PUSH}"));
    peer.send_data(&encode_request(FILE_INDEX, [0; 4]));
    let outcome = peer.finish();
    outcome.assert_exit(0, "");
    assert!(!outcome.output.contains("old src"), "{}", outcome.output);
}

#[test]
fn oversized_fields_of_a_request_are_rejected() {
    for role in ROLES {
        for (header, message) in [
            ([-1, 700, 2, 0], "the block count"),
            ([i32::MAX, 700, 2, 0], "block checksums, and the limit"),
            ([1, 0, 2, 0], "the block length"),
            ([1, i32::MAX, 2, 0], "the block length"),
            ([1, 700, 64, 0], "the strong sum length"),
            ([1, 700, 2, 701], "the last block length"),
        ] {
            send_requests(role, &encode_request(FILE_INDEX, header)).assert_rejected(message);
        }
        let long_name = [encode_item(FILE_INDEX, 1 << 12), vec![0xff, 0xff]].concat();
        send_requests(role, &long_name).assert_rejected("the name in an item has 32767 bytes");
        let unlisted_xattr = [encode_item(FILE_INDEX, 1 << 8), vec![99, 0]].concat();
        send_requests(&format!("-X {role}"), &unlisted_xattr).assert_rejected("attribute 99");
    }
}

#[test]
fn source_is_removed_only_on_the_users_request() {
    let confirm_entry = |flags: &str, index| {
        let mut peer = receive_list(&format!("{flags} {SERVER}"));
        peer.send_data(&encode_item(FILE_INDEX, TRANSFER));
        if !flags.contains("-n ") {
            peer.send_data(&[0; 16]);
        }
        peer.send_message(SUCCESS_TAG, &encode_integers(&[index]));
        peer.send_data(&ENDING);
        peer.finish()
    };
    let remove = "--remove-source-files";
    confirm_entry(remove, FILE_INDEX)
        .assert_exit(0, "")
        .assert_changes(&["src/file"]);
    confirm_entry(remove, DIRECTORY_INDEX)
        .assert_exit(0, "")
        .assert_changes(&[]);
    confirm_entry(remove, ENTRY_COUNT).assert_rejected("not in an open file list");
    for flags in ["", "-n --remove-source-files"] {
        confirm_entry(flags, FILE_INDEX)
            .assert_exit(0, "")
            .assert_changes(&[]);
    }
}

#[test]
fn push_ignores_an_unrequested_removal() {
    let mut peer = receive_list(PUSH);
    peer.send_message(SUCCESS_TAG, &encode_integers(&[FILE_INDEX]));
    peer.send_data(&ENDING);
    peer.finish().assert_exit(0, "").assert_changes(&[]);
}

#[test]
fn invalid_rules_are_rejected() {
    let merge_rule = b". outside/secret";
    for (len, rule, message) in [
        (i32::MAX, &b""[..], "a filter rule has 2147483647 bytes"),
        (3, b"- \0", "null byte"),
        (merge_rule.len() as i32, merge_rule, "filter rule"),
    ] {
        let mut peer = Peer::start(SERVER);
        peer.send_data(&[&encode_integers(&[len]), rule, &[0; 4]].concat());
        let outcome = peer.finish();
        outcome.assert_rejected(message);
        assert!(!outcome.output.contains("old outside"));
    }
}

#[test]
fn forwarded_paths_stay_within_the_source() {
    let arguments = "--files-from=:paths src/ host:dst/";
    let mut peer = Peer::start(arguments);
    peer.write_raw(b"../outside/secret\0/../outside/secret\0sub/../../outside/secret\0\0");
    peer.send_data(&encode_request(0, [0; 4]));
    let outcome = peer.finish();
    assert!(!outcome.output.contains("old outside"));
    outcome.assert_rejected("src/outside");

    let mut peer = Peer::start(arguments);
    peer.write_raw(&[b'a'; 10_000]);
    peer.finish().assert_rejected("has a path of more than");
}
