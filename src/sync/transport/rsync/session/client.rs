//! The client's side of a session.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::role::{Role, SHUTDOWN_TIMEOUT, TextHandler, adapt_options, add_link_statistics};
use super::rule_exchange::send_rules;
use crate::remote::Stream;
use crate::sync::context::SessionContext;
use crate::sync::error::{Cause, Error};
use crate::sync::event::Summary;
use crate::sync::options::{Append, Check, Options};
use crate::sync::transport::rsync::receiver::Outbox;
use crate::sync::transport::rsync::wire::{
    Capabilities, Demultiplexer, ErrorFlags, Link, MessageTag,
};

/// The exit statuses with which a failed client stops its server. Only a daemon's log shows them.
const USAGE_STATUS: u8 = 1;
const FILE_ERROR_STATUS: u8 = 11;
const INTERRUPTED_STATUS: u8 = 20;
const ANNOUNCEMENT_TIMEOUT: Duration = Duration::from_millis(200);

/// Returns the letters that follow `-e.` on the server's command line.
pub(in crate::sync) fn format_capabilities(options: &Options, is_sender: bool) -> String {
    Capabilities::from_options(options, is_sender).to_letters()
}

/// Returns the check that the session uses. A pushed source is removed only if the receiver has
/// compared its content.
pub(in crate::sync) fn select_check(options: &Options, is_push: bool) -> Check {
    if !is_push || !options.remove_source_files {
        return options.check;
    }
    // Replacing an equal file also shows that it is not the source itself. With these options, that
    // would replace a backup, write into the source, or copy a file that could be linked.
    if options.backup.is_some() || options.in_place || has_reference_directories(options) {
        Check::Content
    } else {
        Check::Never
    }
}

fn has_reference_directories(options: &Options) -> bool {
    [
        &options.link_dest,
        &options.compare_dest,
        &options.copy_dest,
    ]
    .iter()
    .any(|paths| !paths.is_empty())
}

/// Returns the append mode that the session uses, which is verified if sources are removed.
pub(in crate::sync) fn select_append(options: &Options) -> Option<Append> {
    options.append.map(|mode| {
        if options.remove_source_files {
            Append::Verify
        } else {
            mode
        }
    })
}

/// Refuses a push that may append to a basis other than the destination file.
fn check_append_basis(options: &Options, is_push: bool) -> Result<(), Error> {
    if is_push
        && options.append.is_some()
        && (options.fuzzy > 0 || has_reference_directories(options))
    {
        let message = "in a push over rsync's protocol, --append and --append-verify cannot be used with -y, \
            --link-dest, --compare-dest or --copy-dest, since rsync then writes zeros for the existing part";
        return Err(Error::new(Cause::Usage, message));
    }
    Ok(())
}

/// Runs a session with a server, after both have agreed on `version`.
pub(in crate::sync) fn run_client(
    context: SessionContext,
    stream: &Stream,
    version: u8,
    role: Role,
) -> Result<Summary, Error> {
    let mut options = adapt_options(context.options.clone(), version);
    options.append = select_append(&options);
    options.check = select_check(&options, role.is_sender());
    let link = role.open_link(stream, &options, version, None)?;
    let context = context.with_options(&options).with_peer(&link, false);
    let compression = link.parameters.compression;
    context.report_methods(
        link.parameters.checksums.kind.name(),
        compression.kind.name(),
        compression.effective_level(),
    );
    let mut input = Demultiplexer::new(&link);
    if let Err(error) = check_append_basis(&options, role.is_sender()) {
        // The server confirms the exit, and would report a connection that is closed before that.
        announce_exit(&link, USAGE_STATUS);
        stream.close_output();
        input.drain(&TextHandler(None), SHUTDOWN_TIMEOUT);
        return Err(error);
    }
    let result = context.run_supervised(|| {
        send_rules(&link, &options, role.is_sender())?;
        role.run(&context, &link, &mut input, &Outbox::default())
    });
    match result.as_ref().map_err(|error| error.cause) {
        _ if link.peer_exit_status.get().is_some() => {}
        // A server explains a failure in its last messages, and a daemon has no other exit status.
        Ok(_) | Err(Cause::Connection) => {
            if result.is_err() {
                stream.close_output();
            }
            input.drain(&TextHandler(Some(&context)), SHUTDOWN_TIMEOUT);
        }
        Err(Cause::Timeout) => {}
        Err(Cause::Interrupted) => announce_exit(&link, INTERRUPTED_STATUS),
        Err(_) => announce_exit(&link, FILE_ERROR_STATUS),
    }
    let Some(&status) = link.peer_exit_status.get() else {
        return result.map(|summary| add_peer_failures(summary, &link));
    };
    // The server waits for this confirmation.
    announce_exit(&link, status);
    match (result, ErrorFlags::from_exit_status(status)) {
        (Ok(summary), Some(flags)) => {
            link.add_peer_error_flags(flags);
            Ok(add_peer_failures(summary, &link))
        }
        (Err(error), _) if error.cause != Cause::Connection => Err(error),
        _ => Err(Error::new(
            Cause::Shell(status),
            format!("the remote rsync failed with exit status {status}"),
        )),
    }
}

/// Lets the server exit without reporting a lost connection, if the connection allows.
fn announce_exit(link: &Link, status: u8) {
    if link.version() >= 31 {
        link.stream.linger(ANNOUNCEMENT_TIMEOUT);
        let _ = link.send_number(MessageTag::Exit, status.into());
    }
}

/// Returns `summary` with the statistics of `link`, and with at least one of each kind of failure
/// that the server has flagged.
fn add_peer_failures(mut summary: Summary, link: &Link) -> Summary {
    let flags = link.peer_error_flags();
    let is_incomplete = flags.contains(ErrorFlags::VANISHED)
        || link.has_skipped_files.load(Relaxed) && flags.is_empty();
    summary.failures = summary
        .failures
        .max(flags.contains(ErrorFlags::GENERAL).into());
    summary.vanished = summary.vanished.max(is_incomplete.into());
    summary.spared = summary
        .spared
        .max(flags.contains(ErrorFlags::DELETION_LIMIT).into());
    add_link_statistics(summary, link)
}
