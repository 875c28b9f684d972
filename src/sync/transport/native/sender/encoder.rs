//! Encodes matches, and the literal bytes between them, as compressed frames of delta operations.

use std::time::Instant;

use super::compress_level::LevelController;
use super::frame_builder::{EncodedFrame, FrameBuilder, LiteralMode, Segment};
use crate::concurrency::{ObjectPool, Queue, Workers, get_thread_count};
use crate::delta::Match;
use crate::delta::ranges::split_range;
use crate::delta::remote_matcher::Matches;
use crate::format::frame::Frame;
use crate::fs::RandomAccessInput;
use crate::hash::digest::{Digester, Fingerprint, LEAF_LEN};
use crate::sync::error::Error;
use crate::sync::options::Options;
use crate::sync::transport::native::messages::{MAX_MASKED_COPY_LEN, Message};
use crate::sync::transport::native::session::Session;

const MAX_SEGMENTS_PER_FRAME: usize = 1 << 16;
const MAX_FRAME_LITERAL_LEN: u64 = 1 << 20;
/// This many bytes of a masked match count as one literal byte. Even if all of them are addresses,
/// a frame stays within the format's limit of 8 MiB.
const MASKED_BYTES_PER_LITERAL: u64 = 6;

pub(super) struct Encoder {
    levels: LevelController,
    /// A frame ends once it has this many literal bytes.
    frame_literal_len: u64,
    builders: ObjectPool<FrameBuilder>,
    frames: ObjectPool<EncodedFrame>,
}

pub(super) enum EncodeError {
    Read(crate::Error),
    Send(Error),
}

impl Encoder {
    pub(super) fn new(options: &Options) -> Self {
        // An interruption loses the current frame, so under `--bwlimit` a frame takes about 0.25 s.
        let frame_literal_len = options
            .bandwidth
            .map_or(u64::MAX, |rate| rate / 4)
            .clamp(1, MAX_FRAME_LITERAL_LEN)
            .next_multiple_of(LEAF_LEN as u64);
        Self {
            levels: LevelController::new(options, get_thread_count()),
            frame_literal_len,
            builders: ObjectPool::default(),
            frames: ObjectPool::default(),
        }
    }

    /// Calls `on_frame` with each frame of the delta for `input`. With `needs_fingerprint`, also
    /// returns the fingerprint of `input`; this requires that all `matches` are holes.
    pub(super) fn encode(
        &self,
        input: &RandomAccessInput,
        matches: &Matches,
        needs_fingerprint: bool,
        mut on_frame: impl FnMut(EncodedFrame) -> Result<(), Error>,
    ) -> Result<Option<Fingerprint>, EncodeError> {
        let mut digester = needs_fingerprint.then(Digester::new);
        let mode = if needs_fingerprint {
            LiteralMode::Hashed
        } else if let Some(architecture) = matches.architecture {
            LiteralMode::Masked(architecture)
        } else {
            LiteralMode::Plain
        };
        let bytes_to_read = if input.as_slice().is_some() {
            0
        } else {
            input.len() - matches.exact.iter().map(|matched| matched.len).sum::<u64>()
        };
        let tasks = self
            .split_into_frames(input.len(), matches)
            .map(|segments| {
                move || self.encode_frame(input, segments, mode, self.levels.select_level())
            });
        Workers::scope(Some(bytes_to_read), |workers| {
            Queue::new(workers, 3 * self.frame_literal_len as usize).run_jobs(tasks, |result| {
                let frame = result.map_err(EncodeError::Read)?;
                if let Some(digester) = &mut digester {
                    for leaves in &frame.literal_leaves {
                        digester.append(leaves);
                    }
                }
                on_frame(frame).map_err(EncodeError::Send)
            })
        })?;
        Ok(digester.map(|digester| digester.finish(input.len())))
    }

    /// Returns the frames of the delta for `input`, which must be in memory.
    pub(super) fn encode_to_memory(
        &self,
        input: &RandomAccessInput,
        matches: &Matches,
    ) -> Vec<EncodedFrame> {
        let mut frames = Vec::new();
        let result = self.encode(input, matches, false, |frame| {
            frames.push(frame);
            Ok(())
        });
        assert!(result.is_ok(), "encoding from and to memory cannot fail");
        frames
    }

    /// Sends `frame`, and measures the link for the level of later frames.
    pub(super) fn send_frame(&self, session: &Session, frame: EncodedFrame) -> Result<(), Error> {
        let start = Instant::now();
        if let Some(architecture) = frame.architecture {
            session.send_with(
                &Message::Addresses(architecture),
                &frame.addresses.payload_parts(),
            )?;
        }
        session.send_with(&Message::Operations, &frame.operations.payload_parts())?;
        self.levels.record_send(
            frame.addresses.len() + frame.operations.len(),
            get_payload_len(&frame.addresses) + get_payload_len(&frame.operations),
            start.elapsed(),
        );
        self.frames.put(frame);
        Ok(())
    }

    /// Returns the length of a frame that contains only `literal`, at the level of a fast link.
    pub(super) fn compute_compressed_len(&self, literal: &[u8]) -> usize {
        let segments = vec![Segment::Literal(0..literal.len() as u64)];
        let input = RandomAccessInput::from_bytes(literal);
        let level = self.levels.base_level();
        let Ok(frame) = self.encode_frame(&input, segments, LiteralMode::Plain, level) else {
            return literal.len();
        };
        let compressed_len = get_payload_len(&frame.operations);
        self.frames.put(frame);
        compressed_len
    }

    /// Returns the segments of each frame. Together they cover `0..input_len`.
    fn split_into_frames(
        &self,
        input_len: u64,
        matches: &Matches,
    ) -> impl Iterator<Item = Vec<Segment>> {
        let max_masked_len = MAX_MASKED_COPY_LEN.min(self.frame_literal_len);
        let mut exact_matches = matches.exact.iter().copied().peekable();
        let mut masked_matches = (matches.masked.iter())
            .flat_map(move |matched| {
                split_range(matched.range(), max_masked_len).map(|range| matched.clip_to(range))
            })
            .peekable();
        let mut offset = 0;
        let mut next_segment = move || {
            let get_start = |matched: Option<&Match>| matched.map_or(input_len, |next| next.start);
            let gap_end = get_start(exact_matches.peek()).min(get_start(masked_matches.peek()));
            let start = offset;
            if start < gap_end {
                offset = gap_end.min(start + self.frame_literal_len);
                Some((Segment::Literal(start..offset), offset - start))
            } else if let Some(matched) = exact_matches.next_if(|next| next.start == start) {
                offset = matched.end();
                Some((Segment::Match(matched), 0))
            } else {
                let matched = masked_matches.next()?;
                offset = matched.end();
                let literal_len = matched.len.div_ceil(MASKED_BYTES_PER_LITERAL);
                Some((
                    Segment::MaskedMatch(matched, matches.architecture?),
                    literal_len,
                ))
            }
        };
        std::iter::from_fn(move || {
            let mut segments = Vec::new();
            let mut total_literal_len = 0;
            while total_literal_len < self.frame_literal_len
                && segments.len() < MAX_SEGMENTS_PER_FRAME
                && let Some((segment, literal_len)) = next_segment()
            {
                total_literal_len += literal_len;
                segments.push(segment);
            }
            (!segments.is_empty()).then_some(segments)
        })
    }

    fn encode_frame(
        &self,
        input: &RandomAccessInput,
        segments: Vec<Segment>,
        mode: LiteralMode,
        compress_level: u8,
    ) -> crate::Result<EncodedFrame> {
        let mut frame = self.frames.take().unwrap_or_default();
        self.builders.with_object(|builder| {
            let builder = builder.get_or_insert_default();
            builder.build_frame(&mut frame, input, segments, mode, compress_level)
        })?;
        Ok(frame)
    }
}

fn get_payload_len(frame: &Frame) -> usize {
    frame.payload_parts().iter().map(|part| part.len()).sum()
}
