//! Formats numbers as the shortest text that parses to the same value.

use core::fmt::NumBuffer;

use fearless_simd::dispatch;
use rollsync::internal::simd_level;
use rollsync::internal::window::Cell;

const ASCII_ZEROS: u64 = 0x3030_3030_3030_3030;
/// The number of values that the 8 digits of one word represent.
const WORD_RANGE: f64 = 1e8;
/// Adding this rounds a smaller non-negative float to an integer, which is then in its low bits.
const ROUNDING_OFFSET: f64 = (1_u64 << 52) as f64;
/// Replaces the fraction digits of a number that is not a short decimal.
const NOT_SHORT: u64 = u64::MAX;

/// A buffer that holds the text of any number.
pub type NumberText = [u8; 24];

/// Converts a group of numbers to digits at once, in a loop that the compiler vectorises. It covers
/// short decimals: those with at most 8 digits on either side of the point, and 15 in total.
#[derive(Default)]
pub struct NumberFormatter {
    numbers: Vec<f64>,
    /// For each number, the results of [`split_digits`] for its integer part and its fraction.
    digits: Vec<[u64; 2]>,
}

impl NumberFormatter {
    /// Replaces the group with the numbers in `cells`, and returns their count.
    pub fn load_numbers(&mut self, cells: &[Cell]) -> usize {
        self.numbers.resize(cells.len(), 0.0);
        let numbers = &mut self.numbers[..];
        let mut count = 0;
        for cell in cells {
            if let Cell::Number(number) = *cell {
                numbers[count] = number;
                count += 1;
            }
        }
        self.digits.resize(count, [0; 2]);
        split_numbers(&numbers[..count], &mut self.digits);
        count
    }

    /// Writes the shortest text that parses to exactly the number with `index` to the start of
    /// `text`, and returns its length. If `is_json`, NaN and infinity are strings.
    #[inline(always)]
    pub fn write_number(&self, text: &mut NumberText, index: usize, is_json: bool) -> usize {
        let number = self.numbers[index];
        let [integer, fraction] = self.digits[index];
        if fraction == NOT_SHORT {
            return write_long_number(text, number, is_json);
        }
        // The lengths and the sign are unpredictable, so this writes every part at a fixed length,
        // and overwrites or excludes the excess.
        text[0] = b'-';
        let sign_len = usize::from(number < 0.0);
        let zero_count = (integer | 1 << 56).trailing_zeros() as usize / 8;
        let point_index = sign_len + 8 - zero_count;
        let integer_text = (integer | ASCII_ZEROS) >> (8 * zero_count);
        text[sign_len..][..8].copy_from_slice(&integer_text.to_le_bytes());
        text[point_index] = b'.';
        text[point_index + 1..][..8].copy_from_slice(&(fraction | ASCII_ZEROS).to_le_bytes());
        point_index + usize::from(fraction != 0) + 8 - fraction.leading_zeros() as usize / 8
    }
}

fn split_numbers(numbers: &[f64], digits: &mut [[u64; 2]]) {
    dispatch!(simd_level(), _simd => {
        for (digits, number) in digits.iter_mut().zip(numbers) {
            *digits = split_number(number.abs());
        }
    });
}

#[inline(always)]
#[expect(
    clippy::manual_range_contains,
    reason = "a branch would prevent vectorisation"
)]
fn split_number(magnitude: f64) -> [u64; 2] {
    let integer = round_down(magnitude);
    let scaled = magnitude * WORD_RANGE + ROUNDING_OFFSET - ROUNDING_OFFSET;
    // No two decimals of up to 15 digits have the same nearest float. So if one converts to
    // `magnitude`, it is the shortest, apart from its trailing zeros.
    let is_decimal = (magnitude >= 1e-4) & (magnitude < 1e7) & (scaled / WORD_RANGE == magnitude);
    let is_integer = (integer == magnitude) & (magnitude < WORD_RANGE);
    let fraction = if is_decimal {
        scaled - integer * WORD_RANGE
    } else {
        0.0
    };
    let fraction_digits = split_digits(fraction);
    [
        split_digits(integer),
        if is_decimal | is_integer {
            fraction_digits
        } else {
            NOT_SHORT
        },
    ]
}

/// Unlike `f64::floor`, this is vectorised at every SIMD level.
#[inline(always)]
fn round_down(magnitude: f64) -> f64 {
    let rounded = magnitude + ROUNDING_OFFSET - ROUNDING_OFFSET;
    rounded - if rounded > magnitude { 1.0 } else { 0.0 }
}

/// The 8 decimal digits of `integer`, one in each byte, with the first in the lowest byte. Each
/// step halves the width of the word's lanes, and divides them all by one multiplication (SWAR).
/// The result is meaningless unless `integer` is less than [`WORD_RANGE`].
#[inline(always)]
fn split_digits(integer: f64) -> u64 {
    let integer = (integer + ROUNDING_OFFSET).to_bits() & 0x07ff_ffff;
    let high_quad = (integer * 109_951_163) >> 40;
    let quads = high_quad | (integer - 10_000 * high_quad) << 32;
    let hundreds = (quads * 10_486) >> 20 & 0x0000_00ff_0000_00ff;
    let pairs = hundreds | quads.wrapping_sub(100 * hundreds) << 16;
    let tens = pairs.wrapping_mul(103) >> 10 & 0x000f_000f_000f_000f;
    tens | pairs.wrapping_sub(10 * tens) << 8
}

#[inline(never)]
fn write_long_number(output: &mut NumberText, number: f64, is_json: bool) -> usize {
    let integer = number as i64;
    let mut integer_buffer = NumBuffer::new();
    let mut float_buffer = zmij::Buffer::new();
    let text = match number {
        _ if integer as f64 == number && integer.unsigned_abs() <= 1 << 53 => {
            integer.format_into(&mut integer_buffer)
        }
        _ if number.is_finite() || !is_json => float_buffer.format(number),
        f64::INFINITY => "\"inf\"",
        f64::NEG_INFINITY => "\"-inf\"",
        _ => "\"NaN\"",
    };
    output[..text.len()].copy_from_slice(text.as_bytes());
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_numbers_match_the_general_formatter() {
        let mut rng = fastrand::Rng::with_seed(10);
        let mut formatter = NumberFormatter::default();
        let edge_cases = [
            0.0,
            -0.0,
            1e-4,
            1e-5,
            1e7,
            1e8,
            99_999_999.0,
            9_999_999.999_999_99,
        ];
        let random_numbers = (0..200_000).map(|_| {
            let limit = 10_i64.pow(rng.u32(1..18));
            let number = rng.i64(-limit..limit) as f64 / 10_f64.powi(rng.i32(0..12));
            [number, number, number.next_up(), number.next_down()][rng.usize(..4)]
        });
        for number in random_numbers.chain(edge_cases).chain([
            f64::NAN,
            f64::INFINITY,
            -f64::MIN_POSITIVE,
            -1.234_567_890_123_456_7e-5,
        ]) {
            let mut actual = NumberText::default();
            let mut expected = NumberText::default();
            formatter.load_numbers(&[Cell::Number(number); 17]);
            let actual_len = formatter.write_number(&mut actual, 1, false);
            let expected_len = write_long_number(&mut expected, number, false);
            assert_eq!(actual[..actual_len], expected[..expected_len], "{number:e}");
        }
    }
}
