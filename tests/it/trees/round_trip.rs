//! What a delta carries, and what it costs.

use rollsync::tree::{self, Change, PatchOptions, TreeState};

use super::model::{assert_same_tree, create_random_tree, take_snapshot};
use crate::support::*;

/// Writes the delta from `old` to `new` to `delta`, checks that it rebuilds `new` as `out`, and
/// returns its length.
fn compute_verified_tree_delta(directory: &TestDirectory) -> u64 {
    directory.run_checked("rollsync diff old new delta; rollsync patch old delta out");
    assert_same_tree(&directory.path("out"), &directory.path("new"), "out");
    directory.read("delta").len() as u64
}

#[test]
fn random_trees_are_patched_into_an_output_directory_and_in_place() {
    for seed in 0..100 {
        let context = format!("seed {seed}");
        let directory = TestDirectory::in_memory();
        let [old, new, out] = ["old", "new", "out"].map(|name| directory.path(name));
        create_random_tree(&old, seed);
        // The same seed gives a tree that differs only in the mtimes of its symlinks.
        create_random_tree(&new, if seed % 10 == 0 { seed } else { seed + 1000 });
        let mut delta = Vec::new();
        tree::diff(&old, &new, &mut delta, &Default::default()).expect(&context);
        let options = PatchOptions::default().fsync(false);
        let old_snapshot = take_snapshot(&old);
        tree::check(&old, &delta, None, &options).expect(&context);
        tree::patch(&old, &delta, &out, &options).expect(&context);
        assert_same_tree(&out, &new, &context);
        assert_eq!(take_snapshot(&old), old_snapshot, "{context}");

        let options = options.overwrite(true);
        tree::patch(&old, &delta, &old, &options).expect(&context);
        for output in [&old, &out] {
            assert_same_tree(output, &new, &context);
            let summary = tree::patch(&old, &delta, output, &options).expect(&context);
            assert_eq!(summary.initial_state, TreeState::Patched, "{context}");
            assert_same_tree(output, &new, &context);
        }
    }
}

#[test]
fn a_change_of_only_metadata_or_hard_links_is_applied() {
    let edits = [
        "chmod 600 a",
        "touch -d 1960-01-01 a",
        "touch -h -d 2001-01-01 symlink",
        "touch -d 2001-01-01 sub",
        "ln -f a copy",
        "cp -p b temp; mv temp b",
        "rmdir sub",
    ];
    for edit in edits {
        let directory = TestDirectory::in_memory();
        directory.run_checked(&format!(
            "mkdir -p old/sub; cd old; seq 9 > a; cp -p a copy; seq 5 > b; ln b twin; ln -s a symlink
             cd ..; cp -a old new; (cd new; {edit}); rollsync diff old new delta"
        ));
        let report = directory.run_json("rollsync patch --json -f old delta old");
        assert_eq!(report["initial_state"], "unpatched", "{edit}");
        assert_same_tree(&directory.path("old"), &directory.path("new"), edit);
    }
}

#[test]
fn data_is_found_across_files_and_renames() {
    let directory = TestDirectory::in_memory();
    directory.run_checked("mkdir old new");
    let [renamed, split, unchanged, added] =
        [1, 2, 3, 4].map(|seed| generate_seeded_bytes(seed, 100_000));
    let files: [(&str, &[u8]); 10] = [
        ("old/renamed", &renamed),
        ("old/split", &split),
        ("old/unchanged", &unchanged),
        ("new/unchanged", &unchanged),
        ("new/moved", &renamed),
        ("new/head", &split[..40_001]),
        ("new/tail", &split[40_001..]),
        ("new/excerpt", &unchanged[33_333..55_555]),
        ("new/added", &added),
        ("new/duplicate", &added),
    ];
    for (name, content) in files {
        directory.write(name, content);
    }
    assert!(compute_verified_tree_delta(&directory) < 101_000);
    let entries = tree::inspect(&directory.path("delta")).unwrap().entries;
    assert_eq!(
        (entries[0].path.to_str(), entries[0].change),
        (Some("added"), Change::Added)
    );
    assert!(
        entries[0].cost > 99_000 && entries[1].cost < 50,
        "{entries:?}"
    );
}

#[test]
fn many_entries_cost_a_few_bytes_each() {
    let directory = TestDirectory::in_memory();
    directory.run_checked(
        "mkdir -p old/{x,x-y}; for i in {1000..2499}; do echo $i > old/x/file$i; done
         mkdir old/x-y/{1..300}; cp -a old new; find new -exec touch -d 2001-01-01 {} +",
    );
    assert!(compute_verified_tree_delta(&directory) < 1800 * 3);
}

#[test]
fn the_deepest_path_is_patched() {
    let directory = TestDirectory::in_memory();
    let content = directory.run_checked(
        "half=$(printf 'd/%.0s' {1..1023}); mkdir -p old/$half new/$half
         (cd old/$half; mkdir -p $half; seq 2 > $half/old); (cd new/$half; mkdir -p $half; seq 3 > $half/new)
         rollsync diff old new delta; rollsync patch -f old delta old
         cd old/$half; ls $half; cat $half/new",
    );
    assert_eq!(content, "new\n1\n2\n3\n");
}

#[test]
fn holes_are_neither_read_nor_written() {
    let directory = TestDirectory::new();
    directory.run_checked("mkdir old new");
    let len = 16 << 30;
    let data = generate_seeded_bytes(1, 5000);
    directory.write("new/a", b"unaligned");
    directory.write_sparse("old/image", len, &[(len / 2, &data)]);
    directory.write_sparse("new/image", len, &[(len / 2, &data), (len / 4, b"added")]);
    directory.run_checked(
        "rollsync diff old new delta; rollsync patch -f old delta old
         test $(du -sk old | cut -f1) -lt 1000",
    );
    let report = directory.run_json("rollsync diff --json old new check");
    assert_eq!(report["unchanged"], 2);
}

#[test]
fn golden_delta_is_applied() {
    let directory = TestDirectory::in_memory();
    let listing = directory.run_checked(&format!(
        "mkdir -p old/sub; cd old; seq 1000 > edited; echo kept > kept; echo moved > sub/moved
         ln -s kept symlink; mkfifo pipe; cd ..
         rollsync patch old '{}' out; cd out
         seq 2 1001 | cmp - edited; cmp edited copy; test edited -ef sub/twin; cat kept moved
         find . -printf '%p %y %m %T@ %l\\n' | LC_ALL=C sort",
        get_fixture_path("v2/tree.delta").display()
    ));
    let expected = [
        "kept",
        "moved",
        ". d 755 1000000000.0000000000",
        "./copy f 644 1000000000.0000000000",
        "./edited f 755 1500000000.1234567890",
        "./kept f 600 1000000000.0000000000",
        "./moved f 644 1000000000.0000000000",
        "./pipe p 644 1000000000.0000000000",
        "./sub d 750 1000000000.0000000000",
        "./sub/twin f 755 1500000000.1234567890",
        "./symlink l 777 1000000000.0000000000 moved",
    ];
    assert_eq!(Vec::from_iter(listing.lines().map(str::trim_end)), expected);
}
