//! Keyed windows in event time, for events that have their own timestamps.
//!
//! [`Hopping`] and [`Sessions`] require events sorted by time. [`Lenient`] wraps either to accept
//! events in any order, up to an allowed lateness.
//!
//! ```
//! use rollsync::window::event::{Hopping, Lenient, Regular};
//! use rollsync::window::stream::{Sum, TwoStack};
//!
//! let minutes = Hopping::new(Regular::tumbling(60)?, TwoStack::new(Sum));
//! let mut bytes = Lenient::new(minutes, 30);
//! let mut closed = Vec::new();
//! let mut on_close = |window, host: &&'static str, sum: i128| closed.push((window, *host, sum));
//!
//! bytes.push(10, "a", 100_u64, &mut on_close).unwrap();
//! bytes.push(70, "a", 5, &mut on_close).unwrap();
//! bytes.push(50, "a", 20, &mut on_close).unwrap();
//! assert!(bytes.push(39, "a", 1, &mut on_close).is_err());
//! bytes.finish(&mut on_close);
//! assert_eq!(closed, [(0..60, "a", 120), (60..120, "a", 5)]);
//! # Ok::<(), rollsync::window::InvalidWindow>(())
//! ```

mod dedup;
mod grid;
mod hopping;
mod lateness;
mod pane_cursor;
mod session;
mod windows;

pub use dedup::Dedup;
pub use grid::{Grid, Regular};
pub use hopping::Hopping;
pub use lateness::{Late, Lenient, Reorder};
pub(crate) use pane_cursor::{ClosedWindow, PaneCursor};
pub use session::Sessions;
pub use windows::{EventWindows, OutputOf};
