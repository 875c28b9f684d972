//! Parses `s3://bucket/prefix?endpoint=URL&region=REGION&addressing=STYLE`.

use std::fmt;
use std::io;

use rusty_s3::{Bucket, UrlStyle};

use crate::mirror::backend::location::split_settings;
use crate::mirror::backend::object::is_valid_name;
use crate::mirror::backend::s3_access::S3Access;

/// A location, completed with the defaults of an [`S3Access`].
pub(in crate::mirror::backend) struct S3Location {
    /// `s3://bucket/prefix`, as it was given.
    path: String,
    endpoint: String,
    addressing: Option<String>,
    pub(super) bucket: Bucket,
    /// The prefix of all object keys. It is empty, or ends with a slash.
    pub(super) prefix: String,
}

impl S3Location {
    pub(in crate::mirror::backend) fn parse(location: &str, access: &S3Access) -> io::Result<Self> {
        let (path, settings) = split_settings(location);
        let (bucket_name, prefix) = parse_path(path)
            .ok_or_else(|| io::Error::other(format!("invalid S3 location {path:?}: expected s3://bucket/prefix, without . or .. segments")))?;
        let mut endpoint = access.endpoint.as_deref();
        let mut region = &*access.region;
        let mut addressing = None;
        for setting in settings.split_terminator('&') {
            match setting.split_once('=') {
                Some(("endpoint", value)) => endpoint = Some(value),
                Some(("region", value)) => region = value,
                Some(("addressing", value @ ("path" | "virtual"))) => addressing = Some(value),
                _ => {
                    return Err(io::Error::other(format!(
                        "invalid setting {setting:?}: expected endpoint=URL, region=REGION, addressing=path or addressing=virtual"
                    )));
                }
            }
        }
        if !is_valid_name(region) || region.contains('@') {
            return Err(io::Error::other(format!(
                "invalid region {region:?}: expected a name such as eu-west-1"
            )));
        }
        let amazon_endpoint = format!("https://s3.{region}.amazonaws.com");
        let endpoint = endpoint
            .or(is_amazon_key(&access.key).then_some(&amazon_endpoint))
            .ok_or_else(|| {
                io::Error::other(
                    "the location has no endpoint, and the access key was not issued by Amazon; append ?endpoint=URL to the location, or set AWS_ENDPOINT_URL",
                )
            })?;
        let style = match addressing {
            Some("virtual") => UrlStyle::VirtualHost,
            // A dot in a bucket's name would not match Amazon's certificate.
            None if endpoint == amazon_endpoint && !bucket_name.contains('.') => {
                UrlStyle::VirtualHost
            }
            _ => UrlStyle::Path,
        };
        // The endpoint is stored on every host, so it must not contain a password.
        if endpoint.contains(['@', '&', '?']) {
            return Err(io::Error::other("the endpoint must not contain @, & or ?"));
        }
        let make_endpoint_error = |cause: &dyn fmt::Display| {
            io::Error::other(format!(
                "invalid endpoint {endpoint}: expected a URL such as https://host:port that supports the addressing style: {cause}"
            ))
        };
        let url = endpoint
            .parse()
            .map_err(|cause| make_endpoint_error(&cause))?;
        Ok(Self {
            bucket: Bucket::new(url, style, bucket_name.to_owned(), region.to_owned())
                .map_err(|cause| make_endpoint_error(&cause))?,
            prefix,
            path: path.into(),
            endpoint: endpoint.into(),
            addressing: addressing.map(String::from),
        })
    }
}

impl fmt::Display for S3Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { path, endpoint, .. } = self;
        write!(
            formatter,
            "{path}?endpoint={endpoint}&region={}",
            self.bucket.region()
        )?;
        match &self.addressing {
            Some(addressing) => write!(formatter, "&addressing={addressing}"),
            None => Ok(()),
        }
    }
}

/// Returns the bucket's name and the key prefix, or `None` if `path` is invalid.
fn parse_path(path: &str) -> Option<(&str, String)> {
    let mut segments = path.strip_prefix("s3://")?.split('/');
    let bucket_name = segments.next().filter(|name| is_valid_name(name))?;
    let mut prefix = String::new();
    for segment in segments.filter(|segment| !segment.is_empty()) {
        if matches!(segment, "." | "..") {
            return None;
        }
        prefix.extend([segment, "/"]);
    }
    Some((bucket_name, prefix))
}

/// Returns true if `key` has the form of a long-term or a temporary AWS access key ID.
fn is_amazon_key(key: &str) -> bool {
    key.starts_with("AKIA") || key.starts_with("ASIA")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_location(location: &str, key: &str, endpoint: Option<&str>) -> io::Result<S3Location> {
        let access = S3Access {
            endpoint: endpoint.map(String::from),
            region: "eu-west-1".into(),
            key: key.into(),
            secret: "secret".into(),
            token: None,
        };
        S3Location::parse(location, &access)
    }

    fn get_base_url(location: &str, key: &str, endpoint: Option<&str>) -> String {
        let location = parse_location(location, key, endpoint).unwrap();
        location.bucket.base_url().to_string()
    }

    #[test]
    fn only_an_amazon_key_defaults_to_the_amazon_endpoint() {
        assert_eq!(
            get_base_url("s3://b/p", "AKIA0", None),
            "https://b.s3.eu-west-1.amazonaws.com/"
        );
        assert_eq!(
            get_base_url("s3://b.c/p?region=us-west-2", "ASIA0", None),
            "https://s3.us-west-2.amazonaws.com/b.c/"
        );
        let error = parse_location("s3://b/p", "minio", None).err().unwrap();
        assert!(error.to_string().contains("has no endpoint"));
    }

    #[test]
    fn settings_override_the_environment() {
        let location = "s3://b/p?endpoint=https://own.test";
        let default_endpoint = Some("https://other.test");
        assert_eq!(
            get_base_url(location, "AKIA0", default_endpoint),
            "https://own.test/b/"
        );
        assert_eq!(
            get_base_url(
                &format!("{location}&addressing=virtual"),
                "key",
                default_endpoint
            ),
            "https://b.own.test/"
        );
    }

    #[test]
    fn a_completed_location_is_independent_of_the_environment() {
        for (original, endpoint) in [
            ("s3://b/what?", None),
            ("s3://b?addressing=virtual", Some("http://own.test:9000/")),
        ] {
            let location = parse_location(original, "AKIA0", endpoint).unwrap();
            let text = location.to_string();
            let reparsed = parse_location(&text, "key", Some("https://other.test")).unwrap();
            assert_eq!(reparsed.bucket, location.bucket);
            assert_eq!(reparsed.prefix, location.prefix);
            assert_eq!(reparsed.to_string(), text);
        }
    }

    #[test]
    fn errors_name_the_invalid_setting() {
        for (settings, expected) in [
            ("style=path", "invalid setting \"style=path\""),
            ("addressing=dns", "invalid setting \"addressing=dns\""),
            ("region=a/b", "invalid region \"a/b\""),
            ("endpoint=own.test", "invalid endpoint own.test"),
            (
                "endpoint=https://user:password@own.test",
                "must not contain @",
            ),
            ("endpoint=http://127.0.0.1&addressing=virtual", "addressing"),
        ] {
            let error = parse_location(&format!("s3://b?{settings}"), "AKIA0", None).err();
            assert!(error.unwrap().to_string().contains(expected), "{settings}");
        }
    }
}
