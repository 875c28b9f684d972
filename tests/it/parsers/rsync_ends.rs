//! Runs one end of rsync's protocol in this process, on pipes that the harness holds.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use clap::{Args, Command, FromArgMatches};
use rollsync::internal::{Environment, RsyncArguments, ServerReporter, Settings};
use rollsync::sync::{Error, Event, PeerMessage, Severity, Shell, Summary};

/// An end that still runs this long after its connection has closed is considered to hang.
const EXIT_TIMEOUT: Duration = Duration::from_secs(60);

/// The harness's side of the connection.
pub struct Connection {
    pub input: File,
    pub output: File,
}

struct SilentReporter;

impl ServerReporter for SilentReporter {
    fn format_event(&mut self, _event: &Event) -> Option<PeerMessage> {
        None
    }

    fn format_failure(&self, error: &Error) -> PeerMessage {
        PeerMessage::new(Severity::Warning, error.to_string())
    }

    fn get_exit_code(&self, _error: &Error) -> u8 {
        1
    }
}

/// Runs a server with `arguments`, while `peer` uses its connection. Returns whether it succeeds.
pub fn run_server(arguments: &[String], peer: impl FnOnce(Connection) + Send) -> bool {
    let arguments = parse_arguments(arguments);
    let settings = Settings::resolve_server(&arguments, create_environment(), io::empty()).unwrap();
    let (server_input, output) = io::pipe().unwrap();
    let (input, server_output) = io::pipe().unwrap();
    let connection = Connection {
        input: OwnedFd::from(input).into(),
        output: OwnedFd::from(output).into(),
    };
    let run_end = |interrupt: Arc<AtomicBool>| {
        let (input, output) = (server_input.into(), server_output.into());
        let session = (settings.request).connect(settings.options, input, output, &interrupt)?;
        session.run(&mut SilentReporter)
    };
    run_with_watchdog(run_end, || peer(connection))
}

/// Like [`run_server`], for a client. Its remote shell ignores the host and the command.
pub fn run_client(arguments: &[String], peer: impl FnOnce(Connection) + Send) -> bool {
    let directory = tempfile::tempdir().unwrap();
    let [up, down] = ["up", "down"].map(|name| directory.path().join(name));
    let mkfifo_status = std::process::Command::new("mkfifo")
        .args([&up, &down])
        .status();
    assert!(mkfifo_status.unwrap().success());
    let shell = format!("--rsh=sh -c 'exec 3<&0; cat <&3 >{up:?} & exec cat {down:?}'");
    let arguments = [&["--transport=rsync".into(), shell], arguments].concat();
    let settings = Settings::resolve(&parse_arguments(&arguments), create_environment()).unwrap();
    let run_end = |interrupt| {
        let request = settings.request.interrupted_by(interrupt);
        request.run(&settings.options, |_| {})
    };
    run_with_watchdog(run_end, || {
        let input = File::open(&up).unwrap();
        let output = File::create(&down).unwrap();
        peer(Connection { input, output });
    })
}

/// `run_end` receives its interrupt flag. Panics if it does not return after `peer` has.
fn run_with_watchdog(
    run_end: impl FnOnce(Arc<AtomicBool>) -> Result<Summary, Error>,
    peer: impl FnOnce() + Send,
) -> bool {
    let interrupt = Arc::new(AtomicBool::new(false));
    let (exit_sender, exits) = mpsc::channel::<()>();
    let result = std::thread::scope(|scope| {
        let interrupt = &interrupt;
        scope.spawn(move || {
            peer();
            let is_hanging =
                exits.recv_timeout(EXIT_TIMEOUT) == Err(mpsc::RecvTimeoutError::Timeout);
            interrupt.store(is_hanging, Ordering::Relaxed);
        });
        let _exit_sender = exit_sender;
        run_end(Arc::clone(interrupt))
    });
    assert!(
        !interrupt.load(Ordering::Relaxed),
        "the session outlives its connection"
    );
    result.is_ok_and(|summary| summary.failures == 0)
}

fn parse_arguments(words: &[String]) -> RsyncArguments {
    let command = Command::new("rsync")
        .disable_help_flag(true)
        .no_binary_name(true);
    let matches = RsyncArguments::augment_args(command).try_get_matches_from(words);
    RsyncArguments::from_arg_matches(&matches.unwrap()).unwrap()
}

fn create_environment() -> Environment {
    Environment {
        shell: Shell::default(),
        read_umask: || 0o22,
        get_variable: |_| None,
        prompt_password: || Ok("password".into()),
    }
}
