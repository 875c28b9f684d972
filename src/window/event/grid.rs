//! The start and end times of hopping windows.

use std::ops::Range;

use crate::window::common::{InvalidWindow, require, require_nonzero_length};

/// An unbounded sequence of numbered windows, whose starts and ends are non-decreasing.
/// Implement it for windows of varying length, such as calendar days.
pub trait Grid {
    /// Returns the time range of the window `number`.
    fn window(&self, number: i64) -> Range<i64>;

    /// Returns the number of the first window that ends after `time`.
    fn first_ending_after(&self, time: i64) -> i64;

    /// Returns the number of the first window that starts after `time`.
    fn first_starting_after(&self, time: i64) -> i64;
}

/// Windows of a fixed size at a fixed step. Times are clamped to the range of `i64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Regular {
    size: i64,
    step: i64,
    origin: i64,
}

impl Regular {
    /// Creates a grid in which a window of length `size` starts at every multiple of `step`.
    pub fn hopping(size: u64, step: u64) -> Result<Self, InvalidWindow> {
        require_nonzero_length(size.min(step))?;
        require(
            i64::try_from(size.max(step)).is_ok(),
            "the window size and step must be less than 2^63",
        )?;
        Ok(Self {
            size: size as i64,
            step: step as i64,
            origin: 0,
        })
    }

    /// Creates a grid in which each window of length `size` starts at the end of the previous one.
    pub fn tumbling(size: u64) -> Result<Self, InvalidWindow> {
        Self::hopping(size, size)
    }

    /// Shifts the windows so that one starts at `origin`.
    pub fn starting_at(self, origin: i64) -> Self {
        Self { origin, ..self }
    }

    fn find_first_start_after(&self, time: i128) -> i64 {
        clamp_to_i64((time - i128::from(self.origin)).div_euclid(self.step.into()) + 1)
    }
}

fn clamp_to_i64(value: i128) -> i64 {
    value.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

impl Grid for Regular {
    fn window(&self, number: i64) -> Range<i64> {
        let start = i128::from(self.origin) + i128::from(number) * i128::from(self.step);
        clamp_to_i64(start)..clamp_to_i64(start + i128::from(self.size))
    }

    fn first_ending_after(&self, time: i64) -> i64 {
        self.find_first_start_after(i128::from(time) - i128::from(self.size))
    }

    fn first_starting_after(&self, time: i64) -> i64 {
        self.find_first_start_after(time.into())
    }
}
