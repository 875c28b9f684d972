//! Parse errors, and `--skip-bad`.

use crate::support::*;
use crate::window::runner::*;

#[test]
fn parse_errors_report_the_line_and_cause() {
    let long_input = format!("time,x,note\n{}7,oops,\n", "1,1,\"a\nb\"\n".repeat(100_000));
    for (text, message) in [
        (
            &*long_input,
            "rows: line 200002: in the column \"x\", \"oops\" is not a number",
        ),
        (
            "time,x\n1,2,3\n",
            "line 2: the row has 3 cells, but the header has 2",
        ),
        (
            "time,x\n\n,2\n",
            "line 3: in the column \"time\", the time is missing",
        ),
        (
            "time,x\n1,\"2\n2,3\n",
            "line 2: a quoted cell has no closing quote",
        ),
        (
            "time;x\n1;1,234\n",
            "could be 1234 or 1.234; pass --decimal",
        ),
        (
            "time,x\n01/02/2024,1\n",
            "pass --time-format day-first or month-first",
        ),
        ("date,x\n45011,1\n", "could be a date or seconds"),
        (
            "date,time,x\n2024-01-01,10:00,1\n",
            "the time column is ambiguous",
        ),
        (
            "seen,time,x\n2024-01-01,0.2,1\n",
            "the time column is ambiguous",
        ),
        (
            "time,x,n\n1,1,\"a\n2,2,b\n3,3,\"c\n",
            "line 2: a stray quote",
        ),
        (
            "time\tq\tx\n1\t\"a\t1\n2\t5\"\t1\n",
            "line 2: a stray quote",
        ),
        ("2024-01-01,1\n2024-01-02,2\n", "there is no header"),
        ("n,x\n1,1\n", "cannot detect the time column"),
        (
            "A title\ntime,y\n1,1\n",
            "there is no column \"x\"; the columns are \"time\", \"y\"",
        ),
        (
            "{\"time\":1,\"x\":1}\n{\"time\":\n",
            "line 2: invalid JSON object",
        ),
        ("[\n{\"time\":1,\"x\":1}\n]", "one JSON document"),
        ("{\"time\":1,\"y\":1}\n", "no row has a value for \"x\""),
        (
            &format!("time,x\n1,\"{}", "a\n".repeat(9 * MIB)),
            "line 2: the row is longer than 16 MiB",
        ),
    ] {
        assert_rejected("hop --size 1h --agg sum:x", text, message);
    }
    let input = "time,note\n2024-01-01,a, b\n2024-01-02,c, d\n";
    assert_rejected(
        "hop --size 1d --agg count",
        input,
        "line 2: the row has 3 cells",
    );
}

#[test]
fn a_final_total_row_is_an_error() {
    let directory = create_input_directory("item,x\na,1\nb,2\nTotal,3\n\n");
    for script in [
        "rollsync window best --rows 1 --value x rows",
        "cat rows | rollsync window best --rows 1 --value x",
    ] {
        directory.assert_fails(script, 1, "line 4: the last row is a total");
    }
}

#[test]
fn read_errors_name_the_input() {
    let directory = TestDirectory::new();
    directory.assert_fails(
        "rollsync window hop --size 1h --agg count absent",
        1,
        "absent: No such file",
    );
    directory.assert_fails(
        "(echo time; seq 99999) | gzip | head -c 9999 | rollsync window hop --size 1h --agg count",
        1,
        "standard input: ",
    );
}

#[test]
fn skipped_bad_rows_are_counted() {
    let directory = TestDirectory::new();
    directory.write("rows", b"time,x\n1,1\n2,?\nsoon,3\n4,4\n");
    let output = directory.run("rollsync window roll --last 1h --agg sum:x --skip-bad rows");
    assert_eq!(output.status.code(), Some(0));
    assert_eq!(output.stdout, b"time,x,sum_x\n1,1,1\n4,4,5\n");
    assert!(
        output
            .stderr
            .starts_with(b"rollsync: skipped 2 bad rows, starting with rows: line 3: ")
    );
}
