//! Real sshfs, connected to a local `sftp-server` by pipes.

use std::process::{Child, Command};

use crate::support::{TestDirectory, check_requirement, is_installed, require_device};

const SFTP_SERVER: &str = "/usr/lib/openssh/sftp-server";

pub struct SshfsMount {
    mount_point: std::path::PathBuf,
    processes: [Child; 2],
}

impl Drop for SshfsMount {
    fn drop(&mut self) {
        let _ = Command::new("umount")
            .arg("-l")
            .arg(&self.mount_point)
            .status();
        for process in &mut self.processes {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}

/// Mounts the new directory `NAME.backing` in `directory` at `name`, with sshfs's default caching.
pub fn mount_sshfs(directory: &TestDirectory, name: &str) -> Option<SshfsMount> {
    let has_server = check_requirement(std::path::Path::new(SFTP_SERVER).exists(), SFTP_SERVER);
    if !(require_device("/dev/fuse") && is_installed("sshfs") && has_server) {
        return None;
    }
    directory.run_checked(&format!("mkdir {name} {name}.backing"));
    let (request_reader, request_writer) = std::io::pipe().unwrap();
    let (reply_reader, reply_writer) = std::io::pipe().unwrap();
    let server = Command::new(SFTP_SERVER)
        .stdin(request_reader)
        .stdout(reply_writer)
        .spawn()
        .unwrap();
    let client = directory
        .build_command(&format!(
            "exec sshfs -f -o passive :$PWD/{name}.backing {name}"
        ))
        .stdin(reply_reader)
        .stdout(request_writer)
        .spawn()
        .unwrap();
    let mount = SshfsMount {
        mount_point: directory.path(name),
        processes: [client, server],
    };
    directory.run_checked(&format!(
        "timeout 60 sh -c 'until mountpoint -q {name}; do sleep 0.01; done'"
    ));
    Some(mount)
}
