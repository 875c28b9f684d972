//! Real servers on loopback, each of which is killed on drop.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::support::{ROLLSYNC, TestDirectory, is_installed};

pub struct Server {
    child: Child,
    pub port: u16,
    pub directory: TestDirectory,
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn find_free_ports<const N: usize>() -> [u16; N] {
    [(); N]
        .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
        .map(|listener| listener.local_addr().unwrap().port())
}

impl Server {
    fn start(command: &mut Command, port: u16, directory: TestDirectory) -> Self {
        let log = std::fs::File::create(directory.path("log")).unwrap();
        let mut server = Self {
            child: command
                .current_dir(directory.path(""))
                .stdout(Stdio::null())
                .stderr(log)
                .spawn()
                .unwrap(),
            port,
            directory,
        };
        server.wait_until(|_| TcpStream::connect(("127.0.0.1", port)).is_ok());
        server
    }

    fn wait_until(&mut self, is_ready: impl Fn(&Self) -> bool) {
        let start = Instant::now();
        while !is_ready(self) {
            let is_starting = self.child.try_wait().unwrap().is_none()
                && start.elapsed() < Duration::from_secs(120);
            assert!(
                is_starting,
                "the server did not start: {}",
                String::from_utf8_lossy(&self.directory.read("log"))
            );
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Starts sshd. It accepts the key `free`, and confines the key `forced` to `root` in its
    /// directory.
    pub fn start_sshd() -> Option<Self> {
        if !is_installed("/usr/sbin/sshd") {
            return None;
        }
        let directory = TestDirectory::new();
        let [port] = find_free_ports();
        directory.run_checked(&format!(
            r#"for key in host free forced; do ssh-keygen -q -t ed25519 -N '' -f $key; done; mkdir -p /run/sshd root 2>/dev/null || mkdir -p root
               {{ cat free.pub; echo "restrict,command=\"{ROLLSYNC} serve --root $PWD/root\" $(cat forced.pub)"; }} >authorized
               echo "[127.0.0.1]:{port} $(cat host.pub)" >known
               printf '%s\n' "ListenAddress 127.0.0.1:{port}" "HostKey $PWD/host" "AuthorizedKeysFile $PWD/authorized" 'PidFile none' \
                 'StrictModes no' 'PasswordAuthentication no' 'KbdInteractiveAuthentication no' 'UsePAM yes' >config"#
        ));
        Some(Self::start(
            Command::new("/usr/sbin/sshd")
                .args(["-D", "-e", "-f"])
                .arg(directory.path("config")),
            port,
            directory,
        ))
    }

    /// Returns the remote shell command that logs in to 127.0.0.1 with `key`.
    pub fn get_ssh_command(&self, key: &str) -> String {
        let known_hosts = self.directory.path("known");
        let key = self.directory.path(key);
        format!(
            "ssh -F none -p {} -o BatchMode=yes -o IdentitiesOnly=yes -o UserKnownHostsFile={} -i {}",
            self.port,
            known_hosts.display(),
            key.display()
        )
    }

    /// Starts an rsync daemon of `program`, with the file `config` in its directory. The modules
    /// `open` and `closed` are both the writable directory `data`. `closed` requires the user `user`
    /// with the password `hunter2`.
    pub fn start_rsync_daemon(program: &str) -> Option<Self> {
        if !is_installed(program) {
            return None;
        }
        let directory = TestDirectory::new();
        let [port] = find_free_ports();
        directory.run_checked(
            r#"mkdir data; echo Welcome >motd; echo user:hunter2 >secrets; chmod 600 secrets
               { [ $(id -u) != 0 ] || printf '%s\n' 'uid = 0' 'gid = 0'
                 printf '%s\n' 'use chroot = no' 'munge symlinks = no' 'reverse lookup = no' 'read only = no' "log file = $PWD/daemon.log" \
                   "motd file = $PWD/motd" "path = $PWD/data" '[open]' '[closed]' 'auth users = user' "secrets file = $PWD/secrets"; } >config"#,
        );
        Some(Self::start(
            Command::new(program)
                .args(["--daemon", "--no-detach", "--address=127.0.0.1"])
                .arg(format!("--port={port}"))
                .arg(format!("--config={}", directory.path("config").display()))
                // A daemon serves its standard input if that is a socket.
                .stdin(Stdio::null()),
            port,
            directory,
        ))
    }

    /// Starts SeaweedFS with the access key `test`, the secret `secret`, and the empty bucket
    /// `bucket`.
    #[cfg(feature = "s3")]
    pub fn start_s3() -> Option<Self> {
        if !is_installed("weed") {
            return None;
        }
        let directory = TestDirectory::new();
        let ports = find_free_ports::<8>();
        directory.write("keys", br#"{"identities":[{"name":"test","credentials":[{"accessKey":"test","secretKey":"secret"}],"actions":["Admin"]}]}"#);
        let mut command = Command::new("weed");
        command.args([
            "-logtostderr",
            "server",
            "-dir=.",
            "-ip=127.0.0.1",
            "-master.peers=none",
            "-master.telemetry=false",
            "-master.volumeSizeLimitMB=256",
        ]);
        command.args([
            "-volume.max=100",
            "-volume.minFreeSpace=0",
            "-s3",
            "-s3.config=keys",
            "-s3.port.iceberg=0",
            "-s3.localSocket=s3",
            "-filer.localSocket=filer",
        ]);
        for (component, [port, grpc_port]) in ["s3", "master", "volume", "filer"]
            .into_iter()
            .zip(ports.as_chunks().0)
        {
            command.args([
                format!("-{component}.port={port}"),
                format!("-{component}.port.grpc={grpc_port}"),
            ]);
        }
        let mut server = Self::start(&mut command, ports[0], directory);
        server.wait_until(|server| {
            use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
            let bucket = Bucket::new(
                format!("http://127.0.0.1:{}", server.port).parse().unwrap(),
                UrlStyle::Path,
                "bucket",
                "us-east-1",
            )
            .unwrap();
            let url = bucket
                .create_bucket(&Credentials::new("test", "secret"))
                .sign(Duration::from_secs(600));
            ureq::put(url.as_str())
                .config()
                .proxy(None)
                .build()
                .send_empty()
                .is_ok()
        });
        Some(server)
    }
}
