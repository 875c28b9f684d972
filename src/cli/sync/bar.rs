//! The progress bar of a whole run.

use std::time::Duration;

use indicatif::ProgressBar;
use rollsync::sync::Progress;

use crate::cli::progress::{BAR_DELAY, RateEstimator, create_bar, format_estimate, update_bar};

#[derive(Default)]
pub struct TransferBar {
    /// `None` until the run has lasted for [`BAR_DELAY`].
    bar: Option<ProgressBar>,
    rate_estimator: RateEstimator,
}

impl TransferBar {
    pub fn update(&mut self, progress: &Progress, elapsed: Duration) {
        let rate = self.rate_estimator.update_rate(elapsed, progress.bytes);
        if elapsed < BAR_DELAY {
            return;
        }
        let total_bytes = Some(progress.total_bytes);
        let bar = self.bar.get_or_insert_with(create_bar);
        let incomplete_marker = if progress.is_listed { "" } else { "+" };
        bar.set_prefix(format!(
            "{}/{}{incomplete_marker} entries",
            progress.entries, progress.total_entries
        ));
        let remaining_bytes = progress.total_bytes.saturating_sub(progress.bytes);
        let estimate = format_estimate(rate, progress.is_listed.then_some(remaining_bytes));
        update_bar(bar, progress.bytes, total_bytes, estimate);
    }

    /// Hides the bar while `write` runs.
    pub fn suspend<T>(&self, write: impl FnOnce() -> T) -> T {
        match &self.bar {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }
}
