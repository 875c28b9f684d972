//! The flags that decide how the receiver stores entries, compared with rsync.

use std::collections::BTreeSet;

use super::{DIRECTIONS, SnapshotOptions, build_script, take_snapshot};
use crate::support::{TestDirectory, is_installed, require_attributes, require_root};

/// Gives every entry below the working directory the same modification time.
const RESET_TIMES: &str = "find . -mindepth 1 -exec touch -hm -d @1600000000 {} +";

/// Runs `setup`, and then rsync and rollsync in each direction with `flags` and the paths `source`
/// and `b/`. Asserts that the itemized output and the contents of `b` are equal.
#[track_caller]
fn assert_matches_rsync(setup: &str, flags: &str, source: &str) {
    if !is_installed("rsync") {
        return;
    }
    let run_program = |direction: &str, program: &str| {
        let directory = TestDirectory::new();
        let output = directory.run_checked(&build_script(&format!(
            "mkdir a b; {setup}; {RESET_TIMES}; {direction}
             {program} -i {flags} ${{FROM}}{source} ${{TO}}b/"
        )));
        let options = SnapshotOptions {
            xattrs: true,
            acls: true,
            directory_times: false,
        };
        let lines: BTreeSet<_> = output.lines().map(|line| line.replace('<', ">")).collect();
        (lines, take_snapshot(&directory.path("b"), options))
    };
    let expected = run_program(DIRECTIONS[0], "rsync");
    for direction in DIRECTIONS {
        let actual = run_program(direction, "sync");
        assert_eq!(actual, expected, "{direction} {flags}");
    }
}

#[test]
fn reference_directories_match_rsync() {
    let setup = "mkdir a/d; for name in same mode changed stale d/same; do echo $name >a/$name; done
        ln -s same a/link; ln a/same a/twin; mkfifo a/fifo; cp -a a old; mkdir older; echo new >a/new
        chmod 600 old/mode; echo other content >old/changed; echo outdated >b/stale";
    for flag in ["--compare-dest", "--copy-dest"] {
        for other_flags in ["-a", "-ac", "-an", "-aH"] {
            let flags = format!("{other_flags} {flag}=../older {flag}=../old");
            assert_matches_rsync(setup, &flags, "a/");
        }
    }
}

#[test]
fn append_matches_rsync() {
    let setup =
        "seq 300000 | tee a/large >b/large; seq 9 >>a/large; echo 1 >b/small; seq 2 >a/small
        seq 3 >a/wrong; echo x >b/wrong; echo 1 >a/shorter; seq 5 >b/shorter; echo new >a/new
        echo 1 | tee a/mode >b/mode; chmod 600 a/mode";
    assert_matches_rsync(setup, "-a --append", "a/");
    // rsync itemizes a file again when its verification has failed.
    assert_matches_rsync(setup, "-aq --append-verify", "a/");
}

#[test]
fn safe_links_match_rsync() {
    let setup = "mkdir a/d; ln -s /etc a/absolute; ln -s ../x a/up; ln -s ../x a/d/safe
        ln -s ../../x a/d/up; echo kept >b/up";
    assert_matches_rsync(setup, "-aq --delete --safe-links", "a/");
}

#[test]
fn executability_matches_rsync() {
    let setup = "touch {a,b}/{gains,loses,keeps} a/new; chmod 700 a/{gains,keeps,new}
        chmod 640 b/gains; chmod 755 b/loses; chmod 654 b/keeps";
    assert_matches_rsync(setup, "-rtE", "a/");
}

#[test]
fn id_maps_match_rsync() {
    if !require_root() {
        return;
    }
    let setup = "touch a/{0,1,2,4321,5000}; for id in 1 2 4321 5000; do chown $id:$id a/$id; done";
    for flags in [
        "--usermap=daemon:7,4000-4999:bin --groupmap=root:9",
        "--usermap=':8,b?n:daemon' --groupmap='1:2,*:3'",
        "--usermap=:8 --numeric-ids",
        "--usermap=1:2 --no-super",
    ] {
        assert_matches_rsync(setup, &format!("-a {flags}"), "a/");
    }
}

#[test]
fn implied_directories_match_rsync() {
    let setup =
        "mkdir -p a/{link,existing,new}/d b/{real,existing}; touch a/{link,existing,new}/d/f
        chmod 700 a/* a/*/d; ln -s real b/link";
    for parent in ["link", "existing", "new"] {
        let source = format!("a/./{parent}/d/f");
        assert_matches_rsync(setup, "-aqR --no-implied-dirs", &source);
    }
}

#[test]
fn missing_sources_match_rsync() {
    let setup = "mkdir b/{empty,full}; touch a/kept b/{file,other,full/f}";
    for flags in ["", "--force", "-b", "-n"] {
        let flags =
            format!("-aq --delete-missing-args {flags} ${{FROM}}a/{{file,empty,full,absent}}");
        assert_matches_rsync(setup, &flags, "a/kept");
    }
}

#[test]
fn fake_super_matches_rsync() {
    if !(require_root() && require_attributes() && is_installed("rsync")) {
        return;
    }
    let directory = TestDirectory::new();
    directory.run_checked(&build_script(
        "mkdir -p a/d; echo text >a/f; ln -s f a/link; mkfifo a/fifo; mknod a/null c 1 3; ln a/null a/twin
         chown -h 5:6 a/{d,f,link}; chmod 4550 a/f; chmod 500 a/d; setfacl -m u:7:r,d:u:7:r a/d
         setfattr -n trusted.key -v 1 a/f; setfattr -n user.key -v 2 a/f
         find a -exec touch -h -d @1600000000 {} +
         rsync -aHAX -M--fake-super a/ expected/; sync -aHAX -M--fake-super a/ local/
         sync -aHAX --fake-super host:a/ pulled/
         assert_equal \"$(sync -aiHAX --fake-super host:a/ expected/)\" ''
         chown 8 a/f; assert_equal \"$(sync -aiHAX --fake-super host:a/ local/)\" '.f...po.... f'
         chown 5 a/f; chmod 4550 a/f; sync -aHAX --fake-super host:a/ local/",
    ));
    let options = SnapshotOptions {
        xattrs: true,
        acls: true,
        directory_times: true,
    };
    let expected = take_snapshot(&directory.path("expected"), options);
    for name in ["local", "pulled"] {
        assert_eq!(
            take_snapshot(&directory.path(name), options),
            expected,
            "{name}"
        );
    }
}

#[test]
fn bandwidth_limit_finishes_a_large_file_before_it_reads_the_next() {
    super::run_script(
        r#"mkdir a b; head -c 3M /dev/urandom >a/large; echo first >a/log
           sync -a --bwlimit=1m a/ host:b/ & process_id=$!
           until [ -n "$(find b -type f -size +100k)" ]; do kill -0 $process_id; sleep 0.05; done
           echo second >>a/log; wait $process_id; diff -r a b"#,
    );
}
