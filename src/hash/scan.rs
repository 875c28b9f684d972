//! The scanner: slides a rolling checksum over `data`, and yields the windows whose sum passes
//! `filter`.
//!
//! Windows of `window_len` bytes are processed in tiles of consecutive starts, `tile_starts`. SIMD
//! code computes the sums of a tile into `low` and `high`, and stores the indices that pass the
//! filter in `passed`. A match makes the rest of its tile useless, so a tile is short after each
//! jump, and doubles in length while the scan continues without one.

use std::ops::Range;

use fearless_simd::{Level, dispatch, prelude::*};

use super::filter::{Filter, GROUP_LEN, LIST_PADDING_LEN, MAX_KEY_COUNT, find_equal_keys};
use super::rolling::VectorSum;

/// Selects candidate windows by the low 32 bits of their sum.
#[derive(Clone, Copy)]
pub(crate) enum SumFilter<'a> {
    Filter(&'a Filter),
    Key(u32),
}

/// A window that passed the filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Hit {
    /// The index of the first byte of the window.
    pub(crate) start: usize,
    pub(crate) sum: u64,
}

/// The bounds of the number of windows in a tile.
const MIN_TILE_LEN: usize = 64;
const MAX_TILE_LEN: usize = MAX_KEY_COUNT;

#[repr(align(64))]
struct Tile {
    low: [u32; MAX_TILE_LEN],
    high: [u32; MAX_TILE_LEN],
    scratch: [u32; MAX_TILE_LEN],
    passed: [u32; MAX_TILE_LEN + LIST_PADDING_LEN],
}

pub(crate) struct Scanner<'a, R> {
    level: Level,
    data: &'a [u8],
    window_len: usize,
    filter: SumFilter<'a>,
    /// If false, the high 32 bits of the sum of each hit are 0.
    needs_wide_sum: bool,
    tile: Box<Tile>,
    /// The starts of the windows in the tile.
    tile_starts: Range<usize>,
    /// The sum of the tile's last window.
    sum: Option<R>,
    /// The part of `tile.passed` that `find` has not yet skipped.
    pending_hits: Range<usize>,
}

impl<'a, R: VectorSum> Scanner<'a, R> {
    pub(crate) fn new(
        level: Level,
        data: &'a [u8],
        window_len: usize,
        filter: SumFilter<'a>,
        needs_wide_sum: bool,
    ) -> Self {
        let zeros = [0; MAX_TILE_LEN];
        let tile = Box::new(Tile {
            low: zeros,
            high: zeros,
            scratch: zeros,
            passed: [0; _],
        });
        Self {
            level,
            data,
            window_len,
            filter,
            needs_wide_sum,
            tile,
            tile_starts: 0..0,
            sum: None,
            pending_hits: 0..0,
        }
    }

    /// Returns the first hit that starts within `starts`. `starts.start` must not decrease between
    /// calls.
    pub(crate) fn find(&mut self, starts: Range<usize>) -> Option<Hit> {
        let end = starts
            .end
            .min((self.data.len() + 1).saturating_sub(self.window_len));
        loop {
            while !self.pending_hits.is_empty() {
                let index = self.tile.passed[self.pending_hits.start] as usize;
                let window_start = self.tile_starts.start + index;
                if window_start >= starts.start {
                    let high = if self.needs_wide_sum {
                        self.tile.high[index]
                    } else {
                        0
                    };
                    let sum = u64::from(high) << 32 | u64::from(self.tile.low[index]);
                    return (window_start < end).then_some(Hit {
                        start: window_start,
                        sum,
                    });
                }
                self.pending_hits.start += 1;
            }
            let position = starts.start.max(self.tile_starts.end);
            if position >= end {
                return None;
            }
            dispatch!(self.level, simd => self.fill_tile(simd, position..end));
        }
    }

    /// Computes and filters the sums of the next tile, which ends at `starts.end` or earlier.
    #[inline(always)]
    fn fill_tile<S: Simd>(&mut self, simd: S, starts: Range<usize>) {
        let data = self.data;
        let window_len = self.window_len;
        let tile = &mut *self.tile;
        // Computing a sum from scratch is about 16 times cheaper per byte than rolling.
        let can_roll = starts.start - self.tile_starts.end <= window_len / 16;
        let (mut sum, first_start, len) = match self.sum {
            Some(sum) if can_roll => (sum, self.tile_starts.end, 2 * self.tile_starts.len()),
            // Starting one window early lets the whole tile be rolled in vectors.
            _ if starts.start > 0 => (
                R::from_window(simd, &data[starts.start - 1..][..window_len]),
                starts.start,
                window_len / 2,
            ),
            _ => (R::from_window(simd, &data[..window_len]), 0, 0),
        };
        let vector_len = S::u8s::LEN;
        let mut len = len
            .clamp(MIN_TILE_LEN, MAX_TILE_LEN)
            .next_multiple_of(vector_len)
            .min(starts.end - first_start);
        let mut rolled_len = 0;
        if first_start == 0 {
            len = 1;
        } else {
            rolled_len = len - len % vector_len;
            let leaving = &data[first_start - 1..][..rolled_len];
            let entering = &data[first_start - 1 + window_len..][..rolled_len];
            sum.roll_vectors(
                simd,
                leaving,
                entering,
                &mut tile.low[..rolled_len],
                self.needs_wide_sum.then_some(&mut tile.high[..rolled_len]),
            );
        }
        for (index, start) in (rolled_len..len).zip(first_start + rolled_len..) {
            if start > 0 {
                sum.roll(data[start - 1], data[start - 1 + window_len]);
            }
            (tile.low[index], tile.high[index]) = (sum.value() as u32, (sum.value() >> 32) as u32);
        }

        let keys = &tile.low[..len.next_multiple_of(GROUP_LEN)];
        let mut passed_count = match self.filter {
            SumFilter::Filter(filter) => {
                filter.find_candidates(simd, keys, &mut tile.scratch, &mut tile.passed)
            }
            SumFilter::Key(key) => find_equal_keys(simd, key, keys, &mut tile.passed),
        };
        // Lanes from `len` on hold stale sums of an earlier tile.
        while passed_count > 0 && tile.passed[passed_count - 1] as usize >= len {
            passed_count -= 1;
        }
        self.tile_starts = first_start..first_start + len;
        self.sum = Some(sum);
        self.pending_hits = 0..passed_count;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hash::{Adler, RabinKarp, Rollsum, simd};

    /// Scans with random jumps, and asserts that no window with a listed key is missed between
    /// them.
    fn assert_matches_reference_scan<R: VectorSum>() {
        let mut rng = fastrand::Rng::with_seed(3);
        for window_len in [1, 2, 15, 16, 64, 100, 1024, 3000] {
            let data: Vec<u8> = (0..rng.usize(..20_000)).map(|_| rng.u8(250..)).collect();
            let sums: Vec<u64> = data
                .windows(window_len)
                .map(|bytes| R::new(bytes).value())
                .collect();
            let keys: Vec<u32> = sums.iter().step_by(97).map(|&sum| sum as u32).collect();
            let mut filter = Filter::with_capacity(keys.len());
            for &key in &keys {
                filter.insert(key);
            }
            let single_key = keys
                .last()
                .map(|key| (SumFilter::Key(*key), std::slice::from_ref(key)));

            for (sum_filter, keys) in [(SumFilter::Filter(&filter), &keys[..])]
                .into_iter()
                .chain(single_key)
            {
                for level in simd::all_levels() {
                    let mut scanner = Scanner::<R>::new(level, &data, window_len, sum_filter, true);
                    let mut position = 0;
                    while position < data.len() {
                        let end = position + rng.usize(..3000);
                        let hit = scanner.find(position..end);
                        let scanned_end = hit.map_or(end, |hit| hit.start);
                        let mut skipped = sums.iter().take(scanned_end).skip(position);
                        assert!(
                            skipped.all(|&sum| !keys.contains(&(sum as u32))),
                            "{level:?}, {window_len}"
                        );
                        if let Some(hit) = hit {
                            assert!((position..end).contains(&hit.start));
                            assert_eq!(hit.sum, sums[hit.start]);
                        }
                        position = scanned_end + [1, 1, 7, window_len][rng.usize(..4)];
                    }
                }
            }
        }
    }

    #[test]
    fn scanner_matches_reference_for_every_sum_and_level() {
        assert_matches_reference_scan::<Adler>();
        assert_matches_reference_scan::<Rollsum>();
        assert_matches_reference_scan::<RabinKarp>();
    }

    #[test]
    fn filter_rejects_nearly_all_random_windows() {
        let mut rng = fastrand::Rng::with_seed(4);
        let mut filter = Filter::with_capacity(100_000);
        for _ in 0..100_000 {
            filter.insert(rng.u32(..));
        }
        let data: Vec<u8> = (0..1 << 20).map(|_| rng.u8(..)).collect();
        let mut scanner =
            Scanner::<Adler>::new(simd::level(), &data, 512, SumFilter::Filter(&filter), false);
        let hits = std::iter::successors(Some(0), |&start| {
            scanner.find(start + 1..data.len()).map(|hit| hit.start)
        });
        assert!(hits.count() < data.len() / 2000);
    }
}
