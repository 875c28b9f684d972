//! The duration of a retention policy.

use rollsync::mirror::RetentionPolicy;
use rollsync::sync::Time;
use serde_json::json;

use super::Parser;

pub const RETENTION: Parser = Parser {
    name: "retention",
    seeds: || {
        let seeds = ["2y5m7d3h", "36h", "1w 2d", "4000000000y", "9999y99999999h"];
        seeds.map(Vec::from).into()
    },
    run: |input| {
        let Ok(period) = String::from_utf8_lossy(input).parse() else {
            return false;
        };
        let mut policy = RetentionPolicy::default();
        policy.within = Some(period);
        policy.time_zone = Some("UTC".into());
        let version = json!({
            "name": "a", "number": 1, "id": "", "time": Time::default(), "files": 1, "bytes": 1,
        });
        let versions = vec![serde_json::from_value(version).unwrap()];
        assert!(policy.evaluate(versions, Time::default()).unwrap()[0].is_kept());
        true
    },
};
