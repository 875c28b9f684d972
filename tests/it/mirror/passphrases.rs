//! How the command line obtains a passphrase.

use super::run_script_in;
use crate::support::{TestDirectory, is_installed};

/// Runs `body` with an encrypted store, whose passphrase is `café au lait`.
#[track_caller]
fn run_with_encrypted_store(body: &str) {
    let setup = "ROLLSYNC_PASSPHRASE='café au lait' mirror init a=a b=b";
    run_script_in(&TestDirectory::in_memory(), &format!("{setup}\n{body}"));
}

#[test]
fn wrong_empty_or_missing_passphrase_is_an_error() {
    run_with_encrypted_store(
        r#"echo 1 >f; : >empty; printf 'café\nau lait\n' >lines; cp -a a before
           assert_fails 1 'set ROLLSYNC_PASSPHRASE or use --passphrase-file' mirror push f f
           ROLLSYNC_PASSPHRASE='café au lait ' assert_fails 1 'the passphrase is wrong' mirror push f f
           ROLLSYNC_PASSPHRASE= assert_fails 1 'ROLLSYNC_PASSPHRASE: the passphrase is empty' mirror push f f
           assert_fails 1 'empty: the passphrase is empty' mirror --passphrase-file empty push f f
           assert_fails 1 'lines: .*must have one line' mirror --passphrase-file lines push f f
           assert_fails 1 'absent: No such file' mirror --passphrase-file absent push f f
           sed /encrypted/d mirrors.toml >plain.toml
           assert_fails 1 'encryption differs' mirror --config plain.toml push f f
           diff -r before a
           ROLLSYNC_PASSPHRASE= assert_fails 1 'is empty' mirror --config new.toml init x=x y=y
           assert_fails 1 'set ROLLSYNC_PASSPHRASE' mirror --config new.toml init --encrypt x=x y=y
           test ! -e new.toml; test ! -e x/layout/current"#,
    );
}

#[test]
fn passphrase_file_is_read_as_editors_save_it() {
    run_with_encrypted_store(
        r#"printf 'café au lait' >no-newline
           printf '\xef\xbb\xbfcafé au lait\r\n\r\n' >bom-crlf
           printf '\xef\xbb\xbfcafé au lait\r\n' | iconv -f UTF-8 -t UTF-16LE >utf-16le
           printf '\xef\xbb\xbfcafé au lait\n' | iconv -f UTF-8 -t UTF-16BE >utf-16be
           printf 'cafe\xcc\x81 au lait\n' >decomposed
           for file in no-newline bom-crlf utf-16le utf-16be decomposed; do
             ROLLSYNC_PASSPHRASE=ignored mirror --passphrase-file $file verify
           done"#,
    );
}

/// Runs the command in its arguments on a pseudoterminal, and answers each prompt with the next word
/// of `$ANSWERS`. It prints the terminal's output.
const TERMINAL_SCRIPT: &str = r#"
import os, pty, sys, termios, time
pid, terminal = pty.fork()
if pid == 0:
    os.execvp(sys.argv[1], sys.argv[1:])
output = b""
try:
    for answer in os.environ["ANSWERS"].split():
        start = len(output)
        while not output[start:].endswith(b": "):
            output += os.read(terminal, 1000)
        while termios.tcgetattr(terminal)[3] & termios.ECHO:
            time.sleep(0.01)
        os.write(terminal, answer.encode() + b"\n")
    while chunk := os.read(terminal, 1000):
        output += chunk
except OSError:
    pass  # The command has closed the terminal.
sys.stdout.buffer.write(output)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
"#;

#[test]
fn terminal_prompts_without_echo() {
    if !is_installed("python3") {
        return;
    }
    let directory = TestDirectory::in_memory();
    directory.write("terminal.py", TERMINAL_SCRIPT.as_bytes());
    run_script_in(
        &directory,
        r#"run_on_terminal() { ANSWERS=$1 timeout 60 python3 terminal.py rollsync mirror "${@:2}"; }
           assert_fails 1 'the two passphrases differ' run_on_terminal 'hunter2 hunter3' init --encrypt a=a b=b
           test ! -e mirrors.toml
           run_on_terminal 'hunter2 hunter2' init --encrypt a=a b=b >output
           run_on_terminal 'hunter2 hunter3 hunter3' passphrase >>output
           grep -q 'New passphrase, again: ' output; assert_equal $(grep -c hunter output) 0
           assert_fails 1 'the passphrase is wrong' run_on_terminal hunter2 list
           ROLLSYNC_PASSPHRASE=hunter3 mirror verify"#,
    );
}

#[test]
fn no_command_uses_the_temporary_directory_or_passes_on_the_passphrase() {
    if !is_installed("strace") {
        return;
    }
    run_with_encrypted_store(
        r#"mkdir t scratch; generate_bytes 2M >t/large; seq 5000 >t/small
           export ROLLSYNC_PASSPHRASE='café au lait'
           TMPDIR=$PWD/scratch strace -f --seccomp-bpf -e trace=%file -o trace bash -ec '
             rollsync mirror push t t; echo more >>t/large; rollsync mirror push t t
             rollsync mirror push version /proc/version
             rollsync mirror push environment -- env
             rollsync mirror pull t out; rollsync mirror pull environment - >environment
             rollsync mirror diff t@1 t@2; rollsync mirror repair'
           grep -q t/large trace; assert_equal "$(grep scratch trace)" ''
           diff -r t out
           grep -q ^TMPDIR= environment; assert_equal "$(grep PASSPHRASE= environment)" ''"#,
    );
}
