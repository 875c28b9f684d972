//! Resolves paths through re-exports and globs to the files that define the items.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::parser::{Module, Segments, parse_modules};

/// The name by which the binary refers to the library.
const LIBRARY_NAME: &str = "rollsync";

/// A type, function or constant of the package.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Definition {
    /// The defining file, relative to `src/`.
    pub file: String,
    pub name: String,
}

/// A reference from one file to an item that another file defines.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Import {
    pub importing_file: String,
    pub item: Definition,
    pub is_reexport: bool,
}

/// The relations between the files of a package.
#[derive(Default)]
pub struct SourceGraph {
    pub files: BTreeSet<String>,
    pub imports: BTreeSet<Import>,
    /// The files that have an `impl` block for each type.
    pub impl_files: BTreeMap<Definition, BTreeSet<String>>,
}

impl SourceGraph {
    pub fn from_directory(source_directory: &Path) -> Self {
        let modules = parse_modules(source_directory);
        let mut resolver = Resolver {
            modules: &modules,
            active_lookups: Vec::new(),
        };
        let mut graph = Self::default();
        for (scope, module) in &modules {
            graph.files.insert(module.file.clone());
            for declaration in &module.use_declarations {
                let items = resolver.find_definitions(scope, &declaration.path, Namespace::Any);
                graph.add_imports(&module.file, items, declaration.is_reexport);
            }
            for path in &module.inline_paths {
                if !matches!(&path[..], [name] if module.local_names.contains(name)) {
                    let items = resolver.find_definitions(scope, path, Namespace::Any);
                    graph.add_imports(&module.file, items, false);
                }
            }
            for path in &module.impl_types {
                for item in resolver.find_definitions(scope, path, Namespace::Type) {
                    let files = graph.impl_files.entry(item).or_default();
                    files.insert(module.file.clone());
                }
            }
        }
        graph
    }

    fn add_imports(&mut self, importing_file: &str, items: Vec<Definition>, is_reexport: bool) {
        for item in items {
            if item.file != importing_file {
                self.imports.insert(Import {
                    importing_file: importing_file.to_owned(),
                    item,
                    is_reexport,
                });
            }
        }
    }
}

/// Which items a name may refer to. A module and a function can share a name, as `delta` does.
#[derive(Clone, Copy, PartialEq)]
enum Namespace {
    /// Modules, types and traits.
    Type,
    Any,
}

enum Target {
    Module(Segments),
    Item(Definition),
}

struct Resolver<'a> {
    modules: &'a BTreeMap<Segments, Module>,
    /// The scope and name of each lookup in progress, which stops recursion through globs.
    active_lookups: Vec<(Segments, String)>,
}

impl Resolver<'_> {
    /// Returns the items that `path` refers to in the module `scope`. The result is empty for a
    /// module and for an item of another package.
    fn find_definitions(
        &mut self,
        scope: &[String],
        path: &[String],
        namespace: Namespace,
    ) -> Vec<Definition> {
        self.resolve_path(scope, path, namespace)
            .into_iter()
            .filter_map(|target| match target {
                Target::Item(definition) => Some(definition),
                Target::Module(_) => None,
            })
            .collect()
    }

    /// The path of a variant or an associated item resolves to its type.
    fn resolve_path(
        &mut self,
        scope: &[String],
        path: &[String],
        namespace: Namespace,
    ) -> Vec<Target> {
        let Some((name, parent_path)) = path.split_last() else {
            return Vec::new();
        };
        if parent_path.is_empty() {
            return self.resolve_name(scope, name, namespace);
        }
        let mut targets = Vec::new();
        for parent in self.resolve_path(scope, parent_path, Namespace::Type) {
            let Target::Module(parent_scope) = parent else {
                targets.push(parent);
                continue;
            };
            let members = self.resolve_name(&parent_scope, name, namespace);
            let module = &self.modules[&parent_scope];
            if members.is_empty() && module.has_item_macro {
                targets.push(make_item_target(module, name));
            }
            targets.extend(members);
        }
        targets
    }

    fn resolve_name(&mut self, scope: &[String], name: &str, namespace: Namespace) -> Vec<Target> {
        let module_path = match name {
            "crate" => scope[..1].to_vec(),
            "self" => scope.to_vec(),
            "super" => scope[..scope.len() - 1].to_vec(),
            LIBRARY_NAME => vec!["lib".to_owned()],
            _ => {
                let mut targets = self.find_own_members(scope, name, namespace);
                // An imported function can have the name of a child module.
                let may_be_imported = match targets[..] {
                    [] => true,
                    [Target::Module(_)] => namespace == Namespace::Any,
                    _ => false,
                };
                let lookup = (scope.to_vec(), name.to_owned());
                if may_be_imported && !self.active_lookups.contains(&lookup) {
                    self.active_lookups.push(lookup);
                    targets.extend(self.find_imported_members(scope, name, namespace));
                    self.active_lookups.pop();
                }
                return targets;
            }
        };
        vec![Target::Module(module_path)]
    }

    fn find_own_members(&self, scope: &[String], name: &str, namespace: Namespace) -> Vec<Target> {
        let module = &self.modules[scope];
        let mut targets = Vec::new();
        let is_value = namespace == Namespace::Any && module.values.contains(name);
        if is_value || module.types.contains(name) {
            targets.push(make_item_target(module, name));
        }
        let child_path = [scope, &[name.to_owned()]].concat();
        if self.modules.contains_key(&child_path) {
            targets.push(Target::Module(child_path));
        }
        targets
    }

    fn find_imported_members(
        &mut self,
        scope: &[String],
        name: &str,
        namespace: Namespace,
    ) -> Vec<Target> {
        let declarations = &self.modules[scope].use_declarations;
        let mut targets = Vec::new();
        let mut is_shadowing_globs = false;
        for declaration in declarations {
            if declaration.name.as_deref() == Some(name) {
                is_shadowing_globs = true;
                targets.extend(self.resolve_path(scope, &declaration.path, namespace));
            }
        }
        if is_shadowing_globs {
            return targets;
        }
        for glob in declarations.iter().filter(|glob| glob.name.is_none()) {
            for source in self.resolve_path(scope, &glob.path, Namespace::Type) {
                if let Target::Module(source_scope) = source {
                    targets.extend(self.resolve_name(&source_scope, name, namespace));
                }
            }
        }
        targets
    }
}

fn make_item_target(module: &Module, name: &str) -> Target {
    Target::Item(Definition {
        file: module.file.clone(),
        name: name.to_owned(),
    })
}
