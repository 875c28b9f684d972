//! Directory traversal, special files, binary files and large contexts.

use crate::support::*;

#[test]
fn tree_output_is_sorted_by_name_for_any_thread_count() {
    let directory = TestDirectory::new();
    let mut expected = String::new();
    for file in 0..700 {
        let name = format!("t/{:02}/{file:03}", file / 9);
        // Some files exceed the size limit of a batch, and some its output limit.
        let (matching_count, non_matching_count) = match file % 200 {
            50 => (1, 600_000),
            70 => (100_000, 0),
            _ => (file % 3, 1),
        };
        std::fs::create_dir_all(directory.path(&name).parent().unwrap()).unwrap();
        directory.write(
            &name,
            ("hit\n".repeat(matching_count) + &"-\n".repeat(non_matching_count)).as_bytes(),
        );
        if matching_count > 0 {
            expected += if expected.is_empty() { "" } else { "--\n" };
            expected.extend((1..=matching_count).map(|line| format!("{name}:{line}:hit\n")));
        }
    }
    for threads in [1, 2, 64] {
        assert!(
            directory.run_checked(&format!(
                "ulimit -n 256; rollsync search -j{threads} -n -C0 hit t"
            )) == expected
        );
    }
}

#[test]
fn a_wide_and_deep_tree_is_searched_with_few_descriptors() {
    let directory = TestDirectory::new();
    directory.run_checked(
        "mkdir -p t/{1..400}; for d in t/*; do echo hit >$d/a; done
               d=t; for _ in {1..300}; do d=$d/d; mkdir $d; echo hit >$d/z; done",
    );
    for limit in [8, 20, 240, 241, 256, 1024] {
        let script = format!("ulimit -n {limit}; rollsync search -j16 hit t | wc -l");
        assert_eq!(directory.run_checked(&script), "700\n");
    }
}

#[test]
fn an_unreadable_file_is_reported_and_the_search_continues() {
    let directory = TestDirectory::new();
    directory.run_checked("echo hit >a; ln -s loop loop");
    let output = directory.run("rollsync search hit missing a loop /proc/self/mem a 2>&1");
    let messages = String::from_utf8(output.stdout).unwrap();
    let expected_prefixes = [
        "rollsync: missing: No such file",
        "a:hit",
        "rollsync: loop: Too many",
        "rollsync: /proc/self/mem: ",
        "a:hit",
    ];
    assert_eq!(
        messages.lines().count(),
        expected_prefixes.len(),
        "{messages}"
    );
    for (line, prefix) in messages.lines().zip(expected_prefixes) {
        assert!(line.starts_with(prefix), "{messages}");
    }
    assert_eq!(output.status.code(), Some(2));
    assert_eq!(
        directory.run_checked("rollsync search -s hit missing a 2>&1 || echo $?"),
        "a:hit\n2\n"
    );
    directory.run_checked("rollsync search -q hit missing a");
}

#[test]
fn pipes_and_files_without_a_length_are_read() {
    let directory = TestDirectory::new();
    assert_eq!(
        directory.run_checked(
            "mkfifo fifo; echo hit 1 >fifo & rollsync search -h hit fifo <(echo hit 2)"
        ),
        "hit 1\nhit 2\n"
    );
    assert_eq!(
        directory.run_checked("rollsync search -c Name: /proc/self/status"),
        "1\n"
    );
    assert_eq!(
        directory.run_checked("echo hit | rollsync search -rH hit"),
        "(standard input):hit\n"
    );
}

#[test]
fn output_is_suppressed_from_the_first_binary_segment() {
    let directory = TestDirectory::new();
    directory.write(
        "a",
        &[&b"hit 1\n"[..], &b"-\n".repeat(MIB), b"\0hit 2\n"].concat(),
    );
    assert_eq!(
        directory.run_checked("rollsync search hit a 2>&1"),
        "hit 1\nrollsync: a: binary file matches\n"
    );
    assert_eq!(
        directory.run_checked("rollsync search -a hit a"),
        "hit 1\n\0hit 2\n"
    );
    assert_eq!(
        directory.run_checked("rollsync search -Ic hit a || echo $?"),
        "0\n1\n"
    );
}

#[test]
fn leading_context_spans_many_segments() {
    let directory = TestDirectory::new();
    directory.run_checked("seq 500000 >a; seq 100000 450002 >expected");
    directory.run_checked("rollsync search -x 450000 -B350000 -A2 a | cmp - expected");
    directory.run_checked("cat a | rollsync search -x 450000 -B350000 -A2 | cmp - expected");
}

#[test]
fn context_that_grows_without_bound_is_an_error() {
    let directory = TestDirectory::new();
    let search = "rollsync search -j2 -B 4000000000 needle < <(yes '')";
    directory.assert_fails(search, 2, "exceeds the limit of 50000000 lines");
    directory.assert_fails(
        &format!("ulimit -d 60000; {search}"),
        2,
        "rollsync: out of memory",
    );
}
