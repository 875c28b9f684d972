//! The filter rules, which a client sends first: each with its length, and then a length of 0.

use crate::sync::error::Error;
use crate::sync::filter::encode_rsync_rules;
use crate::sync::options::Options;
use crate::sync::transport::rsync::wire::{Input, Link, Output, ReadWire, WriteWire};

/// rsync's limit.
const MAX_RULE_LEN: usize = 5119;

/// A server that receives needs the rules only to delete and to prune.
fn needs_rules(options: &Options, is_server_sender: bool) -> bool {
    is_server_sender || options.delete.is_some() || options.prune_empty_directories
}

pub(super) fn send_rules(link: &Link, options: &Options, is_sender: bool) -> Result<(), Error> {
    if !needs_rules(options, !is_sender) {
        return Ok(());
    }
    let mut output = Output::new(link);
    for rule in encode_rsync_rules(options, is_sender, link.version())? {
        output.put_u32(rule.len() as u32);
        output.write_data(&rule)?;
    }
    output.put_u32(0);
    output.send_buffer()
}

/// Adds the client's rules to `options`.
pub(super) fn receive_rules(
    input: &mut Input,
    options: &mut Options,
    version: u8,
    is_sender: bool,
) -> Result<(), Error> {
    // A client that sends has included the patterns of `-C`.
    options.cvs_exclude &= is_sender;
    if !needs_rules(options, is_sender) {
        return Ok(());
    }
    loop {
        let len = input.read_u32()?;
        if len == 0 {
            return Ok(());
        }
        let rule = input.read_bytes(len, MAX_RULE_LEN, "a filter rule")?;
        options.rules.add_rsync_rule(&rule, version)?;
    }
}
