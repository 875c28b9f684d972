//! The headers and sections of executables, and the predictions in a delta.

use rollsync::{ErrorKind, PatchOptions};

use super::synthetic_executable::{Container, Processor, Program};
use super::{Parser, join_parts, split_fields};
use crate::container::{decode_section, encode_section};

const GOLDEN_OLD: &[u8] = include_bytes!("../../../fixtures/v2/executables.old");
const GOLDEN_DELTA: &[u8] = include_bytes!("../../../fixtures/v2/executables.delta");

/// The input is an old and a new file. It is accepted if their delta has a prediction.
pub const EXECUTABLE: Parser = Parser {
    name: "executable",
    seeds: || {
        let containers = [
            Container::Elf,
            Container::GoElf,
            Container::Pe,
            Container::MachO,
        ];
        let programs = containers.into_iter().flat_map(|container| {
            [Processor::X86, Processor::Aarch64].map(|processor| Program {
                function_count: 20,
                ..Program::new(container, processor, 1)
            })
        });
        programs
            .map(|program| join_parts(&program.build_pair()))
            .collect()
    },
    run: |input| {
        let [old, new] = split_fields(input);
        let mut delta = Vec::new();
        let stats = rollsync::diff(old, new, &mut delta, &Default::default()).unwrap();
        let mut rebuilt = Vec::new();
        rollsync::patch(old, &delta, &mut rebuilt, &Default::default()).unwrap();
        assert!(rebuilt == new);
        stats.transforms.executables == 1
    },
};

/// The input replaces the section of the golden delta. It is accepted if it is applied.
pub const PREDICTIONS: Parser = Parser {
    name: "predictions",
    seeds: || vec![read_golden_section()],
    run: |input| {
        patch_with_section(input).map_or_else(
            |error| matches!(error.kind(), ErrorKind::WrongOldFile),
            |()| true,
        )
    },
};

pub fn read_golden_section() -> Vec<u8> {
    decode_section(GOLDEN_DELTA).1
}

/// Applies the golden delta, with its section replaced.
pub fn patch_with_section(section: &[u8]) -> rollsync::Result<()> {
    let (kind, _, inner_delta) = decode_section(GOLDEN_DELTA);
    let delta = encode_section(kind, section, inner_delta);
    let options = PatchOptions::default().max_size(1 << 20);
    rollsync::patch(GOLDEN_OLD, &delta, &mut Vec::new(), &options).map(drop)
}
