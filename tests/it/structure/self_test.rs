//! Runs the checks on small source trees with known violations.

use super::checks::{find_import_cycles, find_layer_violations, find_scattered_impls};
use super::resolver::SourceGraph;

/// Builds the graph of a tree that is given as pairs of a path and its source text.
fn build_graph(files: &[(&str, &str)]) -> SourceGraph {
    let directory = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = directory.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    SourceGraph::from_directory(directory.path())
}

/// Returns the cycles of a tree in which `b.rs` imports from `a.rs`, which ends in `code`.
fn find_cycles_with_code(code: &str) -> Vec<String> {
    find_import_cycles(&build_graph(&[
        ("lib.rs", "mod a; mod b; pub use b::{B as Alias, *};"),
        ("a.rs", &format!("pub struct A; {code}")),
        ("b.rs", "use crate::a::A; pub struct B; pub fn run() {}"),
    ]))
}

#[test]
fn every_form_of_import_closes_a_cycle() {
    let expected = "import cycle in src/: a.rs, b.rs\n    a.rs -> b.rs: B\n    b.rs -> a.rs: A";
    for code in [
        "use crate::b::B;",
        "use super::{b::{B as _}};",
        "use crate::Alias;",
        "use crate::B;",
        "use crate::b::*; fn f(_: B) {}",
        "use crate::b::{self}; fn f(_: Vec<b::B>) {}",
        "fn f() { super::b::B::new(); }",
        "fn f() { use crate::b::B; }",
        "fn f() { assert!(g(crate::b::B::new())); }",
        "#[command(about = crate::b::B::TEXT)] struct C;",
        "mod inner { use super::super::b::B; }",
        "#[cfg(any(test, unix))] use crate::b::B;",
    ] {
        assert_eq!(find_cycles_with_code(code), [expected], "{code}");
    }
}

#[test]
fn test_code_reexports_and_local_names_are_not_imports() {
    for code in [
        "#[cfg(test)] mod tests { use crate::b::B; }",
        "impl A { #[cfg(test)] fn f(_: crate::b::B) {} }",
        "pub(crate) use crate::b::B;",
        "/// See [`crate::b::B`].\nfn f() {}",
        "use crate::*; fn f(run: u8) -> u8 { run }",
        "use other::b::B;",
    ] {
        assert_eq!(find_cycles_with_code(code), [""; 0], "{code}");
    }
}

#[test]
fn directories_form_a_cycle_even_if_their_files_do_not() {
    let graph = build_graph(&[
        ("lib.rs", "mod a; mod b;"),
        ("a/mod.rs", "mod high; mod low; pub use low::Low;"),
        ("a/high.rs", "use crate::b::B;"),
        ("a/low.rs", "pub struct Low;"),
        ("b.rs", "use crate::a::Low; pub struct B;"),
    ]);
    let expected =
        "import cycle in src/: a/, b.rs\n    a/high.rs -> b.rs: B\n    b.rs -> a/low.rs: Low";
    assert_eq!(find_import_cycles(&graph), [expected]);
}

#[test]
fn a_parent_forms_a_cycle_with_a_child_that_it_calls() {
    let graph = build_graph(&[
        ("main.rs", "mod a;"),
        ("a/mod.rs", "mod b; struct A; fn f() { b::run() }"),
        ("a/b.rs", "pub fn run(_: super::A) {}"),
    ]);
    let expected = "import cycle in src/a/: b.rs, mod.rs\n    \
                    a/b.rs -> a/mod.rs: A\n    a/mod.rs -> a/b.rs: run";
    assert_eq!(find_import_cycles(&graph), [expected]);
}

#[test]
fn upward_imports_and_unlisted_modules_violate_the_layers() {
    let graph = build_graph(&[
        ("lib.rs", "mod high; mod low; mod new; pub use high::*;"),
        ("high.rs", "use crate::low::Low; pub struct High;"),
        ("low/mod.rs", "use crate::High; pub struct Low;"),
        ("new.rs", ""),
    ]);
    let table = "| layer | modules |\n|---|---|\n| top | `high.rs` |\n| bottom | `low/` |\n";
    let expected = [
        "low/mod.rs imports High from high.rs, but `high` is not below `low`",
        "the layer table lacks `new`",
    ];
    assert_eq!(find_layer_violations(&graph, table), expected);
}

#[test]
fn impl_blocks_are_counted_by_type_and_not_by_name() {
    let find_violations = |code| {
        find_scattered_impls(&build_graph(&[
            ("lib.rs", "mod a; mod b; mod c; mod d; pub use a::A;"),
            ("a.rs", "pub struct A; impl A {} impl Drop for A {}"),
            ("b.rs", "use crate::A; impl A {}"),
            ("c.rs", "impl Read for &super::a::A {}"),
            ("d.rs", code),
        ]))
    };
    assert_eq!(find_violations("struct A; impl A {}"), [""; 0]);
    let expected = "A of a.rs has impl blocks in 4 files (limit 3): a.rs, b.rs, c.rs, d.rs";
    assert_eq!(find_violations("impl crate::A {}"), [expected]);
}
