//! The output of a successful command is durable across an immediate power loss.

use std::collections::BTreeSet;

use crate::mounts::{Disk, FileSystem};
use crate::support::{TestDirectory, generate_seeded_bytes};
use crate::sync::{DIRECTIONS, SnapshotOptions, build_script, take_snapshot};

/// On each file system, runs `setup`, flushes, and then runs `action`. A power loss must then leave
/// `disk/` unchanged, and `check` must pass. The directories `source` and `disk/copy` exist.
///
/// If `action` uses `$FROM` and `$TO`, it runs as a local copy, a push and a pull.
#[track_caller]
fn assert_durable(setup: &str, action: &str, check: &str) {
    let directions = if action.contains("${TO}") {
        &DIRECTIONS[..]
    } else {
        &DIRECTIONS[..1]
    };
    let options = SnapshotOptions {
        xattrs: true,
        acls: true,
        directory_times: true,
    };
    let mut failures = Vec::new();
    for file_system in FileSystem::ALL {
        let directory = TestDirectory::new();
        let Some(disk) = Disk::mount(&directory, "disk", file_system) else {
            continue;
        };
        directory.write("large", &generate_seeded_bytes(1, 1_200_000));
        for direction in directions {
            let run_script =
                |body: &str| directory.run_checked(&build_script(&format!("{direction}\n{body}")));
            run_script(&format!(
                "rm -rf source disk/*; mkdir source disk/copy; {setup}"
            ));
            disk.flush();
            run_script(action);
            let before = take_snapshot(&directory.path("disk"), options);
            disk.simulate_power_loss();
            let after = take_snapshot(&directory.path("disk"), options);
            if after == before {
                run_script(check);
            }
            for path in BTreeSet::from_iter(before.keys().chain(after.keys())) {
                let [before, after] = [&before, &after].map(|entries| entries.get(path));
                if before != after {
                    failures.push(format!(
                        "{file_system:?}, {direction}: {path:?} was {before:?}, and is {after:?}"
                    ));
                }
            }
        }
    }
    assert!(failures.is_empty(), "{action}\n{}", failures.join("\n"));
}

/// Checks that sync with `flags` durably makes `disk/copy` equal to `source`.
#[track_caller]
fn assert_sync_durable(setup: &str, flags: &str, check: &str) {
    assert_durable(
        setup,
        &format!("sync {flags} ${{FROM}}source/ ${{TO}}disk/copy/"),
        &format!("diff -r --no-dereference -x '*~' source disk/copy; {check}"),
    );
}

const CREATE_TREE: &str =
    "mkdir -p source/d/e source/empty; cp large source/d/; echo 1 >source/f; echo 2 >source/d/e/g
    touch -d @1600000000 source/f source/d/large source/d/e/g source/d/e source/d";
const COPY_TREE: &str = "cp -a source/. disk/copy";
const EDIT_TREE: &str = "echo new | tee -a source/d/large source/f >source/d/e/g";
const CREATE_DELTA: &str = "{ echo new; cat large; } >new; rollsync diff -f large new delta";

#[test]
fn patch_creates_a_file() {
    assert_durable(
        CREATE_DELTA,
        "rollsync patch large delta disk/copy/f",
        "cmp new disk/copy/f",
    );
}

#[test]
fn patch_replaces_its_old_file() {
    assert_durable(
        &format!("{CREATE_DELTA}; install -m 640 large disk/f"),
        "rollsync patch -f disk/f delta disk/f",
        "cmp new disk/f; assert_equal $(stat -c %a disk/f) 640",
    );
}

#[test]
fn sync_creates_files() {
    assert_sync_durable(CREATE_TREE, "-a", "");
}

#[test]
fn sync_replaces_files() {
    for flags in ["-a", "-a --inplace", "-a --delay-updates"] {
        assert_sync_durable(
            &format!("{CREATE_TREE}; {COPY_TREE}; {EDIT_TREE}"),
            flags,
            "",
        );
    }
}

#[test]
fn sync_creates_the_path_to_the_destination() {
    for source in ["source/f", "source/empty/"] {
        assert_durable(
            CREATE_TREE,
            &format!("sync -r --mkpath ${{FROM}}{source} ${{TO}}disk/x/y/z/"),
            "test -d disk/x/y/z",
        );
    }
}

#[test]
fn sync_keeps_backups_beside_their_files() {
    let setup = format!("{CREATE_TREE}; {COPY_TREE}; {EDIT_TREE}");
    for flags in ["-ab", "-ab --inplace"] {
        assert_sync_durable(&setup, flags, "cmp large disk/copy/d/large~");
    }
}

#[test]
fn sync_keeps_backups_in_a_directory() {
    let check = "cmp large disk/old/1/d/large";
    for (change, flag) in [
        (EDIT_TREE, ""),
        (EDIT_TREE, "--inplace"),
        ("rm -r source/d", "--delete"),
    ] {
        let flags = format!("-a --backup-dir=../old/1 {flag}");
        assert_sync_durable(
            &format!("{CREATE_TREE}; {COPY_TREE}; {change}"),
            &flags,
            check,
        );
    }
}

/// The backups are copies, and nothing else is written to their file system.
#[test]
fn sync_keeps_backups_on_another_file_system() {
    assert_durable(
        &format!("{CREATE_TREE}; rm -rf copy; cp -a source copy; {EDIT_TREE}"),
        "sync -a --backup-dir=../disk/old ${FROM}source/ ${TO}copy/",
        "cmp large disk/old/d/large",
    );
}

#[test]
fn sync_deletes() {
    let setup = format!("{CREATE_TREE}; {COPY_TREE}; rm -r source/d/e/g source/empty");
    for flags in ["-r --size-only --delete", "-a --delete-after"] {
        assert_sync_durable(&setup, flags, "");
    }
}

#[test]
fn sync_sets_only_modes() {
    assert_sync_durable(
        &format!("{CREATE_TREE}; {COPY_TREE}; chmod 600 source/d/e/g; chmod 700 source/empty"),
        "-a",
        "assert_equal \"$(stat -c %a disk/copy/{d/e/g,empty} | xargs)\" '600 700'",
    );
}

#[test]
fn sync_sets_only_times() {
    assert_sync_durable(
        &format!("{CREATE_TREE}; {COPY_TREE}; touch -d @1500000000 source/d/e/g source/empty"),
        "-a",
        "assert_equal $(stat -c %Y disk/copy/{d/e/g,empty} | uniq) 1500000000",
    );
}

#[test]
fn sync_creates_and_replaces_symlinks() {
    let setup = format!(
        "{CREATE_TREE}; ln -s f source/old; {COPY_TREE}; ln -sf d source/old; ln -s g source/d/e/new"
    );
    assert_sync_durable(&setup, "-a", "");
}

#[test]
fn sync_creates_hard_links() {
    assert_sync_durable(
        &format!("{CREATE_TREE}; {COPY_TREE}; ln source/f source/d/e/link"),
        "-aH",
        "test disk/copy/f -ef disk/copy/d/e/link",
    );
    assert_sync_durable(
        &format!("{CREATE_TREE}; cp -a source disk/earlier"),
        "-a --link-dest=../earlier",
        "test disk/copy/d/large -ef disk/earlier/d/large",
    );
}

/// An earlier writer, such as `cp` or a killed run, left the correct content only in the page
/// cache.
#[test]
fn sync_flushes_files_that_are_already_up_to_date() {
    for (writer, flags) in [
        (COPY_TREE, "-a"),
        (COPY_TREE, "-ac"),
        ("cp -r source/. disk/copy", "-a"),
        ("cp -a source disk/earlier", "-a --link-dest=../earlier"),
    ] {
        assert_durable(
            CREATE_TREE,
            &format!("{writer}; sync {flags} ${{FROM}}source/ ${{TO}}disk/copy/"),
            "diff -r source disk/copy",
        );
    }
}

#[test]
fn sync_removes_only_sources_that_are_durable() {
    for writer in ["true", COPY_TREE] {
        assert_durable(
            CREATE_TREE,
            &format!("{writer}; sync -a --remove-source-files ${{FROM}}source/ ${{TO}}disk/copy/"),
            "test ! -e source/d/large; cmp large disk/copy/d/large",
        );
    }
}
