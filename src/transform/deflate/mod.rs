//! Rebuilds a raw deflate stream, bit for bit, from its plain text and a small recipe.
//!
//! A model of the compressor predicts each token and each block header from the plain text, and
//! the recipe holds the model's parameters and the corrections. The stream is divided into segments
//! that are coded in parallel. docs/format-deflate.md specifies the recipe.

mod block;
mod chains;
mod compressors;
mod create;
mod extent_coder;
mod header_coder;
mod huffman;
mod matcher;
mod model;
mod predictor;
mod range_coder;
mod reader;
mod rebuild;
mod record;
mod segment_coder;
mod selection;
#[cfg(test)]
mod test_data;
#[cfg(test)]
mod tests;
mod token_coder;
mod writer;

pub(crate) use create::create_recipe;
pub(crate) use rebuild::rebuild_stream;
