//! Serves a [`Passthrough`] to the kernel. Extended attributes, `fallocate` and `O_TMPFILE` are
//! not supported.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Result;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use fuser::*;
use rustix::process::{Resource, getrlimit, setrlimit};

use super::passthrough::Passthrough;
use super::quirks::{Quirk, Quirks};
use crate::support::{TestDirectory, check_requirement, require_device};

/// The kernel caches no entry and no attribute, so a test may also change the backing directory.
const TTL: Duration = Duration::ZERO;

/// Mounts a file system with `quirks` at `name` in `directory`. Its files are stored in the
/// directory `NAME.backing`, which may already exist.
pub fn mount_quirky(
    directory: &TestDirectory,
    name: &str,
    quirks: &[Quirk],
) -> Option<BackgroundSession> {
    if !require_device("/dev/fuse") {
        return None;
    }
    // Each inode that the kernel references uses a file descriptor.
    let mut descriptor_limit = getrlimit(Resource::Nofile);
    descriptor_limit.current = descriptor_limit.maximum;
    setrlimit(Resource::Nofile, descriptor_limit).unwrap();

    let mount_point = directory.path(name);
    let backing_directory = directory.path(&format!("{name}.backing"));
    fs::create_dir_all(&mount_point).unwrap();
    fs::create_dir_all(&backing_directory).unwrap();
    let passthrough = Passthrough::new(&backing_directory, Quirks(quirks.to_vec())).unwrap();
    let mut config = Config::default();
    config.acl = SessionACL::All;
    config.mount_options = vec![MountOption::DefaultPermissions];
    let session = spawn_mount(Server(Mutex::new(passthrough)), mount_point, &config);
    let requirement = format!("a FUSE mount: {:?}", session.as_ref().err());
    check_requirement(session.is_ok(), &requirement);
    session.ok()
}

struct Server(Mutex<Passthrough>);

impl Server {
    fn lock(&self) -> MutexGuard<'_, Passthrough> {
        self.0.lock().unwrap()
    }
}

/// Replies with the error of a `Result`, or else evaluates `$success` with its value.
macro_rules! send_reply {
    ($reply:ident, $result:expr, $value:pat => $success:expr) => {
        match $result {
            Ok($value) => $success,
            Err(error) => $reply.error(std::io::Error::from(error).into()),
        }
    };
}

fn send_entry(reply: ReplyEntry, result: Result<FileAttr>) {
    send_reply!(reply, result, attributes => reply.entry(&TTL, &attributes, Generation(0)));
}

fn send_attributes(reply: ReplyAttr, result: Result<FileAttr>) {
    send_reply!(reply, result, attributes => reply.attr(&TTL, &attributes));
}

fn send_status(reply: ReplyEmpty, result: Result<()>) {
    send_reply!(reply, result, () => reply.ok());
}

impl Filesystem for Server {
    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        send_entry(reply, self.lock().look_up(parent, name));
    }

    fn forget(&self, _: &Request, inode: INodeNo, lookup_count: u64) {
        self.lock().forget_node(inode, lookup_count);
    }

    fn getattr(&self, _: &Request, inode: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        send_attributes(reply, self.lock().get_attributes(inode));
    }

    fn setattr(
        &self,
        _: &Request,
        inode: INodeNo,
        changes: SetAttr,
        _: Option<FileHandle>,
        _: bool,
        reply: ReplyAttr,
    ) {
        send_attributes(reply, self.lock().set_attributes(inode, changes));
    }

    fn readlink(&self, _: &Request, inode: INodeNo, reply: ReplyData) {
        send_reply!(reply, self.lock().read_link(inode), target => reply.data(&target));
    }

    fn mkdir(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: Mode,
        _: Mode,
        owner: Owner,
        _: &[SecurityContext<'_>],
        reply: ReplyEntry,
    ) {
        let create = |path: &Path| fs::create_dir(path);
        send_entry(
            reply,
            self.lock()
                .create_entry(parent, name, owner, Some(mode), create),
        );
    }

    fn symlink(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        target: &Path,
        owner: Owner,
        _: &[SecurityContext<'_>],
        reply: ReplyEntry,
    ) {
        let create = |path: &Path| std::os::unix::fs::symlink(target, path);
        send_entry(
            reply,
            self.lock().create_entry(parent, name, owner, None, create),
        );
    }

    fn create(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: Mode,
        _: Mode,
        flags: OpenFlags,
        _: bool,
        owner: Owner,
        _: &[SecurityContext<'_>],
        reply: ReplyCreate,
    ) {
        let mut passthrough = self.lock();
        let create = |path: &Path| File::create_new(path).map(drop);
        let result = passthrough
            .create_entry(parent, name, owner, Some(mode), create)
            .and_then(|attributes| Ok((attributes, passthrough.open_file(attributes.ino, flags)?)));
        send_reply!(reply, result, (attributes, handle) => {
            reply.created(&TTL, &attributes, Generation(0), handle, FopenFlags::empty())
        });
    }

    fn link(&self, _: &Request, inode: INodeNo, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        send_entry(reply, self.lock().create_link(inode, parent, name));
    }

    fn unlink(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        send_status(
            reply,
            self.lock()
                .resolve_name(parent, name)
                .and_then(fs::remove_file),
        );
    }

    fn rmdir(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        send_status(
            reply,
            self.lock()
                .resolve_name(parent, name)
                .and_then(fs::remove_dir),
        );
    }

    fn rename(
        &self,
        _: &Request,
        old_parent: INodeNo,
        old_name: &OsStr,
        new_parent: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        let flags = rustix::fs::RenameFlags::from_bits_retain(flags.bits());
        let result =
            self.lock()
                .rename_entry((old_parent, old_name), (new_parent, new_name), flags);
        send_status(reply, result);
    }

    fn open(&self, _: &Request, inode: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        let result = self.lock().open_file(inode, flags);
        send_reply!(reply, result, handle => reply.opened(handle, FopenFlags::empty()));
    }

    fn read(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: u64,
        len: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        send_reply!(reply, self.lock().read_file(handle, offset, len), bytes => reply.data(&bytes));
    }

    fn write(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: u64,
        bytes: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let result = self.lock().write_file(handle, offset, bytes);
        send_reply!(reply, result, () => reply.written(bytes.len() as u32));
    }

    fn flush(&self, _: &Request, _: INodeNo, handle: FileHandle, _: LockOwner, reply: ReplyEmpty) {
        send_status(
            reply,
            self.lock().enforce_quota(handle, Quirk::QuotaAtClose),
        );
    }

    fn fsync(&self, _: &Request, _: INodeNo, handle: FileHandle, _: bool, reply: ReplyEmpty) {
        send_status(
            reply,
            self.lock().enforce_quota(handle, Quirk::QuotaAtFsync),
        );
    }

    fn release(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        self.lock().release_handle(handle);
        reply.ok();
    }

    fn opendir(&self, _: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        reply.opened(self.lock().open_directory(), FopenFlags::empty());
    }

    fn readdir(
        &self,
        _: &Request,
        inode: INodeNo,
        handle: FileHandle,
        offset: u64,
        mut reply: ReplyDirectory,
    ) {
        let mut passthrough = self.lock();
        send_reply!(reply, passthrough.read_directory(inode, handle, offset as usize), entries => {
            for (next_offset, entry) in (offset + 1..).zip(entries) {
                let is_full = reply.add(entry.inode, next_offset, entry.file_type, &entry.name);
                if is_full {
                    break;
                }
            }
            reply.ok()
        });
    }

    fn fsyncdir(&self, _: &Request, _: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        send_status(reply, self.lock().sync_directory());
    }

    fn releasedir(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        reply: ReplyEmpty,
    ) {
        self.lock().release_handle(handle);
        reply.ok();
    }

    fn statfs(&self, _: &Request, inode: INodeNo, reply: ReplyStatfs) {
        send_reply!(reply, rustix::fs::statvfs(self.lock().get_path(inode)), usage => reply.statfs(
            usage.f_blocks,
            usage.f_bfree,
            usage.f_bavail,
            usage.f_files,
            usage.f_ffree,
            usage.f_bsize as u32,
            usage.f_namemax as u32,
            usage.f_frsize as u32,
        ));
    }
}
