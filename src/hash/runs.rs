//! Measures runs of zeros, and common prefixes and suffixes.

const STRIDE: usize = 64;
/// The minimum length of a hole on common file systems.
const PAGE_LEN: usize = 4096;

/// Returns the number of zero bytes at the start of `bytes`.
pub(crate) fn count_leading_zeros(bytes: &[u8]) -> usize {
    let strides = bytes.as_chunks::<STRIDE>().0.iter();
    let aligned_len = STRIDE
        * strides
            .take_while(|stride| stride.iter().fold(0, |bits, byte| bits | byte) == 0)
            .count();
    aligned_len
        + bytes[aligned_len..]
            .iter()
            .take_while(|&&byte| byte == 0)
            .count()
}

pub(crate) fn is_zero(bytes: &[u8]) -> bool {
    count_leading_zeros(bytes) == bytes.len()
}

/// Splits `bytes` into runs of pages of the same class. `classify` receives the offset of a page in
/// `bytes`, and the page.
pub(crate) fn split_page_runs<C: PartialEq>(
    bytes: &[u8],
    classify: impl Fn(usize, &[u8]) -> C,
) -> impl Iterator<Item = (C, &[u8])> {
    let pages = bytes.chunks(PAGE_LEN).zip((0..).step_by(PAGE_LEN));
    let mut classes = pages
        .map(move |(page, offset)| (classify(offset, page), offset))
        .peekable();
    std::iter::from_fn(move || {
        let (class, start) = classes.next()?;
        while classes.next_if(|(next, _)| *next == class).is_some() {}
        Some((
            class,
            &bytes[start..classes.peek().map_or(bytes.len(), |(_, offset)| *offset)],
        ))
    })
}

/// Returns the length of the common prefix of `a` and `b`.
#[inline]
pub(crate) fn count_common_prefix(a: &[u8], b: &[u8]) -> usize {
    let len = a.len().min(b.len());
    let (a, b) = (&a[..len], &b[..len]);
    let mut equal_len = 0;
    for (x, y) in a
        .as_chunks::<16>()
        .0
        .iter()
        .zip(b.as_chunks::<16>().0)
        .take(STRIDE / 16)
    {
        let difference = u128::from_le_bytes(*x) ^ u128::from_le_bytes(*y);
        if difference != 0 {
            return equal_len + difference.trailing_zeros() as usize / 8;
        }
        equal_len += 16;
    }
    // A prefix of `STRIDE` bytes may be very long, and slice comparison (`memcmp`) is fastest for
    // that.
    for stride in [1024, 16] {
        let strides = a[equal_len..]
            .chunks_exact(stride)
            .zip(b[equal_len..].chunks_exact(stride));
        equal_len += stride * strides.take_while(|(x, y)| x == y).count();
    }
    equal_len
        + a[equal_len..]
            .iter()
            .zip(&b[equal_len..])
            .take_while(|(x, y)| x == y)
            .count()
}

/// Returns the length of the common suffix of `a` and `b`.
#[inline]
pub(crate) fn count_common_suffix(a: &[u8], b: &[u8]) -> usize {
    let strides = a
        .as_rchunks::<16>()
        .1
        .iter()
        .rev()
        .zip(b.as_rchunks::<16>().1.iter().rev());
    let equal_len = 16 * strides.take_while(|(x, y)| x == y).count();
    let (a, b) = (&a[..a.len() - equal_len], &b[..b.len() - equal_len]);
    equal_len
        + a.iter()
            .rev()
            .zip(b.iter().rev())
            .take_while(|(x, y)| x == y)
            .count()
}
