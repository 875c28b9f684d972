//! librsync's formats and rdiff's command line, compared with rdiff.

use crate::support::*;

/// Returns a directory with `old`, `new`, `sig`, `delta`, and `./rdiff` as a symlink to rollsync.
fn create_rdiff_directory(len: usize) -> TestDirectory {
    let directory = TestDirectory::with_delta_files(len);
    std::os::unix::fs::symlink(ROLLSYNC, directory.path("rdiff")).unwrap();
    directory
}

#[test]
fn rdiff_fixtures_are_reproduced_and_readable() {
    TestDirectory::new().run_checked(&format!(
        "cd {:?}
        for weak in rollsum rabinkarp; do for strong in md4 blake2; do
            rollsync signature --format librsync -R $weak -H $strong -S 8 -b 2000 stock.old | cmp - librsync/$weak-$strong.sig
            rollsync delta librsync/$weak-$strong.sig stock.new | rollsync patch stock.old - | cmp - stock.new
        done; done
        rollsync patch stock.old librsync/stock.delta | cmp - stock.new",
        get_fixture_path("")
    ));
}

#[test]
fn signatures_match_rdiff_for_every_hash_size_and_default() {
    if !is_installed("rdiff") {
        return;
    }
    for len in [
        0,
        1,
        256,
        65_536,
        65_537,
        147_455,
        147_456,
        3 * MIB + 1,
        17 * MIB,
    ] {
        create_rdiff_directory(len).run_checked("
            for options in '' '-S -1' '-R rollsum -S 5' '-H md4 -b 0777' '-R rollsum -H md4 -S -1 -b 0x80'; do
                cmp <(rdiff $options signature old) <(./rdiff $options signature old)
                cmp <(cat old | rdiff $options signature) <(cat old | ./rdiff $options signature)
            done
            cmp <(rdiff signature old) <(rollsync signature --format librsync - <old)
            cmp <(rdiff signature /dev/null) <(./rdiff signature /dev/null)
        ");
    }
}

#[test]
fn deltas_are_interchangeable_with_rdiff() {
    if !is_installed("rdiff") {
        return;
    }
    for len in [0, 100, 70_000, 3 * MIB + 1] {
        create_rdiff_directory(len).run_checked(
            "
            head -c 300000 /dev/zero >>new; head -c 1000 old >>new
            for options in '' '-R rollsum -H md4'; do
                rdiff -f $options signature old sig
                rdiff -f delta sig new theirs; rollsync delta -f sig new ours
                rdiff patch old ours | cmp - new; rollsync patch old theirs | cmp - new
                test $(wc -c <ours) -le $(wc -c <theirs)
            done
            rollsync diff --format librsync old new | rdiff patch old | cmp - new
        ",
        );
    }
}

#[test]
fn offsets_beyond_four_gibibytes_match_rdiff() {
    if !is_installed("rdiff") {
        return;
    }
    let directory = TestDirectory::new();
    let data = generate_seeded_bytes(1, 3 * MIB);
    directory.write_sparse(
        "old",
        (1 << 32) + 4 * MIB as u64,
        &[((1 << 32) + MIB as u64, &data)],
    );
    directory.write("new", &[b"moved", &data[..]].concat());
    directory.run_checked(
        "
        rollsync signature --format librsync -b 1M old sig
        rdiff delta sig new theirs; rollsync delta sig new ours; cmp ours theirs
        rdiff patch old ours | cmp - new; rollsync patch old theirs | cmp - new
    ",
    );
    assert!(directory.read("ours").len() < 30);
}

#[test]
fn rdiff_symlink_uses_rdiff_exit_codes() {
    let directory = create_rdiff_directory(5000);
    directory.run_checked(
        r"
        ./rdiff -f sig old sig; ./rdiff --force d sig new delta; ./rdiff p old <delta | cmp - new
        head -c 20 sig >cut-sig; head -c 6 delta >cut-delta; printf 'rs\x026\x66' >bad-delta
    ",
    );
    let cases = [
        (
            0,
            &[
                "-V",
                "--help",
                "'-?'",
                "-h",
                "-s -v -I 100 -O 100 signature old",
                "signature -b1 --block-size=0 old",
            ][..],
        ),
        (
            100,
            &[
                "signature absent",
                "signature old sig",
                "signature .",
                "patch <(cat old) delta",
            ],
        ),
        (
            101,
            &[
                "",
                "sync",
                "--bogus",
                "signature old x y",
                "delta",
                "patch",
                "-H sha signature old",
                "-R x signature old",
                "-b 4k signature old",
            ],
        ),
        (
            103,
            &[
                "delta cut-sig new",
                "delta /dev/null new",
                "patch old cut-delta",
                "patch /dev/null delta",
                "patch old /dev/null",
            ],
        ),
        (104, &["patch old sig", "patch old new"]),
        (
            106,
            &["delta old new", "delta delta new", "patch old bad-delta"],
        ),
        (
            108,
            &[
                "-S 33 signature old",
                "-S -2 signature old",
                "-H md4 -S 17 signature old",
            ],
        ),
    ];
    let programs = if is_installed("rdiff") {
        &["./rdiff", "rdiff"][..]
    } else {
        &["./rdiff"]
    };
    for (code, cases) in cases {
        for script in cases.iter().flat_map(|case| {
            programs
                .iter()
                .map(move |program| format!("{program} {case}"))
        }) {
            assert_eq!(directory.run(&script).status.code(), Some(code), "{script}");
        }
    }
}
