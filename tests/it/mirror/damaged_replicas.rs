//! No command relies on a replica that it has not verified.

use super::run_script_in;
use crate::support::TestDirectory;

#[test]
fn prune_keeps_a_surplus_replica_if_the_assigned_ones_are_corrupt() {
    for (setup, corrupt_hosts) in [
        (
            "mirror init a=a b=b; mirror push t t
             sed -i 's/replicas = 2/replicas = 1/; s/generation = 1/generation = 2/' mirrors.toml; mirror repair",
            "b",
        ),
        ("mirror init --replicas 1 a=a; mirror push t t; mirror add b=b; mirror repair", "b"),
        ("mirror init a=a b=b; mirror push t t; mirror add c=c; mirror repair", "b c"),
    ] {
        run_script_in(
            &TestDirectory::in_memory(),
            &format!(
                r#"mkdir t; generate_bytes 200k | split -b 2k - t/
                   {setup}
                   for host in {corrupt_hosts}; do for pack in $host/packs/*; do
                       IFS=- read -r _ header_len manifest_len _ <<<"$pack"
                       dd if=/dev/zero of=$pack bs=1 seek=$((header_len + manifest_len)) count=$(($(stat -c %s $pack) - header_len - manifest_len)) conv=notrunc status=none
                   done; done
                   mirror prune --compact; mirror pull t out; diff -r t out"#
            ),
        );
    }
}

#[test]
fn stream_push_uploads_a_block_whose_replicas_are_corrupt() {
    run_script_in(
        &TestDirectory::in_memory(),
        r#"mirror init --replicas 1 a=a; generate_bytes 1M >f; mirror push f f; corrupt_byte a/packs/* 50000
           mirror push f -- cat f; mirror pull f@2 - | cmp - f"#,
    );
}
