//! Writes a rule in the short syntax that rsync's protocol uses.

use super::rule::{Prefixes, Rule, RuleFlags};

const FLAG_MODIFIERS: [(RuleFlags, u8); 6] = [
    (RuleFlags::ABSOLUTE, b'/'),
    (RuleFlags::NEGATED, b'!'),
    (RuleFlags::XATTR, b'x'),
    (RuleFlags::SENDER, b's'),
    (RuleFlags::RECEIVER, b'r'),
    (RuleFlags::PERISHABLE, b'p'),
];

/// Returns the text that parses to `rule`, without the modifiers of `omitted_flags`.
pub(in crate::sync) fn encode_rule(rule: &Rule, omitted_flags: RuleFlags) -> Vec<u8> {
    let flags = rule.flags - omitted_flags;
    let sign = if flags.contains(RuleFlags::INCLUDE) {
        b'+'
    } else {
        b'-'
    };
    let mut text = match rule.dir_merge {
        None if rule.is_cvs_list() => vec![sign, b'C'],
        None => vec![sign],
        Some(syntax) if syntax.prefixes == Prefixes::OnlyClear => b":C".to_vec(),
        Some(syntax) => {
            let mut text = vec![b':'];
            text.extend(syntax.is_not_inherited.then_some(b'n'));
            text.extend(syntax.splits_words.then_some(b'w'));
            text.extend((syntax.prefixes == Prefixes::None).then_some(sign));
            text
        }
    };
    for (flag, modifier) in FLAG_MODIFIERS {
        text.extend(flags.contains(flag).then_some(modifier));
    }
    text.push(b' ');
    text.extend(&rule.text);
    text
}
