//! The global patterns that the rule `-C` stands for.

use std::borrow::Cow;
use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::parser::{RuleParser, refuse_file};
use super::rule::{CVS_FILE_NAME, FileSyntax, Rule, RuleFlags};

const DEFAULT_PATTERNS: &[u8] = b"RCS SCCS CVS CVS.adm RCSLOG cvslog.* tags TAGS .make.state \
    .nse_depinfo *~ #* .#* ,* _$* *$ *.old *.bak *.BAK *.orig *.rej .del-* *.a *.olb *.o *.obj \
    *.so *.exe *.Z *.elc *.ln core .svn/ .git/ .hg/ .bzr/";

/// How the global patterns are built.
#[derive(Clone, Copy)]
pub(in crate::sync) struct CvsSources {
    /// Whether `$HOME/.cvsignore` is read.
    pub(in crate::sync) reads_home_file: bool,
    /// Whether the default patterns are perishable, which rsync's protocol 29 cannot express.
    pub(in crate::sync) has_perishable_defaults: bool,
}

impl CvsSources {
    pub(in crate::sync) const ALL: Self = Self {
        reads_home_file: true,
        has_perishable_defaults: true,
    };
    pub(in crate::sync) const WITHOUT_FILES: Self = Self {
        reads_home_file: false,
        ..Self::ALL
    };
}

/// Replaces each rule `-C` in `rules` with this host's global patterns.
pub(in crate::sync) fn expand_cvs_rules<'r>(
    rules: impl IntoIterator<Item = Cow<'r, Rule>>,
    sources: CvsSources,
) -> Vec<Cow<'r, Rule>> {
    let mut expanded_rules = Vec::new();
    let mut seen_flags = Vec::new();
    for rule in rules {
        if !rule.is_cvs_list() {
            expanded_rules.push(rule);
        // A repetition could never match, and would multiply the number of rules.
        } else if !seen_flags.contains(&rule.flags) {
            seen_flags.push(rule.flags);
            expanded_rules.extend(
                load_patterns(rule.flags, sources)
                    .into_iter()
                    .map(Cow::Owned),
            );
        }
    }
    expanded_rules
}

/// Returns the defaults, and then the patterns of `$HOME/.cvsignore` and `$CVSIGNORE`, with
/// `flags`. As in rsync, a file that cannot be read is skipped.
fn load_patterns(flags: RuleFlags, sources: CvsSources) -> Vec<Rule> {
    let mut rules = Vec::new();
    let mut parser = RuleParser::new(&mut rules, false, &refuse_file);
    let mut default_flags = flags;
    if sources.has_perishable_defaults {
        default_flags |= RuleFlags::PERISHABLE;
    }
    let home_file = env::var_os("HOME")
        .filter(|_| sources.reads_home_file)
        .and_then(|home| File::open(Path::new(&home).join(OsStr::from_bytes(CVS_FILE_NAME))).ok());
    let variable = env::var_os("CVSIGNORE").unwrap_or_default();
    let results = [
        parser.parse_words(DEFAULT_PATTERNS, default_flags, FileSyntax::CVS),
        home_file.map_or(Ok(()), |file| {
            parser.parse_file(file, flags, FileSyntax::CVS)
        }),
        parser.parse_words(variable.as_bytes(), flags, FileSyntax::CVS),
    ];
    for message in results.into_iter().filter_map(Result::err) {
        log::warn!("$HOME/.cvsignore or $CVSIGNORE is only partly applied: {message}");
    }
    rules
}
