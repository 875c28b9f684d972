//! Keeps other runs from removing the temporary files that `--delay-updates` holds.
//!
//! Those files are in too many directories to lock each one. The run locks one empty file in its
//! root, whose name other runs derive from any of its temporary names.

use std::fs::File;
use std::sync::{Arc, Mutex};

use super::node::create_file;
use super::temp_path::TempPath;
use crate::concurrency::lock_mutex;
use crate::fs::{TempNameGenerator, try_lock_file};
use crate::sync::receiver::directory::{DestinationDirectory, LOCK_FILE_SEED};

#[derive(Default)]
pub(super) struct DelayUpdatesLock(Mutex<Option<LockFile>>);

/// The file is unlinked before it is unlocked, as fields drop in this order.
struct LockFile {
    _temp_path: TempPath,
    _file: File,
}

impl DelayUpdatesLock {
    /// Creates the lock file in `root`, unless it exists. If `root` is not writable, the run has no
    /// lock.
    pub(super) fn acquire(&self, root: &Arc<DestinationDirectory>, temp_names: &TempNameGenerator) {
        let mut lock_file = lock_mutex(&self.0);
        if lock_file.is_none()
            && let Ok((temp_path, handle)) =
                TempPath::new(root, temp_names.generate_name(LOCK_FILE_SEED))
            && let Ok(file) = create_file(&handle, &temp_path.name, 0o644)
        {
            try_lock_file(&file);
            *lock_file = Some(LockFile {
                _temp_path: temp_path,
                _file: file,
            });
        }
    }

    pub(super) fn release(&self) {
        lock_mutex(&self.0).take();
    }
}

/// Returns true if `temp_name` in `directory` belongs to another run that still holds its lock.
/// `own_names` identifies this run.
pub(super) fn is_held_by_other_run(
    directory: &DestinationDirectory,
    temp_name: &[u8],
    own_names: &TempNameGenerator,
) -> bool {
    let Some(other_names) =
        TempNameGenerator::from_temp_name(temp_name).filter(|temp_names| temp_names != own_names)
    else {
        return false;
    };
    // The other run's root may be above this run's.
    let logical_ancestors = directory
        .ancestors()
        .map(|ancestor| Arc::clone(&ancestor.location));
    let physical_ancestors = directory.location.ancestors().map(|(ancestor, _)| ancestor);
    let lock_name = other_names.generate_name(LOCK_FILE_SEED);
    logical_ancestors
        .chain(physical_ancestors)
        .find_map(|ancestor| ancestor.open_file(&lock_name, false).ok())
        .is_some_and(|(file, _)| !try_lock_file(&file))
}
