//! rsync's file lists: the encoding of their entries, and the order that numbers them.

mod acl;
mod decoder;
mod encoder;
mod format;
mod list;
mod xattr_sets;

pub(super) use decoder::ListDecoder;
pub(super) use encoder::{ListEncoder, OutgoingEntry};
pub(super) use format::DirectoryScope;
pub(super) use list::{ListEntry, ReceivedList};
pub(super) use xattr_sets::{XattrSet, compute_value_digest, read_requested_numbers};
