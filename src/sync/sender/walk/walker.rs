//! The walk's state, and how it turns candidates into batches.

use foldhash::HashSet;

use super::candidates::{CandidateResolver, Resolution};
use super::level::{CandidateRange, Level};
use crate::fs::InodeId;
use crate::sync::context::SessionContext;
use crate::sync::event::Problem;
use crate::sync::file_list::selection::Selection;
use crate::sync::file_list::{Batch, Entry, IdName, Metadata, compare_visit_order};
use crate::sync::filter::{Filter, Side};
use crate::sync::options::Options;
use crate::sync::sender::config::{Consumer, SenderConfig};
use crate::sync::sender::metadata::MetadataBuilder;
use crate::sync::sender::roots::Roots;
use crate::sync::sender::source_file::ListedFile;

/// A batch ends at this memory cost. An omitted name counts as 1, which bounds the time per batch.
const TARGET_BATCH_COST: u64 = 1024;

pub(in crate::sync::sender) struct WalkedBatch {
    pub(in crate::sync::sender) batch: Batch,
    /// One for each of `batch.entries`.
    pub(in crate::sync::sender) files: Vec<ListedFile>,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::sync::sender) enum WalkMode {
    /// Reports problems.
    Report,
    /// Leaves problems to a later walk over the same directories.
    Silent,
}

pub(in crate::sync::sender) struct Walker<'a> {
    pub(super) context: &'a SessionContext<'a>,
    pub(super) options: &'a Options,
    pub(super) config: SenderConfig<'a>,
    pub(super) selection: &'a Selection,
    pub(super) metadata_builder: MetadataBuilder<'a>,
    /// With `--prune-empty-dirs`: the receiver's rules. An empty directory that they protect is
    /// kept.
    pub(super) prune_protection: Option<Filter>,
    pub(super) levels: Vec<Level<'a>>,
    /// Whether something could not be listed since the last batch.
    pub(super) has_errors: bool,
    pub(super) mode: WalkMode,
    /// Present during [`find_symlink_targets`](Self::find_symlink_targets).
    symlink_targets: Option<HashSet<InodeId>>,
}

impl<'a> Walker<'a> {
    pub(in crate::sync::sender) fn new(
        context: &'a SessionContext<'a>,
        config: SenderConfig<'a>,
        roots: &'a Roots,
        mode: WalkMode,
    ) -> Self {
        let options = context.options;
        let mut walker = Self {
            context,
            options,
            config,
            selection: &roots.selection,
            metadata_builder: MetadataBuilder::new(context, config.consumer),
            prune_protection: options
                .prune_empty_directories
                .then(|| Filter::new(options, Side::Receiver)),
            levels: Vec::new(),
            has_errors: roots.has_errors,
            mode,
            symlink_targets: None,
        };
        let root = walker.enter_root(&roots.bases);
        walker.levels.push(root);
        walker
    }

    /// Walks the sources, and returns the files and directories that are reached through symlinks.
    pub(in crate::sync::sender) fn find_symlink_targets(
        context: &'a SessionContext<'a>,
        config: SenderConfig<'a>,
        roots: &'a Roots,
    ) -> HashSet<InodeId> {
        let mut walker = Self::new(context, config, roots, WalkMode::Silent);
        walker.symlink_targets = Some(HashSet::default());
        while context.check_cancelled().is_ok() && walker.next_batch().is_some() {}
        walker.symlink_targets.unwrap_or_default()
    }

    pub(in crate::sync::sender) fn next_batch(&mut self) -> Option<WalkedBatch> {
        loop {
            let mut level = self.levels.pop()?;
            if !level.is_listed {
                let batch = self.build_batch(&mut level);
                self.levels.push(level);
                return Some(batch);
            }
            if let Some(range) = level.subdirectories.pop() {
                let child = self.enter_subdirectory(&level, range);
                self.levels.extend([level, child]);
            }
        }
    }

    /// Returns the user and group names that first occurred since the last call.
    pub(in crate::sync::sender) fn take_id_names(&mut self) -> Vec<IdName> {
        std::mem::take(&mut self.metadata_builder.unsent_id_names)
    }

    pub(super) fn record_problem(&mut self, problem: Problem) {
        self.has_errors |= !problem.has_vanished;
        if self.mode == WalkMode::Report {
            self.context.report_problem(problem);
        }
    }

    /// Decides what the candidates in `range` become, and records their problems.
    pub(super) fn resolve_candidates(
        &mut self,
        level: &mut Level,
        range: &CandidateRange,
    ) -> Resolution {
        let mut resolver = CandidateResolver {
            context: self.context,
            ancestors: &self.levels,
            is_reporting: self.mode == WalkMode::Report,
            symlink_targets: self.symlink_targets.as_mut(),
            problems: Vec::new(),
        };
        let resolution = resolver.resolve(level, range);
        for problem in resolver.problems {
            self.record_problem(problem);
        }
        resolution
    }

    fn build_batch(&mut self, level: &mut Level) -> WalkedBatch {
        let mut walked = WalkedBatch {
            batch: Batch {
                header: level.header.take(),
                ..Batch::default()
            },
            files: Vec::new(),
        };
        let mut cost = 0;
        while cost < TARGET_BATCH_COST
            && let Some(range) = level.next_candidates()
        {
            cost += self
                .list_name(level, range, &mut walked)
                .unwrap_or_else(|problem| {
                    self.record_problem(problem);
                    1
                });
        }
        level.is_listed = level.next_candidate_index == level.candidates.len();
        if level.is_listed {
            let mut subdirectories = std::mem::take(&mut level.subdirectories);
            subdirectories.sort_unstable_by(|first, second| {
                compare_visit_order(level.get_shared_name(second), level.get_shared_name(first))
            });
            level.subdirectories = subdirectories;
        }
        walked.batch.is_last = level.is_listed;
        walked.batch.has_errors = std::mem::take(&mut self.has_errors);
        walked
    }

    /// Adds what the candidates in `range` become to `walked`, and returns its cost.
    fn list_name(
        &mut self,
        level: &mut Level,
        range: CandidateRange,
        walked: &mut WalkedBatch,
    ) -> Result<u64, Problem> {
        let batch = &mut walked.batch;
        let (candidate, source) = match self.resolve_candidates(level, &range) {
            Resolution::Omitted => return Ok(1),
            Resolution::Directory(_) if self.is_pruned(level, &range) => return Ok(1),
            Resolution::Directory(status) => {
                let mut cost = 1;
                if self.config.consumer == Consumer::Rsync {
                    let preview = self.preview_subdirectory(level, &range, &status)?;
                    cost = preview.metadata.memory_cost(b"");
                    batch.subdirectory_previews.push(preview);
                }
                batch
                    .subdirectories
                    .push(level.get_shared_name(&range).into());
                level.subdirectories.push(range);
                return Ok(cost);
            }
            Resolution::Entry(candidate, source) => (candidate, Some(source)),
            Resolution::Missing(candidate) => (candidate, None),
        };
        let origin = level.get_origin(&candidate);
        let name = level.get_name(&candidate);
        let metadata = match &source {
            Some(source) => self.metadata_builder.describe_entry(
                &origin.directory,
                origin.status.inode_id,
                name,
                source,
            )?,
            None => Metadata::missing(),
        };
        let cost = metadata.memory_cost(name);
        walked.files.push(ListedFile {
            is_below_symlink: origin.is_below_symlink,
            ..ListedFile::new(&origin.directory, &metadata, source.as_ref())
        });
        batch.entries.push(Entry {
            name: name.into(),
            metadata,
        });
        Ok(cost)
    }
}
