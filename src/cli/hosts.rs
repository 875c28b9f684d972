//! The `--weight` and `--zone` options, shared by `place` and `mirror`.

use anyhow::{Result, anyhow};
use clap::Args;
use rollsync::Printable;
use rollsync::placement::{Host, Placement};

use super::failure::{self, UsageError};

/// The maximum number of host names in a warning.
const MAX_LISTED_HOSTS: usize = 8;

#[derive(Args)]
pub struct HostAttributes {
    /// Give HOST the weight N, so that it stores N times the share of a host with weight 1
    #[arg(long, value_name = "HOST=N", value_delimiter = ',', value_parser = parse_weight)]
    weight: Vec<(String, u32)>,
    /// Assign HOST to ZONE; a zone stores at most one replica of each key or block
    #[arg(long, value_name = "HOST=ZONE", value_delimiter = ',', value_parser = parse_assignment)]
    zone: Vec<(String, String)>,
}

impl HostAttributes {
    /// Sets the weights and zones on `hosts`. Fails if an option names another host.
    pub fn apply_to(&self, hosts: &mut [Host]) -> Result<()> {
        for (name, weight) in &self.weight {
            hosts[find_host_index(hosts, name)?].weight = *weight;
        }
        for (name, zone) in &self.zone {
            hosts[find_host_index(hosts, name)?].zone = Some(zone.clone());
        }
        Ok(())
    }
}

/// Parses `HOST=VALUE`.
pub fn parse_assignment(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').unwrap_or_default();
    let name = name.trim();
    let value = value.trim();
    if name.is_empty() || value.is_empty() {
        return Err("expected a host name, then = and a value".into());
    }
    Ok((name.into(), value.into()))
}

fn parse_weight(text: &str) -> Result<(String, u32), String> {
    let (name, value) = parse_assignment(text)?;
    match value.parse() {
        Ok(weight @ 1..) => Ok((name, weight)),
        _ => Err(format!("a weight is a whole number from 1 to {}", u32::MAX)),
    }
}

pub fn find_host_index(hosts: &[Host], name: &str) -> Result<usize> {
    let index = hosts.iter().position(|host| host.name == name);
    index.ok_or_else(|| build_host_error(name, "the host is not in the host list"))
}

/// Returns a usage error with `message`, prefixed with the host's `name`.
pub fn build_host_error(name: &str, message: &'static str) -> anyhow::Error {
    anyhow!(UsageError(message)).context(Printable(name.as_bytes()).to_string())
}

/// Warns about the hosts that will store a smaller share than their weights specify.
pub fn warn_about_unfillable_hosts(placement: &Placement, replica_count: usize, is_json: bool) {
    let mut names: Vec<&str> = placement
        .unfillable(replica_count)
        .map(|index| &*placement.hosts()[index].name)
        .collect();
    if names.is_empty() {
        return;
    }
    if names.len() > MAX_LISTED_HOSTS {
        names.splice(MAX_LISTED_HOSTS.., ["others"]);
    }
    let names = names.join(", ");
    let max_percent = 100.0 / replica_count as f64;
    let message = format!(
        "{} cannot be filled: with {replica_count} replicas, no host or zone holds over \
         {max_percent:.0}% of them, regardless of its weight",
        Printable(names.as_bytes())
    );
    failure::report_warning(&message, is_json);
}
