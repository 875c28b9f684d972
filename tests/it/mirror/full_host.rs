//! Prune and removal of a host that has little or no free space.

use std::sync::atomic::Ordering::Relaxed;

use rollsync::mirror::PushOptions;

use super::faults::{FaultMode, inject_fault};
use super::memory_store::{InjectedResult, MemoryStore};
use super::scenario::*;
use super::trees::assert_restores;
use crate::fault_injection::{Tree, write_tree};
use crate::support::{MIB, generate_seeded_bytes};

/// Returns a store whose host `a` has no free space, and the content of its only version. A
/// forgotten version has left an unused file of `file_len` bytes beside each four that are used.
fn create_full_store(file_count: u64, file_len: usize) -> (MemoryStore, Tree) {
    let mut store = create_store(&[Command::Init]);
    let mut tree = Tree::from_iter((0..file_count).map(|seed| {
        (
            format!("{seed:04}").into(),
            generate_seeded_bytes(seed, file_len),
        )
    }));
    let mirrors = store.open_mirrors().unwrap();
    for name in ["all", "most"] {
        write_tree(&store.path(name), &tree, 1);
        mirrors
            .push(name, &store.path(name), &PushOptions::default(), |_| {})
            .unwrap();
        tree.retain(|path, _| !path.to_str().unwrap().ends_with(['0', '5']));
    }
    let objects = store.read_objects().into_iter();
    let own_objects = objects.filter(|(key, _)| key.location == "/a");
    store.capacity = own_objects.map(|(_, bytes)| bytes.len()).sum();
    store.open_mirrors().unwrap().forget(&["all@1"]).unwrap();
    (store, tree)
}

fn assert_is_pruned(store: &MemoryStore, expected: &Tree) {
    let mirrors = store.open_mirrors().unwrap();
    assert_eq!(mirrors.verify(true, |_, _| {}).unwrap(), []);
    let status = mirrors.status().unwrap();
    let replica_count: u64 = status.hosts.iter().map(|host| host.blocks).sum();
    assert_eq!(
        (status.unused_bytes, replica_count as usize),
        (0, 2 * expected.len())
    );
}

#[test]
fn full_host_can_be_pruned_or_removed() {
    let (mut store, tree) = create_full_store(300, 64 << 10);
    let snapshot = store.take_snapshot();
    let used_bytes = store.capacity;
    for free_bytes in [5 * MIB, 0] {
        store.restore_snapshot(&snapshot);
        store.capacity = used_bytes + free_bytes;
        assert!(Command::Prune.run(&store).unwrap());
        assert_is_pruned(&store, &tree);
        assert_restores(&store, "most", &tree);
    }

    store.restore_snapshot(&snapshot);
    store.capacity = 0;
    assert!(Command::Remove.run(&store).unwrap() && Command::Repair.run(&store).unwrap());
    assert!(store.read_objects().keys().all(|key| key.location != "/a"));
    assert_converges(&store);
    assert_is_pruned(&store, &tree);
}

/// Kills a prune before every `stride`th write, and then completes it.
fn kill_prune_at_each_write(mut store: MemoryStore, tree: &Tree, stride: usize) {
    let snapshot = store.take_snapshot();
    for write_index in (0..).step_by(get_stride(stride)) {
        store.restore_snapshot(&snapshot);
        let (faulty_store, has_failed) = inject_fault(
            &store,
            write_index,
            InjectedResult::Failure,
            FaultMode::Crash,
        );
        let result = Command::Prune.run(&faulty_store);
        println!("write {write_index}: {result:?}");
        if !has_failed.load(Relaxed) {
            return assert!(result.unwrap() && write_index > 5);
        }
        assert_restores(&store, "most", tree);
        assert!(Command::Prune.run(&store).unwrap() && Command::Repair.run(&store).unwrap());
        assert_is_pruned(&store, tree);
    }
}

#[test]
fn killed_prune_of_a_host_without_free_space_loses_nothing() {
    let (store, tree) = create_full_store(40, 4000);
    kill_prune_at_each_write(store, &tree, 1);
}

#[test]
fn killed_prune_of_a_host_with_space_for_one_pack_loses_nothing() {
    let (mut store, tree) = create_full_store(60, 256 << 10);
    store.capacity += 5 * MIB;
    kill_prune_at_each_write(store, &tree, 11);
}

#[test]
fn full_host_keeps_a_pack_that_has_the_last_intact_replica() {
    let (mut store, tree) = create_full_store(40, 4000);
    // Only a read of the blocks detects this damage.
    for (key, bytes) in store.read_objects() {
        if key.location == "/b" && key.directory == "packs" && bytes.len() > 20_000 {
            let mut bytes = bytes.to_vec();
            let intact_len = bytes.len() / 4;
            bytes[intact_len..].fill(0);
            store.write_object(key, bytes.into());
        }
    }
    let snapshot = store.take_snapshot();
    for write_index in 0.. {
        store.restore_snapshot(&snapshot);
        let (faulty_store, has_failed) = inject_fault(
            &store,
            write_index,
            InjectedResult::Failure,
            FaultMode::Crash,
        );
        println!(
            "write {write_index}: {:?}",
            Command::Prune.run(&faulty_store)
        );
        assert_restores(&store, "most", &tree);
        if !has_failed.load(Relaxed) {
            break;
        }
    }
}
