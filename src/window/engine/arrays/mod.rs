//! The states of one measure for all keys, processed a group of rows at a time.
//!
//! Dispatching once per group leaves a short loop for each function. With many keys, the time of a
//! row is proportional to the cache lines that it accesses, so the common functions have compact
//! states, and the states of later rows are prefetched.

mod arena;
mod cells;
mod count_windows;
mod list_forms;
mod pane_queue;
mod pane_queues;
mod row_ring;
mod sharded;
mod states;
mod timed_stacks;
mod value_list;

pub(super) use cells::compute_cells;
pub(super) use count_windows::{CountWindowArray, create_count_window_array};
pub(super) use list_forms::{DistinctForm, QuantileForm};
pub(super) use pane_queue::SinglePane;
pub(super) use pane_queues::{PaneQueueArray, create_pane_queue_array};
pub(super) use row_ring::RowRing;
pub(super) use sharded::ShardedArray;
pub(super) use timed_stacks::TimedStacks;
pub(super) use value_list::{RowCountList, TimedList};
