//! The memory limit. Keys, buffered rows, panes and distinct values all grow with the input, in
//! proportions that depend on it, so the limit applies to the resident set size of the process.

use std::time::{Duration, Instant};

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use super::error::{Error, Result};

const CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// Compares the resident set size of the process with a limit.
pub struct MemoryLimit {
    /// In bytes. If `None`, the first measurement sets the default.
    limit: Option<u64>,
    /// Created on first use, so that a short run measures nothing.
    system: Option<System>,
    last_check: Instant,
}

impl MemoryLimit {
    /// `limit` is in bytes. The default is 3/4 of the machine's memory or of the cgroup's limit,
    /// whichever is lower.
    pub fn new(limit: Option<u64>) -> Self {
        Self {
            limit,
            system: None,
            last_check: Instant::now(),
        }
    }

    /// Fails if the process exceeds the limit. It measures at most once per `CHECK_INTERVAL`.
    pub fn check_usage(&mut self) -> Result<()> {
        if self.last_check.elapsed() < CHECK_INTERVAL {
            return Ok(());
        }
        self.last_check = Instant::now();
        match (self.measure_resident_size(), self.limit) {
            (Some(resident_size), Some(limit)) if resident_size > limit => {
                Err(Error::MemoryLimit { limit })
            }
            _ => Ok(()),
        }
    }

    /// Also sets the default limit. Returns `None` if the system does not report either.
    fn measure_resident_size(&mut self) -> Option<u64> {
        if self.system.is_none() {
            self.system = System::new().ok();
        }
        let system = self.system.as_mut()?;
        if self.limit.is_none() {
            system.refresh_memory();
        }
        let pid = sysinfo::get_current_pid().ok()?;
        let memory_only = ProcessRefreshKind::nothing().without_tasks().with_memory();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, memory_only);
        let process = system.process(pid)?;
        if self.limit.is_none() {
            let cgroup_total = process.cgroup_limits().map(|limits| limits.total_memory);
            let totals = cgroup_total.into_iter().chain([system.total_memory()]);
            let limit = totals.filter(|&total| total > 0).min()? / 4 * 3;
            log::debug!("default memory limit: {limit} bytes");
            self.limit = Some(limit);
        }
        Some(process.memory())
    }
}
