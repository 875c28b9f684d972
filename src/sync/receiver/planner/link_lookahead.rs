//! Looks ahead in the file list for the other names of a hard-linked file.
//!
//! A name that the destination lacks is deferred until a later one is planned, which may exist
//! already. If none does, the last name receives the content, as in rsync.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;

use crate::sync::file_list::{Batch, HardLinkGroup};
use crate::sync::receiver::completion::Step;
use crate::sync::receiver::target::Target;

/// How far a name is deferred, in the file list's memory cost. It is well within the send window.
const HORIZON_COST: u64 = 8192;

#[derive(Default)]
pub(super) struct HardLinkLookahead {
    received_cost: u64,
    received_entry_count: u64,
    /// The cost of the file list before the batch that is being planned.
    planned_cost: u64,
    /// The entries with hard links that are yet to be planned, in order.
    upcoming_links: VecDeque<UpcomingLink>,
    groups: HashMap<u64, LinkGroup>,
    /// The entry indexes of all deferred targets.
    deferred_indexes: BTreeSet<u64>,
    deferred_steps: VecDeque<DeferredStep>,
}

struct UpcomingLink {
    entry_index: u64,
    link_id: u64,
}

/// The names of one file.
#[derive(Default)]
struct LinkGroup {
    upcoming_names: VecDeque<UpcomingName>,
    deferred_targets: Vec<Target>,
    /// The `planned_cost` at which the first target was deferred.
    deferred_at_cost: Option<u64>,
}

struct UpcomingName {
    entry_index: u64,
    /// The cost of the file list before its batch.
    start_cost: u64,
}

/// A step that must follow the entries before `end_index`.
struct DeferredStep {
    end_index: u64,
    step: Step,
}

impl HardLinkLookahead {
    /// Adds a batch as it arrives.
    pub(super) fn add_batch(&mut self, batch: &Batch) {
        for (entry, entry_index) in batch.entries.iter().zip(self.received_entry_count..) {
            if let Some(HardLinkGroup { id: link_id, .. }) = entry.metadata.extras().hard_link_group
            {
                self.upcoming_links.push_back(UpcomingLink {
                    entry_index,
                    link_id,
                });
                self.groups
                    .entry(link_id)
                    .or_default()
                    .upcoming_names
                    .push_back(UpcomingName {
                        entry_index,
                        start_cost: self.received_cost,
                    });
            }
        }
        self.received_cost += batch.memory_cost();
        self.received_entry_count += batch.entries.len() as u64;
    }

    /// Returns true if the plan of the next batch cannot depend on when the rest of the file list
    /// arrives.
    pub(super) fn is_horizon_filled(&self) -> bool {
        self.received_cost > self.planned_cost + HORIZON_COST
    }

    /// Returns true if the file `link_id` has a name after `entry_index` and within the horizon.
    pub(super) fn has_later_name(&self, link_id: u64, entry_index: u64) -> bool {
        self.groups.get(&link_id).is_some_and(|group| {
            let max_cost = group.deferred_at_cost.unwrap_or(self.planned_cost) + HORIZON_COST;
            let names = &group.upcoming_names;
            let next_name =
                names.get(names.partition_point(|name| name.entry_index <= entry_index));
            next_name.is_some_and(|name| name.start_cost <= max_cost)
        })
    }

    pub(super) fn defer_target(&mut self, link_id: u64, target: Target) {
        let group = self.groups.entry(link_id).or_default();
        group.deferred_at_cost.get_or_insert(self.planned_cost);
        self.deferred_indexes.insert(target.index);
        group.deferred_targets.push(target);
    }

    pub(super) fn take_deferred_targets(&mut self, link_id: u64) -> Vec<Target> {
        let Some(group) = self.groups.get_mut(&link_id) else {
            return Vec::new();
        };
        let targets = std::mem::take(&mut group.deferred_targets);
        group.deferred_at_cost = None;
        if group.upcoming_names.is_empty() {
            self.groups.remove(&link_id);
        }
        for target in &targets {
            self.deferred_indexes.remove(&target.index);
        }
        targets
    }

    /// Holds `step` until no entry before `end_index` is deferred.
    pub(super) fn defer_step(&mut self, end_index: u64, step: Step) {
        self.deferred_steps
            .push_back(DeferredStep { end_index, step });
    }

    pub(super) fn take_ready_step(&mut self) -> Option<Step> {
        let first_deferred_index = self.deferred_indexes.first().copied().unwrap_or(u64::MAX);
        let ready = self
            .deferred_steps
            .pop_front_if(|deferred| deferred.end_index <= first_deferred_index)?;
        Some(ready.step)
    }

    /// Records that a batch of `batch_cost` is planned, with the entries before `end_index`.
    /// Returns the link IDs that have no later name to wait for, whose deferred targets must now be
    /// taken.
    pub(super) fn finish_batch(&mut self, end_index: u64, batch_cost: u64) -> Vec<u64> {
        let mut ready_link_ids = Vec::new();
        while let Some(link) = self
            .upcoming_links
            .pop_front_if(|link| link.entry_index < end_index)
        {
            if let Some(group) = self.groups.get_mut(&link.link_id) {
                group.upcoming_names.pop_front();
            }
            if !self.has_later_name(link.link_id, link.entry_index) {
                ready_link_ids.push(link.link_id);
            }
        }
        self.planned_cost += batch_cost;
        ready_link_ids
    }
}
