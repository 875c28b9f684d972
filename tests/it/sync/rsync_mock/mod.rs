//! Tests rsync's protocol against a scripted peer that breaks its rules.

mod file_list;
mod mock_sender;
mod peer;
mod receiving;
mod request_check;
mod sending;
