//! The object `manifests/KEY`: the list of a manifest's blocks, or in version 1 the manifest itself.

use serde::{Deserialize, Serialize};

use super::codec::Codec;
use super::envelope::{Magic, decode_object, encode_object};
use super::id::RunId;
use super::manifest::{MAX_MANIFEST_LEN, Manifest};
use super::piece::Piece;
use super::version::{VersionKey, VersionSummary};

const MAGIC: &Magic = b"\x89RSM";
/// A longer list of runs is omitted, which keeps the root small.
pub(crate) const MAX_RUN_COUNT: usize = 512;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ManifestRoot {
    /// A copy from the version record, with which a lost record is rebuilt.
    pub(crate) summary: VersionSummary,
    /// The runs whose packs held the version's blocks when it was pushed, sorted. With them, a pull
    /// need not read the headers of other packs. Empty if there are too many.
    pub(crate) run_ids: Vec<RunId>,
    /// The pieces of the manifest. None is a run of zeros.
    pub(crate) pieces: Vec<Piece>,
}

pub(crate) enum ManifestObject {
    Root(ManifestRoot),
    Version1(Manifest),
}

impl ManifestRoot {
    pub(crate) fn encode(&self, codec: &Codec, key: &VersionKey) -> Vec<u8> {
        let name = key.object_name();
        encode_object(codec, MAGIC, &name, &(&name, self))
    }

    fn is_valid(&self) -> bool {
        let is_valid_block = |piece: &Piece| piece.is_valid() && piece.content_id().is_some();
        self.pieces.iter().all(is_valid_block)
            && self.pieces.iter().map(Piece::len).sum::<u64>() <= MAX_MANIFEST_LEN
    }
}

impl ManifestObject {
    /// Returns `None` unless `bytes` are an intact object of `key`.
    pub(crate) fn decode(codec: &Codec, key: &VersionKey, bytes: &[u8]) -> Option<Self> {
        let name = key.object_name();
        if let Some(after_magic) = bytes.strip_prefix(MAGIC)
            && let Some(after_version) = after_magic.strip_prefix(&[1])
            && !codec.is_encrypted()
        {
            let (compressed, checksum) = after_version.split_last_chunk::<{ blake3::OUT_LEN }>()?;
            let mut hasher = blake3::Hasher::new();
            hasher.update(&bytes[..bytes.len() - checksum.len()]);
            let is_intact = hasher.update(name.as_bytes()).finalize() == *checksum;
            return is_intact.then(|| Self::Version1(Manifest::from_zstd(key, compressed.into())));
        }
        let (stored_name, root): (String, ManifestRoot) =
            decode_object(codec, MAGIC, &name, bytes)?;
        (stored_name == name && root.is_valid()).then_some(Self::Root(root))
    }
}
