//! Changes to permission bits, in the syntax of chmod.

use serde::{Deserialize, Serialize};

use super::error::{Cause, Error};

const ALL_BITS: u32 = 0o7777;
const SET_USER_ID: u32 = 0o4000;
const SET_GROUP_ID: u32 = 0o2000;
const STICKY: u32 = 0o1000;

// A set of user classes is the mask of their execute bits. Multiplying it by an `rwx` value from 0
// to 7 gives those permissions for each class.
const USER: u32 = 0o100;
const GROUP: u32 = 0o010;
const OTHERS: u32 = 0o001;
const ALL_CLASSES: u32 = USER | GROUP | OTHERS;
const RWX: u32 = 7;

/// One clause of `--chmod`, such as `Dg+s`, `a-w` or `F644`.
// It is serialised with the options, so the field order and the key names are fixed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Chmod {
    /// `Some(true)` for `D`, `Some(false)` for `F`, and `None` if it applies to every file type.
    for_directories: Option<bool>,
    #[serde(rename = "cleared")]
    bits_to_clear: u32,
    #[serde(rename = "set")]
    bits_to_set: u32,
    /// `X`: execute bits that are set only on a directory, or on a file that already has one.
    #[serde(rename = "set_if_executable")]
    bits_to_set_if_executable: u32,
    #[serde(rename = "copied")]
    copy: Option<PermissionCopy>,
}

const NO_CHANGE: Chmod = Chmod {
    for_directories: None,
    bits_to_clear: 0,
    bits_to_set: 0,
    bits_to_set_if_executable: 0,
    copy: None,
};

/// A clause such as `g=u`, which takes its permissions from a user class of the current mode.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(from = "(u8, u32, bool)", into = "(u8, u32, bool)")]
struct PermissionCopy {
    /// The bit position of the source class: 0, 3 or 6.
    source_shift: u8,
    target_mask: u32,
    /// Whether the permissions are removed from the target instead of added.
    is_removal: bool,
}

impl From<(u8, u32, bool)> for PermissionCopy {
    fn from((source_shift, target_mask, is_removal): (u8, u32, bool)) -> Self {
        Self {
            source_shift,
            target_mask,
            is_removal,
        }
    }
}

impl From<PermissionCopy> for (u8, u32, bool) {
    fn from(copy: PermissionCopy) -> Self {
        (copy.source_shift, copy.target_mask, copy.is_removal)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Operator {
    Add,
    Remove,
    Assign,
}

impl Chmod {
    /// Parses comma-separated clauses. A clause that names no user class (`u`, `g`, `o` or `a`)
    /// does not add or remove the bits of `umask`.
    pub fn parse(text: &str, umask: u32) -> Result<Vec<Self>, Error> {
        let clauses: Option<_> = text
            .split(',')
            .map(|clause| Self::parse_clause(clause, umask))
            .collect();
        clauses.ok_or_else(|| {
            let expected = "clauses such as Dg+s,ug+w,Fo-w,+X or D755,F644";
            Error::new(Cause::Usage, format!("--chmod={text}: expected {expected}"))
        })
    }

    fn parse_clause(text: &str, umask: u32) -> Option<Self> {
        let (selectors, action) = text.split_at(text.find(|letter| !"DFugoa".contains(letter))?);
        let for_directories = match (selectors.contains('D'), selectors.contains('F')) {
            (true, true) => return None,
            (true, false) => Some(true),
            (false, true) => Some(false),
            (false, false) => None,
        };
        let class_table = [('u', USER), ('g', GROUP), ('o', OTHERS), ('a', ALL_CLASSES)];
        let named_classes = collect_bits(selectors, &class_table);
        let parse_symbolic =
            |operator| Self::parse_symbolic(named_classes, operator, &action[1..], umask);
        let clause = match action.as_bytes()[0] {
            b'+' => parse_symbolic(Operator::Add)?,
            b'-' => parse_symbolic(Operator::Remove)?,
            b'=' => parse_symbolic(Operator::Assign)?,
            _ if named_classes == 0 => Self::parse_octal(action)?,
            _ => return None,
        };
        Some(Self {
            for_directories,
            ..clause
        })
    }

    fn parse_octal(digits: &str) -> Option<Self> {
        let mode = u32::from_str_radix(digits, 8).ok()?;
        (mode <= ALL_BITS).then_some(Self {
            bits_to_clear: ALL_BITS,
            bits_to_set: mode,
            ..NO_CHANGE
        })
    }

    /// `letters` follows the operator. It is a subset of `rwxXst`, or one of `u`, `g` and `o`.
    fn parse_symbolic(
        named_classes: u32,
        operator: Operator,
        letters: &str,
        umask: u32,
    ) -> Option<Self> {
        let (classes, allowed_mask) = if named_classes == 0 {
            (ALL_CLASSES, 0o777 & !umask)
        } else {
            (named_classes, named_classes * RWX)
        };
        let source_shift = match letters {
            "u" => Some(6),
            "g" => Some(3),
            "o" => Some(0),
            _ if letters.contains(|letter| !"rwxXst".contains(letter)) => return None,
            _ => None,
        };
        let copy = source_shift.map(|source_shift| PermissionCopy {
            source_shift,
            target_mask: allowed_mask,
            is_removal: operator == Operator::Remove,
        });
        // As in rsync, `s` without `u` or `g` means set-user-ID.
        let set_id_bits = match get_set_id_bits(named_classes) {
            0 => SET_USER_ID,
            bits => bits,
        };
        let special_bits = collect_bits(letters, &[('s', set_id_bits), ('t', STICKY)]);
        let permissions = collect_bits(letters, &[('r', 4), ('w', 2), ('x', 1), ('X', 1)]);
        let bits = (classes * permissions) & allowed_mask | special_bits;

        let mut clause = Self { copy, ..NO_CHANGE };
        if operator == Operator::Remove {
            clause.bits_to_clear = bits;
            return Some(clause);
        }
        if letters.contains('X') {
            clause.bits_to_set_if_executable = bits & ALL_CLASSES;
        }
        clause.bits_to_set = bits & !clause.bits_to_set_if_executable;
        if operator == Operator::Assign {
            clause.bits_to_clear = classes * RWX;
            if copy.is_some() {
                let sticky_bit = if classes & OTHERS != 0 { STICKY } else { 0 };
                clause.bits_to_clear |= get_set_id_bits(classes) | sticky_bit;
            } else if special_bits != 0 {
                clause.bits_to_clear |= get_set_id_bits(named_classes);
            }
        }
        Some(clause)
    }

    /// Applies `clauses` in order to `original_mode`, and returns the permission bits.
    pub(super) fn apply_clauses(clauses: &[Self], original_mode: u32, is_directory: bool) -> u32 {
        let is_executable = is_directory || original_mode & ALL_CLASSES != 0;
        let mut mode = original_mode;
        for clause in clauses {
            if clause.for_directories == Some(!is_directory) {
                continue;
            }
            let previous_mode = mode;
            mode = mode & !clause.bits_to_clear | clause.bits_to_set;
            if is_executable {
                mode |= clause.bits_to_set_if_executable;
            }
            if let Some(copy) = clause.copy {
                // The shift comes from the remote host, so it can have any value.
                let permissions = previous_mode.wrapping_shr(copy.source_shift.into()) & RWX;
                let bits = (permissions * ALL_CLASSES) & copy.target_mask;
                mode = if copy.is_removal {
                    mode & !bits
                } else {
                    mode | bits
                };
            }
        }
        mode & ALL_BITS
    }
}

/// Returns the union of the bits in `table` whose letters occur in `text`.
fn collect_bits(text: &str, table: &[(char, u32)]) -> u32 {
    table
        .iter()
        .filter(|(letter, _)| text.contains(*letter))
        .fold(0, |union, (_, bits)| union | bits)
}

fn get_set_id_bits(classes: u32) -> u32 {
    let user_bit = if classes & USER != 0 { SET_USER_ID } else { 0 };
    let group_bit = if classes & GROUP != 0 {
        SET_GROUP_ID
    } else {
        0
    };
    user_bit | group_bit
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clauses_change_modes_as_chmod_does() {
        for (text, mode, is_directory, expected_mode) in [
            ("Dg+s,ug+w,Fo-w,+X", 0o446, false, 0o664),
            ("Dg+s,ug+w,Fo-w,+X", 0o446, true, 0o2777),
            ("D755,F644", 0o4700, false, 0o644),
            ("g=u,o=", 0o2705, false, 0o770),
            ("+w", 0o444, false, 0o644),
        ] {
            let clauses = Chmod::parse(text, 0o022).unwrap();
            let new_mode = Chmod::apply_clauses(&clauses, mode, is_directory);
            assert_eq!(new_mode, expected_mode, "{text}");
        }
    }

    #[test]
    fn invalid_clauses_are_rejected() {
        for text in ["", "u", "u+q", "u644", "DF+x", "17777", "g+uw"] {
            assert!(Chmod::parse(text, 0).is_err(), "{text}");
        }
    }
}
