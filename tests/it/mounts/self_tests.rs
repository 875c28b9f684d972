//! Checks that each mount behaves as documented, so that tests on it exercise the intended fault.

use std::fs::File;
use std::io::Write;

use rustix::fs::{CWD, RenameFlags};
use rustix::io::Errno;

use super::*;
use crate::support::TestDirectory;

/// Runs `check` on a `TestDirectory` that has a file system with `quirks` at `m`.
fn run_with_quirks(quirks: &[Quirk], check: impl FnOnce(&TestDirectory)) {
    let directory = TestDirectory::new();
    if let Some(_mount) = mount_quirky(&directory, "m", quirks) {
        check(&directory);
    }
}

#[test]
fn power_loss_discards_only_unflushed_changes() {
    for file_system in FileSystem::ALL {
        let directory = TestDirectory::new();
        let Some(disk) = Disk::mount(&directory, "disk", file_system) else {
            continue;
        };
        directory.run_checked(
            "mkdir disk/d; cd disk/d; echo old > removed; echo old > changed; chmod 644 *",
        );
        disk.flush();
        directory.run_checked(
            "cd disk/d; echo kept > flushed; sync flushed .
             echo lost > unflushed; rm removed; chmod 600 changed",
        );
        disk.simulate_power_loss();
        assert_eq!(
            directory.run_checked("cd disk/d; ls; cat flushed; stat -c %a changed"),
            "changed\nflushed\nremoved\nkept\n644\n",
            "{file_system:?}"
        );
    }
}

#[test]
fn exfat_folds_case_and_is_detached_on_drop() {
    let directory = TestDirectory::new();
    let Some(mount) = mount_exfat(&directory, "usb") else {
        return;
    };
    assert_eq!(
        directory.run_checked("echo a > usb/Name; cat usb/NAME"),
        "a\n"
    );
    directory.assert_fails("ln usb/Name usb/link", 1, "ln:");
    drop(mount);
    assert_eq!(directory.run_checked("ls usb"), "");
}

#[test]
fn mount_without_quirks_passes_operations_through() {
    run_with_quirks(&[], |directory| {
        directory.run_checked(
            "mkdir -p t/d/e; seq 100000 > t/d/f; ln t/d/f t/g; ln -s d/f t/l; touch t/{1..300}
             chown -h 12:34 t/g t/l; chmod 640 t/g; touch -hd @1000.5 t/g t/l
             cp -a t m/u; mv m/u m/t; diff -r t m/t; diff -r t m.backing/t",
        );
        let stat_command = "stat -c '%N %a %h %u:%g %y' d/f g l";
        assert_eq!(
            directory.run_checked(&format!("cd m/t; {stat_command}")),
            directory.run_checked(&format!("cd t; {stat_command}"))
        );
        assert_eq!(
            directory.run_checked("[ m/t/g -ef m/t/d/f ]; rm -r m/t; ls m.backing"),
            ""
        );
    });
}

#[test]
fn quota_at_close_loses_data() {
    run_with_quirks(&[Quirk::QuotaAtClose], |directory| {
        directory.assert_fails("seq 5000 | dd of=m/f conv=fsync", 1, "closing output file");
        assert_eq!(directory.read("m/f").len() as u64, QUOTA_BYTES);
    });
}

#[test]
fn quota_at_fsync_is_reported_only_to_the_writer() {
    run_with_quirks(&[Quirk::QuotaAtFsync], |directory| {
        let mut file = File::create(directory.path("m/f")).unwrap();
        file.write_all(&[1; 5000]).unwrap();
        directory.run_checked("sync m/f");
        assert_eq!(rustix::fs::fsync(&file), Err(Errno::DQUOT));
        assert_eq!(directory.read("m/f").len() as u64, QUOTA_BYTES);
    });
}

#[test]
fn operations_fail_only_with_their_quirk() {
    let cases = [
        (
            Quirk::SequentialWrites,
            "truncate -s 9 m/f",
            "not supported",
        ),
        (
            Quirk::SequentialWrites,
            "echo x | dd of=m/f seek=1 conv=notrunc",
            "not supported",
        ),
        (Quirk::NoRenameWhileOpen, "mv m/f m/g 3>>m/f", "busy"),
        (Quirk::NoDirectoryFsync, "sync m", "Invalid argument"),
        (Quirk::NoHardLinks, "ln m/f m/g", "not permitted"),
        (
            Quirk::LinkLimit(2),
            "ln m/f m/g; ln m/f m/h",
            "Too many links",
        ),
        (Quirk::NoChown, "chgrp 5 m/f", "not permitted"),
        (Quirk::NoChmod, "chmod 600 m/f", "not permitted"),
    ];
    for (quirk, command, message) in cases {
        let script = format!("echo a > m/f; {command}");
        run_with_quirks(&[], |directory| drop(directory.run_checked(&script)));
        run_with_quirks(&[quirk], |directory| {
            directory.assert_fails(&script, 1, message)
        });
    }
}

#[test]
fn rename_flags_are_rejected() {
    run_with_quirks(&[Quirk::NoRenameFlags], |directory| {
        directory.write("m/f", b"");
        let result = rustix::fs::renameat_with(
            CWD,
            directory.path("m/f"),
            CWD,
            directory.path("m/g"),
            RenameFlags::NOREPLACE,
        );
        assert_eq!(result, Err(Errno::INVAL));
    });
}

#[test]
fn equivalent_names_resolve_to_one_entry() {
    let cases = [
        (Quirk::FoldCase, "Name", "nAME", "Name"),
        (Quirk::FoldNormalization, "\u{e9}", "e\u{301}", "\u{e9}"),
        (Quirk::StoreNfd, "\u{e9}", "\u{e9}", "e\u{301}"),
    ];
    for (quirk, first, second, stored) in cases {
        run_with_quirks(&[quirk], |directory| {
            let script = format!("cd m; echo a > {first}; echo b >> {second}; ls; cat {first}");
            assert_eq!(directory.run_checked(&script), format!("{stored}\na\nb\n"));
        });
    }
}

#[test]
fn inode_numbers_vary_with_their_quirk() {
    let script = "touch m/f; stat -c %i m/f m/f m/F | uniq | wc -l";
    let cases: [(&[Quirk], &str); 3] = [
        (&[Quirk::FoldCase], "1\n"),
        (&[Quirk::FoldCase, Quirk::InodePerSpelling], "2\n"),
        (&[Quirk::FoldCase, Quirk::InodePerLookup], "3\n"),
    ];
    for (quirks, expected) in cases {
        run_with_quirks(quirks, |directory| {
            assert_eq!(directory.run_checked(script), expected)
        });
    }
}

#[test]
fn utime_omit_is_ignored() {
    run_with_quirks(&[Quirk::IgnoreUtimeOmit], |directory| {
        let script = "touch -d @1000 m/f; touch -m -d @2000 m/f; stat -c %Y m/f";
        assert_eq!(directory.run_checked(script), "1000\n");
    });
}
