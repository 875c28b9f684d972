//! What a push reads, and the validation of its path.

use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use crate::mirror::error::{Error, Result};
use crate::mirror::store::Store;
use crate::sync::Rules;

pub(super) enum PushSource<'a> {
    Tree(TreeSource),
    Device(&'a Path),
    /// It can be read only once.
    Stream(&'a mut (dyn Read + Send)),
}

/// A directory or a regular file.
pub(super) struct TreeSource {
    /// In the syntax of sync: a trailing slash selects the contents of a directory.
    pub(super) path: Vec<u8>,
    pub(super) rules: Rules,
    pub(super) one_file_system: bool,
}

impl<'a> PushSource<'a> {
    /// Extends `rules` to exclude the local hosts of `store` that are inside `path`.
    pub(super) fn resolve(
        store: &Store,
        path: &'a Path,
        rules: &Rules,
        one_file_system: bool,
    ) -> Result<Self> {
        let create_error = |message: &str| Error::other(format!("{}: {message}", path.display()));
        let to_error = |error| Error::from_io(path.display(), error);
        let file_type = path.metadata().map_err(to_error)?.file_type();
        if file_type.is_block_device() {
            return Ok(Self::Device(path));
        }
        if !file_type.is_file() && !file_type.is_dir() {
            return Err(create_error(
                "only a regular file, a directory or a block device can be pushed; to push a stream, pass - and redirect standard input",
            ));
        }
        let canonical_path = path.canonicalize().map_err(to_error)?;
        if file_type.is_file() {
            return Ok(Self::Tree(TreeSource {
                path: canonical_path.as_os_str().as_bytes().into(),
                rules: Rules::default(),
                one_file_system,
            }));
        }
        let mut rules = rules.clone();
        let host_directories = store
            .hosts
            .iter()
            .filter(|host| host.is_local())
            .filter_map(|host| Path::new(&host.member.location).canonicalize().ok());
        for host_directory in host_directories {
            if canonical_path.starts_with(&host_directory) {
                return Err(create_error("cannot push a path that is part of the store"));
            }
            if let Ok(relative_path) = host_directory.strip_prefix(&canonical_path) {
                rules.prepend_directory_exclusion(relative_path.as_os_str().as_bytes());
            }
        }
        Ok(Self::Tree(TreeSource {
            path: [path.as_os_str().as_bytes(), b"/"].concat(),
            rules,
            one_file_system,
        }))
    }

    pub(super) fn is_directory(&self) -> bool {
        matches!(self, Self::Tree(tree) if tree.path.ends_with(b"/"))
    }
}
