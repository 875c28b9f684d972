//! Decides which versions a retention policy keeps. It accesses no host.

use std::collections::BTreeMap;
use std::fmt;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use serde::Serialize;

use super::period::RetentionPeriod;
use crate::fs::Time;
use crate::mirror::error::{Error, Result};
use crate::mirror::format::version::Version;

/// The rules that select the versions to keep. A version is kept if any rule selects it.
///
/// The counts apply only to complete versions, and to the days, weeks, months and years that have
/// one. If there are fewer of those than a calendar rule's count, the oldest version is kept too.
/// [`KeepReason`] lists the versions that every policy keeps.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RetentionPolicy {
    /// Keep this many versions with the highest numbers.
    pub last: usize,
    /// Keep the latest version of each of this many days.
    pub daily: usize,
    /// Keep the latest version of each of this many weeks, which start on Monday.
    pub weekly: usize,
    /// Keep the latest version of each of this many months.
    pub monthly: usize,
    /// Keep the latest version of each of this many years.
    pub yearly: usize,
    /// Keep every version that is at most this much older than the latest complete version.
    pub within: Option<RetentionPeriod>,
    /// The IANA name of the calendar's time zone. The default is the local time zone.
    pub time_zone: Option<String>,
}

/// Why a [`RetentionPolicy`] keeps a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum KeepReason {
    /// [`RetentionPolicy::last`] selects it.
    Last,
    /// [`RetentionPolicy::daily`] selects it.
    Daily,
    /// [`RetentionPolicy::weekly`] selects it.
    Weekly,
    /// [`RetentionPolicy::monthly`] selects it.
    Monthly,
    /// [`RetentionPolicy::yearly`] selects it.
    Yearly,
    /// It is the oldest complete version, and a calendar rule has not reached its count.
    Oldest,
    /// [`RetentionPolicy::within`] selects it.
    Within,
    /// It is the complete version with the highest number, and no rule selects it.
    LastComplete,
    /// It is incomplete, and no complete version follows it.
    AfterLastComplete,
    /// Its time is in the future, so its age is unknown. No rule counts it.
    FutureTime,
    /// Its record is unreadable, so it may be complete. No rule counts it.
    UnreadableRecord,
}

impl fmt::Display for KeepReason {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Last => "last",
            Self::Daily => "daily",
            Self::Weekly => "weekly",
            Self::Monthly => "monthly",
            Self::Yearly => "yearly",
            Self::Oldest => "oldest",
            Self::Within => "within",
            Self::LastComplete => "last complete version",
            Self::AfterLastComplete => "no complete version follows",
            Self::FutureTime => "time is in the future",
            Self::UnreadableRecord => "record is unreadable",
        })
    }
}

/// The result of a [`RetentionPolicy`] for one version.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RetentionDecision {
    /// The version.
    pub version: Version,
    /// Why the version is kept. It is empty if the version is to be forgotten.
    pub reasons: Vec<KeepReason>,
}

impl RetentionDecision {
    /// Returns true if the policy keeps the version.
    pub fn is_kept(&self) -> bool {
        !self.reasons.is_empty()
    }
}

/// A version with a readable record, and a time that is not in the future.
struct Candidate {
    /// The index of its decision.
    index: usize,
    number: u64,
    time: ZonedDateTime,
}

/// Maps a date to the year and the number of its day, week or month. The results sort by time.
type GetBucket = fn(Date) -> (i16, i16);

impl RetentionPolicy {
    /// Returns a decision for each of `versions`, which must have one name, in the same order.
    /// `now` is the current time. Fails if the policy has no rule, or an unknown time zone.
    pub fn evaluate(&self, versions: Vec<Version>, now: Time) -> Result<Vec<RetentionDecision>> {
        self.check_has_rule()?;
        let time_zone = self.resolve_time_zone()?;
        let mut decisions = Vec::new();
        let mut complete = Vec::new();
        let mut incomplete = Vec::new();
        for (index, version) in versions.into_iter().enumerate() {
            let mut reasons = Vec::new();
            if is_placeholder(&version) {
                reasons.push(KeepReason::UnreadableRecord);
            } else if to_timestamp(version.time) > to_timestamp(now) {
                reasons.push(KeepReason::FutureTime);
            } else {
                let candidate = Candidate {
                    index,
                    number: version.number,
                    time: to_timestamp(version.time).to_zoned_datetime(time_zone.clone()),
                };
                if version.complete {
                    complete.push(candidate);
                } else {
                    incomplete.push(candidate);
                }
            }
            decisions.push(RetentionDecision { version, reasons });
        }

        let mut keep = |candidate: &Candidate, reason| {
            decisions[candidate.index].reasons.push(reason);
        };
        // Unlike times, numbers are in the order of the pushes even if a clock was wrong.
        complete.sort_by_key(|candidate| (candidate.number, candidate.time.timestamp()));
        for candidate in complete.iter().rev().take(self.last) {
            keep(candidate, KeepReason::Last);
        }
        complete.sort_by_key(|candidate| candidate.time.timestamp());
        self.apply_calendar_rules(&complete, &mut keep);
        if let Some(period) = self.within {
            let latest = complete.last();
            let start = latest.map_or(Timestamp::MIN, |latest| period.subtract_from(&latest.time));
            let candidates = complete.iter().chain(&incomplete);
            for candidate in candidates.filter(|candidate| candidate.time.timestamp() >= start) {
                keep(candidate, KeepReason::Within);
            }
        }
        keep_from_last_complete(&mut decisions);
        Ok(decisions)
    }

    fn list_calendar_rules(&self) -> [(usize, KeepReason, GetBucket); 4] {
        [
            (self.daily, KeepReason::Daily, |date| {
                (date.year(), date.day_of_year())
            }),
            (self.weekly, KeepReason::Weekly, |date| {
                let week_date = date.iso_week_date();
                (week_date.year(), week_date.week().into())
            }),
            (self.monthly, KeepReason::Monthly, |date| {
                (date.year(), date.month().into())
            }),
            (self.yearly, KeepReason::Yearly, |date| (date.year(), 0)),
        ]
    }

    /// `candidates` must be sorted by time.
    fn apply_calendar_rules(
        &self,
        candidates: &[Candidate],
        keep: &mut impl FnMut(&Candidate, KeepReason),
    ) {
        let mut has_unreached_count = false;
        for (count, reason, get_bucket) in self.list_calendar_rules() {
            let mut latest_by_bucket = BTreeMap::new();
            for candidate in candidates {
                latest_by_bucket.insert(get_bucket(candidate.time.date()), candidate);
            }
            has_unreached_count |= latest_by_bucket.len() < count;
            for candidate in latest_by_bucket.into_values().rev().take(count) {
                keep(candidate, reason);
            }
        }
        if has_unreached_count && let Some(oldest) = candidates.first() {
            keep(oldest, KeepReason::Oldest);
        }
    }

    fn check_has_rule(&self) -> Result<()> {
        let has_calendar_rule = self.list_calendar_rules().iter().any(|rule| rule.0 > 0);
        if self.last > 0 || has_calendar_rule || self.within.is_some() {
            return Ok(());
        }
        Err(Error::invalid(
            "the retention policy keeps no version; specify a duration, or a count above 0",
        ))
    }

    fn resolve_time_zone(&self) -> Result<TimeZone> {
        let result = match &self.time_zone {
            Some(name) => TimeZone::get(name),
            None if std::env::var_os("TZ").is_some() => TimeZone::try_system(),
            // A system without a configured time zone uses UTC.
            None => Ok(TimeZone::system()),
        };
        result.map_err(|error| Error::invalid(format!("invalid time zone: {error}")))
    }
}

/// Keeps the complete version with the highest number, and all versions after it.
fn keep_from_last_complete(decisions: &mut [RetentionDecision]) {
    let versions = decisions.iter().map(|decision| &decision.version);
    let last_number = versions
        .filter(|version| version.complete)
        .map(|version| version.number)
        .max();
    for RetentionDecision { version, reasons } in decisions {
        if reasons.is_empty() && Some(version.number) >= last_number {
            reasons.push(if version.complete {
                KeepReason::LastComplete
            } else {
                KeepReason::AfterLastComplete
            });
        }
    }
}

/// Returns true if `version` has only the fields that its key provides.
fn is_placeholder(version: &Version) -> bool {
    !version.complete && version.files == 0 && version.time.nanos == 0
}

/// A time that is out of range counts as the latest one, so that its version is kept.
fn to_timestamp(time: Time) -> Timestamp {
    Timestamp::new(time.seconds, time.nanos as i32).unwrap_or(Timestamp::MAX)
}
