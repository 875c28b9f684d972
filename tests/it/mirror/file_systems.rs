//! Directory hosts on file systems other than ext4, and after power loss.

use super::run_script_in;
use crate::mounts::{Disk, FileSystem, Quirk, mount_exfat, mount_quirky};
use crate::support::TestDirectory;

/// Runs every command on hosts in `m`, with two version names that differ only in case.
const ALL_COMMANDS: &str = r#"
    mkdir -p m/a/packs; mirror init a=m/a b=m/b
    generate_bytes 300k >upper; generate_bytes 300k >lower; mirror push Site upper; mirror push site lower; mirror push site upper
    assert_equal "$(mirror list | awk 'NR > 1 { print $1 }' | xargs)" 'Site@1 site@1 site@2'
    corrupt_byte m/a/manifests/Site@* 9; mirror add c=m/c; mirror remove b; mirror repair
    mirror forget site@2; mirror prune; mirror verify --deep
    mirror pull Site out-upper; cmp upper out-upper
    mirror pull site out-lower; cmp lower out-lower
    assert_equal "$(find m -name '.rollsync-*')" ''"#;

#[test]
fn hosts_work_on_exfat() {
    let directory = TestDirectory::new();
    if let Some(_mount) = mount_exfat(&directory, "m") {
        run_script_in(&directory, ALL_COMMANDS);
        run_script_in(
            &directory,
            "assert_fails 1 'already holds the host a' mirror add d=m/A",
        );
    }
}

#[test]
fn hosts_work_on_a_network_mount() {
    let directory = TestDirectory::new();
    let quirks = [
        Quirk::FoldCase,
        Quirk::NoChmod,
        Quirk::NoChown,
        Quirk::NoDirectoryFsync,
        Quirk::NoHardLinks,
        Quirk::NoRenameFlags,
        Quirk::NoRenameWhileOpen,
    ];
    if let Some(_mount) = mount_quirky(&directory, "m", &quirks) {
        run_script_in(&directory, ALL_COMMANDS);
    }
}

#[test]
fn deferred_write_error_fails_the_push() {
    for quirk in [Quirk::QuotaAtClose, Quirk::QuotaAtFsync] {
        let directory = TestDirectory::new();
        if let Some(_mount) = mount_quirky(&directory, "m", &[quirk]) {
            run_script_in(
                &directory,
                r#"mirror init a=m/a b=b; generate_bytes 100k >f
                   assert_fails 1 'host a .*quota' mirror push f f
                   assert_equal "$(ls -A m/a/packs)$(mirror list --json)" ''"#,
            );
        }
    }
}

#[test]
fn data_written_or_reused_by_a_command_is_durable() {
    for file_system in FileSystem::ALL {
        let directory = TestDirectory::new();
        let Some(disk) = Disk::mount(&directory, "disk", file_system) else {
            continue;
        };
        for (commands, check) in [
            (
                "mkdir -p disk/unflushed/a; mirror init a=disk/unflushed/a b=disk/new/deep/b",
                "mirror verify",
            ),
            (
                "generate_bytes 300k >f; mirror push f f",
                "mirror verify --deep; mirror pull f out; cmp f out",
            ),
            // Packs that exist but were never flushed.
            (
                "mirror init --config other a=a b=b; generate_bytes 300k >g; mirror --config other push g g
                 cp a/packs/* disk/unflushed/a/packs; cp b/packs/* disk/new/deep/b/packs
                 assert_equal $(get_json_number uploaded_blocks push --quick g g) 0",
                "mirror verify --deep; mirror pull -f g out; cmp g out",
            ),
            ("mirror forget f@1", "assert_fails 1 forgotten mirror pull f@1 out"),
            (
                "mirror add c=disk/c; mirror remove a; mirror repair; mirror prune",
                "mirror verify --deep; assert_equal $(get_json_number unused_bytes status) 0",
            ),
        ] {
            run_script_in(&directory, commands);
            disk.simulate_power_loss();
            run_script_in(&directory, check);
        }
    }
}
