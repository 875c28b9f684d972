//! The conditions of `--where` and `--bad`.

use std::cmp::Ordering;
use std::net::IpAddr;

use rollsync::internal::window::Predicate;

use crate::cli::records::ColumnCondition;

const SYNTAX_ERROR: &str = "expected a condition such as status>=500 or level=error";

fn is_operator_char(character: char) -> bool {
    "<>=!".contains(character)
}

pub fn parse_condition(text: &str) -> Result<ColumnCondition, &'static str> {
    let (column, rest) = text.split_at(text.find(is_operator_char).ok_or(SYNTAX_ERROR)?);
    let value_start = rest.find(|character| !is_operator_char(character));
    let (operator, value) = rest.split_at(value_start.ok_or(SYNTAX_ERROR)?);
    let column = column.trim();
    let value = value.trim();
    if column.is_empty() || value.is_empty() {
        return Err(SYNTAX_ERROR);
    }
    Ok(ColumnCondition {
        column: column.into(),
        predicate: parse_predicate(operator, value)?,
    })
}

fn parse_predicate(operator: &str, value: &str) -> Result<Predicate, &'static str> {
    use Ordering::{Equal, Greater, Less};
    const QUOTES: [char; 2] = ['"', '\''];
    let orderings: &[Ordering] = match operator {
        "=" | "==" => &[Equal],
        "!=" | "<>" => &[Less, Greater],
        "<" => &[Less],
        "<=" => &[Less, Equal],
        ">" => &[Greater],
        ">=" => &[Greater, Equal],
        _ => return Err(SYNTAX_ERROR),
    };
    // A 64-bit float would equate an identifier of many digits with its neighbours.
    let is_identifier = value.parse::<IpAddr>().is_ok()
        || matches!(orderings, [Equal] | [Less, Greater])
            && value.len() > 15
            && value.bytes().all(|byte| byte.is_ascii_digit());
    if !is_identifier && let Ok(value) = value.parse() {
        return Ok(Predicate::Number { orderings, value });
    }
    // `5xx` or `500 or x>1` is more likely a mistake than a literal text.
    let resembles_expression =
        value.starts_with(|first: char| first.is_ascii_digit()) || value.contains(is_operator_char);
    if resembles_expression && !is_identifier && !value.starts_with(QUOTES) {
        return Err(
            "the value must be one number or text; repeat the option for several conditions, or quote the value to match it as text",
        );
    }
    let text = value.trim_matches(QUOTES).into();
    match orderings {
        [Equal] if matches!(value.trim_matches(QUOTES), "" | "-") => {
            Err("an empty value or - is missing, and a missing cell satisfies no condition")
        }
        [Equal] => Ok(Predicate::TextEquals(text)),
        [Less, Greater] => Ok(Predicate::TextDiffers(text)),
        _ => Err("the operators <, <=, > and >= require a number"),
    }
}
