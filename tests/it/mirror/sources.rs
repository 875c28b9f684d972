//! Pushes of streams, block devices, mount points, and files that are unreadable or busy.

use super::{run_script_in, run_with_store};
use crate::support::{TestDirectory, is_installed, require_device, require_mount_namespace};
use crate::sync::GROWING_LOGS;

#[test]
fn standard_input_and_command_output_are_stored() {
    run_with_store(
        r#"seq 1000 | mirror push numbers -; mirror pull numbers out; cmp out <(seq 1000)
           assert_equal $(stat -c %a out) 600
           mirror push numbers -- printf '%s\n' '$(a b)' --json
           assert_equal "$(mirror pull numbers@2 -)" $'$(a b)\n--json'
           mirror push empty - </dev/null; mirror push empty -- true
           for number in 1 2; do mirror pull empty@$number empty$number; cmp empty$number /dev/null; done
           mirror verify --deep"#,
    );
}

#[test]
fn command_that_does_not_succeed_makes_no_version() {
    run_with_store(
        r#"assert_fails 1 'status.* 3' mirror push dump -- sh -c 'head -c 1M /dev/urandom; exit 3'
           assert_fails 1 'signal' mirror push dump -- sh -c 'echo partial; kill -9 $$'
           assert_fails 1 'status.* 3' mirror push dump -- sh -c 'echo all; exec >&-; exit 3'
           assert_fails 1 'absent.*No such file' mirror push dump -- ./absent
           assert_equal "$(mirror list --json)" ''; mirror verify --deep
           mirror prune; assert_equal "$(find a b c d -type f -not -name current)" ''"#,
    );
}

#[test]
fn long_stream_is_deduplicated_against_a_file() {
    run_with_store(
        r#"generate_bytes 19M >file; mirror push file file
           { echo prefix; cat file; } >shifted
           (( $(cat shifted | get_json_number uploaded_bytes push stream -) < 20000 ))
           corrupt_byte shifted $((17 << 20))
           (( $(get_json_number uploaded_bytes push stream -- cat shifted) < 20000 ))
           mirror pull stream - | cmp - shifted"#,
    );
}

#[test]
fn block_device_is_stored_as_a_file() {
    if !(require_device("/dev/loop-control") && is_installed("losetup")) {
        return;
    }
    run_with_store(
        r#"{ generate_bytes 1M; head -c 2M /dev/zero; generate_bytes 512; } >backing
           device=$(losetup --find --show backing); trap 'losetup -d $device' EXIT; ln -s $device link
           (( $(get_json_number uploaded_bytes push disk $device) < 2 * 1100000 ))
           mirror pull disk out; test -f out; cmp out backing
           corrupt_byte $device 300000
           (( $(get_json_number uploaded_bytes push --quick disk link) < 10000 ))
           mirror pull disk - | cmp - $device"#,
    );
}

#[test]
fn one_file_system_stores_an_empty_mount_point_that_a_rollback_keeps() {
    if !require_mount_namespace() {
        return;
    }
    run_with_store(
        r#"mkdir -p t/mounted; echo 1 >t/f
           unshare -rm bash -ec '
             mount -t tmpfs none t/mounted; mkdir t/mounted/d; echo 2 >t/mounted/d/g
             rollsync mirror push -x t t; rollsync mirror push all t
             touch t/extra; rollsync mirror pull -f --delete t t
             assert_equal "$(find t -type f | sort | xargs)" "t/f t/mounted/d/g"'
           mirror pull t out; assert_equal "$(find out | sort | xargs)" 'out out/f out/mounted'
           assert_equal $(mirror pull --path mounted/d/g all -) 2"#,
    );
}

#[test]
fn unreadable_files_make_the_version_incomplete() {
    run_with_store(
        r#"run_restricted() { if [ $UID = 0 ]; then setpriv --bounding-set=-dac_override,-dac_read_search "$@"; else "$@"; fi; }
           mkdir -p t/closed; echo 1 >t/open; echo 2 >t/secret; echo 3 >t/closed/f; mirror push t t
           chmod 0 t/secret t/closed
           assert_fails 24 't/secret.*Permission denied' run_restricted rollsync mirror push t t
           assert_fails 24 't/closed.*Permission denied' run_restricted rollsync mirror push t t
           assert_fails 1 'Permission denied' run_restricted rollsync mirror push single t/secret
           chmod 700 t/secret t/closed
           assert_equal "$(mirror list | awk '/incomplete/ { print $1 }' | xargs)" 't@2 t@3'
           mirror pull t out 2>warnings; grep incomplete warnings; chmod -R u+rwx out
           assert_equal "$(find out -type f)" out/open
           assert_fails 1 incomplete mirror pull -f --delete t t; test -f t/secret
           mirror forget t --keep-last 1; mirror prune
           mirror pull t@1 complete; diff -r t complete"#,
    );
}

#[test]
fn file_that_keeps_changing_makes_the_version_incomplete() {
    // A push is complete if the writer gets no CPU time during a whole read, so it is repeated.
    run_with_store(
        r#"mkdir t; echo 1 >t/constant; generate_bytes 4M >t/busy
           while :; do echo $((++count)) 1<>t/busy; done & trap "kill $!" EXIT
           for _ in {1..10}; do mirror push t t 2>errors || { status=$?; break; }; done
           assert_equal "$status" 24; grep 't/busy' errors
           mirror pull t out; assert_equal "$(ls out)" constant"#,
    );
}

#[test]
fn log_that_keeps_growing_is_stored_as_a_prefix() {
    run_with_store(&format!(
        "{GROWING_LOGS}
         mirror push logs logs; mirror pull logs copy; assert_prefixes copy"
    ));
}

/// Moves amounts between rows until the file `stop` exists. Their sum stays 0.
const DATABASE_WRITER: &str = r#"
import os, random, sqlite3, time
database = sqlite3.connect("t/accounts.sqlite")
database.execute("pragma synchronous = off")
database.execute("create table accounts(id integer primary key, amount, padding)")
database.executemany("insert into accounts values(?, 0, randomblob(1000))", [(i,) for i in range(1000)])
database.commit()
print("ready", flush=True)
while not os.path.exists("stop"):
    for amount in (1, -1):
        database.execute("update accounts set amount = amount + ? where id = ?", (amount, random.randrange(1000)))
    database.commit()
    time.sleep(0.02)
"#;

#[test]
fn busy_sqlite_database_is_stored_between_two_transactions() {
    if !is_installed("python3") {
        return;
    }
    let directory = TestDirectory::in_memory();
    directory.write("writer.py", DATABASE_WRITER.as_bytes());
    run_script_in(
        &directory,
        r#"query() { python3 -c 'import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute(sys.argv[2]).fetchone())' "$@"; }
           mirror init a=a b=b; mkdir t; trap 'touch stop; wait' EXIT
           mkfifo ready; python3 writer.py >ready & read <ready
           for number in 1 2 3; do
             mirror push t t; mirror pull t out$number
             assert_equal "$(query out$number/accounts.sqlite 'pragma integrity_check')" ok
             assert_equal "$(query out$number/accounts.sqlite 'select count(*), sum(amount) from accounts')" '1000 0'
           done"#,
    );
}

#[test]
fn append_only_server_accepts_a_history_of_edits() {
    run_script_in(
        &TestDirectory::in_memory(),
        r#"mirror init --replicas 1 a=host:$PWD/a; generate_bytes 100k >f
           printf '#!/bin/sh\nexec rollsync serve --append-only\n' >forced; chmod +x forced
           for number in {1..6}; do corrupt_byte f ${number}0000; mirror -e ./forced push f f; done
           mirror -e ./forced push f - <f
           (( $(cat a/packs/* | wc -c) < 110000 ))
           assert_equal "$(ls a/leases)" ''; (( $(ls a/index | wc -l) <= 2 ))
           mirror -e ./forced verify --deep; mirror -e ./forced pull f - | cmp - f"#,
    );
}
