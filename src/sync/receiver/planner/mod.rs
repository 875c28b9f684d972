//! Follows the file list through the destination, and decides what each entry needs. It only reads
//! the destination: quick changes go to the writer at once, and the rest become transfers and
//! steps.

mod checks;
mod collisions;
mod compare;
mod deletion;
mod destination_root;
mod directory;
mod entry;
mod file;
mod fuzzy;
mod id_map;
mod implied;
mod input;
mod link_fallback;
mod link_lookahead;
mod link_table;
mod metadata_mapper;
mod open_directory;
mod rename_detector;
mod rename_roots;

use std::sync::Arc;

use deletion::DeletionPlanner;
use destination_root::DestinationRoot;
use directory::DirectoryPlanner;
use entry::EntryPlanner;
use foldhash::HashSet;
use implied::ListedSymlinks;
use input::{FileListItem, FileListQueue};
use link_lookahead::HardLinkLookahead;
use link_table::LinkTable;
use metadata_mapper::MetadataMapper;
use open_directory::OpenDirectory;
use rename_roots::RenameSearch;

use super::completion::{FailedLink, Step};
use super::queues::WorkQueues;
use super::scheduler::JobTotals;
use super::target::Target;
use super::transport::Transport;
use super::writer::{DeletionCounts, DestinationWriter};
use crate::fs::{InodeId, Kind};
use crate::sync::error::Error;
use crate::sync::file_list::{
    Batch, DirectoryHeader, Entry, FileListCursor, FileListPart, FileListValidator,
};
use crate::sync::filter::{Filter, Side};
use crate::sync::options::{Delete, Options};

/// With `--delete-before`, the sender lists the source twice.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    DeleteOnly,
    Transfer,
    Finished,
}

pub(super) struct Planner<'a> {
    writer: &'a DestinationWriter<'a>,
    options: &'a Options,
    /// `None` if the source is only listed.
    destination_path: Option<&'a [u8]>,
    /// Resolved once enough of the file list has arrived.
    root: Option<DestinationRoot>,
    input: FileListQueue,
    validator: Option<FileListValidator<'a>>,
    metadata_mapper: MetadataMapper<'a>,
    /// The sources that the sender has reported, until the root is entered.
    source_identities: HashSet<InodeId>,
    phase: Phase,
    cursor: FileListCursor,
    /// The directory of the current batch, and those above it.
    stack: Vec<OpenDirectory>,
    next_entry_index: u64,
    deletions: DeletionPlanner<'a>,
    renames: Option<RenameSearch<'a>>,
    /// With `--fuzzy`, the sender's rules for the root.
    fuzzy_filter: Option<Filter>,
    listed_symlinks: ListedSymlinks,
    link_table: LinkTable,
    lookahead: HardLinkLookahead,
    waits_for_horizon: bool,
}

impl<'a> Planner<'a> {
    pub(super) fn new(
        writer: &'a DestinationWriter<'a>,
        transport: &'a dyn Transport,
        destination_path: Option<&'a [u8]>,
        validator: Option<FileListValidator<'a>>,
    ) -> Result<Self, Error> {
        let context = writer.context();
        let options = context.options;
        let rename_scope = context
            .policy
            .rename_scope
            .filter(|_| writer.needs_file_data());
        let phase = if options.delete == Some(Delete::Before) {
            Phase::DeleteOnly
        } else {
            Phase::Transfer
        };
        Ok(Self {
            writer,
            options,
            destination_path,
            root: None,
            input: FileListQueue::default(),
            validator,
            metadata_mapper: MetadataMapper::new(&context.metadata)?,
            source_identities: HashSet::default(),
            phase,
            cursor: FileListCursor::new(),
            stack: Vec::new(),
            next_entry_index: 0,
            deletions: DeletionPlanner::new(
                writer,
                transport,
                rename_scope.is_some() || uses_fuzzy_bases(options),
            ),
            renames: rename_scope.map(|scope| RenameSearch::new(options, scope)),
            fuzzy_filter: None,
            listed_symlinks: ListedSymlinks::default(),
            link_table: LinkTable::default(),
            lookahead: HardLinkLookahead::default(),
            waits_for_horizon: options.hard_links && transport.fills_send_window(),
        })
    }

    /// Returns true once the whole file list is planned.
    pub(super) fn is_finished(&self) -> bool {
        self.phase == Phase::Finished
    }

    pub(super) fn add_file_list_part(&mut self, part: FileListPart) -> Result<(), Error> {
        match part {
            FileListPart::Sources(sources) => {
                self.source_identities.extend(sources.identities);
                self.deletions
                    .deleter
                    .add_source_directories(sources.directories);
            }
            FileListPart::Chunk(chunk) => {
                self.metadata_mapper.add_id_names(&chunk.id_names)?;
                if self.options.hard_links {
                    for batch in &chunk.batches {
                        self.lookahead.add_batch(batch);
                    }
                }
                self.input.push_chunk(chunk);
            }
            FileListPart::End => self.input.push_end(),
        }
        Ok(())
    }

    /// Plans the next item of the file list. Returns false if that must wait for more input.
    pub(super) fn plan_next(&mut self, queues: &mut WorkQueues<'a>) -> Result<bool, Error> {
        if self.root.is_none() {
            let Some(shape) = self.input.find_source_shape() else {
                return Ok(false);
            };
            self.root = Some(DestinationRoot::resolve(
                self.writer,
                self.destination_path,
                shape,
            )?);
        }
        if self.waits_for_horizon && !self.input.has_end() && !self.lookahead.is_horizon_filled() {
            return Ok(false);
        }
        match self.input.pop() {
            None => return Ok(false),
            Some(FileListItem::Batch(batch)) => self.plan_batch(batch, queues)?,
            Some(FileListItem::ChunkEnd { total_cost }) => {
                self.push_ordered_step(Step::Acknowledge(total_cost), queues);
            }
            Some(FileListItem::End) => self.end_pass(queues)?,
        }
        Ok(true)
    }

    pub(super) fn plan_link_fallback(&self, failed_link: FailedLink, queues: &mut WorkQueues<'a>) {
        link_fallback::plan_copy(self.writer, failed_link, queues);
    }

    /// Runs the postponed deletions early if the jobs `in_flight` might otherwise not fit on the
    /// disk.
    pub(super) fn ensure_free_space(&mut self, in_flight: JobTotals) {
        self.deletions.ensure_free_space(in_flight);
    }

    /// Runs the deletions that wait for the end, and returns the counts of the whole run.
    pub(super) fn finish_deletions(
        &mut self,
        has_source_errors: bool,
        has_failed_transfer: bool,
    ) -> DeletionCounts {
        if has_source_errors {
            self.deletions.stop();
        }
        if let Some(root) = &self.root {
            self.deletions.finish(root, has_failed_transfer);
        }
        self.deletions.deleter.counts()
    }

    fn end_pass(&mut self, queues: &mut WorkQueues<'a>) -> Result<(), Error> {
        match self.phase {
            _ if !self.cursor.is_finished() => {
                return Err(Error::protocol("the file list ended inside a directory"));
            }
            Phase::Finished => return Err(Error::protocol("the file list ended twice")),
            Phase::DeleteOnly => {
                self.deletions.finish_delete_pass();
                self.cursor = FileListCursor::new();
                self.phase = Phase::Transfer;
            }
            Phase::Transfer => {
                self.phase = Phase::Finished;
                queues.completions.statistics.is_file_list_complete = true;
                queues.scheduler.flush_pending_jobs();
            }
        }
        Ok(())
    }

    fn plan_batch(&mut self, mut batch: Batch, queues: &mut WorkQueues<'a>) -> Result<(), Error> {
        let position = self.cursor.advance(&batch)?;
        let batch_cost = if self.options.hard_links {
            batch.memory_cost()
        } else {
            0
        };
        if let Some(validator) = &mut self.validator {
            validator.validate_batch(&batch, &position)?;
        }
        if let (Some(name), Some(header)) = (position.entered_directory, batch.header.take()) {
            let entered = self.enter_directory(&name, header, &batch, queues);
            self.stack.push(entered);
        }
        let mut current = self
            .stack
            .pop()
            .expect("the cursor has checked that a directory is open");
        let is_delete_pass = self.phase == Phase::DeleteOnly;
        current.reserve_names(self.writer, &batch);
        if self.options.no_implied_directories {
            self.listed_symlinks.add_batch(&current.directory, &batch);
        }
        self.deletions
            .plan_batch(&mut current, &batch, is_delete_pass);
        if self.stack.is_empty()
            && !is_delete_pass
            && let Some(renames) = &mut self.renames
        {
            renames.add_named_directories(&current, &batch);
        }
        for target in self.create_targets(&current, batch.entries, queues) {
            self.plan_target(&mut current, target, queues)?;
        }
        self.stack.push(current);
        for link_id in self
            .lookahead
            .finish_batch(self.next_entry_index, batch_cost)
        {
            self.plan_deferred_targets(link_id, queues)?;
        }
        for _ in 0..position.completed_count {
            let directory = self
                .stack
                .pop()
                .expect("the cursor counts only open directories");
            if let Some(finalization) = directory.finalization {
                self.push_ordered_step(Step::FinalizeDirectory(Box::new(finalization)), queues);
            }
        }
        Ok(())
    }

    /// Enters the directory `name`, whose first batch is `batch`.
    fn enter_directory(
        &mut self,
        name: &[u8],
        mut header: DirectoryHeader,
        batch: &Batch,
        queues: &mut WorkQueues<'a>,
    ) -> OpenDirectory {
        let context = self.writer.context();
        let is_delete_pass = self.phase == Phase::DeleteOnly;
        if let Some(metadata) = &mut header.metadata {
            self.metadata_mapper.map_metadata(metadata);
            if !is_delete_pass {
                queues
                    .completions
                    .statistics
                    .count_listed_entry(Kind::Directory, 0);
            }
        }
        let root = self
            .root
            .as_mut()
            .expect("the root is resolved before the first batch");
        if self.stack.is_empty() {
            root.is_complete = header.is_complete;
            if let Some(renames) = &mut self.renames {
                renames.load_sender_filter(root, context.session);
            }
            if uses_fuzzy_bases(self.options) {
                self.fuzzy_filter = root.load_filter(context.session, Side::Sender).ok();
            }
        }
        let mut planner = DirectoryPlanner {
            writer: self.writer,
            root,
            completions: &mut queues.completions,
            deletions: &mut self.deletions,
            listed_symlinks: &self.listed_symlinks,
            is_delete_pass,
        };
        let is_in_root = self.stack.len() == 1;
        let entered = match self.stack.last_mut() {
            None => {
                let source_name = root.new_name.as_ref().and(batch.last_name()).map(Box::from);
                planner.enter_root(
                    header,
                    source_name,
                    std::mem::take(&mut self.source_identities),
                )
            }
            Some(parent) => {
                let new_name = root.new_name.as_deref().filter(|_| is_in_root);
                planner.enter_subdirectory(parent, new_name.unwrap_or(name), header)
            }
        };
        if !is_delete_pass && let Some(renames) = &mut self.renames {
            renames.add_directory(&entered, self.stack.last());
        }
        entered
    }

    /// Numbers and counts `entries`, and returns those to plan. `current` is popped from the stack.
    fn create_targets(
        &mut self,
        current: &OpenDirectory,
        entries: Vec<Entry>,
        queues: &mut WorkQueues<'a>,
    ) -> Vec<Target> {
        let indexes = self.next_entry_index..;
        self.next_entry_index += entries.len() as u64;
        if self.phase == Phase::DeleteOnly {
            return Vec::new();
        }
        queues.completions.statistics.next_entry_index = self.next_entry_index;
        let root = self.root.as_ref().filter(|_| self.stack.is_empty());
        let new_name = root.and_then(|root| root.new_name.as_ref());
        let mut targets = Vec::with_capacity(entries.len());
        for (Entry { name, mut metadata }, index) in entries.into_iter().zip(indexes) {
            queues
                .completions
                .statistics
                .count_listed_entry(metadata.kind, metadata.len);
            if !current.is_skipped {
                self.metadata_mapper.map_metadata(&mut metadata);
                targets.push(Target {
                    index,
                    parent: Arc::clone(&current.directory),
                    name: new_name.cloned().unwrap_or(name),
                    metadata,
                    replaced_stamp: None,
                });
            }
        }
        targets
    }

    /// Plans `target`, or defers it until a later name of the same file has been looked up.
    fn plan_target(
        &mut self,
        parent: &mut OpenDirectory,
        target: Target,
        queues: &mut WorkQueues<'a>,
    ) -> Result<(), Error> {
        if let Err(error) = parent.check_collision(&target.name) {
            self.writer.report_target_error(&target, error);
            return Ok(());
        }
        let Some(link_id) = target
            .metadata
            .extras()
            .hard_link_group
            .map(|group| group.id)
        else {
            return self.entry_planner(queues).plan_entry(parent, target);
        };
        // The destination may have the file under a later name, and then nothing needs to be sent.
        if target.metadata.kind == Kind::File
            && !self.link_table.contains(link_id)
            && self.lookahead.has_later_name(link_id, target.index)
            && self.entry_planner(queues).is_absent(parent, &target)
        {
            self.lookahead.defer_target(link_id, target);
            return Ok(());
        }
        self.entry_planner(queues).plan_entry(parent, target)?;
        if self.link_table.contains(link_id) {
            self.plan_deferred_targets(link_id, queues)?;
        }
        Ok(())
    }

    /// Plans the deferred names of the file `link_id`, last first.
    fn plan_deferred_targets(
        &mut self,
        link_id: u64,
        queues: &mut WorkQueues<'a>,
    ) -> Result<(), Error> {
        for target in self
            .lookahead
            .take_deferred_targets(link_id)
            .into_iter()
            .rev()
        {
            let mut parent = OpenDirectory::skipped(Arc::clone(&target.parent));
            self.entry_planner(queues).plan_entry(&mut parent, target)?;
        }
        Ok(())
    }

    /// Queues a step that must follow all entries so far, including the deferred ones.
    fn push_ordered_step(&mut self, step: Step, queues: &mut WorkQueues<'a>) {
        self.lookahead.defer_step(self.next_entry_index, step);
        while let Some(step) = self.lookahead.take_ready_step() {
            queues.completions.push(step);
        }
    }

    fn entry_planner<'p>(&'p mut self, queues: &'p mut WorkQueues<'a>) -> EntryPlanner<'p, 'a> {
        EntryPlanner {
            writer: self.writer,
            is_list_only: self.destination_path.is_none(),
            queues,
            deletions: &mut self.deletions,
            link_table: &mut self.link_table,
            rename_detector: self.renames.as_mut().map(|renames| &mut renames.detector),
            fuzzy_filter: self.fuzzy_filter.as_ref(),
        }
    }
}

fn uses_fuzzy_bases(options: &Options) -> bool {
    options.fuzzy > 0 && options.whole_file != Some(true)
}
