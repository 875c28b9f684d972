//! Stubs for ssh that add 100 ms of round-trip latency, or limit each direction to 20 Mbit/s. The
//! benchmark executable runs as one when its arguments are its flag and `HOST COMMAND...`.

use std::io::{self, Read, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

const LATENCY_FLAG: &str = "--as-slow-link";
const RATE_LIMIT_FLAG: &str = "--as-rate-limited-link";
pub const LINK_BYTES_PER_SECOND: f64 = 20e6 / 8.0;
const ONE_WAY_DELAY: Duration = Duration::from_millis(50);

type CopyFunction = fn(Box<dyn Read + Send>, Box<dyn Write>) -> io::Result<()>;

/// Returns the `-e` flag that selects the stub with latency, quoted for a shell script.
pub fn format_shell_flag() -> Result<String> {
    format_stub_flag(LATENCY_FLAG)
}

/// Like [`format_shell_flag`], for the stub with a rate limit.
pub fn format_rate_limit_flag() -> Result<String> {
    format_stub_flag(RATE_LIMIT_FLAG)
}

fn format_stub_flag(flag: &str) -> Result<String> {
    Ok(format!(
        "-e '{} {flag}'",
        std::env::current_exe()?.display()
    ))
}

/// Returns `None` unless the first argument is the flag of a stub.
pub fn run_if_requested() -> Option<Result<()>> {
    let argv: Vec<String> = std::env::args().collect();
    let copy: CopyFunction = match argv.get(1)?.as_str() {
        LATENCY_FLAG => copy_with_delay,
        RATE_LIMIT_FLAG => copy_with_rate_limit,
        _ => return None,
    };
    Some(run_command(&argv[3..].join(" "), copy))
}

fn run_command(command: &str, copy: CopyFunction) -> Result<()> {
    // rsync passes non-blocking sockets as stdin and stdout.
    rustix::io::ioctl_fionbio(io::stdin(), false)?;
    rustix::io::ioctl_fionbio(io::stdout(), false)?;
    let mut child = Command::new("sh")
        .args(["-c", command])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let child_stdin = child.stdin.take().context("sh has no stdin pipe")?;
    let child_stdout = child.stdout.take().context("sh has no stdout pipe")?;
    std::thread::spawn(move || copy(Box::new(io::stdin()), Box::new(child_stdin)));
    copy(Box::new(child_stdout), Box::new(io::stdout()))?;
    child.wait()?;
    Ok(())
}

/// Reads no faster than it writes, so that the sender sees back-pressure.
fn copy_with_rate_limit(
    mut reader: Box<dyn Read + Send>,
    mut writer: Box<dyn Write>,
) -> io::Result<()> {
    /// A sleep that overruns by up to this long does not lower the rate.
    const MAX_BURST: Duration = Duration::from_millis(5);
    let mut buffer = vec![0; 16 << 10];
    let mut delivery_time = Instant::now();
    while let Ok(len @ 1..) = reader.read(&mut buffer) {
        delivery_time = delivery_time.max(Instant::now() - MAX_BURST)
            + Duration::from_secs_f64(len as f64 / LINK_BYTES_PER_SECOND);
        std::thread::sleep(delivery_time.saturating_duration_since(Instant::now()));
        writer.write_all(&buffer[..len])?;
        writer.flush()?;
    }
    Ok(())
}

fn copy_with_delay(mut reader: Box<dyn Read + Send>, mut writer: Box<dyn Write>) -> io::Result<()> {
    let (sender, receiver) = channel();
    std::thread::spawn(move || {
        let mut buffer = vec![0; 1 << 18];
        while let Ok(len @ 1..) = reader.read(&mut buffer) {
            let delivery_time = Instant::now() + ONE_WAY_DELAY;
            if sender
                .send((delivery_time, buffer[..len].to_vec()))
                .is_err()
            {
                break;
            }
        }
    });
    for (delivery_time, bytes) in receiver {
        std::thread::sleep(delivery_time.saturating_duration_since(Instant::now()));
        writer.write_all(&bytes)?;
        writer.flush()?;
    }
    Ok(())
}
