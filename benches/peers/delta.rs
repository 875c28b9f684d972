//! Compares `signature`, `delta` and `patch` with rdiff and fast_rsync.

use std::ffi::OsString;
use std::fs;

use anyhow::Result;

use crate::measure::{Bench, Job, Measurement, ROLLSYNC};
use crate::pairs::{Pair, random_bytes};
use crate::table::{Cell, Table};
use crate::{fast_rsync_peer, hardware_limit};

#[derive(Clone, Copy, PartialEq)]
enum Subcommand {
    Signature,
    Delta,
    Patch,
}

impl Subcommand {
    const ALL: [Self; 3] = [Self::Signature, Self::Delta, Self::Patch];

    fn name(self) -> &'static str {
        match self {
            Self::Signature => "signature",
            Self::Delta => "delta",
            Self::Patch => "patch",
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum IoMode {
    Files,
    /// The last input and the output are pipes.
    Pipes,
}

/// A program with rdiff's three subcommands.
#[derive(Clone, Default)]
struct Tool {
    argv: Vec<OsString>,
    signature_options: &'static [&'static str],
    environment: Vec<(&'static str, &'static str)>,
}

impl Tool {
    fn new(argv: &[&str]) -> Self {
        Self {
            argv: argv.iter().map(OsString::from).collect(),
            ..Self::default()
        }
    }

    fn for_librsync_format() -> Self {
        Self {
            signature_options: &["--format", "librsync"],
            ..Self::new(&[ROLLSYNC])
        }
    }

    fn for_fast_rsync() -> Result<Self> {
        let program = std::env::current_exe()?;
        Ok(Self::new(&[
            &program.to_string_lossy(),
            fast_rsync_peer::NAME,
        ]))
    }

    /// `tool_index` gives each tool its own output files.
    fn build_job(
        &self,
        bench: &Bench,
        tool_index: usize,
        subcommand: Subcommand,
        pair: &Pair,
        io_mode: IoMode,
    ) -> Job {
        let output_path = |subcommand: Subcommand| {
            let file_name = format!("{tool_index}.{}", subcommand.name());
            bench.scratch_directory.join(file_name)
        };
        let mut paths = match subcommand {
            Subcommand::Signature => vec![pair.old.clone()],
            Subcommand::Delta => vec![output_path(Subcommand::Signature), pair.new.clone()],
            Subcommand::Patch => vec![pair.old.clone(), output_path(Subcommand::Delta)],
        };
        let mut piped_input = None;
        match io_mode {
            IoMode::Files => paths.push(output_path(subcommand)),
            IoMode::Pipes => {
                piped_input = paths.pop();
                paths.extend(["-".into(), "-".into()]);
            }
        }
        let mut argv = self.argv.clone();
        argv.push(subcommand.name().into());
        if subcommand == Subcommand::Signature {
            argv.extend(self.signature_options.iter().map(OsString::from));
        }
        argv.extend(paths.into_iter().map(OsString::from));
        Job {
            argv,
            environment: self.environment.clone(),
            piped_input,
            redirect_stdout: false,
            output: output_path(subcommand),
        }
    }
}

/// Indexed by subcommand, then by job: first those of the tools, then the extra ones.
type RoundTripMeasurements = [Vec<Measurement>; 3];

/// Runs all three subcommands of each tool, and verifies the rebuilt files. `extra_jobs` is indexed by
/// subcommand, and its jobs are interleaved with those of the tools.
fn measure_round_trips(
    bench: &Bench,
    tools: &[Tool],
    pair: &Pair,
    io_mode: IoMode,
    extra_jobs: [Vec<Job>; 3],
) -> Result<RoundTripMeasurements> {
    let mut measurements = RoundTripMeasurements::default();
    for (subcommand, extra_jobs) in Subcommand::ALL.into_iter().zip(extra_jobs) {
        let jobs: Vec<Job> = tools
            .iter()
            .enumerate()
            .map(|(index, tool)| tool.build_job(bench, index, subcommand, pair, io_mode))
            .chain(extra_jobs)
            .collect();
        measurements[subcommand as usize] = bench.measure_jobs(&jobs)?;
        if subcommand == Subcommand::Patch {
            for job in &jobs {
                job.verify_output(&pair.new)?;
            }
        }
    }
    Ok(measurements)
}

pub fn bench_files(bench: &Bench, pairs: &[Pair]) -> Result<()> {
    const RDIFF_INDEX: usize = 1;
    let tools = [
        Tool::new(&[ROLLSYNC]),
        Tool::new(&["rdiff"]),
        Tool::for_fast_rsync()?,
    ];
    let mut round_trips = Vec::new();
    for pair in pairs {
        let librsync_signature = Tool::for_librsync_format().build_job(
            bench,
            tools.len(),
            Subcommand::Signature,
            pair,
            IoMode::Files,
        );
        let extra_jobs = [
            vec![
                hardware_limit::build_hash_job(bench, &pair.old)?,
                librsync_signature,
            ],
            vec![hardware_limit::build_hash_job(bench, &pair.new)?],
            vec![hardware_limit::build_copy_job(bench, &pair.new)],
        ];
        round_trips.push(measure_round_trips(
            bench,
            &tools,
            pair,
            IoMode::Files,
            extra_jobs,
        )?);
    }

    for subcommand in Subcommand::ALL {
        let mut columns = vec!["rollsync", "memory", "vs rdiff", "vs fast_rsync"];
        columns.extend_from_slice(match subcommand {
            Subcommand::Signature => &["time over BLAKE3", "librsync's format vs rdiff"],
            Subcommand::Delta => &["time over BLAKE3"],
            Subcommand::Patch => &["time over cp"],
        });
        let mut table = Table::print_header(subcommand.name(), &columns);
        for (pair, round_trip) in pairs.iter().zip(&round_trips) {
            let (&[rollsync, rdiff, fast_rsync, limit], other_formats) = round_trip
                [subcommand as usize]
                .split_first_chunk()
                .expect("there are three tools and a hardware limit");
            let mut cells = vec![
                Cell::Seconds(rollsync.seconds),
                Cell::Bytes(rollsync.peak_memory),
                rollsync.speedup_over(rdiff),
                rollsync.speedup_over(fast_rsync),
                limit.speedup_over(rollsync),
            ];
            cells.extend(other_formats.iter().map(|other| other.speedup_over(rdiff)));
            table.print_row(&pair.name, cells);
        }
        table.print_geometric_means();
    }

    let mut table = Table::print_header(
        "Bytes",
        &["signature", "delta", "rdiff's two", "times fewer"],
    );
    for (pair, [signatures, deltas, _]) in pairs.iter().zip(&round_trips) {
        let total_len = |index: usize| signatures[index].output_len + deltas[index].output_len;
        let cells = vec![
            Cell::Bytes(signatures[0].output_len),
            Cell::Bytes(deltas[0].output_len),
            Cell::Bytes(total_len(RDIFF_INDEX)),
            Cell::Ratio(total_len(RDIFF_INDEX) as f64 / total_len(0) as f64),
        ];
        table.print_row(&pair.name, cells);
    }
    Ok(())
}

pub fn bench_restricted(bench: &Bench, pairs: &[Pair]) -> Result<()> {
    let tools = [
        Tool::new(&[ROLLSYNC, "-j1"]),
        Tool {
            environment: vec![("ROLLSYNC_SIMD", "avx2")],
            ..Tool::new(&[ROLLSYNC])
        },
        Tool::new(&["rdiff"]),
        Tool::for_fast_rsync()?,
    ];
    let round_trips: Vec<RoundTripMeasurements> = pairs
        .iter()
        .map(|pair| measure_round_trips(bench, &tools, pair, IoMode::Files, Default::default()))
        .collect::<Result<_>>()?;
    for subcommand in Subcommand::ALL {
        let columns = [
            "1 thread vs rdiff",
            "vs fast_rsync",
            "AVX2 vs rdiff",
            "vs fast_rsync",
        ];
        let mut table =
            Table::print_header(&format!("{}, restricted", subcommand.name()), &columns);
        for (pair, round_trip) in pairs.iter().zip(&round_trips) {
            let (configurations, peers) = round_trip[subcommand as usize].split_at(2);
            let cells = configurations.iter().flat_map(|configuration| {
                peers.iter().map(|&peer| configuration.speedup_over(peer))
            });
            table.print_row(&pair.name, cells.collect());
        }
        table.print_geometric_means();
    }
    Ok(())
}

pub fn bench_pipes(bench: &Bench, pairs: &[Pair]) -> Result<()> {
    let rollsync = Tool::new(&[ROLLSYNC]);
    compare_with_rdiff(bench, "Through pipes", rollsync, pairs, IoMode::Pipes)?
        .print_geometric_means();
    Ok(())
}

pub fn bench_librsync_format(bench: &Bench, pairs: &[Pair]) -> Result<()> {
    let rollsync = Tool::for_librsync_format();
    compare_with_rdiff(bench, "librsync's format", rollsync, pairs, IoMode::Files)?
        .print_geometric_means();
    Ok(())
}

pub fn bench_tiny_file(bench: &Bench) -> Result<()> {
    let pair = Pair::new(bench.scratch_directory, "4 KiB");
    let mut bytes = random_bytes(&mut fastrand::Rng::with_seed(4), 4096);
    fs::write(&pair.old, &bytes)?;
    bytes[1000..1010].fill(0);
    fs::write(&pair.new, &bytes)?;
    let bench = Bench {
        run_count: 100 * bench.run_count,
        ..*bench
    };
    compare_with_rdiff(
        &bench,
        "A tiny file",
        Tool::new(&[ROLLSYNC]),
        &[pair],
        IoMode::Files,
    )?;
    Ok(())
}

fn compare_with_rdiff(
    bench: &Bench,
    title: &str,
    rollsync: Tool,
    pairs: &[Pair],
    io_mode: IoMode,
) -> Result<Table> {
    let mut columns: Vec<&str> = Subcommand::ALL
        .into_iter()
        .flat_map(|subcommand| [subcommand.name(), "vs rdiff"])
        .collect();
    if io_mode == IoMode::Pipes {
        columns.push("most memory");
    }
    let mut table = Table::print_header(title, &columns);
    let tools = [rollsync, Tool::new(&["rdiff"])];
    for pair in pairs {
        let mut cells = Vec::new();
        let mut peak_memory = 0;
        for measurements in measure_round_trips(bench, &tools, pair, io_mode, Default::default())? {
            let (rollsync, rdiff) = (measurements[0], measurements[1]);
            cells.extend([
                Cell::Seconds(rollsync.seconds),
                rollsync.speedup_over(rdiff),
            ]);
            peak_memory = peak_memory.max(rollsync.peak_memory);
        }
        if io_mode == IoMode::Pipes {
            cells.push(Cell::Bytes(peak_memory));
        }
        table.print_row(&pair.name, cells);
    }
    Ok(table)
}
