//! The flags that configure the connection to an rsync daemon.

use std::time::Duration;

use crate::sync::arguments::flag::Flag;
use crate::sync::{IpVersion, Password};

pub(super) const FLAGS: &[Flag] = &[
    Flag::parsed_value("port", "PORT", |state, value| {
        let port = value.as_str().parse();
        let port = port.map_err(|_| value.build_error("a port number"))?;
        state.connection.daemon.port = (port > 0).then_some(port);
        Ok(())
    })
    .help("Connect to a daemon on PORT [default: 873]"),
    Flag::raw_value("password-file", "FILE", |state, path| {
        state.connection.daemon.password = Password::File(path.into())
    })
    .help("Read the daemon's password from FILE [default: $RSYNC_PASSWORD, or a prompt]"),
    Flag::parsed_value("contimeout", "SECONDS", |state, value| {
        let seconds = value.parse_integer()?.max(0) as u64;
        state.connection.daemon.connect_timeout =
            (seconds > 0).then(|| Duration::from_secs(seconds));
        Ok(())
    })
    .help("Fail if connecting to the daemon takes more than SECONDS"),
    Flag::switch("no-contimeout", |state, _| {
        state.connection.daemon.connect_timeout = None
    }),
    Flag::switch("no-motd", |state, _| state.connection.daemon.no_motd = true)
        .help("Do not print the daemon's message of the day"),
    Flag::switch("motd", |state, _| state.connection.daemon.no_motd = false),
    Flag::switch("ipv4", |state, _| {
        state.connection.daemon.ip_version = Some(IpVersion::V4)
    })
    .short('4')
    .help("Connect with IPv4, to a daemon or with ssh"),
    Flag::switch("ipv6", |state, _| {
        state.connection.daemon.ip_version = Some(IpVersion::V6)
    })
    .short('6')
    .help("Connect with IPv6, to a daemon or with ssh"),
    Flag::parsed_value("address", "ADDRESS", |state, value| {
        state.connection.daemon.local_address = Some(value.as_str().into());
        Ok(())
    })
    .help("Connect to the daemon from the local ADDRESS"),
    Flag::parsed_value("sockopts", "OPTIONS", |state, value| {
        state.connection.daemon.socket_options = value.as_str().into();
        Ok(())
    })
    .help("Set socket options for the daemon, as in SO_KEEPALIVE,SO_SNDBUF=65536"),
    Flag::raw_value("early-input", "FILE", |state, path| {
        state.connection.early_input_file = Some(path)
    })
    .help("Send FILE, of up to 5 KiB, to the daemon's early exec script"),
];
