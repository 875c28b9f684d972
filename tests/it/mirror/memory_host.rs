//! A host whose objects are in memory.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use rollsync::mirror::{Folder, Host, Object, Span};

pub type Objects = BTreeMap<ObjectKey, Arc<[u8]>>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectKey {
    pub location: String,
    /// The name of the object's [`Folder`].
    pub directory: &'static str,
    pub name: String,
}

impl ObjectKey {
    pub fn new(location: &str, directory: &'static str, name: &str) -> Self {
        Self {
            location: location.into(),
            directory,
            name: name.into(),
        }
    }
}

pub struct MemoryHost {
    /// The objects of all hosts of the store.
    pub objects: Arc<Mutex<Objects>>,
    pub location: String,
    /// The maximum total length of this host's objects.
    pub capacity: usize,
}

impl MemoryHost {
    fn lock_objects(&self) -> MutexGuard<'_, Objects> {
        self.objects.lock().unwrap()
    }

    fn make_key(&self, folder: Folder, name: &str) -> ObjectKey {
        ObjectKey::new(&self.location, folder.name(), name)
    }
}

impl Host for MemoryHost {
    fn create(&self) -> io::Result<()> {
        Ok(())
    }

    fn list(&self, folder: Folder) -> io::Result<Vec<Object>> {
        let objects = self.lock_objects();
        let matching_objects = objects
            .iter()
            .filter(|(key, _)| key.location == self.location && key.directory == folder.name());
        Ok(Vec::from_iter(matching_objects.map(|(key, bytes)| {
            Object {
                name: key.name.clone(),
                len: bytes.len() as u64,
            }
        })))
    }

    fn read(&self, folder: Folder, spans: &[Span]) -> io::Result<Vec<Option<Vec<u8>>>> {
        let objects = self.lock_objects();
        let read_span = |Span { name, range }: &Span| {
            let bytes = objects.get(&self.make_key(folder, name))?;
            Some(
                bytes
                    .get(range.start as usize..range.end as usize)?
                    .to_vec(),
            )
        };
        Ok(spans.iter().map(read_span).collect())
    }

    fn write(&self, folder: Folder, name: &str, parts: &[&[u8]]) -> io::Result<()> {
        let bytes = parts.concat();
        let mut objects = self.lock_objects();
        let used_bytes: usize = objects
            .iter()
            .filter(|(key, _)| key.location == self.location)
            .map(|(_, bytes)| bytes.len())
            .sum();
        if bytes.len() > self.capacity.saturating_sub(used_bytes) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        objects.insert(self.make_key(folder, name), bytes.into());
        Ok(())
    }

    fn delete(&self, folder: Folder, names: &[String]) -> io::Result<()> {
        for name in names {
            self.lock_objects().remove(&self.make_key(folder, name));
        }
        Ok(())
    }
}
