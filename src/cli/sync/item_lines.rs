//! Decides which items get a line on standard output and in the log file, and in which format.

use std::os::unix::ffi::OsStrExt;

use anyhow::Result;
use rollsync::internal::{InfoWord, Settings};
use rollsync::sync::{Action, Item, Kind};

use super::text::{Field, ItemFormatter, Template};

const ITEMIZE_FORMAT: &[u8] = b"%i %n%L";
const NAME_FORMAT: &[u8] = b"%n%L";
const DELETION_FORMAT: &[u8] = b"deleting %n";

pub struct ItemLines {
    pub formatter: ItemFormatter,
    /// `None` if no item is printed, except for the deletions that `--info=del` selects.
    output_template: Option<Template>,
    /// `None` if there is no log file.
    log_template: Option<Template>,
    deletion_template: Template,
    /// `--info=del`.
    prints_deletions: bool,
    prints_unchanged: bool,
}

impl ItemLines {
    pub fn new<R>(settings: &Settings<R>, is_quiet: bool) -> Result<Self> {
        let display = &settings.display;
        let name_level = display.get_info_level(InfoWord::Name);
        let output_format = match &display.out_format {
            Some(format) => Some(format.as_bytes()),
            None if display.itemize_level > 0 => Some(ITEMIZE_FORMAT),
            None => (name_level > 0).then_some(NAME_FORMAT),
        };
        // An invalid format is an error even with `--quiet`.
        let output_template = output_format.map(Template::parse).transpose()?;
        let log_format = display.log_file.as_ref().map(|_| {
            let format = display.log_file_format.as_ref();
            format.map_or(ITEMIZE_FORMAT, |format| format.as_bytes())
        });
        Ok(Self {
            formatter: ItemFormatter::new(display, &settings.options),
            output_template: output_template.filter(|_| !is_quiet),
            log_template: log_format.map(Template::parse).transpose()?,
            deletion_template: Template::parse(DELETION_FORMAT)?,
            prints_deletions: display.get_info_level(InfoWord::Deletion) > 0,
            prints_unchanged: display.itemize_level > 1 || name_level > 1,
        })
    }

    /// Whether the lines on standard output have `%i`.
    pub fn is_itemized(&self) -> bool {
        let template = self.output_template.as_ref();
        template.is_some_and(|template| template.contains(Field::Itemization))
    }

    pub fn prints_checksums(&self) -> bool {
        let mut templates = self.output_template.iter().chain(&self.log_template);
        templates.any(|template| template.contains(Field::Checksum))
    }

    pub fn prints_unchanged(&self) -> bool {
        self.prints_unchanged
    }

    /// Whether any item can get a line, on standard output or in the log file.
    pub fn is_enabled(&self) -> bool {
        self.output_template.is_some() || self.log_template.is_some() || self.prints_deletions
    }

    pub fn format_output_line(&self, item: &Item) -> Option<String> {
        let is_deletion = item.action == Action::Deleted;
        let template = match &self.output_template {
            None if is_deletion && self.prints_deletions => &self.deletion_template,
            template => template.as_ref()?,
        };
        if let Some(line) = self.format_change(template, item) {
            return Some(line);
        }
        self.prints_unchanged
            .then(|| self.format_unchanged(template, item))?
    }

    pub fn format_log_line(&self, item: &Item) -> Option<String> {
        self.format_change(self.log_template.as_ref()?, item)
    }

    /// Returns `None` if `item` has no change that `template` can show.
    fn format_change(&self, template: &Template, item: &Item) -> Option<String> {
        let is_itemized = template.contains(Field::Itemization);
        let template = match item.action {
            Action::Deleted if is_itemized || template.contains(Field::Operation) => template,
            Action::Deleted => &self.deletion_template,
            // Only `%i` can show a change of metadata. As in rsync, directories are still named.
            Action::Kept if !is_itemized && item.kind != Kind::Directory => return None,
            _ if is_changed(item) => template,
            _ => return None,
        };
        Some(self.formatter.format_item(template, item))
    }

    /// Returns the line that `-vv` or `-ii` adds for an `item` that `format_change` omits.
    fn format_unchanged(&self, template: &Template, item: &Item) -> Option<String> {
        if is_changed(item) || template.contains(Field::Itemization) {
            Some(self.formatter.format_item(template, item))
        } else if item.kind == Kind::Directory {
            None
        } else {
            Some(format!("{} is uptodate", self.formatter.escape(&item.path)))
        }
    }
}

pub fn is_changed(item: &Item) -> bool {
    let is_new_hard_link =
        item.action == Action::Linked && item.target.is_some() && item.kind != Kind::Symlink;
    item.action == Action::Transferred || !item.differences.is_empty() || is_new_hard_link
}
