//! Computes, writes and reads signatures.

use super::input::buffer_short_stream;
use crate::delta::{
    MAX_BLOCK_SIZE, Signature, SignatureParams, StrongHash, WeakSum, compute_signature,
};
use crate::error::{Error, ErrorKind, FileKind, Result};
use crate::format::{Decoder, get_min_strong_len, get_rdiff_params, write_signature};
use crate::fs::{Input, Output, Source};
use crate::hash::strong::{Key, StrongSum};

/// Options for [`signature`] and [`Signature::of`]. The default is a native signature with a random
/// key, and a block size that depends on the length of the file.
#[derive(Clone, Debug, Default)]
pub struct SignatureOptions {
    block_size: Option<usize>,
    seed: Option<Vec<u8>>,
    librsync: Option<LibrsyncSums>,
}

/// The checksums of a librsync signature. The default matches that of `rdiff`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LibrsyncSums {
    /// [`WeakSum::RabinKarp`] or [`WeakSum::Rollsum`].
    pub weak: WeakSum,
    /// [`StrongHash::Blake2`] or [`StrongHash::Md4`].
    pub strong: StrongHash,
    /// The stored length of the strong sum.
    pub size: SumSize,
}

/// The stored length of each strong sum in a librsync signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SumSize {
    /// The full length of the hash.
    Whole,
    /// The minimum that `rdiff` recommends for the length of the file.
    Least,
    /// This many bytes.
    Bytes(usize),
}

impl Default for LibrsyncSums {
    fn default() -> Self {
        Self {
            weak: WeakSum::RabinKarp,
            strong: StrongHash::Blake2,
            size: SumSize::Whole,
        }
    }
}

impl SignatureOptions {
    /// Sets the block size, from 1 to [`MAX_BLOCK_SIZE`] bytes. Smaller blocks make a larger
    /// signature and a smaller delta.
    pub fn block_size(self, bytes: usize) -> Self {
        Self {
            block_size: Some(bytes),
            ..self
        }
    }

    /// Derives the key from `seed`, so that the same file gives the same signature.
    pub fn seed(self, seed: impl AsRef<[u8]>) -> Self {
        Self {
            seed: Some(seed.as_ref().to_vec()),
            ..self
        }
    }

    /// Selects the librsync format, which has no key.
    pub fn librsync(self, sums: LibrsyncSums) -> Self {
        Self {
            librsync: Some(sums),
            ..self
        }
    }

    /// Opens `old`, and selects the parameters of its signature.
    fn open_input<'a>(&self, old: Input<'a>) -> Result<(Source<'a>, SignatureParams)> {
        if let Some(block_size) = self.block_size
            && !(1..=MAX_BLOCK_SIZE).contains(&block_size)
        {
            return Err(Error::invalid_option(format!(
                "the block size must be between 1 byte and 64 MiB, not {block_size} bytes"
            )));
        }
        let old = old.open("old file")?;
        if let Some(sums) = self.librsync {
            // rdiff ignores the length of a device, as it does for a pipe.
            let old_len = old.len().filter(|_| {
                old.access_info
                    .is_none_or(|origin| origin.file_type.is_file())
            });
            let params = sums.to_params(self.block_size, old_len)?;
            return Ok((buffer_short_stream(old)?, params));
        }
        let old = buffer_short_stream(old)?;
        let block_len = self
            .block_size
            .unwrap_or(SignatureParams::default_block_len(old.len()));
        let params = SignatureParams::native(self.create_key()?, block_len, old.len());
        Ok((old, params))
    }

    fn create_key(&self) -> Result<Key> {
        const CONTEXT: &str = "rollsync 2027-01-02 signature key v1";
        let Some(seed) = &self.seed else {
            return Ok(crate::hash::generate_random_bytes().map_err(ErrorKind::Io)?);
        };
        let derived = blake3::derive_key(CONTEXT, seed);
        Ok(*derived.first_chunk().expect("a derived key has 32 bytes"))
    }
}

impl LibrsyncSums {
    fn to_params(self, block_len: Option<usize>, old_len: Option<u64>) -> Result<SignatureParams> {
        let strong = match (self.weak, self.strong) {
            (WeakSum::Adler, _) | (_, StrongHash::Blake3) => {
                return Err(Error::invalid_option(format!(
                    "the librsync format supports neither Adler nor BLAKE3; found {:?} with {:?}",
                    self.weak, self.strong
                )));
            }
            (_, StrongHash::Blake2) => StrongSum::Blake2,
            (_, StrongHash::Md4) => StrongSum::Md4,
        };
        let params = get_rdiff_params(self.weak, strong, block_len, old_len);
        let full_len = params.strong_len;
        let strong_len = match self.size {
            SumSize::Whole => full_len,
            SumSize::Least => get_min_strong_len(&params, old_len),
            SumSize::Bytes(len) if (1..=full_len).contains(&len) => len,
            SumSize::Bytes(len) => {
                return Err(Error::invalid_option(format!(
                    "the sum size must be between 1 and {full_len} for this hash, not {len}"
                )));
            }
        };
        Ok(SignatureParams {
            strong_len,
            ..params
        })
    }
}

/// The result of [`signature`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SignatureStats {
    /// The signature that was written.
    pub signature: Signature,
    /// The number of bytes that were signed.
    pub old_len: u64,
    /// The number of bytes that were written.
    pub signature_len: u64,
}

/// Computes the signature of `old`, and writes it to `out`.
///
/// ```
/// use rollsync::{SignatureOptions, signature};
///
/// let mut stored = Vec::new();
/// let stats = signature(b"the old file", &mut stored, &SignatureOptions::default())?;
/// assert_eq!(stats.signature_len, stored.len() as u64);
/// # Ok::<(), rollsync::Error>(())
/// ```
pub fn signature<'a>(
    old: impl Into<Input<'a>>,
    out: impl Into<Output<'a>>,
    options: &SignatureOptions,
) -> Result<SignatureStats> {
    let (old, params) = options.open_input(old.into())?;
    let mut sink = out.into().open("signature", None, &[old.access_info])?;
    let expected_len = old.len();
    let (signature, old_len) = compute_signature(old, params, &mut |position| {
        sink.report_progress(position, expected_len)
    })?;
    write_signature(&signature, &mut sink)?;
    Ok(SignatureStats {
        signature,
        old_len,
        signature_len: sink.finish()?,
    })
}

impl Signature {
    /// Computes the signature of `old`.
    pub fn of<'a>(old: impl Into<Input<'a>>, options: &SignatureOptions) -> Result<Self> {
        let (old, params) = options.open_input(old.into())?;
        let (signature, _) = compute_signature(old, params, &mut |_| {})?;
        Ok(signature)
    }

    /// Reads a signature of either format from `stored`.
    pub fn read_from<'a>(stored: impl Into<Input<'a>>) -> Result<Self> {
        let mut source = stored.into().open("signature")?;
        let mut signature = Decoder::new(&mut source, FileKind::Signature)?.read_signature()?;
        signature.origin = source.access_info;
        Ok(signature)
    }

    /// Writes the signature to `out`, and returns the number of bytes written.
    pub fn write_to<'a>(&self, out: impl Into<Output<'a>>) -> Result<u64> {
        let mut sink = out.into().open("signature", None, &[self.origin])?;
        write_signature(self, &mut sink)?;
        sink.finish()
    }
}
