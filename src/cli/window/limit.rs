//! `rollsync window limit`.

use std::io::{self, Write};

use anyhow::Result;
use clap::{Args, ValueEnum};
use rollsync::internal::window::{CompareOperator, ComparisonTotals, LimitOperator, PerKey};
use rollsync::window::control::{Limiter, Rate, SlidingCounter, SlidingLog, TokenBucket};

use super::driver::{Job, OutputMode};
use super::io_options::IoOptions;
#[cfg(feature = "redis")]
use super::redis_limiter::RedisRowLimiter;
use crate::cli::common::GlobalOptions;
use crate::cli::records::TimeColumn;
use crate::cli::report::Report;
use crate::cli::{stdio, values};

/// Append to each row whether a rate limiter allows it
#[derive(Args)]
#[command(before_help = "\
Examples:
  rollsync window limit --rate 5/60s --by host access.log
  rollsync window limit --rate 100/m --by host --compare access.log")]
pub struct Arguments {
    /// The maximum number of rows per period, such as 5/60s or 100/m
    #[arg(long, value_parser = parse_rate)]
    rate: Rate,
    /// The rate limiting algorithm: an exact sliding log, an approximate sliding counter, or a
    /// token bucket
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    algorithm: Algorithm,
    /// Run the log, counter and bucket algorithms, and write only the rows on which they disagree
    #[arg(long, conflicts_with = "algorithm")]
    compare: bool,
    /// Share the limiter's state with other runs through this Redis server; ROLLSYNC_REDIS_PASSWORD
    /// keeps the password out of the URL
    #[cfg(feature = "redis")]
    #[arg(long, value_name = "URL", conflicts_with = "compare")]
    redis: Option<String>,
    /// The name under which runs share the limiter's state in Redis [default: rollsync]
    #[cfg(feature = "redis")]
    #[arg(long, value_name = "NAME", requires = "redis")]
    redis_name: Option<String>,
    #[command(flatten)]
    io_options: IoOptions,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Algorithm {
    /// Sliding log: exact, with at most the limit in any period
    #[default]
    Log,
    /// Sliding counter: an estimate from two fixed windows
    Counter,
    /// Token bucket: the rate on average, with bursts of up to the limit
    Bucket,
}

/// In the order of [`Algorithm`] and of the cells of [`CompareOperator`].
const ALGORITHM_NAMES: [&str; 3] = ["log", "counter", "bucket"];

/// Parses `LIMIT/PERIOD`. The period of the result is in nanoseconds.
fn parse_rate(text: &str) -> Result<Rate, String> {
    const SYNTAX_ERROR: &str = "expected a rate such as 5/60s or 100/m";
    let (limit, period) = text.split_once('/').ok_or(SYNTAX_ERROR)?;
    let limit = limit.trim().parse().map_err(|_| SYNTAX_ERROR)?;
    let mut period = period.trim().to_owned();
    if period.starts_with(char::is_alphabetic) {
        period.insert(0, '1');
    }
    Rate::new(limit, values::parse_positive_duration(&period)?).map_err(|error| error.to_string())
}

pub fn run(arguments: &Arguments, common: &GlobalOptions) -> Result<()> {
    let rate = arguments.rate;
    let output_columns = if arguments.compare {
        ALGORITHM_NAMES.map(String::from).into()
    } else {
        vec!["allowed".into()]
    };
    let job = Job {
        io_options: &arguments.io_options,
        common,
        request: arguments.io_options.build_request(TimeColumn::Detected)?,
        output_columns,
        output_mode: OutputMode::AppendToInput,
        hop_dimensions: None,
    };
    if arguments.compare {
        let on_totals = |totals| print_totals(totals, common);
        return job.run(|| Ok(CompareOperator::new(rate, on_totals)));
    }
    #[cfg(feature = "redis")]
    if let Some(url) = &arguments.redis {
        return job.run(|| connect_redis(arguments, url).map(LimitOperator));
    }
    match arguments.algorithm {
        Algorithm::Log => run_in_process(job, SlidingLog::new(rate)),
        Algorithm::Counter => run_in_process(job, SlidingCounter::new(rate)),
        Algorithm::Bucket => run_in_process(job, TokenBucket::new(rate)),
    }
}

/// Runs `job` with a clone of `limiter` for each key.
fn run_in_process(job: Job, limiter: impl Limiter + Clone) -> Result<()> {
    job.run(|| Ok(LimitOperator(PerKey::new(limiter.clone()))))
}

#[cfg(feature = "redis")]
fn connect_redis(arguments: &Arguments, url: &str) -> Result<RedisRowLimiter> {
    use rollsync::internal::window::ReplayCheck;
    use rollsync::window::redis::SharedLimiter;

    use crate::cli::failure::UsageError;

    let create_limiter = match arguments.algorithm {
        Algorithm::Log => SharedLimiter::log,
        Algorithm::Counter => SharedLimiter::counter,
        Algorithm::Bucket => anyhow::bail!(UsageError(
            "--redis supports the log and counter algorithms, not the bucket algorithm"
        )),
    };
    let name = arguments.redis_name.as_deref();
    let mut limiter = RedisRowLimiter::connect(url, name, arguments.rate, create_limiter)?;
    // An explicit --redis-name requests shared state, even between runs with equal rows.
    if name.is_none() {
        let inputs = arguments.io_options.resolve_inputs()?;
        let algorithm_name = ALGORITHM_NAMES[arguments.algorithm as usize];
        limiter.enable_replay_check(ReplayCheck {
            options: format!("{algorithm_name}:{:?}", arguments.io_options.by),
            reads_files: inputs.iter().all(|input| input.file_len().is_some()),
        });
    }
    Ok(limiter)
}

/// Prints to standard error, so that standard output remains a single table.
fn print_totals(totals: ComparisonTotals, common: &GlobalOptions) -> io::Result<()> {
    if common.quiet {
        return Ok(());
    }
    let mut report = Report::default()
        .with("rows", totals.row_count)
        .with("disagreements", totals.disagreement_count);
    for (name, allowed_count) in ALGORITHM_NAMES.iter().zip(totals.allowed_counts) {
        report = report.with(&format!("{name}_allows"), allowed_count);
    }
    if common.json {
        writeln!(stdio::stderr(), "{}", serde_json::Value::from(report.0))
    } else {
        report.write_table(&mut stdio::stderr())
    }
}
