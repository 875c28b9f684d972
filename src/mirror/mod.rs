//! Versioned backups of files and trees, stored as blocks that are replicated across several hosts.
//!
//! ```
//! use rollsync::mirror::{Access, Member, Mirrors, PullOptions, PushOptions};
//!
//! # let directory = tempfile::tempdir()?;
//! # let path_to = |name: &str| directory.path().join(name).display().to_string();
//! # std::fs::write(path_to("notes.txt"), "hello")?;
//! let hosts = ["a", "b", "c"].map(|name| Member::new(name, path_to(name)));
//! let config = path_to("mirrors.toml");
//! let access = Access::default();
//! let mirrors = Mirrors::init(config.as_ref(), Some(2), hosts.into(), &access)?;
//! let source = path_to("notes.txt");
//! let pushed = mirrors.push("notes", source.as_ref(), &PushOptions::default(), |_| {})?;
//! assert_eq!(pushed.version.number, 1);
//!
//! std::fs::remove_dir_all(path_to("b"))?;
//! let mirrors = Mirrors::open(config.as_ref(), &access)?;
//! let destination = path_to("copy.txt");
//! mirrors.pull("notes", destination.as_ref(), &PullOptions::default(), |_| {})?;
//! assert_eq!(std::fs::read(destination)?, b"hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! That store is not encrypted. For one that is, see [`Mirrors::init_with_encryption`].

// Dependencies point one way: `mirrors` -> `commands` -> `store` -> `format` -> `backend`.
mod backend;
mod commands;
mod config;
mod error;
mod format;
mod mirrors;
mod store;

pub use backend::{Access, Folder, Host, Object, Opener, S3Access, Span};
pub(crate) use backend::{WriteAccess, serve_mirror_client};
pub use commands::diff::{Change, ChangeKind, Comparison};
pub use commands::init::Encryption;
pub use commands::pull::{PullOptions, Pulled};
pub use commands::push::{PushOptions, Pushed};
pub use commands::repack::Tidied;
pub use commands::retention::{KeepReason, RetentionDecision, RetentionPeriod, RetentionPolicy};
pub use commands::status::{HostStatus, Status};
pub use config::{Config, Member};
pub use error::{Error, ErrorKind};
pub use format::block::BLOCK_LEN;
pub use format::passphrase::Passphrase;
pub use format::version::Version;
pub use mirrors::Mirrors;
pub use store::finding::Finding;
pub use store::membership::Dropped;
pub use store::state::Movement;
