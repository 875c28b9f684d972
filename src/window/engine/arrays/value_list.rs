//! Compact windows for exact quantiles and distinct counts.
//!
//! Their summaries have several allocations each, which dominate the time if there are many keys.
//! So a key's values start in one list, and move to a summary only when the list overflows.

use super::arena::{Arena, Buffer};
use super::count_windows::RowWindow;
use super::list_forms::{Entry, ListForm};
use super::pane_queue::PaneQueue;
use super::states::{KeyState, MovableState};
use crate::concurrency::prefetch;
use crate::window::common::get_window_start;
use crate::window::engine::batch::Row;
use crate::window::engine::sink::Cell;
use crate::window::stream::{CountWindow, TimedPanes};

/// Each update takes linear time, and beyond this length more than that of a summary.
const MAX_LIST_LEN: usize = 64;
/// Replaces [`MAX_LIST_LEN`] if there are so few keys that a summary has no cache misses.
const MAX_CACHED_LIST_LEN: usize = 16;

type EntryArena<F> = Arena<Entry<<F as ListForm>::Value>>;

#[derive(Clone)]
struct ValueList<F> {
    form: F,
    entries: Buffer,
    /// No entry is older than this.
    min_time: i64,
}

impl<F: ListForm> ValueList<F> {
    fn new(form: F) -> Self {
        Self {
            form,
            entries: Buffer::default(),
            min_time: i64::MAX,
        }
    }

    /// Adds the value of `row` in `column`. Returns false if it does not fit.
    #[inline(always)]
    fn try_add_row(
        &mut self,
        arena: &mut EntryArena<F>,
        time: i64,
        row: Row,
        column: Option<usize>,
    ) -> bool {
        let len = self.entries.len();
        let has_capacity = len < MAX_CACHED_LIST_LEN || (len < MAX_LIST_LEN && !arena.is_cached());
        let value = match F::read_value(row, column) {
            Ok(None) => return true,
            Ok(Some(value)) if has_capacity => value,
            _ => return false,
        };
        arena.push_value(&mut self.entries, Entry { value, time }, MAX_LIST_LEN);
        let len = F::merge_last_entry(arena.get_slice_mut(self.entries));
        self.entries.truncate(len);
        self.min_time = self.min_time.min(time);
        true
    }

    #[inline(always)]
    fn evict_before(&mut self, arena: &mut EntryArena<F>, start: i64) {
        if start <= self.min_time {
            return;
        }
        let entries = arena.get_slice_mut(self.entries);
        let mut retained_count = 0;
        let mut min_time = i64::MAX;
        // Which entries expire is unpredictable, so the loop has no branch.
        for index in 0..entries.len() {
            let entry = entries[index];
            let is_retained = entry.time >= start;
            entries[retained_count] = entry;
            retained_count += usize::from(is_retained);
            min_time = min_time.min(if is_retained { entry.time } else { i64::MAX });
        }
        self.entries.truncate(retained_count);
        self.min_time = min_time;
    }

    #[inline(always)]
    fn compute_cell(&self, arena: &EntryArena<F>) -> Cell {
        self.form.compute_cell(arena.get_slice(self.entries))
    }

    /// Empties the list, and returns its entries from the oldest to the newest.
    fn take_entries(&mut self, arena: &mut EntryArena<F>) -> Vec<Entry<F::Value>> {
        let mut entries = arena.get_slice(self.entries).to_vec();
        arena.release_buffer(std::mem::take(&mut self.entries));
        entries.sort_unstable_by_key(|entry| entry.time);
        entries
    }
}

/// The values of a key: a list, or else a `Window` around a summary.
#[derive(Clone)]
#[repr(align(64))]
pub struct ListWindow<F, Window, Clock> {
    list: ValueList<F>,
    /// Once it is set, `list` is empty and `clock` is unused.
    large_window: Option<Box<Window>>,
    clock: Clock,
}

impl<F: ListForm, Window, Clock> KeyState for ListWindow<F, Window, Clock>
where
    Window: KeyState<Heap = ()>,
    Clock: Clone + Send + 'static,
{
    type Heap = EntryArena<F>;

    const HAS_NESTED_HEAP: bool = true;

    #[inline(always)]
    fn prefetch_heap(&self, arena: &Self::Heap) {
        match &self.large_window {
            Some(window) => prefetch(&**window),
            None => prefetch(arena.get_extended_slice(self.list.entries)),
        }
    }

    #[inline(always)]
    fn prefetch_nested_heap(&self) {
        if let Some(window) = &self.large_window {
            window.prefetch_heap(&());
        }
    }

    fn release_heap(&self, arena: &mut Self::Heap) {
        arena.release_buffer(self.list.entries);
    }
}

impl<F: ListForm, Window, Clock> MovableState for ListWindow<F, Window, Clock>
where
    Self: KeyState<Heap = EntryArena<F>>,
{
    fn move_heap(&mut self, source: &mut Self::Heap, target: &mut Self::Heap) {
        let old_entries = std::mem::take(&mut self.list.entries);
        for &entry in source.get_slice(old_entries) {
            target.push_value(&mut self.list.entries, entry, MAX_LIST_LEN);
        }
        source.release_buffer(old_entries);
    }
}

/// Has the results of `TimedPanes` of a summary. Its clock is the time of the newest pane.
pub type TimedList<F> = ListWindow<F, TimedPanes<<F as ListForm>::Summary>, Option<i64>>;

impl<F: ListForm> TimedList<F> {
    pub fn from_form(form: F) -> Self {
        Self {
            list: ValueList::new(form),
            large_window: None,
            clock: None,
        }
    }

    #[cold]
    fn move_list_to_panes(&mut self, arena: &mut EntryArena<F>) {
        let mut panes = TimedPanes::new(self.list.form.create_summary());
        for entry in self.list.take_entries(arena) {
            F::add_to_summary(panes.open_pane(entry.time), entry.value);
        }
        self.large_window = Some(Box::new(panes));
    }
}

impl<F: ListForm> PaneQueue for TimedList<F> {
    #[inline(always)]
    fn add_rows(
        &mut self,
        arena: &mut Self::Heap,
        time: i64,
        mut rows: &[Row],
        column: Option<usize>,
    ) {
        if self.large_window.is_none() {
            self.clock = Some(time);
            while let [row, later_rows @ ..] = rows {
                if !self.list.try_add_row(arena, time, *row, column) {
                    self.move_list_to_panes(arena);
                    break;
                }
                rows = later_rows;
            }
        }
        if let Some(panes) = &mut self.large_window {
            panes.add_rows(&mut (), time, rows, column);
        }
    }

    #[inline(always)]
    fn has_pane_since(&self, start: i64) -> bool {
        match &self.large_window {
            Some(panes) => panes.has_pane_since(start),
            None => self.clock >= Some(start),
        }
    }

    #[inline(always)]
    fn evict_before(&mut self, arena: &mut Self::Heap, start: i64) {
        match &mut self.large_window {
            Some(panes) => TimedPanes::evict_before(panes, start),
            None => {
                self.list.evict_before(arena, start);
                self.clock.take_if(|time| *time < start);
            }
        }
    }

    #[inline(always)]
    fn compute_cell(&mut self, arena: &Self::Heap) -> Cell {
        match &mut self.large_window {
            Some(panes) => panes.compute_cell(&()),
            None => self.list.compute_cell(arena),
        }
    }
}

/// Numbers the rows of a key, so that the numbers can serve as times.
#[derive(Clone)]
pub struct RowClock {
    window_len: u64,
    next_number: i64,
}

/// Has the results of a `CountWindow` of a summary.
pub type RowCountList<F> = ListWindow<F, CountWindow<<F as ListForm>::Summary>, RowClock>;

impl<F: ListForm> RowCountList<F> {
    /// `window_len` must not be 0.
    pub fn with_len(form: F, window_len: u64) -> Self {
        Self {
            list: ValueList::new(form),
            large_window: None,
            clock: RowClock {
                window_len,
                next_number: 0,
            },
        }
    }

    /// Replays the rows before `end_number`. One without an entry is an empty pane.
    #[cold]
    fn move_list_to_window(
        &mut self,
        arena: &mut EntryArena<F>,
        end_number: i64,
    ) -> &mut CountWindow<F::Summary> {
        let mut window = CountWindow::new(self.clock.window_len, self.list.form.create_summary())
            .expect("window_len is not 0");
        let mut entries = self.list.take_entries(arena).into_iter().peekable();
        let first_number = entries.peek().map_or(end_number, |entry| entry.time);
        for number in first_number..end_number {
            window.push_with(|summary| {
                if let Some(entry) = entries.next_if(|entry| entry.time == number) {
                    F::add_to_summary(summary, entry.value);
                }
            });
        }
        self.large_window.insert(Box::new(window))
    }
}

impl<F: ListForm> RowWindow for RowCountList<F> {
    #[inline(always)]
    fn roll_row(&mut self, arena: &mut Self::Heap, row: Row, column: Option<usize>) -> Cell {
        let window = match &mut self.large_window {
            Some(window) => window,
            None => {
                let number = self.clock.next_number;
                self.clock.next_number += 1;
                let start = get_window_start(self.clock.window_len, number);
                self.list.evict_before(arena, start);
                if self.list.try_add_row(arena, number, row, column) {
                    return self.list.compute_cell(arena);
                }
                self.move_list_to_window(arena, number)
            }
        };
        window.roll_row(&mut (), row, column)
    }
}
