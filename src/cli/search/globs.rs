//! The options `--include`, `--exclude` and `--exclude-dir`.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use globset::Glob;
use rollsync::internal::search::{GlobAction, GlobFilter, parse_glob};

const OPTIONS: [(&str, &str); 3] = [
    ("include", "Search only the files whose name matches GLOB"),
    (
        "exclude",
        "Skip the files whose name matches GLOB; the last matching --include or --exclude applies",
    ),
    (
        "exclude-dir",
        "Skip the directories whose name matches GLOB",
    ),
];

/// Implements `Args` manually, because the relative order of `--include` and `--exclude` matters.
pub struct GlobArguments(pub GlobFilter);

impl Args for GlobArguments {
    fn augment_args(command: Command) -> Command {
        command.args(OPTIONS.map(|(name, help)| {
            Arg::new(name)
                .long(name)
                .value_name("GLOB")
                .action(ArgAction::Append)
                .value_parser(parse_glob)
                .help(help)
                .help_heading("Files")
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for GlobArguments {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let get_globs = |name| matches.get_many::<Glob>(name).into_iter().flatten();
        let get_indexed_rules = |name, action| {
            let indices = matches.indices_of(name).into_iter().flatten();
            indices.zip(get_globs(name).map(move |glob| (action, glob)))
        };
        let mut indexed_rules: Vec<_> = get_indexed_rules("include", GlobAction::Include)
            .chain(get_indexed_rules("exclude", GlobAction::Exclude))
            .collect();
        indexed_rules.sort_by_key(|&(index, _)| index);
        let file_rules = indexed_rules.into_iter().map(|(_, rule)| rule);
        GlobFilter::new(file_rules, get_globs("exclude-dir"))
            .map(Self)
            .map_err(|cause| clap::Error::raw(clap::error::ErrorKind::InvalidValue, cause))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
