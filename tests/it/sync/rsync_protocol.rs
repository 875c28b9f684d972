//! Tests that the guarantees of sync hold for our end of rsync's protocol.

use super::{GROWING_LOGS, run_all_directions, run_script};
use crate::support::{is_installed, require_mount_namespace};

/// Defines `ours` and `stock`, which run a client against a stock server and against ours.
const CLIENTS: &str = r#"
mkdir link; ln -s "$(command -v rollsync)" link/rsync
ours() { sync --transport=rsync --rsync-path=rsync "$@"; }
stock() { rsync --rsync-path=$PWD/link/rsync "$@"; }
"#;

/// Our receiver and our sender, each as a client and as a server.
const RECEIVERS: [&str; 2] = ["CLIENT=ours FROM=host: TO=", "CLIENT=stock FROM= TO=host:"];
const SENDERS: [&str; 2] = ["CLIENT=ours FROM= TO=host:", "CLIENT=stock FROM=host: TO="];

#[track_caller]
fn run_pairings(pairings: &[&str], body: &str) {
    if is_installed("rsync") {
        for pairing in pairings {
            run_script(&format!("{CLIENTS}\n{pairing}\n{body}"));
        }
    }
}

#[test]
fn source_that_is_its_own_destination_is_not_removed() {
    let body = r#"
        mkdir -p tree/sub; echo one >tree/file; echo two >tree/sub/file; ln -s file tree/link
        cp -a tree expected
        for flags in -a -ac '-aWS --inplace' '-a --protocol=29'; do
          assert_fails 23 'remove' $CLIENT $flags --remove-source-files ${FROM}tree/ ${TO}tree/
          diff -r --no-dereference expected tree
        done"#;
    run_pairings(&[RECEIVERS, SENDERS].concat(), body);
}

#[test]
fn server_removes_up_to_date_sources_only_with_evidence_of_another_directory() {
    let body = r#"
        mkdir source; echo one >source/file; ln -s file source/link; cp -a source expected
        pull() { $CLIENT -a --remove-source-files "${@:2}" ${FROM}source/ $1/; }
        for flags in -I '-I --inplace' '-I --protocol=29'; do
          assert_fails 23 'remove' pull source $flags; diff -r --no-dereference expected source
        done
        cp -a source destination
        assert_fails 23 'add --ignore-times' pull destination
        diff -r --no-dereference expected source
        pull destination --ignore-times; assert_equal "$(ls -A source)" ""
        cp -a expected/. source; echo two >source/added; cp -a source/added expected
        pull destination; assert_equal "$(ls -A source)" ""
        diff -r --no-dereference expected destination"#;
    run_pairings(&[SENDERS[1]], body);
}

#[test]
fn new_file_in_another_tree_does_not_let_the_only_copy_be_removed() {
    let body = r#"
        mkdir -p source/linked destination; echo only >destination/file
        for flags in -ab '-a --inplace' '-a --link-dest=../source/linked'; do
          echo new >source/added; rm -f destination/added
          assert_fails 23 'remove' \
            $CLIENT $flags --remove-source-files source/ destination/ ${TO}destination/
          assert_equal "$(cat destination/{file,added})" $'only\nnew'; [ ! -e source/added ]
        done
        mv source destination; cd destination
        echo new >source/second; echo only >source/linked/file; rmdir linked; ln -s source/linked linked
        assert_fails 23 'remove' $CLIENT -abK --remove-source-files source/ ${TO}$PWD/
        assert_equal "$(cat source/linked/file)" only; [ ! -e source/second ]"#;
    run_pairings(&[SENDERS[0]], body);
}

#[test]
fn mounted_source_subdirectory_does_not_let_the_only_copy_be_removed() {
    let body = r#"
        export CLIENT TO; export -f sync ours; unshare -rm bash -eo pipefail <<'END'
        mkdir -p source/sub destination/sub reference; echo only >source/sub/file
        mount --bind source/sub destination/sub
        for flags in -ab '-a --inplace' --{link,copy,compare}-dest=../reference; do
          echo new >source/added; rm -f destination/added
          assert_fails 23 'sub/file: cannot remove' \
            $CLIENT -a $flags --remove-source-files source/ ${TO}destination/
          assert_equal "$(cat source/sub/file destination/added)" $'only\nnew'; [ ! -e source/added ]
        done
        rm source/sub/file; ln -s target source/sub/link; echo new >source/added
        assert_fails 23 'sub/link: cannot remove' $CLIENT -a --remove-source-files source/ ${TO}destination/
        [ -L source/sub/link ]
END"#;
    if require_mount_namespace() {
        run_pairings(&[SENDERS[0]], body);
    }
}

#[test]
fn new_link_alone_in_a_directory_is_removed() {
    let body = r#"
        mkdir -p source/{a,hard,symbolic}; echo one >source/a/file
        ln source/{a,hard}/file; ln -s ../a/file source/symbolic/link; cp -a source expected
        $CLIENT -aH --remove-source-files ${FROM}source/ ${TO}destination/
        assert_equal "$(find source ! -type d)" ""; diff -r --no-dereference expected destination"#;
    run_pairings(&SENDERS, body);
}

#[test]
fn followed_symlink_does_not_let_the_only_copy_be_removed() {
    let body = r#"
        mkdir tree; echo only >tree/file; ln tree/file tree/hard; echo outside >outside
        for flags in -L -LH --copy-unsafe-links; do
          rm -f tree/link tree/unsafe; ln -s file tree/link; ln -s ../outside tree/unsafe
          $CLIENT -a --inplace $flags --remove-source-files ${FROM}tree/ ${TO}tree/ && exit 1
          assert_equal "$(cat tree/{file,hard})" $'only\nonly'
        done
        mkdir source; echo only >source/file; ln -s file source/a
        $CLIENT -aL --compare-dest=$PWD/source --remove-source-files ${FROM}source/ ${TO}copy/ || true
        grep -qs only source/file copy/file"#;
    run_pairings(&SENDERS, body);
}

#[test]
fn second_destination_of_a_directory_does_not_let_the_only_copy_be_removed() {
    let body = r#"
        mkdir -p tree/sub; echo only >tree/sub/file; echo new >tree/sub/moved
        assert_fails 23 'remove' \
          $CLIENT -abR --remove-source-files ${FROM}tree/./sub/file ${FROM}tree/sub/./moved ${TO}tree/
        assert_equal "$(cat tree/{sub/file,moved})" $'only\nnew'; [ ! -e tree/sub/moved ]"#;
    run_pairings(&SENDERS, body);
}

#[test]
fn symlink_to_a_source_subdirectory_does_not_let_the_only_copy_be_removed() {
    let body = r#"
        mkdir -p source/sub linked; ln -s $PWD/source/sub linked/sub
        for arguments in "-bK ${TO}linked/" "--compare-dest=$PWD/linked ${TO}copy/"; do
          echo only >source/sub/file; echo new >source/added; rm -f linked/added
          # rsync 3.5 does not follow this symlink with -K.
          rsync() { rsync-3.2.7 "$@"; }
          $CLIENT -a --remove-source-files ${FROM}source/ $arguments || true
          grep -qs only source/sub/file copy/sub/file; [ ! -e source/added ]
        done"#;
    if is_installed("rsync-3.2.7") {
        run_pairings(&SENDERS, body);
    }
}

#[test]
fn sources_are_removed_if_the_destination_already_has_them() {
    let body = r#"
        mkdir -p expected/sub; echo one >expected/file; echo two >expected/sub/file
        ln -s file expected/link; cp -a expected destination
        for flags in -a -ac -aii '-a --protocol=29'; do
          cp -a expected/. source
          $CLIENT $flags --remove-source-files ${FROM}source/ ${TO}destination/ >/dev/null
          assert_equal "$(find source ! -type d)" ""
          diff -r --no-dereference expected destination
        done"#;
    run_pairings(&[RECEIVERS[0], RECEIVERS[1], SENDERS[0]], body);
}

#[test]
fn equal_size_and_time_do_not_let_a_different_source_be_removed() {
    let body = r#"
        mkdir source destination; echo new >source/file; echo old >destination/file
        touch -r source/file destination/file
        $CLIENT -a --remove-source-files ${FROM}source/ ${TO}destination/
        assert_equal "$(cat destination/file) $(ls -A source)" "new ""#;
    run_pairings(&[RECEIVERS[0], RECEIVERS[1], SENDERS[0]], body);
}

#[test]
fn equal_content_keeps_its_inode() {
    let body = r#"
        mkdir source; seq 400000 >source/large; echo small >source/small
        cp -r source destination; touch -d 2020-01-01 source/*; inodes=$(ls -i destination)
        $CLIENT -a ${FROM}source/ ${TO}destination/
        assert_equal "$(ls -i destination)" "$inodes"
        assert_equal $(stat -c %Y destination/large) $(stat -c %Y source/large)"#;
    run_pairings(&RECEIVERS, body);
}

#[test]
fn partial_file_and_old_file_are_both_reused() {
    let body = r#"
        mkdir -p source destination/partial; head -c 4000000 /dev/urandom >source/file
        head -c 2000123 source/file >destination/partial/file
        tail -c 2100000 source/file >destination/file
        $CLIENT -a --partial-dir=partial --stats --no-h ${FROM}source/ ${TO}destination/ >stats
        diff -r source destination
        [ $(awk '/^Literal data/ { print $3 }' stats) -lt 10000 ]"#;
    run_pairings(&RECEIVERS, body);
}

#[test]
fn file_that_the_sender_skips_fails_alone() {
    let body = r#"
        mkdir source; for name in a z; do echo $name >source/$name; done
        # Even root cannot read this file.
        ln -s /proc/sys/vm/drop_caches source/zz
        for flags in '' -ii --protocol=29; do
          rm -rf destination
          assert_fails 23 zz $CLIENT -rL $flags ${FROM}source/ ${TO}destination/
          assert_equal "$(ls -A destination | xargs)" "a z"
        done"#;
    run_pairings(&[RECEIVERS, SENDERS].concat(), body);
}

#[test]
fn long_extended_attributes_are_sent_once() {
    let body = r#"
        mkdir -p source/sub; touch source/{a,b} source/sub/c; value=$(seq -s, 300)
        setfattr -n user.long -v $value source/{a,b,sub} source/sub/c
        setfattr -n user.other -v x$value source/b
        $CLIENT -aX ${FROM}source/ ${TO}destination/
        list() { (cd $1; getfattr -d a b sub sub/c); }
        assert_equal "$(list destination)" "$(list source)"
        assert_equal "$($CLIENT -aXi ${FROM}source/ ${TO}destination/)" ''"#;
    run_pairings(&[RECEIVERS, SENDERS].concat(), body);
}

#[test]
fn more_entries_than_the_lookahead_do_not_stall() {
    let body = r#"
        mkdir -p source/{0..2}/{0..11} source/z
        for directory in source/*/*; do (cd $directory; seq 1000 | xargs touch); done
        ln source/0/0/1 source/z/link
        $CLIENT -aH --dry-run --stats --no-h ${FROM}source/ ${TO}destination/ >stats
        grep -q '^Number of files: 36042 ' stats"#;
    run_pairings(&[RECEIVERS[0], SENDERS[0]], body);
}

#[test]
fn long_list_is_sent_in_parts_between_transfers() {
    let body = r#"
        mkdir -p source/{a,b,c}; seq 100000 | tee source/a/file >source/c/file
        (cd source/b; seq -f '%.0f-'$(printf 'x%.0s' {1..200}) 4000 | xargs touch)
        for flags in -a '-a --no-inc-recursive'; do
          rm -rf destination
          $CLIENT $flags ${FROM}source/ ${TO}destination/
          diff -r source destination
        done"#;
    run_pairings(&SENDERS, body);
}

#[test]
fn source_of_a_wrong_append_is_not_lost() {
    let body = r#"
        mkdir source destination; printf AAAA >source/file; printf BB >destination/file
        $CLIENT -a --append --remove-source-files ${FROM}source/ ${TO}destination/ || true
        cat source/file destination/file 2>/dev/null >content || true; grep -q AAAA content
        mkdir other; echo new >other/added
        $CLIENT -a --append --remove-source-files ${FROM}other/ ${TO}destination/
        [ ! -e other/added ]"#;
    run_pairings(&[RECEIVERS, SENDERS].concat(), body);
}

#[test]
fn sources_below_a_followed_symlink_are_not_removed() {
    let body = r#"
        mkdir -p source outside/sub; echo only >outside/sub/file; ln -s ../outside source/link
        for flag in -k --copy-unsafe-links; do
          rm -rf destination
          assert_fails 23 'through a symlink' \
            $CLIENT -a $flag --remove-source-files ${FROM}source/ ${TO}destination/
          assert_equal "$(cat outside/sub/file destination/link/sub/file | xargs)" "only only"
        done"#;
    run_pairings(&[SENDERS[0], SENDERS[1], "CLIENT=sync FROM= TO="], body);
}

#[test]
fn partial_file_is_removed_without_a_delta() {
    let body = r#"
        mkdir -p source destination/partial; seq 300000 >source/file
        seq 7 400000 >destination/partial/file
        $CLIENT -aW --partial-dir=partial ${FROM}source/ ${TO}destination/
        diff -r source destination"#;
    run_pairings(&RECEIVERS, body);
}

#[test]
fn null_separated_list_has_no_comments() {
    let body = r#"
        mkdir source; touch 'source/#a' 'source/;b'; printf '#a\0;b\0' >list
        $CLIENT -a0 --files-from=$LIST ${FROM}source/ ${TO}destination/
        diff -r source destination"#;
    run_pairings(
        &[
            "CLIENT=ours LIST=list FROM=host: TO=",
            "CLIENT=stock LIST=:list FROM= TO=host:",
        ],
        body,
    );
}

#[test]
fn reported_checksums_and_bases_equal_those_of_rsync() {
    let body = r#"
        mkdir -p source/sub old/sub; seq 100000 >source/sub/file-2; touch source/empty
        seq 99000 >old/sub/file-1
        run() {
          rm -rf destination; cp -a old destination
          "$@" -aOy --no-W --debug=fuzzy --out-format='%C %n' ${FROM}source/ ${TO}destination/ | sort
        }
        run rsync >expected; run $CLIENT >actual
        grep -q '^[0-9a-f]\{32\} sub/file-2' actual
        # rsync does not pass --debug to its server.
        [ -z "$TO" ] || sed -i /^fuzzy/d expected actual
        [ -n "$TO" ] || grep -q 'fuzzy basis selected for sub/file-2: sub/file-1' actual
        diff expected actual"#;
    run_pairings(
        &[
            RECEIVERS[0],
            SENDERS[0],
            "CLIENT=sync FROM= TO=",
            "CLIENT=sync FROM= TO=host:",
        ],
        body,
    );
}

#[test]
fn unreadable_source_stops_the_deletions_after_the_transfer() {
    let body = r#"
        mkdir source destination; echo new >source/file
        for flags in '' --protocol=30 --protocol=29; do
          echo old >destination/extra; ln -s /proc/sys/vm/drop_caches source/unreadable
          assert_fails 23 'skipping file deletion' \
            $CLIENT -rL $flags --delete-after ${FROM}source/ ${TO}destination/
          [ -e destination/extra ]; rm source/unreadable
          $CLIENT -rL $flags --delete-after ${FROM}source/ ${TO}destination/
          diff -r source destination
        done"#;
    run_pairings(&RECEIVERS, body);
}

#[test]
fn failed_native_transfer_stops_the_deletions_after_the_transfer() {
    run_all_directions(
        r#"mkdir source destination; echo old >destination/extra
           ln -s /proc/sys/vm/drop_caches source/unreadable
           assert_fails 23 'skipping file deletion' \
             sync -rL --delete-after ${FROM}source/ ${TO}destination/
           [ -e destination/extra ]"#,
    );
}

#[test]
fn missing_rule_file_stops_the_deletions_after_the_transfer() {
    run_all_directions(
        r#"mkdir source destination; echo old >destination/extra
           ln -s /proc/sys/vm/drop_caches source/.rules
           assert_fails 23 'skipping file deletion' \
             sync -rL --filter=':r .rules' --delete-after ${FROM}source/ ${TO}destination/
           [ -e destination/extra ]"#,
    );
}

#[test]
fn moving_an_equal_file_keeps_its_backup_and_links_its_snapshot() {
    let body = r#"
        mkdir source destination snapshot; echo new | tee source/{equal,linked} >source/added
        cp -a source/equal destination; echo old >destination/equal~; cp -a source/linked snapshot
        $CLIENT -ab --link-dest=$PWD/snapshot --remove-source-files ${FROM}source/ ${TO}destination/
        assert_equal "$(cat destination/equal~) $(stat -c %h snapshot/linked) $(ls source)" "old 2 ""#;
    run_pairings(&[RECEIVERS, SENDERS].concat(), body);
}

#[test]
fn append_to_another_basis_is_not_pushed() {
    let body = r#"
        mkdir source destination; printf abcd >source/file; printf ab >destination/file.old
        assert_fails 1 'writes zeros' $CLIENT -ay --append-verify source/ host:destination/
        for server in rsync $PWD/link/rsync; do
          $CLIENT -ay --append --rsync-path=$server source/ host:destination/ 2>errors || true
          assert_equal "$(ls destination) $(wc -l <errors)" "file.old 1"
        done"#;
    run_pairings(&SENDERS[..1], body);
}

#[test]
fn log_that_keeps_growing_is_sent_as_a_prefix() {
    let body = "$CLIENT -a ${FROM}logs/ ${TO}copy/; assert_prefixes copy";
    run_pairings(&SENDERS, &format!("{GROWING_LOGS}\n{body}"));
}

#[test]
fn preallocated_file_grows_in_place() {
    let body = r#"
        mkdir source destination; head -c 3000000 /dev/urandom >source/file
        for flag in --inplace --append-verify; do
          head -c 600000 source/file >destination/file
          $CLIENT -a $flag --preallocate ${FROM}source/ ${TO}destination/
          cmp source/file destination/file
        done"#;
    run_pairings(&RECEIVERS, body);
}

#[test]
fn fatal_error_of_the_server_has_rsyncs_lines() {
    let body = r#"
        mkdir source; touch source/file
        assert_fails 11 '^rsync error: .*(code 11)' $CLIENT -a source/ host:no/such/directory/"#;
    run_pairings(&RECEIVERS[1..], body);
}
