//! The digests that compare and verify files. They are keyed with the session's key, so they can be
//! short.

use std::io;
use std::os::unix::fs::FileExt;

use super::source_reader::{SourceReader, ensure_len, into_io_error};
use crate::delta::ranges::split_range;
use crate::delta::remote_matcher::compute_fingerprint;
use crate::hash::digest::Fingerprint;
use crate::hash::strong::{Key, StrongSum};
use crate::sync::job_limits::LARGE_FILE_THRESHOLD;

pub(super) type Digest = [u8; 12];

const CHUNK_LEN: usize = 1024;
/// The length that a chunk's hash is truncated to.
const CHUNK_HASH_LEN: usize = 16;
/// Small files are hashed in batches of about this many bytes, while they are in the CPU cache.
const BATCH_LEN: usize = 192 << 10;

/// Returns the checksum that an item reports, in the byte order in which `xxhsum` prints it.
pub(super) fn compute_reported_checksum(reader: &SourceReader) -> io::Result<[u8; 16]> {
    let mut hasher = twox_hash::XxHash3_128::new();
    let mut buffer = vec![0; reader.status.len.min(BATCH_LEN as u64) as usize];
    for range in split_range(0..reader.status.len, BATCH_LEN as u64) {
        let bytes = &mut buffer[..(range.end - range.start) as usize];
        reader.file.read_exact_at(bytes, range.start)?;
        hasher.write(bytes);
    }
    Ok(hasher.finish_128().to_be_bytes())
}

fn hash_to_digest(bytes: &[u8]) -> Digest {
    *blake3::hash(bytes)
        .as_bytes()
        .first_chunk()
        .expect("a BLAKE3 hash has 32 bytes")
}

pub(super) fn compute_large_file_digest(key: &Key, fingerprint: Fingerprint) -> Digest {
    hash_to_digest(&[&key[..], b"L", &fingerprint.digest].concat())
}

impl SourceReader {
    /// Reads the whole file and returns its large-file digest.
    pub(super) fn compute_digest(&self, key: &Key) -> io::Result<Digest> {
        let fingerprint =
            compute_fingerprint(&self.to_random_access_input()?).map_err(into_io_error)?;
        Ok(compute_large_file_digest(key, fingerprint))
    }
}

/// Returns the digest of each small file in `bytes`, which is the concatenation of files with
/// `lens`.
///
/// One small file would leave most SIMD lanes empty, so the chunks of all files are hashed
/// together.
pub(super) fn compute_bundle_digests(key: &Key, mut bytes: &[u8], lens: &[u64]) -> Vec<Digest> {
    let files: Vec<&[u8]> = lens
        .iter()
        .map(|&len| {
            bytes
                .split_off(..len as usize)
                .expect("`bytes` contains all of `lens`")
        })
        .collect();
    let mut padded_tails = Vec::new();
    for file in &files {
        let (_, tail) = file.as_chunks::<CHUNK_LEN>();
        padded_tails.extend_from_slice(tail);
        padded_tails.resize(padded_tails.len().next_multiple_of(CHUNK_LEN), 0);
    }
    let mut padded_tails = padded_tails.chunks(CHUNK_LEN);
    let chunks: Vec<&[u8]> = files
        .iter()
        .flat_map(|file| file.chunks(CHUNK_LEN))
        .map(|chunk| {
            if chunk.len() == CHUNK_LEN {
                chunk
            } else {
                padded_tails
                    .next()
                    .expect("each short chunk has a padded copy")
            }
        })
        .collect();
    let mut chunk_hashes = StrongSum::Blake3(*key).hash_blocks(&chunks).into_iter();
    let mut digest_input = Vec::new();
    lens.iter()
        .map(|len| {
            digest_input.clear();
            digest_input.extend(key.iter().chain(b"S").chain(&len.to_le_bytes()));
            let chunk_count = len.div_ceil(CHUNK_LEN as u64) as usize;
            for hash in chunk_hashes.by_ref().take(chunk_count) {
                digest_input.extend_from_slice(&hash[..CHUNK_HASH_LEN]);
            }
            hash_to_digest(&digest_input)
        })
        .collect()
}

/// Returns the digests of files with `lens`. The callbacks take a file's index: `read_small_file`
/// fills a slice of `buffer` with its content, and `digest_large_file` returns its digest.
pub(super) fn compute_file_digests(
    key: &Key,
    lens: impl Iterator<Item = u64>,
    buffer: &mut Vec<u8>,
    mut read_small_file: impl FnMut(usize, &mut [u8]) -> io::Result<()>,
    digest_large_file: impl Fn(usize) -> io::Result<Digest>,
) -> Vec<io::Result<Digest>> {
    let mut lens = lens.peekable();
    let mut digests = Vec::new();
    while lens.peek().is_some() {
        let mut batch_indices = Vec::new();
        let mut batch_lens = Vec::new();
        let mut batch_end = 0;
        while batch_end < BATCH_LEN
            && let Some(len) = lens.next()
        {
            let index = digests.len();
            if len > LARGE_FILE_THRESHOLD {
                digests.push(digest_large_file(index));
                continue;
            }
            let result = read_small_file(
                index,
                &mut ensure_len(buffer, batch_end + len as usize)[batch_end..],
            );
            if result.is_ok() {
                batch_end += len as usize;
                batch_indices.push(index);
                batch_lens.push(len);
            }
            // A placeholder until the batch is hashed.
            digests.push(result.map(|()| Digest::default()));
        }
        for (index, digest) in
            batch_indices
                .into_iter()
                .zip(compute_bundle_digests(key, buffer, &batch_lens))
        {
            digests[index] = Ok(digest);
        }
    }
    digests
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bundle_has_the_digests_that_the_protocol_defines() {
        let key = [7; 16];
        let mut bytes = vec![0; 50_000];
        fastrand::Rng::with_seed(1).fill(&mut bytes);
        let lens = [0, 1, 1023, 1024, 1025, 0, 40_000, 2048];
        let mut rest = &bytes[..];
        let expected = lens.map(|len: u64| {
            let mut digest_input = [&key[..], b"S", &len.to_le_bytes()].concat();
            for chunk in rest.split_off(..len as usize).unwrap().chunks(1024) {
                let padded = [chunk, &vec![0; 1024 - chunk.len()]].concat();
                digest_input.extend(
                    &blake3::keyed_hash(&[key, [0; 16]].concat().try_into().unwrap(), &padded)
                        .as_bytes()[..16],
                );
            }
            blake3::hash(&digest_input).as_bytes()[..12].to_vec()
        });
        assert_eq!(
            compute_bundle_digests(&key, &bytes, &lens).concat(),
            expected.concat()
        );
    }
}
