//! Rendezvous placement, and `rollsync place`.

use std::cmp::Reverse;

use rollsync::placement::{Error, Host, Placement};

use crate::support::{TestDirectory, get_fixture_path};
use crate::sync::run_script;

fn compute_score(key: &[u8], host: &str) -> u64 {
    let hash_fnv = |bytes: &[u8]| {
        bytes.iter().fold(0xCBF29CE484222325_u128, |hash, &byte| {
            (hash ^ u128::from(byte)) * 0x100000001B3 % (1 << 64)
        })
    };
    let mut z = hash_fnv(key) ^ hash_fnv(host.as_bytes());
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % (1 << 64);
    z = (z ^ z >> 27) * 0x94D049BB133111EB % (1 << 64);
    (z ^ z >> 31) as u64
}

/// The reference implementation: sorts all hosts by a floating-point cost.
fn place_naively(hosts: &[Host], key: &[u8], count: usize) -> Vec<String> {
    let mut ranked = hosts.to_vec();
    let compute_cost = |host: &Host| {
        -(compute_score(key, &host.name) as f64 / 2_f64.powi(64)).ln() / f64::from(host.weight)
    };
    ranked.sort_by_key(|host| (Reverse(compute_score(key, &host.name)), host.name.clone()));
    ranked.sort_by(|a, b| compute_cost(a).total_cmp(&compute_cost(b)));
    let mut zones = std::collections::HashSet::new();
    ranked
        .into_iter()
        .filter(|host| host.zone.clone().is_none_or(|zone| zones.insert(zone)))
        .take(count)
        .map(|host| host.name)
        .collect()
}

fn get_host_names(placement: &Placement, replicas: rollsync::placement::Replicas) -> Vec<String> {
    replicas
        .iter()
        .map(|host| placement.hosts()[host].name.clone())
        .collect()
}

#[test]
fn placement_matches_the_naive_implementation() {
    let mut rng = fastrand::Rng::with_seed(7);
    for _ in 0..600 {
        let base_weight = rng.u32(1..9);
        let max_multiplier = [1, 5][rng.usize(..2)];
        let has_zones = rng.bool();
        let make_host = |index| Host {
            name: format!("h{index}"),
            weight: base_weight * rng.u32(1..=max_multiplier),
            zone: (has_zones && rng.bool()).then(|| format!("h{}", rng.u8(..4))),
        };
        let mut hosts: Vec<Host> = (0..[1, 2, 3, 5, 8, 70]
            [(base_weight as usize + max_multiplier as usize) % 6])
            .map(make_host)
            .collect();
        rng.shuffle(&mut hosts);
        let placement = Placement::new(hosts.clone()).unwrap();
        for _ in 0..10 {
            let key = rng.u64(..).to_string();
            let removed_index = rng.usize(..hosts.len());
            let key = key.as_bytes();
            let count = rng.usize(1..=placement.max_replicas().min(5));
            let expected = place_naively(&hosts, key, count);
            assert_eq!(
                get_host_names(&placement, placement.replicas(key, count).unwrap()),
                expected
            );
            let remaining = place_naively(
                &[&hosts[..removed_index], &hosts[removed_index + 1..]].concat(),
                key,
                count,
            );
            let actual = placement
                .replicas_with_and_without(key, count, removed_index)
                .map(|(with, without)| {
                    (
                        get_host_names(&placement, with),
                        get_host_names(&placement, without),
                    )
                });
            assert_eq!(
                actual.ok(),
                (remaining.len() == count).then_some((expected, remaining))
            );
        }
    }
}

#[test]
fn placement_matches_the_golden_vectors() {
    let mut placement = Placement::new(["none"]).unwrap();
    let mut checked_count = 0;
    for line in std::fs::read_to_string(get_fixture_path("v1/placement.tsv"))
        .unwrap()
        .lines()
    {
        let fields: Vec<&str> = line.split('\t').collect();
        if fields[0] == "hosts" {
            let parse_host = |field: &&str| match field.split(':').collect::<Vec<_>>()[..] {
                [name, weight, zone] => Host {
                    name: name.into(),
                    weight: weight.parse().unwrap(),
                    zone: (!zone.is_empty()).then(|| zone.into()),
                },
                _ => panic!("{field}"),
            };
            placement = Placement::new(fields[1..].iter().map(parse_host)).unwrap();
        } else {
            assert_eq!(
                get_host_names(
                    &placement,
                    placement.replicas(fields[0].as_bytes(), 3).unwrap()
                ),
                fields[1..]
            );
            checked_count += 1;
        }
    }
    assert_eq!(checked_count, 100);
}

#[test]
fn invalid_hosts_are_rejected() {
    assert_eq!(
        Placement::new(["a", "b", "a"]).unwrap_err(),
        Error::Name("a".into())
    );
    assert_eq!(
        Placement::new(["a", ""]).unwrap_err(),
        Error::Name(String::new())
    );
    assert_eq!(Placement::new([""; 0]).unwrap_err(), Error::HostCount);
    run_script("assert_fails 2 '3 replicas need as many hosts, and there are only 2' rollsync place --hosts a,b --replicas 3
         assert_fails 2 '2 replicas need as many zones, and there is only 1' rollsync place --hosts a,b --zone a=eu,b=eu
         assert_fails 2 'without b: 2 replicas need as many hosts' rollsync place --hosts a,b --without b
         assert_fails 2 'from 1 to 16 replicas' rollsync place --hosts a,b --replicas 0
         assert_fails 2 'c: the host is not in the host list' rollsync place --hosts a,b --without c
         assert_fails 2 'given twice' rollsync place --hosts a,b --with b
         assert_fails 2 'a weight is a whole number' rollsync place --hosts a,b --weight a=0
         assert_fails 1 'absent: No such file' rollsync place --hosts a,b absent
         printf 'a\\nb\\0c' >binary; assert_fails 1 'binary: line 2: .* --blocks' rollsync place --hosts a,b --summary binary");
}

#[test]
fn summary_counts_keys_and_gains() {
    run_script(
        r#"print_summary() { rollsync place --summary "$@" | xargs; }
           printf '%s\n' / /index.html /images/logo.gif /news /shuttle >keys
           assert_equal "$(print_summary --hosts alpha,beta,gamma,delta keys)" 'alpha 2 beta 2 gamma 3 delta 3'
           assert_equal "$(print_summary --hosts alpha,beta,gamma,delta --without beta keys)" 'alpha 2 0 beta 2 0 gamma 3 0 delta 3 2'
           assert_equal "$(print_summary --hosts alpha,gamma,delta --with beta keys)" 'alpha 2 0 gamma 3 0 delta 5 0 beta 0 2'
           assert_equal "$(printf '%s\n' x y z xyz | print_summary --hosts a,b,c --without c)" 'a 3 1 b 1 3 c 4 0'
           assert_equal "$(echo /news | rollsync place --hosts 'alpha, beta, gamma,')" $'/news\tbeta\talpha'
           assert_equal "$(echo /news | rollsync place --hosts alpha,beta,gamma --json)" '{"key":"/news","hosts":["beta","alpha"]}'
           assert_equal "$(echo x | rollsync place --hosts a --with b --replicas 1 --json | head -1 | cut -d, -f1,2)" '{"host":"a","held":1'
           printf '\xef\xbb\xbf/\r\n\r\n/index.html\r\n/images/logo.gif\r\n/news\r\n \r\n/shuttle' >saved
           cmp <(rollsync place --hosts a,b,c keys) <(rollsync place --hosts a,b,c saved)
           printf 'a\nb \n' >padded; assert_fails 0 'padded: line 2: white space' rollsync place --hosts a,b padded
           seq 1000000 >many; rollsync place --hosts a,b,c many | head -1"#,
    );
}

#[test]
fn key_is_printed_before_end_of_input() {
    run_script(
        "coproc rollsync place --hosts alpha,beta,gamma; echo /news >&${COPROC[1]}; read -t 20 -u ${COPROC[0]} key first _; assert_equal $first beta",
    );
}

/// Places 100,000 keys. Returns the key count of each host, and stderr.
fn run_summary(arguments: &str) -> (Vec<(String, f64)>, String) {
    let output = TestDirectory::new().run(&format!(
        "seq 100000 | rollsync place --summary {arguments}"
    ));
    let shares = str::from_utf8(&output.stdout)
        .unwrap()
        .lines()
        .map(|line| line.split_once('\t').unwrap());
    (
        shares
            .map(|(host, key_count)| (host.into(), key_count.parse().unwrap()))
            .collect(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn sequential_keys_are_evenly_distributed_in_any_host_order() {
    let (shares, stderr) = run_summary("--hosts n1,n2,n3,n4,n5,n6,n7,n8");
    assert!(
        stderr.is_empty()
            && shares.len() == 8
            && shares
                .iter()
                .all(|(_, key_count)| (key_count / 25_000.0 - 1.0).abs() < 0.02),
        "{shares:?}"
    );
    assert!(
        run_summary("--hosts n8,n7,n6,n5,n4,n3,n2,n1")
            .0
            .into_iter()
            .rev()
            .eq(shares)
    );
}

#[test]
fn shares_follow_weights_up_to_one_replica_per_key() {
    let (shares, stderr) = run_summary("--hosts a,b,c,d,e --weight a=5 --replicas 1");
    assert!(
        stderr.is_empty() && (shares[0].1 / 100_000.0 - 5.0 / 9.0).abs() < 0.01,
        "{shares:?}"
    );
    let (shares, stderr) = run_summary("--hosts a,b,c,d,e --weight a=5");
    assert!(
        (shares[0].1 / 100_000.0 - (5.0 / 9.0 + 4.0 / 9.0 * 5.0 / 8.0)).abs() < 0.01,
        "{shares:?}"
    );
    assert!(
        stderr.starts_with("rollsync: a cannot be filled"),
        "{stderr}"
    );
}

#[test]
fn near_ties_are_resolved_exactly() {
    // Weights this large leave so few bits of cost that many comparisons are near ties.
    let hosts = (0..40).map(|index| Host {
        name: index.to_string(),
        weight: u32::MAX - index,
        zone: None,
    });
    let placement = Placement::new(hosts).unwrap();
    for key in (0..5000_u32).map(u32::to_le_bytes) {
        assert_eq!(
            placement.replicas(&key, 3),
            placement
                .replicas_with_and_without(&key, 3, 0)
                .map(|both| both.0)
        );
    }
}

#[test]
fn key_is_printed_while_the_next_line_is_incomplete() {
    TestDirectory::new().run_checked(r"coproc rollsync place --hosts a,b,c
        printf 'alpha\n \nbe' >&${COPROC[1]}; read -t 20 -u ${COPROC[0]} key hosts; [ $key = alpha ]");
}
