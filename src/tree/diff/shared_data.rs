//! Finds the unchanged old files that share data with the new files, to add them to the basis.
//!
//! While the old tree is hashed, one short window in every `stride` bytes is sampled. A window then
//! slides over the new data. After a hit it moves by `stride`, where the next sample of the same
//! file would be, so that only unmatched data is scanned at every offset.

use std::cmp::Reverse;
use std::convert::Infallible;

use foldhash::HashMap;
use twox_hash::XxHash3_64;

use crate::api::DiffData;
use crate::concurrency::{Queue, Workers};
use crate::delta::ranges::find_gaps;
use crate::hash::filter::Filter;
use crate::hash::runs::is_zero;
use crate::hash::{RabinKarp, RollingSum};
use crate::tree::chunks::CHUNK_LEN;
use crate::tree::manifest::Entry;
use crate::tree::scan::Scan;

const WINDOW_LEN: usize = 64;
const MIN_STRIDE: u64 = 256;
/// The number of samples that the stride aims for, in addition to one for each file.
const TARGET_SAMPLE_COUNT: u64 = 1 << 20;
const JOB_LEN: usize = 4 << 20;
/// A file is selected if it is at most this many times as long as the data that it shares.
const MAX_LEN_RATIO: u64 = 16;
/// The total length of the other files that are selected. Each must have several hits.
const EXTRA_BASIS_LEN: u64 = 32 << 20;

pub(super) struct Sampler {
    /// A power of two that divides [`CHUNK_LEN`].
    stride: usize,
}

pub(super) struct Sample {
    weak_sum: u32,
    hash: u64,
    entry_index: u32,
}

struct SampleIndex {
    filter: Filter,
    /// The entry that has each window, by the window's hash.
    owners: HashMap<u64, u32>,
}

impl Sampler {
    /// `old_len` is the total length of the files that are sampled.
    pub(super) fn new(old_len: u64) -> Self {
        let stride = (old_len / TARGET_SAMPLE_COUNT).next_power_of_two();
        Self {
            stride: stride.clamp(MIN_STRIDE, CHUNK_LEN) as usize,
        }
    }

    pub(super) fn sample_chunk(&self, entry_index: usize, chunk: &[u8], samples: &mut Vec<Sample>) {
        // The middle of each piece avoids the headers that many files have in common.
        let windows = chunk.chunks(self.stride).filter_map(|piece| {
            let start = piece.len().checked_sub(WINDOW_LEN)? / 2;
            Some(&piece[start..start + WINDOW_LEN]).filter(|window| !is_zero(window))
        });
        samples.extend(windows.map(|window| Sample {
            weak_sum: RabinKarp::new(window).value() as u32,
            hash: XxHash3_64::oneshot(window),
            entry_index: entry_index as u32,
        }));
    }

    /// Adds to the basis the old files that have data of `payload` which the basis lacks.
    pub(super) fn select_files(
        &self,
        samples: Vec<Sample>,
        payload: DiffData,
        entries: &mut [Entry],
        old: &Scan,
    ) {
        let is_basis = |entry_index: u32| entries[entry_index as usize].is_basis();
        if samples.iter().all(|sample| is_basis(sample.entry_index)) {
            return;
        }
        let mut index = SampleIndex {
            filter: Filter::with_capacity(samples.len()),
            owners: HashMap::with_capacity_and_hasher(samples.len(), Default::default()),
        };
        for sample in samples {
            index.filter.insert(sample.weak_sum);
            let owner = index
                .owners
                .entry(sample.hash)
                .or_insert(sample.entry_index);
            if is_basis(sample.entry_index) {
                *owner = sample.entry_index;
            }
        }
        let mut hit_counts = HashMap::<usize, u64>::default();
        for hash in self.find_hits(&index, payload) {
            // A window that recurs counts once.
            if let Some(owner) = index.owners.remove(&hash).filter(|&owner| !is_basis(owner)) {
                *hit_counts.entry(owner as usize).or_default() += 1;
            }
        }
        let mut candidates = Vec::from_iter(hit_counts);
        candidates.sort_by_key(|&(entry_index, hit_count)| (Reverse(hit_count), entry_index));
        let mut extra_budget = EXTRA_BASIS_LEN;
        for (entry_index, hit_count) in candidates {
            let len = old.status(entry_index).len;
            if len > hit_count * self.stride as u64 * MAX_LEN_RATIO {
                if hit_count < 2 || len > extra_budget {
                    continue;
                }
                extra_budget -= len;
            }
            entries[entry_index].add_to_basis();
        }
    }

    /// Returns the hashes of the samples that are found in `payload`.
    fn find_hits(&self, index: &SampleIndex, payload: DiffData) -> Vec<u64> {
        let len = payload.bytes.len() as u64;
        let data_ranges = find_gaps(0..len, payload.holes.iter().cloned());
        let jobs = data_ranges
            .into_iter()
            .flat_map(|range| {
                payload.bytes[range.start as usize..range.end as usize].chunks(JOB_LEN)
            })
            .map(|bytes| move || self.scan_bytes(index, bytes));
        let mut hits = Vec::new();
        let Ok(()) = Workers::scope(Some(len), |workers| {
            Queue::new(workers, 1).run_jobs(jobs, |job_hits| {
                hits.extend(job_hits);
                Ok::<_, Infallible>(())
            })
        });
        hits
    }

    fn scan_bytes(&self, index: &SampleIndex, mut bytes: &[u8]) -> Vec<u64> {
        let mut hits = Vec::new();
        while let Some((offset, hash)) = index.find_first_sample(bytes) {
            hits.push(hash);
            bytes = bytes.get(offset + self.stride..).unwrap_or_default();
        }
        hits
    }
}

impl SampleIndex {
    /// Returns the offset and the hash of the first window of `bytes` that is a sample.
    fn find_first_sample(&self, bytes: &[u8]) -> Option<(usize, u64)> {
        let mut sum = RabinKarp::new(bytes.get(..WINDOW_LEN)?);
        for (offset, window) in bytes.windows(WINDOW_LEN).enumerate() {
            if self.filter.contains(sum.value() as u32) {
                let hash = XxHash3_64::oneshot(window);
                if self.owners.contains_key(&hash) {
                    return Some((offset, hash));
                }
            }
            sum.roll(window[0], *bytes.get(offset + WINDOW_LEN)?);
        }
        None
    }
}
