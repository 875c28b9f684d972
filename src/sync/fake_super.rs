//! `--fake-super`: the extended attributes in which rsync stores what only root may set.
//!
//! A device or special file is stored as an empty regular file, and a symlink as a regular file
//! that contains its target. Under the prefix `user.rsync.`, `%stat` holds a [`FakeStatus`], `%aacl`
//! and `%dacl` hold the ACLs, and any other name is that of an attribute outside `user`.

use std::io;

use crate::fs::{
    ACCESS_ACL_XATTR, Acl, DEFAULT_ACL_XATTR, HAS_XATTR_NAMESPACES, Kind, NamedAclEntry, Node,
    Status, Xattr,
};
use crate::printable::Printable;

const PREFIX: &[u8] = if HAS_XATTR_NAMESPACES {
    b"user.rsync."
} else {
    b"rsync."
};
const STATUS_SUFFIX: &[u8] = b"%stat";
/// The real name of each ACL, and the suffix of its stored name.
const ACL_SUFFIXES: [(&[u8], &[u8]); 2] =
    [(ACCESS_ACL_XATTR, b"%aacl"), (DEFAULT_ACL_XATTR, b"%dacl")];
/// In a stored ACL: the permissions of an entry that is absent, or follows from the mode.
const ABSENT_PERMISSIONS: u32 = 0x80;
/// In a stored ACL: set in the permissions of a named user, and clear for a named group.
const NAMED_USER_BIT: u32 = 1 << 31;

/// The fields of a [`Status`] that `%stat` overrides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct FakeStatus {
    pub(super) kind: Kind,
    pub(super) mode: u32,
    /// `(0, 0)` unless `kind` is a device.
    pub(super) device_number: (u32, u32),
    pub(super) owner: u32,
    pub(super) group: u32,
}

impl FakeStatus {
    /// Parses `MODE MAJOR,MINOR OWNER:GROUP`, in which `MODE` is octal and includes the type.
    fn decode(value: &[u8]) -> Option<Self> {
        let text = str::from_utf8(value).ok()?.trim_end_matches(['\0', '\n']);
        let (mode, rest) = text.split_once(' ')?;
        let (device_number, ids) = rest.split_once(' ')?;
        let parse_pair = |pair: &str, separator| {
            let (first, second) = pair.split_once(separator)?;
            Some((first.parse().ok()?, second.parse().ok()?))
        };
        let mode = u32::from_str_radix(mode, 8).ok()?;
        let (owner, group) = parse_pair(ids, ':')?;
        Some(Self {
            kind: Kind::from_mode_bits(mode)?,
            mode: mode & 0o7777,
            device_number: parse_pair(device_number, ',')?,
            owner,
            group,
        })
    }

    /// Returns the `%stat` attribute.
    pub(super) fn to_xattr(self) -> Xattr {
        let mode = self.kind.to_mode_bits() | self.mode;
        let (major, minor) = self.device_number;
        Xattr {
            name: [PREFIX, STATUS_SUFFIX].concat(),
            value: format!("{mode:o} {major},{minor} {}:{}", self.owner, self.group).into(),
        }
    }

    /// Returns the mode of the real file: no special bits, and full access for its owner.
    pub(super) fn to_real_mode(self) -> u32 {
        let owner_bits = if self.kind == Kind::Directory {
            0o700
        } else {
            0o600
        };
        self.mode & 0o777 | owner_bits
    }

    /// Returns true if a real file with `status` and the [real mode](Self::to_real_mode) needs no
    /// `%stat` attribute.
    pub(super) fn is_redundant(self, status: &Status) -> bool {
        self.kind == status.kind
            && self.mode == self.to_real_mode()
            && (self.owner, self.group) == (status.owner, status.group)
    }
}

/// Returns the real `status` of `node`, with the fields that its `%stat` attribute overrides.
pub(super) fn overlay_status(node: Node, status: Status) -> io::Result<Status> {
    if !matches!(status.kind, Kind::File | Kind::Directory) {
        return Ok(status);
    }
    let xattrs = node.read_xattrs(|name| name.strip_prefix(PREFIX) == Some(STATUS_SUFFIX))?;
    let Some(xattr) = xattrs.first() else {
        return Ok(status);
    };
    let fake = FakeStatus::decode(&xattr.value)
        .filter(|fake| (fake.kind == Kind::Directory) == (status.kind == Kind::Directory))
        .ok_or_else(|| corrupt_xattr_error(xattr))?;
    Ok(Status {
        kind: fake.kind,
        mode: fake.mode,
        device_number: fake.device_number,
        owner: fake.owner,
        group: fake.group,
        ..status
    })
}

/// Returns true if `name` is one of rsync's own attributes, which only `-XX` copies.
pub(super) fn is_internal_xattr(name: &[u8]) -> bool {
    name.strip_prefix(PREFIX)
        .is_some_and(|suffix| suffix.starts_with(b"%"))
}

/// Returns the name of the attribute that the stored `name` represents, or `None` for `%stat`.
pub(super) fn to_real_name(name: &[u8]) -> Option<&[u8]> {
    match name.strip_prefix(PREFIX) {
        Some(suffix @ [b'%', ..]) => {
            let (name, _) = ACL_SUFFIXES.iter().find(|acl| acl.1 == suffix)?;
            Some(name)
        }
        Some(suffix @ [_, ..]) => Some(suffix),
        _ => Some(name),
    }
}

/// Returns the name under which the attribute `name` is stored.
pub(super) fn to_stored_name(name: &[u8]) -> Vec<u8> {
    match ACL_SUFFIXES.iter().find(|acl| acl.0 == name) {
        Some((_, suffix)) => [PREFIX, suffix].concat(),
        None if HAS_XATTR_NAMESPACES && !name.starts_with(b"user.") => [PREFIX, name].concat(),
        None => name.to_vec(),
    }
}

/// Returns the attribute in which `xattr` is stored.
pub(super) fn to_stored_xattr(xattr: &Xattr) -> io::Result<Xattr> {
    let name = to_stored_name(&xattr.name);
    let value = if ACL_SUFFIXES.iter().any(|acl| acl.0 == xattr.name) {
        let acl = Acl::decode(&xattr.value).ok_or_else(|| corrupt_xattr_error(xattr))?;
        encode_acl(&acl, xattr.name == ACCESS_ACL_XATTR)
    } else {
        xattr.value.clone()
    };
    Ok(Xattr { name, value })
}

/// Reads the attributes that `node` represents, and whose real names satisfy `is_selected`, sorted
/// by name. `mode` is the overlaid mode.
pub(super) fn read_real_xattrs(
    node: Node,
    mode: u32,
    is_selected: impl Fn(&[u8]) -> bool,
) -> io::Result<Vec<Xattr>> {
    let mut stored_xattrs =
        node.read_xattrs(|name| to_real_name(name).is_some_and(&is_selected))?;
    // A stored attribute takes precedence over a real one, such as the security label of the copy.
    stored_xattrs.sort_by_key(|stored| !stored.name.starts_with(PREFIX));
    let mut xattrs = Vec::new();
    for stored in stored_xattrs {
        let name = to_real_name(&stored.name).unwrap_or_default().to_vec();
        // A real ACL describes the copy, and not the file that it represents.
        if ACL_SUFFIXES.iter().any(|acl| acl.0 == stored.name) {
            continue;
        }
        if !is_internal_xattr(&stored.name) {
            xattrs.push(Xattr { name, ..stored });
            continue;
        }
        let is_access = name == ACCESS_ACL_XATTR;
        let acl = decode_acl(&stored.value, mode, is_access)
            .ok_or_else(|| corrupt_xattr_error(&stored))?;
        // An access ACL without a mask only repeats the mode.
        if !is_access || acl.mask.is_some() {
            let value = acl.encode();
            xattrs.push(Xattr { name, value });
        }
    }
    xattrs.sort_by(|first, second| first.name.cmp(&second.name));
    xattrs.dedup_by(|later, earlier| later.name == earlier.name);
    Ok(xattrs)
}

/// A stored ACL is little-endian 32-bit words: the permissions of the owner, the group, the mask
/// and the others, and then the ID and the permissions of each named entry.
fn encode_acl(acl: &Acl, is_access: bool) -> Vec<u8> {
    let omit_if_in_mode = |permissions| (!is_access).then_some(permissions);
    let base_entries = [
        omit_if_in_mode(acl.owner),
        Some(acl.group),
        acl.mask,
        omit_if_in_mode(acl.other),
    ];
    let base_words = base_entries.map(|entry| entry.map_or(ABSENT_PERMISSIONS, u32::from));
    let named_words = acl.named_entries.iter().flat_map(|entry| {
        let user_bit = if entry.is_group { 0 } else { NAMED_USER_BIT };
        [entry.id, u32::from(entry.permissions) | user_bit]
    });
    base_words
        .into_iter()
        .chain(named_words)
        .flat_map(u32::to_le_bytes)
        .collect()
}

fn decode_acl(value: &[u8], mode: u32, is_access: bool) -> Option<Acl> {
    let (words, []) = value.as_chunks() else {
        return None;
    };
    let words: Vec<u32> = words.iter().copied().map(u32::from_le_bytes).collect();
    let (&[owner, group, mask, other], named_words) = words.split_first_chunk()?;
    let (named_words, []) = named_words.as_chunks() else {
        return None;
    };
    let resolve = |word: u32, shift: u32, repeats_mode: bool| {
        let is_from_mode = repeats_mode || word == ABSENT_PERMISSIONS;
        (if is_from_mode { mode >> shift } else { word } & 7) as u8
    };
    let has_mask = mask != ABSENT_PERMISSIONS || !named_words.is_empty();
    let named_entries = named_words.iter().map(|&[id, word]| NamedAclEntry {
        is_group: word & NAMED_USER_BIT == 0,
        id,
        permissions: (word & 7) as u8,
    });
    Some(Acl {
        owner: resolve(owner, 6, is_access),
        group: resolve(group, 3, false),
        mask: has_mask.then(|| resolve(mask, 3, is_access)),
        other: resolve(other, 0, is_access),
        named_entries: named_entries.collect(),
    })
}

fn corrupt_xattr_error(xattr: &Xattr) -> io::Error {
    let message = format!(
        "the extended attribute {} is corrupt",
        Printable(&xattr.name)
    );
    io::Error::new(io::ErrorKind::InvalidData, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn status_round_trips() {
        let value = b"64640 8,1 1000:4294967294";
        let status = FakeStatus::decode(value).unwrap();
        assert_eq!((status.kind, status.mode), (Kind::BlockDevice, 0o4640));
        assert_eq!(status.to_xattr().value, value);
    }

    #[test]
    fn malformed_status_is_rejected() {
        for value in [
            "",
            "644 0,0 0:0",
            "100644 0,0",
            "100644 0,0 0:x",
            "1100644 0,0 0:0",
        ] {
            assert_eq!(FakeStatus::decode(value.as_bytes()), None, "{value}");
        }
    }

    #[test]
    fn acl_round_trips() {
        let named_entries = [false, true].map(|is_group| NamedAclEntry {
            is_group,
            id: 70_000,
            permissions: 6,
        });
        let acl = Acl {
            owner: 7,
            group: 4,
            mask: Some(6),
            other: 1,
            named_entries: named_entries.into(),
        };
        assert_eq!(Acl::decode(&acl.encode()).as_ref(), Some(&acl));
        for is_access in [false, true] {
            let value = encode_acl(&acl, is_access);
            assert_eq!(decode_acl(&value, 0o761, is_access).as_ref(), Some(&acl));
            assert_eq!(
                decode_acl(&value[..value.len() - 4], 0o761, is_access),
                None
            );
        }
    }
}
