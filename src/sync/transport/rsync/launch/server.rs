//! `rsync --server`: prepares the paths, exchanges the versions, and runs a session.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::confinement::Confinement;
use super::version::{encode_version, get_offered_version, select_version};
use crate::fs::{DirectoryRef, NameList};
use crate::remote::{ConnectionError, Greeting, Stream};
use crate::sync::error::{Cause, Error};
use crate::sync::event::Summary;
use crate::sync::file_list::files_from::FileList;
use crate::sync::file_list::wildcards::expand_pattern;
use crate::sync::line_reader::check_path_len;
use crate::sync::options::Options;
use crate::sync::transport::rsync::session::{
    PathList, Role, ServerEnvironment, ServerReporter, run_server,
};

/// The command line of `rsync --server`, apart from the options of the transfer.
#[derive(Default)]
pub struct ServerRequest {
    pub(in crate::sync) is_sender: bool,
    pub(in crate::sync) is_list_only: bool,
    /// The sources, or the destination.
    pub(in crate::sync) paths: Vec<OsString>,
    /// The letters after `-e.`.
    pub(in crate::sync) capabilities: Vec<u8>,
    /// `-` is the list that the client forwards.
    pub(in crate::sync) files_from: Option<OsString>,
    pub(in crate::sync) is_null_separated: bool,
    pub(in crate::sync) confinement_root: Option<OsString>,
    pub(in crate::sync) log_file: Option<OsString>,
}

/// A server of rsync's protocol whose arguments are valid.
pub struct RsyncServer {
    base_directory: Arc<DirectoryRef>,
    capabilities: Vec<u8>,
    is_sender: bool,
    /// The sources, or at most one destination.
    paths: NameList,
    files_from: Option<PathList>,
}

impl RsyncServer {
    /// Validates `arguments` and `options`, and converts their paths under `--confine-root`.
    pub fn new(arguments: ServerRequest, options: &mut Options) -> Result<Self, Error> {
        let is_sender = arguments.is_sender;
        let mut base_directory = DirectoryRef::base(None);
        let root = arguments.confinement_root.as_deref();
        let confinement = root.map(Confinement::new).transpose()?.flatten();
        let list_path = arguments.files_from.as_ref().filter(|path| *path != "-");
        if let Some(confinement) = &confinement {
            options.check_confinement(is_sender)?;
            // A device file would give access to data outside the root.
            options.rsync.drop_devices = true;
            confinement.convert_options(options)?;
            for path in list_path.into_iter().chain(&arguments.log_file) {
                confinement.check_file(path)?;
            }
            base_directory = confinement.create_base_directory();
        }
        let mut paths = NameList::default();
        for path in &arguments.paths {
            check_path_len(path.as_bytes())?;
            let path = match &confinement {
                Some(confinement) => {
                    confinement.convert_operand(path.as_bytes(), is_sender && options.relative)?
                }
                None => path.as_bytes().into(),
            };
            // With `-s`, no shell has expanded the sources.
            let matches = if is_sender && options.rsync.secluded_arguments {
                expand_pattern(&base_directory, &path)
            } else {
                vec![path]
            };
            for path in matches {
                check_path_len(&path)?;
                paths.push(&path);
            }
        }
        if arguments.is_list_only && !is_sender {
            paths = NameList::default();
            options.dry_run = true;
            options.delete = None;
            options.remove_source_files = false;
        }
        options.validate()?;
        let files_from = match list_path {
            Some(path) => Some(read_path_list(path, arguments.is_null_separated)?),
            None => arguments.files_from.is_some().then_some(PathList::FromPeer),
        };
        Ok(Self {
            base_directory,
            capabilities: arguments.capabilities,
            is_sender,
            paths,
            files_from,
        })
    }

    /// Whether the server sends files.
    pub fn is_sender(&self) -> bool {
        self.is_sender
    }

    /// Exchanges the protocol versions with the client on `input` and `output`. Setting `interrupt`
    /// cancels this and the session.
    pub fn connect(
        self,
        options: Options,
        input: OwnedFd,
        output: OwnedFd,
        interrupt: &AtomicBool,
    ) -> Result<ServerSession<'_>, Error> {
        let stream = Stream::new(input, output, interrupt).map_err(ConnectionError::from)?;
        stream.set_timeout(options.timeout);
        let offered_version = get_offered_version(&options)?;
        stream.write_all(&[&encode_version(offered_version)])?;
        let Greeting::Rsync(client_version) = Greeting::read(&stream)? else {
            let message = "the client did not send a version of rsync's protocol";
            return Err(Error::new(Cause::Incompatible, message));
        };
        Ok(ServerSession {
            server: self,
            options,
            stream,
            version: select_version(offered_version, client_version)?,
            interrupt,
        })
    }
}

/// A server that has agreed on a protocol version with its client.
pub struct ServerSession<'a> {
    server: RsyncServer,
    options: Options,
    stream: Stream<'a>,
    version: u8,
    interrupt: &'a AtomicBool,
}

impl ServerSession<'_> {
    /// Runs the transfer. An error is also sent to the client, if the connection allows.
    pub fn run(self, reporter: &mut dyn ServerReporter) -> Result<Summary, Error> {
        let server = self.server;
        let role = if server.is_sender {
            Role::Send {
                sources: server.paths,
                files_from: server.files_from,
            }
        } else {
            Role::Receive {
                destination: server.paths.iter().next(),
                requested: None,
                forwarded_paths: match server.files_from {
                    Some(PathList::Local(paths)) => Some(paths),
                    _ => None,
                },
            }
        };
        let environment = ServerEnvironment {
            base_directory: server.base_directory,
            interrupt: self.interrupt,
            reporter,
        };
        run_server(
            self.options,
            &self.stream,
            self.version,
            &server.capabilities,
            role,
            environment,
        )
    }
}

fn read_path_list(path: &OsStr, is_null_separated: bool) -> Result<PathList, Error> {
    let file = File::open(path).map_err(|error| {
        let message = format!("cannot open the --files-from list: {error}");
        Error::for_path(Cause::Usage, path.as_bytes(), message)
    })?;
    let FileList(paths) = FileList::read(file, path, is_null_separated)?;
    Ok(PathList::Local(paths))
}
