//! The manifest of a tree delta.

use rollsync::{DiffOptions, tree};

use super::{Parser, Sandbox, create_sample_tree, join_parts, split_fields};
use crate::container::{decode_section, encode_section};

pub const TREE_SECTION: u8 = 2;

pub const TREE: Parser = Parser {
    name: "tree",
    seeds: || {
        let [old, new] = [0, 1].map(|revision| {
            let sandbox = Sandbox::new();
            create_sample_tree(&sandbox.get_root(), revision);
            sandbox
        });
        let new_root = new.get_root();
        std::fs::rename(new_root.join("sub/deep"), new_root.join("moved")).unwrap();
        std::fs::copy(new_root.join("long.txt"), new_root.join("sub/deep")).unwrap();
        let mut delta = Vec::new();
        let options = DiffOptions::default().compress_level(0);
        tree::diff(old.get_root(), new_root, &mut delta, &options).unwrap();
        let (_, manifest, file_delta) = decode_section(&delta);
        vec![join_parts(&[&manifest, file_delta])]
    },
    run: |input| {
        let [manifest, file_delta] = split_fields(input);
        let delta = encode_section(TREE_SECTION, manifest, file_delta);
        if tree::inspect(&delta).is_err() {
            return false;
        }
        let sandbox = Sandbox::new();
        let root = sandbox.get_root();
        create_sample_tree(&root, 0);
        let options = tree::PatchOptions::default()
            .overwrite(true)
            .fsync(false)
            .max_size(1 << 20);
        let is_applied = tree::patch(&root, &delta, &root, &options).is_ok();
        sandbox.assert_nothing_escaped();
        is_applied
    },
};
