//! Formats the results of `rollsync mirror` as text and as JSON.

use std::ops::Range;

use indicatif::{HumanBytes, HumanCount};
use jiff::tz::TimeZone;
use rollsync::Printable;
use rollsync::mirror::{Config, Finding, Movement, Pushed, Status, Tidied, Version};
use rollsync::sync::{Item, Kind, Time};
use serde_json::{Value, json};

use crate::cli::entry::{get_kind_name, to_timestamp};

/// `count`, followed by `noun` in the singular or plural.
pub fn format_count(count: u64, noun: &str) -> String {
    let plural_suffix = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural_suffix}", HumanCount(count))
}

/// The `numeric_columns` are right-aligned.
pub fn format_table<const N: usize>(
    header: [&str; N],
    numeric_columns: Range<usize>,
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let escaped_rows = rows.map(|row| row.map(|cell| Printable(cell.as_bytes()).to_string()));
    let rows = Vec::from_iter([header.map(String::from)].into_iter().chain(escaped_rows));
    let widths: [usize; N] = std::array::from_fn(|column| {
        let cell_widths = rows.iter().map(|row| row[column].chars().count());
        cell_widths.fold(0, usize::max)
    });
    let mut table = String::new();
    for row in &rows {
        let mut line = String::new();
        for (column, (cell, width)) in row.iter().zip(widths).enumerate() {
            line += &if numeric_columns.contains(&column) {
                format!("{cell:>width$}  ")
            } else {
                format!("{cell:width$}  ")
            };
        }
        table += line.trim_end();
        table.push('\n');
    }
    table
}

pub fn format_local_time(time: Time, time_zone: &TimeZone) -> String {
    to_timestamp(time).map_or("?".into(), |timestamp| {
        time_zone
            .to_datetime(timestamp)
            .strftime("%F %T")
            .to_string()
    })
}

pub fn format_config(config: &Config) -> String {
    let rows = config.hosts.iter().map(|host| {
        [
            host.name.clone(),
            host.location.clone(),
            host.weight.to_string(),
            host.zone.clone().unwrap_or_default(),
        ]
    });
    let table = format_table(["host", "location", "weight", "zone"], 2..3, rows);
    let replicas = format_count(config.replicas as u64, "replica");
    let encryption = if config.encrypted {
        "encrypted, and unreadable without the passphrase"
    } else {
        "not encrypted"
    };
    format!("{table}{replicas} of each block; {encryption}")
}

pub fn format_push_result(pushed: &Pushed) -> String {
    format!(
        "{}: {}, {}; uploaded {} in {}, {} in total",
        pushed.version,
        format_count(pushed.version.files, "file"),
        HumanBytes(pushed.version.bytes),
        format_count(pushed.uploaded_blocks, "block"),
        format_count(pushed.replicas as u64, "replica"),
        HumanBytes(pushed.uploaded_bytes)
    )
}

pub fn format_versions(versions: &[Version], time_zone: &TimeZone) -> String {
    let rows = versions.iter().map(|version| {
        [
            version.to_string(),
            HumanCount(version.files).to_string(),
            HumanBytes(version.bytes).to_string(),
            format_local_time(version.time, time_zone),
            if version.complete { "" } else { "incomplete" }.into(),
        ]
    });
    format_table(["version", "files", "size", "pushed", ""], 1..3, rows)
}

/// The fields of `version`, with the time in RFC 3339 format.
pub fn version_to_json(version: &Version) -> Value {
    let mut object = json!(version);
    object["time"] = to_timestamp(version.time)
        .map(|timestamp| timestamp.to_string())
        .into();
    object
}

pub fn format_entry(item: &Item, time_zone: &TimeZone) -> String {
    let target = item
        .target
        .as_ref()
        .map_or(String::new(), |target| format!(" -> {}", Printable(target)));
    let len = if item.kind == Kind::File { item.len } else { 0 };
    format!(
        "{:9} {:04o} {len:13} {} {}{target}",
        get_kind_name(item.kind),
        item.mode,
        format_local_time(item.modified, time_zone),
        Printable(&item.path)
    )
}

pub fn format_movement(movement: &Movement) -> String {
    let percent = 100.0 * movement.replicas as f64 / movement.total_replicas.max(1) as f64;
    format!(
        "`rollsync mirror repair` will copy {} of {} ({percent:.1}%, {})",
        HumanCount(movement.replicas),
        format_count(movement.total_replicas, "replica"),
        HumanBytes(movement.bytes)
    )
}

pub fn format_status(status: &Status) -> String {
    let rows = status.hosts.iter().map(|host| {
        let state = match &host.fault {
            Some(message) => format!("unreachable: {message}"),
            None if host.leaving => "leaving".into(),
            None if host.lacking > 0 => format!("lacks {}", format_count(host.lacking, "block")),
            None => "ok".into(),
        };
        [
            host.name.clone(),
            host.location.clone(),
            HumanCount(host.packs).to_string(),
            HumanCount(host.blocks).to_string(),
            HumanBytes(host.bytes).to_string(),
            state,
        ]
    });
    let header = ["host", "location", "packs", "blocks", "stored", "state"];
    let mut text = format_table(header, 2..5, rows);
    text += &format!(
        "{} of {}, in {}\n",
        format_count(status.versions, "version"),
        format_count(status.blocks, "block"),
        format_count(status.replicas as u64, "replica")
    );
    if status.surplus_bytes > 0 && status.to_repair.replicas == 0 {
        text += &format!(
            "{} are surplus replicas; `rollsync mirror prune --compact` frees them\n",
            HumanBytes(status.surplus_bytes)
        );
    }
    if status.lost_files > 0 {
        text += &format!(
            "{} cannot be rebuilt; `rollsync mirror verify` lists them\n",
            format_count(status.lost_files, "file")
        );
    }
    let can_repair = status
        .hosts
        .iter()
        .all(|host| host.fault.is_none() || host.leaving);
    if status.to_repair.replicas > 0 && can_repair {
        text += &format!("{}\n", format_movement(&status.to_repair));
    }
    if status.unused_bytes > 0 {
        text += &format!(
            "`rollsync mirror prune` will free {}\n",
            HumanBytes(status.unused_bytes)
        );
    }
    text
}

fn format_findings(findings: &[Finding]) -> String {
    let lines = findings.iter().map(|finding| format!("{finding}\n"));
    lines.collect()
}

pub fn format_verify_result(findings: &[Finding], deep: bool) -> String {
    if findings.is_empty() {
        return if deep {
            "every replica is present and intact".into()
        } else {
            "every replica is present; --deep also verifies their content".into()
        };
    }
    let is_unreachable = |finding: &Finding| matches!(finding, Finding::Unreachable { .. });
    let advice = if findings.iter().any(is_unreachable) {
        "reconnect each unreachable host or `rollsync mirror remove` it, and then run `rollsync mirror repair`"
    } else {
        "`rollsync mirror repair` fixes those that are recoverable"
    };
    let finding_count = format_count(findings.len() as u64, "finding");
    format!("{}{finding_count}; {advice}", format_findings(findings))
}

pub fn format_repair_result(summary: &Tidied) -> String {
    let mut text = format!(
        "copied {} ({}) and {}; {}\n",
        format_count(summary.copied_replicas, "replica"),
        HumanBytes(summary.copied_bytes),
        format_count(summary.copied_records, "record"),
        format_prune_result(summary)
    );
    for host in &summary.dropped_hosts {
        text += &format!("removed host {}", host.name);
        if !host.is_cleared {
            let location = Printable(host.location.as_bytes());
            text += &format!("; if {location} still exists, delete its packs manually");
        }
        text.push('\n');
    }
    text + &format_findings(&summary.findings)
}

pub fn format_prune_result(summary: &Tidied) -> String {
    let mut text = format!(
        "deleted {} ({}), of which {} were repacked",
        format_count(summary.deleted_packs, "pack"),
        HumanBytes(summary.deleted_bytes),
        HumanBytes(summary.repacked_bytes)
    );
    if summary.postponed_bytes > 0 {
        text += &format!(
            "; the next prune deletes another {}, which a running push may use",
            HumanBytes(summary.postponed_bytes)
        );
    }
    text
}
