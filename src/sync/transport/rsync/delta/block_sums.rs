//! The sums of the blocks of a basis. Each entry is a 32-bit weak sum and a truncated strong sum.

use std::fs::File;
use std::io::{self, BufRead, Read, Write};
use std::ops::Range;

use super::checksum::Checksums;
use super::input::{READ_LEN, read_file_range, violation_error};
use super::sum_header::SumHeader;
use crate::concurrency::{Queue, Workers};
use crate::delta::ranges::split_range;
use crate::hash::{RollingSum, RsyncSum};

const WEAK_LEN: usize = 4;
/// The limit for the sums of one file. It covers 8 TiB in the longest blocks, and exceeds what
/// rsync accepts by default.
const MAX_RECEIVED_BLOCK_COUNT: u32 = 1 << 26;

pub(super) fn compute_weak_sum(block: &[u8]) -> u32 {
    RsyncSum::new(block).value() as u32
}

fn get_entry_len(header: &SumHeader) -> usize {
    WEAK_LEN + header.strong_len as usize
}

/// Writes the sums of `basis`, which follow `header`, a result of [`SumHeader::for_basis`]. The
/// header fixes their count, so a range that cannot be read is signed as zeros.
pub(in crate::sync) fn write_block_sums(
    basis: &File,
    header: &SumHeader,
    checksums: &Checksums,
    output: &mut dyn Write,
) -> io::Result<()> {
    let basis_len = header.basis_len();
    if basis_len == 0 {
        return Ok(());
    }
    let job_len = READ_LEN.next_multiple_of(header.block_len().into());
    let jobs = split_range(0..basis_len, job_len)
        .map(|range| move || sign_range(basis, range, header, checksums));
    Workers::scope(Some(basis_len), |workers| {
        Queue::new(workers, job_len as usize).run_jobs(jobs, |entries| output.write_all(&entries))
    })
}

/// Returns the entries of the blocks in `range` of `basis`.
fn sign_range(
    basis: &File,
    range: Range<u64>,
    header: &SumHeader,
    checksums: &Checksums,
) -> Vec<u8> {
    let sign_bytes = |bytes: &[u8]| {
        let blocks = bytes.chunks(header.block_len() as usize);
        let mut entries = Vec::with_capacity(blocks.len() * get_entry_len(header));
        for block in blocks {
            entries.extend(compute_weak_sum(block).to_le_bytes());
            entries.extend(&checksums.hash_block(block).as_bytes()[..header.strong_len as usize]);
        }
        entries
    };
    match read_file_range(basis, range.clone()) {
        Ok(bytes) => sign_bytes(&bytes),
        Err(error) => {
            log::debug!("cannot read bytes {range:?} of a basis, signing zeros instead: {error}");
            sign_bytes(&vec![0; (range.end - range.start) as usize])
        }
    }
}

/// The sums that a sender has received for one file.
pub(in crate::sync) struct BlockSums {
    header: SumHeader,
    /// The entries as on the wire. It is empty if the header came without sums.
    entries: Vec<u8>,
}

impl BlockSums {
    /// Reads the sums that follow `header`: at most 2^26. Memory grows only as they arrive.
    pub(in crate::sync) fn read(reader: &mut impl BufRead, header: SumHeader) -> io::Result<Self> {
        if header.block_count > MAX_RECEIVED_BLOCK_COUNT {
            return Err(violation_error(format!(
                "a file has {} block checksums, and the limit is {MAX_RECEIVED_BLOCK_COUNT}",
                header.block_count
            )));
        }
        let len = u64::from(header.block_count) * get_entry_len(&header) as u64;
        let mut entries = Vec::with_capacity(len.min(READ_LEN) as usize);
        if reader.take(len).read_to_end(&mut entries)? as u64 != len {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(Self { header, entries })
    }

    /// For append mode, in which `header` only gives the length of the basis.
    pub(in crate::sync) fn without_sums(header: SumHeader) -> Self {
        let entries = Vec::new();
        Self { header, entries }
    }

    pub(in crate::sync) fn header(&self) -> SumHeader {
        self.header
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn get_weak_sum(&self, block: u32) -> u32 {
        let bytes = self.get_entry(block).first_chunk();
        u32::from_le_bytes(*bytes.expect("an entry starts with a weak sum"))
    }

    pub(super) fn get_strong_sum(&self, block: u32) -> &[u8] {
        &self.get_entry(block)[WEAK_LEN..]
    }

    fn get_entry(&self, block: u32) -> &[u8] {
        let entry_len = get_entry_len(&self.header);
        &self.entries[block as usize * entry_len..][..entry_len]
    }
}
