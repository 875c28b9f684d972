//! File systems that tests mount inside a [`TestDirectory`](crate::support::TestDirectory).
//!
//! Each constructor returns `None` if the machine cannot mount the file system, which
//! [`check_requirement`](crate::support::check_requirement) reports. Each guard unmounts on drop,
//! so declare it after its `TestDirectory`.

mod fuse;
mod images;
mod passthrough;
mod quirks;
mod self_tests;
mod sshfs;

pub use fuse::mount_quirky;
pub use images::{Disk, FileSystem, mount_exfat};
pub use quirks::{QUOTA_BYTES, Quirk};
pub use sshfs::mount_sshfs;
