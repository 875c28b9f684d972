//! A symlink in a directory argument is followed only if root or the receiving user owns it.

use super::{run_all_directions, run_script, run_unprivileged};
use crate::support::require_root;

/// `foreign` is another user's symlink to `outside`, and `indirect` is root's symlink to `foreign`.
const SETUP: &str = r#"
mkdir -p source destination outside/sub; echo new >source/file; echo older >destination/file
ln -s outside foreign; chown -h 4321 foreign; ln -s $PWD/foreign indirect
assert_refused() { assert_fails $1 'symlink foreign belongs to user 4321' sync -a "${@:2}"; }
"#;

#[track_caller]
fn run_as_root(runner: fn(&str), body: &str) {
    if require_root() {
        runner(&format!("{SETUP}{body}"));
    }
}

#[test]
fn symlink_of_another_user_is_refused() {
    run_as_root(
        run_all_directions,
        r#"for path in ../foreign $PWD/foreign/sub/ ../indirect/sub; do
             for flag in --backup-dir=$path --backup-dir=$path/new; do
               assert_refused 23 $flag ${FROM}source/ ${TO}destination/
             done
             assert_refused 1 -T $path ${FROM}source/ ${TO}destination/
             assert_equal $(cat destination/file) older
           done
           for path in foreign foreign/sub/ indirect/new/; do
             assert_refused 3 --mkpath ${FROM}source/ $TO$path
             assert_refused 3 ${FROM}source/file $TO$path/file
           done
           assert_equal "$(find outside | xargs)" 'outside outside/sub'
           cp -a source/file outside
           for flag in --{link,copy,compare}-dest=../foreign; do
             rm -rf copy; assert_refused 23 $flag ${FROM}source/ ${TO}copy/
             assert_equal $(stat -c %h copy/file) 1
           done"#,
    );
}

#[test]
fn partial_directory_is_not_used_through_a_symlink_of_another_user() {
    run_as_root(
        run_script,
        r#"head -c 1200K /dev/urandom >source/large; head -c 600K source/large >outside/sub/large
           sync -a --partial-dir=$PWD/foreign/sub source/ host:destination/; [ -e outside/sub/large ]
           rm destination/large
           sync -a --partial-dir=$PWD/outside/sub source/ host:destination/; [ ! -e outside/sub/large ]"#,
    );
}

#[test]
fn insecure_links_disables_the_check_except_on_a_confined_server() {
    run_as_root(
        run_script,
        r#"sync -a --insecure-links --backup-dir=../foreign source/ destination/
           assert_equal $(cat outside/file) older
           assert_refused 3 --insecure-links source/ host:foreign/
           sync -a --rsync-path=$(which rollsync) -M--insecure-links source/ host:foreign/
           assert_equal $(cat outside/file) new
           assert_refused 3 --rsync-path=$(which rollsync) -M--insecure-links -M--confine-root=$PWD source/ host:foreign/
           chown -h 0 foreign
           sync -a --rsync-path=$(which rollsync) -M--confine-root=$PWD source/ host:foreign/sub/
           assert_equal $(cat outside/sub/file) new"#,
    );
}

#[test]
fn own_symlinks_are_followed() {
    run_unprivileged(
        r#"mkdir -p source real/{destination,kept}; echo new >source/file; echo older >real/destination/file
           ln -s real/destination/ relative; ln -s $PWD/relative absolute; ln -s loop loop
           sync -a --backup-dir=../kept ${FROM}source/ ${TO}absolute
           assert_equal "$(cat real/{destination,kept}/file | xargs)" 'new older'
           assert_fails 3 'Too many levels' sync -a ${FROM}source/ ${TO}loop/
           sync -a source/ /proc/self/fd/7/copy 7<real; cmp source/file real/copy/file"#,
    );
}
