//! rsync's filter rules: their syntax, their parser and their wildcard patterns.
//!
//! `filter` applies the rules to the paths of a transfer.

mod cvs;
mod encoder;
mod parser;
mod pattern;
mod rule;
mod rule_list;

pub(super) use cvs::{CvsSources, expand_cvs_rules};
pub(super) use encoder::encode_rule;
pub(super) use parser::RuleParser;
pub(super) use pattern::Pattern;
pub(super) use rule::{Rule, RuleFlags};
pub use rule_list::Rules;
