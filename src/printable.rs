//! Escapes arbitrary bytes for display.

use std::fmt::{self, Write as _};

/// Displays bytes as text. Control characters and invalid UTF-8 are escaped, so that a file name
/// cannot inject terminal escape sequences.
///
/// ```
/// assert_eq!(rollsync::Printable(b"a\nb\xff").to_string(), r"a\nb\xff");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Printable<'a>(pub &'a [u8]);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                if character.is_control() {
                    write!(formatter, "{}", character.escape_default())?;
                } else {
                    formatter.write_char(character)?;
                }
            }
            write!(formatter, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}
