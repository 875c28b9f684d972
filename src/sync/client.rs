//! [`Request`], the entry point of a sync. It validates the options and picks a transport.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::context::{EventDispatcher, SessionContext};
use super::error::{Cause, Error};
use super::event::{Event, Summary};
use super::file_list::files_from::FileList;
use super::file_list::selection::Selection;
use super::line_reader::check_path_len;
use super::options::Options;
use super::transport::local::copy_locally;
use super::transport::native::client::{ClientRole, run_over_pipes, run_over_shell};
use super::transport::remote_transfer::{Direction, FilesFrom, RemoteTransfer};
use super::transport::rsync::launch::{self, Daemon};
use crate::fs::{DirectoryRef, NameList};
use crate::remote::{Host, Shell};

/// How the remote host is reached.
#[derive(Clone, Debug)]
enum Access {
    Shell(Shell),
    Daemon(Box<Daemon>),
}

/// The sources and the destination of a sync. As in rsync, a source with a trailing slash means the
/// directory's contents.
#[derive(Clone, Debug)]
pub struct Request {
    sources: Vec<OsString>,
    destination: Option<OsString>,
    files_from: Option<FilesFrom>,
    remote: Option<(Direction, Host, Access)>,
    /// The options of a local copy's receiver, if they differ from the sender's.
    receiver_options: Option<Box<Options>>,
    interrupt: Arc<AtomicBool>,
}

impl Request {
    /// Creates a request to copy the local `sources` to the local `destination`.
    pub fn new(
        sources: impl IntoIterator<Item = impl AsRef<OsStr>>,
        destination: impl AsRef<OsStr>,
    ) -> Self {
        Self {
            destination: Some(destination.as_ref().into()),
            ..Self::listing(sources)
        }
    }

    /// Creates a request that copies nothing and reports every entry of `sources`.
    pub fn listing(sources: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let sources = sources
            .into_iter()
            .map(|source| source.as_ref().into())
            .collect();
        Self {
            sources,
            destination: None,
            files_from: None,
            remote: None,
            receiver_options: None,
            interrupt: Arc::default(),
        }
    }

    /// Places the sources or the destination, according to `direction`, on `host`, which is reached
    /// through `shell`.
    pub fn remote(self, direction: Direction, host: Host, shell: Shell) -> Self {
        Self {
            remote: Some((direction, host, Access::Shell(shell))),
            ..self
        }
    }

    /// Places the sources or the destination, according to `direction`, on the rsync daemon of
    /// `host`. Those paths start with a module name. Pulling an empty path lists the modules, as
    /// [`Event::PeerMessage`]s.
    ///
    /// A failure has rsync's exit status as its [`Cause::Shell`]: 5 if the daemon refuses the
    /// request, 10 if it cannot be reached, and 35 if [`Daemon::connect_timeout`] expires.
    pub fn daemon(self, direction: Direction, host: Host, daemon: Daemon) -> Self {
        Self {
            remote: Some((direction, host, Access::Daemon(Box::new(daemon)))),
            ..self
        }
    }

    /// Transfers only the paths in `list`, which are relative to the single source directory.
    /// Usually combined with [`Options::relative`]
    /// and [`Options::directories`].
    pub fn only(self, list: FileList) -> Self {
        Self {
            files_from: Some(FilesFrom::Local(list.0)),
            ..self
        }
    }

    /// Like [`only`](Self::only), with the list in the file `path` on the remote host. It selects
    /// rsync's protocol.
    pub fn only_remote_list(self, path: impl AsRef<OsStr>, is_null_separated: bool) -> Self {
        Self {
            files_from: Some(FilesFrom::Remote {
                path: path.as_ref().into(),
                is_null_separated,
            }),
            ..self
        }
    }

    /// Gives the receiver of a local copy its own `options`, as `-M` does.
    #[cfg(feature = "cli")]
    pub(super) fn with_receiver_options(self, options: Options) -> Self {
        Self {
            receiver_options: Some(Box::new(options)),
            ..self
        }
    }

    /// Cancels the transfer soon after `flag` is set. No incomplete file is left under its final
    /// name, except with [`Options::in_place`].
    pub fn interrupted_by(self, flag: Arc<AtomicBool>) -> Self {
        Self {
            interrupt: flag,
            ..self
        }
    }

    /// Runs the transfer, and calls `listener` with each event, serially but from any thread.
    ///
    /// A file that cannot be copied does not abort the transfer: see [`Summary::failures`].
    pub fn run(
        mut self,
        options: &Options,
        mut listener: impl FnMut(Event) + Send,
    ) -> Result<Summary, Error> {
        let mut options = options.clone();
        if self.destination.is_none() {
            options.dry_run = true;
            options.delete = None;
            options.remove_source_files = false;
            // A push without a destination only lists the local sources.
            self.remote = self
                .remote
                .filter(|(direction, ..)| *direction == Direction::Pull);
        }
        options.validate()?;
        let backup_directory = options.backup.iter().flat_map(|backup| &backup.directory);
        let paths = self
            .sources
            .iter()
            .chain(&self.destination)
            .chain(options.find_references().1)
            .chain(&options.temp_directory)
            .chain(&options.partial_directory)
            .chain(backup_directory);
        for path in paths {
            check_path_len(path.as_bytes())?;
        }
        let key = crate::hash::generate_random_bytes()
            .map_err(|error| Error::from_source(Cause::Launch, error))?;
        if self.remote.is_none() {
            options.whole_file.get_or_insert(true);
            options.compress_level.get_or_insert(0);
        }
        let receiver_options = self.build_receiver_options(&options)?;
        let dispatcher = EventDispatcher::new(&mut listener);
        let interrupt = Arc::clone(&self.interrupt);
        let create_context = |options| {
            let base_directory = DirectoryRef::base(None);
            SessionContext::new(options, base_directory, key, &interrupt, &dispatcher)
        };
        let context = create_context(&options);
        let sources: NameList = self.sources.iter().map(|path| path.as_bytes()).collect();
        let destination = self.destination.as_deref().map(OsStr::as_bytes);
        let summary = match &self.remote {
            Some((direction, host, access)) => {
                let transfer = RemoteTransfer {
                    direction: *direction,
                    host,
                    sources,
                    destination,
                    files_from: self.files_from,
                };
                match access {
                    Access::Shell(shell) => run_through_shell(context, transfer, shell)?,
                    Access::Daemon(daemon) => launch::run_with_daemon(context, transfer, daemon)?,
                }
            }
            None => {
                let selection = select_sources(sources, self.files_from, &options)?;
                let receiver_options = receiver_options.as_ref().unwrap_or(&options);
                if options.whole_file == Some(false) || options.bandwidth.is_some() {
                    report_native_methods(&context);
                    let receiver = create_context(receiver_options);
                    run_over_pipes(context, receiver, selection, destination)?
                } else {
                    context.report_methods("none", "none", 0);
                    let summary = copy_locally(&context, receiver_options, selection, destination)?;
                    Summary {
                        sent_bytes: summary.literal_bytes,
                        ..summary
                    }
                }
            }
        };
        Ok(dispatcher.add_problem_counts(summary))
    }

    /// Returns the options of a local copy's receiver, if they differ from the sender's `options`.
    /// As in rsync, it counts as the remote host, which `--munge-links` does not affect.
    fn build_receiver_options(&mut self, options: &Options) -> Result<Option<Options>, Error> {
        let given_options = self.receiver_options.take();
        let Some(receiver) = given_options.filter(|_| self.destination.is_some()) else {
            return Ok(options.munge_links.then(|| Options {
                munge_links: false,
                ..options.clone()
            }));
        };
        receiver.validate()?;
        Ok(Some(Options {
            whole_file: options.whole_file,
            compress_level: options.compress_level,
            report: options.report,
            progress: options.progress,
            file_progress: options.file_progress,
            ..*receiver
        }))
    }
}

fn select_sources(
    sources: NameList,
    files_from: Option<FilesFrom>,
    options: &Options,
) -> Result<Selection, Error> {
    let paths = files_from.map(FilesFrom::into_local).transpose()?;
    Selection::new(&sources, paths.as_ref(), options.relative)
}

fn report_native_methods(context: &SessionContext) {
    let level = context.options.effective_compress_level();
    let compression = if level > 0 { "zstd" } else { "none" };
    context.report_methods("blake3", compression, level.into());
}

/// Logs in to the host, and runs the transfer with the protocol of the server that answers.
fn run_through_shell(
    context: SessionContext,
    transfer: RemoteTransfer,
    shell: &Shell,
) -> Result<Summary, Error> {
    let login = launch::log_in(&context, &transfer, shell)?;
    if let Some(version) = login.rsync_version {
        return launch::run_session(context, transfer, login.link, version);
    }
    report_native_methods(&context);
    let role = match (transfer.direction, transfer.destination) {
        (Direction::Push, Some(destination)) => ClientRole::Send {
            selection: select_sources(transfer.sources, transfer.files_from, context.options)?,
            destination: OsStr::from_bytes(destination),
        },
        (_, destination) => ClientRole::Receive {
            patterns: transfer.sources,
            files_from: transfer.files_from.map(FilesFrom::into_local).transpose()?,
            destination,
        },
    };
    run_over_shell(context, role, login.link, transfer.host)
}
