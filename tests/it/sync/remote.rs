//! The remote shell, `serve --root`, and real ssh.

use super::{build_script, run_script};
use crate::servers::Server;
use crate::support::{ROLLSYNC, is_installed};

#[test]
fn remote_shell_receives_its_arguments_the_host_and_the_command() {
    run_script(
        r#"printf '#!/bin/sh\nprintf "%%s|" "$@" >words\n' >shell; chmod +x shell; touch f
           assert_fails 12 'exited with status 0' sync -e "./shell -o 'a b'" --rsync-path='sudo rollsync' f me@host:secret
           assert_equal "$(cat words)" '-o|a b|-l|me|host|sudo rollsync|serve|'
           assert_fails 1 'start with a dash' sync -e ./shell -- f -oProxyCommand=x:y
           assert_fails 14 'cannot run ./absent' sync -e ./absent f host:
           assert_fails 1 'cannot both be remote' sync host:f host:g"#,
    );
}

#[test]
fn unexpected_handshake_or_missing_program_is_diagnosed() {
    run_script(
        r#"touch f
           assert_fails 2 'host: the remote shell printed "Welcome\\u{1b}!" .* ~/.bashrc' sync --remote-path='printf "Welcome\033!\n"; rollsync' f host:g
           assert_fails 2 'supports protocol 7 8' sync --remote-path='echo rollsync protocol 7 8; true' f host:g
           assert_fails 127 'host: absent is not installed there' sync --remote-path=absent f host:g
           eval "$(sync --remote-path=absent f host:g 2>&1 | sed -n 's/.*`\(.*\)`.*/\1/p')"
           sync --remote-path=.local/bin/rollsync f host:g; test -e g"#,
    );
}

#[test]
fn corrupted_message_aborts_the_run() {
    run_script(
        r#"touch f; assert_fails 12 'corrupted in transit' sync --no-compress --remote-path='serve() { rollsync serve | stdbuf -o0 tr f F; };' host:f g
           test ! -e g"#,
    );
}

#[test]
fn server_expands_wildcards_and_tilde() {
    run_script(
        r#"mkdir -p a/{x,y} home; touch a/{x,y}/{1.c,2.h,.3.c} home/f; export HOME=$PWD/home
           sync -aR 'host:a/./*/*.c' ':a/./x/[2].h' b; assert_equal "$(cd b; find . -type f | sort | xargs)" './x/1.c ./x/2.h ./y/1.c'
           sync -a 'host:~/f' 'host:~' c; test -e c/f -a -e c/home/f; sync a/x/1.c 'host:~/'; test -e home/1.c
           assert_fails 23 'a/\*.z: cannot stat' sync 'host:a/*.z' d"#,
    );
}

#[test]
fn server_rejects_paths_outside_its_root() {
    run_script(
        r#"mkdir -p root/in outside a/d; echo secret >outside/f; echo 1 >a/d/f; cp -p outside/f a/f; ln -s ../outside root/out; ln -s in root/alias
           printf '#!/bin/sh\nexec rollsync serve --root root $ONLY\n' >forced; chmod +x forced; export RSYNC_RSH=./forced
           before=$(stat -c '%n %h %z' outside outside/*)
           sync -a a/ host:/alias/; diff -r a root/in; sync -a --link-dest=../alias a/ host:next; test root/next/f -ef root/in/f
           for path in ../outside/ out/ /../outside/ in/../../outside/; do
             assert_fails 3 'leads out of the server.s --root' sync -a --delete a/ host:$path
             assert_fails 23 'leads out of the server.s --root' sync -a host:$path got/; assert_fails 23 'leads out of the server.s --root' sync -a host:${path}f got/
             assert_fails 23 'leads out of the server.s --root' sync -a --link-dest=/$path a/ host:linked
             assert_fails 23 'leads out of the server.s --root' sync -aI --backup-dir=/$path a/ host:in
           done
           assert_fails 23 'leads out of the server.s --root' sync -aR host:out/f got/; assert_fails 23 'leads out of the server.s --root' sync -a --files-from=<(echo out/f) host: got/
           assert_fails 1 'does not allow -L' sync -aL host: got/; assert_fails 1 'does not allow -K' sync -aK a/ host:
           ln -s ../../outside/f root/in/.rules; assert_fails 23 'cannot read the rules' sync -a -f ':- .rules' host:in/ got/
           test ! -e got; assert_equal "$(stat -c '%n %h %z' outside outside/*)" "$before"
           export ONLY=--read-only; sync -a host:next/ got/; diff -r a got
           assert_fails 1 'read-only' sync -a a/ host:new; assert_fails 1 'read-only' sync -a --remove-source-files host:next/ got/; test -e root/next/f"#,
    );
}

#[test]
fn real_ssh_supports_push_pull_and_a_forced_command() {
    let Some(sshd) = Server::start_sshd() else {
        return;
    };
    let [free, forced, host] = ["free", "forced", "host"].map(|key| sshd.get_ssh_command(key));
    sshd.directory.run_checked(&build_script(&format!(
        r#"login=$(id -un)@127.0.0.1
           mkdir -p 'a/d e'; head -c 9M /dev/urandom >a/big; seq 500 | (cd 'a/d e'; xargs touch)
           sync -a -e '{free}' --remote-path={ROLLSYNC} a/ "$login:$PWD/b c/"; diff -r a 'b c'
           echo more >>'b c/big'; (( $(measure_traffic -a -e '{free}' --remote-path={ROLLSYNC} "$login:$PWD/b c/" a/) < 50000 )); diff -r a 'b c'
           sync -a -e '{forced}' a $login:/; diff -r a root/a
           ln -s big a/link; set -m; rollsync sync -av --bwlimit=1m -e '{forced}' a/big a/link $login:/ >out & set +m
           until [ -L root/link ]; do sleep 0.01; done; kill -INT -- -$!; wait $! || assert_equal $? 20; grep -q '^link -> big' out; test ! -e root/big
           assert_fails 127 'is not installed there' sync -e '{free}' --remote-path=absent a/big $login:
           assert_fails 255 'could not connect' sync -e '{host}' a/big $login:"#
    )));
}

#[test]
fn rsnapshot_works_through_a_symlink_named_rsync() {
    if !is_installed("rsnapshot") {
        return;
    }
    run_script(
        r#"mkdir -p bin data/d; ln -s $(which rollsync) bin/rsync; echo 1 >data/d/same; echo 2 >data/changed; touch data/gone data/x.tmp
           for link_dest in 0 1; do
             printf '%s\t%s\n' config_version 1.2 snapshot_root $PWD/$link_dest/ cmd_rsync $PWD/bin/rsync cmd_cp $(which cp) cmd_ssh $RSYNC_RSH \
               retain $'alpha\t3' link_dest $link_dest exclude '*.tmp' one_fs 1 backup "$PWD/data/"$'\there/' backup "me@host:$PWD/data/"$'\tthere/' >config
             rsnapshot -c config alpha; echo more >>data/changed; mv data/gone gone; rsnapshot -c config alpha
             for backup_name in here there; do
               new=$link_dest/alpha.0/$backup_name$PWD/data old=$link_dest/alpha.1/$backup_name$PWD/data
               diff -r -x x.tmp data $new; test $new/d/same -ef $old/d/same -a -e $old/gone -a ! -e $new/x.tmp
               assert_equal "$(cat $old/changed)" "$(head -n -1 data/changed)"
             done; mv gone data/
           done
           bin/rsync -a --rsync-path=bin/rsync data/ host:copy; diff -r data copy"#,
    );
}

#[test]
fn data_skipped_by_the_first_round_is_matched_by_the_next() {
    use crate::support::{MIB, TestDirectory, generate_seeded_bytes};
    let directory = TestDirectory::new();
    let old = generate_seeded_bytes(1, 24 * MIB);
    // Shuffled chunks of one to three first-round blocks, separated by zeros and new bytes.
    let mut new = Vec::new();
    let mut chunks = Vec::from_iter(old.chunks(40_000));
    fastrand::Rng::with_seed(2).shuffle(&mut chunks);
    for (index, chunk) in chunks.into_iter().enumerate() {
        new.extend_from_slice(chunk);
        new.extend(if index % 8 == 0 {
            vec![0; 30_000]
        } else {
            generate_seeded_bytes(index as u64 + 9, 7)
        });
    }
    directory.write("new", &new);
    directory.write("old", &old);
    directory.run_checked(&super::build_script(
        "(( $(measure_traffic --no-compress new host:old) < 400000 )); cmp new old",
    ));
}

#[test]
fn pages_copied_within_a_file_are_not_sent() {
    use crate::support::{MIB, TestDirectory, generate_seeded_bytes};
    const PAGE_LEN: usize = 32 << 10;
    let directory = TestDirectory::new();
    let old = generate_seeded_bytes(3, 24 * MIB);
    let mut new = old.clone();
    for page in (1..old.len() / PAGE_LEN).step_by(32) {
        new.copy_within(
            (page + 9) * PAGE_LEN..(page + 10) * PAGE_LEN,
            page * PAGE_LEN,
        );
    }
    directory.write("new", &new);
    directory.write("old", &old);
    directory.run_checked(&super::build_script(
        "(( $(measure_traffic -I new host:old) < 20000 )); cmp new old",
    ));
}
