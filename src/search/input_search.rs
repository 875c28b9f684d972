//! The methods of [`Finder`] that search a file or reader, in parallel.

use std::ops::ControlFlow;

use super::batch::{BatchJoiner, MatchBatch};
use super::finder::Finder;
use super::matches::{Match, MatchMode};
use super::segments::{ContentKind, Event, Segmenter};
use crate::error::Result;
use crate::fs::Input;

impl Finder {
    /// Like [`find`](Self::find), for a path, file, reader or slice. A reader may be read past the
    /// match.
    ///
    /// # Errors
    ///
    /// If the input cannot be read, or is truncated during the search.
    pub fn search_first<'a>(&self, input: impl Into<Input<'a>>) -> Result<Option<Match<u64>>> {
        self.search(input, ControlFlow::Break)
    }

    /// Calls `on_match` with each match that [`find_all`](Self::find_all) would return for a path,
    /// file, reader or slice, in order and on the calling thread. If `on_match` returns `Break`,
    /// the search stops and returns that value.
    ///
    /// The search runs on the current [`rayon`] pool. Memory use does not grow with the input.
    ///
    /// ```
    /// use std::ops::ControlFlow;
    /// use rollsync::{Input, search::Finder};
    ///
    /// let finder = Finder::new(["warn", "error"], &Default::default())?;
    /// let mut counts = [0; 2];
    /// finder.search(Input::reader(&b"warn, error, warn"[..]), |found| {
    ///     counts[found.pattern] += 1;
    ///     ControlFlow::<()>::Continue(())
    /// })?;
    /// assert_eq!(counts, [2, 1]);
    /// # Ok::<(), rollsync::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the input cannot be read, or is truncated during the search.
    pub fn search<'a, B>(
        &self,
        input: impl Into<Input<'a>>,
        on_match: impl FnMut(Match<u64>) -> ControlFlow<B>,
    ) -> Result<Option<B>> {
        self.for_each_event(
            input.into(),
            MatchMode::NonOverlapping,
            ignore_idle_events(on_match),
        )
    }

    /// Like [`search`](Self::search), with the matches of
    /// [`find_overlapping`](Self::find_overlapping).
    pub fn search_overlapping<'a, B>(
        &self,
        input: impl Into<Input<'a>>,
        on_match: impl FnMut(Match<u64>) -> ControlFlow<B>,
    ) -> Result<Option<B>> {
        self.for_each_event(
            input.into(),
            MatchMode::Overlapping,
            ignore_idle_events(on_match),
        )
    }

    /// Calls `on_event` with each match in `input`, and with `Event::Idle` before a read that may
    /// block.
    pub(super) fn for_each_event<B>(
        &self,
        input: Input,
        mode: MatchMode,
        mut on_event: impl FnMut(Event<Match<u64>>) -> ControlFlow<B>,
    ) -> Result<Option<B>> {
        let mut source = input.open("text")?;
        let name = source.name.clone();
        let segmenter = Segmenter {
            finder: self,
            content_kind: ContentKind::Bytes,
            path: &name,
            segments_per_job: 1,
        };
        let mut joiner = BatchJoiner::new(self, mode);
        let mut break_value = None;
        let scan = |segment| MatchBatch::scan_segment(self, segment, mode);
        segmenter.run(source.reader(), &scan, |event| {
            let flow = match event {
                Event::Idle => on_event(Event::Idle),
                Event::Scanned((segment, batch)) => {
                    joiner.join(&segment, batch).try_for_each(|found| {
                        on_event(Event::Scanned(
                            found.map_offsets(|index| segment.to_offset(index)),
                        ))
                    })
                }
            };
            Ok(flow.map_break(|value| break_value = Some(value)))
        })?;
        Ok(break_value)
    }
}

fn ignore_idle_events<B>(
    mut on_match: impl FnMut(Match<u64>) -> ControlFlow<B>,
) -> impl FnMut(Event<Match<u64>>) -> ControlFlow<B> {
    move |event| match event {
        Event::Scanned(found) => on_match(found),
        Event::Idle => ControlFlow::Continue(()),
    }
}
