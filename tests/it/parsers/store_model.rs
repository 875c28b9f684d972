//! A valid store of one host, whose objects the harnesses in `store` replace.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex};

use rollsync::mirror::{Folder, Host, Member, Mirrors, Object, Opener, Span};

use super::store_format::*;
use super::{Sandbox, create_sample_tree};

type Objects = BTreeMap<(&'static str, String), Vec<u8>>;

/// An in-memory host. Every location opens the same host.
#[derive(Clone, Default)]
struct MemoryHost {
    objects: Arc<Mutex<Objects>>,
    is_root_read: Arc<AtomicBool>,
}

impl Opener for MemoryHost {
    fn open(&self, _: &str) -> io::Result<Box<dyn Host>> {
        Ok(Box::new(self.clone()))
    }
}

impl Host for MemoryHost {
    fn create(&self) -> io::Result<()> {
        Ok(())
    }

    fn list(&self, folder: Folder) -> io::Result<Vec<Object>> {
        let objects = self.objects.lock().unwrap();
        let matching_objects = objects.iter().filter(|(key, _)| key.0 == folder.name());
        Ok(Vec::from_iter(matching_objects.map(|(key, bytes)| {
            Object {
                name: key.1.clone(),
                len: bytes.len() as u64,
            }
        })))
    }

    fn read(&self, folder: Folder, spans: &[Span]) -> io::Result<Vec<Option<Vec<u8>>>> {
        self.is_root_read
            .fetch_or(folder == Folder::Manifests && !spans.is_empty(), Relaxed);
        let objects = self.objects.lock().unwrap();
        let read_span = |Span { name, range }: &Span| {
            let bytes = objects.get(&(folder.name(), name.clone()))?;
            bytes
                .get(range.start as usize..range.end as usize)
                .map(Vec::from)
        };
        Ok(spans.iter().map(read_span).collect())
    }

    fn write(&self, folder: Folder, name: &str, parts: &[&[u8]]) -> io::Result<()> {
        self.objects
            .lock()
            .unwrap()
            .insert((folder.name(), name.into()), parts.concat());
        Ok(())
    }

    fn delete(&self, folder: Folder, names: &[String]) -> io::Result<()> {
        let mut objects = self.objects.lock().unwrap();
        objects.retain(|key, _| key.0 != folder.name() || !names.contains(&key.1));
        Ok(())
    }
}

/// An entry of a pack header, and the block's stored form.
pub type StoredBlock = (PackEntry, Vec<u8>);

/// A store with one object in each [`Folder`] that it uses.
#[derive(Clone)]
pub struct Store {
    config: String,
    objects: Objects,
}

pub struct PullResult {
    /// The content of `long.txt`, if the whole tree was restored.
    pub long_file: Option<Vec<u8>>,
    /// Whether the pull read an object in `manifests`.
    pub is_root_read: bool,
}

pub static VALID_STORE: LazyLock<Store> = LazyLock::new(|| {
    let sandbox = Sandbox::new();
    let host = MemoryHost::default();
    let [config, tree] = ["mirrors.toml", "tree"].map(|name| sandbox.get_root().join(name));
    create_sample_tree(&tree, 0);
    let mirrors =
        Mirrors::init(&config, Some(1), vec![Member::new("a", "memory:a")], &host).unwrap();
    mirrors
        .push("tree", &tree, &Default::default(), |_| {})
        .unwrap();

    // A fixed store ID makes inputs reproducible between runs.
    let id = &mirrors.config().store;
    let objects = host.objects.lock().unwrap().clone();
    let fixed_id = "0".repeat(id.len());
    let config = std::fs::read_to_string(config)
        .unwrap()
        .replace(id, &fixed_id);
    let mut store = Store { config, objects };
    let mut layout = store.read_payload(Folder::Layout);
    let offset = memchr::memmem::find(&layout, id.as_bytes()).unwrap();
    layout[offset..][..id.len()].copy_from_slice(fixed_id.as_bytes());
    store.write_payload(Folder::Layout, 2, &layout);
    store
});

impl Store {
    pub fn get_object(&self, folder: Folder) -> (String, Vec<u8>) {
        let mut objects = self.objects.iter();
        let (key, bytes) = objects.find(|(key, _)| key.0 == folder.name()).unwrap();
        (key.1.clone(), bytes.clone())
    }

    pub fn replace_object(&mut self, folder: Folder, name: String, bytes: Vec<u8>) {
        self.objects.retain(|key, _| key.0 != folder.name());
        self.objects.insert((folder.name(), name), bytes);
    }

    pub fn read_payload(&self, folder: Folder) -> Vec<u8> {
        unwrap_envelope(&self.get_object(folder).1).into()
    }

    pub fn write_payload(&mut self, folder: Folder, version: u8, payload: &[u8]) {
        let (name, bytes) = self.get_object(folder);
        let magic = bytes.first_chunk().unwrap();
        self.replace_object(folder, name, wrap_envelope(magic, version, payload));
    }

    /// Returns the header of the pack, and the rest of it.
    pub fn split_pack(&self) -> (Vec<u8>, Vec<u8>) {
        let (name, mut header) = self.get_object(Folder::Packs);
        let data = header.split_off(parse_header_len(&name));
        (header, data)
    }

    pub fn read_blocks(&self) -> Vec<StoredBlock> {
        let (header, data) = self.split_pack();
        attach_stored_forms(decode_object(&header), &data)
    }

    /// Replaces the pack. `lens` is the part of its name between the ID and the checksum.
    pub fn write_pack(&mut self, lens: &str, pack: Vec<u8>) {
        let (old_name, _) = self.get_object(Folder::Packs);
        let (id, _) = old_name.split_once('-').unwrap();
        let name = format!("{id}-{lens}-{:08x}", crc32fast::hash(&pack));
        self.replace_object(Folder::Packs, name, pack);
    }

    pub fn read_manifest(&self) -> Vec<u8> {
        let (entry, stored) = self.read_blocks().remove(0);
        decompress_block(&entry, stored)
    }

    /// Replaces the pack and the root with those for `manifest` and `file_blocks`.
    pub fn write_version(&mut self, manifest: &[u8], file_blocks: Vec<StoredBlock>) {
        let id = *blake3::keyed_hash(&derive_subkey(&[], "manifest block ID"), manifest).as_bytes();
        let entry = PackEntry {
            is_manifest: true,
            ..PackEntry::new(id, manifest)
        };
        let blocks = [(entry, manifest.to_vec())].into_iter().chain(file_blocks);
        let (entries, data): (Vec<_>, Vec<_>) = blocks.unzip();
        let header = encode_object(PACK_MAGIC, &entries);
        let lens = format!("{}-{}", header.len(), manifest.len());
        self.write_pack(&lens, [header, data.concat()].concat());

        let (name, old_root) = self.get_object(Folder::Manifests);
        let root = Root {
            pieces: vec![Piece::Block(id, manifest.len() as u32)],
            ..decode_object(&old_root)
        };
        self.replace_object(Folder::Manifests, name, encode_object(ROOT_MAGIC, &root));
    }

    pub fn write_version_1_manifest(&mut self, manifest: &[u8]) {
        let (name, _) = self.get_object(Folder::Manifests);
        let object = encode_version_1_manifest(&name, manifest);
        self.replace_object(Folder::Manifests, name, object);
    }

    /// Runs every command that reads a store.
    pub fn run_all_commands(self) -> Option<PullResult> {
        let sandbox = Sandbox::new();
        let host = MemoryHost {
            objects: Arc::new(self.objects.into()),
            ..Default::default()
        };
        let mut config = tempfile::NamedTempFile::new().unwrap();
        io::Write::write_all(&mut config, self.config.as_bytes()).unwrap();
        let mut mirrors = Mirrors::open(config.path(), &host).ok()?;
        let pulled = mirrors.pull("tree", &sandbox.get_root(), &Default::default(), |_| {});
        let is_root_read = host.is_root_read.load(Relaxed);
        sandbox.assert_nothing_escaped();
        // These commands may return errors, but must not panic or hang.
        let _ = mirrors.versions(None);
        let _ = mirrors.entries("tree", drop);
        let _ = mirrors.diff("tree", "tree", drop);
        let _ = mirrors.status();
        let _ = mirrors.verify(true, |_, _| {});
        let _ = mirrors.push_stream("tree", &b"text"[..], &Default::default(), |_| {});
        let _ = mirrors.repair(|_, _| {});
        let _ = mirrors.prune(|_, _| {});

        let path = sandbox.get_root().join("long.txt");
        let is_restored = pulled.is_ok_and(|pulled| pulled.failures == 0)
            && path
                .symlink_metadata()
                .is_ok_and(|file| file.is_file() && file.len() < 1 << 20);
        Some(PullResult {
            long_file: is_restored.then(|| std::fs::read(path).ok()).flatten(),
            is_root_read,
        })
    }
}
