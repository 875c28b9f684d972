//! Reports matches to a sink, ignoring line boundaries.

use std::ops::ControlFlow;

use super::sink::Sink;
use crate::error::Result;
use crate::fs::Input;
use crate::search::finder::Finder;
use crate::search::matches::MatchMode;
use crate::search::segments::Event;

/// Calls `sink.begin_match` for up to `limit` matches in `input`, and returns their count.
pub fn report_matches(
    finder: &Finder,
    overlapping: bool,
    limit: u64,
    input: Input,
    sink: &mut impl Sink,
) -> Result<u64> {
    let mut match_count = 0;
    finder.for_each_event(input, MatchMode::from_overlapping(overlapping), |event| {
        match event {
            Event::Scanned(found) if match_count < limit => {
                match_count += 1;
                sink.begin_match(found);
            }
            _ => sink.flush(),
        }
        if match_count == limit || sink.is_closed() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    })?;
    Ok(match_count)
}
