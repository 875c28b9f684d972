//! Escapes arguments for a remote shell. It uses backslashes, which rrsync also understands.

const METACHARACTERS: &[u8] = b" \t\r!\"#$&'();<>\\`{|}";
const WILDCARDS: &[u8] = b"*?[]";

/// Escapes `text` so that the shell expands only a leading `~`.
pub(super) fn escape_literal(text: &[u8]) -> Vec<u8> {
    escape_text(text, false)
}

/// Escapes `pattern` so that the shell expands only a leading `~` and wildcards. A backslash before
/// a wildcard makes that literal.
pub(super) fn escape_pattern(pattern: &[u8]) -> Vec<u8> {
    escape_text(pattern, true)
}

fn escape_text(text: &[u8], has_wildcards: bool) -> Vec<u8> {
    let mut escaped = Vec::with_capacity(text.len());
    for (index, &byte) in text.iter().enumerate() {
        let is_wildcard_at = |index| text.get(index).is_some_and(|byte| WILDCARDS.contains(byte));
        let is_pattern_syntax = is_wildcard_at(index) || byte == b'\\' && is_wildcard_at(index + 1);
        match byte {
            // The shell would remove a newline that follows a backslash.
            b'\n' => escaped.extend(b"'\n'"),
            _ if is_pattern_syntax && has_wildcards => escaped.push(byte),
            _ if is_pattern_syntax || METACHARACTERS.contains(&byte) => {
                escaped.extend([b'\\', byte]);
            }
            _ => escaped.push(byte),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pattern_keeps_its_wildcards() {
        let text = br"~/a b$(c)*\?\";
        assert_eq!(escape_pattern(text), br"~/a\ b\$\(c\)*\?\\");
        assert_eq!(escape_literal(text), br"~/a\ b\$\(c\)\*\\\?\\");
    }
}
