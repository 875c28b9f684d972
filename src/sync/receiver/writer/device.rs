//! `--write-devices`: writes a file's content into an existing block device.

use std::fs::File;
use std::io;

use rustix::fs::OFlags;

use super::outcome::{Outcome, WrittenFile};
use super::state::WriterState;
use crate::fs::{Kind, OutputFile, Status};
use crate::sync::error::{IoContext, IoError};
use crate::sync::receiver::target::Target;
use crate::sync::receiver::transfer::{Transfer, TransferError};

const WRITE_DEVICE: &str = "write to the device";

fn create_refusal(reason: impl Into<String>) -> IoError {
    IoError::new(WRITE_DEVICE, io::Error::other(reason.into()))
}

/// Fails unless `target` can be written into the `existing` entry under its name. Returns that
/// device's status, with its capacity as the length.
pub(super) fn check_device(
    state: &WriterState,
    target: &Target,
    existing: &Status,
) -> Result<Status, IoError> {
    let reason = match existing.kind {
        _ if target.parent.location.is_confined() => "a server with --root does not allow it",
        Kind::Symlink => "the path is a symlink; name the device itself",
        Kind::CharacterDevice => "it is a character device, not a block device",
        _ if state.options.backup.is_some() => "--backup cannot keep a device's content",
        // After a descriptor for writing is closed, udev probes the device and may claim it.
        _ => return claim_device(target, OFlags::RDONLY).map(|(_, status)| status),
    };
    Err(create_refusal(reason))
}

/// Opens the device under the target's name, if it is large enough and not in use.
fn claim_device(target: &Target, access_mode: OFlags) -> Result<(File, Status), IoError> {
    let (device, status) = match target
        .parent
        .location
        .claim_device(&target.name, access_mode)
    {
        Err(cause) if cause.kind() == io::ErrorKind::ResourceBusy => {
            return Err(create_refusal("it is mounted or in use"));
        }
        result => result.context("open the device")?,
    };
    if status.len < target.metadata.len {
        return Err(create_refusal(format!(
            "it has {} bytes, and the source has {}",
            status.len, target.metadata.len
        )));
    }
    Ok((device, status))
}

/// Has `write_content` overwrite the start of the device of `transfer`, and flushes it. The rest of
/// the device and its metadata stay as they are.
pub(super) fn write_device(
    state: &WriterState,
    transfer: &mut Transfer,
    write_content: impl FnOnce(&mut OutputFile, &mut Transfer) -> Result<(), TransferError>,
) -> Result<Outcome, TransferError> {
    let (device, status) = claim_device(&transfer.target, OFlags::RDWR)?;
    if !transfer.is_planned_basis(&status) {
        return Err(create_refusal("it was replaced or resized during the transfer").into());
    }
    let requires_flush = state.durability.is_enabled;
    let mut file = OutputFile::from_device(device, status.len);
    file.set_write_behind(requires_flush);
    write_content(&mut file, transfer)?;
    if requires_flush {
        file.flush_and_close().context(WRITE_DEVICE)?;
    } else {
        file.close().context(WRITE_DEVICE)?;
    }
    Ok(Outcome::Written(WrittenFile {
        unflushed: None,
        temp_path: None,
    }))
}
