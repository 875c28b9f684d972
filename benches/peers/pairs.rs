//! The input pairs of old and new files: some generated from fixed seeds, and those in `--pairs`.

use std::fs;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

/// Generated pairs and extracted trees are cached here between runs.
const CACHE_DIRECTORY: &str = env!("CARGO_TARGET_TMPDIR");
const RANDOM_FILE_LEN: usize = 512 << 20;

pub struct Pair {
    pub name: String,
    pub old: PathBuf,
    pub new: PathBuf,
}

type Generator = fn(&Pair, &mut Rng) -> Result<()>;

/// The last one is only for [`load_pairs_with_log`].
const GENERATORS: [(&str, Generator); 4] = [
    ("edits", generate_edits),
    ("unrelated", generate_unrelated),
    ("db", generate_database),
    ("appended", generate_appended_log),
];

impl Pair {
    pub fn new(directory: &Path, name: &str) -> Self {
        Self {
            name: name.into(),
            old: directory.join(format!("{name}.old")),
            new: directory.join(format!("{name}.new")),
        }
    }
}

/// Whether the `--only` list selects `name`. An empty list selects every name.
pub fn is_selected(selected_names: &[String], name: &str) -> bool {
    selected_names.is_empty() || selected_names.iter().any(|selected| selected == name)
}

/// Returns the selected pairs: first the generated ones, then those in `directory`.
pub fn load_pairs(directory: Option<&Path>, selected_names: &[String]) -> Result<Vec<Pair>> {
    collect_pairs(
        &GENERATORS[..GENERATORS.len() - 1],
        directory,
        selected_names,
    )
}

/// Like [`load_pairs`], with a log that was appended to.
pub fn load_pairs_with_log(
    directory: Option<&Path>,
    selected_names: &[String],
) -> Result<Vec<Pair>> {
    collect_pairs(&GENERATORS, directory, selected_names)
}

/// Like [`load_pairs`], without the generated pairs. It is empty if there is no `directory`.
pub fn load_directory_pairs(
    directory: Option<&Path>,
    selected_names: &[String],
) -> Result<Vec<Pair>> {
    directory.map_or(Ok(Vec::new()), |_| {
        collect_pairs(&[], directory, selected_names)
    })
}

fn collect_pairs(
    generators: &[(&str, Generator)],
    directory: Option<&Path>,
    selected_names: &[String],
) -> Result<Vec<Pair>> {
    let cache_directory = Path::new(CACHE_DIRECTORY);
    let mut pairs = Vec::new();
    for (seed, &(name, generate_pair)) in (1..).zip(generators) {
        let pair = Pair::new(cache_directory, name);
        if is_selected(selected_names, name) && !pair.new.exists() {
            let temporary_pair = Pair::new(cache_directory, "temporary");
            generate_pair(&temporary_pair, &mut Rng::with_seed(seed))?;
            fs::rename(&temporary_pair.old, &pair.old)?;
            fs::rename(&temporary_pair.new, &pair.new)?;
        }
        pairs.push(pair);
    }
    if let Some(directory) = directory {
        let mut names = Vec::new();
        for entry in
            fs::read_dir(directory).with_context(|| format!("cannot list {directory:?}"))?
        {
            if let Some(name) = entry?.file_name().to_string_lossy().strip_suffix(".old") {
                names.push(name.to_owned());
            }
        }
        names.sort();
        pairs.extend(names.iter().map(|name| Pair::new(directory, name)));
    }
    pairs.retain(|pair| is_selected(selected_names, &pair.name));
    ensure!(
        !pairs.is_empty(),
        "no pair matches --only {}",
        selected_names.join(",")
    );
    Ok(pairs)
}

/// Extracts those of `pairs` that are tar files, and returns the pairs of trees.
pub fn extract_trees(pairs: &[Pair]) -> Result<Vec<Pair>> {
    let mut trees = Vec::new();
    for pair in pairs.iter().filter(|pair| is_tar_file(&pair.old)) {
        let tree = Pair::new(Path::new(CACHE_DIRECTORY), &format!("{}-tree", pair.name));
        for (archive, directory) in [(&pair.old, &tree.old), (&pair.new, &tree.new)] {
            if directory.exists() {
                continue;
            }
            // An interrupted extraction must not be taken for a whole tree by the next run.
            let temporary_directory = tempfile::tempdir_in(CACHE_DIRECTORY)?;
            let status = Command::new("tar")
                .args(["x", "--strip-components=1", "-f"])
                .arg(archive)
                .arg("-C")
                .arg(temporary_directory.path())
                .status()?;
            ensure!(status.success(), "tar cannot extract {archive:?}: {status}");
            fs::rename(temporary_directory.keep(), directory)?;
        }
        trees.push(tree);
    }
    Ok(trees)
}

fn is_tar_file(path: &Path) -> bool {
    let listing = Command::new("tar").arg("tf").arg(path).output();
    listing.is_ok_and(|output| output.status.success())
}

pub fn random_bytes(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}

/// Generates random bytes, with 1,000 insertions and deletions of up to 400 bytes.
fn generate_edits(pair: &Pair, rng: &mut Rng) -> Result<()> {
    let old = random_bytes(rng, RANDOM_FILE_LEN);
    let mut offsets: Vec<usize> = (0..1000)
        .map(|_| rng.usize(..RANDOM_FILE_LEN - 400))
        .collect();
    offsets.sort();
    let mut new = Vec::new();
    let mut old_offset = 0;
    for offset in offsets {
        new.extend_from_slice(&old[old_offset.min(offset)..offset]);
        let len = rng.usize(1..=400);
        old_offset = old_offset.max(offset);
        if rng.bool() {
            new.extend(random_bytes(rng, len));
        } else {
            old_offset += len;
        }
    }
    new.extend_from_slice(&old[old_offset..]);
    fs::write(&pair.old, old)?;
    Ok(fs::write(&pair.new, new)?)
}

fn generate_unrelated(pair: &Pair, rng: &mut Rng) -> Result<()> {
    fs::write(&pair.old, random_bytes(rng, RANDOM_FILE_LEN))?;
    Ok(fs::write(&pair.new, random_bytes(rng, RANDOM_FILE_LEN))?)
}

/// Generates an access log of 4 million lines, to which 1% more are appended.
fn generate_appended_log(pair: &Pair, rng: &mut Rng) -> Result<()> {
    const OLD_LINE_COUNT: u32 = 4_000_000;
    let mut log = Vec::new();
    for line in 0..OLD_LINE_COUNT + OLD_LINE_COUNT / 100 {
        if line == OLD_LINE_COUNT {
            fs::write(&pair.old, &log)?;
        }
        let time = 1_700_000_000 + line / 10;
        let item = rng.u32(..100_000);
        writeln!(
            log,
            "{time} 192.0.2.{} GET /items/{item} 200 {}",
            rng.u8(..),
            rng.u16(..)
        )?;
    }
    Ok(fs::write(&pair.new, log)?)
}

/// Generates an SQLite table of 2 million rows, in which 5,000 balances change.
fn generate_database(pair: &Pair, rng: &mut Rng) -> Result<()> {
    const ROW_COUNT: u32 = 2_000_000;
    let generate_word = |rng: &mut Rng| {
        (0..rng.usize(3..10))
            .map(|_| rng.lowercase())
            .collect::<String>()
    };
    let words: Vec<String> = (0..500).map(|_| generate_word(rng)).collect();
    let _ = fs::remove_file(&pair.old);
    run_transaction(&pair.old, |sql| {
        writeln!(
            sql,
            "CREATE TABLE accounts(id INTEGER PRIMARY KEY, name TEXT, balance INTEGER, note TEXT);"
        )?;
        for id in 0..ROW_COUNT {
            let note: Vec<&str> = (0..15)
                .map(|_| &words[rng.usize(..words.len())][..])
                .collect();
            let balance = rng.u32(..10_000_000);
            writeln!(
                sql,
                "INSERT INTO accounts VALUES({id}, 'user{id}', {balance}, '{}');",
                note.join(" ")
            )?;
        }
        Ok(())
    })?;
    fs::copy(&pair.old, &pair.new)?;
    run_transaction(&pair.new, |sql| {
        for _ in 0..5000 {
            writeln!(
                sql,
                "UPDATE accounts SET balance = balance + {} WHERE id = {};",
                rng.u32(1..1000),
                rng.u32(..ROW_COUNT)
            )?;
        }
        Ok(())
    })
}

fn run_transaction(
    database_path: &Path,
    write_statements: impl FnOnce(&mut dyn Write) -> std::io::Result<()>,
) -> Result<()> {
    let mut child = Command::new("sqlite3")
        .arg(database_path)
        .stdin(Stdio::piped())
        .spawn()
        .context("cannot run sqlite3")?;
    let mut sql = BufWriter::new(child.stdin.take().context("sqlite3 has no stdin pipe")?);
    writeln!(sql, "BEGIN;")?;
    write_statements(&mut sql)?;
    writeln!(sql, "COMMIT;")?;
    drop(sql.into_inner()?);
    ensure!(
        child.wait()?.success(),
        "sqlite3 failed on {database_path:?}"
    );
    Ok(())
}
