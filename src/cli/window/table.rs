//! The result table: rows are collected into pages, which workers format and write in order.

use std::io;
use std::sync::Arc;

use jiff::tz::TimeZone;
use rollsync::internal::window::{
    Cell, EchoedRows, JobRunner, KEY_SEPARATOR, NO_KEY, Row, RowSink, Span,
};
use rollsync::internal::{Queue, ResultSender, Workers};

use super::page::{Page, RowFormat};
use super::page_writer::PageWriter;
use super::plot::Plot;
use crate::cli::records::render::{self, Style};

const MAX_PAGE_CELLS: usize = 16 << 10;
/// A page keeps the batches of its echoed rows alive, so it is submitted after this many batches
/// even if it has few rows.
const MAX_PAGE_BATCHES: u32 = 4;

pub enum Destination<'a, 'env> {
    Text(Arc<PageWriter<'env>>, Style),
    Plot(&'a mut Plot),
}

pub struct Table<'output, 'a, 'env> {
    destination: Destination<'output, 'env>,
    /// The names of the columns that the operator computes.
    output_columns: Vec<String>,
    key_column_count: usize,
    zone: TimeZone,
    /// Set when the header is written.
    row_format: Option<Arc<RowFormat>>,
    page: Page,
    /// Each result is that of writing a page.
    page_queue: Queue<'a, 'env, io::Result<()>>,
    operator_queue: Queue<'a, 'env, EchoedRows>,
    deferred_error: Option<io::Error>,
    /// The number of pages that have been submitted.
    page_count: u64,
    /// The number of batches that have ended since `page` got its first echoed row.
    page_batch_count: u32,
    row_count: u64,
}

impl<'output, 'a, 'env> Table<'output, 'a, 'env> {
    pub fn new(
        destination: Destination<'output, 'env>,
        output_columns: Vec<String>,
        key_column_count: usize,
        zone: TimeZone,
        workers: &'a Workers<'a, 'env>,
    ) -> Self {
        Self {
            destination,
            output_columns,
            key_column_count,
            zone,
            row_format: None,
            page: Page::default(),
            page_queue: Queue::new(workers, 1 << 20),
            // These jobs run one at a time, so a large size estimate keeps their queue short.
            operator_queue: Queue::new(workers, 5 << 20),
            deferred_error: None,
            page_count: 0,
            page_batch_count: 0,
            row_count: 0,
        }
    }

    pub fn row_count(&self) -> u64 {
        self.row_count
    }

    /// Fixes the columns as `echoed_columns` followed by the output columns, and writes the CSV
    /// header. Later calls do nothing.
    pub fn write_header(&mut self, echoed_columns: &[String]) -> io::Result<()> {
        let (Destination::Text(writer, style), None) = (&self.destination, &self.row_format) else {
            return Ok(());
        };
        let names = render::deduplicate_names(echoed_columns.iter().chain(&self.output_columns));
        let prefixes = style.format_cell_prefixes(&names);
        self.row_format = Some(Arc::new(RowFormat {
            style: *style,
            cell_prefixes: prefixes[echoed_columns.len()..].into(),
            zone: self.zone.clone(),
        }));
        if *style == Style::Json {
            return Ok(());
        }
        // In CSV, input columns keep their names even if they are duplicates.
        let header_names = echoed_columns.iter().chain(&names[echoed_columns.len()..]);
        let mut header = Vec::new();
        for (prefix, name) in prefixes.iter().zip(header_names) {
            header.extend_from_slice(prefix);
            style.write_text(&mut header, name.as_bytes());
        }
        header.push(b'\n');
        writer.write_header(&header)
    }

    #[inline(always)]
    fn submit_page_if_full(&mut self) {
        if self.page.cells.len() + self.page.text.len() / 16 >= MAX_PAGE_CELLS {
            self.submit_page();
        }
    }

    /// Queues the current page for formatting, and starts a new one.
    fn submit_page(&mut self) {
        let (Destination::Text(writer, _), Some(row_format)) =
            (&self.destination, &self.row_format)
        else {
            return;
        };
        if self.page.cells.is_empty() {
            return;
        }
        let mut page = std::mem::replace(&mut self.page, writer.take_empty_page());
        let writer = Arc::clone(writer);
        let row_format = Arc::clone(row_format);
        let page_number = self.page_count;
        self.page_count += 1;
        self.page_batch_count = 0;
        self.page_queue.push_with_sender(move |sender| {
            page.format_rows(&row_format);
            writer.add_page(page_number, page, sender);
        });
        if let Some(Err(error)) = self.page_queue.pop_if_full() {
            self.deferred_error = Some(error);
        }
    }

    /// Appends the result of an operator's job, as a page of its own.
    fn push_job_result(&mut self, result: EchoedRows) {
        let column_count = self.output_columns.len();
        self.row_count += (result.cells.len() / column_count) as u64;
        if let Destination::Plot(plot) = &mut self.destination {
            return plot_rows(plot, result.rows.iter(), result.cells.chunks(column_count));
        }
        self.submit_page();
        self.page.echoed_rows = result.rows;
        self.page.cells = result.cells;
        self.submit_page();
    }

    fn take_deferred_error(&mut self) -> io::Result<()> {
        self.deferred_error.take().map_or(Ok(()), Err)
    }
}

fn plot_rows<'a>(
    plot: &mut Plot,
    rows: impl Iterator<Item = Row<'a>>,
    cells_by_row: impl Iterator<Item = &'a [Cell]>,
) {
    for (row, cells) in rows.zip(cells_by_row) {
        plot.start_row(row);
        plot.end_row(cells);
    }
}

impl JobRunner for Table<'_, '_, '_> {
    fn start_job(&mut self, job: impl FnOnce(ResultSender<EchoedRows>) + Send + 'static) {
        self.operator_queue.push_with_sender(job);
        if let Some(result) = self.operator_queue.pop_if_full() {
            self.push_job_result(result);
        }
    }

    fn finish_jobs(&mut self) {
        while let Some(result) = self.operator_queue.pop() {
            self.push_job_result(result);
        }
    }
}

impl RowSink for Table<'_, '_, '_> {
    fn push_echoed_rows(&mut self, rows: &[Row], cells: &[Cell]) {
        self.row_count += rows.len() as u64;
        if let Destination::Plot(plot) = &mut self.destination {
            plot_rows(
                plot,
                rows.iter().copied(),
                cells.chunks(self.output_columns.len()),
            );
        } else {
            self.page.echoed_rows.extend_from_slice(rows);
            self.page.cells.extend_from_slice(cells);
            self.submit_page_if_full();
        }
    }

    #[inline(always)]
    fn push_key(&mut self, key: &[u8]) {
        if let Destination::Plot(plot) = &mut self.destination {
            plot.set_key(key);
        }
        if self.key_column_count == 1 {
            return self.push_text(if key == NO_KEY { &key[..0] } else { key });
        }
        for text in key.splitn(self.key_column_count, |&byte| byte == KEY_SEPARATOR) {
            self.push_text(text);
        }
    }

    #[inline(always)]
    fn push_text(&mut self, text: &[u8]) {
        let start = self.page.text.len();
        render::append_short(&mut self.page.text, text);
        self.push_cell(Cell::Text(Span::new(start, start + text.len())));
    }

    #[inline]
    fn push_cell(&mut self, cell: Cell) {
        self.page.cells.push(cell);
    }

    #[inline(always)]
    fn end_row(&mut self) {
        self.row_count += 1;
        if let Destination::Plot(plot) = &mut self.destination {
            plot.end_row(&self.page.cells);
            self.page.clear();
        } else {
            self.submit_page_if_full();
        }
    }

    fn end_batch(&mut self) -> io::Result<()> {
        self.page_batch_count += u32::from(!self.page.echoed_rows.is_empty());
        if self.page_batch_count >= MAX_PAGE_BATCHES {
            self.submit_page();
        }
        self.take_deferred_error()
    }

    fn flush(&mut self) -> io::Result<()> {
        self.submit_page();
        while let Some(result) = self.page_queue.pop() {
            result?;
        }
        self.take_deferred_error()
    }
}
