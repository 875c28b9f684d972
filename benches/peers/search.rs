//! Compares `search` with ripgrep and GNU grep, counting matching lines.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use crate::hardware_limit;
use crate::measure::{Bench, Job, ROLLSYNC, SLOW_PEER_SECONDS};
use crate::pairs::{Pair, is_selected};
use crate::table::{Cell, Table};

const TEXT_LEN: u64 = 500_000_000;
const DICTIONARY: &str = "/usr/share/dict/words";
/// A peer is stopped after this many seconds, which is then reported as its time. The ID
/// workloads have a longer timeout.
const TIMEOUT_SECONDS: u32 = 10;

#[derive(Clone, Copy)]
pub enum Workload {
    Needle,
    NeedleInTree,
    /// This many identifiers of 16 to 41 bytes, sampled from the text.
    Identifiers(usize),
    /// This many words of 3 to 8 letters, sampled from the dictionary.
    Words(usize),
    Dictionary,
    /// This many lines, sampled from the text.
    Lines(usize),
    /// This many IDs of 32 hexadecimal digits. 1% of the log's lines contain one of the first
    /// million.
    Ids(usize),
}

/// Each row's name, extra single-letter flags and workload.
const ROWS: &[(&str, &str, Workload)] = &[
    ("needle", "", Workload::Needle),
    ("needle-i", "i", Workload::Needle),
    ("needle-w", "w", Workload::Needle),
    ("tree", "", Workload::NeedleInTree),
    ("identifiers-10", "", Workload::Identifiers(10)),
    ("identifiers-100", "", Workload::Identifiers(100)),
    ("identifiers-10k", "", Workload::Identifiers(10_000)),
    ("identifiers-100k", "", Workload::Identifiers(100_000)),
    ("identifiers-10k-i", "i", Workload::Identifiers(10_000)),
    ("identifiers-10k-w", "w", Workload::Identifiers(10_000)),
    ("words-10", "", Workload::Words(10)),
    ("words-1k", "", Workload::Words(1000)),
    ("words-1k-i", "i", Workload::Words(1000)),
    ("words-1k-w", "w", Workload::Words(1000)),
    ("dictionary", "", Workload::Dictionary),
    ("lines-1-x", "x", Workload::Lines(1)),
    ("lines-10k-x", "x", Workload::Lines(10_000)),
    ("ids-1m", "", Workload::Ids(1_000_000)),
];

/// The text and the tree come from the `linux` pair. Without that pair, only the ID workloads run.
pub fn bench_search(
    bench: &Bench,
    pairs_directory: Option<&Path>,
    selected_names: &[String],
) -> Result<()> {
    let inputs = Inputs::new(bench, pairs_directory);
    let mut table = Table::print_header(
        "search",
        &[
            "rollsync",
            "memory",
            "ripgrep",
            "grep",
            "vs ripgrep",
            "vs grep",
        ],
    );
    if inputs.tarball.is_some() {
        let text = inputs.prepare_text()?;
        let reading = bench.measure_jobs(&[hardware_limit::build_read_job(bench, &text)?])?[0];
        table.print_row(
            "only reading the text",
            vec![Cell::Seconds(reading.seconds)],
        );
    }
    for &(name, flags, workload) in ROWS {
        if is_selected(selected_names, name)
            && (inputs.tarball.is_some() || matches!(workload, Workload::Ids(_)))
        {
            table.print_row(
                name,
                measure_row(bench, inputs.build_jobs(workload, flags)?, workload, flags)?,
            );
        }
    }
    if is_selected(selected_names, "ids-growth") {
        let mut table = Table::print_header(
            "search, with more IDs than the peers can take",
            &["rollsync", "memory"],
        );
        for millions in [1, 3, 10] {
            let rollsync = bench
                .measure_jobs(&inputs.build_jobs(Workload::Ids(millions * 1_000_000), "")?[..1])?
                [0];
            table.print_row(
                &format!("ids-{millions}m"),
                vec![
                    Cell::Seconds(rollsync.seconds),
                    Cell::Bytes(rollsync.peak_memory),
                ],
            );
        }
    }
    Ok(())
}

fn measure_row(
    bench: &Bench,
    [rollsync, peers @ ..]: [Job; 3],
    workload: Workload,
    flags: &str,
) -> Result<Vec<Cell>> {
    let timeout_seconds = if matches!(workload, Workload::Ids(_)) {
        30 * TIMEOUT_SECONDS
    } else {
        TIMEOUT_SECONDS
    };
    let expected_count = run_once(&rollsync, timeout_seconds)?
        .line_count
        .with_context(|| format!("{:?} timed out after {timeout_seconds} s", rollsync.argv))?;
    // The programs disagree on which non-ASCII characters are word characters.
    let tolerance = if flags == "w" {
        expected_count / 1000
    } else {
        0
    };
    let mut peer_seconds = Vec::new();
    let mut repeated_jobs = vec![rollsync];
    let mut repeated_peer_indices = Vec::new();
    for (index, peer) in peers.into_iter().enumerate() {
        let first_run = run_once(&peer, timeout_seconds)?;
        if let Some(line_count) = first_run.line_count {
            ensure!(
                line_count.abs_diff(expected_count) <= tolerance,
                "{:?} counted {line_count} lines, but rollsync counted {expected_count}",
                peer.argv
            );
        }
        peer_seconds.push(first_run.seconds);
        if first_run.seconds <= SLOW_PEER_SECONDS {
            repeated_jobs.push(peer);
            repeated_peer_indices.push(index);
        }
    }
    let measurements = bench.measure_jobs(&repeated_jobs)?;
    for (index, measurement) in repeated_peer_indices.into_iter().zip(&measurements[1..]) {
        peer_seconds[index] = measurement.seconds;
    }
    let rollsync = measurements[0];
    let mut cells = vec![
        Cell::Seconds(rollsync.seconds),
        Cell::Bytes(rollsync.peak_memory),
    ];
    cells.extend(peer_seconds.iter().copied().map(Cell::Seconds));
    cells.extend(
        peer_seconds
            .iter()
            .map(|seconds| Cell::Ratio(seconds / rollsync.seconds)),
    );
    Ok(cells)
}

struct SearchRun {
    seconds: f64,
    /// The number of matching lines, or `None` after a timeout.
    line_count: Option<u64>,
}

fn run_once(job: &Job, timeout_seconds: u32) -> Result<SearchRun> {
    const TIMEOUT_EXIT_CODE: i32 = 124;
    let mut command = Command::new("timeout");
    command
        .arg(timeout_seconds.to_string())
        .args(&job.argv)
        .envs(job.environment.iter().copied());
    let start = Instant::now();
    let output = command.output()?;
    let seconds = start.elapsed().as_secs_f64();
    if output.status.code() == Some(TIMEOUT_EXIT_CODE) {
        return Ok(SearchRun {
            seconds,
            line_count: None,
        });
    }
    ensure!(
        output.status.success(),
        "{:?} failed: {}",
        job.argv,
        String::from_utf8_lossy(&output.stderr)
    );
    let counts = String::from_utf8(output.stdout)?;
    let counts = counts
        .lines()
        .map(|line| line.rsplit(':').next().unwrap_or(line).parse::<u64>());
    Ok(SearchRun {
        seconds,
        line_count: Some(counts.sum::<Result<_, _>>()?),
    })
}

/// Creates each input when it is first needed.
pub struct Inputs<'a> {
    directory: &'a Path,
    tarball: Option<PathBuf>,
}

impl<'a> Inputs<'a> {
    pub fn new(bench: &Bench<'a>, pairs_directory: Option<&Path>) -> Self {
        Self {
            directory: bench.scratch_directory,
            tarball: pairs_directory
                .map(|directory| Pair::new(directory, "linux").new)
                .filter(|tarball| tarball.exists()),
        }
    }

    pub fn patterns_path(&self) -> PathBuf {
        self.directory.join("patterns")
    }

    /// Returns the jobs of rollsync, ripgrep and grep, in that order.
    pub fn build_jobs(&self, workload: Workload, flags: &str) -> Result<[Job; 3]> {
        let patterns_path = self.patterns_path();
        self.write_patterns(workload, &patterns_path)?;
        // The tarball's headers contain NUL bytes, so it needs -a to be searched as text.
        let (input_path, binary_flag) = match workload {
            Workload::NeedleInTree => (self.prepare_tree()?, ""),
            Workload::Ids(_) => (self.prepare_log()?, ""),
            _ => (self.prepare_text()?, "a"),
        };
        let flags = format!("-{binary_flag}{flags}cFf");
        Ok(
            [[ROLLSYNC, "search"], ["rg", "-uuu"], ["grep", "-r"]].map(|program| Job {
                argv: Vec::from_iter(program.iter().map(OsString::from).chain([
                    (&flags).into(),
                    (&patterns_path).into(),
                    (&input_path).into(),
                ])),
                // grep is fastest in this locale.
                environment: vec![("LC_ALL", "C")],
                redirect_stdout: true,
                output: self.directory.join("counts"),
                ..Job::default()
            }),
        )
    }

    fn write_patterns(&self, workload: Workload, path: &Path) -> Result<()> {
        let mut writer = BufWriter::new(File::create(path)?);
        let source = match workload {
            Workload::Needle | Workload::NeedleInTree => b"spin_lock_irqsave".to_vec(),
            Workload::Identifiers(_) | Workload::Lines(_) => fs::read(self.prepare_text()?)?,
            Workload::Words(_) | Workload::Dictionary => {
                fs::read(DICTIONARY).with_context(|| format!("cannot read {DICTIONARY}"))?
            }
            Workload::Ids(count) => {
                for id in generate_ids().take(count) {
                    writeln!(writer, "{id:032x}")?;
                }
                return Ok(writer.flush()?);
            }
        };
        let (count, len_range, is_pattern_byte): (_, _, fn(&u8) -> bool) = match workload {
            Workload::Identifiers(count) => (count, 16..=41, |byte| {
                byte.is_ascii_alphanumeric() || *byte == b'_'
            }),
            Workload::Words(count) => (count, 3..=8, |byte| *byte != b'\n'),
            Workload::Lines(count) => (count, 16..=200, |byte| *byte != b'\n'),
            _ => (usize::MAX, 1..=200, |byte| *byte != b'\n'),
        };
        let is_usable = |candidate: &&[u8]| {
            len_range.contains(&candidate.len())
                && !candidate.trim_ascii().is_empty()
                && candidate
                    .iter()
                    .all(|byte| matches!(byte, b'\t' | b' '..=b'~') && *byte != b'\'')
        };
        let distinct: BTreeSet<&[u8]> = source
            .split(|byte| !is_pattern_byte(byte))
            .filter(is_usable)
            .collect();
        let mut patterns = Vec::from_iter(distinct);
        Rng::with_seed(1).shuffle(&mut patterns);
        patterns.truncate(count);
        writer.write_all(&patterns.join(&b'\n'))?;
        Ok(writer.flush()?)
    }

    fn get_or_create(
        &self,
        name: &str,
        create_input: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let path = self.directory.join(name);
        if !path.exists() {
            create_input(&path)?;
            // Background writeback would disturb the timings.
            rustix::fs::syncfs(File::open(&path)?)?;
        }
        Ok(path)
    }

    fn tarball(&self) -> Result<&Path> {
        self.tarball
            .as_deref()
            .context("this workload requires linux.new in the --pairs directory")
    }

    pub fn prepare_text(&self) -> Result<PathBuf> {
        self.get_or_create("text", |path| {
            io::copy(
                &mut File::open(self.tarball()?)?.take(TEXT_LEN),
                &mut File::create(path)?,
            )?;
            Ok(())
        })
    }

    fn prepare_tree(&self) -> Result<PathBuf> {
        self.get_or_create("tree", |path| {
            fs::create_dir(path)?;
            let status = Command::new("tar")
                .arg("-xf")
                .arg(self.tarball()?)
                .arg("-C")
                .arg(path)
                .status()?;
            ensure!(
                status.success(),
                "tar cannot extract into {path:?}: {status}"
            );
            Ok(())
        })
    }

    fn prepare_log(&self) -> Result<PathBuf> {
        self.get_or_create("log", |path| {
            let listed_ids: Vec<u128> = generate_ids().take(1_000_000).collect();
            let mut rng = Rng::with_seed(3);
            let mut writer = BufWriter::new(File::create(path)?);
            for line in 0..3_000_000 {
                let id = if line % 100 == 0 {
                    listed_ids[rng.usize(..listed_ids.len())]
                } else {
                    rng.u128(..)
                };
                let (minute, second) = (line / 60 % 60, line % 60);
                writeln!(
                    writer,
                    "2026-01-02T10:{minute:02}:{second:02}Z GET /api/v1 id={id:032x} 200"
                )?;
            }
            Ok(writer.flush()?)
        })
    }
}

fn generate_ids() -> impl Iterator<Item = u128> {
    let mut rng = Rng::with_seed(2);
    std::iter::repeat_with(move || rng.u128(..))
}
