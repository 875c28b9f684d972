//! Sends one file. Workers read and search its segments, while the calling thread computes the
//! digest, compresses and writes.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::block_matcher::{BlockMatcher, SearchCounters};
use super::block_sums::BlockSums;
use super::checksum::{ChecksumKind, Checksums, Digest};
use super::compression::Compression;
use super::input::{READ_LEN, read_file_range};
use super::token_emitter::TokenEmitter;
use super::token_encoder::TokenEncoder;
use crate::concurrency::{Queue, Workers};
use crate::delta::matches::InputSegment;
use crate::delta::ranges::split_range;
use crate::sync::source_reader::{SourceReader, file_changed_error};

/// Each segment scans about one block before its first match, so it should hold many blocks.
const SEGMENT_BLOCKS: u64 = 16;
const MIN_SEGMENT_LEN: u64 = 512 << 10;
/// A long match produces too few bytes to fill the output's buffer. It is flushed at this interval
/// in the source, so that the receiver copies while the search continues.
const FLUSH_INTERVAL: u64 = 8 << 20;
/// Protocol 29 allows blocks of 512 MiB. Longer blocks than this are not searched for, which bounds
/// the memory of a segment.
const MAX_SEARCHED_BLOCK_LEN: u32 = 1 << 20;

/// How the receiver applies the tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::sync) enum DeltaMode {
    /// It writes a new file.
    Normal,
    /// It overwrites the basis from the start.
    InPlace,
    /// It keeps the basis and appends to it. With `verifies_prefix`, the digest covers the basis.
    Append { verifies_prefix: bool },
}

/// The result of [`DeltaEncoder::send_file`].
#[derive(Debug)]
pub(in crate::sync) struct SentFile {
    /// The number of bytes sent as literals, before compression.
    pub literal_len: u64,
    /// Why the source could not be read consistently. The receiver then got a wrong digest.
    pub failure: Option<io::Error>,
}

/// Why the tokens of a file ended early.
enum SendError {
    /// The session can continue.
    Source(io::Error),
    /// The output or the progress callback failed.
    Abort(io::Error),
}

/// The sender's state for one session.
pub(in crate::sync) struct DeltaEncoder {
    checksums: Checksums,
    tokens: TokenEncoder,
    counters: SearchCounters,
    matched_block_count: u64,
    literal_len: u64,
}

impl DeltaEncoder {
    pub(in crate::sync) fn new(checksums: Checksums, compression: Compression) -> Self {
        let tokens = TokenEncoder::new(compression, checksums.version);
        Self {
            checksums,
            tokens,
            counters: SearchCounters::default(),
            matched_block_count: 0,
            literal_len: 0,
        }
    }

    /// Returns the totals of the files sent so far, as the line of `--debug=deltasum`.
    pub(in crate::sync) fn format_totals(&self) -> String {
        format!(
            "total: matches={}  hash_hits={}  false_alarms={} data={}",
            self.matched_block_count,
            self.counters.hit_count.load(Relaxed),
            self.counters.false_hit_count.load(Relaxed),
            self.literal_len
        )
    }

    /// Writes the tokens that build `source` from the basis of `sums`, the end token and the
    /// digest. `on_progress` receives the offset reached, after each segment. After an error, which
    /// comes from `output` or `on_progress`, the session cannot continue.
    pub(in crate::sync) fn send_file(
        &mut self,
        source: &SourceReader,
        sums: &BlockSums,
        mode: DeltaMode,
        output: &mut dyn Write,
        on_progress: &mut dyn FnMut(u64) -> io::Result<()>,
    ) -> io::Result<SentFile> {
        let source_len = source.status.len;
        let has_digest = self.checksums.kind != ChecksumKind::None;
        // Detecting a change of the source needs a digest, even if the receiver gets none.
        let mut checksums = self.checksums;
        if !has_digest {
            checksums.kind = ChecksumKind::Xxh128;
        }
        let (token_start, digest_start) = match mode {
            DeltaMode::Normal | DeltaMode::InPlace => (0, 0),
            DeltaMode::Append { verifies_prefix } => {
                let prefix_len = sums.header().basis_len().min(source_len);
                (prefix_len, if verifies_prefix { 0 } else { prefix_len })
            }
        };
        let can_match = has_digest
            && matches!(mode, DeltaMode::Normal | DeltaMode::InPlace)
            && !sums.is_empty()
            && sums.header().block_len() <= MAX_SEARCHED_BLOCK_LEN;
        let matcher =
            can_match.then(|| BlockMatcher::new(sums, checksums, mode == DeltaMode::InPlace));

        let file = &source.file;
        let mut digest = checksums.start_digest();
        let prefix_result =
            split_range(digest_start..token_start, READ_LEN).try_for_each(|range| {
                (digest.update_from_file(file, range.clone())).map_err(SendError::Source)?;
                on_progress(range.end).map_err(SendError::Abort)
            });
        let mut emitter = TokenEmitter {
            tokens: &mut self.tokens,
            output,
            digest: &mut digest,
            source_len,
            emitted_len: token_start,
            literal_len: 0,
            next_block: Some(0),
        };
        let result = prefix_result.and_then(|()| {
            emit_file(
                file,
                matcher.as_ref(),
                &self.counters,
                &mut emitter,
                on_progress,
            )
        });
        let literal_len = emitter.literal_len;
        self.literal_len += literal_len;
        if let Some(matcher) = &matcher {
            let matched_len = emitter.emitted_len.saturating_sub(literal_len);
            self.matched_block_count += matched_len.div_ceil(matcher.block_len() as u64);
        }
        let digest = digest.finish();
        let failure = match result {
            Ok(()) => check_unmodified(source, digest_start..source_len, checksums, digest).err(),
            Err(SendError::Source(error)) => Some(error),
            Err(SendError::Abort(error)) => return Err(error),
        };

        let mut sent_digest = if has_digest { digest } else { Digest::NONE };
        if failure.is_some() {
            sent_digest = sent_digest.to_mismatching();
        }
        self.tokens.write_end(output)?;
        output.write_all(sent_digest.as_bytes())?;
        Ok(SentFile {
            literal_len,
            failure,
        })
    }
}

/// Emits `file` from `emitter.emitted_len` on. Without a `matcher`, all of it is literal.
fn emit_file(
    file: &File,
    matcher: Option<&BlockMatcher>,
    counters: &SearchCounters,
    emitter: &mut TokenEmitter,
    on_progress: &mut dyn FnMut(u64) -> io::Result<()>,
) -> Result<(), SendError> {
    let source_len = emitter.source_len;
    let lookahead_len = matcher.map_or(0, |matcher| matcher.block_len() as u64);
    let segment_len = matcher.map_or(READ_LEN, |_| {
        MIN_SEGMENT_LEN.max(SEGMENT_BLOCKS * lookahead_len)
    });
    let jobs = split_range(emitter.emitted_len..source_len, segment_len).map(|range| {
        move || {
            let end = source_len.min(range.end + lookahead_len);
            let bytes = read_file_range(file, range.start..end)?;
            let matches =
                matcher.map(|matcher| matcher.find_matches(to_segment(&bytes, &range), counters));
            Ok((range, bytes, matches.unwrap_or_default()))
        }
    });
    Workers::scope(Some(source_len - emitter.emitted_len), |workers| {
        Queue::new(workers, (segment_len + lookahead_len) as usize).run_jobs(jobs, |result| {
            let (range, bytes, matches) = result.map_err(SendError::Source)?;
            let segment = to_segment(&bytes, &range);
            let mut emit_segment = || {
                let Some(matcher) = matcher else {
                    return emitter.emit_literal_until(segment, segment.scan_len);
                };
                emitter.emit_segment(matcher, segment, &matches)?;
                if range.start / FLUSH_INTERVAL < range.end / FLUSH_INTERVAL {
                    emitter.tokens.flush_blocks(emitter.output)?;
                }
                Ok(())
            };
            emit_segment()
                .and_then(|()| on_progress(range.end))
                .map_err(SendError::Abort)
        })
    })
}

/// `bytes` holds `range` of the source, and its look-ahead.
fn to_segment<'a>(bytes: &'a [u8], range: &Range<u64>) -> InputSegment<'a> {
    InputSegment {
        bytes,
        offset: range.start,
        scan_len: (range.end - range.start) as usize,
    }
}

/// Fails unless `digest`, which was computed from `range` of `source`, describes one instant.
fn check_unmodified(
    source: &SourceReader,
    range: Range<u64>,
    checksums: Checksums,
    digest: Digest,
) -> io::Result<()> {
    let reread_matches = || {
        let mut reread_digest = checksums.start_digest();
        reread_digest.update_from_file(&source.file, range)?;
        Ok(reread_digest.finish() == digest)
    };
    if source.is_unmodified(reread_matches)? {
        Ok(())
    } else {
        Err(file_changed_error())
    }
}
