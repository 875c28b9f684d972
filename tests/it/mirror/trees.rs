//! Pushes and pulls of arbitrary trees, with the name `t`.

use rollsync::mirror::{PullOptions, PushOptions, Pushed};

use super::memory_store::MemoryStore;
use crate::fault_injection::{Tree, read_tree, write_tree};

/// Returns a tree whose only file is `file`.
pub fn make_tree(content: &[u8]) -> Tree {
    Tree::from([("file".into(), content.into())])
}

pub fn push_tree(store: &MemoryStore, tree: &Tree) -> Pushed {
    let path = store.path("source");
    let _ = std::fs::remove_dir_all(&path);
    write_tree(&path, tree, 1);
    let mirrors = store.open_mirrors().unwrap();
    mirrors
        .push("t", &path, &PushOptions::default(), |_| {})
        .unwrap()
}

/// Returns the number of bytes that a push of `tree` adds to all hosts together.
pub fn measure_growth(store: &MemoryStore, tree: &Tree) -> usize {
    let old_len = store.get_total_len();
    push_tree(store, tree);
    store.get_total_len().saturating_sub(old_len)
}

#[track_caller]
pub fn assert_restores(store: &MemoryStore, version: &str, expected: &Tree) {
    let path = store.path("output");
    let mirrors = store.open_mirrors().unwrap();
    let pulled = mirrors.pull(version, &path, &PullOptions::default(), |_| {});
    assert_eq!(pulled.unwrap().failures, 0, "{version}");
    assert!(read_tree(&path) == *expected, "{version} differs");
    std::fs::remove_dir_all(path).unwrap();
}

/// Forgets the versions of `t` with these `numbers`.
pub fn forget_numbers(store: &MemoryStore, numbers: impl IntoIterator<Item = u64>) {
    let versions = Vec::from_iter(numbers.into_iter().map(|number| format!("t@{number}")));
    store.open_mirrors().unwrap().forget(&versions).unwrap();
}
