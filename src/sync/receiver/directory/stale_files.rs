//! Tracks the temporary files that interrupted transfers have left in one directory.

use foldhash::HashMap;

use crate::fs::{NameList, TempNameTag, compute_name_tag, parse_name_tag};

/// The name from which the temporary name of the `--delay-updates` lock file is derived. No entry
/// has it.
pub(crate) const LOCK_FILE_SEED: &[u8] = b"";

/// The subdirectory in which rsync's `--delay-updates` holds files.
pub(crate) const RSYNC_STAGING_NAME: &[u8] = b".~tmp~";

/// The temporary names in one directory that no transfer of this run is using.
#[derive(Default)]
pub(crate) struct StaleTempFiles {
    /// Whether the directory has been listed, or is new and needs no listing.
    pub(crate) is_scanned: bool,
    /// Whether the listing has [`RSYNC_STAGING_NAME`].
    has_rsync_staging: bool,
    /// Whether the file list has that name too, so that it is not a temporary directory.
    pub(crate) is_rsync_staging_listed: bool,
    by_tag: HashMap<TempNameTag, StaleGroup>,
}

/// The temporary files of one target name.
#[derive(Default)]
struct StaleGroup {
    names: Vec<Box<[u8]>>,
    /// Whether this run has handled the target, so that nothing will resume from these files.
    is_obsolete: bool,
}

impl StaleTempFiles {
    /// Adds the temporary names among `names`, the directory's listing.
    pub(crate) fn scan(&mut self, names: &NameList) {
        for name in names.iter() {
            self.add(name);
            self.has_rsync_staging |= name == RSYNC_STAGING_NAME;
        }
        self.mark_obsolete(LOCK_FILE_SEED);
    }

    fn add(&mut self, temp_name: &[u8]) -> Option<&mut StaleGroup> {
        let group = self.by_tag.entry(parse_name_tag(temp_name)?).or_default();
        group.names.push(temp_name.into());
        Some(group)
    }

    /// Adds a partial file of this run. A retry can resume it, and it is removed with the obsolete
    /// files.
    pub(crate) fn add_obsolete(&mut self, temp_name: &[u8]) {
        if let Some(group) = self.add(temp_name) {
            group.is_obsolete = true;
        }
    }

    /// Returns true if an interrupted rsync has left its staging directory.
    pub(crate) fn has_stale_rsync_staging(&self) -> bool {
        self.has_rsync_staging && !self.is_rsync_staging_listed
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.by_tag.is_empty()
    }

    /// Marks the temporary files of `target_name` for removal.
    pub(crate) fn mark_obsolete(&mut self, target_name: &[u8]) {
        if !self.is_empty()
            && let Some(group) = self.by_tag.get_mut(&compute_name_tag(target_name))
        {
            group.is_obsolete = true;
        }
    }

    pub(crate) fn find_names(&self, target_name: &[u8]) -> Vec<Box<[u8]>> {
        self.by_tag
            .get(&compute_name_tag(target_name))
            .map(|group| group.names.clone())
            .unwrap_or_default()
    }

    /// Empties the set. Returns the obsolete names, and with `includes_resumable` the others too.
    pub(crate) fn take_names(
        &mut self,
        includes_resumable: bool,
    ) -> impl Iterator<Item = Box<[u8]>> {
        std::mem::take(&mut self.by_tag)
            .into_values()
            .filter(move |group| includes_resumable || group.is_obsolete)
            .flat_map(|group| group.names)
    }
}
