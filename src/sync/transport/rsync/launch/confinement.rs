//! `--confine-root`: converts a server's paths to those of a confined base directory.
//!
//! The base directory enforces the confinement when it opens a path. The conversion only keeps each
//! path's meaning, including that of the `/proc/self/fd/N` by which rrsync names a directory.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::fs::DirectoryRef;
use crate::sync::error::{Cause, Error};
use crate::sync::options::Options;

const DESCRIPTOR_PREFIX: &[u8] = b"/proc/self/fd/";

pub(super) struct Confinement {
    /// Absolute, and without symlinks.
    root: PathBuf,
}

impl Confinement {
    /// Returns `None` for `/`, which confines nothing.
    pub(super) fn new(root: &OsStr) -> Result<Option<Self>, Error> {
        let reject = |message: String| Error::for_path(Cause::Usage, root.as_bytes(), message);
        if !Path::new(root).is_absolute() {
            return Err(reject("--confine-root must be an absolute path".into()));
        }
        let root = std::fs::canonicalize(root)
            .map_err(|error| reject(format!("cannot resolve --confine-root: {error}")))?;
        Ok(root.parent().is_some().then_some(Self { root }))
    }

    pub(super) fn create_base_directory(&self) -> Arc<DirectoryRef> {
        DirectoryRef::base(Some(self.root.as_os_str().as_bytes()))
    }

    /// Converts a source or a destination. With `is_listed_whole` (a source under `-R`), the part
    /// that is not a descriptor or the working directory keeps its place in the file list.
    pub(super) fn convert_operand(
        &self,
        path: &[u8],
        is_listed_whole: bool,
    ) -> Result<Vec<u8>, Error> {
        let (directory, suffix) = self.split_path(path)?;
        let is_marked = memchr::memmem::find(&suffix, b"/./").is_some();
        let marker: &[u8] = if is_listed_whole && !is_marked {
            b"/."
        } else {
            b""
        };
        Ok(match (&directory[..], marker) {
            // A leading `./` would add the root itself to the file list.
            (b"", b"/.") if !path.starts_with(b"/") => path.into(),
            (b"", _) => [b".", marker, &suffix].concat(),
            _ => [&directory, marker, &suffix].concat(),
        })
    }

    /// Converts the absolute paths in `options`. The others are relative to the destination.
    pub(super) fn convert_options(&self, options: &mut Options) -> Result<(), Error> {
        // rrsync replaces a missing basis directory with one that it has deleted.
        let is_linked = |path: &OsString| {
            !path.as_bytes().starts_with(DESCRIPTOR_PREFIX)
                || std::fs::metadata(path).is_ok_and(|status| status.nlink() > 0)
        };
        let mut paths = Vec::new();
        for bases in [
            &mut options.link_dest,
            &mut options.compare_dest,
            &mut options.copy_dest,
        ] {
            bases.retain(is_linked);
            paths.extend(bases);
        }
        let backup = options.backup.as_mut();
        paths.extend(backup.and_then(|backup| backup.directory.as_mut()));
        paths.extend(&mut options.partial_directory);
        paths.extend(&mut options.temp_directory);
        for path in paths {
            if Path::new(path).is_absolute() {
                let (directory, suffix) = self.split_path(path.as_bytes())?;
                *path = OsString::from_vec([b"/", &directory[..], &suffix].concat());
            }
        }
        Ok(())
    }

    /// Fails if `path`, a file that is opened without the base directory, is outside the root.
    pub(super) fn check_file(&self, path: &OsStr) -> Result<(), Error> {
        let file = Path::new(path);
        let resolved = match file.parent() {
            Some(parent) if file.symlink_metadata().is_err() => Path::new(".").join(parent),
            _ => file.into(),
        };
        self.strip_root(resolved.canonicalize(), path.as_bytes())
            .map(drop)
    }

    /// Returns a directory relative to the root, and the rest of `path`, which is empty or starts
    /// with a slash.
    fn split_path(&self, path: &[u8]) -> Result<(Vec<u8>, Vec<u8>), Error> {
        if let Some(rest) = path.strip_prefix(DESCRIPTOR_PREFIX) {
            let digit_count = rest.iter().take_while(|&&byte| byte != b'/').count();
            let (link, suffix) = path.split_at(DESCRIPTOR_PREFIX.len() + digit_count);
            let target = std::fs::read_link(OsStr::from_bytes(link));
            return Ok((self.strip_root(target, path)?, suffix.into()));
        }
        if !path.starts_with(b"/") {
            let directory = self.strip_root(std::env::current_dir(), path)?;
            return Ok((directory, [b"/", path].concat()));
        }
        match path.strip_prefix(self.root.as_os_str().as_bytes()) {
            Some(suffix @ ([] | [b'/', ..])) => Ok((Vec::new(), suffix.into())),
            _ => Err(build_escape_error(path)),
        }
    }

    /// Returns `resolved` relative to the root. `path` is the argument that it was resolved from.
    fn strip_root(&self, resolved: io::Result<PathBuf>, path: &[u8]) -> Result<Vec<u8>, Error> {
        let resolved = resolved.map_err(|_| build_escape_error(path))?;
        match resolved.strip_prefix(&self.root) {
            Ok(relative_path) => Ok(relative_path.as_os_str().as_bytes().into()),
            Err(_) => Err(build_escape_error(path)),
        }
    }
}

fn build_escape_error(path: &[u8]) -> Error {
    Error::for_path(Cause::Usage, path, "the path is not inside --confine-root")
}
