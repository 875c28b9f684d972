//! Commands that show what the hardware allows. The benchmark executable runs one of them when its
//! first argument is `hardware_limit`.

use std::cell::RefCell;
use std::fs::File;
use std::hint::black_box;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Result, bail};
use rayon::prelude::*;
use rustix::fs::{AtFlags, Dir, DirEntry, FileType, Mode, OFlags, openat, statat};

use crate::fast_rsync_peer::map_file;
use crate::measure::{Bench, Job};

const NAME: &str = "hardware_limit";
const CHUNK_LEN: usize = 256 << 10;

/// The kernel copies fastest into an aligned buffer.
#[repr(align(64))]
struct Buffer([u8; CHUNK_LEN]);

impl Buffer {
    const ZERO: Self = Self([0; CHUNK_LEN]);
}

/// Returns a job that hashes `input` with BLAKE3 on all cores, through a memory map as `b3sum` does.
pub fn build_hash_job(bench: &Bench, input: &Path) -> Result<Job> {
    build_job(bench, "hash", input)
}

/// Returns a job that reads `input` into reused buffers on all cores.
pub fn build_read_job(bench: &Bench, input: &Path) -> Result<Job> {
    build_job(bench, "read", input)
}

/// Returns a job that copies `input` with `cp`.
pub fn build_copy_job(bench: &Bench, input: &Path) -> Job {
    let output = bench.scratch_directory.join("copy");
    Job {
        argv: vec!["cp".into(), input.into(), (&output).into()],
        output,
        ..Job::default()
    }
}

/// Returns a script that compares the files of the trees `$NEW` and `$OUT` on all cores, with the
/// fewest system calls. It writes nothing, and does not check for concurrent changes.
pub fn format_compare_script() -> Result<String> {
    let program = std::env::current_exe()?;
    Ok(format!("exec {program:?} {NAME} compare $NEW $OUT"))
}

fn build_job(bench: &Bench, subcommand: &str, input: &Path) -> Result<Job> {
    let program = std::env::current_exe()?;
    Ok(Job {
        argv: vec![program.into(), NAME.into(), subcommand.into(), input.into()],
        redirect_stdout: true,
        output: bench.scratch_directory.join(NAME),
        ..Job::default()
    })
}

/// Returns `None` unless the first argument is [`NAME`].
pub fn run_if_requested() -> Option<Result<()>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    arguments.strip_prefix(&[NAME]).map(run_subcommand)
}

fn run_subcommand(arguments: &[&str]) -> Result<()> {
    match *arguments {
        ["hash", path] => {
            let bytes = map_file(path)?;
            black_box(Vec::from_par_iter(
                bytes.par_chunks(CHUNK_LEN).map(blake3::hash),
            ));
        }
        ["read", path] => {
            let file = File::open(path)?;
            let chunk_count = file.metadata()?.len().div_ceil(CHUNK_LEN as u64);
            (0..chunk_count).into_par_iter().try_for_each_init(
                || Box::new(Buffer::ZERO),
                |buffer, chunk| {
                    file.read_at(&mut buffer.0, chunk * CHUNK_LEN as u64)
                        .map(drop)
                },
            )?;
        }
        ["compare", first, second] => {
            compare_directories(&File::open(first)?, &File::open(second)?)?;
        }
        _ => bail!("invalid arguments for {NAME}: {arguments:?}"),
    }
    Ok(())
}

fn compare_directories(first: &File, second: &File) -> Result<()> {
    let entries: Vec<DirEntry> = Dir::read_from(first)?.collect::<Result<_, _>>()?;
    entries.par_iter().try_for_each(|entry| {
        let name = entry.file_name();
        if matches!(name.to_bytes(), b"." | b"..") || entry.file_type() == FileType::Symlink {
            return Ok(());
        }
        let stat = |parent| statat(parent, name, AtFlags::SYMLINK_NOFOLLOW);
        let open = |parent| openat(parent, name, OFlags::RDONLY, Mode::empty()).map(File::from);
        let (first_stat, Ok(second_stat)) = (stat(first)?, stat(second)) else {
            return Ok(());
        };
        if entry.file_type() == FileType::Directory {
            compare_directories(&open(first)?, &open(second)?)
        } else if first_stat.st_size == second_stat.st_size {
            compare_files([open(first)?, open(second)?], first_stat.st_size as usize)
        } else {
            Ok(())
        }
    })
}

fn compare_files(files: [File; 2], len: usize) -> Result<()> {
    thread_local!(static BUFFERS: RefCell<Box<[Buffer; 2]>> = Box::new([Buffer::ZERO; 2]).into());
    BUFFERS.with_borrow_mut(|buffers| {
        for offset in (0..len).step_by(CHUNK_LEN) {
            let chunk_len = CHUNK_LEN.min(len - offset);
            for (file, buffer) in files.iter().zip(buffers.iter_mut()) {
                file.read_exact_at(&mut buffer.0[..chunk_len], offset as u64)?;
            }
            black_box(buffers[0].0[..chunk_len] == buffers[1].0[..chunk_len]);
        }
        Ok(())
    })
}
