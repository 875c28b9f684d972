//! The operations that modify a host, as an append-only server restricts them.

use std::io;

use super::protocol::make_denied_error;
use crate::mirror::backend::directory::DirectoryHost;
use crate::mirror::backend::host::Host;
use crate::mirror::backend::object::Folder;

/// A host whose objects cannot be replaced, and can be deleted only in the optional folders.
pub(super) struct AppendOnlyHost<'a>(pub(super) &'a DirectoryHost);

impl AppendOnlyHost<'_> {
    pub(super) fn create(&self) -> io::Result<()> {
        if !self.0.is_root_unused()? {
            self.check_is_store()?;
        }
        self.0.create()
    }

    pub(super) fn write(&self, folder: Folder, name: &str, parts: &[&[u8]]) -> io::Result<()> {
        // A later prune would delete what these objects name.
        if matches!(folder, Folder::Forgotten | Folder::Doomed) {
            return Err(make_refusal(&format!("write to {}/", folder.name())));
        }
        self.check_is_store()?;
        if self.0.write_if_absent(folder, name, parts)? {
            return Ok(());
        }
        Err(make_refusal(&format!("replace {}/{name}", folder.name())))
    }

    pub(super) fn delete(&self, folder: Folder, names: &[String]) -> io::Result<()> {
        if !folder.is_optional() {
            return Err(make_refusal(&format!("delete from {}/", folder.name())));
        }
        self.check_is_store()?;
        self.0.delete(folder, names)
    }

    /// The client chooses the path, and an unrelated directory may have a subdirectory `index` too.
    fn check_is_store(&self) -> io::Result<()> {
        if self.0.has_namespace_directory(Folder::Layout)? {
            return Ok(());
        }
        Err(make_refusal("modify a directory that is not a store"))
    }
}

fn make_refusal(operation: &str) -> io::Error {
    make_denied_error(format!(
        "the server is append-only, so it does not {operation}"
    ))
}
