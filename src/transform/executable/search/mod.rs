//! Finds predictions. Only diff runs this code, and its choices affect only the size of the delta.

mod alignment;
mod change_runs;
mod go_tables;
mod image;
mod layout;
mod pairing;
mod predictor;
mod votes;

pub(crate) use layout::is_executable;
pub(crate) use predictor::find_predictions;
