//! Runs the harnesses of `tests/it/parsers` under libFuzzer.

#[path = "../../tests/it/container.rs"]
mod container;
#[path = "../../tests/it/parsers/mod.rs"]
mod parsers;

use std::path::Path;

pub fn find_parser(name: &str) -> &'static parsers::Parser {
    parsers::PARSERS
        .iter()
        .find(|parser| parser.name == name)
        .unwrap_or_else(|| panic!("no parser has the name of the fuzz target {name:?}"))
}

/// Ignores `SIGPIPE`, and writes the valid inputs of the parser `name` to its corpus directory.
/// Runs before libFuzzer reads the corpus.
pub fn initialize_target(name: &str) {
    // SAFETY: ignoring a signal installs no handler. Rust's standard `main` does the same.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("corpus")
        .join(name);
    std::fs::create_dir_all(&corpus).unwrap();
    for (index, seed) in (find_parser(name).seeds)().iter().enumerate() {
        std::fs::write(corpus.join(format!("seed-{index}")), seed).unwrap();
    }
}

/// Fuzzes the parser that the binary is named after.
#[macro_export]
macro_rules! target {
    () => {
        libfuzzer_sys::fuzz_target!(init: $crate::initialize_target(env!("CARGO_BIN_NAME")), |input: &[u8]| {
            ($crate::find_parser(env!("CARGO_BIN_NAME")).run)(input);
        });
    };
}
