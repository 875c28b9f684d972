//! `passphrase`: encrypts the master key with a new passphrase. No other object changes.

use crate::mirror::error::Result;
use crate::mirror::format::passphrase::Passphrase;
use crate::mirror::store::Store;
use crate::mirror::store::layout::{check_config_is_current, find_outdated_hosts};

pub(crate) fn change_passphrase(store: &mut Store, passphrase: &Passphrase) -> Result<()> {
    let check_hosts = |store: &Store| {
        let mut active_hosts = store.hosts.iter().filter(|host| !host.is_leaving());
        active_hosts.try_for_each(|host| host.check_is_available())
    };
    // This also learns of a change since the store was opened.
    store.validate_hosts();
    check_config_is_current(store)?;
    check_hosts(store).map_err(|error| {
        error.with_suffix(". A change of the passphrase needs every host, or the old one would still open the store")
    })?;
    let old_keys = store.keys.clone();
    store.keys.set_passphrase(passphrase)?;
    let write_layouts = || {
        for (host, layout) in find_outdated_hosts(store)? {
            host.write_layout(&layout)?;
        }
        check_hosts(store)
    };
    write_layouts().map_err(|error| {
        store.keys = old_keys;
        error.with_suffix(". Some hosts may have the new passphrase already; keep both until this command succeeds")
    })
}
