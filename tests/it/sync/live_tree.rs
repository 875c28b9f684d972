//! Seeded rounds of sync over a tree that changes while it is copied.
//!
//! `FAULT_ROUNDS` and `FAULT_SEED` work as in [`crate::fault_injection`]. A seed determines the
//! flags and the mutations, but not how they interleave with the run.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::time::{Duration, SystemTime};

use fastrand::Rng;

use super::mutator::Mutator;
use crate::fault_injection::{Tree, get_default_seeds, read_tree};
use crate::support::{TestDirectory, get_fixture_path};

const PATH_ARGUMENTS: [&str; 3] = ["source/ copy/", "source/ host:copy/", "host:source/ copy/"];
const MAX_LIVE_MUTATIONS: usize = 40;

struct Round {
    directory: TestDirectory,
    rng: Rng,
    mutator: Mutator,
    flags: Vec<&'static str>,
    paths: &'static str,
    violations: Vec<String>,
}

fn pick_flags(rng: &mut Rng) -> Vec<&'static str> {
    let optional_flags = [
        "-b",
        "--delete",
        "--remove-source-files",
        "--link-dest=../snapshot",
        "--no-whole-file",
    ];
    let mut flags = Vec::from_iter(optional_flags.into_iter().filter(|_| rng.u8(..3) == 0));
    flags.extend(rng.bool().then_some("-H"));
    flags.extend([Some("--inplace"), Some("--delay-updates"), None, None][rng.usize(..4)]);
    flags
}

fn describe_content(content: Option<&Vec<u8>>) -> String {
    content.map_or("nothing".into(), |content| {
        let start = &content[..content.len().min(12)];
        format!("{} ({} bytes)", start.escape_ascii(), content.len())
    })
}

impl Round {
    /// Creates a source, a copy of it and a snapshot of the copy, and then mutates the source.
    fn new(seed: u64) -> Self {
        let directory = TestDirectory::new();
        let mut rng = Rng::with_seed(seed);
        let mut mutator = Mutator::new(directory.path("source"), rng.u64(..));
        // The receiver has separate code paths for files with and without other hard links.
        let setup_scripts = [
            "cp -a source copy; cp -al copy snapshot",
            "cp -a source copy; cp -a copy snapshot",
            "cp -a source snapshot; mkdir copy",
        ];
        let setup_script = setup_scripts[rng.usize(..3)];
        directory.run_checked(setup_script);
        mutator.log.push(setup_script.into());
        for _ in 0..rng.usize(..15) {
            mutator.mutate();
        }
        Self {
            flags: pick_flags(&mut rng),
            paths: PATH_ARGUMENTS[seed as usize % 3],
            directory,
            rng,
            mutator,
            violations: Vec::new(),
        }
    }

    fn has_flag(&self, flag: &str) -> bool {
        self.flags.contains(&flag)
    }

    fn format_command(&self) -> String {
        format!(
            "timeout -s KILL 120 rollsync sync -a -e {} {} {}",
            get_fixture_path("local-shell").display(),
            self.flags.join(" "),
            self.paths
        )
    }

    fn read_tree(&self, name: &str) -> Tree {
        read_tree(&self.directory.path(name))
    }

    fn run_while_mutating(&mut self) -> Output {
        let command = self.format_command();
        let max_pause_micros = 1000 << self.rng.u8(..4);
        self.mutator.mark_start_of_run();
        std::thread::scope(|scope| {
            let run = scope.spawn(|| self.directory.run(&command));
            for _ in 0..MAX_LIVE_MUTATIONS {
                std::thread::sleep(Duration::from_micros(self.rng.u64(..max_pause_micros)));
                if run.is_finished() {
                    break;
                }
                self.mutator.mutate();
            }
            run.join().unwrap()
        })
    }

    /// Checks that each file in the copy, or its backup, has a content that its path had in the
    /// source.
    fn check_contents(&mut self, stderr: &str) {
        for (path, content) in self.read_tree("copy") {
            let path = path.to_str().unwrap();
            let name = path.trim_end_matches('~');
            let versions = self.mutator.history.get(name);
            let is_known_version = versions
                .into_iter()
                .flatten()
                .any(|version| version.matches(&content));
            let is_reported = self.has_flag("--inplace") && stderr.contains(&format!("{name}: "));
            if !(is_known_version || is_reported || self.mutator.stalled_names.contains(name)) {
                let actual = describe_content(Some(&content));
                self.violations.push(format!(
                    "{path} contains {actual}, which matches no source version"
                ));
            }
        }
    }

    /// Checks that the latest content of each path is in the source or the copy. If `is_complete`,
    /// the copy must have each file that did not change during the run.
    fn check_latest_contents(&mut self, is_complete: bool) {
        let trees = [self.read_tree("source"), self.read_tree("copy")];
        for (name, (version, aliases)) in &self.mutator.latest {
            let [source, copy] = trees.each_ref().map(|tree| tree.get(Path::new(name)));
            let must_be_copied = is_complete && !self.mutator.changed_names.contains(name);
            let expected = Some(&*version.bytes);
            let is_kept = source == expected
                || aliases
                    .iter()
                    .any(|alias| trees[1].get(Path::new(alias)) == expected);
            if copy != expected && (must_be_copied || !is_kept) {
                let [expected, source, copy] = [expected, source, copy].map(describe_content);
                self.violations.push(format!(
                    "{name}: expected {expected}; the source has {source}, and the copy {copy}"
                ));
            }
        }
    }

    /// Checks that a run without concurrent mutations makes the copy equal to the source.
    fn check_convergence(&mut self) {
        self.flags.retain(|flag| *flag != "--remove-source-files");
        let output = self.directory.run(&self.format_command());
        if !output.status.success() {
            self.violations
                .push(format!("the final run failed: {output:?}"));
        }
        let source = self.read_tree("source");
        let mut copy = self.read_tree("copy");
        copy.retain(|path, _| !path.to_str().unwrap().ends_with('~'));
        let checked_paths = source.keys().chain(
            copy.keys()
                .filter(|path| self.has_flag("--delete") && !source.contains_key(*path)),
        );
        let mut violations = Vec::new();
        let mut copied_inodes = BTreeMap::new();
        for path in checked_paths {
            if source.get(path) != copy.get(path) {
                let [expected, actual] =
                    [&source, &copy].map(|tree| describe_content(tree.get(path)));
                violations.push(format!(
                    "after the final run, {path:?} contains {actual}, expected {expected}"
                ));
                continue;
            }
            let [source_inode, copy_inode] = ["source", "copy"].map(|root| {
                self.directory
                    .path(root)
                    .join(path)
                    .metadata()
                    .unwrap()
                    .ino()
            });
            let first_inode = *copied_inodes.entry(source_inode).or_insert(copy_inode);
            if self.has_flag("-H") && first_inode != copy_inode {
                violations.push(format!("after the final run, {path:?} lacks a hard link"));
            }
        }
        self.violations.extend(violations);
    }

    /// Returns a report if an invariant was violated.
    fn run(mut self) -> Option<String> {
        let snapshot_path = self.directory.path("snapshot");
        let snapshot_before = describe_snapshot(&snapshot_path);
        let command = self.format_command();
        let output = self.run_while_mutating();
        let stderr = String::from_utf8_lossy(&output.stderr);
        if !matches!(output.status.code(), Some(0 | 23 | 24)) {
            self.violations
                .push("the run with mutations was aborted".into());
        }
        self.check_contents(&stderr);
        self.check_latest_contents(matches!(output.status.code(), Some(0 | 24)));
        self.check_convergence();
        for (path, after) in describe_snapshot(&snapshot_path) {
            if snapshot_before.get(&path) != Some(&after) {
                self.violations
                    .push(format!("{path:?} changed in the snapshot"));
            }
        }
        (!self.violations.is_empty()).then(|| {
            let violations = self.violations.join("\n");
            let log = self.mutator.log.join("; ");
            format!(
                "{command}: {}\n{violations}\n{stderr}changes: {log}",
                output.status
            )
        })
    }
}

/// Returns each file's content, mode and mtime.
fn describe_snapshot(root: &Path) -> BTreeMap<PathBuf, (Vec<u8>, u32, SystemTime)> {
    let describe_file = |(path, content): (PathBuf, _)| {
        let metadata = root.join(&path).metadata().unwrap();
        (
            path,
            (content, metadata.mode(), metadata.modified().unwrap()),
        )
    };
    read_tree(root).into_iter().map(describe_file).collect()
}

#[test]
fn sync_copies_a_concurrently_modified_tree() {
    let run_round = |seed| Some(format!("seed {seed}: {}", Round::new(seed).run()?));
    let reports: Vec<_> = get_default_seeds().filter_map(run_round).collect();
    assert!(
        reports.is_empty(),
        "{} rounds failed:\n\n{}",
        reports.len(),
        reports.join("\n\n")
    );
}
