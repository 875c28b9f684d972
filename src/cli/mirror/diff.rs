//! `rollsync mirror diff`.

use std::io::{BufWriter, Write};

use anyhow::{Context, Result};
use rollsync::Printable;
use rollsync::mirror::{Change, ChangeKind, Comparison, Mirrors};
use rollsync::sync::{Item, Kind};
use serde_json::{Value, json};

use super::output::version_to_json;
use super::reporter::Reporter;
use crate::cli::{entry, stdio};

pub fn run_diff(mirrors: &Mirrors, old: &str, new: &str, reporter: &Reporter) -> Result<()> {
    let mut stdout = BufWriter::new(stdio::stdout());
    let mut write_result = Ok(());
    let result = mirrors.diff(old, new, |change| {
        if write_result.is_err() {
            return;
        }
        write_result = if reporter.is_json() {
            writeln!(stdout, "{}", change_to_json(&change))
        } else {
            writeln!(stdout, "{}", format_change(&change))
        };
    });
    let write_result = write_result.and_then(|()| stdout.flush());
    reporter.print_host_errors(mirrors);
    let comparison = result?;
    write_result.context("standard output")?;
    let mut summary = json!(comparison);
    for (key, version) in [("old", &comparison.old), ("new", &comparison.new)] {
        summary[key] = version_to_json(version);
        if !version.complete {
            reporter.print_incomplete_warning(version);
        }
    }
    reporter.print_result(&summary, &format_comparison(&comparison))
}

fn format_change(change: &Change) -> String {
    let kinds = [&change.old, &change.new].map(|item| item.as_ref().map(|item| item.kind));
    let (label, detail) = match (change.kind, kinds) {
        (ChangeKind::Added, _) => ("added", None),
        (ChangeKind::Removed, _) => ("removed", None),
        (ChangeKind::TypeChanged, [Some(old), Some(new)]) => (
            "type",
            Some([old, new].map(entry::get_kind_name).join(" -> ")),
        ),
        (ChangeKind::MetadataChanged, _) => (
            "metadata",
            Some(entry::list_difference_names(change.differences).join(", ")),
        ),
        _ => ("modified", None),
    };
    let is_directory = kinds.iter().flatten().all(|&kind| kind == Kind::Directory);
    let suffix = if is_directory { "/" } else { "" };
    let detail = detail.map_or(String::new(), |detail| format!("  ({detail})"));
    format!("{label:8}  {}{suffix}{detail}", Printable(change.path()))
}

fn change_to_json(change: &Change) -> Value {
    let item_to_json = |item: &Item| {
        let mut object = entry::add_item_fields(json!({}), item);
        object["owner"] = item.owner.into();
        object["group"] = item.group.into();
        object
    };
    let mut object = json!({ "change": change.kind });
    entry::insert_bytes(&mut object, "path", change.path());
    object["differences"] = entry::list_difference_names(change.differences).into();
    object["old"] = change.old.as_ref().map(item_to_json).into();
    object["new"] = change.new.as_ref().map(item_to_json).into();
    object
}

fn format_comparison(comparison: &Comparison) -> String {
    format!(
        "{} to {}: {} added, {} removed, {} modified, {} changed in type, {} only in metadata",
        comparison.old,
        comparison.new,
        comparison.added,
        comparison.removed,
        comparison.modified,
        comparison.type_changed,
        comparison.metadata_changed
    )
}
