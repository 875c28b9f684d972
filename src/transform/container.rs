//! Finds the parts of a file that a transform may apply to, in tar and zip archives.
//!
//! Nothing here has to be right: a part that is not what it seems fails to inflate or to parse, and
//! then stays plain bytes.

use std::ops::Range;

use rawzip::{CompressionMethod, ZipArchive};

use super::executable::is_executable;

/// The number of uncompressed archives that may enclose each other.
const MAX_NESTING_DEPTH: usize = 4;
/// Recording a shorter part would cost more than it can save.
pub(super) const MIN_PART_LEN: usize = 64;
pub(super) const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08";
const TAR_BLOCK_LEN: usize = 512;
/// The length of a zip archive's last record, if it has no comment.
const ZIP_END_LEN: usize = 22;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PartKind {
    /// One or more gzip members.
    Gzip,
    /// One raw deflate stream.
    Deflate,
    Executable,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Part {
    pub(super) kind: PartKind,
    pub(super) range: Range<usize>,
}

/// Returns the parts of the files at `members` of `data`. Both are sorted and disjoint.
pub(super) fn find_parts(data: &[u8], members: &[Range<usize>]) -> Vec<Part> {
    let mut parts = Vec::new();
    for member in members {
        add_parts(&data[member.clone()], member.start, 0, &mut parts);
    }
    parts
}

/// Adds the parts of `file`, which starts at `offset` and is inside `depth` archives.
fn add_parts(file: &[u8], offset: usize, depth: usize, parts: &mut Vec<Part>) {
    if file.len() < MIN_PART_LEN {
        return;
    }
    let range = offset..offset + file.len();
    if file.starts_with(GZIP_MAGIC) {
        let kind = PartKind::Gzip;
        return parts.push(Part { kind, range });
    }
    if is_executable(file) {
        let kind = PartKind::Executable;
        return parts.push(Part { kind, range });
    }
    if depth == MAX_NESTING_DEPTH {
        return;
    }
    let mut entries = list_tar_entries(file);
    if entries.is_empty() {
        entries = list_zip_entries(file);
    }
    for Entry { range, is_deflated } in entries {
        let start = offset + range.start;
        if !is_deflated {
            add_parts(&file[range], start, depth + 1, parts);
        } else if range.len() >= MIN_PART_LEN {
            let range = start..start + range.len();
            let kind = PartKind::Deflate;
            parts.push(Part { kind, range });
        }
    }
}

/// The data of a file in an archive.
struct Entry {
    range: Range<usize>,
    is_deflated: bool,
}

/// Returns the entries up to the first invalid header.
fn list_tar_entries(file: &[u8]) -> Vec<Entry> {
    let mut entries = Vec::new();
    let mut offset = 0;
    while let Some(block) = file.get(offset..offset + TAR_BLOCK_LEN)
        && let header = tar::Header::from_byte_slice(block)
        && (header.as_ustar().is_some() || header.as_gnu().is_some())
        && let Ok(len) = header.entry_size()
        && let start = offset + TAR_BLOCK_LEN
        && len <= (file.len() - start) as u64
    {
        let range = start..start + len as usize;
        offset = range.end.next_multiple_of(TAR_BLOCK_LEN);
        entries.push(Entry {
            range,
            is_deflated: false,
        });
    }
    entries
}

/// Returns the stored and deflated entries in file order, without those that overlap an earlier one.
fn list_zip_entries(file: &[u8]) -> Vec<Entry> {
    // The second test finds an archive that follows a script or another prefix.
    let is_zip = file.starts_with(b"PK\x03\x04")
        || file[file.len() - ZIP_END_LEN..].starts_with(b"PK\x05\x06");
    let Some(Ok(archive)) = is_zip.then(|| ZipArchive::from_slice(file)) else {
        return Vec::new();
    };
    let headers = archive.entries().map_while(Result::ok);
    let mut entries: Vec<Entry> = headers
        .filter_map(|header| {
            let is_deflated = match header.compression_method() {
                CompressionMethod::DEFLATE => true,
                CompressionMethod::STORE => false,
                _ => return None,
            };
            let entry = archive.get_entry(header.wayfinder()).ok()?;
            let (start, end) = entry.compressed_data_range();
            let range = start as usize..end as usize;
            file.get(range.clone())?;
            Some(Entry { range, is_deflated })
        })
        .collect();
    entries.sort_by_key(|entry| entry.range.start);
    entries.dedup_by(|entry, previous| entry.range.start < previous.range.end);
    entries
}
