//! Compares an encrypted `mirror`, with two replicas on four hosts, with restic, borg and casync, which
//! store one copy. casync does not encrypt.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::measure::{Bench, median_seconds};
use crate::pairs::{Pair, extract_trees, random_bytes};
use crate::shell::{ScriptRunner, append_warm_up};
use crate::table::{Cell, Table};

/// A tool's commands. Its store is `store`, its source `$IN`, and its restored copy `copy`.
struct Tool {
    name: &'static str,
    init: &'static str,
    push: &'static str,
    /// A push that may skip files whose metadata is unchanged, if that is not what `push` does.
    quick_push: Option<&'static str>,
    pull: &'static str,
    replica_count: u64,
}

const ROLLSYNC: Tool = Tool {
    name: "rollsync",
    init: "$MIRROR init a=$HOST_PREFIX$PWD/store/a b=$HOST_PREFIX$PWD/store/b c=$HOST_PREFIX$PWD/store/c d=$HOST_PREFIX$PWD/store/d",
    push: "$MIRROR push data $IN",
    quick_push: Some("$MIRROR push --quick data $IN"),
    pull: "$MIRROR pull data copy",
    replica_count: 2,
};
const RESTIC_FILE: Tool = Tool {
    name: "restic",
    init: "restic init",
    push: "restic backup $IN",
    quick_push: None,
    pull: "restic restore latest --target top; mv top$IN copy",
    replica_count: 1,
};
const RESTIC_TREE: Tool = Tool {
    push: "cd $IN; restic backup .",
    pull: "restic restore latest --target copy",
    ..RESTIC_FILE
};
/// zstd at level 3 is what the other tools use. borg's default compressor would store far more.
const BORG: Tool = Tool {
    name: "borg",
    init: "borg init -e repokey",
    push: "date +%s%N >archive; borg create -C zstd,3 ::$(cat archive) $IN",
    quick_push: None,
    pull: "mkdir top; cd top; borg extract ::$(cat ../archive); cd ..; mv top$IN copy",
    replica_count: 1,
};
const CASYNC: Tool = Tool {
    name: "casync",
    init: "mkdir store",
    push: "casync make store/data.caibx $IN",
    quick_push: None,
    pull: "casync extract store/data.caibx copy",
    replica_count: 1,
};

#[derive(Clone, Copy)]
enum StoreLocation {
    Local,
    /// On `localhost`, through the remote shell.
    Remote,
}

/// Returns a script that runs `command` in the directory of tool `tool_index`, with `input` as
/// `$IN`.
fn build_script(tool_index: usize, location: StoreLocation, input: &str, command: &str) -> String {
    const RESTIC_OVER_SFTP: &str = r#"restic() { command restic -r sftp:localhost:$RESTIC_REPOSITORY -o sftp.command="$RSYNC_RSH localhost -s sftp" "$@"; };"#;
    let (host_prefix, restic_wrapper) = match location {
        StoreLocation::Local => ("", ""),
        StoreLocation::Remote => ("localhost:", RESTIC_OVER_SFTP),
    };
    format!(
        "mkdir -p $OUT/{tool_index}; cd $OUT/{tool_index}; HOST_PREFIX={host_prefix} IN=$(realpath {input})
         export ROLLSYNC_PASSPHRASE=bench BORG_PASSPHRASE=bench BORG_REPO=$HOST_PREFIX$PWD/store BORG_BASE_DIR=$PWD/cache BORG_RSH=$RSYNC_RSH
         export RESTIC_PASSWORD=bench RESTIC_REPOSITORY=$PWD/store RESTIC_CACHE_DIR=$PWD/cache; {restic_wrapper} {command}"
    )
}

const STEP_NAMES: [&str; 5] = [
    "push old",
    "then push new",
    "push unchanged",
    "the same with --quick",
    "pull",
];
/// The number of initial steps that add data to the store.
const WRITING_STEP_COUNT: usize = 2;

/// The results of one tool in one step.
#[derive(Clone, Default)]
struct StepSamples {
    durations: Vec<Duration>,
    added_bytes_per_replica: u64,
}

/// Returns the samples indexed by step, then by tool.
fn measure_steps(
    runner: &ScriptRunner,
    tools: &[Tool],
    location: StoreLocation,
    warm_up_mebibytes: u64,
) -> Result<Vec<Vec<StepSamples>>> {
    let mut samples = vec![vec![StepSamples::default(); tools.len()]; STEP_NAMES.len()];
    runner.bench.time_interleaved(tools.len(), |tool_index| {
        let tool = &tools[tool_index];
        let round_start = Instant::now();
        let run_command = |input: &str, command: &str| {
            runner.run(&build_script(tool_index, location, input, command))
        };
        let measure_store_size = || {
            let output = run_command(".", "du -sb store")?;
            let size = output
                .split('\t')
                .next()
                .and_then(|field| field.parse::<u64>().ok());
            size.with_context(|| format!("cannot parse the output of du: {output:?}"))
        };
        run_command(".", tool.init)?;
        let steps = [
            ("$OLD", Some(tool.push)),
            ("$NEW", Some(tool.push)),
            ("$NEW", Some(tool.push)),
            ("$NEW", tool.quick_push),
            ("$NEW", Some(tool.pull)),
        ];
        for (step_index, (input, command)) in steps.into_iter().enumerate() {
            let Some(command) = command else {
                samples[step_index][tool_index] = samples[step_index - 1][tool_index].clone();
                continue;
            };
            let step_samples = &mut samples[step_index][tool_index];
            run_command(
                input,
                &append_warm_up("tar cP $IN | cat >/dev/null", warm_up_mebibytes),
            )?;
            let size_before = measure_store_size()?;
            let start = Instant::now();
            run_command(input, command)?;
            step_samples.durations.push(start.elapsed());
            step_samples.added_bytes_per_replica =
                (measure_store_size()? - size_before) / tool.replica_count;
        }
        run_command("$NEW", "diff -qr --no-dereference $IN copy; cd; rm -r $OUT")?;
        Ok(round_start.elapsed())
    })?;
    Ok(samples)
}

fn print_step_rows(table: &mut Table, pair_name: &str, samples: &[Vec<StepSamples>]) {
    for (step_index, samples_by_tool) in samples.iter().enumerate() {
        let medians: Vec<f64> = samples_by_tool
            .iter()
            .map(|samples| median_seconds(samples.durations.clone()))
            .collect();
        let mut cells: Vec<Cell> = medians.iter().copied().map(Cell::Seconds).collect();
        cells.push(Cell::Ratio(medians[1].min(medians[2]) / medians[0]));
        cells.extend(
            medians
                .get(3)
                .map(|casync| Cell::Ratio(casync / medians[0])),
        );
        if step_index < WRITING_STEP_COUNT {
            for samples in samples_by_tool {
                cells.push(Cell::Bytes(samples.added_bytes_per_replica));
            }
        }
        table.print_row(&format!("{pair_name}: {}", STEP_NAMES[step_index]), cells);
    }
}

/// Prints the header for `tools`, which are rollsync, restic, borg and optionally casync.
fn print_header(title: &str, tools: &[Tool]) -> Table {
    let names = tools.iter().map(|tool| tool.name);
    let size_columns = Vec::from_iter(names.clone().map(|name| format!("{name} adds")));
    let columns = names
        .chain(["vs restic and borg"])
        .chain(tools.get(3).map(|_| "vs casync"))
        .chain(size_columns.iter().map(String::as_str));
    Table::print_header(title, &Vec::from_iter(columns))
}

pub fn bench_files(bench: &Bench, pairs: &[Pair], remote_shell: Option<&str>) -> Result<()> {
    let mut tools = vec![ROLLSYNC, RESTIC_FILE, BORG];
    let location = if remote_shell.is_some() {
        StoreLocation::Remote
    } else {
        tools.push(CASYNC);
        StoreLocation::Local
    };
    let mut table = print_header("mirror: one file", &tools);
    for pair in pairs {
        let runner = ScriptRunner {
            bench,
            pair,
            remote_shell: remote_shell.unwrap_or_default(),
        };
        let warm_up_mebibytes = (pair.new.metadata()?.len() >> 20).min(600) * 5 / 2;
        let samples = measure_steps(&runner, &tools, location, warm_up_mebibytes)?;
        print_step_rows(&mut table, &pair.name, &samples);
        let seconds = measure_plain_copy(&runner, warm_up_mebibytes)?;
        table.print_row(&format!("{}: cp", pair.name), vec![Cell::Seconds(seconds)]);
    }
    Ok(())
}

/// The median time of one local copy of the new file, which is the limit for a pull.
fn measure_plain_copy(runner: &ScriptRunner, warm_up_mebibytes: u64) -> Result<f64> {
    let mut durations = Vec::new();
    for _ in 0..runner.bench.run_count {
        runner.run(&append_warm_up("true", warm_up_mebibytes))?;
        let start = Instant::now();
        runner.run("cp $NEW $OUT")?;
        durations.push(start.elapsed());
        runner.run("rm $OUT")?;
    }
    Ok(median_seconds(durations))
}

pub fn bench_trees(bench: &Bench, pairs: &[Pair]) -> Result<()> {
    let tools = [ROLLSYNC, RESTIC_TREE, BORG];
    let mut table = print_header("mirror: trees", &tools);
    for pair in &extract_trees(pairs)? {
        let runner = ScriptRunner {
            bench,
            pair,
            remote_shell: "",
        };
        let samples = measure_steps(&runner, &tools, StoreLocation::Local, 1800)?;
        print_step_rows(&mut table, &pair.name, &samples);
    }
    Ok(())
}

struct GrowthStep {
    name: &'static str,
    command: &'static str,
    /// The memory to touch before the step, as a percentage of the input size.
    warm_up_percent: u64,
}

const GROWTH_STEPS: [GrowthStep; 4] = [
    GrowthStep {
        name: "push",
        command: ROLLSYNC.push,
        warm_up_percent: 210,
    },
    GrowthStep {
        name: "push again",
        command: ROLLSYNC.push,
        warm_up_percent: 0,
    },
    GrowthStep {
        name: "verify --deep",
        command: "$MIRROR verify --deep",
        warm_up_percent: 0,
    },
    GrowthStep {
        name: "pull",
        command: ROLLSYNC.pull,
        warm_up_percent: 110,
    },
];
const SMALL_MEBIBYTES: u64 = 400;
const LARGE_MEBIBYTES: u64 = 4000;

#[derive(Clone, Default)]
struct GrowthSamples {
    durations: Vec<Duration>,
    peak_memory: u64,
}

/// Returns the samples of each of [`GROWTH_STEPS`] on a random file of `mebibytes`.
fn measure_growth_steps(
    runner: &ScriptRunner,
    rng: &mut fastrand::Rng,
    mebibytes: u64,
) -> Result<Vec<GrowthSamples>> {
    let mut file = File::create(&runner.pair.new)?;
    for _ in 0..mebibytes {
        file.write_all(&random_bytes(rng, 1 << 20))?;
    }
    // The memory of the key derivation would hide that of the blocks.
    let wrap_command = |command: &str| {
        let command = format!("unset ROLLSYNC_PASSPHRASE; {command}");
        build_script(0, StoreLocation::Local, "$NEW", &command)
    };
    let run_command = |command: &str| runner.run(&wrap_command(command));
    let mut samples = vec![GrowthSamples::default(); GROWTH_STEPS.len()];
    for run_index in 0..runner.bench.run_count {
        run_command(ROLLSYNC.init)?;
        for (step, step_samples) in GROWTH_STEPS.iter().zip(&mut samples) {
            run_command(&append_warm_up(
                "true",
                mebibytes * step.warm_up_percent / 100,
            ))?;
            let usage = runner.measure_usage(&wrap_command(step.command))?;
            step_samples.durations.push(usage.elapsed);
            step_samples.peak_memory = step_samples.peak_memory.max(usage.peak_memory);
        }
        if run_index == 0 && mebibytes == SMALL_MEBIBYTES {
            println!(
                "\n{}",
                run_command("$MIRROR add e=store/e; $MIRROR repair")?
            );
        }
        run_command("cmp copy $IN; cd; rm -r $OUT")?;
    }
    Ok(samples)
}

/// The input, two replicas and a copy must all fit in the page cache, or the disk would be
/// measured.
pub fn bench_growth(bench: &Bench) -> Result<()> {
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let pair = Pair::new(directory.path(), "growth");
    let runner = ScriptRunner {
        bench,
        pair: &pair,
        remote_shell: "",
    };
    let mut rng = fastrand::Rng::with_seed(1);
    let small_samples = measure_growth_steps(&runner, &mut rng, SMALL_MEBIBYTES)?;
    let large_samples = measure_growth_steps(&runner, &mut rng, LARGE_MEBIBYTES)?;

    let columns = [
        "400 MiB",
        "4,000 MiB",
        "growth",
        "memory",
        "at 4,000 MiB",
        "for each further block",
    ];
    let mut table = Table::print_header("mirror: ten times the data", &columns);
    let extra_block_count =
        ((LARGE_MEBIBYTES - SMALL_MEBIBYTES) << 20) / rollsync::mirror::BLOCK_LEN as u64;
    for ((step, small), large) in GROWTH_STEPS.iter().zip(small_samples).zip(large_samples) {
        let small_seconds = median_seconds(small.durations);
        let large_seconds = median_seconds(large.durations);
        let memory_per_block =
            large.peak_memory.saturating_sub(small.peak_memory) / extra_block_count;
        let cells = vec![
            Cell::Seconds(small_seconds),
            Cell::Seconds(large_seconds),
            Cell::Ratio(large_seconds / small_seconds),
            Cell::Bytes(small.peak_memory),
            Cell::Bytes(large.peak_memory),
            Cell::Bytes(memory_per_block),
        ];
        table.print_row(step.name, cells);
    }
    Ok(())
}
