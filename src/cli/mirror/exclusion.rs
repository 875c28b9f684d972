//! The options that exclude paths from a push or a pull.

use std::ffi::OsString;

use anyhow::Result;
use clap::Args;
use rollsync::sync::Rules;

#[derive(Args)]
pub struct ExcludeArguments {
    /// Exclude paths that match GLOB, with the pattern syntax of `rollsync sync`
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<OsString>,
    /// Exclude paths that match a pattern in FILE, one per line
    #[arg(long, value_name = "FILE")]
    exclude_from: Vec<OsString>,
}

impl ExcludeArguments {
    pub fn to_rules(&self) -> Result<Rules> {
        let mut rules = Rules::default();
        for pattern in &self.exclude {
            rules.exclude(pattern)?;
        }
        for path in &self.exclude_from {
            rules.exclude_from(path)?;
        }
        Ok(rules)
    }
}
