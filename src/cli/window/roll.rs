//! `rollsync window roll`.

use anyhow::Result;
use clap::{ArgGroup, Args};
use rollsync::internal::window::{Accuracy, CountWindows, RollOperator, TimeWindows};

use super::aggregates::AggregateOptions;
use super::driver::{Job, OutputMode};
use super::io_options::IoOptions;
use crate::cli::common::GlobalOptions;
use crate::cli::records::TimeColumn;
use crate::cli::values;

/// Append to each row the aggregates of a sliding window that ends with that row
#[derive(Args)]
#[command(group = ArgGroup::new("length").required(true), before_help = "\
Examples:
  rollsync window roll --rows 7 --agg mean:sales,std:sales daily.csv
  rollsync window roll --last 5m --by host --agg count,sum:bytes access.log")]
pub struct Arguments {
    /// Aggregate the last N rows, in input order unless --time is given
    #[arg(long, value_name = "N", group = "length", value_parser = clap::value_parser!(u64).range(1..))]
    rows: Option<u64>,
    /// Aggregate the rows that are less than this much older than the current row, such as 90s, 5m
    /// or 7d
    #[arg(long, value_name = "DURATION", group = "length", value_parser = values::parse_positive_duration)]
    last: Option<u64>,
    #[command(flatten)]
    aggregates: AggregateOptions,
    #[command(flatten)]
    io_options: IoOptions,
}

pub fn run(arguments: &Arguments, common: &GlobalOptions) -> Result<()> {
    let default_time = match arguments.last {
        Some(_) => TimeColumn::Detected,
        None => TimeColumn::Unused,
    };
    let mut request = arguments.io_options.build_request(default_time)?;
    // A pane may hold a single row here, so a sketch would be larger than the values.
    let measures = arguments
        .aggregates
        .build_measures(&mut request, Accuracy::Exact)?;
    let job = Job {
        io_options: &arguments.io_options,
        common,
        request,
        output_columns: arguments.aggregates.output_columns().collect(),
        output_mode: OutputMode::AppendToInput,
        hop_dimensions: None,
    };
    match (arguments.rows, arguments.last) {
        (Some(row_count), _) => {
            job.run(|| Ok(RollOperator::new(CountWindows::new(row_count, &measures)?)))
        }
        (_, Some(duration)) => {
            job.run(|| Ok(RollOperator::new(TimeWindows::new(duration, &measures)?)))
        }
        (None, None) => unreachable!("clap requires --rows or --last"),
    }
}
