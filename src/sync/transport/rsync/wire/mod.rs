//! The building blocks of a session: numbers, multiplexed frames, requests and the negotiation.

mod ending;
mod input;
mod item;
mod link;
mod negotiation;
mod numbers;
mod output;
mod path_list;

pub(super) use ending::{PHASE_COUNT, put_deletion_counts, read_deletion_counts};
pub(super) use input::{Demultiplexer, Input, Message, MessageHandler};
pub(super) use item::{IndexCodec, ItemFlags, ItemHeader, Marker};
pub(super) use link::{ErrorFlags, Link, MessageTag};
pub(super) use negotiation::{Capabilities, Parameters};
pub(super) use numbers::{ReadWire, WriteWire, convert_error};
pub(super) use output::Output;
pub(super) use path_list::{read_path_list, write_path_list};
