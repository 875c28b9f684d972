//! The manifest of a tree delta, which is the content of its Tree section. `docs/trees.md`
//! specifies the encoding.

mod columns;
mod decode;
mod encode;
mod model;
mod stored;

pub(super) use encode::encode_manifest;
pub(super) use model::{
    Attributes, Digests, Entry, FileSource, Manifest, NewContent, NewEntry, OldEntry,
};
pub use model::{Change, ChangeCounts};
pub(super) use stored::StoredManifest;
