//! The backend for a key prefix in an S3 bucket.

mod location;
mod response;
mod retry;

use std::io::{self, Read};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
pub(super) use location::S3Location;
use md5::{Digest, Md5};
use response::{ListingPage, check_status, parse_listing_page};
use retry::{MAX_TRANSPORT_ATTEMPTS, RequestError, RequestErrorKind, Retrier};
use rusty_s3::{Bucket, Credentials, S3Action};
use ureq::http::{Response, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, Proxy};

use super::host::Host;
use super::object::{Folder, Object, Span};
use super::s3_access::S3Access;
use crate::concurrency::map_ordered;

const SIGNATURE_LIFETIME: Duration = Duration::from_secs(3600);
/// Together with the delays between attempts, this fails an unresponsive host within a minute.
const IDLE_TIMEOUT: Duration = Duration::from_secs(55);
const MAX_CONCURRENT_REQUESTS: usize = 16;
const MAX_CONCURRENT_UPLOADS: usize = 8;
const MAX_PAGES: usize = 1 << 15;

pub(super) struct S3Host {
    bucket: Bucket,
    /// The prefix of all object keys. It is empty, or ends with a slash.
    prefix: String,
    credentials: Credentials,
    agent: Agent,
    retrier: Retrier,
}

impl S3Host {
    pub(super) fn new(location: &str, access: &S3Access) -> io::Result<Self> {
        Self::with_timeout(location, access, IDLE_TIMEOUT)
    }

    fn with_timeout(location: &str, access: &S3Access, timeout: Duration) -> io::Result<Self> {
        let S3Location { bucket, prefix, .. } = S3Location::parse(location, access)?;
        // Without TLS, a proxy would see the data, the signed URL and the session token.
        let proxy = Proxy::try_from_env().filter(|_| bucket.base_url().scheme() == "https");
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(proxy)
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_connections(2 * MAX_CONCURRENT_REQUESTS)
            .max_idle_connections_per_host(2 * MAX_CONCURRENT_REQUESTS)
            .timeout_connect(Some(timeout / MAX_TRANSPORT_ATTEMPTS))
            .timeout_per_read(Some(timeout))
            .timeout_per_write(Some(timeout));
        let S3Access { key, secret, .. } = access;
        Ok(Self {
            bucket,
            prefix,
            credentials: match &access.token {
                Some(token) => Credentials::new_with_token(key, secret, token),
                None => Credentials::new(key, secret),
            },
            agent: config.build().new_agent(),
            retrier: Retrier::default(),
        })
    }

    fn format_key(&self, folder: Folder, name: &str) -> String {
        format!("{}{}/{name}", self.prefix, folder.name())
    }

    /// Returns `None` if the object is missing, or does not contain the whole span.
    fn read_span(&self, folder: Folder, span: &Span) -> io::Result<Option<Vec<u8>>> {
        let key = self.format_key(folder, &span.name);
        let result = self
            .retrier
            .retry_request(|| self.request_range(&key, span));
        let bytes = ignore_not_found(result)?;
        Ok(bytes.filter(|bytes| bytes.len() as u64 == span.len()))
    }

    fn request_range(&self, key: &str, span: &Span) -> Result<Vec<u8>, RequestError> {
        let range = &span.range;
        let range_header = format!("bytes={}-{}", range.start, range.end.saturating_sub(1));
        let action = self.bucket.get_object(Some(&self.credentials), key);
        let request = self.agent.get(action.sign(SIGNATURE_LIFETIME).as_str());
        let response = check_status(request.header("range", &range_header).call()?)?;
        read_range_body(response, span).map_err(|cause| {
            let RequestError { kind, message } = ureq::Error::from(cause).into();
            let message = format!("a body ended early: {message}");
            RequestError { kind, message }
        })
    }

    fn request_listing_page(
        &self,
        prefix: &str,
        token: Option<&str>,
    ) -> Result<ListingPage, RequestError> {
        let mut action = self.bucket.list_objects_v2(Some(&self.credentials));
        action.with_prefix(prefix);
        if let Some(token) = token {
            action.with_continuation_token(token);
        }
        let request = self.agent.get(action.sign(SIGNATURE_LIFETIME).as_str());
        let text = check_status(request.call()?)?
            .into_body()
            .read_to_string()?;
        parse_listing_page(&text, prefix).map_err(|cause| RequestError {
            kind: RequestErrorKind::Transport,
            message: format!("the listing of {prefix} is invalid: {cause}"),
        })
    }

    fn delete_object(&self, key: &str) -> io::Result<()> {
        let result = self.retrier.retry_request(|| {
            let action = self.bucket.delete_object(Some(&self.credentials), key);
            let request = self.agent.delete(action.sign(SIGNATURE_LIFETIME).as_str());
            check_status(request.call()?)
        });
        ignore_not_found(result).map(drop)
    }
}

/// Reads the bytes of `span` from the response to a range request.
fn read_range_body(response: Response<Body>, span: &Span) -> io::Result<Vec<u8>> {
    // A service may ignore the range, and send the whole object.
    let is_partial = response.status() == StatusCode::PARTIAL_CONTENT;
    let skipped_len = if is_partial { 0 } else { span.range.start };
    let mut body = response.into_body().into_reader();
    io::copy(&mut body.by_ref().take(skipped_len), &mut io::sink())?;
    // The extra byte reaches the end of a partial body, which lets the connection be reused.
    let max_len = span.len() + u64::from(is_partial);
    let mut bytes = Vec::new();
    body.take(max_len).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Turns a `NotFound` error into `None`.
fn ignore_not_found<T>(result: Result<T, RequestError>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind == RequestErrorKind::NotFound => Ok(None),
        result => Ok(Some(result?)),
    }
}

impl Host for S3Host {
    /// Only checks that the bucket can be listed. The user creates it, and chooses its access
    /// policy.
    fn create(&self) -> io::Result<()> {
        self.list(Folder::Layout).map(drop)
    }

    fn list(&self, folder: Folder) -> io::Result<Vec<Object>> {
        let prefix = self.format_key(folder, "");
        let mut objects = Vec::new();
        let mut token = None::<String>;
        for _ in 0..MAX_PAGES {
            let page = self
                .retrier
                .retry_request(|| self.request_listing_page(&prefix, token.as_deref()))?;
            objects.extend(page.objects);
            match page.continuation_token {
                None => return Ok(objects),
                next_token if next_token == token => break,
                next_token => token = next_token,
            }
        }
        Err(io::Error::other(format!(
            "the listing of {prefix} has no end: it repeats a continuation token, or has more than {MAX_PAGES} pages"
        )))
    }

    fn read(&self, folder: Folder, spans: &[Span]) -> io::Result<Vec<Option<Vec<u8>>>> {
        let read_span = |index: usize| self.read_span(folder, &spans[index]);
        map_ordered(spans.len(), MAX_CONCURRENT_REQUESTS, read_span, |results| {
            results.collect()
        })
    }

    fn write(&self, folder: Folder, name: &str, parts: &[&[u8]]) -> io::Result<()> {
        let key = self.format_key(folder, name);
        let bytes = parts.concat();
        // `Content-MD5` is the only checksum that every service verifies. Object Lock requires a
        // checksum.
        let checksum = BASE64_STANDARD.encode(Md5::digest(&bytes));
        Ok(self.retrier.retry_request(|| {
            let mut action = self.bucket.put_object(Some(&self.credentials), &key);
            action.headers_mut().insert("content-md5", &checksum);
            let request = self.agent.put(action.sign(SIGNATURE_LIFETIME).as_str());
            check_status(request.header("content-md5", &checksum).send(&bytes[..])?).map(drop)
        })?)
    }

    fn delete(&self, folder: Folder, names: &[String]) -> io::Result<()> {
        let delete_object =
            |index: usize| self.delete_object(&self.format_key(folder, &names[index]));
        map_ordered(
            names.len(),
            MAX_CONCURRENT_REQUESTS,
            delete_object,
            |results| results.collect(),
        )
    }

    fn is_self_checking(&self) -> bool {
        true
    }

    fn max_concurrent_uploads(&self) -> usize {
        MAX_CONCURRENT_UPLOADS
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn only_the_first_request_to_an_unresponsive_service_waits() {
        // The kernel accepts connections, but the test never responds.
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let access = S3Access {
            endpoint: Some(format!("http://{}", listener.local_addr().unwrap())),
            region: "us-east-1".into(),
            key: "key".into(),
            secret: "secret".into(),
            token: None,
        };
        let host = S3Host::with_timeout("s3://bucket", &access, Duration::from_secs(2)).unwrap();
        for _ in 0..3 {
            let error = host.list(Folder::Packs).unwrap_err();
            assert!(error.to_string().contains("timeout"), "{error}");
        }
        listener.set_nonblocking(true).unwrap();
        assert_eq!(listener.incoming().map_while(Result::ok).count(), 1);
    }
}
