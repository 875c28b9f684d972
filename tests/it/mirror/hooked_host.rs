//! A host with a hook that can observe, fail or pause each operation.

use std::io;
use std::sync::{Arc, Mutex};

use rollsync::mirror::{Folder, Host, Object, Span};

#[derive(Clone, Copy)]
pub struct Operation<'a> {
    pub location: &'a str,
    pub is_write: bool,
    /// `None` if the operation applies to the whole host.
    pub folder: Option<Folder>,
    /// The ranges that a read requests.
    pub spans: &'a [Span],
    /// The content that a write stores.
    pub parts: &'a [&'a [u8]],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InjectedResult {
    Success,
    Failure,
    /// The operation takes effect, but returns an error.
    ResponseLost,
}

/// Locked during each operation, so that a blocked hook pauses all threads of a command.
pub type SharedHook = Arc<Mutex<dyn FnMut(Operation) -> InjectedResult + Send>>;

pub struct HookedHost {
    pub host: Arc<dyn Host>,
    pub location: String,
    pub hook: SharedHook,
}

impl HookedHost {
    fn describe_read(&self, folder: Option<Folder>) -> Operation<'_> {
        Operation {
            location: &self.location,
            is_write: false,
            folder,
            spans: &[],
            parts: &[],
        }
    }

    fn describe_write(&self, folder: Option<Folder>) -> Operation<'_> {
        Operation {
            is_write: true,
            ..self.describe_read(folder)
        }
    }

    fn run_operation<T>(
        &self,
        operation: Operation,
        run: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        let mut hook = self.hook.lock().unwrap();
        match hook(operation) {
            InjectedResult::Success => return run(),
            InjectedResult::ResponseLost => drop(run()),
            InjectedResult::Failure => {}
        }
        Err(io::Error::other("injected failure"))
    }
}

impl Host for HookedHost {
    fn create(&self) -> io::Result<()> {
        self.run_operation(self.describe_write(None), || self.host.create())
    }

    fn list(&self, folder: Folder) -> io::Result<Vec<Object>> {
        self.run_operation(self.describe_read(Some(folder)), || self.host.list(folder))
    }

    fn read(&self, folder: Folder, spans: &[Span]) -> io::Result<Vec<Option<Vec<u8>>>> {
        let operation = Operation {
            spans,
            ..self.describe_read(Some(folder))
        };
        self.run_operation(operation, || self.host.read(folder, spans))
    }

    fn write(&self, folder: Folder, name: &str, parts: &[&[u8]]) -> io::Result<()> {
        let operation = Operation {
            parts,
            ..self.describe_write(Some(folder))
        };
        self.run_operation(operation, || self.host.write(folder, name, parts))
    }

    fn delete(&self, folder: Folder, names: &[String]) -> io::Result<()> {
        names.chunks(1).try_for_each(|name| {
            self.run_operation(self.describe_write(Some(folder)), || {
                self.host.delete(folder, name)
            })
        })
    }

    fn flush(&self) -> io::Result<()> {
        self.run_operation(self.describe_read(None), || self.host.flush())
    }

    fn checksums(&self, folder: Folder, objects: &[Object]) -> io::Result<Vec<Option<u32>>> {
        self.run_operation(self.describe_read(Some(folder)), || {
            self.host.checksums(folder, objects)
        })
    }

    fn is_self_checking(&self) -> bool {
        self.host.is_self_checking()
    }
}
