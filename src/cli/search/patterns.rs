//! Loads the patterns that the arguments specify.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result};
use rollsync::internal::search::{NulPolicy, PatternSet, decode_hex};
use rollsync::{Error, Printable};

use super::arguments::Arguments;
use crate::cli::failure::UsageError;
use crate::cli::files::{get_input_name, open_input_file};

pub struct LoadedPatterns<'a> {
    pub pattern_set: PatternSet,
    /// The operands that are not a pattern.
    pub paths: &'a [OsString],
    /// Messages about probable mistakes in pattern files.
    pub warnings: Vec<String>,
}

pub fn load_patterns(arguments: &Arguments) -> Result<LoadedPatterns<'_>> {
    let Arguments {
        regexp,
        file,
        hex,
        needle_file,
        operands,
        ..
    } = arguments;
    let has_pattern_option = regexp.len() + file.len() + hex.len() + needle_file.len() > 0;
    let (pattern_texts, paths) = if has_pattern_option {
        (&regexp[..], &operands[..])
    } else {
        operands.split_at_checked(1).ok_or(UsageError(
            "a pattern is required: rollsync search PATTERN [PATH]...; see rollsync search --help",
        ))?
    };
    let mut pattern_set = PatternSet::default();
    for text in pattern_texts {
        pattern_set.add_lines(text.as_bytes())?;
    }
    let nul_policy = if arguments.files.text {
        NulPolicy::Allow
    } else {
        NulPolicy::Reject {
            advice: "save the patterns as UTF-8 text, or use -a or --needle-file for binary patterns",
        }
    };
    let mut warnings = Vec::new();
    for path in file {
        let warning = open_input_file(path)
            .and_then(|file| pattern_set.read_pattern_file(file, nul_policy))
            .map_err(|cause| Error::at(get_input_name(path), cause))?;
        if let Some(warning) = warning {
            let name = Printable(get_input_name(path).as_os_str().as_bytes());
            warnings.push(format!("{name}: {warning}"));
        }
    }
    for digits in hex {
        let needle = decode_hex(digits)
            .with_context(|| format!("--hex '{}'", Printable(digits.as_bytes())))?;
        pattern_set.add_needle(&needle, digits.as_bytes())?;
    }
    for path in needle_file {
        open_input_file(path)
            .and_then(|file| pattern_set.read_needle_file(file, path.as_os_str().as_bytes()))
            .map_err(|cause| Error::at(get_input_name(path), cause))?;
    }
    Ok(LoadedPatterns {
        pattern_set,
        paths,
        warnings,
    })
}
