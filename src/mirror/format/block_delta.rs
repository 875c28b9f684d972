//! The operations of a delta block, which build a block's content from its base.
//!
//! All operation headers precede all literals, because each group compresses better by itself.

use std::ops::Range;

use crate::concurrency::Workers;
use crate::delta::diff::{DiffInput, MIN_BLOCK_LEN, compare_files};
use crate::delta::ranges::{find_gaps, sum_lengths};
use crate::delta::{Op, OpMerger};
use crate::format::fields::{decode_zigzag, encode_zigzag, read_bytes, read_varint, write_varint};

/// A base and its delta may be this much longer, in percent, than the block stored by itself. That
/// bounds both what a pull reads, and what a prune must keep for a version.
pub(crate) const MAX_DELTA_OVERHEAD_PERCENT: usize = 35;
/// The lowest bit of an operation's first varint. The other bits are its length.
const COPY_FLAG: u64 = 1;

pub(crate) struct BlockDelta {
    pub(crate) operations: Vec<u8>,
    /// The number of bytes of the base that no operation copies.
    pub(crate) unused_base_len: usize,
}

#[derive(Default)]
struct DeltaWriter {
    headers: Vec<u8>,
    literals: Vec<u8>,
    copied_ranges: Vec<Range<u64>>,
    /// Where a copy would start if it continued the previous one past the literals between them.
    expected_offset: u64,
}

impl DeltaWriter {
    fn write_op(&mut self, op: Op) {
        match op {
            Op::Copy { offset, len } => {
                let distance = offset as i64 - self.expected_offset as i64;
                write_varint(&mut self.headers, len << 1 | COPY_FLAG);
                write_varint(&mut self.headers, encode_zigzag(distance));
                self.copied_ranges.push(offset..offset + len);
                self.expected_offset = offset;
            }
            Op::Literal(bytes) => {
                write_varint(&mut self.headers, (bytes.len() as u64) << 1);
                self.literals.extend_from_slice(bytes);
            }
            Op::Add { .. } | Op::Zeros(_) => unreachable!("only a native diff has {op:?}"),
        }
        self.expected_offset += op.output_len();
    }
}

/// Computes the operations that build `content` from `base`, on the calling thread.
pub(crate) fn create_block_delta(base: &[u8], content: &[u8]) -> BlockDelta {
    let input = DiffInput {
        old: base,
        new: content,
        old_holes: &[],
        new_holes: &[],
        is_native: false,
        min_block_len: MIN_BLOCK_LEN,
    };
    let mut writer = DeltaWriter::default();
    let mut write_op = |op: Op| {
        writer.write_op(op);
        Ok(())
    };
    let mut merger = OpMerger::default();
    Workers::scope(Some(0), |workers| {
        compare_files(input, workers, &mut |_| {})
            .generate_ops(workers, &mut |op| merger.push(op, &mut write_op))
    })
    .and_then(|_| merger.flush(&mut write_op))
    .expect("write_op cannot fail");

    let mut operations = Vec::new();
    write_varint(&mut operations, writer.headers.len() as u64);
    operations.extend(writer.headers.iter().chain(&writer.literals));
    writer.copied_ranges.sort_by_key(|range| range.start);
    let unused_ranges = find_gaps(0..base.len() as u64, writer.copied_ranges);
    BlockDelta {
        operations,
        unused_base_len: sum_lengths(&unused_ranges) as usize,
    }
}

/// Fills `output` from `base` and `operations`. Returns `None` if they are malformed, or produce
/// another length.
pub(crate) fn apply_block_delta(
    base: &[u8],
    operations: &[u8],
    mut output: &mut [u8],
) -> Option<()> {
    let mut literals = operations;
    let headers_len = read_varint(&mut literals).ok()?;
    let mut headers = read_bytes(&mut literals, headers_len).ok()?;
    let mut offset = 0_usize;
    while !headers.is_empty() {
        let header = read_varint(&mut headers).ok()?;
        let len = usize::try_from(header >> 1).ok()?;
        let source = if header & COPY_FLAG == 0 {
            literals.split_off(..len)?
        } else {
            let distance = decode_zigzag(read_varint(&mut headers).ok()?);
            offset = offset.checked_add_signed(distance.try_into().ok()?)?;
            base.get(offset..)?.get(..len)?
        };
        output.split_off_mut(..len)?.copy_from_slice(source);
        offset += len;
    }
    (output.is_empty() && literals.is_empty()).then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operations_have_their_specified_encoding() {
        // Copy 2 bytes from offset 1, insert "XY", copy 1 byte at the expected offset, and 1 before.
        let operations = [7, 5, 2, 4, 3, 0, 3, 11, b'X', b'Y'];
        let mut output = [0; 6];
        assert_eq!(
            apply_block_delta(b"abcdef", &operations, &mut output),
            Some(())
        );
        assert_eq!(&output, b"bcXYfa");
    }

    #[test]
    fn random_edits_round_trip_and_mutations_do_not_panic() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let alphabet_len = rng.u8(1..);
            let base: Vec<u8> = (0..rng.usize(1..20_000))
                .map(|_| rng.u8(..alphabet_len))
                .collect();
            let mut content = base.clone();
            for _ in 0..rng.usize(..6) {
                let start = rng.usize(..=content.len());
                let end = content.len().min(start + rng.usize(..300));
                content.splice(start..end, vec![rng.u8(..); rng.usize(1..300)]);
            }
            let mut delta = create_block_delta(&base, &content);
            let mut output = vec![0; content.len()];
            assert_eq!(
                apply_block_delta(&base, &delta.operations, &mut output),
                Some(())
            );
            assert_eq!(output, content);
            assert!(delta.operations.len() < 2500, "{}", delta.operations.len());

            let index = rng.usize(..delta.operations.len());
            delta.operations[index] = rng.u8(..);
            apply_block_delta(&base, &delta.operations, &mut output);
        }
    }
}
