//! The receiving end of rsync's protocol.
//!
//! ```text
//!              ┌─▶ feeder ─▶ planner ─▶ request queue ─▶ generator ─▶ connection
//! connection ─▶ listener ◀──────────── pending files ◀───────┘
//!              └─▶ workers ─▶ writer
//! ```
//!
//! The listener is the only thread that reads, and the generator the only one that writes. The
//! listener never waits for the generator, so a full connection cannot block both directions.

mod basis;
mod content;
mod feeder;
mod generator;
mod list_table;
mod listener;
mod queue;
mod request_check;
mod state;
mod transport;
mod tree;
mod worker;
mod xattr_values;

use std::sync::mpsc::channel;

use feeder::Feeder;
use generator::Generator;
use listener::Listener;
pub(super) use queue::Outbox;
pub(super) use request_check::RequestCheck;
use state::ReceiverState;
use transport::RsyncTransport;

use super::wire::{Demultiplexer, Link};
use crate::fs::NameList;
use crate::sync::context::SessionContext;
use crate::sync::error::Error;
use crate::sync::event::Summary;
use crate::sync::receiver::{ExistingContent, Receiver, ReceiverPolicy, RenameScope};

const POLICY: ReceiverPolicy = ReceiverPolicy {
    rename_scope: Some(RenameScope::WithSiblings),
    existing_content: ExistingContent::Replace,
    has_force_option: true,
};

/// What a receiver is to do.
pub(super) struct Assignment<'a> {
    /// Without one, the sender's files are only listed.
    pub(super) destination: Option<&'a [u8]>,
    pub(super) check: RequestCheck<'a>,
    /// The list of `--files-from`, to send before anything else.
    pub(super) forwarded_paths: Option<NameList>,
}

/// Receives until the final exchange is complete. On a server, the context's events must go to
/// `outbox`.
pub(super) fn run_receiver(
    context: &SessionContext,
    link: &Link,
    input: &mut Demultiplexer,
    outbox: &Outbox,
    assignment: Assignment,
) -> Result<Summary, Error> {
    let Assignment {
        destination,
        check,
        forwarded_paths,
    } = assignment;
    let (validator, patterns) = check.into_parts();
    let receiver = Receiver::new(context, destination, POLICY)?;
    let writer = receiver.writer();
    let state = &ReceiverState::new(context, link, outbox, destination);
    let (list_sender, lists) = channel();
    let result = std::thread::scope(|scope| {
        context.spawn_thread(scope, move || {
            context.run_task(|| Listener::new(state, writer, list_sender).run(input));
        });
        context.spawn_thread(scope, || {
            context.run_task(|| Generator::new(state, writer).run(forwarded_paths));
        });
        receiver.run(
            &RsyncTransport { state },
            validator,
            move |emit| Feeder::new(state, lists, patterns, emit).run(),
            &state.tasks,
            |task| Ok(Some(worker::run_task(state, writer, task))),
        )
    });
    context.resolve_result(result)
}
