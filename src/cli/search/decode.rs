//! Applies decompression and transcoding to an input file.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rollsync::internal::Blocking;
use rollsync::internal::search::{PipeReader, create_input, is_pipe, is_regular_file};
use rollsync::{Input, Printable};
use rustix::fs::Stat;

use super::settings::Settings;
use crate::cli::records::{Compression, Decoding, ReadAhead, SourceKind, read_header};

/// A worker decodes a small file up to this length. Logs compress about tenfold.
const MAX_IN_MEMORY_LEN: usize = 16 << 20;

pub struct DecodedInput {
    pub input: Input<'static>,
    /// Whether `input` reads the file directly, so that its offsets are those of the file.
    pub has_file_offsets: bool,
    /// Whether `input` is compressed data. For a pipe, it is set by the first read.
    pub is_compressed: Arc<OnceLock<bool>>,
}

/// Returns the content of `file` after the decoding of `settings`. Some formats are detected by the
/// extension of `path`.
pub fn decode_file(
    mut file: File,
    stat: &Stat,
    settings: &Settings,
    path: &Path,
) -> io::Result<DecodedInput> {
    let decoding = settings.decoding;
    let is_file = is_regular_file(stat);
    let needs_decoding = decoding.decompress || decoding.transcode;
    if !needs_decoding && is_pipe(stat) {
        let is_compressed = Arc::default();
        return Ok(DecodedInput {
            input: Input::reader(CompressionSniffer {
                pipe: PipeReader::new(file),
                is_compressed: Arc::clone(&is_compressed),
            }),
            has_file_offsets: false,
            is_compressed,
        });
    }
    let read_directly = |file, is_compressed: bool| DecodedInput {
        input: create_input(file, stat),
        has_file_offsets: true,
        is_compressed: Arc::new(is_compressed.into()),
    };
    // Reading a device, or a file in /proc, may consume its data.
    let checks_compression = settings.reports_compressed_files && is_file && stat.st_size > 0;
    if !needs_decoding && !checks_compression {
        return Ok(read_directly(file, false));
    }
    let header = read_header(&mut Blocking(&file))?;
    let is_encoded = decoding.applies_to(&header, path);
    let is_compressed = !is_encoded && Compression::detect(&header).is_some();
    if !is_encoded && is_file && file.seek_relative(-(header.len() as i64)).is_ok() {
        return Ok(read_directly(file, is_compressed));
    }
    let header = Cursor::new(header);
    let (reader, source_kind) = if is_file {
        (decoding.decode(header.chain(file), path)?, SourceKind::File)
    } else {
        let pipe = header.chain(PipeReader::new(file));
        (decoding.decode(pipe, path)?, SourceKind::Stream)
    };
    Ok(DecodedInput {
        input: if is_encoded {
            Input::reader(ReadAhead::spawn(reader, source_kind)?)
        } else {
            Input::reader(reader)
        },
        has_file_offsets: false,
        is_compressed: Arc::new(is_compressed.into()),
    })
}

/// Inspects the first read of a pipe. Reading a header separately would shorten the first segment,
/// which determines whether the input is binary.
struct CompressionSniffer {
    pipe: PipeReader,
    is_compressed: Arc<OnceLock<bool>>,
}

impl Read for CompressionSniffer {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.pipe.read(buffer)?;
        self.is_compressed
            .get_or_init(|| Compression::detect(&buffer[..len]).is_some());
        Ok(len)
    }
}

/// Returns the `content` of a small file after `decoding`, or `None` if the result is too long or
/// decoding fails. [`decode_file`] handles both cases.
pub fn decode_in_memory<'a>(
    content: &'a [u8],
    decoding: Decoding,
    path: &Path,
) -> Option<Cow<'a, [u8]>> {
    if !decoding.applies_to(content, path) {
        return Some(content.into());
    }
    let reader = decoding.decode(Cursor::new(content.to_vec()), path).ok()?;
    let mut decoded = Vec::new();
    let mut reader = reader.take(MAX_IN_MEMORY_LEN as u64);
    let len = reader.read_to_end(&mut decoded).ok()?;
    (len < MAX_IN_MEMORY_LEN).then_some(decoded.into())
}

/// The compressed files that were searched without decompression.
#[derive(Default)]
pub struct CompressedFiles {
    count: u64,
    first_path: Option<PathBuf>,
}

impl CompressedFiles {
    pub fn add_file(&mut self, path: &Path) {
        self.count += 1;
        self.first_path.get_or_insert_with(|| path.into());
    }

    /// Returns `None` if there were no such files.
    pub fn format_warning(&self) -> Option<String> {
        let name = Printable(self.first_path.as_ref()?.as_os_str().as_bytes());
        Some(match self.count {
            1 => format!("{name} is compressed; pass --decompress to search its content"),
            count => format!(
                "{count} files are compressed, starting with {name}; pass --decompress to search their content"
            ),
        })
    }
}
