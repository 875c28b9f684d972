//! `verify`: compares the objects on the hosts with those that the versions require.

use std::collections::HashSet;

use crate::mirror::backend::Folder;
use crate::mirror::error::Result;
use crate::mirror::format::lease::LeaseKind;
use crate::mirror::format::version::VersionKey;
use crate::mirror::store::Store;
use crate::mirror::store::damage::DamageLog;
use crate::mirror::store::finding::Finding;
use crate::mirror::store::history::MarkerState;
use crate::mirror::store::scrub::verify_packs;
use crate::mirror::store::state::StoreState;
use crate::mirror::store::versions::{CheckDepth, find_missing_objects};

const CONFIRMATION_COUNT: usize = 2;

pub(crate) fn verify_store(
    store: &Store,
    depth: CheckDepth,
    on_progress: &mut dyn FnMut(u64, u64),
) -> Result<Vec<Finding>> {
    let state = StoreState::read(store, |index| {
        verify_packs(store, index, |_| depth == CheckDepth::Content, on_progress);
    })?;
    let findings = collect_findings(store, &state, depth);
    let damage = DamageLog::from_index(&state.index);
    drop(state);
    confirm_findings(store, findings, &damage, depth)
}

/// Those of `findings` that later listings show too, given the known `damage`.
///
/// A listing takes time, so it can show a state that concurrent commands never had. A push or forget
/// that was half done in one listing has either finished before the next, or has a lease in it.
pub(super) fn confirm_findings(
    store: &Store,
    mut findings: Vec<Finding>,
    damage: &DamageLog,
    depth: CheckDepth,
) -> Result<Vec<Finding>> {
    let is_unreachable = |finding: &Finding| matches!(finding, Finding::Unreachable { .. });
    // The number of lacking blocks may change meanwhile.
    let to_key = |finding: &Finding| match finding.clone() {
        Finding::Lacking { host, .. } => Finding::Lacking { host, blocks: 0 },
        finding => finding,
    };
    for _ in 0..CONFIRMATION_COUNT {
        if findings.iter().all(is_unreachable) {
            break;
        }
        let earlier_keys: HashSet<Finding> = findings.iter().map(to_key).collect();
        let state = StoreState::read(store, |index| damage.apply_to(index))?;
        findings = collect_findings(store, &state, depth);
        findings
            .retain(|finding| is_unreachable(finding) || earlier_keys.contains(&to_key(finding)));
    }
    Ok(findings)
}

/// All problems in `state`, unreachable hosts first. `depth` applies to manifests and records.
pub(super) fn collect_findings(
    store: &Store,
    state: &StoreState,
    depth: CheckDepth,
) -> Vec<Finding> {
    let history = &state.history;
    let get_host_name = |host_index: usize| store.hosts[host_index].name().to_owned();
    let mut findings: Vec<_> = state
        .index
        .packs
        .iter()
        .filter(|pack| pack.is_damaged && !pack.is_marked_for_deletion)
        .map(|pack| Finding::from_damaged_pack(store, pack))
        .collect();

    let is_forget_running = state.leases.find_oldest_start(LeaseKind::Forget).is_some();
    let is_being_written = |folder, key: &VersionKey| match folder {
        Folder::Forgotten => is_forget_running,
        _ => key
            .run_id()
            .is_some_and(|run_id| state.leases.is_run_active(run_id)),
    };
    let format_path = |host_index: usize, folder, key: &VersionKey| {
        store.hosts[host_index].format_object_path(folder, &key.object_name())
    };
    for (folder, mut keys) in history.replicated_objects() {
        keys.retain(|key| !is_being_written(folder, key));
        for (key, host_indices) in find_missing_objects(store, history, folder, &keys, depth) {
            findings.extend(host_indices.into_iter().map(|host_index| Finding::Damaged {
                host: get_host_name(host_index),
                object: format_path(host_index, folder, key),
            }));
        }
    }

    for (key, copies) in &history.markers {
        if history.records.contains_key(key)
            && history.get_marker_state(key) == MarkerState::Minority
            && !is_forget_running
        {
            findings.extend(copies.iter().map(|copy| Finding::MinorityMarker {
                host: get_host_name(copy.host_index),
                object: format_path(copy.host_index, Folder::Forgotten, key),
                version: key.to_string(),
            }));
        }
    }

    let missing_replicas = state.count_missing_replicas(store.hosts.len());
    for (host, missing_count) in store.hosts.iter().zip(missing_replicas.count_by_host) {
        if missing_count > 0 && host.is_available() {
            findings.push(Finding::Lacking {
                host: host.name().into(),
                blocks: missing_count,
            });
        }
    }

    // This is evaluated last, because a host may fail during the reads above.
    let unreachable_hosts = store.hosts.iter().filter_map(|host| {
        Some(Finding::Unreachable {
            host: host.name().into(),
            reason: host.failure_message()?,
        })
    });
    let lost_files = state.lost_files.iter().cloned();
    unreachable_hosts
        .chain(findings)
        .chain(lost_files)
        .collect()
}
