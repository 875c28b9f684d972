//! The families of file systems that need different handling.

/// A family of file systems with the same durability and metadata behaviour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum VolumeKind {
    /// tmpfs and ramfs, which have nothing to flush.
    Memory,
    /// ext4 and xfs, whose journals keep changes to directories in order.
    Journaled,
    /// btrfs and f2fs, which may log one change to a directory without an earlier one.
    CopyOnWrite,
    Overlay,
    /// FAT, which rounds timestamps to two seconds.
    Fat,
    /// FUSE, which does not forward `syncfs` to its server.
    Fuse,
    #[default]
    Other,
}

impl VolumeKind {
    /// Returns true if the kernel implements the file system locally, with POSIX semantics.
    pub(crate) fn is_native(self) -> bool {
        matches!(
            self,
            Self::Memory | Self::Journaled | Self::CopyOnWrite | Self::Overlay
        )
    }
}
