//! Counts the `Remove` and `FindMarker` requests that the sender has yet to answer.

use std::sync::{Condvar, Mutex, PoisonError};

use crate::concurrency::lock_mutex;
use crate::sync::context::SessionContext;
use crate::sync::error::Error;
use crate::sync::receiver::TICK_INTERVAL;

#[derive(Default)]
pub(super) struct PendingReplies {
    state: Mutex<ReplyState>,
    answered: Condvar,
}

#[derive(Default)]
struct ReplyState {
    pending_count: u64,
    is_marker_found: bool,
}

impl PendingReplies {
    /// Call this before the request is sent.
    pub(super) fn add_request(&self) {
        lock_mutex(&self.state).pending_count += 1;
    }

    pub(super) fn record_reply(&self, is_marker_found: bool) {
        let mut state = lock_mutex(&self.state);
        state.pending_count = state.pending_count.saturating_sub(1);
        state.is_marker_found |= is_marker_found;
        self.answered.notify_one();
    }

    /// Blocks until no request is pending. Returns true if a marker was found since the last call.
    pub(super) fn wait_for_all(&self, context: &SessionContext) -> Result<bool, Error> {
        let mut state = lock_mutex(&self.state);
        while state.pending_count > 0 {
            context.check_cancelled()?;
            (state, _) = (self.answered)
                .wait_timeout(state, TICK_INTERVAL)
                .unwrap_or_else(PoisonError::into_inner);
        }
        Ok(std::mem::take(&mut state.is_marker_found))
    }
}
