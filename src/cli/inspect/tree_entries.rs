//! Prints the paths of a tree delta with their costs.

use std::io::{self, Write};
use std::path::Path;

use indicatif::HumanCount;
use rollsync::Printable;
use rollsync::tree::{Change, EntryCost};
use serde_json::{Value, json};

const DEFAULT_ROW_COUNT: usize = 20;

pub fn to_json(entries: &[EntryCost]) -> Value {
    let convert_entry = |entry: &EntryCost| {
        json!({
            "path": entry.path.to_string_lossy(),
            "change": get_change_name(entry.change),
            "cost_bytes": entry.cost,
            "new_bytes": entry.len,
            "source": entry.source.as_deref().map(Path::to_string_lossy),
        })
    };
    entries.iter().map(convert_entry).collect()
}

pub fn write_table(
    mut writer: impl Write,
    entries: &[EntryCost],
    lists_all: bool,
) -> io::Result<()> {
    let row_count = if lists_all {
        entries.len()
    } else {
        entries.len().min(DEFAULT_ROW_COUNT)
    };
    let (rows, omitted) = entries.split_at(row_count);
    if !rows.is_empty() {
        writeln!(
            writer,
            "\n{:>14} {:>14}  {:<7}  path",
            "estimated cost", "length", "change"
        )?;
    }
    let format_count = |count| HumanCount(count).to_string();
    let format_path = |path: &Path| Printable(path.as_os_str().as_encoded_bytes()).to_string();
    for entry in rows {
        let cost = format_count(entry.cost);
        let len = entry.len.map(format_count).unwrap_or_default();
        let change = get_change_name(entry.change);
        write!(
            writer,
            "{cost:>14} {len:>14}  {change:<7}  {}",
            format_path(&entry.path)
        )?;
        if let Some(source) = &entry.source {
            write!(writer, " (same as {})", format_path(source))?;
        }
        writeln!(writer)?;
    }
    if !omitted.is_empty() {
        let cost = format_count(omitted.iter().map(|entry| entry.cost).sum());
        let count = format_count(omitted.len() as u64);
        writeln!(
            writer,
            "{cost:>14} {:>14}  {:<7}  ({count} more; --all lists them)",
            "", ""
        )?;
    }
    writer.flush()
}

fn get_change_name(change: Change) -> &'static str {
    match change {
        Change::Added => "added",
        Change::Changed => "changed",
        Change::Deleted => "deleted",
        Change::Unchanged => "unchanged",
    }
}
