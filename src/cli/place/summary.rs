//! Prints the number of keys of each host, and how it changes when a host joins or leaves.

use std::io::{self, Write};

use rollsync::internal::HostLoad;
use rollsync::placement::Placement;
use serde_json::json;

use super::format::OutputFormat;

const BAR_WIDTH: u64 = 32;

pub struct Summary<'a> {
    pub placement: &'a Placement,
    pub replica_count: usize,
    /// In the order of the hosts of `placement`.
    pub loads: &'a [HostLoad],
    /// Whether a host joins or leaves, so that gains and losses are printed.
    pub has_change: bool,
}

impl Summary<'_> {
    pub fn write_to(&self, writer: &mut impl Write, format: OutputFormat) -> io::Result<()> {
        match format {
            OutputFormat::Json => self.write_json(writer),
            OutputFormat::Terminal => self.write_chart(writer),
            OutputFormat::Plain => self.write_tab_separated(writer),
        }
    }

    fn iter_hosts(&self) -> impl Iterator<Item = (&str, &HostLoad)> {
        let names = self.placement.hosts().iter().map(|host| &*host.name);
        names.zip(self.loads)
    }

    /// Returns the number of replicas on all hosts, or 1 if there are none, for use as a divisor.
    fn count_total_replicas(&self) -> f64 {
        let total: u64 = self.loads.iter().map(|load| load.key_count).sum();
        total.max(1) as f64
    }

    fn write_json(&self, writer: &mut impl Write) -> io::Result<()> {
        let total = self.count_total_replicas();
        let mut is_fillable = vec![true; self.loads.len()];
        for index in self.placement.unfillable(self.replica_count) {
            is_fillable[index] = false;
        }
        for ((name, load), is_fillable) in self.iter_hosts().zip(is_fillable) {
            let mut object = json!({
                "host": name,
                "held": load.key_count,
                "share": load.key_count as f64 / total,
                "can_be_filled": is_fillable,
            });
            if self.has_change {
                object["gained"] = load.gained_count.into();
                object["lost"] = load.lost_count.into();
            }
            writeln!(writer, "{object}")?;
        }
        Ok(())
    }

    fn write_chart(&self, writer: &mut impl Write) -> io::Result<()> {
        let total = self.count_total_replicas();
        let mut max_count = 1;
        let mut name_width = 0;
        for (name, load) in self.iter_hosts() {
            max_count = max_count.max(load.key_count + load.gained_count);
            name_width = name_width.max(name.chars().count());
        }
        let count_width = max_count.to_string().len();
        let get_bar_len = |count: u64| ((count * BAR_WIDTH + max_count / 2) / max_count) as usize;
        for (name, load) in self.iter_hosts() {
            write!(
                writer,
                "{name:name_width$}  {:count_width$}",
                load.key_count
            )?;
            if self.has_change {
                write!(writer, "  {:+1$}", load.gained_count, count_width + 1)?;
            }
            let percent = load.key_count as f64 / total * 100.0;
            let held_len = get_bar_len(load.key_count);
            let gained_len = get_bar_len(load.key_count + load.gained_count) - held_len;
            let bar = "█".repeat(held_len) + &"░".repeat(gained_len);
            writeln!(writer, "  {percent:5.1}%  {bar}")?;
        }
        Ok(())
    }

    fn write_tab_separated(&self, writer: &mut impl Write) -> io::Result<()> {
        for (name, load) in self.iter_hosts() {
            write!(writer, "{name}\t{}", load.key_count)?;
            if self.has_change {
                write!(writer, "\t{}", load.gained_count)?;
            }
            writeln!(writer)?;
        }
        Ok(())
    }
}
