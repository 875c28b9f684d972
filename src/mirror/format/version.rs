//! Version keys, which name a version's objects, and version records.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::codec::Codec;
use super::envelope::{Magic, decode_object, encode_object, unwrap_version_1};
use super::id::{ID_LEN, RunId, is_hex};
use crate::fs::Time;
use crate::mirror::backend::is_valid_name;
use crate::mirror::error::{Error, Result};

const MAGIC: &Magic = b"\x89RSV";
pub(crate) const MAX_RECORD_LEN: u64 = 4096;
const MAX_NAME_LEN: usize = 100;
const MAX_NUMBER: u64 = (1 << 62) - 1;
/// The number of hexadecimal digits at the start of a version ID that hold its creation time.
const TIMESTAMP_LEN: usize = 10;

/// A stored version: the result of one push.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Version {
    /// The name that it was pushed under.
    pub name: String,
    /// The version number, counted from 1 for each name. Numbers are never reused.
    pub number: u64,
    /// A unique ID. It distinguishes two versions with one number, whose pushes shared no host.
    pub id: String,
    /// The time of the push.
    pub time: Time,
    /// The number of regular files.
    pub files: u64,
    /// The total length of the regular files.
    pub bytes: u64,
    /// False if the push could not store every file, or if the version's record is unreadable.
    #[serde(default = "get_complete_default")]
    pub complete: bool,
}

fn get_complete_default() -> bool {
    true
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}@{}", self.name, self.number)
    }
}

/// The object name of a version's manifest, record and forget marker: `NAME@NUMBER@ID`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct VersionKey {
    pub(crate) name: String,
    pub(crate) number: u64,
    /// The creation time in seconds, followed by the ID of its run and by random digits.
    pub(crate) id: String,
}

impl VersionKey {
    /// A key with a new ID.
    pub(crate) fn generate(name: &str, number: u64, run_id: RunId) -> Result<Self> {
        let seconds = Time::now().seconds;
        let random_digits = run_id.generate_id(ID_LEN - TIMESTAMP_LEN)?;
        Ok(Self {
            name: name.into(),
            number,
            id: format!("{seconds:0TIMESTAMP_LEN$x}{random_digits}"),
        })
    }

    pub(crate) fn validate_name(name: &str) -> Result<()> {
        if is_valid_name(name) && name.len() <= MAX_NAME_LEN && !name.contains('@') {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "invalid name {name:?}: use up to {MAX_NAME_LEN} letters, digits, dots, dashes and underscores, and do not start with a dot or dash"
        )))
    }

    /// Returns `None` unless `object_name` is a key in canonical form.
    pub(crate) fn from_object_name(object_name: &str) -> Option<Self> {
        let [name, number, id] = object_name.split('@').collect::<Vec<_>>()[..] else {
            return None;
        };
        let key = Self {
            name: name.into(),
            number: number.parse().ok()?,
            id: id.into(),
        };
        (key.number <= MAX_NUMBER && key.object_name() == object_name && is_hex(id, ID_LEN))
            .then_some(key)
    }

    pub(crate) fn object_name(&self) -> String {
        format!("{}@{}@{}", self.name, self.number, self.id)
    }

    pub(crate) fn run_id(&self) -> Option<RunId> {
        RunId::from_prefix(self.id.get(TIMESTAMP_LEN..)?)
    }

    pub(crate) fn to_version(&self, time: Time, summary: VersionSummary) -> Version {
        let Self { name, number, id } = self.clone();
        Version {
            name,
            number,
            id,
            time,
            files: summary.file_count,
            bytes: summary.byte_count,
            complete: summary.is_complete,
        }
    }

    /// A substitute for an unreadable record, with zero counts. A pull does not need the record.
    pub(crate) fn to_placeholder_version(&self) -> Version {
        self.to_version(self.creation_time(), VersionSummary::default())
    }

    pub(crate) fn creation_time(&self) -> Time {
        Time {
            seconds: self.parse_timestamp().unwrap_or(0),
            nanos: 0,
        }
    }

    fn parse_timestamp(&self) -> Option<i64> {
        i64::from_str_radix(self.id.get(..TIMESTAMP_LEN)?, 16).ok()
    }

    /// The seconds from the key's creation to `time`.
    pub(crate) fn get_age(&self, time: Time) -> i64 {
        self.parse_timestamp()
            .map_or(0, |timestamp| time.seconds - timestamp)
    }

    /// Returns true if `selector` is this key's `NAME@NUMBER` or `NAME@ID`.
    pub(crate) fn is_selected_by(&self, selector: &str) -> bool {
        selector.split_once('@').is_some_and(|(name, suffix)| {
            name == self.name && (suffix == self.id || suffix.parse() == Ok(self.number))
        })
    }
}

impl fmt::Display for VersionKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}@{}", self.name, self.number)
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct VersionSummary {
    pub(crate) file_count: u64,
    pub(crate) byte_count: u64,
    pub(crate) is_complete: bool,
}

/// The stored form of a [`Version`].
#[derive(Serialize, Deserialize)]
struct VersionRecord {
    name: String,
    number: u64,
    id: String,
    seconds: i64,
    nanos: u32,
    summary: VersionSummary,
}

pub(crate) fn encode_record(
    codec: &Codec,
    key: &VersionKey,
    time: Time,
    summary: VersionSummary,
) -> Vec<u8> {
    let VersionKey { name, number, id } = key.clone();
    let record = VersionRecord {
        name,
        number,
        id,
        seconds: time.seconds,
        nanos: time.nanos,
        summary,
    };
    encode_object(codec, MAGIC, &key.object_name(), &record)
}

/// Returns `None` if `bytes` are corrupt, or are the record of a version other than `key`.
pub(crate) fn decode_record(codec: &Codec, key: &VersionKey, bytes: &[u8]) -> Option<Version> {
    let record: VersionRecord = match unwrap_version_1(codec, MAGIC, bytes) {
        // Version 1 lacks the last field, `is_complete`.
        Some(payload) => postcard::from_bytes(&[payload, &[true.into()]].concat()).ok()?,
        None => decode_object(codec, MAGIC, &key.object_name(), bytes)?,
    };
    let time = Time {
        seconds: record.seconds,
        nanos: record.nanos,
    };
    let matches_key = record.name == key.name && record.number == key.number && record.id == key.id;
    matches_key.then(|| key.to_version(time, record.summary))
}
