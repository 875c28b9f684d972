//! Calls the library's delta functions on slices. The benchmark executable runs in this mode when
//! its first argument is [`NAME`].

use std::fs::File;

use anyhow::{Result, bail};
use rollsync::Signature;

use crate::fast_rsync_peer::map_file;

pub const NAME: &str = "library";

/// Returns `None` unless the first argument is [`NAME`].
pub fn run_if_requested() -> Option<Result<()>> {
    let mut arguments = std::env::args().skip(1);
    (arguments.next()? == NAME).then(|| run_subcommand(&Vec::from_iter(arguments)))
}

fn run_subcommand(arguments: &[String]) -> Result<()> {
    let [subcommand, input_paths @ .., output_path] = arguments else {
        bail!("{NAME} requires a subcommand, its inputs and an output path")
    };
    let inputs = input_paths.iter().map(|path| map_file(path));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let output = File::create(output_path)?;
    match (subcommand.as_str(), &inputs[..]) {
        ("signature", [old]) => {
            rollsync::signature(&old[..], output, &Default::default())?;
        }
        ("delta", [signature, new]) => {
            let signature = Signature::read_from(&signature[..])?;
            rollsync::delta(&signature, &new[..], output, &Default::default())?;
        }
        ("patch", [old, delta]) => {
            rollsync::patch(&old[..], &delta[..], output, &Default::default())?;
        }
        _ => bail!("invalid arguments for {NAME}: {arguments:?}"),
    }
    Ok(())
}
