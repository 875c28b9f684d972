//! The exchange of source paths that precedes a pull.

use super::messages::Message;
use super::session::{Session, receive_setup_message};
use crate::fs::NameList;
use crate::remote::FrameReader;
use crate::sync::error::Error;
use crate::sync::file_list::files_from::{MAX_PATH_LIST_BYTES, PATH_OVERHEAD_BYTES};
use crate::sync::line_reader::MAX_PATH_LEN;

const PATHS_PER_MESSAGE: usize = 1000;

pub(super) fn send_paths(session: &Session, paths: &NameList) -> Result<(), Error> {
    let mut paths = paths.iter().map(<[u8]>::to_vec);
    loop {
        let part: Vec<_> = paths.by_ref().take(PATHS_PER_MESSAGE).collect();
        let is_last = part.is_empty();
        session.send(&Message::Paths(part))?;
        if is_last {
            return Ok(());
        }
    }
}

pub(super) fn receive_paths(incoming: &mut FrameReader) -> Result<NameList, Error> {
    let mut paths = NameList::default();
    let mut total_bytes = 0;
    loop {
        let part = match receive_setup_message(incoming)? {
            Message::Paths(part) => part,
            message => return Err(message.to_unexpected_error()),
        };
        if part.is_empty() {
            return Ok(paths);
        }
        for path in part {
            if path.len() > MAX_PATH_LEN {
                return Err(Error::protocol(format_args!(
                    "a path of {} bytes is too long; the limit is {MAX_PATH_LEN}",
                    path.len()
                )));
            }
            total_bytes += path.len() + PATH_OVERHEAD_BYTES;
            if total_bytes > MAX_PATH_LIST_BYTES {
                return Err(Error::protocol(format_args!(
                    "a path list is too long; the limit is {MAX_PATH_LIST_BYTES} bytes"
                )));
            }
            paths.push(&path);
        }
    }
}
