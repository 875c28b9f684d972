//! Removes the sources that the receiver has confirmed.
//!
//! The destination may be a source's own directory, reached through a remote shell or a network
//! mount. A file that was sent is then replaced, which the removal detects. For an entry that was
//! found up to date, the sender first needs evidence that the directories differ. That holds only
//! for the directory that it is from, since a bind mount or `-K` can make any other its destination.
//!
//! An entry that the receiver lacks is such evidence only if its source is still in place. A
//! receiver in the source directory also lacks a file that has vanished, and one for which it has
//! just deleted a followed symlink.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use crate::sync::context::SessionContext;
use crate::sync::error::Error;
use crate::sync::event::Problem;
use crate::sync::sender::{Sender, SourceFile};

/// A source directory and its destination.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct DirectoryPair {
    source: Vec<u8>,
    /// Relative to the destination. With `-R`, one source directory can have several.
    destination: Vec<u8>,
}

pub(super) struct Remover {
    needs_evidence: bool,
    /// A server cannot make its client request the files, and so names the flag that does.
    is_server: bool,
    /// The directories whose destination is known to be another directory.
    distinct_directories: BTreeSet<DirectoryPair>,
    /// The numbers of the confirmed files that wait for evidence about their directory.
    deferred_numbers: BTreeMap<DirectoryPair, BTreeSet<u64>>,
    /// The numbers of the files that were appended to content that nobody has compared.
    unverified_numbers: BTreeSet<u64>,
}

impl Remover {
    pub(super) fn new(context: &SessionContext, is_server: bool) -> Self {
        Self {
            needs_evidence: context.options.remove_source_files,
            is_server,
            distinct_directories: BTreeSet::new(),
            deferred_numbers: BTreeMap::new(),
            unverified_numbers: BTreeSet::new(),
        }
    }

    /// Returns the directory of `source`, unless its destination is known to be another directory.
    fn find_unproven_directory(&self, source: &SourceFile) -> Option<DirectoryPair> {
        let directory = source.directory();
        let paths = DirectoryPair {
            source: directory.format_path(b""),
            destination: directory.format_relative_path(b""),
        };
        Some(paths).filter(|directory| !self.distinct_directories.contains(directory))
    }

    /// Records that the receiver lacked `source`, and requests its content if `is_transfer`.
    pub(super) fn record_new_entry(&mut self, source: &SourceFile, is_transfer: bool) {
        // A hard link that has replaced a symlink cannot be told from the listed file.
        if self.needs_evidence
            && (is_transfer || !source.may_be_symlink_to_hard_link())
            && let Some(directory) = self.find_unproven_directory(source)
            && source.is_name_unchanged()
        {
            self.distinct_directories.insert(directory);
        }
    }

    /// Records whether the latest transfer of a file has verified its whole copy.
    pub(super) fn record_transfer(&mut self, file_number: u64, is_verified: bool) {
        if is_verified {
            self.unverified_numbers.remove(&file_number);
        } else {
            self.unverified_numbers.insert(file_number);
        }
    }

    pub(super) fn remove_source(
        &mut self,
        context: &SessionContext,
        sender: &Sender,
        file_number: u64,
        was_transferred: bool,
    ) -> Result<(), Error> {
        let sources = sender.find_sources([file_number].into_iter())?;
        if self.unverified_numbers.remove(&file_number) {
            let cause = "--append has not verified the start of its copy; use --append-verify";
            for problem in list_refusals(&sources, cause) {
                context.report_problem(problem);
            }
            return Ok(());
        }
        let unproven_directory = sources
            .first()
            .and_then(|source| self.find_unproven_directory(source));
        if !was_transferred && let Some(directory) = unproven_directory {
            let numbers = self.deferred_numbers.entry(directory).or_default();
            numbers.insert(file_number);
            return Ok(());
        }
        let proven_directory = unproven_directory.filter(|_| sources[0].is_name_unchanged());
        let problems = sender.remove_listed_sources(&[file_number])?;
        if problems.is_empty() {
            self.distinct_directories.extend(proven_directory);
        }
        for problem in problems {
            context.report_problem(problem);
        }
        Ok(())
    }

    pub(super) fn has_deferred_sources(&self) -> bool {
        !self.deferred_numbers.is_empty()
    }

    /// Removes the deferred sources for which there is evidence by now. With `is_final`, reports
    /// the others.
    pub(super) fn resolve_deferred_sources(
        &mut self,
        context: &SessionContext,
        sender: &Sender,
        is_final: bool,
    ) -> Result<(), Error> {
        let is_resolved =
            |directory: &_, _: &mut _| is_final || self.distinct_directories.contains(directory);
        for (directory, numbers) in self.deferred_numbers.extract_if(.., is_resolved) {
            let problems = if self.distinct_directories.contains(&directory) {
                sender.remove_listed_sources(&Vec::from_iter(numbers))?
            } else {
                let mut cause =
                    "the destination had every entry already, and may be the same directory"
                        .to_owned();
                if self.is_server {
                    cause += "; if it is not, add --ignore-times";
                }
                list_refusals(&sender.find_sources(numbers.into_iter())?, &cause)
            };
            for problem in problems {
                context.report_problem(problem);
            }
        }
        Ok(())
    }
}

fn list_refusals(sources: &[SourceFile], cause: &str) -> Vec<Problem> {
    let to_problem =
        |source: &SourceFile| source.to_problem("remove the source", io::Error::other(cause));
    sources.iter().map(to_problem).collect()
}
