//! Pairs the entries that have the same path in two stored file lists, in one pass over both.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::walker::FileListWalker;
use crate::fs::{Kind, join_path};
use crate::sync::error::Error;
use crate::sync::event::{Action, Differences, Item};
use crate::sync::file_list::{FileListChunk, Metadata, compare_visit_order};
use crate::sync::xattrs::is_acl;

/// An entry or directory of a stored tree. `F` describes the content of a regular file.
pub(crate) struct TreeEntry<F> {
    /// The path of its parent, or its own if it is a directory.
    directory: Arc<[u8]>,
    /// Empty for a directory.
    name: Box<[u8]>,
    metadata: Metadata,
    pub(crate) file: Option<F>,
}

/// An element of a file list. A directory occurs twice: among its parent's names, and later as an
/// entry that its own names follow.
pub(crate) enum ListElement<F> {
    Entry(TreeEntry<F>),
    Subdirectory { parent: Arc<[u8]>, name: Box<[u8]> },
}

/// The entry with one path in the old and in the new tree. At least one is present.
pub(crate) type EntryPair<F> = [Option<TreeEntry<F>>; 2];

impl<F> TreeEntry<F> {
    /// The path relative to the root, which is empty for the root itself.
    pub(crate) fn to_path(&self) -> Vec<u8> {
        join_path(&self.directory, &self.name)
    }

    pub(crate) fn kind(&self) -> Kind {
        self.metadata.kind
    }

    pub(crate) fn to_item(&self) -> Item {
        let path = self.to_path();
        let path = if path.is_empty() { b".".into() } else { path };
        (self.metadata).to_item(path, Action::Kept, Differences::default())
    }

    /// Compares everything but the bytes of regular files, and which names are hard links.
    pub(crate) fn compare_metadata(&self, other: &Self) -> Differences {
        let [old, new] = [&self.metadata, &other.metadata];
        let has_other_len = old.kind == Kind::File && old.len != new.len;
        let has_other_content = has_other_len
            || old.extras().symlink_target != new.extras().symlink_target
            || old.extras().device != new.extras().device;
        let has_other_attributes = |selects_acls: bool| {
            let [old_attributes, new_attributes] = [old, new].map(|metadata| {
                let attributes = metadata.extras().attributes.iter();
                attributes.filter(move |attribute| is_acl(&attribute.name) == selects_acls)
            });
            old_attributes.ne(new_attributes)
        };
        Differences::default()
            .with(Differences::CONTENT, has_other_content)
            .with(Differences::SIZE, has_other_len)
            .with(Differences::TIME, old.modified != new.modified)
            .with(Differences::PERMISSIONS, old.mode != new.mode)
            .with(Differences::OWNER, old.owner != new.owner)
            .with(Differences::GROUP, old.group != new.group)
            .with(Differences::ACL, has_other_attributes(true))
            .with(Differences::XATTRS, has_other_attributes(false))
    }
}

impl<F> ListElement<F> {
    pub(crate) fn into_entry(self) -> Option<TreeEntry<F>> {
        match self {
            Self::Entry(entry) => Some(entry),
            Self::Subdirectory { .. } => None,
        }
    }

    /// The directory whose batches contain the element, and its name there.
    fn position(&self) -> (&[u8], &[u8]) {
        match self {
            Self::Entry(entry) => (&entry.directory, &entry.name),
            Self::Subdirectory { parent, name } => (parent, name),
        }
    }

    fn compare_position(&self, other: &Self) -> Ordering {
        let (directory, name) = self.position();
        let (other_directory, other_name) = other.position();
        // The root precedes all directories. The others are in the order of their paths.
        (!directory.is_empty())
            .cmp(&!other_directory.is_empty())
            .then_with(|| compare_visit_order(directory, other_directory))
            .then_with(|| name.cmp(other_name))
    }
}

/// Returns the elements of `chunk`, which has one of `files` for each regular file, in the order
/// that [`pair_entries`] requires.
pub(crate) fn list_elements<F>(
    walker: &mut FileListWalker,
    chunk: FileListChunk,
    files: Vec<F>,
) -> Result<Vec<ListElement<F>>, Error> {
    let mut files = files.into_iter();
    let mut elements = Vec::new();
    for batch in chunk.batches {
        let directory: Arc<[u8]> = walker.enter_batch(&batch)?.into();
        let create_entry = |name, metadata, file| {
            ListElement::Entry(TreeEntry {
                directory: Arc::clone(&directory),
                name,
                metadata,
                file,
            })
        };
        let start_index = elements.len();
        if let Some(metadata) = batch.header.and_then(|header| header.metadata) {
            elements.push(create_entry(Box::default(), metadata, None));
        }
        for entry in batch.entries {
            let file = entry.take_file(&mut files);
            elements.push(create_entry(entry.name, entry.metadata, file));
        }
        for name in batch.subdirectories {
            let parent = Arc::clone(&directory);
            elements.push(ListElement::Subdirectory { parent, name });
        }
        elements[start_index..].sort_by(|left, right| left.position().1.cmp(right.position().1));
    }
    Ok(elements)
}

/// Calls `on_pair` for each path in the old or the new of `lists`. It stops at the first error.
pub(crate) fn pair_entries<F, E>(
    lists: [impl Iterator<Item = Result<ListElement<F>, E>>; 2],
    mut on_pair: impl FnMut(EntryPair<F>) -> Result<(), E>,
) -> Result<(), E> {
    let [mut old_list, mut new_list] = lists;
    let mut next_old = old_list.next().transpose()?;
    let mut next_new = new_list.next().transpose()?;
    // The entries whose path is a directory in the other tree, until that directory is reached.
    let mut waiting_pairs = BTreeMap::new();
    loop {
        let order = match (&next_old, &next_new) {
            (Some(old), Some(new)) => old.compare_position(new),
            (Some(_), None) => Ordering::Less,
            (None, Some(_)) => Ordering::Greater,
            // A directory that vanished during its push has no entry.
            (None, None) => return waiting_pairs.into_values().try_for_each(on_pair),
        };
        let mut elements = [None, None];
        if order.is_le() {
            elements[0] = std::mem::replace(&mut next_old, old_list.next().transpose()?);
        }
        if order.is_ge() {
            elements[1] = std::mem::replace(&mut next_new, new_list.next().transpose()?);
        }
        let pair = elements.map(|element| element.and_then(ListElement::into_entry));
        match &pair {
            [None, None] => {}
            [Some(_), Some(_)] => on_pair(pair)?,
            [Some(entry), None] | [None, Some(entry)] if order.is_eq() => {
                waiting_pairs.insert(entry.to_path(), pair);
            }
            [Some(entry), None] | [None, Some(entry)] => {
                let [waiting_old, waiting_new] =
                    waiting_pairs.remove(&entry.to_path()).unwrap_or_default();
                let [old, new] = pair;
                on_pair([old.or(waiting_old), new.or(waiting_new)])?;
            }
        }
    }
}
