//! `rollsync window`: input formats, ambiguous input and parse errors.

mod ambiguity;
mod errors;
mod exports;
mod formats;
mod log_format;
mod log_variants;
mod logs;
mod regular_csv;
mod years;
