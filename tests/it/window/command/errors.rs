//! Exit codes: late rows, invalid arguments and a closed output.

use crate::support::*;
use crate::window::runner::*;

#[test]
fn late_rows_are_counted_and_exit_with_3() {
    let directory = create_input_directory(format_time_column([0, 200, 140, 139, 50]));
    let piped_hop = "cat rows | rollsync window hop --size 1h --agg count";
    let output = directory.run(piped_hop);
    assert_eq!(output.status.code(), Some(3));
    let stdout = String::from_utf8(output.stdout).unwrap();
    assert_eq!(get_last_column(&stdout), ["3"]);
    let message = "dropped 2 late rows; pass --lateness '2m 30s'";
    directory.assert_fails(piped_hop, 3, message);

    let roll = "rollsync window roll --last 1h --agg count --lateness 0 rows";
    directory.assert_fails(roll, 3, "dropped 3 late rows");

    let stdout = directory.run_checked(&format!("{piped_hop} --lateness '2m 30s'"));
    assert_eq!(get_last_column(&stdout), ["5"]);
}

#[test]
fn invalid_arguments_exit_with_2() {
    let directory = TestDirectory::new();
    for (arguments, message) in [
        ("roll --agg count", "--rows"),
        ("roll --rows 0 --agg count", "--rows"),
        ("roll --last 0s --agg count", "longer than 0"),
        ("roll --rows 2 --agg mode:x", "expected one of count"),
        ("roll --rows 2 --agg mean", "mean requires a column"),
        ("hop --size 1mo --agg count", "expected a duration"),
        ("hop --size 1d --every 1ms --agg count", "10 million"),
        (
            "hop --size 1d --tz Mars/Olympus --agg count",
            "Europe/Paris",
        ),
        ("burn --slo 99 --bad status=5xx", "one number or text"),
        ("limit --rate 5", "5/60s"),
        ("burn --slo 100 --bad x=1", "below 100"),
        ("burn --slo 99 --bad 'x>high'", "require a number"),
    ] {
        directory.assert_fails(&format!("rollsync window {arguments}"), 2, message);
    }
}

#[test]
fn a_closed_output_pipe_is_not_an_error() {
    let script = "(echo x; seq 1000000) >rows
        rollsync window roll --rows 2 --agg sum:x rows 2>&1 | head -n 1";
    assert_eq!(TestDirectory::new().run_checked(script), "x,sum_x\n");
}
