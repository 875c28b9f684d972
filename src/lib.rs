//! Verified file sync, binary deltas and mirrors, fixed-string search, and sliding windows.
//!
//! | for | see |
//! |---|---|
//! | signatures and deltas | [`signature`], [`delta`](delta()), [`patch`], [`diff`] and [`inspect`] |
//! | deltas between directories | [`tree`] |
//! | copying trees as rsync does, here or over ssh | [`sync`], and [`serve`](serve()) for the remote end |
//! | versions on several hosts | [`mirror`], and [`placement`] for rendezvous hashing |
//! | finding any number of fixed strings | [`search`] |
//! | sliding windows, limiters and breakers | [`window`], and [`hash`] for the rolling sums |
//!
//! The features `cli`, `redis` and `s3` are on by default. The library needs none of them, but for
//! shared limiters and for mirror hosts on S3.
//!
//! # Deltas
//!
//! Whoever has the old file makes a [`Signature`] of it. Whoever has the new file makes a
//! [`delta`](delta()) from that signature. [`patch`] then turns the old file into the new one, and
//! checks the result.
//!
//! ```
//! use rollsync::{Signature, delta, patch};
//!
//! let old = b"Sphinx of black quartz, judge my vow. ".repeat(1000);
//! let new = [b"A new first line.\n", &old[..]].concat();
//!
//! let signature = Signature::of(&old, &Default::default())?;
//! let mut changes = Vec::new();
//! delta(&signature, &new, &mut changes, &Default::default())?;
//! assert!(changes.len() < 120);
//!
//! let mut rebuilt = Vec::new();
//! patch(&old, &changes, &mut rebuilt, &Default::default())?;
//! assert_eq!(rebuilt, new);
//! # Ok::<(), rollsync::Error>(())
//! ```
//!
//! Every verb reads an [`Input`] (a slice, path, file or reader) and writes an [`Output`] (a path,
//! file or writer). Work on more than a megabyte runs on the current [`rayon`] pool, and the bytes
//! that come out never depend on its size.

mod api;
mod concurrency;
mod delta;
mod error;
mod format;
mod fs;
pub mod hash;
pub mod mirror;
pub mod placement;
mod printable;
mod remote;
pub mod search;
mod serve;
pub mod sync;
mod transform;
pub mod tree;
pub mod window;

pub use api::*;
pub use delta::{MAX_BLOCK_SIZE, Op, Signature, StrongHash, Tally, WeakSum};
pub use error::{Error, ErrorKind, FileKind, Result};
pub use format::Format;
pub use fs::{Input, Output};
pub use printable::Printable;
pub use serve::{ServeOptions, serve};
pub use transform::TransformCounts;

/// What is shared with the binary. It is no part of the library's interface.
#[doc(hidden)]
pub mod internal {
    pub use crate::concurrency::{
        ObjectPool, Queue, ResultSender, Sequencer, Workers, get_thread_count,
    };
    pub use crate::delta::change_map::{ChangeMap, ChangeRegion};
    pub use crate::fs::{Blocking, FdBudget, Lines, enlarge_pipe_buffer, read_full};
    pub use crate::hash::simd::level as simd_level;
    pub use crate::placement::load::{HostChange, HostLoad, LoadCounter};
    #[cfg(feature = "cli")]
    pub use crate::sync::arguments::{
        ArgumentError, DisplayOptions, DurationError, Environment, InfoWord, RsyncArguments,
        Settings, is_server_request, parse_duration,
    };
    pub use crate::sync::transport::rsync::launch::{RsyncServer, ServerRequest};
    pub use crate::sync::transport::rsync::session::ServerReporter;
    pub use crate::tree::any_file::{AnyInspection, inspect_any_file};

    /// Line-oriented search of one input.
    pub mod lines {
        pub use crate::search::lines::*;
    }

    /// The patterns, plan and file traversal of a multi-file search.
    pub mod search {
        pub use crate::search::files::*;
        pub use crate::search::plan::*;
    }

    /// The engine of `rollsync window`.
    pub mod window {
        pub use crate::window::engine::*;
    }
}
