//! Compares `sync` with rsync as the client of a stock rsync server.

use anyhow::Result;

use crate::latency_proxy;
use crate::measure::Bench;
use crate::pairs::{Pair, extract_trees};
use crate::shell::{ScriptRunner, append_warm_up};
use crate::sync::{
    COMPARISON_COLUMNS, COPY_OLD_TREE, Comparison, VERIFY_TREE, create_million_files,
    measure_transfers,
};
use crate::table::{Cell, Table};

const CLIENT: &str = "$ROLLSYNC sync --transport=rsync";

struct Direction {
    name: &'static str,
    source: &'static str,
    destination: &'static str,
}

const DIRECTIONS: [Direction; 2] = [
    Direction {
        name: "push",
        source: "$NEW",
        destination: "localhost:$OUT",
    },
    Direction {
        name: "pull",
        source: "localhost:$NEW",
        destination: "$OUT",
    },
];

fn compare_clients(
    runner: &ScriptRunner,
    setup_script: &str,
    arguments: &str,
    verify_script: &str,
) -> Result<Vec<Cell>> {
    let commands = [CLIENT, "rsync"].map(|program| format!("{program} {arguments}"));
    let transfers = measure_transfers(runner, setup_script, &commands, verify_script)?;
    Ok(Comparison::new(&transfers).all_cells())
}

pub fn bench_files(bench: &Bench, pairs: &[Pair], remote_shell: Option<&str>) -> Result<()> {
    for Direction {
        name,
        source,
        destination,
    } in DIRECTIONS
    {
        let title = format!("stock server: {name} one file, beside rsync -z");
        let mut table = Table::print_header(&title, &COMPARISON_COLUMNS);
        for pair in pairs.iter().filter(|pair| pair.new.is_file()) {
            let runner = ScriptRunner::new(bench, pair, remote_shell);
            let mebibytes = (pair.new.metadata()?.len() >> 20) * 3 / 2;
            let setup_script = append_warm_up("cp $OLD $OUT", mebibytes);
            let arguments = format!("-Iz {source} {destination}");
            let cells = compare_clients(&runner, &setup_script, &arguments, "cmp $NEW $OUT")?;
            table.print_row(&pair.name, cells);
            runner.run("rm $OUT")?;
        }
        table.print_geometric_means();
    }
    Ok(())
}

pub fn bench_trees(bench: &Bench, pairs: &[Pair], remote_shell: Option<&str>) -> Result<()> {
    let empty_setup = append_warm_up("rm -rf $OUT", 1800);
    let update_setup = append_warm_up(COPY_OLD_TREE, 600);
    let unchanged_setup = append_warm_up("$SYNC -a --delete $NEW/ $OUT/", 0);
    let latency_flag = latency_proxy::format_shell_flag()?;
    for pair in &extract_trees(pairs)? {
        let runner = ScriptRunner::new(bench, pair, remote_shell);
        let title = format!("stock server: the {} tree, beside rsync -az", pair.name);
        let mut table = Table::print_header(&title, &COMPARISON_COLUMNS);
        for Direction {
            name,
            source,
            destination,
        } in DIRECTIONS
        {
            for (case, setup_script, flag) in [
                ("first copy", &empty_setup, ""),
                ("nothing changed", &unchanged_setup, ""),
                ("old to new", &update_setup, ""),
                ("old to new, 100 ms away", &update_setup, &latency_flag),
            ] {
                let arguments = format!("{flag} -az --delete {source}/ {destination}/");
                let cells = compare_clients(&runner, setup_script, &arguments, VERIFY_TREE)?;
                table.print_row(&format!("{name}, {case}"), cells);
            }
        }
        runner.run("rm -rf $OUT")?;
    }
    Ok(())
}

/// Measures the client's time and peak memory on a million small files, with one run for each row.
pub fn bench_million_files(bench: &Bench) -> Result<()> {
    let pair = Pair::new(bench.scratch_directory, "million");
    let runner = ScriptRunner::new(bench, &pair, None);
    let mut table = Table::print_header(
        "stock server: a million files",
        &["time", "client's memory"],
    );
    for directory_count in [1000, 1] {
        create_million_files(&pair.new, directory_count)?;
        for Direction {
            name,
            source,
            destination,
        } in DIRECTIONS
        {
            for case in ["first copy", "nothing changed"] {
                let script = format!("exec {CLIENT} -a --delete {source}/ {destination}/");
                let usage = runner.measure_usage(&script)?;
                let cells = vec![
                    Cell::Seconds(usage.elapsed.as_secs_f64()),
                    Cell::Bytes(usage.root_peak_memory),
                ];
                table.print_row(&format!("in {directory_count}: {name}, {case}"), cells);
            }
            runner.run("rm -r $OUT")?;
        }
        runner.run("rm -r $NEW")?;
    }
    Ok(())
}
