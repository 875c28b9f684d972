//! Deltas between executables, whose references are predicted.

use rollsync::{DiffOptions, Format};

use crate::parsers::executables::{patch_with_section, read_golden_section};
use crate::parsers::synthetic_executable::{Container, Processor, Program};
use crate::support::*;

const CONTAINERS: [Container; 4] = [
    Container::Elf,
    Container::GoElf,
    Container::Pe,
    Container::MachO,
];

fn compute_delta(old: &[u8], new: &[u8], options: &DiffOptions) -> Vec<u8> {
    let mut delta = Vec::new();
    rollsync::diff(old, new, &mut delta, options).unwrap();
    delta
}

fn compute_plain_len(old: &[u8], new: &[u8]) -> usize {
    compute_delta(old, new, &DiffOptions::default().transforms(false)).len()
}

/// Asserts that the delta predicts `expected_count` executables, rebuilds `new`, and is smaller
/// than the plain delta by `min_factor`.
#[track_caller]
fn assert_predicted(old: &[u8], new: &[u8], expected_count: u64, min_factor: usize, label: &str) {
    let (delta, stats) = compute_verified_diff(old, new, Format::Native);
    assert_eq!(stats.transforms.executables, expected_count, "{label}");
    let plain_len = compute_plain_len(old, new);
    assert!(
        delta.len() * min_factor < plain_len,
        "{label}: {} bytes, plain {plain_len}",
        delta.len()
    );
}

#[test]
fn every_format_and_processor_is_predicted() {
    for container in CONTAINERS {
        for processor in [Processor::X86, Processor::Aarch64] {
            let program = Program::new(container, processor, 1);
            let [old, new] = program.build_pair();
            assert_predicted(&old, &new, 1, 8, &format!("{program:?}"));
        }
    }
}

/// Returns a C program with calls, strings, jump tables and function pointers.
fn generate_c_source(is_new: bool) -> String {
    const FUNCTION_COUNT: usize = 120;
    let random = &mut fastrand::Rng::with_seed(1);
    let mut source = String::from("int puts(const char *);\n");
    for number in 0..FUNCTION_COUNT {
        source +=
            &format!("int global{number};\n__attribute__((noinline)) int f{number}(int x) {{\n");
        if is_new && number % 30 == 1 {
            source +=
                &format!("if (x == 77) {{ puts(\"a new message in {number}\"); return x * x; }}\n");
        }
        source += "switch (x) {\n";
        for case in 0..6 {
            let other = random.usize(..=number);
            let (text, term) = (random.u64(..), random.u16(..));
            source += &format!(
                "case {case}: puts(\"{text:x}\"); return f{other}(global{other}) ^ {term};\n"
            );
        }
        source += "}\nreturn x;\n}\n";
    }
    let names: Vec<_> = (0..FUNCTION_COUNT)
        .map(|number| format!("f{number}"))
        .collect();
    source += &format!("int (*table[])(int) = {{{}}};\n", names.join(", "));
    source + "int main(int count, char **arguments) { return table[count](count); }\n"
}

#[test]
fn compiled_programs_are_predicted() {
    if !is_installed("cc") {
        return;
    }
    let directory = TestDirectory::new();
    directory.write("old.c", generate_c_source(false).as_bytes());
    directory.write("new.c", generate_c_source(true).as_bytes());
    for flags in ["-fpie -pie", "-fno-pie -no-pie"] {
        directory.run_checked(&format!(
            "cc -O1 {flags} -o old old.c && cc -O1 {flags} -o new new.c"
        ));
        assert_predicted(&directory.read("old"), &directory.read("new"), 1, 3, flags);
    }
}

#[test]
fn members_of_an_archive_are_paired_by_content() {
    let directory = TestDirectory::new();
    directory.run_checked("mkdir old new");
    let build_pair =
        |seed| Program::new(CONTAINERS[seed as usize % 4], Processor::X86, seed).build_pair();
    for seed in 0..6 {
        let [old, new] = build_pair(seed);
        directory.write(&format!("old/{seed}"), &old);
        directory.write(&format!("new/renamed{}", 9 - seed), &new);
    }
    directory.write("old/removed", &build_pair(8)[0]);
    directory.run_checked("tar -cf old.tar old/* && tar -cf new.tar new/*");
    assert_predicted(
        &directory.read("old.tar"),
        &directory.read("new.tar"),
        6,
        5,
        "tar",
    );
}

#[test]
fn the_delta_does_not_depend_on_the_thread_count() {
    let program = Program {
        function_count: 9000,
        ..Program::new(Container::Elf, Processor::X86, 1)
    };
    let [old, new] = program.build_pair();
    assert!(old.len() > MIB);
    let [first, second] = [1, 3].map(|thread_count| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(thread_count)
            .build()
            .unwrap();
        pool.install(|| compute_verified_diff(&old, &new, Format::Native))
    });
    assert_eq!(first.1.transforms.executables, 1);
    assert!(first == second);
}

#[test]
fn a_high_level_refines_the_prediction() {
    let [old, new] = Program::new(Container::Pe, Processor::X86, 1).build_pair();
    let delta = compute_delta(&old, &new, &DiffOptions::default().compress_level(19));
    assert!(apply_delta(&old, &delta).unwrap() == new);
    assert!(delta.len() * 8 < compute_plain_len(&old, &new));
}

#[test]
fn identical_unrelated_and_truncated_executables_get_a_plain_delta() {
    let [old, new] = Program::new(Container::Elf, Processor::X86, 1).build_pair();
    let [unrelated, _] = Program::new(Container::Elf, Processor::X86, 2).build_pair();
    let [other_processor, _] = Program::new(Container::Elf, Processor::Aarch64, 1).build_pair();
    for new in [&old, &unrelated, &other_processor, &new[..300]] {
        let (delta, stats) = compute_verified_diff(&old, new, Format::Native);
        assert_eq!(stats.transforms.executables, 0);
        assert_eq!(delta.len(), compute_plain_len(&old, new));
    }
}

#[test]
fn damaged_headers_never_break_a_delta() {
    let random = &mut fastrand::Rng::with_seed(1);
    for container in CONTAINERS {
        let mut predicted_count = 0;
        for round in 0..50 {
            let processor = [Processor::X86, Processor::Aarch64][round % 2];
            let mut pair = Program {
                function_count: 20,
                ..Program::new(container, processor, 1)
            }
            .build_pair();
            for _ in 0..3 {
                let word = [0, 1, 0x7fff_ffff, u32::MAX, random.u32(..0x2000)][random.usize(..5)];
                pair[random.usize(..2)][4 * random.usize(..110)..][..4]
                    .copy_from_slice(&word.to_le_bytes());
            }
            let (_, stats) = compute_verified_diff(&pair[0], &pair[1], Format::Native);
            predicted_count += stats.transforms.executables;
        }
        assert!(
            (1..50).contains(&predicted_count),
            "{container:?}: {predicted_count}"
        );
    }
}

#[test]
fn a_wrong_old_executable_is_rejected() {
    let [mut old, new] = Program::new(Container::Elf, Processor::X86, 1).build_pair();
    let (delta, _) = compute_verified_diff(&old, &new, Format::Native);
    old[5000] ^= 1;
    let error = apply_delta(&old, &delta).unwrap_err();
    assert!(
        matches!(error.kind(), rollsync::ErrorKind::WrongOldFile),
        "{error}"
    );
}

/// The delta has a region of each kind and copies the whole result, so its digest pins every
/// predicted byte.
#[test]
fn the_golden_delta_applies() {
    let [old, delta] = ["old", "delta"].map(|extension| {
        std::fs::read(get_fixture_path(&format!("v2/executables.{extension}"))).unwrap()
    });
    let mut new = Vec::new();
    let stats = rollsync::patch(&old, &delta, &mut new, &Default::default()).unwrap();
    assert_eq!(stats.transforms.executables, 2);
    assert_eq!(new.len(), old.len());
    assert!(new != old);
}

#[test]
fn truncated_predictions_are_reported_as_damage() {
    let section = read_golden_section();
    patch_with_section(&section).unwrap();
    for len in (1..section.len()).step_by(7) {
        let error = patch_with_section(&section[..len]).unwrap_err();
        assert!(
            matches!(error.kind(), rollsync::ErrorKind::Damaged { .. }),
            "{len}: {error}"
        );
    }
}
