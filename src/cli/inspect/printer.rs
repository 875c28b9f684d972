//! Prints the operations of a delta and then its report, as tables or as one JSON object.

use std::io::{self, Write};

use rollsync::Op;
use serde_json::Value;

use super::change_map::LEGEND;
use crate::cli::report::{LABEL_WIDTH, Report};

/// Streams the operations, since a delta can have millions.
pub struct Printer<W> {
    writer: W,
    is_json: bool,
    /// The last row. It is buffered so that the pieces of one literal can be merged into it.
    pending_row: Option<Row>,
    /// Whether the table header, or the start of the JSON array, is written.
    is_list_started: bool,
}

struct Row {
    offset: u64,
    op_name: &'static str,
    len: u64,
    old_offset: Option<u64>,
}

impl<W: Write> Printer<W> {
    pub fn new(writer: W, is_json: bool) -> Self {
        Self {
            writer,
            is_json,
            pending_row: None,
            is_list_started: false,
        }
    }

    /// Adds `op`, whose output starts at `offset` in the new file.
    pub fn print_op(&mut self, offset: u64, op: Op) -> io::Result<()> {
        let op_name = match op {
            Op::Copy { .. } => "copy",
            Op::Add { .. } => "add",
            Op::Literal(_) => "literal",
            Op::Zeros(_) => "zeros",
        };
        if let (Some(row), Op::Literal(_)) = (&mut self.pending_row, op)
            && row.op_name == op_name
        {
            row.len += op.output_len();
            return Ok(());
        }
        let previous_row = self.pending_row.replace(Row {
            offset,
            op_name,
            len: op.output_len(),
            old_offset: op.old_offset(),
        });
        previous_row.map_or(Ok(()), |row| self.write_row(row))
    }

    /// Ends the list of operations. In JSON, an empty list is written too.
    pub fn finish_op_list(&mut self) -> io::Result<()> {
        if let Some(row) = self.pending_row.take() {
            self.write_row(row)?;
        }
        if self.is_json {
            self.start_list()?;
            write!(self.writer, "]")?;
        } else if self.is_list_started {
            writeln!(self.writer)?;
        }
        Ok(())
    }

    pub fn print_report(mut self, report: Report) -> io::Result<()> {
        if self.is_json {
            // The keys of the report continue the object that the list of operations opened.
            let separator = if self.is_list_started { "," } else { "{" };
            let object = Value::from(report.0).to_string();
            writeln!(self.writer, "{separator}{}", &object[1..])?;
        } else {
            report.write_table(&mut self.writer)?;
            if report.0.contains_key("map") {
                writeln!(self.writer, "{:LABEL_WIDTH$}{LEGEND}", "")?;
            }
        }
        self.writer.flush()
    }

    fn start_list(&mut self) -> io::Result<()> {
        if std::mem::replace(&mut self.is_list_started, true) {
            Ok(())
        } else if self.is_json {
            self.writer.write_all(br#"{"ops":["#)
        } else {
            writeln!(
                self.writer,
                "{:>14}  {:<7} {:>14} {:>14}",
                "offset", "op", "length", "old offset"
            )
        }
    }

    fn write_row(&mut self, row: Row) -> io::Result<()> {
        let Row {
            offset,
            op_name,
            len,
            old_offset,
        } = row;
        let separator = if self.is_list_started { "," } else { "" };
        self.start_list()?;
        if self.is_json {
            let old_offset = Value::from(old_offset);
            return write!(
                self.writer,
                r#"{separator}{{"op":"{op_name}","offset":{offset},"length":{len},"old_offset":{old_offset}}}"#
            );
        }
        write!(self.writer, "{offset:>14}  {op_name:<7} {len:>14}")?;
        if let Some(old_offset) = old_offset {
            write!(self.writer, " {old_offset:>14}")?;
        }
        writeln!(self.writer)
    }
}
