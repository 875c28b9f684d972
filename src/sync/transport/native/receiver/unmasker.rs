//! Performs masked copies, and restores the addresses in them and in literals.

use crate::delta::Op;
use crate::delta::remote_matcher::{Architecture, MaskingReader};
use crate::error::ErrorKind;
use crate::fs::RandomAccessInput;
use crate::sync::error::{Error, IoError};
use crate::sync::receiver::TransferError;
use crate::sync::transport::native::messages::{MASKED_BASIS_OFFSET, MAX_MASKED_COPY_LEN};

/// An operation that needs neither the masked basis nor addresses.
pub(super) struct UnmaskedOp<'a> {
    pub(super) op: Op<'a>,
    /// If true, `op` is a literal that holds the output of a masked copy.
    pub(super) is_masked_copy: bool,
}

/// The content of an `Addresses` message.
pub(super) struct Addresses<'a> {
    pub(super) architecture: Architecture,
    pub(super) unused: &'a [u8],
}

pub(super) struct Unmasker<'a, 'b> {
    basis: &'a RandomAccessInput<'b>,
    reader: MaskingReader,
    literal: Vec<u8>,
    /// The length of the job's output so far.
    output_len: u64,
}

impl<'a, 'b> Unmasker<'a, 'b> {
    pub(super) fn new(basis: &'a RandomAccessInput<'b>) -> Self {
        Self {
            basis,
            reader: MaskingReader::default(),
            literal: Vec::new(),
            output_len: 0,
        }
    }

    /// Converts the job's next `op`, and consumes the front of `addresses`. A wrong number of
    /// addresses is no protocol error, since a false match or a changed file also causes it. The
    /// file's digest detects it.
    pub(super) fn convert_op<'s>(
        &'s mut self,
        op: Op<'s>,
        addresses: Option<&mut Addresses>,
    ) -> Result<UnmaskedOp<'s>, TransferError> {
        let output_offset = self.output_len;
        self.output_len = output_offset.wrapping_add(op.output_len());
        let (bytes, addresses) = match (op, addresses) {
            (Op::Copy { offset, len }, Some(addresses)) if offset >= MASKED_BASIS_OFFSET => {
                let offset = offset - MASKED_BASIS_OFFSET;
                (
                    self.read_masked_basis(addresses.architecture, offset, len)?,
                    addresses,
                )
            }
            (Op::Literal(bytes), Some(addresses)) => {
                bytes.clone_into(&mut self.literal);
                (&mut self.literal[..], addresses)
            }
            _ => {
                return Ok(UnmaskedOp {
                    op,
                    is_masked_copy: false,
                });
            }
        };
        addresses
            .architecture
            .restore_addresses(bytes, output_offset, &mut addresses.unused);
        Ok(UnmaskedOp {
            op: Op::Literal(bytes),
            is_masked_copy: matches!(op, Op::Copy { .. }),
        })
    }

    fn read_masked_basis(
        &mut self,
        architecture: Architecture,
        offset: u64,
        len: u64,
    ) -> Result<&mut [u8], TransferError> {
        let basis_len = self.basis.len();
        if len > MAX_MASKED_COPY_LEN || offset + len > basis_len {
            return Err(Error::protocol(format_args!(
                "a masked copy of {len} bytes at offset {offset} exceeds the basis of {basis_len} bytes, or the limit of {MAX_MASKED_COPY_LEN}"
            ))
            .into());
        }
        match self
            .reader
            .read_range(self.basis, architecture, offset..offset + len)
        {
            Ok(range) => Ok(range.masked),
            Err(error) => Err(match error.into_kind() {
                ErrorKind::Io(cause) => IoError::new("read the basis file", cause).into(),
                _ => TransferError::Changed,
            }),
        }
    }
}
