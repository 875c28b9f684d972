//! The scalar and SIMD interfaces of a rolling checksum.

use fearless_simd::{Simd, dispatch};

use super::simd;

/// A checksum of a window that slides by one byte in constant time.
pub trait RollingSum: Copy {
    /// Computes the checksum of `window`. `roll` keeps the window's length.
    fn new(window: &[u8]) -> Self;

    /// Slides the window by one byte. `leaving` is its first byte, and `entering` is its new last
    /// byte.
    fn roll(&mut self, leaving: u8, entering: u8);

    /// Inserts `byte` at the start of the window, which becomes one byte longer.
    fn prepend(&mut self, byte: u8);

    /// Returns the checksum. Its low 32 bits are a checksum by themselves; the high 32 bits may be
    /// 0.
    fn value(&self) -> u64;
}

/// The SIMD operations of a rolling checksum.
pub(crate) trait VectorSum: RollingSum + Send + Sync {
    /// Implements [`RollingSum::new`] with the instruction set `simd`.
    fn from_window<S: Simd>(simd: S, window: &[u8]) -> Self;

    /// Rolls once for each pair of `leaving` and `entering` bytes, and stores the halves of each
    /// value in `low` and `high`. All slices must have the same length, a multiple of the vector
    /// length. A 32-bit sum does not write to `high`.
    fn roll_vectors<S: Simd>(
        &mut self,
        simd: S,
        leaving: &[u8],
        entering: &[u8],
        low: &mut [u32],
        high: Option<&mut [u32]>,
    );
}

/// Computes the checksum of `window` with the selected instruction set.
pub(crate) fn compute_sum<R: VectorSum>(window: &[u8]) -> R {
    dispatch!(simd::level(), simd => R::from_window(simd, window))
}

/// Computes the checksums of windows of one slice, and rolls from the previous window where that is
/// cheaper than starting again.
pub(crate) struct WindowSumCache<R> {
    /// The start and the sum of the previous window.
    previous: Option<(usize, R)>,
}

impl<R: RollingSum> WindowSumCache<R> {
    pub(crate) fn new() -> Self {
        Self { previous: None }
    }

    /// Returns the checksum of `bytes[start..start + len]`, or `None` if that is out of range.
    /// `bytes` and `len` must be the same in each call.
    pub(crate) fn compute_sum(&mut self, bytes: &[u8], start: usize, len: usize) -> Option<u64> {
        let window = bytes.get(start..start + len)?;
        let sum = match self.previous {
            Some((previous, mut sum)) if previous <= start && start - previous <= len / 64 => {
                for index in previous..start {
                    sum.roll(bytes[index], bytes[index + len]);
                }
                sum
            }
            _ => R::new(window),
        };
        self.previous = Some((start, sum));
        Some(sum.value())
    }
}

#[cfg(test)]
pub(crate) mod test_support {
    use super::*;

    /// Asserts that every way to compute `R` equals `reference`, at every SIMD level.
    pub(crate) fn assert_matches_reference<R: VectorSum>(reference: fn(&[u8]) -> u64) {
        const ROLL_COUNT: usize = 192;
        let mut rng = fastrand::Rng::with_seed(1);
        for len in (1..140).chain([255, 256, 1000, 2048, 70_001]) {
            // Bytes from 0x80 up detect a sign-extending load.
            for min_byte in [0, 0x80] {
                let data: Vec<u8> = (0..len + ROLL_COUNT).map(|_| rng.u8(min_byte..)).collect();
                let expected: Vec<u64> = data.windows(len).map(reference).collect();

                let mut sum = R::new(&[]);
                for &byte in data[..len].iter().rev() {
                    sum.prepend(byte);
                }
                assert_eq!(sum.value(), expected[0]);
                for start in 0..ROLL_COUNT {
                    sum.roll(data[start], data[start + len]);
                    assert_eq!(sum.value(), expected[start + 1]);
                }

                for level in simd::all_levels() {
                    let mut sum = dispatch!(level, simd => R::from_window(simd, &data[..len]));
                    assert_eq!(sum.value(), expected[0], "{level:?}, {len} bytes");
                    let (mut low, mut high) = ([0; ROLL_COUNT], [0; ROLL_COUNT]);
                    let (leaving, entering) = (&data[..ROLL_COUNT], &data[len..]);
                    dispatch!(level, simd => sum.roll_vectors(simd, leaving, entering, &mut low, Some(&mut high)));
                    let rolled = low
                        .iter()
                        .zip(high)
                        .map(|(&low, high)| u64::from(high) << 32 | u64::from(low));
                    assert_eq!(
                        rolled.collect::<Vec<_>>(),
                        expected[1..],
                        "{level:?}, {len} bytes"
                    );
                    assert_eq!(sum.value(), expected[ROLL_COUNT]);
                }
            }
        }
    }
}
