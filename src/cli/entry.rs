//! The JSON form of a file-list entry, shared by `sync` and `mirror`.

use jiff::Timestamp;
use rollsync::sync::{Differences, Item, Kind, Time};
use serde_json::Value;

const DIFFERENCE_NAMES: [(Differences, &str); 10] = [
    (Differences::CONTENT, "content"),
    (Differences::SIZE, "size"),
    (Differences::TIME, "time"),
    (Differences::PERMISSIONS, "permissions"),
    (Differences::OWNER, "owner"),
    (Differences::GROUP, "group"),
    (Differences::ACCESS_TIME, "access_time"),
    (Differences::ACL, "acl"),
    (Differences::XATTRS, "xattrs"),
    (Differences::NEW, "new"),
];

pub fn list_difference_names(differences: Differences) -> Vec<&'static str> {
    DIFFERENCE_NAMES
        .into_iter()
        .filter(|&(difference, _)| differences.has(difference))
        .map(|(_, name)| name)
        .collect()
}

/// Returns `None` if `time` is outside the range of [`Timestamp`].
pub fn to_timestamp(time: Time) -> Option<Timestamp> {
    Timestamp::new(time.seconds, time.nanos as i32).ok()
}

pub fn get_kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::File => "file",
        Kind::Directory => "directory",
        Kind::Symlink => "symlink",
        Kind::BlockDevice => "block_device",
        Kind::CharacterDevice => "character_device",
        Kind::Fifo => "fifo",
        Kind::Socket => "socket",
    }
}

/// Returns `object` with the path, metadata and link target of `item` added.
pub fn add_item_fields(mut object: Value, item: &Item) -> Value {
    insert_bytes(&mut object, "path", &item.path);
    object["type"] = get_kind_name(item.kind).into();
    object["bytes"] = (item.kind == Kind::File).then_some(item.len).into();
    object["mode"] = format!("{:04o}", item.mode).into();
    object["modified"] = to_timestamp(item.modified)
        .map(|time| time.to_string())
        .into();
    if let Some(target) = &item.target {
        insert_bytes(&mut object, "target", target);
    }
    object
}

/// Inserts `bytes` under `key` as lossy text. Invalid UTF-8 is also inserted under `{key}_hex`.
pub fn insert_bytes(object: &mut Value, key: &str, bytes: &[u8]) {
    object[key] = String::from_utf8_lossy(bytes).into();
    if str::from_utf8(bytes).is_err() {
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        object[format!("{key}_hex")] = hex.into();
    }
}
