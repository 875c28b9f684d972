//! Helpers for the arguments of Redis commands.

use redis::RedisResult;

/// Added to every TTL, for clients whose times advance more slowly than the server's clock.
const TTL_MARGIN_MILLIS: u64 = 60_000;

/// Returns the TTL in milliseconds for a key that is needed for `duration_micros`.
pub(super) fn compute_ttl_millis(duration_micros: u64) -> u64 {
    duration_micros / 1000 + TTL_MARGIN_MILLIS
}

/// Returns a client error with `message` unless `condition` is true.
pub(super) fn require_valid_argument(condition: bool, message: &'static str) -> RedisResult<()> {
    if condition {
        Ok(())
    } else {
        Err((redis::ErrorKind::Client, message).into())
    }
}
