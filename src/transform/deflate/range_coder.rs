//! An adaptive binary range coder.
//!
//! The encoder and the decoder implement one trait, so each element of the format is written once:
//! a `code_*` function takes the actual value and returns the coded one. The encoder returns its
//! argument, and the decoder ignores it.

const PROBABILITY_BITS: u32 = 24;
const PROBABILITY_ONE: u32 = 1 << PROBABILITY_BITS;
/// The observation count from which the adaptation rate is constant.
const MAX_OBSERVATION_COUNT: u32 = 126;
const MAX_EXPONENT: usize = 24;

/// The adaptive probability that a bit is 1, above a byte that counts the observations.
#[derive(Clone, Copy)]
pub(super) struct BitModel(u32);

impl BitModel {
    /// The model of a bit that is expected to stay 0.
    pub(super) const RARE: Self = Self::new(PROBABILITY_ONE >> 8, MAX_OBSERVATION_COUNT);

    const fn new(probability: u32, observation_count: u32) -> Self {
        Self(probability << 8 | observation_count)
    }

    fn probability(self) -> u32 {
        self.0 >> 8
    }

    #[inline]
    fn update(&mut self, bit: bool) {
        let observation_count = self.0 & 0xff;
        let shift = (observation_count + 2).ilog2();
        let mut probability = self.probability();
        if bit {
            probability += (PROBABILITY_ONE - probability) >> shift;
        } else {
            probability -= probability >> shift;
        }
        *self = Self::new(
            probability,
            MAX_OBSERVATION_COUNT.min(observation_count + 1),
        );
    }
}

impl Default for BitModel {
    fn default() -> Self {
        Self::new(PROBABILITY_ONE / 2, 0)
    }
}

/// The models of an Elias gamma code: a unary exponent, and the two leading bits of the mantissa.
#[derive(Default)]
pub(super) struct NumberModel {
    exponent: [BitModel; MAX_EXPONENT],
    mantissa: [[BitModel; 3]; MAX_EXPONENT + 1],
}

pub(super) trait Coder {
    const IS_ENCODER: bool;

    fn code_bit(&mut self, model: &mut BitModel, bit: bool) -> bool;

    /// Codes a `number` below 2^25 - 1.
    fn code_number(&mut self, model: &mut NumberModel, number: usize) -> usize {
        let actual = number + 1;
        let mut exponent = 0;
        while exponent < MAX_EXPONENT
            && self.code_bit(&mut model.exponent[exponent], actual >> exponent > 1)
        {
            exponent += 1;
        }
        let mut prefix = 1;
        for shift in (0..exponent).rev() {
            let mut uniform = BitModel::default();
            let bit_model = model.mantissa[exponent].get_mut(prefix - 1);
            let bit = self.code_bit(bit_model.unwrap_or(&mut uniform), actual >> shift & 1 == 1);
            prefix = prefix << 1 | usize::from(bit);
        }
        prefix - 1
    }

    /// Codes `number` as its difference from `expected`, in the order 0, -1, 1, -2, and so on.
    /// Returns `usize::MAX` for a negative result.
    fn code_difference(
        &mut self,
        model: &mut NumberModel,
        number: usize,
        expected: usize,
    ) -> usize {
        let zigzag = 2 * number.abs_diff(expected) - usize::from(number < expected);
        let zigzag = self.code_number(model, zigzag);
        if zigzag.is_multiple_of(2) {
            expected + zigzag / 2
        } else {
            expected
                .checked_sub(zigzag.div_ceil(2))
                .unwrap_or(usize::MAX)
        }
    }
}

/// An inclusive interval whose bounds differ in their top byte between two bits.
struct Interval {
    low: u32,
    high: u32,
}

impl Interval {
    const FULL: Self = Self {
        low: 0,
        high: u32::MAX,
    };

    /// Returns the largest value that stands for a 0 bit.
    #[inline]
    fn get_split(&self, model: &BitModel) -> u32 {
        let zero_probability = u64::from(PROBABILITY_ONE - model.probability());
        self.low + ((u64::from(self.high - self.low) * zero_probability) >> PROBABILITY_BITS) as u32
    }

    /// Keeps the side of `split` that stands for `bit`, and passes on each byte that is then final.
    #[inline]
    fn narrow(&mut self, split: u32, bit: bool, mut shift_out: impl FnMut(u8)) {
        if bit {
            self.low = split + 1;
        } else {
            self.high = split;
        }
        while (self.low ^ self.high) >> 24 == 0 {
            shift_out((self.low >> 24) as u8);
            self.low <<= 8;
            self.high = self.high << 8 | 0xff;
        }
    }
}

pub(super) struct Encoder {
    interval: Interval,
    output: Vec<u8>,
}

impl Encoder {
    pub(super) fn new() -> Self {
        Self {
            interval: Interval::FULL,
            output: Vec::new(),
        }
    }

    /// Returns the code without its trailing zeros, so trailing 0 bits are free.
    pub(super) fn finish(mut self) -> Vec<u8> {
        self.output.push(self.interval.low.div_ceil(1 << 24) as u8);
        while self.output.pop_if(|byte| *byte == 0).is_some() {}
        self.output
    }
}

impl Coder for Encoder {
    const IS_ENCODER: bool = true;

    #[inline]
    fn code_bit(&mut self, model: &mut BitModel, bit: bool) -> bool {
        let split = self.interval.get_split(model);
        self.interval
            .narrow(split, bit, |byte| self.output.push(byte));
        model.update(bit);
        bit
    }
}

pub(super) struct Decoder<'a> {
    interval: Interval,
    value: u32,
    input: &'a [u8],
}

impl<'a> Decoder<'a> {
    pub(super) fn new(mut input: &'a [u8]) -> Self {
        Self {
            interval: Interval::FULL,
            value: (0..4).fold(0, |value, _| shift_in(value, &mut input)),
            input,
        }
    }
}

impl Coder for Decoder<'_> {
    const IS_ENCODER: bool = false;

    #[inline]
    fn code_bit(&mut self, model: &mut BitModel, _: bool) -> bool {
        let split = self.interval.get_split(model);
        let bit = self.value > split;
        self.interval.narrow(split, bit, |_| {
            self.value = shift_in(self.value, &mut self.input);
        });
        model.update(bit);
        bit
    }
}

fn shift_in(value: u32, input: &mut &[u8]) -> u32 {
    value << 8 | u32::from(input.split_off_first().copied().unwrap_or(0))
}
