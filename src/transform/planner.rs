//! Chooses the transforms of a diff, and applies them to both files.

use std::ops::Range;

use super::container::{Part, PartKind, find_parts};
use super::executable::{Predictions, find_predictions};
use super::expansion::ReversibleLayer;
use super::inventory::{FoundStream, create_layer, find_streams, remove_unchanged};
use super::layer::{Layer, MAX_LAYER_COUNT, get_plain_len_limit};
use super::plan::{MAX_TRANSFORMED_LEN, Plan};
use crate::concurrency::join_if_large;
use crate::error::Result;
use crate::fs::{RandomAccessInput, SpooledBytes};
use crate::hash::digest::Fingerprint;

/// The bytes of one file, or of several that are concatenated.
#[derive(Clone, Copy)]
pub(crate) struct Members<'a> {
    pub(crate) bytes: &'a [u8],
    /// The sorted, disjoint ranges of the files that may be archives or executables.
    pub(crate) ranges: &'a [Range<usize>],
}

/// A plan, and the data that the operations must convert.
pub(crate) struct PlannedDiff {
    pub(crate) plan: Plan,
    /// `None` if no transform changes the old file.
    pub(crate) basis: Option<SpooledBytes>,
    /// `None` if no transform changes the new file.
    pub(crate) expanded_new: Option<SpooledBytes>,
}

/// One file, as far as it has been expanded.
struct Side<'a> {
    original: &'a [u8],
    expanded: Option<SpooledBytes>,
    /// The ranges of `bytes` to examine next.
    members: Vec<Range<usize>>,
}

impl<'a> Side<'a> {
    fn new(members: Members<'a>) -> Self {
        Self {
            original: members.bytes,
            expanded: None,
            members: members.ranges.to_vec(),
        }
    }

    fn bytes(&self) -> &[u8] {
        self.expanded.as_deref().unwrap_or(self.original)
    }

    fn find_streams(&self, parts: &[Part]) -> Vec<FoundStream> {
        let max_plain_len = get_plain_len_limit(self.original.len() as u64);
        find_streams(self.bytes(), parts, max_plain_len)
    }

    /// Leaves only the executables of `parts` as members.
    fn keep_executables(&mut self, parts: Vec<Part>) {
        let executables = parts
            .into_iter()
            .filter(|part| part.kind == PartKind::Executable);
        self.members = executables.map(|part| part.range).collect();
    }

    /// Moves to the `expanded` form of `layer`, and adds its plain texts to the members.
    fn enter_layer(&mut self, layer: &Layer, expanded: SpooledBytes) {
        for member in &mut self.members {
            let start = layer.to_expanded_offset(member.start as u64) as usize;
            *member = start..start + member.len();
        }
        let plain_ranges = layer.streams.iter().map(|stream| &stream.plain);
        (self.members).extend(plain_ranges.map(|range| range.start as usize..range.end as usize));
        self.members.sort_by_key(|member| member.start);
        self.expanded = Some(expanded);
    }
}

/// Returns `None` if no transform applies.
pub(crate) fn plan_transforms(
    old: Members,
    new: Members,
    compress_level: u8,
) -> Result<Option<PlannedDiff>> {
    let mut plan = Plan {
        old_len: old.bytes.len() as u64,
        new_len: new.bytes.len() as u64,
        old_layers: Vec::new(),
        predictions: Predictions::default(),
        new_layers: Vec::new(),
        new_fingerprint: None,
    };
    if plan.new_len == 0 || plan.old_len.max(plan.new_len) > MAX_TRANSFORMED_LEN {
        return Ok(None);
    }
    let (mut old, mut new) = (Side::new(old), Side::new(new));
    while expand_next_layer(&mut plan, &mut old, &mut new)? {}
    if !old.members.is_empty() && !new.members.is_empty() {
        plan.predictions = find_predictions(
            old.bytes(),
            &old.members,
            new.bytes(),
            &new.members,
            compress_level,
        );
    }
    log::debug!("diff: planned {:?}", plan.counts());
    if !plan.new_layers.is_empty() {
        plan.new_fingerprint = Some(Fingerprint::from_bytes(new.original));
    }
    let original = RandomAccessInput::from_bytes(old.original);
    let basis = plan.apply_predictions(&original, old.expanded)?;
    let expanded_new = new.expanded;
    Ok(
        (basis.is_some() || expanded_new.is_some()).then_some(PlannedDiff {
            plan,
            basis,
            expanded_new,
        }),
    )
}

/// Decompresses the changed streams in the members of both sides. Returns false if there are none,
/// in which case the members are the changed executables.
fn expand_next_layer(plan: &mut Plan, old: &mut Side, new: &mut Side) -> Result<bool> {
    let work_len = (old.bytes().len().min(new.bytes().len())) as u64;
    let (mut old_parts, mut new_parts) = join_if_large(
        work_len,
        || find_parts(old.bytes(), &old.members),
        || find_parts(new.bytes(), &new.members),
    );
    let sides = [(old.bytes(), &mut old_parts), (new.bytes(), &mut new_parts)];
    remove_unchanged(sides, |part| part.range.clone());

    let is_too_deep = plan.old_layers.len().max(plan.new_layers.len()) == MAX_LAYER_COUNT;
    let (mut old_streams, mut new_streams) = if is_too_deep {
        Default::default()
    } else {
        join_if_large(
            work_len,
            || old.find_streams(&old_parts),
            || new.find_streams(&new_parts),
        )
    };
    // A gzip file that has changed may still have unchanged members.
    let sides = [
        (old.bytes(), &mut old_streams),
        (new.bytes(), &mut new_streams),
    ];
    remove_unchanged(sides, FoundStream::range);
    old.keep_executables(old_parts);
    new.keep_executables(new_parts);

    let old_layer = create_layer(old.bytes().len(), &old_streams);
    let new_layer = create_layer(new.bytes().len(), &new_streams);
    let (old_result, new_result) = join_if_large(
        work_len,
        || {
            let input = RandomAccessInput::from_bytes(old.bytes());
            (!old_streams.is_empty()).then(|| old_layer.expand(&input))
        },
        || (!new_streams.is_empty()).then(|| ReversibleLayer::expand(&new_layer, new.bytes())),
    );
    let mut has_expanded = false;
    if let Some(expanded) = old_result.transpose()? {
        old.enter_layer(&old_layer, expanded);
        plan.old_layers.push(old_layer);
        has_expanded = true;
    }
    if let Some((reversible, expanded)) = new_result.transpose()?.flatten() {
        new.enter_layer(&reversible.layer, expanded);
        plan.new_layers.push(reversible);
        has_expanded = true;
    }
    Ok(has_expanded)
}
