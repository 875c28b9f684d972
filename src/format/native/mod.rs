//! rollsync's native signature and delta formats.

mod delta;
pub(crate) mod fields;
pub(crate) mod frame;
mod record;
mod section;
mod signature;

pub(crate) use delta::peek_new_len;
pub(super) use delta::{DeltaWriter, read_delta};
pub(super) use record::detect_file_kind;
pub(super) use section::read_sections;
pub(crate) use section::{Section, SectionKind, SectionOrigin, write_section};
pub(super) use signature::{read_signature, write_signature};
