//! Turns a failed allocation, as under `ulimit -v`, into an error message instead of an abort.
//!
//! Stable Rust has no hook for that, so this wraps the system allocator.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::fs::File;
use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{failure, stdio};

#[global_allocator]
static ALLOCATOR: ExitOnFailure = ExitOnFailure;

/// What a failed allocation prints, prepared in advance.
pub struct FailureReport {
    pub stderr_text: String,
    /// A log file, and the text to append to it.
    pub log: Option<(File, String)>,
    pub status: u8,
}

/// While it is unset, a failed allocation returns null to its caller.
static FAILURE_REPORT: OnceLock<FailureReport> = OnceLock::new();

impl FailureReport {
    /// Makes every later failed allocation print this report and exit. No destructor runs, so it is
    /// only for commands that are safe to kill.
    pub fn install(self) {
        FAILURE_REPORT.get_or_init(|| self);
    }
}

/// [Installs](FailureReport::install) an error message with `advice`, and the exit `status`.
pub fn exit_when_out_of_memory(advice: &str, status: u8, is_json: bool) {
    let error = anyhow::anyhow!("out of memory; {advice}");
    let report = FailureReport {
        stderr_text: failure::format_error(&error, "rollsync", is_json) + "\n",
        log: None,
        status,
    };
    report.install();
}

/// Makes all threads share one arena of glibc's allocator if the address space is limited. Each
/// further arena reserves 64 MiB of it, which can leave no room for the stack of the next thread.
pub fn limit_arena_count() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if rustix::process::getrlimit(rustix::process::Resource::As)
        .current
        .is_some()
    {
        // SAFETY: `mallopt` only sets a parameter, under the allocator's own lock.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    }
}

/// Makes glibc's allocator reuse freed buffers of up to 4 MiB. By default it returns many of them to
/// the kernel, so that a pipeline of such buffers has page faults for each.
pub fn retain_freed_buffers() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` only sets a parameter, under the allocator's own lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 8 << 20);
    }
}

struct ExitOnFailure;

// SAFETY: each method forwards its arguments to `System`, and returns that result or never returns.
unsafe impl GlobalAlloc for ExitOnFailure {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller upholds the same contract.
        check_allocation(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller upholds the same contract.
        check_allocation(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller upholds the same contract, and `System` allocated `pointer`.
        check_allocation(unsafe { System.realloc(pointer, layout, new_size) })
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller upholds the same contract, and `System` allocated `pointer`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[inline]
fn check_allocation(pointer: *mut u8) -> *mut u8 {
    if pointer.is_null() {
        report_failure();
    }
    pointer
}

/// Allocates nothing, and takes no lock that the failing thread could hold.
#[cold]
fn report_failure() {
    static IS_REPORTED: AtomicBool = AtomicBool::new(false);
    let Some(report) = FAILURE_REPORT.get() else {
        return;
    };
    // Of several threads that fail, the first reports and the others wait for the exit.
    while IS_REPORTED.swap(true, Ordering::Relaxed) {
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
    stdio::write_stderr_unlocked(&report.stderr_text);
    if let Some((file, text)) = &report.log {
        let _ = (&*file).write_all(text.as_bytes());
    }
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(report.status.into()) }
}
