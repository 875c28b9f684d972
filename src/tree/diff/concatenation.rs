//! Copies files of a tree into one byte string, as one side of the file delta.

use std::ops::Range;

use crate::api::DiffData;
use crate::delta::diff::SEGMENT_LEN;
use crate::error::Result;
use crate::fs::{Spool, SpooledBytes};
use crate::tree::chunks::Chunk;
use crate::tree::manifest::Entry;
use crate::tree::root::{OpenParent, TreeRoot};
use crate::tree::scan::Scan;

pub(super) struct Concatenation {
    bytes: SpooledBytes,
    members: Vec<Range<usize>>,
    holes: Vec<Range<u64>>,
}

impl Concatenation {
    /// Reads the file of each of `entries` that satisfies `is_member`. It must be unmodified since
    /// `scan`.
    pub(super) fn read(
        root: &TreeRoot,
        scan: &Scan,
        entries: &[Entry],
        is_member: fn(&Entry) -> bool,
    ) -> Result<Self> {
        let indexes = (0..entries.len()).filter(|&index| is_member(&entries[index]));
        let lens = indexes.clone().map(|index| scan.status(index).len);
        let mut spool = Spool::new(lens.fold(0, u64::saturating_add))?;
        let mut members = Vec::new();
        let mut holes = Vec::new();
        let mut parent = OpenParent::default();
        for index in indexes {
            let member_start = spool.len() as usize;
            for chunk in root.read_file(index, scan.status(index), &mut parent)? {
                match chunk.map_err(|kind| root.make_error(index, kind))? {
                    Chunk::Bytes(bytes) => spool.append(&bytes)?,
                    Chunk::Zeros(len) => {
                        let start = spool.len().next_multiple_of(SEGMENT_LEN);
                        spool.append_hole(len)?;
                        let end = spool.len() / SEGMENT_LEN * SEGMENT_LEN;
                        holes.extend((start < end).then_some(start..end));
                    }
                }
            }
            members.push(member_start..spool.len() as usize);
        }
        Ok(Self {
            bytes: spool.finish()?,
            members,
            holes,
        })
    }

    pub(super) fn as_diff_data(&self) -> DiffData<'_> {
        DiffData {
            bytes: &self.bytes,
            members: &self.members,
            holes: &self.holes,
        }
    }
}
