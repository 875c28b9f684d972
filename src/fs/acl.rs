//! POSIX ACLs, in the format of Linux's extended attributes.
//!
//! A value is a 4-byte version and then 8-byte entries: a 2-byte tag, 2 bytes of permissions and a
//! 4-byte ID, all little-endian.

const VERSION: [u8; 4] = 2u32.to_le_bytes();
const TAG_OWNER: u8 = 0x01;
const TAG_NAMED_USER: u8 = 0x02;
const TAG_GROUP: u8 = 0x04;
const TAG_NAMED_GROUP: u8 = 0x08;
const TAG_MASK: u8 = 0x10;
const TAG_OTHER: u8 = 0x20;
/// The ID of an entry that names no user or group.
const UNDEFINED_ID: u32 = u32::MAX;

/// An access or default ACL. Each permission is three `rwx` bits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Acl {
    pub(crate) owner: u8,
    pub(crate) group: u8,
    /// Required if there are `named_entries`.
    pub(crate) mask: Option<u8>,
    pub(crate) other: u8,
    pub(crate) named_entries: Vec<NamedAclEntry>,
}

/// The permissions of one user or group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NamedAclEntry {
    pub(crate) is_group: bool,
    pub(crate) id: u32,
    pub(crate) permissions: u8,
}

impl Acl {
    /// Returns `None` if `value` is malformed.
    pub(crate) fn decode(value: &[u8]) -> Option<Self> {
        let (entries, []) = value.strip_prefix(&VERSION)?.as_chunks::<8>() else {
            return None;
        };
        let mut acl = Self::default();
        for &[tag, _, permissions, _, ref id @ ..] in entries {
            let permissions = permissions & 7;
            match tag {
                TAG_OWNER => acl.owner = permissions,
                TAG_GROUP => acl.group = permissions,
                TAG_MASK => acl.mask = Some(permissions),
                TAG_OTHER => acl.other = permissions,
                TAG_NAMED_USER | TAG_NAMED_GROUP => acl.named_entries.push(NamedAclEntry {
                    is_group: tag == TAG_NAMED_GROUP,
                    id: u32::from_le_bytes(*id),
                    permissions,
                }),
                _ => return None,
            }
        }
        Some(acl)
    }

    /// Returns the attribute's value, with the entries in the order that the kernel requires.
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut entries = vec![
            (TAG_OWNER, UNDEFINED_ID, self.owner),
            (TAG_GROUP, UNDEFINED_ID, self.group),
            (TAG_OTHER, UNDEFINED_ID, self.other),
        ];
        entries.extend(self.mask.map(|mask| (TAG_MASK, UNDEFINED_ID, mask)));
        for entry in &self.named_entries {
            let tag = if entry.is_group {
                TAG_NAMED_GROUP
            } else {
                TAG_NAMED_USER
            };
            entries.push((tag, entry.id, entry.permissions));
        }
        entries.sort_unstable();
        let mut value = VERSION.to_vec();
        for (tag, id, permissions) in entries {
            value.extend([tag, 0, permissions, 0]);
            value.extend(id.to_le_bytes());
        }
        value
    }
}
