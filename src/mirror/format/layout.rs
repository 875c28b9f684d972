//! The layout: each host's copy of the configuration, from which a client can discover all hosts.
//!
//! A client reads the layout before any other object, so only the layout's format version keeps an
//! old client from treating the objects of a newer store as damage.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::codec::Codec;
use super::envelope::{FORMAT_VERSION, Magic, serialize_value, unwrap_payload, wrap_payload};
use super::passphrase::WrappedKey;
use crate::mirror::config::{Config, Member};

const MAGIC: &Magic = b"\x89RSL";
pub(crate) const LAYOUT_OBJECT_NAME: &str = "current";
pub(crate) const MAX_LAYOUT_LEN: u64 = 16 << 20;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub(crate) store_id: String,
    /// The name of the host that stores this copy.
    pub(crate) host_name: String,
    pub(crate) generation: u64,
    replica_count: usize,
    hosts: Vec<LayoutHost>,
    /// Present if the store is encrypted. It is stored outside of the encrypted fields.
    #[serde(skip)]
    pub(crate) key: Option<WrappedKey>,
}

/// A layout as a host stores it, before decryption.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredLayout {
    pub(crate) key: Option<WrappedKey>,
    body: Vec<u8>,
    #[serde(skip)]
    pub(crate) is_version_1: bool,
}

/// The stored form of a [`Member`].
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct LayoutHost {
    name: String,
    location: String,
    weight: u32,
    zone: Option<String>,
    is_leaving: bool,
}

pub(crate) enum LayoutError {
    Corrupt,
    UnsupportedVersion(u8),
}

/// The context of a layout's encryption. It covers `key`, so a host cannot replace that.
fn build_context(key: &Option<WrappedKey>) -> Vec<u8> {
    [&MAGIC[..], &serialize_value(key)].concat()
}

impl StoredLayout {
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, LayoutError> {
        match unwrap_payload(MAGIC, bytes) {
            Some((1, payload)) => Ok(Self {
                key: None,
                body: payload.into(),
                is_version_1: true,
            }),
            Some((FORMAT_VERSION, payload)) => {
                postcard::from_bytes(payload).map_err(|_| LayoutError::Corrupt)
            }
            Some((0, _)) | None => Err(LayoutError::Corrupt),
            Some((version, _)) => Err(LayoutError::UnsupportedVersion(version)),
        }
    }

    /// Returns `None` unless the layout was written with `codec`.
    pub(crate) fn decrypt(&self, codec: &Codec) -> Option<Layout> {
        if self.key.is_some() != codec.is_encrypted() {
            return None;
        }
        let body = codec.decrypt_object(&build_context(&self.key), &self.body)?;
        Some(Layout {
            key: self.key.clone(),
            ..postcard::from_bytes(&body).ok()?
        })
    }
}

impl Layout {
    /// The layout that `config` prescribes for the host `host_name`.
    pub(crate) fn from_config(config: &Config, host_name: &str, key: Option<WrappedKey>) -> Self {
        let hosts = config.hosts.iter().cloned().map(|member| LayoutHost {
            name: member.name,
            location: member.location,
            weight: member.weight,
            zone: member.zone,
            is_leaving: member.leaving,
        });
        Self {
            store_id: config.store.clone(),
            host_name: host_name.into(),
            generation: config.generation,
            replica_count: config.replicas,
            hosts: hosts.collect(),
            key,
        }
    }

    pub(crate) fn to_config(&self) -> Config {
        let hosts = self.hosts.iter().cloned().map(|host| Member {
            name: host.name,
            location: host.location,
            weight: host.weight,
            zone: host.zone,
            leaving: host.is_leaving,
        });
        Config {
            store: self.store_id.clone(),
            generation: self.generation,
            replicas: self.replica_count,
            encrypted: self.key.is_some(),
            hosts: hosts.collect(),
        }
    }

    pub(crate) fn encode(&self, codec: &Codec) -> Vec<u8> {
        let stored = StoredLayout {
            key: self.key.clone(),
            body: codec.encrypt_object(&build_context(&self.key), serialize_value(self)),
            is_version_1: false,
        };
        wrap_payload(MAGIC, &serialize_value(&stored))
    }

    /// Returns true if both layouts assign every block to the same hosts. Locations are ignored,
    /// because two clients may reach one host by different addresses.
    pub(crate) fn has_same_placement(&self, other: &Self) -> bool {
        let [own_hosts, other_hosts] = [self, other].map(|layout| {
            layout
                .hosts
                .iter()
                .map(|host| (&host.name, host.weight, &host.zone, host.is_leaving))
                .collect::<BTreeSet<_>>()
        });
        self.replica_count == other.replica_count && own_hosts == other_hosts
    }
}
