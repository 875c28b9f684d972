//! Selects the parts of the old and the new data that are worth a transform: those that are valid,
//! and that the other side does not have too.

use std::collections::HashSet;
use std::ops::Range;

use flate2::bufread::GzDecoder;
use twox_hash::XxHash3_64;

use super::container::{GZIP_MAGIC, MIN_PART_LEN, Part, PartKind};
use super::inflate::{Inflater, StreamLengths};
use super::layer::{Layer, MAX_STREAM_COUNT};
use crate::fs::RandomAccessInput;

/// The CRC and the length that follow the stream of a gzip member.
const GZIP_TRAILER_LEN: usize = 8;

/// Removes the items of each side whose bytes the other side has too, as a plain copy is cheaper
/// than any transform. A hash collision only costs size.
pub(super) fn remove_unchanged<T>(
    mut sides: [(&[u8], &mut Vec<T>); 2],
    get_range: impl Fn(&T) -> Range<usize>,
) {
    let lengths = sides.each_ref().map(|(_, items)| {
        let lengths = items.iter().map(|item| get_range(item).len());
        lengths.collect::<HashSet<_>>()
    });
    let hashes = sides.each_ref().map(|(data, items)| {
        let hash_item = |item| {
            let bytes = &data[get_range(item)];
            let has_counterpart = lengths.iter().all(|side| side.contains(&bytes.len()));
            has_counterpart.then(|| XxHash3_64::oneshot(bytes))
        };
        items.iter().map(hash_item).collect::<Vec<_>>()
    });
    for (index, (_, items)) in sides.iter_mut().enumerate() {
        let other_hashes: HashSet<_> = hashes[1 - index].iter().flatten().collect();
        let mut own_hashes = hashes[index].iter();
        items.retain(|_| {
            let hash = own_hashes.next().and_then(Option::as_ref);
            !hash.is_some_and(|hash| other_hashes.contains(hash))
        });
    }
}

/// A valid deflate stream.
pub(super) struct FoundStream {
    offset: usize,
    lengths: StreamLengths,
}

impl FoundStream {
    pub(super) fn range(&self) -> Range<usize> {
        self.offset..self.offset + self.lengths.compressed_len as usize
    }
}

/// Returns the layer that consists of `streams` in data of `len` bytes.
pub(super) fn create_layer(len: usize, streams: &[FoundStream]) -> Layer {
    let mut layer = Layer::new(len as u64);
    for stream in streams.iter().take(MAX_STREAM_COUNT as usize) {
        layer.push_stream(stream.offset as u64, stream.lengths);
    }
    layer
}

/// Returns the valid streams in `parts` of `data`. It stops once it has decompressed
/// `max_plain_len` bytes, so the rest of a decompression bomb stays plain bytes.
pub(super) fn find_streams(data: &[u8], parts: &[Part], max_plain_len: u64) -> Vec<FoundStream> {
    let mut finder = StreamFinder {
        data,
        inflater: Inflater::new(),
        remaining_plain_len: max_plain_len,
        streams: Vec::new(),
    };
    for Part { kind, range } in parts {
        match kind {
            PartKind::Deflate => drop(finder.add_stream(range.clone())),
            PartKind::Gzip => finder.add_gzip_members(range.clone()),
            PartKind::Executable => {}
        }
    }
    finder.streams
}

struct StreamFinder<'a> {
    data: &'a [u8],
    inflater: Inflater,
    remaining_plain_len: u64,
    streams: Vec<FoundStream>,
}

impl StreamFinder<'_> {
    /// Adds the stream at the start of `range` if it is valid, and returns its end.
    fn add_stream(&mut self, range: Range<usize>) -> Option<usize> {
        let limit = Some(self.remaining_plain_len).filter(|&limit| limit > 0)?;
        let input = RandomAccessInput::from_bytes(&self.data[range.clone()]);
        let result = (self.inflater).inflate(&input, 0..input.len(), limit, |_| Ok(()));
        self.remaining_plain_len = limit.saturating_sub(self.inflater.output_len());
        let stream = FoundStream {
            offset: range.start,
            lengths: result.ok()??,
        };
        let range = stream.range();
        if range.len() >= MIN_PART_LEN {
            self.streams.push(stream);
        }
        Some(range.end)
    }

    fn add_gzip_members(&mut self, mut range: Range<usize>) {
        while let Some(member) = self.data.get(range.clone())
            && member.starts_with(GZIP_MAGIC)
            && let decoder = GzDecoder::new(member)
            && decoder.header().is_some()
            && let Some(end) = self.add_stream(range.end - decoder.get_ref().len()..range.end)
        {
            range.start = end + GZIP_TRAILER_LEN;
        }
    }
}
