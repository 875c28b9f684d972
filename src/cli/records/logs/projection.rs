//! Removes from a template the work that only unread columns need. The result matches the same
//! lines.

use super::conversion::Conversion;
use super::extent::Extent;
use super::template::Step;

/// Afterwards, only the cells of `read_columns` are valid.
pub(super) fn project_steps(steps: &mut Vec<Step>, read_columns: &[usize]) {
    // Optional parts are irrelevant before a field that discards the rest of the line.
    while let [
        ..,
        choice @ Step::Choice(alternatives),
        last @ Step::Field(field),
    ] = &steps[..]
        && alternatives
            .last()
            .is_some_and(|last| last.steps.is_empty())
        && field.extent == Extent::Text
        && field.suffix.is_empty()
        && !is_read(choice, read_columns)
        && !is_read(last, read_columns)
    {
        steps.remove(steps.len() - 2);
    }
    for step in steps {
        let is_unread = !is_read(step, read_columns);
        match step {
            Step::Field(field) => {
                // These conversions accept any text.
                if is_unread && matches!(field.conversion, Conversion::Request | Conversion::Client)
                {
                    field.conversion = Conversion::Verbatim;
                }
            }
            Step::Choice(alternatives) => {
                for alternative in alternatives {
                    project_steps(&mut alternative.steps, read_columns);
                }
            }
            Step::Literal(_) | Step::AllowEnd => {}
        }
    }
}

/// Whether `step` sets a cell of `read_columns`.
fn is_read(step: &Step, read_columns: &[usize]) -> bool {
    match step {
        Step::Field(field) => field
            .columns
            .iter()
            .any(|column| read_columns.contains(column)),
        Step::Choice(alternatives) => alternatives
            .iter()
            .flat_map(|alternative| &alternative.steps)
            .any(|step| is_read(step, read_columns)),
        Step::Literal(_) | Step::AllowEnd => false,
    }
}
