//! A store in memory or on a real backend, whose hosts have a hook. Its hosts' locations are `/a`,
//! `/b` and so on, so a [`Snapshot`] can be restored on any backend.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rollsync::mirror::{Access, Error, Folder, Host, Mirrors, Opener, Passphrase, Span};

use super::hooked_host::{HookedHost, SharedHook};
pub use super::hooked_host::{InjectedResult, Operation};
use super::memory_host::MemoryHost;
pub use super::memory_host::{ObjectKey, Objects};
use crate::support::TestDirectory;

const REMOTE_PREFIX: &str = "localhost:";

pub const NAMESPACES: [Folder; 8] = [
    Folder::Layout,
    Folder::Packs,
    Folder::Manifests,
    Folder::Versions,
    Folder::Forgotten,
    Folder::Doomed,
    Folder::Index,
    Folder::Leases,
];

fn find_namespace(key: &ObjectKey) -> Folder {
    let mut namespaces = NAMESPACES.into_iter();
    namespaces
        .find(|folder| folder.name() == key.directory)
        .unwrap()
}

/// Real hosts, whose locations start with `prefix`.
struct Backend {
    access: Access,
    prefix: String,
    /// Each host is connected once, because an ssh login is slow.
    hosts: Mutex<BTreeMap<String, Arc<dyn Host>>>,
}

/// The state of a [`MemoryStore`].
#[derive(Clone)]
pub struct Snapshot {
    pub objects: Objects,
    pub config: Option<String>,
    pub passphrase: Option<Passphrase>,
}

#[derive(Clone)]
pub struct MemoryStore {
    /// Empty if there is a `backend`.
    pub objects: Arc<Mutex<Objects>>,
    backend: Option<Arc<Backend>>,
    /// The capacity of the in-memory host `/a`, in bytes.
    pub capacity: usize,
    pub passphrase: Option<Passphrase>,
    pub directory: Arc<TestDirectory>,
    hook: SharedHook,
}

impl MemoryStore {
    pub fn new() -> Self {
        Self {
            objects: Arc::default(),
            backend: None,
            capacity: usize::MAX,
            passphrase: None,
            directory: TestDirectory::in_memory().into(),
            hook: Arc::new(Mutex::new(|_: Operation| InjectedResult::Success)),
        }
    }

    /// Returns a store whose host `/a` is the location `{prefix}/a` of `access`.
    pub fn with_backend(access: Access, prefix: &str) -> Self {
        Self::new().replace_backend(access, prefix)
    }

    pub fn with_directories() -> Self {
        let store = Self::new();
        let prefix = store.path("hosts");
        store.replace_backend(Access::default(), prefix.to_str().unwrap())
    }

    fn replace_backend(self, access: Access, prefix: &str) -> Self {
        let backend = Backend {
            access,
            prefix: prefix.into(),
            hosts: Mutex::default(),
        };
        Self {
            backend: Some(backend.into()),
            ..self
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path(name)
    }

    pub fn take_snapshot(&self) -> Snapshot {
        Snapshot {
            objects: self.read_objects(),
            config: std::fs::read_to_string(self.path("mirrors.toml")).ok(),
            passphrase: self.passphrase.clone(),
        }
    }

    /// Replaces the objects, the configuration and the passphrase with those of `snapshot`.
    pub fn restore_snapshot(&mut self, snapshot: &Snapshot) {
        let current_objects = self.read_objects();
        for key in current_objects.keys() {
            if !snapshot.objects.contains_key(key) {
                self.delete_object(key);
            }
        }
        for (key, bytes) in &snapshot.objects {
            if current_objects.get(key) != Some(bytes) {
                self.write_object(key.clone(), Arc::clone(bytes));
            }
        }
        let _ = std::fs::remove_file(self.path("mirrors.toml"));
        if let Some(config) = &snapshot.config {
            self.directory.write("mirrors.toml", config.as_bytes());
        }
        self.passphrase = snapshot.passphrase.clone();
    }

    pub fn from_snapshot(snapshot: &Snapshot) -> Self {
        let mut store = Self::new();
        store.restore_snapshot(snapshot);
        store
    }

    /// Returns an independent in-memory store with the same objects and configuration.
    pub fn copy(&self) -> Self {
        Self::from_snapshot(&self.take_snapshot())
    }

    /// Gives the configured hosts remote locations, for which commands overlap and merge their
    /// requests. They are still served by this store.
    pub fn mark_hosts_as_remote(&self) {
        let path = self.path("mirrors.toml");
        let config = std::fs::read_to_string(&path).unwrap();
        let remote_config = config.replace("\"/", &format!("\"{REMOTE_PREFIX}/"));
        assert_ne!(remote_config, config);
        std::fs::write(path, remote_config).unwrap();
    }

    fn open_unhooked_host(&self, location: &str) -> Arc<dyn Host> {
        let Some(backend) = &self.backend else {
            return Arc::new(MemoryHost {
                objects: Arc::clone(&self.objects),
                location: location.into(),
                capacity: if location == "/a" {
                    self.capacity
                } else {
                    usize::MAX
                },
            });
        };
        let connect = || {
            backend
                .access
                .open(&format!("{}{location}", backend.prefix))
        };
        let mut hosts = backend.hosts.lock().unwrap();
        let host = hosts.entry(location.into());
        Arc::clone(host.or_insert_with(|| connect().unwrap().into()))
    }

    pub fn read_objects(&self) -> Objects {
        let mut objects = self.objects.lock().unwrap().clone();
        let Some(backend) = &self.backend else {
            return objects;
        };
        for (location, host) in &*backend.hosts.lock().unwrap() {
            for folder in NAMESPACES {
                for object in host.list(folder).unwrap() {
                    let key = ObjectKey::new(location, folder.name(), &object.name);
                    let span = Span {
                        name: object.name,
                        range: 0..object.len,
                    };
                    let bytes = match object.len {
                        0 => Vec::new(),
                        _ => host.read(folder, &[span]).unwrap().remove(0).unwrap(),
                    };
                    objects.insert(key, bytes.into());
                }
            }
        }
        objects
    }

    /// Returns the objects in `folder`, of all hosts.
    pub fn read_namespace(&self, folder: Folder) -> Objects {
        let mut objects = self.read_objects();
        objects.retain(|key, _| key.directory == folder.name());
        objects
    }

    /// Returns the total length of the objects of all hosts.
    pub fn get_total_len(&self) -> usize {
        self.read_objects().values().map(|bytes| bytes.len()).sum()
    }

    /// Stores an object without calling the hook.
    pub fn write_object(&self, key: ObjectKey, bytes: Arc<[u8]>) {
        if self.backend.is_some() {
            let host = self.open_unhooked_host(&key.location);
            host.create().unwrap();
            // A directory host does not replace a pack.
            self.delete_object(&key);
            host.write(find_namespace(&key), &key.name, &[&bytes])
                .unwrap();
        } else {
            self.objects.lock().unwrap().insert(key, bytes);
        }
    }

    /// Deletes an object without calling the hook.
    pub fn delete_object(&self, key: &ObjectKey) {
        let host = self.open_unhooked_host(&key.location);
        host.delete(find_namespace(key), std::slice::from_ref(&key.name))
            .unwrap();
    }

    /// Returns a view of this store in which `hook` decides the result of each operation.
    pub fn with_hook(
        &self,
        hook: impl FnMut(Operation) -> InjectedResult + Send + 'static,
    ) -> Self {
        Self {
            hook: Arc::new(Mutex::new(hook)),
            ..self.clone()
        }
    }

    pub fn open_mirrors(&self) -> Result<Mirrors, Error> {
        let config_path = self.path("mirrors.toml");
        match &self.passphrase {
            Some(passphrase) => Mirrors::open_with_passphrase(&config_path, self, passphrase),
            None => Mirrors::open(&config_path, self),
        }
    }
}

impl Opener for MemoryStore {
    fn open(&self, location: &str) -> io::Result<Box<dyn Host>> {
        let location = location.strip_prefix(REMOTE_PREFIX).unwrap_or(location);
        Ok(Box::new(HookedHost {
            host: self.open_unhooked_host(location),
            location: location.into(),
            hook: Arc::clone(&self.hook),
        }))
    }
}
