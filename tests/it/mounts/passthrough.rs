//! The operations of the FUSE file system, implemented on its backing directory.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::Result;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirEntryExt, FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use fuser::{FileAttr, FileHandle, FileType, INodeNo, Owner, SetAttr, TimeOrNow};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, RenameFlags, Timespec, Timestamps};
use rustix::io::Errno;

use super::quirks::{QUOTA_BYTES, Quirk, Quirks};

/// The identity of a node: the backing inode number and, with [`Quirk::InodePerSpelling`], the
/// parent and name.
type NodeKey = (u64, Option<(INodeNo, OsString)>);

/// An inode that the kernel references.
struct Node {
    /// Opened with `O_PATH`, so that it stays valid after a rename or deletion.
    file: File,
    lookup_count: u64,
}

struct OpenFile {
    file: File,
    is_writable: bool,
    has_exceeded_quota: bool,
}

pub struct DirectoryEntry {
    pub inode: INodeNo,
    pub file_type: FileType,
    pub name: OsString,
}

pub struct Passthrough {
    quirks: Quirks,
    nodes: HashMap<INodeNo, Node>,
    node_ids: HashMap<NodeKey, INodeNo>,
    open_files: HashMap<FileHandle, OpenFile>,
    /// Each open directory's entries at the time of its last read from offset 0.
    listings: HashMap<FileHandle, Vec<DirectoryEntry>>,
    last_id: u64,
}

fn open_path(path: &Path) -> Result<File> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

fn fail_if(condition: bool, errno: Errno) -> Result<()> {
    if condition { Err(errno.into()) } else { Ok(()) }
}

fn to_timespec(time: Option<TimeOrNow>) -> Timespec {
    let make_special_time = |tv_nsec| Timespec { tv_sec: 0, tv_nsec };
    match time {
        None => make_special_time(rustix::fs::UTIME_OMIT),
        Some(TimeOrNow::Now) => make_special_time(rustix::fs::UTIME_NOW),
        Some(TimeOrNow::SpecificTime(time)) => match time.duration_since(UNIX_EPOCH) {
            Ok(after) => Timespec::try_from(after).unwrap(),
            Err(before) => -Timespec::try_from(before.duration()).unwrap(),
        },
    }
}

impl Passthrough {
    pub fn new(backing_directory: &Path, quirks: Quirks) -> Result<Self> {
        let root = Node {
            file: open_path(backing_directory)?,
            lookup_count: 1,
        };
        Ok(Self {
            quirks,
            nodes: HashMap::from([(INodeNo::ROOT, root)]),
            node_ids: HashMap::new(),
            open_files: HashMap::new(),
            listings: HashMap::new(),
            last_id: INodeNo::ROOT.0,
        })
    }

    fn allocate_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// Returns a path that resolves to the backing inode, even if that is a symlink.
    pub fn get_path(&self, inode: INodeNo) -> PathBuf {
        format!("/proc/self/fd/{}", self.nodes[&inode].file.as_raw_fd()).into()
    }

    /// Returns the backing path of the entry that matches `name`, or else the path for a new entry.
    pub fn resolve_name(&self, parent: INodeNo, name: &OsStr) -> Result<PathBuf> {
        let directory = self.get_path(parent);
        if let Some(folded_name) = self.quirks.fold_name(name) {
            for entry in fs::read_dir(&directory)? {
                let entry = entry?;
                if self.quirks.fold_name(&entry.file_name()).as_ref() == Some(&folded_name) {
                    return Ok(entry.path());
                }
            }
        }
        Ok(directory.join(self.quirks.to_stored_name(name)))
    }

    fn make_key(&self, backing_inode: u64, parent: INodeNo, name: &OsStr) -> NodeKey {
        let has_spelling = self.quirks.contains(Quirk::InodePerSpelling);
        (backing_inode, has_spelling.then(|| (parent, name.into())))
    }

    pub fn look_up(&mut self, parent: INodeNo, name: &OsStr) -> Result<FileAttr> {
        let file = open_path(&self.resolve_name(parent, name)?)?;
        let metadata = file.metadata()?;
        let key = self.make_key(metadata.ino(), parent, name);
        let is_stable = metadata.is_dir() || !self.quirks.contains(Quirk::InodePerLookup);
        let inode = match self.node_ids.get(&key) {
            Some(&inode) if is_stable => inode,
            _ => INodeNo(self.allocate_id()),
        };
        self.node_ids.insert(key, inode);
        let node = self.nodes.entry(inode).or_insert(Node {
            file,
            lookup_count: 0,
        });
        node.lookup_count += 1;
        self.get_attributes(inode)
    }

    pub fn forget_node(&mut self, inode: INodeNo, lookup_count: u64) {
        let node = self.nodes.get_mut(&inode).unwrap();
        node.lookup_count -= lookup_count;
        if node.lookup_count > 0 {
            return;
        }
        // A file that still has a link keeps its inode number for the next lookup.
        if node.file.metadata().unwrap().nlink() == 0 {
            self.node_ids.retain(|_, id| *id != inode);
        }
        self.nodes.remove(&inode);
    }

    pub fn get_attributes(&self, inode: INodeNo) -> Result<FileAttr> {
        let attributes = FileAttr::try_from(&self.nodes[&inode].file.metadata()?)?;
        Ok(FileAttr {
            ino: inode,
            ..attributes
        })
    }

    pub fn set_attributes(&self, inode: INodeNo, changes: SetAttr) -> Result<FileAttr> {
        let path = self.get_path(inode);
        if changes.uid.is_some() || changes.gid.is_some() {
            fail_if(self.quirks.contains(Quirk::NoChown), Errno::PERM)?;
            std::os::unix::fs::chown(&path, changes.uid, changes.gid)?;
        }
        if let Some(mode) = changes.mode {
            fail_if(self.quirks.contains(Quirk::NoChmod), Errno::PERM)?;
            fs::set_permissions(&path, Permissions::from_mode(mode.bits().into()))?;
        }
        if let Some(len) = changes.size {
            let file = File::options().write(true).open(&path)?;
            let is_sequential = self.quirks.contains(Quirk::SequentialWrites);
            fail_if(
                is_sequential && len > file.metadata()?.len(),
                Errno::OPNOTSUPP,
            )?;
            file.set_len(len)?;
        }
        let omits_time = changes.atime.is_none() || changes.mtime.is_none();
        if !(omits_time && self.quirks.contains(Quirk::IgnoreUtimeOmit)) {
            let times = Timestamps {
                last_access: to_timespec(changes.atime),
                last_modification: to_timespec(changes.mtime),
            };
            rustix::fs::utimensat(CWD, &path, &times, AtFlags::empty())?;
        }
        self.get_attributes(inode)
    }

    pub fn read_link(&self, inode: INodeNo) -> Result<Vec<u8>> {
        Ok(rustix::fs::readlinkat(&self.nodes[&inode].file, "", Vec::new())?.into_bytes())
    }

    /// Creates an entry by calling `create` with its backing path. A symlink has no `mode`.
    pub fn create_entry(
        &mut self,
        parent: INodeNo,
        name: &OsStr,
        owner: Owner,
        mode: Option<fuser::Mode>,
        create: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<FileAttr> {
        let path = self.resolve_name(parent, name)?;
        create(&path)?;
        std::os::unix::fs::lchown(&path, Some(owner.uid), Some(owner.gid))?;
        if let Some(mode) = mode {
            fs::set_permissions(&path, Permissions::from_mode(mode.bits().into()))?;
        }
        self.look_up(parent, name)
    }

    pub fn create_link(
        &mut self,
        inode: INodeNo,
        parent: INodeNo,
        name: &OsStr,
    ) -> Result<FileAttr> {
        fail_if(self.quirks.contains(Quirk::NoHardLinks), Errno::PERM)?;
        let link_count = self.get_attributes(inode)?.nlink.into();
        fail_if(self.quirks.is_link_limit_reached(link_count), Errno::MLINK)?;
        let path = self.resolve_name(parent, name)?;
        rustix::fs::linkat(
            CWD,
            self.get_path(inode),
            CWD,
            path,
            AtFlags::SYMLINK_FOLLOW,
        )?;
        self.look_up(parent, name)
    }

    pub fn rename_entry(
        &mut self,
        (old_parent, old_name): (INodeNo, &OsStr),
        (new_parent, new_name): (INodeNo, &OsStr),
        flags: RenameFlags,
    ) -> Result<()> {
        let rejects_flags = self.quirks.contains(Quirk::NoRenameFlags);
        fail_if(rejects_flags && !flags.is_empty(), Errno::INVAL)?;
        let old_path = self.resolve_name(old_parent, old_name)?;
        let backing_inode = old_path.symlink_metadata()?.ino();
        let is_open = self.open_files.values().any(|open_file| {
            open_file.is_writable && open_file.file.metadata().unwrap().ino() == backing_inode
        });
        fail_if(
            is_open && self.quirks.contains(Quirk::NoRenameWhileOpen),
            Errno::BUSY,
        )?;

        let replaced_path = self.resolve_name(new_parent, new_name)?;
        rustix::fs::renameat_with(CWD, &old_path, CWD, &replaced_path, flags)?;
        // The entry is stored as `new_name`, not under the spelling of the entry that it replaces.
        let stored_name = self.quirks.to_stored_name(new_name);
        fs::rename(&replaced_path, replaced_path.with_file_name(stored_name))?;

        let old_key = self.make_key(backing_inode, old_parent, old_name);
        if let Some(inode) = self.node_ids.remove(&old_key) {
            let new_key = self.make_key(backing_inode, new_parent, new_name);
            self.node_ids.insert(new_key, inode);
        }
        Ok(())
    }

    pub fn open_file(&mut self, inode: INodeNo, flags: fuser::OpenFlags) -> Result<FileHandle> {
        let is_writable = flags.acc_mode() != fuser::OpenAccMode::O_RDONLY;
        let path = self.get_path(inode);
        let open_file = OpenFile {
            file: File::options().read(true).write(is_writable).open(path)?,
            is_writable,
            has_exceeded_quota: false,
        };
        let handle = FileHandle(self.allocate_id());
        self.open_files.insert(handle, open_file);
        Ok(handle)
    }

    pub fn read_file(&self, handle: FileHandle, offset: u64, len: u32) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len as usize];
        let read_len = self.open_files[&handle].file.read_at(&mut bytes, offset)?;
        bytes.truncate(read_len);
        Ok(bytes)
    }

    pub fn write_file(&mut self, handle: FileHandle, offset: u64, bytes: &[u8]) -> Result<()> {
        let open_file = self.open_files.get_mut(&handle).unwrap();
        if self.quirks.contains(Quirk::SequentialWrites) {
            fail_if(offset != open_file.file.metadata()?.len(), Errno::OPNOTSUPP)?;
        }
        open_file.has_exceeded_quota |= offset + bytes.len() as u64 > QUOTA_BYTES;
        open_file.file.write_all_at(bytes, offset)
    }

    /// If the mount has `quirk`, discards what `handle` wrote beyond the quota, and fails once.
    pub fn enforce_quota(&mut self, handle: FileHandle, quirk: Quirk) -> Result<()> {
        let open_file = self.open_files.get_mut(&handle).unwrap();
        if self.quirks.contains(quirk) && std::mem::take(&mut open_file.has_exceeded_quota) {
            open_file.file.set_len(QUOTA_BYTES)?;
            return Err(Errno::DQUOT.into());
        }
        Ok(())
    }

    pub fn open_directory(&mut self) -> FileHandle {
        FileHandle(self.allocate_id())
    }

    /// Returns the entries from index `offset` on.
    pub fn read_directory(
        &mut self,
        inode: INodeNo,
        handle: FileHandle,
        offset: usize,
    ) -> Result<&[DirectoryEntry]> {
        if offset == 0 {
            let dot_entries = [".", ".."].map(|name| DirectoryEntry {
                inode,
                file_type: FileType::Directory,
                name: name.into(),
            });
            let mut listing = Vec::from(dot_entries);
            for entry in fs::read_dir(self.get_path(inode))? {
                let entry = entry?;
                let name = entry.file_name();
                let key = self.make_key(entry.ino(), inode, &name);
                let unused_id = INodeNo(self.allocate_id());
                listing.push(DirectoryEntry {
                    inode: *self.node_ids.entry(key).or_insert(unused_id),
                    file_type: FileType::from_std(entry.file_type()?).unwrap(),
                    name,
                });
            }
            self.listings.insert(handle, listing);
        }
        Ok(self.listings[&handle].get(offset..).unwrap_or_default())
    }

    pub fn sync_directory(&self) -> Result<()> {
        fail_if(self.quirks.contains(Quirk::NoDirectoryFsync), Errno::INVAL)
    }

    pub fn release_handle(&mut self, handle: FileHandle) {
        self.open_files.remove(&handle);
        self.listings.remove(&handle);
    }
}
