//! Keyed BLAKE3 of many inputs of the same length, with one tree node per SIMD lane.
//!
//! Each input is split into `width` chunks of 1 KiB. The chunks of all inputs are compressed into
//! chaining `values`; then each level of the tree combines pairs of values, until `width` is 1.
//!
//! The public API of the `blake3` crate fills its lanes from a single input, so it is several times
//! slower on small blocks. This is the only file that calls the crate's hidden and unstable kernels,
//! for which Cargo.toml pins its version. The test compares the result with the public API.

use blake3::platform::{Platform, le_bytes_from_words_32, words_from_le_bytes_32};
use blake3::{BLOCK_LEN, CHUNK_LEN, IncrementCounter};
use fearless_simd::{Level, dispatch};

use super::blake3_tail::{TailParams, compress_tails};
use super::simd;

/// A final hash, or the chaining value of a node in the tree.
pub(crate) type Hash = [u8; 32];

const CHUNK_START: u8 = 1;
const CHUNK_END: u8 = 2;
const PARENT: u8 = 4;
const ROOT: u8 = 8;
const KEYED_HASH: u8 = 16;
/// Fewer short blocks are compressed faster one at a time.
const MIN_VECTOR_TAILS: usize = 4;

pub(crate) struct BatchHasher {
    platform: Platform,
    level: Level,
    key: [u32; 8],
}

/// What the nodes of one call to the kernel have in common.
#[derive(Clone, Copy)]
struct NodeParams {
    counter: usize,
    increment: IncrementCounter,
    /// The flags of a node's first block, and of its last one.
    start_flags: u8,
    end_flags: u8,
}

impl NodeParams {
    fn for_chunk(counter: usize, is_root: bool) -> Self {
        Self {
            counter,
            increment: IncrementCounter::No,
            start_flags: CHUNK_START,
            end_flags: CHUNK_END | get_root_flag(is_root),
        }
    }
}

fn get_root_flag(is_root: bool) -> u8 {
    if is_root { ROOT } else { 0 }
}

impl BatchHasher {
    pub(crate) fn new(key: &[u8; 32]) -> Self {
        Self::with_platform(Platform::detect(), simd::level(), key)
    }

    fn with_platform(platform: Platform, level: Level, key: &[u8; 32]) -> Self {
        Self {
            platform,
            level,
            key: words_from_le_bytes_32(key),
        }
    }

    /// Returns the hash of each of `inputs`, which must have the same, nonzero length.
    pub(crate) fn hash_inputs(&self, inputs: &[&[u8]]) -> Vec<Hash> {
        let Some(len) = inputs.first().map(|input| input.len()) else {
            return Vec::new();
        };
        debug_assert!(len > 0 && inputs.iter().all(|input| input.len() == len));
        let mut width = len.div_ceil(CHUNK_LEN);
        let mut values = self.hash_chunks(inputs, width);
        // Combining adjacent pairs, and promoting an unpaired last value, builds BLAKE3's left-full
        // tree.
        while width > 1 {
            let params = NodeParams {
                counter: 0,
                increment: IncrementCounter::No,
                start_flags: PARENT,
                end_flags: get_root_flag(width == 2),
            };
            let rows = values.chunks_exact(width);
            let mut pairs = Vec::with_capacity(values.len() / 2);
            for row in rows.clone() {
                pairs.extend(row.as_flattened().as_chunks::<BLOCK_LEN>().0);
            }
            let mut parents = self.run_kernel(&pairs, params);
            if width % 2 == 1 {
                let mut level = Vec::with_capacity(parents.len() + inputs.len());
                for (row, parents) in rows.zip(parents.chunks_exact(width / 2)) {
                    level.extend_from_slice(parents);
                    level.push(row[width - 1]);
                }
                parents = level;
            }
            values = parents;
            width = width.div_ceil(2);
        }
        values
    }

    /// The chaining values of the `width` chunks of each input.
    fn hash_chunks(&self, inputs: &[&[u8]], width: usize) -> Vec<Hash> {
        if width == 1 {
            let params = NodeParams::for_chunk(0, true);
            return self.hash_column(inputs.iter().copied(), inputs[0].len(), params);
        }
        let mut values = vec![[0; 32]; inputs.len() * width];
        // The lanes hold consecutive chunks of one input as far as those fill them, and then the
        // same chunk of all inputs.
        let full_count = inputs[0].len() / CHUNK_LEN;
        let remaining_count = full_count % self.platform.simd_degree();
        let first_column = if remaining_count > inputs.len() {
            full_count
        } else {
            full_count - remaining_count
        };
        if first_column > 0 {
            let params = NodeParams {
                increment: IncrementCounter::Yes,
                ..NodeParams::for_chunk(0, false)
            };
            for (input, row) in inputs.iter().zip(values.chunks_exact_mut(width)) {
                let chunks = input.chunks(CHUNK_LEN).take(first_column);
                row[..first_column].copy_from_slice(&self.hash_nodes::<CHUNK_LEN>(chunks, params));
            }
        }
        for column in first_column..width {
            let range = column * CHUNK_LEN..inputs[0].len().min((column + 1) * CHUNK_LEN);
            let chunks = inputs.iter().map(|input| &input[range.clone()]);
            let params = NodeParams::for_chunk(column, false);
            let column_values = self.hash_column(chunks, range.len(), params);
            for (row, value) in values.chunks_exact_mut(width).zip(column_values) {
                row[column] = value;
            }
        }
        values
    }

    /// The chaining values of `chunks`, which have `len` bytes each.
    fn hash_column<'a>(
        &self,
        chunks: impl Iterator<Item = &'a [u8]> + Clone,
        len: usize,
        params: NodeParams,
    ) -> Vec<Hash> {
        // The kernel takes only whole blocks, and their number as a constant.
        let (block_count, tail_len) = (len / BLOCK_LEN, len % BLOCK_LEN);
        let head_params = NodeParams {
            end_flags: if tail_len == 0 { params.end_flags } else { 0 },
            ..params
        };
        macro_rules! hash_whole_blocks {
            ($($count:literal)*) => {
                match block_count {
                    $($count => self.hash_nodes::<{ $count * BLOCK_LEN }>(chunks.clone(), head_params),)*
                    _ => vec![le_bytes_from_words_32(&self.key); chunks.clone().count()],
                }
            };
        }
        let mut values = hash_whole_blocks!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
        if tail_len == 0 {
            return values;
        }
        let start_flags = if block_count == 0 {
            params.start_flags
        } else {
            0
        };
        let tail = TailParams {
            len: tail_len,
            counter: params.counter as u64,
            flags: KEYED_HASH | start_flags | params.end_flags,
        };
        if values.len() >= MIN_VECTOR_TAILS {
            dispatch!(self.level, simd => compress_tails(simd, &mut values, chunks, tail));
            return values;
        }
        for (value, chunk) in values.iter_mut().zip(chunks) {
            let mut block = [0; BLOCK_LEN];
            block[..tail_len].copy_from_slice(&chunk[len - tail_len..]);
            let mut words = words_from_le_bytes_32(value);
            self.platform.compress_in_place(
                &mut words,
                &block,
                tail_len as u8,
                tail.counter,
                tail.flags,
            );
            *value = le_bytes_from_words_32(&words);
        }
        values
    }

    /// The chaining value of the first `LEN` bytes of each of `nodes`.
    fn hash_nodes<'a, const LEN: usize>(
        &self,
        nodes: impl Iterator<Item = &'a [u8]>,
        params: NodeParams,
    ) -> Vec<Hash> {
        let nodes = nodes.map(|node| node.first_chunk::<LEN>().expect("a node has LEN bytes"));
        self.run_kernel(&Vec::from_iter(nodes), params)
    }

    fn run_kernel<const LEN: usize>(&self, nodes: &[&[u8; LEN]], params: NodeParams) -> Vec<Hash> {
        let mut values = vec![[0; 32]; nodes.len()];
        self.platform.hash_many(
            nodes,
            &self.key,
            params.counter as u64,
            params.increment,
            KEYED_HASH,
            params.start_flags,
            params.end_flags,
            values.as_flattened_mut(),
        );
        values
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_match_the_public_api() {
        let mut rng = fastrand::Rng::with_seed(2);
        let key: [u8; 32] = std::array::from_fn(|_| rng.u8(..));
        let lens = [
            1, 63, 64, 65, 128, 700, 960, 961, 1023, 1024, 1025, 2048, 3072, 3073, 5000, 7168,
            9216, 11_000, 20_480, 65_536,
        ];
        for len in lens {
            for count in [0, 1, 3, 4, 5, 8, 9, 16, 17, 32, 33, 50] {
                let data: Vec<u8> = (0..len * count).map(|_| rng.u8(..)).collect();
                let inputs: Vec<&[u8]> = data.chunks(len).collect();
                let keyed: Vec<Hash> = inputs
                    .iter()
                    .map(|input| blake3::keyed_hash(&key, input).into())
                    .collect();
                let platforms = [Platform::portable()]
                    .into_iter()
                    .chain(std::iter::repeat(Platform::detect()));
                for (platform, level) in platforms.zip(simd::all_levels()) {
                    let actual =
                        BatchHasher::with_platform(platform, level, &key).hash_inputs(&inputs);
                    assert_eq!(actual, keyed, "{platform:?}, {level:?}, {count} of {len}");
                }
            }
        }
    }
}
