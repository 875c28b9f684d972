//! Decodes the file lists of an untrusted sender.

use std::io::Read;

use foldhash::HashMap;

use super::acl::Acl;
use super::format::{DirectoryScope, EntryFlags, ListFormat};
use super::list::{ListEntry, ReceivedList};
use super::xattr_sets::XattrSet;
use crate::fs::{ACCESS_ACL_XATTR, DEFAULT_ACL_XATTR, Kind, Time};
use crate::printable::Printable;
use crate::sync::error::Error;
use crate::sync::file_list::{ExtraMetadata, HardLinkGroup, IdName, Metadata};
use crate::sync::line_reader::{MAX_PATH_LEN, truncate_for_message};
use crate::sync::options::{MissingSources, Options};
use crate::sync::transport::rsync::wire::{
    Capabilities, ErrorFlags, Parameters, ReadWire, convert_error,
};

/// The limit on the memory of the open lists, and of the ACLs and extended attributes.
const MAX_MEMORY_LEN: usize = 3 << 30;
const PERMISSION_MASK: u32 = 0o7777;
const MAX_INDEX: u32 = i32::MAX as u32;

/// The fields of the last entry that had them.
#[derive(Default)]
struct PreviousFields {
    path: Vec<u8>,
    mode: u32,
    modified_seconds: i64,
    accessed_seconds: i64,
    owner: u32,
    group: u32,
    major: u32,
    file_system: u64,
}

pub(crate) struct ListDecoder<'a> {
    format: ListFormat<'a>,
    previous: PreviousFields,
    next_index: u32,
    next_directory_number: u32,
    /// In protocol 29, the hard link group of each device and inode.
    link_groups: HashMap<(u64, u64), u64>,
    /// The access ACLs, and the default ACLs.
    acls: [Vec<Acl>; 2],
    xattr_set_count: u32,
    /// The sets that the caller has not taken yet.
    pub(crate) new_xattr_sets: Vec<XattrSet>,
    /// The memory of `acls` and of all sets.
    table_memory_len: usize,
    /// The failures that the sender has reported at the end of a list.
    pub(crate) errors: ErrorFlags,
}

impl<'a> ListDecoder<'a> {
    pub(crate) fn new(options: &'a Options, parameters: Parameters) -> Self {
        Self {
            format: ListFormat {
                options,
                parameters,
            },
            previous: PreviousFields::default(),
            next_index: parameters.is_incremental().into(),
            next_directory_number: 0,
            link_groups: HashMap::default(),
            acls: Default::default(),
            xattr_set_count: 0,
            new_xattr_sets: Vec::new(),
            table_memory_len: 0,
            errors: ErrorFlags::empty(),
        }
    }

    /// Reads one list. `open_memory_len` is the memory of the earlier lists that are still in use.
    pub(crate) fn decode_list(
        &mut self,
        input: &mut impl Read,
        open_memory_len: usize,
    ) -> Result<ReceivedList, Error> {
        let mut list = ReceivedList {
            start_index: self.next_index,
            memory_len: 4 * size_of::<ReceivedList>(),
            ..ReceivedList::default()
        };
        let check_limits = |decoder: &Self, list: &ReceivedList| {
            let name_len = list.id_names.len() * (size_of::<IdName>() + usize::from(u8::MAX));
            let memory_len =
                open_memory_len + list.memory_len + name_len + decoder.table_memory_len;
            if memory_len > MAX_MEMORY_LEN || decoder.next_index >= MAX_INDEX {
                return Err(Error::protocol(format_args!(
                    "the file list needs {memory_len} bytes of memory at index {}; the limits are 3 GiB and {MAX_INDEX}",
                    decoder.next_index
                )));
            }
            Ok(())
        };
        check_limits(self, &list)?;
        while let Some(flags) = self.read_flags(input)? {
            let entry = self.read_entry(input, flags, &mut list)?;
            list.memory_len += size_of::<ListEntry>() + usize::from(entry.path_len);
            list.memory_len += usize::from(entry.checksum_len);
            if let Some(extras) = &entry.metadata.extras {
                let acl_lens = extras.attributes.iter().map(|xattr| xattr.value.len());
                list.memory_len += size_of::<ExtraMetadata>()
                    + extras.symlink_target.len()
                    + acl_lens.sum::<usize>();
            }
            list.entries.push(entry);
            self.next_index += 1;
            check_limits(self, &list)?;
        }
        let version = self.format.version();
        for is_group in self.format.list_name_tables() {
            let mut id = u32::MAX;
            while id != 0 {
                id = input.read_int(version)?;
                if id != 0 || self.format.has_capability(Capabilities::ROOT_NAMES) {
                    let name = input.read_short_string()?;
                    list.id_names.push(IdName { is_group, id, name });
                }
                check_limits(self, &list)?;
            }
        }
        if version < 30 {
            self.errors |= ErrorFlags::from_bits_truncate(input.read_u32()?);
        }
        self.next_index += 1;
        list.assign_indexes(&mut self.next_directory_number);
        Ok(list)
    }

    /// Returns `None` at the end of the list.
    fn read_flags(&mut self, input: &mut impl Read) -> Result<Option<EntryFlags>, Error> {
        let has_errors = if self.format.has_capability(Capabilities::NEGOTIATION) {
            match input.read_varint()? {
                0 => true,
                bits => return Ok(Some(EntryFlags::from_bits_retain(bits))),
            }
        } else {
            let mut flags = EntryFlags::from_bits_retain(input.read_u8()?.into());
            if flags.contains(EntryFlags::EXTENDED) {
                flags |= EntryFlags::from_bits_retain(u32::from(input.read_u8()?) << 8);
            }
            let has_errors = flags == EntryFlags::EXTENDED | EntryFlags::END_WITH_ERRORS;
            if !flags.is_empty() && !has_errors {
                return Ok(Some(flags));
            }
            has_errors
        };
        if has_errors {
            self.errors |= ErrorFlags::from_bits_truncate(input.read_varint()?);
        }
        Ok(None)
    }

    fn read_entry(
        &mut self,
        input: &mut impl Read,
        flags: EntryFlags,
        list: &mut ReceivedList,
    ) -> Result<ListEntry, Error> {
        let options = self.format.options;
        self.read_path(input, flags)?;
        let path = match &self.previous.path[..] {
            b"." => b"",
            b"/." => &b"/"[..],
            path => path,
        };
        let offset = list.bytes.len();
        let path_len = path.len();
        let is_root = matches!(path, b"" | b"/");
        list.bytes.extend_from_slice(path);

        let is_link = flags.contains(EntryFlags::HARD_LINK) && self.format.version() >= 30;
        let mut link_id = is_link.then_some(self.next_index);
        let mut first_link = None;
        if is_link && !flags.contains(EntryFlags::FIRST_LINK) {
            let first_index = input.read_varint()?;
            if first_index >= self.next_index {
                return Err(
                    self.invalid_entry_error(&format!("links to the later index {first_index}"))
                );
            }
            link_id = Some(first_index);
            let position = first_index.checked_sub(list.start_index);
            first_link = position.map(|position| &list.entries[position as usize]);
        }
        let mut metadata = match first_link {
            Some(first) => {
                let checksum = list.get_checksum(first).to_vec();
                list.bytes.extend(checksum);
                self.copy_fields(&first.metadata)
            }
            None => self.read_fields(input, flags, &mut list.id_names, &mut list.bytes)?,
        };
        if is_root && metadata.kind != Kind::Directory {
            return Err(self.invalid_entry_error("is the root, but not a directory"));
        }
        if let Some(id) = link_id {
            set_link_group(&mut metadata, id.into());
        }
        if options.acls && metadata.kind != Kind::Symlink {
            self.read_acl(input, ACCESS_ACL_XATTR, &mut metadata, &mut list.id_names)?;
            if metadata.kind == Kind::Directory {
                self.read_acl(input, DEFAULT_ACL_XATTR, &mut metadata, &mut list.id_names)?;
            }
        }
        Ok(ListEntry {
            offset: offset as u32,
            path_len: path_len as u16,
            checksum_len: (list.bytes.len() - offset - path_len) as u8,
            scope: DirectoryScope::from_flags(flags),
            index: 0,
            xattr_set: if options.xattrs {
                self.read_xattr_set(input)?
            } else {
                0
            },
            directory_number: 0,
            metadata,
        })
    }

    fn read_path(&mut self, input: &mut impl Read, flags: EntryFlags) -> Result<(), Error> {
        let prefix_len = if flags.contains(EntryFlags::SHARED_PREFIX) {
            input.read_u8()?.into()
        } else {
            0
        };
        let suffix_len = if flags.contains(EntryFlags::LONG_NAME) {
            input.read_int(self.format.version())? as usize
        } else {
            input.read_u8()?.into()
        };
        let path = &mut self.previous.path;
        let len = suffix_len.saturating_add(prefix_len);
        if prefix_len > path.len() || !(1..=MAX_PATH_LEN).contains(&len) {
            return Err(Error::protocol(format_args!(
                "a path has {len} bytes, {prefix_len} of them from the previous path of {}; it must have 1 to {MAX_PATH_LEN}",
                path.len()
            )));
        }
        path.resize(len, 0);
        input
            .read_exact(&mut path[prefix_len..])
            .map_err(convert_error)?;
        let relative_path = match &path[..] {
            [b'/', rest @ ..] if self.format.options.relative => rest,
            path => path,
        };
        let is_invalid = |name: &[u8]| matches!(name, b"" | b"." | b"..");
        if relative_path != b"." && relative_path.split(|&byte| byte == b'/').any(is_invalid) {
            return Err(self.invalid_entry_error("is absolute, or has an invalid component"));
        }
        Ok(())
    }

    /// Returns the metadata of a later link to `first`.
    fn copy_fields(&mut self, first: &Metadata) -> Metadata {
        let mut metadata = first.clone();
        let extras = metadata.extras.get_or_insert_default();
        extras.attributes.clear();
        let previous = &mut self.previous;
        previous.mode = first.kind.to_mode_bits() | first.mode;
        previous.modified_seconds = first.modified.seconds;
        previous.owner = first.owner;
        previous.group = first.group;
        if let Some(accessed) = extras.accessed {
            previous.accessed_seconds = accessed.seconds;
        }
        if first.kind.is_device() {
            previous.major = extras.device.0;
        }
        metadata
    }

    /// Reads the fields between the path and the ACLs. Appends the checksum to `checksums`.
    fn read_fields(
        &mut self,
        input: &mut impl Read,
        flags: EntryFlags,
        id_names: &mut Vec<IdName>,
        checksums: &mut Vec<u8>,
    ) -> Result<Metadata, Error> {
        let format = self.format;
        let options = format.options;
        let version = format.version();
        let mut extras = ExtraMetadata::default();
        let len = input.read_long(version)?;
        if !flags.contains(EntryFlags::SAME_TIME) {
            self.previous.modified_seconds = if version >= 30 {
                input.read_varlong(4)? as i64
            } else {
                input.read_u32()?.into()
            };
        }
        let has_nanos = flags.contains(EntryFlags::NANOSECONDS);
        let nanos = if has_nanos { input.read_varint()? } else { 0 };
        if !flags.contains(EntryFlags::SAME_MODE) {
            self.previous.mode = input.read_u32()?;
        }
        let mode = self.previous.mode;
        extras.is_missing = mode == 0 && options.missing_sources == MissingSources::Delete;
        let kind = Kind::from_mode_bits(mode)
            .or(extras.is_missing.then_some(Kind::File))
            .ok_or_else(|| self.invalid_entry_error(&format!("has the invalid mode {mode:#o}")))?;
        let previous = &mut self.previous;
        if format.has_access_time(kind) {
            if !flags.contains(EntryFlags::SAME_ACCESS_TIME) {
                previous.accessed_seconds = input.read_varlong(4)? as i64;
            }
            let seconds = previous.accessed_seconds;
            extras.accessed = Some(Time { seconds, nanos: 0 });
        }
        let id_fields = [
            (
                options.owner,
                EntryFlags::SAME_OWNER,
                EntryFlags::OWNER_NAME,
                &mut previous.owner,
            ),
            (
                options.group,
                EntryFlags::SAME_GROUP,
                EntryFlags::GROUP_NAME,
                &mut previous.group,
            ),
        ];
        for ((is_preserved, same_flag, name_flag, id), is_group) in
            id_fields.into_iter().zip([false, true])
        {
            if is_preserved && !flags.contains(same_flag) {
                *id = input.read_int(version)?;
                if version >= 30 && flags.contains(name_flag) {
                    let name = input.read_short_string()?;
                    id_names.push(IdName {
                        is_group,
                        id: *id,
                        name,
                    });
                }
            }
        }
        if format.has_device_number(kind) {
            if !flags.contains(EntryFlags::SAME_MAJOR) {
                previous.major = input.read_int(version)?;
            }
            let minor = if version < 30 && flags.contains(EntryFlags::SHORT_MINOR) {
                input.read_u8()?.into()
            } else {
                input.read_int(version)?
            };
            if kind.is_device() {
                extras.device = (previous.major, minor);
            }
        }
        if options.symlinks && kind == Kind::Symlink {
            let len = input.read_int(version)?;
            extras.symlink_target = input.read_bytes(len, MAX_PATH_LEN, "a symlink target")?;
        }
        let mut link_id = None;
        if version < 30 && options.hard_links && flags.contains(EntryFlags::HARD_LINK) {
            if !flags.contains(EntryFlags::SAME_FILE_SYSTEM) {
                previous.file_system = input.read_long(version)?;
            }
            let inode = (previous.file_system, input.read_long(version)?);
            link_id = Some(
                *self
                    .link_groups
                    .entry(inode)
                    .or_insert(self.next_index.into()),
            );
        }
        if format.has_checksums() && kind == Kind::File && !extras.is_missing {
            let len = format.parameters.list_checksums.kind.digest_len();
            checksums.extend(input.read_bytes(len as u32, len, "a checksum")?);
        }
        let mut metadata = Metadata {
            len,
            kind,
            mode: mode & PERMISSION_MASK,
            owner: previous.owner,
            group: previous.group,
            modified: Time {
                seconds: previous.modified_seconds,
                nanos,
            },
            is_sparse: false,
            extras: (extras != ExtraMetadata::default()).then(|| Box::new(extras)),
        };
        if options.copy_devices && kind.is_device() {
            // A device's modification time says nothing about its content.
            metadata.kind = Kind::File;
            metadata.modified = Time::now();
        }
        if let Some(id) = link_id {
            set_link_group(&mut metadata, id);
        }
        Ok(metadata)
    }

    fn read_acl(
        &mut self,
        input: &mut impl Read,
        name: &[u8],
        metadata: &mut Metadata,
        id_names: &mut Vec<IdName>,
    ) -> Result<(), Error> {
        let table = usize::from(name == DEFAULT_ACL_XATTR);
        let mut number = input.read_varint()? as usize;
        if number == 0 {
            let acl = Acl::decode(input, id_names)?;
            self.table_memory_len += acl.memory_len();
            self.acls[table].push(acl);
            number = self.acls[table].len();
        }
        let Some(acl) = self.acls[table].get(number - 1) else {
            return Err(self.invalid_entry_error(&format!("has the unknown ACL {number}")));
        };
        if let Some(xattr) = acl.to_xattr(name, metadata.mode) {
            metadata
                .extras
                .get_or_insert_default()
                .attributes
                .push(xattr);
        }
        Ok(())
    }

    /// Returns the set's number, which counts from 0.
    fn read_xattr_set(&mut self, input: &mut impl Read) -> Result<u32, Error> {
        match input.read_varint()? {
            0 => {
                let set = XattrSet::decode(input)?;
                self.table_memory_len += (1 + set.xattrs.len()) * size_of::<XattrSet>() + set.len;
                self.new_xattr_sets.push(set);
                self.xattr_set_count += 1;
                Ok(self.xattr_set_count - 1)
            }
            number if number <= self.xattr_set_count => Ok(number - 1),
            number => Err(self.invalid_entry_error(&format!(
                "has the unknown set of extended attributes {number}"
            ))),
        }
    }

    fn invalid_entry_error(&self, violation: &str) -> Error {
        Error::protocol(format_args!(
            "the file list path \"{}\" {violation}",
            Printable(truncate_for_message(&self.previous.path))
        ))
    }
}

fn set_link_group(metadata: &mut Metadata, id: u64) {
    if metadata.kind != Kind::Directory {
        // The protocol does not tell how many links a file has.
        let link_count = u32::MAX;
        metadata.extras.get_or_insert_default().hard_link_group =
            Some(HardLinkGroup { id, link_count });
    }
}
