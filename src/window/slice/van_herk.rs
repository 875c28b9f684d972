//! The van Herk–Gil–Werman algorithm, with SIMD.
//!
//! The data is split into blocks of the window's length. Each window is then a suffix of one block
//! plus a prefix of the next, so it is computed in one step from per-block suffix and prefix scans.
//! No value is ever subtracted.
//!
//! The vectors have eight lanes on every instruction set, so that rounding is identical on all.

use fearless_simd::{f64x8, prelude::*};

const LANES: usize = 8;
/// Up to this window length, computing each window directly is faster than the block algorithm.
const MAX_DIRECT_LEN: usize = 16;

/// A statistic that is computed from `N` running totals.
pub(super) trait Kernel<const N: usize> {
    const IDENTITY: f64;

    /// Returns the contribution of `values` to each total. `anchor` is any value in the same
    /// window.
    #[inline(always)]
    fn lift<S: Simd>(values: f64x8<S>, _anchor: f64x8<S>) -> [f64x8<S>; N] {
        [values; N]
    }

    #[inline(always)]
    fn combine<S: Simd>(left: f64x8<S>, right: f64x8<S>) -> f64x8<S> {
        left + right
    }

    fn finalize<S: Simd>(totals: [f64x8<S>; N], count: f64x8<S>) -> f64x8<S>;
}

pub(super) struct SumKernel<const IS_MEAN: bool>;

impl<const IS_MEAN: bool> Kernel<1> for SumKernel<IS_MEAN> {
    const IDENTITY: f64 = 0.0;

    #[inline(always)]
    fn finalize<S: Simd>([sum]: [f64x8<S>; 1], count: f64x8<S>) -> f64x8<S> {
        if IS_MEAN { sum / count } else { sum }
    }
}

pub(super) struct ExtremumKernel<const IS_MAX: bool>;

impl<const IS_MAX: bool> Kernel<1> for ExtremumKernel<IS_MAX> {
    const IDENTITY: f64 = if IS_MAX {
        f64::NEG_INFINITY
    } else {
        f64::INFINITY
    };

    #[inline(always)]
    fn combine<S: Simd>(left: f64x8<S>, right: f64x8<S>) -> f64x8<S> {
        let prefers_left = if IS_MAX {
            left.simd_gt(right)
        } else {
            left.simd_lt(right)
        };
        left.is_nan().select(left, prefers_left.select(left, right))
    }

    #[inline(always)]
    fn finalize<S: Simd>([extremum]: [f64x8<S>; 1], _: f64x8<S>) -> f64x8<S> {
        extremum
    }
}

/// Sums the offsets from the anchor, and their squares. The anchor is in the window, so it is at
/// most √n standard deviations from the mean, which bounds the cancellation in `finalize`.
pub(super) struct DeviationKernel;

impl Kernel<2> for DeviationKernel {
    const IDENTITY: f64 = 0.0;

    #[inline(always)]
    fn lift<S: Simd>(values: f64x8<S>, anchor: f64x8<S>) -> [f64x8<S>; 2] {
        let offset = values - anchor;
        [offset, offset * offset]
    }

    #[inline(always)]
    fn finalize<S: Simd>([sum, squares]: [f64x8<S>; 2], count: f64x8<S>) -> f64x8<S> {
        ((squares - sum * (sum / count)).abs() / (count - 1.0)).sqrt()
    }
}

/// Fills `output` with the results for the windows that end at the index `start` and after it.
/// `start` must be a multiple of `len`.
#[inline(always)]
pub(super) fn compute_windows<S: Simd, F: Kernel<N>, const N: usize>(
    simd: S,
    values: &[f64],
    len: usize,
    start: usize,
    output: &mut [f64],
) {
    let blockwise_len = match len {
        ..=MAX_DIRECT_LEN if start > 0 => 0,
        // The first windows have fewer than `len` values.
        ..=MAX_DIRECT_LEN => len.min(output.len()),
        _ => output.len(),
    };
    let (blocks, rest) = output.split_at_mut(blockwise_len);
    let mut suffix_totals = vec![[f64x8::splat(simd, F::IDENTITY); N]; len.div_ceil(LANES)];
    for (output, start) in blocks.chunks_mut(len).zip((start..).step_by(len)) {
        compute_block::<S, F, N>(simd, values, len, start, &mut suffix_totals, output);
    }
    for (output, index) in rest
        .chunks_mut(LANES)
        .zip((start + blockwise_len..).step_by(LANES))
    {
        let anchor = load_vector(simd, values, index);
        let mut totals = F::lift(anchor, anchor);
        for lag in 1..len {
            let lifted = F::lift(load_vector(simd, values, index - lag), anchor);
            for total in 0..N {
                totals[total] = F::combine(totals[total], lifted[total]);
            }
        }
        store_vector(F::finalize(totals, f64x8::splat(simd, len as f64)), output);
    }
}

/// `suffix_totals` is scratch space. For the first block, it must contain `F::IDENTITY`.
#[inline(always)]
fn compute_block<S: Simd, F: Kernel<N>, const N: usize>(
    simd: S,
    values: &[f64],
    len: usize,
    start: usize,
    suffix_totals: &mut [[f64x8<S>; N]],
    output: &mut [f64],
) {
    let anchor = f64x8::splat(simd, values[start]);
    let identity = f64x8::splat(simd, F::IDENTITY);
    let lane_numbers = f64x8::from_fn(simd, |lane| lane as f64);
    if start > 0 {
        // Lane `i` receives the total of the part of window `i` that precedes the block.
        let mut carry = [identity; N];
        for (vector, suffix_totals) in suffix_totals.iter_mut().enumerate().rev() {
            let index = start + 1 - len + vector * LANES;
            let mut totals = F::lift(load_vector(simd, values, index), anchor);
            for (total, carry) in totals.iter_mut().zip(&mut carry) {
                if index + LANES > start {
                    *total = lane_numbers
                        .simd_lt((start - index) as f64)
                        .select(*total, identity);
                }
                let mut scanned = F::combine(*total, total.slide::<1>(identity));
                scanned = F::combine(scanned, scanned.slide::<2>(identity));
                scanned = F::combine(scanned, scanned.slide::<4>(identity));
                *total = F::combine(scanned, *carry);
                *carry = F::combine(f64x8::splat(simd, scanned[0]), *carry);
            }
            *suffix_totals = totals;
        }
    }
    let mut carry = [identity; N];
    for ((output, suffix_totals), index) in output
        .chunks_mut(LANES)
        .zip(&*suffix_totals)
        .zip((start..).step_by(LANES))
    {
        let mut totals = F::lift(load_vector(simd, values, index), anchor);
        for total in 0..N {
            let mut scanned = F::combine(identity.slide::<7>(totals[total]), totals[total]);
            scanned = F::combine(identity.slide::<6>(scanned), scanned);
            scanned = F::combine(identity.slide::<4>(scanned), scanned);
            totals[total] = F::combine(F::combine(suffix_totals[total], carry[total]), scanned);
            carry[total] = F::combine(carry[total], f64x8::splat(simd, scanned[LANES - 1]));
        }
        let count = if start > 0 {
            f64x8::splat(simd, len as f64)
        } else {
            lane_numbers + (index + 1) as f64
        };
        store_vector(F::finalize(totals, count), output);
    }
}

/// Lanes past the end of `values` are 0. They do not affect any result that is stored.
#[inline(always)]
fn load_vector<S: Simd>(simd: S, values: &[f64], index: usize) -> f64x8<S> {
    match values.get(index..index + LANES) {
        Some(lanes) => f64x8::from_slice(simd, lanes),
        None => f64x8::from_fn(simd, |lane| {
            values.get(index + lane).copied().unwrap_or(0.0)
        }),
    }
}

#[inline(always)]
fn store_vector<S: Simd>(results: f64x8<S>, output: &mut [f64]) {
    match output.len() {
        LANES => results.store_slice(output),
        len => output.copy_from_slice(&results.to_array()[..len]),
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::*;

    #[test]
    fn every_simd_level_rounds_identically() {
        let mut rng = fastrand::Rng::with_seed(6);
        let mut values: Vec<f64> = (0..1000).map(|_| rng.f64()).collect();
        values[500] = f64::NAN;
        for len in [1, 5, 17, 100] {
            let results = crate::hash::simd::all_levels().map(|level| {
let mut deviations = vec![0.0; 1000];
let mut maxima = vec![0.0; 1000];
                dispatch!(level, simd => compute_windows::<_, DeviationKernel, 2>(simd, &values, len, 0, &mut deviations));
                dispatch!(level, simd => compute_windows::<_, ExtremumKernel<true>, 1>(simd, &values, len, 0, &mut maxima));
                format!("{deviations:?} {maxima:?}")
            });
            assert!(results.iter().all(|result| *result == results[0]));
        }
    }
}
