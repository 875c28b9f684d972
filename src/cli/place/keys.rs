//! Reads the keys to place: the lines of a file, or the hashes of its blocks.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use rayon::prelude::*;
use rollsync::internal::{Blocking, Lines, get_thread_count, read_full};
use rollsync::{Error, Printable};

use crate::cli::{failure, files};

const MAX_KEY_LEN: usize = 1 << 20;
/// Blocks are read in batches of about this many bytes.
const BATCH_LEN: usize = 4 << 20;
const MAX_BATCH_BLOCKS: usize = 4096;

pub enum KeySource<'a> {
    Lines(&'a Path),
    /// The BLAKE3 hashes of the file's blocks, in hexadecimal.
    Blocks {
        path: &'a Path,
        block_len: usize,
    },
}

pub struct Key<'a> {
    pub bytes: &'a [u8],
    /// Whether reading the next key may block, so that buffered output should be flushed.
    pub is_last_buffered: bool,
}

impl KeySource<'_> {
    /// Calls `on_key` with each key, and returns the number of keys.
    pub fn read_keys(self, is_json: bool, on_key: impl FnMut(Key) -> Result<()>) -> Result<u64> {
        let (Self::Lines(path) | Self::Blocks { path, .. }) = self;
        let name = files::get_input_name(path);
        let file = files::open_input_file(path).map_err(|error| Error::at(name, error))?;
        match self {
            Self::Lines(_) => read_lines(file, name, is_json, on_key),
            Self::Blocks { block_len, .. } => hash_blocks(file, name, block_len, on_key),
        }
    }
}

fn hash_blocks(
    mut file: Blocking<File>,
    name: &Path,
    block_len: usize,
    mut on_key: impl FnMut(Key) -> Result<()>,
) -> Result<u64> {
    let mut buffer = vec![0; block_len * (BATCH_LEN / block_len).clamp(1, MAX_BATCH_BLOCKS)];
    let mut key_count = 0;
    while let len @ 1.. =
        read_full(&mut file, &mut buffer).map_err(|error| Error::at(name, error))?
    {
        let batch = &buffer[..len];
        let hashes: Vec<_> = match get_thread_count() {
            1 => batch.chunks(block_len).map(blake3::hash).collect(),
            _ => batch.par_chunks(block_len).map(blake3::hash).collect(),
        };
        for hash in hashes {
            on_key(Key {
                bytes: hash.to_hex().as_bytes(),
                is_last_buffered: false,
            })?;
            key_count += 1;
        }
    }
    Ok(key_count)
}

fn read_lines(
    file: Blocking<File>,
    name: &Path,
    is_json: bool,
    mut on_key: impl FnMut(Key) -> Result<()>,
) -> Result<u64> {
    let name = Printable(name.as_os_str().as_encoded_bytes());
    let mut lines =
        Lines::new(file, MAX_KEY_LEN).reject_null_bytes("for the blocks of a file, use --blocks");
    let mut key = Vec::new();
    let mut key_count = 0;
    let mut has_warned = false;
    loop {
        match lines.next_line() {
            Ok(None) => return Ok(key_count),
            Ok(Some(line)) if line.trim_ascii().is_empty() => continue,
            Ok(Some(line)) => line.clone_into(&mut key),
            Err(error) => {
                return Err(error).context(format!("{name}: line {}", lines.line_number()));
            }
        }
        if !has_warned && key.trim_ascii().len() < key.len() {
            has_warned = true;
            let message = format!(
                "{name}: line {}: white space around a key is part of the key",
                lines.line_number()
            );
            failure::report_warning(&message, is_json);
        }
        on_key(Key {
            bytes: &key,
            is_last_buffered: lines.may_block(),
        })?;
        key_count += 1;
    }
}
