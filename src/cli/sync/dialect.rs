//! The wording of error lines, on standard error and in the log file.

use rollsync::Printable;
use rollsync::sync::Problem;

use super::exit_status::ExitStatus;

/// Backup scripts search rsync's output for `rsync:`, `rsync error:`, `file has vanished:` and
/// error numbers, so a link named `rsync` prints those.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Rollsync,
    Rsync,
}

impl Dialect {
    fn format_error(self, message: &str) -> String {
        match self {
            Self::Rollsync => format!("rollsync: {message}"),
            Self::Rsync => match message.rsplit_once("(os error ") {
                Some((before, after)) => format!("rsync: {before}({after}"),
                None => format!("rsync: {message}"),
            },
        }
    }

    pub fn format_problem(self, problem: &Problem) -> String {
        if self == Self::Rsync && problem.has_vanished {
            return format!("file has vanished: \"{}\"", Printable(&problem.path));
        }
        self.format_error(&problem.to_string())
    }

    /// Returns the warning for a `path` of `flag`, such as `--link-dest`, that does not exist.
    /// rsync's line has no prefix, since scripts treat `rsync:` as a failure.
    pub fn format_missing_basis_directory(self, flag: &str, path: &str) -> String {
        if self == Self::Rsync {
            return format!("{flag} arg does not exist: {path}");
        }
        let advice = if path.starts_with('/') {
            ""
        } else {
            "; a relative path is resolved from the destination"
        };
        self.format_error(&format!("{flag}={path} does not exist{advice}"))
    }

    /// Returns the last lines of a run that exits with `status` because of `message`.
    pub fn format_exit(self, status: ExitStatus, message: &str) -> Vec<String> {
        if self == Self::Rollsync {
            return vec![self.format_error(message)];
        }
        let status_line = format_rsync_status(status);
        match status {
            // For these statuses, `message` only repeats rsync's description.
            ExitStatus::INTERRUPTED | ExitStatus::PARTIAL_TRANSFER | ExitStatus::VANISHED => {
                vec![status_line]
            }
            _ => vec![self.format_error(message), status_line],
        }
    }
}

/// Returns the last line that rsync prints after a failure.
fn format_rsync_status(status: ExitStatus) -> String {
    let severity = match status {
        ExitStatus::VANISHED => "warning",
        _ => "error",
    };
    format!(
        "rsync {severity}: {} (code {}) [rollsync={}]",
        status.description(),
        status.code(),
        env!("CARGO_PKG_VERSION")
    )
}
