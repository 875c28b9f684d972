//! A trie that finds the patterns that start at one offset, by comparing bytes.
//!
//! Each node is a hash table keyed by the next bytes of its patterns, up to the end of the
//! shortest. Patterns with the same key share a child node, so a common prefix causes no long
//! collision chain.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::hash_table::{Entry, HashTable};

use crate::search::boundary::{BoundaryRules, MAX_CHAR_LEN};
use crate::search::patterns::{PatternId, Patterns};

/// The maximum number of bytes that one step hashes or compares, so that the step count measures
/// time.
pub(super) const BYTES_PER_STEP: usize = 64;

/// Which pattern to return if several start at an offset.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lookup {
    Longest,
    /// The one that is fastest to find.
    Any,
}

pub(super) struct Trie {
    /// The root has index 0.
    nodes: Vec<Node>,
    hasher: RandomState,
    /// Maps a pattern to the longest other pattern that is its prefix, and whose end the boundary
    /// rules may allow.
    prefixes: foldhash::HashMap<PatternId, PatternId>,
}

struct Node {
    /// The byte range of the patterns that keys `children`. All bytes before it are equal.
    key_range: Range<u32>,
    /// One of the patterns in this subtree.
    representative: PatternId,
    /// Whether `representative` ends at `key_range.start`.
    is_match: bool,
    children: HashTable<Child>,
}

/// A node index with `NODE_FLAG` set, or the id of the only pattern in this subtree.
#[derive(Clone, Copy)]
struct Child(u32);

impl Child {
    const NODE_FLAG: u32 = 1 << 31;

    #[inline(always)]
    fn node_index(self) -> Option<usize> {
        self.0
            .checked_sub(Self::NODE_FLAG)
            .map(|index| index as usize)
    }
}

/// Patterns with equal first `depth` bytes, which have yet to be inserted below `node`.
struct PendingNode {
    node: usize,
    depth: usize,
    ids: Vec<PatternId>,
    /// The longest pattern that ends before `depth`.
    prefix: Option<PatternId>,
}

impl Trie {
    /// `ids` must not be empty. Of duplicate patterns, only the first is inserted.
    pub(super) fn new(
        patterns: &Patterns,
        ids: &[PatternId],
        boundary_rules: BoundaryRules,
    ) -> Self {
        let mut trie = Self {
            nodes: vec![Node::new(ids[0])],
            hasher: RandomState::default(),
            prefixes: Default::default(),
        };
        let mut pending_nodes = trie.build_children(patterns, 0, 0, ids);
        while let Some(PendingNode {
            node,
            depth,
            mut ids,
            mut prefix,
        }) = pending_nodes.pop()
        {
            let ends_at_depth = |id: &PatternId| patterns.by_id(*id).len() == depth;
            if let Some(id) = ids.iter().copied().find(ends_at_depth) {
                trie.nodes[node].representative = id;
                trie.nodes[node].is_match = true;
                trie.link_prefix(patterns, id, prefix, boundary_rules);
                prefix = Some(id);
                ids.retain(|id| !ends_at_depth(id));
            }
            let pending_children = trie.build_children(patterns, node, depth, &ids);
            pending_nodes.extend(
                pending_children
                    .into_iter()
                    .map(|pending| PendingNode { prefix, ..pending }),
            );
            if prefix.is_some() {
                let children = trie.nodes[node].children.iter();
                let leaves: Vec<Child> = children
                    .copied()
                    .filter(|child| child.node_index().is_none())
                    .collect();
                for leaf in leaves {
                    trie.link_prefix(patterns, leaf.0, prefix, boundary_rules);
                }
            }
        }
        trie
    }

    /// Builds the children of `node`, and returns those that have more than one pattern.
    fn build_children(
        &mut self,
        patterns: &Patterns,
        node: usize,
        depth: usize,
        ids: &[PatternId],
    ) -> Vec<PendingNode> {
        let end = ids.iter().fold(depth + BYTES_PER_STEP, |end, &id| {
            end.min(patterns.by_id(id).len())
        });
        let get_key = |id: PatternId| &patterns.by_id(id)[depth..end];
        let first_new_index = self.nodes.len();
        let mut children = HashTable::with_capacity(ids.len());
        let mut pending_nodes = Vec::<PendingNode>::new();
        for &id in ids {
            let has_same_key =
                |child: &Child| get_key(self.get_representative(*child)) == get_key(id);
            let rehash = |child: &Child| self.hash_key(get_key(self.get_representative(*child)));
            let child = match children.entry(self.hash_key(get_key(id)), has_same_key, rehash) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    entry.insert(Child(id));
                    continue;
                }
            };
            if let Some(node) = child.node_index() {
                pending_nodes[node - first_new_index].ids.push(id);
            } else {
                let node = self.nodes.len();
                self.nodes.push(Node::new(child.0));
                pending_nodes.push(PendingNode {
                    node,
                    depth: end,
                    ids: vec![child.0, id],
                    prefix: None,
                });
                *child = Child(node as u32 | Child::NODE_FLAG);
            }
        }
        if children.len() < ids.len() / 2 {
            children.shrink_to_fit(|child| self.hash_key(get_key(self.get_representative(*child))));
        }
        self.nodes[node].key_range = depth as u32..end as u32;
        self.nodes[node].children = children;
        pending_nodes
    }

    /// Records the prefix of `id`. A prefix whose end inside `id` violates `boundary_rules` is
    /// skipped; otherwise a text could force a long chain of prefixes to be tried at every offset.
    fn link_prefix(
        &mut self,
        patterns: &Patterns,
        id: PatternId,
        prefix: Option<PatternId>,
        boundary_rules: BoundaryRules,
    ) {
        let pattern = patterns.by_id(id);
        let mut chain = std::iter::successors(prefix, |&prefix| self.find_prefix(prefix));
        let valid_prefix = chain.find(|&prefix| {
            let end = patterns.by_id(prefix).len();
            end + MAX_CHAR_LEN > pattern.len() || boundary_rules.allows_end(pattern, end)
        });
        self.prefixes
            .extend(valid_prefix.map(|prefix| (id, prefix)));
    }

    pub(super) fn first_pattern(&self) -> PatternId {
        self.nodes[0].representative
    }

    /// Returns the next shorter pattern to try at an occurrence of `id`.
    #[inline]
    pub(super) fn find_prefix(&self, id: PatternId) -> Option<PatternId> {
        self.prefixes.get(&id).copied()
    }

    /// Returns the longest pattern that is a prefix of `text`, or the shortest for `Lookup::Any`.
    /// Adds the number of steps taken to `steps`.
    #[inline(always)]
    pub(super) fn find_pattern(
        &self,
        patterns: &Patterns,
        text: &[u8],
        lookup: Lookup,
        steps: &mut usize,
    ) -> Option<PatternId> {
        let mut node = &self.nodes[0];
        let mut longest_match = None;
        loop {
            *steps += 1;
            let key_range = node.key_range.start as usize..node.key_range.end as usize;
            let Some(key) = text.get(key_range.clone()) else {
                return longest_match;
            };
            let is_key = |child: &Child| {
                patterns.by_id(self.get_representative(*child))[key_range.clone()] == *key
            };
            let Some(&child) = node.children.find(self.hash_key(key), is_key) else {
                return longest_match;
            };
            let Some(index) = child.node_index() else {
                let is_match = starts_with(
                    &text[key_range.end..],
                    &patterns.by_id(child.0)[key_range.end..],
                    steps,
                );
                return if is_match {
                    Some(child.0)
                } else {
                    longest_match
                };
            };
            node = &self.nodes[index];
            if node.is_match {
                longest_match = Some(node.representative);
                if lookup == Lookup::Any {
                    return longest_match;
                }
            }
        }
    }

    #[inline(always)]
    fn get_representative(&self, child: Child) -> PatternId {
        child
            .node_index()
            .map_or(child.0, |node| self.nodes[node].representative)
    }

    #[inline(always)]
    fn hash_key(&self, key: &[u8]) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(key);
        hasher.finish()
    }
}

impl Node {
    fn new(representative: PatternId) -> Self {
        Self {
            key_range: 0..0,
            representative,
            is_match: false,
            children: HashTable::new(),
        }
    }
}

#[inline(always)]
fn starts_with(text: &[u8], pattern: &[u8], steps: &mut usize) -> bool {
    text.get(..pattern.len()).is_some_and(|text| {
        let mut pairs = text
            .chunks(BYTES_PER_STEP)
            .zip(pattern.chunks(BYTES_PER_STEP));
        pairs.all(|(text, pattern)| {
            *steps += 1;
            text == pattern
        })
    })
}
