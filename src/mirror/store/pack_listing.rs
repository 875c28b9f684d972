//! Lists the packs of the hosts, and their deletion marks.

use std::collections::{HashMap, HashSet};

use super::connection::{HostConnection, query_hosts};
use super::handle::Store;
use crate::mirror::backend::{Folder, Object};
use crate::mirror::error::Result;
use crate::mirror::format::lease::parse_mark_name;
use crate::mirror::format::pack::{PackInfo, is_pack_name};

#[derive(Clone)]
pub(crate) struct ListedPack {
    pub(crate) object: Object,
    pub(crate) info: PackInfo,
    pub(crate) is_marked_for_deletion: bool,
}

/// The deletion marks of some hosts. A mark on any host applies, because a full host may be unable
/// to store its own.
pub(crate) struct DeletionMarks {
    /// For each host, the names of its marks and timestamps.
    pub(crate) names_by_host: Vec<Result<Vec<String>>>,
    marked_packs: HashSet<String>,
    /// For each pack with a timestamp, the earliest one.
    mark_seconds: HashMap<String, i64>,
}

impl DeletionMarks {
    pub(crate) fn list(hosts: &[&HostConnection]) -> Self {
        let names_by_host = query_hosts(hosts, |host| -> Result<Vec<String>> {
            let names = host.list(Folder::Doomed)?.into_iter().map(|mark| mark.name);
            Ok(names
                .filter(|name| parse_mark_name(name).is_some())
                .collect())
        });
        let mut marked_packs = HashSet::new();
        let mut mark_seconds = HashMap::new();
        let names = names_by_host.iter().flatten().flatten();
        for (pack_name, seconds) in names.filter_map(|name| parse_mark_name(name)) {
            if let Some(seconds) = seconds {
                let earliest = mark_seconds.entry(pack_name.into()).or_insert(seconds);
                *earliest = seconds.min(*earliest);
            } else {
                marked_packs.insert(pack_name.into());
            }
        }
        Self {
            names_by_host,
            marked_packs,
            mark_seconds,
        }
    }

    /// A time at which the pack `name` was already marked, if one was recorded.
    pub(crate) fn get_mark_seconds(&self, name: &str) -> Option<i64> {
        self.mark_seconds.get(name).copied()
    }

    /// Lists the packs of the same `hosts`, sorted by name.
    ///
    /// All marks are listed before any pack, because a mark is deleted only after its pack.
    pub(crate) fn list_packs(&self, hosts: &[&HostConnection]) -> Vec<Result<Vec<ListedPack>>> {
        let listings = query_hosts(hosts, |host| host.list(Folder::Packs));
        let convert_listing = |(listing, marks): (Result<Vec<Object>>, &Result<Vec<String>>)| {
            marks.as_ref().map_err(Clone::clone)?;
            let mut objects = listing?;
            objects.sort();
            let packs = objects.into_iter().filter_map(|object| {
                Some(ListedPack {
                    info: PackInfo::from_name(&object.name)?,
                    is_marked_for_deletion: self.marked_packs.contains(&object.name),
                    object,
                })
            });
            Ok(packs.collect())
        };
        listings
            .into_iter()
            .zip(&self.names_by_host)
            .map(convert_listing)
            .collect()
    }
}

/// The packs of each host of `store`.
pub(super) fn list_all_packs(store: &Store) -> Vec<Result<Vec<ListedPack>>> {
    let hosts = Vec::from_iter(&store.hosts);
    DeletionMarks::list(&hosts).list_packs(&hosts)
}

/// The names of the packs on all reachable hosts.
pub(crate) fn list_pack_names(store: &Store) -> HashSet<String> {
    let listings = query_hosts(&Vec::from_iter(&store.hosts), |host| {
        host.list(Folder::Packs)
    });
    let names = listings
        .into_iter()
        .flatten()
        .flatten()
        .map(|object| object.name);
    names.filter(|name| is_pack_name(name)).collect()
}
