//! Synchronizes a directory tree with another, locally or over ssh, with rsync's options.
//!
//! ```
//! use rollsync::sync::{Event, Options, Report, Request};
//!
//! # let directory = tempfile::tempdir()?;
//! # let source = directory.path().join("site/");
//! # let copy = directory.path().join("copy");
//! # std::fs::create_dir(&source)?;
//! # std::fs::write(source.join("index.html"), "hello")?;
//! let mut options = Options::archive();
//! options.rules.exclude("*.tmp".as_ref())?;
//! options.report = Report::Changes;
//!
//! let summary = Request::new([&source], &copy).run(&options, |event| {
//!     if let Event::Item(item) = event {
//!         println!("{:?} {}", item.action, item.path.escape_ascii());
//!     }
//! })?;
//! assert_eq!((summary.transfers, summary.failures), (1, 0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "cli")]
pub(crate) mod arguments;
mod chmod;
mod client;
mod content_record;
mod context;
mod digest;
mod error;
mod event;
mod fake_super;
mod file_list;
mod filter;
mod job_limits;
mod line_reader;
mod option_checks;
mod options;
mod receiver;
mod removal;
mod rsync_options;
mod rules;
mod sender;
mod source_reader;
mod symlinks;
pub(crate) mod transport;
mod xattrs;

pub use chmod::Chmod;
pub use client::Request;
pub use error::{Cause, Error};
pub use event::{
    Action, Counts, Differences, Event, Item, Notice, PeerMessage, Problem, Progress, Protocol,
    Severity, Summary,
};
pub use file_list::files_from::FileList;
pub use options::{Append, Backup, Check, Delete, MissingSources, Options, Report};
pub use rsync_options::RsyncOptions;
pub use rules::Rules;
pub(crate) use transport::archive;
pub(crate) use transport::native::server::serve;
pub use transport::remote_transfer::Direction;
pub use transport::rsync::launch::{Daemon, DaemonRoute, IpVersion, Password};

pub use crate::fs::{Kind, Time};
pub use crate::remote::{Host, Shell};
