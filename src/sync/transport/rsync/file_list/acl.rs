//! Converts POSIX ACLs between Linux's extended attributes and rsync's encoding.

use std::io::Read;

use crate::fs::{self, ACCESS_ACL_XATTR, NamedAclEntry, Xattr};
use crate::sync::error::Error;
use crate::sync::file_list::IdName;
use crate::sync::transport::rsync::wire::{ReadWire, WriteWire};

/// An extended attribute of 64 KiB holds fewer.
const MAX_NAMED_ENTRY_COUNT: u32 = 8192;
/// The lower bits of an ACL's first byte say which of [`Acl::classes`] follow.
const HAS_NAMED_ENTRIES: u8 = 1 << 4;
/// The two low bits of a named entry's permissions.
const HAS_NAME: u32 = 1;
const IS_USER: u32 = 2;

/// An ACL as it is sent. An access ACL omits the permissions that the file's mode gives.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Acl {
    /// The permissions of the owner, the group, the mask and others.
    classes: [Option<u8>; 4],
    named_entries: Vec<NamedAclEntry>,
}

impl Acl {
    /// Returns the ACL called `name` among `xattrs`, or an empty one.
    pub(super) fn from_xattrs(xattrs: &[Xattr], name: &[u8]) -> Self {
        let xattr = xattrs.iter().find(|xattr| xattr.name == name);
        let Some(acl) = xattr.and_then(|xattr| fs::Acl::decode(&xattr.value)) else {
            return Self::default();
        };
        let classes = if name == ACCESS_ACL_XATTR {
            // The mode's group bits are the mask, which named entries imply.
            let group = acl.mask.and(Some(acl.group));
            [
                None,
                group,
                acl.mask.filter(|_| acl.named_entries.is_empty()),
                None,
            ]
        } else {
            [Some(acl.owner), Some(acl.group), acl.mask, Some(acl.other)]
        };
        Self {
            classes,
            named_entries: acl.named_entries,
        }
    }

    /// Returns the attribute `name` of a file with `mode`, or `None` if it would have no effect.
    pub(super) fn to_xattr(&self, name: &[u8], mode: u32) -> Option<Xattr> {
        let [owner, group, mask, other] = self.classes;
        let named_entries = self.named_entries.clone();
        let acl = if name == ACCESS_ACL_XATTR {
            if mask.is_none() && named_entries.is_empty() {
                return None;
            }
            let get_bits = |shift: u32| (mode >> shift & 7) as u8;
            fs::Acl {
                owner: get_bits(6),
                group: group.unwrap_or(get_bits(3)),
                mask: Some(get_bits(3)),
                other: get_bits(0),
                named_entries,
            }
        } else {
            let group = group?;
            let permissions = named_entries.iter().map(|entry| entry.permissions);
            let union = permissions.reduce(|first, second| first | second);
            fs::Acl {
                owner: owner?,
                group,
                mask: mask.or(union.map(|union| union | group)),
                other: other?,
                named_entries,
            }
        };
        Some(Xattr {
            name: name.to_vec(),
            value: acl.encode(),
        })
    }

    pub(super) fn memory_len(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.named_entries[..])
    }

    /// `take_name(is_group, id)` returns the name of an ID if it is to be sent here.
    pub(super) fn encode(
        &self,
        output: &mut Vec<u8>,
        mut take_name: impl FnMut(bool, u32) -> Option<Vec<u8>>,
    ) {
        let has_named_entries = !self.named_entries.is_empty();
        let class_bits = (0..)
            .zip(self.classes)
            .map(|(bit, class)| u8::from(class.is_some()) << bit);
        output.put_u8(class_bits.sum::<u8>() | (u8::from(has_named_entries) * HAS_NAMED_ENTRIES));
        for permissions in self.classes.into_iter().flatten() {
            output.put_varint(permissions.into());
        }
        if has_named_entries {
            output.put_varint(self.named_entries.len() as u32);
        }
        for entry in &self.named_entries {
            let name = take_name(entry.is_group, entry.id);
            let flags =
                (u32::from(!entry.is_group) * IS_USER) | (u32::from(name.is_some()) * HAS_NAME);
            output.put_varint(entry.id);
            output.put_varint(u32::from(entry.permissions) << 2 | flags);
            if let Some(name) = name {
                output.put_short_string(&name);
            }
        }
    }

    /// Adds the names that it reads to `id_names`.
    pub(super) fn decode(input: &mut impl Read, id_names: &mut Vec<IdName>) -> Result<Self, Error> {
        let flags = input.read_u8()?;
        let mut acl = Self::default();
        for (bit, class) in acl.classes.iter_mut().enumerate() {
            if flags >> bit & 1 != 0 {
                *class = Some(check_permissions(input.read_varint()?)?);
            }
        }
        if flags & HAS_NAMED_ENTRIES == 0 {
            return Ok(acl);
        }
        let count = input.read_varint()?;
        if count > MAX_NAMED_ENTRY_COUNT {
            return Err(Error::protocol(format_args!(
                "an ACL has {count} entries, and the limit is {MAX_NAMED_ENTRY_COUNT}"
            )));
        }
        for _ in 0..count {
            let id = input.read_varint()?;
            let bits = input.read_varint()?;
            let is_group = bits & IS_USER == 0;
            if bits & HAS_NAME != 0 {
                let name = input.read_short_string()?;
                id_names.push(IdName { is_group, id, name });
            }
            acl.named_entries.push(NamedAclEntry {
                is_group,
                id,
                permissions: check_permissions(bits >> 2)?,
            });
        }
        Ok(acl)
    }
}

fn check_permissions(permissions: u32) -> Result<u8, Error> {
    match permissions {
        0..=7 => Ok(permissions as u8),
        _ => Err(Error::protocol(format_args!(
            "an ACL has the permissions {permissions:#o}, which are not POSIX permissions"
        ))),
    }
}
