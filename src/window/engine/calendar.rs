//! Hopping windows in a time zone.

use std::ops::Range;

use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::time::{SECOND, to_timestamp};
use crate::window::event::{Grid, Regular};

const HOUR: u64 = 3600 * SECOND as u64;
/// Bounds the search for a window. No offset transition exceeds one day, which is fewer steps than
/// this, because a step in local time is longer than one hour.
const MAX_SEARCH_STEPS: i64 = 26;

/// A grid of windows that are aligned to the local time of a zone.
pub struct CalendarGrid {
    regular: Regular,
    /// If set, `regular` is in this zone's local time, so that a day may have 23 or 25 hours.
    zone: Option<TimeZone>,
}

/// The UTC offset of `zone` at `time`, in nanoseconds.
fn get_utc_offset(zone: &TimeZone, time: i64) -> i64 {
    i64::from(zone.to_offset(to_timestamp(time)).seconds()) * SECOND
}

/// The first instant at which the local time in `zone` is at least `local_time`. `None` if it is
/// out of range.
fn resolve_local_time(zone: &TimeZone, local_time: i64) -> Option<i64> {
    if local_time == i64::MAX {
        return None;
    }
    let ambiguous = zone.to_ambiguous_timestamp(Offset::UTC.to_datetime(to_timestamp(local_time)));
    let is_in_gap = matches!(ambiguous.offset(), AmbiguousOffset::Gap { .. });
    let mut timestamp = ambiguous.earlier().ok()?;
    // A time in a gap maps to the transition, so that a later window never starts earlier.
    if is_in_gap {
        timestamp = zone.following(timestamp).next()?.timestamp();
    }
    i64::try_from(timestamp.as_nanosecond()).ok()
}

impl CalendarGrid {
    /// Aligns `regular`, whose windows start every `step`, to `zone`. A `step` of up to one hour
    /// ignores offset transitions, and uses the zone's offset at `first_time`.
    pub fn new(regular: Regular, step: u64, zone: &TimeZone, first_time: i64) -> Self {
        if step > HOUR && zone.to_fixed_offset().is_err() {
            Self {
                regular,
                zone: Some(zone.clone()),
            }
        } else {
            Self {
                regular: regular.starting_at(-get_utc_offset(zone, first_time)),
                zone: None,
            }
        }
    }

    /// The number of the first window for which `is_after` is true. `find_regular` is the same
    /// search on the regular grid, which gives the initial estimate.
    fn find_first_window(
        &self,
        time: i64,
        find_regular: fn(&Regular, i64) -> i64,
        is_after: impl Fn(Range<i64>) -> bool,
    ) -> i64 {
        let is_finite = time != i64::MIN && time != i64::MAX;
        let Some(zone) = self.zone.as_ref().filter(|_| is_finite) else {
            return find_regular(&self.regular, time);
        };
        let local_time = time.saturating_add(get_utc_offset(zone, time));
        let mut number = find_regular(&self.regular, local_time);
        let min_number = number - MAX_SEARCH_STEPS;
        let max_number = number + MAX_SEARCH_STEPS;
        while number > min_number && is_after(self.window(number - 1)) {
            number -= 1;
        }
        (number..max_number)
            .find(|&number| is_after(self.window(number)))
            .unwrap_or(max_number)
    }
}

impl Grid for CalendarGrid {
    #[inline]
    fn window(&self, number: i64) -> Range<i64> {
        let window = self.regular.window(number);
        let Some(zone) = &self.zone else {
            return window;
        };
        let [start, end] = [window.start, window.end]
            .map(|local_time| resolve_local_time(zone, local_time).unwrap_or(local_time));
        start..end.max(start)
    }

    #[inline]
    fn first_ending_after(&self, time: i64) -> i64 {
        self.find_first_window(time, Regular::first_ending_after, |window| {
            window.end > time
        })
    }

    #[inline]
    fn first_starting_after(&self, time: i64) -> i64 {
        self.find_first_window(time, Regular::first_starting_after, |window| {
            window.start > time
        })
    }
}
