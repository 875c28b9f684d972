//! Library commands on a [`MemoryStore`], and checks of the store's invariants.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex};

use rollsync::mirror::{
    Encryption, Error, Finding, Member, Mirrors, Passphrase, PullOptions, PushOptions,
};

use super::memory_store::{InjectedResult, MemoryStore, Snapshot};
use crate::fault_injection::{Tree, read_tree, write_tree};
use crate::support::generate_seeded_bytes;

/// Four revisions of a tree, which are all pushed with the name `t`. Each shares some files with the
/// others, and has one more edit in two files, which are therefore stored as deltas.
static TREES: LazyLock<Vec<Tree>> = LazyLock::new(|| {
    let revisions = [1..5, 3..7, 2..8, 6..10].into_iter().enumerate();
    Vec::from_iter(revisions.map(|(revision, seeds)| {
        let mut tree = Tree::from([("revision".into(), revision.to_string().into())]);
        for seed in seeds {
            tree.insert(
                format!("shared-{seed}").into(),
                generate_seeded_bytes(seed, 300),
            );
        }
        for seed in [20, 21] {
            let mut content = generate_seeded_bytes(seed, 6000);
            for edit_index in 0..revision {
                content[1000 * edit_index + 500] ^= 1;
            }
            tree.insert(format!("edited-{seed}").into(), content);
        }
        tree
    }))
});

pub const PASSPHRASE_TEXT: &str = "several random words";
/// Shared by all tests, because it caches the keys that it derives.
pub static PASSPHRASE: LazyLock<Passphrase> =
    LazyLock::new(|| Passphrase::new(PASSPHRASE_TEXT).unwrap());

static EMPTY_ENCRYPTED_STORE: LazyLock<Snapshot> = LazyLock::new(|| {
    let mut store = MemoryStore::new();
    store.passphrase = Some(PASSPHRASE.clone());
    run_commands(store, &[Command::Init]).take_snapshot()
});

/// Returns true if `FAULT_ROUNDS` is set, so that each loop visits every operation.
pub fn is_exhaustive() -> bool {
    std::env::var_os("FAULT_ROUNDS").is_some()
}

pub fn get_stride(default_stride: usize) -> usize {
    if is_exhaustive() { 1 } else { default_stride }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Command {
    Init,
    /// Pushes this revision of the tree.
    Push(usize),
    Pull,
    Add,
    Remove,
    Forget,
    Repair,
    Prune,
    Compact,
}

pub fn make_member(name: &str) -> Member {
    Member::new(name, format!("/{name}"))
}

/// Returns the revision that `version` has, or `None` if the pull did not restore all of it. Asserts
/// that each restored file is correct.
pub fn pull_and_verify(
    store: &MemoryStore,
    mirrors: &Mirrors,
    version: &str,
) -> Result<Option<usize>, Error> {
    let output_path = store.path(&format!("out-{:?}", std::thread::current().id()));
    let _ = std::fs::remove_dir_all(&output_path);
    let pulled = mirrors.pull(version, &output_path, &PullOptions::default(), |_| {})?;
    let output = read_tree(&output_path);
    let revision = TREES.iter().position(|tree| *tree == output);
    assert_eq!(revision.is_some(), pulled.failures == 0, "{version}");
    let contains_output = |tree: &Tree| {
        output
            .iter()
            .all(|(path, content)| tree.get(path) == Some(content))
    };
    assert!(
        TREES.iter().any(contains_output),
        "the output of {version} differs from every pushed tree"
    );
    Ok(revision)
}

/// Returns the path of the tree's `revision`.
pub fn create_source(store: &MemoryStore, revision: usize) -> PathBuf {
    let path = store.path(&revision.to_string());
    if !path.exists() {
        write_tree(&path, &TREES[revision], 1_000_000_000 + revision as u64);
    }
    path
}

impl Command {
    /// Runs the command, and returns whether it succeeded completely.
    pub fn run(self, store: &MemoryStore) -> Result<bool, Error> {
        match self {
            Self::Init => Mirrors::init_with_encryption(
                &store.path("mirrors.toml"),
                None,
                ["a", "b", "c"].map(make_member).into(),
                store,
                &store
                    .passphrase
                    .clone()
                    .map_or(Encryption::Disabled, Encryption::Passphrase),
            )
            .map(|mirrors| mirrors.faults().is_empty()),
            Self::Push(revision) => {
                let path = create_source(store, revision);
                let mirrors = store.open_mirrors()?;
                mirrors
                    .push("t", &path, &PushOptions::default(), |_| {})
                    .map(|_| true)
            }
            Self::Pull => Ok(pull_and_verify(store, &store.open_mirrors()?, "t@2")? == Some(1)),
            Self::Add => store
                .open_mirrors()?
                .add(make_member("d"), store)
                .map(|_| true),
            Self::Remove => store.open_mirrors()?.remove("a").map(|_| true),
            Self::Forget => store.open_mirrors()?.forget(&["t@1"]).map(|()| true),
            Self::Repair => store
                .open_mirrors()?
                .repair(|_, _| {})
                .map(|report| report.findings.is_empty()),
            Self::Prune => store.open_mirrors()?.prune(|_, _| {}).map(|_| true),
            Self::Compact => store.open_mirrors()?.compact(|_, _| {}).map(|_| true),
        }
    }
}

pub fn create_store(commands: &[Command]) -> MemoryStore {
    run_commands(MemoryStore::new(), commands)
}

/// Like [`create_store`], but the store is encrypted with [`PASSPHRASE`] if `is_encrypted`.
pub fn create_store_with_encryption(commands: &[Command], is_encrypted: bool) -> MemoryStore {
    match commands {
        [Command::Init, rest @ ..] if is_encrypted => {
            run_commands(MemoryStore::from_snapshot(&EMPTY_ENCRYPTED_STORE), rest)
        }
        _ => {
            let mut store = MemoryStore::new();
            store.passphrase = is_encrypted.then(|| PASSPHRASE.clone());
            run_commands(store, commands)
        }
    }
}

pub fn run_commands(store: MemoryStore, commands: &[Command]) -> MemoryStore {
    for command in commands {
        assert!(command.run(&store).unwrap());
    }
    store
}

/// Asserts that every version can be restored, even with any one host unavailable. Returns the
/// revisions that the versions have.
pub fn verify_versions(store: &MemoryStore) -> BTreeSet<usize> {
    let mirrors = store.open_mirrors().unwrap();
    let versions = mirrors.versions(None).unwrap();
    let revisions = BTreeSet::from_iter(versions.iter().map(|version| {
        let revision = pull_and_verify(store, &mirrors, &version.to_string()).unwrap();
        revision.unwrap_or_else(|| panic!("{version} cannot be restored"))
    }));
    for host in &mirrors.config().hosts {
        let location = host.location.clone();
        let degraded_store = store.with_hook(move |operation| {
            if operation.location == location {
                InjectedResult::Failure
            } else {
                InjectedResult::Success
            }
        });
        let findings = degraded_store
            .open_mirrors()
            .unwrap()
            .verify(true, |_, _| {})
            .unwrap();
        assert!(
            !findings
                .iter()
                .any(|finding| matches!(finding, Finding::Lost { .. })),
            "without {}: {findings:?}",
            host.name
        );
    }
    revisions
}

/// Asserts that a repair leaves no findings.
pub fn assert_repairs(store: &MemoryStore) {
    finish_forget(store);
    let summary = store.open_mirrors().unwrap().repair(|_, _| {}).unwrap();
    assert_eq!(summary.findings, []);
}

/// Repeats a forget that failed on a majority of the hosts, as `verify` advises.
fn finish_forget(store: &MemoryStore) {
    let findings = store
        .open_mirrors()
        .unwrap()
        .verify(false, |_, _| {})
        .unwrap();
    if findings
        .iter()
        .any(|finding| matches!(finding, Finding::MinorityMarker { .. }))
    {
        assert!(Command::Forget.run(store).unwrap());
    }
}

/// Asserts that repair and compaction leave exactly two replicas of each block, and no findings.
pub fn assert_converges(store: &MemoryStore) {
    assert_repairs(store);
    assert!(Command::Compact.run(store).unwrap());
    let mirrors = store.open_mirrors().unwrap();
    assert_eq!(mirrors.verify(true, |_, _| {}).unwrap(), []);
    let status = mirrors.status().unwrap();
    assert_eq!(
        status.hosts.iter().map(|host| host.blocks).sum::<u64>(),
        2 * status.blocks,
        "{status:?}"
    );
    let is_member = |location: &str| status.hosts.iter().any(|host| host.location == location);
    assert!(
        store
            .read_objects()
            .keys()
            .all(|key| key.directory != "doomed" || !is_member(&key.location))
    );
}

pub const TWO_VERSIONS: [Command; 3] = [Command::Init, Command::Push(0), Command::Push(1)];

pub fn extend_two_versions(commands: &[Command]) -> Vec<Command> {
    [&TWO_VERSIONS, commands].concat()
}

/// Runs `paused`, and runs `concurrent` to completion before its operation `operation_index`.
/// Returns both results, or `None` if `paused` has fewer operations.
pub fn pause_for<P, C: Send + 'static>(
    store: &MemoryStore,
    paused: impl FnOnce(&MemoryStore) -> P,
    operation_index: usize,
    concurrent: impl Fn(&MemoryStore) -> C + Send + 'static,
) -> Option<(P, C)> {
    let unhooked_store = store.clone();
    let concurrent_result = Arc::new(Mutex::new(None));
    let mut operation_count = 0;
    let result_slot = Arc::clone(&concurrent_result);
    let paused_result = paused(&store.with_hook(move |_| {
        operation_count += 1;
        if operation_count == operation_index + 1 {
            *result_slot.lock().unwrap() = Some(concurrent(&unhooked_store));
        }
        InjectedResult::Success
    }));
    Some((paused_result, concurrent_result.lock().unwrap().take()?))
}

/// Like [`pause_for`], and returns whether each command succeeded.
pub fn interleave(
    store: &MemoryStore,
    paused: Command,
    operation_index: usize,
    concurrent: impl Fn(&MemoryStore) -> bool + Send + 'static,
) -> Option<[bool; 2]> {
    let run_paused = |store: &MemoryStore| paused.run(store).unwrap_or(false);
    pause_for(store, run_paused, operation_index, concurrent).map(Into::into)
}
