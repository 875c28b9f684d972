//! The text exchange with a daemon: greetings, the module name and authentication.

use std::os::unix::ffi::OsStrExt;

use super::authentication::{compute_response, format_digest_names, read_password, select_digest};
use super::config::Daemon;
use super::lines::read_line;
use crate::printable::Printable;
use crate::remote::{Host, Stream};
use crate::sync::context::SessionContext;
use crate::sync::error::{Cause, Error};
use crate::sync::event::{Event, PeerMessage, Severity};
use crate::sync::transport::rsync::launch::version::{get_offered_version, select_version};

/// rsync's exit status for a failure of this exchange.
pub(super) const HANDSHAKE_FAILURE: Cause = Cause::Shell(5);
const PREFIX: &str = "@RSYNCD: ";

pub(super) struct Handshake<'a> {
    pub(super) context: &'a SessionContext<'a>,
    pub(super) stream: &'a Stream<'a>,
    pub(super) host: &'a Host,
    pub(super) daemon: &'a Daemon,
}

impl Handshake<'_> {
    /// Returns the agreed protocol version, or `None` if the daemon has listed its modules instead.
    pub(super) fn open_module(&self, module: &[u8]) -> Result<Option<u8>, Error> {
        let offered_version = get_offered_version(self.context.options)?;
        let mut request = format!("{PREFIX}{offered_version}.0 {}\n", format_digest_names());
        let early_input = &self.daemon.early_input;
        if !early_input.is_empty() {
            request += &format!("#early_input={}\n", early_input.len());
        }
        let request = [request.as_bytes(), early_input, module, b"\n"].concat();
        // If the daemon has closed the connection, its last line gives the reason.
        let _ = self.stream.write_all(&[&request]);
        let (daemon_version, digest_names) = parse_greeting(&read_line(self.stream)?)?;
        let version = select_version(offered_version, daemon_version)?;
        let mut is_authenticated = false;
        loop {
            let line = read_line(self.stream)?;
            let command = line.strip_prefix(PREFIX.as_bytes()).unwrap_or_default();
            if command == b"OK" {
                return Ok(Some(version));
            } else if command == b"EXIT" && matches!(module, b"" | b"#list") {
                return Ok(None);
            } else if let Some(challenge) = command.strip_prefix(b"AUTHREQD ")
                && !is_authenticated
            {
                self.authenticate(challenge, &digest_names, version)?;
                is_authenticated = true;
            } else if line.starts_with(b"@ERROR") || !command.is_empty() {
                return Err(Error::new(HANDSHAKE_FAILURE, Printable(&line)));
            } else if !self.daemon.no_motd {
                let message = PeerMessage::new(Severity::Info, [&line[..], b"\n"].concat());
                self.context.emit_event(Event::PeerMessage(message));
            }
        }
    }

    fn authenticate(
        &self,
        challenge: &[u8],
        digest_names: &[String],
        version: u8,
    ) -> Result<(), Error> {
        let digest = select_digest(digest_names, version).ok_or_else(|| {
            let message = format!("the daemon supports none of {}", format_digest_names());
            Error::new(HANDSHAKE_FAILURE, message)
        })?;
        let password = read_password(&self.daemon.password)?;
        self.context.check_cancelled()?;
        let password = password.ok_or_else(|| {
            let message = "the module requires a password; use --password-file or RSYNC_PASSWORD";
            Error::new(HANDSHAKE_FAILURE, message)
        })?;
        let mut users = self.host.user.iter().chain(&self.daemon.default_user);
        let user = users.find(|user| !user.is_empty());
        let user = user.map_or(&b"nobody"[..], |user| user.as_bytes());
        if user.iter().any(u8::is_ascii_whitespace) {
            let message = "the user name contains whitespace";
            return Err(Error::for_path(Cause::Usage, user, message));
        }
        let response = compute_response(&password, challenge, digest);
        let line = [user, b" ", response.as_bytes(), b"\n"].concat();
        Ok(self.stream.write_all(&[&line])?)
    }
}

/// Parses `@RSYNCD: VERSION[.SUBVERSION] [DIGEST]...`. Returns the version and the digests' names.
fn parse_greeting(line: &[u8]) -> Result<(u8, Vec<String>), Error> {
    let parse_line = || {
        let mut words = str::from_utf8(line).ok()?.strip_prefix(PREFIX)?.split(' ');
        let first_word = words.next()?;
        let (version, subversion) = first_word.split_once('.').unwrap_or((first_word, "0"));
        // A pre-release has a subversion, and fully supports only the previous version.
        let is_prerelease = subversion != "0";
        let version = version.parse::<u8>().ok()?;
        let names = words.filter(|word| !word.is_empty()).map(str::to_owned);
        Some((version.checked_sub(is_prerelease.into())?, names.collect()))
    };
    parse_line().ok_or_else(|| {
        let line = Printable(line);
        let message = format!("the server sent \"{line}\" instead of an rsync daemon's greeting");
        Error::new(HANDSHAKE_FAILURE, message)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn greeting_gives_the_version_and_the_digests() {
        let parse = |line: &str| parse_greeting(line.as_bytes()).ok();
        let names = vec!["md5".into(), "md4".into()];
        assert_eq!(parse("@RSYNCD: 32.0 md5 md4"), Some((32, names)));
        assert_eq!(parse("@RSYNCD: 29"), Some((29, Vec::new())));
        assert_eq!(parse("@RSYNCD: 31.14"), Some((30, Vec::new())));
        for line in ["", "SSH-2.0", "@RSYNCD: ", "@RSYNCD: 0.1", "@RSYNCD: 999.0"] {
            assert_eq!(parse(line), None, "{line}");
        }
    }
}
