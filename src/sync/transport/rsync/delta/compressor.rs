//! Compresses literal data into chunks.

use std::io::{self, Write};

use flate2::FlushCompress;
use zstd::zstd_safe::zstd_sys::ZSTD_EndDirective;
use zstd::zstd_safe::{self, CCtx, CParameter, InBuffer, OutBuffer};

use super::compression::{
    CHUNK_FLAG, Compression, CompressionKind, DEFLATE_FLUSH_TRAILER, MAX_CHUNK_LEN, split_history,
};

const DEFLATE_WINDOW_LEN: usize = 32 << 10;
/// LZ4 expands this many bytes to at most `MAX_CHUNK_LEN`.
const LZ4_INPUT_LEN: usize = 16_300;
/// The free space that a streaming compressor gets in each call.
const OUTPUT_RESERVE_LEN: usize = 64 << 10;

pub(super) struct Compressor {
    codec: Codec,
    /// Compressed bytes that do not yet fill a chunk. For LZ4, it is only a scratch buffer.
    compressed: Vec<u8>,
    /// Whether the codec has received data since it was last flushed.
    needs_flush: bool,
}

enum Codec {
    Zstd(CCtx<'static>),
    Lz4,
    Deflate(Deflater),
}

impl Compressor {
    /// Returns `None` if `compression` selects the uncompressed format.
    pub(super) fn new(compression: Compression, version: u8) -> Option<Self> {
        let codec = match compression.effective_kind() {
            CompressionKind::None => return None,
            CompressionKind::Lz4 => Codec::Lz4,
            CompressionKind::Zstd => {
                let mut context = CCtx::create();
                let level = compression.effective_level();
                context
                    .set_parameter(CParameter::CompressionLevel(level))
                    .expect("zstd clamps the level");
                Codec::Zstd(context)
            }
            kind @ (CompressionKind::Zlib | CompressionKind::Zlibx) => {
                let level = flate2::Compression::new(compression.effective_level() as u32);
                Codec::Deflate(Deflater {
                    stream: flate2::Compress::new(level, false),
                    history: (kind == CompressionKind::Zlib).then(Vec::new),
                    version,
                })
            }
        };
        Some(Self {
            codec,
            compressed: Vec::new(),
            needs_flush: false,
        })
    }

    /// Compresses `literal`, and writes the chunks that are complete.
    pub(super) fn write_literal(
        &mut self,
        literal: &[u8],
        output: &mut dyn Write,
    ) -> io::Result<()> {
        let compressed = &mut self.compressed;
        match &mut self.codec {
            Codec::Lz4 => return write_lz4_chunks(literal, compressed, output),
            Codec::Zstd(context) => {
                compress_zstd(
                    context,
                    literal,
                    ZSTD_EndDirective::ZSTD_e_continue,
                    compressed,
                )?;
            }
            Codec::Deflate(deflater) => {
                deflater.compress(literal, FlushCompress::None, compressed)?
            }
        }
        self.needs_flush = true;
        let complete_len = compressed.len() - compressed.len() % MAX_CHUNK_LEN;
        write_chunks(&compressed[..complete_len], output)?;
        compressed.drain(..complete_len);
        Ok(())
    }

    /// Writes the remaining chunks, so that the receiver can decode all literals so far.
    pub(super) fn flush(&mut self, output: &mut dyn Write) -> io::Result<()> {
        if !std::mem::take(&mut self.needs_flush) {
            return Ok(());
        }
        let compressed = &mut self.compressed;
        match &mut self.codec {
            Codec::Lz4 => {}
            Codec::Zstd(context) => {
                compress_zstd(context, &[], ZSTD_EndDirective::ZSTD_e_flush, compressed)?;
            }
            Codec::Deflate(deflater) => {
                deflater.compress(&[], FlushCompress::Sync, compressed)?;
                compressed.truncate(compressed.len() - DEFLATE_FLUSH_TRAILER.len());
            }
        }
        write_chunks(compressed, output)?;
        compressed.clear();
        Ok(())
    }

    /// Records that the receiver copies `bytes` as blocks of `block_len`. Call `flush` first.
    pub(super) fn add_matched_blocks(&mut self, bytes: &[u8], block_len: usize) {
        if let Codec::Deflate(deflater) = &mut self.codec {
            deflater.extend_history(bytes, block_len);
        }
    }

    /// Prepares for the next file. Call `flush` first.
    pub(super) fn finish_file(&mut self) {
        if let Codec::Deflate(deflater) = &mut self.codec {
            deflater.reset();
        }
    }
}

struct Deflater {
    stream: flate2::Compress,
    /// The last matched bytes since the previous literal, or `None` if they do not enter the
    /// history. Hashing only the window before a literal is much faster than hashing every block.
    history: Option<Vec<u8>>,
    version: u8,
}

impl Deflater {
    fn extend_history(&mut self, bytes: &[u8], block_len: usize) {
        let Some(history) = &mut self.history else {
            return;
        };
        let skipped_block_count = bytes.len().saturating_sub(DEFLATE_WINDOW_LEN) / block_len;
        for block in bytes.chunks(block_len).skip(skipped_block_count) {
            for slice in split_history(block, self.version) {
                history.extend_from_slice(slice);
            }
        }
        if history.len() > 4 * DEFLATE_WINDOW_LEN {
            history.drain(..history.len() - DEFLATE_WINDOW_LEN);
        }
    }

    fn compress(
        &mut self,
        mut input: &[u8],
        flush: FlushCompress,
        compressed: &mut Vec<u8>,
    ) -> io::Result<()> {
        if let Some(history) = &mut self.history
            && !history.is_empty()
        {
            let window = &history[history.len().saturating_sub(DEFLATE_WINDOW_LEN)..];
            self.stream.set_dictionary(window)?;
            history.clear();
        }
        loop {
            compressed.reserve(OUTPUT_RESERVE_LEN);
            let previous_total = self.stream.total_in();
            self.stream.compress_vec(input, compressed, flush)?;
            input = &input[(self.stream.total_in() - previous_total) as usize..];
            if input.is_empty() && compressed.len() < compressed.capacity() {
                return Ok(());
            }
        }
    }

    fn reset(&mut self) {
        // A reset clears the hash table, which a file without literals has not used.
        if self.stream.total_out() > 0 {
            self.stream.reset();
        }
        if let Some(history) = &mut self.history {
            history.clear();
        }
    }
}

fn compress_zstd(
    context: &mut CCtx,
    input: &[u8],
    directive: ZSTD_EndDirective,
    compressed: &mut Vec<u8>,
) -> io::Result<()> {
    let mut input = InBuffer::around(input);
    loop {
        compressed.reserve(OUTPUT_RESERVE_LEN);
        let mut output = OutBuffer::around_pos(compressed, compressed.len());
        let unflushed_len = context
            .compress_stream2(&mut output, &mut input, directive)
            .map_err(|code| {
                let cause = zstd_safe::get_error_name(code);
                io::Error::other(format!("zstd compression failed: {cause}"))
            })?;
        let is_flushing = directive == ZSTD_EndDirective::ZSTD_e_flush && unflushed_len > 0;
        if input.pos() == input.src.len() && !is_flushing {
            return Ok(());
        }
    }
}

fn write_lz4_chunks(
    literal: &[u8],
    scratch: &mut Vec<u8>,
    output: &mut dyn Write,
) -> io::Result<()> {
    scratch.resize(lz4_flex::block::get_maximum_output_size(LZ4_INPUT_LEN), 0);
    for input in literal.chunks(LZ4_INPUT_LEN) {
        let len = lz4_flex::block::compress_into(input, scratch).map_err(io::Error::other)?;
        write_chunks(&scratch[..len], output)?;
    }
    Ok(())
}

fn write_chunks(compressed: &[u8], output: &mut dyn Write) -> io::Result<()> {
    for chunk in compressed.chunks(MAX_CHUNK_LEN) {
        let [high, low] = (chunk.len() as u16).to_be_bytes();
        output.write_all(&[CHUNK_FLAG | high, low])?;
        output.write_all(chunk)?;
    }
    Ok(())
}
