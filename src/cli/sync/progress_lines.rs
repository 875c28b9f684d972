//! The lines of `--progress` and `--info=progress2`.

use std::time::{Duration, Instant};

use rollsync::sync::{Item, Progress};

use super::text::NumberFormat;

const RATE_UNITS: [&str; 3] = ["kB/s", "MB/s", "GB/s"];

pub struct ProgressLines {
    number_format: NumberFormat,
    latest_progress: Progress,
    finished_file_count: u64,
    /// The time at which the previous file finished.
    file_start_time: Instant,
}

impl ProgressLines {
    pub fn new(number_format: NumberFormat) -> Self {
        Self {
            number_format,
            latest_progress: Progress::default(),
            finished_file_count: 0,
            file_start_time: Instant::now(),
        }
    }

    pub fn record_progress(&mut self, progress: &Progress) {
        self.latest_progress = progress.clone();
    }

    /// Returns the line for the whole transfer, which has run for `elapsed`.
    pub fn format_total_progress(&self, elapsed: Duration) -> String {
        let progress = &self.latest_progress;
        self.format_byte_counts(progress.bytes, progress.total_bytes, elapsed)
            + &self.format_entry_counts(progress.transfers)
    }

    /// Returns the line for `item`, of which `written_bytes` are written.
    pub fn format_file_progress(&self, item: &Item, written_bytes: u64) -> String {
        self.format_byte_counts(written_bytes, item.len, self.file_start_time.elapsed()) + "  "
    }

    /// Counts `item` as transferred, and returns its last line.
    pub fn finish_file(&mut self, item: &Item) -> String {
        self.finished_file_count += 1;
        let elapsed = std::mem::replace(&mut self.file_start_time, Instant::now()).elapsed();
        self.format_byte_counts(item.len, item.len, elapsed)
            + &self.format_entry_counts(self.finished_file_count)
    }

    /// Formats the byte count, the percentage, the rate, and the remaining or elapsed time.
    fn format_byte_counts(&self, done_bytes: u64, total_bytes: u64, elapsed: Duration) -> String {
        let rate = done_bytes as f64 / elapsed.as_secs_f64().max(1e-3);
        let is_finished = done_bytes >= total_bytes;
        let seconds = if is_finished || done_bytes == 0 {
            elapsed.as_secs()
        } else {
            ((total_bytes - done_bytes) as f64 / rate) as u64
        };
        let percent = if is_finished {
            100
        } else {
            (100.0 * done_bytes as f64 / total_bytes as f64) as u64
        };
        let mut scaled_rate = rate / 1024.0;
        let mut unit_index = 0;
        while scaled_rate > 1024.0 && unit_index + 1 < RATE_UNITS.len() {
            scaled_rate /= 1024.0;
            unit_index += 1;
        }
        format!(
            "\r{:>15} {percent:3}% {scaled_rate:7.2}{} {:4}:{:02}:{:02}",
            self.number_format.format_size(done_bytes),
            RATE_UNITS[unit_index],
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60
        )
    }

    /// rsync prints `ir-chk` while its incremental recursion is still listing, and then `to-chk`.
    fn format_entry_counts(&self, transfer_count: u64) -> String {
        let progress = &self.latest_progress;
        let label = if progress.is_listed {
            "to-chk"
        } else {
            "ir-chk"
        };
        let total_count = progress.total_entries;
        let remaining_count = total_count.saturating_sub(progress.entries);
        format!(" (xfr#{transfer_count}, {label}={remaining_count}/{total_count})")
    }
}
