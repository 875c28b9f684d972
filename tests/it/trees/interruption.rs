//! A patch that is killed, or that runs beside another.

use std::os::unix::process::ExitStatusExt;

use super::create_sample_pair;
use super::model::{assert_same_tree, create_random_tree};
use crate::support::*;

/// The calls with which a patch changes a tree. With `?`, strace ignores those that a platform lacks.
const SYSTEM_CALLS: [&str; 8] = [
    "linkat",
    "unlinkat",
    "?renameat,?renameat2",
    "mkdirat",
    "symlinkat",
    "fchmod",
    "utimensat",
    "pwrite64",
];

/// Runs `rollsync patch` until a thread makes its call `number` of `call`. Returns false if the
/// patch finishes first.
fn kill_patch(directory: &TestDirectory, arguments: &str, call: &str, number: u32) -> bool {
    let output = directory.run(&format!(
        "exec strace -f -o /dev/null -e 'trace={call}' -e 'inject={call}:signal=KILL:when={number}' \
         rollsync patch {arguments}"
    ));
    let is_killed = output.status.signal() == Some(9);
    assert!(is_killed || output.status.success(), "{output:?}");
    is_killed
}

fn finish_patch(directory: &TestDirectory, arguments: &str, context: &str) {
    directory.run_checked(&format!("# {context}\nrollsync patch {arguments}"));
    assert_same_tree(&directory.path("tree"), &directory.path("new"), context);
}

#[test]
fn a_kill_at_each_change_is_finished_by_a_rerun() {
    if !is_installed("strace") {
        return;
    }
    let directory = create_sample_pair();
    let cases = [
        ("rm -rf tree; cp -a old tree", "-f tree delta tree", 1),
        ("rm -rf tree", "old delta tree", 3),
    ];
    for (reset, arguments, step) in cases {
        let mut kill_count = 0;
        for call in SYSTEM_CALLS {
            for number in (1..).step_by(step) {
                directory.run_checked(reset);
                if !kill_patch(&directory, arguments, call, number) {
                    break;
                }
                kill_count += 1;
                finish_patch(
                    &directory,
                    arguments,
                    &format!("{arguments}: {call} {number}"),
                );
            }
        }
        assert!(kill_count > 30 / step, "{arguments}: {kill_count} kills");
    }
}

#[test]
fn repeated_kills_in_random_trees_are_finished_by_a_rerun() {
    if !is_installed("strace") {
        return;
    }
    for seed in 0..20 {
        let directory = TestDirectory::in_memory();
        create_random_tree(&directory.path("tree"), seed);
        create_random_tree(&directory.path("new"), seed + 1000);
        directory.run_checked("rollsync diff tree new delta");
        let mut rng = fastrand::Rng::with_seed(seed);
        let arguments = "-f tree delta tree";
        for _ in 0..3 {
            kill_patch(
                &directory,
                arguments,
                rng.choice(SYSTEM_CALLS).unwrap(),
                rng.u32(1..6),
            );
        }
        finish_patch(&directory, arguments, &format!("seed {seed}"));
    }
}

#[test]
fn a_rerun_keeps_what_was_edited_after_the_kill() {
    if !is_installed("strace") {
        return;
    }
    let directory = create_sample_pair();
    let arguments = "-f tree delta tree";
    assert!(kill_patch(&directory, arguments, "unlinkat", 3));
    let report = directory.run_json("rollsync patch --json -q --check tree delta");
    assert_eq!(report["initial_state"], "interrupted");
    directory.run_checked("echo edit > tree/edited; rollsync diff new old reverse");
    directory.assert_fails(
        "rollsync patch -f tree delta tree",
        1,
        "tree/edited: it differs",
    );
    assert_eq!(directory.read("tree/edited"), b"edit\n");
    directory.assert_fails("rollsync patch -f tree reverse tree", 1, "unfinished patch");
    directory.assert_fails("rollsync diff tree new other", 1, "unfinished patch");
    directory.run_checked("rm tree/edited");
    finish_patch(
        &directory,
        arguments,
        "after the removal of the edited file",
    );
}

#[test]
fn a_corrupt_staging_file_is_never_used() {
    if !is_installed("strace") {
        return;
    }
    let arguments = "-f tree delta tree";
    for (unlink_number, is_old_intact) in [(1, true), (9, false)] {
        let directory = create_sample_pair();
        assert!(kill_patch(&directory, arguments, "unlinkat", unlink_number));
        directory.run_checked("printf x | dd of=tree/.rollsync-patch bs=1 seek=9000 conv=notrunc");
        if is_old_intact {
            finish_patch(&directory, arguments, "with all old files");
        } else {
            let message = "the staging file of the interrupted patch is corrupt";
            directory.assert_fails("rollsync patch -f tree delta tree", 1, message);
        }
    }
}

#[test]
fn concurrent_patches_exclude_each_other() {
    let directory = create_sample_pair();
    let script = "flock tree rollsync patch -f tree delta tree";
    directory.assert_fails(script, 1, "tree: another process has locked the directory");
    assert_same_tree(&directory.path("tree"), &directory.path("old"), "locked");
    let messages = directory.run_checked(
        "for i in 1 2 3 4; do rollsync patch -f tree delta tree 2> log$i & done; wait; cat log?",
    );
    let is_harmless = |line: &str| line.contains("locked") || line.contains("already patched");
    assert!(messages.lines().all(is_harmless), "{messages}");
    assert_same_tree(
        &directory.path("tree"),
        &directory.path("new"),
        "concurrent",
    );
}
