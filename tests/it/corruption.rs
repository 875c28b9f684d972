//! Wrong, corrupt and changing inputs cause an error that names the file, never a wrong result.

use std::fs::File;
use std::io::Read;
use std::process::Stdio;

use rollsync::{ErrorKind, Input, Output, PatchOptions, Signature};

use crate::support::*;

/// Returns every truncation of `bytes`, every single-bit flip, and `bytes` with one byte appended.
fn generate_corruptions(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let truncations = (0..bytes.len()).map(|len| bytes[..len].to_vec());
    let flips = (0..8 * bytes.len()).map(|bit| {
        let mut flipped = bytes.to_vec();
        flipped[bit / 8] ^= 1 << (bit % 8);
        flipped
    });
    truncations.chain(flips).chain([[bytes, &[0]].concat()])
}

fn read_fixture(name: &str) -> Vec<u8> {
    std::fs::read(get_fixture_path(name)).unwrap()
}

#[test]
fn any_delta_corruption_is_attributed_to_the_delta() {
    let old = read_fixture("v1/old");
    for delta in generate_corruptions(&read_fixture("v1/diff.delta")) {
        assert_eq!(
            apply_delta(&old, &delta).unwrap_err().file().unwrap(),
            "delta"
        );
    }
}

#[test]
fn any_signature_corruption_is_detected() {
    for signature in generate_corruptions(&read_fixture("v1/old.sig")) {
        assert_eq!(
            Signature::read_from(&signature)
                .unwrap_err()
                .file()
                .unwrap(),
            "signature"
        );
    }
}

#[test]
fn corrupt_librsync_signature_gives_an_error_or_the_correct_output() {
    let old = &read_fixture("stock.old")[..3000];
    let new = &read_fixture("stock.new")[100..3500];
    let mut signature_bytes = Vec::new();
    rollsync::signature(
        old,
        &mut signature_bytes,
        &librsync_options(256, rollsync::WeakSum::RabinKarp),
    )
    .unwrap();
    for signature in generate_corruptions(&signature_bytes)
        .filter_map(|signature_bytes| Signature::read_from(&signature_bytes).ok())
    {
        let mut delta = Vec::new();
        rollsync::delta(&signature, new, &mut delta, &Default::default()).unwrap();
        // A wrong block size shifts the short last block, which no checksum detects.
        assert!(signature.block_size() != 256 || apply_delta(old, &delta).unwrap() == new);
    }
}

#[test]
fn truncated_librsync_delta_is_an_error() {
    let old = read_fixture("stock.old");
    let delta = read_fixture("librsync/stock.delta");
    assert!((0..delta.len()).all(|len| apply_delta(&old, &delta[..len]).is_err()));
}

#[test]
fn corruption_in_a_large_delta_is_detected_in_files_and_pipes() {
    let directory = TestDirectory::new();
    directory.write("new", &generate_seeded_bytes(1, 5 * MIB));
    directory.run_checked("touch old; rollsync diff old new delta");
    let mut delta = directory.read("delta");
    directory.write("cut", &delta[..3 * MIB]);
    delta[3 * MIB] ^= 1;
    directory.write("delta", &delta);
    directory.assert_fails(
        "rollsync patch old delta out",
        1,
        "delta: damaged near byte",
    );
    directory.assert_fails(
        "cat delta | rollsync patch old - out",
        1,
        "standard input: damaged near byte",
    );
    directory.assert_fails(
        "rollsync patch old cut out",
        1,
        "cut: truncated: it ends after 3145728 bytes",
    );
}

#[test]
fn wrong_old_file_is_reported_and_leaves_no_output() {
    let directory = TestDirectory::with_delta_files(3 * MIB);
    let mut old = directory.read("old");
    old[2 * MIB] ^= 1;
    directory.write("other", &old);
    directory.write("short", &old[..MIB]);
    directory.assert_fails(
        "rollsync patch other delta out",
        1,
        "other: not the right old file",
    );
    directory.assert_fails(
        "rollsync patch short delta out",
        1,
        "short: not the right old file: it has 1048576 bytes",
    );
    directory.assert_fails(
        "rollsync patch -f other delta other",
        1,
        "other: not the right old file",
    );
    assert!(directory.read("other") == old);
}

#[test]
fn wrong_file_type_is_identified() {
    let directory = TestDirectory::with_delta_files(5000);
    directory.assert_fails(
        "rollsync delta old new out",
        1,
        "old: this is a plain file, not a signature",
    );
    directory.assert_fails("rollsync delta old new out", 1, "`rollsync diff OLD NEW`");
    directory.assert_fails(
        "rollsync delta delta new out",
        1,
        "delta: this is a delta, not a signature",
    );
    directory.assert_fails(
        "rollsync patch old sig out",
        1,
        "sig: this is a signature, not a delta",
    );
    directory.assert_fails(
        "rollsync patch old /dev/null out",
        1,
        "/dev/null: this is an empty file, not a delta",
    );
    directory.assert_fails("rollsync signature . out", 1, ".: Is a directory");
    directory.assert_fails("rollsync signature missing out", 1, "missing: No such file");
}

#[test]
fn old_file_of_a_patch_cannot_be_a_pipe() {
    let directory = TestDirectory::with_delta_files(5000);
    directory.assert_fails(
        "cat old | rollsync patch - delta out",
        1,
        "standard input: the old file must be seekable",
    );
    directory.assert_fails("rollsync patch <(cat old) delta out", 1, "cannot be a pipe");
    directory.run_checked("rollsync patch - delta <old | cmp - new");
}

#[test]
fn zero_length_librsync_copy_is_an_error() {
    let error = apply_delta(b"old", &[0x72, 0x73, 0x02, 0x36, 0x45, 0x00, 0x00, 0x00]).unwrap_err();
    assert!(
        matches!(error.kind(), ErrorKind::Damaged { offset: 4, .. }),
        "{error}"
    );
}

#[test]
fn max_size_applies_to_files_and_streams() {
    let delta = compute_verified_delta(b"", &vec![0; 10 * MIB], &Default::default()).0;
    let make_options = |bytes: usize| PatchOptions::default().max_size(bytes as u64);
    for input in [Input::from(&delta), Input::reader(&delta[..])] {
        let mut output = Vec::new();
        let error =
            rollsync::patch(b"", input, &mut output, &make_options(10 * MIB - 1)).unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::TooLarge { .. }) && output.len() < 10 * MIB);
    }
    rollsync::patch(b"", &delta, &mut Vec::new(), &make_options(10 * MIB)).unwrap();
}

#[test]
fn input_truncated_during_a_read_is_reported_and_keeps_the_previous_output() {
    type Operation = fn(&TestDirectory, Output) -> rollsync::Result<()>;
    let operations: [(&str, Operation); 3] = [
        ("old", |directory, output| {
            rollsync::signature(&directory.path("old"), output, &Default::default()).map(drop)
        }),
        ("new", |directory, output| {
            rollsync::delta(
                &Signature::read_from(&directory.path("sig"))?,
                &directory.path("new"),
                output,
                &Default::default(),
            )
            .map(drop)
        }),
        ("old", |directory, output| {
            rollsync::patch(
                &directory.path("old"),
                &directory.path("delta"),
                output,
                &Default::default(),
            )
            .map(drop)
        }),
    ];
    for (truncated_name, operation) in operations {
        let directory = TestDirectory::with_delta_files(64 * MIB);
        directory.write("out", b"previous");
        let output = Output::path(directory.path("out"))
            .overwrite(true)
            .on_progress(|_, _| drop(File::create(directory.path(truncated_name))));
        let error = operation(&directory, output).unwrap_err();
        assert!(
            matches!(error.kind(), ErrorKind::Changed)
                && error.file().unwrap().ends_with(truncated_name),
            "{error}"
        );
        assert_eq!(directory.read("out"), b"previous");
    }
}

#[test]
fn truncation_of_a_mapped_input_is_reported() {
    let directory = TestDirectory::new();
    directory.write("old", b"old");
    directory.write("new", &generate_seeded_bytes(1, 100 * MIB));
    let mut child = directory
        .build_command("rollsync diff old new")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // The child blocks on the full pipe, so it is still reading `new`.
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    directory.write("new", b"");
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(
        output
            .stderr
            .starts_with(b"rollsync: new: the file was truncated"),
        "{output:?}"
    );
}
