//! Obtains the passphrase of a store: from a file, from the environment, or from a prompt.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use rollsync::mirror::Passphrase;
use zeroize::Zeroizing;

const MAX_FILE_LEN: usize = 4096;

/// One way to give a passphrase, with its names for messages.
#[derive(Clone, Copy)]
pub struct PassphraseSource<'a> {
    file: Option<&'a Path>,
    option: &'static str,
    variable: &'static str,
    prompt: &'static str,
}

/// The variables that no child process inherits.
pub const VARIABLES: [&str; 2] = ["ROLLSYNC_PASSPHRASE", "ROLLSYNC_NEW_PASSPHRASE"];

impl<'a> PassphraseSource<'a> {
    pub fn for_store(file: Option<&'a Path>) -> Self {
        Self {
            file,
            option: "--passphrase-file",
            variable: VARIABLES[0],
            prompt: "Passphrase",
        }
    }

    pub fn for_change(file: Option<&'a Path>) -> Self {
        Self {
            file,
            option: "--new-passphrase-file",
            variable: VARIABLES[1],
            prompt: "New passphrase",
        }
    }

    /// The passphrase from the file, or else from the variable. An empty one is an error, because a
    /// script whose secret is missing must not create an unencrypted store.
    pub fn read_given(self) -> Result<Option<Passphrase>> {
        if let Some(path) = self.file {
            return read_file(path)
                .map(Some)
                .with_context(|| path.display().to_string());
        }
        let Some(value) = std::env::var_os(self.variable) else {
            return Ok(None);
        };
        let text = value
            .into_string()
            .map_err(|_| anyhow!("{} is not UTF-8", self.variable))?;
        Ok(Some(
            Passphrase::new(&Zeroizing::new(text)).context(self.variable)?,
        ))
    }

    /// Asks on the terminal, and twice if the passphrase `is_new`. Without a terminal, it fails with
    /// `reason`, and says how to give a passphrase.
    pub fn prompt(self, is_new: bool, reason: &str) -> Result<Passphrase> {
        if !io::stdin().is_terminal() && !io::stderr().is_terminal() {
            bail!("{reason}; set {} or use {}", self.variable, self.option);
        }
        let read_line = |suffix: &str| {
            let line = rpassword::prompt_password(format!("{}{suffix}: ", self.prompt));
            line.map(Zeroizing::new)
                .context("cannot read a passphrase from the terminal")
        };
        let text = read_line("")?;
        let passphrase = Passphrase::new(&text)?;
        ensure!(
            !is_new || read_line(", again")? == text,
            "the two passphrases differ"
        );
        Ok(passphrase)
    }

    pub fn read_or_prompt(self, is_new: bool, reason: &str) -> Result<Passphrase> {
        self.read_given()?
            .map_or_else(|| self.prompt(is_new, reason), Ok)
    }
}

/// The file holds one line of text.
fn read_file(path: &Path) -> Result<Passphrase> {
    let mut text = Zeroizing::new(String::with_capacity(2 * MAX_FILE_LEN));
    DecodeReaderBytesBuilder::new()
        .strip_bom(true)
        .build(File::open(path)?)
        .take(MAX_FILE_LEN as u64 + 1)
        .read_to_string(&mut text)?;
    ensure!(
        text.len() <= MAX_FILE_LEN,
        "a passphrase file is limited to {MAX_FILE_LEN} bytes"
    );
    let line = text.trim_matches(['\r', '\n']);
    ensure!(
        !line.contains(['\r', '\n']),
        "a passphrase file must have one line, and this has several"
    );
    Ok(Passphrase::new(line)?)
}
