//! The compression of the new file: a layer, with the recipes that rebuild its streams.

use std::convert::Infallible;
use std::ops::Range;

use super::deflate::{create_recipe, rebuild_stream};
use super::layer::{Layer, Stream};
use crate::concurrency::{Queue, Workers, split_into_batches};
use crate::error::Result;
use crate::format::fields::{read_bytes, read_varint, write_varint};
use crate::format::{DecodeError, SectionOrigin};
use crate::fs::{RandomAccessInput, SpooledBytes};

/// Small streams are processed in jobs of about this much plain text.
const JOB_LEN: u64 = 256 << 10;
/// A job with more compressed bytes is not buffered, but rebuilt on the calling thread.
const MAX_BUFFERED_LEN: u64 = 2 << 20;
/// Compression takes this many times as long as the work that `Workers::scope` expects per byte.
const WORK_PER_BYTE: u64 = 16;

pub(super) struct ReversibleLayer {
    pub(super) layer: Layer,
    /// One for each stream.
    recipes: Vec<Vec<u8>>,
}

impl ReversibleLayer {
    /// Expands those streams of `layer` in `input` that are proven to rebuild exactly. Returns
    /// `None` if there are none.
    pub(super) fn expand(layer: &Layer, data: &[u8]) -> Result<Option<(Self, SpooledBytes)>> {
        let input = RandomAccessInput::from_bytes(data);
        let mut expanded = layer.expand(&input)?;
        let mut result = Self {
            layer: Layer::new(layer.len),
            recipes: Vec::new(),
        };
        for (stream, recipe) in layer
            .streams
            .iter()
            .zip(create_recipes(layer, data, &expanded))
        {
            let offset = stream.compressed.start;
            if let Some(recipe) = recipe {
                result.layer.push_stream(offset, stream.lengths());
                result.recipes.push(recipe);
            } else {
                log::debug!("the deflate stream at offset {offset} cannot be rebuilt");
            }
        }
        if result.recipes.is_empty() {
            return Ok(None);
        }
        if result.recipes.len() < layer.streams.len() {
            drop(expanded);
            expanded = result.layer.expand(&input)?;
        }
        Ok(Some((result, expanded)))
    }

    /// Calls `emit` with the compressed form of `expanded`, which has the layer's expanded length.
    pub(super) fn compress(
        &self,
        expanded: &[u8],
        origin: &SectionOrigin,
        emit: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let streams = &self.layer.streams;
        // Emits the streams at `indices`, and the bytes between them.
        let compress_batch =
            |indices: Range<usize>, emit: &mut dyn FnMut(&[u8]) -> Result<()>| -> Result<()> {
                for index in indices {
                    let start = streams[..index].last().map_or(0, |stream| stream.plain.end);
                    emit(get_slice(expanded, &(start..streams[index].plain.start)))?;
                    rebuild_exactly(&streams[index], expanded, &self.recipes[index], emit)?
                        .map_err(|error| origin.create_damaged_error(error))?;
                }
                Ok(())
            };
        Workers::scope(Some(estimate_work(&self.layer)), |workers| {
            let mut queue = Queue::<Result<Vec<u8>>>::new(workers, MAX_BUFFERED_LEN as usize);
            for indices in split_into_jobs(streams) {
                let previous = streams[..indices.start].last();
                let start = previous.map_or(0, |stream| stream.compressed.end);
                if streams[indices.end - 1].compressed.end - start > MAX_BUFFERED_LEN {
                    while let Some(bytes) = queue.pop() {
                        emit(&bytes?)?;
                    }
                    compress_batch(indices, emit)?;
                    continue;
                }
                queue.push(move || {
                    let mut output = Vec::new();
                    compress_batch(indices, &mut |bytes| {
                        output.extend_from_slice(bytes);
                        Ok(())
                    })?;
                    Ok(output)
                });
                if let Some(bytes) = queue.pop_if_full() {
                    emit(&bytes?)?;
                }
            }
            while let Some(bytes) = queue.pop() {
                emit(&bytes?)?;
            }
            let end = streams.last().map_or(0, |stream| stream.plain.end);
            emit(&expanded[end as usize..])
        })
    }

    pub(super) fn encode(&self, output: &mut Vec<u8>) {
        self.layer.encode(output);
        for recipe in &self.recipes {
            write_varint(output, recipe.len() as u64);
            output.extend_from_slice(recipe);
        }
    }

    /// Reads the recipes that follow `layer`.
    pub(super) fn decode(input: &mut &[u8], layer: Layer) -> Result<Self, DecodeError> {
        let read_recipe = |_| {
            let len = read_varint(input)?;
            Ok(read_bytes(input, len)?.to_vec())
        };
        let recipes = layer
            .streams
            .iter()
            .map(read_recipe)
            .collect::<Result<_, _>>()?;
        Ok(Self { layer, recipes })
    }
}

fn create_recipes(layer: &Layer, data: &[u8], expanded: &[u8]) -> Vec<Option<Vec<u8>>> {
    let create_for_stream = |stream: &Stream| {
        let plain = get_slice(expanded, &stream.plain);
        create_recipe(get_slice(data, &stream.compressed), plain)
    };
    let jobs = split_into_jobs(&layer.streams).map(|indices| {
        move || Vec::from_iter(layer.streams[indices].iter().map(create_for_stream))
    });
    let mut recipes = Vec::new();
    let Ok(()) = Workers::scope(Some(estimate_work(layer)), |workers| {
        Queue::new(workers, JOB_LEN as usize).run_jobs(jobs, |job_recipes| {
            recipes.extend(job_recipes);
            Ok::<_, Infallible>(())
        })
    });
    recipes
}

/// Rebuilds `stream`, and fails unless it has the recorded length.
fn rebuild_exactly(
    stream: &Stream,
    expanded: &[u8],
    recipe: &[u8],
    emit: &mut dyn FnMut(&[u8]) -> Result<()>,
) -> Result<Result<(), DecodeError>> {
    let expected_len = stream.lengths().compressed_len;
    let mut len = 0;
    let plain = get_slice(expanded, &stream.plain);
    let result = rebuild_stream(plain, recipe, expected_len, &mut |bytes| {
        len += bytes.len() as u64;
        emit(bytes)
    })?;
    if result.is_err() || len == expected_len {
        return Ok(result);
    }
    Ok(Err(DecodeError::new(
        "rebuilt deflate stream has the wrong length",
        format_args!("found {len}, expected {expected_len}"),
    )))
}

/// Returns the indices of the streams of each job.
fn split_into_jobs(streams: &[Stream]) -> impl Iterator<Item = Range<usize>> {
    let get_weight = |stream: &Stream| stream.lengths().plain_len;
    split_into_batches(streams, usize::MAX, JOB_LEN, get_weight).scan(0, |end, batch| {
        *end += batch.len();
        Some(*end - batch.len()..*end)
    })
}

fn estimate_work(layer: &Layer) -> u64 {
    let lengths = layer
        .streams
        .iter()
        .map(|stream| stream.lengths().plain_len);
    lengths.sum::<u64>().saturating_mul(WORK_PER_BYTE)
}

fn get_slice<'a>(data: &'a [u8], range: &Range<u64>) -> &'a [u8] {
    &data[range.start as usize..range.end as usize]
}
