//! Compares the slice, stream and event windows with brute force, on seeded random data.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use fastrand::Rng;
use rollsync::window::event::*;
use rollsync::window::slice::*;
use rollsync::window::stream::*;

/// Calls `run_case` with a generator for each seed in `0..count`.
pub fn run_seeded_cases(count: u64, mut run_case: impl FnMut(&mut Rng)) {
    for seed in 0..count {
        run_case(&mut Rng::with_seed(seed));
    }
}

/// Returns every non-empty range within `0..len`, sorted by end and then by start.
fn list_ranges(len: usize) -> impl Iterator<Item = Range<usize>> {
    (1..=len).flat_map(|end| (0..end).map(move |start| start..end))
}

/// Generates integers, whose sums are exact in any order, with occasional non-finite values.
fn generate_floats(rng: &mut Rng, len: usize) -> Vec<f64> {
    let non_finite_values = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
    (0..len)
        .map(|_| {
            if rng.u8(..) < 2 {
                non_finite_values[rng.usize(..3)]
            } else {
                rng.i32(-20..20).into()
            }
        })
        .collect()
}

/// Computes `statistic` of `values` from its definition.
pub fn compute_naively(statistic: Statistic, values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    let count = values.len() as f64;
    sorted.sort_by(f64::total_cmp);
    let mean = values.iter().sum::<f64>() / count;
    match statistic {
        _ if values.iter().any(|value| value.is_nan()) => f64::NAN,
        Statistic::Sum => values.iter().sum(),
        Statistic::Mean => mean,
        Statistic::Min => sorted[0],
        Statistic::Max => sorted[values.len() - 1],
        Statistic::Quantile(fraction) => match fraction * (count - 1.0) {
            position if position.fract() == 0.0 => sorted[position as usize],
            position => {
                sorted[position as usize] * (1.0 - position.fract())
                    + sorted[position as usize + 1] * position.fract()
            }
        },
        _ => (values
            .iter()
            .map(|value| (value - mean).powi(2))
            .sum::<f64>()
            / (count - 1.0))
            .sqrt(),
    }
}

#[track_caller]
pub fn assert_close(actual: f64, expected: f64) {
    let is_close = actual == expected
        || actual.is_nan() && expected.is_nan()
        || expected.is_finite() && (actual - expected).abs() <= 1e-11 * expected.abs().max(1.0);
    assert!(is_close, "expected {expected}, got {actual}");
}

#[test]
fn longest_ranges_agree_with_brute_force() {
    run_seeded_cases(300, |rng| {
        let items: Vec<u8> = (0..rng.usize(..30)).map(|_| rng.u8(..5)).collect();
        let count_distinct =
            |range: &Range<usize>| items[range.clone()].iter().collect::<HashSet<_>>().len();
        let find_longest = |predicate: &dyn Fn(&Range<usize>) -> bool| {
            list_ranges(items.len())
                .filter(predicate)
                .min_by_key(|range| items.len() - range.len())
                .unwrap_or(0..0)
        };
        let bound = rng.usize(..6);
        assert_eq!(
            longest_without_repeats(&items),
            find_longest(&|range| count_distinct(range) == range.len())
        );
        assert_eq!(
            longest_with_at_most(&items, bound),
            find_longest(&|range| count_distinct(range) <= bound)
        );
        assert_eq!(
            longest_within_budget(&items, bound as u64),
            find_longest(&|range| items[range.clone()].iter().sum::<u8>() <= bound as u8)
        );
    });
}

#[test]
fn anagrams_agree_with_brute_force() {
    run_seeded_cases(300, |rng| {
        let items: Vec<u8> = (0..rng.usize(..30)).map(|_| rng.u8(..5)).collect();
        let pattern: Vec<u8> = (0..rng.usize(..4)).map(|_| rng.u8(..4)).collect();
        let hash_multiset = |items: &[u8]| {
            items
                .iter()
                .map(|&item| 100_u64.pow(item.into()))
                .sum::<u64>()
        };
        let starts = (0..=items.len()).filter(|&start| {
            items
                .get(start..start + pattern.len())
                .is_some_and(|range| hash_multiset(range) == hash_multiset(&pattern))
        });
        assert!(anagrams(&items, &pattern).eq(starts));
    });
}

#[test]
fn sum_searches_agree_with_brute_force() {
    run_seeded_cases(300, |rng| {
        let values: Vec<i32> = (0..rng.usize(..30)).map(|_| rng.i32(-2..3)).collect();
        let sum = |range: &Range<usize>| i128::from(values[range.clone()].iter().sum::<i32>());
        let target = rng.i128(-3..6);
        let len = rng.usize(..6);
        assert_eq!(
            count_with_sum(&values, target),
            list_ranges(values.len())
                .filter(|range| sum(range) == target)
                .count() as u64
        );
        assert_eq!(
            shortest_reaching(&values, target),
            list_ranges(values.len())
                .filter(|range| sum(range) >= target)
                .min_by_key(Range::len)
        );
        let best = list_ranges(values.len())
            .filter(|range| range.len() == len)
            .min_by_key(|range| -sum(range));
        assert_eq!(
            best_sum(&values, len).ok(),
            best.map(|range| (range.clone(), sum(&range)))
        );
    });
}

#[test]
fn best_sum_handles_overflow_and_nan() {
    assert_eq!(
        best_sum(&[i64::MAX, i64::MAX], 2).unwrap().1,
        2 * i128::from(i64::MAX)
    );
    assert_eq!(
        best_sum(&[f64::NAN, 1.0, 2.0, f64::NAN], 2),
        Ok((1..3, 3.0))
    );
}

#[test]
fn rolling_statistics_agree_with_recomputing_each_window() {
    let check = |values: &[f64], len: usize, fraction: f64, step: usize| {
        for statistic in [
            Statistic::Sum,
            Statistic::Mean,
            Statistic::Min,
            Statistic::Max,
            Statistic::Std,
            Statistic::Quantile(fraction),
        ] {
            for (index, result) in rolling(values, len, statistic)
                .unwrap()
                .into_iter()
                .enumerate()
                .step_by(step)
            {
                assert_close(
                    result,
                    compute_naively(statistic, &values[(index + 1).saturating_sub(len)..=index]),
                );
            }
        }
    };
    run_seeded_cases(200, |rng| {
        let len = rng.usize(..200);
        check(
            &generate_floats(rng, len),
            rng.usize(1..70),
            f64::from(rng.u8(..=8)) / 8.0,
            1,
        );
    });
    // Long enough to be split across threads.
    let values = generate_floats(&mut Rng::with_seed(1), 600_000);
    for len in [5, 37] {
        check(&values, len, 0.9, 3);
    }
    assert!(rolling(&values, 0, Statistic::Sum).is_err());
    assert!(rolling(&values, 1, Statistic::Quantile(1.5)).is_err());
}

#[test]
fn rounding_error_does_not_outlast_its_value() {
    // The lengths cover both the direct algorithm and the block algorithm.
    for len in [2, 20] {
        let values = [&[2.06, 0.888889, 1.3e17][..], &[0.0; 50]].concat();
        assert!(
            rolling(&values, len, Statistic::Sum).unwrap()[len + 2..]
                .iter()
                .all(|&sum| sum == 0.0)
        );
        let values: Vec<f64> = [1.5e17]
            .into_iter()
            .chain((0..60).map(|index| 1e12 + f64::from(index % 2)))
            .collect();
        let mut window = CountWindow::new(len as u64, TwoStack::new(Variance)).unwrap();
        for &value in &values {
            window.push(value);
        }
        let expected = 0.25 * len as f64 / (len - 1) as f64;
        assert_close(window.value().unwrap(), expected);
        assert_close(
            rolling(&values, len, Statistic::Std).unwrap()[60],
            expected.sqrt(),
        );
    }
}

/// Runs `summary` in a count window and a time window, and calls `check` with each result and the
/// values in that window.
fn check_sliding_summary<S: Accepts<f64> + Clone>(summary: S, check: impl Fn(S::Output, &[f64])) {
    run_seeded_cases(60, |rng| {
        let values = generate_floats(rng, 300);
        let len = rng.usize(1..50);
        let mut by_count = CountWindow::new(len as u64, summary.clone()).unwrap();
        let mut by_time = TimeWindow::new(len as u64, summary.clone()).unwrap();
        let mut times = Vec::new();
        let mut now = -100;
        for (index, &value) in values.iter().enumerate() {
            by_count.push(value);
            check(
                by_count.value(),
                &values[(index + 1).saturating_sub(len)..=index],
            );
            times.push(now);
            by_time.push(now, value);
            now += [0, 0, 1, 2, 3, 30][rng.usize(..6)];
            if rng.bool() {
                check(
                    by_time.value(now),
                    &values[times.partition_point(|&time| time <= now - len as i64)..=index],
                );
            }
        }
    });
}

#[test]
fn streaming_summaries_agree_with_recomputing_each_window() {
    let check_like = |statistic| {
        move |actual: Option<f64>, values: &[f64]| match actual {
            Some(actual) => assert_close(actual, compute_naively(statistic, values)),
            None => assert!(values.len() <= usize::from(statistic == Statistic::Std)),
        }
    };
    check_sliding_summary(TwoStack::new((Count, Sum)), |(count, sum), values| {
        assert_eq!(count, values.len() as u64);
        assert_close(sum, compute_naively(Statistic::Sum, values));
    });
    check_sliding_summary(TwoStack::new(Mean), check_like(Statistic::Mean));
    check_sliding_summary(TwoStack::new(Min), check_like(Statistic::Min));
    check_sliding_summary(TwoStack::new(Max), check_like(Statistic::Max));
    check_sliding_summary(MonotonicDeque::min(), check_like(Statistic::Min));
    check_sliding_summary(MonotonicDeque::max(), check_like(Statistic::Max));
    check_sliding_summary(TwoStack::new(Variance), |variance, values| {
        check_like(Statistic::Std)(variance.map(f64::sqrt), values)
    });
    check_sliding_summary(TwoStack::new((First, Last)), |first_and_last, values| {
        assert_eq!(
            format!("{first_and_last:?}"),
            format!("{:?}", (values.first(), values.last()))
        )
    });
    for fraction in [0.0, 0.3, 0.5, 0.99, 1.0] {
        check_sliding_summary(
            Quantile::new(fraction).unwrap(),
            check_like(Statistic::Quantile(fraction)),
        );
    }
    check_sliding_summary(
        TwoStack::new(ApproxQuantile::new(0.75).unwrap()),
        |actual, values| match (actual, values) {
            (Some(actual), [_, ..]) if actual.is_finite() => {
                assert!((actual - compute_naively(Statistic::Quantile(0.75), values)).abs() <= 0.2)
            }
            _ => check_like(Statistic::Quantile(0.75))(actual, values),
        },
    );
}

#[test]
fn running_sums_and_distinct_counts_agree_with_recomputing_each_window() {
    run_seeded_cases(100, |rng| {
        let len = rng.usize(1..40);
        let values: Vec<i64> = (0..400)
            .map(|index| i64::MAX - rng.i64(..30).rem_euclid(30) - index / 3)
            .collect();
        let mut sums = CountWindow::new(len as u64, RunningSum::default()).unwrap();
        let mut distinct = TimeWindow::new(len as u64, Distinct::default()).unwrap();
        for (index, value) in values.iter().enumerate() {
            let window = &values[(index + 1).saturating_sub(len)..=index];
            sums.push(*value);
            distinct.push(index as i64, value);
            assert_eq!(
                sums.value(),
                window.iter().map(|&value| i128::from(value)).sum()
            );
            assert_eq!(
                distinct.value(index as i64),
                window.iter().collect::<HashSet<_>>().len() as u64
            );
        }
    });
}

#[test]
fn the_sliding_distinct_sketch_stays_within_its_error_bound() {
    let mut window = TimeWindow::new(10, TwoStack::new(ApproxDistinct)).unwrap();
    for time in 0..30 {
        for user in 0..10_000 {
            window.push(time, time * 5000 + user);
        }
        let exact = (5000 * (time.min(9) + 2)) as f64;
        assert!((window.value(time) as f64 / exact - 1.0).abs() < 0.06);
    }
}

type ClosedWindows = Vec<(Range<i64>, u8, (i128, (Option<u32>, Option<u32>)))>;
type SumSummary = TwoStack<u32, (Sum, (First, Last))>;

/// Pushes random out-of-order events to `windows`. Returns the closed windows, and the accepted
/// events as `(time, key, value)`, sorted by time.
fn run_out_of_order(
    rng: &mut Rng,
    windows: impl EventWindows<Key = u8, Summary = SumSummary>,
) -> (ClosedWindows, Vec<(i64, u8, u32)>) {
    let lateness = rng.i64(0..20);
    let mut lenient = Lenient::new(windows, lateness as u64);
    let mut closed = Vec::new();
    let mut accepted = Vec::new();
    let mut now = -200;
    let mut latest = i64::MIN / 2;
    for _ in 0..200 {
        now += [0, 1, 2, 5, 60][rng.usize(..5)];
        let time = now - rng.i64(0..15);
        let key = rng.u8(..3);
        let value = rng.u32(..1000);
        let result = lenient.push(time, key, value, |times, &key, value| {
            closed.push((times, key, value))
        });
        assert_eq!(result.is_ok(), time >= latest - lateness);
        accepted.extend(result.map(|()| (time, key, value)));
        latest = latest.max(time);
    }
    let count_before_finish = closed.len();
    lenient.finish(|times, &key, value| closed.push((times, key, value)));
    assert!(
        closed[count_before_finish..]
            .iter()
            .all(|(times, ..)| times.end + 25 > latest - lateness),
        "a window was closed late"
    );
    accepted.sort_by_key(|event| event.0);
    (closed, accepted)
}

fn compute_expected_summary(values: &[u32]) -> (i128, (Option<u32>, Option<u32>)) {
    (
        values.iter().sum::<u32>().into(),
        (values.first().copied(), values.last().copied()),
    )
}

#[test]
fn hopping_windows_agree_with_putting_each_event_in_each_of_its_windows() {
    run_seeded_cases(200, |rng| {
        let size = rng.i64(1..40);
        let step = rng.i64(1..25);
        let grid = Regular::hopping(size as u64, step as u64)
            .unwrap()
            .starting_at(3);
        let (closed, events) =
            run_out_of_order(rng, Hopping::new(grid, TwoStack::new((Sum, (First, Last)))));
        let mut windows = BTreeMap::<_, Vec<u32>>::new();
        for (time, key, value) in events {
            for start in (time - size + 1..=time).filter(|start| (start - 3) % step == 0) {
                windows.entry((start, key)).or_default().push(value);
            }
        }
        assert_eq!(
            closed,
            windows
                .into_iter()
                .map(|((start, key), values)| (
                    start..start + size,
                    key,
                    compute_expected_summary(&values)
                ))
                .collect::<ClosedWindows>()
        );
    });
}

#[test]
fn sessions_agree_with_splitting_each_key_at_its_gaps() {
    run_seeded_cases(200, |rng| {
        let gap = rng.i64(1..25);
        let (closed, mut events) = run_out_of_order(
            rng,
            Sessions::new(gap as u64, TwoStack::new((Sum, (First, Last)))).unwrap(),
        );
        events.sort_by_key(|event| event.1);
        let runs = events.chunk_by(|left, right| left.1 == right.1 && right.0 - left.0 < gap);
        let mut expected: ClosedWindows = runs
            .map(|run| {
                (
                    run[0].0..run[run.len() - 1].0 + 1,
                    run[0].1,
                    compute_expected_summary(&run.iter().map(|event| event.2).collect::<Vec<_>>()),
                )
            })
            .collect();
        expected.sort_by_key(|(times, key, _)| (times.end, *key));
        assert_eq!(closed, expected);
    });
}

#[test]
fn an_event_updates_one_pane_however_many_windows_contain_it() {
    /// Counts its calls of `combine`, which include one for each appended value.
    #[derive(Clone)]
    struct CombineCounter<'a>(&'a std::cell::Cell<u64>);

    impl Aggregate<()> for CombineCounter<'_> {
        type State = ();
        type Output = ();

        fn empty(&self) {}
        fn unit(&self, (): ()) {}
        fn combine(&self, (): &(), (): &()) {
            self.0.set(self.0.get() + 1);
        }
        fn finalize(&self, (): &()) {}
    }

    let combine_count = std::cell::Cell::new(0);
    let mut window_count = 0;
    let mut days = Hopping::new(
        Regular::hopping(86_400, 180).unwrap(),
        TwoStack::new(CombineCounter(&combine_count)),
    );
    for time in 0..200_000 {
        days.push(time, &(), (), |_, _, ()| window_count += 1);
    }
    assert!(window_count > 1000);
    assert!(combine_count.get() <= 200_000 + 4 * window_count);
}

#[test]
fn duplicates_are_dropped_within_their_window() {
    run_seeded_cases(100, |rng| {
        let len = rng.i64(1..20);
        let mut admitted = Vec::new();
        let mut now = 0;
        let mut dedup = Dedup::new(len as u64).unwrap();
        for _ in 0..200 {
            now += rng.i64(0..4);
            let key = rng.u8(..6);
            let is_new = !admitted
                .iter()
                .any(|&(time, admitted_key)| admitted_key == key && now - time < len);
            assert_eq!(dedup.admit(now, key), is_new);
            admitted.extend(is_new.then_some((now, key)));
        }
    });
}
