//! Checks that a server's file list contains only what the user requested.

use super::cursor::CursorStep;
use super::model::{Batch, DirectoryHeader};
use super::selection::{PathForm, PathSpan, Selection};
use crate::sync::error::{Cause, Error};
use crate::sync::filter::{Filter, PathKind, Side};
use crate::sync::options::{MissingSources, Options};
use crate::sync::rules::Rule;

pub(in crate::sync) struct FileListValidator<'a> {
    options: &'a Options,
    selection: Selection,
    /// The sender's rules at the root. `None` if they depend on the server's paths or files.
    root_filter: Option<Filter>,
    levels: Vec<Level>,
}

/// An open directory of the file list.
struct Level {
    span: PathSpan,
    /// Whether the user requested all of its entries.
    is_fully_requested: bool,
    filter: Option<Filter>,
}

impl<'a> FileListValidator<'a> {
    pub(in crate::sync) fn new(options: &'a Options, selection: Selection) -> Self {
        let has_cvs_list = options.rules.list.iter().any(Rule::is_cvs_list);
        let root_filter = Some(Filter::new(options, Side::Sender))
            .filter(|filter| !has_cvs_list && !filter.depends_on_location());
        Self {
            options,
            selection,
            root_filter,
            levels: Vec::new(),
        }
    }

    /// `step` is the cursor's result for `batch`.
    pub(in crate::sync) fn validate_batch(
        &mut self,
        batch: &Batch,
        step: &CursorStep,
    ) -> Result<(), Error> {
        if let (Some(name), Some(header)) = (&step.entered_directory, &batch.header) {
            self.enter_directory(name, header)?;
        }
        let level = self
            .levels
            .last()
            .expect("the cursor has checked that a directory is open");
        let files = batch
            .entries
            .iter()
            .map(|entry| (&*entry.name, PathKind::File));
        let subdirectories = batch
            .subdirectories
            .iter()
            .map(|name| (&**name, PathKind::Directory));
        for (name, subject) in files.chain(subdirectories) {
            if !level.is_found_by_scan(name, subject) && !self.is_named(level, name, subject) {
                return Err(unrequested_entry_error(name));
            }
        }
        let accepts_missing = self.options.missing_sources == MissingSources::Delete;
        for entry in &batch.entries {
            if entry.metadata.extras().is_missing
                && !(accepts_missing && self.is_named(level, &entry.name, PathKind::File))
            {
                let message = "the server requested the deletion of this entry, which is not a \
                               source named with --delete-missing-args";
                return Err(Error::for_path(Cause::Connection, &entry.name, message));
            }
        }
        self.levels
            .truncate(self.levels.len() - step.completed_count);
        Ok(())
    }

    fn enter_directory(&mut self, name: &[u8], header: &DirectoryHeader) -> Result<(), Error> {
        let options = self.options;
        let parent = self.levels.last();
        let (span, filter) = match parent {
            None => (self.selection.root_span(), self.root_filter.clone()),
            Some(parent) => (
                self.selection.find_child_span(&parent.span, name),
                parent
                    .filter
                    .as_ref()
                    .map(|filter| filter.to_subdirectory(name)),
            ),
        };
        let named_paths = &self.selection.named_paths[span.exact.clone()];
        let selects_contents = |form| match form {
            PathForm::Plain => options.recursive,
            PathForm::TrailingSlash => options.recursive || options.directories,
            PathForm::ImpliedBase | PathForm::Missing => false,
        };
        let is_fully_requested = options.recursive
            && parent.is_some_and(|parent| parent.is_found_by_scan(name, PathKind::Directory))
            || named_paths.iter().any(|named| selects_contents(named.form));
        let is_unnamed_root = parent.is_none() && named_paths.is_empty();
        if header.is_complete && !is_fully_requested || is_unnamed_root && header.metadata.is_some()
        {
            return Err(unrequested_entry_error(name));
        }
        // The receiver follows an existing symlink in place of such a directory.
        if header.is_implied && options.no_implied_directories && span.descendants.is_empty() {
            return Err(unrequested_entry_error(name));
        }
        self.levels.push(Level {
            span,
            is_fully_requested,
            filter,
        });
        Ok(())
    }

    /// Returns true if a named path ends at, or passes through, the entry `name` of `level`.
    fn is_named(&self, level: &Level, name: &[u8], subject: PathKind) -> bool {
        let span = self.selection.find_child_span(&level.span, name);
        let is_transferable =
            subject == PathKind::File || self.options.recursive || self.options.directories;
        subject == PathKind::Directory && !span.descendants.is_empty()
            || is_transferable && !span.exact.is_empty() && level.is_included(name, subject)
    }
}

impl Level {
    fn is_included(&self, name: &[u8], subject: PathKind) -> bool {
        self.filter
            .as_ref()
            .is_none_or(|filter| !filter.is_excluded(name, subject))
    }

    /// Returns true if the sender would list `name` when it reads this directory.
    fn is_found_by_scan(&self, name: &[u8], subject: PathKind) -> bool {
        self.is_fully_requested && self.is_included(name, subject)
    }
}

fn unrequested_entry_error(name: &[u8]) -> Error {
    Error::for_path(
        Cause::Connection,
        name,
        "the server listed this entry or its contents, which was not requested",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sync::file_list::cursor::FileListCursor;
    use crate::sync::file_list::model::{Entry, Metadata};

    fn accepts_missing_entry(source: &str, missing_sources: MissingSources) -> bool {
        let options = Options {
            missing_sources,
            ..Options::archive()
        };
        let selection = Selection::new(&[source.as_bytes()].into_iter().collect(), None, false);
        let batch = Batch {
            header: Some(DirectoryHeader::default()),
            entries: vec![Entry {
                name: b"gone"[..].into(),
                metadata: Metadata::missing(),
            }],
            is_last: true,
            ..Batch::default()
        };
        let step = FileListCursor::new().advance(&batch).unwrap();
        let mut validator = FileListValidator::new(&options, selection.unwrap());
        validator.validate_batch(&batch, &step).is_ok()
    }

    #[test]
    fn missing_entry_requires_its_name_and_the_option() {
        assert!(accepts_missing_entry("src/gone", MissingSources::Delete));
        assert!(!accepts_missing_entry("src/gone", MissingSources::Ignore));
        assert!(!accepts_missing_entry("src/", MissingSources::Delete));
    }
}
