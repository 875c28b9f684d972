//! Compares the window library and command with polars, DuckDB and bottleneck.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{BufWriter, Read, Write};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rollsync::window::slice::{Statistic, rolling};

use crate::measure::{Bench, Job, ROLLSYNC, median_seconds};
use crate::table::{Cell, Table};

const ROW_COUNT: u64 = 10_000_000;
/// A library call is repeated for at least this long. The first calls after a pause can take up to
/// twice as long, and a few calls of 20 ms would measure only those.
const MIN_LIBRARY_DURATION: Duration = Duration::from_secs(1);
const PEERS_SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/window_peers.py");

struct Workload {
    description: &'static str,
    /// The name in the peers' script.
    name: &'static str,
    arguments: &'static str,
    /// polars needs most of a minute for the distinct counts, so only DuckDB computes them.
    peers: &'static [&'static str],
}

const WORKLOADS: [Workload; 8] = [
    Workload {
        description: "roll 1,000 rows, mean and max",
        name: "roll",
        arguments: "roll --rows 1000 --agg mean:bytes,max:bytes",
        peers: &["polars"],
    },
    Workload {
        description: "hop 24 h every 3 min, count and sum",
        name: "hop",
        arguments: "hop --size 24h --every 3m --agg count,sum:bytes",
        peers: &["polars", "duckdb"],
    },
    Workload {
        description: "the same with distinct users",
        name: "distinct",
        arguments: "hop --size 24h --every 3m --agg count,sum:bytes,distinct:user",
        peers: &["duckdb"],
    },
    Workload {
        description: "by user: roll 10 rows, mean",
        name: "roll_rows_by",
        arguments: "roll --rows 10 --by user --agg mean:bytes",
        peers: &["polars"],
    },
    Workload {
        description: "by user: roll 24 h, mean",
        name: "roll_time_by",
        arguments: "roll --last 24h --by user --agg mean:bytes",
        peers: &["polars"],
    },
    Workload {
        description: "by user: each day, count and sum",
        name: "hop_by",
        arguments: "hop --size 1d --by user --agg count,sum:bytes",
        peers: &["polars"],
    },
    Workload {
        description: "by user: roll 24 h, p99",
        name: "roll_quantile_by",
        arguments: "roll --last 24h --by user --agg p99:bytes",
        peers: &["polars"],
    },
    Workload {
        description: "by user: each day, p99 and distinct",
        name: "hop_quantile_by",
        arguments: "hop --size 1d --by user --agg p99:bytes,distinct:bytes",
        peers: &["polars"],
    },
];

pub fn bench_window(bench: &Bench) -> Result<()> {
    bench_library(bench)?;
    bench_command(bench)
}

/// Runs the peers' script, and returns its standard output.
fn run_script(arguments: &[&OsStr]) -> Result<String> {
    let output = Command::new("python3")
        .arg(PEERS_SCRIPT)
        .args(arguments)
        .output()?;
    ensure!(
        output.status.success(),
        "{PEERS_SCRIPT} {arguments:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

fn bench_library(bench: &Bench) -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(5);
    let values: Vec<f64> = (0..ROW_COUNT).map(|_| rng.f64()).collect();
    let path = bench.scratch_directory.join("floats");
    fs::write(
        &path,
        values
            .iter()
            .flat_map(|value| value.to_ne_bytes())
            .collect::<Vec<u8>>(),
    )?;
    let run_count = bench.run_count.to_string();
    let min_seconds = MIN_LIBRARY_DURATION.as_secs_f64().to_string();
    let peer_medians: Vec<f64> = run_script(&[
        "library".as_ref(),
        path.as_ref(),
        run_count.as_ref(),
        min_seconds.as_ref(),
    ])?
    .lines()
    .map(str::parse)
    .collect::<Result<_, _>>()?;

    let mut table = Table::print_header(
        "Window library: 10 million floats, window 1,000",
        &["rollsync", "bottleneck", "polars", "vs the faster"],
    );
    let statistics = [
        ("mean", Statistic::Mean),
        ("max", Statistic::Max),
        ("std", Statistic::Std),
        ("median", Statistic::Quantile(0.5)),
    ];
    for ((name, statistic), peer_seconds) in statistics.into_iter().zip(peer_medians.chunks(2)) {
        let time_run = || {
            let start = Instant::now();
            rolling(&values, 1000, statistic)
                .map(std::hint::black_box)
                .map(|_results| start.elapsed())
        };
        // The first run is a warm-up.
        time_run()?;
        let mut durations = Vec::new();
        while durations.len() < bench.run_count
            || durations.iter().sum::<Duration>() < MIN_LIBRARY_DURATION
        {
            durations.push(time_run()?);
        }
        let rollsync_seconds = median_seconds(durations);
        table.print_row(
            name,
            vec![
                Cell::Seconds(rollsync_seconds),
                Cell::Seconds(peer_seconds[0]),
                Cell::Seconds(peer_seconds[1]),
                Cell::Ratio(peer_seconds[0].min(peer_seconds[1]) / rollsync_seconds),
            ],
        );
    }
    table.print_geometric_means();
    Ok(())
}

/// Writes rows of `time,user,bytes` over 30 days, with 200,000 users.
fn write_input_csv(path: &Path) -> Result<()> {
    let mut writer = BufWriter::new(File::create(path)?);
    let mut rng = fastrand::Rng::with_seed(6);
    writeln!(writer, "time,user,bytes")?;
    for row in 0..ROW_COUNT {
        writeln!(
            writer,
            "{},{},{}",
            1_700_000_000 + row * 30 * 86_400 / ROW_COUNT,
            rng.u32(..200_000),
            rng.u32(..50_000)
        )?;
    }
    Ok(writer.flush()?)
}

fn bench_command(bench: &Bench) -> Result<()> {
    let input_path = bench.scratch_directory.join("rows.csv");
    write_input_csv(&input_path)?;
    let build_rollsync_job = |arguments: &str| {
        let argv = [ROLLSYNC, "window"]
            .into_iter()
            .chain(arguments.split(' '))
            .map(OsString::from)
            .chain([input_path.clone().into()]);
        Job {
            argv: argv.collect(),
            output: bench.scratch_directory.join("rollsync.csv"),
            redirect_stdout: true,
            ..Job::default()
        }
    };
    let build_peer_job = |arguments: &[&OsStr]| {
        let output = bench.scratch_directory.join(arguments[0]);
        let argv = ["python3".as_ref(), PEERS_SCRIPT.as_ref()]
            .iter()
            .chain(arguments)
            .copied()
            .chain([output.as_os_str()])
            .map(OsString::from)
            .collect();
        Job {
            argv,
            output,
            ..Job::default()
        }
    };
    let startup_seconds = bench.measure_jobs(&[build_peer_job(&["idle".as_ref()])])?[0].seconds;
    let mut table = Table::print_header(
        "Window command: 10 million rows, CSV to CSV",
        &[
            "rollsync",
            "memory",
            "I/O alone",
            "peer",
            "its memory",
            "vs the peer",
        ],
    );
    for workload in WORKLOADS {
        let name = workload.name.as_ref();
        let mut jobs = vec![build_rollsync_job(workload.arguments)];
        let peers = workload.peers.iter();
        jobs.extend(peers.map(|peer| build_peer_job(&[peer.as_ref(), name, input_path.as_ref()])));
        let measurements = bench.measure_jobs(&jobs)?;
        for job in &jobs[1..] {
            run_script(&[
                "compare".as_ref(),
                name,
                jobs[0].output.as_ref(),
                job.output.as_ref(),
            ])?;
        }
        let rollsync = measurements[0];
        let io_seconds = bench.time_interleaved(1, |_| {
            time_plain_io(&input_path, &jobs[0].output, rollsync.output_len)
        })?[0];
        for (peer_name, peer) in workload.peers.iter().zip(&measurements[1..]) {
            let peer_seconds = peer.seconds - startup_seconds;
            table.print_row(
                &format!("{} ({peer_name})", workload.description),
                vec![
                    Cell::Seconds(rollsync.seconds),
                    Cell::Bytes(rollsync.peak_memory),
                    Cell::Seconds(io_seconds),
                    Cell::Seconds(peer_seconds),
                    Cell::Bytes(peer.peak_memory),
                    Cell::Ratio(peer_seconds / rollsync.seconds),
                ],
            );
        }
    }
    let step_measurements = bench.measure_jobs(&["1m", "1h"].map(|step| {
        build_rollsync_job(&format!(
            "hop --size 24h --every {step} --agg count,sum:bytes,distinct:user"
        ))
    }))?;
    println!(
        "\nWith distinct users, a step of 1 min takes {:.2}× the time of a step of 1 h.",
        step_measurements[0].seconds / step_measurements[1].seconds
    );
    Ok(())
}

/// The hardware limit: the time to read `input_path` while another thread writes `output_len` bytes
/// to `output_path`.
fn time_plain_io(input_path: &Path, output_path: &Path, output_len: u64) -> Result<Duration> {
    const BLOCK_LEN: usize = 256 << 10;
    fs::remove_file(output_path)?;
    let start = Instant::now();
    let mut input = File::open(input_path)?;
    let mut output = File::create(output_path)?;
    let reader = std::thread::spawn(move || {
        let mut block = vec![0; BLOCK_LEN];
        while input.read(&mut block)? > 0 {}
        std::io::Result::Ok(())
    });
    let block = vec![b'0'; BLOCK_LEN];
    for offset in (0..output_len).step_by(BLOCK_LEN) {
        output.write_all(&block[..(output_len - offset).min(BLOCK_LEN as u64) as usize])?;
    }
    reader.join().expect("the reader does not panic")?;
    Ok(start.elapsed())
}
