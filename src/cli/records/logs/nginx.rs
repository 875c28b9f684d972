//! The syntax of nginx's `log_format`: `$name` and `${name}`. Each variable is a column.

use rollsync::internal::window::SECOND;

use super::super::time_format::TimeFormat;
use super::conversion::Conversion;
use super::custom::{Content, Part, Variable, append_literal};
use super::extent::Extent;

pub(super) fn parse_format(mut rest: &str) -> Result<Vec<Part>, String> {
    let mut parts = Vec::new();
    while let Some((literal, variable)) = rest.split_once('$') {
        append_literal(&mut parts, literal);
        let is_name_end = |character: char| !character.is_ascii_alphanumeric() && character != '_';
        let (name, remainder) = match variable.strip_prefix('{') {
            Some(braced) => braced.split_once('}').unwrap_or_default(),
            None => variable.split_at(variable.find(is_name_end).unwrap_or(variable.len())),
        };
        if name.is_empty() {
            return Err(format!("expected the name of a variable at ${variable}"));
        }
        parts.push(match name {
            "is_args" => Part::IsArgs,
            _ => Part::Variable(describe_variable(name)),
        });
        rest = remainder;
    }
    append_literal(&mut parts, rest);
    Ok(parts)
}

fn describe_variable(name: &str) -> Variable {
    let create_time = |extent, format| Variable::new_time(name, Content::Delimited(extent), format);
    let content = match name {
        "request" => return Variable::new_request(),
        "time_local" => return create_time(Extent::LogTime, TimeFormat::Auto),
        "time_iso8601" => return create_time(Extent::IsoTime, TimeFormat::Auto),
        "msec" => return create_time(Extent::Number, TimeFormat::Epoch(SECOND)),
        "upstream_response_time"
        | "upstream_connect_time"
        | "upstream_header_time"
        | "upstream_queue_time"
        | "upstream_response_length"
        | "upstream_bytes_received"
        | "upstream_bytes_sent" => {
            return Variable::new(name, Content::List).with_conversion(Conversion::Sum);
        }
        "upstream_addr"
        | "upstream_status"
        | "http_x_forwarded_for"
        | "proxy_add_x_forwarded_for" => Content::List,
        "status" => Content::Delimited(Extent::Status),
        "body_bytes_sent" | "bytes_sent" | "request_length" => Content::Delimited(Extent::Integer),
        "request_time" => Content::Delimited(Extent::Number),
        "remote_addr" | "server_addr" | "server_name" | "request_method" => Content::Word,
        "request_uri" | "uri" | "document_uri" => Content::PrefixedText(b'/'),
        _ => Content::Text,
    };
    Variable::new(name, content)
}
