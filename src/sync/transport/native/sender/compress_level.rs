//! Chooses the zstd level of each frame from the speed of the link.
//!
//! A send blocks while the link is saturated. The uncompressed bytes per second of sending are
//! therefore the speed that compression needs to keep the link busy. If a level is too slow, sends
//! stop blocking and the level falls again, so a slow processor needs no calibration.

use std::sync::Mutex;
use std::time::Duration;

use crate::concurrency::lock_mutex;
use crate::sync::options::Options;

/// The levels above the default, each with the bytes per second that one thread compresses.
const LEVEL_SPEEDS: [(u8, f64); 5] = [(19, 2.5e6), (16, 6e6), (12, 16e6), (9, 30e6), (6, 50e6)];
/// The share of each thread's time that compression may take.
const CPU_SHARE: f64 = 0.75;
const MAX_THREAD_COUNT: usize = 4;
/// A measurement ends at this many uncompressed bytes, or after this much time in sends.
const MEASUREMENT_LEN: usize = 768 << 10;
const MEASUREMENT_DURATION: Duration = Duration::from_millis(250);
/// Data with a lower compression ratio gains nothing from a higher level.
const MIN_COMPRESSION_RATIO: f64 = 1.05;
/// The compression ratio that is assumed under `--bwlimit` until the first measurements.
const INITIAL_COMPRESSION_RATIO: f64 = 3.0;

pub(super) struct LevelController {
    /// The level on a fast link.
    base_level: u8,
    /// The number of threads' worth of time for compression. 0 if the level is explicit.
    cpu_budget: f64,
    state: Mutex<State>,
}

struct State {
    current: Measurement,
    /// The uncompressed bytes per second of the last measurements. Their median is used, so that
    /// one stall of the receiver does not slow down a fast link.
    speeds: [f64; 3],
}

#[derive(Default)]
struct Measurement {
    len: usize,
    compressed_len: usize,
    duration: Duration,
}

impl LevelController {
    pub(super) fn new(options: &Options, thread_count: usize) -> Self {
        let bandwidth = options.bandwidth.filter(|&rate| rate > 0);
        let speed = bandwidth.map_or(f64::INFINITY, |rate| {
            rate as f64 * INITIAL_COMPRESSION_RATIO
        });
        Self {
            base_level: options.effective_compress_level(),
            cpu_budget: match options.compress_level {
                Some(_) => 0.0,
                None => CPU_SHARE * thread_count.min(MAX_THREAD_COUNT) as f64,
            },
            state: Mutex::new(State {
                current: Measurement::default(),
                speeds: [speed; 3],
            }),
        }
    }

    pub(super) fn base_level(&self) -> u8 {
        self.base_level
    }

    /// Returns the highest level that keeps up with the link.
    pub(super) fn select_level(&self) -> u8 {
        let mut speeds = lock_mutex(&self.state).speeds;
        speeds.sort_by(f64::total_cmp);
        LEVEL_SPEEDS
            .into_iter()
            .find(|(_, speed)| speed * self.cpu_budget > speeds[1])
            .map_or(self.base_level, |(level, _)| level)
    }

    /// Records that `len` bytes, compressed to `compressed_len`, took `duration` to send.
    pub(super) fn record_send(&self, len: usize, compressed_len: usize, duration: Duration) {
        let State { current, speeds } = &mut *lock_mutex(&self.state);
        current.len += len;
        current.compressed_len += compressed_len;
        current.duration += duration;
        if current.len < MEASUREMENT_LEN && current.duration < MEASUREMENT_DURATION {
            return;
        }
        let finished = std::mem::take(current);
        let len = finished.len as f64;
        speeds.rotate_right(1);
        speeds[0] = if len > finished.compressed_len as f64 * MIN_COMPRESSION_RATIO {
            len / finished.duration.as_secs_f64()
        } else {
            f64::INFINITY
        };
        log::trace!("sent {len} uncompressed bytes in {:?}", finished.duration);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FRAME_LEN: usize = 1_000_000;

    /// Returns the level after each frame, for frames that take `send_millis` to send.
    fn trace_levels(options: &Options, compressed_len: usize, send_millis: &[u64]) -> Vec<u8> {
        let controller = LevelController::new(options, 2);
        let send_frame = |&millis| {
            controller.record_send(FRAME_LEN, compressed_len, Duration::from_millis(millis));
            controller.select_level()
        };
        send_millis.iter().map(send_frame).collect()
    }

    #[test]
    fn the_level_follows_the_link_in_both_directions() {
        let levels = trace_levels(&Options::default(), 300_000, &[0, 120, 120, 900, 900, 1, 1]);
        assert_eq!(levels, [3, 3, 16, 16, 19, 19, 3]);
    }

    #[test]
    fn one_stall_does_not_raise_the_level() {
        let levels = trace_levels(&Options::default(), 300_000, &[2, 5000, 2, 2, 5000, 2]);
        assert_eq!(levels, [3; 6]);
    }

    #[test]
    fn incompressible_data_does_not_raise_the_level() {
        assert_eq!(
            trace_levels(&Options::default(), FRAME_LEN, &[900; 4]),
            [3; 4]
        );
    }

    #[test]
    fn a_bandwidth_limit_applies_from_the_first_frame() {
        for (bandwidth, expected) in [(2_500_000, 16), (1_000_000_000, 3), (0, 3)] {
            let options = Options {
                bandwidth: Some(bandwidth),
                ..Options::default()
            };
            assert_eq!(LevelController::new(&options, 2).select_level(), expected);
        }
    }

    #[test]
    fn an_explicit_level_never_changes() {
        for level in [0, 3, 22] {
            let options = Options {
                compress_level: Some(level),
                bandwidth: Some(1000),
                ..Options::default()
            };
            assert_eq!(trace_levels(&options, 300_000, &[900; 3]), [level; 3]);
        }
    }
}
