//! Seeded random trees. Creating them requires root, extended attributes and ACLs.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use fastrand::Rng;
use rustix::fs::{AtFlags, CWD, FileType, Mode, Timespec, Timestamps, XattrFlags};

use crate::support::generate_seeded_bytes;

pub const NAMES: [&str; 10] = [
    "a", "b", "c.o", "d.txt", "a.b", "ab", "sub", "x y", ".dot", "lib",
];

/// The specification of a tree. A directory sorts before its entries.
pub type Tree = BTreeMap<PathBuf, Node>;

#[derive(Clone)]
pub struct Node {
    pub kind: NodeKind,
    mode: u32,
    uid: u32,
    gid: u32,
    mtime: i64,
    xattr_value: Option<u8>,
    acl_uid: Option<u32>,
}

#[derive(Clone, PartialEq)]
pub enum NodeKind {
    Directory,
    File(Vec<u8>),
    HardLink(PathBuf),
    Symlink(String),
    Fifo,
    Device(u32),
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Node {
    pub fn new(rng: &mut Rng, kind: NodeKind) -> Self {
        let modes: &[u32] = if kind == NodeKind::Directory {
            &[0o755, 0o755, 0o750, 0o2775, 0o700]
        } else {
            &[0o644, 0o644, 0o600, 0o755, 0o444]
        };
        let mut pick_id = || pick(rng, &[0, 0, 0, 1, 4321]);
        Self {
            uid: pick_id(),
            gid: pick_id(),
            mode: pick(rng, modes),
            mtime: 1_600_000_000 + rng.i64(..4).rem_euclid(4) * 100,
            xattr_value: (rng.u8(..6) == 0).then(|| rng.u8(..3)),
            acl_uid: (rng.u8(..10) == 0).then(|| rng.u32(1..4)),
            kind,
        }
    }
}

fn generate_kind(rng: &mut Rng, tree: &Tree, depth: usize) -> NodeKind {
    let files: Vec<_> = tree
        .iter()
        .filter(|(_, node)| matches!(node.kind, NodeKind::File(_)))
        .map(|(path, _)| path)
        .collect();
    match rng.u8(..24) {
        0..8 if depth < 3 => NodeKind::Directory,
        8 | 9 => NodeKind::Symlink(pick(rng, &["a", "d.txt", "../nowhere", "lib"]).into()),
        10 | 11 if !files.is_empty() => NodeKind::HardLink(pick(rng, &files).clone()),
        12 => NodeKind::Fifo,
        13 => NodeKind::Device(rng.u32(3..6)),
        _ => {
            let len = if rng.u8(..60) == 0 {
                1_200_000
            } else {
                pick(rng, &[0, 10, 10, 300, 5000, 40_000])
            };
            NodeKind::File(generate_seeded_bytes(rng.u64(..4), len))
        }
    }
}

fn add_random_entries(rng: &mut Rng, tree: &mut Tree, parent: &Path, max_count: usize) {
    for _ in 0..rng.usize(..=max_count) {
        let path = parent.join(pick(rng, &NAMES));
        if !tree.contains_key(&path) {
            let kind = generate_kind(rng, tree, parent.iter().count());
            let is_directory = kind == NodeKind::Directory;
            tree.insert(path.clone(), Node::new(rng, kind));
            if is_directory {
                add_random_entries(rng, tree, &path, 5);
            }
        }
    }
}

pub fn generate_tree(rng: &mut Rng) -> Tree {
    let mut tree = Tree::from([(PathBuf::new(), Node::new(rng, NodeKind::Directory))]);
    add_random_entries(rng, &mut tree, Path::new(""), 14);
    tree
}

/// Returns a copy of `tree` with some entries removed, changed or added.
pub fn mutate_tree(rng: &mut Rng, tree: &Tree, changes_types: bool) -> Tree {
    let mut mutated_tree = Tree::new();
    for (path, node) in tree {
        let has_parent = path.parent().is_none_or(|parent| {
            mutated_tree
                .get(parent)
                .is_some_and(|parent: &Node| parent.kind == NodeKind::Directory)
        });
        let mut node = node.clone();
        let random_node = Node::new(rng, node.kind.clone());
        match (rng.u8(..20), &mut node.kind) {
            _ if !has_parent => continue,
            (0 | 1, _) if path.parent().is_some() => continue,
            (2, _)
                if path.parent().is_some() && changes_types && !path.ends_with(".rsync-filter") =>
            {
                let kind = generate_kind(rng, &mutated_tree, 0);
                node = Node::new(rng, kind);
            }
            (3 | 4, _) => node.mtime = random_node.mtime,
            (5, _) => node.mode = random_node.mode,
            (6, _) => node = random_node,
            (7 | 8, NodeKind::File(bytes)) if !path.ends_with(".rsync-filter") => {
                let offset = rng.usize(..=bytes.len());
                bytes.splice(offset..bytes.len().min(offset + rng.usize(..3)), *b"!");
                node.mtime = random_node.mtime;
            }
            _ => {}
        }
        mutated_tree.insert(path.clone(), node);
    }
    for path in mutated_tree
        .iter()
        .filter(|(_, node)| node.kind == NodeKind::Directory)
        .map(|(path, _)| path.clone())
        .collect::<Vec<_>>()
    {
        add_random_entries(rng, &mut mutated_tree, &path, 1);
    }
    let get_discriminant = |node: &Node| std::mem::discriminant(&node.kind);
    let retyped_paths = mutated_tree.iter().filter(|(path, node)| {
        tree.get(*path)
            .is_some_and(|old| get_discriminant(old) != get_discriminant(node))
    });
    let retyped_paths: Vec<_> = retyped_paths.map(|(path, _)| path.clone()).collect();
    mutated_tree.retain(|path, _| {
        changes_types || !retyped_paths.iter().any(|prefix| path.starts_with(prefix))
    });
    mutated_tree
}

/// Returns `tree` with copies in place of the hard links that `source` does not have identically.
/// rsync changes metadata through such links, and rollsync does not.
pub fn retain_shared_links(tree: Tree, source: Option<&Tree>) -> Tree {
    let list_links = |tree: &Tree, target: &NodeKind| {
        tree.iter()
            .filter(|(_, node)| node.kind == *target)
            .map(|(path, _)| path.clone())
            .collect::<Vec<_>>()
    };
    let entries = tree.iter().filter_map(|(path, node)| match &node.kind {
        NodeKind::HardLink(target)
            if source.is_none_or(|source| {
                list_links(source, &node.kind) != list_links(&tree, &node.kind)
            }) =>
        {
            Some((
                path.clone(),
                tree.get(target)
                    .filter(|target| matches!(target.kind, NodeKind::File(_)))?
                    .clone(),
            ))
        }
        _ => Some((path.clone(), node.clone())),
    });
    entries.collect()
}

pub fn create_tree(tree: &Tree, root: &Path) {
    let list_inodes = || {
        tree.iter()
            .filter(|(_, node)| !matches!(node.kind, NodeKind::HardLink(_)))
            .map(|(path, node)| (root.join(path), node))
    };
    for (path, node) in list_inodes() {
        let create_node = |file_type, device| {
            Ok(rustix::fs::mknodat(
                CWD,
                &path,
                file_type,
                Mode::RUSR,
                device,
            )?)
        };
        match &node.kind {
            NodeKind::Directory => fs::create_dir_all(&path),
            NodeKind::File(bytes) => fs::write(&path, bytes),
            NodeKind::Symlink(target) => symlink(target, &path),
            NodeKind::Fifo => create_node(FileType::Fifo, 0),
            NodeKind::Device(minor) => {
                create_node(FileType::CharacterDevice, rustix::fs::makedev(1, *minor))
            }
            NodeKind::HardLink(_) => unreachable!(),
        }
        .unwrap();
    }
    for (path, node) in tree {
        if let NodeKind::HardLink(target) = &node.kind
            && tree
                .get(target)
                .is_some_and(|target| matches!(target.kind, NodeKind::File(_)))
        {
            fs::hard_link(root.join(target), root.join(path)).unwrap();
        }
    }
    for (path, node) in list_inodes().rev() {
        set_metadata(&path, node);
    }
}

fn set_metadata(path: &Path, node: &Node) {
    lchown(path, Some(node.uid), Some(node.gid)).unwrap();
    if matches!(node.kind, NodeKind::File(_) | NodeKind::Directory) {
        let set_xattr = |name: &str, value: &[u8]| {
            rustix::fs::setxattr(path, name, value, XattrFlags::empty()).unwrap();
        };
        if let Some(value) = node.xattr_value {
            set_xattr(&format!("user.n{}", value / 2), &[value]);
        }
        if let Some(user) = node.acl_uid {
            let entries = [
                (1_u16, 6_u16, u32::MAX),
                (2, 4, user),
                (4, 4, u32::MAX),
                (0x10, 6, u32::MAX),
                (0x20, 0, u32::MAX),
            ];
            let entries = entries.map(|(tag, permissions, id)| {
                [
                    &tag.to_le_bytes()[..],
                    &permissions.to_le_bytes(),
                    &id.to_le_bytes(),
                ]
                .concat()
            });
            set_xattr(
                "system.posix_acl_access",
                &[&2_u32.to_le_bytes()[..], &entries.concat()].concat(),
            );
        }
    }
    if !matches!(node.kind, NodeKind::Symlink(_)) {
        fs::set_permissions(path, fs::Permissions::from_mode(node.mode)).unwrap();
    }
    let mtime = Timespec {
        tv_sec: node.mtime,
        tv_nsec: node.mtime % 1000 * 1001,
    };
    rustix::fs::utimensat(
        CWD,
        path,
        &Timestamps {
            last_access: mtime,
            last_modification: mtime,
        },
        AtFlags::SYMLINK_NOFOLLOW,
    )
    .unwrap();
}
