//! Rebuilt executables, which are matched with their addresses masked.

use fastrand::Rng;

use super::build_script;
use crate::support::TestDirectory;

const FUNCTION_LEN: usize = 400;
/// Each function is a sequence of units: random bytes, and then a call.
const UNIT_LEN: usize = 40;
/// The protocol's placeholder, which a file may also contain.
const PLACEHOLDER: [u8; 4] = [0xf1, 0xd6, 0x9a, 0xce];

/// Returns the last eight bytes of a unit, whose call has `distance` from the unit's end.
type CallEncoder = fn(distance: i32) -> [[u8; 4]; 2];

fn encode_x86_call(distance: i32) -> [[u8; 4]; 2] {
    [[0x90, 0x90, 0x90, 0xe8], distance.to_le_bytes()]
}

fn encode_arm64_call(distance: i32) -> [[u8; 4]; 2] {
    let operand = (distance / 4 + 1).cast_unsigned() & 0x03ff_ffff;
    [0xd503_201f, 0x9400_0000 | operand].map(u32::to_le_bytes)
}

/// Links `function_count` seeded functions. With `is_rebuilt`, every 50th function has a new body
/// and is followed by padding, which changes nearly every call.
fn link_program(encode_call: CallEncoder, function_count: usize, is_rebuilt: bool) -> Vec<u8> {
    let get_offset =
        |index: usize| index * FUNCTION_LEN + usize::from(is_rebuilt) * (index / 50) * 12;
    let mut program = Vec::new();
    for index in 0..function_count {
        program.resize(get_offset(index), 0);
        let is_changed = is_rebuilt && index % 50 == 49;
        let mut random = Rng::with_seed(2 * index as u64 + u64::from(is_changed));
        for _ in 0..FUNCTION_LEN / UNIT_LEN {
            let mut body = [0; UNIT_LEN - 8];
            random.fill(&mut body);
            if random.u8(..50) == 0 {
                body[random.usize(..UNIT_LEN - 12)..][..4].copy_from_slice(&PLACEHOLDER);
            }
            let target = get_offset(random.usize(..function_count));
            let distance = target as i32 - (program.len() + UNIT_LEN) as i32;
            program.extend(body);
            program.extend(encode_call(distance).as_flattened());
        }
    }
    program
}

/// Runs `script` with the programs `old` and `a/new`, and their length in `$LEN`. Destinations go
/// into `b`, so that they have no equal sibling that could serve as their basis.
#[track_caller]
fn run_with_programs(encode_call: CallEncoder, function_count: usize, script: &str) {
    let directory = TestDirectory::new();
    directory.write("old", &link_program(encode_call, function_count, false));
    directory.write("new", &link_program(encode_call, function_count, true));
    directory.run_checked(&build_script(&format!(
        "LEN=$(wc -c <new); mkdir a b; mv new a\n{script}"
    )));
}

#[test]
fn moved_code_is_not_sent_again() {
    // A retry would send the whole file, so the limit also shows that the first attempt verified.
    let script = r#"cp old b/f
        (( $(measure_traffic -I a/new host:b/f) < LEN / 4 )); cmp a/new b/f; cp old b/f
        literal_len=$(sync -I --no-compress --stats --no-h host:a/new b/f | awk '/^Literal/ { print $3 }')
        (( literal_len > LEN / 50 && literal_len < LEN / 6 )); cmp a/new b/f"#;
    for encode_call in [encode_x86_call, encode_arm64_call] {
        // A bundle, and a large file.
        for function_count in [1000, 4000] {
            run_with_programs(encode_call, function_count, script);
        }
    }
}

#[test]
fn exact_and_masked_matches_combine_across_frames() {
    // The rate limit shortens the frames.
    run_with_programs(
        encode_x86_call,
        4000,
        r#"seq 50000 >data
           cat data old data >b/f; { cat data a/new; head -c 20000 /dev/zero; cat data; } >a/f
           (( $(measure_traffic --bwlimit=1000 a/f host:b/f) < LEN / 4 )); cmp a/f b/f"#,
    );
}

#[test]
fn code_is_updated_in_place_and_appended() {
    run_with_programs(
        encode_x86_call,
        4000,
        r#"cp old b/f; inode=$(stat -c %i b/f)
           sync -I --inplace a/new host:b/f; cmp a/new b/f; assert_equal $(stat -c %i b/f) $inode
           truncate -s 1100001 b/f; sync --append-verify a/new host:b/f; cmp a/new b/f"#,
    );
}
