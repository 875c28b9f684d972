//! `--remove-source-files`: removes a source only if it is still the file that was copied.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use rustix::fs::{AtFlags, RenameFlags, renameat_with, unlinkat};

use super::source_file::{Content, SourceFile};
use crate::fs::{DirectoryHandle, DirectoryRef, FileVersion, Node, VolumeKind};
use crate::printable::Printable;
use crate::sync::context::SessionContext;
use crate::sync::removal::{REMOVAL_PREFIX, RemovalRequest, get_marker_name};

const CHANGED_MESSAGE: &str = "the file has changed since it was copied";

pub(super) struct SourceRemover {
    marker_name: Box<[u8]>,
    /// With `--link-dest`, the receiver may add as many links to a source as the sender removes.
    may_gain_links: bool,
    /// The directory of the previous source, which the next one usually shares.
    cached_parent: Option<ParentDirectory>,
}

struct ParentDirectory {
    directory: Arc<DirectoryRef>,
    handle: DirectoryHandle,
    is_destination: bool,
    /// On an object store or an overlay, a rename would copy the file.
    has_cheap_rename: bool,
}

impl SourceRemover {
    pub(super) fn new(context: &SessionContext) -> Self {
        Self {
            marker_name: get_marker_name(&context.key, 0),
            may_gain_links: !context.options.link_dest.is_empty(),
            cached_parent: None,
        }
    }

    /// Without a `request` that describes the copy, `source` must also be unchanged since it was
    /// listed.
    pub(super) fn remove_source(
        &mut self,
        source: &SourceFile,
        request: Option<&RemovalRequest>,
    ) -> io::Result<()> {
        match source.listed.content {
            Content::Missing => return Err(io::ErrorKind::NotFound.into()),
            Content::Device => {
                return Err(io::Error::other(
                    "it is a device, of which only the content was copied",
                ));
            }
            _ if source.listed.is_below_symlink => {
                return Err(io::Error::other(
                    "its directory is reached through a symlink",
                ));
            }
            Content::RegularFile { .. } | Content::None => {}
        }
        let may_gain_links = self.may_gain_links;
        let parent = self.open_parent(&source.listed.directory)?;
        if parent.is_destination {
            return Err(io::Error::other(
                "its directory is also the destination, reached by another path",
            ));
        }
        let status = source.directory().read_status(
            &parent.handle,
            &source.name,
            source.listed.follows_symlinks,
        )?;
        let matches_version = |version: FileVersion| {
            version.matches_status(&status)
                || may_gain_links && status.link_count > 1 && version.has_same_stamp(&status)
        };
        let matches_copy = match request {
            Some(request) => {
                status.mtime == request.modified
                    && (source.listed.content == Content::None || status.len == request.len)
            }
            None => matches_version(source.listed.version),
        };
        if !matches_copy || !matches_version(source.last_seen_version()) {
            return Err(io::Error::other(CHANGED_MESSAGE));
        }
        let directory = parent.handle.as_fd();
        // Another process may replace the name after the check, but does not know the private name.
        let private_name = [REMOVAL_PREFIX, &source.name].concat();
        let rename = |from: &[u8], to: &[u8]| {
            renameat_with(directory, from, directory, to, RenameFlags::NOREPLACE)
        };
        let unlink = |name: &[u8]| Ok(unlinkat(directory, name, AtFlags::empty())?);
        let is_renamed = parent.has_cheap_rename
            && !source.listed.follows_symlinks
            && rename(&source.name, &private_name).is_ok();
        if !is_renamed {
            return unlink(&source.name);
        }
        let renamed_status = Node::Entry(directory, &private_name).read_status()?;
        if renamed_status.to_content_stamp() == status.to_content_stamp() {
            return unlink(&private_name);
        }
        Err(match rename(&private_name, &source.name) {
            Ok(()) => io::Error::other(CHANGED_MESSAGE),
            Err(_) => io::Error::other(format!(
                "{CHANGED_MESSAGE}, and is kept as {}",
                Printable(&private_name)
            )),
        })
    }

    fn open_parent(&mut self, directory: &Arc<DirectoryRef>) -> io::Result<&ParentDirectory> {
        let cached = self
            .cached_parent
            .take_if(|parent| Arc::ptr_eq(&parent.directory, directory));
        let parent = match cached {
            Some(parent) => parent,
            None => {
                let handle = directory.open()?;
                let volume_kind = VolumeKind::from_directory(&handle);
                ParentDirectory {
                    directory: Arc::clone(directory),
                    is_destination: Node::Entry(handle.as_fd(), &self.marker_name)
                        .read_status()
                        .is_ok(),
                    has_cheap_rename: volume_kind.is_native() && volume_kind != VolumeKind::Overlay,
                    handle,
                }
            }
        };
        Ok(self.cached_parent.insert(parent))
    }
}
