//! In sync's receiver and transports, only the writer modifies the destination or knows of
//! `--dry-run`.

use std::collections::BTreeSet;

use crate::support::list_project_files;

const WRITER_DIRECTORY: &str = "src/sync/receiver/writer";
/// The receiver, and the receiving half of each transport.
const CHECKED_PATHS: [&str; 5] = [
    "src/sync/receiver",
    "src/sync/transport/archive",
    "src/sync/transport/local.rs",
    "src/sync/transport/native/receiver",
    "src/sync/transport/rsync/receiver",
];
/// The option, and the calls that create, rename, delete or change an entry.
const RESTRICTED_NAMES: [&str; 12] = [
    "dry_run",
    "linkat",
    "mkdirat",
    "mknodat",
    "openat",
    "renameat",
    "set_mode",
    "set_mtime",
    "set_owner",
    "set_xattr",
    "symlinkat",
    "unlinkat",
];

/// Returns the restricted names that occur as identifiers in `source`.
fn find_restricted_names(source: &str) -> Vec<&'static str> {
    let identifiers: Vec<&str> = source
        .split(|character: char| !character.is_alphanumeric() && character != '_')
        .collect();
    let names = RESTRICTED_NAMES.into_iter();
    names.filter(|name| identifiers.contains(name)).collect()
}

#[test]
fn only_the_writer_modifies_the_destination() {
    let mut writer_source = String::new();
    let mut matched_paths = BTreeSet::new();
    for path in list_project_files("src/sync", "rs") {
        let source = std::fs::read_to_string(&path).unwrap();
        let path = path.to_str().unwrap();
        if path.contains(WRITER_DIRECTORY) {
            writer_source += &source;
        } else if let Some(checked) = CHECKED_PATHS
            .into_iter()
            .find(|checked| path.contains(checked))
        {
            matched_paths.insert(checked);
            let names = find_restricted_names(&source);
            assert!(names.is_empty(), "{path} uses {names:?}");
        }
    }
    assert_eq!(matched_paths, BTreeSet::from(CHECKED_PATHS));
    // A name that the writer does not use has been renamed, and would no longer be checked.
    assert_eq!(find_restricted_names(&writer_source), RESTRICTED_NAMES);
}
