//! Estimates the current event time of a live stream while it is idle.

use std::time::{Instant, SystemTime};

use super::time::SECOND;

/// The minimum tolerance of [`is_near_wall_clock`].
const MIN_CLOCK_TOLERANCE: u64 = 10 * SECOND as u64;
/// The units to which times are commonly truncated, from coarsest to finest.
const RESOLUTIONS: [i64; 4] = [60 * SECOND, SECOND, SECOND / 1000, 1];

pub struct LiveClock {
    lateness: u64,
    /// The latest row, if its time was near the wall clock on arrival.
    latest: Option<Observation>,
    /// The coarsest unit of which every observed time is a multiple.
    resolution: i64,
    /// How far rows have lagged behind the estimate, for example because their writer buffers.
    delay: i64,
}

#[derive(Clone, Copy)]
struct Observation {
    event_time: i64,
    arrival: Instant,
}

fn read_wall_clock() -> i64 {
    match SystemTime::UNIX_EPOCH.elapsed() {
        Ok(since_epoch) => since_epoch.as_nanos() as i64,
        Err(before_epoch) => -(before_epoch.duration().as_nanos() as i64),
    }
}

/// Whether `time` is within `tolerance`, or at least [`MIN_CLOCK_TOLERANCE`], of the wall clock.
pub fn is_near_wall_clock(time: i64, tolerance: u64) -> bool {
    time.abs_diff(read_wall_clock()) <= tolerance.max(MIN_CLOCK_TOLERANCE)
}

impl LiveClock {
    pub fn new(lateness: u64) -> Self {
        Self {
            lateness,
            latest: None,
            resolution: RESOLUTIONS[0],
            delay: 0,
        }
    }

    /// Records the arrival of a row whose `time` is the latest so far.
    pub fn observe_time(&mut self, time: i64) {
        self.latest = is_near_wall_clock(time, self.lateness).then(|| Observation {
            event_time: time,
            arrival: Instant::now(),
        });
        let resolution = RESOLUTIONS.into_iter().find(|unit| time % unit == 0);
        self.resolution = self.resolution.min(resolution.unwrap_or(1));
    }

    /// Subtracts another `delay` nanoseconds from later estimates.
    pub fn add_delay(&mut self, delay: i64) {
        self.delay = self.delay.saturating_add(delay);
    }

    /// The time that a row arriving at this moment would have. `None` unless the stream is live.
    pub fn estimate_stream_time(&self) -> Option<i64> {
        let latest = self.latest?;
        // A stream that lags behind the wall clock is assumed to keep that lag.
        let idle_duration = i64::try_from(latest.arrival.elapsed().as_nanos()).ok()?;
        let time = read_wall_clock().min(latest.event_time.saturating_add(idle_duration));
        let time = time.checked_sub(self.delay)?;
        time.checked_sub(time.rem_euclid(self.resolution))
    }
}
