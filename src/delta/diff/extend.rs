//! Extends a match along its diagonal, across isolated differences (X-drop extension).
//!
//! Each equal byte adds 1 to the score, and each unequal byte subtracts `mismatch_penalty`.
//! `deficit` is the distance of the score below its maximum, which was reached after `best_len`
//! bytes. The search stops once `deficit` exceeds `max_deficit`, and the match ends at `best_len`.
//!
//! Moved code differs in its addresses, and an updated record in a few fields. One match that spans
//! such differences costs far less than ending the match and searching for the next.

use crate::hash::runs::{count_common_prefix, count_common_suffix};

#[derive(Clone, Copy)]
pub(super) struct ExtensionParams {
    pub(super) mismatch_penalty: usize,
    pub(super) max_deficit: usize,
    /// If false, a byte that repeats its predecessor does not reduce `deficit`. Otherwise all
    /// diagonals score equally well in data that is mostly zeros.
    pub(super) scores_repeats: bool,
}

impl ExtensionParams {
    /// Returns the length of the approximate match at the start of `new` and `old`.
    pub(super) fn extend_forward(self, new: &[u8], old: &[u8]) -> usize {
        self.find_best_len(new.len().min(old.len()), |distance| {
            if new[distance] == old[distance] {
                &new[distance..][..count_common_prefix(&new[distance..], &old[distance..])]
            } else {
                &[]
            }
        })
    }

    /// Returns the length of the approximate match at the end of `new` and `old`.
    pub(super) fn extend_backward(self, new: &[u8], old: &[u8]) -> usize {
        self.find_best_len(new.len().min(old.len()), |distance| {
            let new = &new[..new.len() - distance];
            &new[new.len() - count_common_suffix(new, &old[..old.len() - distance])..]
        })
    }

    /// `get_equal_run` returns the run of equal bytes at a distance from the start of the
    /// extension.
    #[inline]
    fn find_best_len<'a>(self, max_len: usize, get_equal_run: impl Fn(usize) -> &'a [u8]) -> usize {
        let mut distance = 0;
        let mut best_len = 0;
        let mut deficit = 0;
        while distance < max_len && deficit <= self.max_deficit {
            let equal_run = get_equal_run(distance);
            distance += equal_run.len();
            let score = if self.scores_repeats || deficit == 0 {
                equal_run.len()
            } else {
                equal_run
                    .windows(2)
                    .filter(|pair| pair[0] != pair[1])
                    .take(deficit + 1)
                    .count()
            };
            if score > deficit {
                best_len = distance;
            }
            deficit = deficit.saturating_sub(score) + self.mismatch_penalty;
            distance += 1;
        }
        best_len
    }
}
