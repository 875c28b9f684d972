//! Parses a package's `src/` into modules, with the names that each defines, imports and uses.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::buffer::{Cursor, TokenBuffer};
use syn::visit::{self, Visit};
use syn::{Attribute, ImplItem, Item, Type, UseTree, Visibility};

/// The segments of a path, such as `["super", "queue", "Queue"]`. The path of a module starts with
/// its crate root: `lib` or `main`.
pub type Segments = Vec<String>;

/// One leaf of a `use` tree.
pub struct UseDeclaration {
    /// Ends in `self` for `use module::{self}`.
    pub path: Segments,
    /// The name that the declaration binds. `None` for a glob.
    pub name: Option<String>,
    pub is_reexport: bool,
}

/// The contents of a module, apart from its `#[cfg(test)]` items.
#[derive(Default)]
pub struct Module {
    /// The source file, relative to `src/`.
    pub file: String,
    /// The names of the structs, enums, unions, traits and aliases that the module defines.
    pub types: BTreeSet<String>,
    /// The names of the functions, constants and statics that the module defines.
    pub values: BTreeSet<String>,
    /// True if a macro is invoked as an item, and so may define further names.
    pub has_item_macro: bool,
    pub use_declarations: Vec<UseDeclaration>,
    /// The paths in expressions, types, patterns, attributes and macro arguments.
    pub inline_paths: BTreeSet<Segments>,
    /// The names that patterns bind, which may shadow imported functions.
    pub local_names: BTreeSet<String>,
    /// The self type of each `impl` block.
    pub impl_types: Vec<Segments>,
}

/// Parses the modules that are reachable from `lib.rs` and `main.rs` in `source_directory`.
pub fn parse_modules(source_directory: &Path) -> BTreeMap<Segments, Module> {
    let mut parser = Parser {
        source_directory,
        modules: BTreeMap::new(),
        module_path: Vec::new(),
    };
    for root in ["lib", "main"] {
        let file = format!("{root}.rs");
        if source_directory.join(&file).exists() {
            parser.module_path = vec![root.to_owned()];
            parser.parse_file(file);
        }
    }
    parser.modules
}

struct Parser<'a> {
    source_directory: &'a Path,
    modules: BTreeMap<Segments, Module>,
    /// The path of the module that is being visited.
    module_path: Segments,
}

impl Parser<'_> {
    fn current_module(&mut self) -> &mut Module {
        self.modules.entry(self.module_path.clone()).or_default()
    }

    fn parse_file(&mut self, file: String) {
        let text = std::fs::read_to_string(self.source_directory.join(&file))
            .unwrap_or_else(|error| panic!("cannot read {file}: {error}"));
        let syntax =
            syn::parse_file(&text).unwrap_or_else(|error| panic!("cannot parse {file}: {error}"));
        self.parse_items(file, &syntax.items);
    }

    fn parse_items(&mut self, file: String, items: &[Item]) {
        self.current_module().file = file;
        for item in items {
            self.add_definition(item);
            self.visit_item(item);
        }
    }

    fn add_definition(&mut self, item: &Item) {
        let module = self.current_module();
        let (names, name) = match item {
            Item::Const(item) => (&mut module.values, &item.ident),
            Item::Fn(item) => (&mut module.values, &item.sig.ident),
            Item::Static(item) => (&mut module.values, &item.ident),
            Item::Enum(item) => (&mut module.types, &item.ident),
            Item::Struct(item) => (&mut module.types, &item.ident),
            Item::Trait(item) => (&mut module.types, &item.ident),
            Item::Type(item) => (&mut module.types, &item.ident),
            Item::Union(item) => (&mut module.types, &item.ident),
            Item::Macro(_) => {
                module.has_item_macro = true;
                return;
            }
            _ => return,
        };
        names.insert(name.to_string());
    }

    fn add_use_tree(&mut self, tree: &UseTree, mut path: Segments, is_reexport: bool) {
        let name = match tree {
            UseTree::Path(parent) => {
                path.push(parent.ident.to_string());
                return self.add_use_tree(&parent.tree, path, is_reexport);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use_tree(tree, path.clone(), is_reexport);
                }
                return;
            }
            UseTree::Name(leaf) => {
                path.push(leaf.ident.to_string());
                path.iter().rfind(|segment| *segment != "self").cloned()
            }
            UseTree::Rename(leaf) => {
                path.push(leaf.ident.to_string());
                Some(leaf.rename.to_string())
            }
            UseTree::Glob(_) => None,
        };
        self.current_module().use_declarations.push(UseDeclaration {
            path,
            name,
            is_reexport,
        });
    }

    /// Adds each path of two or more segments among tokens that `syn` leaves unparsed.
    fn add_paths_in_tokens(&mut self, mut cursor: Cursor) {
        while let Some((_, after_token)) = cursor.token_tree() {
            if let Some((contents, ..)) = cursor.any_group() {
                self.add_paths_in_tokens(contents);
            }
            let mut path = Vec::new();
            let mut next_segment = cursor.ident();
            cursor = after_token;
            while let Some((segment, after_segment)) = next_segment {
                path.push(segment.to_string());
                cursor = after_segment;
                next_segment = skip_path_separator(cursor).and_then(Cursor::ident);
            }
            if path.len() > 1 {
                self.current_module().inline_paths.insert(path);
            }
        }
    }
}

impl<'ast> Visit<'ast> for Parser<'_> {
    fn visit_item(&mut self, item: &'ast Item) {
        let attributes = match item {
            Item::Const(item) => &item.attrs,
            Item::Enum(item) => &item.attrs,
            Item::Fn(item) => &item.attrs,
            Item::Impl(item) => &item.attrs,
            Item::Macro(item) => &item.attrs,
            Item::Mod(item) => &item.attrs,
            Item::Static(item) => &item.attrs,
            Item::Struct(item) => &item.attrs,
            Item::Trait(item) => &item.attrs,
            Item::Type(item) => &item.attrs,
            Item::Use(item) => &item.attrs,
            _ => return visit::visit_item(self, item),
        };
        if !is_test_only(attributes) {
            visit::visit_item(self, item);
        }
    }

    fn visit_impl_item(&mut self, item: &'ast ImplItem) {
        if !matches!(item, ImplItem::Fn(method) if is_test_only(&method.attrs)) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_item_mod(&mut self, item: &'ast syn::ItemMod) {
        let parent_file = self.current_module().file.clone();
        self.module_path.push(item.ident.to_string());
        if let Some((_, items)) = &item.content {
            self.parse_items(parent_file, items);
        } else {
            let stem = self.module_path[1..].join("/");
            let file = format!("{stem}.rs");
            if self.source_directory.join(&file).exists() {
                self.parse_file(file);
            } else {
                self.parse_file(format!("{stem}/mod.rs"));
            }
        }
        self.module_path.pop();
    }

    fn visit_item_use(&mut self, item: &'ast syn::ItemUse) {
        let is_reexport = !matches!(item.vis, Visibility::Inherited);
        self.add_use_tree(&item.tree, Vec::new(), is_reexport);
    }

    fn visit_item_impl(&mut self, item: &'ast syn::ItemImpl) {
        let mut self_type = &*item.self_ty;
        while let Type::Reference(reference) = self_type {
            self_type = &reference.elem;
        }
        if let Type::Path(self_type) = self_type {
            let path = to_segments(&self_type.path);
            self.current_module().impl_types.push(path);
        }
        visit::visit_item_impl(self, item);
    }

    fn visit_path(&mut self, path: &'ast syn::Path) {
        self.current_module().inline_paths.insert(to_segments(path));
        visit::visit_path(self, path);
    }

    fn visit_pat_ident(&mut self, pattern: &'ast syn::PatIdent) {
        let name = pattern.ident.to_string();
        self.current_module().local_names.insert(name);
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_macro(&mut self, invocation: &'ast syn::Macro) {
        self.add_paths_in_tokens(TokenBuffer::new2(invocation.tokens.clone()).begin());
    }

    fn visit_attribute(&mut self, attribute: &'ast Attribute) {
        if let Ok(list) = attribute.meta.require_list() {
            self.add_paths_in_tokens(TokenBuffer::new2(list.tokens.clone()).begin());
        }
    }
}

fn to_segments(path: &syn::Path) -> Segments {
    let segments = path.segments.iter();
    segments.map(|segment| segment.ident.to_string()).collect()
}

/// Returns the position after a `::` at `cursor`, if there is one.
fn skip_path_separator(cursor: Cursor) -> Option<Cursor> {
    let (first, cursor) = cursor.punct()?;
    let (second, cursor) = cursor.punct()?;
    (first.as_char() == ':' && second.as_char() == ':').then_some(cursor)
}

/// Returns true if `attributes` include `#[cfg(test)]` or `#[cfg(all(test, ...))]`.
fn is_test_only(attributes: &[Attribute]) -> bool {
    attributes
        .iter()
        .filter_map(|attribute| attribute.meta.require_list().ok())
        .filter(|list| list.path.is_ident("cfg"))
        .map(|list| list.tokens.to_string().replace(' ', ""))
        .any(|condition| condition == "test" || condition.starts_with("all(test,"))
}
