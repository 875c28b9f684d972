//! Differential tests against GNU grep, with random patterns, texts and options.

use fastrand::Rng;

use super::{SEGMENT_LEN, generate_text, get_case_count};
use crate::support::*;

const ASCII: &[&[u8]] = &[b"a", b"a", b"b", b"b", b"c", b"A", b"B", b"_", b" ", b"-"];
/// Only letters whose case variants have equal lengths. For others, grep's result depends on its
/// libc.
const UTF8: &[&[u8]] = &[
    b"a",
    b"A",
    b" ",
    "é".as_bytes(),
    "É".as_bytes(),
    "ж".as_bytes(),
    "Ж".as_bytes(),
    "—".as_bytes(),
    "語".as_bytes(),
];

const OPTIONS: &[&str] = &[
    "-i",
    "-i",
    "-w",
    "-x",
    "-v",
    "-v",
    "-c",
    "-l",
    "-L",
    "-o",
    "-o",
    "-n",
    "-n",
    "-b",
    "-H",
    "-h",
    "-q",
    "-Z",
    "-a",
    "-m0",
    "-m1",
    "-m3",
    "-m 2000",
    "-A0",
    "-A1",
    "-A3",
    "-B1",
    "-B4",
    "-C2",
    "--label=piped",
    "--color=always",
    "--color=always",
];

struct RunResult {
    exit_code: Option<i32>,
    stdout: Vec<u8>,
    stderr: String,
}

struct Case {
    directory: TestDirectory,
    locale: &'static str,
    options: Vec<&'static str>,
}

impl Case {
    fn new(rng: &mut Rng, text_len: usize) -> Self {
        let (alphabet, locale) = [(ASCII, "C"), (ASCII, "C"), (UTF8, "C.UTF-8")][rng.usize(..3)];
        let directory = TestDirectory::new();
        let is_large = text_len > SEGMENT_LEN;
        let mut options: Vec<_> = (0..rng.usize(..6))
            .map(|_| OPTIONS[rng.usize(..OPTIONS.len())])
            .collect();
        let min_len = [1, 2, 4, 7][rng.usize(..4)];
        // When grep resumes after a printed match, it ignores the word character before that
        // offset.
        let prints_word_matches = options.contains(&"-w")
            && (options.contains(&"-o") || options.contains(&"--color=always"));
        // With -x as well, grep includes the line feed in the match.
        if prints_word_matches && options.contains(&"-x") {
            options.retain(|option| *option != "-w");
        }
        let patterns: Vec<Vec<u8>> = (0..[0, 1, 1, 1, 2, 5, 5, 100][rng.usize(..8)])
            .map(|_| {
                [
                    &b"a"[..usize::from(rng.bool() || prints_word_matches)],
                    &generate_text(rng, alphabet, min_len..=min_len + 3),
                ]
                .concat()
            })
            .filter(|pattern| !pattern.trim_ascii().is_empty())
            .collect();
        directory.write("patterns", &patterns.join(&b'\n'));
        // grep matches the empty word between the bytes of a UTF-8 character.
        if rng.usize(..12) == 0 && locale == "C" {
            options.push("-e ''");
        }
        for name in ["one", "two"] {
            let max_line_len = [3, 12, 60, text_len / 2][rng.usize(..3 + usize::from(is_large))];
            let mut text = Vec::new();
            // Both programs treat a whole file as binary only if its first NUL is near the start.
            let is_binary = rng.usize(..8) == 0;
            text.extend(is_binary.then_some(0));
            while text.len() < text_len {
                match rng.usize(..10) {
                    0 if !patterns.is_empty() => {
                        text.extend(&patterns[rng.usize(..patterns.len())])
                    }
                    _ => text.extend(generate_text(rng, alphabet, 0..=max_line_len)),
                }
                text.push(if is_binary && rng.bool() { 0 } else { b'\n' });
            }
            text.truncate(text.len().saturating_sub(rng.usize(..2)));
            directory.write(name, &text);
        }
        Self {
            directory,
            locale,
            options,
        }
    }

    /// Runs `script` with each program in place of `SEARCH`. Returns whether a line was selected.
    fn compare_with_grep(&self, seed: u64, script: &str) -> bool {
        let run = |program: &str| {
            let command = format!("{program} {} -sf patterns", self.options.join(" "));
            let script = format!("set +o pipefail; {}", script.replace("SEARCH", &command));
            let output = self
                .directory
                .build_command(&script)
                .env("LC_ALL", self.locale)
                .output()
                .unwrap();
            let stderr = String::from_utf8_lossy(&output.stderr).replace("grep:", "rollsync:");
            RunResult {
                exit_code: output.status.code(),
                stdout: output.stdout,
                stderr,
            }
        };
        let expected = run("grep -F");
        for program in [
            "rollsync search",
            "rollsync search --algorithm rabin-karp -j3",
        ] {
            let actual = run(program);
            let common_len = expected
                .stdout
                .iter()
                .zip(&actual.stdout)
                .take_while(|(left, right)| left == right)
                .count();
            let format_excerpt = |stdout: &[u8]| {
                stdout[common_len.saturating_sub(80)..stdout.len().min(common_len + 80)]
                    .escape_ascii()
                    .to_string()
            };
            assert_eq!(
                (
                    actual.exit_code,
                    &actual.stderr,
                    format_excerpt(&actual.stdout)
                ),
                (
                    expected.exit_code,
                    &expected.stderr,
                    format_excerpt(&expected.stdout)
                ),
                "seed {seed}, {program} {:?}, {script}",
                self.options
            );
        }
        expected.exit_code == Some(0)
    }
}

fn compare_random_cases(cases: u64, text_lens: &[usize]) {
    if !is_installed("grep") {
        return;
    }
    let run_case = |seed: &u64| {
        let rng = &mut Rng::with_seed(*seed);
        let text_len = text_lens[rng.usize(..text_lens.len())];
        let script = [
            "SEARCH one",
            "SEARCH one two",
            "cat one | SEARCH",
            "SEARCH two - <one",
        ][rng.usize(..4)];
        Case::new(rng, text_len).compare_with_grep(*seed, script)
    };
    assert!((0..cases).filter(run_case).count() as u64 > cases / 3);
}

#[test]
fn output_for_small_files_matches_grep() {
    compare_random_cases(get_case_count(600), &[0, 5, 100, 100, 600, 600, 5000]);
}

#[test]
fn output_for_multi_segment_files_matches_grep() {
    compare_random_cases(
        get_case_count(600) / 15,
        &[2 * SEGMENT_LEN, 5 * SEGMENT_LEN],
    );
}

#[test]
fn file_selection_matches_grep() {
    if !is_installed("grep") {
        return;
    }
    let directory = TestDirectory::new();
    directory.run_checked("mkdir -p t/src/deep t/docs; for name in a.c a.h .hidden.c '[x' src/b.c src/b.txt src/deep/c.h docs/d.txt; do
                   echo hit >\"t/$name\"
               done; ln -s a.c t/link.c; ln -s src t/linked; mkfifo t/fifo");
    for arguments in [
        "t",
        "t/ t/link.c t/linked",
        "--include='*.c' t",
        "--include '*.c' --include '*.h' --exclude 'a*' t",
        "--exclude='*.c' --include='b.*' t",
        "--exclude='[ab].?' --exclude='[x' t",
        "--include='src/*.c' t/src/b.c t/a.c t",
        "--exclude=b.c t/src/b.c t/a.c",
        "--exclude-dir=deep --exclude-dir='do*/' t",
        "--exclude-dir=src t/src t/docs",
        "-h t/src",
        "-c t/docs",
        "t/a.c",
    ] {
        let run_sorted =
            |program| directory.run_checked(&format!("{program} -rF hit {arguments} | sort"));
        assert_eq!(
            run_sorted("rollsync search"),
            run_sorted("grep"),
            "{arguments}"
        );
    }
    directory.run_checked("rm t/fifo; ln -s .. t/docs/loop");
    let run_following_symlinks =
        |program| directory.run_checked(&format!("{program} -Rs hit t | sort"));
    assert_eq!(
        run_following_symlinks("rollsync search"),
        run_following_symlinks("grep")
    );
    let run_in_current_directory =
        |program| directory.run_checked(&format!("cd t; {program} -r hit | sort"));
    assert_eq!(
        run_in_current_directory("rollsync search"),
        run_in_current_directory("grep")
    );
}
