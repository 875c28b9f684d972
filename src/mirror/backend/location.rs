//! The syntax of a host's location.

use crate::remote;

/// Returns true if `location` is a directory on this machine.
pub(in crate::mirror) fn is_local_location(location: &str) -> bool {
    remote::Host::split(location.as_ref()).is_none()
}

/// Splits an S3 location into its path and its `KEY=VALUE&...` settings. For any other location,
/// the settings are empty.
pub(in crate::mirror) fn split_settings(location: &str) -> (&str, &str) {
    location
        .rsplit_once('?')
        .filter(|(path, settings)| path.starts_with("s3://") && settings.contains('='))
        .unwrap_or((location, ""))
}
