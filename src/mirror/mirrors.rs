//! The public handle of a store. Each method delegates to a module of `commands`.

use std::fmt;
use std::io::{Read, Write};
use std::path::Path;

use super::backend::Opener;
use super::commands::diff::{self, Change, Comparison};
use super::commands::init::Encryption;
use super::commands::pull::{self, PullOptions, Pulled};
use super::commands::push::{self, PushOptions, Pushed};
use super::commands::repack::{self, Tidied};
use super::commands::retention::{self, RetentionDecision, RetentionPolicy};
use super::commands::status::{self, Status};
use super::commands::{forget, hosts, init, list, passphrase, verify};
use super::config::{Config, Member};
use super::error::{Error, Result};
use super::format::passphrase::Passphrase;
use super::format::version::Version;
use super::store::finding::Finding;
use super::store::state::Movement;
use super::store::versions::CheckDepth;
use super::store::{Store, layout};
use crate::sync::{Event, Item};

/// An open store, with a connection to each reachable host.
pub struct Mirrors {
    store: Store,
}

impl Mirrors {
    /// Creates an unencrypted store on `hosts`, and writes its configuration to `path`, replacing any existing
    /// file.
    ///
    /// If the hosts already hold a store, this joins it instead. The location of one host is
    /// enough.
    pub fn init(
        path: &Path,
        replicas: Option<usize>,
        hosts: Vec<Member>,
        opener: &dyn Opener,
    ) -> Result<Self> {
        Self::init_with_encryption(path, replicas, hosts, opener, &Encryption::Disabled)
    }

    /// Like [`init`](Self::init), with a choice of `encryption`. The passphrase and the location of
    /// one host are enough to join an encrypted store.
    ///
    /// ```
    /// use rollsync::mirror::{Access, Encryption, Member, Mirrors, Passphrase};
    ///
    /// # let directory = tempfile::tempdir()?;
    /// # let path_to = |name: &str| directory.path().join(name).display().to_string();
    /// let hosts = ["a", "b"].map(|name| Member::new(name, path_to(name)));
    /// let config = path_to("mirrors.toml");
    /// let access = Access::default();
    /// let passphrase = Passphrase::new("several random words")?;
    /// let encryption = Encryption::Passphrase(passphrase.clone());
    /// Mirrors::init_with_encryption(config.as_ref(), None, hosts.into(), &access, &encryption)?;
    ///
    /// assert!(Mirrors::open(config.as_ref(), &access).is_err());
    /// let mirrors = Mirrors::open_with_passphrase(config.as_ref(), &access, &passphrase)?;
    /// mirrors.push_stream("notes", &b"hello"[..], &Default::default(), |_| {})?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn init_with_encryption(
        path: &Path,
        replicas: Option<usize>,
        hosts: Vec<Member>,
        opener: &dyn Opener,
        encryption: &Encryption,
    ) -> Result<Self> {
        init::init_store(path, replicas, hosts, opener, encryption).map(|store| Self { store })
    }

    /// Opens the store that the configuration file at `path` describes. An unreachable host is not
    /// an error: see [`faults`](Self::faults).
    pub fn open(path: &Path, opener: &dyn Opener) -> Result<Self> {
        Store::open(path, opener, None).map(|store| Self { store })
    }

    /// Like [`open`](Self::open), for a store that may be encrypted. If it is, at least one host
    /// must be reachable. If not, `passphrase` is ignored.
    pub fn open_with_passphrase(
        path: &Path,
        opener: &dyn Opener,
        passphrase: &Passphrase,
    ) -> Result<Self> {
        Store::open(path, opener, Some(passphrase)).map(|store| Self { store })
    }

    /// Replaces the passphrase of an encrypted store. Every host must be reachable. The key that
    /// encrypts the data stays the same.
    pub fn change_passphrase(&mut self, new_passphrase: &Passphrase) -> Result<()> {
        passphrase::change_passphrase(&mut self.store, new_passphrase)
    }

    /// Opens the store again if another command has added or removed a host in its configuration
    /// file. Returns true if it did, in which case a failed [`push`](Self::push) can be retried.
    pub fn reopen_if_changed(&mut self, opener: &dyn Opener) -> Result<bool> {
        let has_changed = self.store.is_config_file_newer();
        if has_changed {
            self.store = self.store.reopen(opener)?;
        }
        Ok(has_changed)
    }

    /// The configuration, with relative directories made absolute.
    pub fn config(&self) -> &Config {
        &self.store.config
    }

    /// One error for each host that could not be opened or has failed since.
    pub fn faults(&self) -> Vec<Error> {
        self.store.host_errors().collect()
    }

    /// Fails if the hosts were changed through another copy of the configuration. A stale
    /// configuration still allows reading, but its view of the store's health is unreliable.
    pub fn check_is_current(&self) -> Result<()> {
        layout::check_config_is_current(&self.store)
    }

    /// Stores the file, tree or block device at `path` as the next version of `name`, and reports
    /// progress and problems to `listener`.
    ///
    /// If a file of a tree is unreadable or keeps changing, or a directory is renamed or removed
    /// during the push, the version is stored without it, and the result is
    /// [`ErrorKind::Incomplete`](super::ErrorKind::Incomplete). If the hosts are
    /// changed during the push, it fails, and can be retried after
    /// [`reopen_if_changed`](Self::reopen_if_changed).
    pub fn push(
        &self,
        name: &str,
        path: &Path,
        options: &PushOptions,
        listener: impl FnMut(Event) + Send,
    ) -> Result<Pushed> {
        push::push_version(&self.store, name, path, options, listener)
    }

    /// Stores all that `stream` yields as the next version of `name`, which has one file. If `stream`
    /// returns an error, even in place of its end, no version is created.
    ///
    /// A stream cannot be read twice, so the push fails if a host does, or if the hosts are changed.
    pub fn push_stream(
        &self,
        name: &str,
        mut stream: impl Read + Send,
        options: &PushOptions,
        listener: impl FnMut(Event) + Send,
    ) -> Result<Pushed> {
        push::push_stream(&self.store, name, &mut stream, options, listener)
    }

    /// Restores `version`, which is `NAME` for the latest or `NAME@NUMBER`. A file is restored as
    /// `destination`, and a tree into it. `listener` receives progress, and a problem for each file
    /// that cannot be restored.
    ///
    /// If `destination` is a block device, one regular file is written onto its start.
    pub fn pull(
        &self,
        version: &str,
        destination: &Path,
        options: &PullOptions,
        listener: impl FnMut(Event) + Send,
    ) -> Result<Pulled> {
        pull::pull_version(&self.store, version, destination, options, listener)
    }

    /// Writes one regular file to `writer`: `version` itself, or the file that
    /// [`PullOptions::inside`] names. If a block is unavailable, it fails after writing at most the
    /// content before that block.
    pub fn pull_to_writer(
        &self,
        version: &str,
        mut writer: impl Write,
        options: &PullOptions,
        mut listener: impl FnMut(Event),
    ) -> Result<Pulled> {
        pull::pull_to_writer(&self.store, version, &mut writer, options, &mut listener)
    }

    /// Calls `on_change` for each path that differs between the versions `old` and `new`, each of
    /// which is `NAME` for the latest or `NAME@NUMBER`. Which names are hard links to each other is
    /// not compared.
    pub fn diff(
        &self,
        old: &str,
        new: &str,
        mut on_change: impl FnMut(Change),
    ) -> Result<Comparison> {
        diff::diff_versions(&self.store, [old, new], &mut on_change)
    }

    /// Lists the versions of `name`, or all versions, sorted by name and number.
    pub fn versions(&self, name: Option<&str>) -> Result<Vec<Version>> {
        list::list_versions(&self.store, name)
    }

    /// Calls `on_entry` for each entry of `version`, which is `NAME` for the latest or
    /// `NAME@NUMBER`.
    pub fn entries(&self, version: &str, on_entry: impl FnMut(Item)) -> Result<()> {
        list::list_entries(&self.store, version, on_entry)
    }

    /// Reports what each host stores, and what a repair or a prune would do.
    pub fn status(&self) -> Result<Status> {
        status::get_status(&self.store)
    }

    /// Checks that each replica, manifest and version record is on the hosts where it belongs. With
    /// `deep`, it also reads their content, and calls `progress` with the bytes read and the total.
    pub fn verify(&self, deep: bool, mut progress: impl FnMut(u64, u64)) -> Result<Vec<Finding>> {
        let depth = if deep {
            CheckDepth::Content
        } else {
            CheckDepth::Presence
        };
        verify::verify_store(&self.store, depth, &mut progress)
    }

    /// Reads every block, restores missing and damaged replicas, and moves misplaced ones. It calls
    /// `progress` with the completed and total bytes of each stage.
    pub fn repair(&mut self, mut progress: impl FnMut(u64, u64)) -> Result<Tidied> {
        repack::repair_store(&mut self.store, &mut progress)
    }

    /// Deletes the blocks and manifests that no version references. Every host must be reachable.
    pub fn prune(&self, mut progress: impl FnMut(u64, u64)) -> Result<Tidied> {
        repack::prune_store(&self.store, &mut progress)
    }

    /// Like [`prune`](Self::prune), and also frees every replica that a repair has left on its
    /// former host. After a host was added, that rewrites most packs.
    pub fn compact(&self, mut progress: impl FnMut(u64, u64)) -> Result<Tidied> {
        repack::compact_store(&self.store, &mut progress)
    }

    /// Permanently forgets each `NAME@NUMBER` in `versions`, or none if one is unknown. More than
    /// half of the hosts must be reachable. The blocks remain until a [`prune`](Self::prune).
    pub fn forget(&self, versions: &[impl AsRef<str>]) -> Result<()> {
        forget::forget_versions(&self.store, versions)
    }

    /// Returns what [`apply_retention`](Self::apply_retention) would do, and changes nothing.
    pub fn plan_retention(
        &self,
        name: &str,
        policy: &RetentionPolicy,
    ) -> Result<Vec<RetentionDecision>> {
        retention::plan_retention(&self.store, name, policy)
    }

    /// [Forgets](Self::forget) the versions of `name` that `policy` does not keep. Returns the
    /// decision for each version, sorted by number.
    pub fn apply_retention(
        &self,
        name: &str,
        policy: &RetentionPolicy,
    ) -> Result<Vec<RetentionDecision>> {
        retention::apply_retention(&self.store, name, policy)
    }

    /// Adds a host, or reinitializes one whose disk was replaced. No block moves until a repair.
    pub fn add(&mut self, member: Member, opener: &dyn Opener) -> Result<Movement> {
        hosts::add_host(&mut self.store, member, opener)
    }

    /// Marks the host `name` as leaving. A repair moves its blocks, and then removes it.
    pub fn remove(&mut self, name: &str) -> Result<Movement> {
        hosts::remove_host(&mut self.store, name)
    }
}

impl fmt::Debug for Mirrors {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("Mirrors")
            .field("config", self.config())
            .finish_non_exhaustive()
    }
}
