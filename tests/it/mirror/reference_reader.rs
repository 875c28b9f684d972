//! A second reader of version-2 stores, which follows `docs/store.md` and shares no code with the
//! crate. It panics unless the store is intact.

use std::collections::BTreeMap;

use aes_gcm_siv::aead::{AeadInOut, KeyInit};
use aes_gcm_siv::{Aes256GcmSiv, Nonce};
use argon2::{Algorithm, Argon2, Params, Version};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::de::DeserializeOwned;

use super::memory_store::Objects;
use crate::parsers::store_format::*;

/// The length, kind, mode, owner, group, time, whether it has holes, and the extra metadata.
type Metadata = (
    u64,
    u32,
    u32,
    u32,
    u32,
    (i64, u32),
    bool,
    Option<ExtraMetadata>,
);
/// The symlink target, the device numbers, the hard link group, the extended attributes, and an
/// unused field.
type ExtraMetadata = (
    Vec<u8>,
    u32,
    u32,
    Option<(u64, u32)>,
    Vec<(Vec<u8>, Vec<u8>)>,
    Option<InodeId>,
);
type InodeId = (u64, u64);
type DirectoryHeader = (Option<Metadata>, bool, Vec<InodeId>, Vec<InodeId>);
/// The header, the entries, the subdirectories, whether listing failed, and whether it is the last.
type Batch = (
    Option<DirectoryHeader>,
    Vec<(String, Metadata)>,
    Vec<String>,
    bool,
    bool,
);
type FileList = (Vec<(bool, u32, String)>, Vec<Batch>);
/// The name, number, ID, time and summary.
type VersionRecord = (String, u64, String, (i64, u32), (u64, u64, bool));
/// Folder, object name, start, end and hash.
type CachedRange = (usize, String, usize, usize, u64);

const REGULAR_FILE_KIND: u32 = 0;

/// Decodes a value from the start of `bytes`, and removes it.
fn take_value<T: DeserializeOwned>(bytes: &mut &[u8]) -> T {
    let (value, rest) = postcard::take_from_bytes(bytes).unwrap();
    *bytes = rest;
    value
}

fn decrypt_message(
    key: &[u8; 32],
    nonce: &[u8],
    associated_data: &[u8],
    encrypted: &[u8],
) -> Vec<u8> {
    let (ciphertext, tag) = encrypted.split_last_chunk::<16>().unwrap();
    let nonce = Nonce::from(*nonce.first_chunk::<12>().unwrap());
    let mut plaintext = ciphertext.to_vec();
    Aes256GcmSiv::new(key.into())
        .decrypt_inout_detached(
            &nonce,
            associated_data,
            (&mut plaintext[..]).into(),
            tag.into(),
        )
        .unwrap();
    plaintext
}

fn decrypt_master_key(wrapped: &WrappedKey, passphrase: &str) -> Vec<u8> {
    let params = Params::new(
        wrapped.memory_kib,
        wrapped.pass_count,
        wrapped.lane_count,
        None,
    );
    let mut key = [0; 32];
    Argon2::new(Algorithm::Argon2id, Version::V0x13, params.unwrap())
        .hash_password_into(passphrase.as_bytes(), &wrapped.salt, &mut key)
        .unwrap();
    decrypt_message(&key, &[0; 12], &[], &wrapped.encrypted_key)
}

fn apply_operations(base: &[u8], mut operations: &[u8]) -> Vec<u8> {
    let headers: Vec<u8> = take_value(&mut operations);
    let mut headers = &headers[..];
    let mut literals = operations;
    let mut content = Vec::new();
    let mut base_offset = 0_usize;
    while !headers.is_empty() {
        let header: usize = take_value(&mut headers);
        let len = header / 2;
        if header % 2 == 1 {
            base_offset = base_offset.strict_add_signed(take_value(&mut headers));
            content.extend(&base[base_offset..][..len]);
        } else {
            content.extend(literals.split_off(..len).unwrap());
        }
        base_offset += len;
    }
    content
}

pub struct ReferenceReader {
    objects: Objects,
    /// Empty if the store is not encrypted.
    master_key: Vec<u8>,
    /// The header entry and the stored form of each block.
    pub blocks: BTreeMap<BlockId, (PackEntry, Vec<u8>)>,
}

impl ReferenceReader {
    pub fn new(objects: Objects, passphrase: Option<&str>) -> Self {
        let mut reader = Self {
            objects,
            master_key: Vec::new(),
            blocks: BTreeMap::new(),
        };
        let layout: Layout = decode_object(reader.list_folder("layout").next().unwrap().1);
        if let Some(wrapped_key) = &layout.wrapped_key {
            reader.master_key = decrypt_master_key(wrapped_key, passphrase.unwrap());
        }
        let mut blocks = BTreeMap::new();
        for (name, pack) in reader.list_folder("packs") {
            assert!(name.ends_with(&format!("-{:08x}", crc32fast::hash(pack))));
            let (entries, data) = reader.split_header(name, pack);
            for (entry, stored) in attach_stored_forms(entries, data) {
                blocks.insert(entry.id, (entry, stored));
            }
        }
        Self { blocks, ..reader }
    }

    /// Returns the stored name and the content of each object in `folder`, on all hosts.
    fn list_folder(&self, folder: &str) -> impl Iterator<Item = (&str, &[u8])> {
        let objects = self
            .objects
            .iter()
            .filter(move |(key, _)| key.directory == folder);
        objects.map(|(key, bytes)| (&key.name[..], &bytes[..]))
    }

    fn is_encrypted(&self) -> bool {
        !self.master_key.is_empty()
    }

    fn hash_with_subkey(&self, purpose: &str, bytes: &[u8]) -> BlockId {
        blake3::keyed_hash(&derive_subkey(&self.master_key, purpose), bytes).into()
    }

    fn decrypt_object(&self, context: &[u8], bytes: &[u8]) -> Vec<u8> {
        if !self.is_encrypted() {
            return bytes.into();
        }
        let key = derive_subkey(&self.master_key, "object encryption");
        decrypt_message(
            &key,
            &self.hash_with_subkey("nonce", context),
            context,
            bytes,
        )
    }

    fn decrypt_name(&self, folder: &str, name: &str) -> String {
        if !self.is_encrypted() {
            return name.into();
        }
        let encrypted = BASE64_URL_SAFE_NO_PAD.decode(name.strip_prefix('e').unwrap());
        let padded = self.decrypt_object(folder.as_bytes(), &encrypted.unwrap());
        str::from_utf8(&padded)
            .unwrap()
            .trim_end_matches('\0')
            .into()
    }

    fn decode_envelope<T: DeserializeOwned>(&self, name: &str, envelope: &[u8]) -> T {
        let context = [&envelope[..4], name.as_bytes()].concat();
        postcard::from_bytes(&self.decrypt_object(&context, unwrap_envelope(envelope))).unwrap()
    }

    /// Returns the header of a pack or the table of an index object, and the bytes after it.
    fn split_header<'a, T: DeserializeOwned>(&self, name: &str, object: &'a [u8]) -> (T, &'a [u8]) {
        let (header, data) = object.split_at(parse_header_len(name));
        (
            self.decode_envelope(name.split_once('-').unwrap().0, header),
            data,
        )
    }

    /// Returns an authentic stored form of the uncompressed block `id`, with one wrong byte.
    pub fn corrupt_before_encryption(&self, id: &BlockId) -> Vec<u8> {
        let key = derive_subkey(&self.master_key, "block encryption");
        let mut bytes = decrypt_message(&key, id, id, &self.blocks[id].1);
        bytes[0] ^= 1;
        let nonce = Nonce::from(*id.first_chunk::<12>().unwrap());
        let tag = Aes256GcmSiv::new((&key).into())
            .encrypt_inout_detached(&nonce, id, (&mut bytes[..]).into())
            .unwrap();
        [&bytes[..], &tag].concat()
    }

    /// Returns the names of the hosts in the first layout.
    pub fn list_host_names(&self) -> Vec<String> {
        type Host = (String, String, u32, Option<String>, bool);
        let (_, object) = self.list_folder("layout").next().unwrap();
        let Layout { wrapped_key, body } = decode_object(object);
        let context = [&object[..4], &postcard::to_vec(&wrapped_key).unwrap()].concat();
        let (_, _, _, _, hosts): (String, String, u64, u64, Vec<Host>) =
            postcard::from_bytes(&self.decrypt_object(&context, &body)).unwrap();
        hosts.into_iter().map(|host| host.0).collect()
    }

    /// Returns whether each version that has no marker is complete, by `NAME@NUMBER`.
    pub fn list_versions(&self) -> BTreeMap<String, bool> {
        let markers = self.list_folder("forgotten");
        let forgotten_keys =
            Vec::from_iter(markers.map(|(name, _)| self.decrypt_name("forgotten", name)));
        let mut versions = BTreeMap::new();
        for (stored_name, record) in self.list_folder("versions") {
            let key = self.decrypt_name("versions", stored_name);
            let (name, number, id, _, (_, _, is_complete)): VersionRecord =
                self.decode_envelope(&key, record);
            assert_eq!(key, format!("{name}@{number}@{id}"));
            if !forgotten_keys.contains(&key) {
                versions.insert(format!("{name}@{number}"), is_complete);
            }
        }
        versions
    }

    /// Returns the number of ranges that the index objects hold. Asserts that each is a verbatim copy.
    pub fn count_cached_ranges(&self) -> usize {
        let mut range_count = 0;
        for (index_name, index) in self.list_folder("index") {
            let (table, mut copies): (Vec<CachedRange>, _) = self.split_header(index_name, index);
            for (folder_index, name, start, end, checksum) in table {
                let folder = ["layout", "packs", "manifests", "versions"][folder_index];
                let original = self.list_folder(folder).find(|&(stored_name, _)| {
                    stored_name == name
                        || folder != "packs" && self.decrypt_name(folder, stored_name) == name
                });
                let (_, original) =
                    original.unwrap_or_else(|| panic!("{folder}/{name} is only cached"));
                assert!(copies.split_off(..end - start) == Some(&original[start..end]));
                assert_eq!(
                    twox_hash::XxHash3_64::oneshot(&original[start..end]),
                    checksum
                );
                range_count += 1;
            }
            assert!(copies.is_empty());
        }
        range_count
    }

    fn read_block(&self, id: &BlockId) -> Vec<u8> {
        let (entry, stored) = &self.blocks[id];
        if !self.is_encrypted() {
            return decompress_block(entry, stored.clone());
        }
        let key = derive_subkey(&self.master_key, "block encryption");
        decompress_block(entry, decrypt_message(&key, id, id, stored))
    }

    fn read_piece(&self, piece: &Piece, is_manifest: bool) -> Vec<u8> {
        let (id, len, content) = match piece {
            Piece::Zeros(len) => return vec![0; u64::from_le_bytes(*len) as usize],
            Piece::Block(id, len) => (id, len, self.read_block(id)),
            Piece::Delta(id, len, delta_id, base_id) => {
                let operations = self.read_block(delta_id);
                assert_eq!(
                    compute_delta_id(&self.master_key, id, base_id, &operations),
                    *delta_id
                );
                (
                    id,
                    len,
                    apply_operations(&self.read_block(base_id), &operations),
                )
            }
        };
        let actual_id = match (is_manifest, self.is_encrypted()) {
            (true, _) => self.hash_with_subkey("manifest block ID", &content),
            (false, true) => self.hash_with_subkey("file block ID", &content),
            (false, false) => blake3::hash(&content).into(),
        };
        assert_eq!((actual_id, content.len()), (*id, *len as usize));
        content
    }

    /// `version` is `NAME@NUMBER`.
    pub fn read_manifest(&self, version: &str) -> Vec<u8> {
        let roots = self.list_folder("manifests");
        let mut roots = roots.map(|(name, root)| (self.decrypt_name("manifests", name), root));
        let (key, root) = roots
            .find(|(key, _)| key.starts_with(&format!("{version}@")))
            .unwrap();
        let root: Root = self.decode_envelope(&key, root);
        assert_eq!(root.key, key);
        root.pieces
            .iter()
            .flat_map(|piece| self.read_piece(piece, true))
            .collect()
    }

    /// Returns the content of each regular file of `version`, by its name without the directory.
    pub fn read_files(&self, version: &str) -> BTreeMap<String, Vec<u8>> {
        let mut names = Vec::new();
        let mut contents = vec![Vec::new()];
        for mut record in split_records(&self.read_manifest(version)) {
            if take_value::<u8>(&mut record) == PIECES_TAG {
                let (pieces, is_last): (Vec<Piece>, bool) = take_value(&mut record);
                for piece in &pieces {
                    contents
                        .last_mut()
                        .unwrap()
                        .extend(self.read_piece(piece, false));
                }
                contents.extend(is_last.then(Vec::new));
            } else {
                let (_, batches): FileList = take_value(&mut record);
                let entries = batches.into_iter().flat_map(|batch| batch.1);
                let files = entries.filter(|(_, metadata)| metadata.1 == REGULAR_FILE_KIND);
                names.extend(files.map(|(name, _)| name));
            }
            assert!(record.is_empty());
        }
        names.into_iter().zip(contents).collect()
    }
}
