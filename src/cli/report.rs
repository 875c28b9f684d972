//! The statistics of a command, printed as a table or as JSON.

use std::io::{self, Write};
use std::time::Instant;

use anyhow::{Context, Result};
use indicatif::{HumanBytes, HumanCount};
use rollsync::tree::ChangeCounts;
use rollsync::{
    DeltaStats, Format, Signature, SignatureStats, StrongHash, TransformCounts, WeakSum,
};
use serde_json::{Map, Value};

use super::common::GlobalOptions;
use super::files::Destination;
use super::stdio;

/// The width of the first column of the table.
pub const LABEL_WIDTH: usize = 18;
const WRITE_ERROR_CONTEXT: &str = "cannot print the report";

/// Values in output order, by JSON key. A key that ends in `_bytes` or `_size` holds a byte count.
#[derive(Default)]
pub struct Report(pub Map<String, Value>);

impl Report {
    pub fn from_signature_stats(stats: &SignatureStats) -> Self {
        Self::default().with_signature(&stats.signature, Some(stats.old_len), stats.signature_len)
    }

    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0.insert(key.into(), value.into());
        self
    }

    pub fn with_signature(
        self,
        signature: &Signature,
        old_len: Option<u64>,
        signature_len: u64,
    ) -> Self {
        let (weak_sum, weak_sum_len) = signature.weak_sum();
        let (strong_hash, strong_hash_len) = signature.strong_hash();
        let weak_sum_name = match weak_sum {
            WeakSum::Rollsum => "rollsum",
            WeakSum::RabinKarp => "rabinkarp",
            _ => "adler",
        };
        let strong_hash_name = match strong_hash {
            StrongHash::Blake2 => "blake2",
            StrongHash::Md4 => "md4",
            _ => "blake3",
        };
        self.with("format", get_format_name(signature.format()))
            .with("old_bytes", old_len)
            .with("signature_bytes", signature_len)
            .with("block_size", signature.block_size())
            .with("signed_blocks", signature.signed_blocks())
            .with("weak_sum", weak_sum_name)
            .with("weak_sum_bytes", weak_sum_len)
            .with("strong_sum", strong_hash_name)
            .with("strong_sum_bytes", strong_hash_len)
    }

    pub fn with_delta(self, stats: &DeltaStats) -> Self {
        let report = self
            .with("format", get_format_name(stats.format))
            .with("new_bytes", stats.tally.new_len())
            .with("delta_bytes", stats.delta_len)
            .with("copied_bytes", stats.tally.copied)
            .with("literal_bytes", stats.tally.literal)
            .with("zero_bytes", stats.tally.zeros)
            .with("copies", stats.tally.copies);
        if stats.transforms == TransformCounts::default() {
            return report;
        }
        report
            .with("old_streams", stats.transforms.old_streams)
            .with("new_streams", stats.transforms.new_streams)
            .with("executables", stats.transforms.executables)
    }

    pub fn with_tree_delta(
        self,
        stats: &DeltaStats,
        manifest_len: u64,
        changes: ChangeCounts,
    ) -> Self {
        self.with_delta(stats)
            .with("manifest_bytes", manifest_len)
            .with_changes(changes)
    }

    pub fn with_changes(self, changes: ChangeCounts) -> Self {
        self.with("added", changes.added)
            .with("changed", changes.changed)
            .with("deleted", changes.deleted)
            .with("unchanged", changes.unchanged)
    }

    fn with_elapsed_time(self, start_time: Instant) -> Self {
        self.with("seconds", start_time.elapsed().as_micros() as f64 / 1e6)
    }

    /// Writes one row for each value that is not null.
    pub fn write_table(&self, writer: &mut dyn Write) -> io::Result<()> {
        for (key, value) in &self.0 {
            // The unit moves from the label to the value, unless that makes two labels equal.
            let label = key
                .strip_suffix("_bytes")
                .filter(|label| !self.0.contains_key(*label))
                .unwrap_or(key);
            let is_size = key.ends_with("_bytes") || key.ends_with("_size");
            let text = match (value, value.as_u64()) {
                (Value::Null, _) => continue,
                (Value::String(text), _) => text.clone(),
                (Value::Bool(true), _) => "yes".into(),
                (Value::Bool(false), _) => "no".into(),
                (_, Some(size @ 1024..)) if is_size => {
                    format!("{} ({} bytes)", HumanBytes(size), HumanCount(size))
                }
                (_, Some(size)) if is_size && label != key => format!("{size} bytes"),
                (_, Some(count)) => HumanCount(count).to_string(),
                (_, None) => value.to_string(),
            };
            writeln!(writer, "{:<LABEL_WIDTH$}{text}", label.replace('_', " "))?;
        }
        Ok(())
    }

    /// Prints the report if `--stats` or `--json` is given. JSON goes to standard output unless
    /// that is the `destination` of the data.
    pub fn print(
        self,
        common: &GlobalOptions,
        destination: &Destination,
        start_time: Instant,
    ) -> Result<()> {
        match destination {
            _ if !common.json => self.print_stats(common, start_time),
            Destination::Path(_) => self.print_json(start_time),
            Destination::Stdout => self.write_json(stdio::stderr(), start_time),
        }
    }

    /// Prints the report on standard output, as JSON.
    pub fn print_json(self, start_time: Instant) -> Result<()> {
        self.write_json(stdio::stdout(), start_time)
    }

    /// Prints the report on standard error if `--stats` is given.
    pub fn print_stats(self, common: &GlobalOptions, start_time: Instant) -> Result<()> {
        if !common.stats {
            return Ok(());
        }
        if common.json {
            return self.write_json(stdio::stderr(), start_time);
        }
        self.with_elapsed_time(start_time)
            .write_table(&mut stdio::stderr())
            .context(WRITE_ERROR_CONTEXT)
    }

    pub fn write_json(self, mut writer: impl Write, start_time: Instant) -> Result<()> {
        let object = Value::from(self.with_elapsed_time(start_time).0);
        writeln!(writer, "{object}").context(WRITE_ERROR_CONTEXT)
    }
}

fn get_format_name(format: Format) -> &'static str {
    if format == Format::Native {
        "native"
    } else {
        "librsync"
    }
}
