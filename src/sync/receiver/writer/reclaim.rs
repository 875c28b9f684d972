//! Frees the space of earlier runs' partial files once the disk is full.

use std::sync::{Arc, OnceLock};

use rustix::fs::{AtFlags, unlinkat};

use super::lock::is_held_by_other_run;
use crate::fs::{NameList, TempNameGenerator, reopen_directory, try_lock_file};
use crate::sync::receiver::context::ReceiverContext;
use crate::sync::receiver::directory::DestinationDirectory;

#[derive(Default)]
pub(super) struct SpaceReclaimer {
    has_freed_space: OnceLock<bool>,
}

impl SpaceReclaimer {
    /// Searches the tree `root` once in a run. Returns true if that search has removed a file.
    pub(super) fn free_space(
        &self,
        context: &ReceiverContext,
        own_names: &TempNameGenerator,
        root: &Arc<DestinationDirectory>,
    ) -> bool {
        *self.has_freed_space.get_or_init(|| {
            log::debug!("the disk is full; removing the partial files of earlier runs");
            remove_abandoned_files(context, own_names, root)
        })
    }
}

/// Removes the temporary files below `root` that no running transfer holds. Returns true if there
/// were any.
fn remove_abandoned_files(
    context: &ReceiverContext,
    own_names: &TempNameGenerator,
    root: &Arc<DestinationDirectory>,
) -> bool {
    let mut has_removed = false;
    let mut unvisited = vec![Arc::clone(root)];
    while let Some(directory) = unvisited.pop()
        && context.session.check_cancelled().is_ok()
    {
        // The planner may be reading through the shared descriptor.
        let Ok(handle) = directory.open().and_then(reopen_directory) else {
            continue;
        };
        for name in NameList::read_directory(&handle).unwrap_or_default().iter() {
            let Some(temp_names) = TempNameGenerator::from_temp_name(name) else {
                let child = directory.location.resolve_child(name);
                if context.options.recursive && child.open().is_ok() {
                    unvisited.push(Arc::new(directory.new_child(name, child)));
                }
                continue;
            };
            // Over NFS, only a descriptor that is open for writing can take the lock.
            let is_abandoned = temp_names != *own_names
                && !is_held_by_other_run(&directory, name, own_names)
                && (directory.location.open_file_writable(name))
                    .is_ok_and(|(file, status)| status.len > 0 && try_lock_file(file));
            has_removed |= is_abandoned && unlinkat(&handle, name, AtFlags::empty()).is_ok();
        }
    }
    has_removed
}
