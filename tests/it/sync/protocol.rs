//! The client's checks of a server that violates one protocol rule at a time.

use std::io::Write;

use rollsync::sync::Time;

use super::mock_peer::*;

#[test]
fn valid_server_messages_are_accepted() {
    let directory = run_against_peer("-a host:a/ b", 0, "", |peer| {
        peer.send_file_list(
            "a/",
            &[
                make_directory_batch(&["link"], &["d"]),
                make_directory_batch(&["inner"], &[]),
            ],
        )
    });
    assert_eq!(
        directory.run_checked("readlink b/link b/d/inner"),
        "../outside\n../outside\n"
    );
    let directory = run_against_peer("host:f b", 0, "", |peer| {
        peer.send_single_file_list(3);
        peer.send_file(3, &encode_literal(b"new"), b"new");
    });
    assert_eq!(directory.read("b/f"), b"new");
}

#[test]
fn names_cannot_contain_paths_or_traverse_symlinks() {
    for name in ["../outside/x", "/x", "d/x", "..", ".", "", "a\0"] {
        run_against_peer("-a host:a/ b", 12, "protocol error:", |peer| {
            peer.send_file_list("a/", &[make_directory_batch(&[name], &[])])
        });
        run_against_peer("-a host:a/ b", 12, "protocol error:", |peer| {
            peer.send_file_list(
                "a/",
                &[
                    make_directory_batch(&[], &[name]),
                    make_directory_batch(&["x"], &[]),
                ],
            )
        });
    }
    let first = Batch {
        is_last: false,
        ..make_directory_batch(&["d"], &[])
    };
    let inner = make_directory_batch(&["x"], &[]);
    for batches in [
        vec![make_directory_batch(&["d"], &["d"]), inner.clone()],
        vec![
            first,
            Batch {
                header: None,
                ..make_directory_batch(&[], &["d"])
            },
            inner.clone(),
        ],
        vec![make_directory_batch(&["d"], &[]), inner],
    ] {
        run_against_peer("-aK host:a/ b", 12, "protocol error:", |peer| {
            peer.send_file_list("a/", &batches)
        });
    }
}

#[test]
fn pull_accepts_and_deletes_only_requested_paths() {
    let not_requested = "not requested";
    run_against_peer("-a host:f b", 12, not_requested, |peer| {
        peer.send_file_list("f", &[make_parent_batch(&[".profile"], &[])])
    });
    run_against_peer("-a --delete host:a b", 12, not_requested, |peer| {
        peer.send_file_list(
            "a",
            &[
                make_directory_batch(&[], &["a"]),
                make_directory_batch(&[], &[]),
            ],
        )
    });
    run_against_peer("-a --delete host:a b", 12, not_requested, |peer| {
        peer.send_file_list("a/", &[make_directory_batch(&[], &[])])
    });
    run_against_peer("-a --delete 'host:a/*' b", 12, not_requested, |peer| {
        peer.send_file_list("a/.", &[make_directory_batch(&[], &[])])
    });
    run_against_peer("-aR --delete host:b/x .", 12, not_requested, |peer| {
        peer.send_file_list(
            "b/x",
            &[
                make_parent_batch(&[], &["b"]),
                make_directory_batch(&["x"], &[]),
            ],
        )
    });
    run_against_peer("-d --delete host:a/ .", 12, not_requested, |peer| {
        peer.send_file_list(
            "a/",
            &[
                Batch {
                    has_errors: true,
                    ..make_directory_batch(&[], &["b"])
                },
                make_directory_batch(&[], &[]),
            ],
        )
    });
    run_against_peer("-a --exclude=mine host:a/ b", 12, not_requested, |peer| {
        peer.send_file_list("a/", &[make_directory_batch(&["mine"], &[])])
    });
    run_against_peer("-l host:f b", 12, not_requested, |peer| {
        peer.send_file_list(
            "f",
            &[make_parent_batch(&[], &["f"]), make_parent_batch(&[], &[])],
        )
    });
    let directory = run_against_peer("-r host:a/ b", 0, "", |peer| {
        peer.send_file_list("a/", &[make_directory_batch(&["link"], &[])])
    });
    assert_eq!(directory.run_checked("ls b"), "f\nmine\n");
}

#[test]
fn content_with_wrong_length_or_digest_is_not_committed() {
    let out_of_range_copy = [1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0xb3, 0x7e];
    let cases: [(u64, &[u8], i32, &str); 5] = [
        (3, &encode_literal(b"bad"), 23, "failed verification"),
        (
            2,
            &encode_literal(b"new"),
            12,
            "an operation of 3 bytes exceeds the 2 bytes",
        ),
        (
            1 << 40,
            &encode_literal(b"new"),
            12,
            "a bundle has 1099511627776 bytes",
        ),
        (3, &out_of_range_copy, 12, "exceeds the basis"),
        (3, &[0xff; 20], 12, "protocol error:"),
    ];
    for (len, frame, exit_code, message) in cases {
        let directory = run_against_peer("host:f b", exit_code, message, |peer| {
            peer.send_single_file_list(3);
            (0..3).try_for_each(|_| peer.send_file(len, frame, b"new"));
        });
        assert_eq!(directory.read("b/f"), b"mine\n");
    }
}

#[test]
fn addresses_are_restored_and_validated() {
    let masked = encode_literal(b"a\xf1\xd6\x9a\xcef");
    let address = encode_literal(b"edcc");
    let directory = run_against_peer("host:f b", 0, "", |peer| {
        peer.send_single_file_list(6);
        peer.send_masked_file(6, Some(&address), &masked, b"abcdef");
    });
    assert_eq!(directory.read("b/f"), b"abcdef");

    // Six bytes from offset 2^47, where the masked basis starts.
    let masked_copy = [
        1, 0, 0, 0, 7, 0, 0, 0, 0, 0, 0xb6, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x40,
    ];
    let cases: [(&[u8], &[u8], i32, &str); 4] = [
        (&encode_literal(b"edc"), &masked, 23, "failed verification"),
        (&masked_copy, &masked, 12, "neither empty nor one literal"),
        (
            &address,
            &masked_copy,
            12,
            "a masked copy of 6 bytes at offset 0 exceeds",
        ),
        (&[0xff; 20], &masked, 12, "protocol error:"),
    ];
    for (addresses, frame, exit_code, message) in cases {
        let directory = run_against_peer("host:f b", exit_code, message, |peer| {
            peer.send_single_file_list(6);
            (0..3).try_for_each(|_| peer.send_masked_file(6, Some(addresses), frame, b"abcdef"));
        });
        assert_eq!(directory.read("b/f"), b"mine\n");
    }
}

#[test]
fn lengths_and_counts_are_bounded() {
    run_against_peer("-a host:a/ b", 12, "a frame is too long", |peer| {
        peer.output
            .write_all(&encode_frame_header(1 << 30, 1 << 30, 0))
            .unwrap()
    });
    run_against_peer("-a host:a/ b", 12, "malformed", |peer| {
        peer.send(PATHS, u64::MAX)
    });
    run_against_peer("-a host:a/ b", 12, "exceeds the window", |peer| {
        peer.send_file_list("a/", &[make_directory_batch(&[], &["d"; 100_000])])
    });
    run_against_peer("-a host:a/ b", 12, "exceeds the window", |peer| {
        let file_ids = vec![(1, 1); 1_200_000];
        let header = Some(DirectoryHeader {
            metadata: None,
            is_complete: true,
            origins: file_ids,
            is_implied: false,
        });
        peer.send_file_list(
            "a/",
            &[Batch {
                header,
                ..make_directory_batch(&[], &[])
            }],
        )
    });
    run_against_peer("-a host:a/ b", 12, "exceeds the window", |peer| {
        peer.send(PATHS, vec!["a/"]);
        peer.send(PATHS, Vec::<()>::new());
        peer.send(
            FILE_LIST,
            (
                vec![(false, 1_u32, "name"); 100_000],
                vec![make_directory_batch(&[], &[])],
            ),
        );
    });
    // Checksums of single bytes would disclose the file's content.
    for block_len in [0_u64, 1, 1 << 40] {
        run_against_peer("host:f b", 12, "is out of range for its basis", |peer| {
            peer.send_single_file_list(3);
            let job = peer.wait_for_message(FETCH).unwrap()[0];
            peer.send(
                REQUEST_CHECKSUMS,
                (
                    job,
                    block_len,
                    4_u8,
                    4_u8,
                    vec![(0_u8, 1_u8)],
                    false,
                    None::<u8>,
                ),
            );
        });
    }
}

#[test]
fn push_sends_and_removes_only_requested_files() {
    let make_fetch_fields = |file_index: u64| {
        (
            0_u8,
            vec![(file_index, 1_u8)],
            false,
            (0_u8, None::<u64>, false, false),
            0_u8,
        )
    };
    type ServerScript<'a> = &'a dyn Fn(&mut MockPeer);
    let cases: [(&str, &str, ServerScript); 4] = [
        ("", "not listed", &|peer| {
            peer.send(FETCH, make_fetch_fields(1))
        }),
        ("-n", "unexpected Fetch message", &|peer| {
            peer.send(FETCH, make_fetch_fields(0))
        }),
        ("", "did not ask for", &|peer| {
            peer.send(REMOVE, vec![(0_u8, 5_u8, Time::default())])
        }),
        ("", "more is acknowledged", &|peer| {
            peer.send(ACKNOWLEDGE, 1000_u32)
        }),
    ];
    for (flags, message, server) in cases {
        run_against_peer(
            &format!("-a {flags} --exclude=secret a/ host:b"),
            12,
            message,
            |peer| {
                peer.wait_for_message(FILE_LIST_END);
                server(peer);
            },
        );
    }
}

#[test]
fn pull_follows_no_symlink_for_a_directory_that_is_not_a_named_parent() {
    run_against_peer(
        "-aR --no-implied-dirs host:a/./ b",
        12,
        "not requested",
        |peer| {
            let mut subdirectory = make_directory_batch(&[], &[]);
            subdirectory.header.as_mut().unwrap().is_implied = true;
            peer.send_file_list("a/./", &[make_directory_batch(&[], &["d"]), subdirectory]);
        },
    );
}

#[test]
fn server_reports_a_foreign_client_once() {
    let output = crate::support::TestDirectory::new()
        .run_checked("echo 'this line is no handshake' | rollsync serve 2>&1 >/dev/null || true");
    assert_eq!(output.matches("not rollsync").count(), 1, "{output}");
}
