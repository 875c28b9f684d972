//! Multi-window alerts on the burn rate of an error budget.

use std::collections::VecDeque;

use crate::window::common::{InvalidWindow, is_expired, require, require_nonzero_length};

/// Fires while the burn rate is at least `factor` in both windows. The long window shows that the
/// burn is significant, and the short window that it is ongoing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BurnRule {
    /// The threshold for the burn rate: the fraction of bad events, divided by the allowed
    /// fraction.
    pub factor: f64,
    /// The length of the long window.
    pub long: u64,
    /// The length of the short window.
    pub short: u64,
}

impl BurnRule {
    /// Returns the three standard rules: 14.4× over 1 h and 5 min, 6× over 6 h and 30 min, and 1×
    /// over 3 d and 6 h. `minute` is the length of a minute in the caller's time unit.
    pub fn standard(minute: u64) -> [Self; 3] {
        [(14.4, 60, 5), (6.0, 360, 30), (1.0, 4320, 360)].map(|(factor, long, short)| Self {
            factor,
            long: long * minute,
            short: short * minute,
        })
    }
}

/// A change in whether a rule fires.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct BurnAlert {
    /// The time of the change.
    pub time: i64,
    /// The rule's index.
    pub rule: usize,
    /// True if the rule starts firing, false if it stops.
    pub firing: bool,
    /// The burn rates in the long and the short window. A window without events has the rate 0.
    pub rates: [f64; 2],
}

/// Reports when each of a list of [`BurnRule`]s starts and stops firing. It stores one entry per
/// distinct timestamp in the longest window, so round timestamps to the resolution that you need.
///
/// ```
/// use rollsync::window::control::{BurnAlert, BurnAlerts, BurnRule};
///
/// let mut alerts = BurnAlerts::new(0.999, &BurnRule::standard(60))?;
/// let mut changes = Vec::new();
/// let mut on_alert = |alert: BurnAlert| changes.push((alert.time, alert.rule, alert.firing));
/// alerts.record(0, 100_000, 0, &mut on_alert);
/// alerts.record(4000, 100, 2, &mut on_alert);
/// alerts.advance(5000, &mut on_alert);
/// assert_eq!(changes, [(4000, 0, true), (4300, 0, false)]);
/// # Ok::<(), rollsync::window::InvalidWindow>(())
/// ```
#[derive(Clone, Debug)]
pub struct BurnAlerts {
    budget: f64,
    rule_states: Vec<RuleState>,
    log: VecDeque<LogEntry>,
    total: Counts,
    /// Whether the rules have yet to be evaluated at the time of the last log entry.
    is_evaluation_pending: bool,
    now: i64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Counts {
    events: u64,
    bad: u64,
}

#[derive(Clone, Copy, Debug)]
struct LogEntry {
    time: i64,
    /// The cumulative counts of all events before `time`.
    counts_before: Counts,
}

#[derive(Clone, Copy, Debug)]
struct RuleWindow {
    len: u64,
    /// The index in the log of the first entry within this window.
    first_index: usize,
}

#[derive(Clone, Debug)]
struct RuleState {
    factor: f64,
    /// The long window, then the short window.
    windows: [RuleWindow; 2],
    is_firing: bool,
}

impl BurnAlerts {
    /// `objective` is the target fraction of good events, such as 0.999.
    pub fn new(objective: f64, rules: &[BurnRule]) -> Result<Self, InvalidWindow> {
        require(
            objective > 0.0 && objective < 1.0,
            "the objective must be above 0% and below 100%",
        )?;
        let create_state = |rule: &BurnRule| {
            require_nonzero_length(rule.long.min(rule.short))?;
            require(rule.factor > 0.0, "the burn rate factor must be above 0")?;
            Ok(RuleState {
                factor: rule.factor,
                windows: [rule.long, rule.short].map(|len| RuleWindow {
                    len,
                    first_index: 0,
                }),
                is_firing: false,
            })
        };
        let rule_states = rules.iter().map(create_state).collect::<Result<_, _>>()?;
        Ok(Self {
            budget: 1.0 - objective,
            rule_states,
            log: VecDeque::new(),
            total: Counts::default(),
            is_evaluation_pending: false,
            now: i64::MIN,
        })
    }

    /// Calls `emit` for each change before `time`, then records `events` events, of which `bad` are
    /// bad.
    pub fn record(&mut self, time: i64, events: u64, bad: u64, emit: impl FnMut(BurnAlert)) {
        self.advance(time, emit);
        if self.log.back().is_none_or(|last| last.time != self.now) {
            self.log.push_back(LogEntry {
                time: self.now,
                counts_before: self.total,
            });
        }
        self.total = Counts {
            events: self.total.events + events,
            bad: self.total.bad + bad,
        };
        self.is_evaluation_pending = true;
    }

    /// Calls `emit` for each change before `time`. Rates also change when events expire from a
    /// window.
    pub fn advance(&mut self, time: i64, mut emit: impl FnMut(BurnAlert)) {
        while let Some(change_time) = self.next_change().filter(|&change_time| change_time < time) {
            self.evaluate_rules(change_time, &mut emit);
        }
        self.now = self.now.max(time);
    }

    /// Returns the next time at which a rule may start or stop firing, if no event is recorded
    /// before it.
    pub fn next_change(&self) -> Option<i64> {
        if self.is_evaluation_pending {
            return self.log.back().map(|last| last.time);
        }
        let windows = self.rule_states.iter().flat_map(|state| state.windows);
        // With no bad event in the log all rates stay 0, and the entries only need to expire.
        if self.log.front()?.counts_before.bad == self.total.bad {
            let max_len = windows.map(|window| window.len).max()?;
            return self.log.back()?.time.checked_add_unsigned(max_len);
        }
        windows
            .filter_map(|window| {
                self.log
                    .get(window.first_index)?
                    .time
                    .checked_add_unsigned(window.len)
            })
            .min()
    }

    fn evaluate_rules(&mut self, time: i64, emit: &mut impl FnMut(BurnAlert)) {
        /// Makes a rate that equals the factor in decimal arithmetic reach it despite binary
        /// rounding.
        const ROUNDING_TOLERANCE: f64 = 1.0 - 1e-9;
        self.is_evaluation_pending = false;
        for (rule, state) in self.rule_states.iter_mut().enumerate() {
            let rates = state.windows.each_mut().map(|window| {
                window.first_index += self
                    .log
                    .range(window.first_index..)
                    .take_while(|entry| is_expired(entry.time, window.len, time))
                    .count();
                let expired = self
                    .log
                    .get(window.first_index)
                    .map_or(self.total, |entry| entry.counts_before);
                (self.total.bad - expired.bad) as f64
                    / (self.total.events - expired.events).max(1) as f64
                    / self.budget
            });
            let firing = rates
                .iter()
                .all(|&rate| rate >= state.factor * ROUNDING_TOLERANCE);
            if std::mem::replace(&mut state.is_firing, firing) != firing {
                emit(BurnAlert {
                    time,
                    rule,
                    firing,
                    rates,
                });
            }
        }
        self.remove_expired_entries();
    }

    /// Removes the log entries that have expired from every window.
    fn remove_expired_entries(&mut self) {
        let windows = self.rule_states.iter().flat_map(|state| state.windows);
        let expired_count = windows
            .map(|window| window.first_index)
            .min()
            .unwrap_or(self.log.len());
        self.log.drain(..expired_count);
        for window in self
            .rule_states
            .iter_mut()
            .flat_map(|state| &mut state.windows)
        {
            window.first_index -= expired_count;
        }
    }
}
