//! The transport between two paths on this machine. The sender runs in this process, and the
//! workers read the source files directly.

use crate::concurrency::BlockingPool;
use crate::sync::context::SessionContext;
use crate::sync::error::Error;
use crate::sync::event::Summary;
use crate::sync::file_list::selection::Selection;
use crate::sync::options::{Check, Options};
use crate::sync::receiver::{
    ContentMatch, DestinationWriter, ExistingContent, FinishedJob, Job, Outcome, Receiver,
    ReceiverPolicy, Reuse, Transfer, TransferError, Transport,
};
use crate::sync::removal::RemovalRequest;
use crate::sync::sender::{Consumer, Sender, SourceFile};

const POLICY: ReceiverPolicy = ReceiverPolicy {
    rename_scope: None,
    existing_content: ExistingContent::Replace,
    has_force_option: true,
};

/// Copies `selection` to `destination`, or without one only lists it.
pub(in crate::sync) fn copy_locally(
    session: &SessionContext,
    receiver_options: &Options,
    selection: Selection,
    destination: Option<&[u8]>,
) -> Result<Summary, Error> {
    let sender = Sender::new(session, Consumer::InProcess);
    let receiver = Receiver::with_options(session, receiver_options, destination, POLICY)?;
    let jobs = BlockingPool::new();
    let transport = LocalTransport {
        session,
        sender: &sender,
        jobs: &jobs,
    };
    receiver.run(
        &transport,
        None,
        |emit| sender.build_file_list(selection, emit),
        &jobs,
        |job| run_job(receiver.writer(), &sender, job).map(Some),
    )
}

struct LocalTransport<'t, 'a> {
    session: &'t SessionContext<'t>,
    sender: &'t Sender<'a>,
    jobs: &'t BlockingPool<Job>,
}

impl Transport for LocalTransport<'_, '_> {
    fn verifies_appended_files(&self) -> bool {
        true
    }

    fn start_job(&self, job: Job) {
        self.jobs.push(job);
    }

    fn acknowledge_file_list(&self, cost: u64) -> Result<(), Error> {
        self.sender.acknowledge(cost)
    }

    fn remove_sources(&self, removals: Vec<RemovalRequest>) -> Result<(), Error> {
        for problem in self.sender.remove_sources(&removals)? {
            self.session.report_problem(problem);
        }
        Ok(())
    }

    fn find_marker(&self, marker_number: u64) -> Result<bool, Error> {
        Ok(self.sender.is_marker_in_source(marker_number))
    }
}

fn run_job(writer: &DestinationWriter, sender: &Sender, job: Job) -> Result<FinishedJob, Error> {
    let entry_indexes = job.transfers.iter().map(|transfer| transfer.target.index);
    let mut sources = sender.find_sources(entry_indexes)?.into_iter();
    let mut _directory_handle = None;
    Ok(FinishedJob::from_job(job, |transfer| {
        let source = sources
            .next()
            .expect("`find_sources` returns one source for each index");
        _directory_handle = source.directory().open().ok();
        writer.transfers().run_transfer(transfer, |transfer| {
            transfer_file(writer, &source, transfer)
        })
    }))
}

fn transfer_file(
    writer: &DestinationWriter,
    source: &SourceFile,
    transfer: &mut Transfer,
) -> Result<Outcome, TransferError> {
    let context = writer.context();
    if transfer.content_match == ContentMatch::Same {
        return writer.transfers().reuse_basis(transfer, None);
    }
    let reader = source
        .open()
        .map_err(|cause| TransferError::Source(source.to_problem("read the file", cause)))?;
    transfer.is_as_listed &= source.is_as_listed(&reader.status);
    let metadata = &mut transfer.target.metadata;
    metadata.len = reader.status.len;
    metadata.modified = reader.status.mtime;
    metadata.is_sparse = reader.status.is_sparse;
    if transfer.content_match == ContentMatch::Unknown {
        // Otherwise, an equal basis would be copied and reported just as the source is.
        let is_comparison_useful = transfer.reuse != Reuse::Copy
            || context.options.check == Check::Content
            || transfer.change_if_same != transfer.change;
        if is_comparison_useful
            && transfer.basis_len() == reader.status.len
            && let Ok(basis) = transfer.open_basis_for_comparison()
        {
            let compare = || reader.has_same_content(&basis, &context.buffers);
            // An error that matters occurs again in the copy, and is reported there.
            if compare().unwrap_or(false) && reader.is_unmodified(compare).unwrap_or(false) {
                return writer.transfers().reuse_basis(transfer, Some(&basis));
            }
        }
        if transfer.fallback.is_some() {
            return Ok(Outcome::BasisDiffers);
        }
    }
    writer.transfers().copy_source(transfer, &reader)
}
