//! Regular CSV is parsed by column, and must give the result of the record parser.

use crate::window::runner::*;

/// Rows that the column parser must either read correctly or leave to the record parser.
const UNUSUAL_ROWS: [&str; 16] = [
    "1000500,a,",
    "1000500,null,NA",
    "1000500,-,-2.5",
    "1000500, padded,1",
    "1000500,padded ,1",
    "1000500,a,1 ",
    "1000500,=1+2,123456789012",
    "1000500,-x,+1",
    "100050000000,two words,1e3",
    "1970-01-12T13:55:00Z,a,1",
    "1000500,\"a,b\",1",
    "1000500,a,1,\n1000500,a",
    "1000500,a,1\r",
    ",,",
    "time,key,x",
    "soon,a,many",
];

#[test]
fn the_column_parser_matches_the_record_parser() {
    let mut rng = fastrand::Rng::with_seed(14);
    for unusual_row in UNUSUAL_ROWS {
        let generate_row = |time| format!("{time},k{},{}", rng.u16(..), rng.u16(..));
        let mut rows = Vec::from_iter((1_000_480..1_000_520).map(generate_row));
        rows.insert(rng.usize(1..rows.len()), unusual_row.into());
        let newline = if rng.bool() { "\n" } else { "\r\n" };
        let input = format!("time,key,x{newline}{}{newline}", rows.join(newline));
        let directory = create_input_directory(input);
        for arguments in ["roll --rows 3", "roll --last 5s --by key"] {
            let command =
                format!("rollsync window {arguments} --agg sum:x,distinct:key --skip-bad");
            // A condition selects the record parser. This one is true for every time.
            let expected = directory.run_checked(&format!("{command} --where time!=z rows 2>&1"));
            let actual = directory.run_checked(&format!("{command} rows 2>&1"));
            assert_eq!(actual, expected, "{unusual_row:?}");
        }
    }
}
