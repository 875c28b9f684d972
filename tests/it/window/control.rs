//! Limiters, the breaker, burn-rate alerts and the send window.

use rollsync::window::control::*;

use super::library::run_seeded_cases;

/// Compares a limiter with the model `allows`. Its parameters are the limit, the period, the
/// allowed requests as `(time, cost)`, and the time and cost of the next request.
fn check_against_model<L: Limiter + Clone>(
    create_limiter: fn(Rate) -> L,
    allows: impl Fn(i64, i64, &[(i64, i64)], i64, i64) -> bool,
) {
    run_seeded_cases(150, |rng| {
        let limit = rng.i64(1..8);
        let period = rng.i64(1..30);
        let mut limiter = create_limiter(Rate::new(limit as u64, period as u64).unwrap());
        let mut allowed = Vec::new();
        let mut now = -50;
        for _ in 0..100 {
            now += [0, 0, 1, 3, 20][rng.usize(..5)];
            let cost = rng.i64(1..4);
            let delay =
                (0..=2 * period).find(|delay| allows(limit, period, &allowed, now + delay, cost));
            let expected = delay.map_or(Decision::Never, |delay| {
                if delay == 0 {
                    Decision::Allowed
                } else {
                    Decision::RetryAfter(delay as u64)
                }
            });
            assert_eq!(
                limiter.is_idle(now),
                allows(limit, period, &allowed, now, limit)
            );
            assert_eq!(limiter.acquire(now, cost as u64), expected);
            allowed.extend(expected.is_allowed().then_some((now, cost)));
        }
    });
}

fn sum_costs(allowed: &[(i64, i64)], includes_time: impl Fn(i64) -> bool) -> i64 {
    allowed
        .iter()
        .filter(|(time, _)| includes_time(*time))
        .map(|(_, cost)| cost)
        .sum()
}

#[test]
fn the_sliding_log_agrees_with_counting_the_window() {
    check_against_model(SlidingLog::new, |limit, period, allowed, now, cost| {
        sum_costs(allowed, |time| now - time < period) + cost <= limit
    });
    let mut log = SlidingLog::new(Rate::new(2, 60).unwrap());
    assert_eq!(
        [0, 0, 30].map(|time| log.acquire(time, 1).is_allowed()),
        [true, true, false]
    );
}

#[test]
fn the_sliding_counter_agrees_with_its_formula() {
    check_against_model(SlidingCounter::new, |limit, period, allowed, now, cost| {
        let count_window = |windows_ago: i64| {
            sum_costs(allowed, |time| {
                time.div_euclid(period) == now.div_euclid(period) - windows_ago
            })
        };
        count_window(1) * (period - now.rem_euclid(period)) + (count_window(0) + cost) * period
            <= limit * period
    });
}

#[test]
fn the_token_bucket_limits_every_interval_to_its_burst_plus_rate() {
    check_against_model(TokenBucket::new, |limit, period, allowed, now, cost| {
        let mut starts = allowed.iter().map(|(time, _)| *time).chain([now]);
        starts.all(|start| {
            (sum_costs(allowed, |time| time >= start) + cost) * period
                <= limit * (period + now - start)
        })
    });
}

#[test]
fn the_limit_applies_across_threads() {
    let limiters = Keyed::new(SlidingLog::new(Rate::new(100, 1000).unwrap()));
    let allowed: usize = std::thread::scope(|scope| {
        let run = || {
            (0..5000)
                .filter(|request| {
                    limiters
                        .acquire(&(request % 10), request / 10, 1)
                        .is_allowed()
                })
                .count()
        };
        [(); 4]
            .map(|()| scope.spawn(run))
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .sum()
    });
    assert_eq!(allowed, 10 * 100);
}

#[test]
fn memory_stays_bounded_for_a_million_single_use_keys() {
    let limiters = Keyed::new(TokenBucket::new(Rate::new(5, 500).unwrap()));
    for key in 0..1_000_000 {
        assert!(limiters.acquire(&key, key, 1).is_allowed());
        assert!(key % 1000 > 0 || limiters.keys() < 2000);
    }
    limiters.evict_idle(2_000_000);
    assert_eq!(limiters.keys(), 0);
}

const POLICY: BreakerPolicy = BreakerPolicy {
    span: Span::Calls(6),
    least_calls: 3,
    failure_share: 0.5,
    cooldown: 10,
    probes: 2,
};

#[test]
fn the_breaker_agrees_with_a_model_that_stores_every_call() {
    run_seeded_cases(100, |rng| {
        let span = if rng.bool() {
            Span::Calls(6)
        } else {
            Span::Time(9)
        };
        let breaker = CircuitBreaker::new(BreakerPolicy { span, ..POLICY }).unwrap();
        let mut calls = Vec::new();
        // The end of the cooldown and the number of successful probes, unless the breaker is
        // closed.
        let mut open = None::<(i64, u32)>;
        let mut now = 0;
        for _ in 0..200 {
            now += rng.i64(0..4);
            let failed = rng.u8(..3) == 0;
            let permit = breaker.acquire(now);
            assert_eq!(
                permit.as_ref().err().map(|open| open.retry_after as i64),
                open.map(|(until, _)| until - now)
                    .filter(|&delay| delay > 0)
            );
            let Ok(permit) = permit else { continue };
            if failed {
                permit.fail(now)
            } else {
                permit.succeed(now)
            }
            calls.push((now, failed));
            let recent = calls
                .iter()
                .rev()
                .enumerate()
                .take_while(|&(age, &(time, _))| {
                    if span == Span::Calls(6) {
                        age < 6
                    } else {
                        now - time < 9
                    }
                });
            let (count, failures) = recent.fold((0, 0), |(count, failures), (_, call)| {
                (count + 1, failures + u32::from(call.1))
            });
            let was_open = open.is_some();
            open = match open {
                Some((until, successes)) if !failed => {
                    (successes == 0).then_some((until, successes + 1))
                }
                _ => (was_open || count >= 3 && 2 * failures >= count).then_some((now + 10, 0)),
            };
            calls.retain(|_| !was_open);
            assert_eq!(breaker.is_closed(), open.is_none());
        }
    });
}

#[test]
fn a_dropped_probe_is_released_and_a_stale_permit_is_ignored() {
    let breaker = CircuitBreaker::new(BreakerPolicy {
        least_calls: 1,
        probes: 1,
        ..POLICY
    })
    .unwrap();
    let stale_permit = breaker.acquire(0).unwrap();
    breaker.acquire(0).unwrap().fail(0);
    let probe = breaker.acquire(10).unwrap();
    stale_permit.succeed(10);
    assert_eq!(breaker.acquire(10).err(), Some(Open { retry_after: 0 }));
    drop(probe);
    breaker.acquire(11).unwrap().succeed(11);
    assert!(breaker.is_closed());
}

#[test]
fn burn_alerts_agree_with_evaluating_every_timestamp() {
    let rules = [
        BurnRule {
            factor: 3.0,
            long: 20,
            short: 4,
        },
        BurnRule {
            factor: 1.0,
            long: 60,
            short: 15,
        },
    ];
    let mut total = 0;
    run_seeded_cases(100, |rng| {
        let mut alerts = BurnAlerts::new(0.9, &rules).unwrap();
        let mut events = Vec::new();
        let mut changes = Vec::new();
        let mut on_alert = |alert: BurnAlert| changes.push((alert.time, alert.rule, alert.firing));
        for time in (0..400).flat_map(|time| [time; 2]) {
            if rng.u8(..4) == 0 {
                events.push((
                    time,
                    u64::from(rng.u8(..) < if time / 50 % 2 == 0 { 5 } else { 100 }),
                ));
                alerts.record(time, 1, events[events.len() - 1].1, &mut on_alert);
            }
        }
        alerts.advance(500, &mut on_alert);
        let fires = |now: i64, rule: &BurnRule| {
            [rule.long, rule.short].into_iter().all(|len| {
                let bad: Vec<u64> = events
                    .iter()
                    .filter(|(time, _)| (0..len as i64).contains(&(now - time)))
                    .map(|event| event.1)
                    .collect();
                !bad.is_empty()
                    && 10 * bad.iter().sum::<u64>() >= rule.factor as u64 * bad.len() as u64
            })
        };
        let states =
            (0..500).flat_map(|now| [0, 1].map(|rule| (now, rule, fires(now, &rules[rule]))));
        assert_eq!(
            changes,
            states
                .filter(|&(now, rule, firing)| firing != fires(now - 1, &rules[rule]))
                .collect::<Vec<_>>()
        );
        assert_eq!(alerts.next_change(), None);
        total += changes.len();
    });
    assert!(total > 1000);
}

#[test]
fn the_send_window_grants_no_more_than_either_window() {
    run_seeded_cases(100, |rng| {
        let mut window = SendWindow::new(10, 500).unwrap();
        let mut sent = 0;
        let mut acknowledged = 0;
        let mut offered = 500;
        for _ in 0..300 {
            let requested = rng.u64(..200);
            let available = window.limit().saturating_sub(sent - acknowledged);
            assert_eq!(window.send(requested), requested.min(available));
            sent += requested.min(available);
            assert!(window.limit() <= offered);
            assert_eq!(window.in_flight(), sent - acknowledged);
            match rng.u8(..10) {
                0 => window.congested(),
                1 => assert!(window.acknowledge(sent + 1, 0).is_err()),
                _ => {
                    acknowledged = rng.u64(acknowledged..=sent);
                    offered = rng.u64(..1000);
                    window.acknowledge(acknowledged, offered).unwrap();
                }
            }
        }
    });
}

#[test]
fn the_congestion_window_doubles_then_halves_then_grows_linearly() {
    let mut window = SendWindow::new(10, u64::MAX).unwrap();
    let mut total = 0;
    let flights = [false, false, true, false, false].map(|has_loss| {
        let flight = window.send(u64::MAX);
        total += flight;
        if has_loss {
            window.congested();
            window.congested();
        }
        window.acknowledge(total, u64::MAX).unwrap();
        flight
    });
    assert_eq!(flights, [100, 200, 400, 210, 220]);
    window.timed_out();
    assert_eq!(window.limit(), 10);
}
