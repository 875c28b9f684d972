//! The URL, password and error messages of `rollsync window limit --redis`.

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use redis::IntoConnectionInfo;
use rollsync::internal::window::{
    self as engine, RedisError, RedisLimiter, ReplayCheck, Row, RowLimiter,
};
use rollsync::window::control::Rate;
use rollsync::window::redis::SharedLimiter;

use crate::cli::failure::UsageError;

/// A [`RedisLimiter`] whose errors name the server and the relevant flags.
pub struct RedisRowLimiter {
    limiter: RedisLimiter,
    /// Messages show this instead of the URL, which may contain a password.
    address: String,
}

impl RedisRowLimiter {
    /// The period of `rate` is in nanoseconds.
    pub fn connect(
        url: &str,
        name: Option<&str>,
        rate: Rate,
        create_limiter: fn(&str, Rate) -> SharedLimiter,
    ) -> Result<Self> {
        let mut server = url
            .into_connection_info()
            .map_err(|_| UsageError("--redis takes a URL such as redis://host:6379/0"))?;
        if let Ok(password) = std::env::var("ROLLSYNC_REDIS_PASSWORD") {
            let settings = server.redis_settings().clone().set_password(password);
            server = server.set_redis_settings(settings);
        }
        let address = server.addr().to_string();
        let name = name.unwrap_or(RedisLimiter::DEFAULT_NAME);
        log::debug!("connecting to Redis at {address:?} with the name {name:?}");
        let limiter = RedisLimiter::connect(server, name, rate, create_limiter)
            .map_err(|error| convert_error(error, &address))?;
        Ok(Self { limiter, address })
    }

    pub fn enable_replay_check(&mut self, check: ReplayCheck) {
        self.limiter.enable_replay_check(check);
    }
}

impl RowLimiter for RedisRowLimiter {
    fn try_acquire(&mut self, row: Row) -> engine::Result<bool> {
        let result = self.limiter.try_acquire(row);
        result.map_err(|error| engine::Error::Limiter(convert_error(error, &self.address).into()))
    }
}

fn convert_error(error: RedisError, address: &str) -> anyhow::Error {
    let reason = match error {
        RedisError::LateRow { microseconds } => format!(
            "the row at {} is more than a period behind the rows of other runs; pass a new --redis-name to replay old traffic",
            Timestamp::from_microsecond(microseconds).expect("a row's time is in range")
        ),
        RedisError::Replay => format!(
            "an earlier run started with the same row, so these rows would count twice; pass a new --redis-name to replay them, or --redis-name {} to count them anyway",
            RedisLimiter::DEFAULT_NAME
        ),
        // The text of a Redis error includes its source, so chaining would print that twice.
        other => other.to_string(),
    };
    anyhow!("Redis at {address}: {reason}")
}
