//! `--remove-source-files`: asks the sender to remove sources once their copies are durable.

use std::sync::Arc;

use super::marker::MarkerFile;
use super::removal_pin::RemovalPin;
use super::state::WriterState;
use crate::sync::error::Error;
use crate::sync::receiver::directory::DestinationDirectory;
use crate::sync::receiver::target::Target;
use crate::sync::receiver::transport::Transport;
use crate::sync::removal::RemovalRequest;

const MAX_REMOVALS_PER_REQUEST: usize = 1 << 16;
/// The marker that the sender looks for in a source's directory before it removes the source.
const REMOVAL_MARKER_NUMBER: u64 = 0;

/// The sources whose copies are complete.
pub(crate) struct RemovalQueue<'a> {
    state: &'a WriterState<'a>,
    transport: &'a dyn Transport,
    removals: Vec<RemovalRequest>,
    guarded_groups: Vec<GuardedRemovals>,
}

/// Removals whose destination `directory` may be the source's own, reached through another mount.
struct GuardedRemovals {
    directory: Arc<DestinationDirectory>,
    /// Each with the name of its copy.
    removals: Vec<(RemovalRequest, Box<[u8]>)>,
}

impl<'a> RemovalQueue<'a> {
    pub(super) fn new(state: &'a WriterState<'a>, transport: &'a dyn Transport) -> Self {
        Self {
            state,
            transport,
            removals: Vec::new(),
            guarded_groups: Vec::new(),
        }
    }

    /// Queues the source of `target`, if the options remove sources.
    pub(crate) fn add_target(&mut self, target: &Target) {
        let state = self.state;
        if !state.options.remove_source_files || state.is_dry_run {
            return;
        }
        let directory = &target.parent;
        if directory
            .ancestors()
            .any(|ancestor| state.backup_root.is_same_directory(ancestor))
        {
            let message =
                "the source is kept, as a backup may replace its copy within --backup-dir";
            return state
                .context
                .session
                .report_problem(target.to_problem(message));
        }
        // Whoever created the directories above the copy may not have flushed them.
        for ancestor in directory.ancestors() {
            state.durability.add_changed_directory(ancestor);
        }
        let removal = RemovalRequest {
            file_number: target.index,
            len: target.metadata.len,
            modified: target.metadata.modified,
        };
        // Within one local file system, the planner has compared the directories' inode numbers.
        let source_device = target.metadata.extras().parent.map(|parent| parent.device);
        if target.replaced_stamp.is_none()
            || directory.volume.kind.is_native() && source_device == Some(directory.volume.device)
        {
            return self.removals.push(removal);
        }
        let removal = (removal, target.name.clone());
        let mut groups = self.guarded_groups.iter_mut();
        match groups.rfind(|group| Arc::ptr_eq(&group.directory, directory)) {
            Some(group) => group.removals.push(removal),
            None => self.guarded_groups.push(GuardedRemovals {
                directory: Arc::clone(directory),
                removals: vec![removal],
            }),
        }
    }

    /// Makes the copies durable, and then has the sender remove all queued sources.
    pub(crate) fn submit(&mut self) -> Result<(), Error> {
        if self.removals.is_empty() && self.guarded_groups.is_empty() {
            return Ok(());
        }
        let state = self.state;
        state.durability.flush()?;
        let mut removals = std::mem::take(&mut self.removals);
        let mut markers = Vec::new();
        let mut marked_directories = Vec::new();
        let mut pins = Vec::new();
        for group in self.guarded_groups.drain(..) {
            if !self.transport.checks_removal_marker() {
                for (removal, name) in group.removals {
                    match RemovalPin::create(state, &group.directory, &name) {
                        Ok(pin) => {
                            pins.push(pin);
                            removals.push(removal);
                        }
                        Err(error) => state.report_error(&group.directory, &name, error),
                    }
                }
                marked_directories.push(group.directory);
                continue;
            }
            match MarkerFile::create(state, &group.directory, REMOVAL_MARKER_NUMBER) {
                Ok(marker) => {
                    markers.push(marker);
                    marked_directories.push(group.directory);
                    removals.extend(group.removals.into_iter().map(|(removal, _)| removal));
                }
                Err(error) => state.report_error(&group.directory, b"", error),
            }
        }
        log::debug!("requesting the removal of {} sources", removals.len());
        while !removals.is_empty() {
            state.context.session.check_cancelled()?;
            let start = removals.len().saturating_sub(MAX_REMOVALS_PER_REQUEST);
            self.transport.remove_sources(removals.split_off(start))?;
        }
        if !markers.is_empty() || !pins.is_empty() {
            self.transport.wait_for_removals()?;
        }
        drop((markers, pins));
        for directory in &marked_directories {
            state.durability.add_changed_directory(directory);
        }
        Ok(())
    }
}
