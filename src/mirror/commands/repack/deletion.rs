//! Removes packs in two phases: one round marks a pack for deletion, and a later round deletes it.

use std::collections::HashSet;

use super::plan::{PackState, Plan};
use super::summary::Tidied;
use crate::concurrency::map_ordered;
use crate::fs::Time;
use crate::mirror::backend::Folder;
use crate::mirror::error::Result;
use crate::mirror::format::lease::{LeaseKind, format_mark_timestamp, parse_mark_name};
use crate::mirror::store::Store;
use crate::mirror::store::connection::HostConnection;
use crate::mirror::store::index::{BlockIndex, Pack};
use crate::mirror::store::state::StoreState;

const CONCURRENT_MARK_WRITES: usize = 32;

/// The packs on the host with `host_index` to which `plan` assigns `state`.
fn select_packs<'a>(
    index: &'a BlockIndex,
    plan: &Plan,
    host_index: usize,
    state: PackState,
) -> Vec<&'a Pack> {
    index
        .packs
        .iter()
        .zip(&plan.pack_states)
        .filter(|&(pack, &pack_state)| pack.host_index == host_index && pack_state == state)
        .map(|(pack, _)| pack)
        .collect()
}

fn collect_names(packs: &[&Pack]) -> Vec<String> {
    packs.iter().map(|pack| pack.name().into()).collect()
}

/// Withdraws from `plan` the deletion of the unreferenced blocks that a running push of a stream may
/// rely on, because it started before they were marked. Such a push cannot upload them again.
/// Returns the length of their packs.
pub(super) fn postpone_deletions(store: &Store, state: &StoreState, plan: &mut Plan) -> u64 {
    let Some(start_seconds) = state.leases.find_oldest_start(LeaseKind::StreamPush) else {
        return 0;
    };
    let mut postponed_bytes = 0;
    let mut timestamps = Vec::new();
    for replica in &state.index.replicas {
        let pack = state.index.get_pack(replica);
        let pack_state = &mut plan.pack_states[replica.pack_index()];
        if *pack_state != PackState::Delete || state.is_live[replica.block_number as usize] {
            continue;
        }
        let mark_seconds = state.marks.get_mark_seconds(pack.name());
        if mark_seconds.is_none_or(|seconds| seconds >= start_seconds) {
            *pack_state = PackState::Protected;
            postponed_bytes += pack.object.len;
        }
        if mark_seconds.is_none() {
            timestamps.push((
                pack.host_index,
                format_mark_timestamp(pack.name(), Time::now().seconds),
            ));
        }
    }
    let write_timestamp = |index: usize| {
        let (host_index, name) = &timestamps[index];
        store.hosts[*host_index].try_write(Folder::Doomed, name, &[&[]])
    };
    map_ordered(
        timestamps.len(),
        CONCURRENT_MARK_WRITES,
        write_timestamp,
        |results| results.count(),
    );
    postponed_bytes
}

/// Deletes the packs in [`PackState::Delete`] from the hosts with `host_indices`, and counts them
/// in `summary`. Returns the names of the packs that remain on any host.
pub(super) fn delete_packs<'a>(
    store: &Store,
    host_indices: &[usize],
    index: &'a BlockIndex,
    plan: &Plan,
    summary: &mut Tidied,
) -> Result<HashSet<&'a str>> {
    let mut remaining_packs: HashSet<(usize, &str)> = index
        .packs
        .iter()
        .map(|pack| (pack.host_index, pack.name()))
        .collect();
    for &host_index in host_indices {
        let packs = select_packs(index, plan, host_index, PackState::Delete);
        store.hosts[host_index].delete(Folder::Packs, &collect_names(&packs))?;
        for pack in packs {
            remaining_packs.remove(&(host_index, pack.name()));
            summary.deleted_packs += 1;
            summary.deleted_bytes += pack.object.len;
        }
    }
    Ok(remaining_packs.into_iter().map(|(_, name)| name).collect())
}

/// Deletes the marks that name none of `remaining_packs` from the hosts with `host_indices`.
pub(super) fn delete_stale_marks(
    store: &Store,
    host_indices: &[usize],
    state: &StoreState,
    remaining_packs: &HashSet<&str>,
) -> Result<()> {
    // A mark must outlive its pack, and a host that was not listed may still have the pack.
    if !(0..store.hosts.len()).all(|host_index| state.index.is_host_indexed(host_index)) {
        return Ok(());
    }
    let is_stale = |name: &&String| {
        parse_mark_name(name).is_some_and(|(pack_name, _)| !remaining_packs.contains(pack_name))
    };
    for &host_index in host_indices {
        let names = state.marks.names_by_host[host_index].iter().flatten();
        let stale_marks = Vec::from_iter(names.filter(is_stale).cloned());
        store.hosts[host_index].delete(Folder::Doomed, &stale_marks)?;
    }
    Ok(())
}

/// Marks the packs in [`PackState::Mark`] on the hosts with `host_indices`. Returns their number.
pub(super) fn mark_packs(
    store: &Store,
    host_indices: &[usize],
    index: &BlockIndex,
    plan: &Plan,
) -> Result<usize> {
    let mut marked_count = 0;
    for &host_index in host_indices {
        let names = collect_names(&select_packs(index, plan, host_index, PackState::Mark));
        mark_packs_of_host(store, host_index, &names)?;
        marked_count += names.len();
    }
    Ok(marked_count)
}

/// Writes the marks `names` to the host with `owner_index`, or to all other hosts if that is full.
fn mark_packs_of_host(store: &Store, owner_index: usize, names: &[String]) -> Result<()> {
    let owner = &store.hosts[owner_index];
    let owner_result = write_marks(owner, names);
    if owner.tolerate_disk_full(owner_result.clone())? {
        return Ok(());
    }
    log::debug!(
        "host {} is full; marking its packs on the other hosts",
        owner.name()
    );
    let mut is_marked = false;
    for (host_index, host) in store.hosts.iter().enumerate() {
        if host_index != owner_index && host.accepts_writes() {
            is_marked |= host.tolerate_disk_full(write_marks(host, names))?;
        }
    }
    if is_marked { Ok(()) } else { owner_result }
}

fn write_marks(host: &HostConnection, names: &[String]) -> Result<()> {
    map_ordered(
        names.len(),
        CONCURRENT_MARK_WRITES,
        |name_index| host.write_marker(Folder::Doomed, &names[name_index]),
        |results| results.collect(),
    )
}
