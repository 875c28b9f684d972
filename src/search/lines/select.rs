//! Scans an input, and passes its segments and matches to a [`LineSelector`].

use std::ops::ControlFlow;

use super::history::History;
use super::query::{OutputOptions, Query, SearchSummary};
use super::selector::LineSelector;
use super::sink::Sink;
use crate::error::Result;
use crate::fs::Input;
use crate::search::batch::{BatchJoiner, MatchBatch};
use crate::search::matches::{Match, MatchMode};
use crate::search::segments::{Event, Segmenter};

/// Emits the lines of `input` that `query` selects, with their context, to `sink`.
pub fn select_lines(
    query: &Query,
    output: &OutputOptions,
    input: Input,
    sink: &mut impl Sink,
) -> Result<SearchSummary> {
    let mut source = input.open("text")?;
    let path = source.name.clone();
    let segmenter = Segmenter {
        finder: query.finder,
        content_kind: query.content_kind(),
        path: &path,
        segments_per_job: 1,
    };
    let mode = if output.marks_matches {
        MatchMode::from_overlapping(output.overlapping)
    } else {
        MatchMode::AnyPerLine
    };
    let input = source.reader();
    let mut selector = LineSelector::new(query, output, sink, History::new(&input), &path);
    let mut joiner = BatchJoiner::new(query.finder, mode);
    let scan = |segment| MatchBatch::scan_segment(query.finder, segment, mode);
    let result = segmenter.run(input, &scan, |event| {
        match event {
            Event::Idle => selector.flush(),
            Event::Scanned((segment, batch)) => {
                let matches = joiner.join(&segment, batch);
                let matches = merge_by_start(matches, query.find_empty_matches(&segment));
                selector.process_segment(&segment, matches)?;
            }
        }
        Ok(if selector.should_stop() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    });
    let summary = selector.finish();
    result.map(|()| summary)
}

/// Merges two sequences that are sorted by `Match::start`. On a tie, `left` comes first.
fn merge_by_start(
    left: impl Iterator<Item = Match>,
    right: impl Iterator<Item = Match>,
) -> impl Iterator<Item = Match> {
    let mut left = left.peekable();
    let mut right = right.peekable();
    std::iter::from_fn(move || match right.peek() {
        Some(next_right) => left
            .next_if(|found| found.start <= next_right.start)
            .or_else(|| right.next()),
        None => left.next(),
    })
}
