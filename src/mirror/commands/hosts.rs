//! `add` and `remove`: change the set of hosts. No block moves until a repair.

use super::status::get_status;
use crate::mirror::backend::Opener;
use crate::mirror::config::Member;
use crate::mirror::error::{Error, Result};
use crate::mirror::format::id::RunId;
use crate::mirror::store::block_copier::BlockCopier;
use crate::mirror::store::connection::{HostConnection, LayoutState};
use crate::mirror::store::history::History;
use crate::mirror::store::membership::{
    check_no_foreign_objects, check_not_nested, initialize_hosts, update_config,
};
use crate::mirror::store::state::{Movement, StoreState};
use crate::mirror::store::versions::{CheckDepth, replicate_versions};
use crate::mirror::store::{Store, assign_keys};

/// Adds `member`, or replaces the host with its name.
pub(crate) fn add_host(
    store: &mut Store,
    mut member: Member,
    opener: &dyn Opener,
) -> Result<Movement> {
    member.resolve_location(opener)?;
    let mut new_host = HostConnection::connect(&member, opener);
    assign_keys(&mut new_host, &store.keys);
    let existing_index = store.find_host(&member.name);
    check_new_host(store, &new_host, existing_index)?;

    let host_index = existing_index.unwrap_or(store.hosts.len());
    let replaced_range = host_index..host_index + usize::from(existing_index.is_some());
    let mut members = store.config.hosts.clone();
    members.splice(replaced_range.clone(), [member]);
    check_not_nested(&members)?;
    update_config(store, members, |store| {
        let replaced_hosts: Vec<_> = store.hosts.splice(replaced_range, [new_host]).collect();
        let result = initialize_hosts(store, &[host_index]);
        if result.is_err() {
            store.hosts.splice(host_index..=host_index, replaced_hosts);
        }
        result
    })?;
    replicate_versions(store, &History::read(store)?, CheckDepth::Presence)?;
    copy_manifest_blocks(store, host_index)?;
    Ok(get_status(store)?.to_repair)
}

/// Gives the host with `host_index` the blocks of all manifests, which every host has.
fn copy_manifest_blocks(store: &Store, host_index: usize) -> Result<()> {
    let state = StoreState::read(store, |_| {})?;
    let numbers = state
        .live_blocks()
        .filter(|&number| !state.is_file_block(number));
    let tasks = numbers.flat_map(|number| state.find_missing_replicas(number));
    let tasks = Vec::from_iter(tasks.filter(|task| task.host_index() == host_index));
    let copier = BlockCopier {
        store,
        index: &state.index,
        placement: &state.placement,
        run_id: RunId::generate()?,
        full_hosts: &[],
    };
    let result = copier.copy_blocks(&tasks, |_, _| {}).map(drop);
    store.hosts[host_index].tolerate_disk_full(result).map(drop)
}

/// Fails if `new_host` holds other data, or is empty and would replace a working host.
fn check_new_host(
    store: &Store,
    new_host: &HostConnection,
    existing_index: Option<usize>,
) -> Result<()> {
    let existing_host = existing_index.map(|host_index| &store.hosts[host_index]);
    let state = new_host.read_layout()?;
    if state.is_of_other_store(&store.config.store) {
        return Err(new_host.create_error("the location already holds another store"));
    }
    if matches!(state, LayoutState::Missing) && !store.hosts.iter().any(HostConnection::is_open) {
        return Err(store
            .no_usable_host_error()
            .with_suffix(". A new host needs one that works"));
    }
    match (state.as_valid(), existing_host) {
        (Some(layout), _) if layout.host_name != new_host.name() => Err(new_host.create_error(
            format!("the location already holds the host {}", layout.host_name),
        )),
        (None, Some(existing_host)) if existing_host.is_open() => Err(existing_host.create_error(
            "the host is in use at this location; to move it, remove it, repair, and then add it again",
        )),
        (None, None) => check_no_foreign_objects(new_host),
        _ => Ok(()),
    }
}

/// Marks the host `name` as leaving.
pub(crate) fn remove_host(store: &mut Store, name: &str) -> Result<Movement> {
    let host_index = store
        .find_host(name)
        .ok_or_else(|| Error::invalid(format!("there is no host {name}")))?;
    let mut members = store.config.hosts.clone();
    members[host_index].leaving = true;
    update_config(store, members, |store| {
        store.hosts[host_index].member.leaving = true;
        Ok(())
    })?;
    Ok(get_status(store)?.to_repair)
}
