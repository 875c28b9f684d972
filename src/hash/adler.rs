//! Adler-style rolling checksums.
//!
//! Each byte maps to a term `t`. For a window of `len` bytes, `plain` is the sum of `t[i]`, and
//! `weighted` is the sum of `(len - i) * t[i]`, both modulo 2^32. Sliding by one byte adds
//! `t[entering] - t[leaving]` to `plain`, and then `plain - len * t[leaving]` to `weighted`. Both
//! updates are prefix sums, which `roll_vectors` computes for a vector of windows at once, in one
//! pass each.

use fearless_simd::prelude::*;

use super::rolling::{RollingSum, VectorSum, compute_sum};
use super::simd::{Quads, accumulate_quads, load_words, store_in_order};

/// rollsync's native 64-bit weak sum.
///
/// The term of a byte is its square. The sum of unsquared bytes would have only about 13 bits of
/// entropy, and each false hit costs a strong hash.
pub type Adler = AdlerLike<false>;

/// librsync's 32-bit `rollsum`. The term of a byte is its value plus 31.
///
/// ```
/// use rollsync::hash::{RollingSum, Rollsum};
///
/// let bytes: Vec<u8> = (0..=255).collect();
/// assert_eq!(Rollsum::new(&bytes).value(), 0x3a00_9e80);
/// ```
pub type Rollsum = AdlerLike<true>;

/// rsync's 32-bit weak sum. The term of a byte is its value as an `i8`.
pub(crate) type RsyncSum = AdlerLike<true, true>;

/// The shared implementation of [`Adler`] and [`Rollsum`]. `SIGNED` selects the terms of rsync's
/// variant of `Rollsum`, and has no effect without `LIBRSYNC`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AdlerLike<const LIBRSYNC: bool, const SIGNED: bool = false> {
    /// The sum of the terms.
    plain: u32,
    /// The sum of the terms, weighted from `len` for the first down to 1 for the last.
    weighted: u32,
    len: u32,
}

const ROLLSUM_OFFSET: u16 = 31;
/// Sign extension to 16 bits suffices, since a 32-bit sum keeps only 16 bits of each half.
const SIGN_BIT: u16 = 0x80;
/// An odd number near 2^32 divided by the golden ratio. It mixes `plain` into all the low 32 bits.
const MIX_MULTIPLIER: u32 = 0x9e37_79b1;

impl<const LIBRSYNC: bool, const SIGNED: bool> AdlerLike<LIBRSYNC, SIGNED> {
    #[inline(always)]
    fn compute_term(byte: u8) -> u32 {
        let byte = u16::from(byte);
        u32::from(if LIBRSYNC && SIGNED {
            (byte ^ SIGN_BIT).wrapping_sub(SIGN_BIT)
        } else if LIBRSYNC {
            byte + ROLLSUM_OFFSET
        } else {
            byte * byte
        })
    }

    /// Returns the term of the byte in each lane of `bytes`.
    #[inline(always)]
    fn map_to_terms<S: Simd>(bytes: S::u16s) -> S::u16s {
        if LIBRSYNC && SIGNED {
            (bytes ^ SIGN_BIT) - SIGN_BIT
        } else if LIBRSYNC {
            bytes + ROLLSUM_OFFSET
        } else {
            bytes * bytes
        }
    }

    /// Returns the terms of the first vector of `bytes`.
    #[inline(always)]
    fn compute_terms<S: Simd>(simd: S, bytes: &[u8]) -> Quads<S> {
        let words = load_words(simd, bytes);
        let even: S::u32s = Self::map_to_terms::<S>((words & 0x00ff_00ff).bitcast()).bitcast();
        let odd: S::u32s = Self::map_to_terms::<S>((words >> 8 & 0x00ff_00ff).bitcast()).bitcast();
        [even & 0xffff, odd & 0xffff, even >> 16, odd >> 16]
    }

    /// Returns the sum of the terms of each two adjacent lanes of `bytes`.
    #[inline(always)]
    fn sum_term_pairs<S: Simd>(bytes: S::u16s) -> S::u32s {
        if LIBRSYNC {
            let terms: S::i16s = Self::map_to_terms::<S>(bytes).bitcast();
            terms.pairwise_widening_add().bitcast()
        } else {
            let bytes: S::i16s = bytes.bitcast();
            bytes.pairwise_dot_product(bytes).bitcast()
        }
    }
}

impl<const LIBRSYNC: bool, const SIGNED: bool> RollingSum for AdlerLike<LIBRSYNC, SIGNED> {
    fn new(window: &[u8]) -> Self {
        compute_sum(window)
    }

    #[inline]
    fn roll(&mut self, leaving: u8, entering: u8) {
        let leaving = Self::compute_term(leaving);
        self.plain = self
            .plain
            .wrapping_add(Self::compute_term(entering))
            .wrapping_sub(leaving);
        let increment = self.plain.wrapping_sub(self.len.wrapping_mul(leaving));
        self.weighted = self.weighted.wrapping_add(increment);
    }

    #[inline]
    fn prepend(&mut self, byte: u8) {
        self.len = self.len.wrapping_add(1);
        self.plain = self.plain.wrapping_add(Self::compute_term(byte));
        self.weighted = self
            .weighted
            .wrapping_add(self.len.wrapping_mul(Self::compute_term(byte)));
    }

    #[inline]
    fn value(&self) -> u64 {
        if LIBRSYNC {
            return u64::from(self.weighted << 16 | self.plain & 0xffff);
        }
        let low = self
            .plain
            .wrapping_mul(MIX_MULTIPLIER)
            .wrapping_add(self.weighted);
        u64::from(self.plain) << 32 | u64::from(low)
    }
}

impl<const LIBRSYNC: bool, const SIGNED: bool> VectorSum for AdlerLike<LIBRSYNC, SIGNED> {
    #[inline(always)]
    fn from_window<S: Simd>(simd: S, window: &[u8]) -> Self {
        let vector_len = S::u8s::LEN;
        let (prefix, vectors) = window.split_at(window.len() % vector_len);
        let mut sum = Self {
            plain: 0,
            weighted: 0,
            len: vectors.len() as u32,
        };
        if !vectors.is_empty() {
            // A lane of `lower` or `upper` sums the terms of one pair of bytes in that half of each
            // vector. `running_totals` sums both, and `odd` the second bytes of all pairs.
            let zero = S::u32s::splat(simd, 0);
            let (mut lower, mut upper, mut running_totals, mut odd) = (zero, zero, zero, zero);
            for bytes in vectors.chunks_exact(vector_len) {
                let (lower_bytes, upper_bytes) = S::u8s::from_slice(simd, bytes).widen();
                lower += Self::sum_term_pairs::<S>(lower_bytes);
                upper += Self::sum_term_pairs::<S>(upper_bytes);
                running_totals += lower + upper;
                let odd_bytes = load_words(simd, bytes) >> 8 & 0x00ff_00ff;
                odd += Self::sum_term_pairs::<S>(odd_bytes.bitcast());
            }
            let totals = lower + upper;
            let pair_offsets = S::u32s::from_fn(simd, |lane| 2 * lane as u32);
            let half_len = vector_len as u32 / 2;
            sum.plain = totals.reduce_sum();
            sum.weighted = ((running_totals + running_totals - upper) * half_len
                - totals * pair_offsets
                - odd)
                .reduce_sum();
        }
        for &byte in prefix.iter().rev() {
            sum.prepend(byte);
        }
        sum
    }

    #[inline(always)]
    fn roll_vectors<S: Simd>(
        &mut self,
        simd: S,
        leaving: &[u8],
        entering: &[u8],
        low: &mut [u32],
        high: Option<&mut [u32]>,
    ) {
        let vector_len = S::u8s::LEN;
        let lanes = S::u32s::LEN;
        let mut plain_carry = S::u32s::splat(simd, self.plain);
        let bytes = leaving
            .chunks_exact(vector_len)
            .zip(entering.chunks_exact(vector_len));
        let mut high_chunks = high
            .filter(|_| !LIBRSYNC)
            .unwrap_or_default()
            .chunks_exact_mut(vector_len);
        for ((leaving, entering), low) in bytes.zip(low.chunks_exact_mut(vector_len)) {
            let leaving = Self::compute_terms(simd, leaving);
            let entering = Self::compute_terms(simd, entering);
            let mut differences = entering;
            for index in 0..4 {
                differences[index] -= leaving[index];
            }
            let mut plain = differences;
            accumulate_quads(simd, &mut plain, &mut plain_carry);
            // This is the change of the low half of `value`, or for librsync that of its top 16 bits.
            for (index, low) in low.chunks_exact_mut(lanes).enumerate() {
                let increment = plain[index] - leaving[index] * self.len;
                let packed = if LIBRSYNC {
                    increment << 16 | plain[index] & 0xffff
                } else {
                    differences[index] * MIX_MULTIPLIER + increment
                };
                packed.store_slice(low);
            }
            if let Some(high) = high_chunks.next() {
                store_in_order::<S>(plain, high);
            }
        }

        // In one loop, the two dependent prefix sums would leave most vector units idle.
        let kept_bits: u32 = if LIBRSYNC { 0xffff } else { 0 };
        let mut carry = S::u32s::splat(simd, self.value() as u32 & !kept_bits);
        for low in low.chunks_exact_mut(vector_len) {
            let packed: Quads<S> = std::array::from_fn(
                #[inline(always)]
                |index| S::u32s::from_slice(simd, &low[index * lanes..][..lanes]),
            );
            let mut sums = packed;
            for sum in &mut sums {
                *sum &= !kept_bits;
            }
            accumulate_quads(simd, &mut sums, &mut carry);
            for index in 0..4 {
                sums[index] |= packed[index] & kept_bits;
            }
            store_in_order::<S>(sums, low);
        }
        self.plain = plain_carry[0];
        self.weighted = if LIBRSYNC {
            carry[0] >> 16
        } else {
            carry[0].wrapping_sub(self.plain.wrapping_mul(MIX_MULTIPLIER))
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hash::rolling::test_support;

    fn compute_reference_sums(terms: impl Iterator<Item = u32>) -> (u32, u32) {
        terms.fold((0, 0), |(plain, weighted): (u32, u32), term| {
            let plain = plain.wrapping_add(term);
            (plain, weighted.wrapping_add(plain))
        })
    }

    #[test]
    fn adler_matches_reference() {
        test_support::assert_matches_reference::<Adler>(|window| {
            let (a, b) = compute_reference_sums(window.iter().map(|&byte| u32::from(byte).pow(2)));
            u64::from(a) << 32 | u64::from(a.wrapping_mul(0x9e37_79b1).wrapping_add(b))
        });
    }

    #[test]
    fn rsync_sum_matches_reference() {
        test_support::assert_matches_reference::<RsyncSum>(|window| {
            let (a, b) = compute_reference_sums(window.iter().map(|&byte| byte as i8 as u32));
            u64::from(b << 16 | a & 0xffff)
        });
    }

    #[test]
    fn rollsum_matches_reference() {
        test_support::assert_matches_reference::<Rollsum>(|window| {
            let (a, b) = compute_reference_sums(window.iter().map(|&byte| u32::from(byte) + 31));
            u64::from(b % 65536 * 65536 + a % 65536)
        });
    }
}
