//! The keys of an open store, and how a passphrase unlocks them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::mirror::error::{Error, ErrorKind, Result};
use crate::mirror::format::codec::{Codec, Key};
use crate::mirror::format::layout::StoredLayout;
use crate::mirror::format::passphrase::{Passphrase, WrappedKey, generate_master_key};

/// The default is for an unencrypted store.
#[derive(Clone, Default)]
pub(crate) struct StoreKeys {
    pub(super) codec: Arc<Codec>,
    master_key: Option<Key>,
    /// The newest authentic value that was seen.
    pub(crate) wrapped_key: Option<WrappedKey>,
}

impl StoreKeys {
    fn new(master_key: Key, wrapped_key: WrappedKey) -> Self {
        Self {
            codec: Codec::from_master_key(&master_key).into(),
            master_key: Some(master_key),
            wrapped_key: Some(wrapped_key),
        }
    }

    pub(crate) fn generate(passphrase: &Passphrase) -> Result<Self> {
        let master_key = generate_master_key()?;
        let wrapped_key = WrappedKey::new(&master_key, passphrase, 0)?;
        Ok(Self::new(master_key, wrapped_key))
    }

    /// Decrypts the master key in one of `layouts`, which must be of the store `store_id` if that is
    /// given. The hosts have different values while a change of the passphrase is incomplete.
    pub(crate) fn unlock(
        layouts: &[&StoredLayout],
        passphrase: &Passphrase,
        store_id: Option<&str>,
    ) -> Result<Self> {
        let mut layouts_by_key = BTreeMap::<&WrappedKey, Vec<&StoredLayout>>::new();
        for layout in layouts {
            if let Some(key) = &layout.key {
                layouts_by_key.entry(key).or_default().push(layout);
            }
        }
        // Each attempt is slow, so the most frequent value is first.
        let mut candidates = Vec::from_iter(layouts_by_key);
        candidates.sort_by_key(|(_, layouts)| Reverse(layouts.len()));
        let mut message = "the passphrase is wrong";
        for (wrapped_key, layouts) in candidates {
            let Some(master_key) = wrapped_key.decrypt(passphrase)? else {
                continue;
            };
            let keys = Self::new(master_key, wrapped_key.clone());
            let mut decrypted = layouts
                .iter()
                .filter_map(|layout| layout.decrypt(&keys.codec));
            if decrypted.any(|layout| store_id.is_none_or(|id| layout.store_id == id)) {
                return Ok(keys);
            }
            message = "the passphrase opens another store than the one in the configuration";
        }
        Err(Error::new(ErrorKind::Passphrase, message))
    }

    /// Encrypts the master key with `passphrase`, as the successor of the current value.
    pub(crate) fn set_passphrase(&mut self, passphrase: &Passphrase) -> Result<()> {
        let (Some(master_key), Some(current)) = (&self.master_key, &self.wrapped_key) else {
            return Err(Error::invalid(
                "the store is not encrypted, and only `rollsync mirror init` can choose that; push the data to a new store",
            ));
        };
        let revision = current.revision.saturating_add(1);
        self.wrapped_key = Some(WrappedKey::new(master_key, passphrase, revision)?);
        Ok(())
    }
}
