//! Opens the connection to a daemon: directly, or through a proxy, a program or a remote shell.

use std::ffi::{OsStr, OsString};
use std::io;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::config::{Daemon, DaemonRoute};
use super::lines::read_line;
use super::socket::{SOCKET_FAILURE, connect_socket};
use crate::printable::Printable;
use crate::remote::{ConnectionError, Host, ShellProcess, Stream};
use crate::sync::context::SessionContext;
use crate::sync::error::{Cause, Error};
use crate::sync::transport::remote_transfer::{ServerLink, convert_spawn_error, spawn_shell};
use crate::sync::transport::rsync::launch::login::RSYNC_PROGRAM;

const DEFAULT_PORT: u16 = 873;

pub(super) fn open_link<'a>(
    context: &SessionContext<'a>,
    host: &Host,
    daemon: &Daemon,
) -> Result<ServerLink<'a>, Error> {
    let interrupt = context.interrupt_flag();
    let port = daemon.port.unwrap_or(DEFAULT_PORT);
    let create_stream = |socket: OwnedFd| {
        let stream = Stream::new(socket.try_clone()?, socket, interrupt)?;
        stream.set_timeout(context.options.timeout);
        Ok::<_, ConnectionError>(stream)
    };
    let connect = |name, port| -> Result<Stream, Error> {
        let socket = connect_socket(name, port, daemon, interrupt)?;
        Ok(create_stream(socket.into())?)
    };
    log::debug!("connecting to a daemon: {:?}", daemon.route);
    let (process, stream) = match &daemon.route {
        DaemonRoute::Direct => (None, connect(check_host_name(host)?, port)?),
        DaemonRoute::Proxy(proxy) => {
            let host_name = check_host_name(host)?;
            let (credentials, proxy_name, proxy_port) = parse_proxy(proxy)?;
            let stream = connect(proxy_name, proxy_port)?;
            open_tunnel(&stream, host_name, port, credentials)?;
            (None, stream)
        }
        DaemonRoute::Program(template) => {
            let script = substitute_host_name(template, check_host_name(host)?);
            let (process, socket) = spawn_program(&script).map_err(convert_spawn_error)?;
            (Some(process), create_stream(socket)?)
        }
        DaemonRoute::Shell(shell) => {
            let program = context.options.rsync.program.as_deref();
            let mut command = shell.build_command(host).map_err(convert_spawn_error)?;
            command
                .arg(program.unwrap_or(RSYNC_PROGRAM.as_ref()))
                .args(["--server", "--daemon", "."])
                // For wrappers such as rsync-ssl, to which 0 means their default.
                .env("RSYNC_PORT", daemon.port.unwrap_or(0).to_string());
            let (process, stream) = spawn_shell(&mut command, interrupt)?;
            stream.set_timeout(context.options.timeout);
            (Some(process), stream)
        }
    };
    Ok(ServerLink { stream, process })
}

/// Returns the name of `host`, if it is safe in a shell command and in an HTTP request.
fn check_host_name(host: &Host) -> Result<&str, Error> {
    let is_valid_byte = |byte: u8| byte.is_ascii_alphanumeric() || b".-_:%".contains(&byte);
    let name = host.name.to_str().unwrap_or_default();
    if name.is_empty() || name.starts_with('-') || !name.bytes().all(is_valid_byte) {
        let message = "the daemon's host name is invalid";
        return Err(Error::for_path(Cause::Usage, host.name.as_bytes(), message));
    }
    Ok(name)
}

/// Returns the credentials, the host name and the port.
fn parse_proxy(proxy: &str) -> Result<(Option<&str>, &str, u16), Error> {
    let (credentials, address) = match proxy.rsplit_once('@') {
        Some((credentials, address)) => (Some(credentials), address),
        None => (None, proxy),
    };
    let (name, port) = address.rsplit_once(':').unwrap_or_default();
    // The message omits the value, which may contain a password.
    let message = "the proxy (RSYNC_PROXY) is not of the form [USER:PASSWORD@]HOST:PORT";
    let port = port
        .parse()
        .map_err(|_| Error::new(SOCKET_FAILURE, message))?;
    Ok((credentials, name.trim_matches(['[', ']']), port))
}

/// Asks the HTTP proxy on `stream` for a tunnel to `host_name`.
fn open_tunnel(
    stream: &Stream,
    host_name: &str,
    port: u16,
    credentials: Option<&str>,
) -> Result<(), Error> {
    let mut request = if host_name.contains(':') {
        format!("CONNECT [{host_name}]:{port} HTTP/1.0\r\n")
    } else {
        format!("CONNECT {host_name}:{port} HTTP/1.0\r\n")
    };
    if let Some(credentials) = credentials {
        let encoded = STANDARD.encode(credentials);
        request += &format!("Proxy-Authorization: Basic {encoded}\r\n");
    }
    stream.write_all(&[request.as_bytes(), b"\r\n"])?;
    let status_line = read_line(stream)?;
    let status = status_line.split(|&byte| byte == b' ').nth(1);
    if !status_line.starts_with(b"HTTP/") || !matches!(status, Some([b'2', _, _])) {
        let message = format!("the proxy answered \"{}\"", Printable(&status_line));
        return Err(Error::new(SOCKET_FAILURE, message));
    }
    while !read_line(stream)?.is_empty() {}
    Ok(())
}

/// Replaces `%H` with `host_name`, and `%%` with `%`.
fn substitute_host_name(template: &OsStr, host_name: &str) -> OsString {
    let mut script = Vec::new();
    let mut bytes = template.as_bytes().iter().peekable();
    while let Some(&byte) = bytes.next() {
        let escape = bytes.next_if(|next| byte == b'%' && b"H%".contains(next));
        match escape {
            Some(b'H') => script.extend(host_name.bytes()),
            _ => script.push(byte),
        }
    }
    OsString::from_vec(script)
}

/// Runs `script` with a loopback TCP connection as its standard input and output, because
/// `rsync --daemon` serves those only if they are a socket with an IP address.
fn spawn_program(script: &OsStr) -> io::Result<(ShellProcess, OwnedFd)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let socket = TcpStream::connect(listener.local_addr()?)?;
    let (child_socket, peer_address) = listener.accept()?;
    if peer_address != socket.local_addr()? {
        return Err(io::Error::other(
            "another process connected to the socket for RSYNC_CONNECT_PROG",
        ));
    }
    socket.set_nodelay(true)?;
    child_socket.set_nodelay(true)?;
    let process = ShellProcess::spawn(
        Command::new("sh")
            .arg("-c")
            .arg(script)
            .stdin(OwnedFd::from(child_socket.try_clone()?))
            .stdout(OwnedFd::from(child_socket)),
    )?;
    Ok((process, socket.into()))
}
