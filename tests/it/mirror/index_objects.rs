//! Index objects bound the number of requests, and never change a result.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rollsync::mirror::Folder;

use super::memory_store::{InjectedResult, MemoryStore};
use super::reference_reader::ReferenceReader;
use super::scenario::*;
use super::traffic::{Traffic, measure_traffic};
use super::trees::*;
use crate::fault_injection::Tree;
use crate::support::generate_seeded_bytes;

type StoreCommand<'a> = &'a dyn Fn(&MemoryStore);

fn generate_tree(number: u64) -> Tree {
    make_tree(&generate_seeded_bytes(number, 100))
}

/// Measures each command on a copy of `store`, whose latest version has `number`.
fn measure_commands(store: &MemoryStore, number: u64) -> [(&'static str, Traffic); 7] {
    let open = |store: &MemoryStore| store.open_mirrors().unwrap();
    let commands: [(_, StoreCommand); 7] = [
        ("push", &|store| drop(push_tree(store, &generate_tree(0)))),
        ("pull", &|store| {
            assert_restores(store, "t", &generate_tree(number))
        }),
        ("list", &|store| {
            assert_eq!(open(store).versions(None).unwrap().len() as u64, number)
        }),
        ("status", &|store| {
            assert_eq!(open(store).status().unwrap().blocks, number)
        }),
        ("verify", &|store| {
            assert_eq!(open(store).verify(false, |_, _| {}).unwrap(), [])
        }),
        ("prune", &|store| {
            assert!(Command::Prune.run(store).unwrap())
        }),
        ("repair", &|store| {
            assert!(Command::Repair.run(store).unwrap())
        }),
    ];
    commands.map(|(name, command)| (name, measure_traffic(&store.copy(), command)))
}

#[test]
fn requests_do_not_grow_with_the_number_of_versions() {
    let store = create_store(&[Command::Init]);
    let [at_10, at_60] = [1..=10, 11..=60].map(|numbers| {
        for number in numbers.clone() {
            push_tree(&store, &generate_tree(number));
        }
        measure_commands(&store, *numbers.end())
    });
    for pair in at_10.iter().zip(&at_60) {
        println!("{pair:?}");
    }
    for ((name, few), (_, many)) in at_10.into_iter().zip(at_60) {
        // Each of three hosts may have more index objects and uncached ranges, and be due for a merge.
        // A repair also reads each version's pack, root and record, but in the same calls.
        let max_extra_spans = 3 * 16 + if name == "repair" { 3 * 3 * 50 } else { 0 };
        assert!(
            many.call_count <= few.call_count + 3 * 6,
            "{name}: {few:?}, {many:?}"
        );
        assert!(
            many.span_count <= few.span_count + max_extra_spans,
            "{name}: {few:?}, {many:?}"
        );
    }
}

#[test]
fn a_short_index_object_of_a_remote_host_is_read_once() {
    let store = create_store(&[Command::Init]);
    for number in 1..=10 {
        push_tree(&store, &generate_tree(number));
    }
    store.mark_hosts_as_remote();
    let object_count = store.read_namespace(Folder::Index).len();
    assert_ne!(object_count, 0);
    let span_count = Arc::new(AtomicUsize::new(0));
    let shared_count = Arc::clone(&span_count);
    let hooked_store = store.with_hook(move |operation| {
        if operation.folder == Some(Folder::Index) {
            shared_count.fetch_add(operation.spans.len(), Relaxed);
        }
        InjectedResult::Success
    });
    assert_restores(&hooked_store, "t@1", &generate_tree(1));
    assert_eq!(span_count.load(Relaxed), object_count);
}

/// Returns the output of each command that only reads.
fn describe_store(store: &MemoryStore) -> String {
    let mirrors = store.open_mirrors().unwrap();
    let results = (
        mirrors.versions(None),
        mirrors.status(),
        mirrors.verify(true, |_, _| {}),
    );
    format!("{results:?} {:?}", verify_versions(store))
}

#[test]
fn deleted_corrupt_or_stale_index_objects_change_no_result() {
    for (is_encrypted, is_remote) in [(false, false), (true, false), (false, true)] {
        let setup = extend_two_versions(&[Command::Push(2), Command::Push(3)]);
        let store = create_store_with_encryption(&setup, is_encrypted);
        if is_remote {
            store.mark_hosts_as_remote();
        }
        let stale_objects = store.read_namespace(Folder::Index);
        let mut store = run_commands(store, &[Command::Forget, Command::Prune]);
        let current_objects = store.read_namespace(Folder::Index);
        assert!(!stale_objects.is_empty() && !current_objects.is_empty());
        let expected = describe_store(&store);
        for key in current_objects.keys() {
            store.delete_object(key);
        }
        let snapshot = store.take_snapshot();

        let corrupt_objects = |corrupt: fn(&mut Vec<u8>)| {
            let mut objects = current_objects.clone();
            for object in objects.values_mut() {
                let mut bytes = object.to_vec();
                corrupt(&mut bytes);
                *object = Arc::from(bytes);
            }
            objects
        };
        for (case, objects) in [
            ("deleted", Default::default()),
            ("stale", stale_objects),
            ("corrupt table", corrupt_objects(|bytes| bytes[20] ^= 1)),
            (
                "truncated",
                corrupt_objects(|bytes| bytes.truncate(bytes.len() - 300)),
            ),
            (
                "corrupt copies",
                corrupt_objects(|bytes| {
                    let half_len = bytes.len() / 2;
                    bytes[half_len..]
                        .iter_mut()
                        .step_by(30)
                        .for_each(|byte| *byte ^= 1)
                }),
            ),
        ] {
            println!("{case}");
            store.restore_snapshot(&snapshot);
            for (key, bytes) in objects {
                store.write_object(key, bytes);
            }
            assert_eq!(describe_store(&store), expected);
            // The stale objects list this revision's blocks, which the prune has deleted.
            assert!(Command::Push(0).run(&store).unwrap());
            assert_eq!(verify_versions(&store), [0, 1, 2, 3].into());
            assert_converges(&store);
        }
    }
}

#[test]
fn the_cached_header_of_another_pack_is_not_trusted() {
    let store = create_store(&[Command::Init]);
    for number in 1..=10 {
        push_tree(&store, &generate_tree(number));
    }
    let packs = store.read_namespace(Folder::Packs);
    let mut replaced_count = 0;
    for (key, object) in store.read_namespace(Folder::Index) {
        let host_packs = packs
            .iter()
            .filter(|(pack, _)| pack.location == key.location);
        let headers =
            Vec::from_iter(host_packs.map(|(pack, bytes)| {
                &bytes[..pack.name.split('-').nth(1).unwrap().parse().unwrap()]
            }));
        let mut bytes = object.to_vec();
        for &header in &headers {
            let is_other = |other: &&&[u8]| other.len() == header.len() && **other != header;
            if let Some(other) = headers.iter().find(is_other)
                && let Some(index) = memchr::memmem::find(&object, header)
            {
                bytes[index..][..header.len()].copy_from_slice(other);
                replaced_count += 1;
            }
        }
        store.write_object(key, bytes.into());
    }
    assert!(replaced_count >= 10, "{replaced_count}");
    for number in 1..=10 {
        assert_restores(&store, &format!("t@{number}"), &generate_tree(number));
    }
    let mirrors = store.open_mirrors().unwrap();
    assert_eq!(mirrors.verify(true, |_, _| {}).unwrap(), []);
}

#[test]
fn prune_removes_cached_copies_of_forgotten_data() {
    let store = create_store(&[Command::Init]);
    for number in 1..=6 {
        push_tree(&store, &generate_tree(number));
    }
    let block_id = blake3::hash(&generate_seeded_bytes(1, 100));
    let count_mentions = |folder| {
        let objects = store.read_namespace(folder);
        [&b"t@1@"[..], block_id.as_bytes()].map(|needle| {
            objects
                .values()
                .filter(|bytes| memchr::memmem::find(bytes, needle).is_some())
                .count()
        })
    };
    assert_eq!(count_mentions(Folder::Index), [3, 3]);
    assert!(Command::Forget.run(&store).unwrap() && Command::Prune.run(&store).unwrap());
    for folder in super::memory_store::NAMESPACES {
        assert_eq!(count_mentions(folder), [0, 0], "{folder:?}");
    }
    assert!(ReferenceReader::new(store.read_objects(), None).count_cached_ranges() > 0);
}

#[test]
fn repair_after_add_rewrites_no_pack_and_compaction_frees_the_surplus() {
    let store = create_store(&[Command::Init]);
    let tree = Tree::from_iter(
        (0..200).map(|seed| (seed.to_string().into(), generate_seeded_bytes(seed, 2000))),
    );
    push_tree(&store, &tree);
    let old_packs = store.read_namespace(Folder::Packs);
    let traffic = measure_traffic(&store, |store| {
        assert!(Command::Add.run(store).unwrap());
        assert_repairs(store);
    });
    let mut packs = store.read_namespace(Folder::Packs);
    packs.retain(|key, _| key.location != "/d");
    assert!(packs == old_packs);

    let get_status = || store.open_mirrors().unwrap().status().unwrap();
    let new_host = get_status().hosts.remove(3);
    assert_eq!(traffic.written_pack_bytes as u64, new_host.bytes);
    assert!((70..130).contains(&new_host.blocks));
    assert_eq!(get_status().surplus_bytes, 2000 * new_host.blocks);
    assert!(Command::Compact.run(&store).unwrap());
    assert_eq!(get_status().surplus_bytes, 0);
    assert_eq!(
        get_status()
            .hosts
            .iter()
            .map(|host| host.blocks)
            .sum::<u64>(),
        400
    );
    assert_restores(&store, "t", &tree);
}
