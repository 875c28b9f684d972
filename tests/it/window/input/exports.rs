//! Cells as spreadsheets, banks, databases and Python write them.

use super::logs::assert_times;
use crate::window::runner::*;

const ECHO_SUM: &str = "roll --rows 1 --agg sum:x";

#[test]
fn negative_amounts_have_several_notations() {
    let output = run_window(
        ECHO_SUM,
        "x\tn\n(7.50)\n7.50-\n'-7.5\n'8\n( 1,234.5 )\n1e-3\n",
    );
    assert_eq!(
        get_last_column(&output),
        ["-7.5", "-7.5", "-7.5", "8", "-1234.5", "0.001"]
    );
    let output = run_window(ECHO_SUM, "x;n\n1.234-\n(0,5)\n");
    assert_eq!(get_last_column(&output), ["-1234", "-0.5"]);
}

#[test]
fn a_contradictory_or_ambiguous_amount_is_an_error() {
    for cell in ["(-7)", "-7-", "(7)-", "(7", "()", "7--"] {
        assert_rejected(
            ECHO_SUM,
            &format!("x;n\n{cell}\n"),
            &format!("\"{cell}\" is not a number"),
        );
    }
    assert_rejected(ECHO_SUM, "x;n\n(1.234)\n", "pass --decimal");
}

#[test]
fn null_is_missing_and_na_is_missing_only_as_a_number() {
    let table = "time,country,x\n1,NA,NA\n2,null,null\n3,NULL,\\N\n4,NA,#N/A\n5,NA,4\n";
    let output = run_window("hop --size 1d --by country --agg count,mean:x", table);
    let mut rows = Vec::from_iter(
        output
            .lines()
            .skip(1)
            .map(|row| row.rsplit("Z,").next().unwrap()),
    );
    rows.sort_unstable();
    assert_eq!(rows, [",2,", "NA,3,4"]);
    assert_eq!(
        run_window(&format!("{ECHO_SUM} --json"), "x\nnull\n"),
        "{\"x\":null,\"sum_x\":null}\n"
    );
}

#[test]
fn bare_non_finite_numbers_in_json_are_read_and_echoed_as_strings() {
    let text = "{\"x\": NaN, \"s\": \"\\\" NaN\"}\n{\"x\": -Infinity, \"a\": [Infinity]}\n";
    let expected = "{\"x\": \"NaN\", \"s\": \"\\\" NaN\",\"sum_x\":\"NaN\"}\n{\"x\": \"-Infinity\", \"a\": [\"Infinity\"],\"sum_x\":\"-inf\"}\n";
    assert_eq!(run_window(&format!("{ECHO_SUM} --json"), text), expected);
}

#[test]
fn a_two_digit_year_is_read_unless_the_order_is_ambiguous() {
    for (options, date) in [
        ("", "22.03.24"),
        ("", "3/22/24"),
        ("", "22-Mar-24"),
        ("--time-format day-first", "22/03/24"),
        ("--time-format %y/%m/%d", "24/03/22"),
    ] {
        assert_times(
            options,
            &format!("seen\n{date}\n"),
            &["2024-03-22T00:00:00Z"],
        );
    }
    for date in ["22/03/24", "03/04/24"] {
        assert_rejected(
            "hop --size 1d --agg count",
            &format!("seen\n{date}\n"),
            "pass --time-format day-first",
        );
    }
}

#[test]
fn a_version_is_not_a_candidate_for_the_time_column() {
    assert_times(
        "",
        "version,seen\n1.2.10,2024-03-22\n",
        &["2024-03-22T00:00:00Z"],
    );
}
