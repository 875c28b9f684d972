//! Opens a TCP connection with a daemon's socket settings.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use socket2::{Domain, Socket, Type};

use super::config::{Daemon, IpVersion};
use crate::printable::Printable;
use crate::sync::error::{Cause, Error};

/// rsync's exit statuses.
pub(super) const SOCKET_FAILURE: Cause = Cause::Shell(10);
const CONNECT_TIMEOUT: Cause = Cause::Shell(35);

const INTERRUPT_POLL_INTERVAL: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 50_000_000,
};
const TOS_LOW_DELAY: u32 = 0x10;
const TOS_THROUGHPUT: u32 = 0x08;

/// Connects to the first address of `host_name` that accepts. The socket is non-blocking.
pub(super) fn connect_socket(
    host_name: &str,
    port: u16,
    daemon: &Daemon,
    interrupt: &AtomicBool,
) -> Result<Socket, Error> {
    let socket_options = parse_socket_options(&daemon.socket_options)?;
    let local_name = daemon.local_address.as_ref();
    let local_addresses = local_name.map(|name| resolve_name(name, 0, daemon.ip_version));
    let local_addresses = local_addresses.transpose()?;
    let open_socket = |address: SocketAddr| {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        // Messages are written whole, so Nagle's algorithm would only delay them.
        socket.set_tcp_nodelay(true)?;
        for (set_option, value) in &socket_options {
            set_option(&socket, *value)?;
        }
        if let Some(local_addresses) = &local_addresses {
            let mut candidates = local_addresses.iter();
            let local_address = candidates.find(|local| local.is_ipv4() == address.is_ipv4());
            socket.bind(&(*local_address.ok_or(Errno::AFNOSUPPORT)?).into())?;
        }
        socket.set_nonblocking(true)?;
        match socket.connect(&address.into()) {
            Err(error) if Errno::from_io_error(&error) != Some(Errno::INPROGRESS) => Err(error),
            _ => wait_until_connected(&socket, daemon, interrupt).map(|()| socket),
        }
    };
    let mut last_error = io::ErrorKind::AddrNotAvailable.into();
    for address in resolve_name(host_name, port, daemon.ip_version)? {
        match open_socket(address) {
            Ok(socket) => return Ok(socket),
            Err(_) if interrupt.load(Relaxed) => return Err(Error::interrupted()),
            Err(error) => last_error = error,
        }
        log::debug!("cannot connect to {address}: {last_error}");
    }
    let cause = match last_error.kind() {
        io::ErrorKind::TimedOut if daemon.connect_timeout.is_some() => CONNECT_TIMEOUT,
        _ => SOCKET_FAILURE,
    };
    let host_name = Printable(host_name.as_bytes());
    let message = format!("failed to connect to {host_name}, port {port}: {last_error}");
    Err(Error::new(cause, message).with_source(last_error))
}

fn resolve_name(
    name: &str,
    port: u16,
    ip_version: Option<IpVersion>,
) -> Result<Vec<SocketAddr>, Error> {
    let reject = |message: String| Error::for_path(SOCKET_FAILURE, name.as_bytes(), message);
    let addresses: Vec<_> = (name, port)
        .to_socket_addrs()
        .map_err(|error| reject(format!("cannot resolve the host name: {error}")))?
        .filter(|address| {
            ip_version.is_none_or(|version| address.is_ipv4() == (version == IpVersion::V4))
        })
        .collect();
    if addresses.is_empty() {
        return Err(reject("no address has the requested IP version".into()));
    }
    Ok(addresses)
}

fn wait_until_connected(
    socket: &Socket,
    daemon: &Daemon,
    interrupt: &AtomicBool,
) -> io::Result<()> {
    let start_time = Instant::now();
    let has_expired = |timeout| start_time.elapsed() >= timeout;
    while !interrupt.load(Relaxed) && !daemon.connect_timeout.is_some_and(has_expired) {
        let descriptors = &mut [PollFd::new(socket, PollFlags::OUT)];
        if rustix::event::poll(descriptors, Some(&INTERRUPT_POLL_INTERVAL)) == Ok(1) {
            return socket.take_error()?.map_or(Ok(()), Err);
        }
    }
    Err(io::ErrorKind::TimedOut.into())
}

type OptionSetter = fn(&Socket, u32) -> io::Result<()>;

/// Parses `NAME[=VALUE]` items. The default value is 1.
fn parse_socket_options(text: &str) -> Result<Vec<(OptionSetter, u32)>, Error> {
    let parse_item = |item: &str| {
        let (name, value) = item.split_once('=').unwrap_or((item, "1"));
        let setter: OptionSetter = match name {
            "SO_KEEPALIVE" => |socket, value| socket.set_keepalive(value != 0),
            "SO_REUSEADDR" => |socket, value| socket.set_reuse_address(value != 0),
            "SO_BROADCAST" => |socket, value| socket.set_broadcast(value != 0),
            "TCP_NODELAY" => |socket, value| socket.set_tcp_nodelay(value != 0),
            "IPTOS_LOWDELAY" => |socket, _| socket.set_tos_v4(TOS_LOW_DELAY),
            "IPTOS_THROUGHPUT" => |socket, _| socket.set_tos_v4(TOS_THROUGHPUT),
            "SO_SNDBUF" => |socket, value| socket.set_send_buffer_size(value as usize),
            "SO_RCVBUF" => |socket, value| socket.set_recv_buffer_size(value as usize),
            // These concern blocking calls, which are never made.
            "SO_SNDLOWAT" | "SO_RCVLOWAT" | "SO_SNDTIMEO" | "SO_RCVTIMEO" => |_, _| Ok(()),
            _ => return None,
        };
        Some((setter, value.parse().ok()?))
    };
    text.split([',', ' ', '\t'])
        .filter(|item| !item.is_empty())
        .map(|item| {
            parse_item(item).ok_or_else(|| {
                let message = "--sockopts has an unknown socket option, or an invalid value";
                Error::for_path(Cause::Usage, item.as_bytes(), message)
            })
        })
        .collect()
}
