//! Benchmarks rollsync against comparable tools (its peers), and prints Markdown tables. Commands
//! are timed as whole processes.

mod delta;
mod diff;
mod fast_rsync_peer;
mod hardware_limit;
mod hyperscan;
mod latency_proxy;
mod logs;
mod measure;
mod mirror;
mod pairs;
mod placement;
mod scaling;
mod search;
#[expect(dead_code, reason = "shared with the tests, which use the rest")]
#[path = "../../tests/it/servers.rs"]
mod servers;
mod shell;
mod stock_server;
#[expect(dead_code, reason = "shared with the tests, which use the rest")]
#[path = "../../tests/it/support.rs"]
mod support;
mod sync;
mod table;
mod window;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};

#[derive(Parser)]
#[command(bin_name = "cargo bench --bench peers --")]
struct Options {
    /// A directory of additional NAME.old and NAME.new pairs
    #[arg(long, value_name = "DIR")]
    pairs: Option<PathBuf>,
    /// Run only the pairs, or search rows, with these names
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,
    /// Run only these parts [default: all]
    #[arg(long, value_enum, value_delimiter = ',')]
    parts: Vec<Part>,
    /// The number of timed runs of each command; the median is reported
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// The directory for outputs, preferably on a tmpfs
    #[arg(long, value_name = "DIR", default_value = "/dev/shm")]
    scratch: PathBuf,
    /// The remote shell that reaches localhost [default: a local stub for sync; none for mirror]
    #[arg(long, value_name = "COMMAND")]
    rsh: Option<String>,
    /// Another build of rollsync, with which the logs part compares plain CSV
    #[arg(long, value_name = "PROGRAM")]
    baseline: Option<PathBuf>,
    /// Ignored; `cargo bench` passes this flag.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// signature, delta and patch on files, compared with rdiff and fast_rsync
    Files,
    /// The same on one thread, and with SIMD limited to AVX2
    Restricted,
    /// signature, delta and patch through pipes, compared with rdiff
    Pipes,
    /// signature, delta and patch on a 4 KiB file, compared with rdiff
    Tiny,
    /// signature, delta and patch in librsync's format, compared with rdiff
    Librsync,
    /// diff, compared with xdelta3 and zstd
    Diff,
    /// diff and patch on the executables, archives and directories of --pairs, compared with bsdiff, xdelta3 and zstd
    Builds,
    /// sync on the trees in the pairs that are tar files, compared with rsync
    SyncTrees,
    /// Only the local update of sync-trees
    SyncUpdate,
    /// sync on the files and directories of --pairs, also at 20 Mbit/s, compared with rsync
    SyncLink,
    /// sync on trees with and without fsync, for a scratch directory on a disk
    SyncDurable,
    /// sync on each pair as one file, compared with rsync
    SyncFiles,
    /// Time and peak memory of sync on a million files
    SyncMillion,
    /// sync with a stock rsync server on each pair as one file, compared with rsync's client
    StockFiles,
    /// sync with a stock rsync server on the trees in the pairs, compared with rsync's client
    StockTrees,
    /// Time and peak memory of sync with a stock rsync server on a million files
    StockMillion,
    /// The window library and command, compared with polars, DuckDB and bottleneck
    Window,
    /// Compressed files compared with piping, and log formats compared with the Combined format
    Logs,
    /// search, compared with ripgrep and grep
    Search,
    /// search for many patterns, compared with Hyperscan
    Hyperscan,
    /// Placement, compared with the hrw-hash crate
    Place,
    /// mirror on each pair as one file, compared with restic, borg and casync
    MirrorFiles,
    /// mirror on the trees in the pairs that are tar files, compared with restic and borg
    MirrorTrees,
    /// mirror on 400 MiB and on 4,000 MiB, and the share of replicas that moves to a fifth host
    MirrorGrowth,
    /// Every feature through each interface, on inputs of size N and 10 N, compared with its peer
    Scaling,
}

fn main() -> Result<()> {
    if let Some(result) = fast_rsync_peer::run_if_requested()
        .or_else(hardware_limit::run_if_requested)
        .or_else(latency_proxy::run_if_requested)
        .or_else(scaling::library::run_if_requested)
    {
        return result;
    }
    let options = Options::parse();
    let scratch_directory = tempfile::tempdir_in(&options.scratch)?;
    let bench = measure::Bench {
        run_count: options.runs.into(),
        scratch_directory: scratch_directory.path(),
    };
    let load_pairs = || pairs::load_pairs(options.pairs.as_deref(), &options.only);
    let remote_shell = options.rsh.as_deref();
    let parts = if options.parts.is_empty() {
        Part::value_variants()
    } else {
        &options.parts
    };
    for part in parts {
        match part {
            Part::Files => delta::bench_files(&bench, &load_pairs()?),
            Part::Restricted => delta::bench_restricted(&bench, &load_pairs()?),
            Part::Pipes => delta::bench_pipes(&bench, &load_pairs()?),
            Part::Tiny => delta::bench_tiny_file(&bench),
            Part::Librsync => delta::bench_librsync_format(&bench, &load_pairs()?),
            Part::Diff => diff::bench_diff(&bench, &load_pairs()?),
            Part::Builds => {
                let pairs = pairs::load_directory_pairs(options.pairs.as_deref(), &options.only)?;
                diff::bench_builds(&bench, &pairs)
            }
            Part::SyncTrees => sync::bench_trees(&bench, &load_pairs()?, remote_shell),
            Part::SyncUpdate => sync::bench_local_update(&bench, &load_pairs()?),
            Part::SyncLink => {
                let pairs = pairs::load_directory_pairs(options.pairs.as_deref(), &options.only)?;
                sync::bench_rate_limited_link(&bench, &pairs)
            }
            Part::SyncDurable => sync::bench_durability(&bench, &load_pairs()?),
            Part::SyncFiles => sync::bench_files(&bench, &load_pairs()?, remote_shell),
            Part::SyncMillion => sync::bench_million_files(&bench),
            Part::StockFiles => {
                let pairs = pairs::load_pairs_with_log(options.pairs.as_deref(), &options.only)?;
                stock_server::bench_files(&bench, &pairs, remote_shell)
            }
            Part::StockTrees => stock_server::bench_trees(&bench, &load_pairs()?, remote_shell),
            Part::StockMillion => stock_server::bench_million_files(&bench),
            Part::Window => window::bench_window(&bench),
            Part::Logs => logs::bench_logs(&bench, options.baseline.as_deref()),
            Part::Search => search::bench_search(&bench, options.pairs.as_deref(), &options.only),
            Part::Hyperscan => {
                hyperscan::bench_hyperscan(&bench, options.pairs.as_deref(), &options.only)
            }
            Part::Place => placement::bench_placement(&bench),
            Part::MirrorFiles => mirror::bench_files(&bench, &load_pairs()?, remote_shell),
            Part::MirrorTrees => mirror::bench_trees(&bench, &load_pairs()?),
            Part::MirrorGrowth => mirror::bench_growth(&bench),
            Part::Scaling => scaling::bench_scaling(&bench, remote_shell),
        }?;
    }
    Ok(())
}
