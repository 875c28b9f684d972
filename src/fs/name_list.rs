//! A compact list of file names.

use std::io;
use std::os::fd::AsFd;

use super::system;

/// Short byte strings that share one allocation.
#[derive(Clone, Debug, Default)]
pub(crate) struct NameList {
    bytes: Vec<u8>,
    /// For each name, its offset in `bytes` in the high 48 bits and its length in the low 16 bits.
    spans: Vec<u64>,
}

impl NameList {
    /// Lists `directory` without `.` and `..`, in unspecified order. No other thread may read from
    /// that descriptor at the same time.
    #[inline(never)]
    pub(crate) fn read_directory(directory: impl AsFd) -> io::Result<Self> {
        let mut names = Self::default();
        system::read_directory_names(directory.as_fd(), |name| {
            if !matches!(name, b"." | b"..") {
                names.push(name);
            }
        })?;
        Ok(names)
    }

    /// Panics if `name` has 64 KiB or more.
    pub(crate) fn push(&mut self, name: &[u8]) {
        assert!(
            name.len() < 1 << 16,
            "the caller limits a name to less than 64 KiB"
        );
        self.spans
            .push((self.bytes.len() as u64) << 16 | name.len() as u64);
        self.bytes.extend_from_slice(name);
    }

    pub(crate) fn append(&mut self, other: Self) {
        if self.is_empty() {
            *self = other;
        } else {
            for name in other.iter() {
                self.push(name);
            }
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.spans.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    pub(crate) fn get(&self, index: usize) -> &[u8] {
        get_span_bytes(&self.bytes, self.spans[index])
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &[u8]> + Clone {
        self.spans
            .iter()
            .map(|&span| get_span_bytes(&self.bytes, span))
    }

    pub(crate) fn sort_by(&mut self, compare: impl Fn(&[u8], &[u8]) -> std::cmp::Ordering) {
        let bytes = &self.bytes;
        self.spans.sort_unstable_by(|&left, &right| {
            compare(get_span_bytes(bytes, left), get_span_bytes(bytes, right))
        });
    }
}

fn get_span_bytes(bytes: &[u8], span: u64) -> &[u8] {
    &bytes[(span >> 16) as usize..][..span as u16 as usize]
}

impl<'a> FromIterator<&'a [u8]> for NameList {
    fn from_iter<I: IntoIterator<Item = &'a [u8]>>(iter: I) -> Self {
        let mut names = Self::default();
        for name in iter {
            names.push(name);
        }
        names
    }
}
