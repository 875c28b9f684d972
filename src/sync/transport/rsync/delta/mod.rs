//! The part of rsync's protocol that carries one file: block checksums, tokens and the digest.
//!
//! The receiver describes its old file, the basis, with a [`SumHeader`] and a weak and a strong sum
//! for each block. The sender answers with tokens, each a literal or a reference to blocks, then an
//! end token and the [`Digest`] of the whole file. All integers are little-endian.

mod block_matcher;
mod block_sums;
mod checksum;
mod compression;
mod compressor;
mod decompressor;
mod encoder;
mod input;
mod sum_header;
mod token_decoder;
mod token_emitter;
mod token_encoder;

pub(in crate::sync) use block_sums::{BlockSums, write_block_sums};
pub(in crate::sync) use checksum::{ChecksumKind, Checksums, Digest, FileDigest};
pub(in crate::sync) use compression::{Compression, CompressionKind};
pub(in crate::sync) use encoder::{DeltaEncoder, DeltaMode};
pub(in crate::sync) use sum_header::{SumHeader, select_block_len};
pub(in crate::sync) use token_decoder::{Token, TokenDecoder};

#[cfg(test)]
mod tests;
