//! Decides which packs are rewritten to free their surplus replicas: those of live blocks on hosts
//! that they are no longer assigned to.
//!
//! A new host takes a few blocks from every pack. Freeing all of them would rewrite the whole store.

use crate::mirror::format::block_delta::MAX_DELTA_OVERHEAD_PERCENT;

/// A pack is cheap to replace if at most this much of it, in percent, must be copied.
const MAX_CHEAP_COPY_PERCENT: u64 = 25;
/// After a prune, the store exceeds a fresh copy of its versions by at most this much, in percent.
const MAX_OVERHEAD_PERCENT: u64 = 45;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SurplusPolicy {
    /// Frees the packs that are cheap to replace.
    Cheap,
    /// Also frees as many as [`MAX_OVERHEAD_PERCENT`] requires.
    Bounded,
    All,
}

/// The stored bytes of one pack, by the role of their replicas.
#[derive(Clone, Copy, Default)]
pub(super) struct PackUsage {
    /// Required replicas of deltas and of their bases.
    pub(super) delta_bytes: u64,
    /// The other required replicas.
    pub(super) whole_block_bytes: u64,
    pub(super) surplus_bytes: u64,
    pub(super) unreferenced_bytes: u64,
}

impl PackUsage {
    fn required_bytes(&self) -> u64 {
        self.delta_bytes + self.whole_block_bytes
    }

    /// The part of the pack that must be copied to replace it.
    fn copy_percent(&self) -> u64 {
        let total_bytes = self.required_bytes() + self.surplus_bytes + self.unreferenced_bytes;
        (100 * self.required_bytes()).div_ceil(total_bytes)
    }

    /// The number of surplus bytes that the pack's required replicas leave room for.
    fn allowance(&self) -> u64 {
        let min_fresh_delta_bytes =
            self.delta_bytes * 100 / (100 + MAX_DELTA_OVERHEAD_PERCENT as u64);
        let max_bytes =
            (self.whole_block_bytes + min_fresh_delta_bytes) * (100 + MAX_OVERHEAD_PERCENT) / 100;
        max_bytes.saturating_sub(self.required_bytes())
    }
}

/// The indices of the packs to replace, given the usage of each.
pub(super) fn select_surplus_packs(usages: &[PackUsage], policy: SurplusPolicy) -> Vec<usize> {
    let allowance = match policy {
        SurplusPolicy::Cheap => u64::MAX,
        SurplusPolicy::Bounded => usages.iter().map(PackUsage::allowance).sum(),
        SurplusPolicy::All => 0,
    };
    let mut remaining_bytes: u64 = usages.iter().map(|usage| usage.surplus_bytes).sum();
    let mut pack_indices =
        Vec::from_iter((0..usages.len()).filter(|&index| usages[index].surplus_bytes > 0));
    pack_indices.sort_by_key(|&index| usages[index].copy_percent());
    pack_indices.retain(|&index| {
        let usage = &usages[index];
        let is_selected =
            usage.copy_percent() <= MAX_CHEAP_COPY_PERCENT || remaining_bytes > allowance;
        remaining_bytes -= usage.surplus_bytes;
        is_selected
    });
    pack_indices
}

#[cfg(test)]
mod tests {
    use super::SurplusPolicy::{All, Bounded, Cheap};
    use super::*;

    fn create_usage(whole_block_bytes: u64, delta_bytes: u64, surplus_bytes: u64) -> PackUsage {
        PackUsage {
            delta_bytes,
            whole_block_bytes,
            surplus_bytes,
            unreferenced_bytes: 0,
        }
    }

    #[test]
    fn policies_free_the_emptiest_packs_first() {
        let usages = [(900, 100), (500, 500), (200, 800), (400, 600), (1000, 0)]
            .map(|(required, surplus)| create_usage(required, 0, surplus));
        assert_eq!(select_surplus_packs(&usages, Cheap), [2]);
        assert_eq!(select_surplus_packs(&usages, Bounded), [2]);
        assert_eq!(select_surplus_packs(&usages[..4], Bounded), [2, 3]);
        assert_eq!(select_surplus_packs(&usages, All), [2, 3, 1, 0]);
    }

    #[test]
    fn deltas_leave_less_room_for_surplus() {
        assert!(select_surplus_packs(&[create_usage(800, 0, 200)], Bounded).is_empty());
        assert_eq!(
            select_surplus_packs(&[create_usage(0, 800, 200)], Bounded),
            [0]
        );
    }
}
