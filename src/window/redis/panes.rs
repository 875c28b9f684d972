//! Panes that many writers update and that readers merge.

use std::ops::Range;

use redis::{ConnectionLike, RedisResult};

use super::command::{compute_ttl_millis, require_valid_argument};
use crate::window::common::{InvalidWindow, require};
use crate::window::event::{Grid, Regular};

/// The maximum number of panes that one read merges.
const MAX_PANES: u64 = 100_000;

/// How distinct members are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counting {
    /// Exactly, with one set per pane.
    Exact,
    /// With Redis's HyperLogLog: a standard error of 0.81%, in at most 12 KiB per pane.
    Approximate,
}

/// The totals of a range of panes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct PaneTotals {
    /// The number of events.
    pub count: u64,
    /// The sum of the events' values.
    pub sum: f64,
    /// The number of distinct members among the events.
    pub distinct: u64,
}

/// Event counts, sums and distinct members per pane. Events may be added in any order and from any
/// machine, and any window that consists of whole panes can be read.
#[derive(Clone, Debug)]
pub struct SharedPanes {
    prefix: String,
    grid: Regular,
    retention: u64,
    counting: Counting,
}

impl SharedPanes {
    /// Creates panes of `pane` microseconds, each retained for `retention` after its last event.
    /// For hopping windows, pass gcd(size, step) as `pane` and the size as `retention`.
    pub fn new(
        name: &str,
        pane: u64,
        retention: u64,
        counting: Counting,
    ) -> Result<Self, InvalidWindow> {
        require(
            retention >= pane,
            "the retention must be at least the pane length",
        )?;
        // The braces are a hash tag, which places all keys on one node of a Redis cluster.
        Ok(Self {
            prefix: format!("{{{name}}}:panes:{pane}:{counting:?}"),
            grid: Regular::tumbling(pane)?,
            retention,
            counting,
        })
    }

    /// Adds an event at `time`. `value` must be finite. `member`, if present, is added to the
    /// distinct count.
    pub fn add(
        &self,
        connection: &mut impl ConnectionLike,
        time: i64,
        value: f64,
        member: Option<&[u8]>,
    ) -> RedisResult<()> {
        require_valid_argument(
            value.is_finite(),
            "the value must be finite: Redis cannot sum NaN or infinity",
        )?;
        let [totals_key, members_key] = self.format_keys(self.grid.first_ending_after(time));
        let ttl_millis = compute_ttl_millis(
            self.retention
                .saturating_add(self.grid.window(0).end.unsigned_abs()),
        );
        let mut pipeline = redis::pipe();
        pipeline
            .atomic()
            .cmd("HINCRBY")
            .arg((&totals_key, "count", 1))
            .cmd("HINCRBYFLOAT")
            .arg((&totals_key, "sum", value));
        if let Some(member) = member {
            pipeline
                .cmd(if self.counting == Counting::Exact {
                    "SADD"
                } else {
                    "PFADD"
                })
                .arg(&members_key)
                .arg(member);
        }
        pipeline
            .cmd("PEXPIRE")
            .arg((&totals_key, ttl_millis))
            .cmd("PEXPIRE")
            .arg((&members_key, ttl_millis))
            .exec(connection)
    }

    /// Merges the panes of `window`, which must be aligned to pane boundaries and span at most
    /// 100,000 panes.
    pub fn read(
        &self,
        connection: &mut impl ConnectionLike,
        window: Range<i64>,
    ) -> RedisResult<PaneTotals> {
        let [first, end] =
            [window.start, window.end].map(|time| self.grid.first_ending_after(time));
        require_valid_argument(
            (self.grid.window(first).start..self.grid.window(end).start) == window,
            "the window's start and end must be multiples of the pane length",
        )?;
        require_valid_argument(
            first.abs_diff(end) <= MAX_PANES,
            "the window spans more than 100,000 panes",
        )?;
        if window.is_empty() {
            return Ok(PaneTotals::default());
        }
        let (totals_keys, members_keys): (Vec<String>, Vec<String>) = (first..end)
            .map(|pane| self.format_keys(pane).into())
            .unzip();
        let mut pipeline = redis::pipe();
        pipeline.atomic();
        let union_key = format!("{}:union", self.prefix);
        match self.counting {
            Counting::Exact => pipeline
                .cmd("SUNIONSTORE")
                .arg(&union_key)
                .arg(&members_keys)
                .cmd("UNLINK")
                .arg(&union_key)
                .ignore(),
            Counting::Approximate => pipeline.cmd("PFCOUNT").arg(&members_keys),
        };
        for key in &totals_keys {
            pipeline
                .cmd("HGET")
                .arg((key, "count"))
                .cmd("HGET")
                .arg((key, "sum"));
        }
        let replies: Vec<Option<f64>> = pipeline.query(connection)?;
        // The replies are the distinct count, followed by the count and sum of each pane.
        let sum_field = |first_index: usize| {
            replies
                .iter()
                .skip(first_index)
                .step_by(2)
                .flatten()
                .fold(0.0, |sum, value| sum + value)
        };
        Ok(PaneTotals {
            distinct: replies.first().copied().flatten().unwrap_or(0.0) as u64,
            count: sum_field(1) as u64,
            sum: sum_field(2),
        })
    }

    /// Returns the keys of the totals and of the members of the pane with the number `pane`.
    fn format_keys(&self, pane: i64) -> [String; 2] {
        ["totals", "members"].map(|kind| format!("{}:{pane}:{kind}", self.prefix))
    }
}
