//! The options of a finder.

use super::boundary::Boundary;

/// The prefilter that finds the offsets at which a pattern may start. It does not affect results.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Algorithm {
    /// Selects the fastest prefilter for the patterns.
    #[default]
    Auto,
    /// Uses the rolling hash, regardless of the number of patterns.
    RabinKarp,
}

/// The options of a [`Finder`](super::Finder).
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct FinderOptions {
    pub(super) ignore_case: bool,
    pub(super) boundary: Boundary,
    pub(super) algorithm: Algorithm,
}

impl FinderOptions {
    /// Compares UTF-8 under Unicode simple case folding, and other bytes exactly. A match may then
    /// differ in length from its pattern, and never starts or ends inside a character.
    pub fn ignore_case(self, ignore_case: bool) -> Self {
        Self {
            ignore_case,
            ..self
        }
    }

    /// Restricts matches to whole words or whole lines.
    pub fn boundary(self, boundary: Boundary) -> Self {
        Self { boundary, ..self }
    }

    /// Sets the prefilter algorithm.
    pub fn algorithm(self, algorithm: Algorithm) -> Self {
        Self { algorithm, ..self }
    }
}
