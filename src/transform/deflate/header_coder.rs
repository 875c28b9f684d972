//! Codes the header of a dynamic block as corrections of the header that its tokens imply.

use std::ops::RangeInclusive;

use super::block::{
    Block, DISTANCE_SYMBOL_COUNT, END_OF_BLOCK, Header, KEY_COUNT, LITERAL_SYMBOL_COUNT, LengthRun,
    MAX_CODE_LEN, PRECODE_ORDER, Symbol,
};
use super::huffman::{TieBreak, compute_code_lens};
use super::range_coder::{BitModel, Coder, NumberModel};
use crate::format::{DecodeError, check_range};

const MAX_PRECODE_LEN: u8 = 7;
/// The ways to derive code lengths: a tie-break, and the limit in the literal/length alphabet.
const BUILDERS: [(TieBreak, u8); 4] = [
    (TieBreak::Height, 15),
    (TieBreak::LeafFirst, 14),
    (TieBreak::LeafFirst, 15),
    (TieBreak::InnerFirst, 15),
];

/// The frequencies of a block's symbols.
struct Histogram {
    literals: [u32; LITERAL_SYMBOL_COUNT],
    distances: [u32; DISTANCE_SYMBOL_COUNT],
}

impl Histogram {
    fn new(block: &Block, plain: &[u8]) -> Self {
        let mut key_counts = [0; KEY_COUNT];
        let mut distances = [0; _];
        let mut position = 0;
        for token in &block.tokens {
            key_counts[token.get_key(plain[position])] += 1;
            distances[Symbol::from_distance(token.distance()).index] += u32::from(token.is_match());
            position += token.len();
        }
        let mut literals = [0; _];
        for (key, count) in key_counts.into_iter().enumerate() {
            literals[Symbol::from_key(key).index] += count;
        }
        literals[END_OF_BLOCK] = 1;
        Self {
            literals,
            distances,
        }
    }

    fn predict_code_lens(&self, builder: usize) -> [Vec<u8>; 2] {
        let (tie_break, max_literal_len) = BUILDERS[builder];
        [
            compute_code_lens(&self.literals, max_literal_len, tie_break),
            compute_code_lens(&self.distances, MAX_CODE_LEN, tie_break),
        ]
    }

    /// Returns the builder that mispredicts the fewest lengths of `actual`, preferably `builder`,
    /// and its prediction.
    fn choose_builder(&self, actual: &Header, builder: usize) -> (usize, [Vec<u8>; 2]) {
        let (literal_lens, distance_lens) = actual.code_lens.split_at(actual.literal_count);
        let mut best = (builder, Default::default());
        let mut min_miss_count = usize::MAX;
        for builder in (0..BUILDERS.len()).map(|step| (builder + step) % BUILDERS.len()) {
            let lens = self.predict_code_lens(builder);
            let miss_count = (literal_lens.iter().zip(&lens[0]))
                .chain(distance_lens.iter().zip(&lens[1]))
                .filter(|(actual, predicted)| actual != predicted)
                .count();
            if miss_count < min_miss_count {
                min_miss_count = miss_count;
                best = (builder, lens);
            }
            if miss_count == 0 {
                break;
            }
        }
        best
    }
}

/// Returns the tie-break that best explains the header of `block`, whose plain text is `plain`.
pub(super) fn detect_tie_break(block: &Block, plain: &[u8]) -> TieBreak {
    let (builder, _) = Histogram::new(block, plain).choose_builder(&block.header, 0);
    BUILDERS[builder].0
}

/// Codes the code lengths of one alphabet.
#[derive(Default)]
struct LensCoder {
    has_miss: BitModel,
    count: NumberModel,
    /// Indexed by half of the predicted length, rounded up.
    len: [NumberModel; 9],
}

impl LensCoder {
    /// `predicted` covers the whole alphabet, of which a header lists at least `min_count` symbols.
    fn code_lens(
        &mut self,
        coder: &mut impl Coder,
        actual: &[u8],
        predicted: &[u8],
        min_count: usize,
        max_len: u8,
    ) -> Result<Vec<u8>, DecodeError> {
        let last_used = predicted.iter().rposition(|&len| len > 0);
        let predicted_count = min_count.max(last_used.map_or(0, |index| index + 1));
        if !coder.code_bit(&mut self.has_miss, *actual != predicted[..predicted_count]) {
            return Ok(predicted[..predicted_count].to_vec());
        }
        let count = coder.code_difference(&mut self.count, actual.len(), predicted_count);
        check_header_field(count, min_count..=predicted.len())?;
        let mut lens = Vec::with_capacity(count);
        for (index, &predicted_len) in predicted[..count].iter().enumerate() {
            let model = &mut self.len[usize::from(predicted_len).div_ceil(2)];
            let actual_len = actual.get(index).copied().unwrap_or(0);
            let len = coder.code_difference(model, actual_len.into(), predicted_len.into());
            lens.push(check_header_field(len, 0..=max_len.into())?);
        }
        Ok(lens)
    }
}

#[derive(Default)]
pub(super) struct HeaderCoder {
    previous_builder: usize,
    builder: NumberModel,
    literals: LensCoder,
    distances: LensCoder,
    precode: LensCoder,
    has_run_miss: BitModel,
    is_joined: BitModel,
    /// Indexed by the predicted symbol: a code length, 16, 17 or 18.
    is_run_miss: [BitModel; 4],
    run_symbol: NumberModel,
    run_len: NumberModel,
}

impl HeaderCoder {
    /// Codes the header of `block`, whose tokens are known and whose plain text is `plain`.
    pub(super) fn code_header<C: Coder>(
        &mut self,
        coder: &mut C,
        block: &Block,
        plain: &[u8],
        actual: &Header,
    ) -> Result<Header, DecodeError> {
        let histogram = Histogram::new(block, plain);
        let choice = C::IS_ENCODER.then(|| histogram.choose_builder(actual, self.previous_builder));
        let builder = choice.as_ref().map_or(0, |(builder, _)| *builder);
        let builder = coder.code_difference(&mut self.builder, builder, self.previous_builder);
        check_header_field(builder, 0..=BUILDERS.len() - 1)?;
        self.previous_builder = builder;
        let [literal_lens, distance_lens] =
            choice.map_or_else(|| histogram.predict_code_lens(builder), |(_, lens)| lens);

        let (actual_literals, actual_distances) = actual.code_lens.split_at(actual.literal_count);
        let mut header = Header::default();
        header.code_lens = (self.literals).code_lens(
            coder,
            actual_literals,
            &literal_lens,
            END_OF_BLOCK + 1,
            MAX_CODE_LEN,
        )?;
        header.literal_count = header.code_lens.len();
        header.code_lens.extend(self.distances.code_lens(
            coder,
            actual_distances,
            &distance_lens,
            1,
            MAX_CODE_LEN,
        )?);
        header.runs = self.code_runs(coder, &header, &actual.runs)?;

        let mut counts = [0; PRECODE_ORDER.len()];
        for run in &header.runs {
            counts[usize::from(run.symbol)] += 1;
        }
        let lens = compute_code_lens(&counts, MAX_PRECODE_LEN, BUILDERS[builder].0);
        header.precode_lens = self.precode.code_lens(
            coder,
            &actual.precode_lens,
            &PRECODE_ORDER.map(|symbol| lens[symbol]),
            4,
            MAX_PRECODE_LEN,
        )?;
        Ok(header)
    }

    fn code_runs<C: Coder>(
        &mut self,
        coder: &mut C,
        header: &Header,
        actual: &[LengthRun],
    ) -> Result<Vec<LengthRun>, DecodeError> {
        let is_predicted = |is_joined| {
            let mut index = 0;
            actual.iter().all(|&run| {
                index += usize::from(run.len);
                run == predict_run(header, index - usize::from(run.len), is_joined)
            })
        };
        let is_joined = coder.code_bit(&mut self.is_joined, !is_predicted(false));
        let has_miss = is_joined && coder.code_bit(&mut self.has_run_miss, !is_predicted(true));
        let mut runs = Vec::with_capacity(header.code_lens.len());
        let mut index = 0;
        while let Some(&code_len) = header.code_lens.get(index) {
            let mut run = predict_run(header, index, is_joined);
            let actual = actual.get(runs.len()).copied().unwrap_or_default();
            let model = &mut self.is_run_miss[usize::from(run.symbol.saturating_sub(15))];
            if has_miss && coder.code_bit(model, actual != run) {
                let kind = actual.symbol.saturating_sub(15).into();
                let kind =
                    check_header_field(coder.code_number(&mut self.run_symbol, kind), 0..=3)?;
                run = LengthRun {
                    symbol: if kind == 0 { code_len } else { 15 + kind },
                    len: 1,
                };
                if kind > 0 {
                    let (min_len, extra_bit_count) = LengthRun::get_layout(run.symbol);
                    let extra = actual.len.saturating_sub(min_len).into();
                    let extra = coder.code_number(&mut self.run_len, extra);
                    run.len = min_len + check_header_field(extra, 0..=(1 << extra_bit_count) - 1)?;
                }
            }
            index += usize::from(run.len);
            runs.push(run);
        }
        check_header_field(index, 0..=header.code_lens.len())?;
        Ok(runs)
    }
}

/// Returns the longest run at `index` of the code lengths. Unless `is_joined`, the two alphabets
/// are encoded separately.
fn predict_run(header: &Header, index: usize, is_joined: bool) -> LengthRun {
    let (start, end) = if is_joined {
        (0, header.code_lens.len())
    } else if index < header.literal_count {
        (0, header.literal_count)
    } else {
        (header.literal_count, header.code_lens.len())
    };
    let code_len = header.code_lens[index];
    let equal_count = header.code_lens[index..end]
        .iter()
        .take(138)
        .take_while(|&&len| len == code_len)
        .count() as u8;
    let (symbol, len) = match (code_len, equal_count) {
        (0, 11..) => (18, equal_count),
        (0, 3..) => (17, equal_count),
        (_, 3..) if index > start && header.code_lens[index - 1] == code_len => {
            (16, equal_count.min(6))
        }
        _ => (code_len, 1),
    };
    LengthRun { symbol, len }
}

/// Returns the low byte of `value`, or an error if it is outside `range`.
fn check_header_field(value: usize, range: RangeInclusive<usize>) -> Result<u8, DecodeError> {
    let range = *range.start() as u64..=*range.end() as u64;
    check_range(
        value as u64,
        range,
        "invalid block header field in a deflate recipe",
    )
    .map(|value| value as u8)
}
