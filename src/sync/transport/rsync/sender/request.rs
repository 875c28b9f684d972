//! A receiver's request for one entry.

use super::sent_entry::SentEntry;
use crate::fs::Kind;
use crate::sync::event::{Action, Item};
use crate::sync::sender::SourceFile;
use crate::sync::transport::rsync::wire::{ItemHeader, Output, WriteWire};

/// A request, apart from its block sums.
pub(super) struct Request {
    pub(super) item: ItemHeader,
    pub(super) entry: SentEntry,
    /// Present unless the entry is a directory.
    pub(super) source: Option<SourceFile>,
    /// The sorted numbers of the requested extended attributes, if a list of them follows the item.
    pub(super) xattr_numbers: Option<Vec<u32>>,
}

impl Request {
    pub(super) fn listed_len(&self) -> u64 {
        self.source.as_ref().map_or(0, SourceFile::listed_len)
    }

    pub(super) fn to_item(&self) -> Item {
        let ItemHeader { flags, name, .. } = &self.item;
        let kind = self.entry.kind;
        let mut item = self.entry.to_item(
            self.source.as_ref(),
            flags.to_action(),
            flags.to_differences(kind),
        );
        if item.action == Action::Linked && (!name.is_empty() || kind != Kind::Symlink) {
            item.target = Some(name.clone()).filter(|name| !name.is_empty());
        }
        item
    }

    /// Repeats the item, with the values of the requested extended attributes.
    pub(super) fn put_reply_header(&self, output: &mut Output) {
        output.put_item(&self.item);
        let Some(numbers) = &self.xattr_numbers else {
            return;
        };
        let mut previous_number = 0;
        for &number in numbers {
            let value = &self.entry.xattrs()[number as usize - 1].value;
            output.put_varint(number - previous_number);
            output.put_varint(value.len() as u32);
            output.put_bytes(value);
            previous_number = number;
        }
        output.put_u8(0);
    }
}
