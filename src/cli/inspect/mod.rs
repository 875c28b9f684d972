//! `rollsync inspect`.

mod change_map;
mod printer;
mod tree_entries;

use std::io::BufWriter;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use rollsync::internal::{AnyInspection, ChangeMap, inspect_any_file};
use rollsync::{Error, ErrorKind, Input, Inspection};

use super::common::GlobalOptions;
use super::report::Report;
use super::{failure, files, stdio};
use printer::Printer;

#[derive(Args)]
#[command(before_help = "\
Examples:
  rollsync inspect new.delta
  rollsync inspect --ops --json new.delta")]
pub struct Arguments {
    /// The signature or delta to describe, or - for standard input
    file: PathBuf,
    /// List the operations of a delta
    #[arg(long)]
    ops: bool,
    /// List every path that the delta of a directory changes, not only the 20 most costly
    #[arg(long)]
    all: bool,
}

pub fn run(arguments: &Arguments, common: &GlobalOptions) -> Result<()> {
    let input = files::create_input(&arguments.file)?;
    failure::ignore_broken_pipe(print_inspection(input, arguments, common))
}

fn print_inspection(input: Input, arguments: &Arguments, common: &GlobalOptions) -> Result<()> {
    let wrap_write_error = |error| Error::at(Path::new(files::STDOUT_NAME), ErrorKind::Io(error));
    let mut printer = Printer::new(BufWriter::new(stdio::stdout()), common.json);
    let mut change_map = ChangeMap::default();
    let inspection = inspect_any_file(input, |offset, op| {
        change_map.add_op(op);
        if arguments.ops {
            printer.print_op(offset, op).map_err(wrap_write_error)?;
        }
        Ok(())
    })?;
    if arguments.ops
        && !matches!(
            inspection,
            AnyInspection::File(Inspection::Signature { .. })
        )
    {
        printer.finish_op_list().map_err(wrap_write_error)?;
    }
    let report = match &inspection {
        AnyInspection::File(inspection) => build_report(inspection, &change_map),
        AnyInspection::Tree(tree) => {
            let report = Report::default()
                .with("kind", "tree delta")
                .with_tree_delta(&tree.stats, tree.manifest_len, tree.changes);
            if common.json {
                report.with("entries", tree_entries::to_json(&tree.entries))
            } else {
                report
            }
        }
    };
    printer.print_report(report).map_err(wrap_write_error)?;
    if let (AnyInspection::Tree(tree), false) = (&inspection, common.json) {
        let writer = BufWriter::new(stdio::stdout());
        tree_entries::write_table(writer, &tree.entries, arguments.all)
            .map_err(wrap_write_error)?;
    }
    Ok(())
}

fn build_report(inspection: &Inspection, change_map: &ChangeMap) -> Report {
    match inspection {
        Inspection::Signature { signature, len } => Report::default()
            .with("kind", "signature")
            .with_signature(signature, signature.old_len(), *len),
        Inspection::Delta {
            stats,
            old_len,
            digest,
        } => {
            let digest = digest.map(|digest| blake3::Hash::from(digest).to_string());
            Report::default()
                .with("kind", "delta")
                .with_delta(stats)
                .with("old_bytes", *old_len)
                .with("digest", digest)
                .with("map", change_map::render_map(change_map))
        }
    }
}
