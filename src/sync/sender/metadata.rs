//! Builds the metadata of a file list entry from a file's status.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;

use foldhash::{HashMap, HashSet};

use super::config::Consumer;
use super::follow::{ResolvedEntry, may_follow_symlinks};
use crate::fs::{DirectoryRef, FileVersion, InodeId, Kind, Node, Status, Time, Xattr};
use crate::sync::context::SessionContext;
use crate::sync::event::Problem;
use crate::sync::fake_super;
use crate::sync::file_list::{ExtraMetadata, HardLinkGroup, IdName, Metadata};
use crate::sync::filter::Side;
use crate::sync::line_reader::MAX_PATH_LEN;
use crate::sync::symlinks::unmunge_target;
use crate::sync::xattrs::{XattrFilter, map_acl_ids};

/// The maximum total length of the names and values of one file's extended attributes.
const MAX_XATTR_BYTES: usize = 1 << 20;

pub(super) struct MetadataBuilder<'a> {
    context: &'a SessionContext<'a>,
    xattr_filter: XattrFilter,
    /// The inodes that have hard links which are not yet listed.
    link_groups: HashMap<InodeId, LinkGroup>,
    next_link_group_number: u64,
    sends_id_names: bool,
    /// `(is_group, id)` of each user and group that has been looked up.
    known_ids: HashSet<(bool, u32)>,
    pub(super) unsent_id_names: Vec<IdName>,
}

/// The hard links of one inode.
struct LinkGroup {
    number: u64,
    /// The inode's version when its first link was listed.
    version: FileVersion,
    link_count: u32,
    unlisted_count: u32,
}

impl<'a> MetadataBuilder<'a> {
    pub(super) fn new(context: &'a SessionContext<'a>, consumer: Consumer) -> Self {
        Self {
            context,
            xattr_filter: XattrFilter::new(context.options, Side::Sender),
            link_groups: HashMap::default(),
            next_link_group_number: 0,
            sends_id_names: (consumer.needs_id_names()
                || context.options.user_map.is_some()
                || context.options.group_map.is_some())
                && !context.options.numeric_ids,
            known_ids: HashSet::default(),
            unsent_id_names: Vec::new(),
        }
    }

    pub(super) fn describe_directory(
        &mut self,
        directory: &DirectoryRef,
        status: &Status,
    ) -> Result<Metadata, Problem> {
        let (status, attributes) = self
            .read_attributes(directory, b".", status, false)
            .map_err(|error| describe_xattr_error(directory.format_path(b""), error))?;
        let extras = ExtraMetadata {
            attributes,
            ..ExtraMetadata::default()
        };
        Ok(self.build_metadata(&status, extras))
    }

    /// Describes `name` in `directory`, whose identity is `parent`. The entry is not a directory.
    pub(super) fn describe_entry(
        &mut self,
        directory: &DirectoryRef,
        parent: InodeId,
        name: &[u8],
        source: &ResolvedEntry,
    ) -> Result<Metadata, Problem> {
        let options = self.context.options;
        let to_problem = |operation, error| {
            Problem::from_source_error(directory.format_path(name), operation, error)
        };
        let (mut status, attributes) = self
            .read_attributes(directory, name, &source.status, source.follows_symlinks())
            .map_err(|error| describe_xattr_error(directory.format_path(name), error))?;
        let mut extras = ExtraMetadata {
            attributes,
            accessed: options.access_times.then_some(status.atime),
            parent: (options.remove_source_files && self.context.is_same_machine).then_some(parent),
            ..ExtraMetadata::default()
        };
        if status.kind == Kind::Symlink {
            let mut target = read_symlink_target(directory, name, source)
                .map_err(|error| to_problem("read the symlink", error))?;
            if options.munge_links {
                target = unmunge_target(&target).to_vec();
            }
            status.len = target.len() as u64;
            extras.symlink_target = target;
        }
        if status.kind.is_device() && options.copy_devices {
            status.kind = Kind::File;
            status.mode &= 0o777;
            // Under `--fake-super`, the source may be the regular file that represents a device.
            if source.status.kind.is_device() {
                let (_, device_status) = directory
                    .open_device(name, source.follows_symlinks())
                    .map_err(|error| to_problem("find the size of the device", error))?;
                status.len = device_status.len;
                // A write to a device does not reliably update the time of its node.
                status.mtime = Time::now();
                return Ok(self.build_metadata(&status, extras));
            }
        }
        if status.kind.is_device() {
            extras.device = status.device_number;
        }
        if options.hard_links {
            extras.hard_link_group = self.find_link_group(&source.status);
        }
        Ok(self.build_metadata(&status, extras))
    }

    /// Returns the status and the extended attributes to list for the file with the real `status`.
    fn read_attributes(
        &self,
        directory: &DirectoryRef,
        name: &[u8],
        status: &Status,
        follows_symlinks: bool,
    ) -> io::Result<(Status, Vec<Xattr>)> {
        let filter = &self.xattr_filter;
        let is_fake_super = self.context.options.fake_super;
        if filter.is_disabled() && !is_fake_super {
            return Ok((*status, Vec::new()));
        }
        let handle = directory.open()?;
        let target_file = (follows_symlinks && status.kind == Kind::File)
            .then(|| directory.open_file(name, true))
            .transpose()?;
        let node = match &target_file {
            Some((file, _)) => Node::Fd(file.as_fd()),
            None => Node::Entry(handle.as_fd(), name),
        };
        let (status, xattrs) = if is_fake_super {
            let status = fake_super::overlay_status(node, *status)?;
            let is_selected = |name: &[u8]| filter.includes(name);
            (
                status,
                fake_super::read_real_xattrs(node, status.mode, is_selected)?,
            )
        } else {
            (*status, filter.read_xattrs(node, status.kind)?)
        };
        let total_len: usize = xattrs
            .iter()
            .map(|xattr| xattr.name.len() + xattr.value.len())
            .sum();
        if total_len > MAX_XATTR_BYTES {
            let message =
                format!("the extended attributes have {total_len} bytes; the limit is 1 MiB");
            return Err(io::Error::other(message));
        }
        Ok((status, xattrs))
    }

    /// Returns the number and the link count of the hard link group of `status`.
    fn find_link_group(&mut self, status: &Status) -> Option<HardLinkGroup> {
        // An inode that has changed, or whose number was reused, has different content from the
        // links listed earlier. One whose other links have since been removed has the same content.
        let known_group = self.link_groups.get(&status.inode_id);
        if !known_group.is_some_and(|group| group.version.matches_status(status)) {
            if status.link_count < 2 {
                return None;
            }
            let group = LinkGroup {
                number: self.next_link_group_number,
                version: status.to_version(),
                link_count: status.link_count,
                unlisted_count: status.link_count,
            };
            self.link_groups.insert(status.inode_id, group);
            self.next_link_group_number += 1;
        }
        let group = self.link_groups.get_mut(&status.inode_id)?;
        let listed_group = HardLinkGroup {
            id: group.number,
            link_count: group.link_count,
        };
        group.unlisted_count = group.unlisted_count.saturating_sub(1);
        // Through symlinks, an inode can be listed more often than it has links.
        if group.unlisted_count == 0 && !may_follow_symlinks(self.context.options) {
            self.link_groups.remove(&status.inode_id);
        }
        Some(listed_group)
    }

    fn build_metadata(&mut self, status: &Status, mut extras: ExtraMetadata) -> Metadata {
        let options = self.context.options;
        for xattr in &mut extras.attributes {
            map_acl_ids(xattr, |is_group, id| self.register_id(is_group, id));
        }
        Metadata {
            len: if status.kind.is_device() || status.kind.is_special() {
                0
            } else {
                status.len
            },
            kind: status.kind,
            mode: status.mode,
            owner: if options.owner {
                self.register_id(false, status.owner)
            } else {
                0
            },
            group: if options.group {
                self.register_id(true, status.group)
            } else {
                0
            },
            modified: status.mtime,
            is_sparse: status.kind == Kind::File && status.is_sparse,
            extras: (extras != ExtraMetadata::default()).then(|| Box::new(extras)),
        }
    }

    /// Queues the name of `id` for the receiver on its first use, and returns `id`. ID 0 is never
    /// mapped by name.
    fn register_id(&mut self, is_group: bool, id: u32) -> u32 {
        if id != 0 && self.sends_id_names && self.known_ids.insert((is_group, id)) {
            let name = if is_group {
                uzers::get_group_by_gid(id).map(|group| group.name().as_bytes().to_vec())
            } else {
                uzers::get_user_by_uid(id).map(|user| user.name().as_bytes().to_vec())
            };
            if let Some(name) = name {
                self.unsent_id_names.push(IdName { is_group, id, name });
            }
        }
        id
    }
}

/// Reads a symlink, or the regular file that represents one under `--fake-super`.
fn read_symlink_target(
    directory: &DirectoryRef,
    name: &[u8],
    source: &ResolvedEntry,
) -> io::Result<Vec<u8>> {
    if source.status.kind == Kind::Symlink {
        return Ok(rustix::fs::readlinkat(directory.open()?, name, Vec::new())?.into_bytes());
    }
    let (file, _) = directory.open_file(name, source.follows_symlinks())?;
    let mut target = Vec::new();
    file.take(MAX_PATH_LEN as u64 + 1)
        .read_to_end(&mut target)?;
    if target.is_empty() || target.len() > MAX_PATH_LEN || target.contains(&0) {
        return Err(io::Error::other(format!(
            "--fake-super marks the file as a symlink, but its content is not a path of 1 to {MAX_PATH_LEN} bytes"
        )));
    }
    Ok(target)
}

fn describe_xattr_error(path: Vec<u8>, error: io::Error) -> Problem {
    Problem::from_source_error(path, "read the extended attributes", error)
}
