//! Maps the sender's owners, groups and modes to those that the destination is to have.

use std::hash::{BuildHasher, RandomState};

use super::id_map::{IdKind, IdMap};
use crate::fs::Kind;
use crate::sync::chmod::Chmod;
use crate::sync::error::Error;
use crate::sync::file_list::{IdName, Metadata, NO_ID};
use crate::sync::receiver::metadata::MetadataComparator;
use crate::sync::symlinks::munge_target;
use crate::sync::xattrs::map_acl_ids;

const MAX_ID_NAME_COUNT: usize = 1 << 20;

pub(super) struct MetadataMapper<'a> {
    comparator: &'a MetadataComparator<'a>,
    user_ids: IdMap,
    group_ids: IdMap,
    id_name_count: usize,
    chown_owner: Option<u32>,
    chown_group: Option<u32>,
    /// The groups that this process may give a file without being root.
    process_groups: Vec<u32>,
    link_id_hasher: RandomState,
}

impl<'a> MetadataMapper<'a> {
    pub(super) fn new(comparator: &'a MetadataComparator<'a>) -> Result<Self, Error> {
        let options = comparator.options;
        let supplementary_groups = rustix::process::getgroups().unwrap_or_default();
        let process_groups = supplementary_groups.into_iter().map(|group| group.as_raw());
        let resolve_chown = |kind: IdKind, value: &Option<String>| {
            let id = value
                .as_ref()
                .map(|value| kind.resolve_id("--chown", value));
            id.transpose()
        };
        Ok(Self {
            comparator,
            user_ids: IdMap::new(
                IdKind::User,
                options.user_map.as_deref(),
                options.numeric_ids,
            )?,
            group_ids: IdMap::new(
                IdKind::Group,
                options.group_map.as_deref(),
                options.numeric_ids,
            )?,
            id_name_count: 0,
            chown_owner: resolve_chown(IdKind::User, &options.new_owner)?,
            chown_group: resolve_chown(IdKind::Group, &options.new_group)?,
            process_groups: process_groups.chain([comparator.group_id]).collect(),
            link_id_hasher: RandomState::new(),
        })
    }

    pub(super) fn add_id_names(&mut self, id_names: &[IdName]) -> Result<(), Error> {
        self.id_name_count += id_names.len();
        if self.id_name_count > MAX_ID_NAME_COUNT {
            return Err(Error::protocol(format!(
                "the file list names {} owners and groups, and the limit is {MAX_ID_NAME_COUNT}",
                self.id_name_count
            )));
        }
        if self.comparator.options.numeric_ids {
            return Ok(());
        }
        for id_name in id_names {
            let ids = if id_name.is_group {
                &mut self.group_ids
            } else {
                &mut self.user_ids
            };
            ids.add_name(id_name.id, &id_name.name);
        }
        Ok(())
    }

    /// An owner or group that is not preserved, or that this process cannot set, becomes [`NO_ID`].
    pub(super) fn map_metadata(&self, metadata: &mut Metadata) {
        let options = self.comparator.options;
        let is_super_user = self.comparator.is_super_user;
        let owner = self
            .chown_owner
            .or(options.owner.then(|| self.user_ids.map_id(metadata.owner)));
        let group = self
            .chown_group
            .or(options.group.then(|| self.group_ids.map_id(metadata.group)));
        metadata.owner = owner.filter(|_| is_super_user).unwrap_or(NO_ID);
        metadata.group = group
            .filter(|group| is_super_user || self.process_groups.contains(group))
            .unwrap_or(NO_ID);
        if metadata.kind != Kind::Symlink {
            metadata.mode = Chmod::apply_clauses(
                &options.chmod,
                metadata.mode,
                metadata.kind == Kind::Directory,
            );
        }
        if let Some(extras) = &mut metadata.extras {
            if options.munge_links && metadata.kind == Kind::Symlink {
                extras.symlink_target = munge_target(&extras.symlink_target);
                metadata.len = extras.symlink_target.len() as u64;
            }
            extras.accessed = (extras.accessed)
                .filter(|_| options.access_times && metadata.kind != Kind::Directory);
            extras.hard_link_group = extras.hard_link_group.filter(|_| options.hard_links);
            if let Some(group) = &mut extras.hard_link_group
                && options.safe_links
                && metadata.kind == Kind::Symlink
            {
                // Only a name whose own target has been checked may share a symlink: the target
                // may be unsafe in another directory.
                group.id = (self.link_id_hasher).hash_one((group.id, &extras.symlink_target));
            }
            extras
                .attributes
                .retain(|xattr| self.comparator.xattr_filter.includes(&xattr.name));
            for xattr in &mut extras.attributes {
                map_acl_ids(xattr, |is_group, id| {
                    if is_group {
                        &self.group_ids
                    } else {
                        &self.user_ids
                    }
                    .map_id(id)
                });
            }
        }
    }
}
