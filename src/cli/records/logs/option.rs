//! The value of `--log-format`.

use std::str::FromStr;
use std::sync::Arc;

use super::built_in::{COMBINED, list_formats};
use super::custom::build_format;
use super::format::LogFormat;
use super::{apache, nginx, w3c};

const MAX_FORMAT_LEN: usize = 8 << 10;

#[derive(Clone)]
pub enum LogFormatOption {
    Template(Arc<LogFormat>),
    Logfmt,
    /// The `#Fields` directive of a W3C log that lacks it.
    W3c(w3c::FieldList),
}

/// Accepts the name of a built-in format, a format string, or the server's whole directive.
impl FromStr for LogFormatOption {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > MAX_FORMAT_LEN {
            return Err("the format is longer than 8 KiB".into());
        }
        if let Some(fields) = w3c::find_last_field_list(text.trim().as_bytes(), b'\n') {
            return Ok(Self::W3c(fields));
        }
        let name = match &*text.trim().to_ascii_lowercase() {
            "logfmt" => return Ok(Self::Logfmt),
            "common" => COMBINED.to_owned(),
            name => name.to_owned(),
        };
        if let Some((_, format)) = list_formats().iter().find(|(known, _)| *known == name) {
            return Ok(Self::Template(Arc::clone(format)));
        }
        let format = extract_format_string(text)?;
        let parts = if format.contains('$') {
            nginx::parse_format(format.trim_end())?
        } else if format.contains('%') {
            apache::parse_format(format.trim_end())?
        } else {
            let names = Vec::from_iter(list_formats().iter().map(|&(name, _)| name));
            return Err(format!(
                "expected nginx's variables as in '$remote_addr [$time_local]', Apache's directives as in '%h %t' (both in single quotes), a #Fields line, or one of {}, logfmt",
                names.join(", ")
            ));
        };
        Ok(Self::Template(build_format(&parts)?.into()))
    }
}

/// Removes the escapes of a configuration file from `text`, and the directive around it, if any.
fn extract_format_string(text: &str) -> Result<String, String> {
    let directive = text.split_whitespace().next().unwrap_or_default();
    let mut characters = text.chars();
    if !matches!(directive, "log_format" | "LogFormat" | "CustomLog") {
        return unescape_until(&mut characters, None);
    }
    // nginx concatenates the strings of its directive, and Apache's has one with a `%`.
    let mut format = String::new();
    while let Some(quote) = characters.find(|character| matches!(character, '\'' | '"')) {
        let string = unescape_until(&mut characters, Some(quote))?;
        if directive == "log_format" || string.contains('%') {
            format += &string;
        }
    }
    Ok(format)
}

/// Consumes `characters` through `closing_quote`, or to their end if it is `None`.
fn unescape_until(
    characters: &mut std::str::Chars,
    closing_quote: Option<char>,
) -> Result<String, String> {
    let mut string = String::new();
    loop {
        match characters.next() {
            character if character == closing_quote => return Ok(string),
            None => return Err("a string of the directive has no closing quote".into()),
            Some('\\') => match characters.next() {
                Some('t') => string.push('\t'),
                Some('n') => string.push('\n'),
                Some(escaped @ ('"' | '\'' | '\\')) => string.push(escaped),
                other => string.extend(['\\'].into_iter().chain(other)),
            },
            Some(character) => string.push(character),
        }
    }
}
