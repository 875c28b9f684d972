//! Session windows.

use std::borrow::Borrow;
use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::hash::Hash;
use std::ops::Range;

use indexmap::IndexMap;

use super::windows::{EventWindows, OutputOf};
use crate::concurrency::prefetch_entries;
use crate::window::common::{InvalidWindow, is_expired, require_nonzero_length};
use crate::window::stream::{Accepts, Summary};

/// Groups the events of each key into sessions, in which consecutive events are less than `gap`
/// apart. A session's time range is from its first event to one unit after its last.
///
/// ```
/// use rollsync::window::event::{EventWindows, Sessions};
/// use rollsync::window::stream::{Count, TwoStack};
///
/// let mut visits = Sessions::new(30, TwoStack::new(Count))?;
/// let mut closed = Vec::new();
/// for time in [0, 29, 59] {
///     visits.push(time, "ann", (), |times, _, count| closed.push((times, count)));
/// }
/// assert_eq!(closed, [(0..30, 2)]);
/// # Ok::<(), rollsync::window::InvalidWindow>(())
/// ```
pub struct Sessions<K, S> {
    gap: u64,
    empty_summary: S,
    open_sessions: IndexMap<K, Session<S>, foldhash::fast::RandomState>,
    /// Each open session has one timer, here or in `rescheduled_timers`, whose time is at or before
    /// its last event. New timers are created in order, so most never enter the heap.
    new_timers: VecDeque<(i64, K)>,
    rescheduled_timers: BinaryHeap<Reverse<(i64, K)>>,
    /// A reused buffer for the sessions that end at the same time, which are emitted sorted by key.
    closing_sessions: Vec<(K, Session<S>)>,
    now: i64,
}

struct Session<S> {
    first_time: i64,
    last_time: i64,
    summary: S,
}

impl<K: Ord, S> Sessions<K, S> {
    /// The summary of each new session is a clone of `empty_summary`.
    pub fn new(gap: u64, empty_summary: S) -> Result<Self, InvalidWindow> {
        require_nonzero_length(gap).map(|()| Self {
            gap,
            empty_summary,
            open_sessions: IndexMap::default(),
            new_timers: VecDeque::new(),
            rescheduled_timers: BinaryHeap::new(),
            closing_sessions: Vec::new(),
            now: i64::MIN,
        })
    }

    /// Returns the time of the earliest timer.
    fn peek_timer_time(&self) -> Option<i64> {
        let first_rescheduled = self.rescheduled_timers.peek().map(|Reverse(timer)| timer);
        let first_timers = self.new_timers.front().into_iter().chain(first_rescheduled);
        first_timers.map(|(time, _)| *time).min()
    }

    /// Removes a timer at `time`, which must be the earliest timer time, and returns its key.
    fn pop_timer(&mut self, time: i64) -> Option<K> {
        let timer = self
            .new_timers
            .pop_front_if(|timer| timer.0 == time)
            .or_else(|| {
                let first = self
                    .rescheduled_timers
                    .peek_mut()
                    .filter(|first| first.0.0 == time)?;
                Some(PeekMut::pop(first).0)
            });
        timer.map(|(_, key)| key)
    }
}

impl<K: Hash + Ord, S: Summary + Clone> EventWindows for Sessions<K, S> {
    type Key = K;
    type Summary = S;

    fn push<Q, T>(
        &mut self,
        time: i64,
        key: &Q,
        value: T,
        emit: impl FnMut(Range<i64>, &K, OutputOf<Self>),
    ) where
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
        K: Borrow<Q>,
        S: Accepts<T>,
    {
        self.advance(time, emit);
        if let Some(session) = self.open_sessions.get_mut(key) {
            session.last_time = self.now;
            return session.summary.add(value);
        }
        let mut summary = self.empty_summary.clone();
        summary.add(value);
        self.open_sessions.insert(
            key.to_owned(),
            Session {
                first_time: self.now,
                last_time: self.now,
                summary,
            },
        );
        self.new_timers.push_back((self.now, key.to_owned()));
    }

    fn prefetch(&self, keys: impl Iterator<Item = K>) {
        for session in prefetch_entries(&self.open_sessions, keys) {
            session.summary.prefetch();
        }
    }

    fn rewind(&mut self, time: i64) {
        self.now = self.now.min(time);
    }

    fn advance(&mut self, time: i64, mut emit: impl FnMut(Range<i64>, &K, OutputOf<Self>)) {
        self.now = self.now.max(time);
        while let Some(timer_time) = self
            .peek_timer_time()
            .filter(|&timer_time| is_expired(timer_time, self.gap, self.now) || time == i64::MAX)
        {
            while let Some(key) = self.pop_timer(timer_time) {
                let (index, _, session) = self
                    .open_sessions
                    .get_full(&key)
                    .expect("every timer has an open session");
                if session.last_time > timer_time {
                    self.rescheduled_timers
                        .push(Reverse((session.last_time, key)));
                } else {
                    self.closing_sessions
                        .extend(self.open_sessions.swap_remove_index(index));
                }
            }
            self.closing_sessions
                .sort_unstable_by(|left, right| left.0.cmp(&right.0));
            for (key, mut session) in self.closing_sessions.drain(..) {
                emit(
                    session.first_time..timer_time.saturating_add(1),
                    &key,
                    session.summary.value(),
                );
            }
        }
    }
}
