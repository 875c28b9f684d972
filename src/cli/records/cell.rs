//! Functions on the text of a single cell or column name.

use rollsync::Printable;

/// Whether a trimmed cell represents a missing value.
#[inline]
pub(super) fn is_missing(cell: &[u8]) -> bool {
    matches!(cell, b"" | b"-")
}

/// Whether a trimmed cell is a null value, as database exports write it.
#[inline]
pub(super) fn is_null(cell: &[u8]) -> bool {
    matches!(cell, b"null" | b"NULL" | b"\\N")
}

/// Whether a trimmed cell that should be a number is missing. As text, `NA` or `None` may be a value.
#[inline]
pub(super) fn is_missing_number(cell: &[u8]) -> bool {
    is_missing(cell)
        || is_null(cell)
        || matches!(
            cell,
            b"NA" | b"N/A" | b"n/a" | b"#N/A" | b"<NA>" | b"None" | b"nil"
        )
}

/// The index of `name` in `names`, after appending it if it is absent.
pub(super) fn find_or_append(names: &mut Vec<String>, name: &str) -> usize {
    let index = names.iter().position(|known| known == name);
    index.unwrap_or_else(|| {
        names.push(name.into());
        names.len() - 1
    })
}

/// The index of `key` in `columns`. Keys are almost always in column order, so the search starts
/// at `next_column`, after the last match.
#[inline]
pub(super) fn find_column_from(
    columns: &[String],
    key: &[u8],
    next_column: usize,
) -> Option<usize> {
    let mut candidates = (next_column..columns.len()).chain(0..next_column);
    candidates.find(|&column| columns[column].as_bytes() == key)
}

/// Truncates, escapes and quotes a cell or column name for an error message.
pub(super) fn quote_text(text: impl AsRef<[u8]>) -> String {
    const MAX_LEN: usize = 60;
    let text = text.as_ref();
    let ellipsis = if text.len() > MAX_LEN { "…" } else { "" };
    let prefix = Printable(&text[..text.len().min(MAX_LEN)]);
    format!("\"{prefix}{ellipsis}\"")
}
