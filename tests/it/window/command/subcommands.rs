//! The result of each subcommand on small inputs.

use crate::support::*;
use crate::window::runner::*;

/// The last column of the output, joined with spaces.
#[track_caller]
fn compute_last_column(arguments: &str, input: &str) -> String {
    get_last_column(&run_window(arguments, input)).join(" ")
}

/// Applies `function` to windows of `row_count` of the space-separated `values`.
#[track_caller]
fn roll_values(function: &str, row_count: usize, values: &str) -> String {
    let arguments = format!("roll --rows {row_count} --agg {function}:x");
    compute_last_column(&arguments, &format!("x\n{}\n", values.replace(' ', "\n")))
}

#[test]
fn rounding_errors_and_non_finite_values_affect_only_their_windows() {
    assert_eq!(
        roll_values("sum", 2, "2.06 0.888889 0 0 0 0"),
        "2.06 2.9488890000000003 0.888889 0 0 0"
    );
    let deviations = roll_values("std", 2, "1200 1.3e17 1.5e17 1995 1990");
    assert!(deviations.ends_with(" 3.5355339059327378"));
    assert_eq!(roll_values("mean", 2, "inf 1 1 1"), "inf inf 1 1");
    assert_eq!(roll_values("max", 2, "NaN 1 1 1"), "NaN NaN 1 1");
    assert_eq!(roll_values("sum", 2, "1 \"\" 3"), "1 1 3");
    assert_eq!(roll_values("median", 3, "1 2 inf 3 4 5"), "1 1.5 2 3 4 4");
}

#[test]
fn missing_cells_are_not_zeros() {
    let output = run_window(
        "roll --rows 2 --agg count,count:x,sum:x,mean:x,std:x,distinct:x,first:x",
        "n,x\n1,4\n2,-\n3,\n",
    );
    assert_eq!(
        output,
        "n,x,count,count_x,sum_x,mean_x,std_x,distinct_x,first_x\n1,4,1,1,4,4,,1,4\n2,-,2,1,4,4,,1,4\n3,,2,0,,,,0,\n"
    );
}

/// 72 rows, one hour apart.
fn format_hourly_rows(first_time: i64) -> String {
    format_time_column((0..72).map(|hour| first_time + 3600 * hour))
}

#[test]
fn daily_windows_start_at_local_midnight() {
    let spring = format_hourly_rows(1_679_698_800);
    let expected = "start,end,count
2023-03-25T00:00:00+01:00,2023-03-26T00:00:00+01:00,24
2023-03-26T00:00:00+01:00,2023-03-27T00:00:00+02:00,23
2023-03-27T00:00:00+02:00,2023-03-28T00:00:00+02:00,24
2023-03-28T00:00:00+02:00,2023-03-29T00:00:00+02:00,1
";
    for size in ["1d", "24h"] {
        let arguments = format!("hop --size {size} --tz Europe/Paris --agg count");
        assert_eq!(run_window(&arguments, &spring), expected);
    }
    let autumn = format_hourly_rows(1_698_444_000);
    let counts = compute_last_column("hop --size 1d --tz Europe/Paris --agg count", &autumn);
    assert_eq!(counts, "24 25 23");
}

#[test]
fn hourly_windows_are_aligned_to_the_zone_and_ignore_transitions() {
    let autumn = format_hourly_rows(1_698_444_000);
    let output = run_window("hop --size 1h --tz Europe/Paris --agg count", autumn);
    assert_eq!(get_last_column(&output), ["1"; 72]);
    let input = "time\n2023-01-01 10:20\n";
    let output = run_window("hop --size 1h --tz Asia/Kolkata --agg count", input);
    assert!(output.contains("\n2023-01-01T10:00:00+05:30,"), "{output}");
}

#[test]
fn windows_handle_a_skipped_day_and_a_skipped_midnight() {
    let output = run_window(
        "hop --size 1d --every 2h --tz Pacific/Apia --agg count",
        "time\n2011-12-31T00:30+14:00\n",
    );
    assert_eq!(get_last_column(&output), ["1"; 12]);
    let input = "date\n2018-11-04\n";
    let output = run_window("hop --size 1d --tz America/Sao_Paulo --agg count", input);
    assert!(output.contains("\n2018-11-04T01:00:00-02:00,"), "{output}");
}

#[test]
fn sessions_end_at_gaps() {
    let output = run_window(
        "session --gap 30s --by a,b --agg count",
        "time,a,b\n0,x,1\n10,x,2\n29,x,1\n59,x,1\n",
    );
    let expected = "start,end,a,b,count\nT10Z,T10Z,x,2,1\nT00Z,T29Z,x,1,2\nT59Z,T59Z,x,1,1\n";
    assert_eq!(output.replace("1970-01-01T00:00:", "T"), expected);
}

#[test]
fn best_finds_the_maximum_sum() {
    let input = "x\n4\n2\n7\n1\n8\n3\n5\n6\n2\n9\n";
    let output = run_window("best --rows 3 --value x", input);
    assert_eq!(output, "first_row,last_row,sum_x\n8,10,17\n");

    let input = "t,k,x\n60,b,1\n0,a,2\n";
    let output = run_window("best --rows 1 --value x --by k --time t --json", input);
    let expected = r#"{"k":"a","first_row":1,"last_row":1,"start":"1970-01-01T00:00:00Z","#;
    assert!(output.starts_with(expected), "{output}");
}

#[test]
fn best_fails_if_no_window_is_full() {
    let script = "printf 'x\\n1\\n' | rollsync window best --rows 2 --value x";
    TestDirectory::new().assert_fails(script, 1, "no window of 2 rows");
}

#[test]
fn limit_marks_allowed_and_rejected_rows() {
    for (options, input, expected) in [
        (
            "--rate 5/60s",
            "time\n0\n8\n15\n22\n40\n52\n61\n70\n",
            "true true true true true false true true",
        ),
        ("--rate 2/m", "time\n0\n0\n30\n", "true true false"),
        (
            "--rate 2/min --algorithm bucket",
            "time\n0\n0\n30\n",
            "true true true",
        ),
        (
            "--rate 1/m --by user",
            "time,user\n0,a\n1,b\n2,a\n",
            "true true false",
        ),
    ] {
        let decisions = compute_last_column(&format!("limit {options}"), input);
        assert_eq!(decisions, expected, "{options}");
    }
}

#[test]
fn limit_compare_writes_only_disagreements() {
    let output = run_window("limit --rate 2/m --compare", "time\n0\n0\n30\n31\n");
    assert_eq!(output, "time,log,counter,bucket\n30,false,false,true\n");
}

#[test]
fn burn_reports_when_alerts_fire_and_resolve() {
    let mut input = String::from("time,status\n");
    for time in 0..40_000 {
        let is_outage = (36_000..36_120).contains(&time);
        input += &format!("{time},{}\n", if is_outage { 503 } else { 200 });
    }
    let output = run_window("burn --slo 99.9 --bad 'status>=500'", input);
    let changes: Vec<String> = output
        .lines()
        .skip(1)
        .map(|line| line[11..].split(',').take(3).collect::<Vec<_>>().join(" "))
        .collect();
    // 37/36,037 is the first ratio above 0.1%. 52/3,600 is above 1.44%, and 4/300 is below it.
    assert_eq!(
        changes,
        [
            "10:00:36Z 1x 3d 6h firing",
            "10:00:51Z 14.4x 1h 5m firing",
            "10:06:55Z 14.4x 1h 5m resolved"
        ]
    );
}

#[test]
fn burn_compares_text_ignoring_case_and_missing_cells() {
    let input = "time,app,level\n0,a,info\n0,c,-\n1,b,ERROR\n";
    for condition in ["level=error", "level!=INFO"] {
        let output = run_window(
            &format!("burn --slo 50 --bad '{condition}' --by app"),
            input,
        );
        let expected = "1970-01-01T00:00:01Z,b,1x 3d 6h,firing,2,2";
        assert_eq!(output.lines().nth(1), Some(expected), "{condition}");
    }
}
