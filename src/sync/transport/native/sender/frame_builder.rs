//! Turns ranges of a source file into one frame of delta operations.

use std::ops::Range;

use zstd::zstd_safe::CCtx;

use crate::delta::remote_matcher::{Architecture, MaskingReader};
use crate::delta::{Match, Op};
use crate::format::frame::{Cursor, Frame};
use crate::fs::RandomAccessInput;
use crate::hash::digest::LeafHashes;
use crate::sync::transport::native::messages::MASKED_BASIS_OFFSET;

/// A range of the source file.
pub(super) enum Segment {
    Match(Match),
    /// Equals the basis once the addresses of both are masked.
    MaskedMatch(Match, Architecture),
    Literal(Range<u64>),
}

/// The attachments of an `Operations` message, and of the `Addresses` message before it.
#[derive(Default)]
pub(super) struct EncodedFrame {
    pub(super) operations: Frame,
    /// Set if `operations` is masked, and only then is `addresses` sent.
    pub(super) architecture: Option<Architecture>,
    pub(super) addresses: Frame,
    /// The hash leaves of the literals, for [`LiteralMode::Hashed`].
    pub(super) literal_leaves: Vec<LeafHashes>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum LiteralMode {
    Plain,
    /// Literals are also hashed. They must start at leaf boundaries.
    Hashed,
    /// The addresses in literals are masked.
    Masked(Architecture),
}

/// One worker's reusable state.
#[derive(Default)]
pub(super) struct FrameBuilder {
    compressor: Option<CCtx<'static>>,
    read_buffer: Vec<u8>,
    masking_reader: MaskingReader,
    addresses: Vec<u8>,
}

impl FrameBuilder {
    /// Replaces the content of `frame` with consecutive `segments` of `input`.
    pub(super) fn build_frame(
        &mut self,
        frame: &mut EncodedFrame,
        input: &RandomAccessInput,
        segments: Vec<Segment>,
        mode: LiteralMode,
        compress_level: u8,
    ) -> crate::Result<()> {
        frame.operations.clear();
        frame.addresses.clear();
        frame.literal_leaves.clear();
        frame.architecture = None;
        self.addresses.clear();
        let mut cursor = Cursor::default();
        let mut push_op = |op: Op| {
            if op.output_len() > 0 {
                frame.operations.push(op, &mut cursor);
            }
        };
        for segment in segments {
            match segment {
                Segment::Match(matched) => push_op(matched.to_op()),
                Segment::MaskedMatch(matched, architecture) => {
                    frame.architecture = Some(architecture);
                    let mut range =
                        self.masking_reader
                            .read_range(input, architecture, matched.range())?;
                    let inner = range.unmask_partial_fields();
                    let start = matched.start + inner.start as u64;
                    let mut copy = matched.clip_to(start..start + inner.len() as u64);
                    copy.old_offset = copy.old_offset.map(|offset| MASKED_BASIS_OFFSET + offset);
                    push_op(Op::Literal(&range.original[..inner.start]));
                    push_op(copy.to_op());
                    push_op(Op::Literal(&range.original[inner.end..]));
                    architecture.extract_addresses(
                        &range.original[inner.clone()],
                        &range.masked[inner],
                        start,
                        &mut self.addresses,
                    );
                }
                Segment::Literal(range) if let LiteralMode::Masked(architecture) = mode => {
                    frame.architecture = Some(architecture);
                    let start = range.start;
                    let mut range = self.masking_reader.read_range(input, architecture, range)?;
                    range.unmask_partial_fields();
                    push_op(Op::Literal(range.masked));
                    architecture.extract_addresses(
                        range.original,
                        range.masked,
                        start,
                        &mut self.addresses,
                    );
                }
                Segment::Literal(range) => {
                    let start = range.start;
                    let bytes = input.read_range(range, &mut self.read_buffer)?;
                    if mode == LiteralMode::Hashed {
                        let leaves = LeafHashes::from_bytes(start, bytes);
                        frame.literal_leaves.push(leaves);
                    }
                    push_op(Op::Literal(bytes));
                }
            }
        }
        frame
            .operations
            .compress(&mut self.compressor, compress_level);
        if !self.addresses.is_empty() {
            let literal = Op::Literal(&self.addresses);
            frame.addresses.push(literal, &mut Cursor::default());
        }
        frame
            .addresses
            .compress(&mut self.compressor, compress_level);
        Ok(())
    }
}
