//! `mirrors.toml`: the hosts of a store and their locations. Field names are the file's keys.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Deserialize, Serialize};

use super::backend::{Opener, is_local_location, is_valid_name};
use super::error::{Error, Result};
use crate::fs::{DirectoryRef, StagedFile};
use crate::placement::{self, Placement};

const MAX_FILE_LEN: u64 = 16 << 20;
pub(super) const DEFAULT_REPLICAS: usize = 2;
pub(super) const DEFAULT_WEIGHT: u32 = 1;

/// The content of a configuration file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// The unique ID of the store.
    #[serde(default)]
    pub store: String,
    /// A counter that is incremented whenever a host is added or removed.
    #[serde(default)]
    pub generation: u64,
    /// The number of hosts that store each block.
    #[serde(default = "default_replicas")]
    pub replicas: usize,
    /// Whether the store is encrypted. A client relies on this, and not on what a host claims.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub encrypted: bool,
    /// The hosts of the store.
    pub hosts: Vec<Member>,
}

/// The configuration of one host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Member {
    /// The host's name. Block placement depends on it, so it cannot change.
    pub name: String,
    /// A directory, `[user@]host:path` or `s3://bucket/prefix?endpoint=URL&region=REGION`.
    #[serde(default)]
    pub location: String,
    /// The host's share of the blocks, relative to the weights of the other hosts.
    #[serde(default = "default_weight", skip_serializing_if = "is_default_weight")]
    pub weight: u32,
    /// The host's failure zone. No two replicas of a block are in the same zone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// Whether the host is being removed. It receives no new blocks, and a repair moves its blocks
    /// away.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub leaving: bool,
}

fn default_replicas() -> usize {
    DEFAULT_REPLICAS
}

fn default_weight() -> u32 {
    DEFAULT_WEIGHT
}

fn is_default_weight(weight: &u32) -> bool {
    *weight == DEFAULT_WEIGHT
}

impl Member {
    /// A host with weight 1 and no zone.
    pub fn new(name: impl Into<String>, location: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            location: location.into(),
            weight: DEFAULT_WEIGHT,
            zone: None,
            leaving: false,
        }
    }

    /// The name, weight and zone, as input for a [`Placement`].
    pub fn host(&self) -> placement::Host {
        placement::Host {
            name: self.name.clone(),
            weight: self.weight,
            zone: self.zone.clone(),
        }
    }

    /// Makes the location of a new host independent of the working directory and the environment.
    pub(super) fn resolve_location(&mut self, opener: &dyn Opener) -> Result<()> {
        self.normalize_location(Path::new(""))?;
        self.location = opener.complete_location(&self.location);
        Ok(())
    }

    /// Validates the name and location, and resolves a relative directory against `base`.
    fn normalize_location(&mut self, base: &Path) -> Result<()> {
        if !is_valid_name(&self.name) || self.location.is_empty() {
            return Err(Error::invalid(format!(
                "host {:?} needs a name of letters, digits, dots, dashes and underscores, and a location",
                self.name
            )));
        }
        if !is_local_location(&self.location) {
            return Ok(());
        }
        // A shell does not expand `~` after `NAME=`.
        let path = self
            .location
            .strip_prefix("~/")
            .and_then(|relative_path| Some(std::env::home_dir()?.join(relative_path)))
            .unwrap_or_else(|| base.join(&self.location));
        let path =
            std::path::absolute(path).map_err(|error| Error::from_io(&self.location, error))?;
        self.location = PathBuf::from_iter(path.components())
            .into_os_string()
            .into_string()
            .map_err(|path| {
                Error::other(format!("{}: a location must be UTF-8", path.display()))
            })?;
        Ok(())
    }
}

impl Config {
    /// Reads the configuration file at `path`.
    pub fn read(path: &Path) -> Result<Self> {
        let create_error = |message: String| Error::other(format!("{}: {message}", path.display()));
        let file = File::open(path).map_err(|error| {
            create_error(format!(
                "{error}; create it with `rollsync mirror init`, or select another file with --config"
            ))
        })?;
        let mut text = String::new();
        DecodeReaderBytesBuilder::new()
            .strip_bom(true)
            .build(file.take(MAX_FILE_LEN))
            .read_to_string(&mut text)
            .map_err(|error| create_error(error.to_string()))?;
        toml::from_str(&text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let newlines = text.bytes().take(offset).filter(|&byte| byte == b'\n');
            let line_number = newlines.count() + 1;
            create_error(format!("line {line_number}: {}", error.message()))
        })
    }

    /// The placement among the hosts that are not leaving.
    pub fn placement(&self) -> Result<Placement> {
        // Leaving hosts need valid and unique names too.
        Placement::new(self.hosts.iter().map(Member::host))?;
        let placement = Placement::new(self.active_hosts().map(Member::host))?;
        placement.replicas(b"", self.replicas)?;
        Ok(placement)
    }

    /// The hosts that are not leaving.
    pub(super) fn active_hosts(&self) -> impl Iterator<Item = &Member> {
        self.hosts.iter().filter(|member| !member.leaving)
    }

    /// Validates a configuration read from `path`, and resolves its relative directories.
    pub(super) fn normalize_hosts(&mut self, path: &Path) -> Result<()> {
        for member in &mut self.hosts {
            member.normalize_location(get_base_directory(path))?;
        }
        self.placement().map(drop)
    }

    /// Atomically replaces the file at `path`.
    pub(super) fn write(&self, path: &Path) -> Result<()> {
        toml::to_string(&self.with_original_locations(path))
            .map_err(io::Error::other)
            .and_then(|text| replace_file(path, &text))
            .map_err(|error| Error::from_io(path.display(), error))
    }

    /// A copy in which each unchanged location is spelled as in the existing file at `path`.
    fn with_original_locations(&self, path: &Path) -> Self {
        let mut config = self.clone();
        for original in Self::read(path).map_or(Vec::new(), |old_config| old_config.hosts) {
            let mut normalized = original.clone();
            if normalized
                .normalize_location(get_base_directory(path))
                .is_ok()
                && let Some(member) = config
                    .hosts
                    .iter_mut()
                    .find(|member| member.location == normalized.location)
            {
                member.location = original.location;
            }
        }
        config
    }
}

fn get_base_directory(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn replace_file(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize().unwrap_or(path.into());
    let parent = DirectoryRef::base(None)
        .resolve_path(get_base_directory(&path).as_os_str().as_bytes())
        .open()?;
    let mut staged = StagedFile::create_in(
        parent.as_fd().try_clone_to_owned()?,
        path.file_name().unwrap_or_default().into(),
        0o600,
    )?;
    staged.file.write_all(text.as_bytes())?;
    // If the old file's owner and mode cannot be copied, the new file keeps mode 0600.
    if let Ok(old_file) = File::open(&path) {
        let _ = staged.copy_metadata_from(&old_file, 0);
    }
    staged.publish(true, true).map_err(io::Error::other)
}
