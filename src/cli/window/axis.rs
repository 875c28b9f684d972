//! The x axis of a chart: a ruler with ticks at round times or row numbers, and their labels.

use jiff::Span;
use jiff::civil::{DateTime, date};
use jiff::tz::TimeZone;
use rollsync::internal::window::{SECOND, to_timestamp};

const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
/// The shortest month, so that ticks are never closer than estimated.
const MONTH: i64 = 28 * DAY;
/// The minimum number of spaces between labels.
const LABEL_GAP: usize = 2;

/// The steps between ticks are `multiples` of `unit`.
struct Scale {
    unit: i64,
    multiples: &'static [i64],
    /// The `strftime` pattern of a tick's label.
    pattern: &'static str,
    /// The pattern of a second label, which is shown where it changes.
    context_pattern: &'static str,
}

const DECIMAL_MULTIPLES: &[i64] = &[1, 2, 5, 10, 20, 50, 100, 200, 500];
const SEXAGESIMAL_MULTIPLES: &[i64] = &[1, 2, 5, 10, 15, 20, 30];

#[rustfmt::skip]
const SCALES: [Scale; 8] = [
    Scale { unit: 1000,       multiples: DECIMAL_MULTIPLES,     pattern: "%S%.6f", context_pattern: "%F %R" },
    Scale { unit: 1_000_000,  multiples: DECIMAL_MULTIPLES,     pattern: "%S%.3f", context_pattern: "%F %R" },
    Scale { unit: SECOND,     multiples: SEXAGESIMAL_MULTIPLES, pattern: "%T",     context_pattern: "%F" },
    Scale { unit: MINUTE,     multiples: SEXAGESIMAL_MULTIPLES, pattern: "%R",     context_pattern: "%F" },
    Scale { unit: HOUR,       multiples: &[1, 2, 3, 4, 6, 12],  pattern: "%R",     context_pattern: "%F" },
    Scale { unit: DAY,        multiples: &[1, 2, 3, 7, 14],     pattern: "%b %d",  context_pattern: "%Y" },
    Scale { unit: MONTH,      multiples: &[1, 2, 3, 6],         pattern: "%b",     context_pattern: "%Y" },
    Scale { unit: 12 * MONTH, multiples: DECIMAL_MULTIPLES,     pattern: "%Y",     context_pattern: "" },
];

struct Tick {
    x: i64,
    label: String,
    context: String,
}

pub struct Axis {
    pub min_x: i64,
    pub max_x: i64,
    /// In characters. The last one has the Braille dot of `max_x`.
    pub width: usize,
}

impl Axis {
    /// The position of `x`, from 0 to 1.
    pub fn normalize(&self, x: i64) -> f64 {
        x.abs_diff(self.min_x) as f64 / self.max_x.abs_diff(self.min_x).max(1) as f64
    }

    /// The ruler and the lines of labels. Without a `zone`, x is a row number.
    pub fn render_lines(&self, zone: Option<&TimeZone>) -> Vec<String> {
        let ticks = match zone {
            Some(zone) => self.list_time_ticks(zone),
            None => self.list_row_ticks(),
        };
        let mut ruler = vec!['─'; self.width];
        let mut labels = String::new();
        let mut contexts = String::new();
        let mut shown_context = "";
        for tick in &ticks {
            let dot = (self.normalize(tick.x) * (2 * (self.width - 1)) as f64).round();
            let column = dot as usize / 2;
            ruler[column] = '┬';
            if !self.append_label(&mut labels, column, &tick.label) || tick.context == shown_context
            {
                continue;
            }
            // If the first date leaves no room for the second, the start of a day is more useful.
            if !self.append_label(&mut contexts, column, &tick.context)
                && shown_context == ticks[0].context
            {
                contexts.clear();
                self.append_label(&mut contexts, column, &tick.context);
            }
            shown_context = &tick.context;
        }
        let lines = [String::from_iter(ruler), labels, contexts].into_iter();
        lines.filter(|line| !line.is_empty()).collect()
    }

    /// Centres `label` on `column` as far as the width allows. Returns false if it has no room.
    fn append_label(&self, line: &mut String, column: usize, label: &str) -> bool {
        let Some(max_start) = self.width.checked_sub(label.len()) else {
            return false;
        };
        let start = column.saturating_sub(label.len() / 2).min(max_start);
        let has_room = line.is_empty() || start > line.len();
        if has_room {
            *line = format!("{line:start$}{label}");
        }
        has_room
    }

    /// Whether ticks that are `step` apart have room for labels of `label_len`.
    fn has_room(&self, step: i64, label_len: usize) -> bool {
        let step_width =
            step as f64 / self.max_x.abs_diff(self.min_x) as f64 * (self.width - 1) as f64;
        step_width >= (label_len + LABEL_GAP) as f64
    }

    fn list_row_ticks(&self) -> Vec<Tick> {
        let label_len = self.max_x.to_string().len();
        let mut steps =
            (0..18).flat_map(|exponent| [1, 2, 5].map(|digit| digit * 10_i64.pow(exponent)));
        let step = steps
            .find(|&step| self.has_room(step, label_len.max(4)))
            .unwrap_or(i64::MAX);
        let rows = (self.min_x / step..=self.max_x / step).map(|index| index * step);
        let create_tick = |x: i64| Tick {
            x,
            label: x.to_string(),
            context: "row".into(),
        };
        rows.filter(|&x| x >= self.min_x).map(create_tick).collect()
    }

    fn list_time_ticks(&self, zone: &TimeZone) -> Vec<Tick> {
        let start = zone.to_datetime(to_timestamp(self.min_x));
        let end = zone.to_datetime(to_timestamp(self.max_x));
        let mut steps = SCALES.iter().flat_map(|scale| {
            let multiples = scale.multiples.iter();
            multiples.map(move |&multiple| (scale, multiple))
        });
        let Some((scale, multiple)) = steps.find(|&(scale, multiple)| {
            let label_len = start.strftime(scale.pattern).to_string().len();
            // A single point is labelled with whole seconds.
            (scale.unit >= SECOND || self.min_x != self.max_x)
                && self.has_room(scale.unit.saturating_mul(multiple), label_len)
        }) else {
            return Vec::new();
        };
        // Local time may repeat or skip an hour, so short steps are taken in absolute time.
        let step = scale.unit.saturating_mul(multiple);
        let times: Vec<i64> = if step <= HOUR {
            let offset = i64::from(zone.to_offset(to_timestamp(self.min_x)).seconds()) * SECOND;
            let remainder = (self.min_x % step + offset).rem_euclid(step);
            let first = self.min_x.checked_add((step - remainder) % step);
            let times = std::iter::successors(first, |time| time.checked_add(step));
            times.take_while(|&time| time <= self.max_x).collect()
        } else {
            iter_round_datetimes(start, scale.unit, multiple)
                .take_while(|&datetime| datetime <= end)
                .filter_map(|datetime| zone.to_timestamp(datetime).ok())
                .filter_map(|timestamp| timestamp.as_nanosecond().try_into().ok())
                .filter(|time| (self.min_x..=self.max_x).contains(time))
                .collect()
        };
        let create_tick = |x| {
            let datetime = zone.to_datetime(to_timestamp(x));
            Tick {
                x,
                label: datetime.strftime(scale.pattern).to_string(),
                context: datetime.strftime(scale.context_pattern).to_string(),
            }
        };
        times.into_iter().map(create_tick).collect()
    }
}

/// The local times that are `multiple` of `unit` apart, from a round one before `start`.
fn iter_round_datetimes(
    start: DateTime,
    unit: i64,
    multiple: i64,
) -> impl Iterator<Item = DateTime> {
    let (first, step) = if unit >= MONTH {
        let month_count = unit / MONTH * multiple;
        let year_count = (month_count / 12).max(1) as i16;
        let first = date(start.year() / year_count * year_count, 1, 1);
        (first, Span::new().months(month_count))
    } else {
        (start.date(), Span::new().hours(unit / HOUR * multiple))
    };
    DateTime::from(first).series(step)
}
