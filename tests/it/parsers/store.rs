//! The objects on a mirror host. Where both format versions have an object, the first field of an
//! input is the version.

use rollsync::mirror::Folder;

use super::store_format::*;
use super::store_model::{Store, StoredBlock, VALID_STORE};
use super::{Parser, generate_text, join_parts, split_fields, split_parts};

const VERSION_1_ENTRY_LEN: usize = 42;

fn generate_long_file() -> Vec<u8> {
    generate_text(0..400)
}

fn restore_long_file(store: Store) -> Option<Vec<u8>> {
    store.run_all_commands()?.long_file
}

/// Returns whether a pull succeeds. Asserts that a successful pull restores the pushed content.
fn is_restored(store: Store) -> bool {
    let long_file = restore_long_file(store);
    long_file
        .inspect(|long_file| assert!(*long_file == generate_long_file()))
        .is_some()
}

fn read_file_blocks() -> Vec<StoredBlock> {
    VALID_STORE.read_blocks().split_off(1)
}

/// Asserts that `run` accepts each of `seeds`, so that mutation starts from valid objects.
fn check_seeds(run: fn(&[u8]) -> bool, seeds: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    for (index, seed) in seeds.iter().enumerate() {
        assert!(run(seed), "seed {index} is rejected");
    }
    seeds
}

pub const PACK: Parser = Parser {
    name: "pack",
    seeds: || {
        let (header, data) = VALID_STORE.split_pack();
        let mut old_entries = Vec::new();
        let mut old_data = Vec::new();
        for (entry, stored) in read_file_blocks() {
            old_entries.extend(entry.id);
            old_entries.extend([0; 6]);
            old_entries.extend((entry.len as u16).to_le_bytes());
            old_entries.extend((entry.stored_len as u16).to_le_bytes());
            old_data.extend(stored);
        }
        let seeds = vec![
            join_parts(&[&[2], unwrap_envelope(&header), &data]),
            join_parts(&[vec![1], old_entries, old_data]),
        ];
        check_seeds(run_pack, seeds)
    },
    run: run_pack,
};

fn run_pack(input: &[u8]) -> bool {
    let [&[version], entries, data] = split_fields(input) else {
        return false;
    };
    let mut store = VALID_STORE.clone();
    let header = wrap_envelope(PACK_MAGIC, version, entries);
    let lens = if version == 1 {
        store.write_version_1_manifest(&VALID_STORE.read_manifest());
        (entries.len() / VERSION_1_ENTRY_LEN).to_string()
    } else {
        format!("{}-{}", header.len(), VALID_STORE.read_blocks()[0].1.len())
    };
    store.write_pack(&lens, [&header, data].concat());
    is_restored(store)
}

pub const MANIFEST: Parser = Parser {
    name: "manifest",
    seeds: || {
        let manifest = VALID_STORE.read_manifest();
        let records = join_parts(&split_records(&manifest));
        let seeds = [1, 2].map(|version| join_parts(&[&[version], &records[..]]));
        check_seeds(run_manifest, seeds.into())
    },
    run: run_manifest,
};

fn run_manifest(input: &[u8]) -> bool {
    let parts = split_parts(input);
    let manifest = join_records(&parts[1..]);
    let mut store = VALID_STORE.clone();
    if parts[0] == [1] {
        store.write_version_1_manifest(&manifest);
    } else {
        store.write_version(&manifest, read_file_blocks());
    }
    restore_long_file(store).is_some()
}

pub const LAYOUT: Parser = Parser {
    name: "layout",
    seeds: || {
        let [layout, record] =
            [Folder::Layout, Folder::Versions].map(|folder| VALID_STORE.read_payload(folder));
        let Layout { body, .. } = postcard::from_bytes(&layout).unwrap();
        let seeds = vec![
            join_parts(&[&[2], &layout[..], &record]),
            join_parts(&[&[1], &body[..], &record[..record.len() - 1]]),
        ];
        check_seeds(run_layout, seeds)
    },
    run: run_layout,
};

fn run_layout(input: &[u8]) -> bool {
    let [&[version], layout, record] = split_fields(input) else {
        return false;
    };
    let mut store = VALID_STORE.clone();
    store.write_payload(Folder::Layout, version, layout);
    store.write_payload(Folder::Versions, version, record);
    is_restored(store)
}

pub const ROOT: Parser = Parser {
    name: "root",
    // The harness supplies the key, which differs between runs.
    seeds: || {
        let root: Root = decode_object(&VALID_STORE.get_object(Folder::Manifests).1);
        vec![postcard::to_vec(&(root.summary, root.run_ids, root.pieces)).unwrap()]
    },
    run: |input| {
        let mut store = VALID_STORE.clone();
        let key = postcard::to_vec(&store.get_object(Folder::Manifests).0).unwrap();
        store.write_payload(Folder::Manifests, 2, &[&key, input].concat());
        is_restored(store)
    },
};

/// The operations of a delta that produces `long.txt` from its lines after the first.
pub const BLOCK_DELTA: Parser = Parser {
    name: "block_delta",
    seeds: || {
        let literal = generate_text(0..1);
        let base_len = generate_text(1..400).len();
        // The literal advances the expected offset, so the first copy goes back by its length.
        let copies = (
            2 * 100 + 1_usize,
            -(literal.len() as i64),
            2 * (base_len - 100) + 1,
            0_i64,
        );
        let headers = postcard::to_vec(&(2 * literal.len(), copies)).unwrap();
        vec![[postcard::to_vec(&headers).unwrap(), literal].concat()]
    },
    run: |operations| {
        let content = generate_long_file();
        let base = generate_text(1..400);
        let [content_id, base_id] = [&content, &base].map(|bytes| *blake3::hash(bytes).as_bytes());
        let content_len = content.len() as u32;
        let delta_id = compute_delta_id(&[], &content_id, &base_id, operations);
        let delta_entry = PackEntry {
            delta: Some(DeltaFields {
                content_id,
                content_len,
                base_id,
                generation: 1,
            }),
            ..PackEntry::new(delta_id, operations)
        };
        let mut blocks = read_file_blocks();
        blocks.retain(|(entry, _)| entry.id != content_id);
        blocks.push((PackEntry::new(base_id, &base), base));
        blocks.push((delta_entry, operations.into()));

        let [old_record, new_record] = [
            Piece::Block(content_id, content_len),
            Piece::Delta(content_id, content_len, delta_id, base_id),
        ]
        .map(|piece| postcard::to_vec(&(PIECES_TAG, vec![piece], true)).unwrap());
        let manifest = VALID_STORE.read_manifest();
        let mut records = split_records(&manifest);
        let record = records.iter_mut().find(|record| **record == old_record);
        *record.unwrap() = &new_record;
        let mut store = VALID_STORE.clone();
        store.write_version(&join_records(&records), blocks);
        is_restored(store)
    },
};

/// An index object never affects the result. It counts as accepted if its copy of the root is used.
pub const INDEX: Parser = Parser {
    name: "index",
    seeds: || {
        let (pack_name, _) = VALID_STORE.get_object(Folder::Packs);
        let mut table = Vec::new();
        let mut copies = Vec::new();
        for (folder, (name, bytes)) in [
            (Folder::Packs, (pack_name, VALID_STORE.split_pack().0)),
            (Folder::Manifests, VALID_STORE.get_object(Folder::Manifests)),
            (Folder::Versions, VALID_STORE.get_object(Folder::Versions)),
        ] {
            let checksum = twox_hash::XxHash3_64::oneshot(&bytes);
            table.push((folder, name, 0_u64, bytes.len(), checksum));
            copies.extend(bytes);
        }
        vec![join_parts(&[postcard::to_vec(&table).unwrap(), copies])]
    },
    run: |input| {
        let [table, copies] = split_fields(input);
        let table = wrap_envelope(INDEX_MAGIC, 2, table);
        let name = format!("{:024}-{}", 0, table.len());
        let mut store = VALID_STORE.clone();
        store.replace_object(Folder::Index, name, [&table, copies].concat());
        let result = store.run_all_commands().unwrap();
        assert!(result.long_file == Some(generate_long_file()));
        !result.is_root_read
    },
};
