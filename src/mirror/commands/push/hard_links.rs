//! Remembers the content of a file with several names, so that it is read once.

use foldhash::HashMap;

use super::small_files::ListedFile;
use crate::mirror::format::piece::Piece;
use crate::sync::archive::FileMetadata;

#[derive(Default)]
pub(super) struct LinkedFiles {
    /// By the number of the hard link group.
    groups: HashMap<u64, LinkedFile>,
}

#[derive(Default)]
struct LinkedFile {
    seen_name_count: u32,
    /// From the last read through any of the names.
    content: Option<(Vec<Piece>, FileMetadata)>,
}

impl LinkedFiles {
    /// The result of an earlier read, if `file` is still the same inode in the same state.
    pub(super) fn find_content(&self, file: &ListedFile) -> Option<(Vec<Piece>, FileMetadata)> {
        let content = self.groups.get(&file.link_group?.id)?.content.as_ref()?;
        let (_, metadata) = content;
        metadata
            .is_current(&file.source.open_immediately().ok()?)
            .then(|| content.clone())
    }

    /// Records that `file` was archived, with `metadata` if it was read.
    pub(super) fn record_name(
        &mut self,
        file: &ListedFile,
        pieces: &[Piece],
        metadata: Option<&FileMetadata>,
    ) {
        let Some(link_group) = file.link_group else {
            return;
        };
        let group = self.groups.entry(link_group.id).or_default();
        group.seen_name_count += 1;
        if group.seen_name_count >= link_group.link_count {
            self.groups.remove(&link_group.id);
        } else if let Some(metadata) = metadata {
            group.content = Some((pieces.to_vec(), metadata.clone()));
        }
    }
}
