//! No data is lost on standard streams that another process has made non-blocking.

use std::io::{PipeReader, PipeWriter, Read, Write, pipe};
use std::process::{Child, Stdio};
use std::time::Duration;

use rustix::io::ioctl_fionbio;

use crate::support::TestDirectory;
use crate::sync::build_script;

fn create_inputs() -> TestDirectory {
    let directory = TestDirectory::with_delta_files(5000);
    directory.run_checked(
        "mkdir tree; touch tree/{a,b}; printf 'a\\nb\\n' >names; gzip -k names
         printf 'time,value\\n1700000000,1\\n1700000001,2\\n' >rows
         rollsync mirror init --replicas 1 a=host; rollsync mirror push t tree",
    );
    directory
}

/// Waits until `child` has exited or sleeps, as it does when a stream is not ready.
fn wait_until_idle(child: &Child) {
    let mut idle_count = 0;
    while idle_count < 10 {
        let status = std::fs::read_to_string(format!("/proc/{}/stat", child.id())).unwrap();
        let is_idle = status.contains("(rollsync) S") || status.contains(") Z");
        idle_count = if is_idle { idle_count + 1 } else { 0 };
        std::thread::sleep(Duration::from_millis(3));
    }
}

/// Returns a non-blocking pipe that is full of null bytes, and their count.
fn create_full_pipe() -> (PipeReader, PipeWriter, usize) {
    let (reader, mut writer) = pipe().unwrap();
    // rollsync would otherwise enlarge the pipe, and its write would not block.
    rollsync::internal::enlarge_pipe_buffer(&writer);
    ioctl_fionbio(&writer, true).unwrap();
    let filler_len = std::iter::from_fn(|| writer.write(&[0; 4096]).ok()).sum();
    (reader, writer, filler_len)
}

#[test]
fn output_waits_for_a_full_pipe() {
    let directory = create_inputs();
    for arguments in [
        "sync -ani tree/ copy/",
        "sync -ani tree/ host:copy/",
        "sync missing copy",
        "sync --nonsense",
        "sync --help",
        "patch old delta",
        "patch old missing",
        "inspect delta",
        "search a names",
        "window hop --size 1m --agg count rows",
        "place --hosts x,y names",
        "mirror list",
        "completions bash",
    ] {
        let command = build_script(&format!("exec rollsync {arguments} 2>&1"));
        let expected = directory.run(&command);
        assert!(!expected.stdout.is_empty(), "{arguments}");
        assert_ne!(expected.status.code(), Some(2), "{arguments}: {expected:?}");

        let (mut reader, writer, filler_len) = create_full_pipe();
        let mut child = directory
            .build_command(&command)
            .stdout(writer)
            .spawn()
            .unwrap();
        wait_until_idle(&child);
        let mut output = Vec::new();
        reader.read_to_end(&mut output).unwrap();
        assert_eq!(child.wait().unwrap(), expected.status, "{arguments}");
        assert!(output[filler_len..] == expected.stdout, "{arguments}");
    }
}

#[test]
fn input_waits_for_an_empty_pipe() {
    let directory = create_inputs();
    for (arguments, input) in [
        ("sync -ani --files-from=- tree/ copy/", "names"),
        ("sync -ani --exclude-from=- tree/ copy/", "names"),
        ("signature --seed 1 -", "old"),
        ("patch old -", "delta"),
        ("inspect -", "delta"),
        ("search a", "names"),
        ("search --decompress a", "names.gz"),
        ("search -f - names", "names"),
        ("window hop --size 1m --agg count", "rows"),
        ("place --hosts x,y", "names"),
    ] {
        let expected = directory.run(&format!("cat {input} | rollsync {arguments}"));
        assert!(expected.status.success(), "{arguments}: {expected:?}");

        let (reader, mut writer) = pipe().unwrap();
        ioctl_fionbio(&reader, true).unwrap();
        let child = directory
            .build_command(&format!("exec rollsync {arguments}"))
            .stdin(reader)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        // The second part comes after the reads that detect the format.
        let content = directory.read(input);
        for part in [&content[..3], &content[3..]] {
            wait_until_idle(&child);
            writer.write_all(part).expect(arguments);
        }
        drop(writer);
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{arguments}");
        assert!(output.stdout == expected.stdout, "{arguments}");
    }
}
