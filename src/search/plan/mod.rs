//! A multi-file search: its patterns, what it reports for each input, and its totals.

mod hex;
mod pattern_set;
mod results;
mod search_plan;

pub use hex::{HexError, decode_hex};
pub use pattern_set::{NulPolicy, PatternFileWarning, PatternSet};
pub use results::{InputResult, Totals};
pub use search_plan::{PlanOptions, ReportMode, SearchPlan};
