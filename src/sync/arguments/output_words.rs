//! The words of `--info` and `--debug`, such as `progress2`, and their help.

use std::fmt::Write;

const MAX_LEVEL: u8 = 4;

/// A category of output that `--info` selects.
#[derive(Clone, Copy, PartialEq)]
#[expect(missing_docs, reason = "`--info=help` describes each variant")]
pub enum InfoWord {
    Backup,
    Copy,
    Deletion,
    FileList,
    Miscellaneous,
    Mount,
    Name,
    NonRegular,
    Progress,
    Removal,
    Skip,
    Statistics,
    UnsafeSymlink,
}

/// Each word with its name and its description.
#[rustfmt::skip]
const INFO_WORDS: [(InfoWord, &str, &str); 13] = [
    (InfoWord::Backup, "BACKUP", "Print each backup that is made"),
    (InfoWord::Copy, "COPY", "No effect: a failed local copy is always reported"),
    (InfoWord::Deletion, "DEL", "Print each deleted path"),
    (InfoWord::FileList, "FLIST", "Print the heading of the file list"),
    (InfoWord::Miscellaneous, "MISC", "No effect: its messages concern the internals of rsync"),
    (InfoWord::Mount, "MOUNT", "Print the mount points that -x omits or keeps"),
    (InfoWord::Name, "NAME", "Print changed paths; level 2 adds unchanged ones"),
    (InfoWord::NonRegular, "NONREG", "Print the entries that are skipped for their type"),
    (InfoWord::Progress, "PROGRESS", "Print the progress of each file; level 2, of the run"),
    (InfoWord::Removal, "REMOVE", "Print each source that is removed"),
    (InfoWord::Skip, "SKIP", "Print the files that -u, --max-size and similar flags skip"),
    (InfoWord::Statistics, "STATS", "Print the totals; level 2 adds the statistics"),
    (InfoWord::UnsafeSymlink, "SYMSAFE", "Print the unsafe symlinks that are followed"),
];

/// Most of these words describe the internals of rsync, and have no effect.
const DEBUG_WORDS: [&str; 24] = [
    "ACL", "BACKUP", "BIND", "CHDIR", "CONNECT", "CMD", "DEL", "DELTASUM", "DUP", "EXIT", "FILTER",
    "FLIST", "FUZZY", "GENR", "HASH", "HLINK", "ICONV", "IO", "NSTR", "OWN", "PROTO", "RECV",
    "SEND", "TIME",
];

impl InfoWord {
    /// Returns the level that `verbosity` uses of `-v` imply.
    pub(super) fn get_default_level(self, verbosity: u8) -> u8 {
        match self {
            Self::NonRegular => 1,
            Self::Progress => 0,
            Self::Name | Self::Miscellaneous => verbosity.min(2),
            Self::Backup | Self::Mount | Self::Removal | Self::Skip => u8::from(verbosity > 1),
            _ => verbosity.min(1),
        }
    }
}

/// The levels that `--info` has set. They override those that other flags imply.
#[derive(Clone, Default)]
pub(super) struct InfoLevels([Option<u8>; INFO_WORDS.len()]);

impl InfoLevels {
    pub(super) fn get(&self, word: InfoWord) -> Option<u8> {
        self.0[word as usize]
    }

    /// Applies the comma-separated `words` of `--info`. Returns false if one is unknown.
    pub(super) fn try_apply_words(&mut self, words: &str) -> bool {
        split_words(words).all(|(name, level)| {
            let mut is_known = false;
            for (word, word_name, _) in INFO_WORDS {
                if name == "ALL" || name == word_name {
                    self.0[word as usize] = Some(level);
                    is_known = true;
                }
            }
            is_known
        })
    }
}

/// Returns true if rsync's `--debug` has each of the comma-separated `words`.
pub(super) fn are_debug_words(words: &str) -> bool {
    split_words(words).all(|(name, _)| name == "ALL" || DEBUG_WORDS.contains(&name.as_str()))
}

/// Returns whether the last of the `--debug` `words` that covers `word_name` enables it.
pub(super) fn find_debug_setting(words: &str, word_name: &str) -> Option<bool> {
    let settings = split_words(words).filter(|(name, _)| name == word_name || name == "ALL");
    settings.last().map(|(_, level)| level > 0)
}

pub(super) fn has_help_word(words: &str) -> bool {
    split_words(words).any(|(name, _)| name == "HELP")
}

/// Returns the upper-case name and the level of each of `words`. `none` becomes `ALL` at level 0.
fn split_words(words: &str) -> impl Iterator<Item = (String, u8)> {
    let words = words.split(',').filter(|word| !word.is_empty());
    words.map(|word| {
        let name = word.trim_end_matches(|character: char| character.is_ascii_digit());
        let level = match &word[name.len()..] {
            "" => 1,
            digits => digits.parse().unwrap_or(MAX_LEVEL).min(MAX_LEVEL),
        };
        match name.to_ascii_uppercase() {
            name if name == "NONE" => ("ALL".into(), 0),
            name => (name, level),
        }
    })
}

pub(super) fn format_info_help() -> String {
    let mut help = String::from("A word may end with a level, as in progress2. 0 disables it.\n\n");
    for (_, name, description) in INFO_WORDS {
        let _ = writeln!(help, "{name:<10} {description}");
    }
    help + "\n\
        ALL        Set the level of every word, as in all2\n\
        NONE       Disable every word\n\
        HELP       Print this list\n\n\
        NONREG is enabled by default. -v enables COPY, DEL, FLIST, MISC, NAME, STATS and SYMSAFE.\n\
        -vv adds BACKUP, MISC2, MOUNT, NAME2, REMOVE and SKIP.\n"
}

pub(super) fn format_debug_help() -> String {
    format!(
        "DELTASUM prints the totals of a sender's block search, in rsync's protocol.\n\
         FUZZY prints each moved or similar file that serves as a basis.\n\
         NSTR prints the checksum and the compression in use. The others have no effect.\n\
         Set ROLLSYNC_LOG=debug to print diagnostics on standard error.\n\n\
         {}\n\nALL\nNONE\nHELP\n",
        DEBUG_WORDS.join("\n")
    )
}
