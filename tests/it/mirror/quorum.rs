//! Quorum rules for version records, forget markers and the layout.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rollsync::mirror::{Folder, PushOptions};

use super::memory_store::{InjectedResult, MemoryStore, ObjectKey};
use super::scenario::{
    Command, create_store, get_stride, interleave, make_member, pull_and_verify, verify_versions,
};
use super::{run_script_in, run_with_store};
use crate::parsers::store_format::{ROOT_MAGIC, Root, decode_object, encode_object};
use crate::support;

#[test]
fn markers_on_half_of_the_hosts_delete_nothing() {
    run_with_store(
        r#"generate_bytes 300k >f; mirror push f f; key=$(ls c/versions); touch {c,d}/forgotten/$key
           assert_fails 1 'host c marks f@1 as forgotten' mirror verify
           assert_fails 1 'host d marks f@1 as forgotten' mirror repair
           mirror prune
           assert_equal "$(find a/forgotten b/forgotten -type f)" ''
           mirror pull f latest; cmp f latest
           mv a away; mirror pull f@1 numbered; cmp f numbered
           assert_fails 1 'can still be pulled as f@1' mirror pull f latest
           mv away a; rm {c,d}/forgotten/$key; mirror verify --deep"#,
    );
}

#[test]
fn interrupted_forget_can_be_completed() {
    run_with_store(
        r#"generate_bytes 300k >f; mirror push f f; touch a/forgotten/$(ls a/versions)
           mirror forget f@1; mirror prune; mirror verify
           assert_equal "$(find {a,b,c,d}/{packs,manifests,versions} -type f)" ''
           assert_equal $(get_json_number number push f f) 2"#,
    );
}

#[test]
fn forget_needs_a_majority_of_the_hosts() {
    run_with_store(
        r#"echo 1 >f; mirror push f f; mv a a2; mv b b2
           assert_fails 1 'more than half of the 4 hosts' mirror forget f@1
           assert_equal "$(find c/forgotten d/forgotten -type f)" ''"#,
    );
}

#[test]
fn version_stays_forgotten_when_hosts_are_lost_added_or_removed() {
    run_script_in(
        &support::TestDirectory::in_memory(),
        r#"mirror init --replicas 1 a=a; echo 1 >f; for _ in 1 2 3; do mirror push f f; done
           mirror forget f@3; mirror add b=b
           assert_equal $(get_json_number number list) 2
           mv b away
           assert_equal $(get_json_number number list) 2
           mv away b; mirror add c=c; mv c away; mirror forget f@2; mv away c; mirror remove a
           assert_equal $(get_json_number number list) 1"#,
    );
}

#[test]
fn every_write_command_rejects_a_stale_configuration() {
    run_with_store(
        r#"echo 1 >f; mirror push f f; cp mirrors.toml stale.toml; mirror add e=e; cp -a a before
           for command in 'push f f' 'forget f@1' prune repair 'add x=x' 'remove a'; do
               assert_fails 1 'changed from elsewhere' mirror --config stale.toml $command
           done
           diff -r before a; test ! -e x"#,
    );
}

#[test]
fn push_succeeds_only_with_its_record_on_enough_hosts() {
    for (min_replicas, failing_hosts, has_quorum) in [
        (None, &["/b"][..], false),
        (Some(2), &["/b"], true),
        (Some(2), &["/b", "/c"], false),
        (Some(1), &["/a", "/b", "/c"], false),
    ] {
        let store = create_store(&[Command::Init, Command::Push(0)]).with_hook(move |operation| {
            let is_record = operation.is_write && operation.folder == Some(Folder::Versions);
            if is_record && failing_hosts.contains(&operation.location) {
                InjectedResult::Failure
            } else {
                InjectedResult::Success
            }
        });
        let mut options = PushOptions::default();
        options.min_replicas = min_replicas;
        let result = store
            .open_mirrors()
            .unwrap()
            .push("t", &store.path("0"), &options, |_| {});
        assert_eq!(result.is_ok(), has_quorum, "{failing_hosts:?}: {result:?}");
    }
}

#[test]
fn push_during_replacement_of_all_hosts_fails_or_is_complete() {
    let replace_hosts = |store: &MemoryStore| {
        let mut mirrors = store.open_mirrors().unwrap();
        for name in ["d", "e"] {
            mirrors.add(make_member(name), store).unwrap();
        }
        for name in ["a", "b", "c"] {
            mirrors.remove(name).unwrap();
        }
        mirrors.repair(|_, _| {}).unwrap().dropped_hosts.len() == 3
    };
    let initial_store = create_store(&[Command::Init, Command::Push(0)]);
    for operation_index in (0..).step_by(get_stride(4)) {
        let store = initial_store.copy();
        let Some([is_pushed, is_moved]) =
            interleave(&store, Command::Push(2), operation_index, replace_hosts)
        else {
            return assert!(operation_index > 10);
        };
        assert!(is_moved, "operation {operation_index}");
        let versions = verify_versions(&store);
        assert!(
            !is_pushed || versions.contains(&2),
            "operation {operation_index}"
        );
    }
}

#[test]
fn push_is_retried_if_the_hosts_change() {
    // The remote shell runs after the push has read its configuration.
    run_with_store(
        r#"mirror add e=host:$PWD/e; echo 1 >f
           printf '#!/bin/sh\nmkdir once 2>/dev/null && rollsync mirror add g=g >&2\nexec $RSYNC_RSH "$@"\n' >shell; chmod +x shell
           mirror -e ./shell push f f 2>errors
           grep -q 'hosts were changed during the push' errors
           assert_equal $(ls g/versions | wc -l) 1
           mirror verify --deep"#,
    );
}

/// Changes the key of the only version in `store` to one created at `time`, and removes the
/// version's records. Returns the new object name.
fn make_pending(store: &MemoryStore, time: SystemTime) -> String {
    let seconds = time
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap()
        .as_secs();
    let name = format!("t@1@{seconds:010x}{:014}", 0);
    let mut objects = store.objects.lock().unwrap();
    objects.retain(|key, _| key.directory != "versions");
    let manifests: Vec<_> = objects
        .extract_if(.., |key, _| key.directory == "manifests")
        .collect();
    for (key, bytes) in manifests {
        let root = Root {
            key: name.clone(),
            ..decode_object(&bytes)
        };
        let manifest = encode_object(ROOT_MAGIC, &root);
        objects.insert(
            ObjectKey {
                name: name.clone(),
                ..key
            },
            manifest.into(),
        );
    }
    name
}

#[test]
fn prune_keeps_a_version_recorded_after_its_first_listing() {
    let store = create_store(&[Command::Init, Command::Push(0)]);
    let name = make_pending(&store, SystemTime::now() - Duration::from_hours(25));
    let unhooked_store = store.clone();
    let pruning_store = store.with_hook(move |operation| {
        if operation.folder == Some(Folder::Packs) {
            let key = ObjectKey::new("/a", "versions", &name);
            unhooked_store.write_object(key, Arc::from(*b"record"));
        }
        InjectedResult::Success
    });
    assert!(Command::Prune.run(&pruning_store).unwrap());
    let revision = pull_and_verify(&store, &store.open_mirrors().unwrap(), "t@1");
    assert_eq!(revision.unwrap(), Some(0));
}

#[test]
fn prune_deletes_a_manifest_without_a_record_only_after_a_day() {
    for (age_hours, expected_count) in [(23, 3), (25, 0)] {
        let store = create_store(&[Command::Init, Command::Push(0)]);
        make_pending(&store, SystemTime::now() - Duration::from_hours(age_hours));
        assert!(Command::Prune.run(&store).unwrap());
        let keys = store.read_objects().into_keys();
        assert_eq!(
            keys.filter(|key| key.directory == "manifests").count(),
            expected_count
        );
    }
}

#[test]
fn removing_hosts_does_not_turn_a_minority_marker_into_a_majority() {
    run_with_store(
        r#"generate_bytes 300k >f; mirror push f f; touch {c,d}/forgotten/$(ls c/versions)
           assert_fails 1 'would forget f@1, whose marker is only on c, d' mirror remove a
           mirror prune; mirror pull f@1 out; cmp f out"#,
    );
}
