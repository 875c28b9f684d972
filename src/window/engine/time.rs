//! The engine's representation of time: nanoseconds since the Unix epoch.

/// One second, in nanoseconds.
pub const SECOND: i64 = 1_000_000_000;

/// Converts `time`, in nanoseconds since the Unix epoch.
#[cfg(feature = "cli")]
#[inline]
pub fn to_timestamp(time: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_nanosecond(time.into()).expect("Timestamp covers every i64 nanosecond")
}
