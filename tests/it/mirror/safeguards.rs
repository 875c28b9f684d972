//! Commands that could lock the user out of a store, or leave it unusable.

use super::{run_script_in, run_with_store};
use crate::support::TestDirectory;

#[test]
fn forced_pull_keeps_the_configuration_and_the_passphrase_file() {
    run_script_in(
        &TestDirectory::in_memory(),
        r#"mkdir home; cd home; echo old >secret; echo 1 >f; m() { mirror --passphrase-file secret "$@"; }
           m init a=../a b=../b; m push home .
           ROLLSYNC_NEW_PASSPHRASE=new m passphrase; echo new >secret; echo '# mine' >>mirrors.toml; echo 2 >f
           m pull -f home .
           assert_equal "$(cat secret f | xargs)" 'new 1'; grep -q mine mirrors.toml"#,
    );
}

#[test]
fn forced_pull_refuses_a_destination_that_the_store_needs() {
    run_script_in(
        &TestDirectory::in_memory(),
        r#"echo words >secret; m() { mirror --passphrase-file secret "$@"; }
           mkdir -p t/layout; echo x >t/layout/current; echo 1 >t/secret; ln -s secret link
           m init a=a b=b; m push t t; m push f t/secret; cp -a b b.saved
           for destination in secret link mirrors.toml b/layout/current; do
               assert_fails 1 'which the store needs' m pull -f f $destination
           done
           for destination in b b/packs/new; do
               assert_fails 1 'which the store needs' m pull -f t $destination
           done
           assert_fails 1 'which the store needs' m pull -f --path secret t secret
           m pull -f f . || true
           assert_equal "$(cat secret)" words; diff -r b b.saved
           m pull -f t b/restored; diff -r t b/restored; m verify"#,
    );
}

#[test]
fn add_needs_a_host_that_works() {
    run_with_store(
        r#"echo 1 >f; mirror push f f; mkdir away; mv a b c d away/
           assert_fails 1 'needs one that works' mirror add a=a; test ! -e a"#,
    );
}

#[test]
fn prune_and_repair_are_retried_if_the_hosts_change() {
    // The remote shell runs after the command has read its configuration.
    run_with_store(
        r#"mirror add e=host:$PWD/e; echo 1 >f; mirror push f f
           printf '#!/bin/sh\nmkdir $NEW.once 2>/dev/null && rollsync mirror add $NEW=$NEW >&2 </dev/null\nexec $RSYNC_RSH "$@"\n' >shell; chmod +x shell
           NEW=g mirror -e ./shell prune 2>errors; grep -q 'hosts were changed during the prune' errors
           NEW=h mirror -e ./shell repair 2>errors; grep -q 'hosts were changed during the repair' errors
           mirror verify"#,
    );
}
