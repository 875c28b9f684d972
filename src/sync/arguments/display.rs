//! The settings that control the output of a run and do not affect the transfer.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use jiff::Timestamp;

use super::output_words::{InfoLevels, InfoWord};
use crate::sync::Direction;

/// What to print and log. Levels are numbered as in rsync.
#[derive(Clone, Default)]
pub struct DisplayOptions {
    /// `None` for a local run.
    pub direction: Option<Direction>,
    /// Whether the sources are only listed.
    pub is_list_only: bool,
    /// The number of `-v` flags.
    pub verbosity: u8,
    /// The number of `-i` flags.
    pub itemize_level: u8,
    /// 0 for plain digits, 1 for digit grouping, 2 for units of 1000, and 3 for units of 1024.
    pub human_readable_level: u8,
    /// `-8`.
    pub is_8_bit_output: bool,
    /// `--out-format`.
    pub out_format: Option<OsString>,
    /// `--log-file`.
    pub log_file: Option<OsString>,
    /// `--log-file-format`.
    pub log_file_format: Option<OsString>,
    /// `--outbuf=N` or `--outbuf=L`.
    pub is_unbuffered: bool,
    /// `--stderr=all`.
    pub uses_only_stderr: bool,
    /// `--stop-after` or `--stop-at`.
    pub stop_time: Option<Timestamp>,
    /// The values of the `--info` flags.
    pub info_items: Vec<String>,
    pub(super) info_levels: InfoLevels,
    /// `--progress`.
    pub(super) has_progress_flag: bool,
    /// The directory part of the only local source, which `%f` prints before each path.
    pub source_prefix: Vec<u8>,
    /// With `-R`, the first component of each local source whose absolute path is preserved.
    absolute_roots: HashSet<Vec<u8>>,
}

impl DisplayOptions {
    pub(super) fn new() -> Self {
        Self {
            human_readable_level: 1,
            ..Self::default()
        }
    }

    /// Whether rsync prints `path` with a leading slash, because its source is an absolute path.
    pub fn is_under_absolute_source(&self, path: &[u8]) -> bool {
        self.absolute_roots.contains(get_first_component(path))
    }

    /// Returns the level of `word` that `--info` sets, or else that `-v` and `--progress` imply.
    pub fn get_info_level(&self, word: InfoWord) -> u8 {
        let is_implied_by_progress = self.has_progress_flag
            && matches!(
                word,
                InfoWord::Progress | InfoWord::Name | InfoWord::FileList
            );
        let default_level = word.get_default_level(self.verbosity);
        self.get_explicit_info_level(word)
            .unwrap_or(default_level.max(is_implied_by_progress.into()))
    }

    /// Returns the level of `word` if `--info` sets it.
    pub fn get_explicit_info_level(&self, word: InfoWord) -> Option<u8> {
        self.info_levels.get(word)
    }

    pub(super) fn set_source_prefix(&mut self, source: &OsStr) {
        let source = source.as_bytes();
        let prefix_len = memchr::memrchr(b'/', source).map_or(0, |index| index + 1);
        self.source_prefix = source[..prefix_len].into();
    }

    /// Records the `sources` that are absolute and have no `/./` marker.
    pub(super) fn set_absolute_roots(&mut self, sources: &[&OsStr]) {
        self.absolute_roots = sources
            .iter()
            .map(|source| source.as_bytes())
            .filter(|source| !source.windows(3).any(|window| window == b"/./"))
            .filter_map(|source| source.strip_prefix(b"/"))
            .map(|source| get_first_component(source).to_vec())
            .collect();
    }
}

fn get_first_component(path: &[u8]) -> &[u8] {
    path.split(|&byte| byte == b'/').next().unwrap_or_default()
}
