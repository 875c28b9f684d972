//! One directory of the transfer during the walk. Several source directories can merge into it.

use std::borrow::Cow;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use crate::fs::{DirectoryHandle, DirectoryRef, FdBudget, NameList, Status};
use crate::sync::file_list::DirectoryHeader;
use crate::sync::file_list::selection::{PathForm, PathSpan, Selection};
use crate::sync::filter::Filter;

/// The indices in [`Level::candidates`] of the candidates that share a name.
pub(super) type CandidateRange = Range<u32>;

pub(super) struct Level<'a> {
    pub(super) selection: &'a Selection,
    /// Sorted by `base_index`.
    pub(super) origins: Vec<Origin>,
    pub(super) span: PathSpan,
    /// The path from the transfer root.
    pub(super) path: Vec<u8>,
    /// Taken by the first batch.
    pub(super) header: Option<DirectoryHeader>,
    /// The names that were read from the origins.
    pub(super) scanned_names: NameList,
    /// Sorted by name, and then by rank.
    pub(super) candidates: Vec<Candidate>,
    pub(super) next_candidate_index: usize,
    /// The subdirectories to visit, the next one last.
    pub(super) subdirectories: Vec<CandidateRange>,
    /// Whether the last batch has been built.
    pub(super) is_listed: bool,
}

/// A source directory that contributes entries to a [`Level`].
pub(super) struct Origin {
    pub(super) base_index: u32,
    pub(super) directory: Arc<DirectoryRef>,
    handle: Option<DirectoryHandle>,
    pub(super) status: Status,
    pub(super) filter: Filter,
    /// The rank of the named path that selects all of its entries. With `None`, it is not scanned.
    pub(super) scan_rank: Option<u32>,
    /// Whether a flag has made the walk follow a symlink on the way to it, so that
    /// `--remove-source-files` keeps its entries.
    pub(super) is_below_symlink: bool,
}

/// A name in one origin, which may become an entry of the transfer.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    /// An index into [`Level::scanned_names`] or the selection's named paths, according to
    /// `source`.
    pub(super) name_index: u32,
    pub(super) origin_index: u32,
    /// Among candidates with the same name, the lowest rank, which is the earliest source, wins.
    pub(super) rank: u32,
    pub(super) source: CandidateSource,
    /// This and the following fields are set when the candidate is examined.
    pub(super) is_subdirectory: bool,
    /// Whether a symlink with this name is followed.
    pub(super) follows_symlinks: bool,
    /// Whether its device differs from its directory's.
    pub(super) is_on_other_device: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum CandidateSource {
    /// Found by reading the directory.
    Scanned,
    /// The last component of a named path.
    Named(PathForm),
    /// An earlier component of a named path.
    Implied,
}

impl Candidate {
    pub(super) fn new(
        name_index: usize,
        origin_index: usize,
        rank: u32,
        source: CandidateSource,
    ) -> Self {
        Self {
            name_index: name_index as u32,
            origin_index: origin_index as u32,
            rank,
            source,
            is_subdirectory: false,
            follows_symlinks: false,
            is_on_other_device: false,
        }
    }

    /// Returns true if a symlink with this name is followed even without `-L`.
    pub(super) fn always_follows_symlinks(&self) -> bool {
        matches!(
            self.source,
            CandidateSource::Named(PathForm::TrailingSlash) | CandidateSource::Implied
        )
    }
}

impl Level<'_> {
    pub(super) fn get_name(&self, candidate: &Candidate) -> &[u8] {
        let index = candidate.name_index as usize;
        match candidate.source {
            CandidateSource::Scanned => self.scanned_names.get(index),
            CandidateSource::Named(_) | CandidateSource::Implied => {
                self.selection.get_child_name(&self.span, index)
            }
        }
    }

    pub(super) fn get_origin(&self, candidate: &Candidate) -> &Origin {
        &self.origins[candidate.origin_index as usize]
    }

    /// Returns the path of `candidate` on the sender.
    pub(super) fn format_source_path(&self, candidate: &Candidate) -> Vec<u8> {
        self.get_origin(candidate)
            .directory
            .format_path(self.get_name(candidate))
    }

    pub(super) fn get_shared_name(&self, range: &CandidateRange) -> &[u8] {
        self.get_name(&self.candidates[range.start as usize])
    }

    /// Returns the candidates in `range` that were found to be directories.
    pub(super) fn get_subdirectory_candidates(
        &self,
        range: &CandidateRange,
    ) -> impl Iterator<Item = &Candidate> + Clone {
        let candidates = &self.candidates[range.start as usize..range.end as usize];
        candidates
            .iter()
            .filter(|candidate| candidate.is_subdirectory)
    }

    /// Returns the candidates for the next name, and advances past them.
    pub(super) fn next_candidates(&mut self) -> Option<CandidateRange> {
        let start = self.next_candidate_index;
        let (first, rest) = self.candidates[start..].split_first()?;
        let name = self.get_name(first);
        let count = 1 + rest
            .iter()
            .take_while(|other| self.get_name(other) == name)
            .count();
        self.next_candidate_index += count;
        Some(start as u32..self.next_candidate_index as u32)
    }
}

impl Origin {
    /// `sibling_count` is the number of origins that the level already has. Beyond the descriptor
    /// budget, `directory` is not kept open.
    pub(super) fn new(
        base_index: u32,
        directory: Arc<DirectoryRef>,
        status: Status,
        filter: Filter,
        sibling_count: usize,
    ) -> Self {
        let keeps_open =
            sibling_count == 0 || sibling_count < FdBudget::from_rlimit().max_merged_directories();
        let handle = if keeps_open {
            directory.open().ok()
        } else {
            None
        };
        Self {
            base_index,
            directory,
            handle,
            status,
            filter,
            scan_rank: None,
            is_below_symlink: false,
        }
    }

    /// Refers to the subdirectory `name`, which `candidate` stands for.
    pub(super) fn resolve_subdirectory(
        &self,
        name: &[u8],
        candidate: &Candidate,
    ) -> Arc<DirectoryRef> {
        if candidate.follows_symlinks {
            self.directory.resolve_path(name)
        } else {
            self.directory.resolve_child(name)
        }
    }

    pub(super) fn read_status(&self, name: &[u8], follow_symlinks: bool) -> io::Result<Status> {
        self.directory
            .read_status(&*self.open()?, name, follow_symlinks)
    }

    pub(super) fn open(&self) -> io::Result<Cow<'_, DirectoryHandle>> {
        match &self.handle {
            Some(handle) => Ok(Cow::Borrowed(handle)),
            None => self.directory.open().map(Cow::Owned),
        }
    }
}
