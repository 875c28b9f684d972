//! Suggests rollsync's commands for the names that other backup tools use.

use clap::builder::StyledStr;
use clap::error::{ContextKind, ContextValue};

/// If `error` is about such a name, replaces its tips with the equivalent command.
pub fn add_command_suggestion(error: &mut clap::Error) {
    let Some(ContextValue::String(name)) = error.get(ContextKind::InvalidSubcommand) else {
        return;
    };
    let tip = match name.as_str() {
        "backup" => "to make a backup, run `rollsync mirror push NAME PATH`",
        "restore" => "to restore a backup, run `rollsync mirror pull NAME[@VERSION] DEST`",
        _ => return,
    };
    error.remove(ContextKind::SuggestedSubcommand);
    let tips = ContextValue::StyledStrs(vec![StyledStr::from(tip)]);
    error.insert(ContextKind::Suggested, tips);
}
