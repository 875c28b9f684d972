//! `--info`, `--debug`, the output streams, the version text and the stop times.

use super::{run_all_directions, run_script};
use crate::support::is_installed;

#[test]
fn every_output_word_of_rsync_is_accepted_and_listed() {
    if is_installed("rsync") {
        run_script(
            r#"mkdir a
               for flag in info debug; do
                 help=$(sync --$flag=Help)
                 for word in $(rsync --$flag=help | grep -Eo '^[A-Z]+\b' | grep -v HELP); do
                   grep -qw "^$word" <<<"$help"
                   sync -a --$flag=$word,${word,,}2, a/ b/
                 done
                 assert_fails 1 "expected words that --$flag=help lists" sync --$flag=nonsense a b
               done"#,
        );
    }
}

#[test]
fn info_words_override_verbosity_as_in_rsync() {
    if is_installed("rsync") {
        run_script(
            r#"mkdir a; touch a/f; ln -s f a/link
               capture_lines() { rm -rf b; mkdir b; touch b/extra; "$@" -r --delete a/ b/ | sed '/^sent\|^total/d' | sort; }
               for flags in '-v --info=none' '--info=none,name -v' --info=nonreg0 '-v --info=name0' \
                 '-v --info=flist0,stats0' '--info=all,progress0,backup0'; do
                 assert_equal "$(capture_lines sync $flags)" "$(capture_lines rsync $flags)"
               done"#,
        );
    }
}

#[test]
fn stderr_mode_selects_the_stream_of_the_output() {
    run_script(
        r#"mkdir a; touch a/f
           for flags in --stderr=all --stderr=a --msgs2stderr; do
             assert_equal "$(sync -rin $flags a/f . 2>errors)" ''
             assert_equal "$(cat errors)" '>f+++++++++ f'
           done
           for flags in --stderr=errors --stderr=client '--msgs2stderr --no-msgs2stderr' --outbuf=L --outbuf=none; do
             assert_equal "$(sync -rin $flags a/f .)" '>f+++++++++ f'
           done
           assert_fails 1 'expected errors, all or client' sync --stderr= a b
           assert_fails 1 'expected N, L or B' sync --outbuf=x a b"#,
    );
}

#[test]
fn eight_bit_output_keeps_high_bytes_and_escapes_controls() {
    run_script(
        r#"mkdir a; touch a/$'\xf9\x9b\e\\#371'
           assert_equal "$(sync -8 --info=name a/* .)" $'\xf9''\#233\#033\#134#371'"#,
    );
}

#[test]
fn version_of_the_link_has_the_form_of_rsync() {
    run_script(
        r#"ln -s $(which rollsync) rsync
           ./rsync --version >text
           assert_equal "$(head -1 text)" 'rsync  version 3.5.0  protocol version 32'
           grep -q ' xattrs,' text
           grep -q 'no batchfiles' text
           grep -qF "$(rollsync --version)" text
           assert_equal "$(./rsync -a -V)" "$(cat text)"
           ./rsync -VV >json
           for field in '"protocol": "32.0"' '"long_int_bits": 64' '"hardlink_symlinks": true' '"crtimes": false' '"daemon_auth_list"'; do
             grep -qF "$field" json
           done"#,
    );
}

#[test]
fn stop_times_must_be_in_the_future() {
    run_all_directions(
        r#"touch f
           sync --stop-after=60 ${FROM}f ${TO}1
           sync --time-limit=60 ${FROM}f ${TO}2
           sync --stop-at=2999-1-1T0:00 ${FROM}f ${TO}3
           test -e 1 -a -e 2 -a -e 3
           assert_fails 1 'a positive number of minutes' sync --stop-after=0 ${FROM}f ${TO}4
           assert_fails 1 'a future time' sync --stop-at=2000-01-01T00:00 ${FROM}f ${TO}4"#,
    );
}

/// The time zone is offset by seconds, so that a minute begins soon. The remote shell never replies.
#[test]
fn stop_time_ends_the_run_with_status_30() {
    run_script(
        r#"touch f
           printf '#!/bin/sh\nexec cat 3>&1 >/dev/null\n' >silent-shell; chmod +x silent-shell
           stop_time=$(($(date +%s) + 5))
           export TZ=UTC+0:00:$(printf %02d $((stop_time % 60)))
           assert_fails 30 'stopping at requested limit' \
             sync --stop-at=$(date -d @$stop_time +%FT%R) -e ./silent-shell f host:g"#,
    );
}

#[test]
fn details_of_info_match_rsync() {
    if is_installed("rsync") {
        run_all_directions(
            r#"capture_lines() {
                 rm -rf a b; mkdir -p a/new-directory b
                 echo 1234567 >a/large; touch a/empty; echo 12 | tee a/new a/newer >a/changed
                 echo 1 | tee b/newer >b/changed; touch -d @1600000000 a/* b/changed
                 "$@" -rt ${FROM}a/ ${TO}b/ | sed '/^backup_dir is\|^(new) backup_dir/d' | sort
               }
               for flags in '--info=skip -u --max-size=5 --min-size=1' '--info=skip --existing' '--info=skip --ignore-existing' \
                 '--info=backup -b' '--info=backup --backup-dir=old --suffix=.1' '--info=remove --remove-source-files'; do
                 expected=$(capture_lines rsync $flags)
                 test -n "$expected"
                 assert_equal "$(capture_lines sync $flags)" "$expected"
               done"#,
        );
    }
}

#[test]
fn progress_counts_down_the_entries_to_check() {
    run_all_directions(
        r#"mkdir a; echo 1 | tee a/1 a/2 a/3 >a/4; sync -a a/2 b/
           counts=$(sync -aP ${FROM}a/ ${TO}b/ | grep -o 'xfr#.*' | xargs)
           assert_equal "$counts" 'xfr#1, to-chk=3/5) xfr#2, to-chk=1/5) xfr#3, to-chk=0/5)'"#,
    );
}

#[test]
fn heading_and_created_directory_are_printed_as_by_rsync() {
    if is_installed("rsync") {
        run_script(
            r#"mkdir a; touch a/f
               capture_lines() { rm -rf b; "$@" -a a/ host:b | sed -n '/^created\|file list/p'; }
               for flags in -v -i -P --log-file=log --out-format=%n '-v --delete-after'; do
                 expected=$(capture_lines rsync $flags)
                 assert_equal "$(capture_lines sync $flags)" "$expected"
                 assert_equal "$(capture_lines sync $flags --rsync-path=rsync)" "$expected"
                 assert_equal "$(capture_lines rsync $flags --rsync-path=rollsync)" "$expected"
               done"#,
        );
    }
}

#[test]
fn debug_nstr_prints_the_methods_in_use() {
    run_script(
        r#"mkdir a; echo data >a/f
           list_methods() { sync -a --debug=nstr "$@" | sed 's/Client [a-z]*: //' | xargs; }
           assert_equal "$(list_methods --zc=lz4 a/ b/)" 'none none (level 0)'
           assert_equal "$(list_methods --zl=5 a/ host:b/)" 'blake3 zstd (level 5)'
           flags="--transport=rsync --rsync-path=$(which rollsync)"
           assert_equal "$(list_methods $flags -z a/ host:b/)" 'xxh128 zstd (level 3)'
           assert_equal "$(list_methods $flags --cc=md5 --zc=zlib --zl=9 host:a/ b/)" 'md5 zlib (level 9)'"#,
    );
}

#[test]
fn debug_deltasum_prints_the_totals_of_the_search() {
    // The blocks `ebed…` and `dddd…` have the same weak sum.
    run_script(
        r#"flags="-I -B256 --transport=rsync --rsync-path=$(which rollsync)"
           seq 1000 >old; { echo new; cat old; } >new
           for arguments in '--debug=deltasum new host:copy' '-M--debug=deltasum host:new copy'; do
             cp old copy
             assert_equal "$(sync $flags $arguments | xargs)" 'total: matches=16 hash_hits=1 false_alarms=0 data=4'
           done
           printf 'd%.0s' {1..256} >new; { printf ebe; head -c 253 new; } >copy
           assert_equal "$(sync $flags --debug=deltasum new host:copy | xargs)" \
             'total: matches=0 hash_hits=1 false_alarms=1 data=256'"#,
    );
}
