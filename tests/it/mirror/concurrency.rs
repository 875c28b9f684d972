//! Pauses a command before each host operation in turn, and runs another command during the pause.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rollsync::mirror::{Folder, PushOptions};

use super::memory_store::{InjectedResult, MemoryStore};
use super::scenario::*;
use super::trees::forget_numbers;

fn pause_at_each_operation(setup: &[Command], paused: Command, concurrent: Command) {
    pause_in_store(
        create_store(&extend_two_versions(setup)),
        paused,
        concurrent,
    );
}

fn pause_in_store(mut store: MemoryStore, paused: Command, concurrent: Command) {
    let snapshot = store.take_snapshot();
    // Each step of a command is one operation on each of at least three hosts.
    for operation_index in (0..).step_by(get_stride(23)) {
        println!("{paused:?} is paused at {operation_index} for {concurrent:?}");
        store.restore_snapshot(&snapshot);
        let Some(successes) = interleave(&store, paused, operation_index, move |store| {
            concurrent.run(store).unwrap_or(false)
        }) else {
            return assert!(operation_index > 0);
        };
        let versions = verify_versions(&store);
        for (command, has_succeeded) in [paused, concurrent].into_iter().zip(successes) {
            match command {
                Command::Push(revision) => {
                    assert!(has_succeeded && versions.contains(&revision))
                }
                Command::Pull => assert!(has_succeeded),
                _ => {}
            }
        }
        assert!(versions.contains(&1));
        assert_converges(&store);
    }
}

#[test]
fn push_and_prune_can_run_concurrently() {
    pause_at_each_operation(&[Command::Forget], Command::Push(2), Command::Prune);
    pause_at_each_operation(&[Command::Forget], Command::Prune, Command::Push(2));
}

#[test]
fn repair_can_run_concurrently_with_push_or_prune() {
    for (paused, concurrent) in [
        (Command::Push(2), Command::Repair),
        (Command::Repair, Command::Push(2)),
        (Command::Prune, Command::Repair),
        (Command::Repair, Command::Prune),
    ] {
        pause_at_each_operation(&[Command::Forget, Command::Add], paused, concurrent);
    }
}

#[test]
fn two_pushes_two_prunes_or_pull_and_prune_can_run_concurrently() {
    for (paused, concurrent) in [
        (Command::Push(2), Command::Push(2)),
        (Command::Prune, Command::Prune),
        (Command::Pull, Command::Prune),
    ] {
        pause_at_each_operation(&[Command::Forget], paused, concurrent);
    }
}

#[test]
fn concurrent_host_changes_leave_the_configuration_consistent() {
    let initial_store = create_store(&TWO_VERSIONS);
    for operation_index in [0, 4, 8, 16] {
        let store = initial_store.copy();
        interleave(&store, Command::Remove, operation_index, |store| {
            Command::Add.run(store).is_ok()
        });
        assert_converges(&store);
    }
}

#[test]
fn a_push_to_remote_hosts_can_run_concurrently_with_a_push_or_prune() {
    for concurrent in [Command::Push(2), Command::Prune] {
        let store = create_store(&extend_two_versions(&[Command::Forget]));
        store.mark_hosts_as_remote();
        pause_in_store(store, Command::Push(2), concurrent);
    }
}

/// An empty stream that calls a function in its first read.
struct CallbackReader<F>(Option<F>);

impl<F: FnOnce()> Read for CallbackReader<F> {
    fn read(&mut self, _buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(callback) = self.0.take() {
            callback();
        }
        Ok(0)
    }
}

#[test]
fn a_push_follows_the_versions_that_were_committed_during_its_upload() {
    for deletes_versions in [false, true] {
        let store = create_store(&[Command::Init]);
        let push_stream = |store: &MemoryStore, stream: &mut (dyn Read + Send)| {
            let mirrors = store.open_mirrors().unwrap();
            let pushed = mirrors.push_stream("t", stream, &PushOptions::default(), |_| {});
            pushed.unwrap().version.to_string()
        };
        let push_two_versions = || {
            assert_eq!(push_stream(&store, &mut &b"first"[..]), "t@1");
            let first_objects =
                [Folder::Manifests, Folder::Versions].map(|folder| store.read_namespace(folder));
            assert_eq!(push_stream(&store, &mut &b"second"[..]), "t@2");
            if deletes_versions {
                // A push that fails after it has taken a number leaves such a gap.
                for key in first_objects.iter().flat_map(|objects| objects.keys()) {
                    store.delete_object(key);
                }
                forget_numbers(&store, [2]);
                assert!(Command::Prune.run(&store).unwrap());
                assert!(store.read_namespace(Folder::Manifests).is_empty());
            }
        };
        let write_count = Arc::new(AtomicUsize::new(0));
        let shared_count = Arc::clone(&write_count);
        let hooked_store = store.with_hook(move |operation| {
            if operation.folder == Some(Folder::Manifests) && !operation.parts.is_empty() {
                shared_count.fetch_add(1, Relaxed);
            }
            InjectedResult::Success
        });
        let mut stream = CallbackReader(Some(push_two_versions));
        assert_eq!(push_stream(&hooked_store, &mut stream), "t@3");
        // An append-only host would keep the root of a failed attempt.
        let attempt_count = write_count.load(Relaxed) / 3;
        assert_eq!(attempt_count, if deletes_versions { 2 } else { 1 });
    }
}
