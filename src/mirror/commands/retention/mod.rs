//! Retention: forgets the versions of a name that a policy does not keep.

mod period;
mod policy;

pub use period::RetentionPeriod;
pub use policy::{KeepReason, RetentionDecision, RetentionPolicy};

use super::forget::forget_keys;
use super::list::{find_visible_keys, read_versions};
use crate::fs::Time;
use crate::mirror::error::{Error, Result};
use crate::mirror::format::version::VersionKey;
use crate::mirror::store::Store;
use crate::mirror::store::history::History;
use crate::mirror::store::layout::check_config_is_current;

pub(crate) fn plan_retention(
    store: &Store,
    name: &str,
    policy: &RetentionPolicy,
) -> Result<Vec<RetentionDecision>> {
    Ok(create_plan(store, &History::read(store)?, name, policy)?.decisions)
}

pub(crate) fn apply_retention(
    store: &Store,
    name: &str,
    policy: &RetentionPolicy,
) -> Result<Vec<RetentionDecision>> {
    check_config_is_current(store)?;
    let history = History::read(store)?;
    let plan = create_plan(store, &history, name, policy)?;
    forget_keys(store, &history, &plan.expired_keys)?;
    Ok(plan.decisions)
}

struct RetentionPlan {
    decisions: Vec<RetentionDecision>,
    expired_keys: Vec<VersionKey>,
}

/// A version that only unreachable hosts have, or that they may have forgotten, is not visible. It
/// is then neither counted nor forgotten.
fn create_plan(
    store: &Store,
    history: &History,
    name: &str,
    policy: &RetentionPolicy,
) -> Result<RetentionPlan> {
    if let Some((bare_name, _)) = name.split_once('@') {
        return Err(Error::invalid(format!(
            "a retention policy applies to all versions of a name; specify {bare_name} instead of {name}"
        )));
    }
    let keys = find_visible_keys(history, Some(name))?;
    let decisions = policy.evaluate(read_versions(store, history, &keys), Time::now())?;
    let expired_keys = keys
        .into_iter()
        .zip(&decisions)
        .filter(|(_, decision)| !decision.is_kept())
        .map(|(key, _)| key.clone())
        .collect();
    Ok(RetentionPlan {
        decisions,
        expired_keys,
    })
}
