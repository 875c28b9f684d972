//! Decompresses gzip, zstd, xz and bzip2 through the common interface of `compression_codecs`.

use std::io::{self, BufRead, BufReader, Read};
use std::num::NonZeroU32;

use compression_codecs::core::util::{PartialBuffer, WriteBuffer};
use compression_codecs::lzma::params::{LzmaDecoderParams, MtStreamBuilder};
use compression_codecs::zstd::params::DParameter;
use compression_codecs::{BzDecoder, DecodeV2, GzipDecoder, Xz2Decoder, ZstdDecoder};
use rollsync::internal::get_thread_count;

const READ_BUFFER_LEN: usize = 128 << 10;
/// The largest window of the format, which `zstd --long=31` uses.
const ZSTD_MAX_WINDOW_LOG: u32 = 31;
/// liblzma decodes the blocks of a file on as many threads as fit in this much memory.
const XZ_THREADING_MEMORY: u64 = 256 << 20;

#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

impl Compression {
    /// The format whose magic number starts `header`.
    pub fn detect(header: &[u8]) -> Option<Self> {
        match header {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // pzstd starts with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            // Text may start with `BZh` too, so the magic number of a block or of the end must
            // follow.
            [b'B', b'Z', b'h', b'1'..=b'9', rest @ ..]
                if rest.starts_with(b"1AY&SY") || rest.starts_with(b"\x17rE8P\x90") =>
            {
                Some(Self::Bzip2)
            }
            _ => None,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
            Self::Xz => "xz",
            Self::Bzip2 => "bzip2",
        }
    }

    fn create_decoder(self) -> io::Result<Box<dyn DecodeV2 + Send>> {
        Ok(match self {
            Self::Gzip => Box::new(GzipDecoder::new()),
            Self::Bzip2 => Box::new(BzDecoder::new()),
            Self::Zstd => {
                let max_window = DParameter::window_log_max(ZSTD_MAX_WINDOW_LOG);
                Box::new(ZstdDecoder::new_with_params(&[max_window]))
            }
            Self::Xz => {
                let thread_count = NonZeroU32::new(get_thread_count() as u32);
                let mut builder = MtStreamBuilder::default();
                builder
                    .threads(thread_count.unwrap_or(NonZeroU32::MIN))
                    .mem_limit_threading(XZ_THREADING_MEMORY)
                    .mem_limit_stop(u64::MAX);
                let parameters = LzmaDecoderParams::MultiThread { builder };
                Box::new(Xz2Decoder::try_from(parameters)?)
            }
        })
    }
}

/// Reads all members of a compressed input in sequence. Zero bytes after a member are padding, as
/// tapes and block devices add it.
pub(super) struct Decompressor<R> {
    compression: Compression,
    decoder: Box<dyn DecodeV2 + Send>,
    input: BufReader<R>,
    has_member_ended: bool,
    /// If so, the decoder may hold more output, which must not wait for more input.
    was_output_full: bool,
}

impl<R: Read> Decompressor<R> {
    pub(super) fn new(compression: Compression, input: R) -> io::Result<Self> {
        Ok(Self {
            compression,
            decoder: compression.create_decoder()?,
            input: BufReader::with_capacity(READ_BUFFER_LEN, input),
            has_member_ended: false,
            was_output_full: false,
        })
    }

    /// Skips padding, and returns whether another member follows.
    fn start_next_member(&mut self) -> io::Result<bool> {
        loop {
            let bytes = self.input.fill_buf()?;
            if bytes.is_empty() {
                return Ok(false);
            }
            let padding_len = bytes.iter().take_while(|&&byte| byte == 0).count();
            if padding_len == 0 {
                self.decoder.reinit()?;
                self.has_member_ended = false;
                return Ok(true);
            }
            self.input.consume(padding_len);
        }
    }
}

impl<R: Read> Read for Decompressor<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let name = self.compression.name();
        let mut output = WriteBuffer::new_initialized(buffer);
        while output.written_len() == 0 && !output.has_no_spare_space() {
            if self.has_member_ended && !self.start_next_member()? {
                break;
            }
            let has_input_ended = !self.was_output_full && self.input.fill_buf()?.is_empty();
            let mut input = PartialBuffer::new(self.input.buffer());
            let result = self.decoder.decode(&mut input, &mut output);
            let consumed_len = input.written().len();
            self.input.consume(consumed_len);
            self.has_member_ended = result.map_err(|cause| {
                io::Error::new(
                    cause.kind(),
                    format!("cannot decode the {name} data: {cause}"),
                )
            })?;
            self.was_output_full = output.has_no_spare_space();
            if has_input_ended && !self.has_member_ended && output.written_len() == 0 {
                let message = format!("the {name} data is truncated");
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, message));
            }
        }
        Ok(output.written_len())
    }
}
