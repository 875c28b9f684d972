//! The S3 client against a loopback mock that emulates the responses of real services.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use base64::Engine;
use md5::{Digest, Md5};
use percent_encoding::percent_decode_str;

use super::run_script_in;
use crate::support::TestDirectory;

#[derive(Default)]
struct MockService {
    /// The objects of the only bucket, `bucket`, by key.
    objects: BTreeMap<String, Vec<u8>>,
    /// The attributes of a listing's root element.
    namespace: &'static str,
    /// The responses to the next requests, regardless of their method and path.
    scripted_responses: VecDeque<Response>,
    /// The number of subsequent uploads that have a bit flipped in transit.
    corrupt_upload_count: usize,
    is_full: bool,
    ignores_ranges: bool,
    request_count: usize,
    layout_listing_count: usize,
}

#[derive(Clone)]
struct Response {
    /// The status, and any header lines.
    head: String,
    body: Vec<u8>,
}

impl Response {
    fn new(head: &str, body: impl Into<Vec<u8>>) -> Self {
        Self {
            head: head.into(),
            body: body.into(),
        }
    }

    fn error(head: &str, code: &str, message: &str) -> Self {
        Self::new(
            head,
            format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>"),
        )
    }
}

impl MockService {
    fn respond(
        &mut self,
        request_line: &str,
        headers: &BTreeMap<String, String>,
        mut body: Vec<u8>,
    ) -> Response {
        self.request_count += 1;
        if let Some(response) = self.scripted_responses.pop_front() {
            return response;
        }
        let decode_component = |text| percent_decode_str(text).decode_utf8().unwrap().into_owned();
        let fields: Vec<&str> = request_line.split([' ', '?']).collect();
        let key = decode_component(fields[1].strip_prefix("/bucket/").unwrap());
        let query = fields[2].split('&').filter_map(|pair| pair.split_once('='));
        let query: BTreeMap<_, _> = query
            .map(|(name, value)| (name, decode_component(value)))
            .collect();
        match fields[0] {
            "PUT" if self.is_full => Response::error("507 Full", "XMinioStorageFull", "full"),
            "PUT" if !query["X-Amz-SignedHeaders"].contains("content-md5") => {
                Response::error("400 Bad", "InvalidRequest", "Object Lock needs a checksum")
            }
            "PUT" => {
                if self.corrupt_upload_count > 0 && !body.is_empty() {
                    self.corrupt_upload_count -= 1;
                    body[0] ^= 1;
                }
                let checksum = base64::prelude::BASE64_STANDARD.encode(Md5::digest(&body));
                if headers["content-md5"] != checksum {
                    return Response::error("400 Bad", "BadDigest", "wrong checksum");
                }
                self.objects.insert(key, body);
                Response::new("200 OK", "")
            }
            "DELETE" => {
                self.objects.remove(&key);
                Response::new("200 OK", "")
            }
            _ if key.is_empty() => {
                self.layout_listing_count += usize::from(query["prefix"].ends_with("/layout/"));
                self.list_objects(&query["prefix"])
            }
            _ => self.get_object(&key, &headers["range"]),
        }
    }

    fn list_objects(&self, prefix: &str) -> Response {
        let mut text = format!("<?xml version='1.0'?><ListBucketResult {}>", self.namespace);
        for (key, bytes) in self
            .objects
            .iter()
            .filter(|(key, _)| key.starts_with(prefix))
        {
            text += &format!(
                "<Contents><Key>{key}</Key><Size>{}</Size></Contents>",
                bytes.len()
            );
        }
        Response::new(
            "200 OK",
            text + "<IsTruncated>false</IsTruncated></ListBucketResult>",
        )
    }

    fn get_object(&self, key: &str, range: &str) -> Response {
        let (first, last) = range["bytes=".len()..].split_once('-').unwrap();
        let range = first.parse::<usize>().unwrap()..=last.parse().unwrap();
        match self.objects.get(key) {
            None => Response::error("404 Absent", "NoSuchKey", "absent"),
            Some(bytes) if self.ignores_ranges => Response::new("200 OK", bytes.clone()),
            Some(bytes) => Response::new("206 Partial", &bytes[range]),
        }
    }
}

fn serve_request(stream: &TcpStream, state: &Mutex<MockService>) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let mut lines = lines.take_while(|line| !line.is_empty());
    let request_line = lines.next().ok_or(io::ErrorKind::UnexpectedEof)?;
    let headers: BTreeMap<String, String> = lines
        .filter_map(|line| {
            line.split_once(": ")
                .map(|(name, value)| (name.to_lowercase(), value.into()))
        })
        .collect();
    let body_len = headers
        .get("content-length")
        .map_or(0, |len| len.parse().unwrap());
    let mut body = vec![0; body_len];
    reader.read_exact(&mut body)?;
    let Response { head, body } = state.lock().unwrap().respond(&request_line, &headers, body);
    let head = format!(
        "HTTP/1.1 {head}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    reader
        .into_inner()
        .write_all(&[head.as_bytes(), &body].concat())
}

/// A store with the hosts `s`, on the mock, and `a`, a directory.
struct S3Fixture {
    directory: TestDirectory,
    state: Arc<Mutex<MockService>>,
    endpoint: String,
}

impl S3Fixture {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let store = Self {
            directory: TestDirectory::in_memory(),
            state: Arc::default(),
            endpoint: format!("http://{}", listener.local_addr().unwrap()),
        };
        let state = Arc::clone(&store.state);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // The client may close the connection early.
                let _ = serve_request(&stream, &state);
            }
        });
        store.run("mirror init --no-encrypt s=s3://bucket/store a=a; generate_bytes 300k >f");
        store
    }

    fn lock_state(&self) -> MutexGuard<'_, MockService> {
        self.state.lock().unwrap()
    }

    #[track_caller]
    fn run(&self, script: &str) {
        let endpoint = &self.endpoint;
        let setup = format!(
            "export AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=secret AWS_SESSION_TOKEN=token AWS_REGION=eu-west-1 AWS_ENDPOINT_URL_S3={endpoint}"
        );
        run_script_in(&self.directory, &format!("{setup}\n{script}"));
    }
}

#[test]
fn corrupted_upload_is_rejected_and_retried() {
    let store = S3Fixture::new();
    store.lock_state().corrupt_upload_count = 2;
    store.run("mirror push f f; mirror verify --deep");
    assert_eq!(store.lock_state().corrupt_upload_count, 0);
}

#[test]
fn push_lists_the_layout_only_once() {
    let store = S3Fixture::new();
    store.lock_state().layout_listing_count = 0;
    store.run("mirror push f f");
    assert_eq!(store.lock_state().layout_listing_count, 1);
}

#[test]
fn listings_are_parsed_in_any_xml_namespace() {
    let store = S3Fixture::new();
    store.run("mirror push f f; rm -r a");
    for namespace in [
        "",
        "xmlns='http://doc.s3.amazonaws.com/2006-03-01'",
        "xmlns='http://s3.amazonaws.com/doc/2006-03-01/'",
    ] {
        store.lock_state().namespace = namespace;
        store.run("assert_equal $(get_json_number bytes list) 307200");
    }
}

#[test]
fn service_that_ignores_ranges_is_readable() {
    let store = S3Fixture::new();
    store.lock_state().ignores_ranges = true;
    store.run("mirror push f f; rm -r a; mirror pull f out; cmp f out");
}

#[test]
fn throttled_request_is_retried_for_up_to_a_minute() {
    let store = S3Fixture::new();
    let slow_down = Response::error("503 Busy", "SlowDown", "reduce your rate");
    store.lock_state().scripted_responses.extend([
        Response::new("429 Busy\r\nRetry-After: 1", ""),
        Response::new("408 Timeout", ""),
        Response::new("500 Failed", "not XML"),
        slow_down.clone(),
        slow_down,
    ]);
    store.run("mirror push f f");

    let response = Response::error("503 Busy\r\nRetry-After: 3600", "SlowDown", "later");
    store.lock_state().scripted_responses.push_back(response);
    store.run("assert_fails 1 'SlowDown: later' mirror push f f");
}

#[test]
fn host_that_rejects_all_writes_can_be_pruned_and_removed() {
    let store = S3Fixture::new();
    store.run("mirror push f f; generate_bytes 300k >g; mirror push g g");
    store.lock_state().is_full = true;
    store.run("assert_fails 1 XMinioStorageFull mirror push f f; mirror forget f@1; mirror prune");
    let keys = Vec::from_iter(store.lock_state().objects.keys().cloned());
    assert_eq!(keys.iter().filter(|key| key.contains("/packs/")).count(), 1);

    store.run(
        r#"mirror add b=b; mirror remove s; mirror repair; mirror verify --deep
           mirror pull g out; cmp g out
           assert_equal "$(find a/doomed b/doomed -type f)" ''"#,
    );
    assert_eq!(store.lock_state().objects.len(), 0);
}

#[test]
fn errors_show_the_message_and_the_region_of_the_service() {
    let store = S3Fixture::new();
    let redirect = "301 Moved\r\nx-amz-bucket-region: ap-south-1";
    let wrong_region =
        "<Error><Code>AuthorizationQueryParametersError</Code><Region>us-west-2</Region></Error>";
    for (response, expected) in [
        (
            Response::error(redirect, "PermanentRedirect", "use another endpoint"),
            "PermanentRedirect: use another endpoint .*region is ap-south-1",
        ),
        (
            Response::new("400 Bad", wrong_region),
            "region is us-west-2",
        ),
        (
            Response::error("403 Denied", "AccessDenied", "Request has expired"),
            "AccessDenied: Request has expired",
        ),
    ] {
        store.lock_state().scripted_responses.push_back(response);
        store.run(&format!("assert_fails 1 '{expected}' mirror verify"));
    }
}

#[test]
fn plain_http_request_bypasses_the_proxy() {
    let store = S3Fixture::new();
    let proxy = S3Fixture::new();
    proxy.lock_state().request_count = 0;
    store.run(&format!(
        "unset NO_PROXY no_proxy; export {{ALL,HTTP,HTTPS}}_PROXY={}; mirror push f f",
        proxy.endpoint
    ));
    assert_eq!(proxy.lock_state().request_count, 0);
}

#[test]
fn endpoint_is_stored_in_the_configuration() {
    let store = S3Fixture::new();
    let other_provider = S3Fixture::new();
    other_provider.lock_state().request_count = 0;
    store.run(&format!(
        "grep -qF 's3://bucket/store?endpoint={}&region=eu-west-1' mirrors.toml
         AWS_ENDPOINT_URL_S3={} mirror push f f
         assert_fails 2 'is inside the host s' mirror add inner=s3://bucket/store/inner",
        store.endpoint, other_provider.endpoint
    ));
    assert_eq!(other_provider.lock_state().request_count, 0);
}
