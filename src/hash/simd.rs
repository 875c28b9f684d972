//! Selects the instruction set, and provides the vector operations that the kernels share.

use std::sync::OnceLock;

use fearless_simd::{Level, prelude::*};

/// The widest x86 instruction set that the SIMD kernels may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SimdLimit {
    /// The baseline of the compilation target: SSE2 on x86-64.
    Baseline,
    /// SSE4.2.
    Sse4,
    /// AVX2.
    Avx2,
    /// AVX-512.
    Avx512,
}

static LEVEL: OnceLock<Level> = OnceLock::new();

/// Restricts the whole process to `limit`, for benchmarks and tests. Results do not depend on it.
///
/// Returns `false`, and has no effect, if a SIMD kernel has already run or a limit is already set.
pub fn limit_simd(limit: SimdLimit) -> bool {
    LEVEL.set(select_level(limit)).is_ok()
}

/// Returns the selected instruction set.
pub fn level() -> Level {
    *LEVEL.get_or_init(Level::new)
}

fn select_level(limit: SimdLimit) -> Level {
    let best = Level::new();
    let limited = match limit {
        SimdLimit::Baseline => Some(Level::baseline()),
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        SimdLimit::Sse4 => best.as_sse4_2().map(Level::Sse4_2),
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        SimdLimit::Avx2 => best.as_avx2().map(Level::Avx2),
        _ => None,
    };
    limited.unwrap_or(best)
}

/// Returns the best level that this processor supports under each [`SimdLimit`].
#[cfg(test)]
pub(crate) fn all_levels() -> [Level; 4] {
    use SimdLimit::*;
    [Baseline, Sse4, Avx2, Avx512].map(select_level)
}

/// The maximum number of 32-bit lanes in a vector, at any level.
pub(crate) const MAX_LANES: usize = 16;

/// One `u32` for each byte of a vector: lane `i` of element `k` belongs to byte `4 * i + k`.
///
/// Operations within a lane are cheap and shuffles across lanes are not, so this layout reduces the
/// cost of a prefix sum to a quarter.
pub(crate) type Quads<S> = [<S as Simd>::u32s; 4];

/// Replaces `values` with their prefix sums plus `carry`, and adds their total to `carry`.
#[inline(always)]
pub(crate) fn accumulate_quads<S: Simd>(simd: S, values: &mut Quads<S>, carry: &mut S::u32s) {
    for index in 1..4 {
        values[index] += values[index - 1];
    }
    let (inclusive_sums, total) = compute_prefix_sums(simd, values[3]);
    let exclusive_sums = inclusive_sums - values[3] + *carry;
    for value in values {
        *value += exclusive_sums;
    }
    *carry += total;
}

/// Stores `values` to `output` in byte order.
#[inline(always)]
pub(crate) fn store_in_order<S: Simd>(values: Quads<S>, output: &mut [u32]) {
    let (even_low, even_high) = values[0].interleave(values[2]);
    let (odd_low, odd_high) = values[1].interleave(values[3]);
    let (first, second) = even_low.interleave(odd_low);
    let (third, fourth) = even_high.interleave(odd_high);
    let vectors = [first, second, third, fourth];
    for (vector, output) in vectors.iter().zip(output.chunks_exact_mut(S::u32s::LEN)) {
        vector.store_slice(output);
    }
}

/// Returns a vector whose lane `i` is the sum of lanes `0..=i`, and one with the total in each lane.
#[inline(always)]
pub(crate) fn compute_prefix_sums<S: Simd>(simd: S, mut lanes: S::u32s) -> (S::u32s, S::u32s) {
    // Shuffles within blocks of four lanes, and of whole blocks, are the cheapest.
    let zero = S::u32s::splat(simd, 0);
    lanes += zero.slide_within_blocks::<3>(lanes);
    lanes += zero.slide_within_blocks::<2>(lanes);
    let last_lane = S::u8s::from_fn(simd, |index| 12 + index as u8 % 4);
    let mut totals = lanes.swizzle_dyn_within_blocks(last_lane);
    if S::u32s::LEN > 4 {
        let preceding = totals.shift_elements_right::<4>(0);
        lanes += preceding;
        if S::u32s::LEN > 8 {
            lanes += (totals + preceding).shift_elements_right::<8>(0);
            totals += totals.rotate_elements_right::<8>();
        }
        totals += totals.rotate_elements_right::<4>();
    }
    (lanes, totals)
}

/// Loads one byte per lane from the start of `bytes`, zero-extended.
#[inline(always)]
pub(crate) fn load_widened<S: Simd>(simd: S, bytes: &[u8]) -> S::u32s {
    let bytes = &bytes[..S::u32s::LEN];
    S::u32s::from_fn(
        simd,
        #[inline(always)]
        |lane| u32::from(bytes[lane]),
    )
}

/// Loads one little-endian `u32` per lane from the start of `bytes`.
#[inline(always)]
pub(crate) fn load_words<S: Simd>(simd: S, bytes: &[u8]) -> S::u32s {
    let words: S::u32s = S::u8s::from_slice(simd, &bytes[..S::u8s::LEN]).bitcast();
    if cfg!(target_endian = "big") {
        words.swap_bytes()
    } else {
        words
    }
}

/// Stores each lane of `words` as a little-endian `u32`. `bytes` must have the length of a vector.
#[inline(always)]
pub(crate) fn store_words<S: Simd>(mut words: S::u32s, bytes: &mut [u8]) {
    if cfg!(target_endian = "big") {
        words = words.swap_bytes();
    }
    words.bitcast::<S::u8s>().store_slice(bytes);
}
