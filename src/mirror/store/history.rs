//! A listing of all hosts' manifests, records and forget markers, and the resulting state of each
//! version.

use std::collections::{BTreeMap, BTreeSet};

use super::handle::Store;
use crate::concurrency::map_concurrently;
use crate::fs::Time;
use crate::mirror::backend::{Folder, Object};
use crate::mirror::error::{Error, ErrorKind, Result};
use crate::mirror::format::version::VersionKey;

/// A manifest without a record is retained for this many seconds. Its push restarts much earlier.
pub(crate) const UNCOMMITTED_RETENTION_SECONDS: i64 = 24 * 3600;

/// One host's copy of an object.
#[derive(Clone, Copy)]
pub(crate) struct ObjectCopy {
    pub(crate) host_index: usize,
    pub(crate) len: u64,
}

impl ObjectCopy {
    pub(crate) fn to_object(self, key: &VersionKey) -> Object {
        Object {
            name: key.object_name(),
            len: self.len,
        }
    }
}

/// The objects of one folder on all hosts.
pub(crate) type CopiesByKey = BTreeMap<VersionKey, Vec<ObjectCopy>>;

/// The result of the quorum over a key's forget markers. Leaving hosts do not vote.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum MarkerState {
    /// No host has a marker.
    Unmarked,
    /// Too few hosts have a marker, so it has no effect.
    Minority,
    /// The result depends on unreachable hosts. The version is not listed, but is retained and can
    /// be pulled by number.
    Undecided,
    /// The version may be deleted.
    Forgotten,
}

/// The version objects on the reachable hosts.
#[derive(Default)]
pub(crate) struct History {
    pub(crate) manifests: CopiesByKey,
    pub(crate) records: CopiesByKey,
    pub(crate) markers: CopiesByKey,
    /// The indices of the hosts whose listing succeeded.
    pub(super) listed_hosts: BTreeSet<usize>,
    /// The indices of the hosts that are not leaving.
    voters: BTreeSet<usize>,
    /// When the listing began. With a later time, a manifest whose record has been written since
    /// could appear expired.
    start_time: Time,
}

impl History {
    /// Lists all hosts. Fails only if no host can be listed.
    pub(crate) fn read(store: &Store) -> Result<Self> {
        let mut history = Self {
            voters: BTreeSet::from_iter(store.select_hosts(|host| !host.is_leaving())),
            start_time: Time::now(),
            ..Self::default()
        };
        // A record is written after its manifest, so records are listed first.
        let listings = map_concurrently(&store.hosts, |host| -> Result<_> {
            Ok([
                host.list(Folder::Versions)?,
                host.list(Folder::Manifests)?,
                host.list(Folder::Forgotten)?,
            ])
        });
        for (host_index, listing) in listings.into_iter().enumerate() {
            if let Ok([records, manifests, markers]) = listing {
                history.listed_hosts.insert(host_index);
                add_copies(&mut history.records, host_index, records);
                add_copies(&mut history.manifests, host_index, manifests);
                add_copies(&mut history.markers, host_index, markers);
            }
        }
        if history.listed_hosts.is_empty() {
            return Err(store.no_usable_host_error());
        }
        Ok(history)
    }

    /// The listed copies of the object `key` in `folder`.
    pub(crate) fn get_copies(&self, folder: Folder, key: &VersionKey) -> &[ObjectCopy] {
        let copies = match folder {
            Folder::Manifests => self.manifests.get(key),
            Folder::Versions => self.records.get(key),
            Folder::Forgotten => self.markers.get(key),
            _ => None,
        };
        copies.map_or(&[], Vec::as_slice)
    }

    /// The copy of the object `key` in `folder` on the host with `host_index`.
    pub(crate) fn find_copy(
        &self,
        folder: Folder,
        key: &VersionKey,
        host_index: usize,
    ) -> Option<ObjectCopy> {
        let mut copies = self.get_copies(folder, key).iter().copied();
        copies.find(|copy| copy.host_index == host_index)
    }

    /// Returns true if `host_count` is more than half of the voting hosts.
    pub(crate) fn is_majority(&self, host_count: usize) -> bool {
        2 * host_count > self.voters.len()
    }

    pub(crate) fn get_marker_state(&self, key: &VersionKey) -> MarkerState {
        let Some(copies) = self.markers.get(key) else {
            return MarkerState::Unmarked;
        };
        let marker_count = copies
            .iter()
            .filter(|copy| self.voters.contains(&copy.host_index))
            .count();
        let unreachable_count = self.voters.difference(&self.listed_hosts).count();
        let is_deleted = unreachable_count == 0
            && !self.records.contains_key(key)
            && !self.manifests.contains_key(key);
        if is_deleted || self.is_majority(marker_count) {
            MarkerState::Forgotten
        } else if self.is_majority(marker_count + unreachable_count) {
            MarkerState::Undecided
        } else {
            MarkerState::Minority
        }
    }

    pub(super) fn is_forgotten(&self, key: &VersionKey) -> bool {
        self.get_marker_state(key) == MarkerState::Forgotten
    }

    /// Returns true if `list` shows the version `key`.
    pub(crate) fn is_visible(&self, key: &VersionKey) -> bool {
        self.records.contains_key(key)
            && matches!(
                self.get_marker_state(key),
                MarkerState::Unmarked | MarkerState::Minority
            )
    }

    /// Returns true if the manifest and blocks of `key` must be kept: it is not forgotten, and has
    /// a record or may still get one from a running push.
    pub(crate) fn is_retained(&self, key: &VersionKey) -> bool {
        !self.is_forgotten(key)
            && (self.records.contains_key(key)
                || key.get_age(self.start_time) < UNCOMMITTED_RETENTION_SECONDS)
    }

    pub(crate) fn visible_keys(&self) -> impl Iterator<Item = &VersionKey> {
        self.records.keys().filter(|key| self.is_visible(key))
    }

    pub(crate) fn forgotten_keys(&self) -> impl Iterator<Item = &VersionKey> {
        self.markers.keys().filter(|key| self.is_forgotten(key))
    }

    /// The keys that have a manifest or a record, without duplicates.
    pub(crate) fn stored_keys(&self) -> impl Iterator<Item = &VersionKey> {
        let uncommitted_keys = self
            .manifests
            .keys()
            .filter(|key| !self.records.contains_key(key));
        self.records.keys().chain(uncommitted_keys)
    }

    /// Every key that has ever been used, possibly with duplicates.
    pub(crate) fn used_keys(&self) -> impl Iterator<Item = &VersionKey> {
        self.stored_keys().chain(self.markers.keys())
    }

    /// The objects that every host should have, in the order in which they must be written.
    pub(crate) fn replicated_objects(&self) -> [(Folder, Vec<&VersionKey>); 3] {
        [
            (Folder::Forgotten, self.forgotten_keys().collect()),
            (Folder::Manifests, self.visible_keys().collect()),
            (Folder::Versions, self.visible_keys().collect()),
        ]
    }

    /// The version that `selector` names: `NAME` for the latest, `NAME@NUMBER` or `NAME@ID`.
    pub(crate) fn resolve_selector(&self, selector: &str) -> Result<VersionKey> {
        let is_match = |key: &&VersionKey| {
            if selector.contains('@') {
                key.is_selected_by(selector) && !self.is_forgotten(key)
            } else {
                key.name == selector && self.is_visible(key)
            }
        };
        let mut matches = self.records.keys().rev().filter(is_match);
        match (matches.next(), matches.next()) {
            (Some(key), Some(other)) if key.number == other.number => Err(Error::other(format!(
                "{key} is ambiguous, because two pushes have that number; use {name}@{} or {name}@{}",
                key.id,
                other.id,
                name = key.name
            ))),
            (Some(key), _) => Ok(key.clone()),
            (None, _) => Err(self.not_found_error(selector)),
        }
    }

    fn not_found_error(&self, selector: &str) -> Error {
        let is_undecided = |key: &&VersionKey| {
            key.name == selector && self.get_marker_state(key) == MarkerState::Undecided
        };
        let message = if self.markers.keys().any(|key| key.is_selected_by(selector)) {
            format!("{selector} has been forgotten")
        } else if let Some(key) = self.records.keys().rfind(is_undecided) {
            format!(
                "some hosts mark {key} as forgotten and others are unreachable; it can still be pulled as {key}"
            )
        } else {
            format!("the mirrors have no {selector}; `rollsync mirror list` shows all versions")
        };
        Error::new(ErrorKind::NotFound, message)
    }
}

/// The keys of the manifest roots on the reachable hosts. It takes one round trip, where a
/// [`History`] takes three.
pub(crate) fn list_manifest_keys(store: &Store) -> Vec<VersionKey> {
    let listings = map_concurrently(&store.hosts, |host| host.list(Folder::Manifests));
    let objects = listings.into_iter().flatten().flatten();
    Vec::from_iter(objects.filter_map(|object| VersionKey::from_object_name(&object.name)))
}

fn add_copies(copies: &mut CopiesByKey, host_index: usize, objects: Vec<Object>) {
    for Object { name, len } in objects {
        if let Some(key) = VersionKey::from_object_name(&name) {
            let copy = ObjectCopy { host_index, len };
            copies.entry(key).or_default().push(copy);
        }
    }
}
