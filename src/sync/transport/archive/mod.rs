//! A stored tree as one end of a sync. [`list_tree`] produces the file list to store, and
//! [`restore_tree`] runs a receiver on a stored file list. The caller stores the file content.

mod content;
mod entries;
mod exclusion;
mod links;
mod list;
mod metadata;
mod metadata_reader;
mod options;
mod pairing;
mod restore;
mod stored;
mod walker;
mod watch;

pub(crate) use content::{ContentChunk, ContentSource, FileListSink};
pub(crate) use entries::{FlatContent, FlatEntry, list_items, write_entries};
pub(crate) use exclusion::ExclusionFilter;
pub(crate) use links::LinkSplitter;
pub(crate) use list::list_tree;
pub(crate) use metadata::{FileOutcome, Permissions};
pub(crate) use metadata_reader::{FileMetadata, MetadataReader, may_have_changed_since};
pub(crate) use options::{RestoreOptions, create_sync_options};
pub(crate) use pairing::{EntryPair, ListElement, list_elements, pair_entries};
pub(crate) use restore::restore_tree;
pub(crate) use stored::StoredChunk;
pub(crate) use walker::FileListWalker;
pub(crate) use watch::DirectoryWatch;

pub(crate) use crate::sync::file_list::{FileListChunk, HardLinkGroup};
pub(crate) use crate::sync::sender::SourceFile;
pub(crate) use crate::sync::source_reader::{SourceReader, into_io_error, is_file_changed_error};
