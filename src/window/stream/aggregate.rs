//! Associative aggregates.

use std::ops::Add;

/// An aggregate of values of type `T` that can be computed by combining partial states.
///
/// [`combine`](Self::combine) must be associative, with [`empty`](Self::empty) as its identity. It
/// need not be commutative, nor have an inverse.
///
/// ```
/// use rollsync::window::stream::{Aggregate, CountWindow, TwoStack};
///
/// struct Concatenate;
///
/// impl Aggregate<char> for Concatenate {
///     type State = String;
///     type Output = String;
///
///     fn empty(&self) -> String { String::new() }
///     fn unit(&self, letter: char) -> String { letter.into() }
///     fn combine(&self, older: &String, newer: &String) -> String { older.clone() + newer }
///     fn finalize(&self, state: &String) -> String { state.to_uppercase() }
/// }
///
/// let mut window = CountWindow::new(3, TwoStack::new(Concatenate))?;
/// for letter in "window".chars() {
///     window.push(letter);
/// }
/// assert_eq!(window.value(), "DOW");
/// # Ok::<(), rollsync::window::InvalidWindow>(())
/// ```
pub trait Aggregate<T> {
    /// The partial state for a sequence of values.
    type State: Clone;
    /// The result type.
    type Output;

    /// Returns the state for no values.
    fn empty(&self) -> Self::State;

    /// Returns the state for the single `value`.
    fn unit(&self, value: T) -> Self::State;

    /// Returns the state for the values of `older` followed by those of `newer`.
    fn combine(&self, older: &Self::State, newer: &Self::State) -> Self::State;

    /// Returns the result for `state`.
    fn finalize(&self, state: &Self::State) -> Self::Output;

    /// Appends `value` to `state`. Override this if cloning a state is expensive.
    #[inline]
    fn append(&self, state: &mut Self::State, value: T) {
        *state = self.combine(state, &self.unit(value));
    }
}

/// Computes both aggregates.
impl<T: Clone, A: Aggregate<T>, B: Aggregate<T>> Aggregate<T> for (A, B) {
    type State = (A::State, B::State);
    type Output = (A::Output, B::Output);

    fn empty(&self) -> Self::State {
        (self.0.empty(), self.1.empty())
    }

    fn unit(&self, value: T) -> Self::State {
        (self.0.unit(value.clone()), self.1.unit(value))
    }

    fn combine(&self, older: &Self::State, newer: &Self::State) -> Self::State {
        (
            self.0.combine(&older.0, &newer.0),
            self.1.combine(&older.1, &newer.1),
        )
    }

    fn finalize(&self, state: &Self::State) -> Self::Output {
        (self.0.finalize(&state.0), self.1.finalize(&state.1))
    }

    fn append(&self, state: &mut Self::State, value: T) {
        self.0.append(&mut state.0, value.clone());
        self.1.append(&mut state.1, value);
    }
}

/// The number of values.
#[derive(Clone, Copy, Debug)]
pub struct Count;

impl<T> Aggregate<T> for Count {
    type State = u64;
    type Output = u64;

    fn empty(&self) -> u64 {
        0
    }

    fn unit(&self, _: T) -> u64 {
        1
    }

    fn combine(&self, older: &u64, newer: &u64) -> u64 {
        older + newer
    }

    fn finalize(&self, count: &u64) -> u64 {
        *count
    }
}

/// A numeric type, with a wider type in which its sums do not overflow.
pub trait Summand: Copy {
    /// `i128` for integers, and `f64` for floats.
    type Total: Copy + Default + PartialOrd + Add<Output = Self::Total>;

    /// Converts the number to [`Total`](Self::Total).
    fn total(self) -> Self::Total;
}

macro_rules! impl_summand {
    ($total:ty: $($number:ty),*) => {$(
        impl Summand for $number {
            type Total = $total;

            #[inline]
            fn total(self) -> $total {
                self as $total
            }
        }
    )*};
}
impl_summand!(i128: i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);
impl_summand!(f64: f32, f64);

/// The sum, which is 0 for no values.
#[derive(Clone, Copy, Debug)]
pub struct Sum;

impl<T: Summand> Aggregate<T> for Sum {
    type State = T::Total;
    type Output = T::Total;

    fn empty(&self) -> T::Total {
        T::Total::default()
    }

    fn unit(&self, value: T) -> T::Total {
        value.total()
    }

    fn combine(&self, older: &T::Total, newer: &T::Total) -> T::Total {
        *older + *newer
    }

    fn finalize(&self, total: &T::Total) -> T::Total {
        *total
    }
}

/// The arithmetic mean.
#[derive(Clone, Copy, Debug)]
pub struct Mean;

impl Aggregate<f64> for Mean {
    /// The count and the sum.
    type State = (f64, f64);
    type Output = Option<f64>;

    #[inline]
    fn empty(&self) -> (f64, f64) {
        (0.0, 0.0)
    }

    #[inline]
    fn unit(&self, value: f64) -> (f64, f64) {
        (1.0, value)
    }

    #[inline]
    fn combine(&self, older: &(f64, f64), newer: &(f64, f64)) -> (f64, f64) {
        (older.0 + newer.0, older.1 + newer.1)
    }

    #[inline]
    fn finalize(&self, &(count, sum): &(f64, f64)) -> Option<f64> {
        (count > 0.0).then(|| sum / count)
    }
}

/// The sample variance, with the denominator `n − 1`. It is `None` for fewer than two values.
#[derive(Clone, Copy, Debug)]
pub struct Variance;

/// The state of [`Variance`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Moments {
    count: f64,
    /// One of the values. `mean` is relative to it, so that a large offset loses no precision.
    anchor: f64,
    mean: f64,
    /// The sum of the squared deviations from the mean.
    squared_deviations: f64,
}

impl Aggregate<f64> for Variance {
    type State = Moments;
    type Output = Option<f64>;

    #[inline]
    fn empty(&self) -> Moments {
        Moments::default()
    }

    #[inline]
    fn unit(&self, value: f64) -> Moments {
        Moments {
            count: 1.0,
            anchor: value,
            mean: 0.0,
            squared_deviations: if value.is_finite() { 0.0 } else { f64::NAN },
        }
    }

    /// The pairwise formula of Chan, Golub and LeVeque.
    #[inline]
    fn combine(&self, older: &Moments, newer: &Moments) -> Moments {
        if older.count == 0.0 || newer.count == 0.0 {
            return if older.count == 0.0 { *newer } else { *older };
        }
        let count = older.count + newer.count;
        let mean_difference = (newer.anchor - older.anchor) + (newer.mean - older.mean);
        let shift = mean_difference * (newer.count / count);
        let squared_deviations = older.squared_deviations
            + newer.squared_deviations
            + mean_difference * shift * older.count;
        Moments {
            count,
            anchor: older.anchor,
            mean: older.mean + shift,
            squared_deviations,
        }
    }

    #[inline]
    fn finalize(&self, moments: &Moments) -> Option<f64> {
        (moments.count > 1.0).then(|| moments.squared_deviations / (moments.count - 1.0))
    }
}

/// Defines an aggregate that selects one of its values. `$selects_newer` decides between two.
macro_rules! define_selector {
    ($(#[$doc:meta])* $name:ident<T: Clone $(+ $bound:ident)?>, |$older:pat_param, $newer:pat_param| $selects_newer:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl<T: Clone $(+ $bound)?> Aggregate<T> for $name {
            type State = Option<T>;
            type Output = Option<T>;

            fn empty(&self) -> Option<T> {
                None
            }

            fn unit(&self, value: T) -> Option<T> {
                Some(value)
            }

            #[inline]
            fn combine(&self, older: &Option<T>, newer: &Option<T>) -> Option<T> {
                match (older, newer) {
                    (Some($older), Some($newer)) if !$selects_newer => older.clone(),
                    (_, Some(_)) => newer.clone(),
                    (_, None) => older.clone(),
                }
            }

            fn finalize(&self, selected: &Option<T>) -> Option<T> {
                selected.clone()
            }
        }
    };
}

/// Whether `value` is unordered with itself, like NaN.
#[inline]
pub(super) fn is_unordered<T: PartialOrd>(value: &T) -> bool {
    value.partial_cmp(value).is_none()
}

define_selector!(
/// The minimum, or NaN if any value is NaN.
    Min<T: Clone + PartialOrd>, |older, newer| newer < older || is_unordered(newer)
);
define_selector!(
/// The maximum, or NaN if any value is NaN.
    Max<T: Clone + PartialOrd>, |older, newer| newer > older || is_unordered(newer)
);
define_selector!(
    /// The oldest value.
    First<T: Clone>, |_, _| false
);
define_selector!(
    /// The newest value.
    Last<T: Clone>, |_, _| true
);
