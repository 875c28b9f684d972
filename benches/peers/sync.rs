//! Compares `sync` with rsync.

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;

use crate::measure::Bench;
use crate::pairs::{Pair, extract_trees};
use crate::shell::{LOCAL_SHELL, ScriptRunner, append_warm_up};
use crate::table::{Cell, Table};
use crate::{hardware_limit, latency_proxy};

pub const VERIFY_TREE: &str = "test -z \"$(rsync -acni --delete $NEW/ $OUT/)\"";
pub const COPY_OLD_TREE: &str = "$SYNC -a --delete --no-fsync $OLD/ $OUT/";
/// The columns of [`Comparison::all_cells`].
pub const COMPARISON_COLUMNS: [&str; 6] =
    ["rollsync", "rsync", "speed", "bytes", "rsync's", "fewer"];

#[derive(Clone, Copy)]
pub struct Transfer {
    /// The median wall-clock time.
    seconds: f64,
    /// The bytes sent plus the bytes received.
    byte_count: u64,
}

pub struct Comparison {
    rollsync: Transfer,
    rsync: Transfer,
}

impl Comparison {
    /// `transfers` holds rollsync's result, then rsync's.
    pub fn new(transfers: &[Transfer]) -> Self {
        Self {
            rollsync: transfers[0],
            rsync: transfers[1],
        }
    }

    /// Subtracts the time of one login from both programs.
    fn without_login(mut self, login_seconds: f64) -> Self {
        self.rollsync.seconds -= login_seconds;
        self.rsync.seconds -= login_seconds;
        self
    }

    fn time_cells(&self) -> Vec<Cell> {
        vec![
            Cell::Seconds(self.rollsync.seconds),
            Cell::Seconds(self.rsync.seconds),
            Cell::Ratio(self.rsync.seconds / self.rollsync.seconds),
        ]
    }

    pub fn all_cells(&self) -> Vec<Cell> {
        let mut cells = self.time_cells();
        cells.extend([
            Cell::Bytes(self.rollsync.byte_count),
            Cell::Bytes(self.rsync.byte_count),
            Cell::Ratio(self.rsync.byte_count as f64 / self.rollsync.byte_count as f64),
        ]);
        cells
    }
}

/// Measures each of `commands`. `setup_script` runs before every run, and `verify_script` after
/// each command's first run.
pub fn measure_transfers(
    runner: &ScriptRunner,
    setup_script: &str,
    commands: &[String],
    verify_script: &str,
) -> Result<Vec<Transfer>> {
    let mut byte_counts = vec![0; commands.len()];
    let medians = runner.bench.time_interleaved(commands.len(), |index| {
        runner.run(setup_script)?;
        let start = Instant::now();
        let stats = runner.run(&format!("exec {} --stats --no-h", commands[index]))?;
        let elapsed = start.elapsed();
        let is_first_run = byte_counts[index] == 0;
        if is_first_run {
            runner.run(verify_script)?;
        }
        byte_counts[index] = stats
            .lines()
            .filter_map(parse_total_bytes)
            .sum::<u64>()
            .max(1);
        Ok(elapsed)
    })?;
    Ok(medians
        .into_iter()
        .zip(byte_counts)
        .map(|(seconds, byte_count)| Transfer {
            seconds,
            byte_count,
        })
        .collect())
}

/// Parses a "Total bytes sent" or "Total bytes received" line of `--stats`.
fn parse_total_bytes(line: &str) -> Option<u64> {
    line.strip_prefix("Total bytes")?
        .rsplit(' ')
        .next()?
        .parse()
        .ok()
}

fn compare_with_rsync(
    runner: &ScriptRunner,
    setup_script: &str,
    arguments: &str,
    verify_script: &str,
) -> Result<Comparison> {
    let commands = ["$SYNC", "rsync"].map(|program| format!("{program} {arguments}"));
    let transfers = measure_transfers(runner, setup_script, &commands, verify_script)?;
    Ok(Comparison::new(&transfers))
}

pub fn bench_trees(bench: &Bench, pairs: &[Pair], remote_shell: Option<&str>) -> Result<()> {
    for pair in &extract_trees(pairs)? {
        let runner = ScriptRunner::new(bench, pair, remote_shell);
        let mut table = Table::print_header(
            &format!("sync: the {} tree", pair.name),
            &COMPARISON_COLUMNS,
        );
        let login_seconds = runner.measure_login()?;
        let empty_setup = append_warm_up("rm -rf $OUT", 1800);
        let update_setup = append_warm_up(COPY_OLD_TREE, 600);
        let unchanged_setup = append_warm_up("$SYNC -a --delete $NEW/ $OUT/", 0);
        let local_arguments = "-a --delete $NEW/ $OUT/";
        let remote_arguments = "-az --delete $NEW/ localhost:$OUT/";
        for (name, setup_script, arguments) in [
            ("local, first copy", &empty_setup, local_arguments),
            ("local, nothing changed", &unchanged_setup, local_arguments),
            ("local, old to new", &update_setup, local_arguments),
            ("remote, first copy", &empty_setup, remote_arguments),
            (
                "remote, nothing changed",
                &unchanged_setup,
                remote_arguments,
            ),
            ("remote, old to new", &update_setup, remote_arguments),
        ] {
            let comparison = compare_with_rsync(&runner, setup_script, arguments, VERIFY_TREE)?;
            let cells = if arguments == local_arguments {
                comparison.time_cells()
            } else {
                comparison.without_login(login_seconds).all_cells()
            };
            table.print_row(name, cells);
        }
        let latency_arguments =
            format!("{} {remote_arguments}", latency_proxy::format_shell_flag()?);
        table.print_row(
            "remote, old to new, 100 ms away",
            compare_with_rsync(&runner, &update_setup, &latency_arguments, VERIFY_TREE)?
                .all_cells(),
        );
        runner.run("rm -rf $OUT")?;
    }
    Ok(())
}

/// Measures only the local update of each tree.
pub fn bench_local_update(bench: &Bench, pairs: &[Pair]) -> Result<()> {
    for pair in &extract_trees(pairs)? {
        let runner = ScriptRunner::new(bench, pair, None);
        let mut table = Table::print_header(
            &format!("sync: the {} tree, local", pair.name),
            &COMPARISON_COLUMNS[..3],
        );
        let setup_script = append_warm_up(COPY_OLD_TREE, 600);
        let arguments = "-a --delete $NEW/ $OUT/";
        let comparison = compare_with_rsync(&runner, &setup_script, arguments, VERIFY_TREE)?;
        table.print_row("old to new", comparison.time_cells());
        let compare_script = hardware_limit::format_compare_script()?;
        let compare_seconds = runner.measure_script(&setup_script, &compare_script)?;
        print_limits(&[("only comparing the trees".into(), compare_seconds)]);
        runner.run("rm -rf $OUT")?;
    }
    Ok(())
}

/// Prints the times of operations that a transfer cannot avoid.
fn print_limits(rows: &[(String, f64)]) {
    let mut table = Table::print_header("sync: hardware limits", &["time"]);
    for (name, seconds) in rows {
        table.print_row(name, vec![Cell::Seconds(*seconds)]);
    }
}

/// Measures each pair of files or directories without a rate limit, and at 20 Mbit/s.
pub fn bench_rate_limited_link(bench: &Bench, pairs: &[Pair]) -> Result<()> {
    let mut limits = Vec::new();
    for (link_name, shell_flag) in [
        ("unlimited", String::new()),
        ("20 Mbit/s", latency_proxy::format_rate_limit_flag()?),
    ] {
        let title = format!("sync: {link_name} link, beside rsync -z");
        let mut table = Table::print_header(&title, &COMPARISON_COLUMNS);
        for pair in pairs {
            let runner = ScriptRunner::new(bench, pair, None);
            let slash = if pair.new.is_dir() { "/" } else { "" };
            let comparison = compare_with_rsync(
                &runner,
                "rm -rf $OUT; cp -RH $OLD $OUT",
                &format!("{shell_flag} -az --delete $(realpath $NEW){slash} localhost:$OUT"),
                "diff -rq --no-dereference $(realpath $NEW) $OUT",
            )?;
            table.print_row(&pair.name, comparison.all_cells());
            if !shell_flag.is_empty() {
                limits.push((
                    format!("{}: as many bytes in one direction", pair.name),
                    comparison.rollsync.byte_count as f64 / latency_proxy::LINK_BYTES_PER_SECOND,
                ));
            }
            runner.run("rm -rf $OUT")?;
        }
        table.print_geometric_means();
    }
    print_limits(&limits);
    Ok(())
}

/// Measures the cost of fsync, which requires a scratch directory on a disk.
pub fn bench_durability(bench: &Bench, pairs: &[Pair]) -> Result<()> {
    for pair in &extract_trees(pairs)? {
        let runner = ScriptRunner {
            bench,
            pair,
            remote_shell: LOCAL_SHELL,
        };
        let programs = ["$SYNC", "rsync --fsync", "$SYNC --no-fsync", "rsync"];
        let mut table = Table::print_header(
            &format!("sync: the {} tree, with and without flushing", pair.name),
            &[
                "rollsync",
                "rsync --fsync",
                "speed",
                "rollsync --no-fsync",
                "rsync",
                "speed",
            ],
        );
        for (name, setup_script) in [("first copy", "rm -rf $OUT"), ("old to new", COPY_OLD_TREE)] {
            let transfers = measure_transfers(
                &runner,
                &append_warm_up(setup_script, 1800),
                &programs.map(|program| format!("{program} -a --delete $NEW/ $OUT/")),
                "true",
            )?;
            table.print_row(
                name,
                transfers
                    .chunks(2)
                    .flat_map(|chunk| Comparison::new(chunk).time_cells())
                    .collect(),
            );
        }
        runner.run("rm -rf $OUT")?;
    }
    Ok(())
}

pub fn bench_files(bench: &Bench, pairs: &[Pair], remote_shell: Option<&str>) -> Result<()> {
    let mut table = Table::print_header(
        "sync: one file, remote, beside rsync -z",
        &COMPARISON_COLUMNS,
    );
    let mut limits = Vec::new();
    for pair in pairs {
        let runner = ScriptRunner::new(bench, pair, remote_shell);
        let login_seconds = runner.measure_login()?;
        let setup_script =
            append_warm_up("cp $OLD $OUT", (pair.new.metadata()?.len() >> 20) * 3 / 2);
        table.print_row(
            &pair.name,
            compare_with_rsync(
                &runner,
                &setup_script,
                "-z $NEW localhost:$OUT",
                "cmp $NEW $OUT",
            )?
            .without_login(login_seconds)
            .all_cells(),
        );
        let copy_seconds = runner.measure_script(&setup_script, "exec cp $NEW $OUT")?;
        limits.push((
            format!("{}: `cp` over the old file", pair.name),
            copy_seconds,
        ));
        if login_seconds > 0.0 {
            limits.push((
                format!("{}: login, subtracted above", pair.name),
                login_seconds,
            ));
        }
        runner.run("rm $OUT")?;
    }
    table.print_geometric_means();
    print_limits(&limits);
    Ok(())
}

/// Measures time and peak memory on a million small files, with one run for each row.
pub fn bench_million_files(bench: &Bench) -> Result<()> {
    let pair = Pair::new(bench.scratch_directory, "million");
    let runner = ScriptRunner {
        bench,
        pair: &pair,
        remote_shell: LOCAL_SHELL,
    };
    let mut table = Table::print_header(
        "sync: a million files",
        &["time", "most memory in one process"],
    );
    for directory_count in [1000, 1] {
        create_million_files(&pair.new, directory_count)?;
        for (name, setup_script, arguments) in [
            ("local, first copy", "true", "$NEW/ $OUT/"),
            ("local, nothing changed", "true", "--delete $NEW/ $OUT/"),
            ("remote, first copy", "rm -r $OUT", "$NEW/ localhost:$OUT/"),
            (
                "remote, all compared",
                "true",
                "-c --delete localhost:$NEW/ $OUT/",
            ),
            (
                "remote, --files-from",
                "cd $NEW; find . -type f >$OLD",
                "--files-from=$OLD $NEW localhost:$OUT/",
            ),
        ] {
            runner.run(setup_script)?;
            let usage = runner.measure_usage(&format!("exec $SYNC -a {arguments}"))?;
            table.print_row(
                &format!("in {directory_count}: {name}"),
                vec![
                    Cell::Seconds(usage.elapsed.as_secs_f64()),
                    Cell::Bytes(usage.peak_memory),
                ],
            );
        }
        runner.run("rm -r $OUT $NEW $OLD")?;
    }
    Ok(())
}

/// Creates a million small files in `directory_count` subdirectories of `root`.
pub fn create_million_files(root: &Path, directory_count: u32) -> Result<()> {
    for file_index in 0..1_000_000 {
        let directory = root.join(format!("subdir-{}", file_index % directory_count));
        if file_index < directory_count {
            fs::create_dir_all(&directory)?;
        }
        let content = if file_index % 10 == 0 {
            file_index.to_string()
        } else {
            String::new()
        };
        fs::write(
            directory.join(format!("some-file-{file_index}.txt")),
            content,
        )?;
    }
    Ok(())
}
