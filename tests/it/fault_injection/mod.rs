//! Seeded rounds that inject a fault at a random point. After each fault, every file must have its
//! old or its new content, and a second run must complete the job and leave no other files.
//!
//! `FAULT_ROUNDS` sets the number of rounds of each test, and `FAULT_SEED` the first seed.

mod patch;
mod relay;
mod round;
mod sync;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// The regular files under a directory.
pub type Tree = BTreeMap<PathBuf, Vec<u8>>;

pub fn get_default_seeds() -> Range<u64> {
    get_seeds(4)
}

/// Returns `FAULT_ROUNDS` seeds, or `default_count` if it is unset, starting at `FAULT_SEED`.
pub fn get_seeds(default_count: u64) -> Range<u64> {
    let read_variable = |name| {
        std::env::var(name)
            .ok()
            .map(|text| text.parse().expect(name))
    };
    let first_seed = read_variable("FAULT_SEED").unwrap_or(0);
    first_seed..first_seed + read_variable("FAULT_ROUNDS").unwrap_or(default_count)
}

pub fn read_tree(root: &Path) -> Tree {
    let entries = walkdir::WalkDir::new(root).into_iter().map(Result::unwrap);
    let files = entries.filter(|entry| entry.file_type().is_file());
    files
        .map(|entry| {
            (
                entry.path().strip_prefix(root).unwrap().into(),
                fs::read(entry.path()).unwrap(),
            )
        })
        .collect()
}

pub fn write_tree(root: &Path, tree: &Tree, mtime_seconds: u64) {
    fs::create_dir_all(root).unwrap();
    for (name, content) in tree {
        let path = root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut file = File::create(path).unwrap();
        file.write_all(content).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(mtime_seconds))
            .unwrap();
    }
}
