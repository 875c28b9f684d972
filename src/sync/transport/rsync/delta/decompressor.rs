//! Decompresses chunks of literal data.

use std::fmt::Display;
use std::io::{self, Read};

use flate2::{FlushDecompress, Status};
use zstd::zstd_safe::{self, DCtx, InBuffer, OutBuffer};

use super::compression::{CompressionKind, DEFLATE_FLUSH_TRAILER, split_history};
use super::input::violation_error;

pub(super) struct Decompressor {
    codec: Codec,
    chunk: Vec<u8>,
    /// The number of bytes of `chunk` that the codec has consumed.
    consumed_len: usize,
    /// Whether `decompress` may yield more bytes without another chunk.
    has_output: bool,
    /// Whether a deflate chunk has arrived since the last flush trailer.
    needs_trailer: bool,
}

enum Codec {
    /// zstd refuses a window of more than 128 MiB, which bounds its memory.
    Zstd(DCtx<'static>),
    Lz4,
    Deflate(flate2::Decompress),
}

impl Decompressor {
    /// Returns `None` for the uncompressed format.
    pub(super) fn new(kind: CompressionKind) -> Option<Self> {
        let codec = match kind {
            CompressionKind::None => return None,
            CompressionKind::Zstd => Codec::Zstd(DCtx::create()),
            CompressionKind::Lz4 => Codec::Lz4,
            CompressionKind::Zlib | CompressionKind::Zlibx => {
                Codec::Deflate(flate2::Decompress::new(false))
            }
        };
        Some(Self {
            codec,
            chunk: Vec::new(),
            consumed_len: 0,
            has_output: false,
            needs_trailer: false,
        })
    }

    /// Reads the next chunk, which has `len` bytes. `decompress` must have returned 0.
    pub(super) fn read_chunk(&mut self, reader: &mut impl Read, len: usize) -> io::Result<()> {
        self.chunk.resize(len, 0);
        reader.read_exact(&mut self.chunk)?;
        self.consumed_len = 0;
        self.has_output = true;
        self.needs_trailer = matches!(self.codec, Codec::Deflate(_));
        Ok(())
    }

    /// Ends a sequence of chunks. `decompress` must have returned 0.
    pub(super) fn finish_literal(&mut self) -> io::Result<()> {
        if !self.needs_trailer {
            return Ok(());
        }
        self.read_chunk(&mut &DEFLATE_FLUSH_TRAILER[..], DEFLATE_FLUSH_TRAILER.len())?;
        self.needs_trailer = false;
        // At a flush point, the trailer only completes an empty block.
        if self.decompress(&mut [0])? > 0 {
            return Err(corruption_error(
                "deflate",
                "the data does not end with a flush",
            ));
        }
        Ok(())
    }

    /// Decompresses into `output` and returns the length, which is 0 once the chunk is exhausted.
    pub(super) fn decompress(&mut self, output: &mut [u8]) -> io::Result<usize> {
        while self.has_output {
            let input = &self.chunk[self.consumed_len..];
            let (input_len, output_len) = self.codec.decompress(input, output)?;
            self.consumed_len += input_len;
            let may_hold_output = output_len == output.len() && !matches!(self.codec, Codec::Lz4);
            self.has_output = input_len < input.len() || may_hold_output;
            if output_len > 0 {
                return Ok(output_len);
            }
        }
        Ok(0)
    }

    pub(super) fn add_matched_block(&mut self, block: &[u8], version: u8) -> io::Result<()> {
        if let Codec::Deflate(stream) = &mut self.codec {
            for slice in split_history(block, version) {
                (stream.set_dictionary(slice))
                    .map_err(|cause| corruption_error("deflate", cause))?;
            }
        }
        Ok(())
    }

    /// Prepares for the next file.
    pub(super) fn finish_file(&mut self) {
        if let Codec::Deflate(stream) = &mut self.codec {
            stream.reset(false);
        }
    }
}

impl Codec {
    /// Returns the numbers of bytes consumed and produced. They are both 0 only for an empty
    /// `input`.
    fn decompress(&mut self, input: &[u8], output: &mut [u8]) -> io::Result<(usize, usize)> {
        match self {
            Self::Zstd(context) => {
                let mut input = InBuffer::around(input);
                let mut output = OutBuffer::around(output);
                context
                    .decompress_stream(&mut output, &mut input)
                    .map_err(|code| corruption_error("zstd", zstd_safe::get_error_name(code)))?;
                Ok((input.pos(), output.pos()))
            }
            Self::Lz4 => lz4_flex::block::decompress_into(input, output)
                .map(|output_len| (input.len(), output_len))
                .map_err(|cause| corruption_error("lz4", cause)),
            Self::Deflate(stream) => {
                let previous_in = stream.total_in();
                let previous_out = stream.total_out();
                let status = stream
                    .decompress(input, output, FlushDecompress::None)
                    .map_err(|cause| corruption_error("deflate", cause))?;
                if status == Status::StreamEnd {
                    return Err(corruption_error("deflate", "it contains a final block"));
                }
                let input_len = stream.total_in() - previous_in;
                Ok((
                    input_len as usize,
                    (stream.total_out() - previous_out) as usize,
                ))
            }
        }
    }
}

fn corruption_error(method: &str, cause: impl Display) -> io::Error {
    violation_error(format!("the {method} data of a file is invalid: {cause}"))
}
