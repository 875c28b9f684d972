//! Mutates a source tree at random, and records every content that each path has had.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::support::generate_seeded_bytes;

/// Three of these exist at a time, and a rename moves one to the fourth name.
const DIRECTORIES: [&str; 4] = ["a", "b", "c", "d"];
const FILES_PER_DIRECTORY: usize = 8;
/// sync treats a write as complete after 40 ms without a change. A write that was descheduled for
/// nearly that long may have been copied partially.
const MAX_WRITE_TIME: Duration = Duration::from_millis(30);

/// One content of a file. Every version starts with a unique line.
#[derive(Clone)]
pub struct Version {
    pub bytes: Arc<Vec<u8>>,
    /// During the write, the file contained each prefix of at least this length.
    min_len: usize,
}

impl Version {
    pub fn matches(&self, content: &[u8]) -> bool {
        content.len() >= self.min_len && self.bytes.starts_with(content)
    }
}

pub struct Mutator {
    root: PathBuf,
    rng: Rng,
    directories: [&'static str; 4],
    /// For each of the three directories, the names that it has had since the run started.
    former_directories: [Vec<&'static str>; 3],
    /// For each name, an index into `inodes`. sync may have removed the name.
    names: BTreeMap<String, usize>,
    inodes: Vec<Version>,
    version_count: usize,
    pub history: BTreeMap<String, Vec<Version>>,
    /// The latest content and the aliases of each name that the mutator has not removed.
    pub latest: BTreeMap<String, (Version, Vec<String>)>,
    /// The names that have changed since the run started.
    pub changed_names: BTreeSet<String>,
    /// The names with a write that took longer than [`MAX_WRITE_TIME`].
    pub stalled_names: BTreeSet<String>,
    pub log: Vec<String>,
}

impl Mutator {
    /// Creates a tree at `root`.
    pub fn new(root: PathBuf, seed: u64) -> Self {
        for directory in &DIRECTORIES[..3] {
            fs::create_dir_all(root.join(directory)).unwrap();
        }
        let mut mutator = Self {
            root,
            rng: Rng::with_seed(seed),
            directories: DIRECTORIES,
            former_directories: Default::default(),
            names: BTreeMap::new(),
            inodes: Vec::new(),
            version_count: 0,
            history: BTreeMap::new(),
            latest: BTreeMap::new(),
            changed_names: BTreeSet::new(),
            stalled_names: BTreeSet::new(),
            log: Vec::new(),
        };
        for index in 0..20 {
            let name = mutator.pick_name();
            mutator.apply(|mutator| match index % 3 {
                2 => mutator.link_file(&name),
                _ => mutator.replace_file(&name),
            });
        }
        mutator
    }

    pub fn mark_start_of_run(&mut self) {
        self.changed_names.clear();
        self.former_directories = Default::default();
        self.log.push("sync starts".into());
    }

    /// Returns `name`, and the same entry under each name that its directory has had during the
    /// run. sync reads a directory through a descriptor, so it keeps the name that it listed.
    fn list_aliases(&self, name: &str) -> Vec<String> {
        let (directory, file) = name.split_once('/').unwrap();
        let index = self
            .directories
            .iter()
            .position(|current| *current == directory);
        let former = index.and_then(|index| self.former_directories.get(index));
        let directories = former.into_iter().flatten().chain([&directory]);
        directories
            .map(|directory| format!("{directory}/{file}"))
            .collect()
    }

    /// Makes one random change.
    pub fn mutate(&mut self) {
        let name = self.pick_name();
        self.apply(|mutator| match mutator.rng.u8(..20) {
            _ if !mutator.names.contains_key(&name) => mutator.recreate_file(&name),
            0..2 => mutator.overwrite_file(&name),
            2..4 => mutator.rewrite_file(&name),
            4..6 => mutator.append_to_file(&name),
            // For a file with other names, this splits the link.
            6..9 => mutator.replace_file(&name),
            9..12 => mutator.link_file(&name),
            12..15 => mutator.recreate_file(&name),
            15 => mutator.delete_file(&name),
            16..18 => mutator.rename_file(&name),
            18 => mutator.change_mode(&name),
            _ => mutator.rename_directory(),
        });
    }

    /// Runs `change`, which updates `names` and `inodes`, and records its effect on each name.
    fn apply(&mut self, change: impl FnOnce(&mut Self) -> io::Result<String>) {
        self.names.retain(|name, _| self.root.join(name).exists());
        let before = self.list_versions();
        let start = Instant::now();
        match change(self) {
            Ok(description) => self.log.push(description),
            // `--remove-source-files` removed the file first.
            Err(error) => assert_eq!(error.kind(), io::ErrorKind::NotFound),
        }
        let has_stalled = start.elapsed() > MAX_WRITE_TIME;
        let after = self.list_versions();
        for name in BTreeSet::from_iter(before.keys().chain(after.keys())) {
            let [old, new] = [&before, &after].map(|versions| versions.get(name));
            if old
                .zip(new)
                .is_some_and(|(old, new)| Arc::ptr_eq(&old.bytes, &new.bytes))
            {
                continue;
            }
            self.changed_names.insert(name.clone());
            self.latest.remove(name);
            let Some(new) = new else { continue };
            let aliases = self.list_aliases(name);
            for alias in &aliases {
                self.history
                    .entry(alias.clone())
                    .or_default()
                    .push(new.clone());
            }
            if has_stalled {
                self.stalled_names.extend(aliases.clone());
            }
            // sync may have removed a missing name before the change.
            if self.root.join(name).exists() {
                self.latest.insert(name.clone(), (new.clone(), aliases));
            }
        }
    }

    fn list_versions(&self) -> BTreeMap<String, Version> {
        let get_version =
            |(name, &inode): (&String, &usize)| (name.clone(), self.inodes[inode].clone());
        self.names.iter().map(get_version).collect()
    }

    fn pick_name(&mut self) -> String {
        let directory = self.directories[self.rng.usize(..3)];
        format!("{directory}/{}", self.rng.usize(..FILES_PER_DIRECTORY))
    }

    /// Returns `len` new bytes, after a line with the number of the version.
    fn generate_bytes(&mut self, len: usize) -> Vec<u8> {
        self.version_count += 1;
        let header = format!("version {:04}\n", self.version_count);
        [
            header.into_bytes(),
            generate_seeded_bytes(self.rng.u64(..), len),
        ]
        .concat()
    }

    /// Returns content with a unique length, so that the size and mtime check detects every change.
    fn generate_content(&mut self) -> Vec<u8> {
        let kibibytes = match self.rng.u8(..30) {
            0 => 1100,
            1..8 => self.rng.usize(..100),
            _ => 0,
        };
        self.generate_bytes((kibibytes << 10) + self.version_count)
    }

    fn add_inode(&mut self, name: &str, bytes: Vec<u8>, min_len: usize) {
        self.names.insert(name.into(), self.inodes.len());
        let bytes = Arc::new(bytes);
        self.inodes.push(Version { bytes, min_len });
    }

    fn update_inode(&mut self, name: &str, bytes: Vec<u8>, min_len: usize) {
        let bytes = Arc::new(bytes);
        self.inodes[self.names[name]] = Version { bytes, min_len };
    }

    fn read_content(&self, name: &str) -> Vec<u8> {
        self.inodes[self.names[name]].bytes.to_vec()
    }

    fn overwrite_file(&mut self, name: &str) -> io::Result<String> {
        let mut bytes = self.read_content(name);
        let header_len = self.generate_bytes(0).len();
        let len = self.rng.usize(..=bytes.len() - header_len);
        let start = self.generate_bytes(len);
        File::options()
            .write(true)
            .open(self.root.join(name))?
            .write_all(&start)?;
        bytes[..start.len()].copy_from_slice(&start);
        let min_len = bytes.len();
        self.update_inode(name, bytes, min_len);
        Ok(format!("overwrite {name} with {}", self.version_count))
    }

    fn rewrite_file(&mut self, name: &str) -> io::Result<String> {
        let bytes = self.generate_content();
        let path = self.root.join(name);
        File::options()
            .write(true)
            .truncate(true)
            .open(path)?
            .write_all(&bytes)?;
        self.update_inode(name, bytes, 0);
        Ok(format!("rewrite {name} with {}", self.version_count))
    }

    fn append_to_file(&mut self, name: &str) -> io::Result<String> {
        let old = self.read_content(name);
        let len = self.rng.usize(1..8) << 10;
        let added = generate_seeded_bytes(self.rng.u64(..), len);
        File::options()
            .append(true)
            .open(self.root.join(name))?
            .write_all(&added)?;
        self.update_inode(name, [&old[..], &added].concat(), old.len());
        Ok(format!("append to {name}"))
    }

    fn replace_file(&mut self, name: &str) -> io::Result<String> {
        let bytes = self.generate_content();
        let temp_path = self.root.with_extension("temporary");
        fs::write(&temp_path, &bytes)?;
        fs::rename(&temp_path, self.root.join(name))?;
        let min_len = bytes.len();
        self.add_inode(name, bytes, min_len);
        Ok(format!("replace {name} with {}", self.version_count))
    }

    /// Deletes `name` and creates a file, usually at another path, that is likely to reuse its
    /// inode number.
    fn recreate_file(&mut self, name: &str) -> io::Result<String> {
        let deleted = if self.names.contains_key(name) {
            self.delete_file(name)?
        } else {
            "delete nothing".into()
        };
        let mut candidates = std::iter::repeat_with(|| self.pick_name())
            .take(4)
            .collect::<Vec<_>>();
        candidates.retain(|candidate| !self.names.contains_key(candidate));
        let name = candidates.first().map_or(name, String::as_str);
        let bytes = self.generate_content();
        File::create_new(self.root.join(name))?.write_all(&bytes)?;
        self.add_inode(name, bytes, 0);
        Ok(format!(
            "{deleted}, create {name} with {}",
            self.version_count
        ))
    }

    fn delete_file(&mut self, name: &str) -> io::Result<String> {
        fs::remove_file(self.root.join(name))?;
        self.names.remove(name);
        Ok(format!("delete {name}"))
    }

    /// Picks a name whose inode differs from the inode of `name`.
    fn pick_other_file(&mut self, name: &str) -> io::Result<(String, usize)> {
        let current_inode = self.names.get(name);
        let others = Vec::from_iter(
            self.names
                .iter()
                .filter(|(_, inode)| Some(*inode) != current_inode),
        );
        let (other, inode) = self.rng.choice(others).ok_or(io::ErrorKind::NotFound)?;
        Ok((other.clone(), *inode))
    }

    fn link_file(&mut self, name: &str) -> io::Result<String> {
        let (other, inode) = self.pick_other_file(name)?;
        let temp_path = self.root.with_extension("temporary");
        fs::hard_link(self.root.join(&other), &temp_path)?;
        fs::rename(&temp_path, self.root.join(name))?;
        self.names.insert(name.into(), inode);
        Ok(format!("link {name} to {other}"))
    }

    fn rename_file(&mut self, name: &str) -> io::Result<String> {
        let (other, inode) = self.pick_other_file(name)?;
        fs::rename(self.root.join(&other), self.root.join(name))?;
        self.names.remove(&other);
        self.names.insert(name.into(), inode);
        Ok(format!("rename {other} to {name}"))
    }

    fn change_mode(&mut self, name: &str) -> io::Result<String> {
        let mode = 0o600 | self.rng.u32(..8) << 3;
        fs::set_permissions(self.root.join(name), fs::Permissions::from_mode(mode))?;
        Ok(format!("chmod {mode:o} {name}"))
    }

    fn rename_directory(&mut self) -> io::Result<String> {
        let index = self.rng.usize(..3);
        let old = self.directories[index];
        let new = self.directories[3];
        fs::rename(self.root.join(old), self.root.join(new))?;
        self.directories.swap(index, 3);
        self.former_directories[index].push(old);
        let moved = Vec::from_iter(self.names.extract_if(.., |name, _| name.starts_with(old)));
        for (name, inode) in moved {
            self.names.insert(name.replacen(old, new, 1), inode);
        }
        Ok(format!("rename {old} to {new}"))
    }
}
