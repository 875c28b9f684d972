//! The structure rules. Each check returns one description for each violation.

use std::collections::{BTreeMap, BTreeSet};

use super::resolver::{Import, SourceGraph};

const MAX_IMPL_FILES: usize = 3;

/// Finds the imports and re-exports that do not go to a lower row of the layer table in
/// `architecture_page`, and the top-level modules that the table lacks.
pub fn find_layer_violations(graph: &SourceGraph, architecture_page: &str) -> Vec<String> {
    let rows = parse_layer_table(architecture_page);
    let mut violations = BTreeSet::new();
    for file in &graph.files {
        let module = get_top_level_module(file);
        if module != "lib" && !rows.contains_key(module) {
            violations.insert(format!("the layer table lacks `{module}`"));
        }
    }
    for import in &graph.imports {
        let importer = get_top_level_module(&import.importing_file);
        let definer = get_top_level_module(&import.item.file);
        // `main.rs` shares its row with `cli/`, which it calls.
        if importer != definer
            && importer != "main"
            && let Some(importer_row) = rows.get(importer)
            && let Some(definer_row) = rows.get(definer)
            && definer_row <= importer_row
        {
            violations.insert(format!(
                "{} imports {} from {}, but `{definer}` is not below `{importer}`",
                import.importing_file, import.item.name, import.item.file
            ));
        }
    }
    violations.into_iter().collect()
}

/// Returns the row index of each top-level module, counted from the top of the table.
fn parse_layer_table(architecture_page: &str) -> BTreeMap<&str, usize> {
    let table = architecture_page
        .lines()
        .skip_while(|line| !line.starts_with("| layer |"))
        .take_while(|line| line.starts_with('|'));
    let mut rows = BTreeMap::new();
    for (row_index, line) in table.enumerate() {
        let modules_cell = line.split('|').nth(2).unwrap();
        for path in modules_cell.split('`').skip(1).step_by(2) {
            rows.insert(get_top_level_module(path), row_index);
        }
    }
    rows
}

fn get_top_level_module(path: &str) -> &str {
    path.split(['/', '.']).next().unwrap()
}

/// The imports between the entries of one directory, by importing entry and then by defining entry.
/// A subdirectory's name ends in `/`.
type EntryGraph<'a> = BTreeMap<&'a str, BTreeMap<&'a str, Vec<&'a Import>>>;

/// Finds the import cycles among the entries of each directory: its files, `mod.rs` included, and
/// its subdirectories.
///
/// This covers every cycle between files, as each is also a cycle among the entries of the deepest
/// directory that contains all of its files.
pub fn find_import_cycles(graph: &SourceGraph) -> Vec<String> {
    let mut directories: BTreeMap<String, EntryGraph> = BTreeMap::new();
    for import in graph.imports.iter().filter(|import| !import.is_reexport) {
        let mut directory = String::from("src/");
        let importer_components = import.importing_file.split_inclusive('/');
        let definer_components = import.item.file.split_inclusive('/');
        for (importer, definer) in importer_components.zip(definer_components) {
            if importer != definer {
                let entries = directories.entry(directory).or_default();
                let edges = entries.entry(importer).or_default();
                edges.entry(definer).or_default().push(import);
                break;
            }
            directory.push_str(importer);
        }
    }
    let mut violations = Vec::new();
    for (directory, entries) in &directories {
        for cycle in find_cyclic_components(entries) {
            violations.push(describe_cycle(directory, entries, &cycle));
        }
    }
    violations
}

/// Returns the strongly connected components that have more than one entry.
fn find_cyclic_components<'a>(entries: &EntryGraph<'a>) -> BTreeSet<Vec<&'a str>> {
    let mut components = BTreeSet::new();
    for entry in entries.keys() {
        let component: Vec<_> = find_reachable_entries(entries, entry)
            .into_iter()
            .filter(|other| find_reachable_entries(entries, other).contains(entry))
            .collect();
        if !component.is_empty() {
            components.insert(component);
        }
    }
    components
}

/// Returns the entries that one or more imports lead to from `start`.
fn find_reachable_entries<'a>(entries: &EntryGraph<'a>, start: &'a str) -> BTreeSet<&'a str> {
    let mut reachable = BTreeSet::new();
    let mut pending = vec![start];
    while let Some(entry) = pending.pop() {
        for &definer in entries.get(entry).into_iter().flat_map(BTreeMap::keys) {
            if reachable.insert(definer) {
                pending.push(definer);
            }
        }
    }
    reachable
}

/// Lists the entries of `cycle`, and the names that each of their files imports from another entry.
fn describe_cycle(directory: &str, entries: &EntryGraph, cycle: &[&str]) -> String {
    let mut names_by_edge: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for (definer, imports) in cycle.iter().flat_map(|importer| &entries[importer]) {
        if cycle.contains(definer) {
            for import in imports {
                let edge = format!("{} -> {}", import.importing_file, import.item.file);
                let names = names_by_edge.entry(edge).or_default();
                names.push(&import.item.name);
            }
        }
    }
    let mut description = format!("import cycle in {directory}: {}", cycle.join(", "));
    for (edge, names) in names_by_edge {
        description += &format!("\n    {edge}: {}", names.join(", "));
    }
    description
}

/// Finds the types that have `impl` blocks, inherent or of traits, in more than `MAX_IMPL_FILES`
/// files.
pub fn find_scattered_impls(graph: &SourceGraph) -> Vec<String> {
    let mut violations = Vec::new();
    for (item, files) in &graph.impl_files {
        if files.len() > MAX_IMPL_FILES {
            let files: Vec<_> = files.iter().map(String::as_str).collect();
            violations.push(format!(
                "{} of {} has impl blocks in {} files (limit {MAX_IMPL_FILES}): {}",
                item.name,
                item.file,
                files.len(),
                files.join(", ")
            ));
        }
    }
    violations
}
