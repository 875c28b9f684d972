//! Deltas that are malformed or ask for too much.

use rollsync::{DiffOptions, ErrorKind, Format, tree};

use super::create_sample_pair;
use super::model::assert_same_tree;
use crate::container::{decode_section, encode_section};
use crate::parsers::trees::TREE_SECTION;
use crate::support::*;

const NEW_DIRECTORY: u8 = 0x01;
const NEW_FIFO: u8 = 0x02;
const NEW_SYMLINK: u8 = 0x03;

/// Encodes, from `docs/trees.md`, a delta without regular files. Each of `entries` is the types, the
/// depth and the name of an entry below the root. Every symlink points to `../outside`.
fn encode_entries(entries: &[(u8, u8, &str)]) -> Vec<u8> {
    let count = entries.len() + 1;
    let types = [0x11]
        .into_iter()
        .chain(entries.iter().map(|entry| entry.0));
    let symlink_count = entries
        .iter()
        .filter(|entry| entry.0 & 15 == NEW_SYMLINK)
        .count();
    let columns: [Vec<u8>; 12] = [
        types.collect(),
        entries.iter().map(|entry| entry.1).collect(),
        vec![0; entries.len()],
        entries
            .iter()
            .flat_map(|entry| entry.2.bytes().chain([0]))
            .collect(),
        b"../outside\0".repeat(symlink_count),
        Vec::new(),
        Vec::new(),
        [0xed, 0x03].repeat(count),
        vec![0; 2 * count],
        vec![0; count],
        vec![0; count],
        Vec::new(),
    ];
    let mut manifest = blake3::derive_key("rollsync 2027-01-08 tree digest v1", b"").repeat(3);
    for column in columns {
        manifest.push(column.len() as u8);
        manifest.extend(column);
    }
    encode_section(
        TREE_SECTION,
        &manifest,
        &compute_verified_diff(b"", b"", Format::Native).0,
    )
}

#[test]
fn invalid_paths_and_types_are_rejected() {
    let cases: [(&[_], &str); 11] = [
        (&[(NEW_FIFO, 1, "..")], "not a path component"),
        (&[(NEW_FIFO, 1, "")], "not a path component"),
        (&[(NEW_FIFO, 1, "../outside/a")], "not a path component"),
        (&[(NEW_FIFO, 1, "/a")], "not a path component"),
        (&[(NEW_FIFO, 1, ".rollsync-patch")], "reserved"),
        (&[(NEW_FIFO, 0, "a")], "no parent"),
        (&[(NEW_FIFO, 2, "a")], "no parent"),
        (
            &[(NEW_SYMLINK, 1, "a"), (NEW_DIRECTORY, 1, "a")],
            "repeated",
        ),
        (&[(NEW_SYMLINK, 1, "a"), (NEW_FIFO, 2, "b")], "contradict"),
        (&[(0x04, 1, "a")], "contradict"),
        (&[(0x09, 1, "a")], "unknown new entry type"),
    ];
    let directory = TestDirectory::in_memory();
    directory.run_checked("mkdir tree outside");
    for (entries, message) in cases {
        directory.write("delta", &encode_entries(entries));
        directory.assert_fails("rollsync patch -f tree delta tree", 1, message);
    }
    assert_eq!(
        directory.run_checked("find tree outside"),
        "tree\noutside\n"
    );
}

#[test]
fn a_symlink_from_one_delta_is_not_followed_by_the_next() {
    let directory = TestDirectory::in_memory();
    directory.write("first", &encode_entries(&[(NEW_SYMLINK, 1, "a")]));
    directory.run_checked("mkdir tree outside; rollsync patch -f tree first tree; test -d tree/a/");
    for types in [NEW_DIRECTORY, 0x10 | NEW_DIRECTORY] {
        directory.write(
            "second",
            &encode_entries(&[(types, 1, "a"), (NEW_FIFO, 2, "b")]),
        );
        directory.assert_fails("rollsync patch -f tree second tree", 1, "tree/a: ");
    }
    assert_eq!(directory.run_checked("ls outside"), "");
}

#[test]
fn a_damaged_delta_changes_nothing() {
    let directory = create_sample_pair();
    let [old, new, root, out] = ["old", "new", "tree", "out"].map(|name| directory.path(name));
    let mut delta = Vec::new();
    tree::diff(
        &old,
        &new,
        &mut delta,
        &DiffOptions::default().compress_level(0),
    )
    .unwrap();
    let (_, manifest, _) = decode_section(&delta);
    let payload_len = tree::inspect(&delta).unwrap().stats.tally.new_len() as usize;
    let mut damaged_deltas = vec![delta[..delta.len() - 1].to_vec(), delta[..200].to_vec()];
    for len in [payload_len - 1, payload_len, payload_len + 1] {
        let (file_delta, _) = compute_verified_diff(b"", &vec![0; len], Format::Native);
        damaged_deltas.push(encode_section(TREE_SECTION, &manifest, &file_delta));
    }
    let options = tree::PatchOptions::default().overwrite(true);
    for delta in &damaged_deltas {
        for output in [&root, &out] {
            let error = tree::patch(&root, delta, output, &options).unwrap_err();
            let kind = error.kind();
            assert!(
                matches!(
                    kind,
                    ErrorKind::Damaged { .. } | ErrorKind::Truncated { .. }
                ),
                "{error}"
            );
        }
    }
    assert_same_tree(&root, &old, "damaged");
    assert!(!out.exists());
}

#[test]
fn max_size_counts_copies_and_unchanged_files() {
    let directory = TestDirectory::in_memory();
    directory.run_checked(
        "mkdir old; head -c 1000 /dev/zero > old/a; cp -a old new; cp new/a new/b; ln new/a new/c
         printf 12345 | tee new/d > new/e; rollsync diff old new delta",
    );
    directory.assert_fails(
        "rollsync patch --max-size 2009 old delta out",
        1,
        "larger than 2009 bytes",
    );
    directory.run_checked("rollsync patch --max-size 2010 old delta out");
}

#[test]
fn owners_and_set_id_bits_need_the_flag() {
    if !require_root() {
        return;
    }
    let directory = TestDirectory::in_memory();
    let listing = directory.run_checked(
        "mkdir old; seq 5 > old/edited; seq 6 > old/kept; chown 7:7 old/*; chmod 4755 old/*
         cp -a old new; seq 8 > new/edited; seq 9 > new/added; chown 8:8 new/*; chmod 4755 new/*
         rollsync diff old new delta
         rollsync patch -q old delta plain; rollsync patch --set-owners old delta trusted
         rollsync patch -f old delta old 2>&1; stat -c '%n %u:%g %a' plain/* trusted/* old/*",
    );
    let expected = [
        "rollsync: old: entries whose set-ID bits need --set-owners: 2",
        "plain/added 0:0 755",
        "plain/edited 0:0 755",
        "plain/kept 0:0 755",
        "trusted/added 8:8 4755",
        "trusted/edited 8:8 4755",
        "trusted/kept 8:8 4755",
        "old/added 0:0 755",
        "old/edited 7:7 755",
        "old/kept 7:7 4755",
    ];
    assert_eq!(Vec::from_iter(listing.lines()), expected);
}
