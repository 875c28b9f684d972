//! Writes formatted pages in order, on whichever thread completes the next one.

use std::io::{self, Write};

use rollsync::internal::{ObjectPool, ResultSender, Sequencer};

use super::page::Page;

pub type Output<'a> = &'a mut (dyn Write + Send);
/// Receives the result of writing one page.
type WriteResultSender = ResultSender<io::Result<()>>;

/// Writing takes as long as most operators, so it must not be left to the operator's thread.
pub struct PageWriter<'a> {
    /// The output is `None` after a write error, and pages are then discarded.
    sequencer: Sequencer<Option<Output<'a>>, (Page, WriteResultSender)>,
    empty_pages: ObjectPool<Page>,
}

impl<'a> PageWriter<'a> {
    pub fn new(output: Output<'a>) -> Self {
        Self {
            sequencer: Sequencer::new(Some(output)),
            empty_pages: ObjectPool::default(),
        }
    }

    pub fn take_empty_page(&self) -> Page {
        self.empty_pages.take().unwrap_or_default()
    }

    /// Must be called before the first page is added.
    pub fn write_header(&self, header: &[u8]) -> io::Result<()> {
        write_unless_failed(&mut self.sequencer.lock_consumer(), header)
    }

    /// Adds the page with `page_number`, which counts from 0. It is written after all earlier pages.
    pub fn add_page(&self, page_number: u64, page: Page, sender: WriteResultSender) {
        let item = (page, sender);
        self.sequencer
            .add_item(page_number, item, |output, (mut page, sender)| {
                let result = write_unless_failed(output, &page.formatted);
                page.clear();
                self.empty_pages.put(page);
                sender.send_result(result);
            });
    }
}

fn write_unless_failed(output: &mut Option<Output>, bytes: &[u8]) -> io::Result<()> {
    let Some(writer) = output else {
        return Ok(());
    };
    writer.write_all(bytes).inspect_err(|_| *output = None)
}
