//! `rollsync window burn`.

use anyhow::Result;
use clap::Args;
use rollsync::internal::window::{BurnOperator, Condition, Predicate};

use super::aggregates::parse_percentage;
use super::condition::parse_condition;
use super::driver::{Job, OutputMode};
use super::io_options::IoOptions;
use crate::cli::common::GlobalOptions;
use crate::cli::records::{ColumnCondition, Request, TimeColumn};

/// Report when the error-budget burn-rate alerts of an SLO fire and resolve
#[derive(Args)]
#[command(before_help = "\
Examples:
  rollsync window burn --slo 99.9 --bad 'status>=500' access.log
  rollsync window burn --slo 99 --bad 'ms>250' --bad level=error --by service requests.jsonl")]
pub struct Arguments {
    /// The service level objective: the target percentage of good rows, such as 99.9
    #[arg(long, value_name = "PERCENT", value_parser = parse_objective)]
    slo: f64,
    /// A condition that marks a row as bad: a column, one of = != < <= > >=, and a value. If
    /// repeated, any match counts
    #[arg(long, value_name = "TEST", required = true, value_parser = parse_condition)]
    bad: Vec<ColumnCondition>,
    #[command(flatten)]
    io_options: IoOptions,
}

/// Parses a percentage to a fraction.
fn parse_objective(text: &str) -> Result<f64, &'static str> {
    parse_percentage(text.trim_end_matches('%').trim())
        .filter(|&fraction| fraction > 0.0 && fraction < 1.0)
        .ok_or("expected a percentage above 0 and below 100, such as 99.9")
}

/// Also adds the column to `request`.
fn build_condition(condition: &ColumnCondition, request: &mut Request) -> Condition {
    let column = match condition.predicate {
        Predicate::Number { .. } => request.add_number_column(&condition.column),
        _ => request.add_text_column(&condition.column),
    };
    Condition {
        column,
        predicate: condition.predicate.clone(),
    }
}

pub fn run(arguments: &Arguments, common: &GlobalOptions) -> Result<()> {
    let io_options = &arguments.io_options;
    let mut request = io_options.build_request(TimeColumn::Detected)?;
    let conditions: Vec<Condition> = arguments
        .bad
        .iter()
        .map(|condition| build_condition(condition, &mut request))
        .collect();
    let mut output_columns = vec!["time".into()];
    output_columns.extend_from_slice(&io_options.by);
    output_columns.extend(["rule", "state", "long_burn", "short_burn"].map(String::from));
    let job = Job {
        io_options,
        common,
        request,
        output_columns,
        output_mode: OutputMode::Summary,
        hop_dimensions: None,
    };
    job.run(|| Ok(BurnOperator::new(arguments.slo, &conditions)?))
}
