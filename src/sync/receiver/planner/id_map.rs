//! Maps the sender's user or group IDs to this machine's, by `--usermap`, `--groupmap` and name.

use std::ffi::OsStr;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;

use foldhash::HashMap;

use crate::sync::error::{Cause, Error};
use crate::sync::rules::Pattern;

#[derive(Clone, Copy)]
pub(super) enum IdKind {
    User,
    Group,
}

impl IdKind {
    fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Group => "group",
        }
    }

    /// Looks `name` up in this machine's user or group database.
    fn find_id(self, name: &[u8]) -> Option<u32> {
        let name = OsStr::from_bytes(name);
        match self {
            Self::User => uzers::get_user_by_name(name).map(|user| user.uid()),
            Self::Group => uzers::get_group_by_name(name).map(|group| group.gid()),
        }
    }

    /// Resolves `value`, a number or a name that was given to `flag`.
    pub(super) fn resolve_id(self, flag: &str, value: &str) -> Result<u32, Error> {
        let id = value
            .parse()
            .ok()
            .or_else(|| self.find_id(value.as_bytes()));
        id.ok_or_else(|| {
            let message = format!("{flag}: the destination has no {} {value}", self.name());
            Error::new(Cause::Usage, message)
        })
    }
}

/// The `FROM` of a `FROM:TO` pair.
enum IdSelector {
    Range(RangeInclusive<u32>),
    /// An ID without a name has the empty name.
    Name(Vec<u8>),
    Wildcard(Pattern),
}

impl IdSelector {
    fn parse(text: &str) -> Option<Self> {
        Some(if text.starts_with(|first: char| first.is_ascii_digit()) {
            let (low, high) = text.split_once('-').unwrap_or((text, text));
            Self::Range(low.parse().ok()?..=high.parse().ok()?)
        } else if Pattern::has_wildcards(text.as_bytes()) {
            Self::Wildcard(Pattern::new(text.as_bytes()))
        } else {
            Self::Name(text.into())
        })
    }

    fn matches(&self, id: u32, name: &[u8]) -> bool {
        match self {
            Self::Range(range) => range.contains(&id),
            Self::Name(expected_name) => expected_name == name,
            Self::Wildcard(pattern) => pattern.matches(name),
        }
    }
}

pub(super) struct IdMap {
    kind: IdKind,
    /// The first that matches applies.
    rules: Vec<(IdSelector, u32)>,
    /// The results for the IDs whose names are known.
    named_ids: HashMap<u32, u32>,
}

impl IdMap {
    /// `pairs` is the value of `--usermap` or `--groupmap`.
    pub(super) fn new(kind: IdKind, pairs: Option<&str>, numeric_ids: bool) -> Result<Self, Error> {
        let flag = format!("--{}map", kind.name());
        let parse_pair = |pair: &str| {
            let rule = pair.split_once(':').filter(|(_, to)| !to.is_empty());
            let rule = rule.and_then(|(from, to)| Some((IdSelector::parse(from)?, to)));
            let (selector, to) = rule.ok_or_else(|| {
                let message = format!(
                    "{flag}: \"{pair}\" is not FROM:TO, where FROM is a name, a pattern, an ID or LOW-HIGH"
                );
                Error::new(Cause::Usage, message)
            })?;
            Ok((selector, kind.resolve_id(&flag, to)?))
        };
        let pairs = pairs.into_iter().flat_map(|pairs| pairs.split(','));
        let mut map = Self {
            kind,
            rules: pairs.map(parse_pair).collect::<Result<_, Error>>()?,
            named_ids: HashMap::default(),
        };
        // A sender need not name ID 0.
        if !numeric_ids && !map.rules.is_empty() {
            map.add_name(0, b"root");
        }
        Ok(map)
    }

    /// Records the sender's `name` for `id`.
    pub(super) fn add_name(&mut self, id: u32, name: &[u8]) {
        // As in rsync, only a rule maps ID 0.
        let find_by_name = || (id != 0).then(|| self.kind.find_id(name))?;
        let local_id = self.apply_rules(id, name).or_else(find_by_name);
        self.named_ids.insert(id, local_id.unwrap_or(id));
    }

    pub(super) fn map_id(&self, id: u32) -> u32 {
        let local_id = self.named_ids.get(&id).copied();
        local_id.or_else(|| self.apply_rules(id, b"")).unwrap_or(id)
    }

    fn apply_rules(&self, id: u32, name: &[u8]) -> Option<u32> {
        let mut rules = self.rules.iter();
        let (_, local_id) = rules.find(|(selector, _)| selector.matches(id, name))?;
        Some(*local_id)
    }
}
