//! Formats items, numbers and summaries exactly as rsync does.

mod escape;
mod item;
mod number;
mod summary;
mod template;

pub use escape::push_8_bit_line;
pub use item::{ItemFormatter, format_time};
pub use number::NumberFormat;
pub use summary::{SummaryFormatter, get_protocol_name};
pub use template::{Field, Template};
