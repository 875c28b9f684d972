//! Groups patterns by length. Each class has one prefilter and one trie, and scans the text once.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::automaton::Automaton;
use super::dense_filter::{DENSE_MIN_LENS, MAX_DENSE_PATTERNS, count_covered_bytes};
use super::gram_filter::MIN_LONG_WINDOW_LEN;
use super::prefilter::{MAX_PACKED_PATTERNS, MAX_WINDOW_LEN, Prefilter};
use super::trie::{BYTES_PER_STEP, Trie};
use crate::search::boundary::BoundaryRules;
use crate::search::options::Algorithm;
use crate::search::patterns::{PatternId, Patterns};

/// The cost of one more scan of the text, as the fraction of offsets that could be looked up
/// instead.
const SCAN_COST: f64 = 0.02;
/// The cost of building the automaton, in trie steps per pattern byte.
const AUTOMATON_STEPS_PER_BYTE: usize = 8;
/// Below this many patterns, indexing takes less time than starting a second thread.
const MIN_PARALLEL_PATTERNS: usize = 20_000;

pub(super) struct LengthClass {
    lengths: Range<usize>,
    pub(super) prefilter: Prefilter,
    /// The steps charged for each prefilter candidate. A single pattern is compared in full.
    pub(super) prefilter_steps: usize,
    pub(super) trie: Trie,
    /// The trie steps beyond the per-byte allowance that scans may take before the automaton is
    /// built.
    excess_step_budget: AtomicUsize,
    automaton: OnceLock<Automaton>,
}

impl LengthClass {
    /// Builds the classes of `patterns`, in descending order of length.
    pub(super) fn build_all(
        patterns: &Patterns,
        boundary_rules: BoundaryRules,
        algorithm: Algorithm,
    ) -> Vec<Self> {
        let classes = partition_lengths(patterns, algorithm).into_iter().rev();
        classes
            .map(|lengths| Self::new(patterns, lengths, boundary_rules, algorithm))
            .collect()
    }

    fn new(
        patterns: &Patterns,
        lengths: Range<usize>,
        boundary_rules: BoundaryRules,
        algorithm: Algorithm,
    ) -> Self {
        let ids = collect_ids(patterns, &lengths);
        let build_prefilter = || Prefilter::for_class(patterns, &ids, lengths.start, algorithm);
        let build_trie = || Trie::new(patterns, &ids, boundary_rules);
        let (trie, prefilter) =
            if ids.len() < MIN_PARALLEL_PATTERNS || crate::concurrency::get_thread_count() == 1 {
                (build_trie(), build_prefilter())
            } else {
                rayon::join(build_trie, build_prefilter)
            };
        log::debug!(
            "indexed {} patterns of {} bytes or more, with the {} prefilter",
            ids.len(),
            lengths.start,
            prefilter.name()
        );
        let total_len: usize = patterns.lengths().filter(|len| lengths.contains(len)).sum();
        Self {
            lengths,
            prefilter_steps: if matches!(prefilter, Prefilter::Memmem(_)) {
                total_len / BYTES_PER_STEP
            } else {
                0
            },
            prefilter,
            trie,
            excess_step_budget: AtomicUsize::new(
                total_len.saturating_mul(AUTOMATON_STEPS_PER_BYTE),
            ),
            automaton: OnceLock::new(),
        }
    }

    /// Subtracts `steps` from the budget. Returns the automaton once the budget is exhausted.
    #[cold]
    pub(super) fn charge_excess_steps(
        &self,
        steps: usize,
        patterns: &Patterns,
    ) -> Option<&Automaton> {
        let subtract_steps = |budget: usize| Some(budget.saturating_sub(steps));
        let previous_budget = self.excess_step_budget.try_update(
            Ordering::Relaxed,
            Ordering::Relaxed,
            subtract_steps,
        );
        let build_automaton = || {
            log::debug!(
                "trie step budget exhausted; using Aho-Corasick for patterns of {} bytes or more",
                self.lengths.start
            );
            Automaton::new(patterns, collect_ids(patterns, &self.lengths))
        };
        previous_budget
            .is_ok_and(|budget| budget <= steps)
            .then(|| self.automaton.get_or_init(build_automaton))
    }
}

fn collect_ids(patterns: &Patterns, lengths: &Range<usize>) -> Vec<PatternId> {
    let ids_and_lengths = patterns.ids().zip(patterns.lengths());
    ids_and_lengths
        .filter_map(|(id, len)| lengths.contains(&len).then_some(id))
        .collect()
}

/// Returns the length range of each class. A range starts at its class's window length, which is at
/// least twice that of the previous class.
fn partition_lengths(patterns: &Patterns, algorithm: Algorithm) -> Vec<Range<usize>> {
    let mut counts = [0; MAX_WINDOW_LEN + 1];
    for len in patterns.lengths() {
        counts[len.min(MAX_WINDOW_LEN)] += 1;
    }
    let find_next_length = |min_len: usize| (min_len..=MAX_WINDOW_LEN).find(|&len| counts[len] > 0);
    let collision_probability = estimate_collision_probability(patterns.bytes());
    let mut classes = Vec::new();
    let mut next = find_next_length(1);
    while let Some(window_len) = next {
        // The fraction of offsets that pass the prefilter if the class has the lengths below `end`.
        let estimate_pass_rate = |end: usize| {
            let counts_by_len = counts.iter().enumerate().take(end).skip(window_len);
            let is_dense = algorithm != Algorithm::RabinKarp
                && DENSE_MIN_LENS.contains(&window_len)
                && counts_by_len.clone().map(|(_, count)| count).sum::<usize>()
                    <= MAX_DENSE_PATTERNS;
            let rates = counts_by_len.map(|(len, &count)| {
                // Long patterns tend to share prefixes, and their own scan is the cheapest.
                let tested_len = if is_dense && len < MIN_LONG_WINDOW_LEN {
                    count_covered_bytes(window_len, len)
                } else {
                    window_len
                };
                count as f64 * collision_probability.powi(tested_len as i32)
            });
            rates.sum::<f64>().min(1.0)
        };
        let needs_new_class = |len: &usize| {
            estimate_pass_rate(len + 1) - estimate_pass_rate(2 * window_len) > SCAN_COST
        };
        next = (2 * window_len..=MAX_WINDOW_LEN)
            .find(needs_new_class)
            .filter(|_| patterns.len() > MAX_PACKED_PATTERNS);
        classes.push(window_len..next.unwrap_or(usize::MAX));
    }
    classes
}

/// Estimates the probability that a text byte equals a pattern byte, assuming that the text has the
/// byte distribution of `bytes`.
fn estimate_collision_probability(bytes: &[u8]) -> f64 {
    /// Bytes of real text are correlated, so the effective probability is never much lower.
    const MIN_PROBABILITY: f64 = 0.1;
    const SAMPLE_LEN: usize = 4096;
    let sample = &bytes[..bytes.len().min(SAMPLE_LEN)];
    let mut frequencies = [0.0; 256];
    for &byte in sample {
        frequencies[usize::from(byte)] += 1.0 / sample.len() as f64;
    }
    frequencies
        .iter()
        .map(|frequency| frequency * frequency)
        .sum::<f64>()
        .max(MIN_PROBABILITY)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compute_window_lens(lengths_and_counts: &[(usize, usize)]) -> Vec<usize> {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut patterns = Patterns::default();
        for &(len, count) in lengths_and_counts {
            for _ in 0..count {
                let pattern: String = (0..len).map(|_| rng.lowercase()).collect();
                patterns.push(pattern.as_bytes()).unwrap();
            }
        }
        partition_lengths(&patterns, Algorithm::default())
            .iter()
            .map(|lengths| lengths.start)
            .collect()
    }

    #[test]
    fn lengths_fall_into_few_classes() {
        assert_eq!(
            compute_window_lens(&[(16, 5000), (23, 5000), (41, 5000), (900, 10)]),
            [16]
        );
        assert_eq!(compute_window_lens(&[(2, 1), (40, 50_000)]), [2, 32]);
        assert_eq!(compute_window_lens(&[(3, 20), (5, 200), (8, 800)]), [3]);
        let every_length: Vec<_> = (1..200).map(|len| (len, len)).collect();
        assert!(compute_window_lens(&every_length).len() <= 4);
    }
}
