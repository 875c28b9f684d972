//! Pins the encoding of every message in protocol version 4 to the bytes in `golden_messages.txt`.

use std::time::Duration;

use super::messages::{CompareResult, FileResult, Message, ServerRole, SessionRequest};
use crate::delta::ranges::EncodedRanges;
use crate::delta::remote_matcher::Architecture;
use crate::fs::{InodeId, Kind, Time, Xattr};
use crate::sync::file_list::{
    Batch, DirectoryHeader, Entry, ExtraMetadata, FileListChunk, HardLinkGroup, IdName, Metadata,
    ProtectedSources, SourceDirectory,
};
use crate::sync::removal::RemovalRequest;
use crate::sync::{
    Action, Append, Backup, Cause, Check, Chmod, Counts, Delete, Differences, Error, Event, Item,
    MissingSources, Notice, Options, Problem, Progress, Report, Rules, Summary,
};

const TIME: Time = Time {
    seconds: -300,
    nanos: 999,
};

fn create_rules() -> Rules {
    let mut rules = Rules::default();
    for rule in [
        "+ a", "-/ b", "-! c", "-p d", "-x e", "H f", "P g", ": h", ":n- i", ":w+ j",
    ] {
        rules.filter(rule.as_ref()).unwrap();
    }
    rules.set_null_separated(true);
    rules
}

/// Sets the `n`th boolean option to bit `sample_index` of `n`, so that swapping any two changes at
/// least one of six samples.
fn create_options(sample_index: usize) -> Options {
    let mut flag_number = 0;
    let mut next_flag = || {
        flag_number += 1;
        flag_number >> sample_index & 1 == 1
    };
    let is_first = sample_index == 0;
    Options {
        recursive: next_flag(),
        directories: next_flag(),
        relative: next_flag(),
        symlinks: next_flag(),
        follow_symlinks: next_flag(),
        keep_directory_links: next_flag(),
        hard_links: next_flag(),
        permissions: next_flag(),
        times: next_flag(),
        omit_directory_times: next_flag(),
        omit_symlink_times: next_flag(),
        owner: next_flag(),
        group: next_flag(),
        numeric_ids: next_flag(),
        devices: next_flag(),
        specials: next_flag(),
        xattrs: next_flag(),
        acls: next_flag(),
        sparse: next_flag(),
        no_holes: next_flag(),
        make_path: next_flag(),
        prune_empty_directories: next_flag(),
        update: next_flag(),
        only_existing: next_flag(),
        ignore_existing: next_flag(),
        delete_excluded: next_flag(),
        force: next_flag(),
        ignore_errors: next_flag(),
        dry_run: next_flag(),
        in_place: next_flag(),
        delay_updates: next_flag(),
        remove_source_files: next_flag(),
        no_fsync: next_flag(),
        progress: next_flag(),
        copy_directory_links: next_flag(),
        copy_unsafe_links: next_flag(),
        safe_links: next_flag(),
        no_implied_directories: next_flag(),
        executability: next_flag(),
        access_times: next_flag(),
        open_without_access_time: next_flag(),
        copy_devices: next_flag(),
        write_devices: next_flag(),
        cvs_exclude: next_flag(),
        preallocate: next_flag(),
        fake_super_xattrs: next_flag(),
        file_progress: next_flag(),
        report_checksums: next_flag(),
        report_bases: next_flag(),
        one_file_system: 2,
        chmod: if is_first {
            Chmod::parse("Dg+sX,F644,o=u", 0o22).unwrap()
        } else {
            Vec::new()
        },
        new_owner: Some("o".into()),
        new_group: Some("g".into()),
        rules: if is_first {
            create_rules()
        } else {
            Rules::default()
        },
        check: [Check::Time, Check::Size, Check::Content, Check::Never][sample_index % 4],
        modify_window: Some(3),
        max_size: Some(400),
        min_size: Some(5),
        delete: [
            Delete::Whenever,
            Delete::Before,
            Delete::During,
            Delete::Delay,
            Delete::After,
        ]
        .get(sample_index)
        .copied(),
        max_delete: Some(6),
        link_dest: vec!["l".into()],
        backup: Some(Backup {
            directory: Some("b".into()),
            suffix: "~".into(),
        }),
        partial_directory: Some("p".into()),
        whole_file: Some(false),
        compress_level: Some(7),
        bandwidth: Some(8),
        timeout: Some(Duration::new(9, 10)),
        report: [Report::Nothing, Report::Changes, Report::Everything][sample_index % 3],
        user_map: Some("u:1".into()),
        group_map: Some("g:2".into()),
        super_user: Some(true),
        missing_sources: [
            MissingSources::Report,
            MissingSources::Ignore,
            MissingSources::Delete,
        ][sample_index % 3],
        compare_dest: vec!["m".into()],
        copy_dest: vec!["y".into()],
        fuzzy: 11,
        append: [Append::Trust, Append::Verify].get(sample_index).copied(),
        temp_directory: Some("t".into()),
        block_size: Some(700),
        ..Options::default()
    }
}

fn create_begin(sample_index: usize) -> Message {
    let role = match sample_index {
        0 => ServerRole::Receive {
            destination: "d".into(),
        },
        _ => ServerRole::Send {
            has_files_from: sample_index == 1,
        },
    };
    Message::Begin(Box::new(SessionRequest {
        options: create_options(sample_index),
        key: *b"0123456789abcdef",
        role,
    }))
}

fn create_item(action: Action, differences: Differences) -> Item {
    Item {
        path: b"p".into(),
        kind: Kind::Symlink,
        action,
        differences,
        target: Some(b"t".into()),
        len: 300,
        literal: 5,
        mode: 0o644,
        owner: Some(6),
        group: Some(7),
        modified: TIME,
        checksum: Some([7; 16]),
    }
}

fn create_events() -> Vec<Event> {
    let items = [
        (Action::Kept, Differences::NEW),
        (Action::Transferred, Differences::CONTENT),
        (Action::Created, Differences::SIZE),
        (Action::Linked, Differences::TIME),
        (Action::Deleted, Differences::PERMISSIONS),
        (Action::Kept, Differences::OWNER),
        (Action::Kept, Differences::GROUP),
        (Action::Kept, Differences::ACL),
        (Action::Kept, Differences::XATTRS),
        (Action::Kept, Differences::ACCESS_TIME),
    ];
    let notices = [
        Notice::CreatedDestination,
        Notice::NoEarlierCopy,
        Notice::SkippedDirectory,
        Notice::SkippedSpecial,
        Notice::SkippedDestination,
        Notice::NotEmpty,
        Notice::DeletionStopped,
        Notice::SkippedNewFile,
        Notice::SkippedNewDirectory,
        Notice::SkippedExisting,
        Notice::SkippedTooLarge,
        Notice::SkippedTooSmall,
        Notice::SkippedNewer,
        Notice::SkippedMountPoint,
        Notice::KeptMountPoint,
        Notice::BackedUp,
        Notice::RemovedSource,
        Notice::SkippedUnsafeSymlink,
        Notice::FollowedUnsafeSymlink,
    ];
    let mut events = Vec::new();
    events.extend(items.map(|(action, differences)| Event::Item(create_item(action, differences))));
    events.extend(notices.map(|notice| Event::Notice(notice, b"n".into())));
    events.push(Event::Basis(b"n".into(), b"b".into()));
    events.push(Event::Problem(Problem {
        path: b"p".into(),
        message: "m".into(),
        has_vanished: true,
    }));
    events.push(Event::Progress(Progress {
        bytes: 2,
        total_bytes: 3,
        transfers: 4,
        entries: 5,
        total_entries: 6,
        is_listed: false,
        current: Some(Box::new((create_item(Action::Kept, Differences::NEW), 7))),
    }));
    events
}

fn create_metadata(kind: Kind) -> Metadata {
    Metadata {
        len: 300,
        kind,
        mode: 0o755,
        owner: 8,
        group: 9,
        modified: TIME,
        is_sparse: true,
        extras: None,
    }
}

fn create_chunk() -> FileListChunk {
    let extras = ExtraMetadata {
        symlink_target: b"t".into(),
        device: (2, 3),
        hard_link_group: Some(HardLinkGroup {
            id: 4,
            link_count: 5,
        }),
        attributes: vec![Xattr {
            name: b"n".into(),
            value: b"v".into(),
        }],
        parent: Some(InodeId {
            device: 6,
            inode: 7,
        }),
        accessed: Some(TIME),
        is_missing: true,
    };
    let kinds = [
        Kind::File,
        Kind::Symlink,
        Kind::BlockDevice,
        Kind::CharacterDevice,
        Kind::Fifo,
        Kind::Socket,
    ];
    let mut entries = Vec::from(kinds.map(|kind| Entry {
        name: (*b"e").into(),
        metadata: create_metadata(kind),
    }));
    entries[0].metadata.extras = Some(Box::new(extras));
    let header = DirectoryHeader {
        metadata: Some(create_metadata(Kind::Directory)),
        is_complete: true,
        source_identities: vec![InodeId {
            device: 10,
            inode: 11,
        }],
        is_implied: false,
    };
    FileListChunk {
        id_names: vec![IdName {
            is_group: true,
            id: 1000,
            name: b"g".into(),
        }],
        batches: vec![
            Batch {
                header: Some(header),
                entries,
                subdirectories: vec![(*b"s").into()],
                has_errors: true,
                is_last: false,
                subdirectory_previews: Vec::new(),
            },
            Batch {
                header: Some(DirectoryHeader {
                    is_implied: true,
                    ..DirectoryHeader::default()
                }),
                ..Batch::default()
            },
            Batch::default(),
        ],
    }
}

fn create_summary() -> Summary {
    let create_counts = |base| Counts {
        files: base,
        directories: base + 1,
        symlinks: base + 2,
        devices: base + 3,
        specials: base + 4,
    };
    Summary {
        listed: create_counts(1),
        created: create_counts(6),
        deleted: create_counts(11),
        spared: 16,
        transfers: 17,
        total_bytes: 18,
        transferred_bytes: 19,
        literal_bytes: 20,
        sent_bytes: 21,
        received_bytes: 22,
        failures: 23,
        vanished: 24,
        protocol: None,
    }
}

fn create_messages() -> Vec<Message> {
    let causes = [
        Cause::Usage,
        Cause::Incompatible,
        Cause::Destination,
        Cause::Storage,
        Cause::Connection,
        Cause::Launch,
        Cause::Shell(255),
        Cause::Timeout,
        Cause::Interrupted,
    ];
    let runs = || EncodedRanges::new(&[2..5, 9..200]);
    let digest = *b"0123456789ab";
    let mut messages = Vec::from(causes.map(|cause| Message::Abort(Error::new(cause, "m"))));
    messages.push(Message::Paths(vec![b"a".into(), b"bc".into()]));
    messages.extend((0..6).map(create_begin));
    messages.extend([
        Message::Report(create_events()),
        Message::FileListChunk(create_chunk()),
        Message::FileListEnd,
        Message::Compared {
            job: 300,
            results: vec![
                CompareResult::Same,
                CompareResult::Different,
                CompareResult::Unreadable,
            ],
        },
        // The `delta` module defines the encodings of `request` and `basis_info`.
        Message::RequestChecksums {
            job: 300,
            request: postcard::from_bytes(&[0x80, 1, 4, 3, 1, 2, 5, 1, 1, 0]).unwrap(),
        },
        Message::Identical {
            job: 300,
            modified: Some(TIME),
        },
        Message::Start {
            job: 300,
            lens: vec![2, 400],
        },
        Message::Operations,
        Message::End {
            job: 300,
            results: vec![
                FileResult::Complete(digest, Some(TIME)),
                FileResult::Changed(400),
                FileResult::Unreadable,
            ],
        },
        Message::Close,
        Message::Compare {
            job: 300,
            files: runs(),
        },
        Message::Fetch {
            job: 300,
            files: runs(),
            is_large: true,
            basis_info: postcard::from_bytes(&[0x80, 1, 1, 7, 0, 1]).unwrap(),
            start_offset: 500,
        },
        Message::Checksums {
            job: 300,
            zero_blocks: runs(),
            digest: Some(digest),
        },
        Message::Remove(vec![RemovalRequest {
            file_number: 2,
            len: 400,
            modified: TIME,
        }]),
        Message::Acknowledge(400),
        Message::Done(Box::new(create_summary())),
        Message::Sources(ProtectedSources {
            identities: vec![InodeId {
                device: 2,
                inode: 3,
            }],
            directories: vec![SourceDirectory {
                modified_seconds: -4,
                is_local: true,
            }],
        }),
        Message::Reply(true),
        Message::FindMarker(400),
        Message::Addresses(Architecture::Arm64),
    ]);
    messages
}

fn encode_as_hex(message: &Message) -> String {
    let bytes = postcard::to_vec(message).unwrap();
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn every_message_encodes_to_its_golden_bytes() {
    let actual: Vec<_> = create_messages()
        .iter()
        .map(|message| format!("{} {}", message.name(), encode_as_hex(message)))
        .collect();
    let expected: Vec<_> = include_str!("golden_messages.txt").lines().collect();
    assert_eq!(actual, expected);
}

#[test]
fn every_message_survives_a_round_trip() {
    for message in create_messages() {
        let decoded: Message = postcard::from_bytes(&postcard::to_vec(&message).unwrap()).unwrap();
        assert_eq!(encode_as_hex(&decoded), encode_as_hex(&message));
    }
}
