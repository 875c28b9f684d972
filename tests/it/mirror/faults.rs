//! Fails each host operation of each command in turn, and injects random faults.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rollsync::mirror::Folder;

use super::memory_store::{InjectedResult, MemoryStore, Operation};
use super::scenario::*;
use crate::fault_injection::get_seeds;

/// The extent of an injected fault.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultMode {
    /// Only one operation fails.
    Transient,
    /// Every later operation fails too, as if the process was killed. Only writes are counted.
    Crash,
}

/// Returns a view of `store` with the hook of [`create_fault_hook`], and that hook's flag.
pub fn inject_fault(
    store: &MemoryStore,
    operation_index: usize,
    injected_result: InjectedResult,
    mode: FaultMode,
) -> (MemoryStore, Arc<AtomicBool>) {
    let (hook, has_failed) = create_fault_hook(operation_index, injected_result, mode);
    (store.with_hook(hook), has_failed)
}

/// Returns a hook for which operation `operation_index` has `injected_result`, and a flag that is set
/// when that operation is reached.
pub fn create_fault_hook(
    operation_index: usize,
    injected_result: InjectedResult,
    mode: FaultMode,
) -> (
    impl FnMut(Operation) -> InjectedResult + Send,
    Arc<AtomicBool>,
) {
    let has_failed = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&has_failed);
    let mut operation_count = 0;
    let hook = move |operation: Operation| {
        operation_count += usize::from(operation.is_write || mode == FaultMode::Transient);
        if operation_count <= operation_index {
            InjectedResult::Success
        } else if !flag.swap(true, Relaxed) {
            injected_result
        } else if mode == FaultMode::Crash {
            InjectedResult::Failure
        } else {
            InjectedResult::Success
        }
    };
    (hook, has_failed)
}

/// Asserts that a root and a record have been added to every host since `old_store`.
fn assert_on_every_host(store: &MemoryStore, old_store: &MemoryStore) {
    for folder in [Folder::Manifests, Folder::Versions] {
        let old_objects = old_store.read_namespace(folder);
        let mut new_keys = Vec::from_iter(store.read_namespace(folder).into_keys());
        new_keys.retain(|key| !old_objects.contains_key(key));
        let count_hosts = |name: &str| new_keys.iter().filter(|key| key.name == name).count();
        assert!(
            new_keys.iter().any(|key| count_hosts(&key.name) == 3),
            "{new_keys:?}"
        );
    }
}

/// Every kind of fault that a loop injects.
pub const FAULTS: [(InjectedResult, FaultMode); 3] = [
    (InjectedResult::Failure, FaultMode::Transient),
    (InjectedResult::ResponseLost, FaultMode::Transient),
    (InjectedResult::Failure, FaultMode::Crash),
];

/// Runs commands with a fault at one operation after the other.
struct FaultLoop {
    /// Its state is replaced for each fault.
    store: MemoryStore,
    is_encrypted: bool,
    /// The distance between the failed operations, unless `FAULT_ROUNDS` is set.
    stride: usize,
}

impl FaultLoop {
    fn in_memory(is_encrypted: bool, stride: usize) -> Self {
        Self {
            store: MemoryStore::new(),
            is_encrypted,
            stride,
        }
    }

    fn fail_operations(&mut self, command: Command) {
        let setup = match command {
            Command::Init => Vec::new(),
            Command::Repair => extend_two_versions(&[Command::Add, Command::Remove]),
            Command::Prune => extend_two_versions(&[Command::Forget]),
            Command::Compact => extend_two_versions(&[Command::Add, Command::Repair]),
            _ => extend_two_versions(&[]),
        };
        let initial_store = create_store_with_encryption(&setup, self.is_encrypted);
        let snapshot = initial_store.take_snapshot();
        for (fault_index, (injected_result, mode)) in FAULTS.into_iter().enumerate() {
            // About a quarter of the operations are writes.
            let stride = get_stride(match mode {
                FaultMode::Transient => self.stride,
                FaultMode::Crash => self.stride.div_ceil(4),
            });
            let first_index = stride * (fault_index + 1) / 4;
            for operation_index in (first_index..).step_by(stride) {
                self.store.restore_snapshot(&snapshot);
                let (faulty_store, has_failed) =
                    inject_fault(&self.store, operation_index, injected_result, mode);
                let result = command.run(&faulty_store);
                if !has_failed.load(Relaxed) {
                    assert!(result.unwrap() && (operation_index > 0 || command == Command::Pull));
                    break;
                }
                println!(
                    "{command:?}, operation {operation_index}, {injected_result:?}, {mode:?}: {result:?}"
                );
                self.assert_recovers(command, result.ok(), &initial_store);
            }
        }
    }

    /// `result` is that of the run of `command` that had a fault, or `None` if it was an error.
    fn assert_recovers(&self, command: Command, result: Option<bool>, initial_store: &MemoryStore) {
        let store = &self.store;
        if command != Command::Init {
            let revisions = verify_versions(store);
            assert!(revisions.contains(&1));
            match (command, result) {
                (Command::Push(revision), Some(_)) => {
                    assert!(revisions.contains(&revision));
                    assert_on_every_host(store, initial_store);
                }
                (Command::Forget, Some(_)) => assert!(!revisions.contains(&0)),
                (Command::Pull, _) => assert_eq!(result, Some(true)),
                _ => {}
            }
        }
        assert!(command.run(store).unwrap());
        assert_converges(store);
        assert_eq!(
            verify_versions(store).contains(&1),
            command != Command::Init
        );
    }
}

#[test]
fn init_add_remove_and_forget_tolerate_any_failure() {
    for command in [
        Command::Init,
        Command::Add,
        Command::Remove,
        Command::Forget,
    ] {
        FaultLoop::in_memory(false, 19).fail_operations(command);
    }
}

#[test]
fn push_and_pull_tolerate_any_failure() {
    for command in [Command::Push(2), Command::Pull] {
        FaultLoop::in_memory(false, 11).fail_operations(command);
    }
}

#[test]
fn repair_tolerates_any_failure() {
    FaultLoop::in_memory(false, 47).fail_operations(Command::Repair);
}

#[test]
fn prune_tolerates_any_failure() {
    FaultLoop::in_memory(false, 29).fail_operations(Command::Prune);
    FaultLoop::in_memory(false, 83).fail_operations(Command::Compact);
}

const COMMANDS: [Command; 8] = {
    use Command::{Add, Forget, Init, Prune, Pull, Push, Remove, Repair};
    [Push(2), Prune, Pull, Add, Remove, Forget, Repair, Init]
};

#[test]
fn encrypted_store_tolerates_any_failure() {
    for command in COMMANDS {
        FaultLoop::in_memory(true, 101).fail_operations(command);
    }
}

/// Runs the fault loops on the real backend of `store`, encrypted and not. Unless `FAULT_ROUNDS` is
/// set, it fails only a few operations of a push and of a prune.
pub fn check_backend_faults(store: &MemoryStore) {
    for is_encrypted in [true, false] {
        let mut fault_loop = FaultLoop {
            store: store.clone(),
            is_encrypted,
            stride: 199,
        };
        let commands = match is_exhaustive() {
            true => &COMMANDS[..],
            false if is_encrypted => &[Command::Push(2)],
            false => &[Command::Prune],
        };
        for &command in commands {
            fault_loop.fail_operations(command);
        }
        run_random_faults(store.clone(), is_encrypted, 1, 2);
    }
}

#[test]
fn directories_tolerate_any_failure() {
    check_backend_faults(&MemoryStore::with_directories());
}

#[test]
fn random_faults_lose_no_data_in_memory() {
    run_random_faults(MemoryStore::new(), false, 8, 6);
    run_random_faults(MemoryStore::new(), true, 3, 6);
}

#[test]
fn random_faults_lose_no_data_in_directories() {
    run_random_faults(MemoryStore::with_directories(), false, 4, 3);
}

/// Runs random commands with a crash, a host outage, a full disk, a concurrent command or a flipped
/// bit.
fn run_random_faults(
    mut store: MemoryStore,
    is_encrypted: bool,
    default_rounds: u64,
    faults_per_round: usize,
) {
    use Command::{Add, Forget, Prune, Push, Remove, Repair};
    let snapshot = create_store_with_encryption(&TWO_VERSIONS, is_encrypted).take_snapshot();
    for seed in get_seeds(default_rounds) {
        store.restore_snapshot(&snapshot);
        let mut rng = fastrand::Rng::with_seed(2 * seed + u64::from(is_encrypted));
        let mut expected_versions = BTreeSet::from([1]);
        for _ in 0..faults_per_round {
            let [command, other_command] = [(); 2].map(|()| {
                rng.choice([
                    Push(2),
                    Push(3),
                    Add,
                    Remove,
                    Forget,
                    Repair,
                    Repair,
                    Prune,
                    Prune,
                ])
                .unwrap()
            });
            let fault_kind = rng.u8(..6);
            let operation_index = rng.usize(..150);
            let location = format!("/{}", rng.char('a'..='d'));
            println!(
                "seed {seed}: {command:?} and {other_command:?}, fault {fault_kind} at {operation_index} on {location}"
            );
            let mut operation_count = 0;
            let result = match fault_kind {
                0 => command.run(
                    &inject_fault(
                        &store,
                        operation_index / 8,
                        InjectedResult::ResponseLost,
                        FaultMode::Crash,
                    )
                    .0,
                ),
                1 | 2 => command.run(&store.with_hook(move |operation| {
                    operation_count += 1;
                    if operation_count > operation_index
                        && operation.location == location
                        && (fault_kind == 1 || operation.is_write)
                    {
                        InjectedResult::Failure
                    } else {
                        InjectedResult::Success
                    }
                })),
                3 | 4 => Ok(interleave(&store, command, operation_index, move |store| {
                    other_command
                        .run(
                            &inject_fault(
                                store,
                                operation_index % 23,
                                InjectedResult::Failure,
                                FaultMode::Crash,
                            )
                            .0,
                        )
                        .is_ok()
                })
                .is_some_and(|[has_succeeded, _]| has_succeeded)),
                _ => {
                    let mut objects = store.read_objects();
                    objects.retain(|key, bytes| key.directory != "layout" && !bytes.is_empty());
                    let (key, bytes) = rng.choice(objects).unwrap();
                    let mut bytes = bytes.to_vec();
                    let offset = rng.usize(..bytes.len());
                    bytes[offset] ^= 1 << rng.u8(..8);
                    println!("corrupting {key:?} at {offset}");
                    store.write_object(key, bytes.into());
                    let result = command.run(&store);
                    expire_unowned_leases(&store);
                    assert_repairs(&store);
                    result
                }
            };
            if let (Push(revision), Ok(true)) = (command, result) {
                expected_versions.insert(revision);
            }
            assert!(verify_versions(&store).is_superset(&expected_versions));
        }
        expire_unowned_leases(&store);
        assert_converges(&store);
    }
}

/// A change of the hosts replaces the configuration file, whose lock shows that the command with a
/// lease has ended. Such a lease lasts for 30 minutes, and this simulates that they have passed.
fn expire_unowned_leases(store: &MemoryStore) {
    if store.open_mirrors().unwrap().config().generation > 1 {
        for key in store.read_namespace(Folder::Leases).keys() {
            store.delete_object(key);
        }
    }
}
