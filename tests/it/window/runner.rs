//! Runs `rollsync window` on an input file.

use crate::support::*;

/// A test directory with the file `rows`, which contains `input`.
pub fn create_input_directory(input: impl AsRef<[u8]>) -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write("rows", input.as_ref());
    directory
}

/// The output of `rollsync window ARGUMENTS` on a file that contains `input`.
#[track_caller]
pub fn run_window(arguments: &str, input: impl AsRef<[u8]>) -> String {
    create_input_directory(input).run_checked(&format!("rollsync window {arguments} rows"))
}

/// Asserts that `rollsync window ARGUMENTS` on `input` exits with 1 and prints `message`.
#[track_caller]
pub fn assert_rejected(arguments: &str, input: &str, message: &str) {
    create_input_directory(input).assert_fails(
        &format!("rollsync window {arguments} rows"),
        1,
        message,
    );
}

/// The last cell of each data row of the CSV `output`.
pub fn get_last_column(output: &str) -> Vec<&str> {
    let rows = output.lines().skip(1);
    rows.map(|row| row.rsplit(',').next().unwrap()).collect()
}

/// A table with the single column `time`.
pub fn format_time_column(times: impl IntoIterator<Item = i64>) -> String {
    let rows = times.into_iter().map(|time| format!("{time}\n"));
    format!("time\n{}", String::from_iter(rows))
}
