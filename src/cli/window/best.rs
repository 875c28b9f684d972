//! `rollsync window best`.

use anyhow::Result;
use clap::Args;
use rollsync::internal::window::BestOperator;

use super::driver::{Job, OutputMode};
use super::io_options::IoOptions;
use crate::cli::common::GlobalOptions;
use crate::cli::records::TimeColumn;

/// Find the consecutive rows with the maximum sum of a column
#[derive(Args)]
#[command(before_help = "\
Examples:
  rollsync window best --rows 7 --value sales --time day daily.csv")]
pub struct Arguments {
    /// The number of consecutive rows, in input order unless --time is given
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u64).range(1..))]
    rows: u64,
    /// The numeric column to sum
    #[arg(long, value_name = "COLUMN")]
    value: String,
    #[command(flatten)]
    io_options: IoOptions,
}

pub fn run(arguments: &Arguments, common: &GlobalOptions) -> Result<()> {
    let io_options = &arguments.io_options;
    let mut request = io_options.build_request(TimeColumn::Unused)?;
    request.add_number_column(&arguments.value);
    let has_times = request.reads_time();
    let mut output_columns = io_options.by.clone();
    output_columns.extend(["first_row", "last_row"].map(String::from));
    if has_times {
        output_columns.extend(["start", "end"].map(String::from));
    }
    output_columns.push(format!("sum_{}", arguments.value));
    let job = Job {
        io_options,
        common,
        request,
        output_columns,
        output_mode: OutputMode::Summary,
        hop_dimensions: None,
    };
    job.run(|| Ok(BestOperator::new(arguments.rows)?.with_times(has_times)))
}
