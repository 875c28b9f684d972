//! Ends a run at the time of `--stop-after` or `--stop-at`.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use jiff::Timestamp;

use super::exit_status::RunFailure;

/// A sleep does not follow the wall clock across a suspension or an adjustment, so it is short.
const MAX_SLEEP: Duration = Duration::from_secs(10);

pub struct Deadline {
    has_expired: Arc<AtomicBool>,
}

impl Deadline {
    /// Starts a thread that sets `interrupt_flag` at `stop_time`, if there is one.
    pub fn start(
        stop_time: Option<Timestamp>,
        interrupt_flag: &Arc<AtomicBool>,
    ) -> Result<Self, RunFailure> {
        let has_expired = Arc::new(AtomicBool::new(false));
        if let Some(stop_time) = stop_time {
            let flags = [Arc::clone(&has_expired), Arc::clone(interrupt_flag)];
            let timer = move || {
                sleep_until(stop_time);
                for flag in flags {
                    flag.store(true, SeqCst);
                }
            };
            let thread = std::thread::Builder::new().spawn(timer);
            thread.map_err(|error| RunFailure::from_timer_error(&error))?;
        }
        Ok(Self { has_expired })
    }

    pub fn has_expired(&self) -> bool {
        self.has_expired.load(SeqCst)
    }
}

fn sleep_until(time: Timestamp) {
    // The conversion fails once the duration is negative.
    while let Ok(remaining) = Duration::try_from(Timestamp::now().duration_until(time)) {
        std::thread::sleep(remaining.min(MAX_SLEEP));
    }
}
