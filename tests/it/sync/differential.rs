//! Compares rollsync with rsync on the same random trees, flags and rules.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::pairing::{Connection, Pairing, Program, STOCK_PEERS};
use super::random_cases::TestCase;
use super::random_trees::create_tree;
use super::{SnapshotOptions, build_script, take_snapshot};
use crate::servers::Server;
use crate::support::{TestDirectory, is_installed, require_attributes, require_root};

const LOCAL: (&str, &str) = ("", "");
const PUSH: (&str, &str) = ("", "host:");
const PULL: (&str, &str) = ("host:", "");

/// The observable result of one run of rsync or rollsync.
struct RunResult {
    exit_code: Option<i32>,
    itemized_lines: BTreeSet<String>,
    snapshot: BTreeMap<PathBuf, String>,
    stderr: String,
}

/// Runs `case` in a new directory.
fn run_case(case: &TestCase, pairing: &Pairing) -> RunResult {
    let directory = pairing.create_directory();
    for (path, tree) in &case.trees {
        create_tree(tree, &directory.path(path));
    }
    for (name, text) in &case.files {
        directory.write(name, text.as_bytes());
    }
    let links = TestDirectory::new();
    let command = pairing.build_command(&case.arguments, &directory, &links);
    let output = directory.run(&build_script(&format!(
        "touch -d @1600000000 . *; timeout 120 {command}"
    )));
    let itemized_lines = String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter(|line| {
            line.as_bytes().get(11) == Some(&b' ')
                && line.starts_with(['<', '>', 'c', 'h', '.', '*'])
                && !line.starts_with("created")
        })
        .map(String::from)
        .collect();
    // rollsync does not replace a file with equal content, so the file keeps the attributes
    // that are not copied, and its directory keeps its mtime.
    let flags = case.arguments.split(' ').nth(1).unwrap();
    let has_flag = |flag: &str| case.arguments.split(' ').any(|argument| argument == flag);
    let directory_times =
        flags.contains(['a', 't']) && !["--no-t", "-O", "-b"].into_iter().any(has_flag);
    let mut tree = take_snapshot(
        &directory.path(""),
        SnapshotOptions {
            xattrs: flags.contains('X'),
            acls: flags.contains('A'),
            directory_times,
        },
    );
    tree.remove(Path::new(""));
    if !pairing.has_nanoseconds() {
        tree.values_mut().for_each(remove_nanoseconds);
    }
    // These directories have no counterpart in the source.
    tree.retain(|path, description| {
        !description.starts_with('4')
            || !path.starts_with("old")
                && (path != "dst" || case.arguments.contains("src/'") && !has_flag("-R"))
    });
    RunResult {
        exit_code: output.status.code(),
        itemized_lines,
        snapshot: tree,
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

/// Truncates the mtime, which is the third field of a snapshot's `description`.
fn remove_nanoseconds(description: &mut String) {
    let mut fields: Vec<_> = description.splitn(4, ' ').collect();
    fields[2] = fields[2].split('.').next().unwrap();
    *description = fields.join(" ");
}

fn find_differences(expected: &RunResult, actual: &RunResult) -> Vec<String> {
    let mut differences = Vec::new();
    // On a pull, rsync rejects the parent directory of a source file if a rule excludes it.
    if expected
        .stderr
        .contains("rejecting excluded file-list name")
    {
        return differences;
    }
    if expected.exit_code != actual.exit_code {
        differences.push(format!(
            "exit code {:?}, expected {:?}\n{}{}",
            actual.exit_code, expected.exit_code, actual.stderr, expected.stderr
        ));
    }
    differences.extend(
        expected
            .itemized_lines
            .difference(&actual.itemized_lines)
            .map(|line| format!("- {line}")),
    );
    differences.extend(
        actual
            .itemized_lines
            .difference(&expected.itemized_lines)
            .map(|line| format!("+ {line}")),
    );
    for path in expected
        .snapshot
        .keys()
        .chain(actual.snapshot.keys())
        .collect::<BTreeSet<_>>()
    {
        let [expected, actual] = [&expected.snapshot, &actual.snapshot]
            .map(|tree| tree.get(path).map_or("nothing", String::as_str));
        if expected != actual {
            differences.push(format!("{}:\n  - {expected}\n  + {actual}", path.display()));
        }
    }
    differences
}

/// Asserts that the pairing of each seed has the result that it has with rsync on both ends.
/// `SYNC_SEEDS` replaces `0..seed_count` with another range, such as `0..5000`.
fn assert_results_match<'a>(
    seed_count: u64,
    prefixes: &[(&str, &str)],
    select_pairing: impl Fn(u64) -> Pairing<'a>,
) {
    if !(is_installed("rsync") && require_root() && require_attributes()) {
        return;
    }
    let seeds = std::env::var("SYNC_SEEDS").map_or(0..seed_count, |seeds| {
        let (start, end) = seeds.split_once("..").unwrap();
        start.parse().unwrap()..end.parse().unwrap()
    });
    let mut failures = Vec::new();
    for seed in seeds {
        let mut case = TestCase::new(seed, prefixes);
        let pairing = select_pairing(seed);
        case.arguments += &pairing.select_aligning_flags(&case.arguments);
        if case.has_incomparable_flags() || !pairing.supports(&case.arguments) {
            continue;
        }
        let expected = run_case(&case, &pairing.to_reference());
        let mut differences = find_differences(&expected, &run_case(&case, &pairing));
        if !differences.is_empty() {
            differences.truncate(5);
            let differences = differences.join("\n");
            failures.push(format!(
                "seed {seed}, {pairing}: {}\n{differences}",
                case.arguments
            ));
        }
    }
    assert!(
        failures.is_empty(),
        "{} cases differ:\n{}",
        failures.len(),
        failures.join("\n\n")
    );
}

/// Like [`assert_results_match`], over rsync's protocol. The seeds rotate through the stock peers
/// and the protocol versions. `select_programs` returns the client and the server for a peer.
fn assert_remote_results_match(
    seed_count: u64,
    connection: Connection,
    select_programs: impl Fn(u64, Program) -> [Program; 2],
) {
    if !STOCK_PEERS.into_iter().all(is_installed) {
        return;
    }
    assert_results_match(seed_count, &[PUSH, PULL], |seed| {
        let peer = STOCK_PEERS[seed as usize % STOCK_PEERS.len()];
        let [client, server] = select_programs(seed, Program::Stock(peer));
        // rsync 3.1.3 rejects a `--protocol` above its own, so the default stands for 32.
        let max_version = [None, Some(31), Some(30), Some(29)][seed as usize % 4];
        Pairing {
            client,
            server,
            max_version,
            connection,
        }
    });
}

#[test]
fn results_match_rsync_for_random_trees_flags_and_rules() {
    assert_results_match(150, &[LOCAL, PUSH, PULL], |_| Pairing {
        client: Program::Rollsync,
        server: Program::Rollsync,
        max_version: None,
        connection: Connection::LocalShell,
    });
}

#[test]
fn client_of_a_stock_server_matches_rsync() {
    assert_remote_results_match(96, Connection::LocalShell, |_, peer| {
        [Program::Rollsync, peer]
    });
}

#[test]
fn server_of_a_stock_client_matches_rsync() {
    assert_remote_results_match(96, Connection::LocalShell, |_, peer| [peer, Program::Link]);
}

#[test]
fn both_ends_of_the_rsync_protocol_match_rsync() {
    assert_remote_results_match(48, Connection::LocalShell, |_, _| [Program::Link; 2]);
}

#[test]
fn pairings_match_rsync_through_sshd() {
    let Some(sshd) = Server::start_sshd() else {
        return;
    };
    assert_remote_results_match(18, Connection::Ssh(&sshd), |seed, peer| {
        match seed / 3 % 3 {
            0 => [Program::Rollsync, peer],
            1 => [peer, Program::Link],
            _ => [Program::Link; 2],
        }
    });
}

#[test]
fn client_of_a_stock_daemon_matches_rsync() {
    let daemons: Option<Vec<_>> = STOCK_PEERS
        .into_iter()
        .map(Server::start_rsync_daemon)
        .collect();
    if let Some(daemons) = daemons {
        assert_remote_results_match(36, Connection::Daemon(&daemons), |_, peer| {
            [Program::Rollsync, peer]
        });
    }
}
