//! Runs a program on another host through ssh or a compatible command.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::stderr_relay::{StderrRelay, forward_stderr};
use crate::printable::Printable;

/// Where the suggested install command puts rollsync, relative to the remote home directory.
pub(super) const INSTALL_PATH: &str = ".local/bin/rollsync";
/// The time between `SIGTERM` and `SIGKILL`.
const TERMINATION_TIMEOUT: Duration = Duration::from_millis(200);
const MAX_EXIT_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A remote host, and the user to log in as.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// The user name, or `None` for the remote shell's default.
    pub user: Option<OsString>,
    /// The host name or IP address.
    pub name: OsString,
}

impl Host {
    /// Splits `[user@]host:path` into the host and the path. Returns `None` if `text` is a local
    /// path: it has no colon, or a slash before the first one. An IPv6 address is written in
    /// brackets, which may also enclose the user.
    pub fn split(text: &OsStr) -> Option<(Self, &OsStr)> {
        let text = text.as_bytes();
        let is_opening_bracket =
            |index: usize| text[index] == b'[' && (index == 0 || text[index - 1] == b'@');
        let mut is_in_brackets = false;
        let separator_index = text.iter().enumerate().position(|(index, &byte)| {
            is_in_brackets = is_opening_bracket(index) || is_in_brackets && byte != b']';
            byte == b'/' || byte == b':' && !is_in_brackets
        })?;
        if separator_index == 0 || text[separator_index] != b':' {
            return None;
        }
        let login = &text[..separator_index];
        let login = match (0..login.len()).find(|&index| is_opening_bracket(index)) {
            // Text after the closing bracket, as in `[draft] notes: 1`, makes it a local path.
            Some(index) => [&login[..index], login[index + 1..].strip_suffix(b"]")?].concat(),
            None => login.to_vec(),
        };
        let (user, name) = match login.iter().rposition(|&byte| byte == b'@') {
            Some(index) => (Some(&login[..index]), &login[index + 1..]),
            None => (None, &login[..]),
        };
        let to_os_string = |bytes| OsStr::from_bytes(bytes).to_owned();
        let host = Self {
            user: user.map(to_os_string),
            name: to_os_string(name),
        };
        Some((host, OsStr::from_bytes(&text[separator_index + 1..])))
    }
}

/// The remote shell, and the program that it runs.
#[derive(Clone, Debug)]
pub struct Shell {
    /// The local command line. It is split at spaces, except within single or double quotes.
    pub command: OsString,
    /// The command that runs rollsync on the remote host. The argument `serve` is appended to it.
    pub program: OsString,
}

impl Default for Shell {
    fn default() -> Self {
        Self {
            command: "ssh".into(),
            program: "rollsync".into(),
        }
    }
}

impl Shell {
    /// Returns the local command and its arguments, up to and including the host name.
    fn build_login_command(&self, host: &Host) -> io::Result<Vec<OsString>> {
        let invalid_input = |message: String| io::Error::new(io::ErrorKind::InvalidInput, message);
        // The command is not quoted in the message, because it may contain a password.
        let mut words = split_command(self.command.as_bytes()).ok_or_else(|| {
            invalid_input("the remote shell command is empty, or has an unclosed quote".into())
        })?;
        for name in host.user.iter().chain([&host.name]) {
            if name.is_empty() || name.as_bytes().starts_with(b"-") {
                return Err(invalid_input(format!(
                    "invalid host or user name \"{}\": it cannot be empty, or start with a dash",
                    Printable(name.as_bytes())
                )));
            }
        }
        if let Some(user) = &host.user
            && !words.iter().any(|word| word == "-l")
        {
            words.extend(["-l".into(), user.clone()]);
        }
        words.push(host.name.clone());
        Ok(words)
    }

    /// Returns the command that logs in to `host`. The remote shell parses any further arguments.
    pub(crate) fn build_command(&self, host: &Host) -> io::Result<Command> {
        let login_command = self.build_login_command(host)?;
        // The shell's own arguments are not logged, because they may contain a password.
        log::debug!("starting {:?} for host {:?}", login_command[0], host.name);
        let mut command = Command::new(&login_command[0]);
        command
            .args(&login_command[1..])
            // `SendEnv` could pass a mirror's passphrase to the host that it protects against.
            .env_remove("ROLLSYNC_PASSPHRASE")
            .env_remove("ROLLSYNC_NEW_PASSPHRASE")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        Ok(command)
    }

    /// Adds `option` to the command if its program is ssh. Others may not accept it.
    #[cfg(feature = "cli")]
    pub(crate) fn add_ssh_option(&mut self, option: &str) {
        let words = split_command(self.command.as_bytes()).unwrap_or_default();
        let program = words.first().map(std::path::Path::new);
        if program.is_some_and(|program| program.ends_with("ssh")) {
            self.command.push(format!(" {option}"));
        }
    }

    /// Returns a shell command that copies the running executable to [`INSTALL_PATH`] on `host`.
    pub(super) fn format_install_command(&self, host: &Host) -> String {
        let login_command = self.build_login_command(host).unwrap_or_default();
        let login_words: Vec<String> = login_command.iter().map(|word| quote_word(word)).collect();
        let executable =
            std::env::current_exe().map_or("rollsync".into(), |path| quote_word(path.as_os_str()));
        format!(
            "{} 'mkdir -p .local/bin && cat >{INSTALL_PATH} && chmod +x {INSTALL_PATH}' <{executable}",
            login_words.join(" ")
        )
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot run {}: {source}", Printable(program.as_bytes()))]
struct SpawnError {
    program: OsString,
    source: io::Error,
}

/// A running remote shell. Dropping it terminates the process.
pub(crate) struct ShellProcess {
    child: Child,
    stderr_relay: Option<StderrRelay>,
}

impl ShellProcess {
    /// Starts `command`. If its standard error is piped, that is relayed with a delay.
    pub(crate) fn spawn(command: &mut Command) -> io::Result<Self> {
        let child = command.spawn().map_err(|source| {
            let program = command.get_program().into();
            io::Error::new(source.kind(), SpawnError { program, source })
        })?;
        let mut process = Self {
            child,
            stderr_relay: None,
        };
        let stderr = process.child.stderr.take();
        process.stderr_relay = stderr.map(StderrRelay::start).transpose()?;
        Ok(process)
    }

    /// Returns the stdout and the stdin of a command from [`Shell::build_command`], once.
    pub(crate) fn take_pipes(&mut self) -> (OwnedFd, OwnedFd) {
        let stdout = self.child.stdout.take().expect("stdout is piped");
        let stdin = self.child.stdin.take().expect("stdin is piped");
        (stdout.into(), stdin.into())
    }

    /// Relays standard error without a delay from now on.
    pub(crate) fn end_stderr_delay(&mut self) {
        if let Some(relay) = &mut self.stderr_relay {
            relay.end_delay();
        }
    }

    /// Stops relaying standard error, and returns the text that was still delayed.
    pub(crate) fn take_stderr(&mut self) -> Vec<u8> {
        let relay = self.stderr_relay.take();
        relay.map(StderrRelay::stop).unwrap_or_default()
    }

    pub(crate) fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Waits up to `timeout` for the shell to exit, and returns its exit status. Returns `None` if
    /// it is still running, or was killed by a signal.
    pub(crate) fn wait_for_exit(&mut self, timeout: Duration) -> Option<i32> {
        let start_time = Instant::now();
        loop {
            match self.child.try_wait() {
                Ok(None) if start_time.elapsed() < timeout => {
                    std::thread::sleep((start_time.elapsed() / 8).min(MAX_EXIT_POLL_INTERVAL))
                }
                status => return status.ok()??.code(),
            }
        }
    }
}

impl Drop for ShellProcess {
    fn drop(&mut self) {
        // `SIGTERM` comes first so that ssh, at a password prompt, can restore the terminal's echo.
        if self.is_running() {
            let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
            self.wait_for_exit(TERMINATION_TIMEOUT);
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
        forward_stderr(&self.take_stderr());
    }
}

/// Quotes `word` for a POSIX shell, if it needs quoting.
fn quote_word(word: &OsStr) -> String {
    let text = Printable(word.as_bytes()).to_string();
    let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./=:@,".contains(&byte);
    if !text.is_empty() && text.bytes().all(is_safe) {
        text
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// Splits `command` into words as rsync does: a backslash is literal, and within quotes a doubled
/// quote character is literal. Returns `None` if there is no word, or a quote is not closed.
fn split_command(command: &[u8]) -> Option<Vec<OsString>> {
    let mut words = Vec::new();
    let mut word: Option<Vec<u8>> = None;
    let mut open_quote = None;
    let mut bytes = command.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        match (byte, open_quote) {
            (b' ', None) => words.extend(word.take()),
            (b'\'' | b'"', None) => {
                open_quote = Some(byte);
                word.get_or_insert_default();
            }
            (_, Some(quote)) if byte == quote && bytes.next_if_eq(&quote).is_none() => {
                open_quote = None
            }
            _ => word.get_or_insert_default().push(byte),
        }
    }
    words.extend(word);
    (open_quote.is_none() && !words.is_empty())
        .then(|| words.into_iter().map(OsString::from_vec).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_split_at_spaces_outside_quotes() {
        assert_eq!(
            split_command(br#"ssh  -o 'A b' "c""d" '' e\f"#).unwrap(),
            ["ssh", "-o", "A b", "c\"d", "", "e\\f"]
        );
        assert_eq!(
            [split_command(b"ssh 'a"), split_command(b" ")],
            [None, None]
        );
    }

    #[test]
    fn a_colon_before_any_slash_names_a_host() {
        let split = |text: &str| {
            Host::split(text.as_ref()).map(|(host, path)| {
                format!(
                    "{}|{}|{}",
                    host.user.unwrap_or_default().display(),
                    host.name.display(),
                    path.display()
                )
            })
        };
        assert_eq!(split("a@b@host:x:y/z").unwrap(), "a@b|host|x:y/z");
        assert_eq!(split("me@[::1]:").unwrap(), "me|::1|");
        assert_eq!(split("[me@::1]:path").unwrap(), "me|::1|path");
        assert_eq!(split("[draft] notes: 1"), None);
        assert_eq!(
            [split("./a:b"), split("plain"), split(":x")],
            [None, None, None]
        );
    }
}
