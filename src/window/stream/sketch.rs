//! Approximate aggregates, whose states have a bounded size.

use std::hash::{BuildHasher, Hash};

use cardinality_estimator::CardinalityEstimator;
use sketches_ddsketch::{Config, DDSketch};

use super::aggregate::Aggregate;
use super::quantile::{interpolate, require_valid_fraction};
use crate::window::common::InvalidWindow;

/// The number of distinct values, estimated by HyperLogLog: a standard error of 1.6%, in at most 3
/// KiB.
#[derive(Clone, Copy, Debug)]
pub struct ApproxDistinct;

/// The state of [`ApproxDistinct`].
#[derive(Clone, Debug, Default)]
pub struct DistinctSketch(CardinalityEstimator<u64>);

impl<T: Hash> Aggregate<T> for ApproxDistinct {
    type State = DistinctSketch;
    type Output = u64;

    fn empty(&self) -> DistinctSketch {
        DistinctSketch::default()
    }

    fn unit(&self, value: T) -> DistinctSketch {
        let mut sketch = DistinctSketch::default();
        self.append(&mut sketch, value);
        sketch
    }

    fn combine(&self, older: &DistinctSketch, newer: &DistinctSketch) -> DistinctSketch {
        let mut merged = older.clone();
        merged.0.merge(&newer.0);
        merged
    }

    fn finalize(&self, sketch: &DistinctSketch) -> u64 {
        sketch.0.estimate() as u64
    }

    fn append(&self, sketch: &mut DistinctSketch, value: T) {
        sketch
            .0
            .insert(&foldhash::quality::FixedState::default().hash_one(value));
    }
}

/// A quantile estimated by DDSketch. The two values that it interpolates each have a relative error
/// of at most 1%. Values with a magnitude below 10^−30 are treated as 0.
#[derive(Clone, Copy, Debug)]
pub struct ApproxQuantile(f64);

impl ApproxQuantile {
    /// `fraction` must be from 0 to 1.
    pub fn new(fraction: f64) -> Result<Self, InvalidWindow> {
        require_valid_fraction(fraction).map(|()| Self(fraction))
    }
}

/// The state of [`ApproxQuantile`].
#[derive(Clone)]
pub struct QuantileSketch {
    finite: DDSketch,
    negative_infinity_count: usize,
    positive_infinity_count: usize,
    has_nan: bool,
}

impl QuantileSketch {
    fn get_value_at_rank(&self, rank: usize) -> f64 {
        let count = self.finite.count();
        let fraction = match rank.checked_sub(self.negative_infinity_count) {
            None => return f64::NEG_INFINITY,
            Some(rank) if rank >= count => return f64::INFINITY,
            Some(0) => 0.0,
            // The sketch rounds the rank down, so query the midpoint between two ranks.
            Some(rank) => ((rank as f64 + 0.5) / (count - 1) as f64).min(1.0),
        };
        self.finite
            .quantile(fraction)
            .ok()
            .flatten()
            .expect("the fraction is in 0..=1 and the sketch is not empty")
    }
}

impl Aggregate<f64> for ApproxQuantile {
    type State = QuantileSketch;
    type Output = Option<f64>;

    fn empty(&self) -> QuantileSketch {
        // The bins cover every float above the minimum magnitude, so none are ever collapsed.
        let finite = DDSketch::new(Config::new(0.01, 40_000, 1e-30));
        QuantileSketch {
            finite,
            negative_infinity_count: 0,
            positive_infinity_count: 0,
            has_nan: false,
        }
    }

    fn unit(&self, value: f64) -> QuantileSketch {
        let mut sketch = self.empty();
        self.append(&mut sketch, value);
        sketch
    }

    fn combine(&self, older: &QuantileSketch, newer: &QuantileSketch) -> QuantileSketch {
        let mut merged = older.clone();
        merged
            .finite
            .merge(&newer.finite)
            .expect("all sketches have the same configuration");
        merged.negative_infinity_count += newer.negative_infinity_count;
        merged.positive_infinity_count += newer.positive_infinity_count;
        merged.has_nan |= newer.has_nan;
        merged
    }

    fn finalize(&self, sketch: &QuantileSketch) -> Option<f64> {
        if sketch.has_nan {
            return Some(f64::NAN);
        }
        let count =
            sketch.negative_infinity_count + sketch.finite.count() + sketch.positive_infinity_count;
        interpolate(self.0, count, |rank| {
            (
                sketch.get_value_at_rank(rank),
                (rank + 1 < count).then(|| sketch.get_value_at_rank(rank + 1)),
            )
        })
    }

    fn append(&self, sketch: &mut QuantileSketch, value: f64) {
        match value {
            f64::NEG_INFINITY => sketch.negative_infinity_count += 1,
            f64::INFINITY => sketch.positive_infinity_count += 1,
            _ if value.is_nan() => sketch.has_nan = true,
            _ => sketch.finite.add(value),
        }
    }
}
