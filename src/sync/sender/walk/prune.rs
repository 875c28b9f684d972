//! `--prune-empty-dirs`: looks ahead for directories that have no file below them.

use std::mem;

use super::candidates::Resolution;
use super::level::{CandidateRange, Level};
use super::walker::{WalkMode, Walker};
use crate::sync::filter::PathKind;

impl Walker<'_> {
    /// Returns true if the subdirectory of `parent` in `range` is omitted because it is empty.
    pub(super) fn is_pruned(&mut self, parent: &Level, range: &CandidateRange) -> bool {
        self.prune_protection.is_some() && !self.must_keep_subdirectory(parent, range.clone())
    }

    /// Searches the subdirectory up to its first file or protected directory. An error also keeps
    /// it, so that the main walk reports the error.
    fn must_keep_subdirectory(&mut self, parent: &Level, range: CandidateRange) -> bool {
        let saved_has_errors = mem::take(&mut self.has_errors);
        let saved_mode = mem::replace(&mut self.mode, WalkMode::Silent);
        let saved_depth = self.levels.len();
        let subdirectory = self.enter_subdirectory(parent, range);
        let mut must_keep = self.is_protected(&subdirectory);
        self.levels.push(subdirectory);
        while !must_keep && !self.has_errors && self.levels.len() > saved_depth {
            let mut level = self
                .levels
                .pop()
                .expect("the loop condition checks the depth");
            while !must_keep && let Some(range) = level.next_candidates() {
                match self.resolve_candidates(&mut level, &range) {
                    Resolution::Omitted => {}
                    Resolution::Directory(_) => level.subdirectories.push(range),
                    Resolution::Entry(..) | Resolution::Missing(_) => must_keep = true,
                }
            }
            if !must_keep && let Some(range) = level.subdirectories.pop() {
                let child = self.enter_subdirectory(&level, range);
                must_keep = self.is_protected(&child);
                self.levels.extend([level, child]);
            }
        }
        self.levels.truncate(saved_depth);
        self.mode = saved_mode;
        mem::replace(&mut self.has_errors, saved_has_errors) || must_keep
    }

    fn is_protected(&self, level: &Level) -> bool {
        self.prune_protection
            .as_ref()
            .is_some_and(|filter| filter.is_excluded(&level.path, PathKind::Directory))
    }
}
