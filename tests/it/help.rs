//! Help texts, shell completions and the manual page.

use crate::support::*;

/// Returns `command` and each of its subcommands, recursively, with its help text.
fn collect_help_texts(directory: &TestDirectory, command: &str) -> Vec<(String, String)> {
    let help = directory.run_checked(&format!("{command} --help"));
    let command_lines = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = command_lines
        .take_while(|line| !line.is_empty())
        .flat_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name));
    let mut help_texts: Vec<_> = names
        .flat_map(|name| collect_help_texts(directory, &format!("{command} {name}")))
        .collect();
    help_texts.push((command.into(), help));
    help_texts
}

#[test]
fn every_help_text_starts_with_examples_of_its_command() {
    let help_texts = collect_help_texts(&TestDirectory::new(), "rollsync");
    assert!(
        help_texts
            .iter()
            .any(|(command, _)| command == "rollsync window hop")
    );
    for (command, help) in help_texts {
        let (first_paragraph, _) = help.split_once("\n\n").unwrap();
        assert!(
            first_paragraph.starts_with("Examples") && first_paragraph.contains(&command),
            "{command}: {first_paragraph}"
        );
    }
}

#[test]
fn manual_page_lists_every_command_and_option() {
    let directory = TestDirectory::new();
    let page = directory.run_checked("rollsync man").replace(r"\-", "-");
    assert_eq!(page.matches("\n.TH rollsync 1").count(), 1);
    for (command, help) in collect_help_texts(&directory, "rollsync") {
        let heading = format!("\n.SH \"{}\"\n", command.to_uppercase());
        let section = match command.as_str() {
            "rollsync" => &page,
            _ => page
                .split(&heading)
                .nth(1)
                .expect(&command)
                .split("\n.SH ")
                .next()
                .unwrap(),
        };
        let (command_help, _) = help.split_once("General options:").unwrap();
        let lines = command_help
            .lines()
            .filter(|line| line.starts_with("  -") || line.starts_with("      --"));
        for option in lines.flat_map(|line| {
            line.split([' ', '[', '.'])
                .find(|word| word.starts_with("--"))
        }) {
            assert!(section.contains(option), "{command} {option}");
        }
    }
}

#[test]
fn bash_completes_commands_and_options() {
    let get_completions = |line: &str| {
        TestDirectory::new().run_checked(&format!(
            r#"set +e; source <(rollsync completions bash); COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
               _rollsync rollsync "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        ))
    };
    assert_eq!(get_completions("rollsync sig"), "signature\n");
    assert_eq!(get_completions("rollsync window hop --ev"), "--every\n");
}

#[test]
fn completion_scripts_exist_for_other_shells() {
    let directory = TestDirectory::new();
    for shell in ["zsh", "fish", "elvish", "PowerShell"] {
        let script = directory.run_checked(&format!("rollsync completions {shell}"));
        assert!(script.contains("link-dest"), "{shell}");
    }
    directory.assert_fails("rollsync completions csh", 2, "possible values: bash");
}

#[test]
fn closed_pipe_is_ignored_and_a_full_disk_is_an_error() {
    let directory = TestDirectory::new();
    for command in ["rollsync man", "rollsync completions zsh"] {
        assert!(
            directory
                .run(&format!("{command} | true"))
                .stderr
                .is_empty()
        );
        directory.assert_fails(
            &format!("{command} >/dev/full"),
            1,
            "standard output: No space left",
        );
    }
}
