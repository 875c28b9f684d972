//! Rolling checksums, and the SIMD kernels for scanning and hashing.
//!
//! ```
//! use rollsync::hash::{Adler, RollingSum};
//!
//! let text = b"sliding window";
//! let mut sum = Adler::new(&text[0..8]);
//! sum.roll(text[0], text[8]);
//! assert_eq!(sum.value(), Adler::new(&text[1..9]).value());
//! ```

mod adler;
pub(crate) mod blake3_batch;
mod blake3_tail;
pub(crate) mod digest;
pub(crate) mod filter;
pub(crate) mod polynomial;
mod rabin_karp;
pub(crate) mod rolling;
pub(crate) mod runs;
pub(crate) mod scan;
pub(crate) mod simd;
pub(crate) mod strong;

pub(crate) use adler::RsyncSum;
pub use adler::{Adler, AdlerLike, Rollsum};
pub use rabin_karp::RabinKarp;
pub use rolling::RollingSum;
pub use simd::{SimdLimit, limit_simd};

/// Returns `N` cryptographically secure random bytes from the operating system.
pub(crate) fn generate_random_bytes<const N: usize>() -> std::io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map(|()| bytes)
        .map_err(|cause| {
            std::io::Error::other(format!(
                "cannot get random bytes from the operating system: {cause}"
            ))
        })
}
