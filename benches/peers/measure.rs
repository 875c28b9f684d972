//! Measures the time, memory and output size of commands.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::table::Cell;

pub const ROLLSYNC: &str = env!("CARGO_BIN_EXE_rollsync");
/// A peer that takes longer than this many seconds may be timed only once.
pub const SLOW_PEER_SECONDS: f64 = 2.0;

/// A command that writes one file or directory.
#[derive(Clone, Default)]
pub struct Job {
    /// The program and its arguments.
    pub argv: Vec<OsString>,
    pub environment: Vec<(&'static str, &'static str)>,
    /// If set, this file is piped to stdin, and stdout is piped to `output`.
    pub piped_input: Option<PathBuf>,
    /// Whether stdout is redirected to `output`.
    pub redirect_stdout: bool,
    pub output: PathBuf,
}

#[derive(Clone, Copy)]
pub struct Measurement {
    /// The median wall-clock time.
    pub seconds: f64,
    /// The peak anonymous memory in bytes, which excludes mapped files.
    pub peak_memory: u64,
    pub output_len: u64,
}

impl Measurement {
    /// Returns the time of `peer` divided by the time of `self`.
    pub fn speedup_over(self, peer: Self) -> Cell {
        Cell::Ratio(peer.seconds / self.seconds)
    }
}

pub fn median_seconds(mut durations: Vec<Duration>) -> f64 {
    durations.sort();
    durations[durations.len() / 2].as_secs_f64()
}

pub struct Bench<'a> {
    pub run_count: usize,
    pub scratch_directory: &'a Path,
}

impl Bench<'_> {
    /// Measures each of `jobs`. An untimed first run of each warms the page cache and samples
    /// memory.
    pub fn measure_jobs(&self, jobs: &[Job]) -> Result<Vec<Measurement>> {
        let mut memory_peaks = Vec::new();
        for job in jobs {
            let (_, peak_memory) = job.run(sample_peak_memory)?;
            memory_peaks.push(peak_memory);
        }
        let medians = self.time_interleaved(jobs.len(), |index| {
            let (elapsed, ()) = jobs[index].run(|_| ())?;
            Ok(elapsed)
        })?;
        jobs.iter()
            .zip(memory_peaks)
            .zip(medians)
            .map(|((job, peak_memory), seconds)| {
                Ok(Measurement {
                    seconds,
                    peak_memory,
                    output_len: job.output.metadata()?.len(),
                })
            })
            .collect()
    }

    /// Returns the median seconds of `time_case` for each index below `case_count`. Each round runs
    /// all cases in a shuffled order, so that noise affects them equally.
    pub fn time_interleaved(
        &self,
        case_count: usize,
        mut time_case: impl FnMut(usize) -> Result<Duration>,
    ) -> Result<Vec<f64>> {
        let mut durations = vec![Vec::new(); case_count];
        let mut order: Vec<usize> = (0..case_count).collect();
        let mut rng = fastrand::Rng::with_seed(0);
        for _ in 0..self.run_count {
            rng.shuffle(&mut order);
            for &index in &order {
                durations[index].push(time_case(index)?);
            }
        }
        Ok(durations.into_iter().map(median_seconds).collect())
    }
}

impl Job {
    /// Measures one run, without its memory.
    pub fn measure_once(&self) -> Result<Measurement> {
        let (elapsed, ()) = self.run(|_| ())?;
        Ok(Measurement {
            seconds: elapsed.as_secs_f64(),
            peak_memory: 0,
            output_len: self.output.metadata()?.len(),
        })
    }

    /// Returns the wall-clock time, and the result of calling `monitor` on the running process.
    fn run<T>(&self, monitor: fn(&mut Child) -> T) -> Result<(Duration, T)> {
        self.clear_output()?;
        let mut command = Command::new(&self.argv[0]);
        command
            .args(&self.argv[1..])
            .envs(self.environment.iter().copied())
            .stderr(Stdio::piped());
        if self.redirect_stdout {
            command.stdout(File::create(&self.output)?);
        }
        let start = Instant::now();
        let mut cat_processes = Vec::new();
        if let Some(input) = &self.piped_input {
            let mut producer = Command::new("cat")
                .arg(input)
                .stdout(Stdio::piped())
                .spawn()?;
            let mut consumer = Command::new("cat")
                .stdin(Stdio::piped())
                .stdout(File::create(&self.output)?)
                .spawn()?;
            command
                .stdin(producer.stdout.take().context("cat has no stdout pipe")?)
                .stdout(consumer.stdin.take().context("cat has no stdin pipe")?);
            cat_processes = vec![producer, consumer];
        }
        let mut child = command
            .spawn()
            .with_context(|| format!("cannot run {:?}; is it installed?", self.argv[0]))?;
        // Closes this process's pipe ends, so that the consumer can reach end of file.
        drop(command);
        let sample = monitor(&mut child);
        let output = child.wait_with_output()?;
        for process in &mut cat_processes {
            process.wait()?;
        }
        let elapsed = start.elapsed();
        ensure!(
            output.status.success(),
            "{:?} failed: {}",
            self.argv,
            String::from_utf8_lossy(&output.stderr)
        );
        Ok((elapsed, sample))
    }

    /// Removes the previous output, after extending it by half. A virtual machine may return free
    /// memory to its host, and the page faults would make the next job several times slower.
    fn clear_output(&self) -> Result<()> {
        if self.output.is_dir() {
            fs::remove_dir_all(&self.output)?;
        }
        if let Ok(mut previous_output) = File::options().append(true).open(&self.output) {
            let len = previous_output.metadata()?.len();
            io::copy(&mut io::repeat(1).take(len / 2), &mut previous_output)?;
            fs::remove_file(&self.output)?;
        }
        Ok(())
    }

    /// Checks that the output equals the file or tree `expected`, and then removes it.
    pub fn verify_output(&self, expected: &Path) -> Result<()> {
        let is_equal = Command::new("diff")
            .args(["-rq", "--no-dereference"])
            .args([&self.output, &expected.canonicalize()?])
            .status()?
            .success();
        ensure!(
            is_equal,
            "the output of {:?} differs from {expected:?}",
            self.argv
        );
        if self.output.is_dir() {
            return Ok(fs::remove_dir_all(&self.output)?);
        }
        Ok(fs::remove_file(&self.output)?)
    }
}

/// Polls `child` until it exits, and returns its peak anonymous memory in bytes.
fn sample_peak_memory(child: &mut Child) -> u64 {
    let mut peak = 0;
    while let Ok(None) = child.try_wait() {
        peak = peak.max(read_memory_field(child.id(), "RssAnon:").unwrap_or(0));
        std::thread::sleep(Duration::from_micros(500));
    }
    peak
}

/// Returns the size in bytes from the line of `/proc/PID/status` that starts with `label`.
pub fn read_memory_field(pid: u32, label: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(label))?;
    let kibibytes: u64 = value.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes << 10)
}
