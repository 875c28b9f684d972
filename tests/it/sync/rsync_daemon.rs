//! The client of rsync daemons, against real ones on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use rollsync::sync::{Daemon, Direction, Host, Options, Password, Protocol, Request};
use socket2::{Domain, Socket, Type};

use super::{build_script, run_script};
use crate::servers::Server;

/// Runs `body` beside a daemon of `program`, whose URL is `$url`. The sources are in `a`.
fn run_with_daemon(program: &str, body: &str) {
    let Some(daemon) = Server::start_rsync_daemon(program) else {
        return;
    };
    daemon.directory.run_checked(&build_script(&format!(
        "unset RSYNC_PROXY RSYNC_CONNECT_PROG; port={}; url=rsync://127.0.0.1:$port
         mkdir -p a/d; echo 1 >a/d/f; echo 2 >a/g\n{body}",
        daemon.port
    )));
}

#[test]
fn daemon_receives_and_sends_files() {
    for program in ["rsync", "rsync-3.1.3"] {
        run_with_daemon(
            program,
            r#"for version in 32 29; do
                 sync -a --protocol=$version a/ "$url/open/x open/"; diff -r a 'data/x open'
                 sync -a --protocol=$version --port=$port '127.0.0.1::open/x open/d' '::open/x*/g' b; diff -r a b
                 sync -a --protocol=$version $url/open c; diff -r data c; rm -r b c data/*
               done"#,
        );
    }
}

#[test]
fn daemon_prints_its_modules_and_its_message_of_the_day() {
    run_with_daemon(
        "rsync",
        r#"touch data/f
           for arguments in $url $url/ "--port=$port 127.0.0.1::" $url/open "--no-motd $url/open"; do
             assert_equal "$(sync $arguments)" "$(rsync $arguments)"
           done
           sync $url | grep -c Welcome"#,
    );
}

#[test]
fn password_comes_from_a_file_or_the_environment() {
    for program in ["rsync", "rsync-3.1.3"] {
        run_with_daemon(
            program,
            r#"module=rsync://user@127.0.0.1:$port/closed; echo hunter2 >password; chmod 600 password
               for version in 32 29; do RSYNC_PASSWORD=hunter2 sync -a --protocol=$version a/ $module; done
               ROLLSYNC_LOG=trace sync -a --password-file=password $module b 2>err; diff -r a b
               assert_equal "$(grep -c hunter2 err)" 0
               USER=user sync --password-file=- $url/closed <password
               RSYNC_PASSWORD=wrong assert_fails 5 '@ERROR: auth failed' sync $module
               assert_fails 5 'requires a password' setsid -w rollsync sync $module
               chmod 604 password; assert_fails 1 'other-accessible' sync --password-file=password $module"#,
        );
    }
}

#[test]
fn failures_have_the_exit_statuses_of_rsync() {
    run_with_daemon(
        "rsync",
        r#"assert_fails 5 "@ERROR: Unknown module 'absent'" sync $url/absent
           assert_fails 10 'no address has the requested IP version' sync -6 $url/open
           assert_fails 1 'must start with a module name' sync $url//open
           assert_fails 1 'one module' sync $url/open/a ::closed/b .
           assert_fails 1 'requires rsync' sync --transport=native $url/open
           assert_fails 1 'SO_ABSENT' sync --sockopts=SO_ABSENT $url/open
           assert_fails 1 'only with an rsync daemon' sync --contimeout=5 a b
           RSYNC_CONNECT_PROG='echo SSH-2.0; cat' assert_fails 5 'instead of an rsync daemon' sync $url/open
           RSYNC_CONNECT_PROG='cat /dev/zero' assert_fails 5 'line is longer' sync $url/open
           sync -4 --address=127.0.0.1 --contimeout=60 --sockopts=SO_KEEPALIVE,SO_SNDBUF=65536 $url/open"#,
    );
}

#[test]
fn refused_and_unanswered_connections_have_their_own_exit_statuses() {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    let any_port = SocketAddr::from(([127, 0, 0, 1], 0));
    socket.bind(&any_port.into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    let assert_status = |status: u8| {
        run_script(&format!(
            "unset RSYNC_PROXY RSYNC_CONNECT_PROG
             assert_fails {status} 'failed to connect' sync --contimeout=1 rsync://{address}/module"
        ));
    };
    assert_status(10);
    // With a full backlog, the kernel ignores further connection requests.
    socket.listen(0).unwrap();
    let _queued_connection = TcpStream::connect(address).unwrap();
    assert_status(35);
}

#[test]
fn daemon_is_reached_through_a_program_or_a_remote_shell() {
    run_with_daemon(
        "rsync",
        r#"RSYNC_CONNECT_PROG='echo %H 100%% >host; exec rsync --daemon --config=config' sync -a a/ $url/open
           assert_equal "$(cat host)" '127.0.0.1 100%'
           sync -a -e "$RSYNC_RSH" --rsync-path='rsync --config=config' host::open b; diff -r a b"#,
    );
}

#[test]
fn early_input_reaches_the_script_of_the_module() {
    run_with_daemon(
        "rsync",
        r#"printf '[early]\nearly exec = cat >%s/received\n' "$PWD" >>config
           sync --early-input=a/g $url/early; cmp a/g received"#,
    );
}

#[test]
fn proxy_gets_a_tunnel_request_with_credentials() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let proxy = std::thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        let reply = "HTTP/1.0 200 OK\r\nVia: test\r\n\r\n@RSYNCD: 31.0\nmodule\n@RSYNCD: EXIT\n";
        socket.write_all(reply.as_bytes()).unwrap();
        let lines = BufReader::new(socket).lines().map_while(Result::ok);
        lines.collect::<Vec<_>>()
    });
    run_script(&format!(
        r#"assert_equal "$(RSYNC_PROXY=me:secret@{address} sync rsync://{address})" module"#
    ));
    let expected_lines = [
        &format!("CONNECT {address} HTTP/1.0"),
        "Proxy-Authorization: Basic bWU6c2VjcmV0",
    ];
    assert_eq!(proxy.join().unwrap()[..2], expected_lines);
}

#[test]
fn library_pulls_from_a_daemon() {
    let Some(server) = Server::start_rsync_daemon("rsync") else {
        return;
    };
    server.directory.write("data/f", b"content");
    let mut daemon = Daemon::default();
    daemon.port = Some(server.port);
    daemon.password = Password::Text("hunter2".into());
    let (host, _) = Host::split("user@127.0.0.1:".as_ref()).unwrap();
    let request = Request::new(["closed/f"], server.directory.path("f")).daemon(
        Direction::Pull,
        host,
        daemon,
    );
    assert!(!format!("{request:?}").contains("hunter2"));
    let summary = request.run(&Options::archive(), |_| {}).unwrap();
    assert_eq!(summary.protocol, Some((Protocol::Rsync, 32)));
    assert_eq!(server.directory.read("f"), b"content");
}
