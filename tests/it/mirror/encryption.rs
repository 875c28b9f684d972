//! What the hosts of an encrypted store can learn and do.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use rollsync::mirror::{Encryption, ErrorKind, Folder, Member, Mirrors, Passphrase, PushOptions};

use super::faults::{FAULTS, FaultMode, inject_fault};
use super::golden_stores::load_fixture;
use super::memory_store::{InjectedResult, MemoryStore, ObjectKey};
use super::scenario::*;
use super::traffic::measure_traffic;
use crate::parsers::store_format::{Layout, decode_object, wrap_envelope};
use crate::support::generate_seeded_bytes;

fn create_encrypted_store() -> MemoryStore {
    create_store_with_encryption(&TWO_VERSIONS, true)
}

/// Runs commands that write every kind of object. Returns the secrets that a host could see.
fn find_exposed_secrets(is_encrypted: bool) -> Vec<&'static str> {
    let store = create_store_with_encryption(&[Command::Init], is_encrypted);
    let exposed = Arc::new(Mutex::new(store.read_objects()));
    let (shared_exposed, objects) = (Arc::clone(&exposed), Arc::clone(&store.objects));
    // Leases and deletion marks exist only while a command runs.
    let store = store.with_hook(move |_| {
        shared_exposed
            .lock()
            .unwrap()
            .extend(objects.lock().unwrap().clone());
        InjectedResult::Success
    });
    let mut mirrors = store.open_mirrors().unwrap();
    mirrors
        .add(Member::new("secret-host", "/d"), &store)
        .unwrap();
    let content = generate_seeded_bytes(1, 100_000);
    let edited = [&content[..], b"secret-edit"].concat();
    for bytes in [&content, &edited, &edited, &b"other"[..]] {
        store.directory.write("secret-file", bytes);
        let path = store.path("secret-file");
        mirrors
            .push("secret-version", &path, &PushOptions::default(), |_| {})
            .unwrap();
    }
    mirrors.forget(&["secret-version@4"]).unwrap();
    mirrors.prune(|_, _| {}).unwrap();

    let exposed = exposed.lock().unwrap();
    assert_eq!(
        BTreeSet::from_iter(exposed.keys().map(|key| key.directory)).len(),
        8
    );
    let is_exposed = |secret: &[u8]| {
        let contains_secret = |bytes: &[u8]| memchr::memmem::find(bytes, secret).is_some();
        exposed
            .iter()
            .any(|(key, bytes)| contains_secret(key.name.as_bytes()) || contains_secret(bytes))
    };
    let hash = blake3::hash(&content);
    let secrets = [
        ("file name", &b"secret-file"[..]),
        ("version name", b"secret-version"),
        ("host name", b"secret-host"),
        ("store ID", mirrors.config().store.as_bytes()),
        ("content", &content[5000..5016]),
        ("literal of a delta", b"secret-edit"),
        ("block hash", &hash.as_bytes()[..8]),
    ];
    assert!(!is_exposed(&hash.to_hex().as_bytes()[..16]));
    let exposed_secrets = secrets.into_iter().filter(|(_, secret)| is_exposed(secret));
    exposed_secrets.map(|(kind, _)| kind).collect()
}

#[test]
fn hosts_see_no_name_content_or_hash() {
    assert_eq!(find_exposed_secrets(true), [""; 0]);
    let exposed_secrets = find_exposed_secrets(false);
    assert_eq!(exposed_secrets.len(), 7, "{exposed_secrets:?}");
}

#[test]
fn markers_made_from_the_names_of_other_objects_have_no_effect() {
    let store = create_encrypted_store();
    let version = store
        .open_mirrors()
        .unwrap()
        .versions(None)
        .unwrap()
        .remove(0);
    let plain_name = format!("{version}@{}", version.id);
    for key in store.read_objects().into_keys() {
        for directory in ["forgotten", "doomed"] {
            for name in [&key.name, &plain_name] {
                store.write_object(ObjectKey::new(&key.location, directory, name), [].into());
            }
        }
    }
    let summary = store.open_mirrors().unwrap().prune(|_, _| {}).unwrap();
    assert_eq!((summary.deleted_packs, summary.copied_records), (0, 0));
    assert_eq!(verify_versions(&store), [0, 1].into());
}

#[test]
fn root_under_another_name_is_rejected() {
    let store = create_encrypted_store();
    let swap_roots = |location: &str| {
        let mut roots = store.read_namespace(Folder::Manifests);
        roots.retain(|key, _| key.location == location);
        for (key, bytes) in roots.keys().zip(roots.values().rev()) {
            store.write_object(key.clone(), Arc::clone(bytes));
        }
    };
    for key in store.read_namespace(Folder::Index).keys() {
        store.delete_object(key);
    }
    swap_roots("/a");
    swap_roots("/b");
    assert!(Command::Pull.run(&store).unwrap());
    let findings = store.open_mirrors().unwrap().verify(true, |_, _| {});
    assert_eq!(findings.unwrap().len(), 4);
    swap_roots("/c");
    let error = Command::Pull.run(&store).unwrap_err();
    assert!(error.to_string().contains("manifest of t@2"), "{error}");
}

#[test]
fn plaintext_objects_add_and_replace_no_version() {
    let plain_store = create_store(&[
        Command::Init,
        Command::Push(2),
        Command::Push(3),
        Command::Push(3),
    ]);
    for forged_objects in [plain_store.read_objects(), load_fixture("v1/store").objects] {
        let store = create_encrypted_store();
        let own_objects = store.read_objects();
        for (key, bytes) in forged_objects {
            // On one host, they also replace the content of the authentic roots and records.
            let is_replaced = |own_key: &&ObjectKey| {
                own_key.location == "/a"
                    && own_key.directory == key.directory
                    && ["manifests", "versions"].contains(&key.directory)
            };
            for own_key in own_objects.keys().filter(is_replaced) {
                store.write_object(own_key.clone(), Arc::clone(&bytes));
            }
            if key.directory != "layout" {
                store.write_object(key, bytes);
            }
        }
        assert_eq!(verify_versions(&store), [0, 1].into());
        // The push must not reuse the plaintext blocks of the same revision.
        let store = run_commands(store, &[Command::Push(2)]);
        assert_repairs(&store);
        assert_eq!(verify_versions(&store), [0, 1, 2].into());
    }
}

/// Replaces the layouts at `locations` with plaintext ones of `format_version`, for the same store ID.
fn forge_layouts(store: &MemoryStore, format_version: u8, locations: &[&str]) {
    let store_id = store.open_mirrors().unwrap().config().store.clone();
    for (key, bytes) in create_store(&[Command::Init]).read_objects() {
        let mut layout: Layout = decode_object(&bytes);
        layout.body[1..][..store_id.len()].copy_from_slice(store_id.as_bytes());
        let payload = match format_version {
            1 => layout.body,
            _ => postcard::to_vec(&layout).unwrap(),
        };
        if locations.contains(&&key.location[..]) {
            let magic = bytes.first_chunk().unwrap();
            store.write_object(key, wrap_envelope(magic, format_version, &payload).into());
        }
    }
}

#[test]
fn plaintext_layout_causes_no_write() {
    for format_version in [1, 2] {
        for locations in [&["/a"][..], &["/a", "/b", "/c"]] {
            let store = create_encrypted_store();
            forge_layouts(&store, format_version, locations);
            let traffic = measure_traffic(&store, |store| {
                assert_eq!(
                    Command::Push(2).run(store).unwrap_err().kind(),
                    ErrorKind::Host
                );
                assert_eq!(
                    Command::Prune.run(store).unwrap_err().kind(),
                    ErrorKind::Host
                );
                let encryption = Encryption::Passphrase(PASSPHRASE.clone());
                let hosts = vec![make_member("a")];
                Mirrors::init_with_encryption(
                    &store.path("joined.toml"),
                    None,
                    hosts,
                    store,
                    &encryption,
                )
                .unwrap_err();
            });
            assert_eq!(traffic.write_count, 0);
            assert!(!store.path("joined.toml").exists());
        }
    }
}

#[test]
fn passphrase_and_one_host_recover_the_store() {
    let mut store = create_encrypted_store();
    let config_path = store.path("mirrors.toml");
    let config = store.directory.read("mirrors.toml");
    std::fs::remove_file(&config_path).unwrap();
    let join_store = |encryption| {
        Mirrors::init_with_encryption(
            &config_path,
            None,
            vec![make_member("c")],
            &store,
            &encryption,
        )
    };
    let wrong_passphrase = Passphrase::new("wrong").unwrap();
    for encryption in [
        Encryption::Disabled,
        Encryption::Passphrase(wrong_passphrase.clone()),
    ] {
        assert_eq!(
            join_store(encryption).unwrap_err().kind(),
            ErrorKind::Passphrase
        );
    }
    join_store(Encryption::Passphrase(PASSPHRASE.clone())).unwrap();
    assert_eq!(store.directory.read("mirrors.toml"), config);
    assert_eq!(verify_versions(&store), [0, 1].into());
    for passphrase in [None, Some(wrong_passphrase)] {
        store.passphrase = passphrase;
        assert_eq!(
            store.open_mirrors().unwrap_err().kind(),
            ErrorKind::Passphrase
        );
    }
}

#[test]
fn interrupted_change_of_the_passphrase_leaves_the_store_readable() {
    let snapshot = create_encrypted_store().take_snapshot();
    let passphrases = [PASSPHRASE.clone(), Passphrase::new("new").unwrap()];
    let check_passphrases = |store: &MemoryStore| {
        passphrases.clone().map(|passphrase| {
            let mut store = store.clone();
            store.passphrase = Some(passphrase);
            match Command::Pull.run(&store) {
                Ok(is_restored) => assert!(is_restored),
                Err(error) if error.kind() == ErrorKind::Passphrase => return None,
                Err(error) => panic!("{error}"),
            }
            Some(store)
        })
    };
    for (injected_result, mode) in FAULTS {
        // Each round derives two keys.
        let stride = get_stride(if mode == FaultMode::Crash { 1 } else { 25 });
        for operation_index in (stride - 1..).step_by(stride) {
            let store = MemoryStore::from_snapshot(&snapshot);
            let (faulty_store, has_failed) =
                inject_fault(&store, operation_index, injected_result, mode);
            let result = faulty_store
                .open_mirrors()
                .and_then(|mut mirrors| mirrors.change_passphrase(&passphrases[1]));
            println!("operation {operation_index}, {injected_result:?}, {mode:?}: {result:?}");
            let layouts = store.read_namespace(Folder::Layout);
            let changed_count = layouts
                .iter()
                .filter(|&(key, bytes)| snapshot.objects[key] != *bytes)
                .count();
            assert!(result.is_err() || changed_count == 3);
            let views = check_passphrases(&store);
            assert_eq!(
                views.each_ref().map(Option::is_some),
                [changed_count < 3, changed_count > 0]
            );

            // Any command that writes completes the change.
            assert!(
                Command::Push(2)
                    .run(views.iter().flatten().next().unwrap())
                    .unwrap()
            );
            let are_valid = check_passphrases(&store).map(|view| view.is_some());
            assert_eq!(are_valid, [changed_count == 0, changed_count > 0]);
            if !has_failed.load(Relaxed) {
                result.unwrap();
                break;
            }
        }
    }
}
