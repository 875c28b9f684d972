//! Fixed-string search: the library, the command, and differential tests against grep.

mod command;
mod encodings;
mod files;
mod grep;
mod library;
mod regressions;

/// The length of the segments into which a search splits a large input.
const SEGMENT_LEN: usize = 256 << 10;

/// Concatenates random symbols of `alphabet`. Their number is drawn from `lengths`.
fn generate_text(
    rng: &mut fastrand::Rng,
    alphabet: &[&[u8]],
    lengths: std::ops::RangeInclusive<usize>,
) -> Vec<u8> {
    let symbols = (0..rng.usize(lengths)).map(|_| alphabet[rng.usize(..alphabet.len())]);
    symbols.flatten().copied().collect()
}

/// Returns the number of random cases to run: `PROPTEST_CASES`, or else `default_count`.
fn get_case_count(default_count: u64) -> u64 {
    let requested = std::env::var("PROPTEST_CASES").ok();
    requested
        .and_then(|count| count.parse().ok())
        .unwrap_or(default_count)
}
