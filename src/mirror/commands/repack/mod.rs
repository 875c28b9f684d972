//! `repair` and `prune`. Both replace packs in rounds: they copy the blocks to keep, verify the
//! copies, mark the old packs for deletion, list the store again, and only then delete.
//!
//! After marking a pack, a run checks that no manifest requires it, and that the copies which it
//! keeps are not marked. A push, or another repair or prune, checks for marks after its own writes.
//! So of two concurrent runs, at least one sees the other.

mod copy;
mod damage;
mod deletion;
mod eviction;
mod plan;
#[cfg(test)]
mod plan_tests;
mod repacker;
mod summary;
mod surplus;

pub use summary::Tidied;

use self::plan::RepackMode;
use self::repacker::{check_all_hosts_available, run_repack};
use self::surplus::SurplusPolicy;
use super::verify::{collect_findings, confirm_findings};
use crate::mirror::error::Result;
use crate::mirror::store::Store;
use crate::mirror::store::cache_writer::rebuild_caches;
use crate::mirror::store::finding::Finding;
use crate::mirror::store::history::History;
use crate::mirror::store::layout::{check_config_is_current, publish_layout};
use crate::mirror::store::leases::Leases;
use crate::mirror::store::membership::remove_drained_hosts;
use crate::mirror::store::state::StoreState;
use crate::mirror::store::versions::{CheckDepth, delete_versions, replicate_versions};

pub(crate) fn repair_store(
    store: &mut Store,
    on_progress: &mut dyn FnMut(u64, u64),
) -> Result<Tidied> {
    publish_layout(store)?;
    let copied_records = replicate_versions(store, &History::read(store)?, CheckDepth::Content)?;
    let (mut summary, damage) =
        run_repack(store, RepackMode::Repair, SurplusPolicy::Cheap, on_progress)?;
    summary.copied_records = copied_records;
    rebuild_caches(store);

    let state = StoreState::read(store, |index| damage.apply_to(index))?;
    let findings = collect_findings(store, &state, CheckDepth::Presence);
    drop(state);
    let findings = confirm_findings(store, findings, &damage, CheckDepth::Presence)?;
    let is_unreachable_leaving_host = |finding: &Finding| {
        matches!(finding, Finding::Unreachable { host, .. }
            if store.find_host(host).is_some_and(|host_index| store.hosts[host_index].is_leaving()))
    };
    if findings.iter().all(is_unreachable_leaving_host) {
        summary.dropped_hosts = remove_drained_hosts(store)?;
    } else {
        summary.findings = findings;
    }
    Ok(summary)
}

pub(crate) fn prune_store(store: &Store, on_progress: &mut dyn FnMut(u64, u64)) -> Result<Tidied> {
    run_prune(store, SurplusPolicy::Bounded, on_progress)
}

/// A prune that also frees every surplus replica.
pub(crate) fn compact_store(
    store: &Store,
    on_progress: &mut dyn FnMut(u64, u64),
) -> Result<Tidied> {
    run_prune(store, SurplusPolicy::All, on_progress)
}

fn run_prune(
    store: &Store,
    surplus_policy: SurplusPolicy,
    on_progress: &mut dyn FnMut(u64, u64),
) -> Result<Tidied> {
    check_all_hosts_available(store)?;
    publish_layout(store)?;
    // Once this prune holds its own lease, the lock no longer shows which commands were killed.
    Leases::list(store).delete_expired(store);
    let copied_records = replicate_versions(store, &History::read(store)?, CheckDepth::Presence)?;
    let (mut summary, _) = run_repack(store, RepackMode::Prune, surplus_policy, on_progress)?;
    summary.copied_records = copied_records;

    // The earlier listings are stale: a push may have written its record since.
    let history = History::read(store)?;
    check_config_is_current(store)?;
    check_all_hosts_available(store)?;
    let obsolete_keys = history
        .stored_keys()
        .filter(|key| !history.is_retained(key));
    delete_versions(store, &history, obsolete_keys)?;
    rebuild_caches(store);
    Ok(summary)
}
