//! Divides patterns into the buckets of a nibble filter, so that few offsets pass.

/// The number of bytes at the start of a pattern that its nibbles depend on.
pub(super) const COVERED_LEN: usize = 5;
/// The nibble with index `2 * offset` is that of a byte, and the next is that of a pair.
pub(super) const NIBBLE_COUNT: usize = 2 * COVERED_LEN - 1;
/// The hash of a pair is its first byte plus its second byte shifted by this many bits.
pub(super) const PAIR_SHIFT: u32 = 3;
const BUCKET_COUNT: usize = 16;
/// More patterns would almost never meet [`MAX_PASS_RATE`].
const MAX_PATTERNS: usize = 256;
/// If a larger fraction of offsets would pass, the dense filter is faster.
const MAX_PASS_RATE: f64 = 0.02;
/// The number of times that each pattern is moved to its best bucket.
const ROUND_COUNT: usize = 3;

/// For each nibble, the set of values that it has in some patterns.
pub(super) type ValueSets = [u16; NIBBLE_COUNT];
/// For each nibble, the fraction of the patterns that have each value. It estimates the text's.
type Frequencies = [[f64; 16]; NIBBLE_COUNT];

/// A nibble beyond the end of `pattern` has every value.
fn compute_nibbles(pattern: &[u8]) -> ValueSets {
    std::array::from_fn(|index| match (index % 2, pattern.get(index / 2..)) {
        (0, Some(&[byte, ..])) => 1 << (byte & 0x0f),
        (1, Some(&[first, second, ..])) => 1 << (first.wrapping_add(second >> PAIR_SHIFT) & 0x0f),
        _ => u16::MAX,
    })
}

fn unite_sets(left: ValueSets, right: ValueSets) -> ValueSets {
    std::array::from_fn(|index| left[index] | right[index])
}

fn measure_frequencies(patterns: &[ValueSets]) -> Frequencies {
    std::array::from_fn(|index| {
        // No value is impossible in the text.
        let mut counts = [1.0; 16];
        for sets in patterns.iter().filter(|sets| sets[index] != u16::MAX) {
            counts[sets[index].ilog2() as usize] += 1.0;
        }
        let total: f64 = counts.iter().sum();
        counts.map(|count| count / total)
    })
}

/// Estimates the fraction of offsets that pass `bucket`, assuming that nibbles are independent.
fn estimate_pass_rate(bucket: ValueSets, frequencies: &Frequencies) -> f64 {
    let mut pass_rate = 1.0;
    for (mut values, frequencies) in bucket.into_iter().zip(frequencies) {
        let mut total = 0.0;
        while values != 0 {
            total += frequencies[values.trailing_zeros() as usize];
            values &= values - 1;
        }
        pass_rate *= total;
    }
    pass_rate
}

/// Returns the value sets of each bucket, or `None` if too many offsets would pass.
pub(super) fn fill_buckets<'a>(
    patterns: impl ExactSizeIterator<Item = &'a [u8]>,
) -> Option<[ValueSets; BUCKET_COUNT]> {
    if patterns.len() > MAX_PATTERNS {
        return None;
    }
    let mut patterns = Vec::from_iter(patterns);
    // A short pattern matches any later nibbles, so it should not share a bucket with long ones.
    patterns.sort_unstable_by_key(|&pattern| (pattern.len().min(COVERED_LEN), pattern));
    let patterns = Vec::from_iter(patterns.into_iter().map(compute_nibbles));
    let frequencies = measure_frequencies(&patterns);
    let estimate_rate = |bucket| estimate_pass_rate(bucket, &frequencies);
    let unite_members = |bucket_indices: &[usize], bucket_index: usize| {
        let members = patterns.iter().zip(bucket_indices);
        members
            .filter_map(|(&sets, &index)| (index == bucket_index).then_some(sets))
            .fold(ValueSets::default(), unite_sets)
    };

    let pattern_indices = 0..patterns.len();
    let mut bucket_indices =
        Vec::from_iter(pattern_indices.map(|index| index * BUCKET_COUNT / patterns.len()));
    let mut buckets = std::array::from_fn(|index| unite_members(&bucket_indices, index));
    let mut pass_rates = buckets.map(estimate_rate);
    for _ in 0..ROUND_COUNT {
        for (pattern_index, &sets) in patterns.iter().enumerate() {
            let old_index = std::mem::replace(&mut bucket_indices[pattern_index], BUCKET_COUNT);
            buckets[old_index] = unite_members(&bucket_indices, old_index);
            pass_rates[old_index] = estimate_rate(buckets[old_index]);
            let new_rates = buckets.map(|bucket| estimate_rate(unite_sets(bucket, sets)));
            let get_increase = |index: usize| new_rates[index] - pass_rates[index];
            let new_index = (0..BUCKET_COUNT)
                .min_by(|&left, &right| get_increase(left).total_cmp(&get_increase(right)))
                .expect("BUCKET_COUNT is not 0");
            bucket_indices[pattern_index] = new_index;
            buckets[new_index] = unite_sets(buckets[new_index], sets);
            pass_rates[new_index] = new_rates[new_index];
        }
    }
    (pass_rates.iter().sum::<f64>() <= MAX_PASS_RATE).then_some(buckets)
}
