//! `pull` to standard output, to a writer and onto a block device.

use std::io::{self, Write};

use rollsync::mirror::{PullOptions, PushOptions};

use super::memory_store::MemoryStore;
use super::run_with_store;
use super::scenario::{Command, create_store};
use crate::support::{MIB, generate_seeded_bytes, is_installed, require_device};

#[test]
fn one_file_is_written_to_standard_output() {
    run_with_store(
        r#"mkdir -p t/sub; { generate_bytes 100K; head -c 3M /dev/zero; echo end; } >t/sub/file; touch t/empty; ln -s empty t/link
           mirror push t t; mirror push file t/sub/file
           mirror pull file - 2>summary | cmp - t/sub/file; grep 'file@1: restored 1 file' summary
           mirror --json pull --path ./sub/file t - 2>summary | cmp - t/sub/file; grep '"version":"t@1"' summary
           assert_equal "$(mirror pull -q --path empty t - 2>&1)" ''; assert_equal $(mirror pull -n file - | wc -c) 0
           assert_fails 2 't@1 is a directory' mirror pull t -
           assert_fails 2 'not a regular file' mirror pull --path link t -
           assert_fails 1 'has no absent' mirror pull --path absent t -
           assert_fails 2 'does not apply' mirror pull -f --delete file -
           assert_fails 1 'cannot write' bash -c 'rollsync mirror pull file - >/dev/full'"#,
    );
}

#[test]
fn an_unavailable_block_ends_the_output_with_an_error() {
    run_with_store(
        r#"generate_bytes 3M >file; mirror push file file
           for pack in $(find ?/packs -size +100k); do
             dd if=/dev/zero of=$pack bs=20000 seek=1 count=$(($(stat -c %s $pack) / 20000 - 2)) conv=notrunc
           done
           assert_fails 1 'of 3145728 bytes were written' bash -c 'rollsync mirror pull file - >prefix'
           cmp -n $(stat -c %s prefix) prefix file"#,
    );
}

/// Moves the store's blocks to other packs before its first write.
struct RepackingWriter<'a> {
    store: &'a MemoryStore,
    bytes: Vec<u8>,
}

impl Write for RepackingWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.bytes.is_empty() {
            let mirrors = self.store.open_mirrors().unwrap();
            mirrors.forget(&["file@1"]).unwrap();
            assert!(mirrors.prune(|_, _| {}).unwrap().deleted_packs > 0);
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_stream_continues_after_a_prune_has_moved_its_blocks() {
    let store = create_store(&[Command::Init]);
    let mirrors = store.open_mirrors().unwrap();
    // The second version keeps every other MiB, so that each pack is rewritten.
    let old_content = generate_seeded_bytes(1, 48 * MIB);
    let content = Vec::from_iter(old_content.chunks(MIB).step_by(2)).concat();
    let path = store.path("file");
    for bytes in [&old_content, &content] {
        std::fs::write(&path, bytes).unwrap();
        mirrors
            .push("file", &path, &PushOptions::default(), |_| {})
            .unwrap();
    }
    let mut writer = RepackingWriter {
        store: &store,
        bytes: Vec::new(),
    };
    // Two threads read only a few batches ahead.
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(2)
        .build()
        .unwrap();
    let pulled = pool
        .install(|| mirrors.pull_to_writer("file", &mut writer, &PullOptions::default(), |_| {}));
    assert_eq!(pulled.unwrap().findings, []);
    assert!(writer.bytes == content);
}

#[test]
fn a_file_is_restored_onto_a_block_device() {
    if !(require_device("/dev/loop-control") && is_installed("losetup")) {
        return;
    }
    run_with_store(
        r#"generate_bytes 2M >backing; cp backing original; mkdir mounted
           device=$(losetup --find --show backing); trap 'umount -q mounted || true; losetup -d $device' EXIT; ln -s $device link
           { generate_bytes 1000; head -c 1M /dev/zero; echo end; } >image; mirror push image image
           truncate -s 3M large; mirror push large large
           assert_fails 1 'use -f' mirror pull image $device
           assert_fails 1 'has 2097152 bytes' mirror pull -f large $device
           mirror pull -f -n image $device; cmp backing original
           mirror pull -f image link; test -b link; length=$(stat -c %s image)
           cmp -n $length image backing; cmp -i $length backing original
           mkfs.ext4 -qF $device; mount $device mounted
           assert_fails 1 'mounted or in use' mirror pull -f image $device"#,
    );
}
