//! `rollsync place`.

mod format;
mod keys;
mod summary;

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use clap::{ArgGroup, Args};
use rollsync::Printable;
use rollsync::internal::{HostChange, LoadCounter};
use rollsync::mirror::{Config, Member};
use rollsync::placement::{Host, Placement};

use super::common::GlobalOptions;
use super::files::{self, STDOUT_NAME};
use super::hosts::{self, HostAttributes};
use super::report::Report;
use super::{failure, values};
use format::OutputFormat;
use keys::KeySource;
use summary::Summary;

const DEFAULT_REPLICA_COUNT: usize = 2;
const OUTPUT_BUFFER_LEN: usize = 64 << 10;

const DEFAULT_BLOCK_LEN: usize = 32 << 10;

#[derive(Args)]
#[command(before_help = "\
Examples:
  rollsync place --hosts alpha,beta,gamma keys.txt                  # the two hosts of each key
  rollsync place --hosts alpha,beta,gamma --without beta keys.txt   # where beta's keys move
  rollsync place --config mirrors.toml --summary --blocks disk.img  # the blocks per mirror host",
    group = ArgGroup::new("host-list").required(true).args(["hosts", "config"]))]
pub struct Arguments {
    /// A file with one key per line [default: standard input]
    keys_file: Option<PathBuf>,
    /// The host names, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    hosts: Vec<String>,
    /// Read the hosts and the replica count from a mirrors.toml file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The number of hosts that store each key [default: 2]
    #[arg(long, value_name = "N")]
    replicas: Option<usize>,
    #[command(flatten)]
    host_attributes: HostAttributes,
    /// Use the BLAKE3 hashes of the blocks of FILE as keys, as mirror does
    #[arg(long, value_name = "FILE", conflicts_with = "keys_file")]
    blocks: Option<PathBuf>,
    /// The block size for --blocks [default: 32k; mirror uses 512k]
    #[arg(short, long, value_name = "SIZE", requires = "blocks", value_parser = values::parse_block_size)]
    block_size: Option<usize>,
    /// Print the number of keys on each host
    #[arg(long)]
    summary: bool,
    /// Print the number of keys on each host, and how many it gains if HOST is removed
    #[arg(long, value_name = "HOST", conflicts_with = "with")]
    without: Option<String>,
    /// Print the number of keys on each host, and how many it gains if HOST is added
    #[arg(long, value_name = "HOST")]
    with: Option<String>,
}

impl Arguments {
    /// Returns the hosts, with that of `--with` last, and the replica count.
    fn load_hosts(&self) -> Result<(Vec<Host>, usize)> {
        let mut hosts = Vec::new();
        let mut replica_count = DEFAULT_REPLICA_COUNT;
        if let Some(path) = &self.config {
            let config = Config::read(path)?;
            let members = config.hosts.iter().filter(|member| !member.leaving);
            hosts.extend(members.map(Member::host));
            replica_count = config.replicas;
        } else {
            let names = self.hosts.iter().map(|name| name.trim());
            hosts.extend(names.filter(|name| !name.is_empty()).map(Host::from));
        }
        hosts.extend(self.with.as_deref().map(Host::from));
        for Host { name, .. } in &hosts {
            if name.contains(char::is_control) {
                let message = "a host name cannot contain a control character";
                return Err(hosts::build_host_error(name, message));
            }
        }
        self.host_attributes.apply_to(&mut hosts)?;
        Ok((hosts, self.replicas.unwrap_or(replica_count)))
    }

    fn find_host_change(&self, hosts: &[Host]) -> Result<Option<HostChange>> {
        Ok(match (&self.without, &self.with) {
            (Some(name), _) => Some(HostChange::Leave(hosts::find_host_index(hosts, name)?)),
            (None, Some(_)) => Some(HostChange::Join(hosts.len() - 1)),
            (None, None) => None,
        })
    }

    /// Fails if `hosts` are invalid, or cannot store `replica_count` replicas.
    fn build_placement(&self, hosts: Vec<Host>, replica_count: usize) -> Result<Placement> {
        let placement = Placement::new(hosts).and_then(|placement| {
            placement.replicas(b"", replica_count)?;
            Ok(placement)
        });
        placement.map_err(|error| match &self.config {
            Some(path) => {
                anyhow!(error).context(Printable(path.as_os_str().as_encoded_bytes()).to_string())
            }
            None => error.into(),
        })
    }

    fn key_source(&self) -> KeySource<'_> {
        match &self.blocks {
            Some(path) => KeySource::Blocks {
                path,
                block_len: self.block_size.unwrap_or(DEFAULT_BLOCK_LEN),
            },
            None => KeySource::Lines(self.keys_file.as_deref().unwrap_or("-".as_ref())),
        }
    }
}

pub fn run(arguments: &Arguments, common: &GlobalOptions) -> Result<()> {
    failure::ignore_broken_pipe(place_keys(arguments, common))
}

fn place_keys(arguments: &Arguments, common: &GlobalOptions) -> Result<()> {
    let start_time = Instant::now();
    let (hosts, replica_count) = arguments.load_hosts()?;
    let change = arguments.find_host_change(&hosts)?;
    let placement = arguments.build_placement(hosts, replica_count)?;
    let mut writer = BufWriter::with_capacity(OUTPUT_BUFFER_LEN, files::open_stdout()?);
    let format = OutputFormat::detect(common);
    let key_source = arguments.key_source();
    let key_count;
    if arguments.summary || change.is_some() {
        let mut counter = create_load_counter(&placement, replica_count, change)?;
        key_count = key_source.read_keys(common.json, |key| Ok(counter.add_key(key.bytes)?))?;
        let summary = Summary {
            placement: &placement,
            replica_count,
            loads: counter.loads(),
            has_change: change.is_some(),
        };
        summary.write_to(&mut writer, format).context(STDOUT_NAME)?;
        writer.flush().context(STDOUT_NAME)?;
        hosts::warn_about_unfillable_hosts(&placement, replica_count, common.json);
    } else {
        key_count = key_source.read_keys(common.json, |key| {
            let replicas = placement.replicas(key.bytes, replica_count)?;
            let names = replicas.iter().map(|index| &*placement.hosts()[index].name);
            let result = format.write_key(&mut writer, key.bytes, names);
            result.context(STDOUT_NAME)?;
            if key.is_last_buffered {
                writer.flush().context(STDOUT_NAME)?;
            }
            Ok(())
        })?;
        writer.flush().context(STDOUT_NAME)?;
    }
    let report = Report::default().with("keys", key_count);
    report.print_stats(common, start_time)
}

fn create_load_counter(
    placement: &Placement,
    replica_count: usize,
    change: Option<HostChange>,
) -> Result<LoadCounter<'_>> {
    let counter = LoadCounter::new(placement, replica_count, change);
    match change.map(|change| &placement.hosts()[change.host_index()]) {
        Some(host) => counter.with_context(|| format!("without {}", host.name)),
        None => Ok(counter?),
    }
}
