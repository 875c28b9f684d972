//! Creates a recipe, and proves it segment by segment.

use rayon::prelude::*;

use super::model::Model;
use super::reader::{Segment, SegmentReader};
use super::record::Record;
use super::segment_coder::{Budget, History, RebuiltSegment, encode_segment, rebuild_segment};
use super::selection::{list_block_offsets, list_matches, select_model};
use crate::concurrency::get_thread_count;

/// A shorter plain text has only one segment.
const MIN_PARALLEL_LEN: usize = 1 << 20;

/// Returns the recipe of `stream`, which is exactly one raw deflate stream that inflates to
/// `plain`. Every segment is first rebuilt from its record, and compared with `stream`.
///
/// Returns `None` if the stream is invalid or beyond the limits of the format.
pub(crate) fn create_recipe(stream: &[u8], plain: &[u8]) -> Option<Vec<u8>> {
    let jobs = Jobs {
        plain,
        reader: Some(SegmentReader::new(stream, plain.len())),
        history: History::default(),
        selection: None,
    };
    let run_job = |job: Option<Job>| job?.create_record(stream, plain);
    let mut records: Vec<_> = if plain.len() > MIN_PARALLEL_LEN && get_thread_count() > 1 {
        jobs.par_bridge().map(run_job).collect::<Option<_>>()?
    } else {
        jobs.map(run_job).collect::<Option<_>>()?
    };
    records.sort_unstable_by_key(|(position, _)| *position);
    Some(records.into_iter().flat_map(|(_, record)| record).collect())
}

struct Job {
    segment: Segment,
    /// The history of the previous segment.
    history: History,
    model: Model,
    /// The code, if the selection of the model has produced it.
    code: Option<Vec<u8>>,
}

impl Job {
    /// Returns the position of the segment in `plain`, and its proven record.
    fn create_record(self, stream: &[u8], plain: &[u8]) -> Option<(usize, Vec<u8>)> {
        let Self {
            segment,
            history,
            model,
            code,
        } = self;
        let code = code.or_else(|| {
            encode_segment(plain, &segment, &history, &model, Budget::UNLIMITED).code
        })?;
        let start = segment.plain_range.start;
        let record = Record {
            plain_range: segment.plain_range.clone(),
            bit_offset: (segment.bit_range.start % 8) as u32,
            model,
            code: &code,
        };
        let mut bytes = Vec::new();
        record.write(plain.len(), &mut bytes);

        let parsed = Record::read(&mut &bytes[..], start..plain.len()).ok()?;
        let rebuilt = rebuild_segment(plain, &parsed, &history).ok()?;
        is_identical(rebuilt, &segment, stream).then_some((start, bytes))
    }
}

/// Returns whether `rebuilt` has exactly the bits of `segment` in `stream`.
fn is_identical(mut rebuilt: RebuiltSegment, segment: &Segment, stream: &[u8]) -> bool {
    let (start, end) = (segment.bit_range.start, segment.bit_range.end);
    let expected = &stream[(start / 8) as usize..end.div_ceil(8) as usize];
    if rebuilt.bit_len != end - start + start % 8 {
        return false;
    }
    rebuilt.bytes.truncate(expected.len());
    rebuilt.bytes[0] |= expected[0] & !(0xff << (start % 8));
    rebuilt.bytes[expected.len() - 1] |=
        expected[expected.len() - 1] & !(0xff >> (end.wrapping_neg() % 8));
    rebuilt.bytes == expected
}

/// Yields a job for each segment, and `None` in place of an invalid one.
struct Jobs<'a> {
    plain: &'a [u8],
    /// `None` after the last segment.
    reader: Option<SegmentReader<'a>>,
    history: History,
    /// The current model, and the number of matches in the segment that it was selected on.
    selection: Option<(Model, usize)>,
}

impl Jobs<'_> {
    fn create_job(&mut self, segment: Segment) -> Job {
        let range = &segment.plain_range;
        let history = std::mem::take(&mut self.history);
        if range.end < self.plain.len() {
            for (offset, block) in list_block_offsets(&segment) {
                (self.history).add_block(block, range.start + offset, range.end);
            }
        }
        // A segment with few matches says little about the compressor.
        let match_count = list_matches(&segment).count();
        let (model, code) = match self.selection {
            Some((model, evidence)) if match_count <= 2 * evidence => (model, None),
            _ => {
                let (model, code) = select_model(self.plain, &segment, &history);
                self.selection = Some((model, match_count));
                (model, code)
            }
        };
        Job {
            segment,
            history,
            model,
            code,
        }
    }
}

impl Iterator for Jobs<'_> {
    type Item = Option<Job>;

    fn next(&mut self) -> Option<Self::Item> {
        let segment = self.reader.as_mut()?.read_segment();
        self.reader
            .take_if(|reader| segment.is_none() || reader.is_finished());
        Some(segment.map(|segment| self.create_job(segment)))
    }
}
