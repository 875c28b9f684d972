//! An open store: its configuration, and a connection to each host.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::connection::{HostConnection, LayoutRead, LayoutState, connect_hosts};
use super::keys::StoreKeys;
use crate::concurrency::{join_concurrently, map_concurrently};
use crate::mirror::backend::Opener;
use crate::mirror::config::{Config, Member};
use crate::mirror::error::{Error, ErrorKind, Result};
use crate::mirror::format::codec::Codec;
use crate::mirror::format::passphrase::{Passphrase, WrappedKey};

pub(crate) struct Store {
    pub(crate) config_path: PathBuf,
    pub(crate) config: Config,
    /// In the order of `config.hosts`. A *host index* is a position in this list.
    pub(crate) hosts: Vec<HostConnection>,
    pub(crate) keys: StoreKeys,
}

fn read_config(config_path: &Path) -> Result<Config> {
    let mut config = Config::read(config_path)?;
    config.normalize_hosts(config_path).map_err(|error| {
        // An invalid file is not a usage error.
        let prefix = format!("{}: ", config_path.display());
        error.with_prefix(prefix).with_kind(ErrorKind::Other)
    })?;
    Ok(config)
}

/// Makes `host` encrypt and decrypt with `keys`.
pub(crate) fn assign_keys(host: &mut HostConnection, keys: &StoreKeys) {
    host.codec = Arc::clone(&keys.codec);
}

impl Store {
    pub(crate) fn new(
        config_path: &Path,
        config: Config,
        mut hosts: Vec<HostConnection>,
        keys: StoreKeys,
    ) -> Self {
        assert_eq!(config.encrypted, keys.codec.is_encrypted());
        for host in &mut hosts {
            assign_keys(host, &keys);
        }
        Self {
            config_path: config_path.into(),
            config,
            hosts,
            keys,
        }
    }

    /// Reads the configuration at `config_path`, and connects to its hosts. An unencrypted store
    /// ignores `passphrase`.
    pub(crate) fn open(
        config_path: &Path,
        opener: &dyn Opener,
        passphrase: Option<&Passphrase>,
    ) -> Result<Self> {
        let config = read_config(config_path)?;
        if config.encrypted && passphrase.is_none() {
            let message = format!(
                "{}: the store is encrypted, so it needs a passphrase",
                config_path.display()
            );
            return Err(Error::new(ErrorKind::Passphrase, message));
        }
        let mut hosts = connect_hosts(&config.hosts, opener);
        let reads = map_concurrently(&hosts, HostConnection::read_stored_layout);
        let mut keys = StoreKeys::default();
        if let Some(passphrase) = passphrase.filter(|_| config.encrypted) {
            let layouts = Vec::from_iter(reads.iter().flatten().flatten());
            if layouts.iter().all(|layout| layout.key.is_none()) {
                disable_invalid_hosts(&mut hosts, reads, None);
                return Err(create_no_usable_host_error(&hosts));
            }
            keys = StoreKeys::unlock(&layouts, passphrase, Some(&config.store))
                .map_err(|error| error.with_prefix(format!("{}: ", config_path.display())))?;
        }
        let mut store = Self::new(config_path, config, hosts, keys);
        store.apply_layouts(reads);
        Ok(store)
    }

    /// Opens the current configuration of the same store, with the same keys.
    pub(crate) fn reopen(&self, opener: &dyn Opener) -> Result<Self> {
        let config = read_config(&self.config_path)?;
        if config.store != self.config.store || config.encrypted != self.config.encrypted {
            return Err(Error::other(format!(
                "{}: the file now describes another store",
                self.config_path.display()
            )));
        }
        let hosts = connect_hosts(&config.hosts, opener);
        let mut store = Self::new(&self.config_path, config, hosts, self.keys.clone());
        store.validate_hosts();
        Ok(store)
    }

    pub(crate) fn codec(&self) -> &Codec {
        &self.keys.codec
    }

    /// Disables each host whose layout is unreadable, or names another store or host.
    pub(crate) fn validate_hosts(&mut self) {
        self.apply_layouts(map_concurrently(
            &self.hosts,
            HostConnection::read_stored_layout,
        ));
    }

    fn apply_layouts(&mut self, reads: Vec<Result<LayoutRead>>) {
        let newest_key = disable_invalid_hosts(&mut self.hosts, reads, Some(&self.config.store));
        self.keys.wrapped_key = self.keys.wrapped_key.take().max(newest_key);
    }

    /// Returns true if the configuration file has a later generation than `self.config`.
    pub(crate) fn is_config_file_newer(&self) -> bool {
        Config::read(&self.config_path)
            .is_ok_and(|config| config.generation > self.config.generation)
    }

    pub(crate) fn find_host(&self, name: &str) -> Option<usize> {
        self.hosts.iter().position(|host| host.name() == name)
    }

    /// The indices of the hosts that satisfy `predicate`.
    pub(crate) fn select_hosts(&self, predicate: impl Fn(&HostConnection) -> bool) -> Vec<usize> {
        (0..self.hosts.len())
            .filter(|&host_index| predicate(&self.hosts[host_index]))
            .collect()
    }

    pub(crate) fn are_all_hosts_local(&self) -> bool {
        self.hosts.iter().all(HostConnection::is_local)
    }

    /// Runs two independent sequences of requests, concurrently if that hides a host's latency.
    pub(crate) fn join_requests<A, B: Send>(
        &self,
        first: impl FnOnce() -> A,
        second: impl Fn() -> B + Sync,
    ) -> (A, B) {
        if self.are_all_hosts_local() {
            (first(), second())
        } else {
            join_concurrently(first, second)
        }
    }

    /// The hosts that are available and not leaving.
    pub(crate) fn writable_hosts(&self) -> Vec<&HostConnection> {
        let hosts = self.hosts.iter();
        hosts.filter(|host| host.accepts_writes()).collect()
    }

    /// Makes all objects on the writable hosts durable, including those of a killed command.
    /// Nothing depends on a leaving host.
    pub(crate) fn flush_hosts(&self) -> Result<()> {
        let flush_host = |host: &&HostConnection| host.call(|backend| backend.flush());
        let results = map_concurrently(&self.writable_hosts(), flush_host);
        results.into_iter().collect()
    }

    /// The error of each unavailable host.
    pub(crate) fn host_errors(&self) -> impl DoubleEndedIterator<Item = Error> {
        list_host_errors(&self.hosts)
    }

    pub(crate) fn format_host_errors(&self) -> String {
        format_host_errors(&self.hosts)
    }

    pub(crate) fn no_usable_host_error(&self) -> Error {
        create_no_usable_host_error(&self.hosts)
    }
}

/// Disables each of `hosts` unless its layout in `reads` has its name and `store_id`. Returns the
/// newest key in the layouts of the others.
fn disable_invalid_hosts(
    hosts: &mut [HostConnection],
    reads: Vec<Result<LayoutRead>>,
    store_id: Option<&str>,
) -> Option<WrappedKey> {
    let mut newest_key = None;
    for (host, read) in hosts.iter_mut().zip(reads) {
        let Member { name, location, .. } = &host.member;
        let reason = match read.map(|read| host.decrypt_layout(read)) {
            Ok(LayoutState::Valid(layout)) if Some(&*layout.store_id) != store_id => {
                "the location holds another store".into()
            }
            Ok(LayoutState::Valid(layout)) if layout.host_name != *name => {
                format!("the location holds the host {}", layout.host_name)
            }
            Ok(LayoutState::Valid(layout)) => {
                newest_key = newest_key.max(layout.key);
                continue;
            }
            Ok(LayoutState::Foreign) => {
                "the location holds another store, or its encryption differs from `encrypted` in the configuration".into()
            }
            Ok(LayoutState::Corrupt) => format!(
                "the layout is damaged; if this is the right disk, run `rollsync mirror add {name}={location}`"
            ),
            Ok(LayoutState::Missing) => format!(
                "there is no store there. Is it mounted? To initialize an empty disk, run `rollsync mirror add {name}={location}`"
            ),
            Err(error) => host
                .failure_message()
                .unwrap_or_else(|| error.message().into()),
        };
        host.disable(reason);
    }
    newest_key
}

fn list_host_errors(hosts: &[HostConnection]) -> impl DoubleEndedIterator<Item = Error> {
    hosts
        .iter()
        .filter_map(|host| host.check_is_available().err())
}

fn format_host_errors(hosts: &[HostConnection]) -> String {
    let messages = list_host_errors(hosts).map(|error| error.message().to_owned());
    Vec::from_iter(messages).join("; ")
}

fn create_no_usable_host_error(hosts: &[HostConnection]) -> Error {
    let message = format!("no host can be used: {}", format_host_errors(hosts));
    Error::new(ErrorKind::Host, message)
}
