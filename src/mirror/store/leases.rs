//! Leases: empty objects by which a running command announces itself. A prune then leaves
//! its new packs alone, and a verify ignores its unfinished objects.
//!
//! A lease only saves work. A push verifies its packs before it commits, with or without one.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use super::connection::query_hosts;
use super::handle::Store;
use crate::concurrency::{map_concurrently, spawn_thread};
use crate::fs::{Time, read_boot_id};
use crate::mirror::backend::Folder;
use crate::mirror::format::id::RunId;
use crate::mirror::format::lease::{Lease, LeaseKind};

const RENEWAL_INTERVAL: Duration = Duration::from_mins(5);
/// A lease expires if its last renewal is this far from the reader's time.
const MAX_AGE_SECONDS: u64 = 30 * 60;

/// The configuration file, as a lock that the kernel releases when its holder is killed. On the
/// same machine, the lease of a killed command thereby ends at once.
struct ConfigLock {
    file: File,
    /// Identifies the file among those of all machines.
    owner: u64,
}

impl ConfigLock {
    fn open(store: &Store) -> Option<Self> {
        let file = File::open(&store.config_path).ok()?;
        let metadata = file.metadata().ok()?;
        let mut hasher = blake3::Hasher::new();
        hasher
            .update(&read_boot_id()?)
            .update(&metadata.dev().to_le_bytes())
            .update(&metadata.ino().to_le_bytes());
        let owner = u64::from_le_bytes(*hasher.finalize().as_bytes().first_chunk()?);
        Some(Self { file, owner })
    }
}

/// Runs `body` while the writable hosts have a lease of `kind` for `run_id`.
pub(crate) fn run_with_lease<T>(
    store: &Store,
    kind: LeaseKind,
    run_id: RunId,
    body: impl FnOnce() -> T,
) -> T {
    let lock = ConfigLock::open(store).filter(|lock| lock.file.try_lock_shared().is_ok());
    let now_seconds = Time::now().seconds;
    let mut lease = Lease {
        kind,
        run_id,
        owner: lock.as_ref().map_or(0, |lock| lock.owner),
        start_seconds: now_seconds,
        renewal_seconds: now_seconds,
    };
    let hosts = &store.writable_hosts();
    let write_lease = |lease: &Lease| {
        map_concurrently(hosts, |host| {
            host.try_write(Folder::Leases, &lease.object_name(), &[&[]])
        });
    };
    let delete_lease = |lease: &Lease| {
        query_hosts(hosts, |host| {
            host.try_delete(Folder::Leases, &[lease.object_name()])
        });
    };
    write_lease(&lease);
    let result = std::thread::scope(|scope| {
        let (_stop_sender, stop_receiver) = channel::<()>();
        let lease = &mut lease;
        // Without this thread, the lease merely expires early.
        let _ = spawn_thread(scope, move || {
            while stop_receiver.recv_timeout(RENEWAL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let previous = *lease;
                lease.renewal_seconds = Time::now().seconds.max(previous.renewal_seconds + 1);
                write_lease(lease);
                delete_lease(&previous);
            }
        });
        body()
    });
    delete_lease(&lease);
    result
}

/// The leases on the reachable hosts.
#[derive(Default)]
pub(crate) struct Leases {
    active: Vec<Lease>,
    expired_names: Vec<String>,
}

impl Leases {
    pub(crate) fn list(store: &Store) -> Self {
        let listings = query_hosts(&store.writable_hosts(), |host| host.list(Folder::Leases));
        let objects = listings.into_iter().flatten().flatten();
        let mut names = Vec::from_iter(objects.map(|object| object.name));
        if names.is_empty() {
            return Self::default();
        }
        names.sort();
        names.dedup();
        // A command takes the lock before it writes its lease, so the lock is tested second.
        let unheld_lock = ConfigLock::open(store).filter(|lock| lock.file.try_lock().is_ok());
        let idle_owner = unheld_lock.map(|lock| lock.owner);
        let now_seconds = Time::now().seconds;
        let mut leases = Self::default();
        for name in names {
            match Lease::from_name(&name) {
                Some(lease)
                    if Some(lease.owner) != idle_owner
                        && lease.renewal_seconds.abs_diff(now_seconds) < MAX_AGE_SECONDS =>
                {
                    leases.active.push(lease)
                }
                Some(_) => leases.expired_names.push(name),
                None => {}
            }
        }
        leases
    }

    pub(crate) fn is_run_active(&self, run_id: RunId) -> bool {
        self.active.iter().any(|lease| lease.run_id == run_id)
    }

    /// The start time of the oldest active lease of `kind`.
    pub(crate) fn find_oldest_start(&self, kind: LeaseKind) -> Option<i64> {
        let leases = self.active.iter().filter(|lease| lease.kind == kind);
        leases.map(|lease| lease.start_seconds).min()
    }

    /// Returns true if no active lease of `kind` has a lower run ID than `run_id`.
    pub(crate) fn has_precedence(&self, kind: LeaseKind, run_id: RunId) -> bool {
        self.active
            .iter()
            .all(|lease| lease.kind != kind || lease.run_id >= run_id)
    }

    pub(crate) fn delete_expired(&self, store: &Store) {
        query_hosts(&store.writable_hosts(), |host| {
            host.try_delete(Folder::Leases, &self.expired_names)
        });
    }
}
