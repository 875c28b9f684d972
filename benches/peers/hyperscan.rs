//! Compares `search` with Hyperscan, including its compilation of the patterns. The driver
//! `hyperscan_count.c` is built against the system's library.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::hardware_limit;
use crate::measure::{Bench, Job};
use crate::pairs::is_selected;
use crate::search::{Inputs, Workload};
use crate::table::{Cell, Table};

const ROWS: [(&str, Workload); 5] = [
    ("identifiers-10", Workload::Identifiers(10)),
    ("identifiers-100", Workload::Identifiers(100)),
    ("identifiers-1k", Workload::Identifiers(1000)),
    ("identifiers-10k", Workload::Identifiers(10_000)),
    ("words-1k", Workload::Words(1000)),
];

pub fn bench_hyperscan(
    bench: &Bench,
    pairs_directory: Option<&Path>,
    selected_names: &[String],
) -> Result<()> {
    let inputs = Inputs::new(bench, pairs_directory);
    let prerequisites = build_driver().and_then(|driver| Ok((driver, inputs.prepare_text()?)));
    let (driver, text) = match prerequisites {
        Ok(paths) => paths,
        Err(error) => {
            eprintln!("skipping the comparison with Hyperscan: {error:#}");
            return Ok(());
        }
    };
    let mut table = Table::print_header(
        "search, compared with Hyperscan",
        &["rollsync", "Hyperscan", "vs Hyperscan", "time over reading"],
    );
    for (name, workload) in ROWS {
        if !is_selected(selected_names, name) {
            continue;
        }
        let [rollsync, ..] = inputs.build_jobs(workload, "")?;
        let hyperscan = Job {
            argv: vec![
                (&driver).into(),
                inputs.patterns_path().into(),
                (&text).into(),
            ],
            output: bench.scratch_directory.join("hyperscan-counts"),
            ..rollsync.clone()
        };
        let jobs = [
            rollsync,
            hyperscan,
            hardware_limit::build_read_job(bench, &text)?,
        ];
        let measurements = bench.measure_jobs(&jobs)?;
        let rollsync_count = fs::read_to_string(&jobs[0].output)?;
        let hyperscan_count = fs::read_to_string(&jobs[1].output)?;
        ensure!(
            rollsync_count == hyperscan_count,
            "{name}: Hyperscan counted {hyperscan_count:?} lines, but rollsync counted {rollsync_count:?}"
        );
        let [rollsync, hyperscan, reading] = [0, 1, 2].map(|index| measurements[index]);
        let cells = vec![
            Cell::Seconds(rollsync.seconds),
            Cell::Seconds(hyperscan.seconds),
            rollsync.speedup_over(hyperscan),
            reading.speedup_over(rollsync),
        ];
        table.print_row(name, cells);
    }
    table.print_geometric_means();
    Ok(())
}

/// Returns the path of the executable.
fn build_driver() -> Result<PathBuf> {
    const SOURCE: &str = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/benches/peers/hyperscan_count.c"
    );
    // The scratch directory may be mounted with `noexec`.
    let driver = Path::new(env!("CARGO_TARGET_TMPDIR")).join("hyperscan_count");
    let output = Command::new("cc")
        .args(["-O2", "-pthread", SOURCE, "-lhs", "-o"])
        .arg(&driver)
        .output()?;
    ensure!(
        output.status.success(),
        "cannot build {SOURCE}; is libhyperscan-dev installed?\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(driver)
}
