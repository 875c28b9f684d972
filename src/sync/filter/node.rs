//! The tree of rules that applies in a directory, and the loading of its `dir-merge` files.

use std::io::{self, ErrorKind, Read};
use std::sync::Arc;

use super::matcher::{CompiledRules, Query};
use crate::fs::{DirectoryRef, get_last_component};
use crate::sync::event::Problem;
use crate::sync::rules::{Rule, RuleFlags, RuleParser};

/// The maximum number of file names that are looked up in each directory.
const MAX_DIR_MERGE_NAMES: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::sync) enum Side {
    Sender,
    Receiver,
}

#[derive(Clone, Copy)]
pub(super) struct FilterConfig {
    pub(super) side: Side,
    /// Whether include and exclude rules that select neither side apply.
    pub(super) applies_unsided_rules: bool,
    pub(super) null_separated: bool,
}

impl FilterConfig {
    fn is_applicable(self, rule: &Rule) -> bool {
        if !rule.flags.intersects(RuleFlags::BOTH_SIDES) {
            return self.applies_unsided_rules || rule.dir_merge.is_some();
        }
        rule.flags.contains(match self.side {
            Side::Sender => RuleFlags::SENDER,
            Side::Receiver => RuleFlags::RECEIVER,
        })
    }
}

#[derive(Clone)]
pub(super) enum Node {
    /// Consecutive include and exclude rules.
    Patterns {
        rules: Arc<CompiledRules>,
        /// For rules from a `dir-merge` file, the length of the path of the file's directory, at
        /// which their leading slashes are anchored.
        anchor_len: Option<usize>,
    },
    DirMerge {
        rule: Arc<Rule>,
        /// The rules loaded from its files, starting with the innermost directory.
        children: Vec<Node>,
    },
}

impl Node {
    /// Returns the flags of the first rule in this subtree that matches `query`.
    pub(super) fn find_match(&self, query: &Query) -> Option<RuleFlags> {
        match self {
            Self::Patterns { rules, anchor_len } => {
                rules.find_match(query, anchor_len.unwrap_or(query.root_len))
            }
            Self::DirMerge { children, .. } => {
                children.iter().find_map(|child| child.find_match(query))
            }
        }
    }

    pub(super) fn is_dir_merge(&self) -> bool {
        matches!(self, Self::DirMerge { .. })
    }

    /// Whether this is a list of patterns in which a rule has `flag`.
    pub(super) fn has_pattern_with(&self, flag: RuleFlags) -> bool {
        matches!(self, Self::Patterns { rules, .. } if rules.has_flag(flag))
    }
}

/// Compiles rules into nodes, and loads `dir-merge` files.
pub(super) struct NodeBuilder {
    config: FilterConfig,
    /// The file names of the active `dir-merge` rules. A second rule for a name is ignored.
    dir_merge_names: Vec<Vec<u8>>,
}

impl NodeBuilder {
    pub(super) fn new(config: FilterConfig, active_nodes: &[Node]) -> Self {
        let mut builder = Self {
            config,
            dir_merge_names: Vec::new(),
        };
        builder.collect_dir_merge_names(active_nodes);
        builder
    }

    fn collect_dir_merge_names(&mut self, nodes: &[Node]) {
        for node in nodes {
            if let Node::DirMerge { rule, children } = node {
                self.dir_merge_names
                    .push(get_last_component(&rule.text).to_vec());
                self.collect_dir_merge_names(children);
            }
        }
    }

    /// Compiles the applicable `rules`. See [`Node::Patterns`] for `anchor_len`.
    pub(super) fn compile_rules<'r>(
        &mut self,
        rules: impl IntoIterator<Item = &'r Rule>,
        anchor_len: Option<usize>,
    ) -> Vec<Node> {
        let take_patterns = |patterns: &mut CompiledRules| {
            (!patterns.is_empty()).then(|| Node::Patterns {
                rules: Arc::new(std::mem::take(patterns)),
                anchor_len,
            })
        };
        let mut nodes = Vec::new();
        let mut patterns = CompiledRules::default();
        for rule in rules {
            if !self.config.is_applicable(rule) {
                continue;
            }
            if rule.dir_merge.is_none() {
                patterns.push(rule);
                continue;
            }
            let file_name = get_last_component(&rule.text).to_vec();
            if !self.dir_merge_names.contains(&file_name) {
                self.dir_merge_names.push(file_name);
                nodes.extend(take_patterns(&mut patterns));
                nodes.push(Node::DirMerge {
                    rule: Arc::new(rule.clone()),
                    children: Vec::new(),
                });
            }
        }
        nodes.extend(take_patterns(&mut patterns));
        nodes
    }

    /// Returns `node` with the rules of the `dir-merge` files in `directory` added. `path_len` is
    /// the length of the directory's absolute path.
    pub(super) fn load_merge_files(
        &mut self,
        node: &Node,
        directory: &DirectoryRef,
        path_len: usize,
    ) -> Result<Node, Problem> {
        let Node::DirMerge { rule, children } = node else {
            return Ok(node.clone());
        };
        let file_name = get_last_component(&rule.text);
        let build_problem = |message| Problem::new(directory.format_path(file_name), message);
        let file = self
            .read_merge_file(rule, directory)
            .map_err(build_problem)?;
        let inherited_nodes = if file.keeps_inherited_rules {
            &children[..]
        } else {
            &[]
        };
        let own_nodes = self.compile_rules(&file.rules, Some(path_len));
        if self.dir_merge_names.len() > MAX_DIR_MERGE_NAMES {
            return Err(build_problem(format!(
                "more than {MAX_DIR_MERGE_NAMES} dir-merge rules are active"
            )));
        }
        let children = own_nodes
            .iter()
            .chain(inherited_nodes)
            .map(|child| self.load_merge_files(child, directory, path_len))
            .collect::<Result<_, _>>()?;
        Ok(Node::DirMerge {
            rule: Arc::clone(rule),
            children,
        })
    }

    /// Parses the file that the `dir-merge` `rule` names in `directory`. A missing file is empty.
    fn read_merge_file(&self, rule: &Rule, directory: &DirectoryRef) -> Result<MergeFile, String> {
        let open_file = |path: &[u8]| -> io::Result<Box<dyn Read>> {
            Ok(Box::new(directory.open_file(path, true)?.0))
        };
        let syntax = rule.dir_merge.unwrap_or_default();
        let mut rules = Vec::new();
        let mut parser = RuleParser::new(&mut rules, self.config.null_separated, &open_file);
        match open_file(get_last_component(&rule.text)) {
            Ok(file) => parser.parse_file(file, rule.flags, syntax)?,
            Err(error) if is_missing_file(&error) => {}
            Err(error) => return Err(format!("cannot read the rules: {error}")),
        }
        Ok(MergeFile {
            keeps_inherited_rules: !parser.has_cleared() && !syntax.is_not_inherited,
            rules,
        })
    }
}

/// The contents of one directory's `dir-merge` file.
struct MergeFile {
    rules: Vec<Rule>,
    /// Whether the rules from the files of ancestor directories still apply.
    keeps_inherited_rules: bool,
}

fn is_missing_file(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::IsADirectory
    )
}
