//! Encodes the entries of a sender's file lists.

use foldhash::HashMap;

use super::acl::Acl;
use super::format::{DirectoryScope, EntryFlags, ListFormat};
use super::xattr_sets::encode_xattr_set;
use crate::fs::{ACCESS_ACL_XATTR, DEFAULT_ACL_XATTR, Kind, Xattr};
use crate::hash::runs::count_common_prefix;
use crate::sync::chmod::Chmod;
use crate::sync::file_list::{IdName, Metadata};
use crate::sync::options::Options;
use crate::sync::transport::rsync::wire::{Capabilities, ErrorFlags, Parameters, WriteWire};
use crate::sync::xattrs::is_acl;

const MAX_SHORT_LEN: usize = u8::MAX as usize;
/// The name of user and group 0, on systems that have ACLs.
const ROOT_NAME: &[u8] = b"root";

pub(crate) struct OutgoingEntry<'a> {
    pub(crate) index: u32,
    /// The root is `.`.
    pub(crate) path: &'a [u8],
    pub(crate) metadata: &'a Metadata,
    /// Present for a directory.
    pub(crate) scope: Option<DirectoryScope>,
    /// The checksum of a regular file with `-c`, and otherwise empty.
    pub(crate) checksum: &'a [u8],
}

/// The fields that the next entry can omit if it has the same. `None` if the peer's is not known.
#[derive(Default)]
struct PreviousFields {
    mode: Option<u32>,
    modified_seconds: Option<i64>,
    accessed_seconds: Option<i64>,
    owner: Option<u32>,
    group: Option<u32>,
}

pub(crate) struct ListEncoder<'a> {
    format: ListFormat<'a>,
    previous_path: Vec<u8>,
    previous: PreviousFields,
    /// By `(is_group, id)`.
    unsent_names: HashMap<(bool, u32), Vec<u8>>,
    /// The index of the first entry of each hard link group.
    first_links: HashMap<u64, u32>,
    /// The numbers of the access ACLs, and of the default ACLs, that have been sent.
    acl_numbers: [HashMap<Acl, u32>; 2],
    /// By their encoding.
    xattr_set_numbers: HashMap<Vec<u8>, u32>,
}

impl<'a> ListEncoder<'a> {
    pub(crate) fn new(options: &'a Options, parameters: Parameters) -> Self {
        let format = ListFormat {
            options,
            parameters,
        };
        let mut unsent_names = HashMap::default();
        if format.has_capability(Capabilities::ROOT_NAMES) && !options.numeric_ids {
            unsent_names.extend([false, true].map(|is_group| ((is_group, 0), ROOT_NAME.to_vec())));
        }
        Self {
            format,
            previous_path: Vec::new(),
            previous: PreviousFields::default(),
            unsent_names,
            first_links: HashMap::default(),
            acl_numbers: Default::default(),
            xattr_set_numbers: HashMap::default(),
        }
    }

    pub(crate) fn add_id_names(&mut self, id_names: Vec<IdName>) {
        for IdName { is_group, id, name } in id_names {
            self.unsent_names.insert((is_group, id), name);
        }
    }

    /// Returns the name that is to follow this use of an ID.
    fn take_name(&mut self, is_group: bool, id: u32) -> Option<Vec<u8>> {
        if !self.format.parameters.is_incremental() {
            return None;
        }
        self.unsent_names.remove(&(is_group, id))
    }

    /// Appends `entry`, in a list whose first index is `list_start`.
    pub(crate) fn encode_entry(
        &mut self,
        entry: &OutgoingEntry,
        list_start: u32,
        output: &mut Vec<u8>,
    ) {
        let options = self.format.options;
        let version = self.format.version();
        let metadata = entry.metadata;
        let mut permissions = metadata.mode;
        if metadata.kind != Kind::Symlink {
            permissions = Chmod::apply_clauses(&options.chmod, permissions, entry.scope.is_some());
        }
        let mut flags = entry
            .scope
            .map_or(EntryFlags::empty(), |scope| scope.to_flags(version));
        let mut fields = Vec::with_capacity(32);
        let mut first_link = None;
        if let Some(group) = metadata.extras().hard_link_group {
            flags |= EntryFlags::HARD_LINK;
            if version >= 30 {
                let first_index = *self.first_links.entry(group.id).or_insert(entry.index);
                first_link = Some(first_index).filter(|&index| index != entry.index);
                flags.set(EntryFlags::FIRST_LINK, first_link.is_none());
            }
        }
        if let Some(first_index) = first_link {
            fields.put_varint(first_index);
        }
        if first_link.is_some_and(|first_index| first_index >= list_start) {
            // The receiver copies the fields of the first link.
            self.previous = PreviousFields::default();
        } else {
            flags |= self.encode_status(metadata, permissions, &mut fields);
            self.encode_type_fields(metadata, &mut fields);
            fields.put_bytes(entry.checksum);
        }
        self.encode_path(entry.path, flags, output);
        output.put_bytes(&fields);
        let xattrs = &metadata.extras().attributes;
        if options.acls && metadata.kind != Kind::Symlink {
            self.encode_acl(xattrs, ACCESS_ACL_XATTR, output);
            if metadata.kind == Kind::Directory {
                self.encode_acl(xattrs, DEFAULT_ACL_XATTR, output);
            }
        }
        if options.xattrs {
            self.encode_xattrs(xattrs, output);
        }
    }

    /// Appends the flags and the path.
    fn encode_path(&mut self, path: &[u8], mut flags: EntryFlags, output: &mut Vec<u8>) {
        let prefix_len = count_common_prefix(&self.previous_path, path).min(MAX_SHORT_LEN);
        let suffix = &path[prefix_len..];
        flags.set(EntryFlags::SHARED_PREFIX, prefix_len > 0);
        flags.set(EntryFlags::LONG_NAME, suffix.len() > MAX_SHORT_LEN);
        // Flags of 0 would end the list.
        match flags.bits() {
            bits @ 1.. if self.format.has_capability(Capabilities::NEGOTIATION) => {
                output.put_varint(bits)
            }
            0 if self.format.has_capability(Capabilities::NEGOTIATION) => {
                output.put_varint(EntryFlags::EXTENDED.bits());
            }
            bits @ 1..=0xff => output.put_u8(bits as u8),
            _ => output.put_u16((flags | EntryFlags::EXTENDED).bits() as u16),
        }
        if prefix_len > 0 {
            output.put_u8(prefix_len as u8);
        }
        if suffix.len() > MAX_SHORT_LEN {
            output.put_int(suffix.len() as u32, self.format.version());
        } else {
            output.put_u8(suffix.len() as u8);
        }
        output.put_bytes(suffix);
        path.clone_into(&mut self.previous_path);
    }

    /// Appends the length, times, mode, owner and group, and returns their flags.
    fn encode_status(
        &mut self,
        metadata: &Metadata,
        permissions: u32,
        output: &mut Vec<u8>,
    ) -> EntryFlags {
        let options = self.format.options;
        let version = self.format.version();
        let extras = metadata.extras();
        let mut flags = EntryFlags::empty();
        output.put_long(metadata.len, version);
        let seconds = metadata.modified.seconds;
        if self.previous.modified_seconds.replace(seconds) == Some(seconds) {
            flags |= EntryFlags::SAME_TIME;
        } else if version >= 30 {
            output.put_varlong(seconds as u64, 4);
        } else {
            output.put_u32(seconds as u32);
        }
        if metadata.modified.nanos != 0 && version >= 31 {
            flags |= EntryFlags::NANOSECONDS;
            output.put_varint(metadata.modified.nanos);
        }
        let mode = if extras.is_missing {
            0
        } else {
            metadata.kind.to_mode_bits() | permissions
        };
        if self.previous.mode.replace(mode) == Some(mode) {
            flags |= EntryFlags::SAME_MODE;
        } else {
            output.put_u32(mode);
        }
        if self.format.has_access_time(metadata.kind) {
            let seconds = extras.accessed.map_or(0, |time| time.seconds);
            if self.previous.accessed_seconds.replace(seconds) == Some(seconds) {
                flags |= EntryFlags::SAME_ACCESS_TIME;
            } else {
                output.put_varlong(seconds as u64, 4);
            }
        }
        if !options.owner || self.previous.owner.replace(metadata.owner) == Some(metadata.owner) {
            flags |= EntryFlags::SAME_OWNER;
        } else if self.encode_id(false, metadata.owner, output) {
            flags |= EntryFlags::OWNER_NAME;
        }
        if !options.group || self.previous.group.replace(metadata.group) == Some(metadata.group) {
            flags |= EntryFlags::SAME_GROUP;
        } else if self.encode_id(true, metadata.group, output) {
            flags |= EntryFlags::GROUP_NAME;
        }
        flags
    }

    /// Returns true if the ID's name follows it.
    fn encode_id(&mut self, is_group: bool, id: u32, output: &mut Vec<u8>) -> bool {
        output.put_int(id, self.format.version());
        let name = self.take_name(is_group, id);
        name.inspect(|name| output.put_short_string(name)).is_some()
    }

    /// Appends the device number, the symlink target, and the inode of protocol 29.
    fn encode_type_fields(&self, metadata: &Metadata, output: &mut Vec<u8>) {
        let version = self.format.version();
        let extras = metadata.extras();
        if self.format.has_device_number(metadata.kind) {
            output.put_int(extras.device.0, version);
            output.put_int(extras.device.1, version);
        }
        if self.format.options.symlinks && metadata.kind == Kind::Symlink {
            output.put_int(extras.symlink_target.len() as u32, version);
            output.put_bytes(&extras.symlink_target);
        }
        if let Some(group) = extras.hard_link_group
            && version < 30
        {
            // Any device and inode numbers will do that are equal only within a group.
            output.put_long(1, version);
            output.put_long(group.id + 1, version);
        }
    }

    fn encode_acl(&mut self, xattrs: &[Xattr], name: &[u8], output: &mut Vec<u8>) {
        let acl = Acl::from_xattrs(xattrs, name);
        let table = usize::from(name == DEFAULT_ACL_XATTR);
        if let Some(&number) = self.acl_numbers[table].get(&acl) {
            return output.put_varint(number);
        }
        output.put_varint(0);
        acl.encode(output, |is_group, id| self.take_name(is_group, id));
        let numbers = &mut self.acl_numbers[table];
        numbers.insert(acl, numbers.len() as u32 + 1);
    }

    fn encode_xattrs(&mut self, xattrs: &[Xattr], output: &mut Vec<u8>) {
        let xattrs = xattrs.iter().filter(|xattr| !is_acl(&xattr.name));
        let encoded = encode_xattr_set(xattrs, &self.format.parameters);
        let numbers = &mut self.xattr_set_numbers;
        if let Some(&number) = numbers.get(&encoded) {
            return output.put_varint(number);
        }
        output.put_varint(0);
        output.put_bytes(&encoded);
        numbers.insert(encoded, numbers.len() as u32 + 1);
    }

    /// Ends a list. Returns false if the format cannot carry `errors`, which then need a message.
    pub(crate) fn encode_end(&mut self, errors: ErrorFlags, output: &mut Vec<u8>) -> bool {
        let format = self.format;
        let version = format.version();
        if format.has_capability(Capabilities::NEGOTIATION) {
            output.put_varint(0);
            output.put_varint(errors.bits());
        } else if format.has_error_ending() && !errors.is_empty() {
            output.put_u16((EntryFlags::EXTENDED | EntryFlags::END_WITH_ERRORS).bits() as u16);
            output.put_varint(errors.bits());
        } else {
            output.put_u8(0);
        }
        for is_group_table in format.list_name_tables() {
            for (&(is_group, id), name) in &self.unsent_names {
                if is_group == is_group_table && id != 0 {
                    output.put_int(id, version);
                    output.put_short_string(name);
                }
            }
            output.put_int(0, version);
            if format.has_capability(Capabilities::ROOT_NAMES) {
                output.put_short_string(ROOT_NAME);
            }
        }
        if version < 30 {
            output.put_u32(errors.bits());
        }
        errors.is_empty() || version != 30 || format.has_error_ending()
    }
}
