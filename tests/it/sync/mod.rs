//! Tests of `rollsync sync` and `rollsync serve`.

mod arguments;
mod backups;
mod differential;
mod edge_cases;
mod faults;
mod file_systems;
mod live_tree;
mod machine_code;
mod mock_peer;
mod mutator;
mod output;
mod output_levels;
mod pairing;
mod protocol;
mod random_cases;
mod random_trees;
mod receiver_flags;
mod remote;
mod rsync_daemon;
mod rsync_delta;
mod rsync_link;
mod rsync_mock;
mod rsync_protocol;
mod rsync_server;
mod source_flags;
mod source_safety;
mod symlink_owners;
mod transport_choice;
mod write_modes;

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::support::{TestDirectory, get_fixture_path};

/// The latest mtime that a test sets. A later mtime is the clock time of a run.
const MAX_TEST_MTIME: i64 = 1_700_000_000;

/// Shell functions for every script. `host:` paths use `fixtures/local-shell` in place of ssh.
const PRELUDE: &str = r#"
umask 022; trap 'echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR; set -E
sync() { rollsync sync "$@"; }
assert_equal() { [ "$1" = "$2" ] || { echo "expected '$2', got '$1'" >&2; false; }; }
# assert_fails STATUS PATTERN COMMAND...
assert_fails() {
  local status=0 output; output=$("${@:3}" 2>&1) || status=$?
  [ $status = $1 ] && grep -q -- "$2" <<<"$output" || { echo "${*:3}: status $status: $output" >&2; false; }
}
# Runs sync, and prints the sum of the bytes sent and received.
measure_traffic() { sync --stats --no-h "$@" | awk '/^Total bytes/ { sum += $NF } END { print sum }'; }
export -f assert_equal assert_fails
"#;

/// Starts a writer that appends to a small and a large file in `logs` until the script ends.
/// `assert_prefixes DIRECTORY` checks that the copies are prefixes with at least the initial lines.
pub const GROWING_LOGS: &str = r#"
mkdir logs; seq 1000 >logs/small; seq 1000000 >logs/large; cp -r logs initial
while :; do echo $((++count)) >>logs/small; echo $count >>logs/large; sleep 0.001; done & trap "kill $!" EXIT
assert_prefixes() {
  for name in small large; do
    cmp -n $(stat -c %s initial/$name) initial/$name $1/$name; cmp -n $(stat -c %s $1/$name) $1/$name logs/$name
  done
}
"#;

pub fn build_script(body: &str) -> String {
    format!(
        "export RSYNC_RSH=${{RSYNC_RSH_COPY:-{}}}\n{PRELUDE}\n{body}",
        get_fixture_path("local-shell").display()
    )
}

#[track_caller]
pub fn run_script(body: &str) {
    TestDirectory::new().run_checked(&build_script(body));
}

/// The path prefixes of a local copy, a push and a pull.
pub const DIRECTIONS: [&str; 3] = ["FROM= TO=", "FROM= TO=host:", "FROM=host: TO="];

/// Runs `body` for each of [`DIRECTIONS`], in a new directory. `$FROM` and `$TO` are the prefixes
/// of the source and destination paths.
#[track_caller]
fn run_all_directions(body: &str) {
    for direction in DIRECTIONS {
        run_script(&format!("{direction}\n{body}"));
    }
}

/// Runs `body` for each of [`DIRECTIONS`] as a non-root user, so that permissions are enforced.
#[track_caller]
pub fn run_unprivileged(body: &str) {
    if !is_root() {
        return run_all_directions(body);
    }
    for direction in DIRECTIONS {
        let directory = TestDirectory::new();
        directory.write(
            "script",
            build_script(&format!("{direction}\ncd work\n{body}")).as_bytes(),
        );
        // The unprivileged user may have no access to the build directory.
        directory.run_checked(&format!(
            "chmod 755 .; mkdir work; chown 4321 work; cp $(which rollsync) {} .
             PATH=$PWD:$PATH RSYNC_RSH_COPY=$PWD/local-shell setpriv --reuid=4321 --regid=4321 --clear-groups bash -eo pipefail script",
            get_fixture_path("local-shell").display()
        ));
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

#[derive(Clone, Copy)]
pub struct SnapshotOptions {
    pub xattrs: bool,
    pub acls: bool,
    pub directory_times: bool,
}

/// Returns the content hash and the metadata that sync preserves, as text, for each entry under
/// `root`.
pub fn take_snapshot(root: &Path, options: SnapshotOptions) -> BTreeMap<PathBuf, String> {
    let mut entries = BTreeMap::new();
    let mut first_names = BTreeMap::new();
    let mut pending_paths = vec![root.to_owned()];
    while let Some(path) = pending_paths.pop() {
        let metadata = path.symlink_metadata().unwrap();
        let name = path.strip_prefix(root).unwrap().to_owned();
        let content = match metadata.file_type() {
            file_type if file_type.is_file() => format!(
                "{} bytes {:.12}",
                metadata.len(),
                blake3::hash(&std::fs::read(&path).unwrap()).to_hex()
            ),
            file_type if file_type.is_symlink() => {
                format!("-> {}", path.read_link().unwrap().display())
            }
            file_type if file_type.is_dir() => {
                let mut children: Vec<_> = path
                    .read_dir()
                    .unwrap()
                    .map(|entry| entry.unwrap().path())
                    .collect();
                children.sort();
                pending_paths.extend(children);
                String::new()
            }
            _ => format!("device {}", metadata.rdev()),
        };
        let mtime =
            if metadata.mtime() > MAX_TEST_MTIME || metadata.is_dir() && !options.directory_times {
                "now".into()
            } else {
                format!("{}.{}", metadata.mtime(), metadata.mtime_nsec())
            };
        let first_name = first_names
            .entry(metadata.ino())
            .or_insert(name.clone())
            .display();
        let mut xattrs = read_xattrs(&path);
        xattrs.retain(|name, _| {
            if name.starts_with("system.") {
                options.acls
            } else {
                options.xattrs
            }
        });
        let description = format!(
            "{:o} {}:{} {mtime} {content} = {first_name} {:?}",
            metadata.mode(),
            metadata.uid(),
            metadata.gid(),
            xattrs
        );
        entries.insert(name, description);
    }
    entries
}

fn read_xattrs(path: &Path) -> BTreeMap<String, String> {
    let mut names = [0; 1024];
    let len = rustix::fs::llistxattr(path, &mut names[..]).unwrap_or(0);
    let xattrs = names[..len]
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty())
        .map(|name| {
            let mut value = [0; 1024];
            let len = rustix::fs::lgetxattr(path, name, &mut value[..]).unwrap();
            (
                name.escape_ascii().to_string(),
                value[..len].escape_ascii().to_string(),
            )
        });
    xattrs.collect()
}
