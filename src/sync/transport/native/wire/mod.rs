//! The wire format of the library's types in protocol version 4.
//!
//! Each `Wire*` type is a serde [remote definition](https://serde.rs/remote-derive.html): its own
//! fields and variants, in its own order, are the format, and values are encoded without a copy.
//! The derived code constructs and matches the library's type exhaustively. A new option, field or
//! variant is therefore a compile error here, and reordering the library's type changes no byte.

pub(super) mod codec;
mod event;
mod file_list;
mod options;
