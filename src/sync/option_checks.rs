//! Rejects options that conflict, are out of range, or would leave a server's `--root`.

use super::error::{Cause, Error};
use super::options::Options;
use crate::MAX_COMPRESS_LEVEL;
use crate::fs::HAS_XATTR_NAMESPACES;
use crate::printable::Printable;

const MAX_REFERENCE_COUNT: usize = 20;
/// The longest block that rsync accepts.
const MAX_BLOCK_SIZE: u32 = 128 << 10;

impl Options {
    /// Returns a usage error if the options conflict or one is out of range.
    pub(super) fn validate(&self) -> Result<(), Error> {
        if self.delete.is_some() && !self.recursive && !self.directories {
            return reject("--delete does not work without -r or -d");
        }
        self.validate_write_mode()?;
        if let Some(backup) = &self.backup {
            let suffix = backup.suffix.as_encoded_bytes();
            if suffix.contains(&b'/') {
                return reject(&format!(
                    "--suffix \"{}\" contains a slash",
                    Printable(suffix)
                ));
            }
            if suffix.is_empty() && backup.directory.is_none() {
                return reject("--suffix cannot be empty without --backup-dir");
            }
        }
        if self.acls && !HAS_XATTR_NAMESPACES {
            return reject("-A requires Linux on both the sender and the receiver");
        }
        self.validate_references()?;
        if self.fake_super && self.fake_super_xattrs {
            return reject("--fake-super cannot be used with -XX");
        }
        if self.new_owner.is_some() && self.user_map.is_some() {
            return reject("--usermap cannot be used with a user in --chown");
        }
        if self.new_group.is_some() && self.group_map.is_some() {
            return reject("--groupmap cannot be used with a group in --chown");
        }
        if let Some(size) = self.block_size
            && !(1..=MAX_BLOCK_SIZE).contains(&size)
        {
            return reject(&format!(
                "--block-size={size} is not between 1 and {MAX_BLOCK_SIZE}"
            ));
        }
        if let Some(level) = self.compress_level
            && level > MAX_COMPRESS_LEVEL
        {
            return reject(&format!(
                "compression level {level} is above the maximum of {MAX_COMPRESS_LEVEL}"
            ));
        }
        Ok(())
    }

    /// Returns a usage error for an option that a server with `--root` must refuse: it follows
    /// symlinks or opens devices, either of which may lead outside the root.
    pub(super) fn check_confinement(&self, is_sender: bool) -> Result<(), Error> {
        let flags: &[_] = if is_sender {
            &[
                (self.follow_symlinks, "-L"),
                (self.copy_directory_links, "-k"),
                (self.copy_unsafe_links, "--copy-unsafe-links"),
                (self.copy_devices, "--copy-devices"),
            ]
        } else {
            &[
                (self.keep_directory_links, "-K"),
                (self.write_devices, "--write-devices"),
            ]
        };
        match flags.iter().find(|(is_set, _)| *is_set) {
            Some((_, flag)) => reject(&format!("a server with --root does not allow {flag}")),
            None => Ok(()),
        }
    }

    fn validate_write_mode(&self) -> Result<(), Error> {
        let flag = if self.append.is_some() {
            "--append"
        } else if self.write_devices {
            "--write-devices"
        } else if self.in_place {
            "--inplace"
        } else {
            return Ok(());
        };
        let conflict = if !self.in_place {
            "--no-inplace"
        } else if self.delay_updates {
            "--delay-updates"
        } else if self.partial_directory.is_some() {
            "--partial-dir"
        } else if self.append.is_some() && self.whole_file == Some(true) {
            "--whole-file"
        } else {
            return Ok(());
        };
        reject(&format!("{flag} cannot be used with {conflict}"))
    }

    fn validate_references(&self) -> Result<(), Error> {
        let mut lists = self.iter_reference_lists();
        let Some((mode, paths)) = lists.next() else {
            return Ok(());
        };
        let flag = mode.flag_name();
        if let Some((other_mode, _)) = lists.next() {
            let other_flag = other_mode.flag_name();
            return reject(&format!("{flag} cannot be used with {other_flag}"));
        }
        if paths.len() > MAX_REFERENCE_COUNT {
            return reject(&format!(
                "{flag} is given {} times; the limit is {MAX_REFERENCE_COUNT}",
                paths.len()
            ));
        }
        Ok(())
    }
}

fn reject(message: &str) -> Result<(), Error> {
    Err(Error::new(Cause::Usage, message))
}
