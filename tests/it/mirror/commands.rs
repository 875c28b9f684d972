//! Each `rollsync mirror` command, through the command line.

use super::{run_script_in, run_with_store};
use crate::support::{TestDirectory, get_fixture_path, is_installed};
use crate::sync::{SnapshotOptions, take_snapshot};

#[test]
fn pull_restores_all_metadata_that_sync_preserves() {
    let directory = run_with_store(
        r#"mkdir -p t/{empty,d/e} t/$'new\nline'; generate_bytes 3M >t/big; seq 50000 >t/d/text; : >t/d/nothing; echo x >t/d/$'\xff-$(x)'
        ln t/big t/d/e/big; ln -s ../absent t/d/link; mkfifo t/pipe; truncate -s 100G t/hole; echo end >>t/hole; chmod 4750 t/d/text
        cp -a t/d/text t/copy; echo 1 >t/d/skip.tmp; setfattr -n user.k -v v t/copy t/d
        if [ $UID = 0 ]; then chown 4321:4322 t/copy; mknod t/null c 1 3; fi
        touch -hd '2001-02-03 04:05:06.789' t/* t/d/* t; mirror push --exclude '*.tmp' t t; rm t/d/skip.tmp; touch -r t t/d
        mirror pull t out; (( $(du -k out/hole | cut -f1) < 1000 )); assert_equal "$(stat -c %s out/hole) $(tail -c 4 out/hole)" "$(stat -c %s t/hole) end"
        assert_equal $(get_json_number fetched_bytes pull t out) 0; rm {t,out}/hole; touch -r t/d t out
        mirror list t@1 | grep -q '^symlink .* d/link -> ../absent$'; mirror list t@1 | grep -qF 'new\nline'; mirror list t@1 --json | grep -q path_hex
        mirror pull --path d/text t one; cmp one t/d/text; mirror pull --path ./d/e/ t part; assert_equal "$(ls part)" big; cmp part/big t/big
        assert_fails 1 't@1 has no d/absent' mirror pull --path d/absent t none; test ! -e none"#,
    );
    let options = SnapshotOptions {
        xattrs: true,
        acls: false,
        directory_times: true,
    };
    assert_eq!(
        take_snapshot(&directory.path("out"), options),
        take_snapshot(&directory.path("t"), options)
    );
}

#[test]
fn acls_are_preserved() {
    if !is_installed("setfacl") {
        return;
    }
    run_with_store(
        r#"list_acls() { (cd $1; getfacl -p . d d/plain f); }
           mkdir -p t/d; echo 1 >t/f; echo 2 >t/d/plain; chmod 600 t/f
           setfacl -m u:daemon:rw t/f; setfacl -m g:daemon:rx,d:u:bin:r t/d t
           mirror push t t; mirror pull t out
           assert_equal "$(list_acls out)" "$(list_acls t)"
           setfacl -m u:bin:r out/d/plain; setfacl -b out/f; mirror pull t out
           assert_equal "$(list_acls out)" "$(list_acls t)"
           mkdir -m 700 shared; touch shared/other; setfacl -m u:sys:rx,u:4321:r shared; before=$(getfacl shared)
           mirror pull t shared
           assert_equal "$(getfacl shared)" "$before"
           assert_equal "$(getfacl -c shared/f)" "$(getfacl -c t/f)""#,
    );
}

#[test]
fn version_without_acls_keeps_the_destination_acls() {
    if !is_installed("setfacl") {
        return;
    }
    run_with_store(
        r#"mkdir t; echo 1 >t/f; chmod 660 t/f; mirror push t t
           setfacl -m g::-,u:daemon:rw t/f; before=$(getfacl t/f); mirror pull -f t t
           assert_equal "$(getfacl t/f)" "$before""#,
    );
}

#[test]
fn pull_replaces_only_when_forced_and_keeps_extra_files() {
    run_with_store(
        r#"mkdir -p t/d out; generate_bytes 4M >t/big; echo 1 >t/d/f; echo 2 >t/same; mirror push t t; mirror push f t/big
           { echo front; cat t/big; } >out/big; echo extra >out/extra; echo mine >out/d; cp t/same out/; cp -a out before
           assert_fails 1 'out/big: .*use --force' mirror pull t out; diff -r before out
           (( $(get_json_number fetched_bytes pull -f t out) < 100 )); assert_equal "$(diff -r t out)" 'Only in out: extra'
           echo 3 >one; assert_fails 1 'use --force' mirror pull f one; mirror pull -f f one; cmp one t/big
           mkdir -p deep/big; echo keep >deep/big/f; assert_fails 1 'deep/big' mirror pull -f t deep; assert_equal $(cat deep/big/f) keep
           mkdir linked elsewhere; ln -s ../elsewhere linked/d; mirror pull -f t linked; assert_equal "$(ls elsewhere)" ''"#,
    );
}

#[test]
fn push_finds_blocks_at_any_offset_and_under_any_name() {
    run_with_store(
        r#"mkdir t; generate_bytes 24M >t/f; echo tail >>t/f; seq 1000 >t/small; assert_equal $(get_json_number uploaded_blocks push t t) 50
           { generate_bytes 100; cat t/f; } >g; assert_equal $(get_json_number uploaded_blocks push g g) 1; (( $(get_json_number uploaded_bytes push g g) < 4 * 40000 ))
           mkdir t/d; mv t/f t/small t/d/; assert_equal $(get_json_number uploaded_blocks push t t) 0
           { head -c 5000000 g; echo edit; tail -c +5000100 g; } >h; (( $(get_json_number uploaded_blocks push g h) <= 2 ))
           mirror pull g@2 out2; cmp g out2; mirror pull g out; cmp h out; mirror verify --deep"#,
    );
}

#[test]
fn zero_runs_and_holes_do_not_prevent_deduplication() {
    run_with_store(
        r#"for len in 40000 70001 1500000 33000 3000000 100; do generate_bytes 99999; head -c $len /dev/zero; done >f; generate_bytes 50000 >>f; mirror push f f
           assert_equal $(get_json_number uploaded_blocks push f f) 0; cp --sparse=always f sparse; assert_equal $(get_json_number uploaded_blocks push f sparse) 0
           { generate_bytes 100; cat f; } >g; assert_equal $(get_json_number uploaded_blocks push f g) 1; mirror pull f@3 out; cmp f out; mirror pull -f f out; cmp g out
           truncate -s $((256 * 1048576 - 123456)) long; cat f >>long; (( $(get_json_number uploaded_blocks push f long) <= 1 )); mirror pull -f f out; cmp long out"#,
    );
}

#[test]
fn blocks_follow_placement_and_rebalance_when_hosts_change() {
    run_with_store(
        r#"list_stored_counts() { mirror status | awk '$2 ~ /^\// { gsub(",", "", $4); print $1 "\t" $4 }'; }
           list_expected_counts() { rollsync place --config mirrors.toml --blocks f -b 512k --summary "$@"; }
           generate_bytes 24M >f; mirror push f f; assert_equal "$(list_stored_counts)" "$(list_expected_counts)"; gain=$(list_expected_counts --with e | awk '$1 == "e" { print $3 }')
           assert_equal $(get_json_number replicas add e=e) $gain; assert_fails 1 "host e lacks $gain of its blocks" mirror verify
           assert_equal $(get_json_number copied_replicas repair) $gain; mirror prune --compact; assert_equal "$(list_stored_counts)" "$(list_expected_counts)"; mirror verify --deep; assert_equal $(get_json_number deleted_packs repair) 0
           loss=$(list_expected_counts | awk '$1 == "b" { print $2 }'); assert_equal $(get_json_number replicas remove b) $loss; assert_equal $(get_json_number copied_replicas repair) $loss
           assert_equal "$(find b -type f)" ''; assert_equal "$(list_stored_counts)" "$(list_expected_counts)"; rm -r c; mirror pull f out; cmp f out
           mirror remove c; mirror repair; mirror verify --deep; assert_equal "$(list_stored_counts | cut -f1 | xargs)" 'a d e'
           mirror remove a; assert_fails 2 '2 replicas need as many hosts' mirror remove d; assert_fails 2 'there is no host z' mirror remove z"#,
    );
}

#[test]
fn unrecoverable_files_are_reported_and_not_written() {
    run_with_store(
        r#"mkdir t; for n in $(seq 60); do generate_bytes 100 >t/$n; done; head -c 16M <(seq 3000000) >t/big; mirror push t t
           for host in a b c d; do mv $host away; mirror pull t out-$host; diff -r t out-$host; mv away $host; done
           rm -r a b; mirror pull t out 2>err && false; test ! -e out/big
           assert_equal "$(sed -n 's|rollsync: out/\(.*\): cannot rebuild.*|\1|p' err | sort)" "$(diff -r t out | sed 's/Only in t: //' | sort)"
           (( $(ls out | wc -l) > 30 )); assert_fails 1 't@1: big cannot be rebuilt' mirror verify
           rm -r c d; assert_fails 1 'no host can be used' mirror pull t out"#,
    );
}

#[test]
fn push_with_an_unavailable_host_requires_min_replicas() {
    run_with_store(
        r#"generate_bytes 1M >f; mv a away; assert_fails 1 'host a .*--min-replicas' mirror push f f; assert_equal "$(mirror list --json)" ''
           assert_equal $(get_json_number replicas push --min-replicas 2 f f) 2; mv b b2; mv c c2; generate_bytes 1M >g
           assert_fails 1 'min-replicas is 2, but only 1 can be stored; host ' mirror push --min-replicas 2 g g; assert_equal $(get_json_number replicas push --min-replicas 1 g g) 1
           mv away a; mv b2 b; mv c2 c; assert_fails 1 'lacks' mirror verify; mirror repair; rm -r d; mirror pull g out; cmp g out"#,
    );
}

#[test]
fn init_recovers_the_configuration_from_one_host() {
    run_with_store(
        r#"generate_bytes 1M >f; mirror push f f; cp mirrors.toml old.toml; assert_fails 1 'use -f' mirror init c=c
           rm mirrors.toml; mirror init c=c; cmp mirrors.toml old.toml; mirror pull f out; cmp f out
           mirror add e=e; assert_fails 1 'changed from elsewhere' mirror --config old.toml push f f; assert_fails 1 'changed from elsewhere' mirror prune --config old.toml
           mirror init -f --config old.toml a=a; cmp mirrors.toml old.toml"#,
    );
}

#[test]
fn store_is_private_and_host_locations_are_distinct() {
    run_with_store(
        r#"echo 1 >f; mirror push f f; assert_equal "$(find a b c d mirrors.toml -perm /077)" ''; ln -s a alias; mkdir x; ln -s x y
           assert_fails 1 'already holds the host a' mirror add e=alias; assert_fails 1 'same location as the host x' mirror init --config other x=x y=y
           assert_fails 1 'same location' mirror init --config other x=x y=host:$PWD/x/; test ! -e other; mirror init --config other x=x z=z
           assert_fails 1 'another store' mirror add x=x; assert_fails 1 'part of the store' mirror push a a/packs
           mirror push all .; mirror list all@1 >listed; grep -q ' x/layout' listed; assert_equal $(grep -c ' a/' listed) 0; mirror verify"#,
    );
}

#[test]
fn prune_frees_forgotten_data_and_version_numbers_are_not_reused() {
    run_with_store(
        r#"generate_bytes 2M >f; mirror push f f; head -c 1M f >g; generate_bytes 1M >>g; mirror push f g; generate_bytes 2M >h; mirror push f h
           assert_fails 2 'specify which version' mirror forget f; assert_fails 1 'no f@9' mirror forget f@1 f@9; assert_equal $(mirror list f | wc -l) 4
           mirror forget f@1 f@3; assert_fails 1 'has been forgotten' mirror pull f@1 out; assert_equal $(($(get_json_number unused_bytes status) >> 12)) $((6 << 8))
           mv a away; assert_fails 1 'needs every host' mirror prune; mv away a; mirror prune
           (( $(cat ?/packs/* | wc -c) < (4 << 20) + 10000 )); mirror pull f out; cmp g out; assert_equal $(get_json_number number push f h) 4; mirror verify --deep"#,
    );
}

#[test]
fn invalid_input_is_reported() {
    run_with_store(
        r#"echo 1 >f; assert_fails 1 'absent: No such file' mirror push f absent; assert_fails 2 'invalid name' mirror push ../f f
           assert_fails 1 'the mirrors have no g' mirror pull g out; assert_fails 1 'other.toml: .*mirror init' mirror list --config other.toml
           printf 'replicas = 2\nhosts = 3\n' >bad; assert_fails 1 'bad: line 2' mirror list --config bad; assert_fails 2 'then = and a value' mirror add e
           assert_fails 1 'does not support ftp:// locations' mirror add e=ftp://x; assert_fails 1 '"error":' mirror --json pull g out
           printf '\xef\xbb\xbf' >saved; sed 's/$/\r/' mirrors.toml >>saved; mirror verify --config saved"#,
    );
}

#[test]
fn version_1_store_is_fully_readable() {
    let store_path = get_fixture_path("v1/store");
    let fixtures_path = get_fixture_path("");
    run_script_in(
        &TestDirectory::new(),
        &format!(
            r#"cp -r {}/. .; files={}; mirror verify --deep; assert_equal "$(mirror list | awk 'NR > 1 {{ print $1 }}' | xargs)" 'stock@2 tree@1'
               mirror pull stock stock; cmp stock $files/stock.new; mirror pull tree tree; cmp tree/d/old $files/stock.old
               assert_equal "$(TZ=UTC stat -c '%a %h %y' tree/d/old)" '640 2 2001-02-03 04:05:06.789000000 +0000'; assert_equal $(readlink tree/link) d/old
               cmp tree/zeros <(head -c 100000 /dev/zero); assert_equal $(get_json_number uploaded_blocks push stock stock) 0
               mirror forget tree@1; mirror prune; mirror verify --deep"#,
            store_path.display(),
            fixtures_path.display()
        ),
    );
}

#[test]
fn foreign_files_are_never_deleted_or_exposed() {
    run_with_store(
        r#"mkdir -p e/manifests f/layout t; touch e/manifests/site.pp; echo mine >f/layout/current; echo 1 >t/f; mirror push t t
           assert_fails 1 'manifests/site.pp is not a store object' mirror add e=e; assert_fails 1 'layout/current is not a store object' mirror init --config other f=f g=g
           assert_fails 2 'e is inside the host a' mirror add e=a/e
           touch a/{manifests,versions,doomed,packs}/mine-1-ab; mirror remove a; mirror repair; assert_equal $(find a -type f | wc -l) 4
           mkdir -m 700 shared own; touch shared/secret own/f; mirror pull t shared; mirror pull -f t own; assert_equal "$(stat -c %a shared own | xargs)" '700 755'
           mirror push f t/f; mkfifo pipe; assert_fails 1 'device or pipe' mirror pull -f f pipe; test -p pipe
           mirror pull f new/deep/f; mirror pull t newer/deep; generate_bytes 1M >big; mirror push big big; assert_equal $(get_json_number fetched_bytes pull big copy) 1048576"#,
    );
}

#[test]
fn configuration_that_differs_from_the_hosts_is_rejected() {
    run_with_store(
        r#"generate_bytes 1M >f; mirror push f f; cp mirrors.toml other; touch file
           assert_fails 1 'Not a directory' mirror add x=file/x; cmp mirrors.toml other
           sed -i 's/replicas = 2/replicas = 3/' mirrors.toml; assert_fails 1 'add 1 to its generation' mirror repair
           sed -i 's/generation = 1/generation = 2/' mirrors.toml; assert_equal $(get_json_number copied_replicas repair) 2
           assert_fails 1 'changed from elsewhere' mirror repair --config other
           mirror add a=a --zone a=home; mirror add a=a --weight a=2; grep -q 'zone = "home"' mirrors.toml"#,
    );
}

#[test]
fn quick_push_reads_only_files_with_changed_size_or_mtime() {
    run_with_store(
        r#"mkdir -p t/d; generate_bytes 3M >t/big; truncate -s 9M t/big; echo one >t/d/same; echo two >t/edited; : >t/empty; echo 1 >t/sly
           mirror push --quick t t; cp -a t before
           echo three >t/edited; echo new >t/d/new; echo 2 >t/sly; touch -r before/sly t/sly
           assert_equal $(get_json_number uploaded_blocks push --quick t t) 2; mirror pull t out; assert_equal "$(diff -rq t out)" 'Files t/sly and out/sly differ'
           mirror push t t; mirror pull -f t out; diff -r t out
           # Files with lost blocks are read again, and prune keeps blocks that only a --quick version uses.
           rm a/packs/* b/packs/*; (( $(get_json_number uploaded_blocks push --quick t t) > 0 )); mirror push --quick t t
           mirror forget t@{1..4}; mirror prune; mirror verify --deep; mirror pull t again; diff -r t again
           mirror push f t/big; assert_equal $(get_json_number uploaded_blocks push --quick f t/big) 0; mirror pull f one; cmp one t/big"#,
    );
}

#[test]
fn host_change_preserves_config_paths_mode_and_owner() {
    run_with_store(
        r#"sed -i "s|$PWD/a|a|" mirrors.toml; chmod 640 mirrors.toml; cp mirrors.toml old.toml; [ $UID != 0 ] || chown 4321 mirrors.toml
           access=$(stat -c '%a %u' mirrors.toml); mirror add e=e
           grep -qx 'location = "a"' mirrors.toml; assert_equal "$(stat -c '%a %u' mirrors.toml)" "$access"
           mirror status --config old.toml 2>&1 | grep 'changed from elsewhere'"#,
    );
}

#[test]
fn invalid_arguments_are_usage_errors() {
    run_with_store(
        r#"echo 1 >f; mirror push f f
           assert_fails 2 'invalid name' mirror push 'a b' f; assert_fails 2 'put ./ before' mirror pull f host:f
           assert_fails 2 'typo has no store to join.*--replicas' mirror init --config new.toml a=typo
           assert_fails 2 'another weight' mirror init --config new.toml a=a --weight a=7
           mirror init --config new.toml a=a b=typo 2>&1 | grep 'host b .*no store there'
           rm -r b; assert_fails 1 'mirror remove' mirror verify"#,
    );
}
