//! Bugs reported against similar tools.

use super::run_with_store;

#[test]
fn many_small_files_are_stored_in_few_packs() {
    run_with_store(
        r#"mkdir t; generate_bytes $((16384 * 200)) | split -a 4 -b 200 - t/; assert_equal $(get_json_number uploaded_blocks push t t) 16384
           assert_equal $(ls ?/packs/* | wc -l) 4; mirror pull t out; diff -r t out"#,
    );
}

#[test]
fn corrupt_replica_is_skipped_reported_repaired_and_not_reused() {
    for corruption in [
        "corrupt_byte $pack 20",
        "corrupt_byte $pack 50000",
        "truncate -s -40000 $pack",
        "truncate -s 0 $pack",
    ] {
        run_with_store(&format!(
            r#"generate_bytes 3M >f; mirror push f f; pack=$(ls a/packs/*); {corruption}; mkdir saved; cp -a a b c d saved/
               mirror pull f out; cmp f out; assert_fails 1 "host a: ${{pack#a/}} is damaged" mirror verify --deep
               mirror repair; mirror verify --deep; test ! -e $pack
               rm -r a b c d; mv saved/* .; mirror push g f; mirror prune
               for host in b c d; do mv $host away; mirror pull g out-$host; cmp f out-$host; mv away $host; done"#
        ));
    }
}

#[test]
fn corrupt_manifests_and_records_are_skipped_and_repaired() {
    run_with_store(
        r#"generate_bytes 1M >f; mirror push f f; corrupt_byte a/manifests/* 30; : >b/manifests/*; rm c/manifests/*; corrupt_byte a/versions/* 8
           mirror pull f out; cmp f out; assert_equal $(get_json_number bytes list) 1048576
           assert_fails 1 '^4 findings' mirror verify --deep; assert_equal $(get_json_number copied_records repair) 4; mirror verify --deep
           for host in a b c d; do corrupt_byte $host/manifests/* 30; done; assert_fails 1 'manifest of f@1' mirror pull f out
           assert_fails 1 'cannot prune: the manifest of f@1' mirror prune; assert_fails 1 'could not fix' mirror repair; assert_equal $(ls ?/packs/* | wc -l) 4"#,
    );
}

#[test]
fn empty_mount_point_is_unreachable_and_stays_empty() {
    run_with_store(
        r#"generate_bytes 1M >f; mirror push f f; mv b disk; mkdir b; generate_bytes 1M >g
           for command in 'push g g' verify repair prune; do assert_fails 1 'host b.*Is it mounted' mirror $command; done
           mirror status | grep -q '^b .*unreachable'; mirror push --min-replicas 2 g g; mirror forget g@1; mirror init -f a=a b=b
           assert_equal "$(ls -A b)" ''; mirror add b=b; mirror repair; mirror verify --deep"#,
    );
}

#[test]
fn version_stays_forgotten_when_a_host_reconnects() {
    run_with_store(
        r#"generate_bytes 1M >f; mirror push f f; generate_bytes 1M >g; mirror push f g; mv a away; mirror forget f@2; mv away a
           assert_equal $(get_json_number number list) 1; mirror repair; mirror prune; rm -r b c d; assert_equal $(get_json_number number list) 1"#,
    );
}

#[test]
fn full_disk_is_reported_and_the_store_stays_usable() {
    run_with_store(
        r#"generate_bytes 100k >f; mirror push f f; generate_bytes 20M >g; run_with_size_limit() { ulimit -f 2000; mirror "$@"; }
           assert_fails 1 'host .*File too large' run_with_size_limit push g g; assert_equal "$(find a b c d -name '.*')" ''; mirror verify --deep
           mirror push g g; echo old >out; assert_fails 1 'out: .*File too large' run_with_size_limit pull -f g out; assert_equal $(cat out) old
           mirror add e=e; assert_fails 1 'File too large' run_with_size_limit repair; mirror repair; mirror prune; mirror pull -f g out; cmp g out"#,
    );
}

#[test]
fn deep_and_wide_tree_needs_few_descriptors() {
    run_with_store(
        r#"mkdir -p t/d{1..300}/x; for n in {1..300}; do echo $n >t/d$n/x/f; done; ulimit -n 100; mirror push t t; mirror pull t out; diff -r t out"#,
    );
}

#[test]
fn unreadable_pack_does_not_mark_its_host_unavailable() {
    crate::sync::run_unprivileged(
        r#"rollsync mirror init a=${TO}a b=b; head -c 1M /dev/urandom >f; rollsync mirror push f f; pack=$(ls a/packs/*); chmod 0 $pack
           rollsync mirror prune; test -e $pack; assert_fails 1 "${pack#a/} is damaged" rollsync mirror verify; rollsync mirror repair
           rm -r b; rollsync mirror pull f out; cmp f out"#,
    );
}
