//! Pins the CSV column names and the JSON keys of each `rollsync window` subcommand.

use serde_json::{Map, Value};

use super::runner::create_input_directory;

const INPUT: &str = "time,host,x\n0,a,1\n0,a,2\n30,a,3\n";

/// The keys of the JSON object on the first line of `output`, in order and joined with commas.
fn join_json_keys(output: &str) -> String {
    let first_line = output.lines().next().unwrap();
    let object: Map<String, Value> = serde_json::from_str(first_line).unwrap();
    Vec::from_iter(object.keys().cloned()).join(",")
}

#[test]
fn column_names_and_json_keys_are_stable() {
    let directory = create_input_directory(INPUT);
    for (arguments, expected) in [
        (
            "roll --rows 2 --agg count,count:x,sum:x,mean:x,min:x,max:x,first:x,last:x",
            "time,host,x,count,count_x,sum_x,mean_x,min_x,max_x,first_x,last_x",
        ),
        (
            "roll --last 1m --agg STD:x,var:x,median:x,p99.9:x,distinct:host",
            "time,host,x,std_x,var_x,median_x,p99.9_x,distinct_host",
        ),
        (
            "hop --size 1m --by host --agg count",
            "start,end,host,count",
        ),
        (
            "session --gap 1m --by host --agg sum:x",
            "start,end,host,sum_x",
        ),
        ("best --rows 2 --value x", "first_row,last_row,sum_x"),
        (
            "best --rows 2 --value x --by host --time time",
            "host,first_row,last_row,start,end,sum_x",
        ),
        ("limit --rate 2/m", "time,host,x,allowed"),
        (
            "limit --rate 2/m --compare",
            "time,host,x,log,counter,bucket",
        ),
        (
            "burn --slo 99 --bad 'x>0' --by host",
            "time,host,rule,state,long_burn,short_burn",
        ),
    ] {
        let csv = directory.run_checked(&format!("rollsync window {arguments} rows"));
        assert_eq!(csv.lines().next(), Some(expected), "{arguments}");
        let json = directory.run_checked(&format!("rollsync window {arguments} --json rows"));
        assert_eq!(join_json_keys(&json), expected, "{arguments}");
    }
}

#[test]
fn json_keys_on_standard_error_are_stable() {
    let directory = create_input_directory(INPUT);
    for (arguments, expected) in [
        (
            "hop --size 1m --agg count --stats",
            "rows_read,rows_written,rows_skipped,rows_late,seconds",
        ),
        (
            "limit --rate 2/m --compare",
            "rows,disagreements,log_allows,counter_allows,bucket_allows",
        ),
    ] {
        let script = format!("rollsync window {arguments} --json rows 2>&1 >/dev/null");
        assert_eq!(join_json_keys(&directory.run_checked(&script)), expected);
    }
}
