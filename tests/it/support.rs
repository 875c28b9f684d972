//! Shared test helpers: test data, wrappers of the delta API, requirement checks, and a temporary
//! directory for shell commands.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use rollsync::{
    DeltaStats, Format, LibrsyncSums, Signature, SignatureOptions, StrongHash, SumSize, WeakSum,
};

pub const ROLLSYNC: &str = env!("CARGO_BIN_EXE_rollsync");
pub const MIB: usize = 1 << 20;

pub fn get_fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("fixtures")
        .join(name)
}

/// Returns the files with `extension` at or under `path`, which is relative to the project root.
pub fn list_project_files(path: &str, extension: &str) -> Vec<PathBuf> {
    let walk = walkdir::WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join(path));
    let paths = walk
        .into_iter()
        .map(|entry| entry.unwrap().path().to_owned());
    paths
        .filter(|path| path.extension() == Some(extension.as_ref()))
        .collect()
}

pub fn generate_seeded_bytes(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub fn native_options(block_size: usize) -> SignatureOptions {
    SignatureOptions::default()
        .seed("test")
        .block_size(block_size)
}

pub fn librsync_options(block_size: usize, weak: WeakSum) -> SignatureOptions {
    native_options(block_size).librsync(LibrsyncSums {
        weak,
        strong: StrongHash::Blake2,
        size: SumSize::Bytes(8),
    })
}

pub fn apply_delta(old: &[u8], delta: &[u8]) -> rollsync::Result<Vec<u8>> {
    let mut new = Vec::new();
    rollsync::patch(old, delta, &mut new, &Default::default()).map(|_| new)
}

/// Computes a delta from a serialized signature of `old`, and asserts that it rebuilds `new`.
pub fn compute_verified_delta(
    old: &[u8],
    new: &[u8],
    options: &SignatureOptions,
) -> (Vec<u8>, DeltaStats) {
    let mut signature = Vec::new();
    let mut delta = Vec::new();
    rollsync::signature(old, &mut signature, options).unwrap();
    let stats = rollsync::delta(
        &Signature::read_from(&signature).unwrap(),
        new,
        &mut delta,
        &Default::default(),
    )
    .unwrap();
    verify_delta(old, new, delta, stats)
}

/// Computes a delta with `diff`, and asserts that it rebuilds `new`.
pub fn compute_verified_diff(old: &[u8], new: &[u8], format: Format) -> (Vec<u8>, DeltaStats) {
    let mut delta = Vec::new();
    let stats = rollsync::diff(
        old,
        new,
        &mut delta,
        &rollsync::DiffOptions::default().format(format),
    )
    .unwrap();
    verify_delta(old, new, delta, stats)
}

fn verify_delta(
    old: &[u8],
    new: &[u8],
    delta: Vec<u8>,
    stats: DeltaStats,
) -> (Vec<u8>, DeltaStats) {
    let mut rebuilt = Vec::new();
    assert_eq!(
        rollsync::patch(old, &delta, &mut rebuilt, &Default::default()).unwrap(),
        stats
    );
    assert!(rebuilt == new, "the patched file differs from the new file");
    assert_eq!(
        (stats.tally.new_len(), stats.delta_len),
        (new.len() as u64, delta.len() as u64)
    );
    (delta, stats)
}

/// Returns `is_met`. A test whose `requirement` is not met is reported as skipped, and fails in CI.
#[track_caller]
pub fn check_requirement(is_met: bool, requirement: &str) -> bool {
    if !is_met {
        let thread = std::thread::current();
        let test_name = thread.name().unwrap_or("a test");
        assert!(
            std::env::var_os("CI").is_none(),
            "{test_name} requires {requirement}"
        );
        // The test harness captures `eprintln!`, and discards it if the test passes.
        let _ = writeln!(
            std::io::stderr(),
            "skipped: {test_name} requires {requirement}"
        );
    }
    is_met
}

/// [Checks the requirement](check_requirement) that `program` is installed.
#[track_caller]
pub fn is_installed(program: &str) -> bool {
    let is_found = Command::new(program).arg("--version").output().is_ok();
    check_requirement(is_found, program)
}

/// [Checks the requirement](check_requirement) that the tests run as root.
#[track_caller]
pub fn require_root() -> bool {
    check_requirement(rustix::process::geteuid().is_root(), "root")
}

/// [Checks the requirement](check_requirement) that the tests run as root on a machine with
/// `device`.
pub fn require_device(device: &str) -> bool {
    require_root() && check_requirement(Path::new(device).exists(), device)
}

/// [Checks the requirement](check_requirement) that a script can mount a tmpfs under `unshare -rm`.
#[track_caller]
pub fn require_mount_namespace() -> bool {
    let probe = TestDirectory::new().run("unshare -rm mount -t tmpfs none .");
    check_requirement(probe.status.success(), "a mount namespace")
}

/// [Checks the requirement](check_requirement) that files in a [`Folder`] support extended
/// attributes and ACLs.
#[track_caller]
pub fn require_attributes() -> bool {
    let probe = TestDirectory::new().run("touch f; setfattr -n user.probe f; setfacl -m u:1:r f");
    check_requirement(probe.status.success(), "extended attributes and ACLs")
}

/// A temporary directory, in which shell commands have `rollsync` on their `PATH`.
pub struct TestDirectory(tempfile::TempDir);

impl TestDirectory {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn new_in(parent: &Path) -> Self {
        Self(tempfile::tempdir_in(parent).unwrap())
    }

    /// Creates the directory on a tmpfs if one exists, for tests that are otherwise bound by disk
    /// I/O.
    pub fn in_memory() -> Self {
        tempfile::tempdir_in("/dev/shm").map_or_else(|_| Self::new(), Self)
    }

    /// Creates a directory with the files `old`, of `len` bytes, and `new`, and their `sig` and
    /// `delta`.
    pub fn with_delta_files(len: usize) -> Self {
        let directory = Self::new();
        let old = generate_seeded_bytes(1, len);
        directory.write(
            "new",
            &[&old[..len / 3], b"inserted", &old[len / 3..]].concat(),
        );
        directory.write("old", &old);
        directory.run_checked("umask 022; chmod 644 old new; rollsync signature old sig && rollsync delta sig new delta");
        directory
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: &[u8]) {
        fs::write(self.path(name), bytes).unwrap();
    }

    /// Writes a sparse file of `len` bytes. Each of `extents` is an offset and the data at that
    /// offset.
    pub fn write_sparse(&self, name: &str, len: u64, extents: &[(u64, &[u8])]) {
        let file = File::create(self.path(name)).unwrap();
        for (offset, bytes) in extents {
            file.write_all_at(bytes, *offset).unwrap();
        }
        file.set_len(len).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn list_names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> = entries
            .map(|entry| entry.unwrap().file_name().to_string_lossy().into_owned())
            .collect();
        names.sort();
        names
    }

    pub fn build_command(&self, script: &str) -> Command {
        let path = format!(
            "{}:{}",
            Path::new(ROLLSYNC).parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        // A suite that is started in the background, or under nohup, inherits these signals as
        // ignored, and bash cannot undo that.
        let mut command = Command::new("env");
        command
            .args(["--default-signal=INT,QUIT,HUP", "bash"])
            .args(["-eo", "pipefail", "-c", script])
            .current_dir(self.0.path())
            .env("PATH", path)
            .stdin(Stdio::null());
        command
    }

    pub fn run(&self, script: &str) -> Output {
        self.build_command(script).output().unwrap()
    }

    /// Runs `script`, which must succeed, and returns its standard output.
    #[track_caller]
    pub fn run_checked(&self, script: &str) -> String {
        let output = self.run(script);
        assert!(
            output.status.success(),
            "{script}: {}: {}",
            output.status,
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    #[track_caller]
    pub fn run_json(&self, script: &str) -> serde_json::Value {
        serde_json::from_str(&self.run_checked(script)).unwrap()
    }

    /// Runs `script`, which must exit with `code`, print `message` to stderr, and create no file.
    #[track_caller]
    pub fn assert_fails(&self, script: &str, code: i32, message: &str) {
        let before = self.list_names();
        let output = self.run(script);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(code) && stderr.contains(message),
            "{script}: {}: {stderr}",
            output.status
        );
        assert_eq!(self.list_names(), before, "{script}");
    }
}
