//! Chooses a regular file's basis, and how that is reused if it has the source's content.

use super::compare::{Comparison, ReferenceCandidate, TargetComparator};
use super::rename_detector::{MatchLevel, RenameDetector};
use crate::fs::Status;
use crate::sync::error::IoError;
use crate::sync::event::{Action, Differences};
use crate::sync::file_list::NO_ID;
use crate::sync::options::{Check, Options};
use crate::sync::receiver::context::ReceiverContext;
use crate::sync::receiver::target::{Change, Target};
use crate::sync::receiver::transfer::{Basis, BasisCandidate, ContentMatch, Reuse, Transfer};
use crate::sync::receiver::writer::DestinationWriter;

/// The files under a target's name that may serve as its basis. `reference` is tried first.
pub(super) struct FileBases {
    pub(super) existing: Option<Comparison>,
    pub(super) reference: Option<ReferenceCandidate>,
}

impl FileBases {
    /// Drops a `reference` candidate that is no improvement on the `existing` file.
    pub(super) fn new(
        mut existing: Option<Comparison>,
        mut reference: Option<ReferenceCandidate>,
    ) -> Self {
        if let (Some(existing), Some(candidate)) = (&mut existing, &reference) {
            let candidate = candidate.comparison;
            if candidate.status.inode_id == existing.status.inode_id {
                // Both are one inode, whose mtime was truncated. Only the content can differ.
                if candidate.is_exact() && existing.content_match == ContentMatch::Different {
                    existing.content_match = candidate.content_match;
                    existing.differences = candidate.differences;
                }
                reference = None;
            } else if !candidate.is_exact() {
                reference = None;
            }
        }
        Self {
            existing,
            reference,
        }
    }

    pub(super) fn into_transfer(self, writer: &DestinationWriter, target: Target) -> Transfer {
        let Self {
            existing,
            reference,
        } = self;
        let context = writer.context();
        let comparator = TargetComparator::new(writer, &target);
        let reference_comparison = reference.as_ref().map(|candidate| candidate.comparison);
        let differences = match existing.or(reference_comparison) {
            Some(comparison) => comparator
                .add_recreation_differences(comparison.differences)
                .with(
                    Differences::CONTENT,
                    context.options.check == Check::Content,
                ),
            None => Differences::NEW,
        };
        let change = Change::new(Action::Transferred, differences);
        let old_mode = existing
            .or(reference_comparison
                .filter(|comparison| comparison.content_match == ContentMatch::Different))
            .map(|comparison| comparison.status.mode);
        let from_reference = reference
            .map(|candidate| plan_reference_reuse(&comparator, &target, candidate, change));
        let from_existing = existing.map(|existing| {
            let is_different = existing.content_match == ContentMatch::Different;
            let keeps_inode = comparator.can_keep_inode(
                &existing.status,
                is_different || !existing.differences.is_empty(),
            ) && !(is_different
                && needs_new_inode(context, &target, &existing.status));
            BasisCandidate {
                basis: Basis::from_replaced_file(existing.status),
                content_match: existing.content_match,
                reuse: if keeps_inode {
                    Reuse::UpdateMetadata
                } else {
                    Reuse::Copy
                },
                change_if_same: if is_different {
                    change
                } else {
                    Change::new(Action::Kept, existing.differences)
                },
            }
        });
        let mut transfer = Transfer::new(target, change);
        transfer.old_mode = old_mode;
        let mut candidates = from_reference.into_iter().chain(from_existing);
        if let Some(candidate) = candidates.next() {
            transfer.select_basis(candidate);
        }
        transfer.fallback = candidates
            .next()
            .filter(|candidate| candidate.content_match == ContentMatch::Unknown)
            .map(Box::new);
        if context.options.append.is_some() && transfer.content_match == ContentMatch::Different {
            transfer.existing_len = existing.map(|existing| existing.status.len);
        }
        transfer
    }
}

/// `transfer_change` is what a full transfer of `target` reports.
fn plan_reference_reuse(
    comparator: &TargetComparator,
    target: &Target,
    candidate: ReferenceCandidate,
    transfer_change: Change,
) -> BasisCandidate {
    let comparison = candidate.comparison;
    let (reuse, change_if_same) = match comparator.select_reference_reuse() {
        _ if comparison.content_match == ContentMatch::Different => (Reuse::Copy, transfer_change),
        Reuse::HardLink if comparison.is_exact() => {
            (Reuse::HardLink, Change::without_differences(Action::Linked))
        }
        Reuse::Omit if comparison.is_exact() => {
            (Reuse::Omit, Change::without_differences(Action::Kept))
        }
        _ => {
            let differences = comparator.add_recreation_differences(comparison.differences);
            (Reuse::Copy, Change::new(Action::Created, differences))
        }
    };
    BasisCandidate {
        basis: Basis::from_other_file(candidate.directory, target.name.clone(), comparison.status),
        content_match: comparison.content_match,
        reuse,
        change_if_same,
    }
}

/// Returns true if a transfer over `existing` must create a new inode even if the content turns out
/// to be equal: for its backup, or for the owner and group that a new file would have.
fn needs_new_inode(context: &ReceiverContext, target: &Target, existing: &Status) -> bool {
    let metadata = &target.metadata;
    let has_other_ids = metadata.owner == NO_ID && existing.owner != context.metadata.user_id
        || metadata.group == NO_ID && existing.group != target.parent.default_group;
    context.options.backup.is_some() || has_other_ids && !context.options.in_place
}

/// For a file that has failed the quick check, looks for a basis under another name. A basis of the
/// source's length is then compared before any data is sent.
/// Returns true if it finds one.
pub(super) fn find_renamed_basis(
    transfer: &mut Transfer,
    detector: Option<&mut RenameDetector>,
    find_similar_file: impl FnOnce(&Target) -> Option<Basis>,
    options: &Options,
) -> bool {
    if transfer.content_match != ContentMatch::Different {
        return false;
    }
    let len = transfer.target.metadata.len;
    let match_level = match transfer.basis {
        None => Some(MatchLevel::Similar),
        Some(_) if transfer.is_large() && transfer.basis_len() != len && !options.in_place => {
            Some(MatchLevel::Exact)
        }
        Some(_) => None,
    };
    let target = &transfer.target;
    let renamed_file = (detector.zip(match_level))
        .and_then(|(detector, match_level)| detector.find_basis(target, match_level));
    let other_file = match renamed_file {
        None if transfer.basis.is_none() => find_similar_file(target),
        _ => renamed_file,
    };
    let is_found = other_file.is_some();
    if let Some(basis) = other_file {
        transfer.basis = Some(basis);
        transfer.reuse = Reuse::Copy;
        transfer.change_if_same = transfer.change;
    }
    // `-IS` rewrites even an equal file, so that its zeros become holes.
    let forces_rewrite = options.sparse && options.check == Check::Never;
    if transfer.basis.is_some() && transfer.basis_len() == len && !forces_rewrite {
        transfer.content_match = ContentMatch::Unknown;
    }
    is_found
}

/// Plans the transfer of `target` into the device that has its name and `status`.
pub(super) fn plan_device_write(
    writer: &DestinationWriter,
    target: &Target,
    status: &Status,
) -> Result<BasisCandidate, IoError> {
    let status = writer.check_device(target, status)?;
    let differences = Differences::TIME.with(Differences::SIZE, status.len != target.metadata.len);
    Ok(BasisCandidate {
        basis: Basis::from_replaced_file(status),
        content_match: ContentMatch::Different,
        reuse: Reuse::Copy,
        change_if_same: Change::new(Action::Transferred, differences),
    })
}
