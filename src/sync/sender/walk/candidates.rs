//! Examines the candidates that share a name, and chooses among them.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use foldhash::HashSet;

use super::level::{Candidate, CandidateRange, CandidateSource, Level, Origin};
use crate::fs::{InodeId, Kind, Status, join_path};
use crate::printable::Printable;
use crate::sync::context::SessionContext;
use crate::sync::event::{Event, Notice, Problem};
use crate::sync::file_list::compute_entry_identity;
use crate::sync::file_list::selection::PathForm;
use crate::sync::filter::PathKind;
use crate::sync::line_reader::MAX_PATH_LEN;
use crate::sync::options::Report;
use crate::sync::sender::follow::{Follow, ResolvedEntry, resolve_entry};

/// What the candidates with one name become.
pub(super) enum Resolution {
    Omitted,
    /// With the status of the first candidate that is a directory.
    Directory(Status),
    Entry(Candidate, ResolvedEntry),
    /// With `--delete-missing-args`: no candidate exists.
    Missing(Candidate),
}

/// The result of examining one candidate.
enum Examination {
    Included(ResolvedEntry),
    Excluded,
    Missing,
}

pub(super) struct CandidateResolver<'w, 'a> {
    pub(super) context: &'a SessionContext<'a>,
    /// The open levels above the candidates' own.
    pub(super) ancestors: &'w [Level<'a>],
    /// Whether notices are emitted.
    pub(super) is_reporting: bool,
    /// If present, collects the targets of followed symlinks.
    pub(super) symlink_targets: Option<&'w mut HashSet<InodeId>>,
    /// The candidates that could not be examined.
    pub(super) problems: Vec<Problem>,
}

impl CandidateResolver<'_, '_> {
    /// Chooses among the candidates in `range`. Directories merge, and take precedence over other
    /// types. Otherwise the first candidate wins.
    pub(super) fn resolve(&mut self, level: &mut Level, range: &CandidateRange) -> Resolution {
        let mut resolution = Resolution::Omitted;
        let mut missing_count = 0;
        for index in range.start as usize..range.end as usize {
            let mut candidate = level.candidates[index];
            let entry = match self.examine_candidate(level, &mut candidate) {
                Ok(Examination::Included(entry)) => entry,
                Ok(Examination::Excluded) => continue,
                Ok(Examination::Missing) => {
                    missing_count += 1;
                    continue;
                }
                Err(problem) => {
                    self.problems.push(problem);
                    continue;
                }
            };
            let status = entry.status;
            if let Some(targets) = &mut self.symlink_targets
                && entry.follows_symlinks()
            {
                record_symlink_target(targets, level, &candidate, &status);
            }
            level.candidates[index] = candidate;
            match &resolution {
                Resolution::Directory(_) => {}
                _ if candidate.is_subdirectory => resolution = Resolution::Directory(status),
                Resolution::Omitted if candidate.source != CandidateSource::Implied => {
                    resolution = Resolution::Entry(candidate, entry);
                }
                // This candidate stays at the source, and the next sync would move it over the
                // winner.
                Resolution::Entry(winner, winner_entry)
                    if self.context.options.remove_source_files
                        && self.is_reporting
                        && winner_entry.status.inode_id != status.inode_id =>
                {
                    let message = format!(
                        "not moved, because {} has the same name at the destination",
                        Printable(&level.format_source_path(winner))
                    );
                    self.context.report_problem(Problem::new(
                        level.format_source_path(&candidate),
                        message,
                    ));
                }
                _ => {}
            }
        }
        if missing_count == range.len() {
            return Resolution::Missing(level.candidates[range.start as usize]);
        }
        resolution
    }

    /// Reads the status of `candidate`, sets its fields from that, and applies the filter.
    fn examine_candidate(
        &self,
        level: &Level,
        candidate: &mut Candidate,
    ) -> Result<Examination, Problem> {
        let options = self.context.options;
        let origin = level.get_origin(candidate);
        let name = level.get_name(candidate);
        let is_filtered = match candidate.source {
            CandidateSource::Scanned => true,
            CandidateSource::Named(_) => !level.path.is_empty(),
            CandidateSource::Implied => false,
        };
        let is_excluded = |subject| is_filtered && origin.filter.is_excluded(name, subject);
        let reject = |message: &str| Err(Problem::new(origin.directory.format_path(name), message));
        let always_follows = candidate.always_follows_symlinks();
        let result = origin.open().and_then(|handle| {
            resolve_entry(
                options,
                &origin.directory,
                &handle,
                &level.path,
                name,
                always_follows,
            )
        });
        let entry = match result {
            Ok(entry) => entry,
            Err(_) if is_excluded(PathKind::File) || is_excluded(PathKind::Directory) => {
                return Ok(Examination::Excluded);
            }
            Err(error)
                if error.kind() == io::ErrorKind::NotFound
                    && origin.read_status(name, false).is_ok() =>
            {
                return reject("cannot follow a dangling symlink");
            }
            Err(error)
                if error.kind() == io::ErrorKind::NotFound
                    && candidate.source == CandidateSource::Named(PathForm::Missing) =>
            {
                return Ok(Examination::Missing);
            }
            Err(error) => {
                return Err(Problem::from_source_error(
                    origin.directory.format_path(name),
                    "stat",
                    error,
                ));
            }
        };
        let status = entry.status;
        let is_directory = status.kind == Kind::Directory;
        candidate.is_subdirectory = is_directory;
        candidate.follows_symlinks = entry.follows_symlinks();
        candidate.is_on_other_device = status.inode_id.device != origin.status.inode_id.device;
        let is_scanned_directory = is_directory && candidate.source == CandidateSource::Scanned;
        if is_excluded(PathKind::from_is_directory(is_directory)) {
            return Ok(Examination::Excluded);
        }
        if is_scanned_directory && options.one_file_system > 1 && candidate.is_on_other_device {
            if options.report == Report::Everything {
                self.emit_notice(Notice::SkippedMountPoint, level, name);
            }
            return Ok(Examination::Excluded);
        }
        if is_scanned_directory
            && entry.follows_symlinks()
            && self.is_ancestor(level, origin, status.inode_id)
        {
            return reject("symlink loop: the target is an ancestor directory");
        }
        let path_len = level.path.len() + 1 + name.len();
        if path_len > MAX_PATH_LEN {
            return reject(&format!(
                "the path has {path_len} bytes, and is longer than {MAX_PATH_LEN}"
            ));
        }
        if entry.follow == Follow::Unsafe {
            self.emit_notice(Notice::FollowedUnsafeSymlink, level, name);
        }
        Ok(Examination::Included(entry))
    }

    fn emit_notice(&self, notice: Notice, level: &Level, name: &[u8]) {
        if self.is_reporting {
            self.context
                .emit_event(Event::Notice(notice, join_path(&level.path, name)));
        }
    }

    /// Returns true if the directory with `identity` is `origin`, or a scanned ancestor of it.
    fn is_ancestor(&self, level: &Level, origin: &Origin, identity: InodeId) -> bool {
        let mut open_origins = self
            .ancestors
            .iter()
            .chain([level])
            .flat_map(|level| &level.origins);
        open_origins.any(|other| {
            other.base_index == origin.base_index
                && other.scan_rank.is_some()
                && other.status.inode_id == identity
        })
    }
}

/// If `candidate` is a symlink, adds its target, which has `status`, to `targets`.
fn record_symlink_target(
    targets: &mut HashSet<InodeId>,
    level: &Level,
    candidate: &Candidate,
    status: &Status,
) {
    let link_status = level
        .get_origin(candidate)
        .read_status(level.get_name(candidate), false);
    if !link_status.is_ok_and(|link_status| link_status.kind == Kind::Symlink) {
        return;
    }
    targets.insert(status.inode_id);
    if status.kind != Kind::Directory && status.link_count > 1 {
        targets.extend(compute_target_entry_identity(
            &level.format_source_path(candidate),
        ));
    }
}

/// Returns the identity of the directory entry that the symlink at `path` resolves to.
fn compute_target_entry_identity(path: &[u8]) -> Option<InodeId> {
    let target = std::fs::canonicalize(OsStr::from_bytes(path)).ok()?;
    let parent = target.parent()?.metadata().ok()?;
    Some(compute_entry_identity(
        InodeId {
            device: parent.dev(),
            inode: parent.ino(),
        },
        target.file_name()?.as_bytes(),
    ))
}
