//! rsync's wildcard patterns, over bytes. They differ from other globs in `**` and `\`.

/// A compiled pattern.
#[derive(Clone, Debug)]
pub(in crate::sync) enum Pattern {
    Literal(Box<[u8]>),
    Wildcard {
        tokens: Box<[Token]>,
        classes: Box<[ByteClass]>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::sync) enum Token {
    Byte(u8),
    /// `?`: any byte except a slash.
    AnyByte,
    /// `[...]`: a byte of the class with this index.
    Class(u16),
    /// Malformed syntax, which matches nothing.
    Invalid,
    /// `*`: any sequence without a slash.
    Star,
    /// `**`: any sequence.
    DoubleStar,
}

/// A set with one bit for each byte value. It never contains the slash.
#[derive(Clone, Debug)]
pub(in crate::sync) struct ByteClass([u64; 4]);

impl ByteClass {
    fn from_predicate(is_member: impl Fn(u8) -> bool) -> Self {
        let mut words = [0; 4];
        for byte in (0..=u8::MAX).filter(|&byte| byte != b'/' && is_member(byte)) {
            words[usize::from(byte / 64)] |= 1 << (byte % 64);
        }
        Self(words)
    }

    fn contains(&self, byte: u8) -> bool {
        self.0[usize::from(byte / 64)] >> (byte % 64) & 1 == 1
    }
}

/// A position of the matcher in the tokens and in the text.
#[derive(Clone, Copy)]
struct Position {
    token_index: usize,
    text_index: usize,
}

impl Pattern {
    pub(in crate::sync) fn has_wildcards(text: &[u8]) -> bool {
        text.iter().any(|byte| b"*?[".contains(byte))
    }

    pub(in crate::sync) fn new(mut text: &[u8]) -> Self {
        if !Self::has_wildcards(text) {
            return Self::Literal(text.into());
        }
        let mut tokens = Vec::new();
        let mut classes = Vec::new();
        while let Some(&byte) = text.split_off_first() {
            tokens.push(match byte {
                b'\\' => text
                    .split_off_first()
                    .map_or(Token::Invalid, |&byte| Token::Byte(byte)),
                b'?' => Token::AnyByte,
                b'[' => match (parse_class(&mut text), u16::try_from(classes.len())) {
                    (Some(class), Ok(index)) => {
                        classes.push(class);
                        Token::Class(index)
                    }
                    _ => Token::Invalid,
                },
                b'*' if text.starts_with(b"*") => {
                    let star_count = text.iter().take_while(|&&byte| byte == b'*').count();
                    text = &text[star_count..];
                    Token::DoubleStar
                }
                b'*' => Token::Star,
                _ => Token::Byte(byte),
            });
        }
        Self::Wildcard {
            tokens: tokens.into(),
            classes: classes.into(),
        }
    }

    /// The components of a wildcard pattern that have no wildcard. Each is in every matching path.
    pub(in crate::sync) fn literal_components(&self) -> impl Iterator<Item = Vec<u8>> {
        let tokens = match self {
            Self::Literal(_) => &[][..],
            Self::Wildcard { tokens, .. } => tokens,
        };
        let to_byte = |token: &Token| match token {
            Token::Byte(byte) => Some(*byte),
            _ => None,
        };
        tokens
            .split(|token| *token == Token::Byte(b'/'))
            .filter(|component| !component.is_empty())
            .filter_map(move |component| component.iter().map(to_byte).collect())
    }

    /// Whether the pattern matches all of `text`.
    pub(in crate::sync) fn matches(&self, text: &[u8]) -> bool {
        match self {
            Self::Literal(literal) => **literal == *text,
            Self::Wildcard { tokens, classes } => match_tokens(tokens, classes, text),
        }
    }
}

fn match_tokens(tokens: &[Token], classes: &[ByteClass], text: &[u8]) -> bool {
    if matches!(tokens.last(), Some(Token::Byte(last)) if text.last() != Some(last)) {
        return false;
    }
    // Only the last `*` and the last `**` ever need to consume more bytes. Each position holds the
    // token after the wildcard and the end of the text that the wildcard has consumed.
    let mut after_star: Option<Position> = None;
    let mut after_double_star: Option<Position> = None;
    let mut position = Position {
        token_index: 0,
        text_index: 0,
    };
    loop {
        let token = tokens.get(position.token_index);
        let is_match = match (token, text.get(position.text_index)) {
            (None, None) => return true,
            (Some(Token::Star), _) => {
                position.token_index += 1;
                after_star = Some(position);
                continue;
            }
            (Some(Token::DoubleStar), _) => {
                position.token_index += 1;
                after_star = None;
                after_double_star = Some(position);
                continue;
            }
            (Some(Token::Byte(expected)), Some(byte)) => expected == byte,
            (Some(Token::AnyByte), Some(&byte)) => byte != b'/',
            (Some(&Token::Class(index)), Some(&byte)) => classes[usize::from(index)].contains(byte),
            _ => false,
        };
        if is_match {
            position.token_index += 1;
            position.text_index += 1;
            continue;
        }
        // Backtrack: `*` consumes one more byte if that is not a slash, and otherwise `**` does.
        after_star =
            after_star.filter(|star| text.get(star.text_index).is_some_and(|&byte| byte != b'/'));
        match after_star.as_mut().or(after_double_star.as_mut()) {
            Some(restart) if restart.text_index < text.len() => {
                restart.text_index += 1;
                position = *restart;
            }
            _ => return false,
        }
    }
}

/// Consumes the `text` of a class after its `[`. Returns `None` if the class is malformed.
fn parse_class(text: &mut &[u8]) -> Option<ByteClass> {
    let is_negated = matches!(text.first(), Some(b'!' | b'^'));
    *text = &text[usize::from(is_negated)..];
    let mut members = [false; 256];
    // A `]` in the first position is a member, so one item precedes the test for the end.
    loop {
        parse_class_item(text, &mut members)?;
        if let Some(rest) = text.strip_prefix(b"]") {
            *text = rest;
            break;
        }
    }
    let is_member = |byte| members[usize::from(byte)] != is_negated;
    Some(ByteClass::from_predicate(is_member))
}

/// Consumes one byte, range or named class from `text`, and adds it to `members`.
fn parse_class_item(text: &mut &[u8], members: &mut [bool; 256]) -> Option<()> {
    let bracket_index = memchr::memchr(b']', text)?;
    if let Some(name) = text[..bracket_index].strip_circumfix(b"[:", b":") {
        for byte in (0..=u8::MAX).filter(get_named_class(name)?) {
            members[usize::from(byte)] = true;
        }
        *text = &text[bracket_index + 1..];
        return Some(());
    }
    let first_byte = parse_class_byte(text)?;
    members[usize::from(first_byte)] = true;
    if let [b'-', next, ..] = text
        && *next != b']'
    {
        *text = &text[1..];
        for byte in first_byte..=parse_class_byte(text)? {
            members[usize::from(byte)] = true;
        }
    }
    Some(())
}

/// Consumes one byte, which may be escaped with a backslash.
fn parse_class_byte(text: &mut &[u8]) -> Option<u8> {
    match *text.split_off_first()? {
        b'\\' => text.split_off_first().copied(),
        byte => Some(byte),
    }
}

fn get_named_class(name: &[u8]) -> Option<fn(&u8) -> bool> {
    Some(match name {
        b"alnum" => u8::is_ascii_alphanumeric,
        b"alpha" => u8::is_ascii_alphabetic,
        b"blank" => |byte| b" \t".contains(byte),
        b"cntrl" => u8::is_ascii_control,
        b"digit" => u8::is_ascii_digit,
        b"graph" => u8::is_ascii_graphic,
        b"lower" => u8::is_ascii_lowercase,
        b"print" => |byte| (b' '..=b'~').contains(byte),
        b"punct" => u8::is_ascii_punctuation,
        b"space" => |byte| b" \t\n\x0b\x0c\r".contains(byte),
        b"upper" => u8::is_ascii_uppercase,
        b"xdigit" => u8::is_ascii_hexdigit,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn match_naively(pattern: &[u8], text: &[u8]) -> bool {
        match pattern {
            [] => text.is_empty(),
            [b'*', b'*', rest @ ..] => {
                (0..=text.len()).any(|len| match_naively(rest, &text[len..]))
            }
            [b'*', rest @ ..] => (0..=text.len())
                .any(|len| !text[..len].contains(&b'/') && match_naively(rest, &text[len..])),
            [b'?', rest @ ..] => {
                text.first().is_some_and(|&byte| byte != b'/') && match_naively(rest, &text[1..])
            }
            [byte, rest @ ..] => text.first() == Some(byte) && match_naively(rest, &text[1..]),
        }
    }

    #[test]
    fn stars_match_as_in_naive_implementation() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut generate_text = |alphabet: &[u8], max_len| -> Vec<u8> {
            (0..random.usize(..max_len))
                .map(|_| alphabet[random.usize(..alphabet.len())])
                .collect()
        };
        for _ in 0..200_000 {
            let pattern = generate_text(b"ab/**?", 9);
            let text = generate_text(b"aab/", 10);
            assert_eq!(
                Pattern::new(&pattern).matches(&text),
                match_naively(&pattern, &text),
                "{} {}",
                pattern.escape_ascii(),
                text.escape_ascii()
            );
        }
    }

    #[test]
    fn classes_and_escapes_match() {
        let cases = [
            ("[a-c]x", "bx", true),
            ("[!a-c]", "b", false),
            ("[]a]", "]", true),
            ("[a-]", "-", true),
            ("[[:digit:]x]", "7", true),
            ("[^x]", "/", false),
            ("[a", "[a", false),
            (r"a\*", "a*", true),
            (r"a\b", r"a\b", true),
        ];
        for (pattern, text, is_match_expected) in cases {
            assert_eq!(
                Pattern::new(pattern.as_bytes()).matches(text.as_bytes()),
                is_match_expected,
                "{pattern}"
            );
        }
    }
}
