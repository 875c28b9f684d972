//! The connection to one host: a backend behind a circuit breaker. It encrypts and decrypts the
//! names of objects, so its callers see plain names.

use std::fmt::Display;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::concurrency::{lock_mutex, map_concurrently, map_ordered, split_into_batches};
use crate::fs::is_storage_full;
use crate::mirror::backend::{
    Folder, Host, MAX_OBJECT_LEN, Object, Opener, Span, is_local_location,
};
use crate::mirror::config::Member;
use crate::mirror::error::{Error, ErrorKind, Result};
use crate::mirror::format::codec::Codec;
use crate::mirror::format::layout::{
    LAYOUT_OBJECT_NAME, Layout, LayoutError, MAX_LAYOUT_LEN, StoredLayout,
};
use crate::window::control::{self, BreakerPolicy, CircuitBreaker};

/// If half of a host's last 8 calls fail, it gets no calls for 10 seconds.
const BREAKER_POLICY: BreakerPolicy = BreakerPolicy {
    span: control::Span::Calls(8),
    least_calls: 3,
    failure_share: 0.5,
    cooldown: 10_000,
    probes: 1,
};
/// The number of bytes that [`HostConnection::read_in_batches`] requests at once.
const LOCAL_BATCH_LEN: u64 = 512 << 10;
const REMOTE_BATCH_LEN: u64 = 16 << 20;

pub(crate) struct HostConnection {
    pub(crate) member: Member,
    /// The open backend, or the reason why the host cannot be used.
    backend: Result<Box<dyn Host>, String>,
    pub(super) codec: Arc<Codec>,
    /// Set while the host's layout has version 1. It then gets no object of a later version, which
    /// an old client would take for damage.
    has_old_layout: AtomicBool,
    /// The length of the layout when it was last listed, or 0.
    layout_len: AtomicU64,
    breaker: CircuitBreaker,
    open_time: Instant,
    /// The first failed call. Later failures usually follow from it.
    failure: Mutex<Option<Failure>>,
}

struct Failure {
    message: String,
    is_disk_full: bool,
}

/// The result of reading a host's layout.
pub(crate) enum LayoutState {
    Missing,
    Corrupt,
    /// The layout is intact, but is not encrypted with the store's key.
    Foreign,
    Valid(Layout),
}

impl LayoutState {
    pub(crate) fn is_of_other_store(&self, store_id: &str) -> bool {
        matches!(self, Self::Foreign)
            || self
                .as_valid()
                .is_some_and(|layout| layout.store_id != store_id)
    }

    pub(crate) fn as_valid(&self) -> Option<&Layout> {
        match self {
            Self::Valid(layout) => Some(layout),
            Self::Missing | Self::Corrupt | Self::Foreign => None,
        }
    }
}

/// A host's layout before decryption, or the state that takes its place.
pub(crate) type LayoutRead = Result<StoredLayout, LayoutState>;

/// Connects to all `members` concurrently.
pub(crate) fn connect_hosts(members: &[Member], opener: &dyn Opener) -> Vec<HostConnection> {
    map_concurrently(members, |member| HostConnection::connect(member, opener))
}

/// Returns the result of `query` for each of `hosts`. If all hosts are local, the queries run
/// sequentially, because a small local request costs less than a thread.
pub(super) fn query_hosts<T: Send>(
    hosts: &[&HostConnection],
    query: impl Fn(&HostConnection) -> T + Sync,
) -> Vec<T> {
    let are_all_local = hosts.iter().all(|host| host.is_local());
    let thread_count = if are_all_local { 1 } else { hosts.len() };
    map_ordered(
        hosts.len(),
        thread_count,
        |index| query(hosts[index]),
        |results| results.collect(),
    )
}

impl HostConnection {
    fn new(member: Member, backend: Result<Box<dyn Host>, String>) -> Self {
        Self {
            member,
            backend,
            codec: Arc::default(),
            has_old_layout: AtomicBool::new(false),
            layout_len: AtomicU64::new(0),
            breaker: CircuitBreaker::new(BREAKER_POLICY).expect("BREAKER_POLICY is valid"),
            open_time: Instant::now(),
            failure: Mutex::default(),
        }
    }

    /// Opens the backend of `member`. If that fails, every call returns the error.
    pub(crate) fn connect(member: &Member, opener: &dyn Opener) -> Self {
        let backend = opener.open(&member.location);
        Self::new(member.clone(), backend.map_err(|error| error.to_string()))
    }

    /// A connection whose calls all fail with `reason`.
    pub(crate) fn disabled(member: Member, reason: &str) -> Self {
        Self::new(member, Err(reason.into()))
    }

    /// A new connection for `member` that reuses this backend, without its recorded failures.
    pub(crate) fn with_member(self, member: Member) -> Self {
        Self::new(member, self.backend)
    }

    /// Closes the backend. All later calls fail with `reason`.
    pub(super) fn disable(&mut self, reason: String) {
        log::debug!("host {} is disabled: {reason:?}", self.name());
        self.backend = Err(reason);
    }

    pub(crate) fn name(&self) -> &str {
        &self.member.name
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.member.leaving
    }

    pub(crate) fn is_local(&self) -> bool {
        is_local_location(&self.member.location)
    }

    pub(super) fn max_concurrent_uploads(&self) -> usize {
        let backend = self.backend.as_deref();
        backend.map_or(1, Host::max_concurrent_uploads)
    }

    pub(crate) fn is_open(&self) -> bool {
        self.backend.is_ok()
    }

    /// Returns true if the host is open and has no recorded failure.
    pub(crate) fn is_available(&self) -> bool {
        self.is_open() && lock_mutex(&self.failure).is_none()
    }

    /// Returns true if the host is available and not leaving.
    pub(crate) fn accepts_writes(&self) -> bool {
        !self.is_leaving() && self.is_available()
    }

    /// Returns true if the host's only failure is a full disk.
    pub(crate) fn is_disk_full(&self) -> bool {
        lock_mutex(&self.failure)
            .as_ref()
            .is_some_and(|failure| failure.is_disk_full)
    }

    /// The reason why the host is not [available](Self::is_available).
    pub(crate) fn failure_message(&self) -> Option<String> {
        match &self.backend {
            Ok(_) => Some(lock_mutex(&self.failure).as_ref()?.message.clone()),
            Err(reason) => Some(reason.clone()),
        }
    }

    pub(crate) fn check_is_available(&self) -> Result<()> {
        match self.failure_message() {
            Some(message) => Err(self.create_error(message)),
            None => Ok(()),
        }
    }

    /// An error that names this host and its location.
    pub(crate) fn create_error(&self, message: impl Display) -> Error {
        let Member { name, location, .. } = &self.member;
        let message = format!("host {name} ({location}): {message}");
        Error::new(ErrorKind::Host, message).with_host(name)
    }

    /// Clears the recorded failure if it is a full disk, so the host is available again. Returns
    /// true if it was cleared.
    pub(crate) fn clear_disk_full_error(&self) -> bool {
        let mut failure = lock_mutex(&self.failure);
        failure.take_if(|failure| failure.is_disk_full).is_some()
    }

    /// Converts the `result` of an optional write: true if it succeeded, and false if the disk is
    /// full. The host then lacks the object until a later command, as an unreachable host would.
    pub(crate) fn tolerate_disk_full(&self, result: Result<()>) -> Result<bool> {
        match result {
            Ok(()) => Ok(true),
            // A concurrent write may have cleared the recorded failure already.
            Err(error) if error.is_disk_full() => {
                self.clear_disk_full_error();
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }

    /// Records `message` as the failure of a call, which makes the host unavailable.
    pub(super) fn fail_with<T>(&self, message: &str) -> Result<T> {
        self.call(|_| Err(io::Error::other(message)))
    }

    /// Runs `operation` on the backend unless the circuit breaker is open, and records its failure.
    pub(crate) fn call<T>(&self, operation: impl FnOnce(&dyn Host) -> io::Result<T>) -> Result<T> {
        let elapsed_millis = || self.open_time.elapsed().as_millis() as i64;
        let backend = self
            .backend
            .as_deref()
            .map_err(|reason| self.create_error(reason))?;
        let permit = self
            .breaker
            .acquire(elapsed_millis())
            .map_err(|_| self.create_error(self.failure_message().unwrap_or_default()))?;
        let result = operation(backend);
        if let Err(error) = &result {
            self.record_failure(error);
        }
        match &result {
            // A full host still serves reads and deletions, so it must not trip the breaker.
            Err(error) if !is_storage_full(error) => permit.fail(elapsed_millis()),
            _ => permit.succeed(elapsed_millis()),
        }
        result.map_err(|error| self.create_error(&error).with_source(error))
    }

    /// Keeps the first failure, except that any other error replaces a full disk.
    fn record_failure(&self, error: &io::Error) {
        let message = error.to_string();
        log::debug!("call to host {} failed: {message:?}", self.name());
        let is_disk_full = is_storage_full(error);
        let mut failure = lock_mutex(&self.failure);
        failure.take_if(|failure| failure.is_disk_full && !is_disk_full);
        failure.get_or_insert(Failure {
            message,
            is_disk_full,
        });
    }

    /// The objects in `folder`, with their names as the host stores them.
    pub(crate) fn list_stored(&self, folder: Folder) -> Result<Vec<Object>> {
        self.call(|backend| backend.list(folder))
    }

    /// The objects in `folder` whose names are authentic.
    pub(crate) fn list(&self, folder: Folder) -> Result<Vec<Object>> {
        let objects = self.list_stored(folder)?.into_iter().filter_map(|object| {
            let name = self.codec.decrypt_name(folder, &object.name)?;
            Some(Object { name, ..object })
        });
        Ok(objects.collect())
    }

    /// The path of the object `name`, relative to the host's location.
    pub(crate) fn format_object_path(&self, folder: Folder, name: &str) -> String {
        format!(
            "{}/{}",
            folder.name(),
            self.codec.encrypt_name(folder, name)
        )
    }

    pub(crate) fn write(&self, folder: Folder, name: &str, parts: &[&[u8]]) -> Result<()> {
        self.call(|backend| self.write_to_backend(backend, folder, name, parts))
    }

    fn write_to_backend(
        &self,
        backend: &dyn Host,
        folder: Folder,
        name: &str,
        parts: &[&[u8]],
    ) -> io::Result<()> {
        let is_empty = parts.iter().all(|part| part.is_empty());
        if self.has_old_layout.load(Relaxed) && folder != Folder::Layout && !is_empty {
            let message = "no space to upgrade the layout to format version 2";
            return Err(io::Error::new(io::ErrorKind::StorageFull, message));
        }
        backend.write(folder, &self.codec.encrypt_name(folder, name), parts)
    }

    pub(crate) fn delete(&self, folder: Folder, names: &[String]) -> Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        self.call(|backend| backend.delete(folder, &self.encrypt_names(folder, names)))
    }

    fn encrypt_names(&self, folder: Folder, names: &[String]) -> Vec<String> {
        let names = names
            .iter()
            .map(|name| self.codec.encrypt_name(folder, name));
        names.map(String::from).collect()
    }

    /// Runs an `operation` that no version depends on, so its failure is not recorded. Returns true
    /// if it succeeded.
    fn try_call(&self, operation: impl FnOnce(&dyn Host) -> io::Result<()>) -> bool {
        let Ok(backend) = &self.backend else {
            return false;
        };
        let log_error = |error: &io::Error| {
            log::debug!(
                "optional call to host {} failed: {:?}",
                self.name(),
                error.to_string()
            )
        };
        (self.is_available() || self.is_disk_full())
            && operation(&**backend).inspect_err(log_error).is_ok()
    }

    /// Like [`write`](Self::write), for an optional object. Returns true if it succeeded.
    pub(crate) fn try_write(&self, folder: Folder, name: &str, parts: &[&[u8]]) -> bool {
        self.try_call(|backend| self.write_to_backend(backend, folder, name, parts))
    }

    /// Like [`delete`](Self::delete), for objects that do no harm if they remain.
    pub(crate) fn try_delete(&self, folder: Folder, names: &[String]) {
        if !names.is_empty() {
            self.try_call(|backend| backend.delete(folder, &self.encrypt_names(folder, names)));
        }
    }

    /// Returns exactly one result for each span, even if the backend returns another number.
    pub(super) fn read(&self, folder: Folder, spans: &[Span]) -> Result<Vec<Option<Vec<u8>>>> {
        if spans.is_empty() {
            return Ok(Vec::new());
        }
        let stored_spans = spans.iter().map(|span| Span {
            name: self.codec.encrypt_name(folder, &span.name).into(),
            range: span.range.clone(),
        });
        let stored_spans = Vec::from_iter(stored_spans);
        let mut results = self.call(|backend| backend.read(folder, &stored_spans))?;
        results.resize(spans.len(), None);
        Ok(results)
    }

    /// Calls `on_read` with the index and the bytes of each readable span. Only one batch is in
    /// memory at a time.
    pub(super) fn read_in_batches(
        &self,
        folder: Folder,
        spans: &[Span],
        mut on_read: impl FnMut(usize, &[u8]),
    ) -> Result<()> {
        let batch_len = if self.is_local() {
            LOCAL_BATCH_LEN
        } else {
            REMOTE_BATCH_LEN
        };
        let mut span_indices = 0..;
        for batch in split_into_batches(spans, usize::MAX, batch_len, Span::len) {
            for (result, span_index) in self.read(folder, batch)?.into_iter().zip(&mut span_indices)
            {
                let expected_len = spans[span_index].len();
                if let Some(bytes) = result.filter(|bytes| bytes.len() as u64 == expected_len) {
                    on_read(span_index, &bytes);
                }
            }
        }
        Ok(())
    }

    /// The content of `object`, or `None` if it is unreadable, empty or longer than `max_len`.
    pub(super) fn read_object(
        &self,
        folder: Folder,
        object: &Object,
        max_len: u64,
    ) -> Result<Option<Vec<u8>>> {
        let spans = Vec::from_iter(to_whole_span(object, max_len));
        Ok(self.read(folder, &spans)?.pop().flatten())
    }

    pub(crate) fn read_stored_layout(&self) -> Result<LayoutRead> {
        // Reading with the last known length saves a listing. If the layout has another length now,
        // the read or its checksum fails.
        if let Ok(layout) = self.read_layout_of_len(self.layout_len.load(Relaxed))? {
            return Ok(Ok(layout));
        }
        let objects = self.list(Folder::Layout)?;
        let Some(object) = objects
            .iter()
            .rfind(|object| object.name == LAYOUT_OBJECT_NAME)
        else {
            return Ok(Err(LayoutState::Missing));
        };
        self.layout_len.store(object.len, Relaxed);
        self.read_layout_of_len(object.len)
    }

    fn read_layout_of_len(&self, len: u64) -> Result<LayoutRead> {
        let name = LAYOUT_OBJECT_NAME.into();
        let Some(bytes) =
            self.read_object(Folder::Layout, &Object { name, len }, MAX_LAYOUT_LEN)?
        else {
            return Ok(Err(LayoutState::Corrupt));
        };
        match StoredLayout::decode(&bytes) {
            Ok(layout) => {
                self.has_old_layout.store(layout.is_version_1, Relaxed);
                Ok(Ok(layout))
            }
            Err(LayoutError::Corrupt) => Ok(Err(LayoutState::Corrupt)),
            Err(LayoutError::UnsupportedVersion(version)) => Err(self.create_error(format!(
                "store format version {version} requires a later rollsync"
            ))),
        }
    }

    pub(crate) fn decrypt_layout(&self, read: LayoutRead) -> LayoutState {
        match read.map(|stored| stored.decrypt(&self.codec)) {
            Ok(layout) => layout.map_or(LayoutState::Foreign, LayoutState::Valid),
            Err(state) => state,
        }
    }

    pub(crate) fn read_layout(&self) -> Result<LayoutState> {
        Ok(self.decrypt_layout(self.read_stored_layout()?))
    }

    /// Returns true if the layout that was last read has format version 1.
    pub(super) fn has_old_layout(&self) -> bool {
        self.has_old_layout.load(Relaxed)
    }

    pub(crate) fn write_layout(&self, layout: &Layout) -> Result<()> {
        self.write(
            Folder::Layout,
            LAYOUT_OBJECT_NAME,
            &[&layout.encode(&self.codec)],
        )?;
        self.has_old_layout.store(false, Relaxed);
        Ok(())
    }

    /// Writes an empty object: a forget marker or a deletion mark.
    pub(crate) fn write_marker(&self, folder: Folder, name: &str) -> Result<()> {
        self.write(folder, name, &[&[]])
    }
}

/// The span of all of `object`, unless it is empty or longer than `max_len`.
pub(super) fn to_whole_span(object: &Object, max_len: u64) -> Option<Span> {
    let span = Span {
        name: object.name.clone(),
        range: 0..object.len,
    };
    (1..=max_len.min(MAX_OBJECT_LEN))
        .contains(&object.len)
        .then_some(span)
}
