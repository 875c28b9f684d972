//! Enters a directory of the transfer: opens its origins, and collects their candidates.

use std::io;
use std::sync::Arc;

use super::level::{Candidate, CandidateRange, CandidateSource, Level, Origin};
use super::walker::Walker;
use crate::fs::{Kind, NameList, Status, is_temp_name, join_path, reopen_directory};
use crate::sync::event::Problem;
use crate::sync::file_list::selection::{PathForm, PathSpan};
use crate::sync::file_list::{DirectoryHeader, DirectoryPreview};
use crate::sync::sender::config::Consumer;
use crate::sync::sender::roots::Base;

const MAX_IDENTITIES_PER_HEADER: usize = 1 << 12;

impl<'a> Walker<'a> {
    pub(super) fn enter_root(&mut self, bases: &[Option<Base>]) -> Level<'a> {
        let span = self.selection.root_span();
        let named_paths = &self.selection.named_paths[span.exact.clone()];
        let mut origins = Vec::new();
        for (base_index, base) in (0..).zip(bases) {
            if let Some(base) = base {
                let directory = Arc::clone(&base.directory);
                origins.push(Origin::new(
                    base_index,
                    directory,
                    base.status,
                    base.filter.clone(),
                    origins.len(),
                ));
            }
        }
        // In reverse, so that the lowest rank is the one that stays.
        for named in named_paths.iter().rev() {
            if named.form == PathForm::TrailingSlash
                && let Some(index) = find_origin(&origins, named.base_index)
            {
                origins[index].scan_rank = Some(named.rank);
            }
        }
        let metadata_base = named_paths.first().map(|named| named.base_index);
        let is_implied = self.options.no_implied_directories
            && metadata_base.is_some()
            && named_paths
                .iter()
                .all(|named| named.form == PathForm::ImpliedBase);
        let mut level = self.build_level(origins, metadata_base, span, Vec::new());
        if let Some(header) = &mut level.header {
            header.is_implied = is_implied;
        }
        level
    }

    /// Enters the subdirectory of `parent` that the candidates in `range` merge into.
    pub(super) fn enter_subdirectory(
        &mut self,
        parent: &Level,
        range: CandidateRange,
    ) -> Level<'a> {
        let name = parent.get_shared_name(&range);
        let candidates = parent.get_subdirectory_candidates(&range);
        let mut origins = Vec::<Origin>::new();
        let mut has_all_origins = true;
        for candidate in candidates.clone() {
            let parent_origin = parent.get_origin(candidate);
            let known_index = origins
                .iter()
                .position(|origin| origin.base_index == parent_origin.base_index);
            if known_index.is_none() {
                match self.open_origin(parent_origin, name, candidate, origins.len()) {
                    Ok(origin) => origins.push(origin),
                    Err(problem) => {
                        self.record_problem(problem);
                        has_all_origins = false;
                        continue;
                    }
                }
            }
            let index = known_index.unwrap_or(origins.len() - 1);
            let origin = &mut origins[index];
            // Opening a directory can trigger an automount, so its device is compared again.
            let candidate = &Candidate {
                is_on_other_device: origin.status.inode_id.device
                    != parent_origin.status.inode_id.device,
                ..*candidate
            };
            if origin.scan_rank.is_none() && self.should_scan(candidate) {
                origin.scan_rank = Some(candidate.rank);
            }
        }
        let metadata_base = origins.first().map(|origin| origin.base_index);
        origins.sort_unstable_by_key(|origin| origin.base_index);
        let span = self.selection.find_child_span(&parent.span, name);
        let mut level =
            self.build_level(origins, metadata_base, span, join_path(&parent.path, name));
        if let Some(header) = &mut level.header {
            header.is_complete &= has_all_origins;
            header.is_implied = self.options.no_implied_directories && are_all_implied(candidates);
        }
        level
    }

    /// Describes the subdirectory of `parent` in `range` without entering it. `status` is that of its
    /// first candidate.
    pub(super) fn preview_subdirectory(
        &mut self,
        parent: &Level,
        range: &CandidateRange,
        status: &Status,
    ) -> Result<DirectoryPreview, Problem> {
        let name = parent.get_shared_name(range);
        let candidates = parent.get_subdirectory_candidates(range);
        let first = candidates
            .clone()
            .next()
            .expect("a candidate is a directory");
        let directory = parent.get_origin(first).resolve_subdirectory(name, first);
        let metadata = self
            .metadata_builder
            .describe_directory(&directory, status)?;
        let mut scanned = candidates
            .clone()
            .filter(|candidate| self.should_scan(candidate))
            .peekable();
        // Otherwise the error, which is reported when it is entered, prevents deletion.
        let needs_check = self.options.ignore_errors;
        let is_readable = |candidate| {
            self.open_origin(parent.get_origin(candidate), name, candidate, 0)
                .is_ok_and(|origin| origin.directory.open().and_then(reopen_directory).is_ok())
        };
        Ok(DirectoryPreview {
            metadata,
            is_scanned: scanned.peek().is_some() && (!needs_check || scanned.all(is_readable)),
            is_implied: are_all_implied(candidates),
        })
    }

    fn open_origin(
        &self,
        parent: &Origin,
        name: &[u8],
        candidate: &Candidate,
        sibling_count: usize,
    ) -> Result<Origin, Problem> {
        let directory = parent.resolve_subdirectory(name, candidate);
        // While this handle exists, the calls below do not open the directory again.
        let handle = directory.open();
        let status = handle
            .as_ref()
            .map_or_else(
                |_| parent.read_status(name, candidate.follows_symlinks),
                Status::from_fd,
            )
            .and_then(|status| match status.kind {
                Kind::Directory => Ok(status),
                _ => Err(io::ErrorKind::NotFound.into()),
            })
            .map_err(|error| {
                Problem::from_source_error(directory.format_path(b""), "open the directory", error)
            })?;
        // Continuing without the directory's rules could send files that they exclude.
        let filter = parent
            .filter
            .to_subdirectory(name)
            .load_merge_files(&directory)?;
        let mut origin = Origin::new(parent.base_index, directory, status, filter, sibling_count);
        origin.is_below_symlink =
            parent.is_below_symlink || self.keeps_sources_below(parent, name, candidate);
        Ok(origin)
    }

    /// Returns true if `candidate` is a symlink below which no source is removed, as in rsync 3.5.
    /// `-L` counts only in rsync's protocol, which cannot tell if the symlink leads to the destination.
    fn keeps_sources_below(&self, parent: &Origin, name: &[u8], candidate: &Candidate) -> bool {
        let is_user_path = matches!(
            candidate.source,
            CandidateSource::Implied | CandidateSource::Named(PathForm::TrailingSlash)
        );
        self.options.remove_source_files
            && candidate.follows_symlinks
            && !is_user_path
            && (!self.options.follow_symlinks || self.config.consumer == Consumer::Rsync)
            && parent
                .read_status(name, false)
                .is_ok_and(|status| status.kind == Kind::Symlink)
    }

    /// Returns true if `candidate` selects all entries of its directory.
    fn should_scan(&self, candidate: &Candidate) -> bool {
        let options = self.options;
        match candidate.source {
            CandidateSource::Scanned => {
                options.recursive && (options.one_file_system == 0 || !candidate.is_on_other_device)
            }
            CandidateSource::Named(PathForm::TrailingSlash) => true,
            CandidateSource::Named(PathForm::Plain) => options.recursive,
            CandidateSource::Named(PathForm::ImpliedBase | PathForm::Missing)
            | CandidateSource::Implied => false,
        }
    }

    /// The origin in the base with index `metadata_base` provides the directory's metadata.
    fn build_level(
        &mut self,
        origins: Vec<Origin>,
        metadata_base: Option<u32>,
        span: PathSpan,
        path: Vec<u8>,
    ) -> Level<'a> {
        let mut level = Level {
            selection: self.selection,
            origins,
            span,
            path,
            header: None,
            scanned_names: NameList::default(),
            candidates: Vec::new(),
            next_candidate_index: 0,
            subdirectories: Vec::new(),
            is_listed: false,
        };
        let mut candidates = Vec::new();
        let is_complete = self.scan_origins(&mut level, &mut candidates);
        add_named_candidates(&level, &mut candidates);
        let metadata_origin =
            metadata_base.and_then(|base_index| find_origin(&level.origins, base_index));
        let metadata = metadata_origin.and_then(|index| {
            let origin = &level.origins[index];
            let result = self
                .metadata_builder
                .describe_directory(&origin.directory, &origin.status);
            result.map_err(|problem| self.record_problem(problem)).ok()
        });
        let source_identities = level
            .origins
            .iter()
            .filter(|origin| self.context.is_same_machine && origin.scan_rank.is_some())
            .map(|origin| origin.status.inode_id)
            .take(MAX_IDENTITIES_PER_HEADER)
            .collect();
        level.header = Some(DirectoryHeader {
            metadata,
            is_complete,
            source_identities,
            is_implied: false,
        });
        candidates.sort_unstable_by_key(|candidate| (level.get_name(candidate), candidate.rank));
        level.candidates = candidates;
        level
    }

    /// Reads each origin that has a `scan_rank`, and adds its names to `candidates`. Returns true
    /// if there is such an origin, and all could be read.
    fn scan_origins(&mut self, level: &mut Level, candidates: &mut Vec<Candidate>) -> bool {
        let mut is_complete = level
            .origins
            .iter()
            .any(|origin| origin.scan_rank.is_some());
        for (origin_index, origin) in level.origins.iter().enumerate() {
            let Some(rank) = origin.scan_rank else {
                continue;
            };
            if let Some(hook) = self.config.on_directory_read {
                hook(&origin.directory, &origin.status, &origin.filter);
            }
            match origin.directory.open().and_then(NameList::read_directory) {
                Ok(names) => {
                    for (name, name_index) in names.iter().zip(level.scanned_names.len()..) {
                        if !is_temp_name(name) {
                            candidates.push(Candidate::new(
                                name_index,
                                origin_index,
                                rank,
                                CandidateSource::Scanned,
                            ));
                        }
                    }
                    level.scanned_names.append(names);
                }
                Err(error) => {
                    is_complete = false;
                    let path = origin.directory.format_path(b"");
                    self.record_problem(Problem::from_source_error(
                        path,
                        "read the directory",
                        error,
                    ));
                }
            }
        }
        is_complete
    }
}

/// Adds a candidate for the next component of each named path below `level`.
fn add_named_candidates(level: &Level, candidates: &mut Vec<Candidate>) {
    let selection = level.selection;
    let prefix_len = level.path.len() + usize::from(!level.path.is_empty());
    let mut previous_key = None;
    for index in level.span.descendants.clone() {
        let named = selection.named_paths[index];
        let name = selection.get_child_name(&level.span, index);
        let source = if selection.get_path(&named).len() == prefix_len + name.len() {
            CandidateSource::Named(named.form)
        } else {
            CandidateSource::Implied
        };
        let key = (name, named.base_index, source);
        if previous_key.replace(key) != Some(key)
            && let Some(origin_index) = find_origin(&level.origins, named.base_index)
        {
            candidates.push(Candidate::new(index, origin_index, named.rank, source));
        }
    }
}

fn are_all_implied<'c>(mut candidates: impl Iterator<Item = &'c Candidate>) -> bool {
    candidates.all(|candidate| candidate.source == CandidateSource::Implied)
}

/// `origins` must be sorted by `base_index`.
fn find_origin(origins: &[Origin], base_index: u32) -> Option<usize> {
    origins
        .binary_search_by_key(&base_index, |origin| origin.base_index)
        .ok()
}
