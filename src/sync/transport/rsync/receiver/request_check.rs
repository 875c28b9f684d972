//! Checks a server's file list against the paths that the user requested.
//!
//! The remote shell expands wildcards and `~`, and the protocol does not report the result, so such
//! paths are matched as patterns.

use crate::fs::{NameList, get_last_component};
use crate::sync::error::{Cause, Error};
use crate::sync::file_list::selection::{PathForm, Selection};
use crate::sync::file_list::{DirectoryHeader, FileListValidator};
use crate::sync::filter::{Filter, PathKind, Side};
use crate::sync::options::Options;
use crate::sync::rules::{Pattern, Rule};

pub(crate) enum RequestCheck<'a> {
    None,
    Literal(Box<FileListValidator<'a>>),
    Patterns(RequestedPatterns<'a>),
}

impl<'a> RequestCheck<'a> {
    /// `sources` are the remote paths as the user typed them.
    pub(crate) fn new(
        options: &'a Options,
        sources: &NameList,
        files_from: Option<&NameList>,
    ) -> Result<Self, Error> {
        if options.rsync.trust_sender {
            return Ok(Self::None);
        }
        let selection = Selection::new(sources, files_from, options.relative)?;
        let starts_at_home = |path: &[u8]| {
            path.starts_with(b"~")
                && !path.windows(3).any(|window| window == b"/./")
                && (options.relative || !path.contains(&b'/'))
        };
        let is_expanded =
            |path: &[u8]| starts_at_home(path) || path.iter().any(|byte| b"*?[\\".contains(byte));
        if files_from.is_some() || !sources.iter().any(is_expanded) {
            return Ok(Self::Literal(Box::new(FileListValidator::new(
                options, selection,
            ))));
        }
        let has_cvs_list = options.rules.list.iter().any(Rule::is_cvs_list);
        let paths = selection
            .named_paths
            .iter()
            .filter(|named| named.form != PathForm::ImpliedBase);
        Ok(Self::Patterns(RequestedPatterns {
            options,
            paths: paths
                .map(|named| PathPattern::new(selection.get_path(named), named.form, options))
                .collect(),
            filter: Some(Filter::new(options, Side::Sender))
                .filter(|filter| !has_cvs_list && !filter.depends_on_location()),
            is_root_named: (selection.named_paths.iter())
                .any(|named| selection.get_path(named).is_empty()),
        }))
    }

    pub(super) fn into_parts(
        self,
    ) -> (Option<FileListValidator<'a>>, Option<RequestedPatterns<'a>>) {
        match self {
            Self::None => (None, None),
            Self::Literal(validator) => (Some(*validator), None),
            Self::Patterns(patterns) => (None, Some(patterns)),
        }
    }
}

/// One requested path, as it appears in the transfer.
struct PathPattern {
    /// Each as it was typed, and compiled.
    components: Vec<(Vec<u8>, Pattern)>,
    /// Whether the components after `components` cannot be predicted.
    is_open_ended: bool,
    has_trailing_slash: bool,
}

impl PathPattern {
    fn new(path: &[u8], form: PathForm, options: &Options) -> Self {
        let mut pattern = Self {
            components: Vec::new(),
            is_open_ended: false,
            has_trailing_slash: form == PathForm::TrailingSlash,
        };
        for name in path
            .split(|&byte| byte == b'/')
            .filter(|name| !name.is_empty())
        {
            let is_home = pattern.components.is_empty() && name.starts_with(b"~");
            let compiled = Pattern::new(if is_home { b"*" } else { name });
            pattern.components.push((name.to_vec(), compiled));
            // The path of a home directory can have any number of components.
            pattern.is_open_ended = is_home && options.relative;
            if pattern.is_open_ended {
                break;
            }
        }
        pattern
    }

    /// Returns how many components `path` has beyond this pattern's, which is negative for a parent.
    /// Returns `None` if a component does not match.
    fn match_path(&self, path: &[u8]) -> Option<isize> {
        let names = path
            .split(|&byte| byte == b'/')
            .filter(|name| !name.is_empty());
        let mut pairs = names.clone().zip(&self.components);
        let is_match =
            pairs.all(|(name, (text, pattern))| is_unexpanded(name, text) || pattern.matches(name));
        let depth = names.count() as isize - self.components.len() as isize;
        is_match.then_some(if self.is_open_ended {
            depth.min(0)
        } else {
            depth
        })
    }
}

/// Returns true if a shell can pass the component `text` as `name` without finding a match.
fn is_unexpanded(name: &[u8], text: &[u8]) -> bool {
    name == text || text.iter().filter(|&&byte| byte != b'\\').eq(name)
}

pub(crate) struct RequestedPatterns<'a> {
    options: &'a Options,
    paths: Vec<PathPattern>,
    /// The sender's rules. `None` if they depend on the server's paths or files.
    filter: Option<Filter>,
    /// Whether the server may list the root, whose metadata the destination then gets.
    is_root_named: bool,
}

impl RequestedPatterns<'_> {
    /// Returns true if the user has requested all entries of the directory `path`.
    pub(super) fn selects_contents(&self, path: &[u8]) -> bool {
        self.paths
            .iter()
            .any(|pattern| match pattern.match_path(path) {
                Some(0) => self.options.recursive || pattern.has_trailing_slash,
                Some(1..) => self.options.recursive,
                _ => false,
            })
    }

    /// Checks the `header` of the directory `path`, which has passed [`Self::check_path`].
    pub(super) fn check_header(&self, path: &[u8], header: &DirectoryHeader) -> Result<(), Error> {
        let is_requested = if path.is_empty() {
            self.is_root_named || header.metadata.is_none()
        } else if header.is_implied && self.options.no_implied_directories {
            // The receiver follows an existing symlink in place of such a directory.
            self.paths.iter().any(|pattern| {
                (pattern.match_path(path)).is_some_and(|depth| depth < 0 || pattern.is_open_ended)
            })
        } else {
            true
        };
        is_requested
            .then_some(())
            .ok_or_else(|| unrequested_entry_error(path))
    }

    /// Checks a `path` that the server reports as missing, and that the receiver would delete. A
    /// wildcard expands only to paths that exist.
    pub(super) fn check_missing_path(&self, path: &[u8]) -> Result<(), Error> {
        let name = get_last_component(path);
        let is_source = |pattern: &PathPattern| {
            let has_same_name = |(text, _): &(Vec<u8>, _)| is_unexpanded(name, text);
            pattern.match_path(path) == Some(0)
                && (pattern.is_open_ended || pattern.components.last().is_some_and(has_same_name))
        };
        if self.paths.iter().any(is_source) {
            return Ok(());
        }
        let message = "the server requested the deletion of this entry, which is not a source";
        Err(Error::for_path(Cause::Connection, path, message))
    }

    pub(super) fn check_path(&self, path: &[u8], kind: PathKind) -> Result<(), Error> {
        let is_transferable =
            kind == PathKind::File || self.options.recursive || self.options.directories;
        let is_included = || {
            self.filter
                .as_ref()
                .is_none_or(|filter| !filter.is_excluded(path, kind))
        };
        let is_requested = self
            .paths
            .iter()
            .any(|pattern| match pattern.match_path(path) {
                Some(..0) => kind == PathKind::Directory,
                Some(0) if pattern.is_open_ended && kind == PathKind::Directory => true,
                Some(0) => is_transferable && is_included(),
                Some(depth) => {
                    (self.options.recursive || depth == 1 && pattern.has_trailing_slash)
                        && is_included()
                }
                None => false,
            });
        is_requested
            .then_some(())
            .ok_or_else(|| unrequested_entry_error(path))
    }
}

fn unrequested_entry_error(path: &[u8]) -> Error {
    let path = if path.is_empty() { b"." } else { path };
    let message = "the server listed this entry, which was not requested";
    Error::for_path(Cause::Connection, path, message)
}
