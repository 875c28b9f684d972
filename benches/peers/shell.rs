//! Runs shell scripts on a pair of files or trees.

use std::collections::HashMap;
use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::measure::{Bench, ROLLSYNC, read_memory_field};
use crate::pairs::Pair;

/// A stub for ssh that runs the remote command locally.
pub const LOCAL_SHELL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/local-shell");

/// Runs scripts in which `$OLD`, `$NEW` and `$OUT` are paths, `$ROLLSYNC` is the program, `$SYNC`
/// and `$MIRROR` are its commands, and `localhost:` is reached through `remote_shell`.
pub struct ScriptRunner<'a> {
    pub bench: &'a Bench<'a>,
    pub pair: &'a Pair,
    pub remote_shell: &'a str,
}

pub struct ResourceUsage {
    pub elapsed: Duration,
    /// The highest peak resident memory of any single process, in bytes.
    pub peak_memory: u64,
    /// The peak resident memory of the script's own process, in bytes.
    pub root_peak_memory: u64,
}

impl<'a> ScriptRunner<'a> {
    /// `remote_shell` defaults to [`LOCAL_SHELL`].
    pub fn new(bench: &'a Bench<'a>, pair: &'a Pair, remote_shell: Option<&'a str>) -> Self {
        Self {
            bench,
            pair,
            remote_shell: remote_shell.unwrap_or(LOCAL_SHELL),
        }
    }

    fn build_command(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command
            .args(["-ec", script])
            .env("OLD", &self.pair.old)
            .env("NEW", &self.pair.new)
            .env("OUT", self.bench.scratch_directory.join("out"))
            .env("ROLLSYNC", ROLLSYNC)
            .env("RSYNC_RSH", self.remote_shell)
            .env(
                "MIRROR",
                format!("{ROLLSYNC} mirror --remote-path={ROLLSYNC}"),
            )
            .env("SYNC", format!("{ROLLSYNC} sync --remote-path={ROLLSYNC}"));
        command
    }

    /// Returns the stdout of `script`.
    pub fn run(&self, script: &str) -> Result<String> {
        let output = self
            .build_command(script)
            .stderr(Stdio::inherit())
            .output()?;
        ensure!(
            output.status.success(),
            "script failed ({}): {script}",
            output.status
        );
        Ok(String::from_utf8(output.stdout)?)
    }

    /// Returns the median seconds of `script`. `setup_script` runs before each run.
    pub fn measure_script(&self, setup_script: &str, script: &str) -> Result<f64> {
        let medians = self.bench.time_interleaved(1, |_| {
            self.run(setup_script)?;
            let start = Instant::now();
            self.run(script)?;
            Ok(start.elapsed())
        })?;
        Ok(medians[0])
    }

    /// Returns the seconds that the remote shell takes to run an empty command, or 0 for the stub.
    pub fn measure_login(&self) -> Result<f64> {
        if self.remote_shell == LOCAL_SHELL {
            return Ok(0.0);
        }
        self.measure_script(
            "true",
            &format!("exec {} localhost true", self.remote_shell),
        )
    }

    /// Runs `script` once, and polls the memory of its processes.
    pub fn measure_usage(&self, script: &str) -> Result<ResourceUsage> {
        let start = Instant::now();
        let mut child = self.build_command(script).stdout(Stdio::null()).spawn()?;
        let mut peaks_by_pid = HashMap::new();
        while child.try_wait()?.is_none() {
            record_memory_peaks(child.id(), &mut peaks_by_pid);
            std::thread::sleep(Duration::from_millis(5));
        }
        let status = child.wait()?;
        ensure!(status.success(), "script failed ({status}): {script}");
        Ok(ResourceUsage {
            elapsed: start.elapsed(),
            root_peak_memory: peaks_by_pid.get(&child.id()).copied().unwrap_or(0),
            peak_memory: peaks_by_pid.into_values().max().unwrap_or(0),
        })
    }
}

/// Extends `setup_script` to read `$NEW` into the page cache, and to touch the `mebibytes` of
/// memory that a run will use: a virtual machine may have returned that memory to its host.
pub fn append_warm_up(setup_script: &str, mebibytes: u64) -> String {
    format!(
        "{setup_script}; sync; tar cP $(realpath $NEW) | cat >/dev/null; head -c {mebibytes}M /dev/zero >/dev/shm/warm$$; rm /dev/shm/warm$$"
    )
}

/// Records the peak resident memory so far of process `pid` and of its descendants.
fn record_memory_peaks(pid: u32, peaks_by_pid: &mut HashMap<u32, u64>) {
    let children =
        fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    for child_pid in children.split_whitespace().flat_map(str::parse) {
        record_memory_peaks(child_pid, peaks_by_pid);
    }
    if let Some(peak) = read_memory_field(pid, "VmHWM:") {
        peaks_by_pid.insert(pid, peak);
    }
}
