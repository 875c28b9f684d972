//! The stores in `fixtures/v2`, which every later release must read.
//!
//! Both have the same versions. `numbers@1` is forgotten, but not pruned. `numbers@2` has deltas
//! against it, and `numbers@3` is incomplete.

use std::collections::BTreeMap;

use super::memory_store::{MemoryStore, NAMESPACES, ObjectKey, Snapshot};
use super::reference_reader::ReferenceReader;
use super::scenario::{Command, PASSPHRASE, PASSPHRASE_TEXT, assert_converges};
use super::trees::assert_restores;
use crate::fault_injection::read_tree;
use crate::support::get_fixture_path;

const STORES: [&str; 2] = ["v2/store", "v2/encrypted-store"];

/// Reads the store in the fixture directory `name`, and moves its hosts to `/a`, `/b` and so on.
pub fn load_fixture(name: &str) -> Snapshot {
    let mut files = read_tree(&get_fixture_path(name));
    let config =
        String::from_utf8(files.remove(std::path::Path::new("mirrors.toml")).unwrap()).unwrap();
    let objects = files.into_iter().map(|(path, bytes)| {
        let parts = Vec::from_iter(path.to_str().unwrap().split('/'));
        let namespace = NAMESPACES
            .iter()
            .find(|namespace| namespace.name() == parts[1]);
        (
            ObjectKey::new(
                &format!("/{}", parts[0]),
                namespace.unwrap().name(),
                parts[2],
            ),
            bytes.into(),
        )
    });
    Snapshot {
        objects: objects.collect(),
        passphrase: config.contains("encrypted").then(|| PASSPHRASE.clone()),
        config: Some(config.replace("location = \"", "location = \"/")),
    }
}

/// The files of `numbers@2` and `numbers@3`.
fn generate_expected_files() -> BTreeMap<String, Vec<u8>> {
    let lines = String::from_iter((1..=8000).map(|number| format!("{number}\n")));
    let edited = lines
        .replace("\n4000\n", "\nedited\n")
        .replace("\n7000\n", "\n");
    BTreeMap::from([
        ("lines".into(), edited.into()),
        ("short".into(), b"short\n".into()),
        ("twin".into(), b"short\n".into()),
        ("zeros".into(), vec![0; 100_000]),
    ])
}

#[test]
fn golden_stores_are_readable_and_writable() {
    let files = generate_expected_files().into_iter();
    let expected = files
        .map(|(name, content)| (name.into(), content))
        .collect();
    for name in STORES {
        let store = MemoryStore::from_snapshot(&load_fixture(name));
        let mirrors = store.open_mirrors().unwrap();
        assert_eq!(mirrors.verify(true, |_, _| {}).unwrap(), []);
        let versions = mirrors.versions(None).unwrap().into_iter();
        let versions = Vec::from_iter(versions.map(|version| (version.number, version.complete)));
        assert_eq!(versions, [(2, true), (3, false)]);
        assert_restores(&store, "numbers@2", &expected);

        assert!(Command::Push(0).run(&store).unwrap());
        assert_converges(&store);
        assert_restores(&store, "numbers@3", &expected);
    }
}

#[test]
fn documented_format_suffices_to_read_the_golden_stores() {
    for name in STORES {
        let reader = ReferenceReader::new(load_fixture(name).objects, Some(PASSPHRASE_TEXT));
        assert_eq!(reader.list_host_names(), ["a", "b"]);
        let expected_versions = [("numbers@2".into(), true), ("numbers@3".into(), false)];
        assert_eq!(reader.list_versions(), expected_versions.into());
        assert!(reader.read_files("numbers@2") == generate_expected_files());
        assert!(reader.count_cached_ranges() >= 8);
        let mut entries = reader.blocks.values().map(|(entry, _)| entry);
        assert!(entries.any(|entry| entry.delta.is_some() && !entry.is_manifest));
    }
}
