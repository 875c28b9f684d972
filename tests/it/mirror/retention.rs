//! Retention policies, and `forget --keep-*`.

use jiff::Timestamp;
use rollsync::mirror::{ErrorKind, KeepReason, RetentionPeriod, RetentionPolicy, Version};
use rollsync::sync::Time;
use serde_json::json;

use super::run_with_store;

const NOW: &str = "2027-06-01T00:00Z";

fn parse_time(text: &str) -> Time {
    let timestamp: Timestamp = text.parse().unwrap();
    Time {
        seconds: timestamp.as_second(),
        nanos: 0,
    }
}

/// A version for each of `times`, numbered from 1. The prefix `!` makes one incomplete.
fn create_versions(times: &[&str]) -> Vec<Version> {
    let create_version = |(number, text): (u64, &&str)| {
        let fields = json!({
            "name": "a", "number": number, "id": "", "files": 1, "bytes": 1,
            "time": parse_time(text.trim_start_matches('!')),
            "complete": !text.starts_with('!'),
        });
        serde_json::from_value(fields).unwrap()
    };
    (1..).zip(times).map(create_version).collect()
}

fn create_policy(time_zone: &str, configure: impl Fn(&mut RetentionPolicy)) -> RetentionPolicy {
    let mut policy = RetentionPolicy::default();
    policy.time_zone = Some(time_zone.into());
    configure(&mut policy);
    policy
}

fn list_kept_numbers(policy: &RetentionPolicy, times: &[&str]) -> Vec<u64> {
    let decisions = policy.evaluate(create_versions(times), parse_time(NOW));
    let kept = decisions
        .unwrap()
        .into_iter()
        .filter(|decision| decision.is_kept());
    kept.map(|decision| decision.version.number).collect()
}

#[test]
fn rules_are_combined_and_count_only_periods_that_have_a_version() {
    let times = [
        "2024-05-01T10:00Z",
        "2025-03-01T10:00Z",
        "2025-11-01T10:00Z",
        "2026-01-10T10:00Z",
        "2026-01-20T10:00Z",
        "2026-04-01T09:00Z",
        "2026-04-01T10:00Z",
        "2026-04-09T09:00Z",
        "2026-04-09T10:00Z",
    ];
    let list_kept = |configure: fn(&mut RetentionPolicy)| {
        list_kept_numbers(&create_policy("UTC", configure), &times)
    };
    assert_eq!(list_kept(|policy| policy.last = 3), [7, 8, 9]);
    assert_eq!(list_kept(|policy| policy.daily = 3), [5, 7, 9]);
    assert_eq!(list_kept(|policy| policy.monthly = 3), [3, 5, 9]);
    assert_eq!(list_kept(|policy| policy.yearly = 2), [3, 9]);
    let combined = list_kept(|policy| (policy.last, policy.yearly) = (2, 2));
    assert_eq!(combined, [3, 8, 9]);
}

#[test]
fn the_oldest_version_is_kept_until_a_count_is_reached() {
    let times = [
        "2026-01-01T00:00Z",
        "2026-01-02T00:00Z",
        "2026-02-01T00:00Z",
    ];
    for (count, expected) in [(2, &[2, 3][..]), (3, &[1, 2, 3])] {
        let policy = create_policy("UTC", |policy| policy.monthly = count);
        assert_eq!(list_kept_numbers(&policy, &times), expected);
    }
}

#[test]
fn a_week_starts_on_monday_and_may_span_two_years() {
    // A Saturday and a Sunday, and the next Monday, Sunday and Monday.
    let times = [
        "2026-12-26T12:00Z",
        "2026-12-27T23:59Z",
        "2026-12-28T00:00Z",
        "2027-01-03T23:59Z",
        "2027-01-04T00:00Z",
    ];
    let policy = create_policy("UTC", |policy| policy.weekly = 3);
    assert_eq!(list_kept_numbers(&policy, &times), [2, 4, 5]);
}

#[test]
fn days_follow_the_time_zone_and_daylight_saving_time() {
    // In Berlin, 25 October has 25 hours.
    let times = [
        "2026-10-24T23:30+02:00",
        "2026-10-25T00:10+02:00",
        "2026-10-25T23:50+01:00",
        "2026-10-26T00:10+01:00",
    ];
    let policy = create_policy("Europe/Berlin", |policy| policy.daily = 3);
    assert_eq!(list_kept_numbers(&policy, &times), [1, 3, 4]);
    let policy = create_policy("UTC", |policy| policy.daily = 2);
    assert_eq!(list_kept_numbers(&policy, &times), [2, 4]);
    for (period, expected) in [("1d", &[2, 3, 4][..]), ("24h", &[3, 4])] {
        let policy = create_policy("Europe/Berlin", |policy| {
            policy.within = period.parse().ok()
        });
        assert_eq!(list_kept_numbers(&policy, &times), expected);
    }
}

#[test]
fn a_duration_is_measured_from_the_latest_complete_version() {
    let times = [
        "2020-02-28T11:59Z",
        "!2020-02-29T12:00Z",
        "2020-03-31T12:00Z",
        "!2027-01-01T00:00Z",
    ];
    for (period, expected) in [
        ("1m", &[2, 3, 4][..]),
        ("4w 2d", &[3, 4]),
        ("4000000000y", &[1, 2, 3, 4]),
    ] {
        let policy = create_policy("UTC", |policy| policy.within = period.parse().ok());
        assert_eq!(list_kept_numbers(&policy, &times), expected, "{period}");
    }
}

#[test]
fn incomplete_versions_use_up_no_count() {
    let times = [
        "2026-01-01T10:00Z",
        "2026-01-02T10:00Z",
        "!2026-01-02T11:00Z",
        "2026-01-03T10:00Z",
        "!2026-01-03T11:00Z",
        "!2026-01-04T10:00Z",
    ];
    for policy in [
        create_policy("UTC", |policy| policy.last = 2),
        create_policy("UTC", |policy| policy.daily = 2),
    ] {
        assert_eq!(list_kept_numbers(&policy, &times), [2, 4, 5, 6]);
        assert_eq!(list_kept_numbers(&policy, &times[4..]), [1, 2]);
    }
}

#[test]
fn a_wrong_clock_drops_no_recent_version() {
    // The clock was ahead for version 3, and behind for version 5.
    let times = [
        "2027-05-01T00:00Z",
        "2027-05-29T00:00Z",
        "2099-01-01T00:00Z",
        "2027-05-30T00:00Z",
        "1970-01-01T00:00Z",
    ];
    for policy in [
        create_policy("UTC", |policy| policy.last = 3),
        create_policy("UTC", |policy| policy.daily = 2),
        create_policy("UTC", |policy| policy.within = "1w".parse().ok()),
    ] {
        assert_eq!(list_kept_numbers(&policy, &times), [2, 3, 4, 5]);
    }
    let policy = create_policy("UTC", |policy| policy.daily = 1);
    let decisions = policy.evaluate(create_versions(&times), parse_time(NOW));
    let reasons = decisions
        .unwrap()
        .into_iter()
        .flat_map(|decision| decision.reasons);
    let expected = [
        KeepReason::FutureTime,
        KeepReason::Daily,
        KeepReason::LastComplete,
    ];
    assert_eq!(Vec::from_iter(reasons), expected);
}

#[test]
fn invalid_policies_are_refused() {
    for policy in [
        create_policy("UTC", |_| {}),
        create_policy("Nowhere/Else", |policy| policy.last = 1),
    ] {
        let error = policy.evaluate(Vec::new(), parse_time(NOW)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
    }
    for text in [
        "", "7", "d", "0d", "-1d", "1.5d", "30min", "1d2", "5s", "1é",
    ] {
        assert!(text.parse::<RetentionPeriod>().is_err(), "{text}");
    }
}

#[test]
fn forget_applies_a_policy_to_one_name() {
    let directory = run_with_store(
        r#"echo text >f; for number in 1 2 3 4; do mirror push f f; done; mirror push other f; mirror push other f
           assert_fails 2 'keeps no version' mirror forget f --keep-last 0
           assert_fails 2 'specify f instead' mirror forget f@1 --keep-last 1
           assert_fails 2 'one NAME' mirror forget f other --keep-last 1
           assert_fails 2 'requires a --keep' mirror forget -n f@1
           assert_fails 2 'invalid duration' mirror forget f --keep-within 30min
           assert_fails 1 'no absent' mirror forget absent --keep-last 1
           TZ=Nowhere/Else assert_fails 2 'time zone' mirror forget f --keep-daily 1
           mirror forget -n f --keep-last 2 >preview
           grep -q '^f@2 .* forget  no rule' preview; grep -q '^f@3 .* keep    last$' preview
           grep -q 'would keep 2 versions, and forget 2' preview; assert_equal $(mirror list | wc -l) 7
           mv c c.down; mv d d.down; assert_fails 1 'more than half' mirror forget f --keep-last 2; mv c.down c"#,
    );
    let report = directory.run_json("rollsync mirror --json forget f --keep-last 2 2>/dev/null");
    assert_eq!(report["forgotten"], json!(["f@1", "f@2"]));
    assert_eq!(report["versions"][1]["keep"], false);
    assert_eq!(report["versions"][2]["reasons"], json!(["last"]));
    let names = directory.run_checked("mv d.down d; rollsync mirror list | cut -d' ' -f1 | xargs");
    assert_eq!(names.trim(), "version f@3 f@4 other@1 other@2");
}

#[test]
fn a_version_with_an_unreadable_record_is_kept_and_marked() {
    run_with_store(
        r#"echo text >f; mirror push f f; for record in ?/versions/*; do echo damaged >$record; done
           mirror push f f; mirror push f f
           mirror forget f --keep-last 1 | grep '^f@1 .* keep    record is unreadable'
           assert_equal "$(mirror list f | awk '{ print $1, $NF == "incomplete" }' | xargs)" 'version 0 f@1 1 f@3 0'"#,
    );
}
