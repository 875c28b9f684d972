//! The file of `--log-file`.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use rollsync::Printable;

use super::text::format_time;

pub struct LogFile {
    writer: BufWriter<File>,
    time_zone: TimeZone,
}

impl LogFile {
    /// Opens `path` for appending, and creates it if necessary.
    pub fn open(path: &OsStr) -> Result<Self> {
        let file = File::options()
            .create(true)
            .append(true)
            .open(path)
            .with_context(|| format!("{}: cannot open the log file", Printable(path.as_bytes())))?;
        Ok(Self {
            writer: BufWriter::new(file),
            time_zone: TimeZone::system(),
        })
    }

    /// Adds the time, the process ID and a line terminator to `line`.
    pub fn format_line(&self, line: &str) -> String {
        let time = format_time(&self.time_zone, Timestamp::now());
        format!("{time} [{}] {line}\n", std::process::id())
    }

    pub fn write_line(&mut self, line: &str) -> io::Result<()> {
        // One write for the whole line, since other runs may append to the same file.
        self.writer.write_all(self.format_line(line).as_bytes())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }

    /// Returns the file, and discards any buffered lines.
    pub fn into_file(self) -> File {
        self.writer.into_parts().0
    }
}
