//! Draws a result as text: one chart for each numeric column and key.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::RangeInclusive;

use anyhow::{Result, ensure};
use jiff::tz::TimeZone;
use rollsync::Printable;
use rollsync::internal::window::{Cell, KEY_SEPARATOR, Row};
use terminal_size::terminal_size_of;
use textplots::{Chart, LabelBuilder, LabelFormat, Plot as _, Shape};

use super::axis::Axis;
use super::page::write_time;
use super::series::{Point, Series};

/// In characters, if the output is not a terminal.
const DEFAULT_WIDTH: usize = 80;
/// In characters. `textplots` panics below the minimum.
const CANVAS_WIDTHS: RangeInclusive<usize> = 17..=1000;
/// In Braille dots, 4 per line.
const CHART_HEIGHT: u32 = 48;
const MAX_CHARTS: usize = 24;

/// The size and step of hopping windows, in nanoseconds.
#[derive(Clone, Copy)]
pub struct HopDimensions {
    pub size: u64,
    pub step: u64,
}

impl HopDimensions {
    fn has_overlap(self) -> bool {
        self.size > self.step
    }
}

/// The extent of the hopping windows in a result.
#[derive(Clone, Copy)]
struct WindowExtent {
    first_end: i64,
    last_start: i64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ChartId {
    key: Vec<u8>,
    column: usize,
}

pub struct Plot {
    output_columns: Vec<String>,
    input_has_times: bool,
    hop_dimensions: Option<HopDimensions>,
    window_extent: Option<WindowExtent>,
    charts: BTreeMap<ChartId, Series>,
    current_key: Vec<u8>,
    /// The time of the current echoed input row.
    current_time: Option<i64>,
    row_count: i64,
    /// Whether the x axis shows times, not row numbers.
    has_time_axis: bool,
    exceeds_max_charts: bool,
}

impl Plot {
    pub fn new(
        output_columns: Vec<String>,
        input_has_times: bool,
        hop_dimensions: Option<HopDimensions>,
    ) -> Self {
        Self {
            output_columns,
            input_has_times,
            hop_dimensions,
            window_extent: None,
            charts: BTreeMap::new(),
            current_key: Vec::new(),
            current_time: None,
            row_count: 0,
            has_time_axis: false,
            exceeds_max_charts: false,
        }
    }

    pub fn start_row(&mut self, row: Row) {
        self.set_key(row.key());
        self.current_time = self.input_has_times.then(|| row.time());
    }

    pub fn set_key(&mut self, key: &[u8]) {
        key.clone_into(&mut self.current_key);
    }

    pub fn end_row(&mut self, cells: &[Cell]) {
        self.row_count += 1;
        let first_time_cell = cells.iter().find_map(|&cell| match cell {
            Cell::Time(time) => Some(time),
            _ => None,
        });
        let mut time = self.current_time.or(first_time_cell);
        if let Some(dimensions) = self.hop_dimensions
            && let &[Cell::Time(start), Cell::Time(end), ..] = cells
        {
            self.window_extent = Some(WindowExtent {
                first_end: self.window_extent.map_or(end, |extent| extent.first_end),
                last_start: start,
            });
            // An overlapping window is a trailing aggregate, so it is plotted at its end.
            time = Some(if dimensions.has_overlap() { end } else { start });
        }
        self.has_time_axis = time.is_some();
        let x = time.unwrap_or(self.row_count);
        for (column, &cell) in cells.iter().enumerate() {
            let y = match cell {
                Cell::Number(number) if number.is_finite() => number,
                Cell::Boolean(value) => u8::from(value).into(),
                _ => continue,
            };
            let key = self.current_key.clone();
            let id = ChartId { key, column };
            self.exceeds_max_charts |=
                self.charts.len() == MAX_CHARTS && !self.charts.contains_key(&id);
            if !self.exceeds_max_charts {
                self.charts.entry(id).or_default().push(Point { x, y });
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.charts.is_empty()
    }

    pub fn draw_charts(&self, output: &mut dyn Write, zone: &TimeZone) -> Result<()> {
        ensure!(
            !self.exceeds_max_charts,
            "--plot would draw more than {MAX_CHARTS} charts; use fewer keys or aggregates"
        );
        let width = get_output_width();
        for (id, series) in &self.charts {
            let chart = self.render_chart(series, zone, width);
            writeln!(output, "{}\n{chart}", self.format_title(id))?;
        }
        Ok(())
    }

    /// The column name, followed by the cells of the key.
    fn format_title(&self, id: &ChartId) -> String {
        let key_cells = id.key.split(|&byte| byte == KEY_SEPARATOR);
        let parts = [self.output_columns[id.column].as_bytes()]
            .into_iter()
            .chain(key_cells.filter(|cell| !cell.is_empty()));
        Vec::from_iter(parts.map(|part| Printable(part).to_string())).join(", ")
    }

    fn format_x_label(&self, x: i64, zone: &TimeZone) -> String {
        if !self.has_time_axis {
            return format!("row {x}");
        }
        let mut text = Vec::new();
        write_time(&mut text, x, zone);
        String::from_utf8_lossy(&text).into_owned()
    }

    fn render_chart(&self, series: &Series, zone: &TimeZone, width: usize) -> String {
        let mut points = series.to_sorted_points();
        self.remove_partial_windows(&mut points);
        let min_y = points.iter().map(|point| point.y).fold(f64::MAX, f64::min);
        let max_y = points.iter().map(|point| point.y).fold(f64::MIN, f64::max);
        let y_labels = [min_y, max_y].map(format_y_label);
        let label_width = 1 + y_labels[0].len().max(y_labels[1].len());
        let axis = Axis {
            min_x: points[0].x,
            max_x: points[points.len() - 1].x,
            width: (width.saturating_sub(label_width))
                .clamp(*CANVAS_WIDTHS.start(), *CANVAS_WIDTHS.end()),
        };
        // `textplots` uses `f32`, so both axes are normalised to the range from 0 to 1.
        let normalize_point = |point: &Point| {
            let x = axis.normalize(point.x);
            let y = if max_y > min_y {
                (point.y / 2.0 - min_y / 2.0) / (max_y / 2.0 - min_y / 2.0)
            } else {
                0.5
            };
            (x as f32, y as f32)
        };
        let max_gap = self.compute_max_gap(series, &points);
        let segments: Vec<Vec<(f32, f32)>> = points
            .chunk_by(|left, right| right.x.abs_diff(left.x) <= max_gap)
            .map(|segment| segment.iter().map(normalize_point).collect())
            .collect();
        let shapes = Vec::from_iter(segments.iter().map(|segment| Shape::Lines(segment)));
        // The canvas includes the dot at `dot_width`, which takes one more character.
        let dot_width = 2 * (axis.width as u32 - 1);
        let mut chart = Chart::new_with_y_range(dot_width, CHART_HEIGHT, 0.0, 1.0, 0.0, 1.0);
        let chart = shapes
            .iter()
            .fold(&mut chart, |chart, shape| chart.lineplot(shape))
            .x_label_format(LabelFormat::None)
            .y_label_format(LabelFormat::Custom(Box::new(move |y| {
                y_labels[usize::from(y > 0.5)].clone()
            })));
        chart.y_axis();
        chart.figures();
        let mut lines = vec![chart.to_string().trim_end().into()];
        lines.extend(axis.render_lines(self.has_time_axis.then_some(zone)));
        let peak = points
            .iter()
            .find(|point| point.y == max_y)
            .unwrap_or(&points[0]);
        let [start, end, peak] =
            [axis.min_x, axis.max_x, peak.x].map(|x| self.format_x_label(x, zone));
        let phrases = [start, format!("to {end},"), format!("maximum at {peak}")];
        lines.extend(wrap_phrases(phrases, width));
        lines.join("\n") + "\n"
    }

    /// Removes the overlapping windows that extend beyond the input, which would show a spurious
    /// ramp at each end. Each end is trimmed only if more than 2 points remain.
    fn remove_partial_windows(&self, points: &mut Vec<Point>) {
        let dimensions = self.hop_dimensions.filter(|hop| hop.has_overlap());
        let Some((dimensions, extent)) = dimensions.zip(self.window_extent) else {
            return;
        };
        // The tolerance covers an offset transition.
        let tolerance = dimensions.step / 2;
        let min_x = extent
            .first_end
            .saturating_add_unsigned(dimensions.size)
            .saturating_sub_unsigned(tolerance);
        let max_x = extent.last_start.saturating_add_unsigned(tolerance);
        for range in [i64::MIN..=max_x, min_x..=max_x] {
            let is_in_range = |point: &Point| range.contains(&point.x);
            if points.iter().copied().filter(is_in_range).count() > 2 {
                points.retain(is_in_range);
            }
        }
    }

    /// The largest x distance that the line spans. For hopping windows it is 3 times the typical
    /// distance, so that a period without rows appears as a gap.
    fn compute_max_gap(&self, series: &Series, points: &[Point]) -> u64 {
        let Some(dimensions) = self.hop_dimensions else {
            return u64::MAX;
        };
        let mut gaps: Vec<u64> = points
            .array_windows()
            .map(|[left, right]| right.x.abs_diff(left.x))
            .filter(|&gap| gap > 0)
            .collect();
        gaps.sort_unstable();
        let median_gap = gaps.get(gaps.len() / 2).copied().unwrap_or(0);
        let bucket_width = dimensions.step.saturating_mul(1 << series.bucket_len_log2);
        median_gap.max(bucket_width).saturating_mul(3)
    }
}

/// `COLUMNS`, or else the width of the terminal. Standard error has it if the output is piped.
fn get_output_width() -> usize {
    let configured_width = std::env::var("COLUMNS")
        .ok()
        .and_then(|text| text.parse().ok());
    let get_terminal_width = || {
        let (width, _) =
            terminal_size_of(io::stdout()).or_else(|| terminal_size_of(io::stderr()))?;
        Some(width.0.into())
    };
    configured_width
        .filter(|&width| width > 0)
        .or_else(get_terminal_width)
        .unwrap_or(DEFAULT_WIDTH)
}

/// Single precision keeps the label short. Integers are exact.
fn format_y_label(y: f64) -> String {
    match y.abs() {
        ..1e15 if y.fract() == 0.0 => format!("{y}"),
        1e-4..1e15 => format!("{}", y as f32),
        _ => format!("{y:.3e}"),
    }
}

/// Joins `phrases` with spaces into lines of at most `width`, without splitting a phrase.
fn wrap_phrases(phrases: impl IntoIterator<Item = String>, width: usize) -> Vec<String> {
    let mut lines = Vec::<String>::new();
    for phrase in phrases {
        match lines.last_mut() {
            Some(line) if line.len() + phrase.len() < width => *line = format!("{line} {phrase}"),
            _ => lines.push(phrase),
        }
    }
    lines
}
