//! The input and output options that all subcommands share.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use jiff::tz::TimeZone;

use super::condition::parse_condition;
use crate::cli::failure::UsageError;
use crate::cli::records::{
    ColumnCondition, DecimalMark, Input, LogFormatOption, Request, TimeBound, TimeColumn,
    TimeFormat,
};
use crate::cli::values;

// A doc comment here would replace the description of each subcommand.
#[derive(Args)]
#[command(next_help_heading = "Input and output")]
pub struct IoOptions {
    /// CSV, TSV, JSON Lines or logs, plain or compressed [default: standard input]
    #[arg(value_name = "FILE", help_heading = None)]
    files: Vec<PathBuf>,
    /// The time column, or several columns to join, as in date,time or date,time,zone [default:
    /// detected]
    #[arg(long, value_name = "COLUMN")]
    time: Option<String>,
    /// Group rows by these comma-separated columns, with separate windows for each key
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    pub by: Vec<String>,
    /// Select the rows that satisfy a condition: a column, one of = != < <= > >=, and a value. If
    /// repeated, all must hold
    #[arg(long = "where", value_name = "TEST", value_parser = parse_condition)]
    conditions: Vec<ColumnCondition>,
    /// Select the rows at or after this time, such as '2026-03-01 10:00', @1772359200, or 2h for
    /// two hours ago
    #[arg(long, value_name = "TIME")]
    since: Option<TimeBound>,
    /// Select the rows before this time
    #[arg(long, value_name = "TIME")]
    until: Option<TimeBound>,
    /// How much older than the latest row a row may be [default: unlimited for files, 1m for
    /// streams]
    #[arg(long, value_name = "DURATION", value_parser = values::parse_duration)]
    pub lateness: Option<u64>,
    /// The time zone of the output, of day boundaries and of input times without an offset, such as
    /// Europe/Paris or local
    #[arg(long, value_name = "ZONE", default_value = "UTC", value_parser = values::parse_time_zone, allow_hyphen_values = true)]
    pub tz: TimeZone,
    /// The format of input times: s, ms, us, ns, spreadsheet, day-first, month-first, or a pattern
    /// such as %Y%m%d [default: detected]
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<TimeFormat>,
    /// The decimal mark of input numbers such as 1,234 [default: detected from the first rows]
    #[arg(long, value_name = "MARK", value_enum, ignore_case = true)]
    decimal: Option<DecimalMark>,
    /// The format of a log: nginx's log_format, Apache's LogFormat, or a name such as syslog
    /// [default: detected]
    #[arg(long, value_name = "FORMAT", allow_hyphen_values = true)]
    log_format: Option<LogFormatOption>,
    /// The year of each input's first row, if times have none [default: for logs, inferred from the
    /// file's modification time]
    #[arg(long, value_parser = clap::value_parser!(i16).range(1678..=2261))]
    year: Option<i16>,
    /// Skip rows that cannot be parsed, and report their count
    #[arg(long)]
    skip_bad: bool,
    /// Fail if resident memory exceeds this size, such as 2G [default: 3/4 of the machine's or
    /// container's memory]
    #[arg(long, value_name = "SIZE", value_parser = values::parse_size)]
    pub max_memory: Option<u64>,
    /// Draw the result as charts instead of printing its rows
    #[arg(long, conflicts_with = "json")]
    pub plot: bool,
}

impl IoOptions {
    /// The input files, or standard input if there are none.
    pub fn resolve_inputs(&self) -> Result<Vec<Input>> {
        let resolve_input =
            |path: &Path| Ok(Input::new(path).map_err(|cause| rollsync::Error::at(path, cause))?);
        if self.files.is_empty() {
            return Ok(vec![resolve_input(Path::new("-"))?]);
        }
        self.files.iter().map(|path| resolve_input(path)).collect()
    }

    /// A request for the time and key columns. `default_time` applies without `--time`.
    pub fn build_request(&self, default_time: TimeColumn) -> Result<Request> {
        Ok(Request {
            time: self.time.as_ref().map_or(default_time, |names| {
                TimeColumn::Named(names.splitn(3, ',').map(String::from).collect())
            }),
            key_columns: self.by.clone(),
            number_columns: Vec::new(),
            text_columns: Vec::new(),
            echo_style: None,
            time_format: self.time_format.clone().unwrap_or_default(),
            zone: self.tz.clone(),
            decimal_mark: self.decimal,
            log_format: self.log_format.clone(),
            year: self.year,
            conditions: self.conditions.clone(),
            time_range: self.resolve_time_range()?,
            omits_texts: false,
            skips_bad_rows: self.skip_bad,
        })
    }

    /// Returns `None` without `--since` and `--until`.
    fn resolve_time_range(&self) -> Result<Option<Range<i64>>> {
        if self.since.is_none() && self.until.is_none() {
            return Ok(None);
        }
        let resolve_bound = |bound: &Option<TimeBound>, option: &str, default| match bound {
            Some(bound) => (bound.resolve(&self.tz, self.time_format.as_ref()))
                .map_err(|reason| anyhow::anyhow!("{option}: {reason}")),
            None => Ok(default),
        };
        let start = resolve_bound(&self.since, "--since", i64::MIN)?;
        let end = resolve_bound(&self.until, "--until", i64::MAX)?;
        ensure!(
            start < end,
            UsageError("--since must be earlier than --until")
        );
        Ok(Some(start..end))
    }
}
