//! Times every feature through each interface, on inputs of size N and of size 10 N.

mod inputs;
pub mod library;
mod scenarios;

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::measure::{Bench, median_seconds};
use crate::servers::Server;
use crate::shell::ScriptRunner;
use crate::table::{Cell, Table};
use inputs::generate_inputs;
use scenarios::{SCENARIOS, SSH, Scenario};

const COLUMNS: [&str; 6] = [
    "N",
    "10 N",
    "growth",
    "memory at 10 N",
    "vs peer at N",
    "at 10 N",
];

/// The results of one step at one size.
struct StepResult {
    /// The median time of rollsync, and then of its peer if there is one.
    seconds: Vec<f64>,
    /// The highest resident memory of any local process, which includes mapped inputs.
    peak_memory: u64,
}

/// Without `remote_shell`, the ssh rows are omitted.
pub fn bench_scaling(bench: &Bench, remote_shell: Option<&str>) -> Result<()> {
    let daemon = Server::start_rsync_daemon("rsync").context("rsync is not installed")?;
    let s3_server = Server::start_s3().context("weed (SeaweedFS) is not installed")?;
    // The daemon serves only this directory.
    let input_directory = daemon.directory.path("data");
    let small_inputs = generate_inputs(&input_directory, 1)?;
    let large_inputs = generate_inputs(&input_directory, 10)?;
    // Writeback of the inputs must not overlap a measurement.
    rustix::fs::sync();
    let prelude = format!(
        "[ -d $OUT ] || mkdir $OUT; cd $OUT; LIBRARY='{} {}' DAEMON=rsync://127.0.0.1:{}/open
         export AWS_ENDPOINT_URL=http://127.0.0.1:{} AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=secret",
        std::env::current_exe()?.display(),
        library::NAME,
        daemon.port,
        s3_server.port
    );

    let title = format!("scaling: N is {}", inputs::describe_sizes());
    let mut table = Table::print_header(&title, &COLUMNS);
    for scenario in &SCENARIOS {
        if scenario.interface == SSH && remote_shell.is_none() {
            continue;
        }
        let [small_results, large_results] = [&small_inputs, &large_inputs].map(|inputs| {
            let runner = ScriptRunner::new(bench, inputs.get_pair(scenario.input), remote_shell);
            measure_scenario(&runner, &prelude, scenario)
        });
        let results = small_results?.into_iter().zip(large_results?);
        for (step, (small, large)) in scenario.workflow.steps.iter().zip(results) {
            let mut cells = vec![
                Cell::Seconds(small.seconds[0]),
                Cell::Seconds(large.seconds[0]),
                Cell::Ratio(large.seconds[0] / small.seconds[0]),
                Cell::Bytes(large.peak_memory),
            ];
            for result in [small, large] {
                if let [seconds, peer_seconds] = result.seconds[..] {
                    cells.push(Cell::Ratio(peer_seconds / seconds));
                }
            }
            let name = format!("{} ({}, {})", step.name, scenario.input, scenario.interface);
            table.print_row(&name, cells);
        }
    }
    Ok(())
}

/// Returns one result for each step. An untimed first run of rollsync samples its memory.
fn measure_scenario(
    runner: &ScriptRunner,
    prelude: &str,
    scenario: &Scenario,
) -> Result<Vec<StepResult>> {
    let workflow = scenario.workflow;
    let build_script = |command: &str| {
        let definitions = [prelude, workflow.definitions, scenario.definitions];
        format!("{}\n{command}", definitions.join("\n"))
    };
    let verify_script = build_script(&format!("{}; cd /; rm -r $OUT", workflow.verify));

    runner.run(&build_script(workflow.setups[0]))?;
    let mut memory_peaks = Vec::new();
    for step in workflow.steps {
        let usage = runner.measure_usage(&build_script(step.commands[0]))?;
        memory_peaks.push(usage.peak_memory);
    }
    runner.run(&verify_script)?;

    let tool_count = workflow.setups.len();
    let mut durations = vec![vec![Vec::new(); tool_count]; workflow.steps.len()];
    runner.bench.time_interleaved(tool_count, |tool_index| {
        runner.run(&build_script(workflow.setups[tool_index]))?;
        for (step, durations_by_tool) in workflow.steps.iter().zip(&mut durations) {
            let script = build_script(step.commands[tool_index]);
            let start = Instant::now();
            runner.run(&script)?;
            durations_by_tool[tool_index].push(start.elapsed());
        }
        runner.run(&verify_script)?;
        Ok(Duration::ZERO)
    })?;
    let results = durations.into_iter().zip(memory_peaks);
    Ok(results
        .map(|(durations_by_tool, peak_memory)| StepResult {
            seconds: durations_by_tool.into_iter().map(median_seconds).collect(),
            peak_memory,
        })
        .collect())
}
