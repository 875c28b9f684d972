//! TCP-style flow control and congestion control.

use crate::window::common::{InvalidWindow, require};

/// The initial congestion window in segments, as in TCP.
const INITIAL_WINDOW_SEGMENTS: u64 = 10;

/// A peer acknowledged bytes that were never sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{acknowledged} bytes are acknowledged, but only {sent} were sent")]
pub struct BadAck {
    /// The total number of bytes that the peer acknowledged.
    pub acknowledged: u64,
    /// The total number of bytes sent.
    pub sent: u64,
}

/// Limits the unacknowledged bytes to the minimum of the peer's receive window and the congestion
/// window. If either shrinks below the bytes in flight, no more are granted until enough have been
/// acknowledged.
///
/// The congestion window doubles every round trip until the first loss (slow start), and then grows
/// by one segment per round trip.
///
/// ```
/// let mut window = rollsync::window::control::SendWindow::new(1000, 4000)?;
/// assert_eq!(window.send(9000), 4000);
/// window.acknowledge(1500, 4000).unwrap();
/// assert_eq!(window.send(5000), 1500);
/// # Ok::<(), rollsync::window::InvalidWindow>(())
/// ```
#[derive(Clone, Debug)]
pub struct SendWindow {
    segment_len: u64,
    sent: u64,
    acknowledged: u64,
    receive_window: u64,
    congestion_window: u64,
    /// The congestion window at which slow start ends.
    slow_start_threshold: u64,
    /// The bytes acknowledged towards the next increase by one segment.
    growth_credit: u64,
    /// Losses among the bytes before this offset have already reduced the congestion window.
    recovery_end: u64,
}

impl SendWindow {
    /// `segment_len` is the typical size of a message, and `receive_window` the peer's initial
    /// window.
    pub fn new(segment_len: u64, receive_window: u64) -> Result<Self, InvalidWindow> {
        require(segment_len > 0, "the segment length must be greater than 0")?;
        let congestion_window = segment_len.saturating_mul(INITIAL_WINDOW_SEGMENTS);
        Ok(Self {
            segment_len,
            sent: 0,
            acknowledged: 0,
            receive_window,
            congestion_window,
            slow_start_threshold: u64::MAX,
            growth_credit: 0,
            recovery_end: 0,
        })
    }

    /// Returns the number of bytes that are sent but not yet acknowledged.
    pub fn in_flight(&self) -> u64 {
        self.sent - self.acknowledged
    }

    /// Returns the minimum of the receive window and the congestion window.
    pub fn limit(&self) -> u64 {
        self.receive_window.min(self.congestion_window)
    }

    /// Grants as many of the `requested` bytes as the window allows, counts them as sent, and
    /// returns their number.
    #[must_use]
    pub fn send(&mut self, requested: u64) -> u64 {
        let granted = requested.min(self.limit().saturating_sub(self.in_flight()));
        self.sent += granted;
        granted
    }

    /// Records that the peer has received the first `total` bytes and accepts `receive_window`
    /// more. An acknowledgement whose `total` is below that of an earlier one is ignored.
    pub fn acknowledge(&mut self, total: u64, receive_window: u64) -> Result<(), BadAck> {
        if total > self.sent {
            return Err(BadAck {
                acknowledged: total,
                sent: self.sent,
            });
        }
        let Some(newly_acknowledged) = total.checked_sub(self.acknowledged) else {
            return Ok(());
        };
        self.acknowledged = total;
        self.receive_window = receive_window;
        let slow_start_growth = newly_acknowledged.min(
            self.slow_start_threshold
                .saturating_sub(self.congestion_window),
        );
        self.congestion_window += slow_start_growth;
        self.growth_credit += newly_acknowledged - slow_start_growth;
        if self.growth_credit >= self.congestion_window {
            self.growth_credit -= self.congestion_window;
            self.congestion_window = self.congestion_window.saturating_add(self.segment_len);
        }
        Ok(())
    }

    /// Reports congestion, such as a lost message. Halves the window, at most once per round trip.
    pub fn congested(&mut self) {
        if self.acknowledged >= self.recovery_end {
            self.slow_start_threshold =
                (self.in_flight() / 2).max(self.segment_len.saturating_mul(2));
            self.congestion_window = self.slow_start_threshold.min(self.congestion_window);
            self.growth_credit = 0;
            self.recovery_end = self.sent;
        }
    }

    /// Reports a retransmission timeout. Resets the congestion window to one segment.
    pub fn timed_out(&mut self) {
        self.congested();
        self.congestion_window = self.segment_len;
    }
}
