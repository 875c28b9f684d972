//! The native and librsync file formats of signatures and deltas, as specified in
//! `docs/formats.md`.

pub(crate) mod compression_buffer;
mod decode_error;
mod decoder;
mod encoder;
mod incompressible;
mod librsync;
mod native;
mod stream;
mod types;

pub(crate) use decode_error::{DecodeError, check_range};
pub(crate) use decoder::Decoder;
pub(crate) use encoder::{DeltaEncoding, write_delta, write_signature};
pub(crate) use librsync::{get_min_strong_len, get_rdiff_params};
pub(crate) use native::{
    Section, SectionKind, SectionOrigin, fields, frame, peek_new_len, write_section,
};
pub use types::Format;
pub(crate) use types::MAX_FILE_LEN;
