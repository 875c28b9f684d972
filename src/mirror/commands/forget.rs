//! `forget`: writes the markers that let a prune delete versions.
//!
//! A version is forgotten once more than half of the hosts have its marker, so neither one faulty
//! host nor a forget that is killed early deletes anything.

use crate::concurrency::{map_concurrently, map_ordered};
use crate::mirror::backend::Folder;
use crate::mirror::error::{Error, ErrorKind, Result};
use crate::mirror::format::id::RunId;
use crate::mirror::format::lease::LeaseKind;
use crate::mirror::format::version::VersionKey;
use crate::mirror::store::Store;
use crate::mirror::store::history::History;
use crate::mirror::store::layout::check_config_is_current;
use crate::mirror::store::leases::run_with_lease;
use crate::mirror::store::versions::{delete_versions, replicate_markers};

/// The number of markers in flight to each host.
const MAX_CONCURRENT_WRITES: usize = 32;

pub(crate) fn forget_versions(store: &Store, selectors: &[impl AsRef<str>]) -> Result<()> {
    check_config_is_current(store)?;
    let history = History::read(store)?;
    let keys: Vec<VersionKey> = selectors
        .iter()
        .map(|selector| find_key(&history, selector.as_ref()))
        .collect::<Result<_>>()?;
    forget_keys(store, &history, &keys)
}

pub(super) fn forget_keys(store: &Store, history: &History, keys: &[VersionKey]) -> Result<()> {
    run_with_lease(store, LeaseKind::Forget, RunId::generate()?, || {
        write_markers(store, history, keys)
    })
}

fn write_markers(store: &Store, history: &History, keys: &[VersionKey]) -> Result<()> {
    let writable_hosts = store.writable_hosts();
    if history.is_majority(writable_hosts.len()) {
        // A host whose write fails records the failure, and is not counted below.
        map_concurrently(&writable_hosts, |host| {
            let write_marker =
                |index: usize| host.write_marker(Folder::Forgotten, &keys[index].object_name());
            map_ordered(keys.len(), MAX_CONCURRENT_WRITES, write_marker, |results| {
                results.collect::<Result<()>>()
            })
        });
    }
    let writable_count = store.writable_hosts().len();
    if history.is_majority(writable_count) {
        return Ok(());
    }

    // A full host may reject even an empty marker, but can still delete the version.
    let voters = store.hosts.iter().filter(|host| !host.is_leaving());
    let voter_count = voters.clone().count();
    let full_count = voters.filter(|host| host.is_disk_full()).count();
    if writable_count + full_count == voter_count {
        log::debug!("{full_count} hosts are too full for markers; deleting the versions instead");
        delete_versions(store, history, keys.iter())?;
        // The markers may fit now. They keep the versions' numbers from being reused.
        return replicate_markers(store, &History::read(store)?, keys.iter());
    }
    let message = format!(
        "forget needs more than half of the {voter_count} hosts, and only {writable_count} can be used: {}",
        store.format_host_errors()
    );
    Err(Error::new(ErrorKind::Host, message))
}

/// The key for `selector`. A version that is already forgotten is accepted, so forget is
/// idempotent.
fn find_key(history: &History, selector: &str) -> Result<VersionKey> {
    if !selector.contains('@') {
        return Err(Error::invalid(format!(
            "specify which version to forget, as in {selector}@1, or which to keep, as in --keep-last 3"
        )));
    }
    match history.resolve_selector(selector) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let marked_key = history
                .markers
                .keys()
                .find(|key| key.is_selected_by(selector));
            marked_key.cloned().ok_or(error)
        }
        result => result,
    }
}
