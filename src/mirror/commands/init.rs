//! `init`: creates a store, or joins an existing one.

use std::path::Path;

use crate::concurrency::map_concurrently;
use crate::mirror::backend::{Folder, Opener};
use crate::mirror::config::{Config, DEFAULT_REPLICAS, DEFAULT_WEIGHT, Member};
use crate::mirror::error::{Error, ErrorKind, Result};
use crate::mirror::format::id::generate_id;
use crate::mirror::format::layout::{Layout, StoredLayout};
use crate::mirror::format::passphrase::Passphrase;
use crate::mirror::store::connection::{HostConnection, LayoutState, connect_hosts};
use crate::mirror::store::keys::StoreKeys;
use crate::mirror::store::membership::{
    check_no_foreign_objects, check_not_nested, initialize_hosts,
};
use crate::mirror::store::{Store, assign_keys};
use crate::placement::Placement;

/// Whether [`Mirrors::init_with_encryption`](crate::mirror::Mirrors::init_with_encryption)
/// encrypts a new store, and what it expects of an existing one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Encryption {
    /// The store is encrypted with this passphrase. An unencrypted store is not joined, because a
    /// host could pretend to have one.
    Passphrase(Passphrase),
    /// The store is not encrypted.
    Disabled,
    /// Like `Disabled`, except that it refuses a new store with an S3 host, and does not replace the
    /// configuration of an encrypted store.
    Unspecified,
}

pub(crate) fn init_store(
    config_path: &Path,
    replica_count: Option<usize>,
    mut members: Vec<Member>,
    opener: &dyn Opener,
    encryption: &Encryption,
) -> Result<Store> {
    for member in &mut members {
        member.resolve_location(opener)?;
    }
    let was_encrypted = || Config::read(config_path).is_ok_and(|config| config.encrypted);
    if matches!(encryption, Encryption::Unspecified) && was_encrypted() {
        let message = format!(
            "{} is for an encrypted store, so replacing it needs --no-encrypt or a passphrase",
            config_path.display()
        );
        return Err(Error::new(ErrorKind::Passphrase, message));
    }
    // Validates the names and weights before any host is contacted.
    Placement::new(members.iter().map(Member::host))?;
    let mut hosts = connect_hosts(&members, opener);
    let reads = map_concurrently(&hosts, HostConnection::read_stored_layout);
    let stored_layouts = Vec::from_iter(reads.iter().flatten().flatten());
    if stored_layouts.is_empty() {
        // An unreachable host may hold a store.
        reads.into_iter().try_for_each(|read| read.map(drop))?;
        let keys = create_keys(&members, encryption)?;
        return create_store(
            config_path,
            replica_count.unwrap_or(DEFAULT_REPLICAS),
            hosts,
            keys,
        );
    }
    let keys = unlock_keys(&stored_layouts, encryption)?;
    let mut states = Vec::new();
    for (host, read) in hosts.iter_mut().zip(reads) {
        assign_keys(host, &keys);
        states.push(read.ok().map(|read| host.decrypt_layout(read)));
    }
    let layout = find_newest_layout(&hosts, &states)?;
    let config = merge_config(layout.to_config(), replica_count, &members)?;
    join_store(config_path, config, hosts, keys)
}

fn create_keys(members: &[Member], encryption: &Encryption) -> Result<StoreKeys> {
    let s3_member = members
        .iter()
        .find(|member| member.location.starts_with("s3://"));
    match (encryption, s3_member) {
        (Encryption::Passphrase(passphrase), _) => StoreKeys::generate(passphrase),
        (Encryption::Unspecified, Some(member)) => {
            let message = format!(
                "host {} is an S3 bucket, so a new store needs --no-encrypt or a passphrase",
                member.name
            );
            Err(Error::new(ErrorKind::Passphrase, message))
        }
        _ => Ok(StoreKeys::default()),
    }
}

/// The keys of the existing store with `layouts`.
fn unlock_keys(layouts: &[&StoredLayout], encryption: &Encryption) -> Result<StoreKeys> {
    let is_encrypted = layouts.iter().any(|layout| layout.key.is_some());
    match encryption {
        Encryption::Passphrase(passphrase) if is_encrypted => {
            StoreKeys::unlock(layouts, passphrase, None)
        }
        Encryption::Passphrase(_) => Err(Error::other(
            "the hosts hold a store that is not encrypted, but a passphrase was given; to join it anyway, use --no-encrypt",
        )),
        _ if is_encrypted => Err(Error::new(
            ErrorKind::Passphrase,
            "the hosts hold an encrypted store, so it needs a passphrase",
        )),
        _ => Ok(StoreKeys::default()),
    }
}

/// The valid layout with the highest generation. Fails if a host belongs to another store than that
/// layout, or has another name than it was given.
fn find_newest_layout<'a>(
    hosts: &[HostConnection],
    states: &'a [Option<LayoutState>],
) -> Result<&'a Layout> {
    let layouts = states.iter().flatten().filter_map(LayoutState::as_valid);
    let newest = layouts.max_by_key(|layout| layout.generation);
    let newest =
        newest.ok_or_else(|| Error::other("the layout is damaged on each of the hosts"))?;
    for (host, state) in hosts.iter().zip(states) {
        let Some(state) = state else { continue };
        if state.is_of_other_store(&newest.store_id) {
            return Err(host.create_error("the location already holds a host of another store"));
        }
        if let Some(layout) = state
            .as_valid()
            .filter(|layout| layout.host_name != host.name())
        {
            let message = format!(
                "the location already holds the host {} of this store",
                layout.host_name
            );
            return Err(host.create_error(message));
        }
    }
    Ok(newest)
}

fn create_store(
    config_path: &Path,
    replica_count: usize,
    hosts: Vec<HostConnection>,
    keys: StoreKeys,
) -> Result<Store> {
    let config = Config {
        store: generate_id()?,
        generation: 1,
        replicas: replica_count,
        encrypted: keys.wrapped_key.is_some(),
        hosts: hosts.iter().map(|host| host.member.clone()).collect(),
    };
    config.placement().map_err(|error| match hosts.len() {
        1 => error
            .with_prefix(format!(
                "{} has no store to join, and a new one is invalid: ",
                hosts[0].member.location
            ))
            .with_suffix("; add hosts, or lower --replicas"),
        _ => error,
    })?;
    check_not_nested(&config.hosts)?;
    let store = Store::new(config_path, config, hosts, keys);
    store.hosts.iter().try_for_each(check_no_foreign_objects)?;
    initialize_hosts(&store, &Vec::from_iter(0..store.hosts.len()))?;
    store.config.write(config_path)?;
    Ok(store)
}

/// Writes `config`, and opens it with the connections in `given_hosts` only. A location that comes
/// from a host's layout is not contacted before the user can review it.
fn join_store(
    config_path: &Path,
    config: Config,
    mut given_hosts: Vec<HostConnection>,
    keys: StoreKeys,
) -> Result<Store> {
    config.write(config_path)?;
    let take_connection = |member: &Member| {
        let given_host = given_hosts
            .extract_if(.., |host| host.name() == member.name)
            .next();
        match given_host {
            Some(host) => host.with_member(member.clone()),
            None => HostConnection::disabled(member.clone(), "the location was not given to init"),
        }
    };
    let hosts = config.hosts.iter().map(take_connection).collect();
    let mut store = Store::new(config_path, config, hosts, keys);
    // An interrupted init leaves hosts without a layout. Before the first push, such a host cannot
    // be a disk that has lost data.
    let has_no_manifests = |host: &HostConnection| {
        host.list(Folder::Manifests)
            .is_ok_and(|manifests| manifests.is_empty())
    };
    if store.hosts.iter().all(has_no_manifests) {
        let uninitialized_hosts =
            store.select_hosts(|host| matches!(host.read_layout(), Ok(LayoutState::Missing)));
        initialize_hosts(&store, &uninitialized_hosts)?;
        store.flush_hosts()?;
    }
    store.validate_hosts();
    Ok(store)
}

/// Applies the locations of `given_members` to the `config` of an existing store. Fails if they or
/// `replica_count` conflict with it.
fn merge_config(
    mut config: Config,
    replica_count: Option<usize>,
    given_members: &[Member],
) -> Result<Config> {
    for given in given_members {
        let name = &given.name;
        let Some(known) = config.hosts.iter_mut().find(|known| known.name == *name) else {
            return Err(Error::invalid(format!(
                "the existing store has no host {name}; join without it, and then use `rollsync mirror add`"
            )));
        };
        let has_other_weight = given.weight != DEFAULT_WEIGHT && given.weight != known.weight;
        let has_other_zone = given.zone.is_some() && given.zone != known.zone;
        if has_other_weight || has_other_zone {
            return Err(Error::invalid(format!(
                "host {name} has another weight or zone in the existing store; join without --weight and --zone, and then use `rollsync mirror add`"
            )));
        }
        known.location.clone_from(&given.location);
    }
    if replica_count.is_some_and(|count| count != config.replicas) {
        return Err(Error::invalid(format!(
            "the existing store has {} replicas; join without --replicas",
            config.replicas
        )));
    }
    Ok(config)
}
