//! Backups of replaced and deleted files.

use super::run_all_directions;

#[test]
fn backups_inside_the_destination_are_not_deleted() {
    run_all_directions(
        "mkdir -p a b/d; echo new >a/f; echo older >b/f; echo gone >b/d/g
         for _ in 1 2; do sync -a --delete --backup-dir=kept --suffix=.1 ${FROM}a/ ${TO}b/; done
         assert_equal \"$(cat b/f b/kept/f.1 b/kept/d/g.1 | xargs)\" 'new older gone'; test ! -e b/d",
    );
}

#[test]
fn backup_dir_equal_to_the_destination_requires_a_suffix() {
    run_all_directions(
        "mkdir a b; echo new >a/f; echo older >b/f; ln -s b link
         for backup_dir in . ./ ../b $PWD/b ../link absent/..; do
           assert_fails 1 'suffix cannot be empty when --backup-dir is the destination' sync -a --backup-dir=$backup_dir ${FROM}a/ ${TO}b/
         done
         assert_fails 23 'suffix cannot be empty' sync -a --backup-dir=../absent/../link ${FROM}a/ ${TO}b/; assert_equal $(cat b/f) older
         sync -a --backup-dir=. --suffix=.1 ${FROM}a/ ${TO}b/; assert_equal \"$(cat b/f b/f.1 | xargs)\" 'new older'",
    );
}

#[test]
fn backup_is_kept_when_a_source_has_the_backup_name() {
    run_all_directions(
        "mkdir a; head -c 3M /dev/urandom >a/f; echo other >a/f~; echo new >a/g; echo other >a/g~
         for flags in -ab '-ab --delay-updates'; do rm -rf b; mkdir b; echo older | tee b/f >b/g
           sync $flags ${FROM}a/ ${TO}b/; diff -r -x '*~~' a b; assert_equal \"$(cat b/*~~ | xargs)\" 'older older'
         done",
    );
}

#[test]
fn backup_replaces_a_directory_unless_it_contains_source_or_destination() {
    run_all_directions(
        "mkdir -p a b/f~/d kept/f/d; touch b/f~/d/g kept/f/d/g; echo new >a/f; echo older >b/f; cp -a b c
         sync -ab ${FROM}a/ ${TO}b/; sync -a --backup-dir=../kept ${FROM}a/ ${TO}c/
         assert_equal \"$(cat b/f b/f~ c/f kept/f | xargs)\" 'new older new older'
         echo new | tee a/a >a/c; echo older | tee c/a >c/c
         assert_fails 23 'c/c: cannot create the backup' sync -a --backup-dir=.. ${FROM}a/ ${TO}c/
         assert_equal \"$(cat a/* c/a c/c c/f | xargs)\" 'new new new older older new'",
    );
}

#[test]
fn backup_survives_the_retry_of_an_interrupted_in_place_write() {
    // The file size limit lets the backup through, and stops the write after 1.5 MiB.
    run_all_directions(
        "mkdir a; head -c 2M /dev/urandom >a/f; head -c 1M /dev/urandom >original
         interrupt() { ! (ulimit -f 1536; sync -a --inplace \"$@\" ${FROM}a/ ${TO}b/ 2>/dev/null); }
         for retry_flags in --inplace '--inplace --delete' '' --delay-updates; do
           for flags in -b --backup-dir=kept; do
             rm -rf b; mkdir b; cp original b/f; backup=$([ $flags = -b ] && echo b/f~ || echo b/kept/f)
             interrupt $flags; cmp original $backup; assert_fails 1 differ cmp original b/f
             interrupt $flags; cmp original $backup
             sync -a $flags $retry_flags ${FROM}a/ ${TO}b/; cmp a/f b/f; cmp original $backup
             assert_equal \"$(find b -name '.rollsync*')\" ''
             echo newer >b/f; sync -a $flags --inplace ${FROM}a/ ${TO}b/; assert_equal $(cat $backup) newer
             assert_equal \"$(find b -name '.rollsync*')\" ''
           done
         done",
    );
}

#[test]
fn backup_of_an_interrupted_in_place_write_survives_other_changes() {
    run_all_directions(
        "update() { sync -a \"$@\" ${FROM}a/ ${TO}b/; }
         # interrupt DIRECTORY FLAG
         interrupt() {
           rm -rf a b; mkdir -p a/$1 b/$1; echo ORIGINAL >b/$1/f; head -c 300K /dev/urandom >a/$1/f
           ! (ulimit -f 150; update --inplace $2 2>/dev/null)
         }
         interrupt . -b; update -b --delete-excluded; grep -rq ORIGINAL b
         interrupt . -b; echo other >a/f~; sync -ab ${FROM}a/f~ ${TO}b/; update -b; grep -rq ORIGINAL b
         interrupt . --backup-dir=kept; rm a/f; mkdir a/f; echo 1 >a/f/x; update --backup-dir=kept
         echo 22 >a/f/x; assert_fails 23 'cannot create the backup directory' update --backup-dir=kept; grep -rq ORIGINAL b
         interrupt d --backup-dir=kept; rm -r a/d; echo 1 >a/d; update --backup-dir=kept --delete
         echo 22 >a/d; assert_fails 23 protected update --backup-dir=kept --delete; grep -rq ORIGINAL b",
    );
}

#[test]
fn delete_excluded_keeps_the_backups_of_the_same_run() {
    run_all_directions(
        "mkdir a b; echo new >a/f; echo older >b/f; echo oldest | tee b/f~ >b/g~
         sync -ab --delete-excluded ${FROM}a/ ${TO}b/
         assert_equal \"$(ls b | xargs) $(cat b/f~)\" 'f f~ older'",
    );
}

#[test]
fn safe_links_keeps_unsafe_symlinks_out_of_the_backups() {
    run_all_directions(
        "mkdir -p a/d b/d/gone; echo new | tee a/d/safe >a/d/unsafe
         ln -s ../f b/d/safe; ln -s ../../f b/d/unsafe; ln -s ../../f b/d/gone/safe; ln -s /f b/d/gone/unsafe
         sync -a --safe-links --delete --backup-dir=../kept ${FROM}a/ ${TO}b/; diff -r a b
         assert_equal \"$(find kept -type l | sort | xargs)\" 'kept/d/gone/safe kept/d/safe'",
    );
}
