//! The arithmetic of the ranking. It is a stored format, so its results must never change.
//!
//! `score = mix(fnv1a(key) ^ fnv1a(host))`, where `mix` is the SplitMix64 finalizer, and
//! `cost = -log2(score / 2^64) / weight` in fixed point. The logarithm is interpolated linearly in
//! a table of [`TABLE_INTERVALS`] intervals.

/// Returns the 64-bit FNV-1a hash of `bytes`.
#[inline]
pub(super) fn hash_fnv1a(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xCBF2_9CE4_8422_2325, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3)
    })
}

/// The first of the three steps of `mix`. It distributes over XOR, so it is applied to the key's
/// hash and the host's hash separately.
#[inline]
pub(super) fn mix_first(hash: u64) -> u64 {
    hash ^ hash >> 30
}

#[inline]
pub(super) fn mix_middle(hash: u64) -> u64 {
    let hash = hash.wrapping_mul(0xBF58_476D_1CE4_E5B9);
    (hash ^ hash >> 27).wrapping_mul(0x94D0_49BB_1331_11EB)
}

#[inline]
pub(super) fn mix_last(hash: u64) -> u64 {
    hash ^ hash >> 31
}

const TABLE_INTERVALS: usize = 1024;

/// `log2(1 + index / 1024)` with 32 fractional bits, computed bit by bit by repeated squaring.
const LOG2_TABLE: [u64; TABLE_INTERVALS + 1] = {
    let mut table = [1 << 32; TABLE_INTERVALS + 1];
    let mut index = 0;
    while index < TABLE_INTERVALS {
        let mut number = ((TABLE_INTERVALS + index) as u128) << 52;
        let mut bits = 0;
        let mut bit_count = 0;
        while bit_count < 32 {
            number = (number * number) >> 62;
            let bit = number >> 63;
            number >>= bit;
            bits = bits << 1 | bit as u64;
            bit_count += 1;
        }
        table[index] = bits;
        index += 1;
    }
    table
};

/// Returns `-log2(score / 2^64) / weight` in fixed point; it is non-increasing in `score`. For a
/// uniform `score` it is exponentially distributed, so the probability that a host has the lowest
/// cost is proportional to its `weight`.
#[inline]
pub(super) fn compute_cost(score: u64, weight: u32) -> u64 {
    compute_unweighted_cost(score) / u64::from(weight)
}

/// Like [`compute_cost`], but multiplies by `reciprocal` instead of dividing. It is at most 2 too
/// low.
#[inline]
pub(super) fn estimate_cost(score: u64, reciprocal: u64) -> u64 {
    ((u128::from(compute_unweighted_cost(score)) * u128::from(reciprocal)) >> 64) as u64
}

#[inline]
fn compute_unweighted_cost(score: u64) -> u64 {
    let zero_bits = (score | 1).leading_zeros();
    let fraction = (score | 1) << zero_bits << 1;
    let index = (fraction >> 54) as usize;
    let interval_fraction = fraction >> 22 & 0xffff_ffff;
    let logarithm = LOG2_TABLE[index]
        + (((LOG2_TABLE[index + 1] - LOG2_TABLE[index]) * interval_fraction) >> 32);
    ((u64::from(zero_bits + 1) << 32) - logarithm) << 25
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cost_approximates_logarithm_and_is_non_increasing() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut scores: Vec<u64> = (0..100_000)
            .map(|_| rng.u64(..) >> rng.u32(..64))
            .chain([0, 1, u64::MAX])
            .collect();
        scores.extend(
            (0..=TABLE_INTERVALS as u64 * 2 - 1)
                .flat_map(|index| [index << 53, (index << 53).wrapping_sub(1)]),
        );
        scores.sort_unstable();
        assert!(scores.is_sorted_by_key(|&score| std::cmp::Reverse(compute_cost(score, 1))));
        for score in scores {
            let exact = 64.0 - ((score | 1) as f64).log2();
            assert!(
                (compute_cost(score, 1) as f64 / 2_f64.powi(57) - exact).abs() < 2e-7,
                "{score}"
            );
        }
    }
}
