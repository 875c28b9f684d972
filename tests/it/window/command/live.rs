//! Live streams: when results are written, and in-order rows that arrive behind the wall clock.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::sync::mpsc;
use std::time::{Duration, SystemTime};

use crate::support::*;

/// A `rollsync window` that reads from a pipe.
pub struct LiveRun {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
    _directory: TestDirectory,
}

impl LiveRun {
    pub fn start(arguments: &str) -> Self {
        let directory = TestDirectory::new();
        let mut command =
            directory.build_command(&format!("exec timeout 120 rollsync window {arguments}"));
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self {
            output: BufReader::new(child.stdout.take().unwrap()).lines(),
            child,
            _directory: directory,
        }
    }

    pub fn write(&mut self, text: &str) {
        let input = self.child.stdin.as_mut().unwrap();
        input.write_all(text.as_bytes()).unwrap();
    }

    pub fn read_line(&mut self) -> String {
        self.output.next().unwrap().unwrap()
    }

    /// Ends the input, asserts success, and returns the remaining lines.
    pub fn finish(mut self) -> Vec<String> {
        drop(self.child.stdin.take());
        let lines = self.output.map(Result::unwrap).collect();
        assert!(self.child.wait().unwrap().success());
        lines
    }
}

/// Writes `input` to a command and keeps the pipe open. Returns up to `line_count` output lines,
/// stopping at the first that does not arrive within `timeout`.
fn read_live_lines(
    arguments: &str,
    input: &str,
    line_count: usize,
    timeout: Duration,
) -> Vec<String> {
    let mut run = LiveRun::start(arguments);
    run.write(input);
    let (sender, receiver) = mpsc::channel();
    let mut output = run.output;
    std::thread::spawn(move || output.try_for_each(|line| sender.send(line.unwrap())));
    let lines = (0..line_count)
        .map_while(|_| receiver.recv_timeout(timeout).ok())
        .collect();
    assert!(run.child.wait().unwrap().success());
    lines
}

const LINE_TIMEOUT: Duration = Duration::from_secs(60);

#[test]
fn results_are_written_before_the_input_ends() {
    let lines = read_live_lines("roll --rows 2 --agg sum:x", "x\n1\n2\n", 3, LINE_TIMEOUT);
    assert_eq!(lines, ["x,sum_x", "1,1", "2,3"]);
    let hop = "hop --size 1m --agg count";
    let lines = read_live_lines(hop, "time\n0\n1\n120\n", 2, LINE_TIMEOUT);
    assert!(lines[1].ends_with(",2"));
}

#[test]
fn the_wall_clock_closes_a_window_of_an_idle_stream_but_not_of_a_replay() {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let hop = "hop --size 1s --lateness 500ms --agg count";
    let lines = read_live_lines(hop, &format!("time\n{now}.5\n"), 2, LINE_TIMEOUT);
    assert!(lines[1].ends_with(",1"));
    let replay = format!("time\n{}\n", now - 3600);
    let lines = read_live_lines(hop, &replay, 2, Duration::from_secs(3));
    assert_eq!(lines.get(1), None);
}

/// A recent time in seconds that is 2 more than a multiple of 4, so never a whole minute.
fn get_recent_second() -> u64 {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    now - (now + 2) % 4
}

/// Returns a window's start, in seconds after `origin`, and its count.
fn parse_window(line: &str, origin: u64) -> (i64, u64) {
    let start: jiff::Timestamp = line.split(',').next().unwrap().parse().unwrap();
    let count = line.rsplit(',').next().unwrap().parse().unwrap();
    (start.as_second() - origin as i64, count)
}

#[test]
fn rows_of_one_second_stay_in_one_open_window() {
    let second = get_recent_second();
    let mut run = LiveRun::start("hop --size 1000w --agg count --lateness 0");
    run.write("time\n");
    for _ in 0..4 {
        run.write(&format!("{second}\n"));
        std::thread::sleep(Duration::from_millis(600));
    }
    let lines = run.finish();
    assert_eq!(lines.len(), 2);
    assert_eq!(parse_window(&lines[1], second).1, 4);
}

#[test]
fn delayed_rows_reopen_a_hopping_window_that_the_clock_closed() {
    let second = get_recent_second();
    let mut run = LiveRun::start("hop --size 21s --every 1s --agg count --lateness 0");
    run.write(&format!("time\n{second}\n"));
    run.read_line();
    let mut lines = vec![run.read_line()];
    assert_eq!(parse_window(&lines[0], second), (-20, 1));
    run.write(&format!("{second}\n{second}\n"));
    lines.extend(run.finish());

    let windows: Vec<_> = lines
        .iter()
        .map(|line| parse_window(line, second))
        .collect();
    for start in -20..=0 {
        let counts = windows.iter().filter(|window| window.0 == start);
        assert_eq!(counts.map(|window| window.1).sum::<u64>(), 3, "{lines:?}");
    }
    assert_eq!(windows.last(), Some(&(0, 3)));
}

#[test]
fn a_delayed_row_keeps_its_time_in_a_session() {
    let second = get_recent_second();
    let mut run = LiveRun::start("session --gap 2s --agg count --lateness 0");
    run.write(&format!("time\n{second}\n"));
    run.read_line();
    assert_eq!(parse_window(&run.read_line(), second), (0, 1));
    run.write(&format!("{}\n", second + 1));
    assert_eq!(parse_window(&run.finish()[0], second), (1, 1));
}

#[test]
fn roll_and_limit_combine_delayed_rows_with_earlier_rows() {
    for (command, expected) in [
        ("roll --last 1s --by k --agg count --lateness 0", "a,2"),
        ("limit --rate 1/s --by k --lateness 500ms", "a,false"),
    ] {
        let second = get_recent_second();
        let mut run = LiveRun::start(command);
        run.write(&format!("time,k\n{second},a\n"));
        run.read_line();
        run.read_line();
        run.write(&format!("{second},a\n"));
        assert_eq!(run.finish(), [format!("{second},{expected}")]);
    }
}

#[test]
fn a_delayed_row_can_resolve_an_alert() {
    let second = get_recent_second();
    let mut run = LiveRun::start("burn --slo 50 --bad status=500 --lateness 0");
    run.write(&format!("time,status\n{second},500\n"));
    run.read_line();
    assert!(run.read_line().contains(",firing,"));
    run.write(&format!("{second},200\n").repeat(3));
    assert!(run.finish().last().unwrap().contains(",resolved,"));
}

#[test]
fn a_window_closes_while_only_excluded_rows_arrive() {
    let mut run = LiveRun::start("hop --size 200ms --lateness 0 --where kind=a --agg count");
    let format_row = |kind| {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap();
        format!("{},{kind}\n", now.as_millis())
    };
    run.write(&format!("time,kind\n{}", format_row("a")));
    let mut input = run.child.stdin.take().unwrap();
    let (stop_sender, stop_receiver) = mpsc::channel::<()>();
    let writer = std::thread::spawn(move || {
        let interval = Duration::from_millis(10);
        while stop_receiver.recv_timeout(interval) == Err(mpsc::RecvTimeoutError::Timeout) {
            input.write_all(format_row("b").as_bytes()).unwrap();
        }
    });
    assert_eq!(run.read_line(), "start,end,count");
    assert!(run.read_line().ends_with("Z,1"));
    drop(stop_sender);
    writer.join().unwrap();
    assert!(run.finish().is_empty());
}
