//! Results for thousands of keys, which appear, become idle and recur.

use std::collections::{BTreeMap, HashMap, HashSet};

use rollsync::window::slice::Statistic;
use rollsync::window::stream::{CountWindow, Mean, TimeWindow, TwoStack, Variance};

use crate::window::library::compute_naively;
use crate::window::runner::*;

const AGGREGATES: &str = "--by key --agg count,sum:x,max:x,first:x,p50:x,distinct:x,distinct:label";

struct Event {
    time: i64,
    key: String,
    value: Option<u8>,
    label: String,
}

/// Sorted events. Keys have 1 to 29 bytes, some are frequent, and the others drift. The frequent
/// ones outgrow the lists that hold short windows, and so does a key with a long label.
fn generate_events() -> Vec<Event> {
    let mut rng = fastrand::Rng::with_seed(12);
    let generate_event = |index: usize| {
        let number = match rng.u8(..10) {
            0 => rng.usize(..3),
            1 | 2 => rng.usize(..40),
            _ => index % 15_000 / 3 + rng.usize(..5000),
        };
        let label_width = if rng.u8(..200) == 0 { 16 } else { 15 };
        Event {
            // The gap makes all keys idle.
            time: 1_000_000 + (index / 3 + index / 15_000 * 9000) as i64,
            key: format!("{number:0width$}", width = number % 30),
            value: (rng.u8(..8) > 0).then(|| rng.u8(..)),
            label: format!("{:0label_width$}", rng.u8(..80)),
        }
    };
    (0..30_000).map(generate_event).collect()
}

fn format_optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn format_event(event: &Event) -> String {
    let value = format_optional(event.value);
    format!("{},{},{value},{}", event.time, event.key, event.label)
}

/// The cells of [`AGGREGATES`] for the events of one window.
fn aggregate_naively(window: &[&Event]) -> String {
    let values = Vec::from_iter(window.iter().filter_map(|event| event.value).map(u32::from));
    let sum = values.iter().copied().reduce(|sum, value| sum + value);
    let cells = [sum, values.iter().copied().max(), values.first().copied()].map(format_optional);
    let distinct_count = HashSet::<_>::from_iter(&values).len();
    let label_count = HashSet::<_>::from_iter(window.iter().map(|event| &event.label)).len();
    let numbers = Vec::from_iter(values.into_iter().map(f64::from));
    let median = (!numbers.is_empty()).then(|| compute_naively(Statistic::Quantile(0.5), &numbers));
    let median = format_optional(median);
    format!(
        "{},{},{median},{distinct_count},{label_count}",
        window.len(),
        cells.join(",")
    )
}

#[track_caller]
fn assert_output(command: &str, events: &[Event], expected_rows: &[String]) {
    let rows = String::from_iter(events.iter().map(|event| format_event(event) + "\n"));
    let directory = create_input_directory(format!("time,key,x,label\n{rows}"));
    let command = format!("rollsync window {command} {AGGREGATES}");
    for script in [
        format!("{command} rows"),
        format!("cat rows | {command} -j 3"),
    ] {
        let output = directory.run_checked(&script);
        assert_eq!(output.lines().count(), expected_rows.len() + 1, "{script}");
        for (row, expected_row) in output.lines().skip(1).zip(expected_rows) {
            assert_eq!(row, expected_row, "{script}");
        }
    }
}

#[test]
fn roll_by_rows_matches_a_naive_computation() {
    let events = generate_events();
    for row_count in [1, 3, 40, 70] {
        let mut histories = HashMap::<_, Vec<_>>::new();
        let expected_rows = Vec::from_iter(events.iter().map(|event| {
            let history = histories.entry(&event.key).or_default();
            history.push(event);
            let window = &history[history.len().saturating_sub(row_count)..];
            format!("{},{}", format_event(event), aggregate_naively(window))
        }));
        assert_output(&format!("roll --rows {row_count}"), &events, &expected_rows);
    }
}

#[test]
fn roll_by_time_matches_a_naive_computation() {
    let events = generate_events();
    let mut histories = HashMap::<_, Vec<_>>::new();
    for event in &events {
        histories.entry(&event.key).or_default().push(event);
    }
    for duration in [1, 1500] {
        let expected_rows = Vec::from_iter(events.iter().map(|event| {
            let history = &histories[&event.key];
            let count_until = |time| history.partition_point(|other| other.time <= time);
            let window = &history[count_until(event.time - duration)..count_until(event.time)];
            format!("{},{}", format_event(event), aggregate_naively(window))
        }));
        assert_output(&format!("roll --last {duration}s"), &events, &expected_rows);
    }
}

#[test]
fn hop_matches_a_naive_computation() {
    let events = generate_events();
    let format_time = |time| jiff::Timestamp::from_second(time).unwrap();
    for (size, step) in [(4000, 4000), (2500, 1000), (20, 70)] {
        let mut windows = BTreeMap::<_, Vec<_>>::new();
        for event in &events {
            for number in (event.time - size) / step + 1..=event.time / step {
                let window = windows.entry((number * step, &event.key));
                window.or_default().push(event);
            }
        }
        let expected_rows = Vec::from_iter(windows.iter().map(|(&(start, key), window)| {
            let [start, end] = [start, start + size].map(format_time);
            format!("{start},{end},{key},{}", aggregate_naively(window))
        }));
        let command = format!("hop --size {size}s --every {step}s");
        assert_output(&command, &events, &expected_rows);
    }
}

#[test]
fn a_quantile_is_nan_only_while_its_window_has_one() {
    let input = "x\n1\nNaN\n2\n4\n-NaN\ninf\n-inf\n-inf\n";
    assert_eq!(
        get_last_column(&run_window("roll --rows 2 --agg p0:x", input)),
        ["1", "NaN", "NaN", "2", "NaN", "NaN", "-inf", "-inf"]
    );
}

#[test]
fn rounding_errors_equal_those_of_the_library() {
    let mut rng = fastrand::Rng::with_seed(13);
    let mut time = 1_000_000;
    let rows = Vec::from_iter((0..3000).map(|_| {
        time += rng.i64(1..4).pow(4);
        (time, rng.f64() * 1e3)
    }));
    let lines = rows.iter().map(|(time, value)| format!("{time},{value}\n"));
    let input = format!("time,x\n{}", String::from_iter(lines));
    let parse_results = |arguments: &str| -> Vec<Option<f64>> {
        let output = run_window(arguments, &input);
        let cells = get_last_column(&output).into_iter();
        cells.map(|cell| cell.parse().ok()).collect()
    };
    for len in [7, 80, 2000] {
        let mut count_window = CountWindow::new(len, TwoStack::new(Mean)).unwrap();
        let mut time_window = TimeWindow::new(len, TwoStack::new(Variance)).unwrap();
        let mut means = Vec::new();
        let mut variances = Vec::new();
        for &(time, value) in &rows {
            count_window.push(value);
            means.push(count_window.value());
            time_window.push(time, value);
            variances.push(time_window.value(time));
        }
        assert!(parse_results(&format!("roll --rows {len} --agg mean:x")) == means);
        assert!(parse_results(&format!("roll --last {len}s --agg var:x")) == variances);
    }
}
