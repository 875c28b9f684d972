//! Lists, filters and reads the files of a multi-file search.

mod entry;
#[cfg(feature = "cli")]
mod glob_filter;
mod read;
mod walker;

pub use entry::{Entry, EntryKind};
#[cfg(feature = "cli")]
pub use glob_filter::{GlobAction, GlobFilter, parse_glob};
pub use read::{
    OutputFileCheck, PipeReader, create_input, is_pipe, is_regular_file, read_small_file,
};
pub use walker::{
    EntryBatch, NameFilter, Operand, WalkOptions, is_descriptor_limit_low, walk_operands,
};
