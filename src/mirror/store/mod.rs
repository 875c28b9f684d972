//! An open store, and the operations on its hosts that several commands share.

pub(super) mod block_copier;
pub(super) mod block_list;
pub(super) mod block_reader;
pub(super) mod block_set;
pub(super) mod cache;
pub(super) mod cache_writer;
pub(super) mod connection;
pub(super) mod content_verifier;
pub(super) mod damage;
pub(super) mod finding;
mod handle;
pub(super) mod history;
pub(super) mod index;
pub(super) mod keys;
pub(super) mod layout;
pub(super) mod leases;
pub(super) mod manifests;
pub(super) mod membership;
pub(super) mod pack_listing;
pub(super) mod pack_writer;
pub(super) mod placement;
pub(super) mod scrub;
pub(super) mod state;
pub(super) mod versions;

pub(super) use handle::{Store, assign_keys};
