//! Runs the examples in the README and in every page of `docs/`.
//!
//! | block | check |
//! |---|---|
//! | `sh` | bash runs it, and every command must succeed |
//! | `console` | each line after `$ ` is run, and must print the lines below it |
//! | `rust` | it must be an excerpt of a test or of a doc test |
//! | any other, such as `sh no-run` or an indented one | none |
//!
//! A page's blocks run in order in one directory, which is also `$HOME` and initially contains a
//! copy of `fixtures/`. `cargo` is a no-op there, and `ssh` runs its command locally.

use std::path::{Path, PathBuf};

use rollsync::search::{Boundary, Finder, FinderOptions};

use crate::support::*;

struct CodeBlock {
    language: String,
    code: String,
}

fn list_pages() -> Vec<PathBuf> {
    let mut pages = list_project_files("docs", "md");
    pages.extend(list_project_files("README.md", "md"));
    pages
}

fn parse_code_blocks(page: &Path) -> Vec<CodeBlock> {
    let text = std::fs::read_to_string(page).unwrap();
    let fenced_blocks = text.split("\n```").skip(1).step_by(2);
    fenced_blocks
        .map(|block| block.split_once('\n').unwrap())
        .map(|(language, code)| CodeBlock {
            language: language.into(),
            code: format!("{code}\n"),
        })
        .collect()
}

/// Returns the number of blocks that were run.
fn run_page(page: &Path) -> usize {
    let directory = TestDirectory::new();
    directory.run_checked(&format!(
        "cp -R '{}' fixtures; mkdir .stubs; cp fixtures/local-shell .stubs/ssh",
        get_fixture_path(".").display()
    ));
    let run_script = |script: &str| {
        directory.run_checked(&format!(
            "# {}\nexport HOME=$PWD PATH=$PWD/.stubs:$PATH; cargo() {{ :; }}\n{script}",
            page.display()
        ))
    };
    let mut block_count = 0;
    for CodeBlock { language, code } in parse_code_blocks(page) {
        match language.as_str() {
            "sh" => drop(run_script(&code)),
            "console" => {
                for step in format!("\n{code}").split("\n$ ").skip(1) {
                    let (command, expected) = step.split_once('\n').unwrap_or((step, ""));
                    let actual = run_script(command);
                    assert_eq!(
                        actual.trim_end(),
                        expected.trim_end(),
                        "{page:?}: {command}"
                    );
                }
            }
            _ => continue,
        }
        block_count += 1;
    }
    block_count
}

#[test]
fn shell_examples_run() {
    let block_counts: Vec<_> = list_pages().iter().map(|page| run_page(page)).collect();
    assert!(
        block_counts.last() > Some(&0),
        "the README has no shell example"
    );
    assert!(block_counts.iter().sum::<usize>() >= 8);
}

#[test]
fn rust_examples_are_excerpts_of_tested_code() {
    // Ignores the whitespace and commas that rustfmt adds, and doc comment prefixes.
    let normalize_code = |code: &str| {
        let code = code.replace("//!", "").replace("///", "");
        code.replace(
            |character: char| character.is_whitespace() || character == ',',
            "",
        )
    };
    let sources = [
        list_project_files("src", "rs"),
        list_project_files("tests", "rs"),
    ]
    .concat();
    let read_source = |path| normalize_code(&std::fs::read_to_string(path).unwrap());
    let code: String = sources.iter().map(read_source).collect();
    let mut block_count = 0;
    for page in list_pages() {
        for block in parse_code_blocks(&page)
            .iter()
            .filter(|block| block.language == "rust")
        {
            let is_import = |line: &&str| line.starts_with("use ");
            let (imports, rest): (Vec<_>, Vec<_>) = block.code.lines().partition(is_import);
            for part in imports.into_iter().chain([rest.join("\n").as_str()]) {
                assert!(
                    code.contains(&normalize_code(part)),
                    "{page:?}: no test contains\n{part}"
                );
            }
            block_count += 1;
        }
    }
    assert!(block_count >= 2);
}

#[test]
fn readme_library_example_runs() -> rollsync::Result<()> {
    let old = generate_seeded_bytes(1, 10_000);
    let new = [b"a new start", &old[..]].concat();
    let mut changes = Vec::new();
    let mut rebuilt = Vec::new();

    let signature = rollsync::Signature::of(&old, &Default::default())?;
    rollsync::delta(&signature, &new, &mut changes, &Default::default())?;
    rollsync::patch(&old, &changes, &mut rebuilt, &Default::default())?;

    assert!(rebuilt == new);
    Ok(())
}

#[test]
fn search_library_example_runs() -> rollsync::Result<()> {
    let text = "tokens need no Password";

    let options = FinderOptions::default()
        .ignore_case(true)
        .boundary(Boundary::Word);
    let finder = Finder::new(["token", "password"], &options)?;
    for found in finder.find_all(text) {
        println!("pattern {} at {}", found.pattern, found.start);
    }

    assert_eq!(finder.find(text).map(|found| found.range()), Some(15..23));
    Ok(())
}
