//! Measures the readers of `window` and `search`: compressed files, log formats and plain CSV.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use jiff::Timestamp;

use crate::measure::{Bench, Job, ROLLSYNC};
use crate::table::{Cell, Table};

const LOG_LEN: usize = 200_000_000;
/// A row every 37 ms, so that times with a fraction never repeat.
const ROW_INTERVAL_MICROSECONDS: i64 = 37_013;
const COUNT_BY_HOUR: &str = "window hop --size 1h --agg count";

/// In a row, `%` starts a `strftime` directive, and `{...}` is replaced with a random value.
struct Format {
    name: &'static str,
    header: &'static str,
    row: &'static str,
    options: &'static str,
}

const COMBINED: Format = Format::new(
    "Combined",
    r#"{ip} - - [%d/%b/%Y:%T +0000] "GET {path} HTTP/1.1" 200 {size} "https://example.org{path}" "{agent}""#,
);

const OTHER_FORMATS: [Format; 13] = [
    Format {
        name: "Combined, with nginx's `--log-format`",
        options: r#"--log-format '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent"'"#,
        ..COMBINED
    },
    Format {
        name: "Combined, with Apache's `--log-format`",
        options: r#"--log-format '%h %l %u %t "%r" %>s %b "%{Referer}i" "%{User-Agent}i"'"#,
        ..COMBINED
    },
    Format {
        header: "#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) cs(Referer) sc-status sc-substatus sc-win32-status time-taken\n",
        ..Format::new(
            "IIS",
            "%F %T 10.0.0.4 GET {path} - 443 - {ip} {encoded_agent} https://example.org{path} 200 0 0 {ms}",
        )
    },
    Format {
        header: "#Fields: date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status cs(Referer) cs(User-Agent) cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header cs-protocol cs-bytes time-taken\n",
        ..Format::new(
            "CloudFront",
            "%F\t%T\tFRA56-P1\t{size}\t{ip}\tGET\td1234.cloudfront.net\t{path}\t200\t-\t{encoded_agent}\t-\t-\tHit\t{id}{id}{id}\texample.org\thttps\t{ms}\t0.{ms}",
        )
    },
    Format::new(
        "syslog, RFC 3164",
        "%b %e %T web1 sshd[{size}]: Failed password for root from {ip} port {size} ssh2",
    ),
    Format::new(
        "syslog, RFC 5424",
        r#"<38>1 %FT%T%.6f+00:00 web1 sshd {size} - [meta sequenceId="{size}"] Failed password for root from {ip} port {size} ssh2"#,
    ),
    Format::new(
        "logfmt",
        r#"time=%FT%T%.3fZ level=info msg="request completed" client={ip} method=GET path={path} status=200 bytes={size} duration={ms}ms"#,
    ),
    Format::new(
        "nginx's error log",
        r#"%Y/%m/%d %T [error] 812#812: *{size} open() "/srv/www{path}" failed (2: No such file or directory), client: {ip}, server: example.org, request: "GET {path} HTTP/1.1", host: "example.org""#,
    ),
    Format::new(
        "HAProxy",
        r#"%b %e %T lb1 haproxy[812]: {ip}:{size} [%d/%b/%Y:%T%.3f] https~ app/web1 0/0/1/{ms}/{ms} 200 {size} - - ---- 12/12/3/1/0 0/0 "GET {path} HTTP/1.1""#,
    ),
    Format::new(
        "application load balancer",
        r#"h2 %FT%T%.6fZ app/web/{id} {ip}:{size} 10.0.0.4:80 0.000 0.{ms} 0.000 200 200 {ms} {size} "GET https://example.org:443{path} HTTP/2.0" "{agent}" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2 arn:aws:elasticloadbalancing:eu-west-1:123456789012:targetgroup/web/{id} "Root=1-{id}{id}" "example.org" "session-reused" 0 %FT%T%.6fZ "forward" "-" "-" "10.0.0.4:80" "200" "-" "-" TID_{id}{id}"#,
    ),
    Format::new(
        "classic load balancer",
        r#"%FT%T%.6fZ web {ip}:{size} 10.0.0.4:80 0.000041 0.{ms} 0.000027 200 200 0 {size} "GET http://example.org:80{path} HTTP/1.1" "{agent}" - -"#,
    ),
    Format::new(
        "network load balancer",
        "tls 2.0 %FT%T net/web/{id} {id} {ip}:{size} 10.0.0.4:443 {ms} 2 {ms} {size} - arn:aws:acm:eu-west-1:123456789012:certificate/{id}{id} - ECDHE-RSA-AES128-SHA tlsv12 - example.org - - - %FT%T",
    ),
    Format::new(
        "S3",
        r#"{id}{id}{id}{id} assets [%d/%b/%Y:%T +0000] {ip} - {id} REST.GET.OBJECT {path} "GET {path} HTTP/1.1" 200 - {size} {size} {ms} {ms} "-" "{agent}" - {id}{id}{id} SigV4 ECDHE-RSA-AES128-GCM-SHA256 AuthHeader assets.s3.amazonaws.com TLSv1.2 - -"#,
    ),
];

const CSV_FORMATS: [Format; 2] = [
    Format {
        header: "time,user,bytes\n",
        ..Format::new("Unix times", "%s,{size},{size}")
    },
    Format {
        header: "time,user,bytes\n",
        ..Format::new(
            "ISO 8601 times and fractions",
            "%FT%T%.3fZ,{size},{ms}.{ms}",
        )
    },
];

impl Format {
    const fn new(name: &'static str, row: &'static str) -> Self {
        Self {
            name,
            header: "",
            row,
            options: "",
        }
    }

    /// Writes just over [`LOG_LEN`] bytes, and returns the number of rows.
    fn write_file(&self, path: &Path) -> Result<u64> {
        const AGENT: &str = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120.0 Safari/537.36";
        let mut writer = BufWriter::new(File::create(path)?);
        writer.write_all(self.header.as_bytes())?;
        let mut rng = fastrand::Rng::with_seed(7);
        let mut written_len = 0;
        let mut row_count = 0;
        while written_len < LOG_LEN {
            let microseconds = 1_700_000_000_000_000 + row_count * ROW_INTERVAL_MICROSECONDS;
            let row = Timestamp::from_microsecond(microseconds)?
                .strftime(self.row)
                .to_string();
            for part in row.split(['{', '}']).chain(["\n"]) {
                let text = match part {
                    "ip" => format!("10.{}.{}.{}", rng.u8(..4), rng.u8(..), rng.u8(..)),
                    "path" => format!("/articles/{}/page-{}.html", rng.u16(..500), rng.u8(..9)),
                    "size" => rng.u16(..).to_string(),
                    "ms" => rng.u16(..1000).to_string(),
                    "id" => format!("{:016x}", rng.u64(..)),
                    "agent" => AGENT.into(),
                    "encoded_agent" => AGENT.replace(' ', "+"),
                    literal => literal.into(),
                };
                writer.write_all(text.as_bytes())?;
                written_len += text.len();
            }
            row_count += 1;
        }
        writer.flush()?;
        Ok(row_count as u64)
    }
}

/// `baseline` is another build of rollsync, with which plain CSV is compared.
pub fn bench_logs(bench: &Bench, baseline: Option<&Path>) -> Result<()> {
    bench_compressed_files(bench)?;
    bench_formats(bench)?;
    baseline.map_or(Ok(()), |baseline| bench_csv(bench, baseline))
}

/// A job that runs `script`, in which `$0` is `program` and `$1` is `input`.
fn build_job(script: &str, program: &Path, input: &Path, output: &Path) -> Job {
    let shell = ["sh", "-c", script].map(OsString::from);
    Job {
        argv: [&shell[..], &[program.into(), input.into()]].concat(),
        output: output.into(),
        redirect_stdout: true,
        ..Job::default()
    }
}

/// Returns the seconds of the first job and its speedup over the second, whose output must be equal.
fn compare_jobs(bench: &Bench, jobs: [(String, &Path); 2], input: &Path) -> Result<[Cell; 2]> {
    let jobs = [0, 1].map(|index| {
        let (script, program) = &jobs[index];
        let output = bench.scratch_directory.join(format!("output-{index}"));
        build_job(script, program, input, &output)
    });
    let measurements = bench.measure_jobs(&jobs)?;
    jobs[0].verify_output(&jobs[1].output)?;
    Ok([
        Cell::Seconds(measurements[0].seconds),
        measurements[0].speedup_over(measurements[1]),
    ])
}

fn bench_compressed_files(bench: &Bench) -> Result<()> {
    let plain_path = bench.scratch_directory.join("log");
    let path = bench.scratch_directory.join("compressed");
    COMBINED.write_file(&plain_path)?;
    let mut table = Table::print_header(
        "A compressed Combined log of 200 MB",
        &["window", "vs piping", "search", "vs piping"],
    );
    for compressor in ["gzip", "zstd", "xz -T1", "xz -T0", "bzip2"] {
        let status = Command::new("sh")
            .args(["-c", compressor])
            .stdin(File::open(&plain_path)?)
            .stdout(File::create(&path)?)
            .status()?;
        ensure!(status.success(), "{compressor} failed ({status})");
        let mut cells = Vec::new();
        for (arguments, option) in [(COUNT_BY_HOUR, ""), ("search -c 10.1.2.", "--decompress")] {
            let scripts = [
                format!(r#""$0" {arguments} {option} "$1""#),
                format!(r#"{compressor} -d <"$1" | "$0" {arguments}"#),
            ];
            let jobs = scripts.map(|script| (script, Path::new(ROLLSYNC)));
            cells.extend(compare_jobs(bench, jobs, &path)?);
        }
        table.print_row(&format!("`{compressor}`"), cells);
    }
    Ok(())
}

fn bench_formats(bench: &Bench) -> Result<()> {
    let mut table = Table::print_header(
        "Log formats: rows per hour in 200 MB",
        &["a row", "time", "vs Combined"],
    );
    let [combined_path, path, output] =
        ["log", "other-log", "output"].map(|name| bench.scratch_directory.join(name));
    let build_format_job = |format: &Format, input| {
        let script = format!(r#""$0" {COUNT_BY_HOUR} {} "$1""#, format.options);
        build_job(&script, Path::new(ROLLSYNC), input, &output)
    };
    COMBINED.write_file(&combined_path)?;
    for format in [COMBINED].iter().chain(&OTHER_FORMATS) {
        let row_count = format.write_file(&path)?;
        let jobs = [
            build_format_job(&COMBINED, &combined_path),
            build_format_job(format, &path),
        ];
        let measurements = bench.measure_jobs(&jobs)?;
        jobs[1].measure_once()?;
        let result = fs::read_to_string(&output)?;
        let counts = result
            .lines()
            .filter_map(|line| line.rsplit(',').next()?.parse::<u64>().ok());
        ensure!(
            counts.sum::<u64>() == row_count,
            "the counts of {} do not add up to {row_count}",
            format.name
        );
        let cells = vec![
            Cell::Bytes(LOG_LEN as u64 / row_count),
            Cell::Seconds(measurements[1].seconds),
            measurements[1].speedup_over(measurements[0]),
        ];
        table.print_row(format.name, cells);
    }
    Ok(())
}

fn bench_csv(bench: &Bench, baseline: &Path) -> Result<()> {
    let mut table = Table::print_header(
        "Plain CSV of 200 MB",
        &["hop", "vs baseline", "roll", "vs baseline"],
    );
    let path = bench.scratch_directory.join("log");
    for format in &CSV_FORMATS {
        format.write_file(&path)?;
        let mut cells = Vec::new();
        for arguments in [
            "hop --size 1h --agg count,sum:bytes",
            "roll --rows 1000 --agg max:bytes",
        ] {
            let jobs = [Path::new(ROLLSYNC), baseline]
                .map(|program| (format!(r#""$0" window {arguments} "$1""#), program));
            cells.extend(compare_jobs(bench, jobs, &path)?);
        }
        table.print_row(format.name, cells);
    }
    Ok(())
}
