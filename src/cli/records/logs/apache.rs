//! The syntax of Apache's `LogFormat`: `%h`, `%>s`, `%{Referer}i` and so on.

use jiff::Timestamp;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;

use super::super::time_format::TimeFormat;
use super::conversion::Conversion;
use super::custom::{Content, Part, Variable, append_literal};
use super::extent::Extent;

/// A `%` directive, without its conditions and its `<` or `>`.
struct Directive<'a> {
    argument: &'a str,
    letter: &'a str,
}

pub(super) fn parse_format(mut rest: &str) -> Result<Vec<Part>, String> {
    let mut parts = Vec::new();
    while let Some((literal, directive_start)) = rest.split_once('%') {
        append_literal(&mut parts, literal);
        let (directive, remainder) = split_directive(directive_start)
            .ok_or_else(|| format!("the directive %{directive_start} is incomplete"))?;
        rest = remainder;
        match (directive.letter, directive.argument) {
            ("%", _) => append_literal(&mut parts, "%"),
            ("t", "" | "begin" | "end") => {
                let content = Content::Delimited(Extent::LogTime);
                append_literal(&mut parts, "[");
                parts.push(Part::Variable(Variable::new_time(
                    "time",
                    content,
                    TimeFormat::Auto,
                )));
                append_literal(&mut parts, "]");
            }
            ("t", argument) => parts.push(Part::Variable(parse_time(argument, &mut rest)?)),
            _ => parts.push(Part::Variable(describe_directive(&directive)?)),
        }
    }
    append_literal(&mut parts, rest);
    Ok(parts)
}

/// Splits the text after a `%` into its directive and the remainder.
fn split_directive(text: &str) -> Option<(Directive<'_>, &str)> {
    let is_modifier = |character: char| character.is_ascii_digit() || "!,<>".contains(character);
    let text = text.trim_start_matches(is_modifier);
    let (argument, text) = match text.strip_prefix('{') {
        Some(braced) => braced.split_once('}')?,
        None => ("", text),
    };
    let text = text.trim_start_matches(is_modifier);
    let (letter, remainder) = text.split_at_checked(if text.starts_with('^') { 3 } else { 1 })?;
    Some((Directive { argument, letter }, remainder))
}

/// Describes `%{argument}t`. One time is often written with several directives, as in
/// `%{%F %T}t.%{msec_frac}t`, so the adjacent ones are consumed from `rest` too.
fn parse_time(argument: &str, rest: &mut &str) -> Result<Variable, String> {
    let is_end_time = argument.starts_with("end:");
    let unit = argument.trim_prefix("begin:").trim_prefix("end:");
    if let "msec" | "usec" = unit {
        let format = TimeFormat::Epoch(if unit == "msec" { 1_000_000 } else { 1000 });
        return Ok(Variable::new_time(
            "time",
            Content::Delimited(Extent::Digits),
            format,
        ));
    }
    let mut pattern = String::from(convert_time_argument(argument));
    while let Some((literal, directive_start)) = rest.split_once('%')
        && let Some((next, remainder)) = split_directive(directive_start)
        && next.letter == "t"
        && next.argument.starts_with("end:") == is_end_time
        && convert_time_argument(next.argument).contains('%')
    {
        pattern += literal;
        pattern += convert_time_argument(next.argument);
        *rest = remainder;
    }
    let example_time = Timestamp::constant(1_700_000_000, 1).to_zoned_datetime(TimeZone::UTC);
    let example = strtime::format(&pattern, &example_time)
        .map_err(|_| format!("the time format {pattern} is not supported"))?;
    // A zone abbreviation cannot be parsed with a pattern.
    let format = if pattern.contains("%Z") {
        TimeFormat::Auto
    } else {
        TimeFormat::Pattern(pattern)
    };
    Ok(Variable::new_time("time", Content::Words(example), format))
}

/// The `strftime` pattern of the argument of `%t`.
fn convert_time_argument(argument: &str) -> &str {
    match argument.trim_prefix("begin:").trim_prefix("end:") {
        "sec" => "%s",
        "msec_frac" | "usec_frac" => "%f",
        pattern => pattern,
    }
}

fn describe_directive(&Directive { argument, letter }: &Directive) -> Result<Variable, String> {
    const INTEGER: Content = Content::Delimited(Extent::Integer);
    let header_name = argument.to_lowercase().replace('-', "_");
    let (name, content) = match (letter, &*header_name) {
        ("r", _) => return Ok(Variable::new_request()),
        ("b", _) => {
            return Ok(Variable::new("bytes", INTEGER).with_conversion(Conversion::DashIsZero));
        }
        ("B", _) => ("bytes", INTEGER),
        ("O", _) => ("bytes_sent", INTEGER),
        ("I", _) => ("bytes_received", INTEGER),
        ("S", _) => ("bytes_transferred", INTEGER),
        ("s", _) => ("status", Content::Delimited(Extent::Status)),
        ("D", _) | ("T", "us") => ("duration_us", INTEGER),
        ("T", "ms") => ("duration_ms", INTEGER),
        ("T", _) => ("duration_s", INTEGER),
        ("^FB", _) => ("first_byte_us", INTEGER),
        ("k", _) => ("keepalive_count", INTEGER),
        ("p", "remote") => ("client_port", INTEGER),
        ("p", _) => ("port", INTEGER),
        ("P", "" | "pid") => ("pid", INTEGER),
        ("P", _) => ("tid", Content::Word),
        ("h", _) => ("host", Content::Word),
        ("a", "c") => ("peer_ip", Content::Word),
        ("a", _) => ("client_ip", Content::Word),
        ("A", _) => ("server_ip", Content::Word),
        ("l", _) => ("ident", Content::Word),
        ("u", _) => ("user", Content::Text),
        ("v" | "V", _) => ("vhost", Content::Word),
        ("m", _) => ("method", Content::Word),
        ("U", _) => ("path", Content::PrefixedText(b'/')),
        ("q", _) => ("query", Content::PrefixedText(b'?')),
        ("H", _) => ("protocol", Content::Word),
        ("f", _) => ("filename", Content::Text),
        ("L", _) => ("log_id", Content::Word),
        ("R", _) => ("handler", Content::Word),
        ("X", _) => ("connection_status", Content::Word),
        ("i", "user_agent") => ("agent", Content::Text),
        ("i", "host") => ("host_header", Content::Text),
        ("i", name @ "x_forwarded_for") => (name, Content::List),
        // mod_ssl adds `%{...}x` and `%{...}c`.
        ("i" | "o" | "e" | "n" | "C" | "x" | "c" | "^ti" | "^to", name) if !name.is_empty() => {
            (name, Content::Text)
        }
        _ => {
            return Err(format!(
                "the directive %{letter} is unknown, or requires a name in braces"
            ));
        }
    };
    Ok(Variable::new(name, content))
}
