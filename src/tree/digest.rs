//! The digests of a tree's files, and the digests and tags that a manifest derives from them.

use crate::hash::digest::{Digester, Fingerprint, LEAF_LEN, LeafHashes};

const CONTEXT: &str = "rollsync 2027-01-08 tree digest v1";

/// The digest of a sequence of files.
pub(super) type ListDigest = [u8; 32];

pub(super) fn compute_list_digest(files: impl Iterator<Item = Fingerprint>) -> ListDigest {
    let mut hasher = blake3::Hasher::new_derive_key(CONTEXT);
    for file in files {
        hasher.update(&encode_fingerprint(file));
    }
    hasher.finalize().into()
}

/// Returns the 16 bits by which a file that fails a [`ListDigest`] is identified.
pub(super) fn compute_tag(file: Fingerprint) -> [u8; 2] {
    [file.digest[0], file.digest[1]]
}

pub(super) const ENCODED_FINGERPRINT_LEN: usize = 40;

pub(super) fn encode_fingerprint(file: Fingerprint) -> [u8; ENCODED_FINGERPRINT_LEN] {
    let mut bytes = [0; ENCODED_FINGERPRINT_LEN];
    bytes[..8].copy_from_slice(&file.len.to_le_bytes());
    bytes[8..].copy_from_slice(&file.digest);
    bytes
}

pub(super) fn decode_fingerprint(bytes: [u8; ENCODED_FINGERPRINT_LEN]) -> Fingerprint {
    Fingerprint {
        len: u64::from_le_bytes(std::array::from_fn(|index| bytes[index])),
        digest: std::array::from_fn(|index| bytes[8 + index]),
    }
}

/// Computes the digest of a file from pieces of any length.
pub(super) struct FileDigester {
    digester: Digester,
    /// The offset of `partial_leaf`, which is a multiple of [`LEAF_LEN`].
    leaf_offset: u64,
    partial_leaf: Vec<u8>,
}

impl FileDigester {
    pub(super) fn new() -> Self {
        Self {
            digester: Digester::new(),
            leaf_offset: 0,
            partial_leaf: Vec::new(),
        }
    }

    pub(super) fn len(&self) -> u64 {
        self.leaf_offset + self.partial_leaf.len() as u64
    }

    pub(super) fn add_bytes(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(self.missing_len().min(bytes.len()));
        self.partial_leaf.extend_from_slice(head);
        self.hash_complete_leaf();
        let (leaves, tail) = rest.split_at(rest.len() / LEAF_LEN * LEAF_LEN);
        self.hash_leaves(leaves);
        self.partial_leaf.extend_from_slice(tail);
    }

    /// Takes the same time for any `len`.
    pub(super) fn add_zeros(&mut self, len: u64) {
        let head_len = len.min(self.missing_len() as u64);
        self.pad_leaf(head_len as usize);
        self.hash_complete_leaf();
        let tail_len = (len - head_len) % LEAF_LEN as u64;
        self.leaf_offset += len - head_len - tail_len;
        self.pad_leaf(tail_len as usize);
    }

    pub(super) fn finish(mut self) -> Fingerprint {
        let last_leaf = std::mem::take(&mut self.partial_leaf);
        self.hash_leaves(&last_leaf);
        self.digester.finish(self.leaf_offset)
    }

    /// The distance to the next leaf boundary.
    fn missing_len(&self) -> usize {
        (LEAF_LEN - self.partial_leaf.len()) % LEAF_LEN
    }

    fn pad_leaf(&mut self, len: usize) {
        self.partial_leaf.resize(self.partial_leaf.len() + len, 0);
    }

    fn hash_complete_leaf(&mut self) {
        if self.partial_leaf.len() == LEAF_LEN {
            let leaf = std::mem::take(&mut self.partial_leaf);
            self.hash_leaves(&leaf);
        }
    }

    fn hash_leaves(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            let hashes = LeafHashes::from_bytes(self.leaf_offset, bytes);
            self.digester.append(&hashes);
            self.leaf_offset += bytes.len() as u64;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digest_is_independent_of_the_pieces() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..50 {
            let mut digester = FileDigester::new();
            let mut content = Vec::new();
            for _ in 0..rng.usize(..6) {
                let lens = [0, 1, 1000, LEAF_LEN - 1, LEAF_LEN, 2 * LEAF_LEN + 1];
                let mut piece = vec![0; rng.choice(lens).unwrap()];
                if rng.bool() {
                    digester.add_zeros(piece.len() as u64);
                } else {
                    rng.fill(&mut piece);
                    digester.add_bytes(&piece);
                }
                content.extend(piece);
            }
            let mut expected = Digester::new();
            expected.append(&LeafHashes::from_bytes(0, &content));
            assert_eq!(digester.finish(), expected.finish(content.len() as u64));
        }
    }
}
