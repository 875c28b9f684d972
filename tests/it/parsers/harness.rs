//! What the parser harnesses share: the input encoding, a sandbox directory and sample data.

pub struct Parser {
    pub name: &'static str,
    /// Returns the valid inputs that mutation starts from.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Returns whether the input was accepted.
    pub run: fn(&[u8]) -> bool,
}

/// Separates the fields of an input. The harness computes their lengths and checksums, which a
/// mutation would otherwise invalidate.
const SEPARATOR: &[u8] = b"\n<|>\n";

pub fn join_parts<T: std::borrow::Borrow<[u8]>>(parts: &[T]) -> Vec<u8> {
    parts.join(SEPARATOR)
}

pub fn split_parts(mut input: &[u8]) -> Vec<&[u8]> {
    let mut parts = Vec::new();
    while let Some(offset) = memchr::memmem::find(input, SEPARATOR) {
        parts.push(&input[..offset]);
        input = &input[offset + SEPARATOR.len()..];
    }
    parts.push(input);
    parts
}

/// Returns the first `N` parts of `input`. Missing parts are empty.
pub fn split_fields<const N: usize>(input: &[u8]) -> [&[u8]; N] {
    let parts = split_parts(input);
    std::array::from_fn(|index| parts.get(index).copied().unwrap_or_default())
}

/// A temporary directory with one subdirectory, outside which the code under test must not write.
pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        std::fs::create_dir(sandbox.get_root()).unwrap();
        std::fs::write(sandbox.0.path().join("outside"), "untouched").unwrap();
        sandbox
    }

    pub fn get_root(&self) -> std::path::PathBuf {
        self.0.path().join("place")
    }

    pub fn assert_nothing_escaped(&self) {
        assert_eq!(self.0.path().read_dir().unwrap().count(), 2);
        assert_eq!(
            std::fs::read(self.0.path().join("outside")).unwrap(),
            b"untouched"
        );
    }
}

/// Returns numbered lines, which are compressible and contain no two equal blocks.
pub fn generate_text(lines: std::ops::Range<u32>) -> Vec<u8> {
    lines
        .flat_map(|line| format!("this is line {line}\n").into_bytes())
        .collect()
}

/// Creates one entry of each common type in `root`. `revision` slightly changes `long.txt`.
pub fn create_sample_tree(root: &std::path::Path, revision: u32) {
    std::fs::create_dir_all(root.join("sub/deep")).unwrap();
    std::fs::write(root.join("long.txt"), generate_text(revision..400)).unwrap();
    std::fs::write(root.join("sub/a.c"), "short").unwrap();
    std::fs::write(root.join("sub/deep/zeros"), [0; 5000]).unwrap();
    std::fs::hard_link(root.join("sub/a.c"), root.join(format!("twin{revision}"))).unwrap();
    std::os::unix::fs::symlink("../outside", root.join("link")).unwrap();
}

/// Returns true if a rule may merge standard input or a device, which would block.
pub fn may_merge_stream(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let mut lines = text.split(['\n', '\r', '\0']);
    text.contains("dev")
        || text.contains("proc")
        || lines.any(|line| line.trim_end().ends_with('-'))
}
