//! Compares placement with the `hrw-hash` crate.

use std::hint::black_box;
use std::time::Instant;

use anyhow::Result;
use hrw_hash::{HrwNode, HrwNodes};
use rollsync::placement::{Host, Placement};

use crate::measure::Bench;
use crate::table::{Cell, Table};

#[derive(PartialEq, Eq, Hash)]
struct Node {
    name: String,
    weight: u32,
}

impl HrwNode for Node {
    fn capacity(&self) -> usize {
        self.weight as usize
    }
}

pub fn bench_placement(bench: &Bench) -> Result<()> {
    let mut table = Table::print_header(
        "place: the top 2 hosts for a million keys",
        &["rollsync", "hrw-hash", "speed"],
    );
    let keys: Vec<String> = (0..1_000_000)
        .map(|number| format!("/object/{number}"))
        .collect();
    for (host_count, max_weight) in [(8, 1), (100, 1), (8, 3), (100, 3)] {
        let nodes = (0..host_count).map(|index| Node {
            name: format!("host-{index}"),
            weight: 1 + index % max_weight,
        });
        let placement = Placement::new(nodes.clone().map(|Node { name, weight }| Host {
            name,
            weight,
            zone: None,
        }))?;
        let hrw_nodes = HrwNodes::new(nodes);
        let seconds = bench.time_interleaved(2, |tool_index| {
            let start = Instant::now();
            for key in &keys {
                if tool_index == 0 {
                    for host in placement
                        .replicas(black_box(key.as_bytes()), black_box(2))?
                        .iter()
                    {
                        black_box(host);
                    }
                } else {
                    for node in hrw_nodes.sorted(black_box(key)).take(black_box(2)) {
                        black_box(node);
                    }
                }
            }
            Ok(start.elapsed())
        })?;
        let suffix = if max_weight > 1 { ", weighted" } else { "" };
        let name = format!("{host_count} hosts{suffix}");
        table.print_row(
            &name,
            vec![
                Cell::Seconds(seconds[0]),
                Cell::Seconds(seconds[1]),
                Cell::Ratio(seconds[1] / seconds[0]),
            ],
        );
    }
    Ok(())
}
