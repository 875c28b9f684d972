//! The storage backends of a mirror: a local directory, a directory over ssh, and an S3 bucket.
//!
//! Each backend implements [`Host`]. [`Access`] chooses one from the syntax of a location.

mod access;
mod directory;
mod host;
mod location;
mod object;
#[cfg(feature = "s3")]
mod s3;
mod s3_access;
mod ssh;

pub use access::Access;
pub use host::{Host, Opener};
pub(super) use location::{is_local_location, split_settings};
pub use object::{Folder, Object, Span};
pub(super) use object::{MAX_OBJECT_LEN, compute_crc32, is_valid_name};
pub use s3_access::S3Access;
pub(crate) use ssh::{WriteAccess, serve_mirror_client};
