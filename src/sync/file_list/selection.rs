//! The source paths that the user named, and the position of each in the transfer.

use std::cmp::Ordering;
use std::ops::Range;

use indexmap::IndexSet;

use crate::fs::{NameList, get_last_component, join_path};
use crate::sync::error::{Cause, Error};
use crate::sync::line_reader::check_path_len;

/// The named paths, each split into a base directory and a path in the transfer.
#[derive(Default)]
pub(in crate::sync) struct Selection {
    /// The directories that the paths are relative to. Their own paths are not transferred.
    pub(in crate::sync) base_paths: IndexSet<Vec<u8>, foldhash::fast::RandomState>,
    /// Indexed by rank.
    paths: NameList,
    /// Sorted by path, and then by rank.
    pub(in crate::sync) named_paths: Vec<NamedPath>,
    /// The base of the last [`PathForm::ImpliedBase`], which need not be repeated.
    last_implied_base: Option<u32>,
}

#[derive(Clone, Copy)]
pub(in crate::sync) struct NamedPath {
    /// The position in the user's order. Among equal paths, the lowest rank wins.
    pub(in crate::sync) rank: u32,
    pub(in crate::sync) base_index: u32,
    pub(in crate::sync) form: PathForm,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::sync) enum PathForm {
    Plain,
    /// Has a trailing slash, or is the base itself. Selects a directory's contents, even through a
    /// symlink.
    TrailingSlash,
    /// The base as the implied first component of a path that starts with `./`.
    ImpliedBase,
    /// The sender has found that the path does not exist, under `--delete-missing-args`.
    Missing,
}

/// The indices of the named paths that concern one entry of the transfer.
#[derive(Clone, Default)]
pub(in crate::sync) struct PathSpan {
    /// The paths that name the entry.
    pub(in crate::sync) exact: Range<usize>,
    /// The paths below the entry.
    pub(in crate::sync) descendants: Range<usize>,
    /// The length of the entry's path within `descendants`, including the slash.
    prefix_len: usize,
}

impl Selection {
    /// With `files_from`, `sources` must be the one directory that its paths are relative to.
    /// `relative` is `--relative`.
    pub(in crate::sync) fn new(
        sources: &NameList,
        files_from: Option<&NameList>,
        relative: bool,
    ) -> Result<Self, Error> {
        let mut selection = Self::default();
        if let Some(files_from) = files_from {
            if sources.len() != 1 {
                let message = format!(
                    "--files-from takes exactly one source, the directory that its paths are relative to, but there are {}",
                    sources.len()
                );
                return Err(Error::new(Cause::Usage, message));
            }
            for path in files_from.iter() {
                selection.add_source(sources.get(0), &confine_path(path), relative)?;
            }
        } else {
            for path in sources.iter() {
                selection.add_source(b"", path, relative)?;
            }
        }
        let paths = &selection.paths;
        selection.named_paths.sort_unstable_by(|first, second| {
            compare_paths(
                paths.get(first.rank as usize),
                paths.get(second.rank as usize),
            )
            .then(first.rank.cmp(&second.rank))
        });
        Ok(selection)
    }

    /// Adds `source`, which is relative to `directory`.
    fn add_source(&mut self, directory: &[u8], source: &[u8], relative: bool) -> Result<(), Error> {
        let reject = |message| Err(Error::for_path(Cause::Usage, source, message));
        check_path_len(source)?;
        if source.contains(&0) {
            return reject("the path contains a null byte");
        }
        let (base_path, transfer_path) = split_source(source, relative);
        let components: Vec<&[u8]> = transfer_path
            .split(|&byte| byte == b'/')
            .filter(|component| !matches!(*component, b"" | b"."))
            .collect();
        if components.contains(&&b".."[..]) {
            return reject("with --relative, a path cannot contain `..` after its `/./`");
        }
        let base_index = self
            .base_paths
            .insert_full(join_path(directory, base_path))
            .0 as u32;
        if transfer_path.starts_with(b"./")
            && !components.is_empty()
            && self.last_implied_base.replace(base_index) != Some(base_index)
        {
            self.push_path(b"", base_index, PathForm::ImpliedBase);
        }
        let form = if has_trailing_slash(source) || components.is_empty() {
            PathForm::TrailingSlash
        } else {
            PathForm::Plain
        };
        self.push_path(&components.join(&b'/'), base_index, form);
        Ok(())
    }

    fn push_path(&mut self, path: &[u8], base_index: u32, form: PathForm) {
        self.named_paths.push(NamedPath {
            rank: self.paths.len() as u32,
            base_index,
            form,
        });
        self.paths.push(path);
    }

    /// Returns the path of `named` in the transfer, which is empty for a base.
    pub(in crate::sync) fn get_path(&self, named: &NamedPath) -> &[u8] {
        self.paths.get(named.rank as usize)
    }

    pub(in crate::sync) fn retain(
        &mut self,
        mut should_keep: impl FnMut(&mut NamedPath, &[u8]) -> bool,
    ) {
        self.named_paths.retain_mut(|named| {
            let path = self.paths.get(named.rank as usize);
            should_keep(named, path)
        });
    }

    /// Returns the span of the transfer root, which covers all named paths.
    pub(in crate::sync) fn root_span(&self) -> PathSpan {
        self.create_span(0..self.named_paths.len(), 0)
    }

    /// Returns the span of the entry `name` in the directory that has the span `parent`.
    pub(in crate::sync) fn find_child_span(&self, parent: &PathSpan, name: &[u8]) -> PathSpan {
        let descendants = &self.named_paths[parent.descendants.clone()];
        let get_name = |named: &NamedPath| self.get_component(named, parent.prefix_len);
        let offset = descendants.partition_point(|named| get_name(named) < name);
        let count = descendants[offset..].partition_point(|named| get_name(named) == name);
        let start = parent.descendants.start + offset;
        self.create_span(start..start + count, parent.prefix_len + name.len())
    }

    /// Returns the child of `parent` that the named path at `index` is in. `index` must be in
    /// `parent.descendants`.
    pub(in crate::sync) fn get_child_name(&self, parent: &PathSpan, index: usize) -> &[u8] {
        self.get_component(&self.named_paths[index], parent.prefix_len)
    }

    /// The paths at `indices` start with the entry's path, which has `path_len` bytes.
    fn create_span(&self, indices: Range<usize>, path_len: usize) -> PathSpan {
        let exact_count = self.named_paths[indices.clone()]
            .partition_point(|named| self.get_path(named).len() == path_len);
        let exact_end = indices.start + exact_count;
        PathSpan {
            exact: indices.start..exact_end,
            descendants: exact_end..indices.end,
            prefix_len: path_len + usize::from(path_len > 0),
        }
    }

    /// Returns the component that starts at byte `offset` of the path of `named`.
    fn get_component(&self, named: &NamedPath, offset: usize) -> &[u8] {
        let rest = &self.get_path(named)[offset..];
        let len = rest
            .iter()
            .position(|&byte| byte == b'/')
            .unwrap_or(rest.len());
        &rest[..len]
    }
}

/// A final `.` counts as a trailing slash.
fn has_trailing_slash(path: &[u8]) -> bool {
    matches!(get_last_component(path), b"" | b".")
}

/// Splits `source` into its base directory and the part that appears in the transfer.
fn split_source(source: &[u8], relative: bool) -> (&[u8], &[u8]) {
    if relative {
        match source.windows(3).position(|window| window == b"/./") {
            Some(index) => (&source[..index.max(1)], &source[index + 3..]),
            None => (&source[..usize::from(source.starts_with(b"/"))], source),
        }
    } else if has_trailing_slash(source) || get_last_component(source) == b".." {
        (source, b"")
    } else {
        source.split_at(source.len() - get_last_component(source).len())
    }
}

/// Compares component by component, so that the paths below a directory are contiguous.
fn compare_paths(first: &[u8], second: &[u8]) -> Ordering {
    let prefix_len = crate::hash::runs::count_common_prefix(first, second);
    let get_sort_key = |path: &[u8]| {
        path.get(prefix_len)
            .map(|&byte| if byte == b'/' { 0 } else { byte })
    };
    get_sort_key(first).cmp(&get_sort_key(second))
}

/// Removes leading slashes and resolves `..` lexically, so that `path` stays below its directory.
fn confine_path(path: &[u8]) -> Vec<u8> {
    let mut components: Vec<&[u8]> = Vec::new();
    for component in path.split(|&byte| byte == b'/') {
        match component {
            b"" => {}
            b".." => while components.pop() == Some(b".") {},
            component => components.push(component),
        }
    }
    if path.ends_with(b"/") && !components.is_empty() {
        components.push(b"");
    }
    components.join(&b'/')
}
