//! Formats the statistics and totals at the end of a run.

use std::time::Duration;

use rollsync::sync::{Counts, Protocol, Summary};

use super::number::NumberFormat;

pub struct SummaryFormatter {
    pub number_format: NumberFormat,
    pub is_dry_run: bool,
}

impl SummaryFormatter {
    /// Returns the lines of `--stats`.
    pub fn format_statistics(&self, summary: &Summary) -> String {
        let format_size = |size| self.number_format.format_size(size);
        let matched_bytes = if self.is_dry_run {
            0
        } else {
            let transferred_bytes = summary.transferred_bytes;
            transferred_bytes.saturating_sub(summary.literal_bytes)
        };
        // This line takes the position of rsync's lines about the file list, which vary too.
        let transport_line = format_transport(summary).map(|line| line + "\n");
        format!(
            "Number of files: {}\n\
             Number of created files: {}\n\
             Number of deleted files: {}\n\
             Number of regular files transferred: {}\n\
             Total file size: {} bytes\n\
             Total transferred file size: {} bytes\n\
             Literal data: {} bytes\n\
             Matched data: {} bytes\n\
             {}\
             Total bytes sent: {}\n\
             Total bytes received: {}",
            self.format_counts(&summary.listed),
            self.format_counts(&summary.created),
            self.format_counts(&summary.deleted),
            self.number_format.format_count(summary.transfers),
            format_size(summary.total_bytes),
            format_size(summary.transferred_bytes),
            format_size(summary.literal_bytes),
            format_size(matched_bytes),
            transport_line.unwrap_or_default(),
            format_size(summary.sent_bytes),
            format_size(summary.received_bytes),
        )
    }

    /// Returns the two lines that end a verbose run.
    pub fn format_totals(&self, summary: &Summary, elapsed: Duration) -> [String; 2] {
        let number_format = self.number_format;
        let traffic_bytes = summary.sent_bytes.saturating_add(summary.received_bytes) as f64;
        let rate = traffic_bytes / elapsed.as_secs_f64().max(1e-3);
        let speedup = summary.total_bytes as f64 / traffic_bytes.max(1.0);
        [
            format!(
                "sent {} bytes  received {} bytes  {} bytes/sec",
                number_format.format_size(summary.sent_bytes),
                number_format.format_size(summary.received_bytes),
                number_format.format_rate(rate)
            ),
            format!(
                "total size is {}  speedup is {}{}",
                number_format.format_size(summary.total_bytes),
                number_format.format_decimal(speedup),
                if self.is_dry_run { " (DRY RUN)" } else { "" }
            ),
        ]
    }

    /// Formats the total and its nonzero parts, such as `3 (reg: 2, dir: 1)`.
    fn format_counts(&self, counts: &Counts) -> String {
        let format_count = |count| self.number_format.format_count(count);
        let labeled_counts = [
            ("reg", counts.files),
            ("dir", counts.directories),
            ("link", counts.symlinks),
            ("dev", counts.devices),
            ("special", counts.specials),
        ];
        let parts: Vec<String> = labeled_counts
            .into_iter()
            .filter(|&(_, count)| count > 0)
            .map(|(label, count)| format!("{label}: {}", format_count(count)))
            .collect();
        if parts.is_empty() {
            "0".into()
        } else {
            format!("{} ({})", format_count(counts.total()), parts.join(", "))
        }
    }
}

/// Returns the name that `--transport` has for `protocol`.
pub fn get_protocol_name(protocol: Protocol) -> &'static str {
    match protocol {
        Protocol::Native => "native",
        Protocol::Rsync => "rsync",
    }
}

/// Returns `None` for a local run.
fn format_transport(summary: &Summary) -> Option<String> {
    let (protocol, version) = summary.protocol?;
    let name = get_protocol_name(protocol);
    Some(format!("Transport: {name} (protocol {version})"))
}
