//! Compares the flags that select, follow and describe sources with rsync's.

use std::collections::BTreeSet;

use super::{
    DIRECTIONS, SnapshotOptions, build_script, run_all_directions, run_script, take_snapshot,
};
use crate::support::{
    TestDirectory, is_installed, require_attributes, require_device, require_root,
};

/// Links of each class, in `src`, with targets inside and outside it.
const SYMLINK_TREE: &str = "
    mkdir -p src/d/e outside/sub; echo 1 >src/f; echo 2 >src/d/g; echo 3 >outside/h
    echo 4 >outside/sub/i; ln -s ../h outside/sub/up
    ln -s f src/to_file; ln -s d src/to_directory; ln -s ../f src/d/safe
    ln -s ../outside/h src/unsafe_file; ln -s ../../outside/sub src/d/unsafe_directory
    ln -s e/../g src/d/reentering; ln -s nowhere src/dangling";

const CVS_TREE: &str = "
    mkdir -p home src/{.git,d/e} dst/{gone,d}; export HOME=$PWD/home CVSIGNORE='*.env other'
    echo '*.home' >home/.cvsignore; echo '*.top  #x' >src/.cvsignore
    echo 'kept ! *.local' >src/d/.cvsignore
    touch src/{,d/,d/e/}{core,kept,a.o,a.env,a.home,a.top,a.local} src/.git/x
    touch dst/{b.o,b.env,b.home,extra,gone/c.o}";

/// Runs `setup` and then `arguments` with rsync and with rollsync, in each direction, and compares
/// the exit status, the itemized changes and the resulting trees.
#[track_caller]
fn assert_matches_rsync(setup: &str, arguments: &str) {
    if !is_installed("rsync") {
        return;
    }
    for direction in DIRECTIONS {
        let run_program = |program: &str| {
            let directory = TestDirectory::new();
            let output = directory.run(&build_script(&format!(
                "{direction}\n{setup}
                 find . -exec touch -h -d @1000000000 {{}} +
                 {program} -i {arguments} && echo status 0 || echo status $?"
            )));
            let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
            assert!(output.status.success(), "{setup}: {stderr}");
            let stdout = String::from_utf8_lossy(&output.stdout);
            let lines: BTreeSet<_> = stdout.lines().map(str::to_owned).collect();
            let options = SnapshotOptions {
                xattrs: true,
                acls: true,
                directory_times: false,
            };
            (lines, take_snapshot(&directory.path(""), options), stderr)
        };
        let (expected_lines, expected_tree, _) = run_program("rsync");
        let (lines, tree, stderr) = run_program("sync");
        let context = format!("{direction} {arguments}: {stderr}");
        assert_eq!(lines, expected_lines, "{context}");
        assert_eq!(tree, expected_tree, "{context}");
    }
}

#[test]
fn copy_dirlinks_matches_rsync() {
    assert_matches_rsync(SYMLINK_TREE, "-ak ${FROM}src/ ${TO}dst");
    assert_matches_rsync(SYMLINK_TREE, "-ak ${FROM}src/to_directory ${TO}dst");
}

#[test]
fn copy_unsafe_links_matches_rsync() {
    for source in ["src/", "src", "src/unsafe_file", "src/d/unsafe_directory"] {
        let arguments = format!("-a --copy-unsafe-links ${{FROM}}{source} ${{TO}}dst/");
        assert_matches_rsync(SYMLINK_TREE, &arguments);
    }
    let arguments = "-aR --copy-unsafe-links ${FROM}src/./d ${TO}dst";
    assert_matches_rsync(SYMLINK_TREE, arguments);
}

#[test]
fn dangling_unsafe_link_is_an_error() {
    assert_matches_rsync(
        "mkdir src; ln -s ../nowhere src/link; touch src/f",
        "-a --copy-unsafe-links ${FROM}src/ ${TO}dst",
    );
}

#[test]
fn safe_links_matches_rsync() {
    assert_matches_rsync(SYMLINK_TREE, "-a --safe-links ${FROM}src/ ${TO}dst");
}

#[test]
fn munge_links_matches_rsync() {
    assert_matches_rsync(
        "mkdir src; ln -s /rsyncd-munged/../f src/munged; ln -s f src/plain",
        "-a --munge-links ${FROM}src/ ${TO}dst",
    );
}

#[test]
fn followed_source_in_the_destination_is_not_deleted() {
    for flag in ["-k", "--copy-unsafe-links"] {
        run_all_directions(&format!(
            "mkdir -p src dst/target; echo data >dst/target/f; ln -s ../dst/target src/link
             sync -a --delete-before {flag} ${{FROM}}src/ ${{TO}}dst || assert_equal $? 23
             assert_equal $(cat dst/target/f) data"
        ));
    }
}

#[test]
fn directory_link_loop_is_reported() {
    run_all_directions(
        "mkdir -p src/d; ln -s .. src/d/up
         assert_fails 23 'symlink loop' sync -ak ${FROM}src/ ${TO}dst",
    );
}

#[test]
fn no_implied_dirs_matches_rsync() {
    let setup = "mkdir -p src/a/b/c dst/real; chmod 700 src/a/b; touch src/a/b/c/f";
    let arguments = "-aR --no-implied-dirs ${FROM}src/./a/b/c ${TO}dst";
    assert_matches_rsync(setup, arguments);
    assert_matches_rsync(&format!("{setup}; ln -s real dst/a"), arguments);
}

#[test]
fn executability_matches_rsync() {
    assert_matches_rsync(
        "mkdir src dst; touch {src,dst}/{on,off}; chmod 700 src/on; chmod 751 dst/off
         chmod 640 dst/on",
        "-rtE ${FROM}src/ ${TO}dst",
    );
}

#[test]
fn id_maps_match_rsync() {
    if require_root() {
        assert_matches_rsync(
            "mkdir src; touch src/{a,b,c}; chown 1:1 src/a; chown 5005:5006 src/b",
            "-rt --usermap=daemon:7,5000-5010:bin --groupmap='*:9' ${FROM}src/ ${TO}dst",
        );
    }
}

#[test]
fn id_maps_conflict_with_chown() {
    run_script(
        "assert_fails 1 'conflicts with an earlier --chown' sync --chown=1 --usermap=1:2 a b
         assert_fails 1 'conflicts with an earlier --groupmap' sync --groupmap=1:2 --chown=:1 a b
         assert_fails 1 'conflicts with an earlier --usermap' sync --usermap=1:2 --usermap=3:4 a b",
    );
}

#[test]
fn access_time_is_copied_and_kept_at_the_source() {
    run_all_directions(
        "mkdir src; echo data >src/f; touch -a -d @1000000000 src/f
         sync -aUU ${FROM}src/ ${TO}dst
         assert_equal $(stat -c %X dst/f) 1000000000
         assert_equal $(stat -c %X src/f) 1000000000",
    );
}

#[test]
fn cvs_exclude_matches_rsync() {
    for flags in ["-C", "-C --delete", "-C -f+_core"] {
        assert_matches_rsync(CVS_TREE, &format!("-a {flags} ${{FROM}}src/ ${{TO}}dst"));
    }
}

/// In a pull, rsync does not delete these files.
#[test]
fn delete_excluded_deletes_what_cvs_ignores() {
    run_all_directions(
        "mkdir src dst; touch src/a.o dst/b.o
         sync -aC --delete-excluded ${FROM}src/ ${TO}dst
         assert_equal \"$(ls dst)\" ''",
    );
}

#[test]
fn cvs_modifier_matches_rsync() {
    for flags in ["-f-C -f+_core", "-f:C", "-f:Ce", "-f'.C src/.cvsignore'"] {
        assert_matches_rsync(CVS_TREE, &format!("-a {flags} ${{FROM}}src/ ${{TO}}dst"));
    }
}

#[test]
fn push_protects_what_the_client_ignores() {
    run_script(
        "mkdir src dst; touch dst/f.env
         CVSIGNORE='*.env' sync -aC --delete -e \"env -u CVSIGNORE $RSYNC_RSH\" src/ host:dst
         test -e dst/f.env",
    );
}

#[test]
fn missing_args_match_rsync() {
    let setup = "mkdir -p src/d dst/{d,full}; touch src/f dst/{gone,d/gone,full/x,other}
                 printf '%s\\n' f gone d/gone full never >list";
    for flags in [
        "--ignore-missing-args",
        "--delete-missing-args --force",
        "--delete-missing-args --force -n",
    ] {
        let arguments = format!("-a {flags} --files-from=list ${{FROM}}src ${{TO}}dst");
        assert_matches_rsync(setup, &arguments);
    }
    assert_matches_rsync(setup, "-a --delete-missing-args ${FROM}src/gone ${TO}dst/");
}

#[test]
fn only_a_nonexistent_source_is_missing() {
    run_all_directions(
        "mkdir -p src other dst/file; touch src/file other/both dst/{both,link,file/f,excluded}
         ln -s nowhere src/link
         delete() { sync -a --delete-missing-args \"$@\" ${TO}dst/; }
         assert_fails 23 'src/link' delete -L ${FROM}src/link
         assert_fails 23 'Not a directory' delete -R ${FROM}src/./file/f
         delete --exclude=excluded ${FROM}src/excluded
         delete ${FROM}src/both ${FROM}other/both
         ls dst/{both,link,file/f,excluded}",
    );
}

/// Creates `real`, whose metadata only root can copy.
const PRIVILEGED_TREE: &str = "
    mkdir -p real/d; echo data >real/f; ln -s f real/link; mkfifo real/fifo; mknod real/null c 1 3
    chown 12:34 real/f real/d; chmod 4710 real/f; chmod 1555 real/d
    setfacl -m u:56:rw,g:78:r real/f; setfacl -dm u:56:rx real/d
    setfattr -n trusted.a -v 1 real/f; setfattr -n user.b -v 2 real/f
    find real -exec touch -h -d @1000000000 {} +";

#[test]
fn fake_super_tree_is_interchangeable_with_rsync() {
    if !(require_root() && require_attributes() && is_installed("rsync")) {
        return;
    }
    for (store, restore) in [("rsync", "sync"), ("sync", "rsync")] {
        let directory = TestDirectory::new();
        directory.run_checked(&build_script(&format!(
            "{PRIVILEGED_TREE}
             {store} -aAX --fake-super host:real/ fake
             test -f fake/null; assert_equal $(stat -c %u fake/f) 0
             {restore} -aAX --fake-super fake/ host:restored"
        )));
        let options = SnapshotOptions {
            xattrs: true,
            acls: true,
            directory_times: true,
        };
        let [restored, expected] =
            ["restored", "real"].map(|name| take_snapshot(&directory.path(name), options));
        assert_eq!(restored, expected, "stored by {store}");
    }
}

#[test]
fn fake_super_attributes_need_a_second_x() {
    if require_attributes() {
        let setup = "mkdir src; touch src/f; setfattr -n user.a -v 1 src/f
                     setfattr -n user.rsync.%stat -v '100644 0,0 1:1' src/f";
        assert_matches_rsync(setup, "-aX ${FROM}src/ ${TO}dst");
        assert_matches_rsync(setup, "-aXX ${FROM}src/ ${TO}dst");
    }
}

#[test]
fn corrupt_fake_super_attribute_is_reported() {
    if require_attributes() {
        run_script(
            "mkdir src; touch src/{f,g}; setfattr -n user.rsync.%stat -v '40755 0,0 1:1' src/f
             assert_fails 23 'src/f.*%stat is corrupt' sync -a --fake-super src/ host:dst
             assert_equal $(ls dst) g",
        );
    }
}

#[test]
fn copy_devices_copies_a_block_device_and_keeps_it() {
    if !(require_device("/dev/loop-control") && is_installed("losetup")) {
        return;
    }
    for len in ["4K", "20M"] {
        run_all_directions(&format!(
            "mkdir src; head -c {len} /dev/urandom >image
             device=$(losetup --find --show --read-only image); trap 'losetup -d $device' EXIT
             cp -a $device src/disk
             sync -a --copy-devices ${{FROM}}src/ ${{TO}}dst
             test -f dst/disk; cmp image dst/disk
             printf changed | dd of=dst/disk conv=notrunc status=none
             assert_fails 23 'it is a device' \\
               sync -a --copy-devices --remove-source-files ${{FROM}}src/ ${{TO}}dst
             test -b src/disk; cmp image dst/disk"
        ));
    }
}
