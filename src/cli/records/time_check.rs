//! Detects time columns that would parse without an error, but probably to incorrect times.

use jiff::civil::Time;
use jiff::tz::TimeZone;

use super::cell::{is_missing, quote_text};
use super::layout::{Layout, normalize_name};
use super::time_format::TimeFormat;
use super::time_text::{
    CivilTime, FIXED_POINT_SCALE, ZoneSpec, convert_serial_date, parse_fixed_point,
    parse_in_either_order, parse_with_pattern,
};

/// Spreadsheet serial numbers of the years 1927 to 2119.
const SERIAL_DATES: std::ops::Range<u64> = 10_000..80_000;
/// Dates without separators, with their digit counts. `%y%m%d%H%M` is omitted, because its values
/// resemble current Unix times in seconds.
const COMPACT_DATE_PATTERNS: [(&str, usize); 12] = [
    ("%Y", 4),
    ("%Y%m", 6),
    ("%y%m%d", 6),
    ("%Y%m%d", 8),
    ("%d%m%Y", 8),
    ("%m%d%Y", 8),
    ("%Y%j", 7),
    ("%Y%m%d%H", 10),
    ("%Y%m%d%H%M", 12),
    ("%y%m%d%H%M%S", 12),
    ("%Y%m%d%H%M%S", 14),
    ("%Y%m%d%H%M%S%f", 17),
];
/// Names of columns that hold the time of day, possibly as a plain number.
const TIME_OF_DAY_NAMES: [&str; 14] = [
    "hour",
    "hourofday",
    "timeofday",
    "clock",
    "hhmm",
    "hhmmss",
    "uhrzeit",
    "zeit",
    "stunde",
    "heure",
    "hora",
    "ora",
    "tijd",
    "tid",
];
const ZONE_NAMES: [&str; 5] = ["tz", "timezone", "utcoffset", "tzoffset", "zeitzone"];
/// Names that have other meanings too, so `EAST` or `-1230` in such a column is not a zone.
const GENERIC_ZONE_NAMES: [&str; 2] = ["zone", "offset"];
/// The number of rows that are sampled to decide whether a column has only dates or local times.
const SAMPLE_ROW_COUNT: usize = 20;

/// Fails if the numbers in `column` would be parsed as Unix times, but all look like dates.
pub(super) fn check_numeric_dates(
    layout: &Layout,
    head: &[u8],
    column: usize,
) -> Result<(), String> {
    let mut example = None;
    let mut are_all_dates = true;
    layout.visit_rows_while(head, |record| {
        let cell = record.cell(column);
        // 0, 99991231 and 99999999 are placeholders for unknown dates.
        if let Some(number) = parse_integer_part(cell)
            && !matches!(number, 0 | 99_991_231 | 99_999_999)
        {
            match guess_date_format(number) {
                Some(format) => _ = example.get_or_insert_with(|| (quote_text(cell), format)),
                None => are_all_dates = false,
            }
        }
        are_all_dates
    });
    match example.filter(|_| are_all_dates) {
        Some((cell, format)) => Err(format!(
            "in the column {}, {cell} could be a date or seconds since 1970; pass --time-format {format}, or else s, ms, us or ns",
            quote_text(&layout.columns[column])
        )),
        None => Ok(()),
    }
}

/// The integer part of the number in `cell`, unless it is negative.
fn parse_integer_part(cell: &[u8]) -> Option<u64> {
    u64::try_from(parse_fixed_point(cell)?.div_euclid(FIXED_POINT_SCALE)).ok()
}

/// A `--time-format` with which `number` is a date near the present.
fn guess_date_format(number: u64) -> Option<&'static str> {
    if SERIAL_DATES.contains(&number) {
        return Some("spreadsheet");
    }
    let digit_count = number.ilog10() as usize + 1;
    let is_date = |&&(pattern, width): &&(&str, usize)| {
        // A spreadsheet drops a leading zero.
        (width - 1..=width).contains(&digit_count)
            && parse_with_pattern(pattern, format!("{number:0width$}").as_bytes())
                .is_some_and(|time| (1900..=2100).contains(&time.datetime.year()))
    };
    let (pattern, _) = COMPACT_DATE_PATTERNS.iter().find(is_date)?;
    Some(pattern)
}

/// Fails if another column seems to hold the time of day or the zone that `column` lacks. That
/// column could also be a duration or a user's preference, so only `--time` selects it.
pub(super) fn check_companion_columns(
    layout: &Layout,
    head: &[u8],
    column: usize,
    format: &TimeFormat,
    zone: &TimeZone,
) -> Result<(), String> {
    let names: Vec<String> = layout
        .columns
        .iter()
        .map(|name| normalize_name(name))
        .collect();
    let find_column = |known: &[&str]| names.iter().position(|name| known.contains(&&**name));
    let specific_zone_column = find_column(&ZONE_NAMES);
    let zone_column = specific_zone_column.or(find_column(&GENERIC_ZONE_NAMES));
    let mut sample_count = 0;
    let mut has_only_dates = true;
    let mut has_only_local_times = true;
    let mut has_other_zone = false;
    // For each column, whether it has held a time of day.
    let mut has_time_of_day = vec![false; names.len()];
    let has_time_of_day_name: Vec<bool> = names
        .iter()
        .map(|name| TIME_OF_DAY_NAMES.contains(&&**name))
        .collect();
    layout.visit_rows_while(head, |record| {
        if sample_count < SAMPLE_ROW_COUNT && !is_missing(record.cell(column)) {
            sample_count += 1;
            let time = parse_civil_time(record.cell(column), format);
            has_only_local_times &= time
                .as_ref()
                .is_some_and(|time| time.zone == ZoneSpec::Absent);
            // A date may have midnight as a placeholder for its time of day.
            has_only_dates &= time.is_some_and(|time| time.datetime.time() == Time::midnight());
        }
        if has_only_dates {
            for (index, cell) in record.iter_cells().enumerate().take(names.len()) {
                has_time_of_day[index] |= is_time_of_day(cell)
                    || has_time_of_day_name[index] && cell.first().is_some_and(u8::is_ascii_digit);
            }
        }
        if let Some(index) = zone_column.filter(|_| has_only_local_times && !has_other_zone) {
            let cell = record.cell(index);
            has_other_zone = is_other_zone(cell, zone)
                && (specific_zone_column.is_some() || cell.iter().any(|byte| b"/:".contains(byte)));
        }
        has_only_dates || has_only_local_times && zone_column.is_some()
    });
    let time_of_day_column =
        (0..names.len()).find(|&index| index != column && has_time_of_day[index]);
    let companions = [
        (time_of_day_column.filter(|_| has_only_dates), "time of day"),
        (
            zone_column.filter(|_| has_only_local_times && has_other_zone),
            "time zone",
        ),
    ];
    let (indices, roles): (Vec<usize>, Vec<&str>) = companions
        .into_iter()
        .filter_map(|(index, role)| Some((index?, role)))
        .unzip();
    if indices.is_empty() || sample_count == 0 {
        return Ok(());
    }
    let name = &layout.columns[column];
    let all_names = indices.iter().fold(name.clone(), |list, &index| {
        format!("{list},{}", layout.columns[index])
    });
    Err(format!(
        "the {} seems to be in a column other than {name}; pass --time {} to use it, or --time {name} to ignore it",
        roles.join(" and the "),
        quote_text(all_names),
        name = quote_text(name),
    ))
}

/// Parses `cell`, possibly with day and month swapped. Returns `None` for a Unix time.
fn parse_civil_time(cell: &[u8], format: &TimeFormat) -> Option<CivilTime> {
    match (format, parse_fixed_point(cell)) {
        (TimeFormat::Pattern(pattern), _) => parse_with_pattern(pattern, cell),
        (TimeFormat::Spreadsheet, Some(days)) => convert_serial_date(days),
        _ => parse_in_either_order(cell),
    }
}

/// Whether `cell` is an offset, zone name or abbreviation that may differ from `zone`.
fn is_other_zone(cell: &[u8], zone: &TimeZone) -> bool {
    match ZoneSpec::parse(cell) {
        None | Some(ZoneSpec::Absent) => false,
        Some(ZoneSpec::Offset(offset)) => zone.to_fixed_offset().ok() != Some(offset),
        Some(ZoneSpec::Name(name) | ZoneSpec::Abbreviation(name)) => {
            let is_common_abbreviation = matches!(name.as_bytes(), [_, .., b'S' | b'D', b'T']);
            is_common_abbreviation || TimeZone::get(&name).is_ok_and(|named| named != *zone)
        }
    }
}

/// Whether `cell` starts with a time of day such as `9:44`, `09:44:01`, `09h44` or `9 AM`.
fn is_time_of_day(cell: &[u8]) -> bool {
    let digit_count = cell.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let rest = &cell[digit_count..];
    // More than 3 colons indicate a MAC or IPv6 address.
    let has_minutes = matches!(rest, [b':' | b'h', b'0'..=b'5', b'0'..=b'9', ..])
        && rest.iter().filter(|&&byte| byte == b':').count() <= 3;
    let is_meridiem = |text: &[u8]| rest.trim_ascii().eq_ignore_ascii_case(text);
    (1..=2).contains(&digit_count) && (has_minutes || is_meridiem(b"am") || is_meridiem(b"pm"))
}

/// Whether the column `name` contains a zone other than UTC, as in `time (EST)` or
/// `Date Europe/Paris`.
pub(super) fn contains_local_zone(name: &str) -> bool {
    const ABBREVIATIONS: &str = "AEDT AEST AKDT AKST BST CDT CEST CET CST CT EDT EEST EET EST ET HKT HST IST \
        JST KST MDT MESZ MEZ MSK MST MT NZDT NZST PDT PST PT SGT";
    let is_abbreviation = |word: &str| {
        ABBREVIATIONS
            .split(' ')
            .any(|known| known.eq_ignore_ascii_case(word))
    };
    // A lower-case word needs parentheses: in `ship_date_est`, `est` means "estimated".
    let is_zone_notation =
        |word: &str| !word.contains(char::is_lowercase) || name.ends_with(&format!("({word})"));
    let last_word = name
        .rsplit(|character: char| !character.is_alphabetic())
        .find(|word| !word.is_empty());
    last_word.is_some_and(|word| is_abbreviation(word) && is_zone_notation(word))
        || (name.split([' ', '(', ')', '[', ']']))
            .any(|word| word.contains('/') && TimeZone::get(word).is_ok())
}
