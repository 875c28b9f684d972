//! The output formats of `place`.

use std::io::{self, IsTerminal, Write};

use rollsync::Printable;
use serde_json::json;

use crate::cli::common::GlobalOptions;
use crate::cli::entry::insert_bytes;

#[derive(Clone, Copy)]
pub enum OutputFormat {
    Json,
    /// Keys are escaped, and the summary is a bar chart.
    Terminal,
    /// Tab-separated, with unescaped keys.
    Plain,
}

impl OutputFormat {
    /// Selects the format for standard output.
    pub fn detect(common: &GlobalOptions) -> Self {
        if common.json {
            Self::Json
        } else if io::stdout().is_terminal() {
            Self::Terminal
        } else {
            Self::Plain
        }
    }

    /// Writes one line with `key` and the names of its hosts.
    pub fn write_key<'a>(
        self,
        writer: &mut impl Write,
        key: &[u8],
        host_names: impl Iterator<Item = &'a str>,
    ) -> io::Result<()> {
        match self {
            Self::Json => {
                let mut object = json!({});
                insert_bytes(&mut object, "key", key);
                object["hosts"] = host_names.collect();
                serde_json::to_writer(&mut *writer, &object)?;
                return writer.write_all(b"\n");
            }
            Self::Terminal => write!(writer, "{}", Printable(key))?,
            Self::Plain => writer.write_all(key)?,
        }
        for name in host_names {
            writer.write_all(b"\t")?;
            writer.write_all(name.as_bytes())?;
        }
        writer.write_all(b"\n")
    }
}
