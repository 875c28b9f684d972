//! Concurrent commands neither repeat each other's work nor report each other's unfinished objects.

use std::io::{self, Read};

use rollsync::mirror::{Folder, PushOptions};

use super::faults::{FaultMode, inject_fault};
use super::memory_store::{InjectedResult, MemoryStore};
use super::scenario::*;
use super::trees::*;
use crate::support::{MIB, generate_seeded_bytes};

/// Pauses `paused` on a copy of `initial_store` before every `stride`th operation, for a run of
/// `concurrent`. Both make their own assertions, and `check` follows them.
fn pause_and_check(
    initial_store: &MemoryStore,
    stride: usize,
    paused: impl Fn(&MemoryStore),
    concurrent: impl Fn(&MemoryStore) + Clone + Send + 'static,
    check: impl Fn(&MemoryStore),
) {
    for operation_index in (0..).step_by(get_stride(stride)) {
        println!("paused at {operation_index}");
        let store = initial_store.copy();
        if pause_for(&store, &paused, operation_index, concurrent.clone()).is_none() {
            return assert!(operation_index > 0);
        }
        check(&store);
    }
}

fn run_all(commands: &'static [Command]) -> impl Fn(&MemoryStore) + Clone {
    move |store| drop(run_commands(store.clone(), commands))
}

fn assert_no_findings(store: &MemoryStore, is_deep: bool) {
    assert_eq!(
        store
            .open_mirrors()
            .unwrap()
            .verify(is_deep, |_, _| {})
            .unwrap(),
        []
    );
}

#[test]
fn prune_deletes_no_pack_of_a_running_push() {
    let tree = make_tree(&generate_seeded_bytes(1, 1000));
    pause_and_check(
        &create_store(&TWO_VERSIONS),
        5,
        |store| assert_eq!(push_tree(store, &tree).uploaded_blocks, 1),
        |store| {
            let summary = store.open_mirrors().unwrap().prune(|_, _| {}).unwrap();
            assert_eq!(summary.deleted_packs, 0);
        },
        |store| assert_restores(store, "t@3", &tree),
    );
}

#[test]
fn verify_finds_nothing_beside_other_commands() {
    use Command::{Add, Compact, Forget, Prune, Push, Repair};
    for (setup, commands) in [
        (&[][..], &[Push(2)][..]),
        (&[], &[Forget]),
        (&[], &[Push(2), Forget, Prune]),
        (&[Forget], &[Repair]),
        (&[Add, Repair], &[Compact]),
    ] {
        let store = create_store(&extend_two_versions(setup));
        for is_deep in [false, true] {
            println!("{commands:?}, is_deep: {is_deep}");
            let verify = move |store: &MemoryStore| assert_no_findings(store, is_deep);
            pause_and_check(&store, 8, verify, run_all(commands), |_| {});
            pause_and_check(
                &store,
                17 * commands.len(),
                run_all(commands),
                verify,
                |_| {},
            );
        }
    }
}

#[test]
fn push_succeeds_beside_forget_prune_and_the_removal_of_a_host() {
    use Command::{Add, Forget, Prune, Remove, Repair};
    let store = create_store(&extend_two_versions(&[Add, Remove]));
    // Like the command line, this retries if the repair has dropped the leaving host.
    let push = |store: &MemoryStore| {
        let path = create_source(store, 0);
        let mut mirrors = store.open_mirrors().unwrap();
        while let Err(error) = mirrors.push("t", &path, &PushOptions::default(), |_| {}) {
            assert!(mirrors.reopen_if_changed(store).unwrap(), "{error}");
        }
    };
    let check = |store: &MemoryStore| assert_eq!(verify_versions(store), [0, 1].into());
    pause_and_check(&store, 19, push, run_all(&[Forget, Prune, Repair]), check);
    let forget_prune_and_push = move |store: &MemoryStore| {
        assert!(Forget.run(store).unwrap());
        // This may fail on the host that the repair is dropping.
        let _ = Prune.run(store);
        push(store);
    };
    pause_and_check(
        &store,
        67,
        |store| drop(Repair.run(store)),
        forget_prune_and_push,
        check,
    );
}

/// An empty stream that calls its function when it is first read.
struct ReadCallback<F>(Option<F>);

impl<F: FnOnce()> Read for ReadCallback<F> {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        if let Some(callback) = self.0.take() {
            callback();
        }
        Ok(0)
    }
}

#[test]
fn prune_postpones_the_packs_that_a_stream_may_reuse() {
    let store = create_store(&[Command::Init]);
    let content = generate_seeded_bytes(1, 2 * MIB);
    push_tree(&store, &make_tree(&content));
    let mirrors = store.open_mirrors().unwrap();
    let forget_and_prune = || {
        forget_numbers(&store, [1]);
        let summary = store.open_mirrors().unwrap().prune(|_, _| {}).unwrap();
        assert_eq!(summary.deleted_packs, 0);
        assert!(summary.postponed_bytes >= 4 * MIB as u64);
    };
    let stream = content[..MIB].chain(ReadCallback(Some(forget_and_prune)));
    let pushed = mirrors.push_stream("stream", stream, &PushOptions::default(), |_| {});
    assert_eq!(pushed.unwrap().uploaded_blocks, 0);

    assert_eq!(mirrors.prune(|_, _| {}).unwrap().postponed_bytes, 0);
    assert_eq!(store.get_total_len() / MIB, 2);
    assert_no_findings(&store, true);
    assert_stream_restores(&store, &content[..MIB]);
}

fn assert_stream_restores(store: &MemoryStore, expected: &[u8]) {
    let mut content = Vec::new();
    let mirrors = store.open_mirrors().unwrap();
    mirrors
        .pull_to_writer("stream", &mut content, &Default::default(), |_| {})
        .unwrap();
    assert!(content == expected);
}

#[test]
fn stream_survives_forget_and_prune_at_any_point() {
    let store = create_store(&[Command::Init]);
    let content = generate_seeded_bytes(1, 40_000);
    push_tree(&store, &make_tree(&content));
    let push_stream = |store: &MemoryStore| {
        let mirrors = store.open_mirrors().unwrap();
        mirrors
            .push_stream("stream", &content[..], &PushOptions::default(), |_| {})
            .unwrap();
    };
    let concurrent = run_all(&[Command::Forget, Command::Prune, Command::Prune]);
    pause_and_check(&store, 7, push_stream, concurrent, |store| {
        assert_stream_restores(store, &content);
        assert_converges(store);
    });
}

#[test]
fn lease_of_a_killed_push_delays_only_a_prune_on_another_machine() {
    let store = create_store(&[Command::Init]);
    // The first six writes are a lease and a pack for each host.
    let (faulty_store, _) = inject_fault(&store, 6, InjectedResult::Failure, FaultMode::Crash);
    Command::Push(0).run(&faulty_store).unwrap_err();
    let count_objects = |store: &MemoryStore| {
        [Folder::Leases, Folder::Packs].map(|folder| store.read_namespace(folder).len())
    };
    assert_eq!(count_objects(&store), [3, 3]);

    // A copy has another configuration file, so it cannot see that the push has ended.
    assert_eq!(
        count_objects(&run_commands(store.copy(), &[Command::Prune])),
        [3, 3]
    );
    assert_eq!(
        count_objects(&run_commands(store, &[Command::Prune])),
        [0, 0]
    );
}
