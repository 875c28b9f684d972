//! Line-oriented logs. A format is a `template` of literals and fields, and one matcher reads them
//! all.
//!
//! The `built_in` templates are written in a `notation`. Others are compiled from a `w3c` log's
//! directive, or from the `nginx` or `apache` string of `--log-format`. Only `logfmt` has no
//! template, because each of its lines names its own fields.

mod access_log;
mod apache;
mod built_in;
mod cells;
mod conversion;
mod custom;
mod extent;
mod format;
pub mod logfmt;
mod nginx;
mod notation;
mod option;
mod projection;
mod scan;
mod template;
pub mod w3c;

pub use access_log::check_status_position;
pub use built_in::{APACHE_ERROR, COMBINED, SYSLOG, get_column_aliases, list_formats};
pub use cells::LineCells;
pub use format::{LineKind, LogFormat, LogTime};
pub use option::LogFormatOption;
