//! Schedules the scans of an input's segments, and delivers the results in order.

use std::ops::ControlFlow;
use std::path::Path;

use memchr::memchr;
use rayon::iter::Either;

use super::layout::{LOOK_BEHIND_LEN, compute_body_len, compute_capacity, take_buffer};
use super::segment::{ContentKind, Segment};
use super::stream::StreamReader;
use crate::concurrency::{Queue, Workers};
use crate::error::{Error, Result};
use crate::fs::{RandomAccessInput, SequentialReader};
use crate::search::finder::Finder;

pub(in crate::search) enum Event<T> {
    Scanned(T),
    /// All results for the bytes read so far have been delivered, and the next read may block.
    Idle,
}

/// The reason for stopping before the end of the input.
enum Stop {
    /// The consumer returned `ControlFlow::Break`.
    Requested,
    Failed(Error),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum StreamPhase {
    /// Scans on the calling thread until a read fills the buffer.
    Serial,
    /// Scans on worker threads until the end of the stream.
    Parallel,
}

pub(in crate::search) struct Segmenter<'a> {
    pub(in crate::search) finder: &'a Finder,
    pub(in crate::search) content_kind: ContentKind,
    /// The input's path, for error messages.
    pub(in crate::search) path: &'a Path,
    /// The number of segments of a file that one job scans. A higher value reduces synchronisation
    /// between threads but buffers more results, so it suits small results only.
    pub(in crate::search) segments_per_job: usize,
}

impl<'a> Segmenter<'a> {
    /// Calls `scan` for each segment on worker threads. Calls `on_event` with each result, in order
    /// and on the calling thread, until it returns `Break`.
    pub(in crate::search) fn run<T: Send + 'a>(
        &'a self,
        input: SequentialReader<'a>,
        scan: &'a (impl Fn(Segment<'a>) -> T + Sync),
        mut on_event: impl FnMut(Event<T>) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let process = move |segment: Result<Segment<'a>>| {
            Ok(Event::Scanned(scan(self.replace_nul_bytes(segment?))))
        };
        let mut deliver = |event: Result<Event<T>>| match event.and_then(&mut on_event) {
            Ok(ControlFlow::Continue(())) => Ok(()),
            Ok(ControlFlow::Break(())) => Err(Stop::Requested),
            Err(error) => Err(Stop::Failed(error)),
        };
        let body_len = compute_body_len(self.finder);
        let result = match input {
            SequentialReader::RandomAccess { input: stored, .. }
                if stored.len() <= body_len as u64 =>
            {
                deliver(process(self.read_segment(stored, 0)))
            }
            SequentialReader::RandomAccess { input: stored, .. } => {
                Workers::scope(Some(stored.len()), |workers| {
                    let create_job = |start: u64| {
                        let offsets = (start..stored.len())
                            .step_by(body_len)
                            .take(self.segments_per_job);
                        move || {
                            Vec::from_iter(
                                offsets.map(|offset| process(self.read_segment(stored, offset))),
                            )
                        }
                    };
                    let jobs = (0..stored.len())
                        .step_by(body_len * self.segments_per_job)
                        .map(create_job);
                    Queue::new(workers, compute_capacity(self.finder))
                        .run_jobs(jobs, |events| events.into_iter().try_for_each(&mut deliver))
                })
            }
            SequentialReader::Stream(reader) => {
                let mut stream = StreamReader::new(self.finder, self.content_kind, reader);
                // A short or slow stream starts no thread.
                self.scan_stream(&mut stream, StreamPhase::Serial, process, &mut deliver)
                    .and_then(|()| {
                        self.scan_stream(&mut stream, StreamPhase::Parallel, process, &mut deliver)
                    })
            }
        };
        match result {
            Ok(()) | Err(Stop::Requested) => Ok(()),
            Err(Stop::Failed(error)) => Err(error),
        }
    }

    fn scan_stream<T: Send + 'a>(
        &self,
        stream: &mut StreamReader<'a>,
        phase: StreamPhase,
        process: impl Fn(Result<Segment<'a>>) -> Result<Event<T>> + Copy + Send + 'a,
        deliver: &mut impl FnMut(Result<Event<T>>) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        let is_parallel = phase == StreamPhase::Parallel;
        Workers::scope(
            (!is_parallel || stream.has_ended()).then_some(0),
            |workers| {
                let mut queue = Queue::new(workers, compute_capacity(self.finder));
                while !stream.has_ended() && (is_parallel || !stream.was_read_full()) {
                    let segment = stream
                        .read_segment()
                        .map_err(|cause| Error::at(self.path, cause));
                    if let Some(segment) = segment.transpose() {
                        queue.push(move || process(segment));
                    }
                    if stream.was_read_full() {
                        queue.pop_if_full().map_or(Ok(()), &mut *deliver)?;
                    } else {
                        std::iter::from_fn(|| queue.pop()).try_for_each(&mut *deliver)?;
                        deliver(Ok(Event::Idle))?;
                    }
                }
                Ok(())
            },
        )
    }

    /// Reads the segment whose body starts at `offset`.
    fn read_segment(&self, input: &'a RandomAccessInput, offset: u64) -> Result<Segment<'a>> {
        let base = offset.saturating_sub(LOOK_BEHIND_LEN as u64);
        let body_end = input
            .len()
            .min(offset + compute_body_len(self.finder) as u64);
        let len = (input.len().min(body_end + self.finder.lookahead_len as u64) - base) as usize;
        let bytes = match input.as_slice() {
            Some(content) => Either::Left(&content[base as usize..][..len]),
            None => {
                let mut buffer = take_buffer(self.finder, len);
                input.read_at(base, &mut buffer)?;
                Either::Right(buffer)
            }
        };
        Ok(Segment {
            base,
            body: (offset - base) as usize..(body_end - base) as usize,
            is_last: body_end == input.len(),
            is_binary: false,
            bytes,
        })
    }

    /// For `ContentKind::LinesOrBinary`, replaces each NUL with a line feed and sets `is_binary`.
    fn replace_nul_bytes(&self, mut segment: Segment<'a>) -> Segment<'a> {
        if self.content_kind != ContentKind::LinesOrBinary || memchr(0, &segment).is_none() {
            return segment;
        }
        segment.is_binary = memchr(0, &segment[segment.body.clone()]).is_some();
        let mut buffer = match segment.bytes {
            Either::Right(buffer) => buffer,
            Either::Left(bytes) => {
                let mut buffer = take_buffer(self.finder, bytes.len());
                buffer.copy_from_slice(bytes);
                buffer
            }
        };
        for byte in buffer.iter_mut() {
            *byte = if *byte == 0 { b'\n' } else { *byte };
        }
        Segment {
            bytes: Either::Right(buffer),
            ..segment
        }
    }
}
