//! Validates a tree delta, and estimates how many of its bytes belong to each file.

use std::ops::Range;
use std::path::PathBuf;

use super::manifest::{Change, ChangeCounts, FileSource, Manifest, StoredManifest};
use crate::api::{self, DeltaStats, inspect_decoded, inspect_file_delta};
use crate::delta::Op;
use crate::error::{Error, ErrorKind, FileKind, Result};
use crate::format::Decoder;
use crate::fs::Input;

/// The approximate compressed length of an operation's token, length and offset.
const OP_WEIGHT: u64 = 2;
/// The literals and differences of a file are compressed in pieces of this length.
const SAMPLE_LEN: usize = 1 << 20;
/// The limit on the total length of the reported paths, which a small manifest can make very long.
const MAX_PATH_BYTES: u64 = 1 << 30;

/// The content of a tree delta.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inspection {
    /// The number of paths with each kind of change.
    pub changes: ChangeCounts,
    /// The length of the whole delta, and how it describes the content that the old tree lacks.
    pub stats: DeltaStats,
    /// The part of the delta's length that describes names and metadata.
    pub manifest_len: u64,
    /// Every path that is added, changed or deleted, the most costly first.
    pub entries: Vec<EntryCost>,
}

/// One path of an [`Inspection`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EntryCost {
    /// Relative to the root of the tree.
    pub path: PathBuf,
    /// What happens at the path.
    pub change: Change,
    /// The length of the new file, if the delta carries its content.
    pub len: Option<u64>,
    /// The file that this one is a copy of or a hard link to.
    pub source: Option<PathBuf>,
    /// The file's share of the delta, in bytes. It is an estimate, as files are compressed together.
    pub cost: u64,
}

/// Reads and validates the tree delta `delta`.
pub fn inspect<'a>(delta: impl Into<Input<'a>>) -> Result<Inspection> {
    let mut source = delta.into().open("delta")?;
    let delta_len = source.len();
    let (stored, decoder) = StoredManifest::read(&mut source)?;
    inspect_content(&stored, decoder, delta_len, |_, _| Ok(()))
}

pub(crate) mod any_file {
    use super::*;

    /// The result of [`inspect_any_file`].
    pub enum AnyInspection {
        /// A signature, or the delta of a file.
        File(api::Inspection),
        /// The delta of a tree.
        Tree(Inspection),
    }

    /// Like [`crate::inspect`], but also accepts a tree delta.
    pub fn inspect_any_file(
        file: Input,
        visit: impl FnMut(u64, Op) -> Result<()>,
    ) -> Result<AnyInspection> {
        let mut source = file.open("file")?;
        let len = source.len();
        let mut decoder = Decoder::new(&mut source, FileKind::SignatureOrDelta)?;
        match StoredManifest::take(&mut decoder)? {
            Some(stored) => inspect_content(&stored, decoder, len, visit).map(AnyInspection::Tree),
            None => inspect_decoded(decoder, len, visit).map(AnyInspection::File),
        }
    }
}

fn inspect_content(
    stored: &StoredManifest,
    decoder: Decoder,
    delta_len: Option<u64>,
    mut visit: impl FnMut(u64, Op) -> Result<()>,
) -> Result<Inspection> {
    let manifest = &stored.manifest;
    let manifest_len = stored.origin.end;
    let mut estimator = CostEstimator::new(manifest);
    let inspection = inspect_file_delta(decoder, delta_len, |offset, new_range, op| {
        estimator.add_op(new_range, op);
        visit(offset, op)
    })?;
    let api::Inspection::Delta { stats, .. } = inspection else {
        unreachable!("`inspect_file_delta` returns a delta");
    };
    stored.check_payload_len(stats.tally.new_len())?;
    let costs = estimator.distribute_len(stats.delta_len - manifest_len);
    let mut entries = Vec::new();
    let mut path_bytes = 0;
    for (index, cost) in costs.into_iter().enumerate() {
        let Some(entry) = describe_entry(manifest, index, cost) else {
            continue;
        };
        let paths = [&entry.path].into_iter().chain(&entry.source);
        path_bytes += paths.map(|path| path.as_os_str().len() as u64).sum::<u64>();
        if path_bytes > MAX_PATH_BYTES {
            let error = Error::from(ErrorKind::TooLarge {
                limit: MAX_PATH_BYTES,
            });
            return Err(error.with_detail("it lists the path of every changed entry".into()));
        }
        entries.push(entry);
    }
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.cost));
    Ok(Inspection {
        changes: manifest.count_changes(),
        stats,
        manifest_len,
        entries,
    })
}

fn describe_entry(manifest: &Manifest, index: usize, cost: u64) -> Option<EntryCost> {
    let change = manifest.classify_change(index);
    let source = manifest.entries[index].source();
    (change != Change::Unchanged).then(|| EntryCost {
        path: manifest.paths.format_path(index),
        change,
        len: source.and_then(FileSource::payload_len),
        source: (source.and_then(FileSource::referenced_entry))
            .map(|index| manifest.paths.format_path(index)),
        cost,
    })
}

/// Weighs each file by its operations, and by what its own data compresses to.
struct CostEstimator {
    /// The entry index and the range in the new data of each file that is not empty.
    files: Vec<(usize, Range<u64>)>,
    /// By entry index.
    weights: Vec<u64>,
    /// The entry that `pending_bytes` belong to.
    pending_entry: usize,
    pending_bytes: Vec<u8>,
    compressor: zstd::bulk::Compressor<'static>,
}

impl CostEstimator {
    fn new(manifest: &Manifest) -> Self {
        let mut end = 0;
        let files = manifest.payload_files().filter(|&(_, len)| len > 0);
        let files = files.map(|(index, len)| {
            end += len;
            (index, end - len..end)
        });
        Self {
            files: files.collect(),
            weights: vec![0; manifest.entries.len()],
            pending_entry: 0,
            pending_bytes: Vec::new(),
            compressor: zstd::bulk::Compressor::default(),
        }
    }

    /// Divides `op` among the files that `new_range` overlaps. Within a compressed stream, that
    /// range may be empty.
    fn add_op(&mut self, new_range: Range<u64>, op: Op) {
        let bytes = match op {
            Op::Literal(bytes)
            | Op::Add {
                differences: bytes, ..
            } => bytes,
            Op::Copy { .. } | Op::Zeros(_) => &[],
        };
        let len = new_range.end.saturating_sub(new_range.start).max(1);
        let to_byte_offset = |offset: u64| {
            let distance = offset.saturating_sub(new_range.start).min(len);
            scale_value(bytes.len() as u64, distance, len) as usize
        };
        let first = (self.files).partition_point(|(_, range)| range.end <= new_range.start);
        for file_index in first..self.files.len() {
            let (entry_index, range) = self.files[file_index].clone();
            if file_index == first {
                self.weights[entry_index] += OP_WEIGHT;
            } else if range.start >= new_range.end {
                break;
            }
            if entry_index != self.pending_entry || self.pending_bytes.len() >= SAMPLE_LEN {
                self.weigh_pending_bytes();
                self.pending_entry = entry_index;
            }
            let part = &bytes[to_byte_offset(range.start)..to_byte_offset(range.end)];
            self.pending_bytes.extend_from_slice(part);
        }
    }

    fn weigh_pending_bytes(&mut self) {
        let bytes = &self.pending_bytes;
        if !bytes.is_empty() {
            let compressed = self.compressor.compress(bytes);
            let len = compressed.map_or(bytes.len(), |output| output.len().min(bytes.len()));
            self.weights[self.pending_entry] += len as u64;
            self.pending_bytes.clear();
        }
    }

    /// Returns each entry's share of `total_len`.
    fn distribute_len(mut self, total_len: u64) -> Vec<u64> {
        self.weigh_pending_bytes();
        let total_weight = self.weights.iter().sum::<u64>().max(1);
        let weights = self.weights.into_iter();
        Vec::from_iter(weights.map(|weight| scale_value(total_len, weight, total_weight)))
    }
}

fn scale_value(value: u64, numerator: u64, denominator: u64) -> u64 {
    (u128::from(value) * u128::from(numerator) / u128::from(denominator)) as u64
}
