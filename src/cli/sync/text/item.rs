//! Formats the line of one item.

use std::cell::LazyCell;
use std::fmt::Write;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rollsync::internal::DisplayOptions;
use rollsync::sync::{Action, Differences, Direction, Item, Kind, Options, Time};

use super::escape::Charset;
use super::number::NumberFormat;
use super::template::{Field, Segment, Template};

pub struct ItemFormatter {
    display: DisplayOptions,
    charset: Charset,
    time_zone: LazyCell<TimeZone>,
    preserves_times: bool,
    preserves_symlinks: bool,
}

impl ItemFormatter {
    pub fn new(display: &DisplayOptions, options: &Options) -> Self {
        let charset = if display.is_8_bit_output {
            Charset::Utf8
        } else {
            Charset::from_locale()
        };
        Self {
            display: display.clone(),
            charset,
            time_zone: LazyCell::new(TimeZone::system),
            preserves_times: options.times,
            preserves_symlinks: options.symlinks,
        }
    }

    pub fn escape(&self, text: &[u8]) -> String {
        self.charset.escape(text)
    }

    pub fn format_item(&self, template: &Template, item: &Item) -> String {
        let mut line = String::new();
        for segment in &template.segments {
            match *segment {
                Segment::Text(ref text) => line += &self.escape(text),
                Segment::Field {
                    field,
                    width,
                    number_format,
                } => {
                    let text = self.format_field(field, number_format, item);
                    let padded_width = width.unsigned_abs();
                    let _ = if width < 0 {
                        write!(line, "{text:<padded_width$}")
                    } else {
                        write!(line, "{text:>padded_width$}")
                    };
                }
            }
        }
        line
    }

    /// Returns the line of `--debug=fuzzy`.
    pub fn format_basis(&self, path: &[u8], basis_path: &[u8]) -> String {
        format!(
            "fuzzy basis selected for {}: {}",
            self.escape(path),
            self.escape(basis_path)
        )
    }

    /// Returns the line of `--list-only`.
    pub fn format_listing(&self, item: &Item) -> String {
        let kind = match item.kind {
            Kind::File => '-',
            Kind::Directory => 'd',
            Kind::Symlink => 'l',
            Kind::BlockDevice => 'b',
            Kind::CharacterDevice => 'c',
            Kind::Fifo => 'p',
            Kind::Socket => 's',
        };
        let number_format = NumberFormat::from_level(self.display.human_readable_level);
        let size_width = match number_format {
            NumberFormat::Plain => 11,
            _ => 14,
        };
        let mut line = format!(
            "{kind}{} {:>size_width$} {} {}",
            format_permissions(item.mode),
            number_format.format_size(item.len),
            self.format_modification_time(item.modified),
            self.escape(&item.path)
        );
        if self.preserves_symlinks {
            line += &self.format_link_target(item);
        }
        line
    }

    fn format_field(&self, field: Field, number_format: NumberFormat, item: &Item) -> String {
        let is_deletion = item.action == Action::Deleted;
        match field {
            Field::PercentSign => "%".into(),
            Field::Path => self.format_path(item),
            Field::SourcePath if is_deletion => self.escape(&item.path),
            Field::SourcePath => {
                let prefix = self.display.source_prefix.trim_prefix(b"/");
                self.escape(&[prefix, &item.path].concat())
            }
            Field::LinkTarget => self.format_link_target(item),
            Field::Itemization => self.format_itemization(item),
            Field::Len if is_deletion => "0".into(),
            Field::Len => number_format.format_size(item.len),
            Field::LiteralBytes => number_format.format_size(item.literal),
            Field::Permissions => format_permissions(item.mode),
            Field::Checksum => match item.checksum {
                Some(checksum) => format!("{:032x}", u128::from_be_bytes(checksum)),
                None => " ".repeat(32),
            },
            Field::UserId => item.owner.unwrap_or(0).to_string(),
            Field::GroupId => item.group.map_or("DEFAULT".into(), |id| id.to_string()),
            Field::ModificationTime => {
                let time = self.format_modification_time(item.modified);
                time.replace(' ', "-")
            }
            Field::CurrentTime => format_time(&self.time_zone, Timestamp::now()),
            Field::ProcessId => std::process::id().to_string(),
            Field::Operation if is_deletion => "del.".into(),
            Field::Operation if self.display.direction == Some(Direction::Pull) => "recv".into(),
            Field::Operation => "send".into(),
        }
    }

    fn format_path(&self, item: &Item) -> String {
        let mut path = self.escape(&item.path);
        if item.action != Action::Deleted && self.display.is_under_absolute_source(&item.path) {
            path.insert(0, '/');
        }
        if item.kind == Kind::Directory {
            path.push('/');
        }
        path
    }

    /// Returns ` => TARGET` for a hard link, ` -> TARGET` for a symlink, and otherwise nothing.
    fn format_link_target(&self, item: &Item) -> String {
        let Some(target) = &item.target else {
            return String::new();
        };
        let is_hard_link = item.action == Action::Linked
            && (item.kind != Kind::Symlink || !item.differences.is_empty());
        let arrow = if is_hard_link { "=>" } else { "->" };
        format!(" {arrow} {}", self.escape(target))
    }

    fn format_modification_time(&self, time: Time) -> String {
        let timestamp = Timestamp::from_second(time.seconds).unwrap_or(Timestamp::MAX);
        format_time(&self.time_zone, timestamp)
    }

    /// Returns the eleven characters of `-i`.
    fn format_itemization(&self, item: &Item) -> String {
        let action = match item.action {
            Action::Deleted => return "*deleting  ".into(),
            Action::Transferred if self.display.direction == Some(Direction::Push) => '<',
            Action::Transferred => '>',
            Action::Created => 'c',
            Action::Linked => 'h',
            Action::Kept => '.',
        };
        let kind = match item.kind {
            Kind::File => 'f',
            Kind::Directory => 'd',
            Kind::Symlink => 'L',
            Kind::BlockDevice | Kind::CharacterDevice => 'D',
            Kind::Fifo | Kind::Socket => 'S',
        };
        let mut itemization = String::from_iter([action, kind]);
        if item.differences.has(Differences::NEW) {
            itemization += "+++++++++";
        } else if item.differences.is_empty() && item.action != Action::Transferred {
            itemization += "         ";
        } else {
            itemization.extend(self.get_difference_letters(item.differences));
        }
        itemization
    }

    fn get_difference_letters(&self, differences: Differences) -> [char; 9] {
        let select_letter = |difference, letter| {
            if differences.has(difference) {
                letter
            } else {
                '.'
            }
        };
        // `T` means that the time is set to that of the transfer.
        let time_letter = if self.preserves_times { 't' } else { 'T' };
        [
            select_letter(Differences::CONTENT, 'c'),
            select_letter(Differences::SIZE, 's'),
            select_letter(Differences::TIME, time_letter),
            select_letter(Differences::PERMISSIONS, 'p'),
            select_letter(Differences::OWNER, 'o'),
            select_letter(Differences::GROUP, 'g'),
            select_letter(Differences::ACCESS_TIME, 'u'),
            select_letter(Differences::ACL, 'a'),
            select_letter(Differences::XATTRS, 'x'),
        ]
    }
}

pub fn format_time(time_zone: &TimeZone, timestamp: Timestamp) -> String {
    let local_time = time_zone.to_datetime(timestamp);
    local_time.strftime("%Y/%m/%d %H:%M:%S").to_string()
}

/// Formats `mode` as `ls -l` does, such as `rwxr-sr-x`.
fn format_permissions(mode: u32) -> String {
    let mut text = String::with_capacity(9);
    for (shift, special_bit, special_letter) in
        [(6, 0o4000, 's'), (3, 0o2000, 's'), (0, 0o1000, 't')]
    {
        let class_bits = mode >> shift;
        text.push(if class_bits & 4 != 0 { 'r' } else { '-' });
        text.push(if class_bits & 2 != 0 { 'w' } else { '-' });
        text.push(match (mode & special_bit != 0, class_bits & 1 != 0) {
            (true, true) => special_letter,
            (true, false) => special_letter.to_ascii_uppercase(),
            (false, true) => 'x',
            (false, false) => '-',
        });
    }
    text
}
