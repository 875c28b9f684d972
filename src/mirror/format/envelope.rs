//! The envelope of small objects: magic number, format version, payload and CRC-32.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::codec::Codec;

pub(super) const FORMAT_VERSION: u8 = 2;

pub(super) type Magic = [u8; 4];

pub(super) fn serialize_value(value: &impl Serialize) -> Vec<u8> {
    postcard::to_vec(value).expect("serializing to a Vec cannot fail")
}

pub(super) fn wrap_payload(magic: &Magic, payload: &[u8]) -> Vec<u8> {
    let mut bytes = [&magic[..], &[FORMAT_VERSION], payload].concat();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// The format version and the payload, or `None` if the object is corrupt.
pub(super) fn unwrap_payload<'a>(magic: &Magic, bytes: &'a [u8]) -> Option<(u8, &'a [u8])> {
    let (body, checksum) = bytes.split_last_chunk()?;
    let (&version, payload) = body.strip_prefix(magic)?.split_first()?;
    (crc32fast::hash(body) == u32::from_le_bytes(*checksum)).then_some((version, payload))
}

/// The payload of an intact object of version 1. Such an object is not authenticated, so an
/// encrypted store has none.
pub(super) fn unwrap_version_1<'a>(
    codec: &Codec,
    magic: &Magic,
    bytes: &'a [u8],
) -> Option<&'a [u8]> {
    let (version, payload) = unwrap_payload(magic, bytes)?;
    (version == 1 && !codec.is_encrypted()).then_some(payload)
}

/// An object with `value` as its payload. In an encrypted store it is valid only under `name`.
pub(super) fn encode_object(
    codec: &Codec,
    magic: &Magic,
    name: &str,
    value: &impl Serialize,
) -> Vec<u8> {
    let context = [magic, name.as_bytes()].concat();
    wrap_payload(
        magic,
        &codec.encrypt_object(&context, serialize_value(value)),
    )
}

/// Returns `None` if the object is corrupt, is not authentic, or has another format version.
pub(super) fn decode_object<T: DeserializeOwned>(
    codec: &Codec,
    magic: &Magic,
    name: &str,
    bytes: &[u8],
) -> Option<T> {
    let (FORMAT_VERSION, payload) = unwrap_payload(magic, bytes)? else {
        return None;
    };
    let context = [magic, name.as_bytes()].concat();
    postcard::from_bytes(&codec.decrypt_object(&context, payload)?).ok()
}
