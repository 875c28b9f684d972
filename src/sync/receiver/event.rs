//! The input of the receiver's event loop.

use std::time::Duration;

use super::writer::FinishedJob;
use crate::sync::file_list::FileListPart;

/// The interval at which progress is reported, sources are removed, and waits check for
/// cancellation.
pub(crate) const TICK_INTERVAL: Duration = Duration::from_millis(100);

pub(super) enum ReceiverEvent {
    FileList(FileListPart),
    JobFinished(FinishedJob),
}
