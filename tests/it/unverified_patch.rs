//! A librsync delta, which has no digest, replaces its old file only on request.

use rollsync::{ErrorKind, Output, PatchOptions};

use crate::mounts::{Quirk, mount_quirky};
use crate::support::TestDirectory;

const EXPECTED_ERROR: &str = "cannot be verified, so its result does not replace the old file";

fn create_librsync_delta() -> TestDirectory {
    let directory = TestDirectory::with_delta_files(5000);
    directory.run_checked("rollsync diff -f --format librsync old new delta; cp old original");
    directory
}

#[test]
fn old_file_is_kept_under_any_path() {
    let directory = create_librsync_delta();
    directory.run_checked("ln -s old link; ln -s . here; ln -s $(which rollsync) rdiff");
    for setup in ["true", "ln old other"] {
        directory.run_checked(setup);
        for paths in [
            "old delta old",
            "old delta link",
            "link delta old",
            "old delta here/old",
            "- delta old <old",
        ] {
            directory.assert_fails(&format!("rollsync patch -f {paths}"), 1, EXPECTED_ERROR);
            directory.assert_fails(&format!("./rdiff -f patch {paths}"), 100, EXPECTED_ERROR);
        }
    }
    directory.run_checked("cmp old original");
}

#[test]
fn old_file_is_kept_with_unstable_inode_numbers() {
    for quirk in [Quirk::InodePerSpelling, Quirk::InodePerLookup] {
        let directory = create_librsync_delta();
        let Some(_mount) = mount_quirky(&directory, "m", &[Quirk::FoldCase, quirk]) else {
            return;
        };
        directory.run_checked("mkdir m/d; cp old m/d/old");
        for output in ["m/d/old", "m/d/OLD", "m/D/old"] {
            directory.assert_fails(
                &format!("rollsync patch -f m/d/old delta {output}"),
                1,
                EXPECTED_ERROR,
            );
        }
        directory.run_checked("cmp m/d/old original");
    }
}

#[test]
fn another_hard_link_or_a_copy_is_replaced() {
    create_librsync_delta().run_checked(
        "ln old link; cp -p old copy
         for output in link copy; do rollsync patch -f old delta $output; cmp $output new; done
         cmp old original",
    );
}

#[test]
fn unverified_in_place_flag_allows_replacement() {
    let directory = create_librsync_delta();
    directory.assert_fails(
        "rollsync patch --unverified-in-place old delta old",
        1,
        "use -f",
    );
    directory.run_checked("rollsync patch -f --unverified-in-place old delta old; cmp old new");
    directory.run_checked(
        "ln -s $(which rollsync) rdiff; cp original old
         ./rdiff -f --unverified-in-place patch old delta old; cmp old new",
    );
}

#[test]
fn allow_unverified_in_place_option_allows_replacement() {
    let directory = create_librsync_delta();
    let old = directory.path("old");
    let patch_in_place = |options: PatchOptions| {
        let output = Output::path(&old).overwrite(true);
        rollsync::patch(&old, &directory.path("delta"), output, &options)
    };
    let error = patch_in_place(PatchOptions::default()).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::UnverifiedInPlace));
    patch_in_place(
        PatchOptions::default()
            .allow_unverified_in_place(true)
            .max_size(1 << 20),
    )
    .unwrap();
    assert!(directory.read("old") == directory.read("new"));
}
