//! `--where`, `--since` and `--until`.

use crate::support::*;
use crate::window::runner::*;

const TABLE: &str = "\
time,host,ms,id
2024-03-12 09:00,192.0.2.1,10,12345678901234567890
2024-03-12 11:00,192.0.2.2,,12345678901234567891
2024-03-12 10:00,Web,30,3
2024-03-12 12:00,192.0.2.1,40,4
";

#[test]
fn each_option_selects_its_rows() {
    for (options, expected) in [
        ("--where 'ms>=30'", &["30", "40"][..]),
        ("--where 'ms!=30'", &["10", "40"]),
        ("--where host=web", &["30"]),
        ("--where host=192.0.2.1 --where 'ms<40'", &["10"]),
        ("--where id=12345678901234567890", &["10"]),
        ("--where host=absent", &[]),
        ("--since '2024-03-12 10:00'", &["", "30", "40"]),
        ("--until 2024-03-12T11:00Z", &["10", "30"]),
        ("--since @1710237600 --until '12.03.2024 11:00'", &["30"]),
        ("--tz +01:00 --since '2024-03-12 12:00'", &["40"]),
        ("--tz +01:00 --since 2024-03-12T10:30Z", &["40"]),
        ("--since 2h", &[]),
        ("--until '1d ago'", &["10", "", "30", "40"]),
    ] {
        let output = run_window(&format!("roll --rows 1 --agg sum:ms {options}"), TABLE);
        assert_eq!(get_last_column(&output), expected, "{options}");
    }
}

#[test]
fn excluded_rows_are_in_no_window() {
    let output = run_window("roll --last 1d --agg sum:ms --where 'host!=web'", TABLE);
    assert_eq!(get_last_column(&output), ["10", "10", "50"]);
}

#[test]
fn the_cells_of_an_excluded_row_are_not_parsed() {
    let table = "time,kind,x\n1,a,1\nsoon,b,oops\n";
    let output = run_window(
        "hop --size 1d --agg sum:x --where 'x>0' --where kind=a",
        table,
    );
    assert_eq!(get_last_column(&output), ["1"]);
    assert_rejected(
        "hop --size 1d --agg count --where 'x>0'",
        table,
        "\"oops\" is not a number",
    );
}

#[test]
fn a_total_row_is_an_error_only_if_it_is_selected() {
    let table = "item,x\na,1\nb,2\nTotal,3\n";
    let output = run_window("roll --rows 9 --agg sum:x --where 'item!=total'", table);
    assert_eq!(get_last_column(&output), ["1", "3"]);
    assert_rejected(
        "roll --rows 9 --agg sum:x --where 'x>1'",
        table,
        "the last row is a total",
    );
}

#[test]
fn a_misspelled_column_is_an_error() {
    let arguments = "hop --size 1d --agg count --where hots=a";
    assert_rejected(arguments, TABLE, "there is no column \"hots\"");
    assert_rejected(
        arguments,
        "{\"time\":1,\"host\":\"a\"}\n",
        "no row has a value for \"hots\"",
    );
}

#[test]
fn an_invalid_selection_is_a_usage_error() {
    for (options, message) in [
        ("--where status=5xx", "one number or text"),
        ("--where referer=-", "a missing cell satisfies no condition"),
        ("--since 20240312", "expected a date"),
        ("--until 10:00", "expected a date"),
        (
            "--since 2024-03-12 --until 2024-03-12",
            "--since must be earlier",
        ),
    ] {
        let command = format!("rollsync window hop --size 1d --agg count {options}");
        TestDirectory::new().assert_fails(&command, 2, message);
    }
}
