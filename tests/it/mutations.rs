//! Runs every parser's harness on seeded mutations of valid inputs. `.ci/fuzz` runs many more.

use fastrand::Rng;

use crate::parsers::{PARSERS, Parser};

const MUTATION_COUNT: usize = 300;

fn mutate_seed(seed: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = seed.to_vec();
    for _ in 0..rng.usize(1..=2) {
        let offset = rng.usize(..bytes.len());
        let range = offset..bytes.len().min(offset + rng.usize(1..9));
        let replacement = match rng.usize(..6) {
            0 if range.len() < bytes.len() => Vec::new(),
            1 => bytes[range.clone()].repeat(2),
            2 => vec![[0, 0x7f, 0xff, b'9', b'"', b'\n'][rng.usize(..6)]; range.len()],
            3 => vec![seed[rng.usize(..seed.len())]],
            _ => [
                &[bytes[offset] ^ 1 << rng.u8(..8)],
                &bytes[range.clone()][1..],
            ]
            .concat(),
        };
        bytes.splice(range, replacement);
    }
    bytes
}

fn check_parser(Parser { name, seeds, run }: &Parser) {
    let seeds = seeds();
    let rng = &mut Rng::with_seed(1);
    assert!(seeds.iter().any(|seed| run(seed)), "{name} accepts no seed");
    let mut accepted_count = 0;
    for seed in seeds.iter().cycle().take(MUTATION_COUNT) {
        let input = mutate_seed(seed, rng);
        let result = std::panic::catch_unwind(|| run(&input));
        accepted_count +=
            usize::from(result.unwrap_or_else(|_| panic!("{name}: b\"{}\"", input.escape_ascii())));
    }
    assert!(
        (1..MUTATION_COUNT).contains(&accepted_count),
        "{name} accepts {accepted_count} of {MUTATION_COUNT} mutations"
    );
}

#[test]
fn no_parser_panics_on_mutated_input() {
    std::thread::scope(|scope| {
        for parser in &PARSERS {
            scope.spawn(|| check_parser(parser));
        }
    });
}
