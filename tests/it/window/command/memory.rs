//! State that grows without bound ends in an error, not an abort.

use crate::support::*;

/// Commands whose state grows with each row of `time,k`, where `k` is unique and `time` is
/// constant.
const GROWING_COMMANDS: [&str; 5] = [
    "hop --size 1d --by k --agg count --lateness 0",
    "hop --size 1d --agg distinct:k --lateness 0",
    "session --gap 1d --agg count --lateness 1h",
    "roll --last 1d --agg count --lateness 0",
    "limit --rate 1/d --by k --lateness 0",
];

fn format_script(arguments: &str) -> String {
    format!("rollsync window {arguments} -j2 < <(echo time,k; seq -f 1,%060.0f 1e9) >/dev/null")
}

#[test]
fn growth_beyond_max_memory_is_an_error() {
    for command in GROWING_COMMANDS {
        let script = format_script(&format!("{command} --max-memory 40M"));
        TestDirectory::new().assert_fails(
            &script,
            1,
            "exceeds the limit of 40.00 MiB, which --max-memory sets",
        );
    }
}

#[test]
fn a_failed_allocation_is_an_error() {
    for command in GROWING_COMMANDS {
        let script = format!("ulimit -d 60000; {}", format_script(command));
        TestDirectory::new().assert_fails(
            &script,
            1,
            "rollsync: out of memory; memory grows with the keys",
        );
    }
}

#[test]
fn nested_json_keys_are_limited() {
    let directory = TestDirectory::new();
    let members = vec!["\"a\":1"; 100].join(",");
    let line = format!(
        "{{\"time\":1}}\n{{\"{}\":{{{members}}}}}\n",
        "k".repeat(MIB)
    );
    directory.write("rows", line.as_bytes());
    directory.assert_fails(
        "rollsync window hop --size 1d --agg count rows",
        1,
        "nested keys exceed 64 MiB",
    );
}
