//! rsync's command line: its flags, their meaning, and its path operands.
//!
//! [`RsyncArguments`] holds the flags in command-line order, because the order matters, as in
//! `-a --no-owner`. [`Settings::resolve`] applies them one by one, then sets the implied options
//! and builds the request.
//!
//! Each flag is one entry of a table in `flags/`, with its names, its help and its effect.

mod connection;
mod display;
mod error;
mod flag;
mod flags;
mod output_words;
mod parser;
mod paths;
mod server_settings;
mod settings;
mod state;
mod stop_time;
mod units;

pub use connection::Environment;
pub use display::DisplayOptions;
pub use error::ArgumentError;
pub use output_words::InfoWord;
pub use parser::RsyncArguments;
pub use server_settings::is_server_request;
pub use settings::Settings;
pub use units::{DurationError, parse_duration};
