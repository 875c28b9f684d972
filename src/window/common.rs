//! Parameter validation and helpers shared by all kinds of window.

use std::collections::VecDeque;

use crate::concurrency::prefetch;

/// The error for an invalid length, rate or fraction. Its message states the violated constraint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidWindow(&'static str);

pub(super) fn require(condition: bool, message: &'static str) -> Result<(), InvalidWindow> {
    if condition {
        Ok(())
    } else {
        Err(InvalidWindow(message))
    }
}

pub(super) fn require_nonzero_length(len: u64) -> Result<(), InvalidWindow> {
    require(len > 0, "a window must be longer than 0")
}

/// Whether `time` is before the window of length `len` that ends at `now`.
#[inline]
pub(super) fn is_expired(time: i64, len: u64, now: i64) -> bool {
    now >= time && now.abs_diff(time) >= len
}

/// The earliest time in the window of length `len` that ends at `now`. `len` must not be 0.
#[inline]
pub(super) fn get_window_start(len: u64, now: i64) -> i64 {
    now.saturating_sub_unsigned(len - 1)
}

/// Prefetches the first and last elements of `queue` into the CPU cache.
#[inline(always)]
pub(super) fn prefetch_ends<T>(queue: &VecDeque<T>) {
    if let Some((first, last)) = queue.front().zip(queue.back()) {
        prefetch(first);
        prefetch(last);
    }
}

/// Keys often come from untrusted input, so each map has its own random hash seed.
pub(super) type HashMap<K, V> = hashbrown::HashMap<K, V, foldhash::fast::RandomState>;
