//! Markdown tables with an optional last row of geometric means.

#[derive(Clone, Copy)]
pub enum Cell {
    Seconds(f64),
    Bytes(u64),
    /// Only columns of ratios have a geometric mean.
    Ratio(f64),
}

pub struct Table {
    column_count: usize,
    rows: Vec<Vec<Cell>>,
}

impl Table {
    /// `columns` excludes the first column, which holds the rows' names.
    pub fn print_header(title: &str, columns: &[impl AsRef<str>]) -> Self {
        let names: Vec<&str> = columns.iter().map(AsRef::as_ref).collect();
        println!(
            "\n### {title}\n\n| | {} |\n|---|{}",
            names.join(" | "),
            "--:|".repeat(names.len())
        );
        Self {
            column_count: names.len(),
            rows: Vec::new(),
        }
    }

    pub fn print_row(&mut self, name: &str, cells: Vec<Cell>) {
        println!(
            "| {name} | {} |",
            cells
                .iter()
                .map(Cell::format)
                .collect::<Vec<_>>()
                .join(" | ")
        );
        self.rows.push(cells);
    }

    pub fn print_geometric_means(self) {
        if self.rows.is_empty() {
            return;
        }
        let cells: Vec<String> = (0..self.column_count)
            .map(|column| match self.geometric_mean(column) {
                Some(mean) => format!("**{}**", Cell::Ratio(mean).format()),
                None => String::new(),
            })
            .collect();
        println!("| geometric mean | {} |", cells.join(" | "));
    }

    /// Returns `None` unless every cell of `column` is a ratio.
    fn geometric_mean(&self, column: usize) -> Option<f64> {
        let mut log_sum = 0.0;
        for row in &self.rows {
            let Cell::Ratio(ratio) = row[column] else {
                return None;
            };
            log_sum += ratio.ln();
        }
        Some((log_sum / self.rows.len() as f64).exp())
    }
}

impl Cell {
    fn format(&self) -> String {
        match *self {
            Self::Seconds(seconds @ ..0.01) => format!("{:.2} ms", seconds * 1e3),
            Self::Seconds(seconds) => format!("{seconds:.3} s"),
            Self::Bytes(bytes @ ..1000) => format!("{bytes} B"),
            Self::Bytes(bytes @ ..1_000_000) => format!("{:.1} KB", bytes as f64 / 1e3),
            Self::Bytes(bytes) => format!("{:.1} MB", bytes as f64 / 1e6),
            Self::Ratio(ratio @ ..10.0) => format!("{ratio:.2}×"),
            Self::Ratio(ratio) => format!("{ratio:.1}×"),
        }
    }
}
