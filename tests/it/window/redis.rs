//! Shared limiters and panes, against a real `redis-server` on loopback.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use rollsync::window::control::*;
use rollsync::window::redis::*;

use super::command::live::LiveRun;
use super::library::run_seeded_cases;
use crate::support::*;

const NOW: i64 = 1_800_000_000_000_000;
const PASSWORD: &str = "opensesame";

struct Server {
    process: Child,
    port: u16,
}

impl Server {
    fn start() -> Option<Self> {
        is_installed("redis-server").then_some(())?;
        let port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let arguments = [
            "--bind",
            "127.0.0.1",
            "--port",
            &port.to_string(),
            "--save",
            "",
            "--requirepass",
            PASSWORD,
        ];
        let server = Self {
            process: Command::new("redis-server")
                .args(arguments)
                .stdout(Stdio::null())
                .spawn()
                .unwrap(),
            port,
        };
        let mut attempts =
            (0..1000).inspect(|_| std::thread::sleep(std::time::Duration::from_millis(10)));
        assert!(
            attempts.any(|_| server.try_connect().is_ok()),
            "redis-server did not start"
        );
        Some(server)
    }

    fn try_connect(&self) -> RedisResult<Connection> {
        Client::open(self.format_url())?.get_connection()
    }

    fn format_url(&self) -> String {
        format!("redis://:{PASSWORD}@127.0.0.1:{}/", self.port)
    }

    /// Runs `client` on four threads, each with its index and its own connection.
    fn run_concurrently<T: Send>(
        &self,
        client: impl Fn(i64, &mut Connection) -> T + Sync,
    ) -> [T; 4] {
        let client = &client;
        std::thread::scope(|scope| {
            [0, 1, 2, 3]
                .map(|index| scope.spawn(move || client(index, &mut self.try_connect().unwrap())))
                .map(|thread| thread.join().unwrap())
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn shared_limiters_agree_with_the_local_limiters() {
    let Some(server) = Server::start() else {
        return;
    };
    let mut connection = server.try_connect().unwrap();
    run_seeded_cases(30, |rng| {
        let rate = Rate::new(rng.u64(1..6), rng.u64(1..30)).unwrap();
        let key = rng.u64(..).to_le_bytes();
        let mut log = SlidingLog::new(rate);
        let mut counter = SlidingCounter::new(rate);
        let mut now = if rng.bool() { NOW } else { -100 };
        let shared_log = SharedLimiter::log("test", rate);
        let shared_counter = SharedLimiter::counter("test", rate);
        for _ in 0..80 {
            now += [0, 0, 1, 3, 20][rng.usize(..5)];
            assert_eq!(
                shared_log.acquire(&mut connection, &key, now).unwrap(),
                log.acquire(now, 1)
            );
            assert_eq!(
                shared_counter.acquire(&mut connection, &key, now).unwrap(),
                counter.acquire(now, 1)
            );
        }
    });
    let keys: Vec<Vec<u8>> = redis::cmd("KEYS").arg("*").query(&mut connection).unwrap();
    assert_eq!(keys.len(), 60);
    for key in keys {
        let ttl_millis: i64 = redis::cmd("PTTL").arg(key).query(&mut connection).unwrap();
        assert!(ttl_millis > 0);
    }
    assert!(
        SharedLimiter::log("test", Rate::new(1, 1).unwrap())
            .acquire(&mut connection, b"", 1 << 60)
            .is_err()
    );
}

#[test]
fn concurrent_clients_never_exceed_the_limit() {
    let Some(server) = Server::start() else {
        return;
    };
    let rate = Rate::new(50, 100).unwrap();
    for limiter in [
        SharedLimiter::log("burst", rate),
        SharedLimiter::counter("burst", rate),
    ] {
        let allowed = server.run_concurrently(|_, connection| {
            (0..100)
                .filter(|_| {
                    limiter
                        .acquire(connection, b"key", NOW)
                        .unwrap()
                        .is_allowed()
                })
                .count()
        });
        assert_eq!(allowed.iter().sum::<usize>(), 50);
    }
    // The clients run at different speeds, so their clocks diverge.
    let limiter = SharedLimiter::log("drift", rate);
    let allowed = server.run_concurrently(|_, connection| {
        (NOW..NOW + 1000)
            .filter(|&now| {
                limiter
                    .acquire(connection, b"key", now)
                    .unwrap()
                    .is_allowed()
            })
            .collect::<Vec<_>>()
    });
    let mut allowed = allowed.concat();
    allowed.sort();
    assert!(allowed.len() >= 400);
    assert!(allowed.windows(51).all(|times| times[50] - times[0] >= 100));
}

#[test]
fn panes_of_several_writers_merge() {
    let Some(server) = Server::start() else {
        return;
    };
    let mut connection = server.try_connect().unwrap();
    for (counting, tolerance) in [(Counting::Exact, 0), (Counting::Approximate, 3)] {
        let panes = SharedPanes::new("visits", 10, 1000, counting).unwrap();
        server.run_concurrently(|writer, connection| {
            for time in (0..100).rev() {
                let member = (writer * 10 + time).to_le_bytes();
                panes
                    .add(connection, NOW + time, 0.25, Some(&member))
                    .unwrap();
            }
        });
        let totals = panes.read(&mut connection, NOW + 20..NOW + 70).unwrap();
        assert_eq!((totals.count, totals.sum), (200, 50.0));
        assert!(totals.distinct.abs_diff(80) <= tolerance, "{totals:?}");
        assert_eq!(
            panes.read(&mut connection, NOW - 50..NOW).unwrap(),
            PaneTotals::default()
        );
        assert!(panes.read(&mut connection, NOW + 1..NOW + 20).is_err());
        assert!(panes.add(&mut connection, NOW, f64::NAN, None).is_err());
    }
}

#[test]
fn command_runs_share_a_limit_and_never_print_the_password() {
    let Some(server) = Server::start() else {
        return;
    };
    let directory = TestDirectory::new();
    directory.write("rows", b"time\n0\n1\n");
    let limit = |password: &str| {
        format!(
            "rollsync window limit --rate 3/m rows --redis-name api --redis redis://{password}127.0.0.1:{}",
            server.port
        )
    };
    assert_eq!(
        directory.run_checked(&limit(&format!(":{PASSWORD}@"))),
        "time,allowed\n0,true\n1,true\n"
    );
    assert_eq!(
        directory.run_checked(&format!("ROLLSYNC_REDIS_PASSWORD={PASSWORD} {}", limit(""))),
        "time,allowed\n0,true\n1,false\n"
    );
    let stderr = String::from_utf8(directory.run(&limit(":guess@")).stderr).unwrap();
    assert!(stderr.contains("Redis at 127.0.0.1"), "{stderr}");
    assert!(!stderr.contains("guess"), "{stderr}");
    directory.assert_fails(
        &format!("{} --algorithm bucket", limit("")),
        2,
        "not the bucket",
    );
}

#[test]
fn replayed_rows_are_rejected_under_the_default_name() {
    let Some(server) = Server::start() else {
        return;
    };
    let directory = TestDirectory::new();
    directory.write("rows", b"time\n0\n1\n");
    directory.write("later", b"time\n2\n3\n");
    for algorithm in ["log", "counter"] {
        let url = server.format_url();
        let limit =
            format!("rollsync window limit --rate 3/m --algorithm {algorithm} --redis {url}");
        assert_eq!(
            directory.run_checked(&format!("{limit} rows")),
            "time,allowed\n0,true\n1,true\n"
        );
        for replay in [format!("{limit} rows"), format!("cat rows | {limit}")] {
            directory.assert_fails(&replay, 1, "would count twice; pass a new --redis-name");
        }
        assert_eq!(
            directory.run_checked(&format!("{limit} later")),
            "time,allowed\n2,true\n3,false\n"
        );
    }
}

#[test]
fn late_rows_are_rejected_and_consume_no_quota() {
    let Some(server) = Server::start() else {
        return;
    };
    let directory = TestDirectory::new();
    directory.write("live", b"time\n1800000000\n");
    directory.write("old", b"time\n1799000000\n1799000001\n");
    for algorithm in ["log", "counter"] {
        let url = server.format_url();
        let limit = format!(
            "rollsync window limit --rate 2/m --algorithm {algorithm} --redis {url} --redis-name api"
        );
        assert!(
            directory
                .run_checked(&format!("{limit} live"))
                .ends_with(",true\n")
        );
        directory.assert_fails(&format!("{limit} old"), 1, "more than a period behind");
        assert!(
            directory
                .run_checked(&format!("{limit} live"))
                .ends_with(",true\n")
        );
        assert!(
            directory
                .run_checked(&format!("{limit} live"))
                .ends_with(",false\n")
        );
    }
}

#[test]
fn a_connection_that_the_server_closed_while_idle_is_reopened() {
    let Some(server) = Server::start() else {
        return;
    };
    let url = server.format_url();
    let mut run = LiveRun::start(&format!("limit --rate 2/m --lateness 0 --redis {url}"));
    run.write("time\n0\n");
    run.read_line();
    assert_eq!(run.read_line(), "0,true");
    let closed_count: u64 = redis::cmd("CLIENT")
        .arg(("KILL", "TYPE", "normal"))
        .query(&mut server.try_connect().unwrap())
        .unwrap();
    assert!(closed_count >= 1);
    // The command checks the connection only after it has been idle.
    std::thread::sleep(std::time::Duration::from_millis(10));
    run.write("1\n2\n");
    assert_eq!(run.finish(), ["1,true", "2,false"]);
}
