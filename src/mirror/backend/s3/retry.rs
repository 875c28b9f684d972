//! Classifies failed requests, and retries them with exponential backoff.

use std::io;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};

use crate::concurrency::lock_mutex;

/// How long a service may stay busy before requests to it fail.
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);
/// Small, so that a host that is down does not delay the other hosts for long.
pub(super) const MAX_TRANSPORT_ATTEMPTS: u32 = 4;
const MIN_DELAY: Duration = Duration::from_millis(100);
const MAX_DELAY: Duration = Duration::from_secs(4);

/// The error of one attempt at a request.
pub(super) struct RequestError {
    pub(super) kind: RequestErrorKind,
    pub(super) message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum RequestErrorKind {
    /// The object, or the requested range, does not exist.
    NotFound,
    /// The service is out of space or quota.
    StorageFull,
    /// The credentials are valid, but a policy forbids the request.
    AccessDenied,
    /// The service asks for a later retry.
    Busy {
        retry_after: Option<Duration>,
    },
    /// The connection failed, or the data was corrupted in transit.
    Transport,
    ConnectTimeout,
    /// An open connection transferred nothing until its timeout.
    IdleTimeout,
    Permanent,
}

impl From<ureq::Error> for RequestError {
    fn from(error: ureq::Error) -> Self {
        let kind = match error {
            ureq::Error::Timeout(ureq::Timeout::Connect) => RequestErrorKind::ConnectTimeout,
            ureq::Error::Timeout(_) => RequestErrorKind::IdleTimeout,
            _ => RequestErrorKind::Transport,
        };
        // The query of a signed URL grants access to the bucket, so it is removed.
        let message = error.to_string();
        let message = message.split('?').next().unwrap_or_default().into();
        Self { kind, message }
    }
}

impl From<RequestError> for io::Error {
    fn from(error: RequestError) -> Self {
        match error.kind {
            RequestErrorKind::StorageFull => Self::new(io::ErrorKind::StorageFull, error.message),
            RequestErrorKind::AccessDenied => {
                Self::new(io::ErrorKind::PermissionDenied, error.message)
            }
            _ => Self::other(error.message),
        }
    }
}

/// The retry state of one host. All requests share it, so that a command waits for an unavailable
/// host only once.
#[derive(Default)]
pub(super) struct Retrier {
    /// The time of the first `Busy` response since the last success.
    busy_since: Mutex<Option<Instant>>,
    /// The message of the timeout after which no more requests are sent.
    timeout_message: OnceLock<String>,
}

impl Retrier {
    /// Calls `send_request` until it succeeds, fails permanently or reaches a retry limit.
    pub(super) fn retry_request<T>(
        &self,
        send_request: impl Fn() -> Result<T, RequestError>,
    ) -> Result<T, RequestError> {
        // backon's blocking retry loop cannot extend a delay, which `Retry-After` requires.
        let mut delays = ExponentialBuilder::new()
            .with_min_delay(MIN_DELAY)
            .with_max_delay(MAX_DELAY)
            .with_jitter()
            .without_max_times()
            .build();
        let mut transport_error_count = 0;
        // A copy of `self.busy_since`, so that the successes of other requests cannot extend this
        // request's deadline.
        let mut request_busy_since = None;
        loop {
            if let Some(message) = self.timeout_message.get() {
                return Err(RequestError {
                    kind: RequestErrorKind::IdleTimeout,
                    message: message.clone(),
                });
            }
            let error = match send_request() {
                Ok(value) => {
                    *lock_mutex(&self.busy_since) = None;
                    return Ok(value);
                }
                Err(error) => error,
            };
            let mut delay = delays.next().expect("the backoff has no limit");
            let may_retry = match error.kind {
                RequestErrorKind::Busy { retry_after } => {
                    let host_busy_since =
                        *lock_mutex(&self.busy_since).get_or_insert_with(Instant::now);
                    let busy_since = *request_busy_since.get_or_insert(host_busy_since);
                    delay = delay.saturating_add(retry_after.unwrap_or_default());
                    busy_since.elapsed().saturating_add(delay) < BUSY_TIMEOUT
                }
                RequestErrorKind::Transport | RequestErrorKind::ConnectTimeout => {
                    transport_error_count += 1;
                    transport_error_count < MAX_TRANSPORT_ATTEMPTS
                }
                _ => false,
            };
            if !may_retry {
                if let RequestErrorKind::IdleTimeout | RequestErrorKind::ConnectTimeout = error.kind
                {
                    self.timeout_message.get_or_init(|| error.message.clone());
                }
                return Err(error);
            }
            // The message is not logged: a service may quote the session token in it.
            log::debug!("retrying an S3 request in {delay:?} after {:?}", error.kind);
            std::thread::sleep(delay);
        }
    }
}
