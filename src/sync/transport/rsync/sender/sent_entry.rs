//! What the sender keeps of a listed entry, in addition to its [`SourceFile`]. Without incremental
//! recursion it keeps all entries, so they are small.

use std::sync::Arc;

use crate::fs::{Kind, Time, Xattr, get_last_component};
use crate::sync::event::{Action, Differences, Item};
use crate::sync::file_list::Metadata;
use crate::sync::options::{Options, Report};
use crate::sync::sender::SourceFile;
use crate::sync::xattrs::is_acl;

#[derive(Clone)]
pub(super) struct SentEntry {
    /// Not used for a directory.
    file_number: u32,
    mode: u16,
    pub(super) kind: Kind,
    /// Whether its content has been sent, so that another request is a retry.
    pub(super) was_transferred: bool,
    details: Arc<EntryDetails>,
}

/// What consecutive files usually have in common. Only `xattrs` is set if nothing is reported.
#[derive(Default, PartialEq)]
struct EntryDetails {
    /// In the order of their numbers.
    xattrs: Vec<Xattr>,
    /// A directory's path. For another entry, the part of its path before its name.
    path: Vec<u8>,
    owner: Option<u32>,
    group: Option<u32>,
    symlink_target: Vec<u8>,
    /// For a directory, which has no [`SourceFile`].
    len_and_mtime: Option<(u64, Time)>,
}

impl SentEntry {
    /// The details are shared with the `previous` entry if they are equal.
    pub(super) fn new(
        options: &Options,
        path: &[u8],
        metadata: &Metadata,
        file_number: u32,
        previous: Option<&Self>,
    ) -> Self {
        let extras = metadata.extras();
        let xattrs = extras
            .attributes
            .iter()
            .filter(|xattr| !is_acl(&xattr.name));
        let mut details = EntryDetails {
            xattrs: xattrs.cloned().collect(),
            ..EntryDetails::default()
        };
        if options.report != Report::Nothing || options.progress {
            let is_directory = metadata.kind == Kind::Directory;
            let name_len = if is_directory {
                0
            } else {
                get_last_component(path).len()
            };
            details.path = path[..path.len() - name_len].to_vec();
            details.owner = options.owner.then_some(metadata.owner);
            details.group = options.group.then_some(metadata.group);
            details.symlink_target = extras.symlink_target.clone();
            details.len_and_mtime = is_directory.then_some((metadata.len, metadata.modified));
        }
        let shared = previous
            .map(|previous| &previous.details)
            .filter(|shared| ***shared == details);
        Self {
            file_number,
            mode: metadata.mode as u16,
            kind: metadata.kind,
            was_transferred: false,
            details: shared.cloned().unwrap_or_else(|| Arc::new(details)),
        }
    }

    /// Returns `None` for a directory.
    pub(super) fn file_number(&self) -> Option<u64> {
        (self.kind != Kind::Directory).then_some(self.file_number.into())
    }

    pub(super) fn xattrs(&self) -> &[Xattr] {
        &self.details.xattrs
    }

    /// `source` is present unless this is a directory.
    pub(super) fn to_item(
        &self,
        source: Option<&SourceFile>,
        action: Action,
        differences: Differences,
    ) -> Item {
        let details = &*self.details;
        let listed = source.map(|source| (source.listed_len(), source.listed_mtime()));
        let (len, modified) = listed.or(details.len_and_mtime).unwrap_or_default();
        Item {
            path: [&details.path[..], source.map_or(&[][..], SourceFile::name)].concat(),
            kind: self.kind,
            action,
            differences,
            target: Some(details.symlink_target.clone()).filter(|target| !target.is_empty()),
            len,
            literal: 0,
            mode: self.mode.into(),
            owner: details.owner,
            group: details.group,
            modified,
            checksum: None,
        }
    }
}
