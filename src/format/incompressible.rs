//! Recognises encrypted and already compressed data, in a fraction of the time that zstd takes to
//! find no saving in it.
//!
//! zstd gains from frequent byte values and from repeated strings, so a sample is tested for both.
//! The result affects only the size of the output.

/// zstd's block length. Each block has its own Huffman code, so each region is tested separately.
const REGION_LEN: usize = 128 << 10;
/// The distance between sampled words. It is prime, so the samples cover every field of fixed-length
/// records, and short enough to find each block of padding in a tar file.
const SAMPLE_STRIDE: usize = 503;
/// The probability that two sampled bytes are equal may be this many times that of random bytes.
/// The entropy is then at least 7.93 bits, and zstd uses a Huffman code only below 7.88.
const MAX_COLLISION_RATIO: f64 = 1.05;
/// An arbitrary value. The words that follow it are sampled too, so both copies of a repeated
/// string have the same samples, at any distance.
const ANCHOR_BYTE: u8 = 0xb5;
/// The table of sampled strings has one slot for each anchor of a 1 MiB frame, on average.
const SLOT_BITS: u32 = 12;
/// An odd number near 2^32 divided by the golden ratio.
const HASH_MULTIPLIER: u32 = 0x9e37_79b1;

type Word = [u8; 8];

/// Returns true if the samples of `bytes` look random. Input shorter than [`REGION_LEN`] has too few
/// samples, and gives false.
pub(crate) fn is_incompressible(bytes: &[u8]) -> bool {
    let Some(last_start) = bytes.len().checked_sub(REGION_LEN) else {
        return false;
    };
    let mut regions = (0..bytes.len())
        .step_by(REGION_LEN)
        .map(|start| &bytes[start.min(last_start)..][..REGION_LEN]);
    // The sequential pass is first, because it brings the samples into the cache.
    !has_repeated_string(bytes) && regions.all(has_uniform_bytes)
}

fn sample_words(bytes: &[u8]) -> impl Iterator<Item = &Word> {
    bytes.chunks(SAMPLE_STRIDE).filter_map(<[u8]>::first_chunk)
}

fn has_uniform_bytes(region: &[u8]) -> bool {
    let mut counts = [0_u32; 256];
    for &byte in sample_words(region).flatten() {
        counts[usize::from(byte)] += 1;
    }
    let count_pairs = |count: u32| f64::from(count * count.saturating_sub(1));
    let equal_pair_count: f64 = counts.into_iter().map(count_pairs).sum();
    256.0 * equal_pair_count <= MAX_COLLISION_RATIO * count_pairs(counts.iter().sum())
}

/// Compares the first four bytes of each sampled word, which is the shortest match that zstd looks
/// for. Four zeros count as a repetition too.
fn has_repeated_string(bytes: &[u8]) -> bool {
    let anchored_words = memchr::memchr_iter(ANCHOR_BYTE, bytes)
        .map(|index| index + 1)
        // `sample_words` yields the words at multiples of the stride.
        .filter(|index| index % SAMPLE_STRIDE != 0)
        .filter_map(|index| bytes[index..].first_chunk());
    let mut slots = [0_u32; 1 << SLOT_BITS];
    let mut words = anchored_words.chain(sample_words(bytes));
    words.any(|word| {
        let hash = (u64::from_le_bytes(*word) as u32).wrapping_mul(HASH_MULTIPLIER);
        let slot = &mut slots[(hash >> (32 - SLOT_BITS)) as usize];
        hash == 0 || std::mem::replace(slot, hash) == hash
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEN: usize = (1 << 20) - 7;

    fn generate_random_bytes(rng: &mut fastrand::Rng, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        rng.fill(&mut bytes);
        bytes
    }

    #[test]
    fn random_bytes_are_incompressible_from_the_length_of_one_region() {
        let mut rng = fastrand::Rng::with_seed(1);
        for len in [0, 1, REGION_LEN - 1, REGION_LEN, REGION_LEN + 1, LEN] {
            let results = (0..20).map(|_| is_incompressible(&generate_random_bytes(&mut rng, len)));
            let count = results.filter(|&result| result).count();
            // Two samples are sometimes equal by chance.
            let expected_range = if len < REGION_LEN { 0..=0 } else { 18..=20 };
            assert!(expected_range.contains(&count), "{count} for {len} bytes");
        }
    }

    #[test]
    fn small_savings_in_random_bytes_are_detected() {
        type Edit = fn(&mut [u8], &mut fastrand::Rng);
        let edits: [(&str, Edit); 6] = [
            ("a repeated string", |bytes, rng| {
                let start = rng.usize(..LEN / 2);
                bytes.copy_within(start..start + 4096, rng.usize(LEN / 2 + 4096..LEN - 4096));
            }),
            ("a tar file's padding", |bytes, rng| {
                bytes[rng.usize(..LEN - 512)..][..512].fill(0);
            }),
            ("hexadecimal digits", |bytes, rng| {
                bytes[rng.usize(..LEN - 16_384)..][..16_384].fill_with(|| rng.digit(16) as u8);
            }),
            ("a final part with 7 bits in each byte", |bytes, rng| {
                bytes[LEN - 50_000..].fill_with(|| rng.u8(..128));
            }),
            ("a counter as the nonce of each record", |bytes, rng| {
                let counters = rng.u64(..1 << 63)..;
                for (record, counter) in bytes.as_chunks_mut::<248>().0.iter_mut().zip(counters) {
                    record[..8].copy_from_slice(&counter.to_be_bytes());
                }
            }),
            ("one field of each record", |bytes, rng| {
                for record in bytes.as_chunks_mut::<256>().0 {
                    record[100..132].fill_with(|| rng.digit(10) as u8);
                }
            }),
        ];
        let mut rng = fastrand::Rng::with_seed(2);
        for (name, apply_edit) in edits {
            for _ in 0..20 {
                let mut bytes = generate_random_bytes(&mut rng, LEN);
                apply_edit(&mut bytes, &mut rng);
                assert!(!is_incompressible(&bytes), "{name}");
            }
        }
    }
}
