//! The kinds of the library's errors.

use rollsync::mirror::{Access, ErrorKind, Mirrors, PullOptions};

use crate::support::TestDirectory;

#[test]
fn pull_of_a_missing_path_is_not_found() {
    let directory = TestDirectory::new();
    directory.run_checked("mkdir tree; touch tree/file; rollsync mirror init a=$PWD/a b=$PWD/b; rollsync mirror push tree tree");
    let mirrors = Mirrors::open(&directory.path("mirrors.toml"), &Access::default()).unwrap();
    let mut options = PullOptions::default();
    options.inside = Some("absent".into());
    let error = mirrors
        .pull("tree", &directory.path("output"), &options, |_| {})
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound, "{error}");
}
