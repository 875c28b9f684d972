//! `mirror diff`, and the suggestions for the commands of other backup tools.

use std::collections::BTreeMap;

use rollsync::mirror::{ChangeKind, PushOptions};
use rollsync::sync::Kind;
use serde_json::json;

use super::scenario::{Command, create_store};
use super::{run_script_in, run_with_store};
use crate::support::TestDirectory;

#[test]
fn each_kind_of_change_is_listed() {
    let directory = run_with_store(
        r#"push_tree() { find t -exec touch -hd @1000 {} +; touch -d @$1 t/time; mirror push t t; }
           mkdir -p t/{gone,to_file}; touch t/{gone/inner,to_file/inner,to_directory,mode,time,same}; ln -s a t/link
           generate_bytes 200K >t/edited; echo short >t/grown; push_tree 1000
           rm -r t/{gone,to_file,to_directory}; mkdir t/to_directory; touch t/{to_file,to_directory/inner,$'new\nline'}
           ln -sf b t/link; chmod 600 t/mode; corrupt_byte t/edited 100000; echo more >>t/grown; push_tree 2000
           assert_fails 1 'no t@3' mirror diff t@1 t@3"#,
    );
    let expected = r"modified  edited
modified  grown
modified  link
metadata  mode  (permissions)
added     new\nline
metadata  time  (time)
removed   gone/
removed   gone/inner
type      to_directory  (file -> directory)
added     to_directory/inner
type      to_file  (directory -> file)
removed   to_file/inner
t@1 to t@2: 2 added, 3 removed, 3 modified, 2 changed in type, 2 only in metadata";
    assert_eq!(
        directory.run_checked("rollsync mirror diff t@1 t").trim(),
        expected
    );

    let change = directory.run_json("rollsync mirror --json diff t@1 t@2 | sed -n 2p");
    assert_eq!(change["change"], "modified");
    assert_eq!(change["differences"], json!(["content", "size"]));
    assert_eq!([&change["old"]["bytes"], &change["new"]["bytes"]], [6, 11]);
    let summary = directory.run_json("rollsync mirror --json diff t@2 t@2");
    assert_eq!(summary["modified"], 0);
}

#[test]
fn content_in_different_pieces_is_compared_exactly() {
    // `shifted` reuses the blocks of `body`. The other versions are pushed without seeing those.
    run_script_in(
        &TestDirectory::in_memory(),
        r#"push_file() { touch -d @1000 file; mirror push $1 file; }
           mirror init --replicas 1 a=a; cp -a a empty
           generate_bytes 3M >body; cp body file; push_file body; cat <(echo head) body >file; push_file shifted
           mv a first; mv empty a; push_file aligned; corrupt_byte file 2000000; push_file edited
           cp -a first/. a
           assert_equal "$(mirror diff shifted aligned | wc -l)" 1
           mirror diff shifted edited | grep '^modified  file'
           for pack in $(find a/packs -size +1000k); do
             dd if=/dev/zero of=$pack bs=20000 seek=10 count=30 conv=notrunc
           done
           assert_fails 1 'file: cannot compare' mirror diff shifted aligned"#,
    );
}

/// The type and content of each path in a random tree. The names test the order of the file list.
fn generate_tree(rng: &mut fastrand::Rng, prefix: &str, tree: &mut BTreeMap<String, (Kind, u8)>) {
    for name in ["!", "a", "a.b", "a0", "b"] {
        let path = format!("{prefix}{name}");
        match rng.u8(..4) {
            0 => {}
            1 if prefix.len() < 6 => {
                generate_tree(rng, &format!("{path}/"), tree);
                tree.insert(path, (Kind::Directory, 0));
            }
            _ => drop(tree.insert(path, (Kind::File, rng.u8(..2)))),
        }
    }
}

#[test]
fn random_trees_differ_as_their_models_do() {
    let store = create_store(&[Command::Init]);
    let mirrors = store.open_mirrors().unwrap();
    let rng = &mut fastrand::Rng::with_seed(1);
    let mut old_tree = BTreeMap::new();
    for number in 1..=30 {
        let mut tree = BTreeMap::new();
        generate_tree(rng, "", &mut tree);
        let root = store.path(&format!("tree{number}"));
        std::fs::create_dir(&root).unwrap();
        for (path, &(kind, byte)) in &tree {
            match kind {
                Kind::Directory => std::fs::create_dir(root.join(path)).unwrap(),
                _ => std::fs::write(root.join(path), [byte]).unwrap(),
            }
        }
        mirrors
            .push("t", &root, &PushOptions::default(), |_| {})
            .unwrap();
        if number > 1 {
            let mut changes = Vec::new();
            let result = mirrors.diff(&format!("t@{}", number - 1), "t", |change| {
                changes.push((
                    String::from_utf8(change.path().into()).unwrap(),
                    change.kind,
                ));
            });
            result.unwrap();
            changes.retain(|change| change.1 != ChangeKind::MetadataChanged);
            changes.sort_by(|left, right| left.0.cmp(&right.0));
            assert_eq!(changes, list_expected_changes(&old_tree, &tree));
        }
        old_tree = tree;
    }
}

fn list_expected_changes(
    old: &BTreeMap<String, (Kind, u8)>,
    new: &BTreeMap<String, (Kind, u8)>,
) -> Vec<(String, ChangeKind)> {
    let paths = std::collections::BTreeSet::from_iter(old.keys().chain(new.keys()));
    let classify_path = |path: &String| {
        let kind = match (old.get(path), new.get(path)) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Removed,
            (Some(old), Some(new)) if old.0 != new.0 => ChangeKind::TypeChanged,
            (old, new) if old != new => ChangeKind::Modified,
            _ => return None,
        };
        Some((path.clone(), kind))
    };
    paths.into_iter().filter_map(classify_path).collect()
}

#[test]
fn backup_and_restore_suggest_push_and_pull() {
    let directory = TestDirectory::in_memory();
    for prefix in ["rollsync", "rollsync mirror", "rollsync --json mirror"] {
        directory.assert_fails(&format!("{prefix} backup a"), 2, "rollsync mirror push");
        directory.assert_fails(&format!("{prefix} restore a b"), 2, "rollsync mirror pull");
    }
}
