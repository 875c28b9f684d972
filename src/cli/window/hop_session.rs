//! `rollsync window hop` and `rollsync window session`.

use anyhow::{Result, ensure};
use clap::Args;
use rollsync::internal::window::{CalendarGrid, HopOperator, Measure, SessionOperator};
use rollsync::window::event::Regular;

use super::aggregates::AggregateOptions;
use super::driver::{Job, OutputMode};
use super::io_options::IoOptions;
use super::plot::HopDimensions;
use crate::cli::common::GlobalOptions;
use crate::cli::failure::UsageError;
use crate::cli::records::TimeColumn;
use crate::cli::values;

/// The maximum number of windows that contain one input row. Each of them is an output row.
const MAX_OVERLAP: u64 = 10_000_000;

/// Aggregate fixed-size time windows that start at regular intervals
#[derive(Args)]
#[command(before_help = "\
Examples:
  rollsync window hop --size 24h --every 3m --agg count,distinct:host access.log
  rollsync window hop --size 1d --tz Europe/Paris --by status --agg count access.log.gz")]
pub struct HopArguments {
    /// The duration of each window, such as 90s, 5m, 24h or 7d
    #[arg(long, value_name = "DURATION", value_parser = values::parse_positive_duration)]
    size: u64,
    /// The interval between the starts of consecutive windows [default: the value of --size]
    #[arg(long, value_name = "DURATION", value_parser = values::parse_positive_duration)]
    every: Option<u64>,
    #[command(flatten)]
    aggregates: AggregateOptions,
    #[command(flatten)]
    io_options: IoOptions,
}

/// Aggregate sessions: groups of rows separated by periods of inactivity
#[derive(Args)]
#[command(before_help = "\
Examples:
  rollsync window session --gap 30m --by host --agg count,sum:bytes access.log")]
pub struct SessionArguments {
    /// End a session when no row follows for at least this duration, such as 30m
    #[arg(long, value_name = "DURATION", value_parser = values::parse_positive_duration)]
    gap: u64,
    #[command(flatten)]
    aggregates: AggregateOptions,
    #[command(flatten)]
    io_options: IoOptions,
}

pub fn run_hop(arguments: &HopArguments, common: &GlobalOptions) -> Result<()> {
    let size = arguments.size;
    let step = arguments.every.unwrap_or(size);
    ensure!(
        size / step <= MAX_OVERLAP,
        UsageError("--size can be at most 10 million times --every")
    );
    let regular = Regular::hopping(size, step)?;
    let (mut job, measures) = build_job(&arguments.io_options, &arguments.aggregates, common)?;
    job.hop_dimensions = Some(HopDimensions { size, step });
    let zone = &arguments.io_options.tz;
    let create_grid = |first_time| CalendarGrid::new(regular, step, zone, first_time);
    job.run(|| Ok(HopOperator::new(create_grid, size > step, &measures)))
}

pub fn run_session(arguments: &SessionArguments, common: &GlobalOptions) -> Result<()> {
    let (job, measures) = build_job(&arguments.io_options, &arguments.aggregates, common)?;
    job.run(|| Ok(SessionOperator::new(arguments.gap, &measures)?))
}

/// Returns the job, and the measures of an empty window.
fn build_job<'a>(
    io_options: &'a IoOptions,
    aggregates: &AggregateOptions,
    common: &'a GlobalOptions,
) -> Result<(Job<'a>, Vec<Measure>)> {
    let mut request = io_options.build_request(TimeColumn::Detected)?;
    let measures = aggregates.build_measures(&mut request, aggregates.accuracy())?;
    let mut output_columns = vec!["start".into(), "end".into()];
    output_columns.extend_from_slice(&io_options.by);
    output_columns.extend(aggregates.output_columns());
    let job = Job {
        io_options,
        common,
        request,
        output_columns,
        output_mode: OutputMode::Summary,
        hop_dimensions: None,
    };
    Ok((job, measures))
}
