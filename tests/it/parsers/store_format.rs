//! The structures of `docs/store.md`. This shares no code with the crate, so a test that uses it also
//! checks that page.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub type Magic = [u8; 4];
pub type BlockId = [u8; 32];

pub const PACK_MAGIC: &Magic = b"\x89RSP";
pub const ROOT_MAGIC: &Magic = b"\x89RSM";
pub const INDEX_MAGIC: &Magic = b"\x89RSI";
/// The tag of the manifest record that lists pieces.
pub const PIECES_TAG: u8 = 0;

#[derive(Serialize, Deserialize)]
pub struct Layout {
    pub wrapped_key: Option<WrappedKey>,
    pub body: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub struct WrappedKey {
    pub revision: u32,
    pub memory_kib: u32,
    pub pass_count: u32,
    pub lane_count: u32,
    pub salt: [u8; 16],
    pub encrypted_key: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub struct PackEntry {
    pub id: BlockId,
    pub len: u32,
    pub stored_len: u32,
    pub is_manifest: bool,
    pub weak_sum: WeakSum,
    pub delta: Option<DeltaFields>,
}

#[derive(Serialize, Deserialize)]
pub enum WeakSum {
    None,
    Prefix([u8; 6]),
    Whole([u8; 6]),
}

#[derive(Serialize, Deserialize)]
pub struct DeltaFields {
    pub content_id: BlockId,
    pub content_len: u32,
    pub base_id: BlockId,
    pub generation: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Root {
    pub key: String,
    /// The number of files, their total length, and whether the version is complete.
    pub summary: (u64, u64, bool),
    pub run_ids: Vec<[u8; 4]>,
    pub pieces: Vec<Piece>,
}

#[derive(Serialize, Deserialize)]
pub enum Piece {
    Block(BlockId, u32),
    Zeros([u8; 8]),
    /// The content's ID and length, the delta's ID and the base's ID.
    Delta(BlockId, u32, BlockId, BlockId),
}

impl PackEntry {
    /// Describes a file's block whose stored form is `bytes` itself.
    pub fn new(id: BlockId, bytes: &[u8]) -> Self {
        Self {
            id,
            len: bytes.len() as u32,
            stored_len: bytes.len() as u32,
            is_manifest: false,
            weak_sum: WeakSum::None,
            delta: None,
        }
    }
}

pub fn derive_subkey(master_key: &[u8], purpose: &str) -> [u8; 32] {
    blake3::derive_key(&format!("rollsync mirror store 2 {purpose}"), master_key)
}

pub fn compute_delta_id(
    master_key: &[u8],
    content_id: &BlockId,
    base_id: &BlockId,
    operations: &[u8],
) -> BlockId {
    let key = derive_subkey(master_key, "delta block ID");
    blake3::keyed_hash(&key, &[content_id, base_id, operations].concat()).into()
}

pub fn wrap_envelope(magic: &Magic, version: u8, payload: &[u8]) -> Vec<u8> {
    let mut bytes = [&magic[..], &[version], payload].concat();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// Returns the payload. Asserts that the envelope is intact, and of version 2.
pub fn unwrap_envelope(bytes: &[u8]) -> &[u8] {
    let (body, checksum) = bytes.split_last_chunk().unwrap();
    assert_eq!(
        (body[4], crc32fast::hash(body)),
        (2, u32::from_le_bytes(*checksum))
    );
    &body[5..]
}

/// Encodes an object of an unencrypted store.
pub fn encode_object(magic: &Magic, value: &impl Serialize) -> Vec<u8> {
    wrap_envelope(magic, 2, &postcard::to_vec(value).unwrap())
}

/// Decodes an object of an unencrypted store, or a layout.
pub fn decode_object<T: DeserializeOwned>(bytes: &[u8]) -> T {
    postcard::from_bytes(unwrap_envelope(bytes)).unwrap()
}

/// Returns the second field of the name of a pack or an index object.
pub fn parse_header_len(name: &str) -> usize {
    name.split('-').nth(1).unwrap().parse().unwrap()
}

/// Pairs each of `entries` with its part of `data`, which follows the pack's header.
pub fn attach_stored_forms(entries: Vec<PackEntry>, mut data: &[u8]) -> Vec<(PackEntry, Vec<u8>)> {
    let blocks = Vec::from_iter(entries.into_iter().map(|entry| {
        let stored = data.split_off(..entry.stored_len as usize).unwrap();
        (entry, stored.into())
    }));
    assert!(data.is_empty());
    blocks
}

/// `stored` is the decrypted stored form.
pub fn decompress_block(entry: &PackEntry, stored: Vec<u8>) -> Vec<u8> {
    if stored.len() < entry.len as usize {
        zstd::decode_all(&stored[..]).unwrap()
    } else {
        stored
    }
}

pub fn split_records(mut manifest: &[u8]) -> Vec<&[u8]> {
    let mut records = Vec::new();
    while let Some(len) = manifest.split_off(..4) {
        let len = u32::from_le_bytes(len.try_into().unwrap());
        records.push(manifest.split_off(..len as usize).unwrap());
    }
    records
}

pub fn join_records(records: &[&[u8]]) -> Vec<u8> {
    let prefix_len = |record: &&[u8]| [&(record.len() as u32).to_le_bytes(), *record].concat();
    records.iter().flat_map(prefix_len).collect()
}

pub fn encode_version_1_manifest(key: &str, manifest: &[u8]) -> Vec<u8> {
    let frame = zstd::bulk::compress(manifest, 1).unwrap();
    let mut object = [&ROOT_MAGIC[..], &[1], &frame].concat();
    object.extend(blake3::hash(&[&object, key.as_bytes()].concat()).as_bytes());
    object
}
