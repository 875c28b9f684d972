//! Limiters and panes that several machines share through a Redis server.
//!
//! Times are in microseconds, because keys expire by the server's clock, and within ±2^53, because
//! Lua numbers are doubles. Each call is one atomic round trip on a connection that the caller
//! supplies.
//!
//! ```no_run
//! use rollsync::window::control::Rate;
//! use rollsync::window::redis::{Client, SharedLimiter};
//!
//! let mut connection = Client::open("redis://127.0.0.1/")?.get_connection()?;
//! let logins = SharedLimiter::log("logins", Rate::new(5, 60_000_000)?);
//! let now = 1_800_000_000_000_000;
//! if logins.acquire(&mut connection, b"ann", now)?.is_allowed() {
//!     // Check the password.
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod command;
mod limiter;
mod panes;

pub use limiter::SharedLimiter;
pub use panes::{Counting, PaneTotals, SharedPanes};
pub use redis::{Client, Connection, ConnectionLike, RedisError, RedisResult};
