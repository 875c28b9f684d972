//! Deltas between directory trees.

mod command_line;
mod interruption;
mod local_changes;
mod model;
mod round_trip;
mod untrusted;

use crate::support::TestDirectory;

/// Creates the trees `old` and `new`, which differ in every way, their `delta`, and `tree` as a copy
/// of `old`.
fn create_sample_pair() -> TestDirectory {
    let directory = TestDirectory::in_memory();
    directory.run_checked(
        "umask 022; mkdir -p old/{gone/deep,to_file,stays}; cd old
         seq 9000 > edited; seq 100 > deleted; seq 200 > first; seq 300 > second; seq 400 > chain
         echo same > stays/same; echo a > gone/deep/a; echo b > to_file/b; echo c > to_directory
         echo d > to_symlink; echo linked > joined; ln joined split; ln -s stays symlink
         cd ..; cp -a old new; cp -a old tree; cd new
         seq 2 9001 > edited; rm -r deleted gone to_* split symlink
         mv first temp; mv second first; mv chain second; mv temp chain
         echo file > to_file; mkdir to_directory symlink; echo e > to_directory/e; echo f > symlink/same
         ln -s edited to_symlink; cp joined split; ln edited twin; mkfifo pipe; echo new > added
         cd ..; rollsync diff old new delta",
    );
    directory
}
