//! The settings for reaching hosts, from flags and environment variables.

use rollsync::mirror::{Access, S3Access};

use super::arguments::Arguments;
use crate::cli::process;

const DEFAULT_S3_REGION: &str = "us-east-1";

pub fn build_access(arguments: &Arguments) -> Access {
    let mut access = Access {
        s3: read_s3_access(),
        ..Access::default()
    };
    if let Some(command) = arguments.rsh.clone().or_else(process::get_remote_shell) {
        access.shell.command = command;
    }
    if let Some(program) = &arguments.remote_path {
        access.shell.program.clone_from(program);
    }
    access
}

fn read_s3_access() -> Option<S3Access> {
    Some(S3Access {
        key: read_variable(&["AWS_ACCESS_KEY_ID"])?,
        secret: read_variable(&["AWS_SECRET_ACCESS_KEY"])?,
        token: read_variable(&["AWS_SESSION_TOKEN"]),
        endpoint: read_variable(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"]),
        region: read_variable(&["AWS_REGION", "AWS_DEFAULT_REGION"])
            .unwrap_or(DEFAULT_S3_REGION.into()),
    })
}

/// The value of the first environment variable in `names` that is set and not empty.
fn read_variable(names: &[&str]) -> Option<String> {
    names
        .iter()
        .find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}
