//! Interrupted runs, I/O errors, and sources that change during a run.

use super::{GROWING_LOGS, run_all_directions, run_script};
use crate::support::require_mount_namespace;

/// `start_sync BYTES FLAGS...` starts a rate-limited run in its own process group, and waits until
/// the temporary file of `big` has at least `BYTES` bytes.
const THROTTLED_SYNC: &str = r#"
mkdir a b; head -c 12M /dev/urandom >a/big; echo small >a/small; echo old >b/big
get_temp_size() { find b -name '.rollsync-*' -size +0 -printf '%s\n' | sort -n | tail -1 | grep . || echo 0; }
start_sync() {
  min_size=$1; shift; set -m; rollsync sync -a --bwlimit=8m "$@" ${FROM}a/ ${TO}b/ 2>err & pid=$!; set +m
  until (( $(get_temp_size) >= min_size )); do kill -0 $pid; sleep 0.01; done
}
wait_for_exit() { status=0; wait $pid || status=$?; }
complete_sync() { sent=$(measure_traffic -a "$@" ${FROM}a/ ${TO}b/); diff -r a b; }
"#;

#[test]
fn interrupted_transfer_resumes_repeatedly() {
    run_all_directions(&format!(
        "{THROTTLED_SYNC}
         start_sync 3000000; kill -KILL -- -$pid; wait_for_exit; assert_equal $(cat b/big) old; first=$(get_temp_size)
         start_sync $((first + 3000000)); kill -INT $pid; wait_for_exit; assert_equal $status 20; assert_equal $(cat b/big) old; second=$(get_temp_size)
         (( second > first )); assert_equal $(ls -A b | grep -c rollsync) 1
         complete_sync --no-whole-file; (( sent < 12700000 - second ))"
    ));
}

#[test]
fn partial_file_is_reused_after_the_source_changes() {
    run_all_directions(&format!(
        "{THROTTLED_SYNC}
         start_sync 6000000; kill -KILL -- -$pid; wait_for_exit; cp -a b c
         echo edit | dd of=a/big bs=1 seek=1M conv=notrunc status=none
         complete_sync --no-whole-file; (( sent < 7000000 ))
         truncate -s 2M a/big; sync -a ${{FROM}}a/ ${{TO}}c/; diff -r a c"
    ));
}

#[test]
fn partial_dir_keeps_the_incomplete_file() {
    run_all_directions(&format!(
        "{THROTTLED_SYNC}
         start_sync 4000000 --partial-dir=.part; kill -TERM $pid; wait_for_exit; assert_equal $status 20; test -s b/.part/big; assert_equal $(get_temp_size) 0
         complete_sync --no-whole-file --delete --partial-dir=.part; (( sent < 9000000 ))"
    ));
}

#[test]
fn retry_during_a_suspended_run_leaves_no_temporary_files() {
    run_all_directions(&format!(
        "{THROTTLED_SYNC}
         start_sync 3000000; kill -STOP -- -$pid; complete_sync --no-whole-file; (( sent < 10000000 ))
         kill -CONT -- -$pid; wait_for_exit; assert_equal $status 0; diff -r a b"
    ));
}

#[test]
fn stale_temporary_files_are_removed_unless_the_directory_is_locked() {
    run_all_directions(
        "mkdir a b; stale_file=b/.rollsync-0123456789abcdef-0123456789ab; touch $stale_file
         flock -s b rollsync sync -a --delete ${FROM}a/ ${TO}b/; test -e $stale_file
         sync -a ${FROM}b/ ${TO}c/; assert_equal \"$(ls -A c)\" ''
         sync -a ${FROM}a/ ${TO}b/; assert_equal \"$(ls -A b)\" ''",
    );
}

#[test]
fn disconnect_at_any_offset_loses_no_data() {
    run_script(
        r#"mkdir new old; for name in {1..40} big; do head -c $([ $name = big ] && echo 3M || echo 20K) /dev/urandom >old/$name
             { head -c 9000 old/$name; head -c 3000 /dev/urandom; tail -c +9001 old/$name; } >new/$name; done
           printf '#!/bin/bash\nshift\ndd bs=1 count=$UP status=none | "$@" | dd bs=1 count=$DOWN status=none\n' >cut; chmod +x cut
           for count in 0 10 30 300 2000 9000 60000 120000; do for paths in 'new/ host:b/' 'host:new/ b/'; do
             rm -rf b; cp -a old b; [ "$paths" = 'new/ host:b/' ] && export UP=$count DOWN=999999 || export UP=999999 DOWN=$count
             status=0; sync -a --timeout=1 -e ./cut $paths 2>err || status=$?; [[ $status =~ ^(2|12|30)$ ]] || assert_equal "$count $paths $status $(cat err)" "a connection error"
             for name in $(ls b); do cmp -s b/$name old/$name || cmp b/$name new/$name; done
             sync -a $paths; diff -r new b
           done; done"#,
    );
}

#[test]
fn corrupted_byte_never_reaches_the_destination() {
    run_script(
        r#"head -c 2M /dev/urandom >big; head -c 50K /dev/urandom >small
           printf '#!/bin/bash\nshift\n"$@" | { dd bs=1 count=9000 status=none; dd bs=1 count=1 status=none | tr "\\\\000-\\\\377" "\\\\001-\\\\377\\\\000"; cat; }\n' >flip; chmod +x flip
           for name in big small; do (( $(measure_traffic -e ./flip host:$name b/) > $(stat -c %s $name) + 500 )); cmp $name b/$name; done"#,
    );
}

#[test]
fn failed_write_keeps_the_old_file() {
    run_all_directions(
        "mkdir a b; head -c 3M /dev/urandom >a/big; head -c 900K /dev/urandom >a/middling; echo 1 >a/small; echo old | tee b/big >b/middling
         (ulimit -f 500; assert_fails 23 'b/big: cannot .* File too large' sync -a --remove-source-files ${FROM}a/ ${TO}b/)
         assert_equal \"$(cat b/* | xargs)\" 'old old 1'; assert_equal \"$(ls -A b | xargs)\" 'big middling small'; assert_equal \"$(ls a | xargs)\" 'big middling'",
    );
}

#[test]
fn full_disk_aborts_the_run_and_delete_frees_space() {
    if !require_mount_namespace() {
        return;
    }
    run_all_directions(
        r#"mkdir a b; export FROM TO; unshare -rm bash -euc '
           mount -t tmpfs -o size=8m none b; head -c 3M /dev/urandom | tee old >b/f; head -c 6M /dev/urandom >a/f
           assert_fails 11 "b/f: cannot .* No space left" rollsync sync -a ${FROM}a/ ${TO}b/; cmp old b/f
           mv b/f b/extra; rollsync sync -a --delete ${FROM}a/ ${TO}b/; diff -r a b
           mkdir a/m; mount -t tmpfs none a/m; touch a/m/beyond
           rollsync sync -ax ${FROM}a/ ${TO}c/; assert_equal "$(ls c/m)" ""; rollsync sync -axx ${FROM}a/ ${TO}d/; assert_equal $(ls d) f
           echo 1 >a/f; rollsync sync -a --backup-dir=../e ${FROM}a/f ${TO}b/; cmp c/f e/f'"#,
    );
}

#[test]
fn source_rewritten_during_the_transfer_is_never_committed_torn() {
    run_all_directions(&format!(
        "{THROTTLED_SYNC}
         start_sync 2000000; head -c 12M /dev/urandom | dd of=a/big conv=notrunc status=none; wait_for_exit; assert_equal $status 0; diff -r a b
         head -c 12M /dev/urandom >a/big; start_sync 2000000; truncate -s 5M a/big; wait_for_exit; assert_equal $status 0; diff -r a b
         head -c 12M /dev/urandom >a/big; start_sync 2000000; echo more >>a/big; wait_for_exit; assert_equal $status 0; diff -r a b"
    ));
}

#[test]
fn source_whose_unread_end_is_replaced_by_a_longer_one_is_not_truncated() {
    run_all_directions(&format!(
        "{THROTTLED_SYNC}
         head -c 5000 /dev/urandom >trailer; start_sync 1000000
         dd if=trailer of=a/big bs=5000 seek=$(((12 << 20) - 100)) oflag=seek_bytes conv=notrunc status=none
         wait_for_exit; assert_equal $status 0; diff -r a b"
    ));
}

#[test]
fn rewrite_of_a_file_that_was_idle_when_listed_is_awaited() {
    // With one thread, `z` is opened after `big` has been copied.
    run_script(&format!(
        "{THROTTLED_SYNC}
         seq 300000 >a/z; touch -d 2020-01-01 a/z; export ROLLSYNC_LOG=debug; start_sync 1000000 -j1
         seq 400000 >a/z; wait_for_exit; assert_equal $status 0; diff -r a b
         grep -q 'waiting up to 1s for the writer of z' err"
    ));
}

#[test]
fn log_that_keeps_growing_is_copied_as_a_prefix() {
    run_all_directions(&format!(
        "{GROWING_LOGS}
         sync -a ${{FROM}}logs/ ${{TO}}copy/; assert_prefixes copy"
    ));
}

/// Files that have not changed recently are opened with fewer checks.
#[test]
fn stable_files_of_equal_length_are_compared_by_content() {
    run_script(
        "mkdir a b; seq 100000 | tee {a,b}/{equal,end} >/dev/null; touch {a,b}/empty
         echo 1 >>a/end; echo 2 >>b/end; touch -d 2020-01-01 b/*; inode=$(stat -c %i b/equal)
         sleep 2.6; sync -a a/ b/; diff -r a b
         assert_equal \"$(stat -c '%i %y' b/equal)\" \"$inode $(stat -c %y a/equal)\"",
    );
}

#[test]
fn continuously_modified_source_is_reported_or_copied_consistently() {
    run_all_directions(
        r"for letter in x y; do head -c 4M /dev/zero | tr '\0' $letter >$letter; done; cp x f; echo old >old
          while [ ! -e stop ]; do dd if=y of=f bs=4M conv=notrunc status=none; dd if=x of=f bs=4M conv=notrunc status=none; done &
          trap 'touch stop; wait' EXIT
          for _ in {1..8}; do cp old g; status=0; sync -I ${FROM}f ${TO}g 2>err || status=$?
            if [ $status = 0 ]; then cmp -s x g || cmp y g; else assert_equal $status 23; cmp old g; grep -q 'changed while it was read.* in all .* attempts' err; fi
          done",
    );
}

#[test]
fn vanished_source_exits_with_24() {
    run_all_directions(
        // With one thread, a large file is opened only after the preceding files have been sent.
        "mkdir a; head -c 1100K /dev/urandom >content; for name in {1..4}; do cp content a/$name; done
         rollsync sync -a --bwlimit=4m -j1 --remote-path='rollsync -j1' ${FROM}a/ ${TO}b/ 2>err &
         until compgen -G 'b/.rollsync-*' >/dev/null; do sleep 0.01; done; rm a/4
         status=0; wait $! || status=$?; assert_equal $status 24; grep -q 'a/4: the file has vanished' err; test ! -e b/4",
    );
}

#[test]
fn delay_updates_renames_files_only_at_the_end() {
    run_all_directions(&format!(
        "{THROTTLED_SYNC} cp a/small a/1; start_sync 3000000 --delay-updates; test ! -e b/1; wait_for_exit; assert_equal $status 0; diff -r a b"
    ));
}

#[test]
fn timeout_applies_to_an_idle_peer_but_not_a_slow_one() {
    run_script("printf '#!/bin/sh\\nexec sleep 60\\n' >idle; chmod +x idle; head -c 200K /dev/urandom >f
         assert_fails 30 'host: timed out: no data from the peer for 1 s' sync --timeout=1 -e ./idle f host:g
         sync --timeout=1 --bwlimit=100 f host:g; cmp f g");
}

#[test]
fn delay_updates_tolerates_concurrent_runs() {
    run_all_directions(&format!(
        "{THROTTLED_SYNC} mkdir a/1; touch a/1/f
         for other in '--delay-updates a/ b/' 'a/1/ b/1/'; do rm -rf b/*
           start_sync 3000000 --delay-updates; kill -STOP -- -$pid; sync -a $other; kill -CONT -- -$pid
           wait_for_exit; assert_equal \"$status $(cat err)\" '0 '; diff -r a b
         done
         rm -r b/*; start_sync 3000000 --delay-updates; kill -KILL -- -$pid; wait_for_exit; complete_sync --delay-updates"
    ));
}

#[test]
fn files_completed_before_an_interrupt_are_reported() {
    run_all_directions(&format!(
        "{THROTTLED_SYNC} cp -a a earlier; rm earlier/big; chmod 600 a/small; ln -s big a/link
         for target in '' -; do rm -f b/.rollsync-* b/link b/small log
           start_sync 1000000 -i --log-file=log --link-dest=../earlier >out; until [ -e b/small ]; do sleep 0.01; done
           kill -INT -- $target$pid; wait_for_exit; assert_equal $status 20; assert_equal $(cat b/big) old
           for file in out log; do assert_equal $(grep -cE ' (small|link -> big)$' $file) 2; done
         done"
    ));
}

#[test]
fn abandoned_inplace_file_is_reported_as_partly_overwritten() {
    run_all_directions(
        "head -c 4M /dev/urandom >f; echo old >g; while [ ! -e stop ]; do touch f; done &
         trap 'touch stop; wait' EXIT
         assert_fails 23 'g: the source changed while it was read.* partly overwritten' sync --inplace --bwlimit=20m ${FROM}f ${TO}g",
    );
}
