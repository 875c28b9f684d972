//! Applies filter rules, to decide which paths a sender lists and which a receiver may delete.

mod directory_filter;
mod effective_rules;
mod index;
mod matcher;
mod node;
mod path;

pub(super) use directory_filter::Filter;
pub(super) use effective_rules::{encode_rsync_rules, resolve_cvs_rules};
pub(super) use matcher::PathKind;
pub(super) use node::Side;
pub(super) use path::make_absolute_path;
