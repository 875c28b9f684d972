//! Faults during `rollsync patch`.

use super::get_default_seeds;
use super::round::{Round, sample_log_uniform};
use crate::support::require_mount_namespace;

#[test]
fn patch_recovers_from_sigkill() {
    for mut round in get_default_seeds().map(Round::for_patch) {
        let mut child = round.start_and_wait("");
        child.kill().unwrap();
        child.wait().unwrap();
        round.check_and_finish();
    }
}

#[test]
fn patch_recovers_from_a_file_size_limit() {
    for seed in get_default_seeds() {
        Round::for_patch(seed).limit_file_size();
    }
}

#[test]
fn patch_recovers_from_a_full_disk() {
    if require_mount_namespace() {
        for seed in get_default_seeds() {
            Round::for_patch(seed).fill_disk();
        }
    }
}

#[test]
fn patch_recovers_from_a_truncated_or_corrupt_delta() {
    for mut round in get_default_seeds().map(Round::for_patch) {
        let delta = round.directory.read("delta");
        let rng = &mut round.rng;
        let mut corrupted = delta.clone();
        let distance = sample_log_uniform(rng, delta.len());
        let offset = if rng.bool() {
            distance
        } else {
            delta.len() - 1 - distance
        };
        if rng.bool() {
            corrupted.truncate(offset);
        } else {
            corrupted[offset] ^= rng.u8(1..);
        }
        round.directory.write("delta", &corrupted);
        round.check_outcome(round.build_command("", "").status().unwrap());
        round.directory.write("delta", &delta);
        round.check_and_finish();
    }
}
