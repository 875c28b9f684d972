//! A compact in-memory list of pieces.

use std::ops::Range;

use super::block_set::BlockSet;
use crate::mirror::format::piece::Piece;

/// Marks a code as an index into `unindexed_pieces`.
const UNINDEXED_FLAG: u32 = 1 << 31;

/// A list of pieces, in which an indexed block takes 4 bytes. All calls must pass the same
/// `blocks`.
#[derive(Default)]
pub(crate) struct BlockList {
    /// A block number, or [`UNINDEXED_FLAG`] plus an index into `unindexed_pieces`.
    codes: Vec<u32>,
    /// Runs of zeros, and blocks that no reachable host has.
    unindexed_pieces: Vec<Piece>,
}

#[derive(Clone, Copy)]
pub(crate) struct ResolvedPiece {
    pub(crate) piece: Piece,
    /// Present if `piece` is a block in the index.
    pub(crate) block_number: Option<u32>,
}

impl BlockList {
    pub(crate) fn len(&self) -> usize {
        self.codes.len()
    }

    pub(crate) fn push(&mut self, piece: Piece, blocks: &BlockSet) {
        if let Some(id) = piece.required_ids().next()
            && let Some(number) = blocks.find_number(id)
            && number < UNINDEXED_FLAG
            && Piece::from_block(&blocks.get_description(number)) == piece
        {
            self.codes.push(number);
        } else {
            self.codes
                .push(UNINDEXED_FLAG | self.unindexed_pieces.len() as u32);
            self.unindexed_pieces.push(piece);
        }
    }

    /// The numbers of the indexed blocks, in list order.
    pub(crate) fn block_numbers(&self) -> impl Iterator<Item = u32> + Clone {
        let codes = self.codes.iter().copied();
        codes.filter(|&code| code < UNINDEXED_FLAG)
    }

    pub(crate) fn iter(&self, blocks: &BlockSet) -> impl Iterator<Item = ResolvedPiece> {
        self.iter_range(0..self.len(), blocks)
    }

    pub(crate) fn iter_range(
        &self,
        range: Range<usize>,
        blocks: &BlockSet,
    ) -> impl Iterator<Item = ResolvedPiece> {
        let resolve_code = |&code: &u32| match code.checked_sub(UNINDEXED_FLAG) {
            Some(index) => ResolvedPiece {
                piece: self.unindexed_pieces[index as usize],
                block_number: None,
            },
            None => ResolvedPiece {
                piece: Piece::from_block(&blocks.get_description(code)),
                block_number: Some(code),
            },
        };
        self.codes[range].iter().map(resolve_code)
    }
}
