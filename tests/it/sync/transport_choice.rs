//! The choice between the native protocol and rsync's, and the command line of a remote rsync.

use super::{build_script, run_script};
use crate::servers::Server;
use crate::support::is_installed;

/// Creates the sources `a`, and a directory for the `PATH` of each kind of host. `./login` counts
/// its runs, and runs the remote command with `PATH=hosts/$HOST`, or `$FORCED` instead.
const HOSTS: &str = r#"
mkdir -p a/d hosts/{none,rollsync,rsync,both,old}; echo 1 >a/d/f
for host in rollsync both; do ln -s "$(which rollsync)" hosts/$host/; done
for host in rsync both old; do ln -s "$(which rsync)" hosts/$host/; done
printf '#!/bin/sh\necho rollsync protocol 2; echo old noise >&2\n' >hosts/old/rollsync
cat >login <<'END'
#!/bin/sh
echo >>logins; shift; export SSH_ORIGINAL_COMMAND="$*"
[ -z "$FORCED" ] || exec sh -c "$FORCED"
PATH=$PWD/hosts/$HOST exec /bin/sh -c "$*"
END
chmod +x login hosts/old/rollsync; export RSYNC_RSH=./login HOST=rsync
# assert_choice PROTOCOL LOGIN_COUNT ARGUMENTS...
assert_choice() {
  rm -rf b; : >logins; sync -a --stats "${@:3}" >out 2>err || { cat err >&2; false; }
  assert_equal "$(cat err)" ''; grep -q "^Transport: $1 " out; assert_equal $(wc -l <logins) $2; diff -r a b
}
"#;

fn run_with_hosts(body: &str) {
    if is_installed("rsync") {
        run_script(&format!("{HOSTS}{body}"));
    }
}

#[test]
fn usual_hosts_need_one_login() {
    run_with_hosts(
        r#"for arguments in 'a/ host:b' 'host:a/ b' '-s a/ host:b'; do
             HOST=rollsync assert_choice native 1 $arguments
             HOST=both assert_choice native 1 $arguments
             HOST=rsync assert_choice rsync 1 $arguments
           done"#,
    );
}

#[test]
fn other_native_version_falls_back_to_rsync() {
    run_with_hosts(
        r#"export HOST=old; assert_choice rsync 2 a/ host:b
           assert_choice rsync 2 --remote-path=hosts/old/rollsync a/ host:b
           rm hosts/old/rsync; assert_fails 2 'supports protocol 2' sync -a a/ host:b"#,
    );
}

#[test]
fn host_without_either_program_is_diagnosed_after_one_login() {
    run_with_hosts(
        r#"HOST=none assert_fails 127 'neither rollsync nor rsync is installed' sync -a a/ host:b
           assert_equal $(wc -l <logins) 1"#,
    );
}

#[test]
fn failed_connection_is_reported_and_not_repeated() {
    run_with_hosts(
        r#"FORCED='echo Permission denied >&2; exit 255' assert_fails 255 'Permission denied' sync -a a/ host:b
           assert_equal $(wc -l <logins) 1"#,
    );
}

#[test]
fn prompt_on_standard_error_is_shown_before_the_login_completes() {
    run_with_hosts(
        r#"FORCED='printf Confirm: >&2; until grep -q Confirm: err; do sleep 0.05; done; exec rollsync serve' \
             sync -a --timeout=60 a/ host:b 2>err
           diff -r a b"#,
    );
}

#[test]
fn wrappers_that_reject_the_compound_command_get_a_plain_one() {
    run_with_hosts(
        r#"FORCED='case $SSH_ORIGINAL_COMMAND in rsync\ --server*) $SSH_ORIGINAL_COMMAND;; *) echo Rejected;; esac' \
             assert_choice rsync 3 a/ host:b
           printf '#!/bin/sh\necho >>logins; shift; PATH=$PWD/hosts/$HOST exec "$@"\n' >no-shell; chmod +x no-shell
           HOST=both assert_choice native 2 -e ./no-shell a/ host:b
           HOST=rsync assert_choice rsync 3 -e ./no-shell a/ host:b"#,
    );
}

#[test]
fn transport_flag_and_rsync_only_options_override_the_choice() {
    run_with_hosts(
        r#"for flag in --transport=rsync --protocol=30 -M--numeric-ids; do
             HOST=both assert_choice rsync 1 $flag a/ host:b
             HOST=rollsync assert_choice rsync 2 $flag a/ host:b
           done
           assert_fails 127 'rollsync is not installed' sync -a --transport=native a/ host:b
           assert_fails 1 '-M requires rsync' sync -a --transport=native -M--numeric-ids a/ host:b
           FORCED='rollsync serve' assert_fails 2 'only rollsync.s native' sync -a --transport=rsync a/ host:b"#,
    );
}

#[test]
fn rsync_path_may_be_a_shell_command_or_name_rollsync() {
    run_with_hosts(
        r#"mkdir_path=$(which mkdir); export HOST=both
           assert_choice rsync 1 --rsync-path="$mkdir_path -p x/rollsync && rsync" a/ host:b; test -d x/rollsync
           assert_choice native 1 --rsync-path='A=1 rollsync' a/ host:b
           assert_choice rsync 1 --transport=rsync --rsync-path='rollsync -j 1' a/ host:b"#,
    );
}

#[test]
fn remote_paths_stay_text() {
    run_with_hosts(
        r#"name=$'-x $(touch run) `touch run`;\'"\\{a,b}\n#!'; mkdir b1
           for flag in --no-s -s; do
             sync -a $flag --backup-dir="$name.old" a/ "host:$name"; diff -r a "./$name"
             sync -a $flag "host:$name" got; diff -r a "got/$name"; rm -r got "./$name"
             sync -a $flag 'host:a/*/?' got/; test -e got/f; rm -r got
           done
           sync -a a/ 'host:b*'; diff -r a 'b*'; test ! -e run
           sync -a --old-args 'host:a/d/f login' got/; test -e got/f -a -e got/login"#,
    );
}

#[test]
fn sources_beyond_the_command_length_limit_are_sent_over_the_connection() {
    run_with_hosts(
        r#"names=(a/d/$(printf %0200d 0){1..700}); touch "${names[@]}"
           for HOST in rsync rollsync; do
             sync -a "${names[@]/#/host:}" $HOST/; assert_equal $(ls $HOST | wc -l) 700
           done"#,
    );
}

#[test]
fn remote_file_list_selects_the_paths_in_both_directions() {
    run_with_hosts(
        r#"touch a/other; echo d/f >list
           for HOST in rsync rollsync; do
             sync -a --files-from=:list host:a/ pulled; sync -a --files-from=host:list a/ host:pushed
             assert_equal "$(find pulled pushed -type f | xargs)" 'pulled/d/f pushed/d/f'; rm -r pulled pushed
           done
           assert_fails 1 'remote host of the transfer' sync -a --files-from=:list a/ b"#,
    );
}

#[test]
fn exit_status_of_the_server_is_not_lost() {
    run_with_hosts(
        r#"for status in 23 24 25 11; do
             FORCED="\$SSH_ORIGINAL_COMMAND; exit $status" assert_fails $status . sync -a --transport=rsync a/ host:b
           done"#,
    );
}

#[test]
fn negative_modify_window_makes_a_remote_rsync_compare_nanoseconds() {
    run_with_hosts(
        r#"echo 1 >f; echo 2 >g; touch -d @1000.1 f; touch -d @1000.2 g
           sync -t -@-1 f host:g; cmp f g"#,
    );
}

#[test]
fn push_of_large_files_selects_the_block_length() {
    run_with_hosts(
        r#"export FORCED='echo "$SSH_ORIGINAL_COMMAND"; exit 255'; truncate -s 500M big
           assert_fails 2 ' -B[0-9]' sync -a --transport=rsync big host:b
           for arguments in '-W big' a/; do
             assert_equal "$(sync -a --transport=rsync $arguments host:b 2>&1 | grep -c -- ' -B')" 0
           done"#,
    );
}

#[test]
fn remote_option_applies_to_the_receiver_of_a_local_copy() {
    run_script(
        r#"mkdir a; ln -s target a/link; sync -a -M--munge-links a/ b
           assert_equal "$(readlink b/link)" /rsyncd-munged/target
           assert_fails 1 'invalid remote option' sync -a -M--absent a/ b"#,
    );
}

#[test]
fn real_ssh_selects_the_protocol_of_each_forced_command() {
    let Some(sshd) = Server::start_sshd().filter(|_| is_installed("rsync")) else {
        return;
    };
    let ssh = sshd.get_ssh_command("key");
    sshd.directory.run_checked(&build_script(&format!(
        r#"{HOSTS}
           ssh-keygen -q -t ed25519 -N '' -f key; login=$(id -un)@127.0.0.1
           printf '#!/bin/sh\necho >>logins; exec {ssh} "$@"\n' >login
           force() {{ echo "restrict,command=\"cd $PWD; $1\" $(cat key.pub)" >authorized; }}
           for pair in rollsync:native rsync:rsync; do
             force "PATH=hosts/${{pair%:*}}; eval \\\"\$SSH_ORIGINAL_COMMAND\\\""; assert_choice ${{pair#*:}} 1 a/ $login:b
           done
           force 'hosts/both/rollsync serve --root .'; assert_choice native 1 a/ $login:b
           force 'rsync --server -logDtpre.iLsfxCIvu . b'; assert_choice rsync 1 a/ $login:b
           force "rrsync $PWD"; assert_choice rsync 2 a/ $login:b; assert_choice rsync 2 $login:a/ b
           force "rrsync -ro $PWD"; assert_fails 12 'read-only server' sync -a a/ $login:b"#
    )));
}
