//! Lists two trees with sync's sender, and merges their paths.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::Metadata;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use foldhash::HashSet;

use crate::error::{Error, ErrorKind, FileKind, Result};
use crate::format::Decoder;
use crate::fs::{AccessInfo, Input, Kind};
use crate::sync::transport::archive::list_items;
use crate::sync::{Event, Item};
use crate::tree::paths::{Paths, ROOT, STAGING_NAME};
use crate::tree::root::{OpenParent, TreeRoot, convert_problem, resolve_user_path};
use crate::tree::scan::Scan;

pub(super) const OLD_SIDE: usize = 0;
pub(super) const NEW_SIDE: usize = 1;
const READABLE_BY_ALL: u32 = 0o044;

/// The union of the paths of both trees.
pub(super) struct Listing {
    pub(super) paths: Paths,
    /// For each of `paths`, what each side has there.
    entries: Vec<[Option<ListedEntry>; 2]>,
    /// The total length of the old tree's files.
    pub(super) old_len: u64,
    pub(super) skipped_paths: Vec<PathBuf>,
}

#[derive(Clone, Copy)]
struct ListedEntry {
    kind: Kind,
    mode: u32,
    group: Option<u32>,
}

impl Listing {
    /// Lists `roots`, which are indexed by side, without the file that has `output_metadata`.
    pub(super) fn from_trees(
        roots: [&Path; 2],
        output_metadata: Option<&Metadata>,
    ) -> Result<Self> {
        // A zero byte in place of each slash gives the order of `Paths`.
        let mut merged = BTreeMap::<Vec<u8>, [Option<ListedEntry>; 2]>::new();
        let mut old_len = 0_u64;
        let mut skipped_paths = Vec::new();
        let mut output_paths = Vec::new();
        for (side, root) in roots.into_iter().enumerate() {
            list_root(root, |item| {
                if item.kind.is_device() || item.kind == Kind::Socket {
                    return skipped_paths.push(root.join(OsStr::from_bytes(&item.path)));
                }
                if output_metadata.is_some_and(|output| is_same_file(root, &item, output)) {
                    return output_paths.push(root.join(OsStr::from_bytes(&item.path)));
                }
                if (side, item.kind) == (OLD_SIDE, Kind::File) {
                    old_len = old_len.saturating_add(item.len);
                }
                let key = match &item.path[..] {
                    b"." => Vec::new(),
                    path => replace_byte(path, b'/', 0),
                };
                merged.entry(key).or_default()[side] = Some(ListedEntry {
                    kind: item.kind,
                    mode: item.mode,
                    group: item.group,
                });
            })?;
        }
        (output_paths.iter()).try_for_each(|path| check_replaceable(path))?;
        let mut paths = Paths::new();
        for (key, sides) in merged.iter().skip(1) {
            let names = key.split(|&byte| byte == 0);
            let (depth, name) = (1..).zip(names).last().unwrap_or_default();
            paths.push(depth, name).map_err(|reason| {
                let root = roots[usize::from(sides[OLD_SIDE].is_none())];
                let path = root.join(OsStr::from_bytes(&replace_byte(key, 0, b'/')));
                if key == STAGING_NAME {
                    Error::at(&path, ErrorKind::UnfinishedPatch)
                } else {
                    Error::at(&path, io::Error::other(reason))
                }
            })?;
        }
        Ok(Self {
            paths,
            entries: merged.into_values().collect(),
            old_len,
            skipped_paths,
        })
    }

    pub(super) fn has_entry(&self, side: usize, index: usize) -> bool {
        self.entries[index][side].is_some()
    }

    /// Fails if an entry has vanished or changed its type between the listing and `scan`.
    pub(super) fn check_scan(&self, side: usize, root: &TreeRoot, scan: &Scan) -> Result<()> {
        for (index, sides) in self.entries.iter().enumerate() {
            let scanned_kind = scan.get(index).map(|entry| entry.status.kind);
            if scanned_kind != sides[side].map(|entry| entry.kind) {
                return Err(root.make_error(index, ErrorKind::Changed));
            }
        }
        Ok(())
    }

    /// Returns the permissions of one file or directory for each way in which the tree restricts
    /// reading, so that the delta is readable by no more users.
    pub(super) fn read_access_infos(
        &self,
        side: usize,
        root: &TreeRoot,
    ) -> Result<Vec<Option<AccessInfo>>> {
        let mut restrictions = HashSet::default();
        let mut access_infos = Vec::new();
        for (index, sides) in self.entries.iter().enumerate() {
            let Some(entry) = sides[side] else { continue };
            let read_bits = entry.mode & READABLE_BY_ALL;
            if !matches!(entry.kind, Kind::File | Kind::Directory)
                || read_bits == READABLE_BY_ALL && index != ROOT
                || !restrictions.insert((read_bits, entry.group))
            {
                continue;
            }
            let file = if entry.kind == Kind::File {
                Ok(root.open_file(index, &mut OpenParent::default())?.0)
            } else {
                let handle = root.directory(index).open();
                handle.and_then(|handle| Ok(handle.as_fd().try_clone_to_owned()?.into()))
            };
            let access_info = file
                .and_then(|file| Ok(AccessInfo::from_file(&file, &file.metadata()?)))
                .map_err(|cause| root.make_error(index, cause))?;
            access_infos.push(Some(access_info));
        }
        Ok(access_infos)
    }
}

/// Fails if any entry cannot be listed, as the delta would then delete or omit it.
fn list_root(root: &Path, on_item: impl FnMut(Item)) -> Result<()> {
    (resolve_user_path(root).open()).map_err(|cause| Error::at(root, cause))?;
    let first_problem = OnceLock::new();
    let on_event = |event| {
        if let Event::Problem(problem) = event {
            first_problem.get_or_init(|| problem);
        }
    };
    list_items(root.as_os_str().as_bytes(), &on_event, on_item)
        .map_err(|error| Error::at(root, io::Error::other(error)))?;
    (first_problem.into_inner()).map_or(Ok(()), |problem| Err(convert_problem(problem)))
}

/// Fails unless the file of a tree at `path`, which the delta would replace, is empty or a delta.
fn check_replaceable(path: &Path) -> Result<()> {
    let mut source = Input::from(path).open("delta")?;
    match Decoder::new(&mut source, FileKind::Delta) {
        Err(error) if matches!(error.kind(), ErrorKind::WrongKind { found, .. } if *found != FileKind::Empty) => {
            Err(Error::at(path, ErrorKind::OutputIsInput))
        }
        _ => Ok(()),
    }
}

fn is_same_file(root: &Path, item: &Item, other: &Metadata) -> bool {
    (item.kind, item.len) == (Kind::File, other.len())
        && (root.join(OsStr::from_bytes(&item.path)).symlink_metadata())
            .is_ok_and(|metadata| (metadata.dev(), metadata.ino()) == (other.dev(), other.ino()))
}

fn replace_byte(bytes: &[u8], from: u8, to: u8) -> Vec<u8> {
    let replace = |&byte| if byte == from { to } else { byte };
    bytes.iter().map(replace).collect()
}
