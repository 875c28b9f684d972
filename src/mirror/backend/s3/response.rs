//! Parses the XML of listings and errors. Namespaces are ignored, as they differ between services.

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use percent_encoding::percent_decode_str;
use roxmltree::{Document, Node};
use ureq::Body;
use ureq::http::Response;

use super::retry::{RequestError, RequestErrorKind};
use crate::mirror::backend::object::{Object, is_valid_name};

const MAX_ERROR_BODY_LEN: u64 = 1 << 16;

/// One response to `ListObjectsV2`.
pub(super) struct ListingPage {
    pub(super) objects: Vec<Object>,
    pub(super) continuation_token: Option<String>,
}

fn get_child_text<'a>(parent: Node<'a, '_>, name: &str) -> Option<&'a str> {
    let mut children = parent.children();
    children
        .find(|child| child.tag_name().name() == name)?
        .text()
}

/// Parses a listing, and returns the objects directly under `prefix`. A malformed entry is an error
/// and is not skipped, because an object that is missing from a listing is treated as absent.
pub(super) fn parse_listing_page(text: &str, prefix: &str) -> Result<ListingPage, String> {
    let document = Document::parse(text).map_err(|cause| cause.to_string())?;
    let root = document.root_element();
    if root.tag_name().name() != "ListBucketResult" {
        return Err(format!(
            "the root element is {}, not ListBucketResult",
            root.tag_name().name()
        ));
    }
    let mut objects = Vec::new();
    for entry in root
        .children()
        .filter(|child| child.tag_name().name() == "Contents")
    {
        let key = get_child_text(entry, "Key").ok_or("a Contents element has no Key")?;
        let name = strip_key_prefix(key, prefix)
            .ok_or_else(|| format!("the key {key} lacks the prefix {prefix}"))?;
        if is_valid_name(&name) {
            let len = get_child_text(entry, "Size").and_then(|size| size.trim().parse().ok());
            let len = len.ok_or_else(|| format!("the key {key} has no valid Size"))?;
            objects.push(Object { name, len });
        }
    }
    let token = get_child_text(root, "NextContinuationToken");
    let continuation_token = match get_child_text(root, "IsTruncated").map(str::trim) {
        Some("false") => None,
        Some(_) => Some(token.ok_or("IsTruncated is set, but NextContinuationToken is missing")?),
        None => token,
    };
    Ok(ListingPage {
        objects,
        continuation_token: continuation_token.map(String::from),
    })
}

/// Decodes `key`, and removes `prefix` from it. The request asks for URL-encoded keys. Amazon and
/// MinIO encode a space as `+`, other services as `%20`, and some do not encode keys at all.
fn strip_key_prefix(key: &str, prefix: &str) -> Option<String> {
    let with_spaces = key.replace('+', " ");
    let decoded_keys = [
        percent_decode_str(&with_spaces).decode_utf8_lossy(),
        percent_decode_str(key).decode_utf8_lossy(),
        Cow::Borrowed(key),
    ];
    let mut decoded_keys = decoded_keys.iter();
    decoded_keys.find_map(|key| key.strip_prefix(prefix).map(String::from))
}

/// Returns `response` if its status is a success, and otherwise the error in its status and body.
pub(super) fn check_status(mut response: Response<Body>) -> Result<Response<Body>, RequestError> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body = response.body_mut().with_config().limit(MAX_ERROR_BODY_LEN);
    let text = match body.read_to_string() {
        Err(cause @ ureq::Error::Timeout(_)) => return Err(cause.into()),
        text => text.unwrap_or_default(),
    };
    let document = Document::parse(&text).ok();
    let get_field = |name| get_child_text(document.as_ref()?.root_element(), name);
    let get_header = |name| response.headers().get(name)?.to_str().ok();

    let code = get_field("Code").unwrap_or_default();
    let mut message = format!("the service returned {status} {code:.60}")
        .trim_end()
        .to_owned();
    if let Some(explanation) = get_field("Message") {
        message += &format!(": {explanation:.400}");
    }
    let region = get_header("x-amz-bucket-region").or_else(|| get_field("Region"));
    if let Some(region) = region.filter(|_| matches!(status.as_u16(), 301 | 307 | 400)) {
        message += &format!(" (the bucket's region is {region:.60})");
    }
    let kind = match (status.as_u16(), code) {
        (507, _) | (_, "XMinioAdminBucketQuotaExceeded" | "QuotaExceeded") => {
            RequestErrorKind::StorageFull
        }
        (403, "AccessDenied") => RequestErrorKind::AccessDenied,
        (404, "NoSuchBucket") | (501 | 505, _) => RequestErrorKind::Permanent,
        (404 | 416, _) => RequestErrorKind::NotFound,
        (_, "BadDigest" | "IncompleteBody") => RequestErrorKind::Transport,
        (408 | 429 | 500.., _) | (_, "RequestTimeout" | "SlowDown" | "OperationAborted") => {
            RequestErrorKind::Busy {
                retry_after: get_header("retry-after").and_then(parse_retry_after),
            }
        }
        _ => RequestErrorKind::Permanent,
    };
    Err(RequestError { kind, message })
}

/// Parses a `Retry-After` header, which is a number of seconds or an HTTP date.
fn parse_retry_after(value: &str) -> Option<Duration> {
    value.parse().map(Duration::from_secs).ok().or_else(|| {
        let time = httpdate::parse_http_date(value).ok()?;
        time.duration_since(SystemTime::now()).ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_names(content: &str, prefix: &str) -> Result<Vec<String>, String> {
        let page = parse_listing_page(
            &format!("<ListBucketResult>{content}</ListBucketResult>"),
            prefix,
        )?;
        Ok(page.objects.into_iter().map(|object| object.name).collect())
    }

    #[test]
    fn keys_are_decoded_from_each_encoding() {
        for key in ["a+b%2B/t%401", "a%20b+%2Ft%401", "a b+/t@1"] {
            let content = format!("<Contents><Key>{key}</Key><Size>0</Size></Contents>");
            assert_eq!(list_names(&content, "a b+/").unwrap(), ["t@1"], "{key}");
        }
    }

    #[test]
    fn a_malformed_listing_is_an_error() {
        for (content, expected) in [
            ("<IsTruncated>true</IsTruncated>", "NextContinuationToken"),
            ("<Contents><Key>p/a</Key></Contents>", "no valid Size"),
            ("<Contents><Key>q/a</Key></Contents>", "lacks the prefix"),
        ] {
            assert!(list_names(content, "p/").unwrap_err().contains(expected));
        }
        assert!(parse_listing_page("<html/>", "p/").is_err());
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        assert_eq!(parse_retry_after("7"), Some(Duration::from_secs(7)));
        let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_hours(2));
        assert!(parse_retry_after(&date).unwrap() > Duration::from_hours(1));
        assert_eq!(parse_retry_after("soon"), None);
    }
}
