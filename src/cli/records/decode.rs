//! Recognises compressed and UTF-16 input by its first bytes, and decodes it.

use std::io::{self, Cursor, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::decompress::{Compression, Decompressor};

/// The length of the longest magic number, which is bzip2's.
const MAX_MAGIC_LEN: usize = 10;
const HEADER_LEN: usize = 64;
/// Log rotation may compress a file repeatedly. The limit stops a file that decompresses to itself.
const MAX_NESTING: usize = 8;
/// The extensions of compression formats that have no reliable magic number.
const EXTENSIONS_WITHOUT_MAGIC: [(&str, &str); 3] =
    [("br", "Brotli"), ("zz", "zlib"), ("deflate", "deflate")];

type Reader = Box<dyn Read + Send>;

/// The layers to remove from an input.
#[derive(Clone, Copy)]
pub struct Decoding {
    /// Whether to decompress.
    pub decompress: bool,
    /// Whether to convert UTF-16 to UTF-8.
    pub transcode: bool,
}

/// The outermost layer of an input.
enum Layer {
    Compression(Compression),
    Utf16,
    UnsupportedCompression(&'static str),
    UnsupportedEncoding(&'static str),
}

impl Decoding {
    /// Whether [`decode`](Self::decode) would change or reject an input that starts with `header`.
    pub fn applies_to(self, header: &[u8], path: &Path) -> bool {
        self.detect_layer(header, path).is_some()
    }

    /// The content of `reader`, with all members of a compressed file in sequence.
    ///
    /// # Errors
    ///
    /// If the format is recognised but not supported, since its bytes could be misread as text.
    pub fn decode(self, reader: impl Read + Send + 'static, path: &Path) -> io::Result<Reader> {
        let mut reader: Reader = Box::new(reader);
        for _ in 0..=MAX_NESTING {
            let header = read_header(&mut reader)?;
            let layer = self.detect_layer(&header, path);
            let bytes = Cursor::new(header).chain(reader);
            let Some(layer) = layer else {
                return Ok(Box::new(bytes));
            };
            reader = layer.decode(bytes)?;
        }
        Err(io::Error::other(format!(
            "the input has more than {MAX_NESTING} nested layers of compression"
        )))
    }

    fn detect_layer(self, header: &[u8], path: &Path) -> Option<Layer> {
        let header = &header[..header.len().min(HEADER_LEN)];
        if self.decompress
            && let Some(layer) = detect_compression(header, path)
        {
            return Some(layer);
        }
        // An unsupported encoding is an error only if both `transcode` and `decompress` are set.
        detect_encoding(header)
            .filter(|layer| self.transcode && (self.decompress || matches!(layer, Layer::Utf16)))
    }
}

impl Layer {
    fn decode(self, bytes: impl Read + Send + 'static) -> io::Result<Reader> {
        Ok(match self {
            Self::Compression(compression) => Box::new(Decompressor::new(compression, bytes)?),
            Self::Utf16 => Box::new(strip_byte_order_mark(bytes)),
            Self::UnsupportedCompression(format) => {
                return Err(io::Error::other(format!(
                    "the {format} format is not supported, only gzip, zstd, xz and bzip2; decompress the file first"
                )));
            }
            Self::UnsupportedEncoding(encoding) => {
                return Err(io::Error::other(format!(
                    "{encoding} is not supported; convert the file to UTF-8"
                )));
            }
        })
    }
}

/// Removes a byte-order mark, and converts the text to UTF-8. Text without a mark is unchanged.
pub(super) fn strip_byte_order_mark(text: impl Read + Send) -> impl Read + Send {
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(text)
}

/// Reads enough bytes to detect a format, but does not block beyond the first line of a live
/// stream.
pub fn read_header(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut header = [0; HEADER_LEN];
    let mut len = 0;
    while len < MAX_MAGIC_LEN && !header[..len].ends_with(b"\n") {
        match reader.read(&mut header[len..]) {
            Ok(0) => break,
            Ok(count) => len += count,
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause),
        }
    }
    Ok(header[..len].to_vec())
}

fn detect_compression(header: &[u8], path: &Path) -> Option<Layer> {
    if let Some(compression) = Compression::detect(header) {
        return Some(Layer::Compression(compression));
    }
    let unsupported_format = match header {
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 7, 8, ..] => "zip",
        [b'7', b'z', 0xbc, 0xaf, ..] => "7z",
        [b'R', b'a', b'r', b'!', 0x1a, 7, ..] => "RAR",
        [0x04, 0x22, 0x4d, 0x18, ..] | [0x02, 0x21, 0x4c, 0x18, ..] => "LZ4",
        [b'L', b'Z', b'I', b'P', 0 | 1, ..] => "lzip",
        [0x89, b'L', b'Z', b'O', ..] => "lzop",
        [0x5d, 0, 0, ..] => "LZMA",
        [0x1f, 0x9d, ..] => "compress (.Z)",
        [0xff, 6, 0, 0, b's' | b'S', ..] | [0x82, b'S', b'N', b'A', b'P', ..] => "Snappy",
        [b'P', b'A', b'R', b'1', 0x15, ..] => "Parquet",
        _ => {
            let is_binary = str::from_utf8(header).is_err_and(|error| error.error_len().is_some());
            let extension = path.extension().filter(|_| is_binary)?;
            let mut formats = EXTENSIONS_WITHOUT_MAGIC.iter();
            formats.find(|(known, _)| extension == *known)?.1
        }
    };
    Some(Layer::UnsupportedCompression(unsupported_format))
}

fn detect_encoding(header: &[u8]) -> Option<Layer> {
    let is_ascii_in_utf16 = |decode: fn([u8; 2]) -> u16| {
        let (units, _) = header.as_chunks();
        let is_text = |&unit| matches!(decode(unit), 0x09 | 0x0a | 0x0d | 0x20..0x7f);
        units.len() >= MAX_MAGIC_LEN / 2 && units[..MAX_MAGIC_LEN / 2].iter().all(is_text)
    };
    match header {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => {
            Some(Layer::UnsupportedEncoding("UTF-32"))
        }
        [0xff, 0xfe, _, ..] | [0xfe, 0xff, _, ..] => Some(Layer::Utf16),
        _ if is_ascii_in_utf16(u16::from_le_bytes) || is_ascii_in_utf16(u16::from_be_bytes) => {
            Some(Layer::UnsupportedEncoding(
                "UTF-16 without a byte-order mark",
            ))
        }
        _ => None,
    }
}
