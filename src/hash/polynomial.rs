//! The polynomial (Rabin-Karp) rolling checksum modulo 2^32, for any odd `multiplier`.
//!
//! `hash` starts at 1, and each byte updates it to `hash * multiplier + byte`. With `power` as
//! `multiplier` to the power of the window's length, sliding by one byte appends `entering` and
//! subtracts `power * (leaving + multiplier - 1)`. An odd `multiplier` has an inverse, which lets
//! `roll_vectors` turn this recurrence into a prefix sum.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use fearless_simd::prelude::*;

use super::rolling::{RollingSum, VectorSum, compute_sum};
use super::simd::{MAX_LANES, compute_prefix_sums, load_widened};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Polynomial<B> {
    hash: u32,
    /// The multiplier to the power of the window's length: the weight of the initial 1.
    power: u32,
    base: B,
}

/// Provides the multiplier of a [`Polynomial`].
pub(crate) trait Base: Copy + Send + Sync {
    fn instance() -> Self;

    fn powers(self) -> &'static Powers;

    #[inline(always)]
    fn multiplier(self) -> u32 {
        self.powers().positive[1]
    }
}

/// A multiplier to the powers 0 to `MAX_LANES`, and 0 to `-MAX_LANES`.
pub(crate) struct Powers {
    positive: [u32; MAX_LANES + 1],
    negative: [u32; MAX_LANES + 1],
}

impl Powers {
    pub(super) const fn new(multiplier: u32) -> Self {
        // The odd numbers modulo 2^32 form a group of order 2^31, so this power is the inverse.
        let inverse = multiplier.wrapping_pow((1 << 31) - 1);
        let mut positive = [1; MAX_LANES + 1];
        let mut negative = [1; MAX_LANES + 1];
        let mut exponent = 0;
        while exponent <= MAX_LANES {
            positive[exponent] = multiplier.wrapping_pow(exponent as u32);
            negative[exponent] = inverse.wrapping_pow(exponent as u32);
            exponent += 1;
        }
        Self { positive, negative }
    }
}

/// A random multiplier per process, so that no input causes many collisions reproducibly.
#[derive(Clone, Copy)]
pub(crate) struct RandomBase(&'static Powers);

impl Base for RandomBase {
    #[inline(always)]
    fn instance() -> Self {
        // A multiplier that is 5 modulo 8 has the maximum multiplicative order.
        static POWERS: LazyLock<Powers> =
            LazyLock::new(|| Powers::new(RandomState::new().hash_one(()) as u32 & !7 | 5));
        Self(&POWERS)
    }

    #[inline(always)]
    fn powers(self) -> &'static Powers {
        self.0
    }
}

/// The number of independent vector accumulators that hides the latency of a multiplication.
const ACCUMULATOR_COUNT: usize = 4;

/// Computes the checksums of many short windows of the same length, each as a dot product.
pub(crate) struct Weights {
    weights: Vec<u32>,
    initial_term: u32,
}

impl Weights {
    pub(crate) fn new(base: impl Base, window_len: usize) -> Self {
        let get_power = |exponent: usize| base.multiplier().wrapping_pow(exponent as u32);
        Self {
            weights: (0..window_len).rev().map(get_power).collect(),
            initial_term: get_power(window_len),
        }
    }

    /// Returns the checksum of the window at the start of `bytes`.
    #[inline(always)]
    pub(crate) fn compute_sum(&self, bytes: &[u8]) -> u32 {
        let terms = self.weights.iter().zip(bytes);
        terms.fold(self.initial_term, |sum, (weight, &byte)| {
            sum.wrapping_add(weight.wrapping_mul(byte.into()))
        })
    }
}

impl<B: Base> Polynomial<B> {
    /// Returns what prepending `byte` adds to `hash`, including the higher weight of the initial 1.
    #[inline(always)]
    fn compute_prefix_term(&self, byte: u8) -> u32 {
        self.power
            .wrapping_mul(u32::from(byte) + self.base.multiplier() - 1)
    }
}

impl<B: Base> RollingSum for Polynomial<B> {
    fn new(window: &[u8]) -> Self {
        compute_sum(window)
    }

    #[inline]
    fn roll(&mut self, leaving: u8, entering: u8) {
        let appended = self
            .hash
            .wrapping_mul(self.base.multiplier())
            .wrapping_add(entering.into());
        self.hash = appended.wrapping_sub(self.compute_prefix_term(leaving));
    }

    #[inline]
    fn prepend(&mut self, byte: u8) {
        self.hash = self.hash.wrapping_add(self.compute_prefix_term(byte));
        self.power = self.power.wrapping_mul(self.base.multiplier());
    }

    #[inline]
    fn value(&self) -> u64 {
        self.hash.into()
    }
}

impl<B: Base> VectorSum for Polynomial<B> {
    #[inline(always)]
    fn from_window<S: Simd>(simd: S, window: &[u8]) -> Self {
        let base = B::instance();
        let lanes = S::u32s::LEN;
        let (prefix, vectors) = window.split_at(window.len() % (ACCUMULATOR_COUNT * lanes));
        let stride = base.powers().positive[lanes].wrapping_pow(ACCUMULATOR_COUNT as u32);
        let mut accumulators = [S::u32s::splat(simd, 0); ACCUMULATOR_COUNT];
        for bytes in vectors.chunks_exact(ACCUMULATOR_COUNT * lanes) {
            for (accumulator, bytes) in accumulators.iter_mut().zip(bytes.chunks_exact(lanes)) {
                *accumulator = *accumulator * stride + load_widened(simd, bytes);
            }
        }
        let mut combined = S::u32s::splat(simd, 0);
        for accumulator in accumulators {
            combined = combined * base.powers().positive[lanes] + accumulator;
        }
        let weights = S::u32s::from_slice(simd, &base.powers().positive[..lanes]).reverse();
        let power = base.multiplier().wrapping_pow(vectors.len() as u32);
        let mut sum = Self {
            hash: (combined * weights).reduce_sum().wrapping_add(power),
            power,
            base,
        };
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
        _high: Option<&mut [u32]>,
    ) {
        // Dividing step `i` by `multiplier^(i + 1)` turns the recurrence into a prefix sum, which
        // is then multiplied by the same powers.
        let lanes = S::u32s::LEN;
        let negative = S::u32s::from_slice(simd, &self.base.powers().negative[1..=lanes]);
        let positive = S::u32s::from_slice(simd, &self.base.powers().positive[1..=lanes]);
        let multiplier = self.base.multiplier();
        let stride = self.base.powers().positive[lanes];
        let mut carry = S::u32s::splat(simd, self.hash);
        let bytes = leaving
            .chunks_exact(lanes)
            .zip(entering.chunks_exact(lanes));
        for ((leaving, entering), low) in bytes.zip(low.chunks_exact_mut(lanes)) {
            let leaving_terms = (load_widened(simd, leaving) + (multiplier - 1)) * self.power;
            let (increments, total) = compute_prefix_sums(
                simd,
                (load_widened(simd, entering) - leaving_terms) * negative,
            );
            ((carry + increments) * positive).store_slice(low);
            carry = (carry + total) * stride;
        }
        self.hash = carry[0];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compute_reference_sum(window: &[u8]) -> u64 {
        let multiplier = RandomBase::instance().multiplier();
        let step = |sum: u32, &byte: &u8| sum.wrapping_mul(multiplier).wrapping_add(byte.into());
        window.iter().fold(1, step).into()
    }

    #[test]
    fn random_base_polynomial_matches_reference() {
        crate::hash::rolling::test_support::assert_matches_reference::<Polynomial<RandomBase>>(
            compute_reference_sum,
        );
        let bytes: Vec<u8> = (200..=255).collect();
        for window_len in 1..bytes.len() {
            let sum = Weights::new(RandomBase::instance(), window_len).compute_sum(&bytes);
            assert_eq!(u64::from(sum), compute_reference_sum(&bytes[..window_len]));
        }
    }
}
