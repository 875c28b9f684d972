//! The filter for the entries of one directory.

use std::sync::Arc;

use super::effective_rules::list_rules;
use super::matcher::{PathKind, Query};
use super::node::{FilterConfig, Node, NodeBuilder, Side};
use super::path::{make_absolute_path, normalize_directory_path};
use crate::fs::{DirectoryRef, join_path};
use crate::sync::event::Problem;
use crate::sync::options::Options;
use crate::sync::rules::{CvsSources, RuleFlags, expand_cvs_rules};

/// The rules that apply in one directory.
#[derive(Clone)]
pub(in crate::sync) struct Filter {
    nodes: Arc<[Node]>,
    config: FilterConfig,
    /// The directory's absolute path, with a final slash. It is empty if there are no rules.
    path: Vec<u8>,
    /// The length of the prefix of `path` that is the transfer root.
    root_len: usize,
}

impl Filter {
    /// Returns the filter for a transfer root whose path is unknown. No `dir-merge` file is loaded.
    pub(in crate::sync) fn new(options: &Options, side: Side) -> Self {
        let config = FilterConfig {
            side,
            applies_unsided_rules: side == Side::Sender || !options.delete_excluded,
            null_separated: options.rules.null_separated,
        };
        let rules = expand_cvs_rules(list_rules(options, options.cvs_exclude), CvsSources::ALL);
        let nodes =
            NodeBuilder::new(config, &[]).compile_rules(rules.iter().map(AsRef::as_ref), None);
        let path = if nodes.is_empty() {
            Vec::new()
        } else {
            b"/".to_vec()
        };
        Self {
            nodes: nodes.into(),
            config,
            root_len: path.len(),
            path,
        }
    }

    /// Anchors the filter at the transfer root `path`, and loads the `dir-merge` files of `path`
    /// and its ancestors. If `is_parent_only` is true, `path` is only the parent of the sources and
    /// is not transferred, so it is treated as an ancestor.
    pub(in crate::sync) fn anchor_at(
        &self,
        base_directory: &Arc<DirectoryRef>,
        path: &[u8],
        is_parent_only: bool,
    ) -> Result<Self, Problem> {
        if self.nodes.is_empty() {
            return Ok(self.clone());
        }
        let root_directory = base_directory.resolve_path(path);
        let root_path = make_absolute_path(base_directory, path);
        let max_ancestor_len = root_path.len() - usize::from(!is_parent_only);
        let mut nodes = self.nodes.to_vec();
        for node in &mut nodes {
            let Some(start_path) = get_first_ancestor(node, &root_path) else {
                continue;
            };
            let path_lens = start_path.len()..=max_ancestor_len;
            for path_len in path_lens.filter(|&len| root_path[len - 1] == b'/') {
                let ancestor = base_directory.resolve_path(&root_path[..path_len]);
                let mut builder = NodeBuilder::new(self.config, &self.nodes);
                *node = builder.load_merge_files(node, &ancestor, path_len)?;
            }
        }
        let filter = Self {
            nodes: nodes.into(),
            config: self.config,
            root_len: root_path.len(),
            path: root_path,
        };
        if is_parent_only {
            Ok(filter)
        } else {
            filter.load_merge_files(&root_directory)
        }
    }

    /// Returns the filter for the subdirectory `name`, without that directory's `dir-merge` files.
    pub(in crate::sync) fn to_subdirectory(&self, name: &[u8]) -> Self {
        let path = if self.nodes.is_empty() {
            Vec::new()
        } else {
            [&self.path, name, b"/"].concat()
        };
        Self {
            nodes: Arc::clone(&self.nodes),
            path,
            ..*self
        }
    }

    /// Adds the rules of the `dir-merge` files in `directory`, which must be the filter's own.
    pub(in crate::sync) fn load_merge_files(
        mut self,
        directory: &DirectoryRef,
    ) -> Result<Self, Problem> {
        if self.has_dir_merge_rules() {
            let mut builder = NodeBuilder::new(self.config, &self.nodes);
            self.nodes = self
                .nodes
                .iter()
                .map(|node| builder.load_merge_files(node, directory, self.path.len()))
                .collect::<Result<_, _>>()?;
        }
        Ok(self)
    }

    pub(in crate::sync) fn has_dir_merge_rules(&self) -> bool {
        self.nodes.iter().any(Node::is_dir_merge)
    }

    /// Whether a rule depends on the absolute path of the transfer root or on files there, so that
    /// only the host with those files can apply it.
    pub(in crate::sync) fn depends_on_location(&self) -> bool {
        let mut nodes = self.nodes.iter();
        nodes.any(|node| node.is_dir_merge() || node.has_pattern_with(RuleFlags::ABSOLUTE))
    }

    /// Whether a rule of the options applies to the names of extended attributes.
    pub(in crate::sync) fn has_xattr_rules(&self) -> bool {
        let mut nodes = self.nodes.iter();
        nodes.any(|node| node.has_pattern_with(RuleFlags::XATTR))
    }

    /// Whether `path`, relative to the filter's directory, is excluded.
    pub(in crate::sync) fn is_excluded(&self, path: &[u8], kind: PathKind) -> bool {
        self.is_excluded_by(self.nodes.iter(), path, kind, RuleFlags::empty())
    }

    /// Whether a `path` that the user named is excluded. `dir-merge` files do not apply to it.
    pub(in crate::sync) fn is_argument_excluded(&self, path: &[u8], kind: PathKind) -> bool {
        let nodes = self.nodes.iter().filter(|node| !node.is_dir_merge());
        self.is_excluded_by(nodes, path, kind, RuleFlags::empty())
    }

    /// Whether `path` is excluded inside a directory that is being deleted, where perishable rules
    /// do not apply.
    pub(in crate::sync) fn is_excluded_ignoring_perishable(
        &self,
        path: &[u8],
        kind: PathKind,
    ) -> bool {
        self.is_excluded_by(self.nodes.iter(), path, kind, RuleFlags::PERISHABLE)
    }

    fn is_excluded_by<'n>(
        &self,
        mut nodes: impl Iterator<Item = &'n Node>,
        path: &[u8],
        kind: PathKind,
        skipped_flags: RuleFlags,
    ) -> bool {
        if self.nodes.is_empty() {
            return false;
        }
        let query = Query {
            terminated_path: &[&self.path, path, b"/"].concat(),
            root_len: self.root_len,
            kind,
            skipped_flags,
        };
        let first_match = nodes.find_map(|node| node.find_match(&query));
        first_match.is_some_and(|flags| !flags.contains(RuleFlags::INCLUDE))
    }
}

/// A `dir-merge` rule with a directory part, such as `/.rsync-filter`, also reads the ancestors of
/// the transfer root, starting at that directory. Returns the directory if it contains `root_path`.
fn get_first_ancestor(node: &Node, root_path: &[u8]) -> Option<Vec<u8>> {
    let Node::DirMerge { rule, .. } = node else {
        return None;
    };
    let slash_index = memchr::memrchr(b'/', &rule.text)?;
    let path = normalize_directory_path(&join_path(root_path, &rule.text[..=slash_index]));
    root_path.starts_with(&path).then_some(path)
}
