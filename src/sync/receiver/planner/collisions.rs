//! Detects source names that are one entry in a directory that folds case or normalises Unicode.
//!
//! Inode numbers cannot show that, as FUSE may give each spelling its own. So names with the same
//! [key](crate::fs::fold_name) are candidates, and the file system is probed for those.

use std::io;

use foldhash::HashMap;

use crate::fs::{FoldedNames, NameList, Status};
use crate::printable::Printable;
use crate::sync::error::IoError;
use crate::sync::file_list::Batch;
use crate::sync::receiver::directory::{DestinationDirectory, Spelling};
use crate::sync::receiver::writer::Prober;

/// The names of one destination directory, and those that the source lists for it.
#[derive(Default)]
pub(super) struct CollisionDetector {
    /// The directory's own spellings. `None` until they are needed, or if they cannot be read.
    stored_names: Option<FoldedNames>,
    /// The source's names so far, except for the rejected ones.
    accepted_names: FoldedNames,
    /// Maps each name that is not copied to the accepted name that it collides with.
    rejected_names: HashMap<Box<[u8]>, Box<[u8]>>,
    /// Whether two names that differ only in ASCII case have proved to be two entries.
    is_case_sensitive: bool,
}

impl CollisionDetector {
    pub(super) fn set_stored_names(&mut self, names: &NameList) {
        self.stored_names = Some(names.into());
    }

    fn read_stored_names(&mut self, directory: &DestinationDirectory) {
        self.stored_names = directory.read_names().ok().as_ref().map(FoldedNames::from);
    }

    /// Accepts or rejects each name of `batch`. Call it before anything is deleted or written for
    /// the batch.
    pub(super) fn add_batch(
        &mut self,
        prober: &Prober,
        directory: &DestinationDirectory,
        batch: &Batch,
    ) {
        let mut names: Vec<&[u8]> = batch.names().collect();
        let mut batch_names = FoldedNames::default();
        let has_similar_names = names.iter().any(|name| {
            let is_similar = batch_names.find_similar(name).next().is_some();
            batch_names.insert(name);
            is_similar
        });
        if has_similar_names && self.stored_names.is_none() {
            self.read_stored_names(directory);
        }
        // Of two names that collide, the one that the destination already has is accepted.
        names.sort_by_cached_key(|name| !self.is_stored(name));
        for name in names {
            if let Some(accepted_name) = self.find_collision(prober, directory, name) {
                self.rejected_names.insert(name.into(), accepted_name);
            } else {
                self.accepted_names.insert(name);
            }
            let has_other_spelling = (self.stored_names.as_ref()).is_some_and(|stored| {
                !stored.contains(name) && stored.find_similar(name).next().is_some()
            });
            if has_other_spelling && let Ok(status) = directory.read_status(name) {
                self.find_spelling(directory, name, &status);
            }
        }
    }

    fn is_stored(&self, name: &[u8]) -> bool {
        self.stored_names
            .as_ref()
            .is_some_and(|stored| stored.contains(name))
    }

    /// Returns the accepted name whose entry `name` would replace.
    fn find_collision(
        &mut self,
        prober: &Prober,
        directory: &DestinationDirectory,
        name: &[u8],
    ) -> Option<Box<[u8]>> {
        let candidates: Vec<Box<[u8]>> = self
            .accepted_names
            .find_similar(name)
            .map(Box::from)
            .collect();
        candidates.into_iter().find(|candidate| {
            let differs_only_in_case = candidate.eq_ignore_ascii_case(name);
            if differs_only_in_case && self.is_case_sensitive
                || self.is_stored(name) && self.is_stored(candidate)
            {
                return false;
            }
            let Some(is_equivalent) = prober.are_names_equivalent(directory, candidate, name)
            else {
                // Nothing can be created here, so only an existing entry could be lost.
                return !self.is_stored(name) && directory.read_status(name).is_ok();
            };
            self.is_case_sensitive |= differs_only_in_case && !is_equivalent;
            is_equivalent
        })
    }

    /// Fails if `name` was rejected.
    pub(super) fn check_name(&self, name: &[u8]) -> Result<(), IoError> {
        let Some(accepted_name) = self.rejected_names.get(name) else {
            return Ok(());
        };
        let cause = format!(
            "the source also has {}, and the destination's file system treats both names as equal",
            Printable(accepted_name)
        );
        Err(IoError::new("copy the entry", io::Error::other(cause)))
    }

    /// Returns the spelling of the entry with `status` that `name` resolves to, and protects that
    /// entry from deletion.
    pub(super) fn find_spelling(
        &mut self,
        directory: &DestinationDirectory,
        name: &[u8],
        status: &Status,
    ) -> Spelling {
        // Another run may have created the entry since the names were read.
        if (self.stored_names.as_ref())
            .is_none_or(|stored| stored.find_similar(name).next().is_none())
        {
            self.read_stored_names(directory);
        }
        let Some(stored) = self
            .stored_names
            .as_ref()
            .filter(|stored| !stored.contains(name))
        else {
            return Spelling::Same;
        };
        match stored.find_similar(name).next() {
            Some(stored_name) => {
                directory
                    .aliased_entries
                    .add_names(stored.find_similar(name));
                Spelling::Other(stored_name.into())
            }
            None => {
                directory.aliased_entries.add_unnamed(status);
                Spelling::Unknown
            }
        }
    }
}
