//! The sending end of rsync's protocol.
//!
//! One thread walks the sources and writes the file lists. The calling thread answers the
//! receiver's requests in order.

mod list_writer;
mod open_lists;
mod removal;
mod reporter;
mod request;
mod responder;
mod sent_entry;
mod state;

use list_writer::ListWriter;
use responder::Responder;
use state::SenderState;

use super::wire::{Demultiplexer, Link};
use crate::sync::context::SessionContext;
use crate::sync::error::Error;
use crate::sync::event::Summary;
use crate::sync::file_list::selection::Selection;

/// Sends `selection`, and returns after the final exchange.
pub(super) fn run_sender(
    context: &SessionContext,
    link: &Link,
    input: &mut Demultiplexer,
    selection: Selection,
) -> Result<Summary, Error> {
    let state = SenderState::new(context, link);
    let result = std::thread::scope(|scope| {
        context.spawn_thread(scope, || {
            context.run_task(|| ListWriter::new(&state).write_lists(selection));
        });
        context.run_supervised(|| Responder::new(&state).run(&mut input.with_handler(&state)))
    });
    context.resolve_result(result)
}
