//! Tests of `rollsync inspect`.

use serde_json::json;

use crate::support::*;

/// Returns a directory with `old`, `new`, and a `delta` that has every type of operation.
fn create_sample_delta() -> TestDirectory {
    let directory = TestDirectory::new();
    let old = generate_seeded_bytes(1, 50_000);
    let mut new = [
        &old[..10_000],
        &generate_seeded_bytes(2, 5000),
        &old[10_000..40_000],
        &old[41_000..],
        &[0; 6000],
    ]
    .concat();
    new[30_500] = new[30_500].wrapping_add(1);
    directory.write("old", &old);
    directory.write("new", &new);
    directory.run_checked("rollsync diff old new delta");
    directory
}

#[test]
fn json_report_has_the_summary_map_and_operations() {
    let report = create_sample_delta().run_json("rollsync inspect --json --ops delta");
    let make_op = |op, offset, length, old_offset: Option<u64>| json!({ "op": op, "offset": offset, "length": length, "old_offset": old_offset });
    let expected = [
        make_op("copy", 0, 10_000, Some(0)),
        make_op("literal", 10_000, 5000, None),
        make_op("copy", 15_000, 15_500, Some(10_000)),
        make_op("add", 30_500, 1, Some(25_500)),
        make_op("copy", 30_501, 14_499, Some(25_501)),
        make_op("copy", 45_000, 9000, Some(41_000)),
        make_op("zeros", 54_000, 6000, None),
    ];
    assert_eq!(report["ops"], json!(expected));
    assert_eq!(
        report["map"],
        "··········█████···············▁··············▁········______"
    );
    let values = [
        "kind",
        "format",
        "old_bytes",
        "new_bytes",
        "copied_bytes",
        "literal_bytes",
    ]
    .map(|key| &report[key]);
    assert_eq!(
        json!(values),
        json!(["delta", "native", 50_000, 60_000, 48_999, 5001])
    );
}

#[test]
fn text_report_is_a_table() {
    let text = create_sample_delta().run_checked("cat delta | rollsync inspect --ops -");
    let lines: Vec<String> = text
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    for line in [
        "offset op length old offset",
        "15000 copy 15500 10000",
        "format native",
        "literal 4.88 KiB (5,001 bytes)",
    ] {
        assert!(lines.contains(&line.to_owned()), "{line} is not in {text}");
    }
}

#[test]
fn native_and_librsync_signatures_are_described() {
    let directory = create_sample_delta();
    let inspect_signature = |options: &str| {
        let report = directory.run_json(&format!(
            "rollsync signature -b 1k {options} old | rollsync inspect --json -"
        ));
        json!(
            [
                "kind",
                "format",
                "block_size",
                "signed_blocks",
                "old_bytes",
                "weak_sum",
                "strong_sum",
                "strong_sum_bytes"
            ]
            .map(|key| &report[key])
        )
    };
    assert_eq!(
        inspect_signature(""),
        json!([
            "signature",
            "native",
            1024,
            49,
            50_000,
            "adler",
            "blake3",
            6
        ])
    );
    assert_eq!(
        inspect_signature("--format librsync -H md4"),
        json!([
            "signature",
            "librsync",
            1024,
            49,
            null,
            "rabinkarp",
            "md4",
            16
        ])
    );
}

#[test]
fn long_literal_is_one_row_and_an_empty_delta_has_none() {
    let directory = TestDirectory::new();
    directory.write("new", &generate_seeded_bytes(1, 3 * MIB));
    let count_ops = |new: &str, format: &str| {
        directory.run_json(&format!(
            "rollsync diff --format {format} /dev/null {new} | rollsync inspect --ops --json -"
        ))["ops"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!(
        [
            count_ops("new", "native"),
            count_ops("new", "librsync"),
            count_ops("/dev/null", "native")
        ],
        [1, 1, 0]
    );
}

#[test]
fn plain_file_is_rejected_and_a_closed_pipe_is_not_an_error() {
    let directory = create_sample_delta();
    directory.assert_fails(
        "rollsync inspect old",
        1,
        "old: this is a plain file, not a signature or delta",
    );
    let mut new = generate_seeded_bytes(1, 4 * MIB);
    directory.write("old", &new);
    for byte in new.iter_mut().step_by(50) {
        *byte ^= 1;
    }
    directory.write("new", &new);
    assert_eq!(
        directory
            .run_checked(
                "rollsync diff -f old new delta; rollsync inspect --ops delta 2>&1 | head -n 1"
            )
            .lines()
            .count(),
        1
    );
}
