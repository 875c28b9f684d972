//! `--fake-super`: stores in extended attributes what only root may set.

use std::io;

use crate::fs::{Kind, Node};
use crate::sync::fake_super::{FakeStatus, to_stored_name, to_stored_xattr};
use crate::sync::file_list::Metadata;
use crate::sync::receiver::metadata::{MetadataComparator, get_changed_id};

/// Makes `node` represent an entry with `mode` and the preserved parts of `expected`, apart from
/// its times.
pub(super) fn store_metadata(
    comparator: &MetadataComparator,
    node: Node,
    expected: &Metadata,
    mode: u32,
) -> io::Result<()> {
    let real = node.read_status()?;
    // Other types cannot have attributes in the `user` namespace.
    if !matches!(real.kind, Kind::File | Kind::Directory) {
        return Ok(());
    }
    let current = comparator.overlay_status(node, real);
    let fake = FakeStatus {
        kind: expected.kind,
        mode,
        device_number: expected.extras().device,
        owner: get_changed_id(expected.owner, current.owner).unwrap_or(current.owner),
        group: get_changed_id(expected.group, current.group).unwrap_or(current.group),
    };
    if real.mode != fake.to_real_mode() {
        node.set_mode(fake.to_real_mode())?;
    }
    let status_xattr = fake.to_xattr();
    if fake.is_redundant(&real) {
        remove_xattr_if_present(node, &status_xattr.name)?;
    } else {
        node.set_xattr(&status_xattr)?;
    }
    if comparator.xattr_filter.is_disabled() {
        return Ok(());
    }
    let changes = comparator.find_xattr_changes(node, expected)?;
    for xattr in &changes.to_remove {
        remove_xattr_if_present(node, &to_stored_name(&xattr.name))?;
    }
    for xattr in &changes.to_set {
        node.set_xattr(&to_stored_xattr(xattr)?)?;
    }
    Ok(())
}

fn remove_xattr_if_present(node: Node, name: &[u8]) -> io::Result<()> {
    if node.read_xattrs(|other| other == name)?.is_empty() {
        Ok(())
    } else {
        node.remove_xattr(name)
    }
}
