//! Times without a year.

use jiff::ToSpan;
use jiff::civil::{Date, date};

use super::logs::{assert_times, list_times};
use crate::support::*;
use crate::window::runner::*;

const COUNT_BY_DAY: &str = "hop --size 1d --agg count";

fn format_syslog(dates: &[&str]) -> String {
    dates
        .iter()
        .map(|date| format!("{date} 10:00:00 web app: text\n"))
        .collect()
}

#[test]
fn the_year_of_syslog_times_follows_from_the_modification_time() {
    for (modified, dates, expected) in [
        (
            "2024-01-05",
            ["Dec 30", "Jan  2"],
            ["2023-12-30", "2024-01-02"],
        ),
        (
            "2024-12-20",
            ["Jan  2", "Dec 19"],
            ["2024-01-02", "2024-12-19"],
        ),
        // The newest file was concatenated first.
        (
            "2024-01-05",
            ["Jan  2", "Dec 30"],
            ["2023-12-30", "2024-01-02"],
        ),
    ] {
        let directory = create_input_directory(format_syslog(&dates));
        let times = list_times(&directory, |command| {
            format!("touch -d {modified} rows; {command} rows")
        });
        assert_eq!(times, expected.map(|date| format!("{date}T10:00:00Z")));
    }
}

#[test]
fn the_year_of_a_live_stream_is_the_current_one() {
    let directory = TestDirectory::new();
    let times = list_times(&directory, |command| {
        format!(
            "date -u +%FT%TZ >now; LC_ALL=C date -u -f now '+%b %e %T web app: text' | {command}"
        )
    });
    assert_eq!(format!("{}\n", times[0]).as_bytes(), directory.read("now"));
}

#[test]
fn the_year_option_dates_the_first_row() {
    let log = format_syslog(&["Dec 30", "Feb 29"]);
    assert_times(
        "--year 2019",
        &log,
        &["2019-12-30T10:00:00Z", "2020-02-29T10:00:00Z"],
    );
    assert_rejected(
        &format!("{COUNT_BY_DAY} --year 2020"),
        &log,
        "does not exist in the inferred year",
    );
    let table = "time,x\nMar 12 10:00:00,1\n";
    assert_rejected(COUNT_BY_DAY, table, "has no year; pass --year");
    assert_times("--year 2019", table, &["2019-03-12T10:00:00Z"]);
    assert_times(
        "--year 2019 --time-format %m%d",
        "time\n0312\n",
        &["2019-03-12T00:00:00Z"],
    );
}

/// A log with `rows_per_day` rows on each of `dates`. Their message is their year.
fn format_daily_log(dates: &[Date], rows_per_day: usize) -> String {
    let format_rows = |date: &Date| {
        let row = date.strftime("%b %e 10:00:00 web app: %Y\n").to_string();
        row.repeat(rows_per_day)
    };
    dates.iter().map(format_rows).collect()
}

#[test]
fn more_than_12_months_require_the_year_option() {
    let dates = Vec::from_iter(date(2022, 11, 20).series(20.days()).take(22));
    let directory = create_input_directory(format_daily_log(&dates, 1));
    directory.run_checked("touch -d 2024-01-20 rows");
    for arguments in ["rows", "--skip-bad rows", "--where message=2022 rows"] {
        let command = format!("rollsync window {COUNT_BY_DAY} {arguments}");
        directory.assert_fails(&command, 1, "line 5: in the column \"time\", \"Feb  8 10:00:00\" has no year, and the input spans more than 12 months");
    }
    let command = format!("cat rows | rollsync window {COUNT_BY_DAY}");
    directory.assert_fails(&command, 1, "pass --year");
}

#[test]
fn a_modification_time_between_the_rows_does_not_date_them() {
    let directory = create_input_directory(format_syslog(&["Jun 14", "Jul 27"]));
    let command = format!("touch -d 2025-07-01 rows; rollsync window {COUNT_BY_DAY} rows");
    directory.assert_fails(&command, 1, "pass --year");
}

#[test]
fn a_step_back_between_chunks_is_detected() {
    // Each row is longer than a block, so it is the only one of its chunk.
    let padding = "x".repeat(300_000);
    let log = format_syslog(&["Jun 14", "Jun 20", "Jul 27"]).replace("text", &padding);
    let command = format!("touch -d 2025-07-01 rows; rollsync window {COUNT_BY_DAY} rows");
    create_input_directory(log).assert_fails(&command, 1, "line 3: ");
}

#[test]
fn the_year_option_dates_several_years_across_chunks() {
    // The dates include 29 February 2020.
    let dates = Vec::from_iter(date(2018, 12, 6).series(30.days()).take(50));
    let directory = create_input_directory(format_daily_log(&dates, 1000));
    let command = format!("rollsync window {COUNT_BY_DAY} --year 2018");
    let list_dates = |script: String| {
        let output = directory.run_checked(&script);
        assert!(
            get_last_column(&output)
                .iter()
                .all(|&count| count == "1000")
        );
        let rows = output.lines().skip(1);
        Vec::from_iter(rows.map(|row| row[..10].parse::<Date>().unwrap()))
    };
    assert_eq!(list_dates(format!("{command} rows")), dates);
    assert_eq!(list_dates(format!("cat rows | {command}")), dates);
    let selected_dates = dates.iter().filter(|date| date.year() == 2021);
    assert_eq!(
        list_dates(format!("{command} --where message=2021 rows")),
        Vec::from_iter(selected_dates.copied())
    );
}

#[test]
fn rows_may_be_out_of_order_at_the_new_year() {
    let log = format_syslog(&["Jan  1", "Dec 31", "Jan  2"]);
    let expected = [
        "2019-12-31T10:00:00Z",
        "2020-01-01T10:00:00Z",
        "2020-01-02T10:00:00Z",
    ];
    assert_times("--year 2020", &log, &expected);
}

#[test]
fn the_year_option_dates_no_row_after_the_modification_time() {
    let directory = create_input_directory(format_syslog(&["Oct  1", "Feb  1"]));
    let command =
        format!("touch -d 2024-11-01 rows; rollsync window {COUNT_BY_DAY} --year 2024 rows");
    directory.assert_fails(&command, 1, "pass an earlier --year");
}
