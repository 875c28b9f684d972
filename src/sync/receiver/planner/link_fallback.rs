//! Plans a separate copy for a name whose hard link could not be created.

use std::sync::Arc;

use super::compare::TargetComparator;
use super::file::FileBases;
use super::open_directory::OpenDirectory;
use crate::fs::{Kind, Status};
use crate::sync::event::{Action, Differences};
use crate::sync::receiver::completion::{FailedLink, Step};
use crate::sync::receiver::hard_link::PendingLink;
use crate::sync::receiver::queues::WorkQueues;
use crate::sync::receiver::target::{Change, Target};
use crate::sync::receiver::transfer::{Basis, BasisCandidate, ContentMatch, Reuse};
use crate::sync::receiver::writer::{DestinationWriter, Replaced};

pub(super) fn plan_copy(
    writer: &DestinationWriter,
    failed_link: FailedLink,
    queues: &mut WorkQueues,
) {
    let PendingLink {
        target,
        link_target,
        ..
    } = failed_link.link;
    let parent = OpenDirectory::reopen(Arc::clone(&target.parent));
    let existing = TargetComparator::new(writer, &target)
        .find_existing_entry(&parent)
        .ok()
        .flatten();
    if target.metadata.kind != Kind::File {
        let step = copy_special_file(writer, &parent, target, existing);
        return queues
            .completions
            .fill_reserved_step(failed_link.step_index, step);
    }
    let comparison =
        TargetComparator::new(writer, &target).compare_existing_file(&parent, existing);
    let mut transfer = FileBases::new(comparison, None).into_transfer(writer, target);
    transfer.step_index = failed_link.step_index;
    // If only the link has failed, the link target has the content.
    if transfer.content_match == ContentMatch::Different
        && let Some(result) = link_target.successful_result()
        && let Ok(status) = link_target.parent.read_status(&link_target.name)
        && status.to_content_stamp() == result.stamp
    {
        let directory = Arc::clone(&link_target.parent.location);
        transfer.select_basis(BasisCandidate {
            basis: Basis::from_other_file(directory, link_target.name.clone(), status),
            content_match: ContentMatch::Same,
            reuse: Reuse::Copy,
            change_if_same: transfer.change,
        });
    }
    queues.start_transfer(transfer);
}

/// Creates a symlink or special file unless `existing` is up to date, and returns its completion
/// step.
fn copy_special_file(
    writer: &DestinationWriter,
    parent: &OpenDirectory,
    target: Target,
    existing: Option<Status>,
) -> Step {
    let comparator = TargetComparator::new(writer, &target);
    let change = match &existing {
        Some(status) if comparator.is_up_to_date(parent, status) => {
            Change::without_differences(Action::Kept)
        }
        Some(_) => Change::new(Action::Created, Differences::CONTENT),
        None => Change::new(Action::Created, Differences::NEW),
    };
    if change.action == Action::Created
        && let Err(error) = writer
            .entries()
            .create_special_file(&target, Replaced::from_existing(existing.as_ref()))
    {
        writer.report_target_error(&target, error);
        return Step::Failed;
    }
    Step::SpecialFileCopied(Box::new((target, change)))
}
