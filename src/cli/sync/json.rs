//! The JSON objects for events and the summary.

use std::time::Duration;

use rollsync::sync::{Action, Event, Item, Kind, Notice, Severity, Summary};
use serde_json::{Value, json};

use super::text::get_protocol_name;
use crate::cli::entry::{self, insert_bytes};

/// Returns `None` for an event that has no JSON form.
pub fn encode_event(event: &Event) -> Option<Value> {
    Some(match event {
        Event::Item(item) => encode_item(item),
        Event::Notice(notice, path) => {
            let mut object = json!({ "event": "notice", "notice": get_notice_name(*notice) });
            insert_bytes(&mut object, "path", path);
            object
        }
        Event::Problem(problem) => {
            let event_name = if problem.has_vanished {
                "vanished"
            } else {
                "error"
            };
            let mut object = json!({ "event": event_name, "message": problem.message });
            insert_bytes(&mut object, "path", &problem.path);
            object
        }
        Event::Progress(progress) => json!({
            "event": "progress",
            "bytes": progress.bytes,
            "total_bytes": progress.total_bytes,
            "entries": progress.entries,
            "total_entries": progress.total_entries,
            "totals_are_final": progress.is_listed,
        }),
        _ => return None,
    })
}

/// Encodes one escaped `line` of a message from the peer.
pub fn encode_peer_line(severity: Severity, line: &str) -> Value {
    let severity = match severity {
        Severity::Info => "info",
        Severity::Warning => "warning",
        Severity::Error => "error",
    };
    json!({ "event": "peer_message", "severity": severity, "message": line })
}

pub fn encode_summary(summary: &Summary, elapsed: Duration) -> Value {
    json!({
        "event": "summary",
        "listed": summary.listed,
        "created": summary.created,
        "deleted": summary.deleted,
        "spared": summary.spared,
        "transfers": summary.transfers,
        "total_bytes": summary.total_bytes,
        "transferred_bytes": summary.transferred_bytes,
        "literal_bytes": summary.literal_bytes,
        "sent_bytes": summary.sent_bytes,
        "received_bytes": summary.received_bytes,
        "failures": summary.failures,
        "vanished": summary.vanished,
        "transport": summary.protocol.map(|(protocol, _)| get_protocol_name(protocol)),
        "protocol_version": summary.protocol.map(|(_, version)| version),
        "seconds": elapsed.as_micros() as f64 / 1e6,
    })
}

fn encode_item(item: &Item) -> Value {
    let mut object = entry::add_item_fields(json!({ "event": get_action_name(item.action) }), item);
    object["differences"] = entry::list_difference_names(item.differences).into();
    if item.kind == Kind::File {
        object["literal_bytes"] = item.literal.into();
    } else if let Some(fields) = object.as_object_mut() {
        fields.shift_remove("bytes");
    }
    object
}

fn get_action_name(action: Action) -> &'static str {
    match action {
        Action::Kept => "kept",
        Action::Transferred => "transferred",
        Action::Created => "created",
        Action::Linked => "linked",
        Action::Deleted => "deleted",
    }
}

fn get_notice_name(notice: Notice) -> &'static str {
    match notice {
        Notice::CreatedDestination => "created_destination",
        Notice::NoEarlierCopy => "no_earlier_copy",
        Notice::SkippedDirectory => "skipped_directory",
        Notice::SkippedSpecial => "skipped_special",
        Notice::SkippedDestination => "skipped_destination",
        Notice::NotEmpty => "not_empty",
        Notice::DeletionStopped => "deletion_stopped",
        Notice::SkippedNewFile => "skipped_new_file",
        Notice::SkippedNewDirectory => "skipped_new_directory",
        Notice::SkippedExisting => "skipped_existing",
        Notice::SkippedTooLarge => "skipped_too_large",
        Notice::SkippedTooSmall => "skipped_too_small",
        Notice::SkippedNewer => "skipped_newer",
        Notice::SkippedMountPoint => "skipped_mount_point",
        Notice::KeptMountPoint => "kept_mount_point",
        Notice::RemovedSource => "removed_source",
        Notice::SkippedUnsafeSymlink => "skipped_unsafe_symlink",
        Notice::FollowedUnsafeSymlink => "followed_unsafe_symlink",
        Notice::BackedUp => "backed_up",
        _ => "other",
    }
}
