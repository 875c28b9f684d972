//! Canonical Huffman codes, and the code lengths that compressors derive from symbol counts.

use super::block::MAX_CODE_LEN;

/// Returns the code of each symbol with its bits in stream order, and its length. The codes are
/// meaningless if `lens` is oversubscribed.
pub(super) fn assign_codes(lens: &[u8]) -> impl Iterator<Item = (u32, u32)> {
    let mut next_codes = [0u32; MAX_CODE_LEN as usize + 2];
    for &len in lens.iter().filter(|&&len| len > 0) {
        next_codes[usize::from(len) + 1] += 1;
    }
    for len in 1..next_codes.len() {
        next_codes[len] = (next_codes[len] + next_codes[len - 1]) << 1;
    }
    lens.iter().map(move |&len| {
        let code = next_codes[usize::from(len)];
        next_codes[usize::from(len)] += 1;
        let bit_count = u32::from(len);
        (code.reverse_bits().unbounded_shr(32 - bit_count), bit_count)
    })
}

/// Decides which of two nodes of equal weight Huffman's algorithm merges first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TieBreak {
    /// The lower subtree, and otherwise whichever the binary heap yields, as in zlib.
    Height,
    /// Leaves by symbol, then inner nodes by age, as in libdeflate and miniz.
    LeafFirst,
    /// Inner nodes by age, then leaves by symbol, as in Go.
    InnerFirst,
}

#[derive(Clone, Copy)]
struct Node {
    weight: u32,
    rank: u16,
    /// The symbol of a leaf. Inner nodes are numbered after the symbols.
    index: u16,
}

impl Node {
    fn get_key(self) -> u64 {
        u64::from(self.weight) << 16 | u64::from(self.rank)
    }
}

/// Returns the code length of each symbol, at most `max_len`, for the frequencies `counts`.
pub(super) fn compute_code_lens(counts: &[u32], max_len: u8, tie_break: TieBreak) -> Vec<u8> {
    let mut heap = create_leaves(counts, tie_break);
    for index in (0..heap.len() / 2).rev() {
        sift_down(&mut heap, index);
    }
    let mut merges = Vec::with_capacity(heap.len());
    while heap.len() > 1 {
        let first = heap.swap_remove(0);
        sift_down(&mut heap, 0);
        let second = heap[0];
        let index = (counts.len() + merges.len()) as u16;
        heap[0] = Node {
            weight: first.weight + second.weight,
            rank: match tie_break {
                TieBreak::Height => first.rank.max(second.rank) + 1,
                _ => index,
            },
            index,
        };
        sift_down(&mut heap, 0);
        merges.push([first.index, second.index].map(usize::from));
    }
    let mut depths = vec![0u8; counts.len() + merges.len()];
    for (merge_index, children) in merges.iter().enumerate().rev() {
        for &child in children {
            depths[child] = depths[counts.len() + merge_index] + 1;
        }
    }
    depths.truncate(counts.len());
    if depths.iter().any(|&depth| depth > max_len) {
        let mut symbols = merges.into_flattened();
        symbols.retain(|&index| index < counts.len());
        limit_code_lens(&mut depths, &symbols, max_len);
    }
    depths
}

/// Returns a leaf for each used symbol, and for unused ones until there are two.
fn create_leaves(counts: &[u32], tie_break: TieBreak) -> Vec<Node> {
    let create_leaf = |index: u16, weight: u32| Node {
        weight,
        rank: match tie_break {
            TieBreak::Height => 0,
            TieBreak::LeafFirst => index,
            TieBreak::InnerFirst => index | 0x8000,
        },
        index,
    };
    let mut leaves = Vec::with_capacity(counts.len());
    leaves.extend(
        (0..)
            .zip(counts)
            .filter(|&(_, &count)| count > 0)
            .map(|(index, &count)| create_leaf(index, count)),
    );
    while leaves.len() < 2 {
        let index = match leaves.first() {
            Some(leaf) if leaf.index < 2 => leaf.index + 1,
            _ => 0,
        };
        leaves.push(create_leaf(index, 1));
    }
    leaves
}

fn sift_down(heap: &mut [Node], mut index: usize) {
    let node = heap[index];
    loop {
        let mut child = 2 * index + 1;
        if child + 1 < heap.len() {
            child += usize::from(heap[child + 1].get_key() <= heap[child].get_key());
        }
        if child >= heap.len() || node.get_key() <= heap[child].get_key() {
            break;
        }
        heap[index] = heap[child];
        index = child;
    }
    heap[index] = node;
}

/// Replaces `lens` with a complete code of at most `max_len` bits. `symbols` lists the used symbols
/// in the order of merging, so the rarest is first.
fn limit_code_lens(lens: &mut [u8], symbols: &[usize], max_len: u8) {
    let max_len = usize::from(max_len);
    let mut len_counts = [0usize; MAX_CODE_LEN as usize + 1];
    let mut kraft_sum = 0usize;
    for &symbol in symbols {
        let len = usize::from(lens[symbol]).min(max_len);
        len_counts[len] += 1;
        kraft_sum += 1 << (max_len - len);
    }
    for _ in 1 << max_len..kraft_sum {
        let len = (1..max_len)
            .rfind(|&len| len_counts[len] > 0)
            .expect("the alphabet has fewer than 2^max_len symbols");
        len_counts[len] -= 1;
        len_counts[len + 1] += 2;
        len_counts[max_len] -= 1;
    }
    let descending_lens = (1..=max_len)
        .rev()
        .flat_map(|len| std::iter::repeat_n(len as u8, len_counts[len]));
    for (&symbol, len) in symbols.iter().zip(descending_lens) {
        lens[symbol] = len;
    }
}
