//! Answers a receiver's requests.

use std::io::{self, Read};

use md5::{Digest, Md5};

use super::file_list::{CONTENT, Entry, LISTS_END, encode_directory_list, encode_list};
use super::peer::{DONE, Outcome, Peer, TRANSFER, encode_index, encode_integers, encode_item};

/// The item flag after which a list of extended attributes follows.
pub const XATTRS: u16 = 1 << 8;
const HAS_BASIS_TYPE: u16 = 1 << 11;
const HAS_NAME: u16 = 1 << 12;
const PHASE_COUNT: usize = 3;
/// Five integers of 3 bytes.
const STATISTICS: [u8; 15] = [0; 15];

/// Returns a literal token with `content`, the end token, and the digest of `digested`.
pub fn encode_content(content: &[u8], digested: &[u8]) -> Vec<u8> {
    let len = encode_integers(&[content.len() as i32]);
    [&len, content, &[0; 4], &Md5::digest(digested)].concat()
}

/// Runs a session with `arguments` in which `entries` are the only file list.
pub fn serve_list(arguments: &str, entries: &[Entry]) -> Outcome {
    let mut peer = Peer::start(arguments);
    peer.send_data(&encode_list(entries));
    serve_valid_content(peer, 1)
}

/// Runs an incremental session. Each of `later_lists` has the number of its directory.
pub fn serve_lists(arguments: &str, first: &[Entry], later_lists: &[(i32, &[Entry])]) -> Outcome {
    let mut peer = Peer::start(&format!("--inc-recursive {arguments}"));
    peer.send_data(&encode_list(first));
    for (number, entries) in later_lists {
        peer.send_data(&encode_directory_list(*number, entries));
    }
    peer.send_data(&encode_index(LISTS_END));
    serve_valid_content(peer, 1 + later_lists.len())
}

pub fn serve_valid_content(peer: Peer, list_count: usize) -> Outcome {
    serve_content(peer, list_count, Some(&encode_content(CONTENT, CONTENT)))
}

/// Answers each request for a file with `tokens`, or skips it without a message if there are none.
pub fn serve_content(mut peer: Peer, list_count: usize, tokens: Option<&[u8]>) -> Outcome {
    // If rollsync ends the session early, the outcome has the reason.
    let _ = answer_requests(&mut peer, list_count, tokens);
    peer.finish()
}

fn answer_requests(peer: &mut Peer, list_count: usize, tokens: Option<&[u8]>) -> io::Result<()> {
    if !peer.has_server {
        while let len @ 1.. = u32::from_le_bytes(peer.read_array()?) {
            peer.read_exact(&mut vec![0; len as usize])?;
        }
    }
    for _ in 0..list_count - 1 + PHASE_COUNT {
        while let index @ 0.. = peer.read_index()? {
            answer_request(peer, index, tokens)?;
        }
        peer.send_data(&encode_index(DONE));
    }
    if !peer.has_server {
        peer.send_data(&STATISTICS);
    }
    peer.read_index().map(drop)
}

fn answer_request(peer: &mut Peer, index: i32, tokens: Option<&[u8]>) -> io::Result<()> {
    let flags = u16::from_le_bytes(peer.read_array()?);
    let mut reply = encode_item(index, flags);
    if flags & HAS_BASIS_TYPE != 0 {
        reply.extend(peer.read_array::<1>()?);
    }
    if flags & HAS_NAME != 0 {
        let [len] = peer.read_array()?;
        reply.push(len);
        peer.by_ref().take(len.into()).read_to_end(&mut reply)?;
    }
    if flags & XATTRS != 0 {
        // The reply has none of the requested values.
        while peer.read_array()? != [0] {}
        reply.push(0);
    }
    if flags & TRANSFER != 0 {
        let header: [u8; 16] = peer.read_array()?;
        let get_field = |index: usize| u32::from_le_bytes(header.as_chunks().0[index]) as usize;
        peer.read_exact(&mut vec![0; get_field(0) * (4 + get_field(2))])?;
        let Some(tokens) = tokens else {
            return Ok(());
        };
        reply.extend([&header, tokens].concat());
    }
    peer.send_data(&reply);
    Ok(())
}
