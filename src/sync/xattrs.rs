//! Selects extended attributes, and edits the POSIX ACLs among them.

use std::io;

use super::fake_super::is_internal_xattr;
use super::filter::{Filter, PathKind, Side};
use super::options::Options;
use crate::fs::{ACCESS_ACL_XATTR, DEFAULT_ACL_XATTR, HAS_XATTR_NAMESPACES, Kind, Node, Xattr};

/// In Linux's format, an ACL is a 4-byte version and then 8-byte entries: a 2-byte tag, 2 bytes of
/// permissions and a 4-byte ID.
const ACL_HEADER_LEN: usize = 4;
const ACL_USER_OBJ: u8 = 0x01;
const ACL_USER: u8 = 0x02;
const ACL_GROUP: u8 = 0x08;
const ACL_MASK: u8 = 0x10;
const ACL_OTHER: u8 = 0x20;

type AclEntry = [u8; 8];

/// Selects the extended attributes, including ACLs, that one side preserves.
pub(super) struct XattrFilter {
    includes_xattrs: bool,
    includes_acls: bool,
    includes_all_namespaces: bool,
    /// Whether the attributes in which `--fake-super` stores metadata are copied like any other.
    includes_internal: bool,
    /// Present if a filter rule has the `x` modifier.
    rule_filter: Option<Filter>,
}

impl XattrFilter {
    pub(super) fn new(options: &Options, side: Side) -> Self {
        let rule_filter = options
            .xattrs
            .then(|| Filter::new(options, side))
            .filter(Filter::has_xattr_rules);
        // Any user can read, and so send, the namespaces other than `user`. Only root can set them.
        let includes_all_namespaces =
            side == Side::Sender || !HAS_XATTR_NAMESPACES || options.acts_as_super_user();
        Self {
            includes_xattrs: options.xattrs,
            includes_acls: options.acls,
            includes_all_namespaces,
            includes_internal: options.fake_super_xattrs,
            rule_filter,
        }
    }

    pub(super) fn is_disabled(&self) -> bool {
        !self.includes_xattrs && !self.includes_acls
    }

    pub(super) fn includes(&self, name: &[u8]) -> bool {
        if is_acl(name) {
            return self.includes_acls;
        }
        if !self.includes_xattrs || !self.includes_all_namespaces && !name.starts_with(b"user.") {
            return false;
        }
        if !self.includes_internal && is_internal_xattr(name) {
            return false;
        }
        match &self.rule_filter {
            Some(filter) => !filter.is_excluded(name, PathKind::Xattr),
            None => !name.starts_with(b"system."),
        }
    }

    pub(super) fn read_xattrs(&self, node: Node, kind: Kind) -> io::Result<Vec<Xattr>> {
        if self.includes_xattrs || self.includes_acls && kind != Kind::Symlink {
            node.read_xattrs(|name| self.includes(name))
        } else {
            Ok(Vec::new())
        }
    }
}

pub(super) fn is_acl(name: &[u8]) -> bool {
    [ACCESS_ACL_XATTR, DEFAULT_ACL_XATTR].contains(&name)
}

/// Returns no entries if `xattr` is not an ACL.
fn get_acl_entries(xattr: &mut Xattr) -> &mut [AclEntry] {
    if !is_acl(&xattr.name) {
        return &mut [];
    }
    let bytes = xattr.value.get_mut(ACL_HEADER_LEN..).unwrap_or_default();
    bytes.as_chunks_mut().0
}

/// If `xattr` is an ACL, replaces each user and group ID in it with `map_id(is_group, id)`.
pub(super) fn map_acl_ids(xattr: &mut Xattr, mut map_id: impl FnMut(bool, u32) -> u32) {
    let entries = get_acl_entries(xattr);
    let get_id = |[_, _, _, _, id @ ..]: AclEntry| u32::from_le_bytes(id);
    for entry in entries.iter_mut() {
        if let tag @ (ACL_USER | ACL_GROUP) = entry[0] {
            let id = map_id(tag == ACL_GROUP, get_id(*entry));
            entry[4..].copy_from_slice(&id.to_le_bytes());
        }
    }
    entries.sort_by_key(|entry| (entry[0], get_id(*entry)));
}

/// Returns `xattr` as it would be on a file with `mode`: an access ACL repeats the permission bits.
pub(super) fn apply_mode_to_acl(xattr: &Xattr, mode: u32) -> Xattr {
    let mut xattr = xattr.clone();
    if xattr.name == ACCESS_ACL_XATTR {
        for entry in get_acl_entries(&mut xattr) {
            let shift = match entry[0] {
                ACL_USER_OBJ => 6,
                ACL_MASK => 3,
                ACL_OTHER => 0,
                _ => continue,
            };
            entry[2] = (mode >> shift & 7) as u8;
        }
    }
    xattr
}
