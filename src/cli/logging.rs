//! Diagnostic logging on standard error, which `ROLLSYNC_LOG` enables.

use std::io::{self, Write};

use env_logger::{Builder, Target};
use log::LevelFilter;
use rollsync::internal::Blocking;

const FILTER_VARIABLE: &str = "ROLLSYNC_LOG";

/// Installs the logger if `ROLLSYNC_LOG` contains a filter. Otherwise nothing is logged.
pub fn init_logger() {
    let filter = std::env::var(FILTER_VARIABLE).unwrap_or_default();
    if filter.is_empty() {
        return;
    }
    Builder::new()
        // The HTTP client logs raw requests, which contain S3 signatures and session tokens. A
        // filter enables it only by naming it.
        .filter_module("ureq", LevelFilter::Off)
        .parse_filters(&filter)
        // A remote shell passes the server's lines to the same terminal as the client's.
        .format(|output, record| {
            let timestamp = output.timestamp_millis();
            let process_id = std::process::id();
            writeln!(
                output,
                "[{timestamp} {:<5} {} pid={process_id}] {}",
                record.level(),
                record.target(),
                record.args()
            )
        })
        .target(Target::Pipe(Box::new(Blocking(io::stderr()))))
        .init();
    log::debug!("rollsync {}", env!("CARGO_PKG_VERSION"));
}
