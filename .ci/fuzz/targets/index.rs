#![no_main]

rollsync_fuzz::target!();
