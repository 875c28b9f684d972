//! Reads small parts of many objects with few requests, through the hosts' index objects.

use std::sync::OnceLock;

use super::connection::HostConnection;
use super::handle::Store;
use crate::concurrency::map_concurrently;
use crate::mirror::backend::{Folder, Object, Span};
use crate::mirror::error::Result;
use crate::mirror::format::codec::Codec;
use crate::mirror::format::index_object::{
    TableEntry, compute_part_checksum, decode_table, parse_table_len,
};

/// Two cached parts with a gap of up to this length are read as one span.
const MAX_GAP_LEN: u64 = 8 << 10;
const MAX_RUN_LEN: u64 = 4 << 20;
/// The shortest index objects of a remote host, up to this total length, are read together with
/// their tables. They hold the latest versions, whose parts would take several round trips.
const MAX_PRELOADED_LEN: u64 = 256 << 10;

/// The tables of the hosts' index objects. Each host's are read when they are first needed.
#[derive(Default)]
pub(crate) struct ObjectCache {
    /// By host index. It is empty if the cache is bypassed.
    tables: Vec<OnceLock<HostTable>>,
}

/// What one host's index objects contain.
#[derive(Default)]
pub(super) struct HostTable {
    /// It includes the objects whose tables are corrupt.
    pub(super) objects: Vec<Object>,
    /// Sorted by folder and name.
    pub(super) parts: Vec<CachedPart>,
    /// By object index: the whole object, if it was read together with its table.
    preloaded_objects: Vec<Option<Vec<u8>>>,
}

pub(super) struct CachedPart {
    pub(super) entry: TableEntry,
    /// An index into [`HostTable::objects`].
    pub(super) object_index: usize,
    /// The position of the part in that object.
    offset: u64,
    checksum: u64,
}

/// The position in an index object of a requested span.
struct Location {
    object_index: usize,
    start: u64,
    end: u64,
    span_index: usize,
    /// Present if the span is a whole part. Other spans hold blocks, which have IDs.
    checksum: Option<u64>,
}

impl ObjectCache {
    pub(crate) fn new(store: &Store) -> Self {
        Self {
            tables: store.hosts.iter().map(|_| OnceLock::new()).collect(),
        }
    }

    /// A cache that reads every span from its own object.
    pub(crate) fn bypassed() -> Self {
        Self::default()
    }

    /// Reads the tables of the remote hosts ahead of their first use.
    pub(super) fn load_remote_tables(&self, store: &Store) {
        let host_indices = store.select_hosts(|host| !host.is_local());
        map_concurrently(&host_indices, |&host_index| {
            self.get_table(store, host_index);
        });
    }

    pub(super) fn get_table(&self, store: &Store, host_index: usize) -> Option<&HostTable> {
        let read_table = || HostTable::read(&store.hosts[host_index], store.codec());
        let table = self.tables.get(host_index)?;
        Some(table.get_or_init(|| read_table().unwrap_or_default()))
    }

    /// Calls `accept` with the index and the bytes of each readable one of `spans`, in any order. If
    /// it rejects a cached copy by returning false, it is called again with the original.
    pub(super) fn read_spans(
        &self,
        store: &Store,
        host_index: usize,
        folder: Folder,
        spans: &[Span],
        mut accept: impl FnMut(usize, &[u8]) -> bool,
    ) -> Result<()> {
        let host = &store.hosts[host_index];
        let mut is_accepted = vec![false; spans.len()];
        if !spans.is_empty()
            && let Some(table) = self.get_table(store, host_index)
        {
            table.read_cached_spans(host, folder, spans, |span_index, bytes| {
                is_accepted[span_index] = accept(span_index, bytes);
            })?;
        }
        let span_indices = Vec::from_iter((0..spans.len()).filter(|&index| !is_accepted[index]));
        let remaining_spans =
            Vec::from_iter(span_indices.iter().map(|&index| spans[index].clone()));
        host.read_in_batches(folder, &remaining_spans, |position, bytes| {
            accept(span_indices[position], bytes);
        })
    }
}

impl CachedPart {
    fn sort_key(&self) -> (u8, &str) {
        (self.entry.folder as u8, &self.entry.span.name)
    }
}

impl HostTable {
    fn read(host: &HostConnection, codec: &Codec) -> Result<Self> {
        let mut objects = host.list(Folder::Index)?;
        objects.sort_by_key(|object| object.len);
        let (objects, table_lens): (Vec<Object>, Vec<u64>) = objects
            .into_iter()
            .filter_map(|object| parse_table_len(&object.name).map(|len| (object, len)))
            .unzip();
        let mut preload_budget = if host.is_local() {
            0
        } else {
            MAX_PRELOADED_LEN
        };
        let spans = Vec::from_iter(objects.iter().zip(&table_lens).map(|(object, &table_len)| {
            let mut len = table_len;
            if (table_len..=preload_budget).contains(&object.len) {
                len = object.len;
                preload_budget -= len;
            }
            Span {
                name: object.name.clone(),
                range: 0..len,
            }
        }));
        let mut parts = Vec::new();
        let mut preloaded_objects = vec![None; objects.len()];
        host.read_in_batches(Folder::Index, &spans, |object_index, bytes| {
            let object = &objects[object_index];
            let (table, content) = bytes.split_at(table_lens[object_index] as usize);
            if !content.is_empty() {
                preloaded_objects[object_index] = Some(bytes.to_vec());
            }
            let mut offset = table.len() as u64;
            for (entry, checksum) in decode_table(codec, &object.name, table).unwrap_or_default() {
                let end = offset.saturating_add(entry.span.len());
                if end <= object.len {
                    parts.push(CachedPart {
                        entry,
                        object_index,
                        offset,
                        checksum,
                    });
                }
                offset = end;
            }
        })?;
        parts.sort_by(|a, b| a.sort_key().cmp(&b.sort_key()));
        Ok(Self {
            objects,
            parts,
            preloaded_objects,
        })
    }

    /// The index of a part that contains `span`.
    pub(super) fn find_part(&self, folder: Folder, span: &Span) -> Option<usize> {
        let key = (folder as u8, &*span.name);
        let first_index = self.parts.partition_point(|part| part.sort_key() < key);
        (first_index..self.parts.len())
            .take_while(|&index| self.parts[index].sort_key() == key)
            .find(|&index| {
                let cached_range = &self.parts[index].entry.span.range;
                cached_range.start <= span.range.start && span.range.end <= cached_range.end
            })
    }

    fn read_cached_spans(
        &self,
        host: &HostConnection,
        folder: Folder,
        spans: &[Span],
        mut on_read: impl FnMut(usize, &[u8]),
    ) -> Result<()> {
        let locate_span = |(span_index, span): (usize, &Span)| {
            let part = &self.parts[self.find_part(folder, span)?];
            let start = part.offset + (span.range.start - part.entry.span.range.start);
            Some(Location {
                object_index: part.object_index,
                start,
                end: start + span.len(),
                span_index,
                checksum: (span.range == part.entry.span.range).then_some(part.checksum),
            })
        };
        let mut deliver_span = |location: &Location, bytes: &[u8]| {
            if location
                .checksum
                .is_none_or(|checksum| checksum == compute_part_checksum(bytes))
            {
                on_read(location.span_index, bytes);
            }
        };
        let mut locations = Vec::from_iter(spans.iter().enumerate().filter_map(locate_span));
        locations.retain(|location| {
            let Some(object) = &self.preloaded_objects[location.object_index] else {
                return true;
            };
            deliver_span(
                location,
                &object[location.start as usize..location.end as usize],
            );
            false
        });
        locations.sort_unstable_by_key(|location| (location.object_index, location.start));
        let runs = Vec::from_iter(locations.chunk_by(|a, b| {
            a.object_index == b.object_index
                && (a.end..=a.end + MAX_GAP_LEN).contains(&b.start)
                && a.start / MAX_RUN_LEN == b.start / MAX_RUN_LEN
        }));
        let run_spans = runs.iter().map(|run| Span {
            name: self.objects[run[0].object_index].name.clone(),
            range: run[0].start..run[run.len() - 1].end,
        });
        host.read_in_batches(
            Folder::Index,
            &Vec::from_iter(run_spans),
            |run_index, bytes| {
                let run = runs[run_index];
                for location in run {
                    let start = (location.start - run[0].start) as usize;
                    let len = (location.end - location.start) as usize;
                    deliver_span(location, &bytes[start..][..len]);
                }
            },
        )
    }
}
