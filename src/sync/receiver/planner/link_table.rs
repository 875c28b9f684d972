//! Maps the sender's ID of each hard-linked file to the name that its other names link to.

use std::sync::Arc;

use foldhash::HashMap;

use crate::fs::InodeId;
use crate::sync::receiver::hard_link::LinkTarget;
use crate::sync::receiver::target::Target;

#[derive(Default)]
pub(super) struct LinkTable(HashMap<u64, LinkTableEntry>);

struct LinkTableEntry {
    link_target: Arc<LinkTarget>,
    remaining_name_count: u32,
}

impl LinkTable {
    pub(super) fn contains(&self, link_id: u64) -> bool {
        self.0.contains_key(&link_id)
    }

    /// If `target` has hard links, makes it their link target, with `identity` as its inode.
    pub(super) fn add_link_target(
        &mut self,
        target: &Target,
        identity: Option<InodeId>,
    ) -> Option<Arc<LinkTarget>> {
        let group = target.metadata.extras().hard_link_group?;
        let link_target = LinkTarget::new(target, identity);
        let entry = LinkTableEntry {
            link_target: Arc::clone(&link_target),
            remaining_name_count: group.link_count.saturating_sub(1),
        };
        self.0.insert(group.id, entry);
        Some(link_target)
    }

    /// Returns the link target for one more name. If `is_name_count_exact`, the entry is dropped
    /// after the last name, which bounds the table's memory.
    pub(super) fn take_link_target(
        &mut self,
        link_id: u64,
        is_name_count_exact: bool,
    ) -> Option<Arc<LinkTarget>> {
        let entry = self.0.get_mut(&link_id)?;
        entry.remaining_name_count = entry.remaining_name_count.saturating_sub(1);
        let link_target = Arc::clone(&entry.link_target);
        if entry.remaining_name_count == 0 && is_name_count_exact {
            self.0.remove(&link_id);
        }
        Some(link_target)
    }
}
