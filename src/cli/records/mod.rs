//! Parses CSV, JSON Lines and logs on all cores, into the batches of the window engine.
//!
//! `reader` detects the `layout` of each `input` from its first bytes (its *head*), resolves the
//! `request` to a `plan`, and has workers parse each `chunk` of complete records.
//!
//! The parser tests and the fuzz targets include this directory by path, so it must not use
//! `crate::`.

mod cell;
mod chunk;
mod chunk_report;
pub mod decimal;
mod decode;
mod decompress;
mod delimited;
mod detect;
mod detect_log;
mod dialect;
mod digits;
mod grid;
mod input;
mod json_lines;
mod layout;
mod logs;
mod number;
mod plan;
mod read_ahead;
mod reader;
mod record;
pub mod render;
mod request;
mod time_bound;
mod time_cache;
mod time_check;
mod time_format;
mod time_parser;
mod time_text;
mod year;

pub use decode::{Decoding, read_header};
pub use decompress::Compression;
pub use input::Input;
pub use logs::LogFormatOption;
pub use number::DecimalMark;
pub use read_ahead::{ReadAhead, SourceKind};
pub use reader::{Event, SkippedRows, read_inputs};
pub use request::{ColumnCondition, Request, TimeColumn};
pub use time_bound::TimeBound;
pub use time_format::TimeFormat;
