//! The implementation for Linux.

use std::fs::File;
use std::io;
use std::num::NonZero;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::LazyLock;

use rustix::fs::{
    self as sys, AtFlags, FallocateFlags, Mode, OFlags, ResolveFlags, StatxAttributes, StatxFlags,
    StatxTimestamp,
};
use rustix::io::Errno;

use super::beneath::open_without_symlinks;
use super::common::{SAFE_OPEN_FLAGS, XattrTarget};
use crate::fs::{InodeId, Kind, Status, Time, VolumeKind};

/// Opens a file for path resolution and `stat` only, which needs no permission on the file itself.
pub(crate) const PATH_ONLY_FLAGS: OFlags = OFlags::PATH;
/// Keeps reads from updating the access time. Only the file's owner and root may set it.
pub(crate) const NO_ATIME_FLAGS: OFlags = OFlags::NOATIME;
/// True if ACLs are extended attributes, and an attribute's namespace determines who may set it.
pub(crate) const HAS_XATTR_NAMESPACES: bool = true;

/// Returns an ID that is equal only for processes on the same running kernel.
pub(crate) fn read_boot_id() -> Option<Vec<u8>> {
    std::fs::read("/proc/sys/kernel/random/boot_id").ok()
}

/// Creates an anonymous file whose content reaches no file system.
pub(crate) fn create_memory_file() -> io::Result<std::fs::File> {
    Ok(sys::memfd_create("rollsync", sys::MemfdFlags::CLOEXEC)?.into())
}

/// Returns a path that resolves to `file`, for the system calls that take no descriptor.
fn format_proc_path(file: impl AsFd) -> String {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd())
}

/// Returns the absolute path of `file`.
pub(crate) fn read_fd_path(file: BorrowedFd) -> io::Result<Vec<u8>> {
    Ok(sys::readlink(format_proc_path(file), Vec::new())?.into_bytes())
}

/// Returns the mounts of this process, in the format of proc_pid_mountinfo(5).
pub(crate) fn read_mount_table() -> io::Result<Vec<u8>> {
    std::fs::read("/proc/self/mountinfo")
}

/// Reads the status of `name` in `directory`.
pub(crate) fn read_status(
    directory: BorrowedFd,
    name: &[u8],
    flags: AtFlags,
) -> io::Result<Status> {
    let mask = StatxFlags::BASIC_STATS | StatxFlags::BTIME;
    let statx = match sys::statx(directory, name, flags | AtFlags::NO_AUTOMOUNT, mask) {
        Err(Errno::NOSYS) => {
            return Ok(sys::statat(directory, name, flags - AtFlags::STATX_FORCE_SYNC)?.into());
        }
        statx => statx?,
    };
    let to_time = |timestamp: StatxTimestamp| Time {
        seconds: timestamp.tv_sec,
        nanos: timestamp.tv_nsec,
    };
    let device = sys::makedev(statx.stx_dev_major, statx.stx_dev_minor);
    let has_birth_time = statx.stx_mask & StatxFlags::BTIME.bits() != 0;
    Ok(Status {
        inode_id: InodeId {
            device,
            inode: statx.stx_ino,
        },
        kind: Kind::from_mode(statx.stx_mode.into()),
        mode: u32::from(statx.stx_mode) & 0o7777,
        owner: statx.stx_uid,
        group: statx.stx_gid,
        link_count: statx.stx_nlink,
        len: statx.stx_size,
        device_number: (statx.stx_rdev_major, statx.stx_rdev_minor),
        is_sparse: statx.stx_blocks.saturating_mul(512) < statx.stx_size,
        mtime: to_time(statx.stx_mtime),
        atime: to_time(statx.stx_atime),
        ctime: to_time(statx.stx_ctime),
        created_nanos: if has_birth_time {
            to_time(statx.stx_btime).as_nanos() as u64
        } else {
            0
        },
        is_mount_point: statx.stx_attributes.contains(StatxAttributes::MOUNT_ROOT),
    })
}

/// Reads the status of `file` from the server of a network or FUSE mount, bypassing the kernel's
/// cache.
pub(crate) fn read_uncached_status(file: BorrowedFd) -> io::Result<Status> {
    read_status(file, b"", AtFlags::EMPTY_PATH | AtFlags::STATX_FORCE_SYNC)
}

pub(crate) fn read_fd_status(file: BorrowedFd) -> io::Result<Status> {
    read_status(file, b"", AtFlags::EMPTY_PATH)
}

/// Opens the relative `path`, and fails if it resolves to a file outside `root`.
pub(crate) fn open_beneath(root: BorrowedFd, path: &[u8], flags: OFlags) -> io::Result<OwnedFd> {
    const MAX_ATTEMPTS: usize = 8;
    for _ in 0..MAX_ATTEMPTS {
        let resolve_flags = ResolveFlags::BENEATH | ResolveFlags::NO_MAGICLINKS;
        match sys::openat2(root, path, flags, Mode::empty(), resolve_flags) {
            // A concurrent rename prevented the kernel from verifying a `..` component.
            Err(Errno::AGAIN) => {}
            Err(Errno::NOSYS | Errno::PERM) => break,
            Err(Errno::XDEV) => {
                let message = "the path leads out of the server's --root";
                return Err(io::Error::new(io::ErrorKind::PermissionDenied, message));
            }
            result => return Ok(result?),
        }
    }
    log::trace!("openat2 failed, so a confined path is opened without following symlinks");
    open_without_symlinks(root, path, flags, PATH_ONLY_FLAGS)
}

/// Calls `on_name` for each entry of `directory`, including `.` and `..`.
pub(crate) fn read_directory_names(
    directory: BorrowedFd,
    mut on_name: impl FnMut(&[u8]),
) -> Result<(), Errno> {
    // `EBADF` means that the directory is unreadable, and so was opened with `O_PATH`.
    sys::seek(directory, sys::SeekFrom::Start(0)).map_err(|errno| {
        if errno == Errno::BADF {
            Errno::ACCESS
        } else {
            errno
        }
    })?;
    let mut buffer = [std::mem::MaybeUninit::uninit(); 32 << 10];
    let mut entries = sys::RawDir::new(directory, &mut buffer);
    while let Some(entry) = entries.next() {
        on_name(entry?.file_name().to_bytes());
    }
    Ok(())
}

pub(crate) fn set_mode(file: BorrowedFd, mode: Mode) -> Result<(), Errno> {
    match sys::fchmod(file, mode) {
        // `file` was opened with `O_PATH`.
        Err(Errno::BADF) => sys::chmod(format_proc_path(file), mode),
        result => result,
    }
}

/// Sets the mode of `name`, and fails if it is a symlink. Linux's `chmod` follows symlinks, so the
/// file is first opened with `O_NOFOLLOW`.
pub(crate) fn set_mode_at(directory: BorrowedFd, name: &[u8], mode: Mode) -> io::Result<()> {
    let open_with = |access_flags| {
        sys::openat(
            directory,
            name,
            access_flags | OFlags::NOFOLLOW | OFlags::CLOEXEC,
            Mode::empty(),
        )
    };
    let path_descriptor = open_with(PATH_ONLY_FLAGS)?;
    let access_flags = match read_fd_status(path_descriptor.as_fd())?.kind {
        Kind::Symlink => return Err(Errno::LOOP.into()),
        // These can be opened for `fchmod`, which works without `/proc`.
        Kind::File | Kind::Directory | Kind::Fifo => OFlags::RDONLY | SAFE_OPEN_FLAGS,
        _ => PATH_ONLY_FLAGS,
    };
    match sys::chmod(format_proc_path(&path_descriptor), mode) {
        Err(Errno::NOENT) => Ok(sys::fchmod(open_with(access_flags)?, mode)?),
        result => Ok(result?),
    }
}

/// Returns the argument by which the xattr system calls refer to `name` in `directory`.
pub(crate) fn resolve_xattr_target(
    directory: BorrowedFd,
    name: &[u8],
) -> Result<XattrTarget, Errno> {
    Ok(XattrTarget::Path(
        [format_proc_path(directory).as_bytes(), b"/", name].concat(),
    ))
}

/// Creates an `O_TMPFILE` file. Returns `None` if the file system does not support that, or if the
/// file could not be linked later.
pub(crate) fn create_unnamed_file(directory: BorrowedFd, mode: Mode) -> Option<OwnedFd> {
    // The file must be linked before it is closed, and on other file systems `close` may still
    // report a write error.
    if !read_volume_kind(directory).is_native() {
        return None;
    }
    let flags = OFlags::WRONLY | OFlags::TMPFILE | OFlags::CLOEXEC;
    sys::openat(directory, ".", flags, mode)
        .ok()
        .filter(|file| sys::lstat(format_proc_path(file)).is_ok())
}

pub(crate) fn link_unnamed_file(
    file: &File,
    directory: BorrowedFd,
    name: &[u8],
) -> Result<(), Errno> {
    sys::linkat(
        sys::CWD,
        format_proc_path(file),
        directory,
        name,
        AtFlags::SYMLINK_FOLLOW,
    )
}

/// Deallocates `len` bytes at `offset`, which then read as zeros. Returns true on success.
pub(crate) fn punch_hole(file: &File, offset: u64, len: u64) -> bool {
    sys::fallocate(
        file,
        FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE,
        offset,
        len,
    )
    .is_ok()
}

/// Allocates the first `len` bytes of `file`, without changing its length.
pub(crate) fn allocate_space(file: &File, len: u64) -> Result<(), Errno> {
    sys::fallocate(file, FallocateFlags::KEEP_SIZE, 0, len)
}

/// Starts the writeback of `range`. `POSIX_FADV_DONTNEED` does that for dirty pages, and keeps them
/// cached.
pub(crate) fn start_writeback(file: &File, range: Range<u64>) {
    let _ = sys::fadvise(
        file,
        range.start,
        NonZero::new(range.end - range.start),
        sys::Advice::DontNeed,
    );
}

/// Returns true if the byte of `file` at `offset` is known to be in memory. tmpfs does not support
/// `RWF_NOWAIT`.
pub(crate) fn is_cached(file: &File, offset: u64) -> bool {
    let mut byte = [0];
    let buffers = &mut [io::IoSliceMut::new(&mut byte)];
    match rustix::io::preadv2(file, buffers, offset, rustix::io::ReadWriteFlags::NOWAIT) {
        Err(Errno::OPNOTSUPP) => read_volume_kind(file.as_fd()) == VolumeKind::Memory,
        result => result.is_ok(),
    }
}

/// Flushes the file system that `directory` is on.
pub(crate) fn flush_volume(directory: BorrowedFd) -> io::Result<()> {
    Ok(sys::syncfs(directory)?)
}

/// `syncfs` reports write errors since Linux 5.8.
pub(crate) fn syncfs_reports_errors() -> bool {
    static IS_RECENT_KERNEL: LazyLock<bool> = LazyLock::new(|| {
        let uname = rustix::system::uname();
        let release = uname.release().to_string_lossy();
        let numbers = release.split(|character: char| !character.is_ascii_digit());
        numbers
            .map_while(|digits| digits.parse::<u32>().ok())
            .ge([5, 8])
    });
    *IS_RECENT_KERNEL
}

pub(crate) fn read_volume_kind(directory: BorrowedFd) -> VolumeKind {
    // The magic numbers of statfs(2).
    const TMPFS: u32 = 0x0102_1994;
    const RAMFS: u32 = 0x8584_58f6;
    const EXT4: u32 = 0xef53;
    const XFS: u32 = 0x5846_5342;
    const BTRFS: u32 = 0x9123_683e;
    const F2FS: u32 = 0xf2f5_2010;
    const OVERLAY: u32 = 0x794c_7630;
    const FAT: u32 = 0x4d44;
    const FUSE: u32 = 0x6573_5546;
    match sys::fstatfs(directory).map_or(0, |status| status.f_type as u32) {
        TMPFS | RAMFS => VolumeKind::Memory,
        EXT4 | XFS => VolumeKind::Journaled,
        BTRFS | F2FS => VolumeKind::CopyOnWrite,
        OVERLAY => VolumeKind::Overlay,
        FAT => VolumeKind::Fat,
        FUSE => VolumeKind::Fuse,
        _ => VolumeKind::Other,
    }
}

/// Returns true if `directory` was made case-insensitive with `chattr +F`.
pub(crate) fn has_casefold_flag(directory: BorrowedFd) -> bool {
    const FS_CASEFOLD_FL: u32 = 0x4000_0000;
    sys::ioctl_getflags(directory).is_ok_and(|flags| flags.bits() & FS_CASEFOLD_FL != 0)
}

pub(crate) fn set_pipe_size(pipe: BorrowedFd, len: usize) {
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, len);
}

/// Requests transparent huge pages for `memory`, which reduces the cost of its page faults.
#[allow(unsafe_code)]
pub(crate) fn advise_huge_pages<T>(memory: &mut [T]) {
    const HUGE_PAGE_LEN: usize = 2 << 20;
    let unaligned_len = memory.as_ptr().addr().wrapping_neg() % HUGE_PAGE_LEN;
    let len = size_of_val(memory).saturating_sub(unaligned_len) / HUGE_PAGE_LEN * HUGE_PAGE_LEN;
    if len >= 2 * HUGE_PAGE_LEN {
        // SAFETY: the range is whole pages of memory that is borrowed exclusively, and this
        // advice changes neither its content nor its protection.
        let _ = unsafe {
            rustix::mm::madvise(
                memory.as_mut_ptr().wrapping_byte_add(unaligned_len).cast(),
                len,
                rustix::mm::Advice::LinuxHugepage,
            )
        };
    }
}
