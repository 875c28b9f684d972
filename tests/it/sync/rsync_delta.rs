//! Tests of the checksums, compression and deltas of rsync's protocol, against stock servers.

use super::build_script;
use crate::support::{TestDirectory, generate_seeded_bytes, is_installed};

/// The peers that negotiate checksums and compression methods.
const NEGOTIATING_PEERS: [&str; 2] = ["rsync", "rsync-3.2.7"];

/// `transfer FLAGS...` updates a copy of `old` to `new`, and prints the `--stats` output.
/// `get_statistic LABEL` extracts one number from it.
const FUNCTIONS: &str = r#"
transfer() {
  rm -rf out; cp -r old out
  sync --transport=rsync --rsync-path=$PEER -rI --stats --no-h "$@" ${FROM}new/ ${TO}out/ &&
    diff -r new out >&2
}
get_statistic() { awk -F': ' -v label="$1" '$1 == label { print $2 + 0 }'; }
"#;

/// Creates the trees `old` and `new`. `new` has about 41,000 bytes that are not in `old`.
fn create_trees() -> TestDirectory {
    let directory = TestDirectory::new();
    directory.run_checked("mkdir old new");
    let text: String = (0..10_000).map(|line| format!("line {line}\n")).collect();
    let old = [text.as_bytes(), &generate_seeded_bytes(1, 150_000)].concat();
    // These bytes are shorter than a block, and repeat the end of the preceding match.
    let repeated = &old[199_500..199_900];
    let inserted = generate_seeded_bytes(2, 40_000);
    let new = [&old[..200_000], repeated, &old[200_000..], &inserted].concat();
    directory.write("old/edited", &old);
    directory.write("new/edited", &new);
    directory.write("old/shifted", &old[..9000]);
    directory.write("new/shifted", &old[100..9000]);
    directory.write("new/created", &old[..500]);
    directory.write("new/empty", b"");
    directory
}

/// Runs `body` as a push to and as a pull from each of `peers`.
#[track_caller]
fn run_with_peers(peers: &[&str], body: &str) {
    let directory = create_trees();
    for peer in peers.iter().filter(|peer| is_installed(peer)) {
        for direction in &super::DIRECTIONS[1..] {
            directory.run_checked(&build_script(&format!(
                "PEER={peer} {direction}\n{FUNCTIONS}{body}"
            )));
        }
    }
}

/// Asserts that a transfer with each of `flag_sets` finds the blocks of `old`. A wrong block sum
/// would lose the matches, and a wrong digest or token would fail or repeat the transfer.
#[track_caller]
fn assert_deltas_work(peers: &[&str], flag_sets: &[&str]) {
    for flags in flag_sets {
        run_with_peers(
            peers,
            &format!(
                r#"literal_len=$(transfer {flags} | get_statistic "Literal data")
                   [ $literal_len -gt 40000 -a $literal_len -lt 44000 ]"#
            ),
        );
    }
}

#[test]
fn every_checksum_choice_finds_blocks() {
    for name in ["xxh128", "xxh3", "xxh64", "md5", "md4", "sha1"] {
        let flags = format!("--checksum-choice={name} --checksum-seed=-7");
        assert_deltas_work(&NEGOTIATING_PEERS, &[&flags]);
    }
    assert_deltas_work(&["rsync-3.1.3"], &["", "--checksum-choice=md4"]);
}

#[test]
fn every_checksum_choice_compares_files() {
    run_with_peers(
        &NEGOTIATING_PEERS,
        r#"for name in xxh128 xxh3 xxh64 md5 md4 sha1; do
             rm -rf out; cp -r new out; printf x | dd of=out/created conv=notrunc status=none
             names=$(sync --transport=rsync --rsync-path=$PEER -rc --checksum-choice=$name \
               --out-format=%n ${FROM}new/ ${TO}out/)
             assert_equal "$name: $names" "$name: created"
           done"#,
    );
}

#[test]
fn checksum_choice_none_sends_whole_files() {
    run_with_peers(
        &NEGOTIATING_PEERS,
        r#"matched_len=$(transfer --checksum-choice=none | get_statistic "Matched data")
           assert_equal "$matched_len" 0"#,
    );
}

#[test]
fn every_compression_choice_carries_deltas() {
    for name in ["zstd", "lz4", "zlibx", "zlib", "none"] {
        assert_deltas_work(
            &NEGOTIATING_PEERS,
            &[&format!("-z --compress-choice={name}")],
        );
    }
    // This build of 3.1.3 has no plain zlib.
    assert_deltas_work(&["rsync-3.1.3"], &["-zz"]);
}

#[test]
fn compression_levels_carry_deltas() {
    assert_deltas_work(
        &["rsync"],
        &[
            "-z --compress-choice=zlib --compress-level=0",
            "-z --compress-choice=zlib --compress-level=1",
            "-z --compress-choice=zlibx --compress-level=9",
            "-z --compress-choice=zstd --compress-level=-5",
            "-z --compress-choice=zstd --compress-level=12",
        ],
    );
}

#[test]
fn older_protocol_versions_carry_deltas() {
    assert_deltas_work(
        &["rsync", "rsync-3.1.3"],
        &[
            "--protocol=29",
            "--protocol=30",
            "--protocol=29 --checksum-choice=md4",
        ],
    );
    assert_deltas_work(&["rsync"], &["--protocol=29 -z"]);
}

#[test]
fn zlib_history_of_long_blocks_follows_the_protocol_version() {
    run_with_peers(
        &["rsync"],
        r#"for version in 30 31; do
             stats=$(transfer -z --compress-choice=zlib -B100000 --protocol=$version)
             [ $(get_statistic "Matched data" <<<"$stats") -ge 200000 ]
             [ $(get_statistic "Literal data" <<<"$stats") -lt 100000 ]
           done"#,
    );
}

#[test]
fn in_place_update_refers_only_to_intact_blocks() {
    // The insertion shifts the rest of `edited` over its old blocks. A reference to one of them
    // would cause a second transfer.
    run_with_peers(
        &["rsync", "rsync-3.1.3"],
        r#"stats=$(transfer --inplace)
           assert_equal $(get_statistic "Number of regular files transferred" <<<"$stats") 4
           [ $(get_statistic "Matched data" <<<"$stats") -ge 200000 ]"#,
    );
}

#[test]
fn compressed_push_is_within_2_percent_of_rsyncs() {
    let directory = TestDirectory::new();
    directory.run_checked(&build_script(&format!(
        r#"PEER=rsync FROM= TO=host:
           {FUNCTIONS}
           mkdir old new
           for index in $(seq 100); do
             seq $index $index $((index * 1500)) >old/$index
             sed "$((index * 7))s/$/ edited/" old/$index >new/$index
           done
           sent_len=$(transfer -z | get_statistic "Total bytes sent")
           rm -r out; cp -r old out
           stock_len=$(rsync -rIz --stats --no-h new/ host:out/ | get_statistic "Total bytes sent")
           [ $sent_len -le $((stock_len * 102 / 100)) ]"#
    )));
}
