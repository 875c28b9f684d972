//! Reads the lines of a file of paths or filter rules, and limits the length of a path.

use std::io::Read;

use super::error::{Cause, Error};
use crate::fs::Lines;

/// The maximum length of a path, and so of a pattern, in bytes.
pub(super) const MAX_PATH_LEN: usize = 4095;

/// Returns the start of `path`, for a message about a path that may be very long.
pub(super) fn truncate_for_message(path: &[u8]) -> &[u8] {
    &path[..path.len().min(80)]
}

/// Fails if `path` is longer than [`MAX_PATH_LEN`].
pub(super) fn check_path_len(path: &[u8]) -> Result<(), Error> {
    if path.len() <= MAX_PATH_LEN {
        return Ok(());
    }
    let message = format!(
        "the path with this prefix is too long: {} bytes, and the limit is {MAX_PATH_LEN}",
        path.len()
    );
    Err(Error::for_path(
        Cause::Usage,
        truncate_for_message(path),
        message,
    ))
}

/// Calls `on_line` with each line of `reader` and its length. A blank line is passed as `None`, so
/// that it counts towards the caller's limits. An error about a line is prefixed with the line
/// number.
pub(super) fn for_each_line(
    reader: impl Read,
    null_separated: bool,
    mut on_line: impl FnMut(Option<&[u8]>, usize) -> Result<(), String>,
) -> Result<(), String> {
    let mut lines = Lines::new(reader, MAX_PATH_LEN)
        .reject_null_bytes("is --from0 missing?")
        .keep_empty_lines();
    if null_separated {
        lines = lines.split_at_null_bytes();
    }
    loop {
        let result = match lines.next_line() {
            Ok(None) => return Ok(()),
            Ok(Some(line)) => {
                let is_blank = line.is_empty() || !null_separated && line.trim_ascii().is_empty();
                on_line((!is_blank).then_some(line), line.len())
            }
            Err(error) if error.raw_os_error().is_some() => {
                return Err(format!("cannot read the file: {error}"));
            }
            Err(error) => Err(error.to_string()),
        };
        result.map_err(|message| format!("line {}: {message}", lines.line_number()))?;
    }
}
