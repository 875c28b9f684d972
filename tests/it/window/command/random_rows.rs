//! Results on seeded random input, compared with a naive computation.

use std::collections::HashSet;
use std::ops::Range;

use rollsync::window::slice::Statistic;

use crate::window::library::{assert_close, compute_naively};
use crate::window::runner::*;

const AGGREGATES: &str = "--by key --agg sum:x,mean:x,min:x,max:x,p90:x,count,distinct:x";

#[derive(Clone, Copy)]
pub struct Event {
    time: i64,
    key: u8,
    value: u8,
}

/// Events that are slightly out of order, and that fill several chunks.
pub fn generate_events() -> Vec<Event> {
    let mut rng = fastrand::Rng::with_seed(1);
    let generate_event = |index: i64| Event {
        time: 1_000_000 + index / 2 - rng.i64(0..30),
        key: rng.u8(..3),
        value: rng.u8(..100),
    };
    (0..40_000).map(generate_event).collect()
}

pub fn format_events(events: &[Event]) -> String {
    let format_row = |Event { time, key, value }: &Event| format!("{time},k{key},{value}\n");
    let rows = String::from_iter(events.iter().map(format_row));
    format!("time,key,x\n{rows}")
}

/// Asserts that `line` ends with the [`AGGREGATES`] of the events with `key` in `times`.
#[track_caller]
fn assert_aggregates(line: &str, sorted_events: &[Event], key: u8, times: Range<i64>) {
    let find_index = |time| sorted_events.partition_point(|event| event.time < time);
    let window = &sorted_events[find_index(times.start)..find_index(times.end)];
    let events = window.iter().filter(|event| event.key == key);
    let distinct_values: HashSet<u8> = events.clone().map(|event| event.value).collect();
    let values: Vec<f64> = events.map(|event| event.value.into()).collect();
    let statistics = [
        Statistic::Sum,
        Statistic::Mean,
        Statistic::Min,
        Statistic::Max,
        Statistic::Quantile(0.9),
    ];
    let expected_values = statistics
        .map(|statistic| compute_naively(statistic, &values))
        .into_iter()
        .chain([values.len() as f64, distinct_values.len() as f64]);
    assert_eq!(line.split(',').count(), 10);
    for (cell, expected) in line.split(',').skip(3).zip(expected_values) {
        assert_close(cell.parse().unwrap(), expected);
    }
}

#[test]
fn roll_by_time_sorts_the_file_and_includes_rows_with_equal_times() {
    let mut events = generate_events();
    let arguments = format!("roll --last 20s {AGGREGATES}");
    let output = run_window(&arguments, format_events(&events));
    events.sort_by_key(|event| event.time);
    assert_eq!(output.lines().count(), events.len() + 1);
    for (line, &Event { time, key, value }) in output.lines().skip(1).zip(&events) {
        assert!(line.starts_with(&format!("{time},k{key},{value},")));
        assert_aggregates(line, &events, key, time - 19..time + 1);
    }
}

#[test]
fn hop_gives_the_result_of_the_sorted_rows_for_every_input_source() {
    let mut events = generate_events();
    let directory = create_input_directory(format_events(&events));
    events.sort_by_key(|event| event.time);
    let hop = format!("rollsync window hop --size 100s --every 40s {AGGREGATES}");
    let output = directory.run_checked(&format!("{hop} rows"));
    let mut total_count = 0;
    for line in output.lines().skip(1) {
        let cells: Vec<&str> = line.split(',').collect();
        let [start, end] =
            [cells[0], cells[1]].map(|cell| cell.parse::<jiff::Timestamp>().unwrap().as_second());
        assert_eq!(start % 40, 0);
        assert_eq!(end - start, 100);
        assert_aggregates(line, &events, cells[2][1..].parse().unwrap(), start..end);
        total_count += cells[8].parse::<i64>().unwrap();
    }
    let count_windows = |event: &Event| if event.time % 40 < 20 { 3 } else { 2 };
    assert_eq!(total_count, events.iter().map(count_windows).sum::<i64>());

    for script in [
        format!("cat rows | {hop}"),
        format!("{hop} -j 1 <rows"),
        format!("gzip -c rows >rows.gz; {hop} rows.gz"),
        format!("head -n 999 rows >early; sed 2,999d rows >late; {hop} late early"),
    ] {
        assert!(directory.run_checked(&script) == output, "{script}");
    }

    let approximate_output = directory.run_checked(&format!("{hop} --approx rows"));
    let estimates = get_last_column(&approximate_output);
    for (estimate, exact) in estimates.into_iter().zip(get_last_column(&output)) {
        let estimate: u32 = estimate.parse().unwrap();
        assert!(estimate.abs_diff(exact.parse().unwrap()) <= 1);
    }
}

#[test]
fn the_result_of_a_key_does_not_depend_on_other_keys() {
    // Some keys are too long to be stored inline, and there are enough to enable prefetching.
    let format_key = |number: u64| format!("{number:0width$}", width = number as usize % 20);
    let mut rng = fastrand::Rng::with_seed(4);
    let mut input = String::from("time,k,x\n");
    for time in 1_000_000..1_060_000 {
        input += &format!("{time},{},{}\n", format_key(rng.u64(..9000)), rng.u8(..));
    }
    for command in [
        "roll --rows 3 --agg sum:x",
        "roll --last 3h --agg max:x",
        "hop --size 4h --every 1h --agg count,sum:x",
        "session --gap 4h --agg count,sum:x",
        "limit --rate 2/4h",
    ] {
        let arguments = format!("{command} --by k");
        let full_output = run_window(&arguments, &input);
        for key_cell in [1019, 4000].map(|number| format!(",{},", format_key(number))) {
            let filter_rows = |table: &str| {
                let rows = table.split_inclusive('\n');
                String::from_iter(rows.filter(|row| row.contains(&key_cell)))
            };
            let single_key_input = format!("time,k,x\n{}", filter_rows(&input));
            let expected = filter_rows(&run_window(&arguments, single_key_input));
            assert!(!expected.is_empty());
            assert_eq!(filter_rows(&full_output), expected, "{command}");
        }
    }
}
