//! Logs in to a host, and starts a server of the best protocol that it has.
//!
//! The first login usually runs a shell command that prefers rollsync to rsync, and the server's
//! greeting tells which one started. A forced command ignores that command, and is recognised in
//! the same way. Further logins with plain commands are needed only if it cannot run: under rrsync,
//! without a POSIX shell, or with another version of the native protocol.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::process::Stdio;
use std::time::Duration;

use super::remote_command::RsyncCommand;
use super::version::{encode_version, get_offered_version, select_version};
use crate::remote::{
    ConnectionError, Greeting, Shell, ShellProcess, StartupError, StartupErrorKind, Stream,
    diagnose_handshake_failure, forward_stderr,
};
use crate::sync::context::SessionContext;
use crate::sync::error::{Cause, Error};
use crate::sync::event::Protocol;
use crate::sync::options::Options;
use crate::sync::transport::remote_transfer::{
    FilesFrom, RemoteTransfer, ServerLink, convert_spawn_error, spawn_shell,
};

pub(super) const RSYNC_PROGRAM: &str = "rsync";
const ROLLSYNC_PROGRAM: &str = "rollsync";
/// The exit status of [`Attempt::Either`] without both programs. No shell or server uses it.
const NO_PROGRAM_STATUS: i32 = 119;
/// How long a command that printed text instead of a greeting may take to exit.
const REJECTION_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_REJECTION_LEN: usize = 64 << 10;

/// A server whose greeting has been read.
pub(in crate::sync) struct Login<'a> {
    pub(in crate::sync) link: ServerLink<'a>,
    /// The agreed version of rsync's protocol, or `None` for the native protocol.
    pub(in crate::sync) rsync_version: Option<u8>,
}

/// The remote command of one login.
#[derive(Clone, Copy)]
enum Attempt<'a> {
    /// `rollsync serve` if rollsync is installed, and otherwise `rsync --server`.
    Either,
    /// `Shell::program` with `serve`.
    Native,
    /// This program with `--server`.
    Rsync(&'a OsStr),
}

impl Attempt<'_> {
    /// The kind of failure if the command exits without a greeting.
    fn to_exit_kind(self) -> FailureKind {
        match self {
            Self::Either => FailureKind::CompoundExited,
            Self::Native => FailureKind::NativeExited,
            Self::Rsync(_) => FailureKind::RsyncExited,
        }
    }
}

/// Ordered by relevance: of several failures, the last in this order is reported.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FailureKind {
    /// [`Attempt::Either`] exited, which says nothing about a plain command.
    CompoundExited,
    NotFound,
    NativeExited,
    RsyncExited,
    OtherNativeVersion,
    /// Another login would not help.
    Fatal,
}

struct Failure {
    kind: FailureKind,
    error: Error,
    /// The remote shell's messages, which have not been shown.
    stderr_text: Vec<u8>,
}

impl Failure {
    /// Returns false for a program that exists but is not executable, whose status is 126.
    fn is_missing_program(&self) -> bool {
        self.kind == FailureKind::NotFound && self.error.cause == Cause::Shell(127)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            kind: FailureKind::Fatal,
            error,
            stderr_text: Vec::new(),
        }
    }
}

struct Launcher<'a, 'b> {
    context: &'b SessionContext<'a>,
    transfer: &'b RemoteTransfer<'b>,
    shell: &'b Shell,
    /// `None` if either protocol will do.
    protocol: Option<Protocol>,
    offered_version: u8,
}

pub(in crate::sync) fn log_in<'a>(
    context: &SessionContext<'a>,
    transfer: &RemoteTransfer,
    shell: &Shell,
) -> Result<Login<'a>, Error> {
    let launcher = Launcher {
        context,
        transfer,
        shell,
        protocol: get_required_protocol(transfer, context.options)?,
        offered_version: get_offered_version(context.options)?,
    };
    let first_attempt = launcher.select_first_attempt();
    let mut failure = match launcher.run_attempt(first_attempt) {
        Ok(login) => return Ok(login),
        Err(failure) => failure,
    };
    for attempt in launcher.list_fallbacks(first_attempt, &failure) {
        log::debug!("logging in again, after: {}", failure.error);
        let next_failure = match launcher.run_attempt(attempt) {
            Ok(login) => return Ok(login),
            Err(next_failure) => next_failure,
        };
        if failure.is_missing_program() && next_failure.is_missing_program() {
            failure.error = StartupError::for_missing_programs(transfer.host, shell).into();
        } else if next_failure.kind > failure.kind {
            failure = next_failure;
        }
        if failure.kind == FailureKind::Fatal {
            break;
        }
    }
    forward_stderr(&failure.stderr_text);
    Err(failure.error)
}

/// Returns the protocol that `--transport` or another option requires.
fn get_required_protocol(
    transfer: &RemoteTransfer,
    options: &Options,
) -> Result<Option<Protocol>, Error> {
    let has_remote_list = matches!(transfer.files_from, Some(FilesFrom::Remote { .. }));
    let rsync_features = [
        (!options.rsync.remote_options.is_empty(), "-M"),
        (options.rsync.max_version.is_some(), "--protocol"),
        (options.rsync.unquoted_arguments > 0, "--old-args"),
        (has_remote_list, "a remote --files-from"),
    ];
    match rsync_features.iter().find(|(is_used, _)| *is_used) {
        None => Ok(options.protocol),
        Some((_, name)) if options.protocol == Some(Protocol::Native) => {
            Err(refuse_native_protocol(name))
        }
        Some(_) => Ok(Some(Protocol::Rsync)),
    }
}

pub(super) fn refuse_native_protocol(feature_name: &str) -> Error {
    let message = format!("{feature_name} requires rsync's protocol, not --transport=native");
    Error::new(Cause::Usage, message)
}

impl<'a, 'b> Launcher<'a, 'b> {
    fn select_first_attempt(&self) -> Attempt<'b> {
        let is_default = self.shell.program == ROLLSYNC_PROGRAM;
        match (self.protocol, &self.context.options.rsync.program) {
            (Some(Protocol::Native), _) => Attempt::Native,
            (_, Some(program)) => Attempt::Rsync(program),
            (None, None) if is_default => Attempt::Either,
            (None, None) => Attempt::Native,
            (_, None) if is_default => Attempt::Rsync(RSYNC_PROGRAM.as_ref()),
            (_, None) => Attempt::Rsync(&self.shell.program),
        }
    }

    /// Returns the attempts that may succeed although `first_attempt` ended with `failure`.
    fn list_fallbacks(&self, first_attempt: Attempt, failure: &Failure) -> Vec<Attempt<'b>> {
        let program = self.shell.program.as_bytes();
        let stock_rsync = Attempt::Rsync(RSYNC_PROGRAM.as_ref());
        let rollsync_as_rsync = Attempt::Rsync(&self.shell.program);
        if self.protocol == Some(Protocol::Native) || self.context.options.rsync.program.is_some() {
            return Vec::new();
        }
        match (first_attempt, failure.kind) {
            (Attempt::Either | Attempt::Native, FailureKind::OtherNativeVersion) => {
                // A longer command may change the user or the directory, so it cannot be replaced.
                let is_plain_path = !program.contains(&b' ')
                    && crate::fs::get_last_component(program) == ROLLSYNC_PROGRAM.as_bytes();
                let attempts = is_plain_path.then_some(stock_rsync).into_iter();
                attempts.chain([rollsync_as_rsync]).collect()
            }
            (_, FailureKind::CompoundExited) => {
                // The message is from rsync or rrsync, so `rollsync serve` cannot succeed.
                match memchr::memmem::find(&failure.stderr_text, b"rsync error") {
                    Some(_) => vec![stock_rsync],
                    None => vec![Attempt::Native, stock_rsync],
                }
            }
            (Attempt::Rsync(name), FailureKind::NotFound) if name == RSYNC_PROGRAM => {
                vec![rollsync_as_rsync]
            }
            _ => Vec::new(),
        }
    }

    /// Returns the words of the remote command, and the bytes that its server waits for.
    fn build_remote_command(&self, attempt: Attempt) -> (Vec<OsString>, Vec<u8>) {
        let build_rsync_command = |program| {
            RsyncCommand::new(
                program,
                self.transfer,
                self.context.options,
                self.offered_version,
            )
        };
        match attempt {
            Attempt::Native => {
                // The host may force `rsync --server` instead.
                let version = self.protocol.is_none().then_some(self.offered_version);
                let input = version.into_iter().flat_map(encode_version).collect();
                (vec![self.shell.program.clone(), "serve".into()], input)
            }
            Attempt::Rsync(program) => {
                let RsyncCommand { words, input } = build_rsync_command(program);
                (words.into_iter().map(OsString::from_vec).collect(), input)
            }
            Attempt::Either => {
                let RsyncCommand { words, input } = build_rsync_command(RSYNC_PROGRAM.as_ref());
                let mut script = OsString::from(format!(
                    "command -v rollsync >/dev/null 2>&1 && exec rollsync serve; \
                     command -v rsync >/dev/null 2>&1 || exit {NO_PROGRAM_STATUS}; exec "
                ));
                script.push(OsStr::from_bytes(&words.join(&b' ')));
                (vec![script], input)
            }
        }
    }

    fn run_attempt(&self, attempt: Attempt) -> Result<Login<'a>, Failure> {
        let host = self.transfer.host;
        let (words, input) = self.build_remote_command(attempt);
        let mut command = self
            .shell
            .build_command(host)
            .map_err(convert_spawn_error)?;
        command.args(words);
        let options = self.context.options;
        if self.protocol != Some(Protocol::Native) && options.rsync.program.is_none() {
            command.stderr(Stdio::piped());
        }
        let (mut process, stream) = spawn_shell(&mut command, self.context.interrupt_flag())?;
        stream.set_timeout(options.timeout);
        // If the command has exited, its output or its exit status gives the reason.
        let _ = stream.write_all(&[&input]);
        let (error, kind) = match Greeting::read(&stream) {
            Ok(greeting) if self.accepts_greeting(&greeting) => {
                process.end_stderr_delay();
                let rsync_version = match greeting {
                    Greeting::Rsync(version) => Some(
                        select_version(self.offered_version, version)
                            .map_err(|error| error.with_prefix(host.name.as_bytes()))?,
                    ),
                    _ => None,
                };
                let process = Some(process);
                return Ok(Login {
                    link: ServerLink { stream, process },
                    rsync_version,
                });
            }
            Ok(greeting) => {
                let kind = match &greeting {
                    Greeting::OtherNative(_) => FailureKind::OtherNativeVersion,
                    Greeting::Text(line) if is_rejection(line, &stream) => attempt.to_exit_kind(),
                    _ => FailureKind::Fatal,
                };
                (greeting.into_error(), kind)
            }
            Err(error) => (error, FailureKind::Fatal),
        };
        drop(stream);
        Err(self.diagnose_failure(attempt, error, kind, process))
    }

    /// Refines `error` and its `kind` by the exit status of `process`, whose connection is closed.
    fn diagnose_failure(
        &self,
        attempt: Attempt,
        error: ConnectionError,
        mut kind: FailureKind,
        mut process: ShellProcess,
    ) -> Failure {
        let host = self.transfer.host;
        let mut shell = self.shell.clone();
        if let Attempt::Rsync(program) = attempt {
            shell.program = program.into();
        }
        let mut error = diagnose_handshake_failure(error, &mut process, host, &shell);
        match (&error.kind, attempt) {
            (StartupErrorKind::ServerExited { status, .. }, Attempt::Either)
                if *status == NO_PROGRAM_STATUS =>
            {
                error = StartupError::for_missing_programs(host, &shell);
            }
            (StartupErrorKind::ServerExited { .. }, _)
            | (StartupErrorKind::ProgramNotFound { .. }, Attempt::Either) => {
                kind = attempt.to_exit_kind()
            }
            (StartupErrorKind::ProgramNotFound { .. }, _) => kind = FailureKind::NotFound,
            _ => {}
        }
        Failure {
            kind,
            error: error.into(),
            stderr_text: process.take_stderr(),
        }
    }

    fn accepts_greeting(&self, greeting: &Greeting) -> bool {
        match greeting {
            Greeting::Native => self.protocol != Some(Protocol::Rsync),
            Greeting::Rsync(_) => self.protocol != Some(Protocol::Native),
            Greeting::OtherNative(_) | Greeting::Text(_) => false,
        }
    }
}

/// Returns true if `first_line` is from a wrapper that refused the command and exited, and false if
/// it precedes a server's greeting.
fn is_rejection(first_line: &[u8], stream: &Stream) -> bool {
    stream.stop_after(REJECTION_TIMEOUT);
    let mut output = first_line.to_vec();
    let mut buffer = [0; 4096];
    while output.len() < MAX_REJECTION_LEN && !Greeting::occurs_in(&output) {
        match { stream }.read(&mut buffer) {
            Ok(0) => return true,
            Ok(read_len) => output.extend(&buffer[..read_len]),
            Err(_) => break,
        }
    }
    false
}
