//! The file list that every transport shares: its model, the source paths that it starts from, and
//! the checks on a list from an untrusted sender.

mod cursor;
pub(super) mod files_from;
mod model;
pub(super) mod selection;
mod validator;
pub(super) mod wildcards;

pub(super) use cursor::*;
pub(crate) use model::*;
pub(super) use validator::FileListValidator;
