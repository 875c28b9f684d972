//! The hosts that `init` and `add` are given, and their changes during another command.

use anyhow::Result;
use rollsync::mirror::{Access, Error, Member, Mirrors};
use rollsync::placement;

use super::reporter::Reporter;
use crate::cli::hosts::{HostAttributes, warn_about_unfillable_hosts};

/// Warns about hosts whose weight exceeds the share that the replica count allows.
pub fn warn_about_weights(mirrors: &Mirrors, reporter: &Reporter) -> Result<()> {
    let config = mirrors.config();
    warn_about_unfillable_hosts(&config.placement()?, config.replicas, reporter.is_json());
    Ok(())
}

/// A member for each name and location in `assignments`. A host in `existing_members` keeps its
/// weight and zone, unless `traits` sets them.
pub fn build_members(
    assignments: &[(String, String)],
    traits: &HostAttributes,
    existing_members: &[Member],
) -> Result<Vec<Member>> {
    let mut hosts: Vec<placement::Host> = assignments
        .iter()
        .map(|(name, _)| {
            let existing = existing_members.iter().find(|member| member.name == *name);
            existing.map_or(name.as_str().into(), Member::host)
        })
        .collect();
    traits.apply_to(&mut hosts)?;
    let members = hosts
        .into_iter()
        .zip(assignments)
        .map(|(host, (_, location))| {
            let mut member = Member::new(host.name, location);
            member.weight = host.weight;
            member.zone = host.zone;
            member
        });
    Ok(members.collect())
}

/// Runs `command`, and repeats it if its result is not `is_final` and another command has changed
/// the hosts in the configuration file meanwhile.
pub fn retry_if_hosts_change<T>(
    mirrors: &mut Mirrors,
    access: &Access,
    reporter: &Reporter,
    name: &str,
    mut command: impl FnMut(&mut Mirrors) -> Result<T, Error>,
    is_final: impl Fn(&T) -> bool,
) -> Result<T> {
    loop {
        let result = command(mirrors);
        if result.as_ref().is_ok_and(&is_final) || !mirrors.reopen_if_changed(access)? {
            return Ok(result?);
        }
        reporter.print_warning(format!(
            "the hosts were changed during the {name}; retrying"
        ));
    }
}
