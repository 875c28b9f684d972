//! Stores of format version 1, and their upgrade.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rollsync::mirror::{Error, Folder, PushOptions};

use super::faults::{FAULTS, FaultMode, create_fault_hook};
use super::golden_stores::load_fixture;
use super::memory_store::{InjectedResult, MemoryStore, ObjectKey, Objects};
use super::run_script_in;
use super::scenario::{Command, assert_converges, get_stride, run_commands};
use crate::support::{TestDirectory, get_fixture_path};

/// Runs `body` in a copy of the fixture. `$files` is the directory with the files that it holds.
#[track_caller]
fn run_with_old_store(body: &str) {
    let setup = format!(
        "files={}; cp -r $files/v1/store/. .",
        get_fixture_path("").display()
    );
    run_script_in(&TestDirectory::in_memory(), &format!("{setup}\n{body}"));
}

#[test]
fn commands_that_read_change_nothing() {
    run_with_old_store(
        r#"mirror list; mirror list tree@1; mirror status; mirror verify; mirror verify --deep
           mirror forget -n stock --keep-last 1
           mirror diff stock@2 tree@1 | grep 'added.*d/old'
           mirror pull stock - | cmp - $files/stock.new
           mirror pull --path d/old tree old; cmp old $files/stock.old
           mkdir out; touch out/extra; mirror pull -f --delete tree out; test ! -e out/extra
           assert_fails 1 'has been forgotten' mirror pull stock@1 forgotten
           ROLLSYNC_NEW_PASSPHRASE=new assert_fails 1 'not encrypted' mirror passphrase
           for path in a b c mirrors.toml; do diff -r $path $files/v1/store/$path; done"#,
    );
}

#[test]
fn each_command_that_writes_keeps_the_old_versions() {
    for command in [
        "mirror push tree $files/v1/old; mirror push --quick tree $files/v1/old",
        "echo text | mirror push stream -",
        "mirror prune",
        "mirror prune --compact",
        "rm a/packs/*; mirror repair",
        "mirror add d=d; mirror repair",
        "mirror remove a; mirror repair",
    ] {
        run_with_old_store(&format!(
            r#"{command}
               assert_equal $(od -An -tu1 -j4 -N1 b/layout/current) 2
               mirror verify --deep
               mirror pull stock - | cmp - $files/stock.new
               mirror pull --path d/old tree@1 - | cmp - $files/stock.old"#
        ));
    }
}

#[test]
fn old_blocks_are_found_at_any_offset_and_serve_as_bases() {
    run_with_old_store(
        r#"{ echo prefix; cat $files/stock.new; } >shifted
           (( $(get_json_number uploaded_bytes push shifted shifted) < 3000 ))
           cp $files/stock.new edited; corrupt_byte edited 20000
           (( $(get_json_number uploaded_bytes push stock edited) < 3000 ))
           mirror forget stock@2 tree@1; mirror prune; mirror verify --deep
           mirror pull shifted - | cmp - shifted; mirror pull stock - | cmp - edited"#,
    );
}

/// Asserts that each host with a layout of version 1 has only objects of that version, apart from
/// leases, whose folder a client for version 1 never lists.
fn assert_no_host_is_mixed(objects: &Objects) {
    for (key, bytes) in objects {
        let layout = objects.get(&ObjectKey::new(&key.location, "layout", "current"));
        let is_new = key.directory == "index" || bytes.get(4) == Some(&2);
        assert!(
            !is_new || layout.unwrap()[4] == 2,
            "{key:?} precedes the upgrade of its host"
        );
    }
}

fn assert_old_version_is_whole(store: &MemoryStore) {
    let mut content = Vec::new();
    let mirrors = store.open_mirrors().unwrap();
    mirrors
        .pull_to_writer("stock@2", &mut content, &Default::default(), |_| {})
        .unwrap();
    assert!(content == std::fs::read(get_fixture_path("stock.new")).unwrap());
    assert_eq!(mirrors.status().unwrap().lost_files, 0);
}

fn run_command(name: &str, store: &MemoryStore) -> Result<bool, Error> {
    match name {
        "push" => Command::Push(0).run(store),
        "prune" => Command::Prune.run(store),
        "repair" => Command::Repair.run(store),
        "add" => Command::Add.run(store),
        "forget" => store.open_mirrors()?.forget(&["tree@1"]).map(|()| true),
        _ => unreachable!("{name}"),
    }
}

#[test]
fn upgrade_tolerates_any_failure() {
    let snapshot = load_fixture("v1/store");
    for name in ["push", "prune", "repair", "add", "forget"] {
        for (injected_result, mode) in FAULTS {
            let stride = get_stride(match (mode, name) {
                (FaultMode::Crash, "push") => 1,
                (FaultMode::Crash, _) => 5,
                (FaultMode::Transient, "push") => 14,
                (FaultMode::Transient, _) => 97,
            });
            for operation_index in (stride / 3..).step_by(stride) {
                let store = MemoryStore::from_snapshot(&snapshot);
                let (mut hook, has_failed) =
                    create_fault_hook(operation_index, injected_result, mode);
                let objects = Arc::clone(&store.objects);
                let faulty_store = store.with_hook(move |operation| {
                    assert_no_host_is_mixed(&objects.lock().unwrap().clone());
                    hook(operation)
                });
                let result = run_command(name, &faulty_store);
                println!(
                    "{name}, operation {operation_index}, {injected_result:?}, {mode:?}: {result:?}"
                );
                assert_no_host_is_mixed(&store.read_objects());
                assert_old_version_is_whole(&store);
                assert!(run_command(name, &store).unwrap());
                assert_converges(&store);
                assert_old_version_is_whole(&store);
                if !has_failed.load(Relaxed) {
                    assert!(result.unwrap());
                    break;
                }
            }
        }
    }
}

#[test]
fn host_that_cannot_be_upgraded_gets_no_new_object() {
    let mut store = MemoryStore::from_snapshot(&load_fixture("v1/store"));
    let objects = store.read_objects().into_iter();
    // This is too little for a layout, but enough for an empty object.
    store.capacity = objects
        .filter(|(key, _)| key.location == "/a")
        .map(|(_, bytes)| bytes.len())
        .sum();
    let objects = Arc::clone(&store.objects);
    let store = store.with_hook(move |_| {
        assert_no_host_is_mixed(&objects.lock().unwrap().clone());
        InjectedResult::Success
    });
    let mut options = PushOptions::default();
    options.min_replicas = Some(2);
    let mirrors = store.open_mirrors().unwrap();
    mirrors
        .push("old", &get_fixture_path("v1/old"), &options, |_| {})
        .unwrap();
    store
        .open_mirrors()
        .unwrap()
        .forget(&["tree@1", "old@1"])
        .unwrap();
    // The first prune makes room for the layout.
    let store = run_commands(store, &[Command::Prune, Command::Prune]);
    assert!(
        store
            .read_namespace(Folder::Layout)
            .values()
            .all(|layout| layout[4] == 2)
    );
    assert_old_version_is_whole(&store);
}
