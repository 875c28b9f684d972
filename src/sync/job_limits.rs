//! Limits on the size and number of transfer jobs, shared by the receiver and the transports.

/// A file longer than this is a job of its own, and can be resumed. Shorter files are bundled in
/// memory.
pub(super) const LARGE_FILE_THRESHOLD: u64 = 1 << 20;
/// The maximum total length of a bundle's source files, and of its basis files.
pub(super) const MAX_BUNDLE_LEN: u64 = 8 << 20;
pub(super) const MAX_FILES_PER_JOB: usize = 1024;
pub(super) const MAX_OPEN_JOBS: usize = 512;
