//! Restores file list order after transfers that end in any order. Reports, hard links, directory
//! mtimes and source removals all depend on that order.

mod statistics;
mod step;

use std::collections::VecDeque;

use statistics::Statistics;
pub(super) use step::{FailedLink, Step};

use super::target::{Change, Target};
use super::transfer::Transfer;
use super::transport::Transport;
use super::writer::{DestinationWriter, Outcome, RemovalQueue};
use crate::fs::{DirectoryHandle, FlushReason, Kind};
use crate::sync::digest::compute_reported_checksum;
use crate::sync::error::Error;
use crate::sync::event::{Action, Event, Item, Progress};
use crate::sync::options::Append;
use crate::sync::options::Check;
use crate::sync::source_reader::SourceReader;

pub(super) struct CompletionQueue<'a> {
    writer: &'a DestinationWriter<'a>,
    transport: &'a dyn Transport,
    steps: VecDeque<Step>,
    /// The index of the first of `steps`.
    front_index: u64,
    /// The steps that `--delay-updates` holds until the end.
    delayed_steps: Vec<Step>,
    is_delaying: bool,
    pub(super) has_failed_transfer: bool,
    pub(super) removals: RemovalQueue<'a>,
    pub(super) statistics: Statistics<'a>,
    /// Keeps the ancestors of the last finalized directory open. Without it, deep trees take
    /// quadratic time.
    last_directory_handle: Option<DirectoryHandle>,
}

impl<'a> CompletionQueue<'a> {
    pub(super) fn new(writer: &'a DestinationWriter<'a>, transport: &'a dyn Transport) -> Self {
        Self {
            writer,
            transport,
            steps: VecDeque::new(),
            front_index: 0,
            delayed_steps: Vec::new(),
            has_failed_transfer: false,
            is_delaying: writer.delays_updates(),
            removals: writer.new_removal_queue(transport),
            statistics: Statistics::new(writer.context().options),
            last_directory_handle: None,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    pub(super) fn push(&mut self, step: Step) {
        self.steps.push_back(step);
    }

    /// Counts a change that is already made, and queues its report if the options ask for one.
    pub(super) fn record_change(
        &mut self,
        change: Change,
        kind: Kind,
        to_item: impl FnOnce() -> Item,
    ) {
        self.statistics.count_change(change.differences, kind);
        if !self.statistics.is_reported(change.is_modification()) {
            return;
        }
        if self.writer.needs_file_data() && self.transport.reports_when_planned() {
            self.emit_item(to_item());
        } else {
            self.push(Step::Report(Box::new(to_item())));
        }
    }

    /// Adds a step that waits for a transfer, and returns its index.
    pub(super) fn reserve_step(&mut self) -> u64 {
        self.push(Step::Reserved);
        self.front_index + self.steps.len() as u64 - 1
    }

    pub(super) fn fill_reserved_step(&mut self, step_index: u64, step: Step) {
        self.steps[(step_index - self.front_index) as usize] = step;
    }

    pub(super) fn end_transfer(&mut self, transfer: Transfer, outcome: Outcome) {
        self.statistics.end_transfer(&transfer);
        if !matches!(outcome, Outcome::Written(_)) {
            self.writer
                .hard_links()
                .record_transfer(&transfer, &outcome);
        }
        self.fill_reserved_step(
            transfer.step_index,
            Step::Transfer(Box::new((transfer, outcome))),
        );
    }

    pub(super) fn to_progress(&self) -> Progress {
        self.statistics.to_progress(self.front_index)
    }

    /// Runs the steps up to the first that waits for a transfer. If a hard link cannot be created,
    /// it stops there, and returns the links that need a file of their own.
    pub(super) fn advance(&mut self) -> Result<Vec<FailedLink>, Error> {
        loop {
            if !self.is_delaying
                && let Some(Step::HardLink(link)) = self.steps.front_mut()
                && !self.writer.hard_links().try_create_link(link)
            {
                return Ok(self.take_failed_links());
            }
            let Some(step) = self
                .steps
                .pop_front_if(|step| !matches!(step, Step::Reserved))
            else {
                return Ok(Vec::new());
            };
            self.front_index += 1;
            if self.is_delaying && step.is_delayable() {
                self.delayed_steps.push(step);
            } else {
                self.run_step(step)?;
            }
        }
    }

    /// Takes the first step, which is a failed link, and every later link that fails by now, so
    /// that their transfers are batched.
    fn take_failed_links(&mut self) -> Vec<FailedLink> {
        let mut failed_links = Vec::new();
        for (step, step_index) in self.steps.iter_mut().zip(self.front_index..) {
            if let Step::HardLink(link) = step
                && (step_index == self.front_index
                    || link.link_target.result.get().is_some()
                        && !self.writer.hard_links().try_create_link(link))
                && let Step::HardLink(link) = std::mem::replace(step, Step::Reserved)
            {
                failed_links.push(FailedLink {
                    step_index,
                    link: *link,
                });
            }
        }
        failed_links
    }

    /// Publishes the files that `--delay-updates` has held, and queues their steps again. Returns
    /// true if there were any steps.
    pub(super) fn release_delayed_updates(&mut self) -> bool {
        self.is_delaying = false;
        let publisher = self.writer.publisher();
        publisher
            .back_up_replaced_files(self.delayed_steps.iter_mut().filter_map(Step::as_transfer));
        // All files are published before any link is tried, so that the failed links are batched.
        for mut step in std::mem::take(&mut self.delayed_steps) {
            if let Some((transfer, outcome)) = step.as_transfer() {
                publisher.publish_delayed_file(transfer, outcome);
                self.writer.hard_links().record_transfer(transfer, outcome);
            }
            self.push(step);
        }
        !self.steps.is_empty()
    }

    /// After a failure, reports the steps that were completed behind an unfinished one.
    pub(super) fn report_completed_steps(&mut self) {
        for step in std::mem::take(&mut self.steps) {
            match step {
                Step::Transfer(result) if result.1.is_complete() => {
                    let (transfer, outcome) = *result;
                    self.complete_transfer(transfer, outcome);
                }
                Step::Report(item) => self.emit_item(*item),
                _ => {}
            }
        }
    }

    fn run_step(&mut self, step: Step) -> Result<(), Error> {
        match step {
            Step::Reserved => unreachable!("a reserved step stays in the queue until it is filled"),
            Step::Transfer(result) => {
                let (transfer, outcome) = *result;
                self.complete_transfer(transfer, outcome);
            }
            Step::Report(item) => self.emit_item(*item),
            Step::RemoveSource(target) => self.removals.add_target(&target),
            Step::HardLink(link) => {
                let item = link.to_item();
                self.statistics.count_change(item.differences, item.kind);
                if self.statistics.is_reported(!link.is_unchanged()) {
                    self.emit_item(item);
                }
                self.removals.add_target(&link.target);
            }
            Step::SpecialFileCopied(copy) => {
                let (target, change) = *copy;
                self.report_change(&target, change, 0);
                self.writer
                    .durability()
                    .add_entry(&target, FlushReason::Required);
                self.removals.add_target(&target);
            }
            Step::Failed => {}
            Step::FinalizeDirectory(finalization) => self
                .writer
                .directories()
                .finalize_directory(&finalization, &mut self.last_directory_handle),
            Step::Acknowledge(cost) => {
                // The sender forgets the acknowledged entries, so their removals go first.
                self.removals.submit()?;
                self.transport.acknowledge_file_list(cost)?;
            }
        }
        Ok(())
    }

    fn complete_transfer(&mut self, mut transfer: Transfer, mut outcome: Outcome) {
        match outcome {
            // With `--delay-updates`, this is the copy that replaces a failed hard link.
            Outcome::Written(_) => {
                self.writer
                    .publisher()
                    .publish_delayed_file(&mut transfer, &mut outcome);
            }
            Outcome::Reused if !transfer.is_omitted() => {
                let basis_status = transfer.basis.as_ref().map(|basis| &basis.status);
                let durability = self.writer.durability();
                durability.add_unwritten_entry(
                    &transfer.target,
                    transfer.final_change(),
                    basis_status,
                );
            }
            _ => {}
        }
        if !outcome.is_complete() {
            self.has_failed_transfer = true;
            return;
        }
        self.statistics.count_completed_transfer(&transfer);
        let context = self.writer.context();
        if context.options.file_progress && transfer.final_change().action == Action::Transferred {
            context.session.emit_event(Event::Progress(Progress {
                entries: transfer.entry_number,
                current: None,
                ..self.to_progress()
            }));
        }
        self.report_change(
            &transfer.target,
            transfer.final_change(),
            transfer.literal_len,
        );
        let has_unverified_prefix = context.options.append == Some(Append::Trust)
            && transfer.append_offset().is_some_and(|offset| offset > 0)
            && !self.transport.verifies_appended_files();
        if has_unverified_prefix && context.options.remove_source_files {
            let message = "the source is kept, as --append has not verified the start of its copy; use --append-verify";
            let problem = transfer.target.to_problem(message);
            context.session.report_problem(problem);
        } else if !transfer.lacks_xattrs {
            self.removals.add_target(&transfer.target);
        }
    }

    fn report_change(&mut self, target: &Target, change: Change, literal_len: u64) {
        self.statistics
            .count_change(change.differences, target.metadata.kind);
        if self.statistics.is_reported(change.is_modification()) {
            self.emit_item(Item {
                literal: literal_len,
                checksum: self.compute_checksum(target, change),
                ..target.to_item(change)
            });
        }
    }

    /// Returns the checksum of the complete `target`, if the options ask for it and it can be read.
    fn compute_checksum(&self, target: &Target, change: Change) -> Option<[u8; 16]> {
        let options = self.writer.context().options;
        let is_transferred = change.action == Action::Transferred;
        let is_known = if is_transferred {
            self.writer.needs_file_data()
        } else {
            options.check == Check::Content
        };
        if !options.report_checksums || !is_known {
            return None;
        }
        let reader = SourceReader::open(&target.parent.location, &target.name, false).ok()?;
        compute_reported_checksum(&reader).ok()
    }

    fn emit_item(&self, item: Item) {
        self.writer.context().session.emit_event(Event::Item(item));
    }
}
