//! Compares the hosts' layouts with the configuration, and updates them.

use std::cmp::Ordering;

use super::connection::{HostConnection, LayoutState, query_hosts};
use super::handle::Store;
use crate::mirror::config::Member;
use crate::mirror::error::{Error, Result};
use crate::mirror::format::layout::Layout;

/// Fails if a host's layout is newer than the configuration, or conflicts with it.
pub(crate) fn check_config_is_current(store: &Store) -> Result<()> {
    find_outdated_hosts(store).map(drop)
}

/// Writes the configuration's layout to each reachable host that has an older one. This also
/// upgrades a host from format version 1, and completes a change of the passphrase.
pub(crate) fn publish_layout(store: &Store) -> Result<()> {
    for (host, layout) in find_outdated_hosts(store)? {
        log::debug!("updating the layout of host {}", host.name());
        host.tolerate_disk_full(host.write_layout(&layout)).map_err(|error| {
            error.with_suffix(
                ". Its layout predates an upgrade, or a change of the hosts or the passphrase; `rollsync mirror repair` with full access updates it",
            )
        })?;
    }
    Ok(())
}

/// The hosts whose layouts are outdated, with the new ones. Fails if the configuration is stale.
pub(crate) fn find_outdated_hosts(store: &Store) -> Result<Vec<(&HostConnection, Layout)>> {
    let layouts = query_hosts(&Vec::from_iter(&store.hosts), read_valid_layout);
    // Another command may have changed the passphrase since the store was opened.
    let stored_keys = layouts.iter().flatten().map(|layout| &layout.key);
    let newest_key = stored_keys.fold(&store.keys.wrapped_key, Ord::max);
    let mut outdated_hosts = Vec::new();
    for (host, layout) in store.hosts.iter().zip(&layouts) {
        let Some(layout) = layout else { continue };
        let expected = Layout::from_config(&store.config, host.name(), newest_key.clone());
        check_no_conflict(store, host, layout, &expected)?;
        if *layout != expected || host.has_old_layout() {
            outdated_hosts.push((host, expected));
        }
    }
    Ok(outdated_hosts)
}

fn read_valid_layout(host: &HostConnection) -> Option<Layout> {
    match host.read_layout().ok()? {
        LayoutState::Valid(layout) => Some(layout),
        LayoutState::Corrupt => None,
        LayoutState::Foreign => host.fail_with("the location now holds another store").ok(),
        // Its listings would look like those of an empty host, so it must count as failed.
        LayoutState::Missing => host
            .fail_with("the store has disappeared; the host was removed or unmounted")
            .ok(),
    }
}

/// Fails if the `actual` layout of `host` must not be replaced by the `expected` one.
fn check_no_conflict(
    store: &Store,
    host: &HostConnection,
    actual: &Layout,
    expected: &Layout,
) -> Result<()> {
    let Member { name, location, .. } = &host.member;
    let generation = expected.generation;
    let conflict = match actual.generation.cmp(&generation) {
        Ordering::Greater => format!(
            "the hosts were changed from elsewhere (generation {generation} here, {} on host {name});",
            actual.generation
        ),
        Ordering::Equal if !actual.has_same_placement(expected) => format!(
            "generation {generation} differs from the layout on host {name}. If you edited the file, add 1 to its generation; otherwise"
        ),
        _ => return Ok(()),
    };
    Err(Error::other(format!(
        "{}: {conflict} update the file with `rollsync mirror init -f {name}={location}`",
        store.config_path.display()
    )))
}
