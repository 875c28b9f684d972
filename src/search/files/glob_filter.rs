//! Selects files and directories by name, with the rules of grep's `--include` and `--exclude`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use globset::{Glob, GlobBuilder, GlobSet};

use super::walker::NameFilter;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GlobAction {
    Include,
    Exclude,
}

pub struct GlobFilter {
    file_globs: GlobSet,
    /// The action for each index that `file_globs` reports.
    file_actions: Vec<GlobAction>,
    excluded_directories: GlobSet,
}

impl GlobFilter {
    /// The last of `file_rules` that matches a file applies. If none matches, the file is included
    /// unless the first rule is an `Include`.
    pub fn new<'a>(
        file_rules: impl IntoIterator<Item = (GlobAction, &'a Glob)>,
        excluded_directories: impl IntoIterator<Item = &'a Glob>,
    ) -> Result<Self, globset::Error> {
        let (file_actions, file_globs): (Vec<_>, Vec<_>) = file_rules.into_iter().unzip();
        Ok(Self {
            file_globs: GlobSet::new(file_globs)?,
            file_actions,
            excluded_directories: GlobSet::new(excluded_directories)?,
        })
    }
}

impl NameFilter for GlobFilter {
    #[inline]
    fn allows_file(&self, name: &OsStr) -> bool {
        let Some(&first_action) = self.file_actions.first() else {
            return true;
        };
        let matching_rules =
            list_path_suffixes(name).flat_map(|suffix| self.file_globs.matches(suffix));
        match matching_rules.max() {
            Some(index) => self.file_actions[index] == GlobAction::Include,
            None => first_action == GlobAction::Exclude,
        }
    }

    fn allows_directory(&self, name: &OsStr) -> bool {
        !list_path_suffixes(name).any(|suffix| self.excluded_directories.is_match(suffix))
    }
}

/// Returns `path`, and each suffix of it that starts at a component.
fn list_path_suffixes(path: &OsStr) -> impl Iterator<Item = &OsStr> {
    let bytes = path.as_bytes();
    (0..bytes.len())
        .filter(|&index| index == 0 || bytes[index - 1] == b'/' && bytes[index] != b'/')
        .map(|index| OsStr::from_bytes(&bytes[index..]))
}

/// Parses `text` as a glob. Trailing slashes, which shell completion adds to a directory, are
/// ignored.
pub fn parse_glob(text: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(text.trim_end_matches('/'))
        .allow_unclosed_class(true)
        .empty_alternates(true)
        .build()
}
