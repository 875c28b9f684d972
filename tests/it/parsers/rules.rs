//! Filter rules, per-directory rule files, and `--chmod`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use rollsync::sync::{Chmod, Options, Request};

use super::{Parser, Sandbox, create_sample_tree, join_parts, may_merge_stream, split_fields};

pub const RULES: Parser = Parser {
    name: "rules",
    seeds: || {
        let seeds = [
            [
                "- *.[ch]\n+ /sub/**/z?ros\nhide,! */\nP [[:alpha:]]*",
                "D755,F644",
                "",
            ],
            [
                "dir-merge rules\n-p /sub/***\nshow tw\\in*",
                "go-w,u+X,Fa=r",
                "- a.c\n!\n+ deep/\n",
            ],
            [
                ":nw- rules\n!\n:e+ rules\n-x user.*",
                "+t,ug+s",
                "\u{feff}*.c [!a-c]*\r\n# note\r\n",
            ],
        ];
        seeds
            .map(|seed| join_parts(&seed.map(str::as_bytes)))
            .into()
    },
    run: |input| {
        if may_merge_stream(input) {
            return false;
        }
        let [rules, modes, directory_rules] = split_fields(input);
        let mut options = Options::archive();
        let mut rules = rules.split(|&byte| byte == b'\n').map(OsStr::from_bytes);
        let filter_result = rules.try_for_each(|rule| options.rules.filter(rule));
        let (Ok(()), Ok(modes)) = (
            filter_result,
            Chmod::parse(&String::from_utf8_lossy(modes), 0o22),
        ) else {
            return false;
        };
        options.chmod = modes;
        options.dry_run = true;

        let sandbox = Sandbox::new();
        let [source, copy] = ["source/", "copy"].map(|name| sandbox.get_root().join(name));
        create_sample_tree(&source, 0);
        std::fs::write(source.join("sub/rules"), directory_rules).unwrap();
        let result = Request::new([&source], &copy).run(&options, |_| {});
        assert!(!copy.exists());
        result.is_ok_and(|summary| summary.failures == 0)
    },
};
