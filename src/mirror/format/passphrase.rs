//! The passphrase of a store, and the master key that it encrypts.

use std::fmt;
use std::sync::{Arc, Mutex};

use aes_gcm_siv::Nonce;
use argon2::{Algorithm, Argon2, Block, Params};
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;
use zeroize::Zeroizing;

use super::codec::{Key, TAG_LEN, create_cipher, decrypt_into, encrypt_into};
use crate::concurrency::{get_thread_count, lock_mutex};
use crate::fs::advise_huge_pages;
use crate::hash::generate_random_bytes;
use crate::mirror::error::{Error, ErrorKind, Result};

/// The second recommended option of RFC 9106.
const MEMORY_KIB: u32 = 64 << 10;
const PASS_COUNT: u32 = 3;
const LANE_COUNT: u32 = 4;
/// A host supplies the parameters, so their cost is limited.
const MAX_MEMORY_KIB: u32 = 1 << 20;
const MAX_PASS_COUNT: u32 = 16;
const MAX_LANE_COUNT: u32 = 64;

/// The passphrase of an encrypted store. It is erased from memory when its last clone is dropped.
///
/// Deriving a key from it is slow by design. Clones share the derived keys, so a store opens
/// quickly the second time.
#[derive(Clone)]
pub struct Passphrase(Arc<PassphraseState>);

struct PassphraseState {
    text: Zeroizing<String>,
    derived_keys: Mutex<Vec<(Derivation, Key)>>,
}

/// The inputs of Argon2id, other than the passphrase.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Derivation {
    memory_kib: u32,
    pass_count: u32,
    lane_count: u32,
    salt: [u8; 16],
}

/// The master key, encrypted with a passphrase. Of two values, the greater is the current one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct WrappedKey {
    /// Counts the changes of the passphrase.
    pub(crate) revision: u32,
    derivation: Derivation,
    ciphertext: Vec<u8>,
}

impl Passphrase {
    /// Fails if `text` is empty. It is normalized to Unicode's form C, so the result does not
    /// depend on how a keyboard composes accents.
    pub fn new(text: &str) -> Result<Self> {
        if text.is_empty() {
            return Err(Error::new(ErrorKind::Passphrase, "the passphrase is empty"));
        }
        // Normalization at most triples the length. Growth would leave copies in freed memory.
        let mut normalized = Zeroizing::new(String::with_capacity(3 * text.len()));
        normalized.extend(text.nfc());
        Ok(Self(Arc::new(PassphraseState {
            text: normalized,
            derived_keys: Mutex::default(),
        })))
    }

    fn derive_key(&self, derivation: &Derivation) -> Result<Key> {
        let mut derived_keys = lock_mutex(&self.0.derived_keys);
        if let Some((_, key)) = derived_keys.iter().find(|(known, _)| known == derivation) {
            return Ok(key.clone());
        }
        let key = derivation
            .run_argon2(self.0.text.as_bytes())
            .map_err(|cause| {
                Error::other(format!("cannot derive a key from the passphrase: {cause}"))
            })?;
        derived_keys.push((derivation.clone(), key.clone()));
        Ok(key)
    }
}

impl fmt::Debug for Passphrase {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("Passphrase").finish_non_exhaustive()
    }
}

impl Derivation {
    fn is_within_limits(&self) -> bool {
        (1..=MAX_LANE_COUNT).contains(&self.lane_count)
            && (8 * self.lane_count..=MAX_MEMORY_KIB).contains(&self.memory_kib)
            && (1..=MAX_PASS_COUNT).contains(&self.pass_count)
    }

    fn run_argon2(&self, passphrase: &[u8]) -> Result<Key, String> {
        let mut key = Key::default();
        let mut hash_passphrase = || {
            let params = Params::new(self.memory_kib, self.pass_count, self.lane_count, None)?;
            let memory = allocate_blocks(params.block_count()).ok_or(argon2::Error::OutOfMemory)?;
            Argon2::new(Algorithm::Argon2id, argon2::Version::V0x13, params)
                .hash_password_into_with_memory(passphrase, &self.salt, &mut *key, memory)
        };
        // Argon2 runs its lanes with rayon, which panics if its global pool could not start.
        let result = if get_thread_count() > 1 || rayon::current_thread_index().is_some() {
            hash_passphrase()
        } else {
            let builder = rayon::ThreadPoolBuilder::new().num_threads(1);
            let pool = builder.build().map_err(|error| error.to_string())?;
            pool.install(hash_passphrase)
        };
        result.map_err(|error| error.to_string())?;
        Ok(key)
    }
}

/// Argon2 reads its memory at random, so huge pages save it both page faults and TLB misses.
fn allocate_blocks(block_count: usize) -> Option<Vec<Block>> {
    let mut blocks = Vec::new();
    blocks.try_reserve_exact(block_count).ok()?;
    advise_huge_pages(blocks.spare_capacity_mut());
    blocks.resize(block_count, Block::new());
    Some(blocks)
}

pub(crate) fn generate_master_key() -> Result<Key> {
    Ok(generate_random_bytes().map_err(Error::other)?.into())
}

impl WrappedKey {
    pub(crate) fn new(master_key: &Key, passphrase: &Passphrase, revision: u32) -> Result<Self> {
        let derivation = Derivation {
            memory_kib: MEMORY_KIB,
            pass_count: PASS_COUNT,
            lane_count: LANE_COUNT,
            salt: generate_random_bytes().map_err(Error::other)?,
        };
        // The salt makes the key unique, so the nonce can be constant.
        let cipher = create_cipher(&passphrase.derive_key(&derivation)?);
        let mut ciphertext = vec![0; master_key.len() + TAG_LEN];
        encrypt_into(
            &cipher,
            &Nonce::default(),
            &[],
            &**master_key,
            &mut ciphertext,
        );
        Ok(Self {
            revision,
            derivation,
            ciphertext,
        })
    }

    /// The master key, or `None` if `passphrase` is wrong.
    pub(crate) fn decrypt(&self, passphrase: &Passphrase) -> Result<Option<Key>> {
        if !self.derivation.is_within_limits() {
            return Ok(None);
        }
        let cipher = create_cipher(&passphrase.derive_key(&self.derivation)?);
        let mut key = Key::default();
        let result = decrypt_into(&cipher, &Nonce::default(), &[], &self.ciphertext, &mut *key);
        Ok(result.map(|()| key))
    }
}
