//! Runs a client's session, and combines its result with the server's exit status.

use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::remote::ShellProcess;
use crate::sync::context::SessionContext;
use crate::sync::error::{Cause, Error};
use crate::sync::event::Summary;
use crate::sync::transport::remote_transfer::{
    Direction, FilesFrom, RemoteTransfer, ServerLink, get_exit_timeout, is_connection_failure,
};
use crate::sync::transport::rsync::session::{PathList, Role, run_client};

const INTERRUPT_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Runs `transfer` with a server that has agreed on `version`.
pub(in crate::sync) fn run_session(
    context: SessionContext,
    transfer: RemoteTransfer,
    link: ServerLink,
    version: u8,
) -> Result<Summary, Error> {
    let ServerLink { stream, process } = link;
    let options = context.options;
    let interrupt = context.interrupt_flag();
    let host_name = transfer.host.name.as_bytes();
    let role = build_role(transfer, options.rsync.unquoted_arguments > 0);
    let result = run_client(context, &stream, version, role);
    let status = process.and_then(|mut process| {
        if result.is_ok() {
            // The input stays open, since a server that cannot write changes its exit status.
            stream.close_output();
            wait_until_exit(&mut process, options.timeout, interrupt)
        } else {
            drop(stream);
            process.wait_for_exit(get_exit_timeout(&result))
        }
    });
    let status = status.and_then(|status| u8::try_from(status).ok());
    match result {
        Ok(summary) => apply_exit_status(summary, status.unwrap_or(0))
            .map_err(|error| error.with_prefix(host_name)),
        Err(mut error) if is_connection_failure(&error) => {
            // Lower statuses, and that of `SIGPIPE`, may only result from the lost connection.
            if let (Cause::Connection, Some(status @ (14..=140 | 142..))) = (error.cause, status) {
                error.cause = Cause::Shell(status);
            }
            Err(error.with_prefix(host_name))
        }
        Err(error) => Err(error),
    }
}

fn build_role(transfer: RemoteTransfer<'_>, are_paths_unquoted: bool) -> Role<'_> {
    let RemoteTransfer {
        sources,
        destination,
        files_from,
        ..
    } = transfer;
    match (transfer.direction, files_from) {
        (Direction::Push, files_from) => Role::Send {
            sources,
            files_from: files_from.map(|list| match list {
                FilesFrom::Local(paths) => PathList::Local(paths),
                FilesFrom::Remote { .. } => PathList::FromPeer,
            }),
        },
        (Direction::Pull, Some(FilesFrom::Remote { .. })) => Role::Receive {
            destination,
            requested: None,
            forwarded_paths: None,
        },
        (Direction::Pull, files_from) => Role::Receive {
            destination,
            // The remote shell can turn unquoted text into any paths.
            requested: (!are_paths_unquoted).then_some(sources),
            forwarded_paths: files_from.and_then(|list| list.into_local().ok()),
        },
    }
}

/// Returns the exit status, unless `timeout` expires or `interrupt` is set first.
fn wait_until_exit(
    process: &mut ShellProcess,
    timeout: Option<Duration>,
    interrupt: &AtomicBool,
) -> Option<i32> {
    let start_time = Instant::now();
    while process.is_running()
        && !interrupt.load(Relaxed)
        && timeout.is_none_or(|timeout| start_time.elapsed() < timeout)
    {
        process.wait_for_exit(INTERRUPT_POLL_INTERVAL);
    }
    process.wait_for_exit(Duration::ZERO)
}

/// A server reports some failures only by its exit `status`.
fn apply_exit_status(mut summary: Summary, status: u8) -> Result<Summary, Error> {
    let count = match status {
        0 => return Ok(summary),
        23 => &mut summary.failures,
        24 => &mut summary.vanished,
        25 => &mut summary.spared,
        _ => {
            let message = format!("the remote command exited with status {status}");
            return Err(Error::new(Cause::Shell(status), message));
        }
    };
    *count = (*count).max(1);
    Ok(summary)
}
