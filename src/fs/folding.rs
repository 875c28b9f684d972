//! Names that a file system may treat as equal, by folding case or by normalising Unicode.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use unicode_normalization::UnicodeNormalization;

use super::name_list::NameList;

/// Returns a key that is equal for names that exFAT, FAT, NTFS, SMB, HFS+, APFS or a casefold
/// directory treat as equal. It is also equal for some names that they distinguish.
pub(crate) fn fold_name(name: &[u8]) -> Vec<u8> {
    // Windows strips trailing dots and spaces.
    let last_index = name.iter().rposition(|byte| !b". ".contains(byte));
    let name = &name[..last_index.map_or(0, |index| index + 1)];
    if name.is_ascii() {
        return name.to_ascii_lowercase();
    }
    let is_ignorable = |character: &char| {
        matches!(character, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}')
    };
    let mut key = Vec::with_capacity(name.len());
    for chunk in name.utf8_chunks() {
        let folded: String = chunk
            .valid()
            .nfkd()
            .filter(|character| !is_ignorable(character))
            .flat_map(char::to_lowercase)
            .flat_map(char::to_uppercase)
            .flat_map(char::to_lowercase)
            .collect();
        key.extend(folded.as_bytes());
        key.extend(chunk.invalid());
    }
    key
}

/// Returns true if `first` and `second` are equal after Unicode normalisation to NFD.
pub(crate) fn is_canonically_equivalent(first: &[u8], second: &[u8]) -> bool {
    match (str::from_utf8(first), str::from_utf8(second)) {
        (Ok(first), Ok(second)) => first.nfd().eq(second.nfd()),
        _ => first == second,
    }
}

/// A set of names that can be searched by [`fold_name`].
#[derive(Default)]
pub(crate) struct FoldedNames {
    names: NameList,
    table: HashTable<TableEntry>,
    hasher: RandomState,
}

struct TableEntry {
    /// The hash of the name's folded key.
    hash: u64,
    /// The index in [`FoldedNames::names`].
    name_index: u32,
}

impl FoldedNames {
    pub(crate) fn insert(&mut self, name: &[u8]) {
        let hash = self.hasher.hash_one(fold_name(name));
        let name_index = self.names.len() as u32;
        self.table
            .insert_unique(hash, TableEntry { hash, name_index }, |entry| entry.hash);
        self.names.push(name);
    }

    /// Returns the names whose folded key has the same hash as the folded key of `name`.
    pub(crate) fn find_similar(&self, name: &[u8]) -> impl Iterator<Item = &[u8]> + use<'_> {
        let hash = self.hasher.hash_one(fold_name(name));
        let entries = self
            .table
            .iter_hash(hash)
            .filter(move |entry| entry.hash == hash);
        entries.map(|entry| self.names.get(entry.name_index as usize))
    }

    pub(crate) fn contains(&self, name: &[u8]) -> bool {
        self.find_similar(name).any(|other| other == name)
    }
}

impl From<&NameList> for FoldedNames {
    fn from(names: &NameList) -> Self {
        let mut folded = Self::default();
        for name in names.iter() {
            folded.insert(name);
        }
        folded
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equivalent_names_have_the_same_key() {
        let pairs = [
            ("Album", "aLBUM"),
            ("caf\u{e9}", "CAFE\u{301}"),
            ("stra\u{df}e", "STRASSE"),
            ("\u{3a3}", "\u{3c2}"),
            ("notes", "notes. "),
            ("a\u{200d}b", "ab"),
        ];
        for (first, second) in pairs {
            assert_eq!(
                fold_name(first.as_bytes()),
                fold_name(second.as_bytes()),
                "{first}"
            );
        }
        assert_ne!(fold_name("caf\u{e9}".as_bytes()), fold_name(b"cafe"));
        assert_ne!(fold_name(b"\xe9"), fold_name(b"\xe8"));
    }
}
