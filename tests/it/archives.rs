//! `diff` and `patch` of gzip and zip files that real compressors have made.

use rollsync::Format;

use crate::support::{TestDirectory, compute_verified_diff, is_installed};

const MEMBER_COUNT: usize = 6;
const MEMBER_LEN: usize = 50_000;

/// Returns `len` bytes or slightly more of indented lines of words.
fn generate_source(seed: u64, len: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let generate_word = |_| String::from_iter((0..rng.usize(2..10)).map(|_| rng.lowercase()));
    let words = Vec::from_iter((0..800).map(generate_word));
    let mut text = String::new();
    while text.len() < len {
        text += &"    ".repeat(rng.usize(..4));
        for _ in 0..rng.usize(1..9) {
            let bound = rng.usize(1..=words.len());
            text += &words[rng.usize(..bound)];
            text.push(' ');
        }
        text.push('\n');
    }
    text.into_bytes()
}

/// Runs `script` on two versions of a directory of members, and returns its two outputs. All
/// members but the first have an insertion near their start, which changes all of their stream.
fn create_archives(script: &str) -> [Vec<u8>; 2] {
    [false, true].map(|is_new| {
        let directory = TestDirectory::new();
        for index in 0..MEMBER_COUNT {
            let mut member = generate_source(index as u64, MEMBER_LEN);
            if is_new && index > 0 {
                member.splice(100..100, *b"An inserted line.\n");
            }
            directory.write(&format!("{index}.txt"), &member);
        }
        directory.run_checked(&format!("touch -d 2020-01-01 *.txt; {script}"));
        directory.read("archive")
    })
}

/// Asserts that the delta between the outputs of `script` rebuilds the new one from `stream_count`
/// recipes, and has at most `max_percent` of its size.
#[track_caller]
fn assert_small_delta(script: &str, stream_count: usize, max_percent: usize) {
    let [old, new] = create_archives(script);
    let (delta, stats) = compute_verified_diff(&old, &new, Format::Native);
    assert_eq!(
        stats.transforms.new_streams, stream_count as u64,
        "{script}"
    );
    assert!(
        100 * delta.len() <= max_percent * new.len(),
        "{script}: the delta has {} bytes, and the archive {}",
        delta.len(),
        new.len()
    );
}

#[track_caller]
fn assert_small_gzip_delta(compressor: &str, max_percent: usize) {
    let script = format!("cat *.txt | {compressor} > archive");
    assert_small_delta(&script, 1, max_percent);
}

/// Returns a command that compresses with zlib, and flushes after each `flush_interval` bytes.
fn build_zlib_command(arguments: &str, flush_interval: usize) -> String {
    format!(
        "python3 -c 'import sys, zlib
compressor = zlib.compressobj(wbits=31, {arguments})
while chunk := sys.stdin.buffer.read({flush_interval}):
    sys.stdout.buffer.write(compressor.compress(chunk) + compressor.flush(zlib.Z_SYNC_FLUSH))
sys.stdout.buffer.write(compressor.flush())'"
    )
}

#[test]
fn gnu_gzip_files_have_small_deltas() {
    if is_installed("gzip") {
        for options in ["-1", "-6", "-9", "--rsyncable"] {
            assert_small_gzip_delta(&format!("gzip -n {options}"), 1);
        }
    }
}

#[test]
fn zlib_gzip_files_have_small_deltas() {
    if is_installed("python3") {
        for arguments in [
            "level=2",
            "level=9",
            "memLevel=9",
            "strategy=zlib.Z_FILTERED",
        ] {
            assert_small_gzip_delta(&build_zlib_command(arguments, 1 << 20), 1);
        }
        assert_small_gzip_delta(&build_zlib_command("level=6", 10_000), 1);
    }
}

#[test]
fn libdeflate_gzip_files_have_small_deltas() {
    if is_installed("libdeflate-gzip") {
        for (level, max_percent) in [(1, 1), (6, 1), (9, 1), (12, 12)] {
            assert_small_gzip_delta(&format!("libdeflate-gzip -{level}"), max_percent);
        }
    }
}

#[test]
fn only_the_changed_members_of_a_python_zip_are_rebuilt() {
    if is_installed("python3") {
        let script = "python3 -m zipfile --create archive *.txt";
        assert_small_delta(script, MEMBER_COUNT - 1, 1);
    }
}

#[test]
fn only_the_changed_members_of_a_java_jar_are_rebuilt() {
    if is_installed("jar") {
        let script = "jar --create --no-manifest --file archive *.txt";
        assert_small_delta(script, MEMBER_COUNT - 1, 1);
    }
}

#[test]
fn a_zip_inside_a_compressed_tar_has_a_small_delta() {
    if is_installed("python3") && is_installed("gzip") && is_installed("tar") {
        let script = "python3 -m zipfile --create inner.zip *.txt
            tar --create --mtime=@0 inner.zip | gzip -n > archive";
        assert_small_delta(script, MEMBER_COUNT, 2);
    }
}

#[test]
fn the_commands_rebuild_a_gzip_file() {
    if is_installed("gzip") {
        let [old, new] = create_archives("cat *.txt | gzip -n > archive");
        let directory = TestDirectory::new();
        directory.write("old.gz", &old);
        directory.write("new.gz", &new);
        directory.run_checked("rollsync diff old.gz new.gz delta; rollsync patch old.gz delta out");
        assert!(directory.read("out") == new);
        assert!(100 * directory.read("delta").len() <= new.len());
    }
}
