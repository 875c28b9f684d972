//! Signal handling: graceful interruption, and error messages in place of fatal signals.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use rollsync::{Error, ErrorKind};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::{failure, files, stdio};

/// Makes a write beyond `ulimit -f` fail with an error, as a write to a full disk does.
pub fn ignore_file_size_signal() {
    // SAFETY: `SIG_IGN` installs no handler.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}

/// Returns a flag that `SIGINT`, `SIGTERM` and `SIGHUP` set instead of ending the process.
///
/// A second delivery of the same signal has its default effect. A signal that is ignored, as under
/// `nohup`, stays ignored.
pub fn register_interrupt_flag() -> Arc<AtomicBool> {
    let interrupt_flag = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        if is_ignored(signal) {
            log::debug!("signal {signal} is ignored, so it does not interrupt the run");
            continue;
        }
        let interrupt_flag = Arc::clone(&interrupt_flag);
        // `flag::register_conditional_default` would abort if the default action does not end the
        // process, as for process 1 of a container.
        let on_signal = move || {
            interrupt_flag.store(true, Ordering::Relaxed);
            // SAFETY: `signal` is async-signal-safe, and `SIG_DFL` installs no handler.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        };
        // SAFETY: `on_signal` is async-signal-safe, and cannot panic.
        if let Err(error) = unsafe { signal_hook::low_level::register(signal, on_signal) } {
            log::debug!("cannot install a handler for signal {signal}: {error}");
        }
    }
    interrupt_flag
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`. With a null new action, the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Blocks `SIGINT` in the child processes that this thread starts later. This process still
/// receives the signal, and can shut them down in order.
pub fn block_interrupt_in_children() {
    // Later threads inherit the signal mask too, so this thread exists to receive the signal.
    let signal_thread = std::thread::Builder::new().spawn(|| {
        loop {
            std::thread::park();
        }
    });
    if let Err(error) = signal_thread {
        log::debug!("cannot start the signal thread, so SIGINT stays unblocked: {error}");
        return;
    }
    // SAFETY: all zeros is a valid `sigset_t`, and each pointer is either to it or null.
    unsafe {
        let mut signal_set = std::mem::zeroed();
        libc::sigemptyset(&mut signal_set);
        libc::sigaddset(&mut signal_set, SIGINT);
        libc::pthread_sigmask(libc::SIG_BLOCK, &signal_set, std::ptr::null_mut());
    }
}

/// An input that may be memory-mapped.
struct MappedInput {
    /// `None` if the input is not a regular file.
    file: Option<File>,
    initial_len: u64,
    /// Formatted in advance, since a signal handler cannot allocate.
    error_line: String,
}

impl MappedInput {
    fn open(path: &Path, is_json: bool) -> Self {
        let error = Error::at(files::get_input_name(path), ErrorKind::Changed).into();
        let error_line = failure::format_error(&error, "rollsync", is_json) + "\n";
        let path = if files::is_stdio_path(path) {
            Path::new("/dev/stdin")
        } else {
            path
        };
        // Opening anything but a regular file can block or have side effects.
        let file = path.is_file().then(|| File::open(path).ok()).flatten();
        Self {
            initial_len: file.as_ref().and_then(get_file_len).unwrap_or(0),
            file,
            error_line,
        }
    }

    fn is_resized(&self) -> bool {
        let len = self.file.as_ref().and_then(get_file_len);
        len.is_some_and(|len| len != self.initial_len)
    }
}

fn get_file_len(file: &File) -> Option<u64> {
    let stat = rustix::fs::fstat(file).ok()?;
    Some(stat.st_size as u64)
}

static MAPPED_INPUTS: OnceLock<[MappedInput; 2]> = OnceLock::new();

/// Turns the `SIGBUS` that follows the truncation of a mapped file in `paths` into an error message
/// and exit status 1.
pub fn install_truncation_handler(paths: [&Path; 2], is_json: bool) {
    MAPPED_INPUTS.get_or_init(|| paths.map(|path| MappedInput::open(path, is_json)));
    // `signal-hook` would first call the standard library's `SIGBUS` handler. That restores the
    // default action, so a fault on a second thread would end the process without the message.
    let handler = on_bus_error as extern "C" fn(c_int) as libc::sighandler_t;
    // SAFETY: the handler allocates nothing, takes no lock, only reads `MAPPED_INPUTS`, and makes
    // only async-signal-safe calls: `fstat`, `write`, `poll`, `pause` and `_exit`.
    unsafe { libc::signal(libc::SIGBUS, handler) };
}

extern "C" fn on_bus_error(_signal: c_int) {
    static IS_REPORTED: AtomicBool = AtomicBool::new(false);
    let mut inputs = MAPPED_INPUTS.get().into_iter().flatten();
    let error_line = match inputs.find(|input| input.is_resized()) {
        Some(input) => &input.error_line,
        None => "rollsync: an input was truncated, or its disk failed, while it was read\n",
    };
    // Of several threads that fault, the first reports and the others wait for the exit.
    while IS_REPORTED.swap(true, Ordering::Relaxed) {
        // SAFETY: `pause` has no preconditions.
        unsafe { libc::pause() };
    }
    stdio::write_stderr_unlocked(error_line);
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(1) }
}
