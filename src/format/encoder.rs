//! Writes a signature or delta in either format.

use super::stream::Writer;
use super::types::Format;
use super::{librsync, native};
use crate::concurrency::Workers;
use crate::delta::{Op, OpMerger, Signature, Tally};
use crate::error::Result;
use crate::fs::Sink;
use crate::hash::digest::Fingerprint;

/// Progress is reported at most once per this many bytes of the new file.
const PROGRESS_INTERVAL: u64 = 1 << 20;

pub(crate) fn write_signature(signature: &Signature, sink: &mut Sink) -> Result<()> {
    let mut writer = Writer::new(sink);
    match signature.format() {
        Format::Native => native::write_signature(signature, &mut writer)?,
        Format::Librsync => librsync::write_signature(signature, &mut writer)?,
    }
    writer.flush()
}

/// The format of a delta to be written, with its parameters.
pub(crate) enum DeltaEncoding {
    Native { old_len: u64, compress_level: u8 },
    Librsync,
}

/// Writes the operations that `generate_ops` emits as a delta. For a native delta, `generate_ops`
/// must return the fingerprint of the new file. `new_len` is used only for progress reports.
pub(crate) fn write_delta(
    encoding: DeltaEncoding,
    sink: &mut Sink,
    workers: &Workers,
    new_len: Option<u64>,
    generate_ops: impl FnOnce(&mut dyn FnMut(Op) -> Result<()>) -> Result<Option<Fingerprint>>,
) -> Result<Tally> {
    let mut writer = Writer::new(sink);
    let mut tally = Tally::default();
    let mut native_writer = match encoding {
        DeltaEncoding::Native {
            old_len,
            compress_level,
        } => Some(native::DeltaWriter::start(
            &mut writer,
            workers,
            old_len,
            compress_level,
        )?),
        DeltaEncoding::Librsync => {
            librsync::start_delta(&mut writer)?;
            None
        }
    };
    let mut write_op = |writer: &mut Writer, op: Op| {
        tally.add_op(op);
        match &mut native_writer {
            Some(native_writer) => native_writer.write_op(writer, op),
            None => librsync::write_op(writer, op),
        }
    };
    let mut merger = OpMerger::default();
    let mut position = 0;
    let fingerprint = generate_ops(&mut |op| {
        let end = position + op.output_len();
        if position / PROGRESS_INTERVAL != end / PROGRESS_INTERVAL {
            writer.report_progress(end, new_len);
        }
        position = end;
        merger.push(op, |op| write_op(&mut writer, op))
    })?;
    merger.flush(|op| write_op(&mut writer, op))?;
    match native_writer {
        Some(native_writer) => {
            let fingerprint = fingerprint.expect("a native delta requires a fingerprint");
            native_writer.finish(&mut writer, fingerprint)?;
        }
        None => librsync::end_delta(&mut writer)?,
    }
    writer.flush()?;
    Ok(tally)
}
