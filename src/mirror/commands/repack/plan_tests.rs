//! Tests of the decisions of [`create_plan`], on three hosts with two replicas of each block.

use std::collections::HashSet;

use super::plan::PackState::{self, Delete, Keep, Mark, Protected, Repack};
use super::plan::RepackMode::{self, Prune, Repair};
use super::plan::{HostState, PlanInput, create_plan};
use super::surplus::SurplusPolicy;
use crate::mirror::backend::Object;
use crate::mirror::config::Member;
use crate::mirror::format::block::{BlockDescription, StoredForm};
use crate::mirror::format::codec::{Codec, ContentKind};
use crate::mirror::format::id::RunId;
use crate::mirror::format::pack::{PackBuilder, PackInfo, ReplicaRole, decode_header};
use crate::mirror::store::index::BlockIndex;
use crate::mirror::store::pack_listing::ListedPack;
use crate::mirror::store::placement::BlockPlacement;

/// Every block is assigned to the hosts `A` and `B`, and none to `C`.
const A: usize = 0;
const B: usize = 1;
const C: usize = 2;

/// A store in which each block is one letter. A block is live if its letter is uppercase.
struct TestStore {
    index: BlockIndex,
    /// By block number.
    letters: Vec<u8>,
    hosts: [HostState; 3],
    has_unreadable_manifests: bool,
    has_lost_files: bool,
    obsolete_packs: HashSet<String>,
    is_pending: Vec<bool>,
    evicted_pack: Option<usize>,
    surplus_policy: SurplusPolicy,
}

impl TestStore {
    /// Each of `packs` is a host index and the letters of the pack's blocks. Pack names ascend.
    fn new(packs: &[(usize, &str)]) -> Self {
        let mut index = BlockIndex::default();
        let mut letters = Vec::new();
        let codec = Codec::default();
        for (pack_index, &(host_index, blocks)) in packs.iter().enumerate() {
            let mut builder = PackBuilder::default();
            for letter in blocks.bytes() {
                let id = codec.compute_id(ContentKind::File, &[letter]);
                let block = BlockDescription::from_content(id, ContentKind::File, &[letter]);
                let stored = StoredForm::Owned(vec![letter]);
                builder.push(&block, &stored, ReplicaRole::Primary);
                if !letters.contains(&letter) {
                    letters.push(letter);
                }
            }
            let encoded = builder.encode(&codec, RunId::generate().unwrap()).unwrap();
            let pack = ListedPack {
                object: Object {
                    name: format!("pack-{pack_index}"),
                    len: encoded.len(),
                },
                info: PackInfo::from_name(&encoded.name).unwrap(),
                is_marked_for_deletion: false,
            };
            let entries = decode_header(&codec, &encoded.name, encoded.parts()[0]);
            index.add_pack(host_index, pack, entries.unwrap());
        }
        index.sort_replicas();
        let host = HostState {
            is_available: true,
            is_leaving: false,
        };
        Self {
            index,
            letters,
            hosts: [host; 3],
            has_unreadable_manifests: false,
            has_lost_files: false,
            obsolete_packs: HashSet::new(),
            is_pending: vec![false; packs.len()],
            evicted_pack: None,
            surplus_policy: SurplusPolicy::Cheap,
        }
    }

    /// Marks the block `letter` in the pack with `pack_index` as corrupt.
    fn corrupt_replica(&mut self, pack_index: usize, letter: u8) {
        self.index.packs[pack_index].is_damaged = true;
        for replica in &mut self.index.replicas {
            let is_letter = self.letters[replica.block_number as usize] == letter;
            if is_letter && replica.pack_index() == pack_index {
                replica.mark_as_corrupt();
            }
        }
    }

    /// Checks the state of each pack, and the letter and destination of each copy, in order.
    #[track_caller]
    fn assert_plan(
        &self,
        mode: RepackMode,
        expected_states: &[PackState],
        expected_copies: &[(char, usize)],
    ) {
        let members = ["a", "b"].map(|name| Member::new(name, name));
        let plan = create_plan(&PlanInput {
            mode,
            index: &self.index,
            placement: &BlockPlacement::new(&members.each_ref(), vec![A, B], 2).unwrap(),
            hosts: &self.hosts,
            is_live: &Vec::from_iter(self.letters.iter().map(u8::is_ascii_uppercase)),
            has_unreadable_manifests: self.has_unreadable_manifests,
            has_lost_files: self.has_lost_files,
            obsolete_packs: &self.obsolete_packs,
            is_pending: &self.is_pending,
            evicted_pack: self.evicted_pack,
            evicted_blocks: &HashSet::new(),
            surplus_policy: self.surplus_policy,
        });
        let copies = plan.copy_tasks.iter().map(|task| {
            let block_number = task.get_replica(&self.index).block_number;
            (
                char::from(self.letters[block_number as usize]),
                task.host_index(),
            )
        });
        assert_eq!(plan.pack_states, expected_states);
        assert_eq!(Vec::from_iter(copies), expected_copies);
    }
}

#[test]
fn healthy_store_is_unchanged() {
    let store = TestStore::new(&[(A, "XY"), (B, "XY")]);
    store.assert_plan(Prune, &[Keep, Keep], &[]);
    store.assert_plan(Repair, &[Keep, Keep], &[]);
}

#[test]
fn prune_deletes_an_unreferenced_pack_only_after_marking_it() {
    let mut store = TestStore::new(&[(A, "x")]);
    store.assert_plan(Prune, &[Mark], &[]);
    store.index.packs[0].is_marked_for_deletion = true;
    store.assert_plan(Prune, &[Delete], &[]);
}

#[test]
fn prune_copies_live_blocks_before_marking_their_pack() {
    TestStore::new(&[(A, "Xy")]).assert_plan(Prune, &[Repack], &[('X', A)]);
    TestStore::new(&[(A, "Xy"), (A, "X")]).assert_plan(Prune, &[Mark, Keep], &[]);
}

#[test]
fn marked_pack_with_a_live_block_is_not_deleted() {
    let mut store = TestStore::new(&[(A, "X"), (B, "X")]);
    store.index.packs[0].is_marked_for_deletion = true;
    store.assert_plan(Prune, &[Repack, Keep], &[('X', A)]);
}

#[test]
fn marked_duplicates_do_not_justify_each_others_deletion() {
    let mut store = TestStore::new(&[(A, "X"), (A, "X")]);
    for pack in &mut store.index.packs {
        pack.is_marked_for_deletion = true;
    }
    store.assert_plan(Prune, &[Repack, Repack], &[('X', A)]);
}

#[test]
fn prune_keeps_the_duplicate_with_the_smaller_name() {
    TestStore::new(&[(A, "X"), (A, "X")]).assert_plan(Prune, &[Keep, Mark], &[]);
}

#[test]
fn obsolete_pack_stays_obsolete() {
    let mut store = TestStore::new(&[(A, "X"), (A, "X")]);
    store.obsolete_packs.insert("pack-0".into());
    store.assert_plan(Prune, &[Mark, Keep], &[]);
}

#[test]
fn prune_moves_no_block_between_hosts() {
    TestStore::new(&[(C, "X")]).assert_plan(Prune, &[Keep], &[]);
}

#[test]
fn unreadable_manifest_keeps_unreferenced_blocks() {
    let mut store = TestStore::new(&[(A, "x")]);
    store.has_unreadable_manifests = true;
    store.assert_plan(Prune, &[Keep], &[]);
}

#[test]
fn unavailable_host_keeps_unreferenced_blocks_unless_it_is_leaving() {
    let mut store = TestStore::new(&[(A, "x")]);
    store.hosts[C].is_available = false;
    store.assert_plan(Prune, &[Keep], &[]);
    store.hosts[C].is_leaving = true;
    store.assert_plan(Prune, &[Mark], &[]);
}

#[test]
fn repair_restores_a_missing_replica() {
    TestStore::new(&[(A, "X")]).assert_plan(Repair, &[Keep], &[('X', B)]);
}

#[test]
fn repair_copies_a_misplaced_replica_before_marking_its_pack() {
    TestStore::new(&[(A, "X"), (C, "X")]).assert_plan(Repair, &[Keep, Repack], &[('X', B)]);
    TestStore::new(&[(A, "X"), (B, "X"), (C, "X")]).assert_plan(Repair, &[Keep, Keep, Mark], &[]);
}

#[test]
fn repair_keeps_a_misplaced_replica_while_an_assigned_host_is_unavailable() {
    let mut store = TestStore::new(&[(A, "X"), (C, "X")]);
    store.hosts[B].is_available = false;
    store.assert_plan(Repair, &[Keep, Keep], &[]);
}

#[test]
fn repair_removes_unreferenced_blocks_only_from_a_leaving_host() {
    let mut store = TestStore::new(&[(A, "x"), (C, "x")]);
    store.hosts[C].is_leaving = true;
    store.assert_plan(Repair, &[Keep, Mark], &[]);
}

#[test]
fn repair_replaces_a_damaged_pack() {
    let mut store = TestStore::new(&[(A, "XY"), (B, "XY")]);
    store.corrupt_replica(0, b'X');
    store.assert_plan(Repair, &[Repack, Keep], &[('X', A), ('Y', A)]);
}

#[test]
fn only_repair_removes_a_damaged_pack_without_replicas() {
    let mut store = TestStore::new(&[(A, "")]);
    store.index.packs[0].is_damaged = true;
    store.assert_plan(Prune, &[Keep], &[]);
    store.assert_plan(Repair, &[Mark], &[]);
}

#[test]
fn packs_with_the_only_replicas_of_a_corrupt_block_are_protected() {
    let mut store = TestStore::new(&[(A, "X"), (B, "X")]);
    store.corrupt_replica(0, b'X');
    store.corrupt_replica(1, b'X');
    store.assert_plan(Repair, &[Protected, Protected], &[]);
}

#[test]
fn damaged_packs_are_protected_while_a_file_is_lost() {
    let mut store = TestStore::new(&[(A, "XY"), (B, "XY")]);
    store.corrupt_replica(0, b'X');
    store.has_lost_files = true;
    store.assert_plan(Repair, &[Protected, Keep], &[('X', A)]);
}

#[test]
fn packs_on_an_unavailable_host_are_protected() {
    let mut store = TestStore::new(&[(A, "X"), (B, "X"), (C, "X")]);
    store.hosts[C].is_available = false;
    store.assert_plan(Repair, &[Keep, Keep, Protected], &[]);
}

#[test]
fn missing_replicas_are_copied_first_and_then_the_smallest_repacks() {
    let store = TestStore::new(&[(C, "XY"), (C, "Z"), (A, "WXYZ")]);
    store.assert_plan(
        Repair,
        &[Repack, Repack, Keep],
        &[('W', B), ('Z', B), ('X', B), ('Y', B)],
    );
}

#[test]
fn packs_of_a_running_push_are_protected() {
    let mut store = TestStore::new(&[(A, "x"), (B, "y")]);
    store.is_pending[0] = true;
    store.assert_plan(Prune, &[Protected, Mark], &[]);
}

#[test]
fn one_host_frees_its_pack_without_waiting_for_another() {
    let store = TestStore::new(&[(A, "Xy"), (B, "Xy"), (B, "X")]);
    store.assert_plan(Prune, &[Repack, Mark, Keep], &[('X', A)]);
}

#[test]
fn evicted_pack_is_marked_only_if_another_host_has_its_blocks() {
    let mut store = TestStore::new(&[(A, "Xy"), (B, "Xy")]);
    store.evicted_pack = Some(0);
    store.assert_plan(Prune, &[Mark, Repack], &[('X', A), ('X', B)]);
    store.index.packs[1].is_marked_for_deletion = true;
    store.assert_plan(Prune, &[Repack, Repack], &[('X', A), ('X', B)]);
    store.index.packs[1].is_marked_for_deletion = false;
    store.corrupt_replica(1, b'X');
    store.assert_plan(Prune, &[Repack, Repack], &[('X', A), ('X', B)]);
}

#[test]
fn surplus_replica_is_freed_only_if_the_assigned_hosts_have_the_block() {
    let mut store = TestStore::new(&[(A, "XY"), (B, "X"), (C, "XY")]);
    store.assert_plan(Prune, &[Keep, Keep, Keep], &[]);
    store.surplus_policy = SurplusPolicy::All;
    store.assert_plan(Prune, &[Keep, Keep, Repack], &[('Y', C)]);
}

#[test]
fn evicted_pack_does_not_wait_for_the_hosts_of_its_surplus_replicas() {
    let mut store = TestStore::new(&[(A, "Xy"), (B, "Xy"), (C, "X")]);
    store.assert_plan(Prune, &[Repack, Repack, Repack], &[('X', A), ('X', B)]);
    store.evicted_pack = Some(2);
    store.assert_plan(Prune, &[Repack, Repack, Mark], &[('X', A), ('X', B)]);
}
