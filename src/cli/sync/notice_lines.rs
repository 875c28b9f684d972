//! Decides which notices get a line, and words them as rsync does.

use std::os::unix::ffi::OsStrExt;

use rollsync::internal::{DisplayOptions, InfoWord, Settings};
use rollsync::sync::{Backup, Direction, Notice};

use super::item_lines::ItemLines;

/// The words whose notices a run reports only with `Report::Everything`.
const DETAIL_WORDS: [InfoWord; 4] = [
    InfoWord::Backup,
    InfoWord::Mount,
    InfoWord::Removal,
    InfoWord::Skip,
];

const CREATED_DIRECTORY_PREFIX: &str = "created directory ";

pub struct NoticeLines {
    display: DisplayOptions,
    backup: Option<Backup>,
    /// The flag whose directory [`Notice::NoEarlierCopy`] names.
    pub basis_flag: &'static str,
}

impl NoticeLines {
    pub fn new<R>(settings: &Settings<R>) -> Self {
        let options = &settings.options;
        let basis_flag = if !options.compare_dest.is_empty() {
            "--compare-dest"
        } else if !options.copy_dest.is_empty() {
            "--copy-dest"
        } else {
            "--link-dest"
        };
        Self {
            display: settings.display.clone(),
            backup: options.backup.clone(),
            basis_flag,
        }
    }

    /// Whether `--info` or `-vv` selects a notice that requires `Report::Everything`.
    pub fn prints_details(&self) -> bool {
        DETAIL_WORDS.into_iter().any(|word| self.is_enabled(word))
    }

    /// Returns `None` if `notice` is not printed on standard output.
    pub fn format_line(&self, notice: Notice, path: &[u8], items: &ItemLines) -> Option<String> {
        let name = items.formatter.escape(path);
        let (word, line) = match notice {
            Notice::CreatedDestination if self.prints_created_directory(items) => {
                (None, format!("{CREATED_DIRECTORY_PREFIX}{name}"))
            }
            Notice::SkippedDirectory => (None, format!("skipping directory {name}")),
            Notice::SkippedDestination => (
                None,
                format!("skipping directory {name}, which is the destination"),
            ),
            Notice::NotEmpty => (None, format!("cannot delete non-empty directory: {name}")),
            Notice::DeletionStopped => (
                None,
                "IO error encountered -- skipping file deletion".into(),
            ),
            Notice::SkippedSpecial => (
                Some(InfoWord::NonRegular),
                format!("skipping non-regular file \"{name}\""),
            ),
            Notice::SkippedNewFile => (
                Some(InfoWord::Skip),
                format!("not creating new file \"{name}\""),
            ),
            Notice::SkippedNewDirectory => (
                Some(InfoWord::Skip),
                format!("not creating new directory \"{name}\""),
            ),
            Notice::SkippedExisting => (Some(InfoWord::Skip), format!("{name} exists")),
            Notice::SkippedTooLarge => (Some(InfoWord::Skip), format!("{name} is over max-size")),
            Notice::SkippedTooSmall => (Some(InfoWord::Skip), format!("{name} is under min-size")),
            Notice::SkippedNewer => (Some(InfoWord::Skip), format!("{name} is newer")),
            Notice::SkippedMountPoint => (
                Some(InfoWord::Mount),
                format!("[sender] skipping mount-point dir {name}"),
            ),
            Notice::KeptMountPoint => (
                Some(InfoWord::Mount),
                format!("cannot delete mount point: {name}"),
            ),
            Notice::RemovedSource => (Some(InfoWord::Removal), format!("sender removed {name}")),
            Notice::SkippedUnsafeSymlink => (
                Some(InfoWord::Name),
                format!("ignoring unsafe symlink \"{name}\""),
            ),
            Notice::FollowedUnsafeSymlink => (
                Some(InfoWord::UnsafeSymlink),
                format!("copying unsafe symlink \"{name}\""),
            ),
            Notice::BackedUp => {
                let backup_name = items.formatter.escape(&self.get_backup_path(path)?);
                (
                    Some(InfoWord::Backup),
                    format!("backed up {name} to {backup_name}"),
                )
            }
            _ => return None,
        };
        word.is_none_or(|word| self.is_enabled(word))
            .then_some(line)
    }

    /// Whether the user's flags select a `line` from the peer. A stock server also reports its new
    /// destination when it itemizes only for the log file or the statistics.
    pub fn is_peer_line_selected(&self, line: &str, items: &ItemLines) -> bool {
        !line.starts_with(CREATED_DIRECTORY_PREFIX) || self.prints_created_directory(items)
    }

    /// The receiver prints this line, and a remote one does not get `--progress`.
    fn prints_created_directory(&self, items: &ItemLines) -> bool {
        let display = &self.display;
        let name_level = match display.get_explicit_info_level(InfoWord::Name) {
            None if display.direction == Some(Direction::Push) => display.verbosity,
            _ => display.get_info_level(InfoWord::Name),
        };
        name_level > 0 || items.is_itemized()
    }

    fn is_enabled(&self, word: InfoWord) -> bool {
        self.display.get_info_level(word) > 0
    }

    fn get_backup_path(&self, path: &[u8]) -> Option<Vec<u8>> {
        let Backup { directory, suffix } = self.backup.as_ref()?;
        let prefix = directory
            .as_ref()
            .map(|directory| [directory.as_bytes().trim_suffix(b"/"), b"/"].concat());
        Some([&prefix.unwrap_or_default(), path, suffix.as_bytes()].concat())
    }
}
