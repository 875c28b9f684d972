//! Bugs reported against similar tools, and flags that the differential test cannot cover.

use super::{run_all_directions, run_script, run_unprivileged};
use crate::support::{require_attributes, require_root};

#[test]
fn quick_check_compares_subsecond_mtimes() {
    run_all_directions(
        "mkdir a b; echo new >a/f; echo old >b/f; touch -d @1600000000.5 a/f; touch -d @1600000000.4 b/f
         sync -a --modify-window=0 ${FROM}a/ ${TO}b/; grep -q old b/f
         sync -a ${FROM}a/ ${TO}b/; cmp a/f b/f; assert_equal $(stat -c %.9Y b/f) 1600000000.500000000",
    );
}

#[test]
fn inplace_with_sparse_clears_old_bytes() {
    run_all_directions(
        r"for size in 64K 1M; do for whole_file_flag in -W --no-whole-file; do
            write_zeros() { head -c $size /dev/zero; }; write_data() { head -c $size /dev/urandom; }
            { write_zeros; write_data; write_zeros; write_data; write_zeros; } >new
            { write_zeros; write_zeros; write_zeros; write_zeros; write_zeros; write_zeros; } | tr '\0' '\377' >old; inode=$(stat -c %i old)
            sync -aS --inplace $whole_file_flag ${FROM}new ${TO}old
            cmp new old; assert_equal $(stat -c %i old) $inode; (( $(stat -c %b old) * 512 < $(stat -c %s old) / 2 ))
          done; done",
    );
}

#[test]
fn inplace_handles_data_moved_forward_and_backward() {
    run_all_directions(
        "for part in 1 2 3; do head -c 1M /dev/urandom >$part; done
         cat 1 2 3 >old; { echo x; cat 3 1 2; } >new
         sync --inplace --no-whole-file -b ${FROM}new ${TO}old; cmp new old; cat 1 2 3 | cmp - old~",
    );
}

#[test]
fn second_inplace_run_writes_nothing() {
    // With `ulimit -f 0`, any write to a file fails.
    run_all_directions(
        "mkdir a; head -c 3M /dev/urandom >a/big; echo small >a/small; sync -a --inplace ${FROM}a/ ${TO}b/
         (ulimit -f 0; assert_equal \"$(sync -ai --inplace ${FROM}a/ ${TO}b/)\" ''; sync -aI --inplace ${FROM}a/ ${TO}b/)",
    );
}

#[test]
fn remove_source_files_rejects_a_source_equal_to_the_destination() {
    run_all_directions(
        "mkdir -p a/sub; echo 1 >a/f; echo 2 >a/sub/g; ln -s a link
         for paths in 'a/ a/' 'a/ link/' 'link/ a' 'a .' 'a/f a/f' 'a/sub/g link/sub/'; do
           set -- $paths; assert_fails 1 'are one file' sync -a --remove-source-files $FROM$1 $TO$2
           assert_equal \"$(cat a/f a/sub/g | xargs)\" '1 2'
         done
         cp -al a twin; sync -a --remove-source-files ${FROM}twin/ ${TO}a/; assert_equal \"$(find twin -type f)\" ''
         sync -a --remove-source-files ${FROM}a/f ${TO}a/h; assert_equal \"$(ls a | xargs)\" 'h sub'",
    );
}

#[test]
fn destination_inside_the_source_is_not_copied_into_itself() {
    run_all_directions(
        "mkdir -p a/z; seq 3000 | (cd a/z; xargs touch)
         for _ in 1 2; do sync -a --delete ${FROM}a/ ${TO}a/zz/; done
         assert_equal \"$(ls a/zz)\" z; diff -r a/z a/zz/z",
    );
}

#[test]
fn source_inside_the_destination_is_never_deleted() {
    run_all_directions(
        "for when in '' -before -during -after; do
           rm -rf d; mkdir -p d/deep/src; echo 1 >d/deep/src/f; touch d/extra d/deep/extra
           sync -a --delete$when ${FROM}d/deep/src/ ${TO}d/
           assert_equal \"$(find d -type f | sort | xargs)\" 'd/deep/src/f d/f'
         done
         mkdir -p e/src/src; touch e/src/f e/src/src/g
         assert_fails 23 'is a source of this transfer' sync -a --delete ${FROM}e/src/ ${TO}e/; test -e e/src/f -a -e e/src/src/g",
    );
}

#[test]
fn unreadable_source_directory_prevents_deletion_below_it() {
    run_unprivileged(
        "mkdir -p a/locked a/z b/locked b/z; touch a/locked/f b/locked/f b/z/extra; chmod 0 a/locked; trap 'chmod -R u+rwx .' EXIT
         for flags in --delete --delete-before --delete-after '--delete --ignore-errors'; do
           test -e b/z/extra
           assert_fails 23 'a/locked: cannot read the directory: Permission denied' sync -r $flags ${FROM}a/ ${TO}b/
           test -e b/locked/f
         done; test ! -e b/z/extra",
    );
}

#[test]
fn source_root_without_search_permission_does_not_change_the_destination_mode() {
    run_unprivileged(
        r#"mkdir source destination; chmod 0 source
           assert_fails 23 'Permission denied' sync -a ${FROM}source/ ${TO}destination/
           chmod 755 source; assert_equal $(stat -c %a destination) 755"#,
    );
}

#[test]
fn unprivileged_user_updates_read_only_entries() {
    run_unprivileged(
        "mkdir -p a/d/gone; echo 1 >a/d/f; touch a/d/gone/g; chmod -R a-w a; trap 'chmod -R u+rwx .' EXIT
         sync -a ${FROM}a/ ${TO}b/; chmod -R u+w a; rm -r a/d/gone; echo 22 >a/d/f; chmod -R a-w a
         sync -a --delete --inplace ${FROM}a/ ${TO}b/; diff -r a b
         assert_equal \"$(stat -c %a b b/d b/d/f | xargs)\" '555 555 444'; assert_equal \"$(sync -ai --delete ${FROM}a/ ${TO}b/)\" ''
         chmod u+w a/d; echo 3 >a/d/secret; chmod 0 a/d/secret
         assert_fails 23 'a/d/secret: cannot read the file: Permission denied' sync -a ${FROM}a/ ${TO}b/; assert_equal \"$(ls -A b/d)\" f",
    );
}

#[test]
fn link_dest_snapshots_share_files_and_stay_unmodified() {
    run_all_directions(
        "mkdir -p a/d s; echo 1 >a/d/same; echo 2 >a/mode; echo 3 >a/time; sync -a ${FROM}a/ ${TO}s/previous/
         chmod 600 a/mode; touch -d @1600000000 a/time; before=$(stat -c '%a %Y' s/previous/*)
         sync -a --link-dest=../previous ${FROM}a/ ${TO}s/next/
         test s/next/d/same -ef s/previous/d/same; assert_equal $(stat -c %a s/next/mode) 600
         chmod 640 a/d/same; sync -a --link-dest=../previous ${FROM}a/ ${TO}s/next/
         assert_equal \"$(stat -c %a s/*/d/same | xargs)\" '640 644'
         cp -al s/previous s/linked; sync -a ${FROM}a/ ${TO}s/linked/
         assert_equal \"$(stat -c '%a %Y' s/previous/*)\" \"$before\"; assert_equal \"$(sync -ai ${FROM}a/ ${TO}s/linked/)\" ''",
    );
}

#[test]
fn file_with_equal_content_gets_only_a_metadata_update() {
    run_all_directions(
        "mkdir a; echo small >a/small; head -c 2M /dev/urandom >a/big; head -c 33M /dev/zero >a/huge; cp -r a b
         touch -d @1600000000 a/*; inodes=$(stat -c %i b/*)
         assert_equal \"$(sync -aiO ${FROM}a/ ${TO}b/ | cut -c2- | xargs)\" 'f..t...... big f..t...... huge f..t...... small'
         assert_equal \"$(stat -c %i b/*)\" \"$inodes\"; assert_equal \"$(stat -c %Y b/* | uniq)\" 1600000000
         touch a/small; sync -ab ${FROM}a/ ${TO}b/; assert_equal $(stat -c %Y b/small~) 1600000000",
    );
}

#[test]
fn only_the_symlink_given_as_destination_is_followed() {
    run_all_directions(
        "mkdir -p a/d real outside; echo 1 >a/d/f; echo 2 >a/g; echo mine >outside/g
         ln -s real named; ln -s ../outside real/d; ln -s ../outside/g real/g
         sync -a --inplace ${FROM}a/ ${TO}named; test -L named -a ! -L real/d -a ! -L real/g; diff -r a real
         assert_equal \"$(ls outside) $(cat outside/g)\" 'g mine'
         rm -r real/d; ln -s ../outside real/d; sync -aK ${FROM}a/ ${TO}named; test -L real/d -a -e outside/f",
    );
}

#[test]
fn moved_and_renamed_files_are_not_sent_again() {
    run_script("mkdir -p a/z a/many; head -c 100M /dev/urandom >a/z/big; head -c 2M /dev/urandom | split -b 10K - a/many/
         sync -a --no-fsync a/ b/; cp -a b c; sync -a --no-fsync a/ previous/
         mkdir a/other; mv a/z/big a/other/renamed; mv a/many a/zz
         (( $(measure_traffic -a --no-fsync --delete a/ host:b/) < 20000 )); diff -r a b
         (( $(measure_traffic -r --no-fsync --delete host:a/ c/) < 200000 )); diff -r a c
         (( $(measure_traffic -a --no-fsync --link-dest=../previous a/ host:next/) < 20000 )); diff -r a next");
}

#[test]
fn only_changed_data_is_sent() {
    run_script("mkdir a; head -c 20M /dev/urandom >a/big; head -c 5M /dev/urandom | split -b 50K - a/; sync -a a/ b/
         for file in a/*; do { head -c 20000 $file; echo inserted; tail -c +20001 $file; } >t; mv t $file; done
         (( $(measure_traffic -a a/ host:b/) < 100000 )); diff -r a b
         seq 1000000 >text; (( $(measure_traffic text host:1/) * 3 < $(measure_traffic --no-compress text host:2/) ))
         echo more >>text; (( $(measure_traffic text host:1/) * 30 < $(measure_traffic -W text host:2/) )); cmp text 1/text; cmp text 2/text");
}

#[test]
fn files_from_accepts_a_long_unsorted_list() {
    run_all_directions(
        "mkdir -p a/{0..9}; for d in a/*; do seq 3000 | (cd $d; xargs touch); done
         (cd a; find . -type f ! -name '*7' | shuf) >list; cat list list >twice
         sync -a --no-fsync --files-from=twice ${FROM}a ${TO}b; assert_equal $(find b -type f | wc -l) 27000",
    );
}

#[test]
fn lists_and_rules_accept_bom_crlf_and_utf16() {
    run_script(
        r"mkdir -p a/d; touch a/1 a/2 a/d/3 a/d/é
          printf '\xef\xbb\xbf1\r\n\r\n# a comment\r\nd/é' >list; sync -a --files-from=list a b
          printf '2\r\n3\r\n' | iconv -t UTF-16 >rules; sync -a --exclude-from=rules a/ c
          assert_equal $(find b -type f | wc -l) 2; diff -r b c
          printf '1\0d/3\0' >nulls; assert_fails 1 'nulls: line 1: unexpected null byte' sync -a --files-from=nulls a d
          sync -a0 --files-from=- a d <nulls; test -e d/d/3
          printf -- '- x\n\nsecret\n' >rules; assert_fails 1 'rules: line 3: a rule starts with' sync -a -f '. rules' a e
          echo '. loop' >loop; assert_fails 1 'nested more than 16 deep' sync -a -f '. loop' a e",
    );
}

#[test]
fn slow_stdout_reader_causes_no_deadlock() {
    run_all_directions(
        "mkdir a; seq -f %0200g 8000 | (cd a; xargs touch)
         assert_equal $(sync -avvii --no-fsync ${FROM}a/ ${TO}b/ | { sleep 0.5; dd bs=100 status=none; } | grep -c '^.f+') 8000
         sync -av --no-fsync ${FROM}a/ ${TO}c/ | head -1; diff -r a c",
    );
}

#[test]
fn new_directory_gets_its_exact_mtime() {
    run_all_directions(
        "mkdir -p a/d; touch a/d/f; sync -a ${FROM}a/ ${TO}b/; assert_equal \"$(stat -c %y a a/d)\" \"$(stat -c %y b b/d)\"",
    );
}

#[test]
fn special_characters_in_names_are_preserved_and_printed_escaped() {
    run_all_directions(
        r#"mkdir a; cd a; touch -- 'a b' $'new\nline' -rf '$(touch x)' $'\xff\xfe' $'\e[2J' $(printf 'n%.0s' {1..255}) '\#012' '[x]*'; cd ..
           output=$(sync -a --out-format=%n ${FROM}a/ "$TO"'b; $(touch y)/'); diff -r a 'b; $(touch y)'; test ! -e x -a ! -e y
           for name in 'new\#012line' '\#377\#376' '\#033[2J' '\#134#012'; do grep -qxF "$name" <<<"$output"; done
           sync -a "${FROM}a/a b" "${FROM}a/[x]*" "${FROM}a/\$(touch x)" ${TO}c/; assert_equal $(ls c | wc -l) 3; test ! -e x"#,
    );
}

#[test]
fn holes_and_allocated_zeros_are_preserved() {
    run_all_directions(
        "mkdir a; truncate -s 1T a/image; echo data | dd of=a/image bs=1 seek=700G conv=notrunc status=none; head -c 2M /dev/zero >a/dense
         sync -a ${FROM}a/ ${TO}b/; echo more | dd of=a/image bs=1 seek=3G conv=notrunc status=none; sync -a ${FROM}a/ ${TO}b/
         assert_equal $(stat -c %s b/image) $((1 << 40)); (( $(stat -c %b b/image) < 100 && $(stat -c %b b/dense) >= $(stat -c %b a/dense) ))
         assert_equal \"$(for offset in 3G 700G; do dd if=b/image bs=1 skip=$offset count=5 status=none; done | xargs)\" 'more data'",
    );
}

#[test]
fn setuid_and_setgid_bits_are_preserved_across_chown() {
    if !require_root() {
        return;
    }
    run_all_directions(
        "mkdir a b; echo 1 >a/new; echo 2 >a/old; cp -p a/old b/; chown $(id -u):$(id -g) b/old; chmod 6755 b/old
         chown 1:1 a/*; chmod 6755 a/*
         sync -a ${FROM}a/ ${TO}b/; assert_equal \"$(stat -c '%a %u' a/*)\" \"$(stat -c '%a %u' b/*)\"
         sync -r ${FROM}a/ ${TO}c/; assert_equal $(stat -c %a c/new) 755",
    );
}

#[test]
fn single_source_is_copied_to_the_destination_name() {
    run_all_directions(
        "mkdir empty full; echo 1 >f; touch full/g
         sync ${FROM}f ${TO}copy; cmp f copy; sync ${FROM}f ${TO}into/; cmp f into/f
         sync -r ${FROM}empty ${TO}renamed; assert_equal \"$(ls renamed)\" ''; sync -r ${FROM}full ${TO}holder; test -e holder/full/g
         assert_fails 3 'copy: the destination must be a directory' sync -r ${FROM}full ${TO}copy
         assert_fails 11 'mkpath' sync -r ${FROM}full ${TO}x/y; sync --mkpath ${FROM}f ${TO}x/y/z; cmp f x/y/z
         assert_fails 23 'missing: cannot stat' sync ${FROM}missing ${TO}nowhere/; test ! -e nowhere",
    );
}

#[test]
fn symlink_cycle_is_reported() {
    run_all_directions(
        "mkdir -p a/d; touch a/d/f; ln -s .. a/d/up; assert_fails 23 'symlink loop: the target is an ancestor directory' sync -rL ${FROM}a/ ${TO}b/; test -e b/d/f",
    );
}

#[test]
fn rule_files_in_ancestors_of_the_source_apply() {
    run_all_directions(
        "mkdir -p p/a/d; touch p/a/{1,2,3} p/a/d/{1,2,3}; printf -- '- /a/1\\n- 2\\n' >p/.rsync-filter
         sync -aF ${FROM}p/a/ ${TO}b/; assert_equal \"$(cd b; find . -type f | sort | xargs)\" './3 ./d/1 ./d/3'
         sync -a -f \"-/ $PWD/p/a/d\" ${FROM}p/a/ ${TO}c/; assert_equal \"$(ls c | xargs)\" '1 2 3'",
    );
}

#[test]
fn source_reachable_from_the_destination_is_not_modified() {
    run_all_directions(
        "mkdir -p a/d a/e b; touch a/d/x.o a/d/f a/e/g; ln -s ../a/d b/d; before=$(find a | sort)
         sync -aK --delete-excluded --exclude='*.o' ${FROM}a/ ${TO}b/; test -e b/e/g
         sync -a --delete-excluded --exclude='*.o' ${FROM}a/ ${TO}a/
         ln -sfn ../a/e b/d; assert_fails 23 'b/d: .* is a source of this transfer' sync -aK --delete ${FROM}a/ ${TO}b/
         assert_equal \"$(find a | sort)\" \"$before\"",
    );
}

#[test]
fn dangling_symlink_as_destination_is_an_error() {
    run_all_directions(
        "mkdir a; touch a/f; ln -s nowhere b
         for flags in -av '-av --mkpath'; do assert_fails 11 'b/: .* is a dangling symlink' sync $flags ${FROM}a/ ${TO}b/; done
         assert_equal \"$(sync -ai ${FROM}a/ ${TO}b 2>/dev/null || true)\" ''",
    );
}

#[test]
fn mtime_of_another_users_directory_is_an_error_only_if_it_differs() {
    if require_root() {
        run_script("mkdir a; mkdir -m 777 b; touch a/f; touch -d @1600000000 a b; chmod 755 .; cp $(which rollsync) .
             run_copy() { setpriv --reuid=4321 --regid=4321 --clear-groups ./rollsync sync -rt a/ b/; }
             run_copy; rm b/f; assert_equal $(run_copy 2>&1 | grep -c 'b/: cannot set the modification time') 1; assert_fails 23 'cannot set the modification time' run_copy; test -e b/f");
    }
}

#[test]
fn low_descriptor_limit_causes_no_failure() {
    run_all_directions(
        "mkdir -p a/{1..12}/{1..12}/x/y/z; for d in a/*/*/x/y/z; do echo $d >$d/f; done
         head -c 1100K /dev/urandom >big; for n in {1..40}; do cp big a/$n.big; done
         for limit in 64 256; do rm -rf b c
           (ulimit -n $limit; sync -a ${FROM}a/ ${TO}b/); diff -r a b; cp -a b c; truncate -s +1 a/*.big a/*/*/x/y/z/f
           (ulimit -n $limit; sync -ab --delete --no-whole-file ${FROM}a/ ${TO}b/); diff -r -x '*~' a b
           sync -a --no-fsync --remote-path=\"ulimit -n $limit; rollsync\" ${FROM}a/ ${TO}c/; diff -r a c
         done",
    );
}

#[test]
fn long_xattr_values_and_lists_are_preserved() {
    if !require_attributes() {
        return;
    }
    run_script(
        r#"mkdir s; echo x >s/f; echo y >s/g
           setfattr -n user.long -v $(printf 'v%03000d' 7) s/f; for n in {10..69}; do setfattr -n user.name$n s/g; done
           list_xattrs() { (cd $1; getfattr -d f g); }; before=$(list_xattrs s)
           sync -aX s/ local/; assert_equal "$(list_xattrs local)" "$before"; sync -aX s/ host:far/; assert_equal "$(list_xattrs far)" "$before"
           rollsync mirror init --replicas 1 a=a; rollsync mirror push s s; rollsync mirror pull s back; assert_equal "$(list_xattrs back)" "$before"
           rollsync signature -f s/g local/f; assert_equal "$(list_xattrs local)" "$before""#,
    );
}

#[test]
fn thread_spawn_failure_is_reported_or_tolerated() {
    if require_root() {
        run_script(
            r#"chmod 777 .; cp $(which rollsync) .; mkdir s; head -c 5M /dev/urandom >s/f
               run_with_thread_limit() { timeout -s KILL 20 setpriv --reuid=4397 --regid=4397 --clear-groups prlimit --nproc=$1 ./rollsync "${@:2}"; }
               for threads in {1..9}; do
                 for flag in -W --no-W; do
                   rm -rf d; if run_with_thread_limit $threads sync -r $flag s/ d/ 2>err; then cmp s/f d/f; else assert_equal $? 14; grep -q 'cannot start a thread' err; fi
                 done
               done
               run_with_thread_limit 1 diff s/f s/f >delta; run_with_thread_limit 1 patch s/f delta | cmp - s/f"#,
        );
    }
}

#[test]
fn rules_have_a_size_limit_and_timeout_accepts_a_unit() {
    run_script(
        r#"mkdir s; echo x >s/f; sync -a --timeout 2m s/ host:d/; cmp s/f d/f
           assert_fails 1 'a duration' sync --timeout soon s/f d/
           seq -f 'name-%020g' 200000 >rules; assert_fails 1 'over 4 MiB' sync -a --exclude-from rules s/ host:d/
           assert_fails 1 '128 MiB' sync -a --exclude-from <(yes $(printf %04000d 1)) s/ d/"#,
    );
}

#[test]
fn file_list_can_be_built_from_paths() {
    use rollsync::sync::{FileList, Options, Request};
    let directory = crate::support::TestDirectory::new();
    directory.run_checked("mkdir s; touch -d @-1.25 's/#1' s/other");
    let mut options = Options::archive();
    let mut times = Vec::new();
    options.report = rollsync::sync::Report::Changes;
    let request = Request::new([directory.path("s")], directory.path("d/"));
    let summary = request
        .only(FileList::new(["#1"]).unwrap())
        .run(&options, |event| {
            if let rollsync::sync::Event::Item(item) = event {
                times.push(item.modified.to_system_time());
            }
        });
    assert_eq!(summary.unwrap().transfers, 1);
    assert_eq!(
        times,
        [directory.path("d/#1").metadata().unwrap().modified().ok()]
    );
    assert!(FileList::new([""]).is_err());
}
