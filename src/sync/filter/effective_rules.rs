//! The rules that a set of options amounts to, and those of them that a peer needs.

use std::borrow::Cow;
use std::os::unix::ffi::OsStrExt;

use crate::printable::Printable;
use crate::sync::error::{Cause, Error};
use crate::sync::options::Options;
use crate::sync::rules::{CvsSources, Rule, RuleFlags, encode_rule, expand_cvs_rules};

/// The first version of rsync's protocol that has the modifier `p`.
const FIRST_PERISHABLE_VERSION: u8 = 30;

/// Returns the explicit rules, the implied rules and, with `includes_cvs`, those of the option `-C`.
pub(super) fn list_rules(
    options: &Options,
    includes_cvs: bool,
) -> impl Iterator<Item = Cow<'_, Rule>> {
    let mut appended_rules = build_implied_rules(options);
    if includes_cvs {
        appended_rules.extend(Rule::build_cvs_rules());
    }
    let explicit_rules = options.rules.list.iter().map(Cow::Borrowed);
    explicit_rules.chain(appended_rules.into_iter().map(Cow::Owned))
}

/// Returns the rules that protect a relative `--partial-dir`, and backups beside their files.
fn build_implied_rules(options: &Options) -> Vec<Rule> {
    let mut rules = Vec::new();
    if let Some(directory) = &options.partial_directory
        && !directory.as_bytes().starts_with(b"/")
    {
        let pattern = [directory.as_bytes(), b"/"].concat();
        let flags = RuleFlags::PERISHABLE | RuleFlags::BOTH_SIDES;
        rules.push(Rule::from_pattern(pattern, flags));
    }
    if let Some(backup) = &options.backup
        && backup.directory.is_none()
        && !options.delete_excluded
    {
        let pattern = [b"*", backup.suffix.as_bytes()].concat();
        rules.push(Rule::from_pattern(pattern, RuleFlags::RECEIVER));
    }
    rules
}

/// Replaces the option `-C` and each rule `-C` with this host's patterns, so that a peer applies
/// the same ones.
pub(in crate::sync) fn resolve_cvs_rules(options: &mut Options, sources: CvsSources) {
    let mut rules = std::mem::take(&mut options.rules.list);
    if std::mem::take(&mut options.cvs_exclude) {
        rules.extend(Rule::build_cvs_rules());
    }
    let rules = expand_cvs_rules(rules.into_iter().map(Cow::Owned), sources);
    options.rules.list = rules.into_iter().map(Cow::into_owned).collect();
}

/// Returns the rules that a client sends in rsync's protocol `version`: all except those that apply
/// only to its own side.
///
/// A sender sends its CVS patterns. For a receiver, the server uses its own.
pub(in crate::sync) fn encode_rsync_rules(
    options: &Options,
    is_sender: bool,
    version: u8,
) -> Result<Vec<Vec<u8>>, Error> {
    let has_perishable = version >= FIRST_PERISHABLE_VERSION;
    let rules = list_rules(options, options.cvs_exclude && is_sender);
    let rules = if is_sender {
        let sources = CvsSources {
            has_perishable_defaults: has_perishable,
            ..CvsSources::ALL
        };
        expand_cvs_rules(rules, sources)
    } else {
        rules.collect()
    };
    let own_side = if is_sender {
        RuleFlags::SENDER
    } else {
        RuleFlags::RECEIVER
    };
    let mut omitted_flags = RuleFlags::empty();
    omitted_flags.set(RuleFlags::PERISHABLE, !has_perishable);
    let is_for_peer = |rule: &Rule| get_sides(rule, options) != own_side;
    // A receiver would protect more than the user asked for. An implied rule may do that.
    if is_sender
        && let Some(rule) = options
            .rules
            .list
            .iter()
            .find(|rule| is_for_peer(rule) && rule.flags.intersects(omitted_flags))
    {
        let message = format!(
            "filter rule \"{}\": the modifier p requires protocol {FIRST_PERISHABLE_VERSION}, but \
             the session uses {version}",
            Printable(&encode_rule(rule, RuleFlags::empty()))
        );
        return Err(Error::new(Cause::Usage, message));
    }
    let peer_rules = rules.iter().filter(|rule| is_for_peer(rule));
    Ok(peer_rules
        .map(|rule| encode_rule(rule, omitted_flags))
        .collect())
}

/// Returns the sides on which `rule` has an effect.
fn get_sides(rule: &Rule, options: &Options) -> RuleFlags {
    let sides = rule.flags & RuleFlags::BOTH_SIDES;
    if !sides.is_empty() {
        sides
    } else if options.delete_excluded && (rule.dir_merge.is_none() || rule.merges_only_patterns()) {
        RuleFlags::SENDER
    } else {
        RuleFlags::BOTH_SIDES
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sync::rules::Rules;

    fn create_options(rules: &[&str]) -> Options {
        let mut options = Options::default();
        for rule in rules {
            options.rules.filter(rule.as_ref()).unwrap();
        }
        options
    }

    fn encode(options: &Options, is_sender: bool, version: u8) -> Vec<String> {
        let rules = encode_rsync_rules(options, is_sender, version).unwrap();
        rules
            .into_iter()
            .map(|rule| String::from_utf8(rule).unwrap())
            .collect()
    }

    #[test]
    fn rules_for_the_own_side_are_not_sent() {
        let mut options = create_options(&["- a", "H b", "R c", "-sr d", ": e", ":- f"]);
        assert_eq!(
            encode(&options, true, 32),
            ["- a", "+r c", "-sr d", ": e", ":- f"]
        );
        assert_eq!(
            encode(&options, false, 32),
            ["- a", "-s b", "-sr d", ": e", ":- f"]
        );
        options.delete_excluded = true;
        assert_eq!(encode(&options, true, 32), ["+r c", "-sr d", ": e"]);
    }

    #[test]
    fn protocol_29_has_no_perishable_rules() {
        let options = create_options(&["-p a"]);
        assert_eq!(encode(&options, true, 30), ["-p a"]);
        assert_eq!(encode(&options, false, 29), ["- a"]);
        assert!(encode_rsync_rules(&options, true, 29).is_err());
    }

    #[test]
    fn only_a_sender_expands_cvs_rules() {
        let mut options = create_options(&[]);
        options.cvs_exclude = true;
        assert_eq!(encode(&options, true, 32)[..2], [":C .cvsignore", "-p RCS"]);
        assert_eq!(encode(&options, true, 29)[1], "- RCS");
        assert!(encode(&options, false, 32).is_empty());
        assert_eq!(encode(&create_options(&["-C"]), false, 32), ["-C "]);
    }

    #[test]
    fn received_rules_round_trip() {
        let rules = ["-/!xp  a_b/", ":nw+s c", ":C d", "+ !"];
        let mut options = Options::default();
        for rule in rules {
            options.rules.add_rsync_rule(rule.as_bytes(), 32).unwrap();
        }
        assert_eq!(encode(&options, false, 32), rules);
    }

    #[test]
    fn received_rule_cannot_read_a_file() {
        for rule in [". /dev/null", "merge -", ".C", "- a\0b"] {
            assert!(
                Rules::default()
                    .add_rsync_rule(rule.as_bytes(), 32)
                    .is_err(),
                "{rule}"
            );
        }
    }
}
