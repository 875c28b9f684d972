//! Finds the few rules of a long list that can match a path.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;

use crate::sync::rules::Pattern;

/// Rule indices in ascending order, by the hash of a key. A collision only adds candidates.
type Buckets = HashMap<u64, Vec<u32>>;

#[derive(Default)]
pub(super) struct RuleIndex {
    hasher: RandomState,
    /// Rules without wildcards, by their text, which must be the last components of the path.
    by_suffix: Buckets,
    max_suffix_components: usize,
    /// Rules with wildcards, by one of their components that has none.
    by_component: Buckets,
    /// Rules that must be tried on every path.
    unindexed: Vec<u32>,
}

impl RuleIndex {
    /// Adds the rule with `index`, which must exceed every earlier index.
    pub(super) fn insert(&mut self, index: u32, pattern: &Pattern, is_negated: bool) {
        let bucket = match pattern {
            _ if is_negated => &mut self.unindexed,
            Pattern::Literal(text) => {
                let component_count = text.split(|&byte| byte == b'/').count();
                self.max_suffix_components = self.max_suffix_components.max(component_count);
                let key = self.hash_key(text);
                self.by_suffix.entry(key).or_default()
            }
            Pattern::Wildcard { .. } => {
                let keys = pattern
                    .literal_components()
                    .map(|name| self.hash_key(&name));
                let rarest_key = keys.min_by_key(|key| self.by_component.get(key).map(Vec::len));
                match rarest_key {
                    Some(key) => self.by_component.entry(key).or_default(),
                    None => &mut self.unindexed,
                }
            }
        };
        bucket.push(index);
    }

    fn hash_key(&self, key: &[u8]) -> u64 {
        self.hasher.hash_one(key)
    }

    /// Returns the lowest index that `is_match` accepts, of the rules that can match the absolute
    /// `path`.
    pub(super) fn find_first(&self, path: &[u8], is_match: impl Fn(u32) -> bool) -> Option<u32> {
        let mut first = None;
        let mut search_bucket = |bucket: &Vec<u32>| {
            let mut candidates = bucket
                .iter()
                .copied()
                .take_while(|&index| first.is_none_or(|first| index < first));
            first = candidates.find(|&index| is_match(index)).or(first);
        };
        for slash in memchr::memrchr_iter(b'/', path).take(self.max_suffix_components) {
            if let Some(bucket) = self.by_suffix.get(&self.hash_key(&path[slash + 1..])) {
                search_bucket(bucket);
            }
        }
        if !self.by_component.is_empty() {
            for component in path.split(|&byte| byte == b'/') {
                if let Some(bucket) = self.by_component.get(&self.hash_key(component)) {
                    search_bucket(bucket);
                }
            }
        }
        search_bucket(&self.unindexed);
        first
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn candidate_count_is_independent_of_rule_count() {
        for template in ["p#/index.js", "src/p#/*.js", "**/p#/index.js", "p#/***"] {
            let mut rule_index = RuleIndex::default();
            for number in 0..20_000 {
                let text = template.replace('#', &number.to_string());
                rule_index.insert(number, &Pattern::new(text.as_bytes()), false);
            }
            let tried_count = Cell::new(0);
            let found = rule_index.find_first(b"/src/p17000/index.js", |index| {
                tried_count.update(|count| count + 1);
                index == 17_000
            });
            assert_eq!(found, Some(17_000), "{template}");
            assert!(tried_count.get() <= 3, "{template}: {tried_count:?}");
        }
    }
}
