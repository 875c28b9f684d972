//! Changes the set of hosts: initializes new hosts, updates the configuration, and removes drained
//! hosts.

use std::path::Path;

use serde::Serialize;

use super::connection::{HostConnection, LayoutState};
use super::handle::Store;
use super::history::{History, MarkerState};
use super::layout::{check_config_is_current, publish_layout};
use super::versions::replicate_markers;
use crate::mirror::backend::{Folder, split_settings};
use crate::mirror::config::{Config, Member};
use crate::mirror::error::{Error, ErrorKind, Result};
use crate::mirror::format::index_object::parse_table_len;
use crate::mirror::format::layout::{LAYOUT_OBJECT_NAME, Layout};
use crate::mirror::format::lease::{Lease, parse_mark_name};
use crate::mirror::format::pack::is_pack_name;
use crate::mirror::format::version::VersionKey;

/// A host that a repair has removed from the store.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Dropped {
    /// The host's name.
    pub name: String,
    /// The host's location.
    pub location: String,
    /// Whether all of the store's objects were deleted from the host. If not, the user must delete
    /// them.
    pub is_cleared: bool,
}

/// Creates the folders and the layout on the hosts with `host_indices`. If two of them are the same
/// location, it deletes the layouts that it has written, and fails.
pub(crate) fn initialize_hosts(store: &Store, host_indices: &[usize]) -> Result<()> {
    for (initialized_count, &host_index) in host_indices.iter().enumerate() {
        let host = &store.hosts[host_index];
        host.call(|backend| backend.create())?;
        if let LayoutState::Valid(layout) = host.read_layout()?
            && layout.host_name != host.name()
        {
            for &initialized_index in &host_indices[..initialized_count] {
                let initialized_host = &store.hosts[initialized_index];
                let _ = initialized_host.delete(Folder::Layout, &[LAYOUT_OBJECT_NAME.into()]);
            }
            return Err(
                host.create_error(format!("same location as the host {}", layout.host_name))
            );
        }
        host.write_layout(&Layout::from_config(
            &store.config,
            host.name(),
            store.keys.wrapped_key.clone(),
        ))?;
    }
    Ok(())
}

/// Replaces the configured hosts with `members`, under the next generation. `update_connections`
/// makes the same change to `store.hosts`. If it fails, the previous hosts are restored.
///
/// The file is written before the layouts. An interrupted run therefore leaves the file newer than
/// the layouts, which the next command updates.
pub(crate) fn update_config(
    store: &mut Store,
    members: Vec<Member>,
    update_connections: impl FnOnce(&mut Store) -> Result<()>,
) -> Result<()> {
    check_config_is_current(store)?;
    let new_config = Config {
        hosts: members,
        generation: store.config.generation + 1,
        ..store.config.clone()
    };
    new_config.placement()?;
    let old_history = History::read(store).unwrap_or_default();
    check_minority_markers(store, &old_history, &new_config)?;
    // Two changes under one generation would make the file and the layouts conflict.
    if store.is_config_file_newer() {
        return Err(Error::other(format!(
            "{}: another command has changed the hosts meanwhile; run this command again",
            store.config_path.display()
        )));
    }
    new_config.write(&store.config_path)?;
    let mut old_config = std::mem::replace(&mut store.config, new_config);
    if let Err(error) = update_connections(store) {
        // A known host that was being reinitialized may already have the new generation.
        if old_config.hosts.len() == store.config.hosts.len() {
            old_config.generation = store.config.generation;
        }
        store.config = old_config;
        store.config.write(&store.config_path)?;
        return Err(error);
    }
    publish_layout(store)?;
    // A majority of the old hosts may be a minority of the new hosts.
    if old_history.forgotten_keys().next().is_some() {
        replicate_markers(store, &History::read(store)?, old_history.forgotten_keys())?;
    }
    store.flush_hosts()
}

/// Fails if a forget marker that is on a minority of the current hosts would be on a majority of
/// those in `new_config`.
fn check_minority_markers(store: &Store, history: &History, new_config: &Config) -> Result<()> {
    for (key, copies) in &history.markers {
        let host_names: Vec<&str> = copies
            .iter()
            .map(|copy| store.hosts[copy.host_index].name())
            .filter(|name| new_config.active_hosts().any(|member| member.name == *name))
            .collect();
        if history.get_marker_state(key) == MarkerState::Minority
            && 2 * host_names.len() > new_config.active_hosts().count()
        {
            let message = format!(
                "this change would forget {key}, whose marker is only on {}; run `rollsync mirror forget {key}`, or delete {} there",
                host_names.join(", "),
                store.hosts[0].format_object_path(Folder::Forgotten, &key.object_name())
            );
            return Err(Error::new(ErrorKind::Host, message));
        }
    }
    Ok(())
}

/// Removes the leaving hosts. The caller has verified that they hold no required data.
pub(crate) fn remove_drained_hosts(store: &mut Store) -> Result<Vec<Dropped>> {
    let remaining_members: Vec<_> = store.config.active_hosts().cloned().collect();
    let mut dropped_hosts = Vec::new();
    if remaining_members.len() < store.hosts.len() {
        update_config(store, remaining_members, |store| {
            for host in store.hosts.extract_if(.., |host| host.is_leaving()) {
                dropped_hosts.push(Dropped {
                    is_cleared: host.is_available() && clear_host(&host).unwrap_or(false),
                    name: host.member.name,
                    location: host.member.location,
                });
            }
            Ok(())
        })?;
    }
    Ok(dropped_hosts)
}

/// Deletes all store objects except packs from `host`. Returns true if it has no packs either.
fn clear_host(host: &HostConnection) -> Result<bool> {
    for folder in Folder::ALL.into_iter().rev() {
        if folder != Folder::Packs {
            host.delete(folder, &classify_objects(host, folder)?.store_names)?;
        }
    }
    Ok(classify_objects(host, Folder::Packs)?
        .store_names
        .is_empty())
}

/// Fails if a folder that the store would use on `host` contains other data.
pub(crate) fn check_no_foreign_objects(host: &HostConnection) -> Result<()> {
    for folder in Folder::ALL {
        let mut objects = classify_objects(host, folder)?;
        if folder == Folder::Layout && matches!(host.read_layout()?, LayoutState::Corrupt) {
            objects.foreign_names.extend(objects.store_names);
        }
        if let Some(name) = objects.foreign_names.first() {
            return Err(host.create_error(format!(
                "{}/{name} is not a store object; use a dedicated directory for the store",
                folder.name()
            )));
        }
    }
    Ok(())
}

/// The object names in one folder, split by whether a store could have written them.
struct ClassifiedObjects {
    store_names: Vec<String>,
    foreign_names: Vec<String>,
}

fn is_store_name(folder: Folder, name: &str) -> bool {
    match folder {
        Folder::Layout => name == LAYOUT_OBJECT_NAME,
        Folder::Packs => is_pack_name(name),
        Folder::Doomed => parse_mark_name(name).is_some(),
        Folder::Index => parse_table_len(name).is_some(),
        Folder::Leases => Lease::from_name(name).is_some(),
        Folder::Manifests | Folder::Versions | Folder::Forgotten => {
            VersionKey::from_object_name(name).is_some()
        }
    }
}

fn classify_objects(host: &HostConnection, folder: Folder) -> Result<ClassifiedObjects> {
    let mut store_names = Vec::new();
    let mut foreign_names = Vec::new();
    for object in host.list_stored(folder)? {
        let name = host.codec.decrypt_name(folder, &object.name);
        match name.filter(|name| is_store_name(folder, name)) {
            Some(name) => store_names.push(name),
            None => foreign_names.push(object.name),
        }
    }
    Ok(ClassifiedObjects {
        store_names,
        foreign_names,
    })
}

/// Fails if one host's location is inside another's, because both would be lost together.
pub(crate) fn check_not_nested(members: &[Member]) -> Result<()> {
    for inner in members {
        if let Some(outer) = members.iter().find(|outer| is_nested(inner, outer)) {
            return Err(Error::invalid(format!(
                "the host {} is inside the host {}",
                inner.name, outer.name
            )));
        }
    }
    Ok(())
}

fn is_nested(inner: &Member, outer: &Member) -> bool {
    let (inner_path, inner_settings) = split_settings(&inner.location);
    let (outer_path, outer_settings) = split_settings(&outer.location);
    inner_settings == outer_settings
        && Path::new(inner_path)
            .strip_prefix(outer_path)
            .is_ok_and(|suffix| suffix.file_name().is_some() && !suffix.starts_with(".."))
}
