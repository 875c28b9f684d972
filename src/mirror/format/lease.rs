//! The names of leases, by which a running command announces itself, and of postponed deletions.
//!
//! Both are hints that save concurrent commands from repeating work. No version depends on them.

use super::id::RunId;
use super::pack::is_pack_name;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum LeaseKind {
    Push,
    /// A push that cannot read its source again.
    StreamPush,
    Forget,
    Prune,
}

impl LeaseKind {
    const ALL: [Self; 4] = [Self::Push, Self::StreamPush, Self::Forget, Self::Prune];

    fn name(self) -> &'static str {
        match self {
            Self::Push => "push",
            Self::StreamPush => "stream",
            Self::Forget => "forget",
            Self::Prune => "prune",
        }
    }
}

/// The fields of the name `KIND-RUN-OWNER-START-RENEWAL`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lease {
    pub(crate) kind: LeaseKind,
    pub(crate) run_id: RunId,
    /// Identifies a local lock that the command holds, or is 0.
    pub(crate) owner: u64,
    pub(crate) start_seconds: i64,
    pub(crate) renewal_seconds: i64,
}

fn parse_seconds(digits: &str) -> Option<i64> {
    u64::from_str_radix(digits, 16).ok()?.try_into().ok()
}

impl Lease {
    /// Returns `None` unless `name` is the name of a lease in canonical form.
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        let [kind, run_id, owner, start, renewal] = name.split('-').collect::<Vec<_>>()[..] else {
            return None;
        };
        let lease = Self {
            kind: LeaseKind::ALL
                .into_iter()
                .find(|known| known.name() == kind)?,
            run_id: RunId::from_prefix(run_id)?,
            owner: u64::from_str_radix(owner, 16).ok()?,
            start_seconds: parse_seconds(start)?,
            renewal_seconds: parse_seconds(renewal)?,
        };
        (lease.object_name() == name).then_some(lease)
    }

    pub(crate) fn object_name(&self) -> String {
        format!(
            "{}-{}-{:x}-{:x}-{:x}",
            self.kind.name(),
            self.run_id.to_hex(),
            self.owner,
            self.start_seconds,
            self.renewal_seconds
        )
    }
}

/// The name of a timestamp, which states that the pack `pack_name` had a deletion mark at `seconds`.
pub(crate) fn format_mark_timestamp(pack_name: &str, seconds: i64) -> String {
    format!("{pack_name}@{seconds:x}")
}

/// Splits the name of a deletion mark or of its timestamp into the pack's name and the time.
pub(crate) fn parse_mark_name(name: &str) -> Option<(&str, Option<i64>)> {
    let (pack_name, seconds) = match name.split_once('@') {
        Some((pack_name, digits)) => (pack_name, Some(parse_seconds(digits)?)),
        None => (name, None),
    };
    is_pack_name(pack_name).then_some((pack_name, seconds))
}
