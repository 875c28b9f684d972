//! `rollsync mirror forget`.

use anyhow::{Result, bail, ensure};
use clap::Args;
use jiff::tz::TimeZone;
use rollsync::mirror::{Mirrors, RetentionDecision, RetentionPeriod, RetentionPolicy};
use serde_json::{Value, json};

use super::output;
use super::reporter::Reporter;
use crate::cli::failure::UsageError;

const PRUNE_ADVICE: &str = "`rollsync mirror prune` frees the space";

#[derive(Args)]
pub struct ForgetArguments {
    /// The versions to forget, or with --keep-* the NAME whose other versions are forgotten
    #[arg(required = true, value_name = "NAME[@VERSION]")]
    versions: Vec<String>,
    /// With --keep-*, only show what would be forgotten
    #[arg(short = 'n', long)]
    dry_run: bool,
    #[command(flatten, next_help_heading = "Retention")]
    rules: Option<RetentionArguments>,
}

#[derive(Args)]
struct RetentionArguments {
    /// Keep the last N complete versions
    #[arg(long, value_name = "N", value_parser = parse_count)]
    keep_last: Option<usize>,
    /// Keep the latest version of each of the last N days that have one
    #[arg(long, value_name = "N", value_parser = parse_count)]
    keep_daily: Option<usize>,
    /// Keep the latest version of each of the last N weeks that have one
    #[arg(long, value_name = "N", value_parser = parse_count)]
    keep_weekly: Option<usize>,
    /// Keep the latest version of each of the last N months that have one
    #[arg(long, value_name = "N", value_parser = parse_count)]
    keep_monthly: Option<usize>,
    /// Keep the latest version of each of the last N years that have one
    #[arg(long, value_name = "N", value_parser = parse_count)]
    keep_yearly: Option<usize>,
    /// Keep all versions within DURATION of the latest, such as 36h, 7d, 2w or 1y6m (m is months)
    #[arg(long, value_name = "DURATION")]
    keep_within: Option<RetentionPeriod>,
}

impl RetentionArguments {
    fn to_policy(&self) -> RetentionPolicy {
        let mut policy = RetentionPolicy::default();
        policy.last = self.keep_last.unwrap_or(0);
        policy.daily = self.keep_daily.unwrap_or(0);
        policy.weekly = self.keep_weekly.unwrap_or(0);
        policy.monthly = self.keep_monthly.unwrap_or(0);
        policy.yearly = self.keep_yearly.unwrap_or(0);
        policy.within = self.keep_within;
        policy
    }
}

fn parse_count(text: &str) -> Result<usize, &'static str> {
    match text {
        "unlimited" => Ok(usize::MAX),
        _ => text.parse().or(Err("expected a whole number or unlimited")),
    }
}

pub fn run_forget(
    mirrors: &Mirrors,
    arguments: &ForgetArguments,
    reporter: &Reporter,
) -> Result<()> {
    let Some(rules) = &arguments.rules else {
        ensure!(
            !arguments.dry_run,
            UsageError("--dry-run requires a --keep-* option")
        );
        return forget_listed_versions(mirrors, &arguments.versions, reporter);
    };
    let [name] = &arguments.versions[..] else {
        bail!(UsageError("the --keep-* options take exactly one NAME"));
    };
    let decisions = if arguments.dry_run {
        mirrors.plan_retention(name, &rules.to_policy())?
    } else {
        mirrors.apply_retention(name, &rules.to_policy())?
    };
    reporter.print_host_errors(mirrors);
    print_decisions(&decisions, arguments.dry_run, reporter)
}

fn forget_listed_versions(
    mirrors: &Mirrors,
    versions: &[String],
    reporter: &Reporter,
) -> Result<()> {
    mirrors.forget(versions)?;
    reporter.print_host_errors(mirrors);
    let text = format!("forgot {}; {PRUNE_ADVICE}", versions.join(", "));
    reporter.print_result(&json!({ "forgotten": versions }), &text)
}

fn print_decisions(
    decisions: &[RetentionDecision],
    is_dry_run: bool,
    reporter: &Reporter,
) -> Result<()> {
    let forgotten: Vec<String> = decisions
        .iter()
        .filter(|decision| !decision.is_kept())
        .map(|decision| decision.version.to_string())
        .collect();
    let kept_count = output::format_count((decisions.len() - forgotten.len()) as u64, "version");
    let summary = match forgotten.len() {
        count if is_dry_run => format!("would keep {kept_count}, and forget {count}"),
        0 => format!("kept {kept_count}, and forgot none"),
        count => format!("kept {kept_count}, and forgot {count}; {PRUNE_ADVICE}"),
    };
    let result = json!({
        "forgotten": forgotten,
        "dry_run": is_dry_run,
        "versions": Vec::from_iter(decisions.iter().map(decision_to_json)),
    });
    reporter.print_result(&result, &(format_decisions(decisions) + &summary))
}

fn format_decisions(decisions: &[RetentionDecision]) -> String {
    let time_zone = TimeZone::system();
    let rows = decisions.iter().map(|decision| {
        let version = &decision.version;
        let reasons = Vec::from_iter(decision.reasons.iter().map(ToString::to_string));
        let (action, reason) = match (decision.is_kept(), version.complete) {
            (true, _) => ("keep", reasons.join(", ")),
            (false, true) => ("forget", "no rule selects it".into()),
            (false, false) => ("forget", "incomplete".into()),
        };
        let time = output::format_local_time(version.time, &time_zone);
        [version.to_string(), time, action.into(), reason]
    });
    output::format_table(["version", "pushed", "action", "reason"], 0..0, rows)
}

fn decision_to_json(decision: &RetentionDecision) -> Value {
    let mut object = output::version_to_json(&decision.version);
    object["keep"] = decision.is_kept().into();
    object["reasons"] = json!(decision.reasons);
    object
}
