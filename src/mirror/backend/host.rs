//! The traits that a storage backend implements.

use std::io;

use super::object::{Folder, Object, Span};

/// The storage of one host. It must be strongly consistent: every call observes the effects of all
/// calls that returned before it started, from any client.
pub trait Host: Send + Sync {
    /// Prepares the location for a new store. It succeeds if the location is already prepared.
    fn create(&self) -> io::Result<()>;

    /// Lists the objects in `folder`, in any order. The list is empty if the location was never
    /// [created](Self::create).
    fn list(&self, folder: Folder) -> io::Result<Vec<Object>>;

    /// Returns the bytes of each of `spans`, in order. The result for a span is `None` if its
    /// object is missing, too short or unreadable. An error means that the whole host has failed.
    fn read(&self, folder: Folder, spans: &[Span]) -> io::Result<Vec<Option<Vec<u8>>>>;

    /// Stores the concatenation of `parts` as the object `name`. The write must be atomic, and
    /// durable when this returns.
    fn write(&self, folder: Folder, name: &str, parts: &[&[u8]]) -> io::Result<()>;

    /// Deletes the objects `names`. A missing object is not an error.
    fn delete(&self, folder: Folder, names: &[String]) -> io::Result<()>;

    /// Makes every object that [`list`](Self::list) returns durable, including those that a killed
    /// client wrote. The default does nothing, which is correct if a listed object is always
    /// durable.
    fn flush(&self) -> io::Result<()> {
        Ok(())
    }

    /// Returns the CRC-32 of each of `objects`, or `None` in the same cases as
    /// [`read`](Self::read). The default reads each whole object.
    fn checksums(&self, folder: Folder, objects: &[Object]) -> io::Result<Vec<Option<u32>>> {
        let mut checksums = Vec::with_capacity(objects.len());
        for object in objects {
            let span = Span {
                name: object.name.clone(),
                range: 0..object.len,
            };
            let content = self.read(folder, &[span])?.pop().flatten();
            checksums.push(content.map(|bytes| crc32fast::hash(&bytes)));
        }
        Ok(checksums)
    }

    /// Returns true if the service verifies its own disks and charges for reads. A push then reuses
    /// the host's packs without checking their checksums.
    fn is_self_checking(&self) -> bool {
        false
    }

    /// Returns the number of concurrent [`write`](Self::write) calls that hides the host's latency.
    /// It limits only the uploads of packs, each of which is held in memory. The default is 1.
    fn max_concurrent_uploads(&self) -> usize {
        1
    }
}

/// Creates a [`Host`] from a location.
pub trait Opener: Sync {
    /// Connects to `location` without modifying it. A location without a colon is a local
    /// directory, and the caller has made it absolute.
    fn open(&self, location: &str) -> io::Result<Box<dyn Host>>;

    /// Returns the form of a new host's `location` that is stored in the configuration. It must
    /// refer to the same host regardless of the settings of a later opener.
    fn complete_location(&self, location: &str) -> String {
        location.into()
    }
}
