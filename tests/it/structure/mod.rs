//! The structure of `src/`: layers, import cycles and the spread of `impl` blocks.
//!
//! An import is a private `use` or a path in code, outside `#[cfg(test)]` items. It counts against
//! the file that defines the item, whichever re-exports and globs lie between. A `mod` line is not
//! an import, and a re-export counts only for the layer table.

mod checks;
mod parser;
mod resolver;
mod self_test;
mod writer;

use std::path::Path;
use std::sync::LazyLock;

use resolver::SourceGraph;

static GRAPH: LazyLock<SourceGraph> = LazyLock::new(|| {
    let graph = SourceGraph::from_directory(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    let import_count = graph.imports.len();
    assert!(import_count > 1000, "found only {import_count} imports");
    graph
});

#[track_caller]
fn assert_no_violations(violations: &[String]) {
    assert!(violations.is_empty(), "\n{}", violations.join("\n"));
}

#[test]
fn modules_import_only_from_lower_layers() {
    let architecture_page = include_str!("../../../docs/architecture.md");
    assert_no_violations(&checks::find_layer_violations(&GRAPH, architecture_page));
}

#[test]
fn files_and_directories_have_no_import_cycles() {
    assert_no_violations(&checks::find_import_cycles(&GRAPH));
}

#[test]
fn no_type_has_impl_blocks_in_more_than_three_files() {
    assert_no_violations(&checks::find_scattered_impls(&GRAPH));
}
