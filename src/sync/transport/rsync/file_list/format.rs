//! The flags and the optional fields of an entry.

use bitflags::bitflags;

use crate::fs::Kind;
use crate::sync::options::{Check, Options};
use crate::sync::transport::rsync::wire::{Capabilities, Parameters};

bitflags! {
    /// The first field of an entry. `SAME_…` omits a field that equals the previous entry's.
    #[derive(Clone, Copy, PartialEq)]
    pub(super) struct EntryFlags: u32 {
        const TOP_DIRECTORY = 1 << 0;
        const SAME_MODE = 1 << 1;
        /// Where flags are not variable-length integers, a second byte follows.
        const EXTENDED = 1 << 2;
        const SAME_OWNER = 1 << 3;
        const SAME_GROUP = 1 << 4;
        const SHARED_PREFIX = 1 << 5;
        const LONG_NAME = 1 << 6;
        const SAME_TIME = 1 << 7;
        const HARD_LINK = 1 << 9;
        const NANOSECONDS = 1 << 13;
        const SAME_ACCESS_TIME = 1 << 14;

        /// For a device.
        const SAME_MAJOR = 1 << 8;
        /// For a directory.
        const NO_CONTENTS = 1 << 8;

        /// With `HARD_LINK`, from protocol 30 on.
        const FIRST_LINK = 1 << 12;
        /// With `EXTENDED` alone: the list ends, and error flags follow.
        const END_WITH_ERRORS = 1 << 12;

        const OWNER_NAME = 1 << 10;
        const GROUP_NAME = 1 << 11;
        /// In protocol 29, for a hard link.
        const SAME_FILE_SYSTEM = 1 << 10;
        /// In protocol 29, for a device.
        const SHORT_MINOR = 1 << 11;
    }
}

/// How much of a directory a file list covers.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Ord, Eq)]
pub(crate) enum DirectoryScope {
    /// It is only a parent of a source path.
    Implied,
    /// It is listed without its contents.
    Empty,
    /// All its entries are listed, as are those of its parent. Protocol 29 has no flag for this.
    Contents,
    /// All its entries are listed, and it is a source path.
    Top,
}

impl DirectoryScope {
    pub(super) fn to_flags(self, version: u8) -> EntryFlags {
        match self {
            Self::Top => EntryFlags::TOP_DIRECTORY,
            _ if version < 30 => EntryFlags::empty(),
            Self::Contents => EntryFlags::empty(),
            Self::Empty => EntryFlags::NO_CONTENTS,
            Self::Implied => EntryFlags::NO_CONTENTS | EntryFlags::TOP_DIRECTORY,
        }
    }

    pub(super) fn from_flags(flags: EntryFlags) -> Self {
        let is_top = flags.contains(EntryFlags::TOP_DIRECTORY);
        match (flags.contains(EntryFlags::NO_CONTENTS), is_top) {
            (true, true) => Self::Implied,
            (true, false) => Self::Empty,
            (false, false) => Self::Contents,
            (false, true) => Self::Top,
        }
    }
}

/// Which fields the entries of a session have. Both ends derive it from their options.
#[derive(Clone, Copy)]
pub(super) struct ListFormat<'a> {
    pub(super) options: &'a Options,
    pub(super) parameters: Parameters,
}

impl ListFormat<'_> {
    pub(super) fn version(&self) -> u8 {
        self.parameters.version
    }

    pub(super) fn has_capability(&self, capability: Capabilities) -> bool {
        self.parameters.capabilities.contains(capability)
    }

    pub(super) fn has_device_number(&self, kind: Kind) -> bool {
        self.options.devices && kind.is_device()
            || self.options.specials && kind.is_special() && self.version() < 31
    }

    pub(super) fn has_access_time(&self, kind: Kind) -> bool {
        self.options.access_times && kind != Kind::Directory
    }

    pub(super) fn has_checksums(&self) -> bool {
        self.options.check == Check::Content
    }

    pub(super) fn has_error_ending(&self) -> bool {
        self.version() >= 31 || self.has_capability(Capabilities::LIST_ERRORS)
    }

    /// Returns, for each table of names that follows the list, whether it is that of groups.
    pub(super) fn list_name_tables(&self) -> impl Iterator<Item = bool> {
        let options = self.options;
        let has_tables = !options.numeric_ids && !self.parameters.is_incremental();
        [(false, options.owner), (true, options.group)]
            .into_iter()
            .filter(move |&(_, is_preserved)| has_tables && (is_preserved || options.acls))
            .map(|(is_group, _)| is_group)
    }
}
