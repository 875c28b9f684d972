//! Tests of `rollsync mirror` and its library.

mod append_only;
mod commands;
mod concurrency;
mod damaged_replicas;
mod diff;
mod edge_cases;
mod encryption;
mod errors;
mod faults;
mod file_systems;
mod full_host;
mod golden_stores;
mod hooked_host;
mod hosts;
mod index_objects;
mod leases;
mod live_trees;
mod memory_host;
mod memory_store;
mod passphrases;
mod push_retry;
mod quorum;
mod reference_reader;
mod refinement;
mod retention;
mod rollback;
#[cfg(feature = "s3")]
mod s3_service;
mod safeguards;
mod scenario;
mod sources;
mod streams;
mod traffic;
mod trees;
mod version_1;

use crate::support::TestDirectory;
use crate::sync::build_script;

/// Shell functions in addition to those of [`build_script`].
const PRELUDE: &str = r#"
mirror() { rollsync mirror "$@"; }
# get_json_number KEY COMMAND...: prints the last number with KEY in the command's JSON output.
get_json_number() { rollsync mirror --json "${@:2}" | grep -o "\"$1\":[0-9]*" | tail -1 | cut -d: -f2; }
generate_bytes() { head -c $1 /dev/urandom; }
# corrupt_byte FILE OFFSET
corrupt_byte() { tail -c +$(($2 + 1)) $1 | head -c 1 | tr '\0-\377' '\1-\377\0' | dd of=$1 bs=1 seek=$2 conv=notrunc status=none || true; }
"#;

#[track_caller]
fn run_script_in(directory: &TestDirectory, body: &str) {
    directory.run_checked(&build_script(&format!("{PRELUDE}{body}")));
}

/// Runs `body` with a new store of two replicas, whose hosts are the directories `a` to `d`.
#[track_caller]
fn run_with_store(body: &str) -> TestDirectory {
    let directory = TestDirectory::in_memory();
    run_script_in(&directory, &format!("mirror init a=a b=b c=c d=d\n{body}"));
    directory
}
