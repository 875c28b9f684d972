//! A progress bar that appears only for long operations, and only on a terminal.

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use terminal_size::terminal_size_of;

/// The run time after which the bar appears.
pub const BAR_DELAY: Duration = Duration::from_millis(500);
/// The period over which the rate is averaged. It is long because bytes are counted per job.
const RATE_WINDOW: Duration = Duration::from_secs(10);
const MIN_SAMPLE_INTERVAL: Duration = Duration::from_millis(100);
/// indicatif assumes this width if the terminal reports none.
const DEFAULT_WIDTH: usize = 80;

/// Returns a callback that takes the processed and the total byte count, and draws the bar.
/// Dropping the callback clears the bar.
pub fn create_callback(label: &'static str, is_quiet: bool) -> impl FnMut(u64, Option<u64>) {
    let is_enabled = !is_quiet && io::stderr().is_terminal();
    let start_time = Instant::now();
    let mut bar = None;
    let mut rate_estimator = RateEstimator::default();
    move |done_bytes, total_bytes| {
        if is_enabled && start_time.elapsed() >= BAR_DELAY {
            let bar = bar.get_or_insert_with(|| create_bar().with_prefix(label));
            let rate = rate_estimator.update_rate(start_time.elapsed(), done_bytes);
            let remaining_bytes = total_bytes.map(|total| total.saturating_sub(done_bytes));
            let estimate = format_estimate(rate, remaining_bytes);
            update_bar(bar, done_bytes, total_bytes, estimate);
        }
    }
}

/// Creates a bar that draws nothing before [`update_bar`].
pub fn create_bar() -> ProgressBar {
    ProgressBar::no_length()
        .with_style(parse_template(""))
        .with_finish(ProgressFinish::AndClear)
}

fn parse_template(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid")
}

/// The template with the most parts that fits in `width`. A line that wraps is not redrawn in
/// place, and `{wide_msg}` is truncated instead.
fn select_template(width: usize, prefix_len: usize, has_total: bool) -> &'static str {
    // The parts have their greatest widths here, so that the layout does not change while it runs.
    const BYTES_WIDTH: usize = "1023.99 MiB".len();
    const ESTIMATE_WIDTH: usize = "1023.99 MiB/s 59m left".len();
    const MIN_BAR_WIDTH: usize = 8;
    let fits = |widths: &[usize]| {
        widths.iter().map(|width| width + 1).sum::<usize>() + prefix_len <= width
    };
    if !has_total && fits(&[1, BYTES_WIDTH, 1]) {
        "{prefix} {spinner} {bytes} {wide_msg}"
    } else if !has_total {
        "{bytes} {wide_msg}"
    } else if fits(&[MIN_BAR_WIDTH, BYTES_WIDTH, BYTES_WIDTH, ESTIMATE_WIDTH]) {
        "{prefix} {wide_bar} {bytes}/{total_bytes} {msg}"
    } else if fits(&[MIN_BAR_WIDTH, "100%".len(), ESTIMATE_WIDTH]) {
        "{prefix} {wide_bar} {percent}% {msg}"
    } else if fits(&["100%".len(), 1]) {
        "{prefix} {percent}% {wide_msg}"
    } else {
        "{percent}% {wide_msg}"
    }
}

/// Draws a bar, or a spinner if `total_bytes` is unknown, in the terminal's current width.
pub fn update_bar(bar: &ProgressBar, done_bytes: u64, total_bytes: Option<u64>, estimate: String) {
    let width = terminal_size_of(io::stderr()).map_or(DEFAULT_WIDTH, |(width, _)| width.0.into());
    draw_bar(bar, done_bytes, total_bytes, estimate, width);
}

fn draw_bar(
    bar: &ProgressBar,
    done_bytes: u64,
    total_bytes: Option<u64>,
    estimate: String,
    width: usize,
) {
    let template = select_template(width, bar.prefix().len(), total_bytes.is_some());
    bar.set_style(parse_template(template));
    bar.update(|state| {
        if let Some(total_bytes) = total_bytes {
            state.set_len(total_bytes);
        }
        state.set_pos(done_bytes);
    });
    bar.set_message(estimate);
}

/// Formats `rate`, in bytes per second, and the remaining time if it can be computed.
pub fn format_estimate(rate: f64, remaining_bytes: Option<u64>) -> String {
    let remaining_time =
        remaining_bytes.and_then(|bytes| Duration::try_from_secs_f64(bytes as f64 / rate).ok());
    let rate = HumanBytes(rate as u64);
    match remaining_time {
        Some(time) => format!("{rate}/s {:#} left", HumanDuration(time)),
        None => format!("{rate}/s"),
    }
}

/// A byte count, and the time at which it was first observed.
#[derive(Default)]
struct Sample {
    elapsed: Duration,
    done_bytes: u64,
}

/// Computes the average rate over the last [`RATE_WINDOW`].
pub struct RateEstimator {
    /// Never empty. The oldest sample is the last one before the window.
    samples: VecDeque<Sample>,
}

impl Default for RateEstimator {
    fn default() -> Self {
        Self {
            samples: [Sample::default()].into(),
        }
    }
}

impl RateEstimator {
    /// Records `done_bytes` at the time `elapsed`, and returns the rate in bytes per second.
    pub fn update_rate(&mut self, elapsed: Duration, done_bytes: u64) -> f64 {
        if let Some(newest) = self.samples.back()
            && newest.done_bytes != done_bytes
            && elapsed >= newest.elapsed + MIN_SAMPLE_INTERVAL
        {
            self.samples.push_back(Sample {
                elapsed,
                done_bytes,
            });
        }
        while let Some(second_oldest) = self.samples.get(1)
            && second_oldest.elapsed + RATE_WINDOW <= elapsed
        {
            self.samples.pop_front();
        }
        let oldest = &self.samples[0];
        let seconds = (elapsed - oldest.elapsed).as_secs_f64().max(1e-3);
        done_bytes.saturating_sub(oldest.done_bytes) as f64 / seconds
    }
}

#[cfg(test)]
mod tests {
    use indicatif::{InMemoryTerm, ProgressDrawTarget};

    use super::*;

    #[test]
    fn rate_is_averaged_over_the_window() {
        let mut estimator = RateEstimator::default();
        for (seconds, done_bytes, expected_rate) in [
            (1, 0, 0.0),
            (2, 4000, 2000.0),
            (4, 4000, 1000.0),
            (20, 40_000, 2000.0),
            (30, 45_000, 500.0),
            (41, 45_000, 0.0),
        ] {
            let rate = estimator.update_rate(Duration::from_secs(seconds), done_bytes);
            assert_eq!(rate, expected_rate, "after {seconds} s");
        }
    }

    #[test]
    fn the_line_fits_any_terminal() {
        for width in 16..120 {
            for (prefix, total_bytes) in [
                ("reading", None),
                ("12345/678901+ entries", Some(1000 << 20)),
            ] {
                let terminal = InMemoryTerm::new(4, width);
                let bar = create_bar().with_prefix(prefix);
                bar.set_draw_target(ProgressDrawTarget::term_like(Box::new(terminal.clone())));
                let estimate = format_estimate(1.07e9, Some(50 << 30));
                draw_bar(&bar, 999 << 20, total_bytes, estimate, width.into());
                let screen = terminal.contents();
                assert_eq!(screen.lines().count(), 1, "{screen}");
                assert!(
                    screen.contains("999") || screen.contains("100%"),
                    "{screen}"
                );
            }
        }
    }

    #[test]
    fn remaining_time_requires_total_and_nonzero_rate() {
        assert_eq!(format_estimate(2048.0, Some(61_440)), "2.00 KiB/s 30s left");
        assert_eq!(format_estimate(2048.0, None), "2.00 KiB/s");
        assert_eq!(format_estimate(0.0, Some(1)), "0 B/s");
    }
}
