//! The programs at the two ends of a differential run, and the connection between them.

use std::fmt;
use std::os::unix::fs::symlink;

use crate::servers::Server;
use crate::support::{ROLLSYNC, TestDirectory};

/// The commands of rsync 3.5, 3.2.7 and 3.1.3. `.ci/run` installs them.
pub const STOCK_PEERS: [&str; 3] = ["rsync", "rsync-3.2.7", "rsync-3.1.3"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Program {
    /// rollsync, which selects the transport itself.
    Rollsync,
    /// A link named `rsync` to rollsync, which uses rsync's protocol.
    Link,
    /// One of [`STOCK_PEERS`].
    Stock(&'static str),
}

#[derive(Clone, Copy)]
pub enum Connection<'a> {
    LocalShell,
    Ssh(&'a Server),
    /// A daemon for each of [`STOCK_PEERS`].
    Daemon(&'a [Server]),
}

#[derive(Clone, Copy)]
pub struct Pairing<'a> {
    pub client: Program,
    pub server: Program,
    /// `--protocol`.
    pub max_version: Option<u8>,
    pub connection: Connection<'a>,
}

impl Pairing<'_> {
    /// Returns the pairing with the latest rsync in place of rollsync.
    pub fn to_reference(self) -> Self {
        let [client, server] = [self.client, self.server].map(|program| match program {
            Program::Stock(_) => program,
            _ => Program::Stock(STOCK_PEERS[0]),
        });
        Self {
            client,
            server,
            ..self
        }
    }

    /// Returns false if rsync cannot run `arguments` in this pairing, or has no comparable result.
    pub fn supports(&self, arguments: &str) -> bool {
        let has_any = |flags: &[&str]| flags.iter().any(|flag| arguments.contains(flag));
        let has_oldest_peer = [self.client, self.server].contains(&Program::Stock(STOCK_PEERS[2]));
        let preset = arguments.split(' ').nth(1).unwrap();
        let lacks_owners =
            has_any(&["--chown", "map="]) && (!preset.starts_with("-a") || has_any(&["--no-o"]));
        // conda-forge's rsync 3.1.3 has no ACLs, and its `--chown` does not imply `-og`.
        let lacks_flag = self.max_version == Some(29) && preset.contains(['A', 'X'])
            || has_oldest_peer && (preset.contains('A') || has_any(&["--mkpath"]) || lacks_owners);
        // `-R` copies the random name of the directory. rsync escapes the `*` of `--chown` in a way
        // that an older daemon does not revert.
        let differs_for_daemon = self.find_daemon().is_some() && has_any(&[" -R ", "--chown"]);
        // `--size-only` overrides the `-I` of `select_aligning_flags`.
        let cannot_align = self.server != Program::Rollsync
            && has_any(&["--remove-source-files"])
            && has_any(&["--size-only"]);
        !(lacks_flag || differs_for_daemon || cannot_align)
    }

    /// Returns the flags that give rsync the behaviour in which rollsync differs on purpose.
    pub fn select_aligning_flags(&self, arguments: &str) -> String {
        let has_flag = |flag| arguments.split(' ').any(|argument| argument == flag);
        let mut flags = String::new();
        // rsync's protocol can confirm that a source may be removed only by transferring it.
        if self.server != Program::Rollsync && has_flag("--remove-source-files") {
            flags += " -I";
        }
        // rsync's default time of deletion depends on the protocol version.
        if self.max_version == Some(29) && (has_flag("--delete") || has_flag("--delete-excluded")) {
            flags += " --delete-before";
        }
        flags
    }

    /// Whether the protocol carries the nanoseconds of a time.
    pub fn has_nanoseconds(&self) -> bool {
        self.max_version.is_none_or(|version| version >= 31)
    }

    /// Creates the directory in which both ends resolve their paths.
    pub fn create_directory(&self) -> TestDirectory {
        self.find_daemon()
            .map_or_else(TestDirectory::new, |daemon| {
                TestDirectory::new_in(&daemon.directory.path("data"))
            })
    }

    fn find_daemon(&self) -> Option<&Server> {
        let Connection::Daemon(daemons) = self.connection else {
            return None;
        };
        let mut peers = STOCK_PEERS.map(Program::Stock).into_iter();
        Some(&daemons[peers.position(|peer| peer == self.server)?])
    }

    /// Returns the shell command that runs `arguments` in `directory`. It is valid as long as
    /// `links` exists, in which it creates the link named `rsync`.
    pub fn build_command(
        &self,
        arguments: &str,
        directory: &TestDirectory,
        links: &TestDirectory,
    ) -> String {
        let link = links.path("rsync");
        symlink(ROLLSYNC, &link).unwrap();
        let link = link.display();
        let mut command = match self.client {
            Program::Rollsync => "rollsync sync".into(),
            Program::Link => format!("{link} --transport=rsync"),
            Program::Stock(name) => name.into(),
        };
        if let Some(version) = self.max_version {
            command += &format!(" --protocol={version}");
        }
        if let Some(daemon) = self.find_daemon() {
            let path = directory.path("");
            let name = path.file_name().unwrap().display();
            let url = format!("rsync://127.0.0.1:{}/open/{name}/", daemon.port);
            return format!("{command} {}", arguments.replace("host:", &url));
        }
        // sshd has its own `PATH`.
        let server = match self.server {
            Program::Rollsync => return format!("{command} {arguments}"),
            Program::Link => link.to_string(),
            Program::Stock(name) => format!("$(which {name})"),
        };
        match self.connection {
            Connection::Ssh(sshd) => format!(
                r#"{command} -e '{}' --rsync-path="umask 022; cd {} && {server}" {}"#,
                sshd.get_ssh_command("free"),
                directory.path("").display(),
                arguments.replace("host:", "127.0.0.1:")
            ),
            _ => format!("{command} --rsync-path={server} {arguments}"),
        }
    }
}

impl fmt::Display for Pairing<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "client {:?}, server {:?}",
            self.client, self.server
        )?;
        self.max_version
            .map_or(Ok(()), |version| write!(formatter, ", protocol {version}"))
    }
}
