//! The bytes and names of stored objects, as specified in `docs/store.md`. Nothing here accesses a
//! host.
//!
//! postcard encodes fields and variants by position, so any change to a serialized type in this
//! directory is a new store version.

pub(super) mod block;
pub(super) mod block_delta;
pub(super) mod codec;
mod envelope;
pub(super) mod id;
pub(super) mod index_object;
pub(super) mod layout;
pub(super) mod lease;
pub(super) mod manifest;
pub(super) mod manifest_root;
pub(super) mod pack;
pub(super) mod passphrase;
pub(super) mod piece;
pub(super) mod version;
