//! Tests of the sender's behaviour for rsync's protocol.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::AtomicBool;

use super::{Consumer, Sender};
use crate::fs::DirectoryRef;
use crate::sync::context::SessionContext;
use crate::sync::file_list::selection::Selection;
use crate::sync::file_list::{Batch, FileListPart};
use crate::sync::options::{Delete, Options};

/// Lists `source`, and calls `check` with the sender and all batches.
fn list_source(options: &Options, source: &Path, check: impl FnOnce(&Sender, Vec<Batch>)) {
    let interrupt = AtomicBool::new(false);
    let context = SessionContext::new(
        options,
        DirectoryRef::base(None),
        [0; 16],
        &interrupt,
        &drop,
    );
    let sender = Sender::new(&context, Consumer::Rsync);
    let sources = [source.as_os_str().as_bytes()].into_iter().collect();
    let selection = Selection::new(&sources, None, options.relative).unwrap();
    let mut batches = Vec::new();
    let result = sender.build_file_list(selection, |part| {
        if let FileListPart::Chunk(chunk) = part {
            batches.extend(chunk.batches);
        }
        Ok(())
    });
    result.unwrap();
    check(&sender, batches);
}

#[test]
fn preview_equals_the_header_in_a_single_pass() {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir_all(directory.path().join("implied/named/scanned")).unwrap();
    let options = Options {
        relative: true,
        no_implied_directories: true,
        delete: Some(Delete::Before),
        ignore_errors: true,
        ..Options::archive()
    };
    let source = directory.path().join("./implied/named");
    list_source(&options, &source, |_, batches| {
        let mut states = Vec::new();
        for [parent, child] in batches.array_windows() {
            let preview = &parent.subdirectory_previews[0];
            let header = child.header.as_ref().unwrap();
            assert_eq!(preview.is_scanned, header.is_complete);
            assert_eq!(preview.is_implied, header.is_implied);
            assert_eq!(
                preview.metadata.modified,
                header.metadata.as_ref().unwrap().modified
            );
            states.push((preview.is_implied, preview.is_scanned));
        }
        assert_eq!(states, [(true, false), (false, true), (false, true)]);
    });
}

#[test]
fn source_that_changed_after_listing_is_not_removed() {
    let directory = tempfile::tempdir().unwrap();
    let paths =
        ["changed", "changed_and_read", "unchanged"].map(|name| directory.path().join(name));
    for path in &paths {
        fs::write(path, "old").unwrap();
    }
    let options = Options {
        remove_source_files: true,
        ..Options::archive()
    };
    list_source(&options, directory.path(), |sender, _| {
        for path in &paths[..2] {
            fs::write(path, "longer").unwrap();
        }
        sender.find_sources([1].into_iter()).unwrap()[0]
            .open()
            .unwrap();
        assert_eq!(sender.remove_listed_sources(&[0, 1, 2]).unwrap().len(), 2);
    });
    assert_eq!(paths.map(|path| path.exists()), [true, true, false]);
}
