//! Line-oriented search with grep's semantics: selection, context, counting and binary inputs.

mod count;
mod history;
mod occurrences;
mod query;
mod select;
mod selector;
mod sink;

pub use count::count_lines;
pub use occurrences::report_matches;
pub use query::{BinaryMode, OutputOptions, Query, SearchSummary};
pub use select::select_lines;
pub use sink::{Line, Sink};
