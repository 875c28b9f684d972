//! Chooses the backend for a location.

use std::io;
use std::os::unix::ffi::OsStrExt;

use super::directory::DirectoryHost;
use super::host::{Host, Opener};
#[cfg(feature = "s3")]
use super::s3::{S3Host, S3Location};
use super::s3_access::S3Access;
use super::ssh::SshHost;
use crate::fs::DirectoryRef;
use crate::remote::{self, Shell};

/// The built-in [`Opener`], for local directories, `[user@]host:path` and `s3://bucket/prefix`.
#[derive(Clone, Default)]
pub struct Access {
    /// The remote shell for `[user@]host:path` locations.
    pub shell: Shell,
    /// The credentials for `s3://` locations.
    pub s3: Option<S3Access>,
}

impl Opener for Access {
    fn open(&self, location: &str) -> io::Result<Box<dyn Host>> {
        let Some((remote_host, path)) = remote::Host::split(location.as_ref()) else {
            let base = DirectoryRef::base(None);
            return Ok(Box::new(DirectoryHost::new(&base, location.as_bytes())));
        };
        match location.split_once("://") {
            None => {
                let host = SshHost::connect(&self.shell, &remote_host, path.as_bytes())?;
                Ok(Box::new(host))
            }
            #[cfg(feature = "s3")]
            Some(("s3", _)) => {
                let access = self.s3.as_ref().ok_or_else(|| {
                    io::Error::other("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY are not both set")
                })?;
                Ok(Box::new(S3Host::new(location, access)?))
            }
            Some((scheme, _)) => Err(io::Error::other(format!(
                "this build of rollsync does not support {scheme}:// locations"
            ))),
        }
    }

    #[cfg(feature = "s3")]
    fn complete_location(&self, location: &str) -> String {
        if let Some(access) = &self.s3
            && let Ok(s3_location) = S3Location::parse(location, access)
        {
            s3_location.to_string()
        } else {
            // If the location is invalid, `open` reports the reason.
            location.into()
        }
    }
}
