//! A command line for the `fast_rsync` crate. The benchmark executable runs in this mode when its
//! first argument is `fast_rsync`. Inputs are memory-mapped, which is fastest for that crate, and
//! the block size is `rdiff`'s default.

use std::fs::{self, File};
use std::io::{BufWriter, Write};

use anyhow::{Result, bail};
use fast_rsync::{Signature, SignatureOptions};
use memmap2::Mmap;

pub const NAME: &str = "fast_rsync";

/// Returns `None` unless the first argument is [`NAME`].
pub fn run_if_requested() -> Option<Result<()>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    arguments.strip_prefix(&[NAME]).map(run_subcommand)
}

fn run_subcommand(arguments: &[&str]) -> Result<()> {
    let Some((output, inputs)) = arguments.split_last() else {
        bail!("{NAME} requires a subcommand, its inputs and an output path")
    };
    let mut writer = BufWriter::with_capacity(256 << 10, File::create(output)?);
    match *inputs {
        ["signature", old] => {
            let old = map_file(old)?;
            let block_size = (old.len().isqrt() as u32 & !127).max(256);
            let options = SignatureOptions {
                block_size,
                crypto_hash_size: 8,
            };
            writer.write_all(Signature::calculate(&old, options).serialized())?;
        }
        ["delta", signature, new] => fast_rsync::diff(
            &Signature::deserialize(fs::read(signature)?)?.index(),
            &map_file(new)?,
            &mut writer,
        )?,
        ["patch", old, delta] => {
            fast_rsync::apply(&map_file(old)?, &map_file(delta)?, &mut writer)?
        }
        _ => bail!("invalid arguments for {NAME}: {arguments:?}"),
    }
    Ok(writer.flush()?)
}

#[allow(unsafe_code)]
pub fn map_file(path: &str) -> Result<Mmap> {
    // SAFETY: nothing writes to the benchmark's inputs while it runs.
    Ok(unsafe { Mmap::map(&File::open(path)?) }?)
}
