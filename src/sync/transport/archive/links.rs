//! Keeps hard links in a stored file list only between names with identical content and metadata.

use foldhash::HashMap;

use crate::fs::Kind;
use crate::sync::file_list::{ExtraMetadata, FileListChunk, HardLinkGroup, Metadata};

/// Splits each hard link group into groups of names with identical content and metadata.
///
/// The sender links names by inode number. In a live tree a number may be reused, and a file may be
/// modified between the reads of two of its names.
#[derive(Default)]
pub(crate) struct LinkSplitter {
    /// By the group number in the original file list.
    groups: HashMap<u64, LinkGroup>,
    next_number: u64,
}

#[derive(Default)]
struct LinkGroup {
    seen_name_count: u32,
    /// The new group number for each fingerprint.
    new_numbers: HashMap<blake3::Hash, u64>,
}

impl LinkSplitter {
    /// Renumbers the hard link groups in `chunk`. `hash_content` takes an index among its regular
    /// files.
    pub(crate) fn split_links(
        &mut self,
        chunk: &mut FileListChunk,
        hash_content: impl Fn(usize) -> blake3::Hash,
    ) {
        let mut file_count = 0;
        for entry in chunk
            .batches
            .iter_mut()
            .flat_map(|batch| &mut batch.entries)
        {
            let metadata = &mut entry.metadata;
            let file_index = (metadata.kind == Kind::File).then_some(file_count);
            file_count += usize::from(file_index.is_some());
            let Some(HardLinkGroup {
                id: old_number,
                link_count,
            }) = metadata.extras().hard_link_group
            else {
                continue;
            };
            let fingerprint = compute_fingerprint(metadata, file_index.map(&hash_content));
            let group = self.groups.entry(old_number).or_default();
            let number = *group.new_numbers.entry(fingerprint).or_insert_with(|| {
                self.next_number += 1;
                self.next_number - 1
            });
            group.seen_name_count += 1;
            if group.seen_name_count >= link_count {
                self.groups.remove(&old_number);
            }
            metadata.extras.get_or_insert_default().hard_link_group = Some(HardLinkGroup {
                id: number,
                link_count,
            });
        }
    }
}

/// A hash of the content and metadata that all names of one inode share.
fn compute_fingerprint(metadata: &Metadata, content_hash: Option<blake3::Hash>) -> blake3::Hash {
    let ExtraMetadata {
        symlink_target,
        device,
        attributes,
        ..
    } = metadata.extras();
    let fields = (
        content_hash.as_ref().map(blake3::Hash::as_bytes),
        (metadata.kind, metadata.len, metadata.modified),
        (metadata.mode, metadata.owner, metadata.group),
        (symlink_target, device, attributes),
    );
    blake3::hash(&postcard::to_vec(&fields).expect("serializing to a Vec cannot fail"))
}
