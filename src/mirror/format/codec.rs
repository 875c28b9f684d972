//! The keys of a store, and all that depends on them: block IDs, and the encryption of blocks,
//! objects and names. Without a master key, the encryption is the identity.
//!
//! The cipher is AES-256-GCM-SIV (RFC 8452). A repeated nonce reveals only whether two plaintexts
//! are equal, so each nonce is derived from what identifies the message, and is not stored.

use std::borrow::Cow;

use aes_gcm_siv::aead::inout::InOutBuf;
use aes_gcm_siv::aead::{AeadInOut, KeyInit};
use aes_gcm_siv::{Aes256GcmSiv, Nonce};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use zeroize::Zeroizing;

use crate::mirror::backend::Folder;

pub(crate) type BlockId = [u8; 32];
pub(crate) type Key = Zeroizing<[u8; 32]>;

pub(super) const TAG_LEN: usize = 16;
/// Encrypted names start with a letter, because a dash is not allowed there.
const NAME_PREFIX: char = 'e';
/// A name is padded with zeros to the first of these lengths that holds it. The last one gives the
/// longest name that a host accepts.
const PADDED_NAME_LENS: [usize; 3] = [64, 96, 133];

/// What a block is part of. The two kinds never share an ID.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ContentKind {
    File,
    /// The blocks of a manifest are stored on every host.
    Manifest,
}

pub(crate) struct Codec {
    manifest_id_key: Key,
    delta_id_key: Key,
    secrets: Option<Secrets>,
}

struct Secrets {
    file_id_key: Key,
    nonce_key: Key,
    block_cipher: Aes256GcmSiv,
    object_cipher: Aes256GcmSiv,
}

fn derive_key(purpose: &str, master_key: &[u8]) -> Key {
    let context = format!("rollsync mirror store 2 {purpose}");
    Zeroizing::new(blake3::derive_key(&context, master_key))
}

pub(super) fn create_cipher(key: &Key) -> Aes256GcmSiv {
    Aes256GcmSiv::new((&**key).into())
}

fn truncate_to_nonce(hash: &[u8; 32]) -> Nonce {
    Nonce::from(*hash.first_chunk::<12>().expect("a hash has 32 bytes"))
}

/// Writes the ciphertext and the tag of `plaintext` to `output`, which must be [`TAG_LEN`] bytes
/// longer.
pub(super) fn encrypt_into(
    cipher: &Aes256GcmSiv,
    nonce: &Nonce,
    associated_data: &[u8],
    plaintext: &[u8],
    output: &mut [u8],
) {
    let (ciphertext, tag_output) = output.split_at_mut(plaintext.len());
    let buffer = InOutBuf::new(plaintext, ciphertext).expect("the lengths are equal");
    let tag = cipher
        .encrypt_inout_detached(nonce, associated_data, buffer)
        .expect("no message reaches the cipher's limit of 64 GiB");
    tag_output.copy_from_slice(&tag);
}

/// Decrypts `encrypted` into `output`. Returns `None` if it is not authentic, or if its plaintext
/// has another length than `output`.
pub(super) fn decrypt_into(
    cipher: &Aes256GcmSiv,
    nonce: &Nonce,
    associated_data: &[u8],
    encrypted: &[u8],
    output: &mut [u8],
) -> Option<()> {
    let (ciphertext, tag) = encrypted.split_last_chunk::<TAG_LEN>()?;
    let buffer = InOutBuf::new(ciphertext, output).ok()?;
    cipher
        .decrypt_inout_detached(nonce, associated_data, buffer, tag.into())
        .ok()
}

impl Default for Codec {
    /// The codec of an unencrypted store.
    fn default() -> Self {
        Self::with_secrets(&[], None)
    }
}

impl Codec {
    pub(crate) fn from_master_key(master_key: &Key) -> Self {
        let master_key = &master_key[..];
        let secrets = Secrets {
            file_id_key: derive_key("file block ID", master_key),
            nonce_key: derive_key("nonce", master_key),
            block_cipher: create_cipher(&derive_key("block encryption", master_key)),
            object_cipher: create_cipher(&derive_key("object encryption", master_key)),
        };
        Self::with_secrets(master_key, Some(secrets))
    }

    fn with_secrets(master_key: &[u8], secrets: Option<Secrets>) -> Self {
        Self {
            manifest_id_key: derive_key("manifest block ID", master_key),
            delta_id_key: derive_key("delta block ID", master_key),
            secrets,
        }
    }

    pub(crate) fn is_encrypted(&self) -> bool {
        self.secrets.is_some()
    }

    /// The number of bytes that encryption adds to a block.
    pub(super) fn tag_len(&self) -> usize {
        if self.is_encrypted() { TAG_LEN } else { 0 }
    }

    /// The ID of the block with this `content`.
    pub(crate) fn compute_id(&self, kind: ContentKind, content: &[u8]) -> BlockId {
        match (kind, &self.secrets) {
            (ContentKind::Manifest, _) => blake3::keyed_hash(&self.manifest_id_key, content),
            (ContentKind::File, Some(secrets)) => blake3::keyed_hash(&secrets.file_id_key, content),
            (ContentKind::File, None) => blake3::hash(content),
        }
        .into()
    }

    /// The ID of the delta block whose `operations` turn `base_id` into `content_id`.
    pub(super) fn compute_delta_id(
        &self,
        content_id: &BlockId,
        base_id: &BlockId,
        operations: &[u8],
    ) -> BlockId {
        let mut hasher = blake3::Hasher::new_keyed(&self.delta_id_key);
        hasher.update(content_id).update(base_id).update(operations);
        hasher.finalize().into()
    }

    /// Writes the encrypted form of `bytes`, which belong to the block `id`, to `output`. That must
    /// be [`tag_len`](Self::tag_len) bytes longer.
    pub(super) fn encrypt_block(&self, id: &BlockId, bytes: &[u8], output: &mut [u8]) {
        match &self.secrets {
            Some(Secrets { block_cipher, .. }) => {
                encrypt_into(block_cipher, &truncate_to_nonce(id), id, bytes, output)
            }
            None => output.copy_from_slice(bytes),
        }
    }

    /// Reverses [`encrypt_block`](Self::encrypt_block). `output` must be
    /// [`tag_len`](Self::tag_len) bytes shorter than `stored`.
    pub(super) fn decrypt_block(
        &self,
        id: &BlockId,
        stored: &[u8],
        output: &mut [u8],
    ) -> Option<()> {
        match &self.secrets {
            Some(Secrets { block_cipher, .. }) => {
                decrypt_into(block_cipher, &truncate_to_nonce(id), id, stored, output)
            }
            None => {
                output.copy_from_slice(stored);
                Some(())
            }
        }
    }

    /// Encrypts `plaintext`, so that it can be decrypted only with the same `context`.
    pub(super) fn encrypt_object(&self, context: &[u8], plaintext: Vec<u8>) -> Vec<u8> {
        let Some(secrets) = &self.secrets else {
            return plaintext;
        };
        let nonce = secrets.derive_nonce(context);
        let mut output = vec![0; plaintext.len() + TAG_LEN];
        encrypt_into(
            &secrets.object_cipher,
            &nonce,
            context,
            &plaintext,
            &mut output,
        );
        output
    }

    /// Returns `None` if `encrypted` is not authentic, or belongs to another `context`.
    pub(super) fn decrypt_object<'a>(
        &self,
        context: &[u8],
        encrypted: &'a [u8],
    ) -> Option<Cow<'a, [u8]>> {
        let Some(secrets) = &self.secrets else {
            return Some(encrypted.into());
        };
        let nonce = secrets.derive_nonce(context);
        let mut output = vec![0; encrypted.len().checked_sub(TAG_LEN)?];
        decrypt_into(
            &secrets.object_cipher,
            &nonce,
            context,
            encrypted,
            &mut output,
        )?;
        Some(output.into())
    }

    /// The names of the other folders are random, and their objects have authenticated content.
    fn encrypts_names(&self, folder: Folder) -> bool {
        self.is_encrypted() && !matches!(folder, Folder::Layout | Folder::Packs | Folder::Index)
    }

    /// The name that a host sees for the object `name`. It is valid only in `folder`, so a host
    /// cannot derive a forget marker from the name of a manifest.
    pub(crate) fn encrypt_name<'a>(&self, folder: Folder, name: &'a str) -> Cow<'a, str> {
        if !self.encrypts_names(folder) {
            return name.into();
        }
        let mut padded = name.as_bytes().to_vec();
        let padded_len = PADDED_NAME_LENS.into_iter().find(|&len| len >= name.len());
        padded.resize(padded_len.unwrap_or(name.len()), 0);
        let encrypted = self.encrypt_object(folder.name().as_bytes(), padded);
        format!("{NAME_PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(encrypted)).into()
    }

    /// Returns `None` if no client of this store has created `stored_name` in `folder`.
    pub(crate) fn decrypt_name(&self, folder: Folder, stored_name: &str) -> Option<String> {
        if !self.encrypts_names(folder) {
            return Some(stored_name.into());
        }
        let encrypted = BASE64_URL_SAFE_NO_PAD
            .decode(stored_name.strip_prefix(NAME_PREFIX)?)
            .ok()?;
        let padded = self.decrypt_object(folder.name().as_bytes(), &encrypted)?;
        Some(str::from_utf8(&padded).ok()?.trim_end_matches('\0').into())
    }
}

impl Secrets {
    fn derive_nonce(&self, context: &[u8]) -> Nonce {
        truncate_to_nonce(blake3::keyed_hash(&self.nonce_key, context).as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mirror::backend::is_valid_name;

    #[test]
    fn encrypted_names_are_valid_and_bound_to_their_namespace_and_key() {
        let [codec, other_codec] = [1, 2].map(|byte| Codec::from_master_key(&[byte; 32].into()));
        for len in 1..=133 {
            let name = "n".repeat(len);
            let stored = codec.encrypt_name(Folder::Manifests, &name);
            assert!(is_valid_name(&stored), "{stored}");
            assert_eq!(
                codec.decrypt_name(Folder::Manifests, &stored),
                Some(name.clone())
            );
            assert_eq!(codec.decrypt_name(Folder::Forgotten, &stored), None);
            assert_eq!(other_codec.decrypt_name(Folder::Manifests, &stored), None);
        }
    }
}
