//! `rsync --server` through the link, with stock clients and under rrsync.

use super::run_script;
use crate::support::is_installed;

/// Creates the sources `a`, the link `bin/rsync`, and the remote shell `./restricted`, which runs
/// the link under `rrsync $RRSYNC_FLAGS root`.
const SERVER: &str = r#"
mkdir -p a/d bin root outside; echo 1 >a/d/f; seq 9999 >'a/b c'; ln -s d a/link; echo secret >outside/f
ln -s "$(which rollsync)" bin/rsync
sed "s|^RSYNC = .*|RSYNC = '$PWD/bin/rsync'|" "$(which rrsync)" >rrsync
printf '#!/bin/sh\nshift; SSH_ORIGINAL_COMMAND="$*" exec python3 rrsync $RRSYNC_FLAGS root\n' >restricted; chmod +x restricted
"#;

fn run_with_server(body: &str) {
    if is_installed("rsync") && is_installed("rrsync") {
        run_script(&format!("{SERVER}{body}"));
    }
}

#[test]
fn server_accepts_the_options_of_stock_clients() {
    run_with_server(
        r#"for client in rsync rsync-3.2.7 rsync-3.1.3; do
             for flags in '' -s -zz '-z --skip-compress=gz' '-s --stats -ii --del --max-delete=0' '-qHS --partial --bwlimit=9m --timeout=60' --protocol=29; do
               $client -a $flags --rsync-path=bin/rsync a/ host:b >/dev/null
               $client -a $flags --rsync-path=bin/rsync 'host:b/*' c >/dev/null
               diff -r a c; rm -r b c
             done
           done"#,
    );
}

#[test]
fn server_lists_files_and_reads_a_forwarded_file_list() {
    run_with_server(
        r#"assert_equal "$(rsync --rsync-path=bin/rsync --list-only host:a/)" "$(rsync --list-only host:a/)"
           echo d/f | rsync -a --rsync-path=bin/rsync --files-from=- host:a b; assert_equal "$(find b -type f)" b/d/f"#,
    );
}

#[test]
fn server_verifies_an_append_only_on_request() {
    run_with_server(
        r#"echo abcdef >f; printf x >g; rsync --rsync-path=bin/rsync --append-verify f host:g; cmp f g"#,
    );
}

#[test]
fn server_reports_failures_with_the_exit_status_of_rsync() {
    run_with_server(
        r#"assert_fails 23 'rsync: .*absent.*(2)' rsync -a --rsync-path=bin/rsync host:absent b
           assert_fails 3 'outside/f' rsync -a --rsync-path=bin/rsync a/ host:outside/f
           assert_fails 1 'daemon is not supported' bin/rsync --server --daemon .
           echo 'rollsync protocol 3' | assert_fails 2 'did not send a version' sh -c 'bin/rsync --server . b >/dev/null'
           assert_fails 1 'only with --server' sync --sender a b"#,
    );
}

#[test]
fn server_writes_its_own_log_file() {
    run_with_server(
        r#"rsync -a --rsync-path=bin/rsync -M--log-file=log a/ host:b; grep -q '>f+++++++++ d/f' log"#,
    );
}

#[test]
fn server_transfers_files_under_rrsync() {
    run_with_server(
        r#"export RSYNC_RSH=./restricted
           for client in rsync 'rollsync sync'; do
             $client -a --link-dest=/absent a/ host:first; diff -r a root/first
             $client -a --link-dest=/first a/ host:/second/; test root/first/d/f -ef root/second/d/f
             echo changed >root/second/d/f.new; $client -a --delete --backup-dir=/old a/ host:second; test -e root/old/d/f.new
             $client -a host:first/ 'host:second/d' b; diff -r a b
             $client -aR host:first/d/f host:second/./d host:first/./ c; test -e c/first/d/f -a -e c/d/f -a -L c/link
             $client -a host: whole; diff -r root whole
             rm -r root/* b c whole
           done"#,
    );
}

#[test]
fn rrsync_munges_symlinks_and_drops_special_files() {
    run_with_server(
        r#"mkfifo a/pipe; RRSYNC_FLAGS=-munge rsync -a -e ./restricted a/ host: >out
           assert_equal "$(readlink root/link)" /rsyncd-munged/d; test ! -e root/pipe; grep -q 'non-regular file "pipe"' out"#,
    );
}

#[test]
fn confined_server_rejects_paths_outside_its_root() {
    run_with_server(
        r#"ln -s ../outside root/out; before=$(stat -c '%n %h %z' outside outside/*)
           confined() { rsync -a --rsync-path="cd root; ../bin/rsync --confine-root=$PWD/root" "$@"; }
           confined a/ host:in; diff -r a root/in
           for path in ../outside/ out/; do
             assert_fails 3 'leads out' confined a/ host:$path; assert_fails 23 'leads out' confined host:$path got
           done
           for argument in --link-dest=$PWD/outside -M--log-file=out/log --files-from=:out/f; do
             assert_fails 12 'not inside --confine-root' confined $argument a/ host:in
           done
           assert_fails 12 'not inside --confine-root' confined host:$PWD/outside/f got
           assert_fails 12 'only once' confined -M--confine-root=/ a/ host:in
           assert_fails 12 'does not allow --secluded-args' confined -s a/ host:in
           assert_fails 12 'does not allow -L' confined -L host:out got
           test ! -e got; assert_equal "$(stat -c '%n %h %z' outside outside/*)" "$before""#,
    );
}
