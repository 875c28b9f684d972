//! Completes jobs on the threads of the pool.

use super::state::{Payload, ReceiverState, Task};
use crate::sync::error::IoContext;
use crate::sync::event::Action;
use crate::sync::options::Check;
use crate::sync::receiver::{
    ContentMatch, DestinationWriter, FinishedJob, Outcome, Transfer, TransferError,
};

pub(super) fn run_task(
    state: &ReceiverState,
    writer: &DestinationWriter,
    task: Task,
) -> FinishedJob {
    match task {
        Task::Finished(job) => job,
        Task::Local(job) => FinishedJob::from_job(job, |transfer| {
            writer
                .transfers()
                .run_transfer(transfer, |transfer| compare_basis(state, writer, transfer))
        }),
        Task::Received(job, payloads) => {
            let content_len: usize = payloads.iter().map(Payload::content_len).sum();
            let mut payloads = payloads.into_iter();
            let finished = FinishedJob::from_job(job, |transfer| {
                match payloads.next().expect("each transfer has a payload") {
                    Payload::Content(bytes) => {
                        writer.transfers().run_transfer(transfer, |transfer| {
                            writer.files().write_file(transfer, None, |file, _| {
                                Ok(file.write_bytes(&bytes).context("write the file")?)
                            })
                        })
                    }
                    Payload::SameAsBasis => writer.transfers().run_basis_reuse(transfer),
                    Payload::Finished(outcome) => outcome,
                }
            });
            state.update_status(|status| status.backlog_len -= content_len);
            finished
        }
    }
}

/// Reuses a basis that has the source's content. With `-c`, the listed checksum decides that.
fn compare_basis(
    state: &ReceiverState,
    writer: &DestinationWriter,
    transfer: &mut Transfer,
) -> Result<Outcome, TransferError> {
    if transfer.content_match == ContentMatch::Unknown
        && state.context.options.check == Check::Content
    {
        // A client prints a transfer only if the file is requested.
        if state.link.is_server && transfer.change_if_same.action == Action::Transferred {
            return Ok(Outcome::BasisDiffers);
        }
        let checksums = state.link.parameters.list_checksums;
        let digest = (transfer.open_basis())
            .and_then(|basis| checksums.hash_file(&basis.file, basis.status.len));
        let is_same = digest.is_ok_and(|digest| {
            let lists = &state.outbox.lists;
            lists.with_entry(transfer.target.index, |list, entry| {
                list.get_checksum(entry) == digest.as_bytes()
            })
        });
        if !is_same {
            return Ok(Outcome::BasisDiffers);
        }
    }
    writer.transfers().reuse_basis(transfer, None)
}
