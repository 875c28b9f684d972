//! Agrees on the capabilities, the checksums, the compression and the seed of a session.

use bitflags::bitflags;

use super::numbers::{ReadWire, WriteWire};
use crate::printable::Printable;
use crate::remote::Stream;
use crate::sync::error::{Cause, Error};
use crate::sync::options::{Append, Delete, Options};
use crate::sync::transport::rsync::delta::{ChecksumKind, Checksums, Compression, CompressionKind};

const MAX_NAME_LIST_LEN: usize = 255;
const AUTOMATIC_CHOICE: &str = "auto";

bitflags! {
    /// The features that a server enables, from those that the client has offered.
    #[derive(Clone, Copy, Debug, Default)]
    pub(crate) struct Capabilities: u32 {
        const INCREMENTAL_RECURSION = 1 << 0;
        const SYMLINK_TIMES = 1 << 1;
        /// The end of a file list can carry an error.
        const LIST_ERRORS = 1 << 3;
        /// The item of a hard link can request extended attributes too.
        const HARD_LINK_XATTRS = 1 << 4;
        const SEED_ORDER_FIX = 1 << 5;
        /// A file in `--partial-dir` is updated in place.
        const IN_PLACE_PARTIAL = 1 << 6;
        /// File list flags are variable-length integers, and methods are negotiated by name.
        const NEGOTIATION = 1 << 7;
        /// The lists of users and groups name ID 0 too.
        const ROOT_NAMES = 1 << 8;
    }
}

/// The letters by which a client offers each capability.
const CAPABILITY_LETTERS: [(u8, Capabilities); 8] = [
    (b'i', Capabilities::INCREMENTAL_RECURSION),
    (b'L', Capabilities::SYMLINK_TIMES),
    (b'f', Capabilities::LIST_ERRORS),
    (b'x', Capabilities::HARD_LINK_XATTRS),
    (b'C', Capabilities::SEED_ORDER_FIX),
    (b'I', Capabilities::IN_PLACE_PARTIAL),
    (b'v', Capabilities::NEGOTIATION),
    (b'u', Capabilities::ROOT_NAMES),
];

impl Capabilities {
    /// Returns the capabilities that this end can use with `options`.
    pub(crate) fn from_options(options: &Options, is_sender: bool) -> Self {
        let mut capabilities = Self::all();
        capabilities.set(
            Self::INCREMENTAL_RECURSION,
            allows_incremental_recursion(options, is_sender),
        );
        capabilities
    }

    pub(crate) fn from_letters(letters: &[u8]) -> Self {
        let offered = CAPABILITY_LETTERS.iter();
        offered
            .filter(|(letter, _)| letters.contains(letter))
            .map(|(_, capability)| *capability)
            .collect()
    }

    pub(crate) fn to_letters(self) -> String {
        let offered = CAPABILITY_LETTERS.iter();
        offered
            .filter(|(_, capability)| self.contains(*capability))
            .map(|(letter, _)| char::from(*letter))
            .collect()
    }
}

/// Returns false if this end needs the whole file list before it starts.
fn allows_incremental_recursion(options: &Options, is_sender: bool) -> bool {
    let needs_whole_list = matches!(options.delete, Some(Delete::Before | Delete::After))
        || options.delay_updates
        || options.prune_empty_directories;
    options.recursive && !options.rsync.no_incremental_recursion && (is_sender || !needs_whole_list)
}

/// What both ends have agreed on.
#[derive(Clone, Copy)]
pub(crate) struct Parameters {
    pub(crate) version: u8,
    pub(crate) capabilities: Capabilities,
    pub(crate) checksums: Checksums,
    /// The checksum of `-c`.
    pub(crate) list_checksums: Checksums,
    pub(crate) compression: Compression,
    /// False in a dry run, whose requests and replies are only items.
    pub(crate) has_content: bool,
    pub(crate) has_xattrs: bool,
}

impl Parameters {
    pub(crate) fn is_incremental(&self) -> bool {
        self.capabilities
            .contains(Capabilities::INCREMENTAL_RECURSION)
    }

    /// Returns `None` unless `options` append, and otherwise whether the digest covers the existing
    /// part of a file.
    pub(crate) fn verifies_append(&self, options: &Options) -> Option<bool> {
        Some(options.append? == Append::Verify || self.version < 30)
    }

    /// Runs the negotiation. `offer` is what the client has offered, and `None` on the client.
    pub(crate) fn negotiate(
        mut stream: &Stream,
        options: &Options,
        version: u8,
        is_sender: bool,
        offer: Option<Capabilities>,
    ) -> Result<Self, Error> {
        if version < 30 && (options.acls || options.xattrs) {
            let message = format!("-A and -X require protocol 30, but the session has {version}");
            return Err(Error::new(Cause::Incompatible, message));
        }
        let supported = Capabilities::from_options(options, is_sender);
        let mut greeting = Vec::new();
        let capabilities = match offer {
            _ if version < 30 => Capabilities::empty(),
            Some(offer) => {
                let capabilities = offer & supported | Capabilities::SYMLINK_TIMES;
                greeting.put_varint(capabilities.bits());
                capabilities
            }
            None => Capabilities::from_bits_truncate(stream.read_varint()?),
        };
        if !supported.contains(capabilities) {
            return Err(Error::protocol(
                "the server uses incremental recursion, which was not offered",
            ));
        }

        let names = NameExchange {
            is_server: offer.is_some(),
            is_enabled: capabilities.contains(Capabilities::NEGOTIATION),
        };
        let rsync = &options.rsync;
        let checksum_choice = (rsync.checksum_choice.as_deref())
            .filter(|choice| !choice.split(',').all(is_automatic));
        let compress_choice = (rsync.compress_choice.as_deref()).filter(|name| !is_automatic(name));
        let checksum_names: Vec<_> = ChecksumKind::SUPPORTED
            .iter()
            .map(|kind| kind.name())
            .collect();
        let compression_names: Vec<_> = CompressionKind::SUPPORTED
            .iter()
            .map(|kind| kind.name())
            .collect();
        let negotiates_compression = rsync.compress && compress_choice.is_none();
        if checksum_choice.is_none() {
            names.put_names(&mut greeting, &checksum_names);
        }
        if negotiates_compression {
            names.put_names(&mut greeting, &compression_names);
        }
        let own_seed = match rsync.checksum_seed {
            Some(seed) if seed != 0 => seed,
            _ => crate::hash::generate_random_bytes()
                .map(i32::from_le_bytes)
                .map_err(|error| Error::from_source(Cause::Launch, error))?,
        };
        if names.is_server {
            greeting.put_u32(own_seed as u32);
        }
        stream.write_all(&[&greeting])?;

        let default_checksum = if version < 30 { "md4" } else { "md5" };
        let checksum_name = match checksum_choice {
            Some(choice) => choice,
            None => names.select_name(stream, &checksum_names, default_checksum, "checksum")?,
        };
        let compression_name = match compress_choice {
            Some(name) => name,
            None if negotiates_compression => {
                names.select_name(stream, &compression_names, "zlib", "compression")?
            }
            None => "none",
        };
        let seed = if names.is_server {
            own_seed
        } else {
            stream.read_u32()? as i32
        };
        log::debug!(
            "rsync protocol {version}: {capabilities:?}, checksum {checksum_name:?}, compression {compression_name:?}"
        );

        let create_checksums = |name: &str| {
            // Only the implied MD4 of protocol 29 has the seed in its file digest.
            let is_implied = checksum_choice.is_none() || is_automatic(name);
            let name = if is_automatic(name) {
                default_checksum
            } else {
                name
            };
            Ok::<_, Error>(Checksums {
                kind: ChecksumKind::from_name(name)
                    .ok_or_else(|| unknown_name_error("checksum", name))?,
                seed,
                version: if is_implied { version } else { version.max(30) },
                has_seed_order_fix: capabilities.contains(Capabilities::SEED_ORDER_FIX),
            })
        };
        let (transfer_name, list_name) = checksum_name
            .split_once(',')
            .unwrap_or((checksum_name, checksum_name));
        Ok(Self {
            version,
            capabilities,
            has_content: !options.dry_run,
            has_xattrs: options.xattrs,
            checksums: create_checksums(transfer_name)?,
            list_checksums: create_checksums(list_name)?,
            compression: Compression {
                kind: CompressionKind::from_name(compression_name)
                    .ok_or_else(|| unknown_name_error("compression", compression_name))?,
                level: options
                    .compress_level
                    .filter(|&level| level > 0)
                    .map(i32::from),
            },
        })
    }
}

fn is_automatic(name: &str) -> bool {
    name.eq_ignore_ascii_case(AUTOMATIC_CHOICE)
}

fn unknown_name_error(subject: &str, name: &str) -> Error {
    Error::new(Cause::Usage, format!("unknown {subject} method \"{name}\""))
}

/// Each end lists its methods, and both take the first of the client's that the server has.
struct NameExchange {
    is_server: bool,
    is_enabled: bool,
}

impl NameExchange {
    fn put_names(&self, output: &mut Vec<u8>, names: &[&str]) {
        if self.is_enabled {
            output.put_string(self.filter_names(names).join(" ").as_bytes());
        }
    }

    /// A client never offers `none`.
    fn filter_names<'n>(&self, names: &[&'n str]) -> Vec<&'n str> {
        let names = names.iter().copied();
        names
            .filter(|&name| self.is_server || name != "none")
            .collect()
    }

    /// Returns `default_name` if the peer does not negotiate.
    fn select_name<'n>(
        &self,
        mut stream: &Stream,
        names: &[&'n str],
        default_name: &'n str,
        subject: &str,
    ) -> Result<&'n str, Error> {
        if !self.is_enabled {
            return Ok(default_name);
        }
        let peer_list = stream.read_string(MAX_NAME_LIST_LEN, "a list of methods")?;
        let find_rank = |name: &str| {
            let mut peer_names = peer_list.split(|&byte| byte == b' ');
            peer_names.position(|peer_name| peer_name.eq_ignore_ascii_case(name.as_bytes()))
        };
        let own_names = self.filter_names(names);
        let mut common_names = own_names.iter().filter(|name| find_rank(name).is_some());
        let selected = if self.is_server {
            common_names.min_by_key(|name| find_rank(name))
        } else {
            common_names.next()
        };
        selected.copied().ok_or_else(|| {
            let message = format!(
                "no common {subject} method: the peer has \"{}\", and this end has \"{}\"",
                Printable(&peer_list),
                own_names.join(" ")
            );
            Error::new(Cause::Incompatible, message)
        })
    }
}
