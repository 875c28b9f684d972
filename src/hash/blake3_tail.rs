//! BLAKE3's compression function for blocks of less than 64 bytes, with one block per SIMD lane.
//!
//! The batch kernel of the `blake3` crate takes only whole blocks, and its function for a single
//! block is four times slower.

use blake3::BLOCK_LEN;
use fearless_simd::prelude::*;

use super::simd::{MAX_LANES, load_words, store_words};

const IV: [u32; 4] = [0x6a09_e667, 0xbb67_ae85, 0x3c6e_f372, 0xa54f_f53a];
const MESSAGE_PERMUTATION: [usize; 16] = [2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8];

/// What the blocks of one call have in common.
#[derive(Clone, Copy)]
pub(super) struct TailParams {
    /// The number of bytes at the end of each chunk that form its last block.
    pub(super) len: usize,
    pub(super) counter: u64,
    pub(super) flags: u8,
}

/// Updates each of the chaining `values` with the last block of the corresponding chunk.
#[inline(always)]
pub(super) fn compress_tails<'a, S: Simd>(
    simd: S,
    values: &mut [[u8; 32]],
    mut chunks: impl Iterator<Item = &'a [u8]>,
    params: TailParams,
) {
    let counter_words = [params.counter as u32, (params.counter >> 32) as u32];
    let constants = [
        IV,
        [
            counter_words[0],
            counter_words[1],
            params.len as u32,
            params.flags.into(),
        ],
    ];
    let lanes = S::u32s::LEN;
    let mut blocks = [[0; BLOCK_LEN]; MAX_LANES];
    let mut rows = [[0; 32]; MAX_LANES];
    for values in values.chunks_mut(lanes) {
        for (block, chunk) in blocks[..values.len()].iter_mut().zip(&mut chunks) {
            block[..params.len].copy_from_slice(&chunk[chunk.len() - params.len..]);
        }
        rows[..values.len()].copy_from_slice(values);
        let mut output = load_columns::<S, 8>(simd, rows.as_flattened());
        let mut message = load_columns::<S, 16>(simd, blocks.as_flattened());
        let mut state = message;
        for word in 0..8 {
            state[word] = output[word];
            state[8 + word] = S::u32s::splat(simd, constants.as_flattened()[word]);
        }
        for _ in 0..7 {
            run_round::<S>(&mut state, &message);
            let previous = message;
            for word in 0..16 {
                message[word] = previous[MESSAGE_PERMUTATION[word]];
            }
        }
        for word in 0..8 {
            output[word] = state[word] ^ state[8 + word];
        }
        let output = transpose::<S, 8>(output, 8);
        for (vector, bytes) in (output.iter()).zip(rows.as_flattened_mut().chunks_mut(4 * lanes)) {
            store_words::<S>(*vector, bytes);
        }
        values.copy_from_slice(&rows[..values.len()]);
    }
}

/// Loads one row of `WIDTH` little-endian words per lane from `rows`, and returns the columns.
#[inline(always)]
fn load_columns<S: Simd, const WIDTH: usize>(simd: S, rows: &[u8]) -> [S::u32s; WIDTH] {
    let vectors = std::array::from_fn(
        #[inline(always)]
        |index| load_words(simd, &rows[index * S::u8s::LEN..]),
    );
    transpose::<S, WIDTH>(vectors, S::u32s::LEN)
}

/// Transposes the matrix of `row_count` rows that `vectors` hold in row-major order. Interleaving
/// both halves rotates the bits of each word's index by one.
#[inline(always)]
fn transpose<S: Simd, const COUNT: usize>(
    mut vectors: [S::u32s; COUNT],
    row_count: usize,
) -> [S::u32s; COUNT] {
    for _ in 0..row_count.ilog2() {
        let previous = vectors;
        for index in 0..COUNT / 2 {
            (vectors[2 * index], vectors[2 * index + 1]) =
                previous[index].interleave(previous[COUNT / 2 + index]);
        }
    }
    vectors
}

/// Mixes the columns of the 4 by 4 `state`, and then its diagonals.
#[inline(always)]
fn run_round<S: Simd>(state: &mut [S::u32s; 16], message: &[S::u32s; 16]) {
    macro_rules! mix_halves {
        ($(($skew:literal, $half:literal, $d_bits:literal, $b_bits:literal))*) => {$(
            for a in 0..4 {
                let b = 4 + (a + $skew) % 4;
                let c = 8 + (a + 2 * $skew) % 4;
                let d = 12 + (a + 3 * $skew) % 4;
                state[a] += message[8 * $skew + 2 * a + $half] + state[b];
                state[d] = rotate_right::<S>(state[d] ^ state[a], $d_bits);
                state[c] += state[d];
                state[b] = rotate_right::<S>(state[b] ^ state[c], $b_bits);
            }
        )*};
    }
    mix_halves!((0, 0, 16, 12)(0, 1, 8, 7)(1, 0, 16, 12)(1, 1, 8, 7));
}

#[inline(always)]
fn rotate_right<S: Simd>(lanes: S::u32s, bits: u32) -> S::u32s {
    lanes >> bits | lanes << (32 - bits)
}
