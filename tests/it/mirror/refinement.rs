//! A version costs about what has changed, and a long history makes neither a pull nor the pruned
//! store much larger.

use std::collections::BTreeMap;

use fastrand::Rng;
use rollsync::mirror::BLOCK_LEN;

use super::memory_store::MemoryStore;
use super::reference_reader::ReferenceReader;
use super::run_with_store;
use super::scenario::*;
use super::traffic::measure_traffic;
use super::trees::*;
use crate::fault_injection::{Tree, get_seeds};
use crate::support::{MIB, generate_seeded_bytes};

/// A bound of what a version's root, record, manifest and pack headers add to three hosts.
const MAX_METADATA_LEN: usize = 6000;

fn create_empty_store(is_encrypted: bool) -> MemoryStore {
    create_store_with_encryption(&[Command::Init], is_encrypted)
}

/// Returns `content` with `inserted_len` new bytes in place of `removed_len` bytes at `offset`.
fn replace_range(
    content: &[u8],
    offset: usize,
    removed_len: usize,
    inserted_len: usize,
) -> Vec<u8> {
    let inserted = generate_seeded_bytes((offset + content.len()) as u64, inserted_len);
    [
        &content[..offset],
        &inserted,
        &content[offset + removed_len..],
    ]
    .concat()
}

/// Asserts that each of `cases`, pushed after `old`, adds two replicas of its number of new bytes.
fn assert_edits_cost_their_size(old: &[u8], is_encrypted: bool, cases: &[(&str, Vec<u8>, usize)]) {
    let initial_store = create_empty_store(is_encrypted);
    push_tree(&initial_store, &make_tree(old));
    let mut excessive_cases = Vec::new();
    for (case, new, new_byte_count) in cases {
        let store = initial_store.copy();
        let growth = measure_growth(&store, &make_tree(new));
        if growth > 2 * new_byte_count + MAX_METADATA_LEN {
            excessive_cases.push((*case, growth));
        }
        assert_restores(&store, "t@2", &make_tree(new));
    }
    assert_eq!(excessive_cases, []);
}

#[test]
fn edit_of_a_large_file_costs_its_size() {
    let old = generate_seeded_bytes(1, 2 * MIB + 20_000);
    let mut scattered = old.clone();
    scattered
        .iter_mut()
        .step_by(100_000)
        .for_each(|byte| *byte ^= 1);
    let mut moved = old.clone();
    moved[300_000..1_500_000].rotate_left(20_000);
    let mut rotated = old.clone();
    rotated.rotate_left(MIB);
    let cases = [
        ("overwrite", replace_range(&old, 700_000, 3000, 3000), 3000),
        (
            "overwrite at a block boundary",
            replace_range(&old, MIB - 1500, 3000, 3000),
            3000,
        ),
        (
            "overwrite before a short last block",
            replace_range(&old, 2_000_000, 10, 10),
            10,
        ),
        ("insertion", replace_range(&old, 700_000, 0, 3000), 3000),
        (
            "insertion at the start",
            replace_range(&old, 0, 0, 3000),
            3000,
        ),
        ("deletion", replace_range(&old, 700_000, 3000, 0), 0),
        (
            "deletion at a block boundary",
            replace_range(&old, MIB - 1500, 3000, 0),
            3000,
        ),
        // Each delta has one base, and the remainder of the last affected block has lost its prefix.
        (
            "deletion of more than a block",
            replace_range(&old, 400_000, 700_000, 0),
            BLOCK_LEN,
        ),
        ("append", replace_range(&old, old.len(), 0, 3000), 3000),
        ("truncation", old[..1_500_000].to_vec(), 0),
        ("edits in every block", scattered, 21),
        ("move of a small range", moved, 20_000),
        ("move of whole blocks", rotated, 1000),
    ];
    assert_edits_cost_their_size(&old, false, &cases);
    assert_edits_cost_their_size(&old, true, &cases[..3]);
}

#[test]
fn edits_cost_their_size_after_a_long_shift() {
    /// A bound of what 24 short deltas add to a replica, with their part of the manifest.
    const DELTAS_LEN: usize = 20_000;
    let old = generate_seeded_bytes(1, 12 * MIB);
    let mut edited = old.clone();
    for offset in (100_000..old.len()).step_by(BLOCK_LEN).rev() {
        edited.insert(offset, 1);
    }
    let mut reordered = edited.clone();
    reordered.rotate_left(9 * BLOCK_LEN + 9);
    let cases = [
        (
            "long insertion",
            replace_range(&edited, 2 * MIB + 200_000, 0, 100_000),
            100_000 + DELTAS_LEN,
        ),
        (
            "long deletion",
            replace_range(&edited, 2 * MIB + 200_000, 100_000, 0),
            DELTAS_LEN,
        ),
        ("swapped parts", reordered, DELTAS_LEN),
    ];
    assert_edits_cost_their_size(&old, false, &cases);
}

#[test]
fn shift_is_found_although_every_page_is_edited() {
    let old = generate_seeded_bytes(1, 8 * MIB);
    let mut edited = old.clone();
    for page in edited.chunks_mut(4096) {
        page[8] ^= 1;
    }
    let cases = [
        ("no shift", edited.clone(), 20_000),
        ("short deletion", edited[400_000..].to_vec(), BLOCK_LEN),
        ("long deletion", edited[1_300_000..].to_vec(), BLOCK_LEN),
        (
            "insertion",
            replace_range(&edited, 0, 0, 200_000),
            2 * BLOCK_LEN,
        ),
    ];
    assert_edits_cost_their_size(&old, false, &cases);
}

#[test]
fn packs_hold_compressed_and_uncompressed_blocks_in_order() {
    let mut content = generate_seeded_bytes(1, 12 * BLOCK_LEN);
    for block in content.chunks_mut(BLOCK_LEN).step_by(3) {
        block[10_000..].fill(1);
    }
    let store = create_empty_store(true);
    push_tree(&store, &make_tree(&content));
    let reader = ReferenceReader::new(store.read_objects(), Some(PASSPHRASE_TEXT));
    assert!(reader.read_files("t@1").into_values().eq([content]));
}

#[test]
fn pull_replaces_an_authentic_base_with_wrong_content() {
    let old = generate_seeded_bytes(1, 100_000);
    let new = make_tree(&replace_range(&old, 50_000, 10, 10));
    let initial_store = create_empty_store(true);
    push_tree(&initial_store, &make_tree(&old));
    push_tree(&initial_store, &new);
    let objects = initial_store.read_objects();
    let reader = ReferenceReader::new(objects.clone(), Some(PASSPHRASE_TEXT));
    let mut file_entries = reader
        .blocks
        .values()
        .filter(|(entry, _)| !entry.is_manifest);
    let delta = file_entries.find_map(|(entry, _)| entry.delta.as_ref());
    let base_id = &delta.unwrap().base_id;
    let stored = &reader.blocks[base_id].1;
    let wrong = reader.corrupt_before_encryption(base_id);
    let mut replica_count = 0;
    for (key, bytes) in objects {
        let Some(offset) = memchr::memmem::find(&bytes, stored) else {
            continue;
        };
        let mut bytes = bytes.to_vec();
        bytes[offset..][..wrong.len()].copy_from_slice(&wrong);
        let store = initial_store.copy();
        store.write_object(key, bytes.into());
        assert_restores(&store, "t@2", &new);
        replica_count += 1;
    }
    assert_eq!(replica_count, 2);
}

#[test]
fn edit_of_a_small_file_costs_its_size() {
    for len in [8000, 100_000] {
        let old = generate_seeded_bytes(1, len);
        let cases = [
            ("overwrite", replace_range(&old, 0, 10, 10), 10),
            ("insertion", replace_range(&old, len / 2, 0, 10), 10),
            ("append", replace_range(&old, len, 0, 10), 10),
        ];
        assert_edits_cost_their_size(&old, false, &cases);
    }
}

#[test]
fn edit_of_a_sparse_file_costs_its_size() {
    run_with_store(
        r#"write_at() { generate_bytes $2 | dd of=f oflag=seek_bytes seek=$1 conv=notrunc status=none; }
           truncate -s 20M f; write_at 1000000 700000; write_at 9000000 300000
           (( $(get_json_number uploaded_bytes push f f) < 2 * 1020000 ))
           cp f old; write_at 1300000 100; write_at 9100000 100; write_at 15000000 100
           (( $(get_json_number uploaded_bytes push f f) < 10000 ))
           mirror pull f@1 out; cmp old out; mirror pull f@2 new; cmp f new
           (( $(du -k new | cut -f1) < 2000 ))"#,
    );
}

#[test]
fn base_outlives_the_version_that_introduced_it() {
    let store = create_store(&TWO_VERSIONS);
    let store = run_commands(store, &[Command::Forget, Command::Prune]);
    let reader = ReferenceReader::new(store.read_objects(), None);
    let file_entries = reader
        .blocks
        .values()
        .filter(|(entry, _)| !entry.is_manifest);
    let deltas = file_entries.filter_map(|(entry, _)| entry.delta.as_ref());
    let base_ids = Vec::from_iter(deltas.map(|delta| delta.base_id));
    assert_eq!(base_ids.len(), 2);
    assert!(base_ids.iter().all(|id| reader.blocks.contains_key(id)));
    assert_eq!(verify_versions(&store), [1].into());

    forget_numbers(&store, [2]);
    let store = run_commands(store, &[Command::Prune]);
    assert!(
        store
            .read_objects()
            .keys()
            .all(|key| key.directory != "packs")
    );
}

/// Asserts that `store` is at most 1.5 times as large as a new store with the same `trees`.
fn assert_is_near_fresh_size<'a>(store: &MemoryStore, trees: impl IntoIterator<Item = &'a Tree>) {
    let fresh_store = create_empty_store(store.passphrase.is_some());
    for tree in trees {
        push_tree(&fresh_store, tree);
    }
    let [len, fresh_len] = [store, &fresh_store].map(MemoryStore::get_total_len);
    assert!(
        2 * len <= 3 * fresh_len,
        "{len} bytes, and {fresh_len} if fresh"
    );
}

#[test]
fn long_history_bounds_a_pull_and_the_pruned_store() {
    const VERSION_COUNT: u64 = 30;
    let store = create_empty_store(false);
    let mut rng = Rng::with_seed(1);
    let mut content = generate_seeded_bytes(1, 150_000);
    for _ in 0..VERSION_COUNT {
        content = replace_range(&content, rng.usize(..145_000), 5000, 5000);
        let tree = make_tree(&content);
        push_tree(&store, &tree);
        // The content is incompressible, so a fresh copy has at least its length.
        let traffic = measure_traffic(&store, |store| assert_restores(store, "t", &tree));
        assert!(
            traffic.read_bytes <= 2 * content.len() as u64,
            "{traffic:?}"
        );
    }
    assert!(store.get_total_len() < 2 * content.len() * VERSION_COUNT as usize / 3);
    forget_numbers(&store, 1..VERSION_COUNT);
    assert!(Command::Prune.run(&store).unwrap());
    assert_restores(&store, "t", &make_tree(&content));
    assert_is_near_fresh_size(&store, [&make_tree(&content)]);
}

fn edit_randomly(tree: &mut Tree, rng: &mut Rng) {
    let path = rng.choice(tree.keys()).unwrap().clone();
    let mut content = tree[&path].clone();
    let offset = rng.usize(..=content.len());
    let max_len = 1 << rng.u32(..18);
    let len = rng.usize(..=max_len);
    let end = content.len().min(offset + len);
    match rng.u8(..8) {
        0 => content = replace_range(&content, offset, 0, len),
        1 => content = replace_range(&content, offset, end - offset, 0),
        2 => content = replace_range(&content, content.len(), 0, len),
        3 => content[offset..].rotate_left(end - offset),
        4 => content[offset..end].fill(0),
        5 => drop(tree.insert(
            format!("copy-{}", rng.u8(..2)).into(),
            content[offset..].into(),
        )),
        _ => content = replace_range(&content, offset, end - offset, end - offset),
    }
    tree.insert(path, content);
}

#[test]
fn random_histories_restore_exactly() {
    for seed in get_seeds(2) {
        println!("seed {seed}");
        let rng = &mut Rng::with_seed(seed);
        let store = create_empty_store(seed % 2 == 1);
        let lens = [0, 3000, 40_000, 600_000].into_iter();
        let mut tree = Tree::from_iter(lens.map(|len| {
            (
                len.to_string().into(),
                generate_seeded_bytes(rng.u64(..), len),
            )
        }));
        let mut model = BTreeMap::new();
        for _ in 0..16 {
            for _ in 0..rng.usize(..6) {
                edit_randomly(&mut tree, rng);
            }
            model.insert(push_tree(&store, &tree).version.number, tree.clone());
            if model.len() > 1 && rng.u8(..4) > 0 {
                let number = *rng.choice(model.keys()).unwrap();
                forget_numbers(&store, [number]);
                model.remove(&number);
            }
            if let Some(command) =
                [Command::Prune, Command::Prune, Command::Repair].get(rng.usize(..8))
            {
                assert!(command.run(&store).unwrap());
            }
            let (number, expected) = rng.choice(&model).unwrap();
            assert_restores(&store, &format!("t@{number}"), expected);
        }
        assert!(Command::Prune.run(&store).unwrap());
        assert_is_near_fresh_size(&store, model.values());
        for (number, expected) in &model {
            assert_restores(&store, &format!("t@{number}"), expected);
        }
        assert_converges(&store);
    }
}

#[test]
fn unchanged_push_of_many_files_adds_little() {
    run_with_store(
        r#"measure_host() { cat $(find $1 -type f) | wc -c; }
           mkdir t; generate_bytes 300000 | split -a 4 -b 100 - t/; mirror push t t
           for flag in '' --quick --quick --quick --quick; do
             old_len=$(measure_host a); mirror push $flag t t
             (( $(measure_host a) - old_len <= 4096 ))
           done
           assert_equal $(get_json_number files list) 3000"#,
    );
}

#[test]
fn file_with_many_names_is_read_once() {
    // The counters of a process include those of the children that it has waited for.
    run_with_store(
        r#"mkdir t; generate_bytes 1M >t/f; for index in {1..30}; do ln t/f t/$index; done
           read_bytes=$(bash -c 'rollsync mirror -q push t t; sed -n "s/rchar: //p" /proc/$$/io; true')
           assert_equal $((read_bytes >> 20)) 1
           mirror pull t out; cmp t/f out/30; assert_equal $(stat -c %h out/f) 31"#,
    );
}
