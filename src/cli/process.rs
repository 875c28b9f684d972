//! Process-wide settings: threads, resource limits and the environment.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, anyhow};
use rayon::ThreadPoolBuilder;
use rollsync::Printable;
use rollsync::hash::{SimdLimit, limit_simd};
use rollsync::internal::FdBudget;
use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit, umask};

use super::common::GlobalOptions;
use super::failure::UsageError;
use super::{allocator, signals};

const MAX_DESCRIPTOR_LIMIT: u64 = 1 << 16;

/// Sets up the allocator, the signal dispositions, the SIMD level and the thread pool.
pub fn configure_process(common: &GlobalOptions) -> Result<()> {
    allocator::limit_arena_count();
    signals::ignore_file_size_signal();
    if let Some(name) = get_nonempty_variable("ROLLSYNC_SIMD") {
        log::debug!("ROLLSYNC_SIMD limits the instruction set to {name:?}");
        limit_simd(parse_simd_limit(&name)?);
    }
    if let Some(thread_count) = common.threads {
        let mut builder = ThreadPoolBuilder::new().num_threads(thread_count.get().into());
        if thread_count.get() == 1 {
            builder = builder.use_current_thread();
        }
        builder
            .build_global()
            .with_context(|| format!("cannot start the threads for --threads={thread_count}"))?;
    }
    Ok(())
}

fn parse_simd_limit(name: &OsStr) -> Result<SimdLimit> {
    match name.to_ascii_lowercase().to_str() {
        Some("baseline") => Ok(SimdLimit::Baseline),
        Some("sse4") => Ok(SimdLimit::Sse4),
        Some("avx2") => Ok(SimdLimit::Avx2),
        Some("avx512") => Ok(SimdLimit::Avx512),
        _ => {
            let error = anyhow!(UsageError("expected baseline, sse4, avx2 or avx512"));
            Err(error.context(format!("ROLLSYNC_SIMD={}", Printable(name.as_bytes()))))
        }
    }
}

/// Raises the soft limit on open files, since deep trees and large flush batches keep many
/// directories open. If the limit stays low, it reduces the thread count, unless `-j` has set it.
pub fn raise_descriptor_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let requested_limit = maximum.unwrap_or(u64::MAX).min(MAX_DESCRIPTOR_LIMIT);
    if current.is_some_and(|limit| limit < requested_limit) {
        let current = Some(requested_limit);
        if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current, maximum }) {
            log::debug!("cannot raise the limit on open files to {requested_limit}: {error}");
        }
    }
    let max_thread_count = FdBudget::from_rlimit().max_threads();
    let core_count = std::thread::available_parallelism();
    if core_count.is_ok_and(|core_count| core_count.get() > max_thread_count) {
        log::debug!("the limit on open files allows only {max_thread_count} threads");
        // This fails if `-j` has already built the pool.
        let _ = ThreadPoolBuilder::new()
            .num_threads(max_thread_count)
            .build_global();
    }
}

/// Returns the remote shell command in `RSYNC_RSH`.
pub fn get_remote_shell() -> Option<OsString> {
    get_nonempty_variable("RSYNC_RSH")
}

/// Reads the umask by setting it and restoring it, so no other thread may be creating a file.
pub fn read_umask() -> u32 {
    let mask = umask(Mode::RWXG | Mode::RWXO);
    umask(mask);
    mask.bits() as _
}

fn get_nonempty_variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}
