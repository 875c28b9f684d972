//! The system calls that differ between operating systems. `linux` and `portable` define the same
//! items, which `linux` documents.

mod beneath;
mod common;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(test, not(target_os = "linux")))]
#[cfg_attr(
    target_os = "linux",
    expect(dead_code, reason = "the tests call only some of its functions")
)]
mod portable;

pub(crate) use common::{SAFE_OPEN_FLAGS, XattrTarget};
#[cfg(target_os = "linux")]
pub(crate) use linux::*;
#[cfg(not(target_os = "linux"))]
pub(crate) use portable::*;
