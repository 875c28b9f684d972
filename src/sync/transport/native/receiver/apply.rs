//! Builds a job's files from the sender's operations, and verifies each against its digest.

use std::io;

use super::basis::{JobBasis, load_bundle_bases};
use super::job::{OpenJob, apply_file_result};
use super::operations::{OperationStream, StreamEvent};
use super::unmasker::UnmaskedOp;
use crate::concurrency::Workers;
use crate::delta::{Op, Patcher};
use crate::error::ErrorKind;
use crate::fs::{OutputFile, PatchSink, RandomAccessInput};
use crate::sync::context::SessionContext;
use crate::sync::digest;
use crate::sync::error::{Error, IoContext, IoError};
use crate::sync::job_limits::MAX_BUNDLE_LEN;
use crate::sync::receiver::{DestinationWriter, FinishedJob, Job, Transfer, TransferError};

pub(super) fn apply_operations(
    writer: &DestinationWriter,
    open: OpenJob,
    mut stream: OperationStream,
) -> Result<FinishedJob, Error> {
    let file_count = open.job.transfers.len();
    if stream.file_lens.len() != file_count {
        return Err(Error::protocol(format_args!(
            "job {} has {file_count} files, but its Start message has {} lengths",
            open.id,
            stream.file_lens.len()
        )));
    }
    match open.basis {
        JobBasis::Bundle(cached) => {
            let bases = load_bundle_bases(writer, &open.job, cached);
            let finished = build_bundle(writer, open.job, &bases, stream)?;
            writer.context().buffers.put(bases);
            Ok(finished)
        }
        JobBasis::Large { data, mut resumed } => Ok(FinishedJob::from_job(open.job, |transfer| {
            writer.transfers().run_transfer(transfer, |transfer| {
                let trusted_len = transfer.trusted_len(writer.context().options);
                transfer.target.metadata.len = stream.file_lens[0].saturating_add(trusted_len);
                if transfer.has_source_shrunk() {
                    return Err(TransferError::Changed);
                }
                writer
                    .files()
                    .write_file(transfer, resumed.take(), |file, transfer| {
                        writer
                            .transfers()
                            .keep_prefix(file, transfer, trusted_len)?;
                        build_large_file(
                            writer.context().session,
                            transfer,
                            &data,
                            file,
                            &mut stream,
                        )
                    })
            })
        })),
    }
}

/// Builds the concatenation of a job's small files in memory, and writes each one that verifies.
fn build_bundle(
    writer: &DestinationWriter,
    job: Job,
    bases: &[u8],
    mut stream: OperationStream,
) -> Result<FinishedJob, Error> {
    let context = writer.context();
    let total_len = stream
        .file_lens
        .iter()
        .copied()
        .fold(0, u64::saturating_add);
    if total_len > MAX_BUNDLE_LEN {
        return Err(Error::protocol(format_args!(
            "a bundle has {total_len} bytes, and the limit is {MAX_BUNDLE_LEN}"
        )));
    }
    let mut bundle = BundleBuilder::new(
        bases,
        context.buffers.take().unwrap_or_default(),
        total_len as usize,
    );
    let results = stream.read_to_end(&RandomAccessInput::from_bytes(bases), |event| match event {
        StreamEvent::Operation(op) => Ok(bundle.apply_operation(op)?),
        StreamEvent::Stalled => Ok(()),
    });
    let mut results = match results {
        Err(TransferError::Fatal(error)) => return Err(error),
        Ok(results) if bundle.output.len() == bundle.expected_len => results.into_iter(),
        _ => {
            return Err(Error::protocol(format_args!(
                "the operations produce {} bytes for a bundle of {total_len}",
                bundle.output.len()
            )));
        }
    };
    let mut digests =
        digest::compute_bundle_digests(&context.session.key, &bundle.output, &stream.file_lens)
            .into_iter();
    let mut file_lens = stream.file_lens.iter();
    let mut end = 0;
    let finished = FinishedJob::from_job(job, |transfer| {
        let result = results.next();
        let actual_digest = digests.next();
        let start = end;
        end += file_lens.next().map_or(0, |&len| len as usize);
        writer.transfers().run_transfer(transfer, |transfer| {
            let expected_digest = apply_file_result(transfer, result)?;
            transfer.target.metadata.len = (end - start) as u64;
            transfer.literal_len =
                (bundle.count_literal_bytes(end) - bundle.count_literal_bytes(start)) as u64;
            if actual_digest != Some(expected_digest) || transfer.has_source_shrunk() {
                return Err(TransferError::Changed);
            }
            writer.files().write_file(transfer, None, |file, _| {
                Ok(file
                    .write_bytes(&bundle.output[start..end])
                    .context("write the file")?)
            })
        })
    });
    context.buffers.put(bundle.output);
    Ok(finished)
}

struct BundleBuilder<'a> {
    bases: &'a [u8],
    output: Vec<u8>,
    expected_len: usize,
    /// The end of each literal, in order, after an empty one at offset 0.
    literal_ends: Vec<LiteralEnd>,
}

#[derive(Clone, Copy, Default)]
struct LiteralEnd {
    offset: usize,
    /// The number of literal bytes before `offset`.
    literal_len: usize,
}

impl<'a> BundleBuilder<'a> {
    /// `output` is a buffer to reuse.
    fn new(bases: &'a [u8], mut output: Vec<u8>, expected_len: usize) -> Self {
        output.clear();
        output.reserve_exact(expected_len);
        Self {
            bases,
            output,
            expected_len,
            literal_ends: vec![LiteralEnd::default()],
        }
    }

    fn apply_operation(&mut self, unmasked: UnmaskedOp) -> Result<(), Error> {
        let op = unmasked.op;
        let remaining_len = self.expected_len - self.output.len();
        if op.output_len() > remaining_len as u64 {
            return Err(Error::protocol(format_args!(
                "an operation of {} bytes exceeds the {remaining_len} bytes that remain of its bundle",
                op.output_len()
            )));
        }
        match op {
            Op::Copy { offset, len } => {
                let Some(bytes) = self.bases.get(offset as usize..(offset + len) as usize) else {
                    return Err(Error::protocol(format_args!(
                        "a copy of {len} bytes at offset {offset} exceeds the basis of {} bytes",
                        self.bases.len()
                    )));
                };
                self.output.extend_from_slice(bytes);
            }
            Op::Zeros(len) => self.output.resize(self.output.len() + len as usize, 0),
            Op::Literal(bytes) if unmasked.is_masked_copy => self.output.extend_from_slice(bytes),
            Op::Literal(bytes) => {
                self.output.extend_from_slice(bytes);
                let previous_len = self.literal_ends.last().map_or(0, |end| end.literal_len);
                self.literal_ends.push(LiteralEnd {
                    offset: self.output.len(),
                    literal_len: previous_len + bytes.len(),
                });
            }
            Op::Add { .. } => return Err(Error::protocol("a bundle has an add operation")),
        }
        Ok(())
    }

    /// Returns the number of literal bytes in the output before `offset`.
    fn count_literal_bytes(&self, offset: usize) -> usize {
        let next_index = self
            .literal_ends
            .partition_point(|end| end.offset <= offset);
        let complete_len = self.literal_ends[next_index - 1].literal_len;
        // `offset` may be inside the next literal.
        let next_end = self.literal_ends.get(next_index);
        complete_len
            .max(next_end.map_or(0, |end| end.literal_len.saturating_sub(end.offset - offset)))
    }
}

/// Streams the operations of one large file through the patcher into `file`, and verifies the
/// result.
fn build_large_file(
    session: &SessionContext,
    transfer: &mut Transfer,
    basis: &RandomAccessInput,
    file: &mut OutputFile,
    stream: &mut OperationStream,
) -> Result<(), TransferError> {
    let len = stream.file_lens[0];
    let start_offset = file.position();
    let mut literal_len = 0;
    let mut sink = ProgressSink {
        file,
        transfer,
        session,
        write_error: None,
    };
    let patch_result = Workers::scope(Some(len), |workers| {
        let mut patcher = Patcher::new(basis, &mut sink, workers, true, len, Some(len));
        let results = stream.read_to_end(basis, |event| {
            let result = match event {
                StreamEvent::Operation(UnmaskedOp { op, is_masked_copy }) => {
                    if let Op::Literal(bytes) = op
                        && !is_masked_copy
                    {
                        literal_len += bytes.len() as u64;
                    }
                    patcher.push(op)
                }
                // What has arrived is written before a wait, so that it can be resumed if nothing
                // more does.
                StreamEvent::Stalled => patcher.write_submitted_chunks(),
            };
            result.map_err(convert_patch_error)
        })?;
        let fingerprint = patcher.finish().map_err(convert_patch_error)?;
        Ok::<_, TransferError>((results, fingerprint))
    });
    session.check_cancelled()?;
    if let Some(cause) = sink.write_error {
        return Err(IoError::new("write the file", cause).into());
    }
    let (results, fingerprint) = patch_result?;
    let expected_digest = apply_file_result(transfer, results.first().copied())?;
    let actual_digest =
        fingerprint.map(|fingerprint| digest::compute_large_file_digest(&session.key, fingerprint));
    if file.position() - start_offset != len || actual_digest != Some(expected_digest) {
        return Err(TransferError::Changed);
    }
    transfer.literal_len = literal_len;
    Ok(())
}

fn convert_patch_error(error: crate::Error) -> TransferError {
    match error.into_kind() {
        kind @ (ErrorKind::TooLarge { .. } | ErrorKind::OldFileTooShort { .. }) => Error::protocol(
            format_args!("the operations exceed the file or its basis: {kind}"),
        )
        .into(),
        ErrorKind::Io(cause) => IoError::new("read the basis file", cause).into(),
        _ => TransferError::Changed,
    }
}

/// Writes the patcher's output, reports the progress, and stops the patcher once the run has
/// failed.
struct ProgressSink<'a> {
    file: &'a mut OutputFile,
    transfer: &'a Transfer,
    session: &'a SessionContext<'a>,
    /// Kept here so that it is not confused with the patcher's errors in reading the basis.
    write_error: Option<io::Error>,
}

impl ProgressSink<'_> {
    fn record_write(&mut self, result: io::Result<()>) -> crate::Result<()> {
        self.transfer.report_progress(self.file.position());
        self.write_error = result.err();
        if self.write_error.is_none() && self.session.check_cancelled().is_ok() {
            Ok(())
        } else {
            Err(ErrorKind::Changed.into())
        }
    }
}

impl PatchSink for ProgressSink<'_> {
    fn write_sparse(&mut self, bytes: &[u8]) -> crate::Result<()> {
        let result = self.file.write_bytes(bytes);
        self.record_write(result)
    }

    fn write_zeros(&mut self, len: u64) -> crate::Result<()> {
        let result = self.file.write_zeros(len);
        self.record_write(result)
    }

    fn update_progress(&mut self, _: u64, _: Option<u64>) {}

    fn wrap_error(&self, kind: ErrorKind) -> crate::Error {
        kind.into()
    }
}
