//! The list of `--files-from`, which a receiver forwards to the sender: null-terminated paths, and
//! then an empty one. Before protocol 31, it is not in frames.

use std::io::{BufRead, Read};

use super::input::Input;
use super::numbers::convert_error;
use super::output::Output;
use crate::fs::NameList;
use crate::sync::error::Error;
use crate::sync::file_list::files_from::{MAX_PATH_LIST_BYTES, PATH_OVERHEAD_BYTES};
use crate::sync::line_reader::MAX_PATH_LEN;

const FRAMED_LIST_VERSION: u8 = 31;

pub(crate) fn write_path_list(output: &mut Output, paths: &NameList) -> Result<(), Error> {
    let mut bytes = Vec::new();
    for path in paths.iter().chain([&b""[..]]) {
        bytes.extend_from_slice(path);
        bytes.push(0);
    }
    if output.link().version() >= FRAMED_LIST_VERSION {
        output.write_data(&bytes)?;
        output.send_buffer()
    } else {
        output.send_buffer()?;
        Ok(output.link().stream.write_all(&[&bytes])?)
    }
}

pub(crate) fn read_path_list(input: &mut Input, version: u8) -> Result<NameList, Error> {
    if version >= FRAMED_LIST_VERSION {
        read_paths(input)
    } else {
        input.without_frames(read_paths)
    }
}

fn read_paths(input: &mut impl BufRead) -> Result<NameList, Error> {
    let mut paths = NameList::default();
    let mut total_bytes = 0;
    let mut line = Vec::new();
    loop {
        line.clear();
        let mut limited = input.by_ref().take(MAX_PATH_LEN as u64 + 1);
        total_bytes += limited.read_until(0, &mut line).map_err(convert_error)?;
        total_bytes += PATH_OVERHEAD_BYTES;
        match line.strip_suffix(&[0]) {
            Some([]) => return Ok(paths),
            Some(path) if total_bytes <= MAX_PATH_LIST_BYTES => paths.push(path),
            _ => {
                return Err(Error::protocol(format_args!(
                    "the list of --files-from is longer than 1 GiB, or has a path of more than {MAX_PATH_LEN} bytes"
                )));
            }
        }
    }
}
