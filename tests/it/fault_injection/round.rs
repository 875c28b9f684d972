//! One round of fault injection: random inputs, a command, and the checks of its output.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::time::Instant;

use fastrand::Rng;

use super::relay::{StreamFault, relay_stream};
use super::{Tree, read_tree, write_tree};
use crate::support::{MIB, ROLLSYNC, TestDirectory, generate_seeded_bytes, get_fixture_path};

fn apply_random_edits(rng: &mut Rng, old: &[u8]) -> Vec<u8> {
    let mut new = old.to_vec();
    for _ in 0..rng.usize(1..5) {
        let start = rng.usize(..=new.len());
        let end = new.len().min(start + rng.usize(..2000));
        new.splice(
            start..end,
            generate_seeded_bytes(rng.u64(..), rng.usize(1..old.len() / 8 + 2)),
        );
    }
    new
}

/// Returns a number below `limit`, with each order of magnitude about equally likely.
pub fn sample_log_uniform(rng: &mut Rng, limit: usize) -> usize {
    (limit as f64).powf(rng.f64()) as usize - 1
}

/// One round: the command changes `out/tree` from `old` to `new`, using `source` or `delta`.
pub struct Round {
    pub directory: TestDirectory,
    pub rng: Rng,
    old: Tree,
    new: Tree,
    /// The arguments of `rollsync`.
    arguments: String,
    /// Identifies the round in assertion messages.
    label: String,
}

impl Round {
    fn new(seed: u64, rng: Rng, [old, new]: [Tree; 2], arguments: String) -> Self {
        let directory = TestDirectory::new();
        write_tree(&directory.path("source"), &new, 1_600_000_000);
        write_tree(&directory.path("out/tree"), &old, 1_500_000_000);
        Self {
            directory,
            rng,
            old,
            new,
            label: format!("seed {seed}: {arguments}"),
            arguments,
        }
    }

    pub fn for_patch(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let old = generate_seeded_bytes(seed, rng.usize(1..3 * MIB));
        let new = apply_random_edits(&mut rng, &old);
        let mut delta = Vec::new();
        rollsync::diff(&old, &new, &mut delta, &Default::default()).unwrap();
        let output_name = ["old", "new"][rng.usize(..2)];
        let before = Tree::from([("old".into(), old)]);
        let mut after = before.clone();
        after.insert(output_name.into(), new);
        let round = Self::new(
            seed,
            rng,
            [before, after],
            format!("patch -f out/tree/old delta out/tree/{output_name}"),
        );
        round.directory.write("delta", &delta);
        round
    }

    pub fn for_sync(seed: u64, path_arguments: &[&str]) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut old = Tree::new();
        let mut new = Tree::new();
        for index in 0..rng.usize(8..40) {
            let name = PathBuf::from(format!(
                "{}{index}",
                ["", "a/", "a/b/", "c/"][rng.usize(..4)]
            ));
            let len = if index < 2 {
                rng.usize(MIB..2 * MIB)
            } else {
                sample_log_uniform(&mut rng, 100_000)
            };
            let content = generate_seeded_bytes(rng.u64(..), len);
            let (before, after) = match rng.u8(..8) {
                0 if index > 0 => (Some(content), None),
                1 | 2 => (None, Some(content)),
                3 if index > 0 => (Some(content.clone()), Some(content)),
                4 => {
                    old.insert(format!("moved/{index}").into(), content.clone());
                    (None, Some(content))
                }
                _ => (Some(apply_random_edits(&mut rng, &content)), Some(content)),
            };
            old.extend(before.map(|content| (name.clone(), content)));
            new.extend(after.map(|content| (name, content)));
        }
        let flags = [
            "",
            "",
            "--delay-updates",
            "--partial-dir=.part",
            "--no-whole-file",
            "-c",
            "--delete-before",
            "--no-compress",
        ];
        let arguments = format!(
            "sync -a --delete {} {}",
            flags[rng.usize(..flags.len())],
            path_arguments[rng.usize(..path_arguments.len())]
        );
        Self::new(seed, rng, [old, new], arguments)
    }

    /// Returns the round's command with extra `flags`, preceded by the shell code `setup`.
    pub fn build_command(&self, setup: &str, flags: &str) -> Command {
        let mut command = self.directory.build_command(&format!(
            "{setup}\nexec rollsync {} {flags} 2>stderr",
            self.arguments
        ));
        command.env("RSYNC_RSH", get_fixture_path("local-shell"));
        command
    }

    /// Asserts that the run either printed an error message or produced the complete output.
    pub fn check_outcome(&self, status: ExitStatus) {
        let stderr = String::from_utf8_lossy(&self.directory.read("stderr")).into_owned();
        let has_error_message = status.code().is_some()
            && stderr.contains("rollsync: ")
            && !stderr.contains("panicked");
        assert!(
            status.success() || has_error_message,
            "{}: {status}: {stderr}",
            self.label
        );
        if status.success() {
            self.check_finished();
        }
    }

    fn check_finished(&self) {
        let actual = read_tree(&self.directory.path("out/tree"));
        assert!(
            actual.keys().eq(self.new.keys()),
            "{}: the output contains {:?}",
            self.label,
            actual.keys()
        );
        assert!(
            actual == self.new,
            "{}: the content differs from the new tree",
            self.label
        );
    }

    fn check_old_or_new(&self) {
        let actual = read_tree(&self.directory.path("out/tree"));
        for name in self.old.keys().chain(self.new.keys()) {
            let is_valid = [&self.old, &self.new]
                .iter()
                .any(|tree| tree.get(name) == actual.get(name));
            assert!(
                is_valid,
                "{}: {} is neither old nor new",
                self.label,
                name.display()
            );
        }
    }

    pub fn check_and_finish(&self) {
        self.check_old_or_new();
        // A patch cannot be applied to its own result.
        if self.arguments.starts_with("sync")
            || read_tree(&self.directory.path("out/tree")) != self.new
        {
            let status = self.build_command("", "").status().unwrap();
            assert!(
                status.success(),
                "{}: {}",
                self.label,
                self.directory.read("stderr").escape_ascii()
            );
        }
        self.check_finished();
    }

    /// Starts the command, and returns after a random fraction of its measured duration.
    pub fn start_and_wait(&mut self, flags: &str) -> Child {
        let start = Instant::now();
        assert!(
            self.build_command("", "").status().unwrap().success(),
            "{}",
            self.label
        );
        let duration = start.elapsed();
        fs::remove_dir_all(self.directory.path("out")).unwrap();
        write_tree(&self.directory.path("out/tree"), &self.old, 1_500_000_000);
        let child = self
            .build_command("", flags)
            .process_group(0)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        std::thread::sleep(duration.mul_f64(self.rng.f64()));
        child
    }

    pub fn limit_file_size(mut self) {
        let limit = format!("ulimit -f {}", 1 + sample_log_uniform(&mut self.rng, 2048));
        self.check_outcome(self.build_command(&limit, "").status().unwrap());
        self.check_and_finish();
    }

    /// Runs the command on a small tmpfs, and copies the result out of the mount namespace.
    pub fn fill_disk(mut self) {
        let page_size: usize = self
            .directory
            .run_checked("getconf PAGESIZE")
            .trim()
            .parse()
            .unwrap();
        let used_bytes: usize = self
            .old
            .values()
            .map(|content| content.len().next_multiple_of(page_size))
            .sum();
        let script = format!(
            "mv out before; mkdir out; mount -t tmpfs -o size={} none out; cp -a before/. out
             status=0; rollsync {} 2>stderr || status=$?
             cp -a out after; exit $status",
            used_bytes + self.rng.usize(1..3 * MIB),
            self.arguments
        );
        self.directory.write("run", script.as_bytes());
        let status = self
            .build_command("exec unshare -rm bash -e run", "")
            .status()
            .unwrap();
        self.directory.run_checked("rm -r out; mv after out");
        self.check_outcome(status);
        self.check_and_finish();
    }

    /// Relays the streams between client and server, and injects `stream_fault` at a random offset
    /// in one direction.
    pub fn inject_stream_fault(mut self, stream_fault: StreamFault) {
        self.directory.run_checked(
            "mkfifo up down; echo 'exec 4>up 5<down; cat <&5 4>&- & exec cat >&4 5<&-' >shell",
        );
        let mut client = self
            .build_command("", "--timeout=1 -e 'sh shell'")
            .spawn()
            .unwrap();
        let mut server = Command::new(ROLLSYNC)
            .arg("serve")
            .current_dir(self.directory.path(""))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let (input, output): (ChildStdin, ChildStdout) =
            (server.stdin.take().unwrap(), server.stdout.take().unwrap());
        let mut faults = [
            None,
            Some((
                sample_log_uniform(&mut self.rng, 300_000) as u64,
                stream_fault,
            )),
        ];
        self.rng.shuffle(&mut faults);
        self.label += &format!(", up and down {faults:?}");
        let up = self.directory.path("up");
        let down = self.directory.path("down");
        std::thread::scope(|scope| {
            scope.spawn(|| relay_stream(File::open(up)?, input, faults[0]));
            scope
                .spawn(|| relay_stream(output, File::options().write(true).open(down)?, faults[1]));
        });
        server.wait().unwrap();
        let status = client.wait().unwrap();
        self.check_outcome(status);
        self.check_and_finish();
    }
}
