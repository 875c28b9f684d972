//! The public description of an output.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::output_target::{InputFiles, Target};
use super::permissions::AccessInfo;
use super::sink::{ProgressCallback, Sink};
use crate::error::{Error, Result};

/// An output: a path, an open file or a writer. Each converts with `into`.
///
/// A path is the safest choice. The content is written to a temporary file, flushed and then
/// renamed, so a failure leaves no partial output. Holes are preserved, and the file is readable by
/// no more users than its inputs are. A writer may have received partial output when an error is
/// returned.
pub struct Output<'a> {
    name: Option<PathBuf>,
    kind: OutputKind<'a>,
    overwrite: bool,
    fsync: bool,
    on_progress: Option<ProgressCallback<'a>>,
}

enum OutputKind<'a> {
    Path(PathBuf),
    File(File),
    Writer(Box<dyn Write + 'a>),
}

impl<'a> Output<'a> {
    fn new(kind: OutputKind<'a>) -> Self {
        Self {
            name: None,
            kind,
            overwrite: false,
            fsync: true,
            on_progress: None,
        }
    }

    /// The file at `path`. A symbolic link is followed, and a device or FIFO is written in place.
    pub fn path(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self::new(OutputKind::Path(path.clone())).named(path)
    }

    /// A stream.
    pub fn writer(writer: impl Write + 'a) -> Self {
        Self::new(OutputKind::Writer(Box::new(writer)))
    }

    /// Sets the name that error messages show for this output.
    pub fn named(self, name: impl Into<PathBuf>) -> Self {
        Self {
            name: Some(name.into()),
            ..self
        }
    }

    /// Sets whether an existing file at the path may be replaced. Its owner, mode and extended
    /// attributes are kept. Off by default.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// Sets whether a file at a path is flushed to disk before the rename. On by default.
    pub fn fsync(self, fsync: bool) -> Self {
        Self { fsync, ..self }
    }

    /// Sets a `callback` that periodically receives the completed work and, if it is known, the
    /// total work, in bytes.
    pub fn on_progress(self, callback: impl FnMut(u64, Option<u64>) + 'a) -> Self {
        Self {
            on_progress: Some(Box::new(callback)),
            ..self
        }
    }

    pub(crate) fn as_path(&self) -> Option<&Path> {
        match &self.kind {
            OutputKind::Path(path) => Some(path),
            _ => None,
        }
    }

    /// Returns the metadata of the file that the output refers to, if there is one already.
    pub(crate) fn read_metadata(&self) -> Option<std::fs::Metadata> {
        match &self.kind {
            OutputKind::Path(path) => path.metadata().ok(),
            OutputKind::File(file) => file.metadata().ok(),
            OutputKind::Writer(_) => None,
        }
    }

    /// Opens the output. Errors show `default_name` if the output has no name. The output may
    /// replace the input `old_version`, but none of `other_inputs`.
    pub(crate) fn open(
        self,
        default_name: &str,
        old_version: Option<AccessInfo>,
        other_inputs: &[Option<AccessInfo>],
    ) -> Result<Sink<'a>> {
        let name = self.name.unwrap_or_else(|| default_name.into());
        let inputs = InputFiles {
            old_version,
            others: other_inputs,
        };
        let target = match self.kind {
            OutputKind::Writer(writer) => Ok(Target::Writer(writer)),
            OutputKind::File(file) => Target::from_file(file, inputs),
            OutputKind::Path(path) => Target::from_path(&path, self.overwrite, inputs),
        };
        let target = target.map_err(|kind| Error::at(&name, kind))?;
        Ok(Sink::new(name, target, self.fsync, self.on_progress))
    }
}

impl From<&Path> for Output<'_> {
    fn from(path: &Path) -> Self {
        Self::path(path)
    }
}

impl From<&PathBuf> for Output<'_> {
    fn from(path: &PathBuf) -> Self {
        Self::path(path)
    }
}

impl From<File> for Output<'_> {
    fn from(file: File) -> Self {
        Self::new(OutputKind::File(file))
    }
}

impl<'a, W: Write + ?Sized> From<&'a mut W> for Output<'a> {
    fn from(writer: &'a mut W) -> Self {
        Self::writer(writer)
    }
}
