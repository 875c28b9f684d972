//! rsync's escaping of paths.

use std::fmt::Write;

/// The characters that are printed unescaped.
#[derive(Clone, Copy, PartialEq)]
pub enum Charset {
    Ascii,
    Utf8,
}

impl Charset {
    /// Returns the character set of the locale in the environment.
    pub fn from_locale() -> Self {
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"]
            .into_iter()
            .filter_map(|name| std::env::var(name).ok())
            .find(|value| !value.is_empty())
            .unwrap_or_default();
        if locale.to_lowercase().replace('-', "").contains("utf8") {
            Self::Utf8
        } else {
            Self::Ascii
        }
    }

    /// Writes each byte of a control character other than tab, or of a character outside the set,
    /// as `\#` and three octal digits. A backslash that looks like such an escape is escaped too.
    pub fn escape(self, text: &[u8]) -> String {
        let mut escaped = String::with_capacity(text.len());
        for chunk in text.utf8_chunks() {
            for (index, character) in chunk.valid().char_indices() {
                let rest = &chunk.valid().as_bytes()[index..];
                let is_ambiguous = matches!(
                    rest,
                    [b'\\', b'#', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', ..]
                );
                let is_control = character.is_control() && character != '\t';
                let is_outside_set = !character.is_ascii() && self == Self::Ascii;
                if is_ambiguous || is_control || is_outside_set {
                    push_octal_escapes(&mut escaped, &rest[..character.len_utf8()]);
                } else {
                    escaped.push(character);
                }
            }
            push_octal_escapes(&mut escaped, chunk.invalid());
        }
        escaped
    }
}

/// Appends `line` to `output`, with the escapes of bytes from 0xa0 reverted, as `-8` requires. The
/// bytes below stay escaped, because a terminal may interpret them.
pub fn push_8_bit_line(output: &mut Vec<u8>, line: &str) {
    let mut rest = line;
    while let Some(index) = rest.find("\\#") {
        let digits = rest.get(index + 2..index + 5);
        let byte = digits.and_then(|digits| u8::from_str_radix(digits, 8).ok());
        if let Some(byte @ 0xa0..) = byte {
            output.extend(rest[..index].bytes().chain([byte]));
            rest = &rest[index + 5..];
        } else {
            output.extend(rest[..index + 2].bytes());
            rest = &rest[index + 2..];
        }
    }
    output.extend(rest.bytes().chain(*b"\n"));
}

fn push_octal_escapes(escaped: &mut String, bytes: &[u8]) {
    for byte in bytes {
        write!(escaped, "\\#{byte:03o}").expect("writing to a String cannot fail");
    }
}
