//! Seeded random command lines, with the trees and the rule files that they use.

use std::path::PathBuf;

use fastrand::Rng;

use super::random_trees::{
    NAMES, Node, NodeKind, Tree, generate_tree, mutate_tree, pick, retain_shared_links,
};

/// A case has at most one of these, since many of them exclude each other.
const SINGLE_FLAGS: &[&str] = &[
    "-z",
    "-z",
    "-k",
    "-E",
    "-C",
    "-y",
    "-B1024",
    "--no-inc-recursive",
    "--safe-links",
    "--copy-unsafe-links",
    "--munge-links",
    "--compare-dest=../earlier",
    "--copy-dest=../earlier",
    "--no-implied-dirs",
    "--preallocate",
    "--ignore-missing-args",
    "--usermap=1:4321",
    "--groupmap=0-1:7",
];

pub struct TestCase {
    pub trees: Vec<(&'static str, Tree)>,
    pub files: Vec<(&'static str, String)>,
    /// Shell words. The remote paths start with `host:`.
    pub arguments: String,
}

fn generate_pattern(rng: &mut Rng) -> String {
    let mut pick_component = || {
        pick(
            rng,
            &[&NAMES[..], &["*", "*.o", "**", "?", "[a-c]*", "a*", "*b"]].concat(),
        )
    };
    let first = pick_component();
    let second = pick_component();
    let middle = match rng.u8(..6) {
        0 => format!("{first}/{second}"),
        1 => format!("{first}/***"),
        _ => first.into(),
    };
    format!(
        "{}{middle}{}",
        pick(rng, &["", "", "", "/"]),
        pick(rng, &["", "", "", "", "/"])
    )
}

fn generate_rule(rng: &mut Rng) -> String {
    format!(
        "{} {}",
        pick(
            rng,
            &[
                "-", "-", "-", "+", "+", "P", "H", "S", "R", "-p", "-s", "exclude", "-!"
            ]
        ),
        generate_pattern(rng)
    )
}

fn generate_lines(rng: &mut Rng, mut generate_line: impl FnMut(&mut Rng) -> String) -> String {
    (0..rng.usize(1..5))
        .map(|_| generate_line(rng) + "\n")
        .collect()
}

impl TestCase {
    /// `prefixes` are the choices for the prefixes of the source and destination paths.
    pub fn new(seed: u64, prefixes: &[(&str, &str)]) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let mut source = generate_tree(rng);
        let mut flags = vec![
            pick(
                rng,
                &[
                    "-a",
                    "-a",
                    "-a",
                    "-a",
                    "-aH",
                    "-aHAX",
                    "-aX",
                    "-aA",
                    "-r",
                    "-rt",
                    "-rlpt",
                    "-rlD",
                    "-dlt",
                    "-a --no-o",
                    "-a --no-t",
                    "-a --no-perms",
                ],
            )
            .to_owned(),
        ];
        for flag in [
            "-O",
            "-R",
            "-S",
            "-K",
            "-x",
            "-c",
            "-u",
            "-I",
            "-m",
            "-n",
            "-W",
            "-L",
            "--no-whole-file",
            "--size-only",
            "--existing",
            "--ignore-existing",
            "--force",
            "--numeric-ids",
            "--chmod=Dg+s,ug+w,Fo-w,+X",
            "--chown=1:1",
            "--max-size=4k",
            "--min-size=11",
            "--modify-window=100",
            "--inplace",
            "--delay-updates",
            "--partial-dir=.p",
            "--remove-source-files",
            "-b",
            "--backup-dir=../old",
            "--link-dest=../earlier",
            "--link-dest=../earlier",
            "--mkpath",
        ] {
            flags.extend((rng.u8(..14) == 0).then(|| flag.to_owned()));
        }
        if rng.bool() {
            flags.push(
                pick(
                    rng,
                    &[
                        "--delete",
                        "--delete",
                        "--delete-before",
                        "--del",
                        "--delete-delay",
                        "--delete-after",
                        "--delete-excluded",
                        "--delete --max-delete=2",
                    ],
                )
                .into(),
            );
        }
        let mut files = Vec::new();
        while rng.u8(..5) < 2 {
            flags.push(match rng.u8(..8) {
                0 | 1 => format!("--exclude='{}'", generate_pattern(rng)),
                2 => format!("--include='{}'", generate_pattern(rng)),
                3 => {
                    files.push(("patterns", generate_lines(rng, generate_pattern)));
                    "--exclude-from=patterns".into()
                }
                4 => {
                    files.push(("rules", generate_lines(rng, generate_rule)));
                    "-f 'merge rules'".into()
                }
                5 => {
                    let directories: Vec<_> = source
                        .iter()
                        .filter(|(_, node)| node.kind == NodeKind::Directory)
                        .map(|(path, _)| path.clone())
                        .collect();
                    for directory in directories.iter().take(4) {
                        let text = NodeKind::File(generate_lines(rng, generate_rule).into());
                        source.insert(directory.join(".rsync-filter"), Node::new(rng, text));
                    }
                    pick(
                        rng,
                        &[
                            "-F",
                            "-FF",
                            "-f ':n .rsync-filter'",
                            "-f 'dir-merge,e .rsync-filter'",
                        ],
                    )
                    .into()
                }
                _ => format!("-f '{}'", generate_rule(rng)),
            });
        }
        let paths: Vec<&PathBuf> = source.keys().collect();
        let mut pick_path = |rng: &mut Rng| pick(rng, &paths).display().to_string();
        let has_flag = |flag: &str| {
            flags
                .iter()
                .any(|flags| flags.split(' ').any(|argument| argument == flag))
        };
        // rsync fails on a file that it may not replace with a directory. Without -p, it gives a
        // FIFO the mode of the symlink that it replaces.
        let preserves_links = flags[0].starts_with("-aH");
        let changes_types =
            !has_flag("--ignore-existing") && flags[0].starts_with("-a") && !has_flag("--no-perms");
        let generate_variant = |rng: &mut Rng| {
            retain_shared_links(
                mutate_tree(rng, &source, changes_types),
                preserves_links.then_some(&source),
            )
        };
        let earlier = generate_variant(rng);
        let existing = generate_variant(rng);
        let mut trees = vec![("earlier", earlier)];
        let (sources, destination) = match rng.u8(..12) {
            0 | 1 => (vec!["src".into()], "dst/src"),
            2 => (vec![format!("src/./{}", pick_path(rng))], "dst"),
            3 => (vec!["src/".into(), "earlier/".into()], "dst"),
            4 => {
                files.push(("list", generate_lines(rng, &mut pick_path)));
                flags.push("--files-from=list".into());
                (vec!["src".into()], "dst")
            }
            _ => (vec!["src/".to_owned()], "dst"),
        };
        trees.extend((rng.u8(..8) > 0).then_some((destination, existing)));
        trees.push(("src", source));
        flags.extend(rng.bool().then(|| pick(rng, SINGLE_FLAGS).to_owned()));
        let (source_prefix, destination_prefix) = pick(rng, prefixes);
        let sources: Vec<_> = sources
            .iter()
            .map(|source| format!("'{source_prefix}{source}'"))
            .collect();
        Self {
            trees,
            files,
            arguments: format!(
                "-i {} {} {destination_prefix}dst",
                flags.join(" "),
                sources.join(" ")
            ),
        }
    }

    /// Returns true if the case has a pair of flags with which rsync fails, loses a backup, or
    /// depends on the order of its file lists.
    pub fn has_incomparable_flags(&self) -> bool {
        let pairs = [
            ("--inplace", " -b "),
            ("--inplace", "--backup-dir"),
            ("--link-dest", " -b "),
            ("--link-dest", "--backup-dir"),
            ("--link-dest", "--compare-dest"),
            ("--link-dest", "--copy-dest"),
            ("--chown", "map="),
            ("--chmod", "A"),
            ("earlier/'", ".rsync-filter"),
            ("earlier/'", " -F"),
            ("earlier/'", " -m "),
            ("earlier/'", "-aH"),
            ("--files-from", " -F"),
            ("--existing", "--mkpath"),
        ];
        pairs.iter().any(|(first, second)| {
            self.arguments.contains(first) && self.arguments.contains(second)
        })
    }
}
