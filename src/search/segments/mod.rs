//! Splits an input into overlapping segments, and scans them on worker threads.
//!
//! Unlike the segments of a delta, these include look-behind as well as lookahead, are produced
//! from a slow stream without waiting for a full buffer, and tolerate a file that grows during the
//! search.

mod layout;
mod segment;
mod segmenter;
mod stream;

pub(super) use segment::{ContentKind, Segment};
pub(super) use segmenter::{Event, Segmenter};
