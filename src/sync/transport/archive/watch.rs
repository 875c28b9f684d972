//! Finds the directories that a listing has missed because they were renamed or removed during it.
//!
//! The walk reports a name that vanishes, but not whether it was a directory. It cannot notice a
//! directory that moves from the unread part of the tree into the part that it has read.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use foldhash::{HashMap, HashSet};
use rustix::fs::{Dir, FileType};

use super::metadata_reader::may_have_changed_since;
use crate::concurrency::lock_mutex;
use crate::fs::{
    DirectoryRef, InodeId, Kind, NameList, Node, Status, Time, is_temp_name, split_path,
};
use crate::sync::event::Event;
use crate::sync::filter::{Filter, PathKind};

/// Records the directories that a walk enters, and the paths that vanish.
pub(crate) struct DirectoryWatch {
    start_time: Time,
    one_file_system: bool,
    visits: Mutex<Vec<Visit>>,
    /// The devices on which a directory's link count includes its subdirectories.
    link_counting_devices: Mutex<HashSet<u64>>,
    vanished_paths: Mutex<Vec<Vec<u8>>>,
}

/// The state of a directory just before the walk read it.
struct Visit {
    directory: Arc<DirectoryRef>,
    identity: InodeId,
    change_time: Time,
    filter: Filter,
    /// Whether the walk stays on the directory's device.
    one_file_system: bool,
    subdirectories: Subdirectories,
}

enum Subdirectories {
    /// From the link count, which saves reading the directory twice.
    Count(usize),
    Names(NameList),
}

impl Visit {
    /// The current status of the directory, or `None` if its path no longer refers to it.
    fn read_status(&self) -> Option<Status> {
        // One call for the whole path is fastest, but a path may be too long for it.
        let status = rustix::fs::stat(self.directory.format_path(b"."))
            .map(Status::from)
            .or_else(|_| self.directory.open().and_then(Status::from_fd));
        status
            .ok()
            .filter(|status| status.inode_id == self.identity)
    }

    /// Returns true if the walk skips the subdirectory `name` of `parent`, which has `filter` and is
    /// at or below this directory.
    fn skips(&self, parent: &DirectoryRef, filter: &Filter, name: &[u8]) -> bool {
        let is_on_other_device = || {
            let status = parent
                .open()
                .and_then(|handle| Node::Entry(handle.as_fd(), name).read_status());
            status.is_ok_and(|status| status.inode_id.device != self.identity.device)
        };
        is_temp_name(name)
            || filter.is_excluded(name, PathKind::Directory)
            || self.one_file_system && is_on_other_device()
    }
}

impl DirectoryWatch {
    /// With `one_file_system`, the walk is not expected to enter mount points.
    pub(crate) fn new(one_file_system: bool) -> Self {
        Self {
            start_time: Time::now(),
            one_file_system,
            visits: Mutex::default(),
            link_counting_devices: Mutex::default(),
            vanished_paths: Mutex::default(),
        }
    }

    /// Records that the walk is about to read `directory`, which has `status` and `filter`.
    pub(in crate::sync) fn record_visit(
        &self,
        directory: &Arc<DirectoryRef>,
        status: &Status,
        filter: &Filter,
    ) {
        let device = status.inode_id.device;
        let mut link_counting_devices = lock_mutex(&self.link_counting_devices);
        if status.link_count > 2 {
            link_counting_devices.insert(device);
        }
        let subdirectories = if status.link_count >= 2 && link_counting_devices.contains(&device) {
            Subdirectories::Count(status.link_count as usize - 2)
        } else {
            // The walk reports a directory that cannot be read.
            Subdirectories::Names(list_subdirectories(directory).unwrap_or_default())
        };
        lock_mutex(&self.visits).push(Visit {
            directory: Arc::clone(directory),
            identity: status.inode_id,
            change_time: status.ctime,
            filter: filter.clone(),
            one_file_system: self.one_file_system,
            subdirectories,
        });
    }

    /// Records `event` if it reports a vanished path.
    pub(crate) fn record_event(&self, event: &Event) {
        if let Event::Problem(problem) = event
            && problem.has_vanished
        {
            lock_mutex(&self.vanished_paths).push(problem.path.clone());
        }
    }

    /// The paths of the missed directories or their parents, in order. Call it after all files are
    /// read.
    pub(crate) fn find_missed_directories(self) -> Vec<Vec<u8>> {
        let visits = self
            .visits
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        let mut missed = find_vanished_directories(&visits, &lock_mutex(&self.vanished_paths));
        let visits_by_identity: HashMap<InodeId, &Visit> =
            visits.iter().map(|visit| (visit.identity, visit)).collect();
        // A scan can miss a directory that moves during it, so a changing tree is scanned twice.
        for _ in 0..2 {
            let mut is_unchanged = true;
            for visit in &visits {
                match visit.read_status() {
                    Some(status)
                        if status.ctime == visit.change_time
                            && !may_have_changed_since(&status, self.start_time) =>
                    {
                        continue;
                    }
                    Some(_) => missed.extend(find_unvisited_directories(
                        visit,
                        &visits_by_identity,
                        self.start_time,
                    )),
                    None => {}
                }
                is_unchanged = false;
            }
            if is_unchanged {
                break;
            }
        }
        missed.into_iter().collect()
    }
}

/// The visited directories that have vanished along with some of `vanished_paths`, or have a
/// subdirectory among them.
fn find_vanished_directories(visits: &[Visit], vanished_paths: &[Vec<u8>]) -> BTreeSet<Vec<u8>> {
    let mut missed = BTreeSet::new();
    if vanished_paths.is_empty() {
        return missed;
    }
    let vanished: HashSet<&[u8]> = vanished_paths
        .iter()
        .map(|path| trim_slashes(path))
        .collect();
    let parents: HashSet<&[u8]> = vanished
        .iter()
        .map(|path| trim_slashes(split_path(path).0))
        .collect();
    let paths = Vec::from_iter(visits.iter().map(|visit| visit.directory.format_path(b"")));
    let mut entered_counts = HashMap::<&[u8], usize>::default();
    // The first path is the root.
    for path in paths.iter().skip(1) {
        *entered_counts
            .entry(trim_slashes(split_path(path).0))
            .or_default() += 1;
    }
    for (visit, path) in visits.iter().zip(&paths) {
        let path = trim_slashes(path);
        let has_lost_subdirectory = || match &visit.subdirectories {
            Subdirectories::Names(names) => names
                .iter()
                .any(|name| vanished.contains(&visit.directory.format_path(name)[..])),
            Subdirectories::Count(count) => {
                let names = list_subdirectories(&visit.directory).unwrap_or_default();
                let skipped = names
                    .iter()
                    .filter(|name| visit.skips(&visit.directory, &visit.filter, name));
                *count > skipped.count() + entered_counts.get(path).unwrap_or(&0)
            }
        };
        if vanished.contains(path)
            || parents.contains(path) && (visit.read_status().is_none() || has_lost_subdirectory())
        {
            missed.insert(visit.directory.format_path(b""));
        }
    }
    missed
}

/// The directories below `visit.directory` that are older than `start_time`, and that the walk
/// never entered.
fn find_unvisited_directories(
    visit: &Visit,
    visits: &HashMap<InodeId, &Visit>,
    start_time: Time,
) -> Vec<Vec<u8>> {
    let mut unvisited_paths = Vec::new();
    let mut pending = vec![(Arc::clone(&visit.directory), visit.filter.clone())];
    while let Some((parent, filter)) = pending.pop() {
        let _parent_handle = parent.open();
        for name in list_subdirectories(&parent).unwrap_or_default().iter() {
            if visit.skips(&parent, &filter, name) {
                continue;
            }
            let directory = parent.resolve_child(name);
            let Ok((identity, creation_time)) = read_identity_and_creation_time(&directory) else {
                continue;
            };
            let path = directory.format_path(b"");
            match visits.get(&identity) {
                // Its own visit covers it.
                Some(known) if known.directory.format_path(b"") == path => {}
                None if creation_time <= start_time.to_system_time() => unvisited_paths.push(path),
                // A directory that is new, or was renamed after its visit, may contain a missed
                // one.
                _ => pending.push((directory, filter.to_subdirectory(name))),
            }
        }
    }
    unvisited_paths
}

fn read_identity_and_creation_time(
    directory: &DirectoryRef,
) -> io::Result<(InodeId, Option<SystemTime>)> {
    let file = File::from(directory.open()?.as_fd().try_clone_to_owned()?);
    Ok((
        Status::from_fd(&file)?.inode_id,
        file.metadata()?.created().ok(),
    ))
}

fn list_subdirectories(directory: &DirectoryRef) -> io::Result<NameList> {
    let handle = directory.open()?;
    let mut names = NameList::default();
    for entry in Dir::read_from(&handle)? {
        let entry = entry?;
        let name = entry.file_name().to_bytes();
        let is_directory = match entry.file_type() {
            FileType::Unknown => (Node::Entry(handle.as_fd(), name).read_status())
                .is_ok_and(|status| status.kind == Kind::Directory),
            file_type => file_type == FileType::Directory,
        };
        if is_directory && !matches!(name, b"." | b"..") {
            names.push(name);
        }
    }
    Ok(names)
}

fn trim_slashes(mut path: &[u8]) -> &[u8] {
    while let [rest @ .., b'/'] = path {
        path = rest;
    }
    path
}
