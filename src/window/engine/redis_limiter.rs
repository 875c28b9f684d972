//! A row limiter whose state is shared through Redis.

use std::time::{Duration, Instant};

use redis::{Client, Connection, ConnectionInfo, ConnectionLike, RedisResult};

use super::batch::{NO_KEY, Row};
use super::live_clock::is_near_wall_clock;
use crate::window::InvalidWindow;
use crate::window::control::Rate;
use crate::window::redis::SharedLimiter;

const TIMEOUT: Duration = Duration::from_secs(10);
/// After this much idle time, the connection is tested before use. Retrying a failed request
/// instead could count a row twice.
const IDLE_THRESHOLD: Duration = Duration::from_millis(1);
const MARKER_REFRESH_INTERVAL: Duration = Duration::from_secs(10);
/// A marker expires this long after two periods, so that it outlasts the limiter's keys.
const MARKER_EXTRA_LIFETIME: Duration = Duration::from_secs(90);

/// Why a [`RedisLimiter`] failed.
#[derive(Debug, thiserror::Error)]
pub enum RedisError {
    /// The connection or a command failed.
    #[error(transparent)]
    Request(#[from] redis::RedisError),
    /// The rate is not valid in microseconds.
    #[error(transparent)]
    InvalidRate(#[from] InvalidWindow),
    /// A row is more than one period older than the shared state of its key.
    #[error("the row at {microseconds} µs is more than a period behind the shared state")]
    LateRow {
        /// The row's time, in microseconds since the Unix epoch.
        microseconds: i64,
    },
    /// The [`ReplayCheck`] found the marker of an earlier run.
    #[error("an earlier run started with the same row")]
    Replay,
}

/// Rejects the first row if a recent run started with the same row, since all rows would then be
/// counted twice.
pub struct ReplayCheck {
    /// Identifies the limiter's options. Only runs with equal `options` conflict.
    pub options: String,
    /// Whether every input is a regular file. A live stream is exempt from the check, because its
    /// first row may equal that of another run by chance.
    pub reads_files: bool,
}

enum ReplayState {
    Disabled,
    AwaitingFirstRow(ReplayCheck),
    /// This run has set the marker `key`, which identifies its input.
    Marked {
        key: String,
        last_refresh: Instant,
    },
}

/// A rate limiter for rows, with its Redis connection.
pub struct RedisLimiter {
    limiter: SharedLimiter,
    /// In nanoseconds.
    period: u64,
    client: Client,
    connection: Connection,
    last_request: Instant,
    replay_state: ReplayState,
}

impl RedisLimiter {
    /// The default name of the shared state, and the prefix of every marker key.
    pub const DEFAULT_NAME: &str = "rollsync";

    /// Connects to `server`. Runs with the same `name` share their state. The period of `rate` is
    /// in nanoseconds, and `create_limiter` receives it in microseconds.
    pub fn connect(
        server: ConnectionInfo,
        name: &str,
        rate: Rate,
        create_limiter: fn(&str, Rate) -> SharedLimiter,
    ) -> Result<Self, RedisError> {
        let client = Client::open(server)?;
        let connection = open_connection(&client)?;
        let rate_in_microseconds = Rate::new(rate.limit(), rate.period().div_ceil(1000))?;
        Ok(Self {
            limiter: create_limiter(name, rate_in_microseconds),
            period: rate.period(),
            client,
            connection,
            last_request: Instant::now(),
            replay_state: ReplayState::Disabled,
        })
    }

    /// Applies `check` to the next row.
    pub fn enable_replay_check(&mut self, check: ReplayCheck) {
        self.replay_state = ReplayState::AwaitingFirstRow(check);
    }

    /// Counts `row` if the rate allows it, and returns whether it does.
    pub fn try_acquire(&mut self, row: Row) -> Result<bool, RedisError> {
        if self.last_request.elapsed() >= IDLE_THRESHOLD && !self.connection.check_connection() {
            log::debug!("the idle Redis connection is closed; reconnecting");
            self.connection = open_connection(&self.client)?;
        }
        self.update_replay_marker(row)?;
        let key = if row.key() == NO_KEY { b"" } else { row.key() };
        let microseconds = row.time().div_euclid(1000);
        let decision = self
            .limiter
            .acquire_unless_late(&mut self.connection, key, microseconds)?
            .map_err(|_| RedisError::LateRow { microseconds })?;
        self.last_request = Instant::now();
        Ok(decision.is_allowed())
    }

    /// Sets the marker on the first row, failing if it exists, and refreshes it on later rows.
    fn update_replay_marker(&mut self, row: Row) -> Result<(), RedisError> {
        let lifetime = 2 * Duration::from_nanos(self.period) + MARKER_EXTRA_LIFETIME;
        match &mut self.replay_state {
            ReplayState::AwaitingFirstRow(check)
                if !check.reads_files && is_near_wall_clock(row.time(), self.period) =>
            {
                log::debug!("the input is a live stream; skipping the replay check");
                self.replay_state = ReplayState::Disabled;
            }
            ReplayState::AwaitingFirstRow(check) => {
                let fingerprint = blake3::Hasher::new()
                    .update(check.options.as_bytes())
                    .update(&row.time().to_le_bytes())
                    .update(row.key())
                    .finalize();
                let key = format!("{}:input:{}:{fingerprint}", Self::DEFAULT_NAME, self.period);
                let is_new: bool = redis::cmd("SET")
                    .arg((&key, 1, "NX", "EX", lifetime.as_secs()))
                    .query(&mut self.connection)?;
                if !is_new {
                    return Err(RedisError::Replay);
                }
                let last_refresh = Instant::now();
                self.replay_state = ReplayState::Marked { key, last_refresh };
            }
            ReplayState::Marked { key, last_refresh }
                if last_refresh.elapsed() >= MARKER_REFRESH_INTERVAL =>
            {
                redis::cmd("SET")
                    .arg((&*key, 1, "EX", lifetime.as_secs()))
                    .exec(&mut self.connection)?;
                *last_refresh = Instant::now();
            }
            ReplayState::Marked { .. } | ReplayState::Disabled => {}
        }
        Ok(())
    }
}

fn open_connection(client: &Client) -> RedisResult<Connection> {
    let connection = client.get_connection_with_timeout(TIMEOUT)?;
    connection.set_read_timeout(Some(TIMEOUT))?;
    connection.set_write_timeout(Some(TIMEOUT))?;
    Ok(connection)
}
