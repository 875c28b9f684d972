//! The list of paths of `--files-from`.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;

use crate::fs::NameList;
use crate::sync::error::{Cause, Error};
use crate::sync::line_reader::{check_path_len, for_each_line};

/// The maximum total size of a list of paths.
pub(in crate::sync) const MAX_PATH_LIST_BYTES: usize = 1 << 30;
/// What each path counts towards [`MAX_PATH_LIST_BYTES`], in addition to its length.
pub(in crate::sync) const PATH_OVERHEAD_BYTES: usize = 8;

/// `--files-from`: paths relative to one source directory.
#[derive(Clone, Debug, Default)]
pub struct FileList(pub(in crate::sync) NameList);

impl FileList {
    /// Reads one path per line from `reader`, or null-terminated paths if `null_separated` is true.
    /// Skips blank lines and, unless `null_separated`, lines that start with `#` or `;`. `name`
    /// identifies `reader` in errors.
    pub fn read(reader: impl Read, name: &OsStr, null_separated: bool) -> Result<Self, Error> {
        let mut paths = NameList::default();
        let mut total_bytes = 0;
        for_each_line(reader, null_separated, |line, len| {
            total_bytes += len + PATH_OVERHEAD_BYTES;
            if total_bytes > MAX_PATH_LIST_BYTES {
                return Err("the list is longer than 1 GiB".into());
            }
            if let Some(path) =
                line.filter(|line| null_separated || !matches!(line, [b'#' | b';', ..]))
            {
                paths.push(path);
            }
            Ok(())
        })
        .map_err(|message| Error::for_path(Cause::Usage, name.as_bytes(), message))?;
        Ok(Self(paths))
    }

    /// Creates a list of `paths`, none of which is treated as a comment. Fails if a path is empty,
    /// or longer than 4095 bytes.
    pub fn new(paths: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Self, Error> {
        let mut names = NameList::default();
        for path in paths {
            let path = path.as_ref().as_bytes();
            if path.is_empty() {
                let message = format!(
                    "the path at index {} of the file list is empty",
                    names.len()
                );
                return Err(Error::new(Cause::Usage, message));
            }
            check_path_len(path)?;
            names.push(path);
        }
        Ok(Self(names))
    }
}
