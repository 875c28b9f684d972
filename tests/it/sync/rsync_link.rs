//! When invoked through a symlink named `rsync`, rollsync reports errors in rsync's format.

use super::{run_all_directions, run_script};
use crate::support::{is_installed, require_mount_namespace};

/// `check_exit STATUS TEXT ARGUMENTS...` runs the symlink, and checks that stderr and the log end
/// with the line for `STATUS`. rsync's binary must also contain `TEXT`.
const PRELUDE: &str = r#"
ln -s $(which rollsync) rsync; mkdir a; head -c 300K /dev/urandom >a/f; touch a/g
check_last_lines() {
  local severity=error; [ $1 != 24 ] || severity=warning
  for file in err log; do
    assert_equal "$(tail -1 $file | sed -E 's/^[0-9/]+ [0-9:]+ \[[0-9]+\] //; s/ \[rollsync=.*//')" "rsync $severity: $2 (code $1)"
  done
  grep -qF -- "$2" $(which rsync); assert_equal "$(grep -h 'rollsync:\|os error' err log)" ''
}
check_exit() {
  local status=0; rm -f log; ./rsync --log-file=log "${@:3}" 2>err || status=$?
  assert_equal $status $1; check_last_lines "$1" "$2"
}
write_shell() { printf '#!/bin/sh\n%s\n' "$1" >shell; chmod +x shell; }
export -f check_last_lines check_exit
"#;

fn run_with_link(runner: fn(&str), body: &str) {
    if is_installed("rsync") {
        runner(&format!("{PRELUDE}{body}"));
    }
}

#[test]
fn full_disk_is_reported_with_its_errno() {
    if require_mount_namespace() {
        run_with_link(
            run_all_directions,
            r#"mkdir b; export FROM TO; unshare -rm bash -euc '
               mount -t tmpfs -o size=64k none b
               check_exit 11 "error in file IO" -r ${FROM}a/ ${TO}b/
               for file in err log; do grep -q "rsync: b/f: .*: No space left on device (28)$" $file; done'"#,
        );
    }
}

#[test]
fn transfer_errors_use_rsync_exit_codes() {
    run_with_link(
        run_all_directions,
        "check_exit 23 'some files/attrs were not transferred (see previous errors)' ${FROM}missing ${TO}b
         grep -q '^rsync: missing: .*No such file or directory (2)$' err
         check_exit 3 'errors selecting input/output files, dirs' -r ${FROM}a/ ${TO}a/g
         mkdir d; touch d/{1,2}
         check_exit 25 'the --max-delete limit stopped deletions' -r --delete --max-delete=1 ${FROM}a/ ${TO}d/
         check_exit 13 'errors with program diagnostics' -rv ${FROM}a/ ${TO}e/ >/dev/full",
    );
}

#[test]
fn errors_before_the_transfer_are_logged() {
    run_with_link(
        run_script,
        r#"check_exit 1 'syntax or usage error' --max-size=big a b
           check_exit 1 'syntax or usage error' --delete a b
           ROLLSYNC_SIMD=none check_exit 1 'syntax or usage error' a b
           (ulimit -v 300000; check_exit 22 'error allocating core memory buffers' --files-from=<(yes $(printf %02000d)) a b)
           check_exit 11 'error in file IO' --exclude-from=missing a b
           assert_fails 1 '^rsync: .*--nonsense' ./rsync --nonsense
           assert_fails 1 '^rsync error: syntax or usage error (code 1)' ./rsync --nonsense"#,
    );
}

#[test]
fn remote_shell_errors_use_rsync_exit_codes() {
    run_with_link(
        run_script,
        "check_shell() { write_shell \"$3\"; check_exit $1 \"$2\" --timeout=1 -e ./shell a/f host:b; }
         check_shell 2 'protocol incompatibility' 'echo a greeting from the profile; shift; exec \"$@\"'
         check_shell 12 'error in rsync protocol data stream' 'exit 1'
         check_shell 30 'timeout in data send/receive' 'exec sleep 60'
         check_shell 126 'remote command could not be run' 'exit 126'
         check_shell 127 'remote command not found' 'exit 127'
         check_shell 255 'unexplained error' 'exit 255'
         check_exit 14 'error in IPC code' -e ./missing a/f host:b",
    );
}

#[test]
fn signal_exits_with_20() {
    run_with_link(
        run_script,
        "./rsync -r --bwlimit=10 --log-file=log a/ b/ 2>err &
         until [ -d b ]; do sleep 0.01; done; kill -TERM $!; status=0; wait $! || status=$?
         assert_equal $status 20; check_last_lines 20 'received SIGINT, SIGTERM, or SIGHUP'",
    );
}

/// Scripts that tolerate exit code 24 filter out exactly these two lines.
#[test]
fn vanished_file_is_only_a_warning() {
    run_with_link(
        run_script,
        r#"head -c 3M /dev/urandom | tee a/f >a/g
           ./rsync -r -j1 --bwlimit=2m --log-file=log a/ b/ 2>err &
           until compgen -G 'b/.rollsync-*' >/dev/null; do sleep 0.01; done; rm a/g; status=0; wait $! || status=$?
           assert_equal $status 24; check_last_lines 24 'some files vanished before they could be transferred'
           assert_equal "$(head -n -1 err)" 'file has vanished: "a/g"'"#,
    );
}

#[test]
fn missing_link_dest_is_not_an_error() {
    run_with_link(
        run_all_directions,
        r#"assert_equal "$(./rsync -a --link-dest=/missing ${FROM}a/ ${TO}b/ 2>&1)" '--link-dest arg does not exist: /missing'"#,
    );
}

#[test]
fn rounded_mtime_is_corrected_without_a_transfer() {
    run_with_link(
        run_script,
        r#"mkdir b; cp a/f b/f
           # check_item SOURCE_NANOS DESTINATION_NANOS EXPECTED_PREFIX COMMAND...
           check_item() {
             touch -d @1600000000.$1 a/f; touch -d @1600000000.$2 b/f
             assert_equal "$("${@:4}" -ai a/f b/)" "$3..t...... f"
             assert_equal $(stat -c %.9Y b/f) 1600000000.$1
           }
           check_item 123456789 123456000 .f ./rsync; check_item 123456716 123456789 .f ./rsync
           check_item 123456790 123456789 '>f' ./rsync; check_item 000000001 000000000 '>f' ./rsync
           check_item 123456789 123456000 '>f' ./rsync --modify-window=-1
           check_item 123456789 123456000 '>f' sync"#,
    );
}
