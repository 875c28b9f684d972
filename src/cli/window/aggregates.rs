//! The `--agg` and `--approx` options.

use std::str::FromStr;

use anyhow::Result;
use clap::Args;
use rollsync::internal::window::{Accuracy, AggregateFunction, Measure};

use crate::cli::records::Request;

#[derive(Args)]
pub struct AggregateOptions {
    /// The aggregates, as in count,mean:bytes,distinct:host. Each is count, or FUNCTION:COLUMN with
    /// count, sum, mean, min, max, first, last, std, var, median, p99 (or any percentile) or
    /// distinct
    #[arg(long, value_name = "LIST", required = true, value_delimiter = ',')]
    agg: Vec<AggregateSpec>,
    /// Estimate distinct counts and percentiles with sketches (hop and session only; roll is always
    /// exact)
    #[arg(long)]
    approx: bool,
}

/// One item of `--agg`.
#[derive(Clone)]
struct AggregateSpec {
    function: AggregateFunction,
    input_column: Option<String>,
    output_column: String,
}

/// Every function except the quantiles.
const FUNCTIONS: [(&str, AggregateFunction); 10] = [
    ("count", AggregateFunction::Count),
    ("sum", AggregateFunction::Sum),
    ("mean", AggregateFunction::Mean),
    ("min", AggregateFunction::Min),
    ("max", AggregateFunction::Max),
    ("first", AggregateFunction::First),
    ("last", AggregateFunction::Last),
    ("std", AggregateFunction::StandardDeviation),
    ("var", AggregateFunction::Variance),
    ("distinct", AggregateFunction::Distinct),
];

/// Parses a percentage to a fraction. Scaling the text, not the number, makes 99.9 the float
/// nearest to 0.999.
pub fn parse_percentage(text: &str) -> Option<f64> {
    format!("{text}e-2").parse().ok()
}

fn parse_function(name: &str) -> Option<AggregateFunction> {
    if name == "median" {
        return Some(AggregateFunction::Quantile(0.5));
    }
    if let Some(percentage) = name.strip_prefix('p') {
        let fraction = parse_percentage(percentage)?;
        let is_in_range = (0.0..=1.0).contains(&fraction);
        return is_in_range.then_some(AggregateFunction::Quantile(fraction));
    }
    let (_, function) = FUNCTIONS.into_iter().find(|&(known, _)| known == name)?;
    Some(function)
}

impl FromStr for AggregateSpec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, column) = text.split_once(':').unwrap_or((text, ""));
        let name = name.trim().to_ascii_lowercase();
        let column = column.trim();
        let Some(function) = parse_function(&name) else {
            let names = FUNCTIONS.map(|(name, _)| name).join(", ");
            return Err(format!("expected one of {names}, median, or p0 to p100"));
        };
        if !column.is_empty() {
            Ok(Self {
                function,
                input_column: Some(column.into()),
                output_column: format!("{name}_{column}"),
            })
        } else if function == AggregateFunction::Count {
            Ok(Self {
                function,
                input_column: None,
                output_column: name,
            })
        } else {
            Err(format!("{name} requires a column, as in {name}:bytes"))
        }
    }
}

impl AggregateOptions {
    pub fn output_columns(&self) -> impl Iterator<Item = String> {
        self.agg.iter().map(|spec| spec.output_column.clone())
    }

    pub fn accuracy(&self) -> Accuracy {
        if self.approx {
            Accuracy::Approximate
        } else {
            Accuracy::Exact
        }
    }

    /// Returns an empty measure for each aggregate, and adds its input column to `request`.
    pub fn build_measures(
        &self,
        request: &mut Request,
        accuracy: Accuracy,
    ) -> Result<Vec<Measure>> {
        let build_measure = |spec: &AggregateSpec| {
            let column = spec.input_column.as_ref().map(|name| {
                if spec.function.reads_text() {
                    request.add_text_column(name)
                } else {
                    request.add_number_column(name)
                }
            });
            Ok(Measure::new(spec.function, column, accuracy)?)
        };
        self.agg.iter().map(build_measure).collect()
    }
}
