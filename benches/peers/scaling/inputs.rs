//! Generates a disk image, a tree and a log from a fixed seed, at a multiple of the size N.

use std::fmt;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use fastrand::Rng;

use crate::pairs::{Pair, random_bytes};

const IMAGE_MEBIBYTES: usize = 16;
const TREE_FILE_COUNT: usize = 2000;
const LOG_LINE_COUNT: usize = 200_000;
const PAGE_LEN: usize = 4096;

#[derive(Clone, Copy)]
pub enum InputKind {
    Image,
    Tree,
    /// Has only a new file.
    Log,
}

impl fmt::Display for InputKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(["image", "tree", "log"][*self as usize])
    }
}

/// One pair for each [`InputKind`].
pub struct Inputs([Pair; 3]);

impl Inputs {
    pub fn get_pair(&self, kind: InputKind) -> &Pair {
        &self.0[kind as usize]
    }
}

pub fn describe_sizes() -> String {
    format!("a {IMAGE_MEBIBYTES} MiB image, {TREE_FILE_COUNT} files or {LOG_LINE_COUNT} log lines")
}

/// Writes the inputs of size `scale` times N to `directory`.
pub fn generate_inputs(directory: &Path, scale: usize) -> Result<Inputs> {
    let [image, tree, log] = [InputKind::Image, InputKind::Tree, InputKind::Log]
        .map(|kind| Pair::new(directory, &format!("{kind}{scale}")));
    let mut generator = Generator::new();
    generator.write_image(&image, (scale * IMAGE_MEBIBYTES) << 20)?;
    generator.write_tree(&tree, scale * TREE_FILE_COUNT)?;
    generator.write_log(&log.new, scale * LOG_LINE_COUNT)?;
    Ok(Inputs([image, tree, log]))
}

struct Generator {
    rng: Rng,
    words: Vec<String>,
}

impl Generator {
    fn new() -> Self {
        let mut rng = Rng::with_seed(19);
        let words = (0..1 << 14)
            .map(|_| (0..rng.usize(2..12)).map(|_| rng.lowercase()).collect())
            .collect();
        Self { rng, words }
    }

    /// Returns a word, with a probability that is about inversely proportional to its rank.
    fn choose_word(&mut self) -> &str {
        let bit_count = self.rng.u32(..=self.words.len().ilog2());
        &self.words[self.rng.usize(..1 << bit_count)]
    }

    /// Returns `len` bytes of text, fixed-size records, zeros or random data.
    fn generate_extent(&mut self, len: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(len + 32);
        match self.rng.u8(..4) {
            0 => {
                while bytes.len() < len {
                    bytes.extend(self.choose_word().bytes());
                    bytes.push(if self.rng.u8(..10) == 0 { b'\n' } else { b' ' });
                }
            }
            1 => {
                let first_id = u64::from(self.rng.u32(..));
                for id in (first_id..).take(len.div_ceil(32)) {
                    let fields = [id, self.rng.u64(..4), self.rng.u64(..100_000), first_id];
                    bytes.extend(fields.map(u64::to_le_bytes).as_flattened());
                }
            }
            2 => bytes = random_bytes(&mut self.rng, len),
            _ => {}
        }
        bytes.resize(len, 0);
        bytes
    }

    /// Replaces up to a page of `bytes` with new data of the same length.
    fn overwrite_range(&mut self, bytes: &mut [u8]) {
        let start = self.rng.usize(..bytes.len());
        let len = PAGE_LEN.min(bytes.len() - start);
        bytes[start..][..len].copy_from_slice(&self.generate_extent(len));
    }

    /// Writes extents of 4 to 512 KiB. One in five is moved, partly overwritten or preceded by an
    /// insertion.
    fn write_image(&mut self, pair: &Pair, len: usize) -> Result<()> {
        let mut old = Vec::new();
        let mut new_extents = Vec::new();
        while old.len() < len {
            let extent_len = PAGE_LEN << self.rng.u8(..8);
            let mut extent = self.generate_extent(extent_len);
            old.extend_from_slice(&extent);
            let mut index = new_extents.len();
            match self.rng.u8(..20) {
                0 => index = self.rng.usize(..=index),
                1 => {
                    let inserted_len = self.rng.usize(1..20_000);
                    extent.splice(..0, self.generate_extent(inserted_len));
                }
                2 | 3 => self.overwrite_range(&mut extent),
                _ => {}
            }
            new_extents.insert(index, extent);
        }
        fs::write(&pair.old, old)?;
        Ok(fs::write(&pair.new, new_extents.concat())?)
    }

    /// Writes files with Pareto-distributed sizes from 500 B to 1 MiB. One in ten is renamed,
    /// deleted, added or partly overwritten.
    fn write_tree(&mut self, pair: &Pair, file_count: usize) -> Result<()> {
        for index in 0..file_count {
            let len = (500.0 / self.rng.f64()).min(f64::from(1 << 20));
            let mut content = self.generate_extent(len as usize);
            let directory = format!("{}/{}", index / 500, self.rng.usize(1..1000).isqrt());
            let mut path = format!("{directory}/{}-{index}", self.choose_word());
            let mut mtime = SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000);
            let change = self.rng.u8(..60);
            if change != 0 {
                write_file(&pair.old.join(&path), &content, mtime)?;
            }
            match change {
                1 => continue,
                2 => path.push_str(".renamed"),
                3..6 => {
                    self.overwrite_range(&mut content);
                    mtime += Duration::from_secs(60);
                }
                _ => {}
            }
            write_file(&pair.new.join(&path), &content, mtime)?;
        }
        Ok(())
    }

    /// Writes CSV rows, five for each second. The number of clients grows with `line_count`.
    fn write_log(&mut self, path: &Path, line_count: usize) -> Result<()> {
        let mut writer = BufWriter::new(File::create(path)?);
        writeln!(writer, "time,request,client,bytes,path")?;
        for index in 0..line_count {
            let time = 1_700_000_000 + index / 5;
            let request = self.rng.u64(..);
            let client = self.rng.usize(..line_count / 50);
            let byte_count = self.rng.u16(..);
            write!(writer, "{time},{request:016x},c{client},{byte_count},")?;
            for _ in 0..self.rng.u8(1..8) {
                write!(writer, "/{}", self.choose_word())?;
            }
            writeln!(writer)?;
        }
        Ok(writer.flush()?)
    }
}

fn write_file(path: &Path, content: &[u8], mtime: SystemTime) -> Result<()> {
    fs::create_dir_all(path.parent().expect("the path is below a tree's root"))?;
    let mut file = File::create(path)?;
    file.write_all(content)?;
    Ok(file.set_modified(mtime)?)
}
