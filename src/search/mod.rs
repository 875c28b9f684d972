//! Fixed-string search, for one pattern or for millions.
//!
//! Build a [`Finder`] once, and use it on any number of texts, from any number of threads.
//!
//! ```
//! use rollsync::search::Finder;
//!
//! let finder = Finder::new(["key", "keyring", "ring"], &Default::default())?;
//! let text = b"a keyring and a key";
//!
//! let matches: Vec<_> = finder.find_all(text).map(|found| (found.pattern, found.start)).collect();
//! assert_eq!(matches, [(1, 2), (0, 16)]);
//! assert_eq!(finder.find_overlapping(text).count(), 4);
//! # Ok::<(), rollsync::Error>(())
//! ```
//!
//! [`Finder::search`] searches a file or reader of any size, in parallel and in bounded memory.

mod batch;
mod boundary;
mod case;
#[allow(missing_docs, reason = "exported only through `internal`")]
pub(crate) mod files;
mod finder;
mod index;
mod input_search;
#[allow(missing_docs, reason = "exported only through `internal`")]
pub(crate) mod lines;
mod matches;
mod options;
mod patterns;
#[allow(missing_docs, reason = "exported only through `internal`")]
pub(crate) mod plan;
mod segments;
mod slice_search;

pub use boundary::Boundary;
pub use finder::Finder;
pub use matches::Match;
pub use options::{Algorithm, FinderOptions};
pub use patterns::Patterns;
pub use slice_search::Matches;
