//! A decoder and an encoder of the native formats' records, implemented only from
//! `docs/formats.md`.

pub fn read_bytes<'a>(bytes: &mut &'a [u8], len: u64) -> &'a [u8] {
    bytes.split_off(..len as usize).unwrap()
}

pub fn read_varint(bytes: &mut &[u8]) -> u64 {
    let len = bytes.iter().position(|&byte| byte < 0x80).unwrap() + 1;
    read_bytes(bytes, len as u64)
        .iter()
        .rev()
        .fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f))
}

fn compute_checksum(tag: u8, index: u64, payload: &[u8]) -> [u8; 4] {
    let index = if tag == b'B' {
        &index.to_le_bytes()[..]
    } else {
        &[]
    };
    crc32fast::hash(&[&[tag], index, payload].concat()).to_le_bytes()
}

/// Returns the tag and the payload of the record with `index` at the start of `bytes`.
fn read_record<'a>(bytes: &mut &'a [u8], index: usize) -> (u8, &'a [u8]) {
    let tag = read_bytes(bytes, 1)[0];
    let len = read_varint(bytes);
    let payload = read_bytes(bytes, len);
    let checksum = compute_checksum(tag, index as u64, payload);
    assert_eq!(read_bytes(bytes, 4), checksum);
    (tag, payload)
}

pub fn encode_varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    [bytes, vec![number as u8]].concat()
}

fn encode_record(tag: u8, index: usize, payload: &[u8]) -> Vec<u8> {
    let checksum = compute_checksum(tag, index as u64, payload);
    [
        &[tag][..],
        &encode_varint(payload.len() as u64),
        payload,
        &checksum,
    ]
    .concat()
}

fn get_tag(index: usize, is_last: bool) -> u8 {
    match (index, is_last) {
        (0, _) => b'H',
        (_, true) => b'E',
        (_, false) => b'B',
    }
}

/// Returns the payloads of the header, body and end records of `file`.
pub fn decode_records<'a>(file: &'a [u8], magic: &[u8]) -> Vec<&'a [u8]> {
    let mut rest = file.strip_prefix(&[magic, &[1]].concat()[..]).unwrap();
    let mut payloads = Vec::new();
    while !rest.is_empty() {
        let (tag, payload) = read_record(&mut rest, payloads.len());
        assert_eq!(tag, get_tag(payloads.len(), rest.is_empty()));
        payloads.push(payload);
    }
    payloads
}

pub fn encode_container(magic: &[u8], payloads: &[&[u8]]) -> Vec<u8> {
    let mut file = [magic, &[1]].concat();
    for (index, payload) in payloads.iter().enumerate() {
        let tag = get_tag(index, index + 1 == payloads.len());
        file.extend(encode_record(tag, index, payload));
    }
    file
}

const SECTION_PREFIX: &[u8] = b"\x89RSD\x02";
const SECTION_CHUNK_LEN: usize = 4 << 20;

/// Returns the kind and the content of the section of `delta`, and its inner delta.
pub fn decode_section(delta: &[u8]) -> (u8, Vec<u8>, &[u8]) {
    let mut rest = delta.strip_prefix(SECTION_PREFIX).unwrap();
    let (_, mut header) = read_record(&mut rest, 0);
    let kind = read_varint(&mut header) as u8;
    let len = read_varint(&mut header) as usize;
    let mut section = Vec::new();
    for index in 1..=len.div_ceil(SECTION_CHUNK_LEN) {
        let (_, payload) = read_record(&mut rest, index);
        if payload.len() == SECTION_CHUNK_LEN.min(len - section.len()) {
            section.extend(payload);
        } else {
            section.extend(zstd::decode_all(payload).unwrap());
        }
    }
    assert_eq!(section.len(), len);
    (kind, section, rest)
}

pub fn encode_section(kind: u8, section: &[u8], inner_delta: &[u8]) -> Vec<u8> {
    let header = [vec![kind], encode_varint(section.len() as u64)].concat();
    let mut delta = [SECTION_PREFIX, &encode_record(b'H', 0, &header)].concat();
    for (index, chunk) in (1..).zip(section.chunks(SECTION_CHUNK_LEN)) {
        delta.extend(encode_record(b'B', index, chunk));
    }
    [&delta, inner_delta].concat()
}
