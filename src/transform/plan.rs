//! The transforms of one delta: their encoding, and their application in patch.

use super::executable::Predictions;
use super::expansion::ReversibleLayer;
use super::layer::{Layer, MAX_LAYER_COUNT, get_plain_len_limit};
use crate::delta::Tally;
use crate::error::{ErrorKind, Result};
use crate::format::fields::{expect_empty, read_array, read_varint, write_varint};
use crate::format::{DecodeError, Section, SectionOrigin, check_range};
use crate::fs::{RandomAccessInput, Spool, SpooledBytes};
use crate::hash::digest::Fingerprint;

/// A longer file has no transforms, so that no sum of lengths can overflow.
pub(super) const MAX_TRANSFORMED_LEN: u64 = 1 << 48;

/// The number of parts that a delta transforms. All are 0 for a delta of format version 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransformCounts {
    /// The deflate streams of the old file that patch decompresses.
    pub old_streams: u64,
    /// The deflate streams of the new file that patch rebuilds.
    pub new_streams: u64,
    /// The executables whose addresses patch predicts.
    pub executables: u64,
}

pub(crate) struct Plan {
    pub(crate) old_len: u64,
    pub(crate) new_len: u64,
    /// Outermost first, as are `new_layers`.
    pub(super) old_layers: Vec<Layer>,
    pub(super) predictions: Predictions,
    pub(super) new_layers: Vec<ReversibleLayer>,
    /// Present if there are `new_layers`. Otherwise the inner delta has it.
    pub(crate) new_fingerprint: Option<Fingerprint>,
}

impl Plan {
    pub(crate) fn counts(&self) -> TransformCounts {
        let count_streams = |layer: &Layer| layer.streams.len() as u64;
        TransformCounts {
            old_streams: self.old_layers.iter().map(count_streams).sum(),
            new_streams: self.iter_new_layers().map(count_streams).sum(),
            executables: self.predictions.len() as u64,
        }
    }

    /// Returns the length of the data that the operations produce.
    pub(crate) fn expanded_new_len(&self) -> u64 {
        let innermost = self.iter_new_layers().next_back();
        innermost.map_or(self.new_len, Layer::expanded_len)
    }

    /// Converts an offset in the data that the operations produce to one in the new file.
    pub(crate) fn to_new_offset(&self, offset: u64) -> u64 {
        let layers = self.iter_new_layers().rev();
        layers.fold(offset, |offset, layer| layer.to_compressed_offset(offset))
    }

    /// Fails unless operations that produce `len` bytes fit the plan.
    pub(crate) fn check_expanded_len(&self, len: u64, origin: &SectionOrigin) -> Result<()> {
        let expected_len = self.expanded_new_len();
        if len == expected_len {
            return Ok(());
        }
        Err(origin.create_damaged_error(DecodeError::new(
            "total length of the operations does not match the transforms",
            format_args!("found {len}, expected {expected_len}"),
        )))
    }

    /// Adds the rebuilt streams to `tally`, which has counted the operations.
    pub(crate) fn add_compression(&self, tally: &mut Tally) {
        for stream in self.iter_new_layers().flat_map(|layer| &layer.streams) {
            tally.decompressed += stream.lengths().plain_len;
            tally.recompressed += stream.lengths().compressed_len;
        }
    }

    /// Returns the data that the operations read, or `None` if that is `old` itself.
    pub(crate) fn build_basis(&self, old: &RandomAccessInput) -> Result<Option<SpooledBytes>> {
        if old.len() < self.old_len {
            return Err(old.make_error(ErrorKind::OldFileTooShort {
                old_len: old.len(),
                offset: 0,
                len: self.old_len,
            }));
        }
        let mut basis: Option<SpooledBytes> = None;
        for layer in &self.old_layers {
            basis = Some(match basis {
                Some(bytes) => layer.expand(&old.derive_input(&bytes))?,
                None => layer.expand(old)?,
            });
        }
        self.apply_predictions(old, basis)
    }

    /// `expanded` is the result of the old layers, if there are any.
    pub(super) fn apply_predictions(
        &self,
        old: &RandomAccessInput,
        expanded: Option<SpooledBytes>,
    ) -> Result<Option<SpooledBytes>> {
        if self.predictions.is_empty() {
            return Ok(expanded);
        }
        let mut basis = expanded.map_or_else(|| Layer::new(self.old_len).expand(old), Ok)?;
        self.predictions.apply(&mut basis);
        Ok(Some(basis))
    }

    /// Calls `emit` with the new file, given the `expanded` data that the operations produced.
    pub(crate) fn compress_new_file(
        &self,
        mut expanded: SpooledBytes,
        origin: &SectionOrigin,
        emit: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let Some((outermost, inner_layers)) = self.new_layers.split_first() else {
            return emit(&expanded);
        };
        for inner in inner_layers.iter().rev() {
            let mut spool = Spool::new(inner.layer.len)?;
            inner.compress(&expanded, origin, &mut |bytes| spool.append(bytes))?;
            expanded = spool.finish()?;
        }
        outermost.compress(&expanded, origin, emit)
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut output = Vec::new();
        write_varint(&mut output, self.old_len);
        write_varint(&mut output, self.old_layers.len() as u64);
        for layer in &self.old_layers {
            layer.encode(&mut output);
        }
        self.predictions.encode(&mut output);
        write_varint(&mut output, self.new_len);
        write_varint(&mut output, self.new_layers.len() as u64);
        for layer in &self.new_layers {
            layer.encode(&mut output);
        }
        if let Some(fingerprint) = self.new_fingerprint {
            output.extend(fingerprint.digest);
        }
        output
    }

    /// Parses a section of transforms, and returns it with its location for later errors.
    pub(crate) fn decode(section: Section) -> Result<(Self, SectionOrigin)> {
        match Self::decode_bytes(&mut &section.bytes[..]) {
            Ok(plan) => Ok((plan, section.origin)),
            Err(error) => Err(section.origin.create_damaged_error(error)),
        }
    }

    fn decode_bytes(input: &mut &[u8]) -> Result<Self, DecodeError> {
        let (old_len, old_layers) = decode_layers(input, |_, layer| Ok(layer))?;
        let basis_len = old_layers.last().map_or(old_len, Layer::expanded_len);
        let basis_len = check_range(basis_len, 0..=usize::MAX as u64, "old file is too long")?;
        let predictions = Predictions::decode(input, basis_len as usize)?;
        let (new_len, new_layers) = decode_layers(input, ReversibleLayer::decode)?;
        let new_fingerprint = (!new_layers.is_empty())
            .then(|| read_array(input))
            .transpose()?
            .map(|digest| Fingerprint {
                len: new_len,
                digest,
            });
        expect_empty(input)?;
        Ok(Self {
            old_len,
            new_len,
            old_layers,
            predictions,
            new_layers,
            new_fingerprint,
        })
    }

    fn iter_new_layers(&self) -> impl DoubleEndedIterator<Item = &Layer> {
        self.new_layers.iter().map(|reversible| &reversible.layer)
    }
}

/// Reads the length of a file and its layers. `decode_rest` reads what follows each layer.
fn decode_layers<T>(
    input: &mut &[u8],
    decode_rest: impl Fn(&mut &[u8], Layer) -> Result<T, DecodeError>,
) -> Result<(u64, Vec<T>), DecodeError> {
    let file_len = read_varint(input)?;
    check_range(
        file_len,
        0..=MAX_TRANSFORMED_LEN,
        "file is too long for transforms",
    )?;
    let layer_count = read_varint(input)?;
    check_range(
        layer_count,
        0..=MAX_LAYER_COUNT as u64,
        "too many layers of compression",
    )?;
    let mut len = file_len;
    let mut layers = Vec::new();
    for _ in 0..layer_count {
        let layer = Layer::decode(input, len, get_plain_len_limit(file_len))?;
        len = layer.expanded_len();
        layers.push(decode_rest(input, layer)?);
    }
    Ok((file_len, layers))
}
