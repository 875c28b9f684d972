//! A harness for each parser, which accepts any bytes and panics only on a bug.
//!
//! `mutations.rs` runs each on a few hundred inputs, and the targets in `.ci/fuzz` on many more.

pub mod archive_builder;
mod deltas;
pub mod executables;
mod harness;
mod retention;
mod rows;
mod rsync;
mod rsync_ends;
mod rsync_replay;
mod rules;
mod store;
pub mod store_format;
mod store_model;
pub mod synthetic_executable;
mod transforms;
pub mod trees;
mod wire;

pub use harness::Parser;
use harness::{
    Sandbox, create_sample_tree, generate_text, join_parts, may_merge_stream, split_fields,
    split_parts,
};

pub const PARSERS: [Parser; 25] = [
    deltas::SIGNATURE,
    deltas::DELTA,
    transforms::TRANSFORMS,
    transforms::ARCHIVE,
    trees::TREE,
    executables::EXECUTABLE,
    executables::PREDICTIONS,
    wire::WIRE,
    rsync::RSYNC_RECEIVER,
    rsync::RSYNC_SENDER,
    rsync::RSYNC_DAEMON,
    rules::RULES,
    store::PACK,
    store::MANIFEST,
    store::LAYOUT,
    store::ROOT,
    store::BLOCK_DELTA,
    store::INDEX,
    retention::RETENTION,
    rows::CSV,
    rows::JSON_LINES,
    rows::ACCESS_LOG,
    rows::LOGS,
    rows::LOG_FORMAT,
    rows::TIMES,
];
