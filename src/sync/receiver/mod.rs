//! The end of a sync that has the destination.
//!
//! ```text
//! file list ─▶ planner ─▶ scheduler ─▶ transport ─▶ writer ─▶ committer ─▶ completion queue
//! ```
//!
//! The event loop runs the planner, the scheduler and the completion queue on one thread. A
//! [`Transport`] runs jobs on a thread pool, and the committer flushes and renames their files in
//! groups. Only `writer` modifies the destination.

mod commit;
mod completion;
mod context;
mod directory;
mod event;
mod event_loop;
mod hard_link;
mod job;
mod metadata;
mod planner;
mod queues;
mod runner;
mod scheduler;
mod source_set;
mod target;
mod transfer;
mod transport;
mod writer;

pub(super) use context::{ExistingContent, ReceiverPolicy, RenameScope};
pub(super) use event::TICK_INTERVAL;
pub(super) use job::{Job, JobCapacity, JobKind};
pub(super) use runner::{EmitFileList, Receiver};
pub(super) use transfer::{ContentMatch, Reuse, Transfer, TransferError};
pub(super) use transport::Transport;
pub(super) use writer::{DestinationWriter, FinishedJob, Outcome, PartialFile, PendingFile};
