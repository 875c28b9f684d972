//! Keeps a destination entry safe while a sender that cannot look for a marker removes its source.
//!
//! The two may be one entry, reached through a remote shell or a network mount. So the entry gets a
//! second name first, from which it is restored if the sender removes it.

use std::io;
use std::sync::Arc;

use rustix::fs::{AtFlags, linkat, renameat, unlinkat};
use rustix::io::Errno;

use super::state::{MtimeAction, WriterState};
use crate::sync::error::{IoContext, IoError};
use crate::sync::receiver::directory::DestinationDirectory;
use crate::sync::removal::REMOVAL_PREFIX;

/// Dropping it removes the second name, or moves it back.
pub(super) struct RemovalPin<'a> {
    state: &'a WriterState<'a>,
    directory: Arc<DestinationDirectory>,
    name: Box<[u8]>,
    /// Not a temporary name: after a kill it may be the only one, and no later run deletes it.
    pin_name: Vec<u8>,
    /// False where hard links are not supported, so that the entry has been renamed instead.
    is_linked: bool,
}

impl<'a> RemovalPin<'a> {
    pub(super) fn create(
        state: &'a WriterState<'a>,
        directory: &Arc<DestinationDirectory>,
        name: &[u8],
    ) -> Result<Self, IoError> {
        const MAX_NAME_LEN: usize = 255;
        let mut pin_name = [REMOVAL_PREFIX, name].concat();
        if pin_name.len() > MAX_NAME_LEN {
            pin_name = [REMOVAL_PREFIX, blake3::hash(name).to_hex().as_bytes()].concat();
        }
        let is_linked = state.modify_directory(directory, MtimeAction::Restore, |handle, _| {
            match linkat(handle, name, handle, &*pin_name, AtFlags::empty()) {
                Err(Errno::PERM | Errno::NOTSUP | Errno::NOSYS | Errno::MLINK)
                    if directory.read_status(&pin_name).is_err() =>
                {
                    renameat(handle, name, handle, &*pin_name).map(|()| false)
                }
                result => result.map(|()| true),
            }
            .context("link the copy to .rollsync-removing.NAME, so the source is kept")
        })?;
        Ok(Self {
            state,
            directory: Arc::clone(directory),
            name: name.into(),
            pin_name,
            is_linked,
        })
    }

    fn release(&self) -> Result<(), IoError> {
        let directory = &self.directory;
        self.state
            .modify_directory(directory, MtimeAction::Restore, |handle, _| {
                match directory.read_status(&self.name) {
                    Ok(_) => {
                        return unlinkat(handle, &*self.pin_name, AtFlags::empty())
                            .context("delete its link .rollsync-removing.NAME");
                    }
                    Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                    Err(cause) => return Err(IoError::new("stat the copy", cause)),
                }
                renameat(handle, &*self.pin_name, handle, &*self.name)
                    .context("restore the copy from .rollsync-removing.NAME")?;
                if self.is_linked {
                    let cause = "its directory is also the destination, reached by another path";
                    return Err(IoError::new("remove the source", io::Error::other(cause)));
                }
                Ok(())
            })
    }
}

impl Drop for RemovalPin<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.release() {
            self.state.report_error(&self.directory, &self.name, error);
        }
    }
}
