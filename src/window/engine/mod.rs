//! The engine of `rollsync window`, independent of input and output formats.
//!
//! A [`Pass`] takes [`Batch`]es of parsed rows, sorts the rows by time within the allowed lateness,
//! and feeds them to an [`Operator`], which writes result rows to a [`RowSink`]. Times are
//! nanoseconds since the Unix epoch, and durations are nanoseconds.
//!
//! The binary calls this code for each row, across the crate boundary. Every function on that path
//! must be generic or `#[inline]`.

mod arrays;
mod batch;
#[cfg(feature = "cli")]
mod calendar;
mod distinct_texts;
mod error;
mod key;
mod key_index;
mod live_clock;
mod measure;
#[cfg(feature = "cli")]
mod measure_set;
#[cfg(feature = "cli")]
mod memory_limit;
mod operator;
mod operators;
mod pass;
mod per_key;
#[cfg(feature = "redis")]
mod redis_limiter;
mod row_list;
mod row_summary;
mod sink;
mod time;

pub use batch::{Batch, BatchBuilder, KEY_SEPARATOR, MISSING_NUMBER, NO_KEY, Row, Span};
#[cfg(feature = "cli")]
pub use calendar::CalendarGrid;
pub use error::{Error, Result};
pub use measure::{Accuracy, AggregateFunction, Measure};
#[cfg(feature = "cli")]
pub use memory_limit::MemoryLimit;
pub use operator::Operator;
pub use operators::best::BestOperator;
pub use operators::burn::{BurnOperator, Condition, Predicate};
pub use operators::hop::HopOperator;
pub use operators::limit::{CompareOperator, ComparisonTotals, LimitOperator, RowLimiter};
pub use operators::roll::RollOperator;
pub use operators::roll_windows::{CountWindows, TimeWindows};
#[cfg(feature = "cli")]
pub use operators::session::SessionOperator;
pub use pass::{DisorderMeter, Pass, PassStats};
pub use per_key::PerKey;
#[cfg(feature = "redis")]
pub use redis_limiter::{RedisError, RedisLimiter, ReplayCheck};
pub use row_list::RowList;
pub use sink::{Cell, EchoedRows, JobRunner, RowSink};
pub use time::SECOND;
#[cfg(feature = "cli")]
pub use time::to_timestamp;
