//! `--plot`.

use super::random_rows::{format_events, generate_events};
use crate::window::runner::*;

/// The lines of the chart of `rollsync window ARGUMENTS`, in a terminal of `width` columns.
fn draw_chart(arguments: &str, input: &str, width: usize) -> Vec<String> {
    let command = format!("COLUMNS={width} rollsync window {arguments} --plot rows");
    let output = create_input_directory(input).run_checked(&command);
    output.lines().map(String::from).collect()
}

#[test]
fn a_chart_fills_the_width() {
    let input = format_time_column(0..3600);
    for width in [32, 80, 211] {
        let lines = draw_chart("hop --size 1m --agg count", &input, width);
        assert_eq!(
            lines.iter().map(|line| line.chars().count()).max(),
            Some(width)
        );
    }
}

#[test]
fn a_spike_is_above_the_label_of_its_time() {
    const MIDNIGHT: i64 = 1_710_201_600;
    let background = (MIDNIGHT..MIDNIGHT + 2 * 86_400).step_by(600);
    let input = format_time_column(background.chain([MIDNIGHT + 30 * 3600; 5]));
    let lines = draw_chart("hop --size 10m --agg count", &input, 80);
    let spike_column = lines[1]
        .chars()
        .skip(1)
        .position(|character| character > '\u{2800}')
        .unwrap()
        + 1;
    let [.., ruler, times, dates, summary, _] = &lines[..] else {
        panic!("{lines:?}");
    };
    assert_eq!(ruler.chars().nth(spike_column), Some('┬'), "{lines:#?}");
    assert_eq!(&times[spike_column - 2..][..5], "06:00");
    assert_eq!(times.split_whitespace().count(), 8);
    assert!(
        dates.split_whitespace().eq(["2024-03-12", "2024-03-13"]),
        "{dates}"
    );
    assert!(
        summary.ends_with("maximum at 2024-03-13T06:00:00Z"),
        "{summary}"
    );
}

#[test]
fn every_span_has_several_labels() {
    for exponent in 4..=18 {
        let input = format_time_column([0, 3 * 10_i64.pow(exponent)]);
        let arguments = "roll --rows 1 --agg count --time time --time-format ns --tz Europe/Paris";
        let lines = draw_chart(arguments, &input, 80);
        let ruler_index = lines.iter().position(|line| line.contains('─')).unwrap();
        assert!(
            lines[ruler_index + 1].split_whitespace().count() >= 3,
            "{lines:#?}"
        );
    }
}

#[test]
fn a_single_point_or_a_tiny_terminal_still_gives_a_chart() {
    for arguments in ["hop --size 1m --agg count", "roll --rows 1 --agg count"] {
        let lines = draw_chart(arguments, "time\n0\n", 1);
        assert!(
            lines.iter().any(|line| line.starts_with("maximum at")),
            "{lines:#?}"
        );
    }
}

#[test]
fn each_aggregate_has_a_chart() {
    let input = format_events(&generate_events());
    let output = run_window("hop --size 1000s --agg count,max:x --plot", input);
    assert!(output.starts_with("count\n"), "{output}");
    for expected in ["\nmax_x\n", " 99\n", "1970-01-12T"] {
        assert!(output.contains(expected), "{output}");
    }
}

#[test]
fn partial_overlapping_windows_are_not_plotted() {
    let input = format_time_column(0..3600);
    let output = run_window("hop --size 10m --every 1m --agg count --plot", input);
    assert_eq!(output.matches(" 600\n").count(), 2, "{output}");
    assert!(output.contains("T00:11:00Z"), "{output}");
    assert!(output.contains("T00:59:00Z"), "{output}");
}

#[test]
fn the_line_has_a_gap_where_there_are_no_rows() {
    const BLANK_BRAILLE: char = '\u{2800}';
    let count_drawn_characters = |input: String| {
        let output = run_window("hop --size 1m --agg count --plot", input);
        let characters = output.chars();
        characters
            .filter(|&character| character > BLANK_BRAILLE)
            .count()
    };
    let count_with_gap = count_drawn_characters(format_time_column((0..600).chain(3000..3600)));
    let count_without_gap = count_drawn_characters(format_time_column(0..3600));
    assert!(count_with_gap + 30 < count_without_gap);
}
