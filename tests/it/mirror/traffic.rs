//! Counts the requests of a command, over all hosts.

use std::sync::{Arc, Mutex};

use rollsync::mirror::Folder;

use super::memory_store::{InjectedResult, MemoryStore};

#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub call_count: usize,
    pub span_count: usize,
    pub read_bytes: u64,
    pub write_count: usize,
    pub written_pack_bytes: usize,
}

pub fn measure_traffic(store: &MemoryStore, command: impl FnOnce(&MemoryStore)) -> Traffic {
    let total = Arc::new(Mutex::new(Traffic::default()));
    let shared_total = Arc::clone(&total);
    command(&store.with_hook(move |operation| {
        let mut traffic = shared_total.lock().unwrap();
        traffic.call_count += 1;
        traffic.write_count += usize::from(operation.is_write);
        for span in operation.spans {
            traffic.span_count += 1;
            traffic.read_bytes += span.range.end - span.range.start;
        }
        if operation.folder == Some(Folder::Packs) {
            traffic.written_pack_bytes +=
                operation.parts.iter().map(|part| part.len()).sum::<usize>();
        }
        InjectedResult::Success
    }));
    *total.lock().unwrap()
}
