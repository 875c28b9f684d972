//! The interface of the plain and JSON output formats.

use rollsync::internal::lines::Sink;

/// Prints the results for one file.
pub trait Printer: Sink {
    /// Prints the file's number of selected lines or needle matches, for `-c`.
    fn print_count(&mut self, count: u64);
    /// Prints the file's name, for `-l` and `-L`.
    fn print_file_name(&mut self);
    /// Prints the pattern with the index `pattern`, for `--count-by-pattern` and `--missing`.
    fn print_pattern_count(&mut self, pattern: usize, count: u64);
}
