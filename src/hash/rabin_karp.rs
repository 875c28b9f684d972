//! The polynomial rolling checksum with librsync's multiplier.

use fearless_simd::prelude::*;

use super::polynomial::{Base, Polynomial, Powers};
use super::rolling::{RollingSum, VectorSum};

/// librsync's 32-bit `rabinkarp` checksum. It starts at 1, and each byte updates it to
/// `sum * 0x08104225 + byte`.
///
/// ```
/// use rollsync::hash::{RabinKarp, RollingSum};
///
/// let bytes: Vec<u8> = (0..=255).collect();
/// assert_eq!(RabinKarp::new(&bytes).value(), 0xc197_2381);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RabinKarp(Polynomial<LibrsyncBase>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct LibrsyncBase;

impl Base for LibrsyncBase {
    #[inline(always)]
    fn instance() -> Self {
        Self
    }

    #[inline(always)]
    fn powers(self) -> &'static Powers {
        const { &Powers::new(0x0810_4225) }
    }
}

impl RollingSum for RabinKarp {
    fn new(window: &[u8]) -> Self {
        Self(Polynomial::new(window))
    }

    #[inline]
    fn roll(&mut self, leaving: u8, entering: u8) {
        self.0.roll(leaving, entering);
    }

    #[inline]
    fn prepend(&mut self, byte: u8) {
        self.0.prepend(byte);
    }

    #[inline]
    fn value(&self) -> u64 {
        self.0.value()
    }
}

impl VectorSum for RabinKarp {
    #[inline(always)]
    fn from_window<S: Simd>(simd: S, window: &[u8]) -> Self {
        Self(Polynomial::from_window(simd, window))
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
        self.0.roll_vectors(simd, leaving, entering, low, high);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rabin_karp_matches_reference() {
        crate::hash::rolling::test_support::assert_matches_reference::<RabinKarp>(|window| {
            let step =
                |hash: u32, &byte: &u8| hash.wrapping_mul(0x0810_4225).wrapping_add(byte.into());
            window.iter().fold(1, step).into()
        });
    }
}
