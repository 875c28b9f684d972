//! The formats that are recognised without an option, in the syntax of [`notation`].
//!
//! [`notation`]: super::notation

use std::sync::{Arc, LazyLock};

use super::super::time_format::TimeFormat;
use super::format::{LogFormat, LogTime};
use super::notation::compile_template;

pub const APACHE_ERROR: &str = "apache-error";
pub const COMBINED: &str = "combined";
pub const SYSLOG: &str = "syslog";

struct Definition {
    /// The value of `--log-format`.
    name: &'static str,
    /// The first columns. The others follow in the order of the template.
    first_columns: &'static str,
    row: &'static str,
    /// The template of the lines that are valid but not rows.
    ignored: &'static str,
    /// A pattern for times that would be slow to detect.
    time_pattern: Option<&'static str>,
    is_utc: bool,
}

const DEFAULTS: Definition = Definition {
    name: "",
    first_columns: "time",
    row: "",
    ignored: "",
    time_pattern: None,
    is_utc: false,
};

/// The header of RFC 5424, or that of RFC 3164 as daemons write it: often without the priority,
/// and sometimes with an RFC 3339 time, or without the hostname or the tag. BusyBox adds a
/// selector. The usual forms are tried first.
/// With the `$last_alternative` `"|"`, the header is optional.
macro_rules! syslog_header {
    ($last_alternative:literal) => {
        concat!(
            "(<{facility,severity:priority}>|)",
            "(1 {time:iso_time} {hostname} {program} {pid} {msgid} {structured_data:structured_data}( \u{feff}| |)",
            "|{time:syslog_time} ",
            "({hostname:name} {program}[{pid}]: |{hostname:name} {program}: ",
            "|{hostname:name} ({selector:selector} |){program:tag}([{pid:digits}]: |: )",
            "|{program}[{pid:digits}]: |{program}: ",
            "|{hostname} ({program}[{pid}]:|{program:tag}([{pid:digits}](:|)|: )|{program}:|))",
            $last_alternative,
            ")",
        )
    };
}

/// The fields that the application and the classic load balancer share.
macro_rules! load_balancer_fields {
    () => {
        concat!(
            "{time:iso_time} {elb} {client_ip,client_port:endpoint} {target_ip,target_port:endpoint} ",
            "{request_processing_time:measurement} {target_processing_time:measurement} ",
            "{response_processing_time:measurement} {elb_status_code:measurement} ",
            "{target_status_code:measurement} {received_bytes:integer} {sent_bytes:integer} ",
            r#""{end?}{method,url,protocol:request}" "{user_agent:quoted}" {ssl_cipher} {ssl_protocol}"#,
        )
    };
}

/// In order of preference. AWS appends new fields to its formats, so those end with `{_:text}`.
const DEFINITIONS: [Definition; 9] = [
    Definition {
        name: COMBINED,
        first_columns: "host time method path status bytes protocol referer agent user ident",
        row: concat!(
            r#"{host,ident,user:client} [{time:text}] "{method,path,protocol:unescaped_request}" "#,
            "{status:status} {bytes:size}{_:extra_fields}{end?}",
            r#"( "{referer:quoted}"( "{agent:quoted}"|)|){_:text}"#,
        ),
        ..DEFAULTS
    },
    Definition {
        name: "haproxy",
        first_columns: "time client_ip client_port frontend backend server method path protocol status bytes",
        row: concat!(
            syslog_header!("|"),
            r"(Connect from {client_ip,client_port:endpoint} to {_} \({frontend}/{_}\)",
            "|{client_ip,client_port:endpoint} [{time:log_time}] {frontend} {backend}/{server} ",
            "({request_ms:measurement}/{queue_ms:measurement}/{connect_ms:measurement}/",
            "{response_ms:measurement}/{total_ms:measurement} {status:measurement} ",
            "{bytes:measurement} {request_cookie} {response_cookie} ",
            "|{queue_ms:measurement}/{connect_ms:measurement}/{total_ms:measurement} {bytes:measurement} )",
            "{termination_state} {actconn:digits}/{feconn:digits}/{beconn:digits}/{srv_conn:digits}/",
            "{retries:measurement} {srv_queue:digits}/{backend_queue:digits}{end?}",
            r"( \{{captures:text}\}( \{{captures_2:text}\}|)|)",
            r#"( "{method,path,protocol:request}"|){_:text}"#,
            "|{client_ip,client_port:endpoint} [{time:log_time}] {frontend}/{_:tag}: {error:text})",
        ),
        ignored: concat!(
            syslog_header!("|"),
            "(Proxy |proxy |Server |Backup Server |backend |Health check |Agent check |Stopping ",
            "|Pausing |Enabling |[NOTICE]|[WARNING]|[ALERT]){_:text}",
        ),
        ..DEFAULTS
    },
    Definition {
        name: "alb",
        row: concat!(
            "{type} ",
            load_balancer_fields!(),
            " {target_group_arn} {trace_id:value} {domain_name:value} {chosen_cert_arn:value} ",
            "{matched_rule_priority} {request_creation_time} {actions_executed:value} ",
            "{redirect_url:value} {error_reason:value} {target_port_list:value} ",
            "{target_status_code_list:value} {classification:value} {classification_reason:value} ",
            "{conn_trace_id}{_:text}",
        ),
        ..DEFAULTS
    },
    Definition {
        name: "elb",
        row: concat!(load_balancer_fields!(), "{_:text}"),
        ..DEFAULTS
    },
    Definition {
        name: "nlb",
        row: concat!(
            "tls {version} {time:iso_time} {elb} {listener} {client_ip,client_port:endpoint} ",
            "{destination_ip,destination_port:endpoint} {connection_time:integer} ",
            "{tls_handshake_time:integer} {received_bytes:integer} {sent_bytes:integer} {end?}",
            "{incoming_tls_alert} {chosen_cert_arn} {chosen_cert_serial} {tls_cipher} ",
            "{tls_protocol_version} {tls_named_group} {domain_name} {alpn_fe_protocol} ",
            "{alpn_be_protocol} {alpn_client_preference_list} {tls_connection_creation_time}{_:text}",
        ),
        is_utc: true,
        ..DEFAULTS
    },
    Definition {
        name: "s3",
        row: concat!(
            "{bucket_owner} {bucket} [{time:log_time}] {remote_ip} {requester} {request_id} ",
            r#"{operation} {key} ("{method,path,protocol:unescaped_request}"|-) "#,
            "{http_status:status} {error_code} {bytes_sent:size} {object_size:integer} ",
            "{total_time:integer} {end?}{turn_around_time:integer} ",
            // S3 does not escape the quotes in these headers.
            r#"("{referer:text}" "{user_agent:s3_agent}""#,
            r#"|("{referer:quoted}"|-) ("{user_agent:s3_agent}"|-)) "#,
            "{version_id} {host_id} {signature_version} {cipher_suite} {authentication_type} ",
            "{host_header} {tls_version} {access_point_arn} {acl_required} {source_region}{_:text}",
        ),
        ..DEFAULTS
    },
    Definition {
        name: "nginx-error",
        row: concat!(
            "{time:0000/00/00 00:00:00} [{level}] {pid:digits}#{tid:digits}: (*{connection:digits} |)",
            "({message:text}, client: {client:item}(, server: {server:item}|)",
            r#"(, request: "{method,path,protocol:request_item}"|)(, subrequest: "{subrequest:quoted_item}"|)"#,
            r#"(, upstream: "{upstream:quoted_item}"|)(, host: "{host:quoted_item}"|)"#,
            r#"(, referrer: "{referrer:quoted_item}"|){_:text}|{message:text})"#,
        ),
        // nginx logs the standard error of a FastCGI program with its line breaks.
        ignored: "( |\t|\"|#|PHP |Stack trace|stack traceback|nginx: ){_:text}",
        time_pattern: Some("%Y/%m/%d %H:%M:%S"),
        ..DEFAULTS
    },
    Definition {
        name: APACHE_ERROR,
        row: concat!(
            "[{time:text}] [({module}:{level}] |{level}] )([pid {pid:digits}(:tid {tid:digits}|)] |)",
            "{message:text}",
        ),
        // Apache writes its messages at startup without a time.
        ignored: "AH{_:digits}: {_:text}",
        ..DEFAULTS
    },
    Definition {
        name: SYSLOG,
        first_columns: "time hostname program pid message",
        row: concat!(syslog_header!(""), "{message:text}"),
        // Continuation lines are indented, and journalctl marks each boot with dashes.
        ignored: "( |\t|-- ){_:text}",
        ..DEFAULTS
    },
];

/// Each built-in format with its name, in order of preference.
pub fn list_formats() -> &'static [(&'static str, Arc<LogFormat>)] {
    static FORMATS: LazyLock<Vec<(&str, Arc<LogFormat>)>> = LazyLock::new(|| {
        let compile = |definition: &Definition| (definition.name, definition.compile().into());
        DEFINITIONS.iter().map(compile).collect()
    });
    &FORMATS
}

impl Definition {
    fn compile(&self) -> LogFormat {
        let mut columns = self.first_columns.split(' ').map(String::from).collect();
        let row_steps = compile_template(self.row, &mut columns);
        let ignored_steps = compile_template(self.ignored, &mut columns);
        let pattern = self.time_pattern.map(String::from);
        LogFormat {
            description: format!("the {} format", self.name),
            time: LogTime {
                format: pattern.map_or_default(TimeFormat::Pattern),
                is_utc: self.is_utc,
                ..LogTime::from_column_names(&columns)
            },
            columns,
            row_steps,
            ignored_steps,
        }
    }
}

/// The names that other formats have for the Combined format's column `name`, in order of
/// preference.
pub fn get_column_aliases(name: &str) -> &'static [&'static str] {
    match name {
        "host" => &[
            "remote_addr",
            "client_ip",
            "remote_ip",
            "c-ip",
            "client",
            "hostname",
        ],
        "time" => &["time_local", "time_iso8601", "msec"],
        "method" => &["request_method", "cs-method"],
        "path" => &["request_uri", "uri", "url", "cs-uri-stem", "cs-uri"],
        "status" => &["elb_status_code", "http_status", "sc-status"],
        "bytes" => &["body_bytes_sent", "bytes_sent", "sent_bytes", "sc-bytes"],
        "protocol" => &["server_protocol", "cs-protocol-version", "cs-version"],
        "referer" => &["http_referer", "referrer", "cs(Referer)"],
        "agent" => &["http_user_agent", "user_agent", "cs(User-Agent)"],
        "user" => &["remote_user", "requester", "cs-username"],
        _ => &[],
    }
}
