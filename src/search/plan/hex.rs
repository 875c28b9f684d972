//! Parses byte sequences in hexadecimal notation.

#[derive(Debug, thiserror::Error)]
pub enum HexError {
    #[error("{0:?} is not a hexadecimal digit")]
    InvalidDigit(char),
    #[error("each byte needs two digits, but {0:?} has an odd number")]
    OddLength(String),
    #[error("the needle is empty")]
    Empty,
}

/// Decodes the notations of hex dumps and source code: `7f454c`, `7F 45 4C`, `7f:45`, `0x7f, 0x45`
/// and `\x7f\x45`.
pub fn decode_hex(text: &str) -> Result<Vec<u8>, HexError> {
    let mut bytes = Vec::new();
    let text = text.replace("\\x", " ");
    let is_separator = |character: char| character.is_whitespace() || ":,-".contains(character);
    for group in text.split(is_separator) {
        let digits = group
            .strip_prefix("0x")
            .or(group.strip_prefix("0X"))
            .unwrap_or(group);
        let parse_digit = |digit: char| digit.to_digit(16).ok_or(HexError::InvalidDigit(digit));
        let nibbles: Vec<u32> = digits.chars().map(parse_digit).collect::<Result<_, _>>()?;
        let (pairs, []) = nibbles.as_chunks() else {
            return Err(HexError::OddLength(digits.into()));
        };
        bytes.extend(pairs.iter().map(|[high, low]| (high << 4 | low) as u8));
    }
    if bytes.is_empty() {
        return Err(HexError::Empty);
    }
    Ok(bytes)
}
