//! Decodes one job's operations while its frames arrive.

use std::sync::mpsc::{Receiver, SyncSender, TryRecvError};

use zstd::zstd_safe::DCtx;

use super::unmasker::{Addresses, UnmaskedOp, Unmasker};
use crate::concurrency::{Buffer, BufferPool};
use crate::delta::Op;
use crate::delta::remote_matcher::Architecture;
use crate::format::frame::{Cursor, DecompressedFrame};
use crate::fs::RandomAccessInput;
use crate::sync::error::Error;
use crate::sync::receiver::TransferError;
use crate::sync::transport::native::messages::FileResult;

/// What the listener passes to an [`OperationStream`].
pub(super) enum StreamInput {
    Frame(Buffer),
    /// The addresses of the next frame.
    Addresses(Architecture, Buffer),
    End(Vec<FileResult>),
}

pub(super) enum StreamEvent<'a> {
    Operation(UnmaskedOp<'a>),
    /// The stream is about to block until the next frame arrives.
    Stalled,
}

pub(super) struct OperationStream {
    /// The length of each file, from the `Start` message.
    pub(super) file_lens: Vec<u64>,
    input: Receiver<StreamInput>,
    /// Returns the stream's permit to the listener on drop.
    permit_return: SyncSender<()>,
    zstd_context: Option<DCtx<'static>>,
    buffers: BufferPool,
}

impl OperationStream {
    pub(super) fn new(
        file_lens: Vec<u64>,
        input: Receiver<StreamInput>,
        permit_return: SyncSender<()>,
    ) -> Self {
        Self {
            file_lens,
            input,
            permit_return,
            zstd_context: None,
            buffers: BufferPool::default(),
        }
    }

    /// Calls `on_event` until the job's `End` message, and returns that message's results.
    pub(super) fn read_to_end(
        &mut self,
        basis: &RandomAccessInput,
        mut on_event: impl FnMut(StreamEvent) -> Result<(), TransferError>,
    ) -> Result<Vec<FileResult>, TransferError> {
        let mut unmasker = Unmasker::new(basis);
        let mut address_frame = None;
        loop {
            let input = match self.input.try_recv() {
                Err(TryRecvError::Empty) => {
                    on_event(StreamEvent::Stalled)?;
                    self.input.recv().ok()
                }
                result => result.ok(),
            };
            let payload = match input.ok_or_else(Error::interrupted)? {
                StreamInput::Frame(payload) => payload,
                StreamInput::Addresses(architecture, payload) => {
                    address_frame = Some((architecture, self.decompress_frame(payload)?));
                    continue;
                }
                StreamInput::End(results) => return Ok(results),
            };
            let address_frame = address_frame.take();
            let mut address_cursor = Cursor::default();
            let mut addresses = match &address_frame {
                Some((architecture, frame)) => Some(Addresses {
                    architecture: *architecture,
                    unused: read_addresses(frame, &mut address_cursor)?,
                }),
                None => None,
            };
            let frame = self.decompress_frame(payload)?;
            let mut cursor = Cursor::default();
            let mut operations = frame.create_op_reader(&mut cursor);
            while let Some(op) = operations.read_op().map_err(Error::protocol)? {
                on_event(StreamEvent::Operation(
                    unmasker.convert_op(op, addresses.as_mut())?,
                ))?;
            }
        }
    }

    fn decompress_frame(&mut self, payload: Buffer) -> Result<DecompressedFrame, Error> {
        DecompressedFrame::decompress(payload, &mut self.zstd_context, &self.buffers)
            .map_err(Error::protocol)
    }
}

fn read_addresses<'a>(
    frame: &'a DecompressedFrame,
    cursor: &'a mut Cursor,
) -> Result<&'a [u8], Error> {
    let mut operations = frame.create_op_reader(cursor);
    match (operations.read_op(), operations.read_op()) {
        (Ok(Some(Op::Literal(addresses))), Ok(None)) => Ok(addresses),
        (Ok(None), _) => Ok(&[]),
        _ => Err(Error::protocol(
            "the frame of an Addresses message is neither empty nor one literal",
        )),
    }
}

impl Drop for OperationStream {
    fn drop(&mut self) {
        let _ = self.permit_return.send(());
    }
}
