//! Pushes of trees that change while they are read.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use rollsync::mirror::{ErrorKind, Folder, PullOptions, PushOptions};
use rollsync::sync::Event;

use super::memory_store::InjectedResult;
use super::reference_reader::ReferenceReader;
use super::scenario::{Command, create_store};
use super::{run_script_in, run_with_store};
use crate::fault_injection::get_seeds;
use crate::parsers::store_format::encode_version_1_manifest;
use crate::support::{TestDirectory, check_requirement};

/// Pushes the tree `t` that `setup` creates, and restores it as `out`. `change` runs after `t/a`
/// has been read, while the walk is in `t/m`, which has too many filler files to list ahead.
fn push_during_change(
    setup: &str,
    change: &str,
    options: &PushOptions,
) -> (TestDirectory, Option<ErrorKind>) {
    let directory = TestDirectory::in_memory();
    directory.run_checked(&format!("mkdir -p t/{{a,m,z}}; cd t; {setup}"));
    let filler_count = 8000 + 1000 * std::thread::available_parallelism().unwrap().get();
    for index in 0..filler_count {
        directory.write(&format!("t/m/filler{index}"), b"");
    }
    let mirrors = create_store(&[Command::Init]).open_mirrors().unwrap();
    let mut is_changed = false;
    let result = mirrors.push("t", &directory.path("t"), options, |event| {
        if matches!(event, Event::Progress(progress) if progress.transfers > 100) && !is_changed {
            directory.run_checked(&format!("cd t; {change}"));
            is_changed = true;
        }
    });
    let summary = mirrors.pull("t", &directory.path("out"), &PullOptions::default(), |_| {});
    assert_eq!(summary.unwrap().failures, 0);
    (directory, result.err().map(|error| error.kind()))
}

#[test]
fn push_that_misses_a_directory_is_incomplete() {
    for change in [
        "mv z renamed",
        "rm -r z",
        "rm -r m/subdirectory",
        "mv z/d a/d",
        "mkdir a/new; mv z/d a/new/d",
        "mv z old; mkdir z",
        "rm -r m",
    ] {
        let setup = "mkdir z/d m/subdirectory; echo 1 >z/d/f";
        let (_, error_kind) = push_during_change(setup, change, &PushOptions::default());
        assert_eq!(error_kind, Some(ErrorKind::Incomplete), "{change}");
    }
}

#[test]
fn incomplete_push_exits_with_24_and_keeps_the_version() {
    // The remote shell blocks the upload of `t/big` until it has renamed `t/z`.
    run_script_in(
        &TestDirectory::in_memory(),
        r#"mirror init --replicas 1 a=host:$PWD/a; mkdir -p t/z; generate_bytes 24M >t/big; generate_bytes 2M >t/z/f
           printf '#!/bin/sh\n{ stdbuf -o0 head -c 1M; mv t/z t/renamed; cat; } | rollsync serve\n' >shell; chmod +x shell
           assert_fails 24 't/z.*renamed or removed.*t@1 is stored' mirror -e ./shell push t t
           mirror pull t out; cmp t/big out/big"#,
    );
}

#[test]
fn change_that_hides_no_directory_is_not_an_error() {
    let mut options = PushOptions::default();
    options.rules.exclude("cache".as_ref()).unwrap();
    let (directory, error_kind) = push_during_change(
        "mkdir a/read a/cache z/cache; echo 1 >a/read/f; echo 2 >m/removed",
        "rm m/removed; mv a/read a/renamed; rmdir z/cache; touch a/new-file",
        &options,
    );
    assert_eq!(error_kind, None);
    assert_eq!(directory.read("out/a/read/f"), b"1\n");
}

#[test]
fn paths_are_hard_linked_only_if_content_and_metadata_match() {
    let (directory, error_kind) = push_during_change(
        "for name in same content mode; do echo old >a/$name; chmod 644 a/$name; ln a/$name z/; done; ln a/content z/third",
        "echo new >z/content; touch -r z/same z/content; chmod 600 z/mode",
        &PushOptions::default(),
    );
    assert_eq!(error_kind, None);
    run_script_in(
        &directory,
        r#"cd out; test a/same -ef z/same; test z/content -ef z/third
           assert_equal "$(cat a/content z/content | xargs)" 'old new'
           assert_equal "$(stat -c %a a/mode z/mode | xargs)" '644 600'"#,
    );
}

#[test]
fn stored_links_between_different_contents_are_not_restored() {
    let store = create_store(&[Command::Init]);
    let directory = TestDirectory::in_memory();
    directory
        .run_checked("mkdir t; echo one >t/a; ln t/a t/b; echo two >t/other; ln t/other t/other2");
    let mirrors = store.open_mirrors().unwrap();
    mirrors
        .push("t", &directory.path("t"), &PushOptions::default(), |_| {})
        .unwrap();

    // The second name gets the block of `other`, as if it had been rewritten before it was read.
    let [old_hash, new_hash] = [b"one\n", b"two\n"].map(|content| blake3::hash(content));
    let mut records = ReferenceReader::new(store.read_objects(), None).read_manifest("t@1");
    let offset = memchr::memmem::rfind(&records, old_hash.as_bytes()).unwrap();
    records[offset..][..blake3::OUT_LEN].copy_from_slice(new_hash.as_bytes());
    for key in store.read_namespace(Folder::Manifests).into_keys() {
        let manifest = encode_version_1_manifest(&key.name, &records);
        store.write_object(key, manifest.into());
    }
    let mut options = PullOptions::default();
    options.force = true;
    for destination in ["out", "t"] {
        let summary = mirrors.pull("t", &directory.path(destination), &options, |_| {});
        assert_eq!(summary.unwrap().failures, 0);
        let script = format!("cd {destination}; test other -ef other2; cat a b");
        assert_eq!(directory.run_checked(&script), "one\ntwo\n");
    }
}

#[test]
fn quick_push_detects_created_and_split_hard_links() {
    run_with_store(
        r#"mkdir t; echo 1 >t/a; echo 2 >t/b; ln t/a t/a2; ln t/b t/b2; echo 3 >t/c; ln t/c t/split
           touch -d 2001-01-01 t/*; mirror push t t
           ln -f t/a t/b2; rm t/split; echo 4 >t/split; touch -r t/c t/split
           mirror push --quick t t; mirror pull t out
           diff -r t out; test out/a -ef out/b2"#,
    );
}

#[test]
fn file_with_a_wrong_stat_size_is_read_to_eof() {
    for path in ["/proc/version", "/sys/devices/system/cpu/possible"] {
        if check_requirement(fs::exists(path).unwrap(), path) {
            run_with_store(&format!(
                "for flag in '' --quick; do mirror push $flag f {path}; mirror pull f out; cat {path} | cmp - out; rm out; done"
            ));
        }
    }
}

const DIRECTORY_COUNT: usize = 6;
const NAMES_PER_DIRECTORY: usize = 8;

/// The index of a directory, which a rename does not change, and the index of a file in it.
type PathIndex = (usize, usize);

/// A tree of hard-linked files, and all contents that each of its names has had.
struct ChangingTree<'a> {
    directory: &'a TestDirectory,
    rng: fastrand::Rng,
    /// The current path of each directory. Each path ends in the directory's index.
    directories: Vec<PathBuf>,
    /// An index into `contents` for each name.
    files: BTreeMap<PathIndex, usize>,
    contents: Vec<String>,
    history: HashSet<(PathIndex, String)>,
}

impl<'a> ChangingTree<'a> {
    fn new(directory: &'a TestDirectory, seed: u64) -> Self {
        let directories = (0..DIRECTORY_COUNT).map(|index| directory.path(&format!("t/d{index}")));
        let mut tree = Self {
            directory,
            rng: fastrand::Rng::with_seed(seed),
            directories: directories.collect(),
            files: BTreeMap::new(),
            contents: Vec::new(),
            history: HashSet::new(),
        };
        for directory in &tree.directories {
            fs::create_dir_all(directory).unwrap();
            fs::write(directory.join("constant"), "").unwrap();
        }
        for _ in 0..20 {
            tree.replace_file();
        }
        tree
    }

    fn get_path(&self, (directory, file): PathIndex) -> PathBuf {
        self.directories[directory].join(file.to_string())
    }

    fn generate_content(&mut self) -> String {
        format!("{:016x}", self.rng.u64(..))
    }

    fn record_history(&mut self) {
        let files = self.files.iter();
        self.history
            .extend(files.map(|(&name, &file)| (name, self.contents[file].clone())));
    }

    fn choose_file(&mut self) -> Option<usize> {
        self.rng.choice(self.files.values().copied())
    }

    /// Removes all links of a file, and creates a file with two links, which may reuse the inode
    /// number.
    fn replace_file(&mut self) {
        let old_file = self.choose_file().filter(|_| self.files.len() > 24);
        let old_names = self.files.extract_if(.., |_, file| Some(*file) == old_file);
        for (name, _) in Vec::from_iter(old_names) {
            fs::remove_file(self.get_path(name)).unwrap();
        }
        let content = self.generate_content();
        let [original, link] = ["original", "link"].map(|name| self.directory.path(name));
        fs::write(&original, &content).unwrap();
        fs::hard_link(&original, &link).unwrap();
        for temp_path in [original, link] {
            let name = (
                self.rng.usize(..DIRECTORY_COUNT),
                self.rng.usize(..NAMES_PER_DIRECTORY),
            );
            fs::rename(&temp_path, self.get_path(name)).unwrap();
            // A rename onto another name of the same file does nothing.
            let _ = fs::remove_file(temp_path);
            self.files.insert(name, self.contents.len());
        }
        self.contents.push(content);
        self.record_history();
    }

    fn overwrite_file(&mut self) {
        let (&name, &file) = self.rng.choice(&self.files).unwrap();
        self.contents[file] = self.generate_content();
        let handle = fs::File::options()
            .write(true)
            .open(self.get_path(name))
            .unwrap();
        handle
            .write_all_at(self.contents[file].as_bytes(), 0)
            .unwrap();
        self.record_history();
    }

    /// Renames a directory, within its parent or into another directory.
    fn move_directory(&mut self) {
        let index = self.rng.usize(..DIRECTORY_COUNT);
        let old_path = self.directories[index].clone();
        let other = self.rng.choice(&self.directories).unwrap();
        let parent = if other.starts_with(&old_path) {
            old_path.parent().unwrap()
        } else {
            other
        };
        let new_path = parent.join(format!("{}-d{index}", self.rng.u32(..)));
        fs::rename(&old_path, &new_path).unwrap();
        for directory in &mut self.directories {
            if let Ok(rest) = directory.strip_prefix(&old_path) {
                *directory = new_path.join(rest).components().collect();
            }
        }
    }

    fn apply_random_changes(&mut self) {
        let move_steps = [self.rng.usize(..80), self.rng.usize(..80)];
        let max_delay_micros = 1 << self.rng.u32(..11);
        for step in 0..30 {
            std::thread::sleep(Duration::from_micros(self.rng.u64(..max_delay_micros)));
            match self.rng.u8(..3) {
                _ if move_steps.contains(&step) => self.move_directory(),
                0 => self.overwrite_file(),
                _ => self.replace_file(),
            }
        }
    }
}

/// `FAULT_ROUNDS` sets how many trees are pushed.
#[test]
fn random_changes_never_restore_another_files_content() {
    let empty_store = create_store(&[Command::Init]);
    for seed in get_seeds(20) {
        // Unlike tmpfs, a disk reuses inode numbers.
        let source = TestDirectory::new();
        let mut tree = ChangingTree::new(&source, seed);
        let (start_sender, start_receiver) = mpsc::channel();
        let store = empty_store.copy().with_hook(move |operation| {
            // The hosts are flushed as the walk starts.
            if operation.folder.is_none() {
                let _ = start_sender.send(());
            }
            InjectedResult::Success
        });
        let mirrors = store.open_mirrors().unwrap();
        let result = std::thread::scope(|scope| {
            let tree = &mut tree;
            scope.spawn(move || start_receiver.recv().map(|()| tree.apply_random_changes()));
            mirrors.push("t", &source.path("t"), &PushOptions::default(), |_| {})
        });
        println!(
            "seed {seed}: {:?}",
            result.as_ref().map(|pushed| pushed.version.files)
        );
        if let Err(error) = &result {
            assert_eq!(error.kind(), ErrorKind::Incomplete, "{error}");
        }

        let summary = mirrors.pull("t", &store.path("out"), &PullOptions::default(), |_| {});
        assert_eq!(summary.unwrap().failures, 0);
        let mut restored_directories = HashSet::new();
        for entry in walkdir::WalkDir::new(store.path("out")) {
            let path = entry.unwrap().path().to_owned();
            if path.is_file() {
                let parent = path.parent().unwrap().to_str().unwrap();
                let directory: usize = parent[parent.len() - 1..].parse().unwrap();
                let Ok(file) = path.file_name().unwrap().to_str().unwrap().parse() else {
                    restored_directories.insert(directory);
                    continue;
                };
                let restored = ((directory, file), fs::read_to_string(&path).unwrap());
                assert!(
                    tree.history.contains(&restored),
                    "seed {seed}: {restored:?}"
                );
            }
        }
        assert!(
            result.is_err() || restored_directories.len() == DIRECTORY_COUNT,
            "seed {seed}"
        );
    }
}
