//! A receiver, as a client and as a server, against invalid lists and replies.

use super::file_list::{CONTENT, Entry, LISTS_END, encode_directory_list, encode_list};
use super::mock_sender::{
    XATTRS, encode_content, serve_content, serve_list, serve_lists, serve_valid_content,
};
use super::peer::{
    Outcome, PROTOCOL_ERROR, Peer, TRANSFER, encode_index, encode_integers, encode_item,
    encode_varint,
};

const PULL: &str = "-rlp host:src/ dst/";
const SERVER: &str = "--server -rlp . dst/";
const ROLES: [&str; 2] = [PULL, SERVER];
const PARTIAL_TRANSFER: i32 = 23;

/// Sends `data` after the handshake, and nothing else.
fn send_data(arguments: &str, data: &[&[u8]]) -> Outcome {
    let mut peer = Peer::start(arguments);
    peer.send_data(&data.concat());
    peer.finish()
}

/// Lists the existing file `kept`, and answers its requests with `tokens`.
fn serve_tokens(arguments: &str, tokens: Option<&[u8]>) -> Outcome {
    let mut peer = Peer::start(arguments);
    peer.send_data(&encode_list(&[Entry::file("kept")]));
    serve_content(peer, 1, tokens)
}

#[test]
fn valid_lists_are_received() {
    let first = [Entry::directory("."), Entry::directory("sub")];
    for role in ROLES {
        let outcome = serve_lists(role, &first, &[(1, &[Entry::file("sub/kept")])]);
        outcome.assert_exit(0, "").assert_changes(&["dst/sub/kept"]);
        assert_eq!(outcome.directory.read("tree/dst/sub/kept"), CONTENT);
    }
}

#[test]
fn paths_that_leave_the_destination_are_rejected() {
    for role in ROLES {
        for path in [
            "..",
            "../outside/secret",
            "sub/../../x",
            "sub//x",
            "./x",
            "sub/",
            "/",
        ] {
            serve_list(role, &[Entry::file(path)]).assert_rejected("invalid component");
        }
        serve_list(role, &[Entry::file("/dev/null/x")]).assert_rejected("is absolute");
        serve_list(role, &[Entry::file("a\0b")]).assert_rejected("not a valid path component");
        serve_list(role, &[Entry::symlink(".", "..")]).assert_rejected("not a directory");
    }
}

#[test]
fn absolute_path_of_a_relative_transfer_is_within_the_destination() {
    let arguments = format!("-R {SERVER}");
    let outcome = serve_list(&arguments, &[Entry::file("/sub/kept")]);
    outcome.assert_exit(0, "").assert_changes(&["dst/sub/kept"]);
    serve_list(&arguments, &[Entry::file("/../outside/secret")]).assert_rejected("invalid");
}

#[test]
fn file_is_not_written_through_a_symlink() {
    let entries = [
        Entry::symlink("new", "../outside"),
        Entry::file("new/secret"),
    ];
    for role in ROLES {
        serve_list(role, &entries)
            .assert_exit(0, "")
            .assert_changes(&["dst/new", "dst/new/secret"]);
        serve_lists(role, &entries[..1], &[(0, &entries[1..])])
            .assert_exit(PROTOCOL_ERROR, "not announced")
            .assert_changes_within(&["dst/new"]);
        serve_list(role, &[Entry::file("link/secret")])
            .assert_exit(PARTIAL_TRANSFER, "Not a directory")
            .assert_changes(&[]);
    }
}

#[test]
fn lists_must_follow_their_directories() {
    let first = [Entry::directory("a"), Entry::directory("b")];
    for role in ROLES {
        for numbers in [[1, 0], [0, 0], [0, 7]] {
            serve_lists(role, &first, &numbers.map(|number| (number, &[][..])))
                .assert_exit(PROTOCOL_ERROR, "repeated, out of order or not announced")
                .assert_changes_within(&["dst/a", "dst/b"]);
        }
        for path in ["kept", "sub/kept", "a/b/c", "."] {
            serve_lists(role, &first, &[(0, &[Entry::directory(path)])])
                .assert_exit(PROTOCOL_ERROR, "the file list of \"a\" has the path")
                .assert_changes_within(&["dst/a", "dst/b"]);
        }
    }
}

#[test]
fn invalid_markers_and_unrequested_replies_are_rejected() {
    let list = encode_list(&[Entry::directory(".")]);
    let unrequested_value = [encode_item(0, XATTRS), vec![1]].concat();
    let xattr_list = encode_list(&[Entry::directory(".").with_suffix(&[0, 0])]);
    for role in ROLES {
        for (data, message) in [
            (encode_index(-50), "invalid index -50"),
            (encode_index(LISTS_END), "follows the last file list"),
            (encode_directory_list(0, &[]), "follows the last file list"),
            (encode_item(0, TRANSFER), "index 0, which was not requested"),
            (encode_item(i32::MAX, TRANSFER), "which was not requested"),
            ([encode_item(i32::MAX, 0), vec![1]].concat(), "31 bits"),
        ] {
            send_data(role, &[&list, &data]).assert_rejected(message);
        }
        send_data(&format!("-X {role}"), &[&xattr_list, &unrequested_value])
            .assert_rejected("attribute 1 of index 0 was not requested");
    }
}

#[test]
fn hard_link_to_a_later_entry_is_rejected() {
    for index in [0, 1, u32::MAX] {
        let entry = Entry::file("file").with_link_to(index);
        serve_list(&format!("-H {SERVER}"), &[entry]).assert_rejected("links to the later index");
    }
}

#[test]
fn hard_link_to_a_symlink_does_not_change_its_target() {
    let symlink = Entry::symlink("new", "../outside/secret").into_first_link();
    let file = Entry::file("sub/file").with_mode(0o100777).with_link_to(1);
    let first = [symlink, Entry::directory("sub")];
    let outcome = serve_lists(&format!("-Ht --inplace {PULL}"), &first, &[(0, &[file])]);
    outcome.assert_changes(&["dst/new", "dst/sub/file"]);
}

#[test]
fn hard_link_does_not_bypass_safe_links() {
    let first = [Entry::directory("a"), Entry::directory("sub")];
    let deep_link = Entry::symlink("a/b/new", "../../outside").into_first_link();
    for link in [Entry::symlink("sub/new", "kept"), Entry::file("sub/new")] {
        let later_lists: [(_, &[_]); _] = [
            (0, &[Entry::directory("a/b")]),
            (2, std::slice::from_ref(&deep_link)),
            (1, &[link.with_link_to(6)]),
        ];
        let outcome = serve_lists(&format!("-H --safe-links {PULL}"), &first, &later_lists);
        assert!(outcome.directory.path("tree/dst/a/b/new").is_symlink());
        assert!(!outcome.directory.path("tree/dst/sub/new/secret").exists());
    }
}

#[test]
fn oversized_fields_of_a_list_are_rejected() {
    let huge = encode_varint(u32::MAX);
    let file = Entry::file("file");
    let add_fields = |fields: &[&[u8]]| file.clone().with_suffix(&fields.concat());
    let mut long_file = file.clone();
    long_file.len = u64::MAX;
    for (flags, entry, message) in [
        (
            "",
            Entry::file(&"a/".repeat(5000)),
            "a path has 10000 bytes",
        ),
        ("", Entry::file(&"a".repeat(2000)), "is too long"),
        ("", long_file, "invalid metadata"),
        ("", file.clone().with_mode(0o170000), "invalid mode"),
        (
            "",
            add_fields(&[&huge]).with_mode(0o120777),
            "a symlink target has",
        ),
        ("-A", add_fields(&[&huge]), "unknown ACL"),
        (
            "-A",
            add_fields(&[&[0, 0x10], &huge]),
            "an ACL has 4294967295 entries",
        ),
        ("-A", add_fields(&[&[0, 1, 8]]), "not POSIX permissions"),
        ("-X", add_fields(&[&huge]), "unknown set"),
        (
            "-X",
            add_fields(&[&[0], &huge, &huge, &[0]]),
            "has 4294967295 bytes",
        ),
        (
            "-X",
            add_fields(&[&[0, 1, 1, 0, 0]]),
            "attribute is invalid",
        ),
    ] {
        serve_list(&format!("{flags} {SERVER}"), &[entry]).assert_rejected(message);
    }
}

#[test]
fn invalid_frames_are_rejected() {
    for role in ROLES {
        for (frame, message) in [
            (&[0, 0, 0, 200][..], "unknown tag"),
            (&[0xff, 0xff, 0xff, 9], "has 16777215 bytes"),
            (&[1, 0, 0, 107, 0], "instead of 4"),
        ] {
            let mut peer = Peer::start(role);
            peer.write_raw(frame);
            peer.finish().assert_rejected(message);
        }
    }
}

#[test]
fn reply_without_a_requested_attribute_is_rejected() {
    // One new set, with a value of 100 bytes for which the list has a digest.
    let set = [&[0, 1, 7, 100], &b"user.a\0"[..], &[1; 16]].concat();
    for role in ROLES {
        serve_list(
            &format!("-X {role}"),
            &[Entry::file("kept").with_suffix(&set)],
        )
        .assert_rejected("lacks extended attribute 1");
    }
}

#[test]
fn blocks_outside_the_basis_are_rejected() {
    for role in ROLES {
        for block in [1, i32::MAX] {
            let tokens = encode_integers(&[!block, 0]);
            serve_tokens(role, Some(&tokens)).assert_rejected("which the basis lacks");
        }
    }
}

#[test]
fn wrong_digest_keeps_the_old_content() {
    let large_content = vec![b'x'; 3 << 20];
    for role in ROLES {
        for content in [CONTENT, &large_content] {
            serve_tokens(role, Some(&encode_content(content, b"other")))
                .assert_exit(PARTIAL_TRANSFER, "kept")
                .assert_changes(&[]);
        }
    }
}

#[test]
fn silently_skipped_file_ends_the_session() {
    let outcome = serve_tokens(PULL, None);
    outcome.assert_exit(24, "").assert_changes(&[]);
    // The client knows what it has skipped.
    serve_tokens(SERVER, None)
        .assert_exit(0, "")
        .assert_changes(&[]);
}

#[test]
fn premature_end_is_an_error() {
    let list = encode_list(&[Entry::file("kept")]);
    for role in ROLES {
        send_data(role, &[&list, &[0; 18]]).assert_rejected("before the transfer is complete");
    }
}

#[test]
fn connection_that_is_cut_at_any_byte_leaves_old_or_new_content() {
    for role in ROLES {
        // The cuts start after the version, which the login checks.
        for max_len in 4.. {
            let mut peer = Peer::start_with(":", role, max_len);
            peer.send_data(&encode_list(&[Entry::file("kept")]));
            let outcome = serve_valid_content(peer, 1);
            let content = outcome.directory.read("tree/dst/kept");
            assert!(content == CONTENT || content == b"old dst/kept\n");
            outcome.assert_changes_within(&["dst/kept"]);
            if !outcome.is_truncated {
                outcome.assert_exit(0, "").assert_changes(&["dst/kept"]);
                break;
            }
            outcome.assert_exit(PROTOCOL_ERROR, "connection");
        }
    }
}
