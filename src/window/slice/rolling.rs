//! Computes a statistic for every window of a slice, in parallel.

use fearless_simd::dispatch;
use rayon::prelude::*;

use super::van_herk::{self, DeviationKernel, ExtremumKernel, SumKernel};
use crate::hash::simd;
use crate::window::common::{InvalidWindow, require, require_nonzero_length};
use crate::window::stream::{Accepts, Quantile, Summary};

/// The approximate number of values per job.
const CHUNK_LEN: usize = 1 << 18;

/// The statistic that [`rolling`] computes. Each is NaN for a window that contains a NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Statistic {
    /// The sum.
    Sum,
    /// The arithmetic mean.
    Mean,
    /// The minimum.
    Min,
    /// The maximum.
    Max,
    /// The sample standard deviation, which is NaN for a single value.
    Std,
    /// The quantile at this fraction, from 0 to 1, with linear interpolation.
    Quantile(f64),
}

/// Returns, for each value, `statistic` of the window of `len` values that ends with it. The first
/// `len − 1` windows are shorter.
///
/// The result depends on neither the thread count nor the instruction set.
///
/// ```
/// use rollsync::window::slice::{Statistic, rolling};
///
/// assert_eq!(rolling(&[1.0, 3.0, 8.0, 0.0], 2, Statistic::Mean)?, [1.0, 2.0, 5.5, 4.0]);
/// # Ok::<(), rollsync::window::InvalidWindow>(())
/// ```
pub fn rolling(
    values: &[f64],
    len: usize,
    statistic: Statistic,
) -> Result<Vec<f64>, InvalidWindow> {
    let mut results = vec![0.0; values.len()];
    crate::fs::advise_huge_pages(&mut results);
    rolling_into(values, len, statistic, &mut results).map(|()| results)
}

/// Like [`rolling`], but writes to `results`, which must have the same length as `values`.
pub fn rolling_into(
    values: &[f64],
    len: usize,
    statistic: Statistic,
    results: &mut [f64],
) -> Result<(), InvalidWindow> {
    require_nonzero_length(len as u64)?;
    require(
        results.len() == values.len(),
        "results must have the same length as values",
    )?;
    let quantile = Quantile::new(if let Statistic::Quantile(fraction) = statistic {
        fraction
    } else {
        0.0
    })?;
    let len = len.min(values.len().max(1));
    let chunk_len = CHUNK_LEN.next_multiple_of(len);
    let compute_chunk = |(chunk_index, output): (usize, &mut [f64])| {
        let start = chunk_index * chunk_len;
        dispatch!(simd::level(), simd => match statistic {
            Statistic::Sum => van_herk::compute_windows::<_, SumKernel<false>, 1>(simd, values, len, start, output),
            Statistic::Mean => van_herk::compute_windows::<_, SumKernel<true>, 1>(simd, values, len, start, output),
            Statistic::Min => van_herk::compute_windows::<_, ExtremumKernel<false>, 1>(simd, values, len, start, output),
            Statistic::Max => van_herk::compute_windows::<_, ExtremumKernel<true>, 1>(simd, values, len, start, output),
            Statistic::Std => van_herk::compute_windows::<_, DeviationKernel, 2>(simd, values, len, start, output),
            Statistic::Quantile(_) => compute_quantiles(quantile.clone(), values, len, start, output),
        });
    };
    if values.len() > chunk_len && crate::concurrency::get_thread_count() > 1 {
        results
            .par_chunks_mut(chunk_len)
            .enumerate()
            .for_each(compute_chunk);
    } else {
        results
            .chunks_mut(chunk_len)
            .enumerate()
            .for_each(compute_chunk);
    }
    Ok(())
}

fn compute_quantiles(
    mut quantile: Quantile,
    values: &[f64],
    len: usize,
    start: usize,
    output: &mut [f64],
) {
    for &value in &values[start.saturating_sub(len)..start] {
        quantile.add(value);
    }
    for (result, index) in output.iter_mut().zip(start..) {
        if index >= len {
            quantile.remove_oldest();
        }
        quantile.add(values[index]);
        *result = quantile.value().unwrap_or(f64::NAN);
    }
}
