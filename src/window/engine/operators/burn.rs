//! Reports when the burn-rate alerts of each key fire and resolve.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use crate::window::control::{BurnAlert, BurnAlerts, BurnRule};
use crate::window::engine::batch::Row;
use crate::window::engine::error::Result;
use crate::window::engine::key::Key;
use crate::window::engine::operator::Operator;
use crate::window::engine::per_key::PerKey;
use crate::window::engine::sink::{Cell, RowSink};
use crate::window::engine::time::SECOND;

/// The factor, long window and short window of each of [`BurnRule::standard`].
const RULE_NAMES: [&str; 3] = ["14.4x 1h 5m", "6x 6h 30m", "1x 3d 6h"];

/// A comparison of a cell with a constant. It is false for a missing cell.
#[derive(Clone)]
pub enum Predicate {
    /// Compares a numeric cell. It is false for NaN.
    Number {
        /// The orderings of the cell relative to `value` for which the predicate is true.
        orderings: &'static [Ordering],
        /// The right operand.
        value: f64,
    },
    /// A text cell equals this text, ignoring ASCII case.
    TextEquals(String),
    /// A text cell differs from this text, ignoring ASCII case.
    TextDiffers(String),
}

impl Predicate {
    /// Tests the cell that `get_number` or `get_text` returns, whichever the predicate compares.
    #[inline]
    pub fn test_cell<'a>(
        &self,
        get_number: impl FnOnce() -> Option<f64>,
        get_text: impl FnOnce() -> Option<&'a [u8]>,
    ) -> bool {
        let compare_text = |value: &str| Some(get_text()?.eq_ignore_ascii_case(value.as_bytes()));
        match self {
            Self::Number { orderings, value } => get_number()
                .and_then(|cell| cell.partial_cmp(value))
                .is_some_and(|ordering| orderings.contains(&ordering)),
            Self::TextEquals(value) => compare_text(value) == Some(true),
            Self::TextDiffers(value) => compare_text(value) == Some(false),
        }
    }
}

/// A predicate on one column.
pub struct Condition {
    /// An index for [`Row::number`] with [`Predicate::Number`], and otherwise for [`Row::text`].
    pub column: usize,
    /// The test of the cell.
    pub predicate: Predicate,
}

impl Condition {
    #[inline]
    fn matches_row(&self, row: Row) -> bool {
        self.predicate
            .test_cell(|| row.number(self.column), || row.text(self.column))
    }
}

/// Writes the time, the key, the rule, its new state, and the long and short burn rates. Rows are
/// counted per whole second, which bounds memory at any row rate.
pub struct BurnOperator<'a> {
    bad_conditions: &'a [Condition],
    alerts: PerKey<BurnAlerts>,
    /// The second of each key's next possible state change, so that the output is in time order.
    schedule: BTreeSet<(i64, Key)>,
    last_row_second: i64,
    /// Changes before this second have been written. The live clock can move it past
    /// `last_row_second`.
    reported_until: i64,
}

#[inline]
fn round_up_to_seconds(time: i64) -> i64 {
    time.div_euclid(SECOND) + i64::from(time.rem_euclid(SECOND) > 0)
}

impl<'a> BurnOperator<'a> {
    /// `objective` is the target fraction of good rows. A row is bad if it matches any of
    /// `bad_conditions`.
    pub fn new(objective: f64, bad_conditions: &'a [Condition]) -> Result<Self> {
        Ok(Self {
            bad_conditions,
            alerts: PerKey::new(BurnAlerts::new(objective, &BurnRule::standard(60))?),
            schedule: BTreeSet::new(),
            last_row_second: i64::MIN,
            reported_until: i64::MIN,
        })
    }

    fn process_row(&mut self, row: Row, sink: &mut impl RowSink) {
        let second = round_up_to_seconds(row.time());
        self.last_row_second = second;
        self.report_changes_before(second, sink);
        self.alerts
            .evict_idle(|alerts| alerts.next_change().is_none());
        let mut conditions = self.bad_conditions.iter();
        let is_bad = conditions.any(|condition| condition.matches_row(row));
        let alerts = self.alerts.get_or_insert(row.key());
        let scheduled_second = alerts.next_change();
        alerts.record(second, 1, is_bad.into(), |_| {
            unreachable!("changes before second {second} have been reported")
        });
        if scheduled_second != Some(second) {
            if let Some(scheduled_second) = scheduled_second {
                self.schedule
                    .remove(&(scheduled_second, Key::new(row.key())));
            }
            self.schedule.insert((second, Key::new(row.key())));
        }
    }

    fn report_changes_before(&mut self, end_second: i64, sink: &mut impl RowSink) {
        self.reported_until = self.reported_until.max(end_second);
        let is_due = |&(second, _): &(i64, Key)| second < end_second;
        while self.schedule.first().is_some_and(is_due) {
            let (second, key) = self.schedule.pop_first().expect("schedule is not empty");
            let alerts = key.with_text(|text| self.alerts.get_or_insert(text));
            alerts.advance(second + 1, |alert| write_alert(sink, &key, alert));
            if let Some(next_second) = alerts.next_change() {
                self.schedule.insert((next_second, key));
            }
        }
    }
}

fn write_alert(sink: &mut impl RowSink, key: &Key, alert: BurnAlert) {
    sink.push_cell(Cell::Time(alert.time.saturating_mul(SECOND)));
    key.with_text(|text| sink.push_key(text));
    sink.push_text(RULE_NAMES[alert.rule].as_bytes());
    sink.push_text(if alert.firing { b"firing" } else { b"resolved" });
    for rate in alert.rates {
        sink.push_cell(Cell::Number(rate));
    }
    sink.end_row();
}

impl Operator for BurnOperator<'_> {
    fn process_rows(&mut self, rows: &[Row], sink: &mut impl RowSink) -> Result<()> {
        for &row in rows {
            self.process_row(row, sink);
        }
        Ok(())
    }

    fn advance(&mut self, time: i64, sink: &mut impl RowSink) {
        self.report_changes_before(round_up_to_seconds(time), sink);
    }

    /// Changes after the last row depend on rows that are not in the input, so none is written.
    fn finish(&mut self, sink: &mut impl RowSink) -> Result<()> {
        self.report_changes_before(self.last_row_second.max(self.reported_until) + 1, sink);
        Ok(())
    }
}
