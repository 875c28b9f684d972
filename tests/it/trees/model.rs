//! Random trees, and snapshots of real ones to compare.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use fastrand::Rng;

use crate::support::generate_seeded_bytes;

/// These names sort differently as components and within paths.
const NAMES: [&str; 6] = ["a", "a-b", "a.c", "ab", "b", "\u{e9} \n"];

/// Describes the type, content, mode, mtime and hard links of every entry at or below `root`.
pub fn take_snapshot(root: &Path) -> BTreeMap<PathBuf, String> {
    let mut first_names = HashMap::new();
    let entries = walkdir::WalkDir::new(root).sort_by_file_name().into_iter();
    let describe_entry = |entry: Result<walkdir::DirEntry, _>| {
        let path = entry.unwrap().into_path();
        let relative_path = path.strip_prefix(root).unwrap().to_owned();
        let metadata = path.symlink_metadata().unwrap();
        let content = if metadata.is_file() {
            let first_name = (first_names.entry(metadata.ino())).or_insert(relative_path.clone());
            format!("{} {first_name:?}", blake3::hash(&fs::read(&path).unwrap()))
        } else {
            format!("{:?}", path.read_link().ok())
        };
        let mtime = metadata.modified().unwrap();
        (
            relative_path,
            format!("{:o} {mtime:?} {content}", metadata.mode()),
        )
    };
    entries.map(describe_entry).collect()
}

#[track_caller]
pub fn assert_same_tree(actual: &Path, expected: &Path, context: &str) {
    let [actual, expected] = [actual, expected].map(take_snapshot);
    for path in actual.keys().chain(expected.keys()) {
        assert_eq!(actual.get(path), expected.get(path), "{context}: {path:?}");
    }
}

/// Creates a random tree. Names and contents come from small sets, so any two such trees have
/// renames, swaps, copies, edits and type changes between them.
pub fn create_random_tree(root: &Path, seed: u64) {
    fill_directory(root, 0, &mut Vec::new(), &mut Rng::with_seed(seed));
}

fn fill_directory(directory: &Path, depth: u32, files: &mut Vec<PathBuf>, rng: &mut Rng) {
    fs::create_dir(directory).unwrap();
    for path in NAMES.map(|name| directory.join(name)) {
        match rng.u32(..12) {
            0..3 if depth < 2 => fill_directory(&path, depth + 1, files, rng),
            3 => symlink(rng.choice(["a", "..", "/missing"]).unwrap(), path).unwrap(),
            4 | 5 if !files.is_empty() => {
                fs::hard_link(rng.choice(&*files).unwrap(), path).unwrap()
            }
            6..10 => {
                fs::write(&path, generate_content(rng)).unwrap();
                set_random_metadata(&path, [0o644, 0o755, 0o400], rng);
                files.push(path);
            }
            _ => {}
        }
    }
    set_random_metadata(directory, [0o755, 0o700, 0o1777], rng);
}

fn generate_content(rng: &mut Rng) -> Vec<u8> {
    let len = rng.choice([0, 1, 3000, 3000, 3000, 70_000]).unwrap();
    let mut content = generate_seeded_bytes(rng.u64(..2), len);
    match rng.u32(..12) {
        0 | 1 => content.insert(len / 2, rng.u8(..)),
        2 => content.resize(len + 600_000, 0),
        _ => {}
    }
    content
}

fn set_random_metadata(path: &Path, modes: [u32; 3], rng: &mut Rng) {
    let offset = Duration::new(
        rng.choice([1, 1_700_000_000]).unwrap(),
        rng.u32(..2) * 999_999_999,
    );
    File::open(path)
        .unwrap()
        .set_modified(UNIX_EPOCH + offset)
        .unwrap();
    fs::set_permissions(path, Permissions::from_mode(rng.choice(modes).unwrap())).unwrap();
}
