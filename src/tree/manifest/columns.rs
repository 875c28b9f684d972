//! The columns and type codes that the encoder and the decoder share.

/// Each kind of field has its own column, which compresses better than rows do.
#[derive(Default)]
pub(super) struct Columns<T> {
    pub(super) types: T,
    pub(super) depths: T,
    pub(super) prefixes: T,
    pub(super) suffixes: T,
    pub(super) targets: T,
    pub(super) lens: T,
    pub(super) references: T,
    pub(super) modes: T,
    pub(super) ids: T,
    pub(super) seconds: T,
    pub(super) nanos: T,
    pub(super) tags: T,
}

impl<T> Columns<T> {
    /// Returns the columns in the order of the encoding.
    pub(super) fn as_ordered_mut(&mut self) -> [&mut T; 12] {
        [
            &mut self.types,
            &mut self.depths,
            &mut self.prefixes,
            &mut self.suffixes,
            &mut self.targets,
            &mut self.lens,
            &mut self.references,
            &mut self.modes,
            &mut self.ids,
            &mut self.seconds,
            &mut self.nanos,
            &mut self.tags,
        ]
    }
}

/// The high four bits of a byte of `types`.
pub(super) mod old_type {
    pub(crate) const ABSENT: u8 = 0;
    pub(crate) const DIRECTORY: u8 = 1;
    pub(crate) const FIFO: u8 = 2;
    pub(crate) const SYMLINK: u8 = 3;
    pub(crate) const FILE: u8 = 4;
    pub(crate) const BASIS_FILE: u8 = 5;
}

/// The low four bits of a byte of `types`.
pub(super) mod new_type {
    pub(crate) const ABSENT: u8 = 0;
    pub(crate) const DIRECTORY: u8 = 1;
    pub(crate) const FIFO: u8 = 2;
    pub(crate) const SYMLINK: u8 = 3;
    pub(crate) const KEPT_FILE: u8 = 4;
    pub(crate) const PAYLOAD_FILE: u8 = 5;
    pub(crate) const OLD_COPY: u8 = 6;
    pub(crate) const NEW_COPY: u8 = 7;
    pub(crate) const HARD_LINK: u8 = 8;
}
